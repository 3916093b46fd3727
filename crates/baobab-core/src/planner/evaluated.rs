//! How much of a stack's hosts its files tell with no credentials and no contact.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::desired::Desired;
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::fleet::has_unknown;
use crate::stacks::{StackRun, Stacks};
use crate::terraform::{Inputs, WrittenMachine};

/// When a stack's files count, and not the generated inventory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taking {
    /// Only if they tell all about its hosts.
    Whole,
    /// As far as they go.
    Partial,
}

#[derive(Default)]
pub struct StackSight {
    pub stack: String,
    /// Why its hosts are those of the generated inventory.
    pub stale: Option<Problem>,
    /// Why its values may not be those that a plan would have.
    pub doubts: Vec<String>,
    /// By host, the keys of its entry that are unknown, and its variables as `vars.NAME`.
    pub unknown: BTreeMap<String, BTreeSet<String>>,
    pub machines: Vec<WrittenMachine>,
    /// It has resources of a provider, whose sizes its output may leave out.
    pub has_providers: bool,
    /// It has a resource that writes a file, which may be the inventory.
    pub writes_files: bool,
    /// What a plan would fail on.
    pub mistake: Option<Problem>,
}

/// The host that a machine is, or else the machine's own name.
pub fn host_of<'a>(machine: &'a WrittenMachine, desired: &'a Desired, stack: &str) -> &'a str {
    let is_host = |name: &&String| desired.survey.hosts.contains_key(*name);
    let by_id = || {
        let mut hosts = desired.hosts.fleet.iter().filter(|(_, host)| host.stack == stack);
        hosts.find(|(_, host)| machine.vm_id.is_some() && host.vm_id() == machine.vm_id).map(|(name, _)| &**name)
    };
    machine.names.iter().find(is_host).map(String::as_str).or_else(by_id).unwrap_or(&machine.names[0])
}

/// Of a stack whose outputs have been planned or worked out.
pub fn of_outputs(run: &StackRun<'_>) -> StackSight {
    let mut sight = StackSight { stack: run.name().into(), ..StackSight::default() };
    let (Some(shape), Some(reading)) = (&run.root.stack.hosts, run.outline(run.outputs())) else { return sight };
    if reading.partial {
        sight.stale = Some(problem("its output lists them by what only a provider, a state or a secret can tell"));
    }
    for (name, output) in shape.outputs.iter().filter_map(|name| run.outputs().get_key_value(name)) {
        if output.sensitive {
            sight.doubts.push(format!("the output {name} is sensitive, so its hosts' variables are not read"));
        }
        for (key, entry) in output.entries().into_iter().flatten().filter(|(_, entry)| has_unknown(entry)) {
            let key = key.or_else(|| entry[shape.name.as_deref().unwrap_or("name")].as_str().map(String::from));
            let Some(host) = key.and_then(|key| reading.keys.get(&key)) else { continue };
            let keys = unknown_keys(&entry).into_iter().filter(|key| shape.ip.split('.').next() != Some(key));
            sight.unknown.insert(
                host.clone(),
                keys.map(|key| if key == shape.groups { "groups".into() } else { key }).collect(),
            );
        }
    }
    sight
}

fn unknown_keys(entry: &Value) -> Vec<String> {
    let of_key = |(key, value): (&String, &Value)| match key == "vars" && value.is_object() {
        true => unknown_keys(value).iter().map(|name| format!("vars.{name}")).collect(),
        false => vec![key.clone()],
    };
    entry.as_object().into_iter().flatten().filter(|(_, value)| has_unknown(value)).flat_map(of_key).collect()
}

/// The outputs of other stacks that this one takes, as far as those stacks have any.
fn inputs(stacks: &Stacks<'_>, run: &StackRun<'_>) -> Inputs {
    let input = |(variable, (stack, name)): (&String, &(String, String))| {
        let output = stacks.run(stack).changes()?.outputs.get(name)?;
        if output.sensitive {
            stacks.session.reporter.redactor.borrow_mut().add_within(&output.value());
        }
        Some((variable.clone(), output.value()))
    };
    run.root.stack.inputs.iter().filter_map(input).collect()
}

/// Works out a stack that can't be planned, for the reason `why_not`. It is left waiting where its files don't count.
pub async fn evaluate(stacks: &mut Stacks<'_>, name: &str, why_not: &str, taking: Taking) -> Result<StackSight> {
    let (run, inputs) = (stacks.run(name), inputs(stacks, stacks.run(name)));
    let (doubts, place) = (run.root.doubts(), run.root.place());
    let has_providers = run.root.source.reaches_out;
    let writes_files = run.root.source.resource_types.iter().any(|kind| kind.starts_with("local_"));
    let evaluated = match run.root.unit {
        Some(_) => Err(problem(why_not).into()),
        None => run.root.evaluate(&inputs).await?,
    };
    let run = stacks.run_mut(name);
    let mut sight = match evaluated {
        Ok(evaluation) => {
            run.take_plan(evaluation.changes, inputs);
            StackSight { machines: evaluation.machines, ..of_outputs(run) }
        }
        Err(failure) => {
            let mistake = problem(format!("{place} can't be planned as it is written")).with(&failure.problem.details);
            let mistake = (failure.breaks_a_rule && doubts.is_empty()).then_some(mistake);
            StackSight { stack: name.into(), stale: Some(failure.problem), mistake, ..StackSight::default() }
        }
    };
    if taking == Taking::Whole && sight.stale.is_none() {
        let unknown =
            (!sight.unknown.is_empty()).then_some("only a provider, a state or a secret can tell all of them");
        sight.stale = doubts.first().map(String::as_str).or(unknown).map(problem);
    }
    if run.changes().is_none() || (taking == Taking::Whole && sight.stale.is_some()) {
        run.wait(why_not.into());
    }
    sight.doubts.extend(doubts);
    Ok(StackSight { has_providers, writes_files, ..sight })
}
