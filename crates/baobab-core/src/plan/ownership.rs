//! Whose a state is, and whether every state that an environment had is still accounted for.
//!
//! A state belongs to the stack that the record names for its lineage. For one that is not in the record yet,
//! the other stacks' local states and the generated inventories must agree that it is this stack's.

use std::collections::BTreeSet;

use super::{Evidence, Seen, StackFacts};
use crate::error::problem;
use crate::event::Problem;
use crate::names::{self, EnvName};
use crate::store::owners::{self, Claim, Owner};

/// Another stack that a state may belong to.
#[derive(Debug, PartialEq, Eq)]
pub struct Rival<'a> {
    pub owner: &'a Owner,
    /// The record says so.
    pub is_recorded: bool,
}

fn used(stack: &StackFacts) -> Option<&Seen> {
    stack.seen.as_ref().filter(|seen| !seen.empty)
}

fn claims_of<'a>(evidence: &'a Evidence, owner: &'a Owner) -> impl Iterator<Item = &'a Claim> {
    evidence.claims.iter().filter(move |claim| claim.owner == *owner)
}

fn is_pending(claim: &Claim) -> bool {
    claim.in_use && claim.lineage.is_empty()
}

/// Whether anything but the record shows that this state was made here.
fn is_at_home(evidence: &Evidence, stack: &StackFacts) -> bool {
    let Some(seen) = used(stack) else { return false };
    claims_of(evidence, &stack.owner).any(is_pending)
        || if seen.hosts.is_empty() { stack.has_run } else { !seen.hosts.is_disjoint(&stack.listed) }
}

/// The other stacks that have a state of this lineage, with something in it.
fn twins<'a>(evidence: &'a Evidence, stack: &'a StackFacts, seen: &'a Seen) -> impl Iterator<Item = &'a StackFacts> {
    let others = evidence.all_stacks().filter(|other| other.owner != stack.owner);
    others.filter(|other| used(other).is_some_and(|theirs| theirs.lineage == seen.lineage))
}

/// A root that was copied while its state was empty has the same lineage, and nothing else in common.
pub fn has_diverged(seen: &Seen, other: &StackFacts) -> bool {
    used(other).is_some_and(|theirs| theirs.lineage == seen.lineage && theirs.identities.is_disjoint(&seen.identities))
}

/// The claims of other stacks on a state. One of this environment's stacks that has only been renamed is no other.
fn others_claims<'a>(evidence: &'a Evidence, stack: &'a StackFacts, seen: &'a Seen) -> impl Iterator<Item = &'a Claim> {
    evidence.claims.iter().filter(|claim| {
        let was_renamed = claim.owner.env == stack.owner.env && evidence.facts_of(&claim.owner).is_none();
        claim.covers(&seen.lineage) && claim.owner != stack.owner && !was_renamed
    })
}

pub fn is_claimed(evidence: &Evidence, stack: &StackFacts) -> bool {
    let lineage = stack.seen.as_ref().map(|seen| &seen.lineage).filter(|lineage| !lineage.is_empty());
    claims_of(evidence, &stack.owner).any(|claim| Some(&claim.lineage) == lineage)
}

pub fn rival<'a>(evidence: &'a Evidence, stack: &'a StackFacts) -> Option<Rival<'a>> {
    let seen = used(stack)?;
    let mut claims = others_claims(evidence, stack, seen);
    let recorded = |claim: &'a Claim| Rival { owner: &claim.owner, is_recorded: true };
    if is_claimed(evidence, stack) {
        // Two stacks may both be on record for a lineage, as long as they have nothing in common.
        let overlaps = |other: &StackFacts| match &other.seen {
            Some(theirs) => theirs.lineage == seen.lineage && !theirs.identities.is_disjoint(&seen.identities),
            None => true,
        };
        return claims.find(|claim| evidence.facts_of(&claim.owner).is_some_and(overlaps)).map(recorded);
    }
    if let Some(claim) = claims.next() {
        return Some(recorded(claim));
    }
    let at_home = is_at_home(evidence, stack);
    let may_be_original = |other: &&StackFacts| !at_home || (is_at_home(evidence, other) && !has_diverged(seen, other));
    let twin = twins(evidence, stack, seen).find(may_be_original).map(|other| &other.owner);
    let owner = twin.or_else(|| former_home(evidence, stack, seen).filter(|_| !at_home))?;
    Some(Rival { owner, is_recorded: false })
}

