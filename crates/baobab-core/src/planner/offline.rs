//! The most that can be known with no credentials and no contact.

use super::evaluated::{self, StackSight, Taking};
use super::evidence;
use crate::desired::Desired;
use crate::error::{Result, fail_on, gather, problem};
use crate::event::Problem;
use crate::plan::{Purpose, guards, missing};
use crate::request::Scope;
use crate::session::Session;
use crate::stacks::{Stacks, planning};
use crate::terraform::Mode;

pub struct OfflinePlan {
    pub desired: Desired,
    /// What is wrong with the Terraform side.
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// What could not be looked at.
    pub unchecked: Vec<Problem>,
    /// How far each stack's hosts are as its files have them.
    pub sights: Vec<StackSight>,
}

/// Stacks that need no provider and no remote state are planned. The others are worked out from their files, and
/// where that fails the generated inventory stands in.
pub async fn plan(session: &Session<'_>, taking: Taking) -> Result<OfflinePlan> {
    let (env, scope) = (&session.env, Scope::default());
    let mut stacks = Stacks::load(session, &[]).await?;
    let mut evidence = evidence::of(&stacks, &scope)?;
    // Each environment's own check reports its settings.
    evidence.broken.clear();
    let mut results = vec![stacks.check_backends(), guards::check(&Purpose::Up, &evidence, &[])];
    let (mut unchecked, mut sights) = (Vec::new(), Vec::new());
    for stack in &env.stacks {
        results.push(stacks.run(&stack.name).root.check_syntax().await);
        results.push(fail_on(stacks.run(&stack.name).root.stray_vars()));
        let why_not = match plan_one(&mut stacks, &stack.name).await {
            Ok(Some(why_not)) => why_not,
            planned => {
                results.push(planned.map(drop));
                sights.push(evaluated::of_outputs(stacks.run(&stack.name)));
                continue;
            }
        };
        let sight = evaluated::evaluate(&mut stacks, &stack.name, why_not, taking).await?;
        let hosts = match sight.stale {
            Some(_) => "taken from the generated inventory, if any",
            None => "worked out from its files",
        };
        let hint = format!("its hosts are {hosts}; `baobab plan {}` checks the rest", env.name);
        let place = stacks.run(&stack.name).root.place();
        unchecked.push(problem(format!("{place} was not planned: {why_not}")).hint(hint));
        sights.push(sight);
    }
    let problems = match gather(results) {
        Ok(_) => Vec::new(),
        Err(error) => error.unless_interrupted()?.problems,
    };
    let mut warnings = missing::orphans(&evidence.claims, &env.lab.names());
    warnings.extend(stacks.runs.iter().flat_map(|run| run.root.shadowed()));
    Ok(OfflinePlan { desired: super::draw(&mut stacks, &scope).await?, problems, warnings, unchecked, sights })
}

/// Plans a stack, or says why it can't be.
async fn plan_one(stacks: &mut Stacks<'_>, name: &str) -> Result<Option<&'static str>> {
    let run = stacks.run(name);
    // One that was only worked out has no offline mode, and its outputs may be in doubt.
    let after_unplanned = run.root.stack.needs().into_iter().any(|name| !stacks.run(name).mode.offline);
    let inputs = if after_unplanned { None } else { planning::inputs_of(stacks, run)?.ok() };
    let inputs = match inputs {
        _ if run.root.unit.is_some() => return Ok(Some("Terragrunt may run programs and read other states for that")),
        _ if run.root.source.reaches_out => {
            return Ok(Some("that needs a provider, a module or a state from elsewhere"));
        }
        _ if run.root.has_shut_files() => return Ok(Some("some of its variables are encrypted")),
        _ if !run.root.unconfigured().is_empty() => return Ok(Some("some of its variables have no value here")),
        None => return Ok(Some("its inputs are not known")),
        Some(inputs) => inputs,
    };
    let run = stacks.run_mut(name);
    let mode = Mode { offline: true, ..Mode::default() };
    run.root.init_if_needed().await?;
    let changes = run.root.plan(&mode, &inputs).await?;
    // A stack that needs this one must tell an output that is null from one that is not there yet.
    run.root.state().await.into_iter().for_each(|state| run.saw(state));
    run.reopen(run.chosen, mode);
    run.take_plan(changes, inputs);
    Ok(None)
}
