//! Turns what an apply meant to do into what is owed. Pure.
//!
//! The state is the first witness, since it is there whatever became of the tool's output. Terraform's progress
//! lines speak where the state can't. Where neither does, the step is taken to have happened: a bootstrap too
//! many harms less than one that is never run.

use std::collections::{BTreeMap, BTreeSet};

use super::journal::{ByHand, HalfMade, HostRecord, Intent, IntentKind, Journal, KeyTrust, Sighting, StateId};

/// What Terraform's progress lines said, by address.
#[derive(Debug, Default)]
pub struct Reached {
    /// Began to be created or updated.
    pub began: BTreeSet<String>,
    pub ended: BTreeSet<String>,
    pub deleted: BTreeSet<String>,
    pub failed: BTreeSet<String>,
    /// The lines went on to Terraform's last words, so what they don't mention didn't happen.
    pub whole: bool,
}

/// A state's machines.
pub struct Standing {
    pub id: StateId,
    pub machines: Vec<Sighting>,
    /// Places in `machines`.
    by_address: BTreeMap<String, usize>,
    identities: BTreeSet<String>,
}

pub struct Witnesses<'a> {
    pub succeeded: bool,
    pub lines: &'a Reached,
    /// None if it can't be read, or Terraform could not save it.
    pub state: Option<&'a Standing>,
    /// The state was read as the apply ended, and not by a later run.
    pub at_once: bool,
}

impl Standing {
    pub fn new(id: StateId, machines: Vec<Sighting>) -> Self {
        let by_address = machines.iter().enumerate().rev().map(|(at, machine)| (machine.address.clone(), at)).collect();
        let identities = machines.iter().map(|machine| machine.identity.clone()).collect();
        Self { id, machines, by_address, identities }
    }

    fn at(&self, address: &str) -> Option<&Sighting> {
        self.by_address.get(address).map(|at| &self.machines[*at])
    }
}

fn mentions(addresses: &BTreeSet<String>, intent: &Intent) -> bool {
    intent.address.as_ref().map_or(!addresses.is_empty(), |address| addresses.contains(address))
}

impl Witnesses<'_> {
    fn machine(&self, intent: &Intent) -> Option<&Sighting> {
        self.state?.at(intent.address.as_ref()?)
    }

    fn may_have_begun(&self, intent: &Intent) -> bool {
        self.succeeded || mentions(&self.lines.began, intent) || !self.lines.whole
    }

    /// The machine at its address, if that is surely not the one from before.
    fn new_machine(&self, intent: &Intent) -> Option<&Sighting> {
        let is_told_apart = intent.kind == IntentKind::Create || !intent.old.is_empty();
        let followed_old = mentions(&self.lines.deleted, intent) && mentions(&self.lines.began, intent);
        self.machine(intent).filter(|machine| match intent.old.contains(&machine.identity) {
            true => followed_old && !intent.renews_identity,
            false => is_told_apart || followed_old,
        })
    }

    fn may_have_made(&self, intent: &Intent) -> bool {
        let old_stands = self.machine(intent).is_some_and(|machine| intent.old.contains(&machine.identity));
        let made_nothing = intent.address.is_some()
            && mentions(&self.lines.failed, intent)
            && self.state.is_some()
            && self.machine(intent).is_none();
        let is_disproved = made_nothing || (old_stands && intent.renews_identity);
        self.new_machine(intent).is_some() || (self.may_have_begun(intent) && !is_disproved)
    }

    fn has_deleted(&self, intent: &Intent) -> bool {
        let lacks_it = |state: &Standing| !intent.old.iter().any(|old| state.identities.contains(old));
        self.succeeded
            || mentions(&self.lines.deleted, intent)
            || (!intent.old.is_empty() && self.state.is_some_and(lacks_it))
    }

    fn half_made(&self, stack: &str, intent: &Intent) -> Option<HalfMade> {
        // By the time of a later run, a taint may be the user's.
        let is_ours = self.at_once || mentions(&self.lines.failed, intent);
        let machine = self.new_machine(intent).filter(|machine| machine.tainted && is_ours)?;
        let (address, identity) = (machine.address.clone(), machine.identity.clone());
        Some(HalfMade { stack: stack.into(), address, identity, refreshed: None, state: self.state?.id.clone() })
    }
}