/// Claims for the other stacks that rightly have a state of this one's lineage. They are only found as it first
/// goes on record: later, a copy has nothing in common with it either, once every machine has been replaced.
pub fn lawful_twins(evidence: &Evidence, stack: &StackFacts) -> Vec<Claim> {
    let Some(seen) = used(stack) else { return Vec::new() };
    let is_new = !evidence.claims.iter().any(|claim| claim.covers(&seen.lineage));
    let is_lawful = |other: &&StackFacts| {
        has_diverged(seen, other) && (is_claimed(evidence, other) || (is_new && is_at_home(evidence, other)))
    };
    let claim = |other: &StackFacts| Claim {
        owner: other.owner.clone(),
        lineage: seen.lineage.clone(),
        state: other.place.clone(),
        in_use: true,
        protected: other.protected,
        ..Claim::default()
    };
    twins(evidence, stack, seen).filter(is_lawful).map(claim).collect()
}

/// A stack that seems to have had this state, by what it left behind.
fn former_home<'a>(evidence: &'a Evidence, stack: &StackFacts, seen: &Seen) -> Option<&'a Owner> {
    let has_lineage = |claim: &Claim| !claim.lineage.is_empty();
    let has_own = |other: &StackFacts| used(other).is_some() || claims_of(evidence, &other.owner).any(has_lineage);
    let lists_them = |other: &&StackFacts| !has_own(other) && !other.listed.is_disjoint(&seen.hosts);
    // Its first apply was cut before a lineage could be recorded, and its state is no longer there.
    let was_moved = |claim: &&Claim| {
        let is_gone = |other: &StackFacts| other.seen.as_ref().is_some_and(|seen| seen.lineage.is_empty());
        is_pending(claim) && claim.owner.env != stack.owner.env && evidence.facts_of(&claim.owner).is_none_or(is_gone)
    };
    let listing = evidence.neighbours.iter().find(lists_them).map(|other| &other.owner);
    // Its inventory came along, and still bears the old name.
    let has_its_hosts = evidence.inventory.hosts.keys().any(|host| lists(seen, host));
    let renamed = evidence.inventory.written_for.as_ref().filter(|old| has_its_hosts && !evidence.exists(&old.env));
    listing.or(evidence.claims.iter().find(was_moved).map(|claim| &claim.owner)).or(renamed)
}

/// An empty state holds nothing of anyone's, but what is made in it must not get another's lineage.
pub fn needs_own_lineage(evidence: &Evidence, stack: &StackFacts) -> bool {
    stack.seen.as_ref().filter(|seen| seen.empty && !is_claimed(evidence, stack)).is_some_and(|seen| {
        others_claims(evidence, stack, seen).next().is_some() || twins(evidence, stack, seen).next().is_some()
    })
}

/// By the record or by the settings.
pub fn is_protected(evidence: &Evidence, owner: &Owner) -> bool {
    owners::protects(&evidence.claims, &owner.env)
        || evidence.all_stacks().any(|stack| stack.owner.env == owner.env && stack.protected)
}

fn confirm_flag(evidence: &Evidence, owner: &Owner) -> String {
    if is_protected(evidence, owner) { format!("--confirm={}", owner.env) } else { "--confirm".into() }
}

