//! Whose a state is.
//!
//! A state belongs to the stack that the record names for its lineage. For one that is not in the record yet,
//! the other stacks' local states and the generated inventories must agree that it is this stack's.

use super::{Evidence, Seen, StackFacts};
use crate::error::problem;
use crate::event::Problem;
use crate::store::owners::{self, Claim, Owner};

/// Another stack that a state may belong to.
#[derive(Debug, PartialEq, Eq)]
pub struct Rival<'a> {
    pub owner: &'a Owner,
    /// The record says so.
    pub is_recorded: bool,
}

pub(super) fn used(stack: &StackFacts) -> Option<&Seen> {
    stack.seen.as_ref().filter(|seen| !seen.empty)
}

pub(super) fn claims_of<'a>(evidence: &'a Evidence, owner: &'a Owner) -> impl Iterator<Item = &'a Claim> {
    evidence.claims.iter().filter(move |claim| claim.owner == *owner)
}

pub(super) fn is_pending(claim: &Claim) -> bool {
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
    let has_its_hosts = evidence.inventory.hosts.keys().any(|host| seen.lists(host));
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

pub(super) fn confirm_flag(evidence: &Evidence, owner: &Owner) -> String {
    super::consent::flag(&owner.env, is_protected(evidence, owner))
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
