//! What a plan's steps would lose for good, and the one name that consents to each loss.

use std::collections::{BTreeMap, BTreeSet};

use super::step::applies;
use super::{Apply, Evidence, Proofs, Resource, Rollback, Step};
use crate::event::{Action, Loss};
use crate::names;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lost {
    pub shown: Loss,
    /// What tells the thing from any other that bears its name, in this round or a later one.
    pub thing: String,
    /// It is a kept stack, which `destroy --confirm` doesn't cover.
    pub is_kept: bool,
}

impl Lost {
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
            _ => {}
        }
    }
    let zones = evidence.zone_losses.iter();
    losses.extend(zones.map(|zone| Lost { shown: zone.clone(), thing: zone.name.clone(), is_kept: false }));
    losses
}

fn of_apply(apply: &Apply, evidence: &Evidence, labels: &Labels<'_>) -> Vec<Lost> {
    let (stack, mut losses) = (&apply.stack, Vec::new());
    if apply.destroys && evidence.stack(stack).is_some_and(|facts| facts.keep) {
        let (name, what) = (format!("stack:{stack}"), format!("Destroying the kept stack {stack} loses all of it"));
        losses.push(Lost { thing: name.clone(), shown: Loss { name, address: None, what }, is_kept: true });
    }
    for resource in &apply.resources {
        let (name, address) = labels.of(stack, resource);
        let mut whats: Vec<String> = resource.effects.losses.iter().map(|part| format!("On {name}, {part}")).collect();
        if resource.goes() && waiver(stack, resource, &evidence.proofs).is_none() {
            whats.insert(0, what_goes(&name, resource));
        }
        let thing = format!("{stack}/{} {:?} {:?}", resource.address, resource.deposed, resource.identity);
        for what in whats {
            let shown = Loss { name: name.clone(), address: Some(address.clone()), what };
            losses.push(Lost { shown, thing: thing.clone(), is_kept: false });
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
    let lost = |(host, guest): (&String, &super::Guest)| {
        let (name, subject) = match evidence.strangers.contains(host) {
            true => (format!("guest:{}", guest.id), format!("{}, which has the id of {host},", guest.name)),
            false => (host.clone(), host.clone()),
        };
        let what = format!("Rolling {subject} back loses all that it has written since the snapshot {}", rollback.name);
        Lost { shown: Loss { name, address: None, what }, thing: guest.id.clone(), is_kept: false }
    };
    rollback.guests.iter().map(lost).collect()
}

pub fn flags<'a>(losses: impl IntoIterator<Item = &'a Lost>) -> String {
    let names: BTreeSet<&str> = losses.into_iter().map(|lost| lost.shown.name.as_str()).collect();
    names.into_iter().map(|name| format!(" --allow-destroy {}", names::word(name))).collect()
}