pub(super) fn belongs_to_another(evidence: &Evidence, stack: &StackFacts) -> Option<Problem> {
    let Rival { owner, is_recorded } = rival(evidence, stack)?;
    let verb = if is_recorded { "belongs" } else { "seems to belong" };
    let found =
        problem(format!("the state of {} {verb} to {owner}", stack.owner)).at(format!("state: {}", stack.place));
    let claim = format!("`baobab state claim {} {}`", evidence.env, confirm_flag(evidence, owner));
    // An owner that has a state on record for itself has not lost this one in a rename.
    let is_served = |theirs: &&StackFacts| {
        let is_same = |seen: &Seen| used(stack).is_some_and(|own| own.lineage == seen.lineage);
        theirs.seen.as_ref().is_none_or(|seen| is_same(seen) || is_claimed(evidence, theirs))
    };
    let theirs = evidence.facts_of(owner).filter(is_served);
    Some(match theirs {
        Some(theirs) if used(stack).is_some_and(|seen| has_diverged(seen, theirs)) => found.hint(format!(
            "if this is an outdated copy, move it out of the way; if its machines are really its own, {claim} records that"
        )),
        Some(theirs) if is_recorded => found.at(format!("{owner} has its own at: {}", theirs.place)).hint(
            "if this is a copy, move the copied state out of the way, or give this stack a backend of its own; \
             either way it starts with no machines",
        ),
        Some(theirs) => found
            .at(format!("{owner} has it too: {}", theirs.place))
            .hint(format!("move the copy out of the way; if this one is the original, {claim} records that")),
        None => found.hint(format!("put it back where it was; if the rename is meant, {claim} takes it over")),
    })
}

/// A claim on a state that the stack no longer has.
pub fn displaced<'a>(evidence: &'a Evidence, stack: &'a StackFacts) -> Option<&'a Claim> {
    stack.seen.as_ref().filter(|_| !is_claimed(evidence, stack))?;
    claims_of(evidence, &stack.owner).find(|claim| claim.in_use && !claim.lineage.is_empty())
}

/// An empty state where there were machines is a fresh clone or a lost file, not an empty lab.
pub(super) fn is_lost(evidence: &Evidence, stack: &StackFacts) -> Option<Problem> {
    let (env, root) = (&evidence.env, &stack.root);
    let seen = stack.seen.as_ref().filter(|_| stack.chosen && !evidence.start_afresh)?;
    let (place, displaced) = (format!("state: {}", stack.place), displaced(evidence, stack));
    let last_seen = displaced.map(|claim| format!("it had the lineage {}, at: {}", claim.lineage, claim.state));
    if !seen.empty {
        let hint = format!(
            "restore its own state, or its machines are forgotten; if this one is right, `baobab state claim {env} {}` \
             records that",
            confirm_flag(evidence, &stack.owner)
        );
        let swapped = problem(format!("the state of {root} is not the one that it had"));
        return Some(swapped.with([place, last_seen?]).hint(hint)).filter(|_| rival(evidence, stack).is_none());
    }
    let is_unrecorded = claims_of(evidence, &stack.owner).next().is_none();
    let was_left_behind = |claim: &&Claim| {
        is_unrecorded && claim.in_use && claim.owner.stack == stack.owner.stack && !evidence.exists(&claim.owner.env)
    };
    if let Some(old) = evidence.claims.iter().find(was_left_behind) {
        return Some(may_be_renamed(evidence, stack, old));
    }
    let is_its = |name: &str| name == stack.owner.stack || evidence.stack(name).is_none();
    let is_elsewhere = |host: &str| evidence.stacks.iter().filter_map(used).any(|seen| lists(seen, host));
    let hosts = evidence.inventory.hosts.iter().filter(|(host, name)| is_its(name) && !is_elsewhere(host));
    let hosts: Vec<&String> = hosts.filter(|_| stack.has_hosts).map(|(host, _)| host).collect();
    let lost = if !hosts.is_empty() {
        problem(format!("the state of {root} is empty, but the inventory has hosts"))
            .with([place, format!("{} lists {}", evidence.inventory.file, names::list(hosts))])
    } else if displaced.is_some() || (is_unrecorded && stack.keep && stack.has_copies && seen.lineage.is_empty()) {
        problem(format!("the state of {root} is gone, but the stack {} had one", stack.owner.stack))
            .at(place)
            .with(last_seen)
    } else {
        return None;
    };
    Some(lost.hint(format!(
        "restore the state, or set up the backend that has it; if what it held is really gone, \
         `baobab up {env} --start-afresh` makes it anew and `baobab inventory {env} --start-afresh` forgets it"
    )))
}

