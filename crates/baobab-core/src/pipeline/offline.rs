//! The best picture that can be had with no credentials and no contact.

use super::Picture;
use super::stacks::{Stacks, Standing};
use crate::error::{Result, gather, problem};
use crate::event::Problem;
use crate::session::Session;

pub struct Sketch {
    pub picture: Picture,
    /// What is wrong with the Terraform side.
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// What could not be looked at.
    pub unchecked: Vec<Problem>,
}

/// Stacks that need no provider and no remote state are planned. For the others, the generated inventory
/// stands in.
pub async fn sketch(session: &Session<'_>) -> Result<Sketch> {
    let env = &session.env;
    let mut stacks = Stacks::load(session).await?;
    let mut results = vec![stacks.guard()];
    let mut unchecked = Vec::new();
    for index in 0..stacks.units.len() {
        let unit = &stacks.units[index];
        let after_unread = unit.root.stack.needs().into_iter().any(|name| stacks.unit(name).plan().is_none());
        let inputs =
            if after_unread { None } else { stacks.inputs_of(unit).map_err(|error| results.push(Err(error))).ok() };
        results.push(unit.root.check_syntax().await);
        let why_not = match inputs.and_then(std::result::Result::ok) {
            _ if unit.root.source.reaches_out => "that needs a provider, a module or a state from elsewhere",
            _ if !unit.root.unconfigured().is_empty() => "some of its variables have no value here",
            None => "its inputs are not known",
            Some(inputs) => {
                let unit = &mut stacks.units[index];
                unit.mode.offline = true;
                let planned = async {
                    unit.root.init_if_needed().await?;
                    unit.root.plan(&unit.mode, &inputs).await
                };
                let planned = planned.await;
                results.push(planned.map(|plan| unit.take_plan(plan)));
                continue;
            }
        };
        let hint = format!(
            "its hosts are taken from the generated inventory, if any; `baobab plan {}` checks the rest",
            env.name
        );
        unchecked.push(problem(format!("{} was not planned: {why_not}", unit.root.place())).hint(hint));
        stacks.units[index].standing = Standing::Waiting(why_not.into());
    }
    let problems = match gather(results) {
        Ok(_) => Vec::new(),
        Err(error) => error.unless_interrupted()?.problems,
    };
    let warnings = stacks.units.iter().flat_map(|unit| unit.root.shadowed()).collect();
    Ok(Sketch { picture: stacks.picture().await?, problems, warnings, unchecked })
}
