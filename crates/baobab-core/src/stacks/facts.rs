//! What the states say, as evidence for the guards.

use std::collections::BTreeSet;

use super::{StackRun, Stacks};
use crate::config::{Environment, Stack};
use crate::fleet;
use crate::plan::{Proofs, Seen, StackFacts, Thing};
use crate::session::Session;
use crate::store::owners::Owner;
use crate::terraform::State;
use crate::terraform::backend::{self, Backend};
use crate::{ssh, store};

/// A stack of another environment.
pub struct Neighbour<'a> {
    pub env: &'a Environment,
    pub stack: &'a Stack,
    pub backend: Backend,
    pub facts: StackFacts,
}

/// Only local states are read: a remote one takes its own environment's secrets.
pub fn neighbours<'a>(session: &'a Session<'a>) -> Vec<Neighbour<'a>> {
    let mut found = Vec::new();
    for env in &session.others().readable {
        for (stack, backend) in backend::all_of(env) {
            let state = backend.local_file(&env.lab).and_then(|file| State::read(&file).ok());
            let facts = describe(session, env, stack, backend.place(), state.as_ref());
            found.push(Neighbour { env, stack, backend, facts });
        }
    }
    found
}

fn describe(
    session: &Session<'_>,
    env: &Environment,
    stack: &Stack,
    place: String,
    state: Option<&State>,
) -> StackFacts {
    let seen = |state: &State| {
        let shape = stack.hosts.as_ref().filter(|_| env.generate);
        let reading = shape.and_then(|shape| fleet::outline(&state.outputs, shape, &stack.name));
        let hosts = reading.unwrap_or_default().hosts.into_iter();
        Seen {
            lineage: state.id.lineage.clone(),
            empty: state.is_empty(),
            identities: state.objects.iter().map(|object| object.identity.clone()).collect(),
            hosts: hosts.filter_map(|(name, host)| Some((name.to_string(), host.ip?))).collect(),
        }
    };
    let written = session.written_for(env);
    let hosts = written.iter().flat_map(|written| &written.fleet);
    let hosts =
        hosts.filter(|(_, host)| host.stack == stack.name || env.stacks.iter().all(|any| any.name != host.stack));
    StackFacts {
        owner: Owner { env: env.name.to_string(), stack: stack.name.clone() },
        root: env.lab.show(&stack.dir),
        place,
        protected: env.protected,
        keep: stack.keep,
        is_unit: stack.is_unit,
        has_hosts: stack.hosts.is_some(),
        seen: state.map(seen),
        listed: hosts.filter_map(|(name, host)| Some((name.to_string(), host.ip?))).collect(),
        has_run: store::journal_file(&env.lab, &env.name).exists(),
        ..StackFacts::default()
    }
}

/// A stack as it would be with `state`, which is at `place`.
pub fn with_state(session: &Session<'_>, run: &StackRun<'_>, place: String, state: Option<&State>) -> StackFacts {
    let facts = describe(session, &session.env, run.root.stack, place, state);
    StackFacts { chosen: run.chosen, has_copies: run.root.has_copies(), ..facts }
}

pub fn own(stacks: &Stacks<'_>) -> Vec<StackFacts> {
    let facts = |run: &StackRun<'_>| StackFacts {
        shares_with: sharing(stacks, run),
        ..with_state(stacks.session, run, run.root.backend.place(), run.state())
    };
    stacks.runs.iter().map(facts).collect()
}

/// Another stack whose files name the same place for its state.
fn sharing(stacks: &Stacks<'_>, run: &StackRun<'_>) -> Option<Owner> {
    let own_env = &stacks.session.env;
    let by_files = |run: &StackRun<'_>| match run.root.unit {
        Some(_) => run.root.backend.clone(),
        None => Backend::of(own_env, run.root.stack, &run.root.source, &|_| None),
    };
    let (backend, mut siblings) = (by_files(run), stacks.runs.iter().filter(|other| other.name() != run.name()));
    let place = backend.real_place(&own_env.lab);
    if let Some(sibling) = siblings.find(|other| by_files(other).real_place(&own_env.lab) == place) {
        return Some(Owner { env: own_env.name.to_string(), stack: sibling.name().into() });
    }
    // Where the files name no place, the environment does, and only the same root is surely the same state.
    let is_named = place != backend.kind && !backend.is_untold();
    let shares = |other: &&Neighbour<'_>| {
        let is_same_root = other.stack.dir == run.root.stack.dir && other.env.secrets.is_empty();
        match other.backend.is_untold() {
            true => is_same_root && own_env.secrets.is_empty(),
            false => other.backend.real_place(&own_env.lab) == place && (is_named || is_same_root),
        }
    };
    stacks.neighbours.iter().find(shares).map(|other| other.facts.owner.clone())
}

/// Everything in the states, at the addresses that the plans use.
pub fn things(stacks: &Stacks<'_>) -> Vec<Thing> {
    let mut things = Vec::new();
    for run in &stacks.runs {
        let mut add = |address: &str, host: Option<&str>| {
            things.push(Thing { stack: run.name().into(), address: address.into(), host: host.map(String::from) });
        };
        match run.changes() {
            Some(changes) => {
                let live = changes.resources.iter().filter(|found| found.identity.is_some() && found.deposed.is_none());
                live.for_each(|resource| add(&resource.address, resource.old_host()));
            }
            None => {
                for object in run.state().into_iter().flat_map(State::live) {
                    add(&object.address, object.machine.as_ref().and_then(|machine| machine.host.as_deref()));
                }
            }
        }
    }
    things
}

/// The journal's half-made machines, as far as these states bear it out. A pinned key shows that one was reached.
pub fn proofs<'s>(session: &Session<'_>, states: impl IntoIterator<Item = (&'s str, &'s State)>) -> Proofs {
    let (journal, mut half_made) = (session.journal(), BTreeSet::new());
    for (stack, state) in states {
        for (host, record) in &journal.hosts {
            let Some(proof) = &record.half_made else { continue };
            let is_unreached = || {
                !ssh::pin_file(&session.env, host).exists()
                    && !super::hosts::is_joined_elsewhere(&session.env, stack, state, &proof.address, host)
            };
            if proof.stack == stack && proof.state == state.id && is_unreached() {
                for identity in proof.refreshed.iter().chain([&proof.identity]) {
                    half_made.insert((proof.stack.clone(), proof.address.clone(), identity.clone()));
                }
            }
        }
    }
    Proofs { half_made, ..Proofs::default() }
}
