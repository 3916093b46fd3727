//! The plans of `rebuild`: one for consent that holds every host, and then one for each host's turn.

use std::collections::BTreeSet;

use super::renew::{self, Renewals};
use super::round::Round;
use super::{cover, draw_checked, evidence, fit, power};
use crate::config::Hook;
use crate::error::{Result, gather, problem};
use crate::execute::Run;
use crate::names;
use crate::plan::{Plan, Purpose, Step};
use crate::request::Scope;
use crate::stacks::{Stacks, facts, hosts, planning, steps};
use crate::terraform::Mode;

/// A host's machine.
pub struct Target {
    pub host: String,
    pub stack: String,
    pub address: String,
}

fn purpose(targets: &[Target]) -> Purpose {
    Purpose::Rebuild(targets.iter().map(|target| (target.stack.clone(), target.address.clone())).collect())
}

/// In the order typed, each once.
pub fn find(stacks: &mut Stacks<'_>, typed: &[String]) -> Result<Vec<Target>> {
    hosts::name_machines(stacks, typed)?;
    let (things, mut seen) = (facts::things(stacks), BTreeSet::new());
    let find = |host: &String| {
        let own: Vec<_> = things.iter().filter(|thing| thing.host.as_ref() == Some(host)).collect();
        match own[..] {
            [one] => Ok(Target { host: host.clone(), stack: one.stack.clone(), address: one.address.clone() }),
            [] => Err(problem(format!("the state has no machine for {host}"))
                .hint(names::suggestion(host, things.iter().filter_map(|thing| thing.host.as_ref())))
                .into()),
            _ => Err(problem(format!("several machines are called {host}"))
                .with(own.iter().map(|thing| &thing.address))
                .hint("give each a name of its own, or taint the one that is meant with `baobab tf`")
                .refusal()),
        }
    };
    gather(typed.iter().filter(|host| seen.insert(*host)).map(find))
}

/// Plans the stacks of these machines, to replace them, and no other stack.
async fn replan(stacks: &mut Stacks<'_>, targets: &[Target], narrowly: bool) -> Result<()> {
    for run in &mut stacks.runs {
        let own = targets.iter().filter(|target| target.stack == run.name());
        let replace: Vec<String> = own.map(|target| target.address.clone()).collect();
        let targets = if narrowly { replace.clone() } else { Vec::new() };
        run.reopen(!replace.is_empty(), Mode { replace, targets, ..Mode::default() });
    }
    planning::plan(stacks).await?;
    if stacks.is_waiting() {
        let waits = problem("one of these hosts' stacks waits for another's");
        return Err(waits.hint("rebuild them in separate runs").refusal());
    }
    Ok(())
}

fn changes(stacks: &Stacks<'_>, target: &Target) -> bool {
    let changes = stacks.run(&target.stack).changes();
    changes.is_some_and(|changes| changes.changed().any(|resource| resource.address == target.address))
}

/// A host that a later one's replacement changes would have to go twice, which is best found before the first.
async fn check_order(stacks: &mut Stacks<'_>, targets: &[Target]) -> Result<()> {
    for index in 1..targets.len() {
        replan(stacks, &targets[index..=index], false).await?;
        let touched: Vec<&Target> = targets[..index].iter().filter(|earlier| changes(stacks, earlier)).collect();
        if touched.is_empty() {
            continue;
        }
        // A change that is pending anyway will have been made by then.
        stacks.run_mut(&targets[index].stack).reopen(true, Mode::default());
        planning::plan(stacks).await?;
        if let Some(Target { host, .. }) = touched.into_iter().find(|earlier| !changes(stacks, earlier)) {
            let later = &targets[index].host;
            let twice = problem(format!("replacing {later} changes {host}, which would have been rebuilt already"));
            return Err(twice.hint(format!("list {host} after {later}")).refusal());
        }
    }
    Ok(())
}

pub async fn whole(run: &mut Run<'_>, targets: &[Target], keeps_data: bool) -> Result<Plan> {
    let (scope, mut renewals) = (Scope::default(), Renewals::default());
    if keeps_data {
        renewals = renew::plan(&mut run.stacks, targets).await?;
    } else {
        check_order(&mut run.stacks, targets).await?;
        replan(&mut run.stacks, targets, false).await?;
    }
    let desired = draw_checked(&mut run.stacks, &scope).await?;
    let only = Some(targets.iter().map(|target| target.host.clone()).collect());
    let round = Round { only, renewals, ..Round::new(purpose(targets), &run.given) };
    cover::add(run.session, &run.given, round.plan(&run.stacks, &desired, &scope).await?.0).await
}

/// One host's turn. A later host may have a change pending anyway, which must wait for its own.
pub async fn turn(run: &mut Run<'_>, targets: &[Target], host: &str, keeps_data: bool) -> Result<Plan> {
    let index = targets.iter().position(|target| target.host == host).expect("the turns are the targets'");
    let (stacks, own, later) = (&mut run.stacks, &targets[index..=index], &targets[index + 1..]);
    let mut renewals = Renewals::default();
    if keeps_data {
        renewals = renew::plan(stacks, own).await?;
    } else {
        replan(stacks, own, false).await?;
        if later.iter().any(|target| changes(stacks, target)) {
            replan(stacks, own, true).await?;
        }
    }
    hosts::name_machines(stacks, targets.iter().map(|target| &target.host))?;
    let mut evidence = evidence::of(stacks, &Scope::default())?;
    evidence.doubts = power::doubts(stacks).await?;
    evidence.obstacles = [fit::check(stacks, &[]).await?.obstacles, renewals.fit.obstacles].concat();
    evidence.strangers = renewals.strangers;
    let mut steps = if index == 0 { vec![Step::Hook(Hook::BeforeUp)] } else { Vec::new() };
    steps.extend(renewals.steps.into_iter().map(|renew| Step::Renew(Box::new(renew))));
    steps.extend(steps::applies(stacks)?.into_iter().map(Step::Apply));
    steps.push(Step::Hook(Hook::AfterApply));
    cover::add(run.session, &run.given, Plan::new(purpose(own), evidence, steps)).await
}
