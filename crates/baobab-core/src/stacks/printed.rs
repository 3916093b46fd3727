//! The output whose text is the inventory.

use serde_json::Value;

use super::{StackRun, Stacks};
use crate::desired::Printed;
use crate::error::problem;
use crate::event::Problem;
use crate::{fleet, names};

/// As it will be once the plans are applied.
pub fn read(stacks: &Stacks<'_>) -> Result<Printed, Problem> {
    let env = &stacks.session.env;
    let Some(wanted) = &env.inventory_output else { return Ok(Printed::default()) };
    let (name, place) = (&wanted.name, env.layers.place(&["inventory", "output"]));
    let runs = || stacks.runs.iter().filter(|run| wanted.stack.as_deref().is_none_or(|stack| stack == run.name()));
    let has_it = |run: &&StackRun<'_>| run.outputs().contains_key(name) || run.root.source.outputs.contains_key(name);
    let run = match runs().filter(has_it).collect::<Vec<_>>()[..] {
        [run] => run,
        [] if runs().any(|run| run.changes().is_none() && !run.root.source.unread.is_empty()) => {
            return Ok(Printed::default());
        }
        [] => {
            let known = runs().flat_map(|run| run.outputs().keys().chain(run.root.source.outputs.keys()));
            let known: std::collections::BTreeSet<&String> = known.collect();
            return Err(problem(format!("there is no output {name}")).at(place).hint(names::suggestion(name, known)));
        }
        ref several => {
            let stacks = names::list(several.iter().map(|run| run.name()));
            let twice = problem(format!("the stacks {stacks} each have an output {name}")).at(place);
            return Err(twice.hint(format!("name one, as in {}.{name}", several[0].name())));
        }
    };
    let Some(output) = run.outputs().get(name).filter(|_| run.waits_for().is_none()) else {
        let is_gone =
            run.changes().is_none() && run.waits_for().is_none() && run.state().is_some_and(|state| state.is_empty());
        return Ok(if is_gone { Printed::empty() } else { Printed::default() });
    };
    let text = match &output.value() {
        unknown if fleet::has_unknown(unknown) => None,
        Value::String(text) => Some(text.clone()),
        Value::Null => Some(String::new()),
        map @ Value::Object(_) => Some(format!("{map:#}")),
        _ => {
            let wrong = problem(format!("the output {name} is no inventory")).at(run.root.place());
            return Err(wrong.hint("give it the text of an INI or YAML inventory, or a map as a YAML one has"));
        }
    };
    Ok(Printed { text, sensitive: output.sensitive })
}
