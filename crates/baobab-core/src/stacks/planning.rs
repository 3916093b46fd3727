//! Planning the stacks.
//!
//! They are planned in waves: each as soon as those that it needs have been, and side by side. A stack
//! whose inputs are unknown until another has been applied waits, and is planned in a later round.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::{StackRun, Stacks, outage, units};
use crate::error::{Error, Kind, Result, gather, problem};
use crate::fleet::has_unknown;
use crate::names::{self, count};
use crate::terraform::{Changes, Inputs, State};

/// A value, or what a stack has to wait for.
pub type OrWait<T> = std::result::Result<T, String>;

/// A stack's inputs, or what it has to wait for.
pub fn inputs_of(stacks: &Stacks<'_>, run: &StackRun<'_>) -> Result<OrWait<Inputs>> {
    let (mut inputs, mut unknown) = (Inputs::new(), Vec::new());
    for (variable, (stack, name)) in &run.root.stack.inputs {
        let from = stacks.run(stack);
        match from.outputs().get(name) {
            _ if from.waits_for().is_some() => unknown.push(format!("{stack}.{name}")),
            Some(output) if has_unknown(&output.value()) => unknown.push(format!("{stack}.{name}")),
            Some(output) => {
                if output.sensitive {
                    stacks.session.reporter.redactor.borrow_mut().add_within(&output.value());
                }
                inputs.insert(variable.clone(), output.value());
            }
            // Terraform stores no output whose value is null.
            None if from.root.source.outputs.contains_key(name) && !from.state_is_empty() => {
                inputs.insert(variable.clone(), serde_json::Value::Null);
            }
            None => {
                let hint = match from.root.source.outputs.contains_key(name) {
                    true => format!("apply the stack {stack} first"),
                    false => names::suggestion(name, from.root.source.outputs.keys()),
                };
                let place = stacks.session.env.layers.place(&["stacks", run.name(), "inputs", variable]);
                return Err(problem(format!("the stack {stack} has no output {name}")).at(place).hint(hint).into());
            }
        }
    }
    Ok(if unknown.is_empty() { Ok(inputs) } else { Err(format!("waits for {}", names::list(unknown))) })
}

/// Plans every chosen stack that has not been applied. Afterwards every stack's state has been read.
pub async fn plan(stacks: &mut Stacks<'_>) -> Result<()> {
    let planned = plan_in_waves(stacks).await;
    outage::judge(stacks, planned).await
}

async fn plan_in_waves(stacks: &mut Stacks<'_>) -> Result<()> {
    stacks.read_states(|run| !run.needs_plan()).await?;
    let mut left: BTreeSet<&str> = stacks.runs.iter().filter(|run| run.needs_plan()).map(StackRun::name).collect();
    while !left.is_empty() {
        let is_ready = |name: &&str| stacks.run(name).needs().is_disjoint(&left);
        let wave: Vec<&str> = left.iter().copied().filter(is_ready).collect();
        for name in &wave {
            if inputs_or_wait(stacks, stacks.run(name))?.is_ok() {
                units::make_ready(stacks, name).await?;
            }
        }
        let planned = gather(join_all(wave.iter().map(|name| plan_and_read(stacks, stacks.run(name)))).await)?;
        for (name, (planned, state)) in wave.into_iter().zip(planned) {
            left.remove(name);
            let run = stacks.run_mut(name);
            state.into_iter().for_each(|state| run.saw(state));
            match planned {
                Ok((changes, inputs)) => run.take_plan(changes, inputs),
                Err(why) => run.wait(why),
            }
        }
    }
    Ok(())
}

/// Reading a remote state takes a Terraform of its own, which need not hold up the plan.
async fn plan_and_read(stacks: &Stacks<'_>, run: &StackRun<'_>) -> Result<(OrWait<(Changes, Inputs)>, Option<State>)> {
    let read = async { if run.state().is_some() { Ok(None) } else { run.root.state().await.map(Some) } };
    let (planned, state) = tokio::join!(plan_one(stacks, run), read);
    Ok((planned?, state?))
}

