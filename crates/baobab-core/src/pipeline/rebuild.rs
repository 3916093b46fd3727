//! `rebuild`: hosts anew, one at a time, with the others left alone.

use std::collections::{BTreeMap, BTreeSet};

use super::agenda::{Agenda, Scope};
use super::power::Power;
use super::stacks::{Stacks, Standing};
use super::{Proposal, apply, crew, hooks, power};
use crate::error::{Result, fail_on, problem};
use crate::inventory::Written;
use crate::names;
use crate::session::Session;

pub async fn rebuild(session: &Session<'_>, typed: &[String]) -> Result<()> {
    let mut seen = BTreeSet::new();
    let hosts: Vec<&String> = typed.iter().filter(|host| seen.insert(*host)).collect();
    let mut stacks = Stacks::open(session, true).await?;
    stacks.read_states(|_| true).await?;
    let written = Written::read(&session.env)?;
    stacks.refuse_lost_state(&written)?;
    let machines = find_machines(&stacks, &written, &hosts).await?;

    replan(&mut stacks, machines.values()).await?;
    let picture = stacks.picture().await?;
    picture.check(session)?;
    power::refuse_blind_token(&stacks).await?;
    let others = stacks.plans().flat_map(|(_, plan)| plan.changed()).filter(|resource| resource.machine.is_some());
    let others: Vec<&str> =
        others.map(|resource| resource.name()).filter(|name| !machines.contains_key(*name)).collect();
    if !others.is_empty() {
        let pending = problem(format!("other hosts have changes pending: {}", names::list(others)));
        return Err(pending
            .hint(format!("rebuild leaves them alone, so run `baobab up {}` first", session.env.name))
            .refusal());
    }
    let scope = Scope { only: Some(machines.keys().cloned().collect()), ..Scope::default() };
    let mut proposal = Proposal::of(&stacks, picture, Power::default(), scope).await?;
    if hosts.len() > 1 {
        proposal.plan.notes.retain(|note| !note.message.starts_with("all DNS servers"));
        proposal.plan.notes.push(problem(format!("one at a time: {}", names::list(&hosts))));
    }
    proposal.put(session).await?;
    hooks::run(session, "before_up").await?;

    let consented: BTreeMap<&str, _> =
        stacks.plans().map(|(unit, plan)| (unit.name(), plan.resources.clone())).collect();
    for (done, host) in hosts.iter().enumerate() {
        if hosts.len() > 1 {
            replan(&mut stacks, [&machines[*host]]).await?;
            let beyond: Vec<&str> =
                stacks.plans().flat_map(|(unit, plan)| apply::beyond(&consented[unit.name()], plan)).collect();
            if !beyond.is_empty() {
                return Err(problem(format!("the plan has grown since consent: {}", names::list(beyond)))
                    .hint("run this again")
                    .refusal());
            }
        }
        if let Err(mut error) = rebuild_one(&mut stacks, &proposal.picture.census.known, host).await {
            let left = &hosts[done + 1..];
            error
                .problems
                .extend((!left.is_empty()).then(|| problem(format!("left as they were: {}", names::list(left)))));
            return Err(error);
        }
    }
    Ok(())
}

/// Each host's stack, and its machine's address there.
async fn find_machines(
    stacks: &Stacks<'_>,
    written: &Written,
    hosts: &[&String],
) -> Result<BTreeMap<String, (String, String)>> {
    let mut known = stacks.known_hosts(written);
    known.extend(hosts.iter().map(|host| (host.to_string(), host.to_string())));
    let mut found = Vec::new();
    for unit in &stacks.units {
        for (address, (machine, _)) in unit.root.state().await?.machines {
            found.extend(
                machine.host(&known).map(|(rank, host)| (std::cmp::Reverse(rank), host, (unit.name().into(), address))),
            );
        }
    }
    found.sort();
    let mut machines: BTreeMap<String, (String, String)> =
        found.into_iter().map(|(_, host, place)| (host, place)).collect();
    let missing = hosts.iter().filter(|host| !machines.contains_key(**host));
    fail_on(
        missing
            .map(|host| {
                problem(format!("the state has no machine for {host}")).hint(names::suggestion(host, machines.keys()))
            })
            .collect(),
    )?;
    machines.retain(|host, _| hosts.contains(&host));
    Ok(machines)
}

/// Plans the stacks of these machines, to replace them, and no other stack.
async fn replan<'m>(
    stacks: &mut Stacks<'_>,
    machines: impl IntoIterator<Item = &'m (String, String)> + Clone,
) -> Result<()> {
    for unit in &mut stacks.units {
        let own = machines.clone().into_iter().filter(|(stack, _)| stack == unit.name());
        unit.mode.replace = own.map(|(_, address)| address.clone()).collect();
        (unit.chosen, unit.standing) = (!unit.mode.replace.is_empty(), Standing::Unread);
    }
    stacks.plan().await?;
    if stacks.is_waiting() {
        return Err(problem("one of these hosts' stacks waits for another's")
            .hint("rebuild them in separate runs")
            .refusal());
    }
    Ok(())
}

async fn rebuild_one(stacks: &mut Stacks<'_>, known: &BTreeMap<String, String>, host: &str) -> Result<()> {
    let session = stacks.session;
    stacks.name_machines(known);
    stacks.apply_plans(known).await?;
    hooks::run(session, "after_apply").await?;
    let mut picture = stacks.applied_picture().await?;
    // A new address must reach the DNS servers too.
    let servers =
        picture.zones.servers.iter().filter(|_| !picture.zones_are_current()).map(|server| server.name.clone());
    let scope = Scope { only: Some(servers.chain([host.into()]).collect()), ..Scope::default() };
    picture.write(session).await?;
    crew::configure(session, &picture, &Agenda::new(session, &picture, &scope)).await
}
