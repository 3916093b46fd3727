//! A plan's steps as the lines that are shown.

use super::backups;
use super::disks::{Renew, Restore, There};
use super::losses::{Labels, Waiver, waiver};
use super::outages::Outage;
use super::step::applies;
use super::{Apply, Evidence, Resource, Step};
use crate::error::problem;
use crate::event::{self, Action, Change, Problem};
use crate::machine::{Machine, proxmox};
use crate::names;

const VANISHED: &str = "has vanished, and comes back empty";

/// Puts the steps' lines ahead of those in `rest`.
pub fn describe(steps: &[Step], evidence: &Evidence, mut rest: event::Plan) -> event::Plan {
    let (labels, several) = (Labels::new(steps, evidence), evidence.stacks.len() > 1);
    let (mut vms, mut resources, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for apply in applies(steps) {
        let of_stack = |change: Change| Change { stack: several.then(|| apply.stack.clone()), ..change };
        for resource in &apply.resources {
            let section = if resource.machine().is_some() { &mut vms } else { &mut resources };
            section.push(of_stack(line(apply, resource, evidence, &labels)));
            let advice = resource.effects.advice.iter();
            notes.extend(advice.map(|(what, hint)| problem(format!("{} {what}", resource.name())).hint(*hint)));
        }
        if apply.resources.is_empty() {
            let outputs = apply.outputs.iter();
            resources
                .extend(outputs.map(|(name, action)| of_stack(Change::new(*action, format!("output.{name}"), ""))));
        }
        notes.extend(renames(&apply.resources));
    }
    for step in steps {
        match step {
            Step::Start(stopped) => {
                for (host, guest) in stopped {
                    vms.push(Change::new(Action::Start, host, format!("is {}, and keeps its data", guest.power)));
                }
            }
            Step::Restore(restore) => {
                // That a machine is made first, to be overwritten, is no news.
                vms.retain(|change| change.address.as_ref() != Some(&restore.address) || !is_only_made(change));
                vms.push(restore_line(restore));
            }
            Step::Renew(renew) => vms.push(renewal_line(renew)),
            _ => {}
        }
    }
    resources.append(&mut rest.resources);
    notes.append(&mut rest.notes);
    let outages = evidence.outages.iter().map(Outage::shown).collect();
    event::Plan { env: evidence.env.clone(), vms, resources, notes, outages, ..rest }
}

fn is_only_made(change: &Change) -> bool {
    change.action == Action::Create || change.effects == [VANISHED]
}

fn restore_line(restore: &Restore) -> Change {
    let Restore { host, backup, kept, .. } = restore;
    let mut change = Change::new(Action::Restore, host, format!("from {}, taken {}", backup.id, backup.when()));
    change.address = Some(restore.address.clone());
    if restore.there == There::InUse {
        change.effects.push("DISKS ARE OVERWRITTEN".into());
    }
    if !kept.is_empty() {
        change.effects.push(format!("keeps {}, which that backup doesn't hold", names::list(kept.keys())));
    }
    change
}

fn renewal_line(renew: &Renew) -> Change {
    let kept =
        if renew.kept.is_empty() { "has no data disks".into() } else { format!("keeps {}", names::list(&renew.kept)) };
    Change { effects: vec!["SYSTEM DISK IS LOST".into()], ..Change::new(Action::Replace, &renew.host, kept) }
}

/// For a plan that is not shown.
pub fn backup_notes(evidence: &Evidence) -> Vec<Problem> {
    let note = |backup: event::Backup| {
        let left_out = backup.left_out.iter().map(|slot| format!("backups leave out {slot}"));
        problem(format!("{}: {}", backup.name, backup.detail)).with(left_out)
    };
    backups::describe(&evidence.backup_policy, &evidence.covers).into_iter().map(note).collect()
}

fn line(apply: &Apply, resource: &Resource, evidence: &Evidence, labels: &Labels<'_>) -> Change {
    let name = if resource.goes() { labels.of(&apply.stack, resource).0 } else { resource.name().into() };
    let action = if resource.imports && resource.action == Action::Update { Action::Import } else { resource.action };
    let mut change = Change::new(action, name, detail(resource));
    change.address = Some(resource.address.clone());
    change.effects = resource.effects.words.clone();
    let waiver = waiver(&apply.stack, resource, &evidence.proofs);
    if waiver == Some(Waiver::Vanished) {
        change.detail.clear();
    }
    let fate = match waiver {
        // A guest that is out of the token's sight, or a container on another node, is refused.
        _ if resource.vanished && !(evidence.doubts.is_empty() && evidence.obstacles.is_empty()) => {
            Some("seems to have vanished")
        }
        _ if resource.vanished || waiver == Some(Waiver::Vanished) => Some(VANISHED),
        Some(Waiver::HalfMade) => Some("was never finished, so holds nothing"),
        None if resource.goes() && resource.old.is_some() => Some("DISKS ARE LOST"),
        _ => None,
    };
    change.effects.extend(fate.map(String::from));
    change
}

fn detail(resource: &Resource) -> String {
    if resource.action == Action::Create {
        let machine = resource.new.as_ref();
        let listed = machine.filter(|machine| machine.is_listed);
        let ip = listed.map(|machine| machine.ip.map_or("address known after apply".into(), |ip| ip.to_string()));
        return ip.into_iter().chain(machine.and_then(|machine| machine.size.clone())).collect::<Vec<_>>().join("   ");
    }
    let mut parts: Vec<String> = resource.moved_from.iter().map(|from| format!("from {from}")).collect();
    if resource.action == Action::Replace {
        parts.extend(resource.imports.then(|| "imported first".into()));
        let successor = resource.new_host().filter(|host| resource.old_host().is_some_and(|old| old != *host));
        parts.extend(successor.map(|host| format!("{host} takes its place")));
    }
    names::list(parts.iter().chain(&resource.details))
}

fn is_container(resource: &Resource) -> bool {
    resource.address.contains(proxmox::CONTAINER)
}

/// A machine that goes while one with its name, address or id comes, or while just one other comes.
fn renames(resources: &[Resource]) -> Vec<Problem> {
    let machines = |action: Action| {
        let live = resources.iter().filter(move |resource| resource.action == action && resource.deposed.is_none());
        live.filter_map(|resource| Some((resource, resource.machine()?))).collect::<Vec<_>>()
    };
    let (going, coming) = (machines(Action::Delete), machines(Action::Create));
    let rename = |(from, old): &(&Resource, &Machine)| {
        let is_same = |(to, new): &&(&Resource, &Machine)| {
            to.name() == from.name()
                || (old.ip.is_some() && old.ip == new.ip)
                || (old.vm_id.is_some() && old.vm_id == new.vm_id)
        };
        let only_other = coming.first().filter(|_| going.len() == 1 && coming.len() == 1);
        let (to, _) = coming.iter().find(is_same).or(only_other)?;
        if is_container(from) != is_container(to) {
            return None;
        }
        let block = format!("moved {{\n  from = {}\n  to   = {}\n}}", from.address, to.address);
        let question = format!("if {} is only renamed, this block in the Terraform root keeps its disks", from.name());
        Some(problem(question).with(block.lines()))
    };
    going.iter().filter_map(rename).collect()
}
