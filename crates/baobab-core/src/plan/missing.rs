//! Whether every state that held something is still accounted for.

use std::collections::BTreeSet;

use super::ownership::{claims_of, confirm_flag, is_claimed, is_pending, rival, used};
use super::{Evidence, StackFacts};
use crate::error::problem;
use crate::event::Problem;
use crate::names::{self, EnvName};
use crate::store::owners::{Claim, Owner};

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
    let is_elsewhere = |host: &str| evidence.stacks.iter().filter_map(used).any(|seen| seen.lists(host));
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
        !own().any(|claim| claim.owner.stack == stack) && !states.iter().any(|seen| seen.lists(host))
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
        let confirm = super::consent::flag(env, claim.protected);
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