/// Turns a stack's intents into facts, and gives the hosts whose old keys are void.
pub fn settle(journal: &mut Journal, stack: &str, witnesses: &Witnesses<'_>) -> Vec<String> {
    let mut intents = journal.intents.remove(stack).unwrap_or_default();
    // A host may lose one machine and gain another in the same apply.
    intents.sort_by_key(|intent| intent.kind != IntentKind::Delete);
    let renames = intents.iter().filter_map(|intent| match &intent.kind {
        IntentKind::RenameFrom(old) => Some((old.as_str(), intent.host.as_str())),
        _ => None,
    });
    let mut void = rename(journal, &renames.collect::<Vec<_>>(), witnesses.succeeded);
    for intent in &intents {
        let host = &intent.host;
        match intent.kind {
            IntentKind::Create | IntentKind::Replace if witnesses.may_have_made(intent) => {
                journal.machine_made(host);
                journal.host(host).half_made = witnesses.half_made(stack, intent);
                void.push(host.clone());
            }
            IntentKind::Delete | IntentKind::Replace if witnesses.has_deleted(intent) => {
                journal.machine_gone(host);
                void.push(host.clone());
            }
            // Whether or not it came about: a bootstrap can lock people out of a machine that they already run.
            IntentKind::Import => {
                let is_void = journal.machine_imported(host);
                void.extend(is_void.then(|| host.clone()));
            }
            IntentKind::Delete if !witnesses.lines.whole => drop(journal.touched.insert(host.clone())),
            IntentKind::Update | IntentKind::RenewKeys if witnesses.may_have_begun(intent) => {
                let record = journal.host(host);
                record.restarted();
                if intent.kind == IntentKind::RenewKeys && record.key == KeyTrust::Pinned {
                    record.key = KeyTrust::WillChange;
                }
                journal.touched.insert(host.clone());
            }
            _ => {}
        }
    }
    void
}

/// What is owed follows a machine to its new name. Unless that is `sure`, the old name keeps it too.
fn rename(journal: &mut Journal, pairs: &[(&str, &str)], sure: bool) -> Vec<String> {
    let known = pairs.iter().filter_map(|(old, new)| Some((*old, *new, journal.hosts.get(*old)?.clone())));
    let (known, mut void): (Vec<_>, _) = (known.collect(), Vec::new());
    for (old, new, _) in known.iter().filter(|_| sure) {
        journal.machine_gone(old);
        void.extend([old.to_string(), new.to_string()]);
    }
    for (_, new, record) in known {
        if sure || !journal.hosts.contains_key(new) {
            *journal.host(new) = HostRecord { inputs: None, half_made: None, ..record };
        }
    }
    void
}

/// Renews the proofs that rested on the state from `before` baobab's own step, where they still hold.
pub fn carry_proofs(journal: &mut Journal, stack: &str, before: &StateId, after: &Standing) {
    for record in journal.hosts.values_mut() {
        let Some(proof) = record.half_made.take_if(|proof| proof.stack == stack) else { continue };
        let stands = after.at(&proof.address).is_some_and(|now| now.tainted && now.identity == proof.identity);
        if stands && proof.state == *before {
            record.half_made = Some(HalfMade { state: after.id.clone(), ..proof });
        }
    }
}

/// What a `tf` did to hosts' machines.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ByHandOutcome {
    pub made: Vec<String>,
    pub imported: Vec<String>,
    /// Hosts whose old keys are void.
    pub void: Vec<String>,
}

impl ByHandOutcome {
    fn take_as_imported(&mut self, journal: &mut Journal, host: &str) {
        self.imported.push(host.into());
        if journal.machine_imported(host) {
            self.void.push(host.into());
        }
    }
}

pub fn settle_by_hand(journal: &mut Journal, step: &ByHand, after: &[Sighting]) -> ByHandOutcome {
    let by_identity: BTreeMap<_, _> = step.before.iter().rev().map(|old| (&old.identity, old)).collect();
    let earlier = |machine: &Sighting| by_identity.get(&machine.identity).copied();
    let renames = after.iter().filter_map(|now| Some((earlier(now)?.host.as_deref()?, now.host.as_deref()?)));
    let renames: Vec<_> = renames.filter(|(old, new)| old != new).collect();
    let mut outcome = ByHandOutcome { void: rename(journal, &renames, true), ..ByHandOutcome::default() };
    let arrived = after.iter().filter(|machine| earlier(machine).is_none());
    if !step.applies {
        // As by `import`. A state that is pushed or mended may only bring back a machine of baobab's own.
        for host in arrived.filter_map(|machine| machine.host.as_ref()).filter(|_| step.only_imports) {
            outcome.take_as_imported(journal, host);
        }
        return outcome;
    }
    let left: BTreeSet<&String> = after.iter().filter_map(|machine| machine.host.as_ref()).collect();
    let places: BTreeSet<&String> = step.before.iter().map(|old| &old.address).collect();
    for host in step.before.iter().filter_map(|machine| machine.host.as_ref()).filter(|host| !left.contains(host)) {
        journal.machine_gone(host);
        outcome.void.push(host.clone());
    }
    for machine in arrived {
        let Some(host) = &machine.host else { continue };
        let took_a_place = places.contains(&machine.address);
        // A bootstrap can lock people out of a machine that they already run, so doubt counts as an import.
        if step.imports.as_ref().map_or(!took_a_place, |imports| imports.contains(&machine.address)) {
            outcome.take_as_imported(journal, host);
        } else {
            journal.machine_made(host);
            outcome.made.push(host.clone());
            outcome.void.push(host.clone());
        }
    }
    outcome
}

#[cfg(test)]
mod tests;
