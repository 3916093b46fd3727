//! What a plan's steps would lose for good, and the one name that consents to each loss.

use std::collections::{BTreeMap, BTreeSet};

use super::backups::{DeleteBackups, Stake};
use super::disks::{Renew, Restore, There};
use super::step::applies;
use super::{Apply, Evidence, Guest, Proofs, Resource, Rollback, Step};
use crate::event::{Action, Loss};
use crate::names;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lost {
    pub shown: Loss,
    /// What tells the thing from any other that bears its name, in this round or a later one.
    pub thing: String,
    /// It is a kept stack, which `destroy --confirm` doesn't cover.
    pub is_kept: bool,
    /// The machine that it falls on.
    pub stake: Option<Stake>,
}

impl Lost {
    fn of_no_machine(shown: Loss) -> Self {
        Self { thing: shown.name.clone(), shown, is_kept: false, stake: None }
    }

    /// For a step that goes through the platform. `what` gets the machine in words.
    fn of_guest(host: &String, guest: &Guest, evidence: &Evidence, what: impl Fn(&str) -> String) -> Self {
        let (name, subject) = match evidence.strangers.contains(host) {
            true => (format!("guest:{}", guest.id), format!("{}, which has the id of {host},", guest.name)),
            false => (host.clone(), host.clone()),
        };
        let (stack, guest_name) = (evidence.inventory.hosts.get(host).cloned(), Some(guest.name.clone()));
        let stake = Stake { host: name.clone(), stack, id: Some(guest.id.clone()), guest_name };
        let shown = Loss { name, address: None, what: what(&subject) };
        Self { shown, thing: guest.id.clone(), is_kept: false, stake: Some(stake) }
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.shown.name == name || self.shown.address.as_deref() == Some(name)
    }
}

/// Why something may go without being named.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waiver {
    Helper,
    Vanished,
    HalfMade,
}

pub fn waiver(stack: &str, resource: &Resource, proofs: &Proofs) -> Option<Waiver> {
    let container = resource.old.as_ref().and_then(|machine| machine.container.as_ref());
    match () {
        () if !resource.goes() => None,
        () if resource.is_helper => Some(Waiver::Helper),
        () if resource.deposed.is_some() => None,
        () if container.is_some_and(|container| proofs.absent.contains(container)) => Some(Waiver::Vanished),
        () if is_half_made(stack, resource, proofs) && !resource.has_fixed_mac => Some(Waiver::HalfMade),
        () => None,
    }
}

/// Whether it is, by all that it is known by, the machine that baobab's own apply left unfinished.
pub fn is_half_made(stack: &str, resource: &Resource, proofs: &Proofs) -> bool {
    let very_machine = (stack.into(), resource.address.clone(), resource.identity.clone().unwrap_or_default());
    resource.goes() && resource.deposed.is_none() && resource.tainted && proofs.half_made.contains(&very_machine)
}

/// The names of what is in the states. One that two things bear names neither.
pub struct Labels<'a> {
    /// How many things bear each host's name, and each address.
    bearers: BTreeMap<&'a str, usize>,
    /// How many objects change at each stack and address: a deposed one shares the live one's.
    changing: BTreeMap<(&'a str, &'a str), usize>,
    /// Each live machine's stack, address and host.
    live: BTreeSet<(&'a str, &'a str, &'a str)>,
}

impl<'a> Labels<'a> {
    pub fn new(steps: &'a [Step], evidence: &'a Evidence) -> Self {
        let (mut bearers, mut changing, mut live) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for thing in &evidence.things {
            for name in thing.host.iter().chain([&thing.address]) {
                *bearers.entry(name.as_str()).or_default() += 1;
            }
            live.extend(thing.host.as_deref().map(|host| (thing.stack.as_str(), thing.address.as_str(), host)));
        }
        for apply in applies(steps) {
            for resource in &apply.resources {
                *changing.entry((apply.stack.as_str(), resource.address.as_str())).or_default() += 1;
            }
        }
        Self { bearers, changing, live }
    }

    /// The name of what is at a resource's place now, and its address in a form that nothing else has.
    pub fn of(&self, stack: &str, resource: &Resource) -> (String, String) {
        let bearers = |name: &str| self.bearers.get(name).copied().unwrap_or_default();
        let mut address = resource.address.clone();
        if bearers(&address) > 1 {
            address = format!("{stack}/{address}");
        }
        let mut host = resource.old_host().filter(|host| bearers(host) <= 1 && !host.contains(':'));
        if let Some(key) = &resource.deposed {
            host = host.filter(|host| bearers(host) == 0 || self.live.contains(&(stack, &resource.address, host)));
            if self.changing[&(stack, resource.address.as_str())] > 1 {
                (address, host) = (format!("{address}#{key}"), None);
            }
        }
        (host.map_or_else(|| address.clone(), String::from), address)
    }
}

