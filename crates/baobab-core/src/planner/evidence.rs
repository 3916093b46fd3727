//! Gathers what the guards judge.

use std::collections::BTreeSet;

use crate::desired::{Desired, diff};
use crate::error::Result;
use crate::event::Loss;
use crate::plan::{Evidence, InventoryFacts};
use crate::request::Scope;
use crate::session::Session;
use crate::stacks::{Stacks, facts};
use crate::store::owners::{self, Claim, Owner};
use crate::terraform::State;
use crate::terraform::backend::Backend;

/// As far as the stacks have been read and planned.
pub fn of(stacks: &Stacks<'_>, scope: &Scope) -> Result<Evidence> {
    let (session, env) = (stacks.session, &stacks.session.env);
    let claims = owners::read(&env.lab)?;
    let states = stacks.runs.iter().filter_map(|run| Some((run.name(), run.state()?)));
    Ok(Evidence {
        env: env.name.to_string(),
        protected: env.protected,
        start_afresh: scope.start_afresh,
        stacks: facts::own(stacks),
        neighbours: stacks.neighbour_facts(),
        broken: session.others().broken.clone(),
        emptied: emptied(session, &claims),
        inventory: inventory(session)?,
        things: facts::things(stacks),
        proofs: facts::proofs(session, states),
        backup_policy: super::cover::policy(env),
        claims,
        ..Evidence::default()
    })
}

/// The stacks that have left the settings, and whose local state is still there to show that it holds nothing.
fn emptied(session: &Session<'_>, claims: &[Claim]) -> BTreeSet<String> {
    let env = &session.env;
    let is_empty = |claim: &&Claim| {
        let state = Backend::file_at(&env.lab, &claim.state).and_then(|file| State::read(&file).ok());
        state.is_some_and(|state| state.is_empty() && state.id.lineage == claim.lineage)
    };
    let left = claims.iter().filter(|claim| claim.owner.env == *env.name && env.stack(&claim.owner.stack).is_err());
    left.filter(is_empty).map(|claim| claim.owner.stack.clone()).collect()
}

fn inventory(session: &Session<'_>) -> Result<InventoryFacts> {
    let (env, written, journal) = (&session.env, session.written()?, session.journal());
    let place = |dir: &std::path::Path| dir.canonicalize().unwrap_or_else(|_| dir.into());
    let mut generating =
        session.others().readable.iter().filter(|other| env.written_file().and(other.written_file()).is_some());
    let sharer = generating.find(|other| place(&other.inventory) == place(&env.inventory));
    let hosts = written.fleet.iter().map(|(name, host)| (name.to_string(), host.stack.clone()));
    Ok(InventoryFacts {
        file: env.lab.show(&env.written_file().unwrap_or_else(|| env.hosts_file())),
        hosts: hosts.filter(|(name, _)| !journal.touched.contains(name)).collect(),
        shared_with: sharer.map(|other| other.name.to_string()),
        written_for: written
            .written_for_other(env)
            .zip(written.fleet.values().next())
            .map(|(env, host)| Owner { env: env.into(), stack: host.stack.clone() }),
    })
}

/// `changing` are the hosts whose machines are about to change, which explains records that go.
pub fn zone_losses(
    session: &Session<'_>,
    desired: &Desired,
    scope: &Scope,
    mut changing: BTreeSet<String>,
) -> Vec<Loss> {
    changing.extend(session.journal().touched.iter().cloned());
    if scope.start_afresh {
        changing.extend(desired.written.fleet.keys().map(ToString::to_string));
    }
    diff::zone_losses(desired, &session.env, &changing)
}