/// The first of the stacks before `run` that has changes ahead.
fn changing_before<'s, 'a>(stacks: &'s Stacks<'a>, run: &StackRun<'_>) -> Option<&'s StackRun<'a>> {
    run.needs().into_iter().map(|name| stacks.run(name)).find(|other| other.will_change())
}

fn inputs_or_wait(stacks: &Stacks<'_>, run: &StackRun<'_>) -> Result<OrWait<Inputs>> {
    if let Some(why) = units::waits_for(stacks, run) {
        return Ok(Err(why));
    }
    let reads_states = run.root.source.resource_types.contains("terraform_remote_state");
    let behind_waiting = run.needs().into_iter().any(|name| stacks.run(name).waits_for().is_some());
    Ok(match (inputs_of(stacks, run)?, changing_before(stacks, run)) {
        (Ok(_), Some(other)) if reads_states || behind_waiting => Err(format!("waits for the stack {}", other.name())),
        (inputs, _) => inputs,
    })
}

async fn plan_one(stacks: &Stacks<'_>, run: &StackRun<'_>) -> Result<OrWait<(Changes, Inputs)>> {
    let (reporter, name) = (stacks.session.reporter, stacks.session.env.step_name("plan", run.root.stack));
    let inputs = match inputs_or_wait(stacks, run)? {
        Ok(inputs) => inputs,
        Err(why) => {
            reporter.skipped(&name, &why);
            return Ok(Err(why));
        }
    };
    let step = reporter.step(name)?;
    match (run.root.plan(&run.mode, &inputs).await, changing_before(stacks, run)) {
        (Ok(changes), _) => {
            step.done(match changes.changed().count() {
                0 => "no resource changes".into(),
                number => count(number, "change"),
            });
            Ok(Ok((changes, inputs)))
        }
        // Its provider or its data sources may need what the other stack is about to make.
        (Err(Error { kind: Kind::Failed, mut problems }), Some(other)) if other.state_is_empty() => {
            let why = format!("can't be planned before the stack {} exists", other.name());
            step.done(&why);
            reporter.warn(problem(format!("the stack {} {why}", run.name())).with(problems.remove(0).details));
            Ok(Err(why))
        }
        (Err(error), _) => Err(error),
    }
}

/// Plans the stacks that are to be destroyed.
pub async fn plan_destruction(stacks: &mut Stacks<'_>) -> Result<()> {
    let planned = plan_at_once(stacks).await;
    outage::judge(stacks, planned).await
}

/// Every input comes from a state that still stands, so none waits for another.
async fn plan_at_once(stacks: &mut Stacks<'_>) -> Result<()> {
    let due: Vec<&str> =
        stacks.runs.iter().filter(|run| run.mode.destroy && !run.state_is_empty()).map(StackRun::name).collect();
    for name in &due {
        units::make_ready(stacks, name).await?;
    }
    let (session, all) = (stacks.session, &*stacks);
    let plan = async |run: &StackRun<'_>| {
        let step = session.reporter.step(session.env.step_name("plan", run.root.stack))?;
        let inputs = inputs_of(all, run)?.map_err(problem)?;
        let changes = run.root.plan(&run.mode, &inputs).await?;
        step.done(count(changes.changed().count(), "change"));
        Ok((run.name().to_string(), changes, inputs))
    };
    // But for a unit with dependencies, for which Terragrunt may write where their Terraform reads.
    let (later, first): (Vec<_>, Vec<_>) = due.iter().map(|name| all.run(name)).partition(|run| !run.after.is_empty());
    let mut planned = gather(join_all(first.into_iter().map(plan)).await)?;
    for run in later {
        planned.push(plan(run).await?);
    }
    for (name, changes, inputs) in planned {
        stacks.run_mut(&name).take_plan(changes, inputs);
    }
    Ok(())
}