pub fn of(steps: &[Step], evidence: &Evidence) -> Vec<Lost> {
    let labels = Labels::new(steps, evidence);
    let mut losses = Vec::new();
    for step in steps {
        match step {
            Step::Apply(apply) => losses.extend(of_apply(apply, evidence, &labels)),
            Step::Rollback(rollback) => losses.extend(of_rollback(rollback, evidence)),
            Step::Restore(restore) => losses.extend(of_restore(restore, evidence, &losses)),
            Step::Renew(renew) => losses.push(of_renewal(renew, evidence)),
            Step::DeleteBackups(deletion) => losses.extend(of_deletion(deletion)),
            _ => {}
        }
    }
    losses.extend(evidence.zone_losses.iter().cloned().map(Lost::of_no_machine));
    losses
}

fn of_apply(apply: &Apply, evidence: &Evidence, labels: &Labels<'_>) -> Vec<Lost> {
    let (stack, mut losses) = (&apply.stack, Vec::new());
    if apply.destroys && evidence.stack(stack).is_some_and(|facts| facts.keep) {
        let (name, what) = (format!("stack:{stack}"), format!("Destroying the kept stack {stack} loses all of it"));
        losses.push(Lost { is_kept: true, ..Lost::of_no_machine(Loss { name, address: None, what }) });
    }
    for resource in &apply.resources {
        let (name, address) = labels.of(stack, resource);
        let mut whats: Vec<String> = resource.effects.losses.iter().map(|part| format!("On {name}, {part}")).collect();
        if resource.goes() && waiver(stack, resource, &evidence.proofs).is_none() {
            whats.insert(0, what_goes(&name, resource));
        }
        let thing = format!("{stack}/{} {:?} {:?}", resource.address, resource.deposed, resource.identity);
        let stake = resource.old.as_ref().map(|machine| Stake {
            // What a replacement left over is not what the host should get back.
            host: match (&resource.deposed, &machine.host) {
                (Some(key), _) => format!("{}#{key}", resource.address),
                (None, host) => host.clone().unwrap_or_else(|| resource.address.clone()),
            },
            stack: Some(stack.clone()),
            id: machine.id().cloned(),
            guest_name: machine.guest_name.clone(),
        });
        for what in whats {
            let shown = Loss { name: name.clone(), address: Some(address.clone()), what };
            losses.push(Lost { shown, thing: thing.clone(), is_kept: false, stake: stake.clone() });
        }
    }
    losses
}

fn what_goes(name: &str, resource: &Resource) -> String {
    let verb = if resource.action == Action::Delete { "Deleting" } else { "Replacing" };
    let subject = match resource.old_host() {
        _ if resource.deposed.is_some() => format!("what a replacement left over of {name}"),
        Some(host) if host != name => format!("{host} at {name}"),
        _ => name.into(),
    };
    match resource.old {
        Some(_) => format!("{verb} {subject} loses its disks, all data on them and its snapshots"),
        None => format!("{verb} {subject} loses whatever it holds"),
    }
}

fn of_rollback(rollback: &Rollback, evidence: &Evidence) -> Vec<Lost> {
    let what = |subject: &str| {
        format!("Rolling {subject} back loses all that it has written since the snapshot {}", rollback.name)
    };
    rollback.guests.iter().map(|(host, guest)| Lost::of_guest(host, guest, evidence, what)).collect()
}

/// An apply that comes first may lose a part of the same machine, and one name covers both.
fn of_restore(restore: &Restore, evidence: &Evidence, earlier: &[Lost]) -> Option<Lost> {
    let Restore { host, guest, there, .. } = restore;
    let mut lost = match there {
        There::Nothing | There::Blank => return None,
        There::InUse => {
            let snapshots = if restore.shape.is_some() { ", and its snapshots" } else { "" };
            let what = |subject: &str| format!("Restoring {subject} loses what is on its disks now{snapshots}");
            Lost::of_guest(host, guest, evidence, what)
        }
        There::Stranded(node) => {
            let what = format!("Restoring {host} elsewhere leaves what it has written since the backup on {node}");
            Lost::of_no_machine(Loss { name: host.clone(), address: None, what })
        }
    };
    lost.stake.iter_mut().for_each(|stake| stake.stack = Some(restore.stack.clone()));
    if let Some(same) = earlier.iter().find(|other| other.shown.name == lost.shown.name) {
        lost.thing = same.thing.clone();
    }
    Some(lost)
}

fn of_renewal(renew: &Renew, evidence: &Evidence) -> Lost {
    let what = |subject: &str| format!("Rebuilding {subject} loses its system disk, and all data on that");
    let mut lost = Lost::of_guest(&renew.host, &renew.guest, evidence, what);
    lost.stake.iter_mut().for_each(|stake| stake.stack = Some(renew.stack.clone()));
    // A backup of what is half taken apart would pass for the host's newest.
    lost.stake.take_if(|_| renew.is_begun && !renew.guest.runs());
    lost
}

fn of_deletion(deletion: &DeleteBackups) -> Vec<Lost> {
    let lost = |(host, why): (&String, &String)| {
        let what = format!("A backup of {host} may be the only copy of its data, since {why}");
        Lost::of_no_machine(Loss { name: host.clone(), address: None, what })
    };
    deletion.only_copies.iter().map(lost).collect()
}

pub fn flags<'a>(losses: impl IntoIterator<Item = &'a Lost>) -> String {
    let names: BTreeSet<&str> = losses.into_iter().map(|lost| lost.shown.name.as_str()).collect();
    names.into_iter().map(|name| format!(" --allow-destroy {}", names::word(name))).collect()
}
