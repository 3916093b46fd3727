//! Terraform's changes as the plan shows them, what they would lose, and what they can't do.

use std::collections::BTreeSet;

use super::Stacks;
use super::stacks::Standing;
use crate::error::problem;
use crate::event::{Action, Change, Loss, Plan, Problem};
use crate::fleet::Fleet;
use crate::names;
use crate::terraform::Resource;

impl Stacks<'_> {
    /// Fills in the plan's VMs, resources and losses. `missing` hosts have nothing left to lose.
    pub fn describe(&self, fleet: &Fleet, missing: &BTreeSet<&str>, shown: &mut Plan) {
        let journal = self.session.journal();
        let several = self.units.len() > 1;
        for unit in &self.units {
            let of_stack = |change: Change| Change { stack: several.then(|| unit.name().into()), ..change };
            if let Standing::Waiting(why) = &unit.standing {
                shown.resources.push(of_stack(Change::new(Action::Unknown, format!("stack:{}", unit.name()), why)));
            }
            let Some(plan) = unit.plan() else { continue };
            for resource in plan.changed() {
                let is_missing = resource.host.as_deref().is_some_and(|host| missing.contains(host));
                let record = resource.host.as_ref().and_then(|host| journal.hosts.get(host));
                let is_unfinished = resource.tainted && record.is_some_and(|record| record.unfinished);
                let goes = matches!(resource.action, Action::Delete | Action::Replace);
                let is_lost = goes && !(resource.is_helper || is_missing || is_unfinished);

                let mut change = Change::new(resource.action, resource.name(), detail(resource, fleet));
                change.address = Some(resource.address.clone());
                change.effects = resource.effects.words.clone();
                if is_missing || resource.vanished {
                    change.effects.push("has vanished, and comes back empty".into());
                    change.detail.retain(|_| !is_missing);
                } else if is_unfinished {
                    change.effects.push("was never finished, so holds nothing".into());
                } else if is_lost && resource.machine.is_some() {
                    change.effects.push("DISKS ARE LOST".into());
                }
                if resource.machine.is_some() { &mut shown.vms } else { &mut shown.resources }.push(of_stack(change));

                let parts = resource.effects.losses.iter().map(|part| format!("On {}, {part}", resource.name()));
                let lost = is_lost.then(|| what_goes(resource)).into_iter().chain(parts);
                let loss = |what| Loss { name: resource.name().into(), address: Some(resource.address.clone()), what };
                shown.losses.extend(lost.map(loss));
            }
            if plan.changed().next().is_none() {
                let outputs = plan.output_changes.iter();
                shown
                    .resources
                    .extend(outputs.map(|(name, action)| of_stack(Change::new(*action, format!("output.{name}"), ""))));
            }
            shown.notes.extend(renames(&plan.resources, fleet, &unit.read(&plan.outputs_before).unwrap_or_default()));
        }
    }

    /// Changes that the apply would fail on, perhaps halfway.
    pub fn doomed(&self) -> Vec<Problem> {
        let resources = self.plans().flat_map(|(_, plan)| plan.changed());
        let fails = resources.flat_map(|resource| resource.effects.fails.iter().map(move |fails| (resource, fails)));
        fails
            .map(|(resource, (why, hint))| {
                problem(format!("{} can't be changed so: {why}", resource.name())).hint(*hint)
            })
            .collect()
    }
}

fn detail(resource: &Resource, fleet: &Fleet) -> String {
    let moved = resource.moved_from.iter().map(|from| format!("from {from}"));
    if resource.action != Action::Create {
        return names::list(moved.chain(resource.details.iter().cloned()));
    }
    let host = resource.host.as_deref().and_then(|host| fleet.get(host));
    let ip = host.map(|host| host.ip.map_or("address known after apply".into(), |ip| ip.to_string()));
    let size = resource.machine.as_ref().and_then(|machine| machine.size.clone());
    ip.into_iter().chain(size).collect::<Vec<_>>().join("   ")
}

fn what_goes(resource: &Resource) -> String {
    let (verb, name) = (if resource.action == Action::Delete { "Deleting" } else { "Replacing" }, resource.name());
    match resource.machine {
        Some(_) => format!("{verb} {name} loses its disks, all data on them and its snapshots"),
        None => format!("{verb} {name} loses whatever it holds"),
    }
}

/// A machine that goes while one with its address or id comes, or while just one other comes.
fn renames(resources: &[Resource], fleet: &Fleet, before: &crate::fleet::Reading) -> Vec<Problem> {
    let machines = |action: Action| {
        resources.iter().filter(move |resource| resource.action == action && resource.machine.is_some())
    };
    let (going, coming): (Vec<_>, Vec<_>) = (machines(Action::Delete).collect(), machines(Action::Create).collect());
    let id = |resource: &Resource| resource.machine.as_ref()?.vm_id.clone();
    let rename = |old: &&Resource| {
        let old_ip = before.hosts.iter().find(|(name, _)| &**name == old.name()).and_then(|(_, host)| host.ip);
        let has_its_ip = |new: &Resource| old_ip.is_some() && fleet.get(new.name()).and_then(|host| host.ip) == old_ip;
        let is_same =
            |new: &&&Resource| new.name() == old.name() || has_its_ip(new) || (id(old).is_some() && id(old) == id(new));
        let new = coming.iter().find(is_same).or(coming.first().filter(|_| going.len() == 1 && coming.len() == 1))?;
        let block =
            ["moved {".into(), format!("  from = {}", old.address), format!("  to   = {}", new.address), "}".into()];
        let question = format!("if {} is only renamed, this block in the Terraform root keeps its disks", old.name());
        Some(problem(question).with(block as [String; 4]))
    };
    going.iter().filter_map(rename).collect()
}
