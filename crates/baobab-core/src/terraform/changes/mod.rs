//! A plan's JSON as typed changes. No sensitive value leaves this module, but for outputs, which say so.

mod raw;
#[cfg(test)]
mod recorded;
mod resource;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::State;
use super::differences::overlay;
use super::source::HiddenProvisioners;
use crate::error::Result;
use crate::event::Action;
use crate::fleet::{Output, Outputs, unknown};
use crate::machine::{self, Machine, Needs, proxmox};
use crate::plan::Resource;
use raw::{Provisioning, RawInvocation, RawPlan, RawResource};

/// What Terraform plans for one stack.
#[derive(Debug, Default)]
pub struct Changes {
    pub tool_version: String,
    /// Every managed resource, changed or not.
    pub resources: Vec<Resource>,
    pub outputs: Outputs,
    pub output_changes: Vec<(String, Action)>,
    pub needs: Needs,
    /// The identities of what the state had. One that drifted may have got another, and is left out.
    prior: Vec<String>,
}

/// A list of actions that isn't known here is taken for the worst.
fn action_of(actions: &[String]) -> Action {
    match actions.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["no-op"] | ["read"] => Action::Keep,
        // What was there stays, outside the state.
        ["create"] | ["create", "forget"] | ["forget", "create"] => Action::Create,
        ["update"] => Action::Update,
        ["delete"] => Action::Delete,
        ["forget"] => Action::Forget,
        _ => Action::Replace,
    }
}

impl Changes {
    pub fn parse(json: &str, hidden: HiddenProvisioners) -> Result<Self> {
        let raw: RawPlan<'_> = serde_json::from_str(json)?;
        let mut plan = Self { tool_version: raw.terraform_version, ..Self::default() };
        let mut blocks = BTreeMap::new();
        raw.configuration.root_module.blocks("", &mut blocks);
        let vanished = raw.resource_drift.iter().filter(|drift| drift.change.actions == ["delete"]);
        let vanished: BTreeSet<&str> = vanished.map(|drift| drift.address.as_str()).collect();
        let drifted: BTreeSet<&str> = raw.resource_drift.iter().map(|drift| drift.address.as_str()).collect();
        let (mut without_blocks, mut provisioned) = (Vec::new(), BTreeSet::new());
        // One at a time, since a thousand VMs' values would not fit in little memory.
        for resource in raw.resource_changes {
            let resource: RawResource = serde_json::from_str(resource.get())?;
            if resource.mode != "managed" {
                continue;
            }
            let without_block = match hidden {
                HiddenProvisioners::Anywhere => Provisioning::Other,
                HiddenProvisioners::InModules if resource.address.starts_with("module.") => Provisioning::Other,
                _ => Provisioning::Nothing,
            };
            let block = blocks.get(&machine::block_of(&resource.address)).copied();
            let kin = (resource.r#type.clone(), machine::instance_of(&resource.address));
            match block {
                None => without_blocks.push((plan.resources.len(), kin)),
                Some(Provisioning::Nothing) => {}
                Some(_) => provisioned.extend(resource.change.before.is_null().then_some(kin)),
            }
            let provisioning = block.unwrap_or(without_block);
            let vanished = resource.change.before.is_null() && vanished.contains(resource.address.as_str());
            let resource = resource.read(provisioning, vanished, &mut plan.needs);
            if !resource.imports && !drifted.contains(resource.address.as_str()) {
                plan.prior.extend(resource.identity.clone());
            }
            plan.resources.push(resource);
        }
        // A block that was renamed is gone with its provisioners, which then run again for its new instances.
        for (index, kin) in without_blocks {
            plan.resources[index].is_helper &= !provisioned.contains(&kin);
        }
        plan.needs.assume_login(raw.configuration.proxmox_login());
        plan.add_side_effects(&raw.action_invocations);
        for (name, mut change) in raw.output_changes {
            let action = action_of(&change.actions);
            if action != Action::Delete {
                overlay(&mut change.after, &change.after_unknown, &unknown());
                plan.outputs.insert(name.clone(), Output::new(&change.after, change.after_sensitive == true));
            }
            if action != Action::Keep {
                plan.output_changes.push((name, action));
            }
        }
        Ok(plan)
    }

    fn add_side_effects(&mut self, invocations: &[RawInvocation]) {
        let heirs = self.needs.hand_over_ids();
        for resource in &mut self.resources {
            // Terraform deletes the one and makes the other at the same time.
            if heirs.contains(&resource.address) {
                resource.effects.stumbles.push(proxmox::ID_IS_TAKEN);
            }
            let is_its = |action: &&RawInvocation| {
                action.lifecycle_action_trigger["triggering_resource_address"] == resource.address
            };
            for action in invocations.iter().filter(is_its) {
                resource.effects.words.push(format!("runs {}", action.address));
                resource.attributes.insert((action.address.clone(), String::new()));
            }
        }
    }

    pub fn changed(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| resource.action != Action::Keep)
    }

    /// Whether it was planned on this state, as far as the resources that it starts from can tell.
    pub fn start_from(&self, state: &State) -> bool {
        let stored: BTreeSet<&String> = state.objects.iter().map(|object| &object.identity).collect();
        self.prior.iter().all(|identity| stored.contains(identity))
    }

    pub fn old_machines(&mut self) -> impl Iterator<Item = &mut Machine> {
        self.resources.iter_mut().filter_map(|resource| resource.old.as_mut())
    }

    pub fn new_machines(&mut self) -> impl Iterator<Item = &mut Machine> {
        self.resources.iter_mut().filter_map(|resource| resource.new.as_mut())
    }

    pub fn has_changes(&self) -> bool {
        self.changed().next().is_some() || !self.output_changes.is_empty()
    }
}
