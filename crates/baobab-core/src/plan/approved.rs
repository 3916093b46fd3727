//! A plan that has consent, and the permits for its steps. Nothing outside `plan` can make either.

use std::collections::BTreeMap;
use std::ops::Deref;

use super::backups::{DeleteBackups, TakeBackups};
use super::disks::{Note, Renew, Restore};
use super::losses::{Waiver, is_half_made, waiver};
use super::patches::{Patch, Patches};
use super::step::applies;
use super::{
    Apply, ByHand, DeleteSnapshot, Exec, Guest, Migrate, Proofs, Reassign, Resource, Rollback, Step, TakeSnapshot,
    Teardown,
};
use crate::config::Hook;

#[must_use]
pub struct Approved {
    steps: Vec<Step>,
    proofs: Proofs,
}

/// One step of an [`Approved`].
pub struct Permit<'a, T>(&'a T);

impl<T> Deref for Permit<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

pub enum Permitted<'a> {
    Hook(Hook),
    OweBootstrap(&'a [String]),
    Migrate(Permit<'a, Migrate>),
    Snapshot(Permit<'a, TakeSnapshot>),
    Start(Permit<'a, BTreeMap<String, Guest>>),
    Teardown(Permit<'a, Teardown>),
    /// All of them, since they go side by side.
    Applies(Vec<Permit<'a, Apply>>),
    Rollback(Permit<'a, Rollback>),
    DeleteSnapshot(Permit<'a, DeleteSnapshot>),
    BackUp(Permit<'a, TakeBackups>),
    DeleteBackups(Permit<'a, DeleteBackups>),
    Restore(Permit<'a, Restore>),
    Amend(Permit<'a, ByHand>),
    Renew(Permit<'a, Renew>),
    Note(&'a Note),
    ByHand(Permit<'a, ByHand>),
    Reassign(Permit<'a, Reassign>),
    Patch(Permit<'a, Patches>),
    Exec(Permit<'a, Exec>),
}

impl Approved {
    pub(super) fn new(steps: Vec<Step>, proofs: Proofs) -> Self {
        Self { steps, proofs }
    }

    pub fn permits(&self) -> Vec<Permitted<'_>> {
        let mut permits = Vec::new();
        for step in &self.steps {
            let permit = match (step, permits.last_mut()) {
                (Step::Apply(apply), Some(Permitted::Applies(earlier))) => {
                    earlier.push(Permit(apply));
                    continue;
                }
                (Step::Apply(apply), _) => Permitted::Applies(vec![Permit(apply)]),
                (Step::Hook(hook), _) => Permitted::Hook(*hook),
                (Step::OweBootstrap(hosts), _) => Permitted::OweBootstrap(hosts),
                (Step::Migrate(step), _) => Permitted::Migrate(Permit(step)),
                (Step::Snapshot(step), _) => Permitted::Snapshot(Permit(step)),
                (Step::Start(step), _) => Permitted::Start(Permit(step)),
                (Step::Teardown(step), _) => Permitted::Teardown(Permit(step)),
                (Step::Rollback(step), _) => Permitted::Rollback(Permit(step)),
                (Step::DeleteSnapshot(step), _) => Permitted::DeleteSnapshot(Permit(step)),
                (Step::BackUp(step), _) => Permitted::BackUp(Permit(step)),
                (Step::DeleteBackups(step), _) => Permitted::DeleteBackups(Permit(step)),
                (Step::Restore(step), _) => Permitted::Restore(Permit(step)),
                (Step::Amend(step), _) => Permitted::Amend(Permit(step)),
                (Step::Renew(step), _) => Permitted::Renew(Permit(step)),
                (Step::Note(note), _) => Permitted::Note(note),
                (Step::ByHand(step), _) => Permitted::ByHand(Permit(step)),
                (Step::Reassign(step), _) => Permitted::Reassign(Permit(step)),
                (Step::Patch(step), _) => Permitted::Patch(Permit(step)),
                (Step::Exec(step), _) => Permitted::Exec(Permit(step)),
            };
            permits.push(permit);
        }
        permits
    }

    /// What lets machines go unnamed. It must still hold when they do.
    pub fn proofs(&self) -> Proofs {
        let mut used = Proofs::default();
        for apply in applies(&self.steps) {
            for resource in &apply.resources {
                let (address, identity) = (resource.address.clone(), resource.identity.clone().unwrap_or_default());
                match waiver(&apply.stack, resource, &self.proofs) {
                    Some(Waiver::Vanished) => {
                        used.absent.extend(resource.old.iter().flat_map(|old| old.container.clone()))
                    }
                    Some(Waiver::HalfMade) => drop(used.half_made.insert((apply.stack.clone(), address, identity))),
                    Some(Waiver::Helper) | None => {}
                }
            }
        }
        used
    }

    /// The changes in `steps` that are no part of these, or were only so by a proof that has ended.
    pub(super) fn beyond(&self, steps: &[Step], proofs: &Proofs) -> Vec<String> {
        let (none, mut beyond) = (Apply::default(), Vec::new());
        for step in steps {
            match step {
                Step::Apply(fresh) => {
                    let earlier = applies(&self.steps).find(|earlier| earlier.stack == fresh.stack);
                    beyond.extend(changes_beyond(earlier.unwrap_or(&none), fresh, proofs));
                    let went_unnamed = |resource: &&Resource| waiver(&fresh.stack, resource, &self.proofs).is_some();
                    let needs_name = |resource: &&Resource| waiver(&fresh.stack, resource, proofs).is_none();
                    let unproven = fresh.resources.iter().filter(went_unnamed).filter(needs_name);
                    beyond.extend(unproven.map(|resource| resource.name().into()));
                }
                Step::Renew(fresh) => {
                    let is_same =
                        |step: &Step| matches!(step, Step::Renew(earlier) if earlier.guest.id == fresh.guest.id);
                    if !self.steps.iter().any(is_same) {
                        beyond.push(fresh.host.clone());
                    }
                }
                Step::Hook(_) | Step::BackUp(_) | Step::Note(_) => {}
                _ => beyond.push("a step of another kind".into()),
            }
        }
        beyond
    }
}

impl Permit<'_, Apply> {
    /// A permit for another try, or the changes by which that would go beyond this one.
    pub fn again<'f>(&self, fresh: &'f Apply, proofs: &Proofs) -> Result<Permit<'f, Apply>, Vec<String>> {
        let beyond = changes_beyond(self, fresh, proofs);
        if beyond.is_empty() && fresh.stack == self.stack { Ok(Permit(fresh)) } else { Err(beyond) }
    }
}

impl Permit<'_, Patches> {
    pub fn of(&self, host: &str) -> Permit<'_, Patch> {
        Permit(self.hosts.iter().find(|patch| patch.host == host).expect("the turns are those of its hosts"))
    }
}

impl Permit<'_, Patch> {
    pub fn snapshot(&self) -> Option<Permit<'_, TakeSnapshot>> {
        self.snapshot.as_ref().map(Permit)
    }
}

fn changes_beyond(consented: &Apply, fresh: &Apply, proofs: &Proofs) -> Vec<String> {
    let mut by_address: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    consented.resources.iter().for_each(|earlier| by_address.entry(&earlier.address).or_default().push(earlier));
    let beyond = fresh.resources.iter().filter(|resource| {
        // Between two tries of one run nobody has restored anything, so a fixed MAC is no reason for doubt.
        let is_empty = is_half_made(&fresh.stack, resource, proofs);
        let mut earlier = by_address.get(resource.address.as_str()).into_iter().flatten();
        !earlier.any(|earlier| resource.is_within(earlier, is_empty))
    });
    beyond.map(|resource| resource.name().into()).collect()
}
