//! Keeps the record of owners in step with the states, once the guards have found them to be this environment's.

use std::collections::BTreeSet;

use super::{StackRun, Stacks};
use crate::config::PlatformKind;
use crate::error::{Result, problem};
use crate::plan::{Evidence, missing, ownership};
use crate::session::Session;
use crate::store::owners::{self, Claim, Owner};
use crate::terraform::State;

pub fn claim_of(session: &Session<'_>, run: &StackRun<'_>, state: &State) -> Claim {
    let place = run.root.backend.place();
    // The record is committed. A short secret, such as a user's name, would only be in a path by chance.
    let holds_secret = session.reporter.redactor.borrow().holds_long(&place);
    Claim {
        owner: Owner { env: session.env.name.to_string(), stack: run.name().into() },
        lineage: state.id.lineage.clone(),
        former: BTreeSet::new(),
        state: if holds_secret { session.reporter.redacted(place) } else { place },
        in_use: !state.is_empty(),
        protected: session.env.protected,
    }
}

/// Edits both copies of the record. A sandbox belongs to one checkout, so unless it is protected, it is kept out of
/// the one that is committed.
pub fn publish(session: &Session<'_>, edit: impl Fn(&mut Vec<Claim>)) -> Result<()> {
    let env = &session.env;
    let is_in_it = owners::committed(&env.lab)?.iter().any(|claim| claim.owner.env == *env.name);
    let is_shared = env.platform.kind != PlatformKind::Sandbox || env.protected || is_in_it;
    if owners::change(&env.lab, is_shared, edit)? {
        session.reporter.note(problem(format!("{} records who owns each state; commit it", owners::FILE)));
    }
    Ok(())
}

/// A stack that has never had anything needs no entry.
fn put(claims: &mut Vec<Claim>, claim: &Claim, had_state: bool) {
    let is_own = |other: &&Claim| other.owner == claim.owner;
    let was_renamed = |other: &&Claim| other.owner.env == claim.owner.env && other.lineage == claim.lineage;
    let mut new = claim.clone();
    claims.iter().filter(|other| is_own(other) || was_renamed(other)).for_each(|earlier| new.succeed(earlier));
    if claim.in_use || had_state || claims.iter().any(|other| is_own(&other)) {
        claims.retain(|other| !is_own(&other));
        claims.push(new);
    }
}

pub fn record(session: &Session<'_>, run: &StackRun<'_>, state: &State) -> Result<()> {
    publish(session, |claims| put(claims, &claim_of(session, run, state), false))
}

/// The claim is written before the step, so that a cut sheds neither it nor the protection.
pub fn before_change(session: &Session<'_>, run: &StackRun<'_>, state: &State) -> Result<()> {
    publish(session, |claims| put(claims, &Claim { in_use: true, ..claim_of(session, run, state) }, false))
}

/// `tf` runs whatever became of the stack's own state. One that it applies without must stay on record.
fn may_follow_hand(session: &Session<'_>, run: &StackRun<'_>, state: &State, applies: bool) -> Result<bool> {
    let (new, claims) = (claim_of(session, run, state), owners::read(&session.env.lab)?);
    let known = claims.iter().filter(|claim| !claim.lineage.is_empty());
    let (own, others): (Vec<&Claim>, Vec<_>) = known.partition(|claim| claim.owner == new.owner);
    let is_own = own.iter().any(|claim| claim.lineage == new.lineage);
    let is_anothers = others.iter().any(|claim| claim.covers(&new.lineage));
    let would_forget = own.iter().any(|claim| claim.in_use) && (applies || !new.in_use);
    Ok(is_own || !(is_anothers || would_forget))
}

pub fn before_by_hand(session: &Session<'_>, run: &StackRun<'_>, state: &State, applies: bool) -> Result<()> {
    if applies && may_follow_hand(session, run, state, applies)? { before_change(session, run, state) } else { Ok(()) }
}

pub fn after_by_hand(session: &Session<'_>, run: &StackRun<'_>, state: &State, applies: bool) -> Result<()> {
    if may_follow_hand(session, run, state, applies)? { record(session, run, state) } else { Ok(()) }
}

/// Notes the states that the guards have just passed. With `settled`, the command has had its consent: the
/// committed copy is written too, and a chosen stack's state takes the place of one that was lost.
pub fn note(stacks: &Stacks<'_>, evidence: &Evidence, settled: bool) -> Result<()> {
    let session = stacks.session;
    let seen = stacks.runs.iter().zip(&evidence.stacks).filter_map(|(run, facts)| {
        let may_replace = (settled && run.chosen) || missing::displaced(evidence, facts).is_none();
        let state = run.state().filter(|_| may_replace && !ownership::needs_own_lineage(evidence, facts))?;
        Some((claim_of(session, run, state), settled && facts.has_copies))
    });
    let seen: Vec<(Claim, bool)> = seen.collect();
    let twins: Vec<Claim> = evidence.stacks.iter().flat_map(|facts| ownership::lawful_twins(evidence, facts)).collect();
    let edit = |claims: &mut Vec<Claim>| {
        for twin in &twins {
            if claims.iter().all(|claim| claim.owner != twin.owner) {
                claims.push(twin.clone());
            }
        }
        seen.iter().for_each(|(claim, had_state)| put(claims, claim, *had_state));
        // The guards have found every stack that left the settings to be renamed, empty or forgotten.
        let has_left = |claim: &Claim| claim.owner.env == evidence.env && evidence.stack(&claim.owner.stack).is_none();
        claims.iter_mut().filter(|claim| has_left(claim)).for_each(|claim| claim.in_use = false);
        claims.retain(|claim| {
            !has_left(claim) || evidence.inventory.hosts.values().any(|stack| *stack == claim.owner.stack)
        });
    };
    if settled { publish(session, edit) } else { owners::change(&session.env.lab, false, edit).map(drop) }
}
