//! A plan's JSON as typed changes. No sensitive value leaves this module, but for outputs, which say so.

mod raw;
#[cfg(test)]
mod recorded;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::State;
use super::differences::{describe, differences, label, overlay, pointer_step};
use super::source::HiddenProvisioners;
use crate::error::Result;
use crate::event::Action;
use crate::fleet::{Output, Outputs, has_unknown, unknown};
use crate::machine::{self, HIDDEN, Machine, Needs, proxmox};
use crate::plan::Resource;
use crate::{files, names};
use raw::{Provisioning, RawChange, RawInvocation, RawPlan, RawResource};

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

impl RawChange {
    /// An import fills in none of the attributes that only steer the provider, so those always differ.
    fn differences(&self, is_guest: bool) -> Vec<String> {
        let mut paths = match action_of(&self.actions) {
            Action::Update | Action::Replace => differences(&self.before, &self.after),
            _ => Vec::new(),
        };
        if is_guest && !self.importing.is_null() {
            paths.retain(|path| {
                !proxmox::is_terraforms_own(path) && proxmox::is_seen_by_provider(path, &self.before, &self.after)
            });
        }
        paths
    }

    /// Whether a setting of a guest is only known after the apply, and so may differ.
    fn hides_a_change(&self) -> bool {
        let mut attributes = self.after.as_object().into_iter().flatten();
        attributes.any(|(name, value)| has_unknown(value) && proxmox::is_a_setting(name))
    }
}

impl RawResource {
    fn read(mut self, provisioning: Provisioning, vanished: bool, needs: &mut Needs) -> Resource {
        let (kind, change) = (&self.r#type, &mut self.change);
        let imports = !change.importing.is_null();
        overlay(&mut change.after, &change.after_unknown, &unknown());
        let is_guest = [proxmox::VM, proxmox::CONTAINER].contains(&kind.as_str());
        let differences = change.differences(is_guest);
        let action = match action_of(&change.actions) {
            Action::Keep if imports => Action::Import,
            Action::Update if imports && is_guest && differences.is_empty() && !change.hides_a_change() => {
                Action::Import
            }
            Action::Keep if self.previous_address.is_some() => Action::Move,
            action => action,
        };
        let mut effects = proxmox::effects(kind, action, &change.before, &change.after, &differences);
        let leaves_old = action == Action::Create && !change.before.is_null();
        if leaves_old {
            effects.words.push("the old one stays, outside Terraform".into());
        }
        let need = needs.add(kind, &self.address, action, [&change.before, &change.after], &differences);
        let has_need = need.is_some();
        if let Some(need) = need {
            need.vanished = vanished;
            need.overlaps = leaves_old || change.actions == ["create", "delete"];
        }
        // An update that fails while the VM is off leaves it to the next try to start it.
        let paths = differences.iter().map(String::as_str).chain(effects.goes_down.then_some("/started"));
        let attributes = paths.map(|path| (path.into(), files::digest_of(&change.after.pointer(path)))).collect();
        let identity = (!change.before.is_null()).then(|| machine::identity(kind, &change.before));
        let renews_identity = machine::renews_identity(kind, &change.before, &change.after);
        // Either side's marks hide both, as a value may only now have become sensitive.
        for marks in [&change.before_sensitive, &change.after_sensitive] {
            for side in [&mut change.before, &mut change.after].into_iter().filter(|side| !side.is_null()) {
                overlay(side, marks, &HIDDEN.into());
            }
        }
        if has_need {
            needs.learn_what_is_sensitive([&change.before, &change.after]);
        }

        let is_machine = machine::is_machine(kind, &self.name);
        let side = |address: &str, values: &Value| {
            let container = values["input"]["container"].as_str().filter(|_| provisioning == Provisioning::Sandbox);
            let machine = || Machine { container: container.map(String::from), ..Machine::new(address, values) };
            (is_machine && !values.is_null()).then(machine)
        };
        let holds_nothing = !is_machine && ["terraform_data", "null_resource", "local_file"].contains(&kind.as_str());
        Resource {
            old: side(self.previous_address.as_ref().unwrap_or(&self.address), &self.change.before),
            new: side(&self.address, &self.change.after),
            is_helper: holds_nothing && provisioning == Provisioning::Nothing,
            tainted: self.action_reason.as_deref() == Some("replace_because_tainted"),
            by_request: self.action_reason.as_deref() == Some("replace_by_request"),
            vanished,
            details: self.details(action, &differences),
            address: self.address,
            deposed: self.deposed,
            moved_from: self.previous_address,
            action,
            imports,
            identity,
            renews_identity,
            attributes,
            effects,
        }
    }

    /// What changes, in words; for a replacement, what forces it.
    fn details(&self, action: Action, differences: &[String]) -> Vec<String> {
        let RawChange { before, after, replace_paths, .. } = &self.change;
        let forcing: Vec<String> = replace_paths.iter().map(|path| path.iter().map(pointer_step).collect()).collect();
        let forces =
            |path: &&String| forcing.iter().any(|prefix| *path == prefix || path.starts_with(&format!("{prefix}/")));
        let shown = differences.iter().filter(|path| action == Action::Update || forces(path));
        let by_interface = self.r#type == proxmox::VM && action == Action::Update;
        let (disks, shown): (Vec<_>, Vec<_>) =
            shown.partition(|path| by_interface && path.split('/').nth(1) == Some("disk"));
        let mut details: Vec<String> = shown.iter().map(|path| describe(path, before, after)).collect();
        if !disks.is_empty() {
            details.extend(proxmox::disk_details(before, after));
        }
        details.extend(match self.action_reason.as_deref() {
            Some("replace_because_tainted") => Some("tainted".into()),
            Some("replace_by_request") => Some("as asked".into()),
            Some("replace_by_triggers") => Some("replace_triggered_by".into()),
            _ if self.deposed.is_some() => Some("left over from a replacement".into()),
            _ if details.is_empty() && !forcing.is_empty() => Some(names::list(forcing.iter().map(|path| label(path)))),
            _ => None,
        });
        details
    }
}