/// Where a state's place holds the environment's name, a rename leaves it behind.
fn may_be_renamed(evidence: &Evidence, stack: &StackFacts, old: &Claim) -> Problem {
    let (env, gone, confirm) = (&evidence.env, &old.owner.env, confirm_flag(evidence, &old.owner));
    problem(format!("{} has no state, while {gone} has gone and left one", stack.owner))
        .with([format!("from  {}", old.state), format!("to    {}", stack.place)])
        .hint(format!(
            "if {gone} was renamed, move its state, then run `baobab state claim {env} {confirm}`; \
             if {env} is new, pass --start-afresh, or let {gone} go with `baobab state forget {gone} {confirm}`"
        ))
}

fn lists(seen: &Seen, host: &str) -> bool {
    seen.hosts.iter().any(|(name, _)| name == host)
}

/// The stacks that have left the settings while their machines may still run.
pub fn dropped(evidence: &Evidence) -> BTreeSet<&str> {
    let Some(states) = evidence.stacks.iter().map(|stack| stack.seen.as_ref()).collect::<Option<Vec<_>>>() else {
        return BTreeSet::new();
    };
    let own = || evidence.claims.iter().filter(|claim| claim.owner.env == evidence.env);
    let is_held = |claim: &Claim| match is_pending(claim) {
        true => evidence.stacks.iter().any(|stack| stack.place == claim.state),
        false => states.iter().any(|seen| seen.lineage == claim.lineage),
    };
    let recorded = own().filter(|claim| claim.in_use && !is_held(claim)).map(|claim| claim.owner.stack.as_str());
    let is_unknown = |host: &str, stack: &str| {
        !own().any(|claim| claim.owner.stack == stack) && !states.iter().any(|seen| lists(seen, host))
    };
    let hosts = evidence.inventory.hosts.iter().filter(|(_, stack)| evidence.stack(stack).is_none());
    let listed = hosts.filter(|(host, stack)| is_unknown(host, stack) && !evidence.start_afresh);
    let all = recorded.chain(listed.map(|(_, stack)| stack.as_str()));
    all.filter(|stack| evidence.stack(stack).is_none() && !evidence.emptied.contains(*stack)).collect()
}

pub(super) fn was_dropped(evidence: &Evidence, stack: &str) -> Problem {
    let owner = Owner { env: evidence.env.clone(), stack: stack.into() };
    let hosts = evidence.inventory.hosts.iter().filter(|(_, name)| *name == stack).map(|(host, _)| host);
    let hosts = Some(names::list(hosts)).filter(|hosts| !hosts.is_empty()).map(|hosts| format!("hosts: {hosts}"));
    let forget = format!("baobab state forget {} --stack {stack} {}", owner.env, confirm_flag(evidence, &owner));
    problem(format!("the stack {stack} has left the settings of {}, but what it made may still run", owner.env))
        .with(claims_of(evidence, &owner).map(|claim| format!("state: {}", claim.state)))
        .with(hosts)
        .hint(format!("put the stack back; if it is meant to run on without baobab, `{forget}` lets it go"))
}

/// For each environment that the record has and the lab hasn't, a warning.
pub fn orphans(claims: &[Claim], environments: &BTreeSet<EnvName>) -> Vec<Problem> {
    let warning = |claim: &Claim| {
        let Owner { env, stack } = &claim.owner;
        let confirm = if claim.protected { format!("--confirm={env}") } else { "--confirm".into() };
        problem(format!("the environment {env} is gone, but what its stack {stack} made may still run"))
            .at(format!("state: {}", claim.state))
            .hint(format!(
                "put it back; after a rename, `baobab state claim NEW {confirm}` takes it over, \
                 and `baobab state forget {env} {confirm}` lets it go"
            ))
    };
    claims
        .iter()
        .filter(|claim| claim.in_use && !environments.contains(claim.owner.env.as_str()))
        .map(warning)
        .collect()
}
