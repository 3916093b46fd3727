//! What the commands that only look have in common.

use crate::config::{Environment, Lab, Stack};
use crate::error::{Result, fail_on, problem};
use crate::event::Problem;
use crate::planner::evaluated::{StackSight, Taking};
use crate::planner::offline::{self, OfflinePlan};
use crate::reporter::Reporter;
use crate::session::Session;

/// The named environment, or every one.
pub fn chosen(lab: &Lab, env: Option<&str>) -> Result<Vec<String>> {
    let names: Vec<String> = match env {
        Some(env) => vec![env.into()],
        None => lab.names().iter().map(ToString::to_string).collect(),
    };
    if names.is_empty() {
        let hint = "add a folder terraform/environments/NAME/, or run `baobab init`";
        return Err(problem("this lab has no environment").hint(hint).into());
    }
    Ok(names)
}

/// An environment as far as it can be known with no credentials, for commands that describe it.
pub async fn described<'a>(
    lab: &Lab,
    env: &str,
    taking: Taking,
    reporter: &'a Reporter<'a>,
) -> Result<(Session<'a>, OfflinePlan)> {
    let session = Session::offline(lab.environment(env)?, reporter)?;
    let plan = offline::plan(&session, taking).await?;
    fail_on([&plan.problems[..], &plan.desired.hosts.problems].concat())?;
    Ok((session, plan))
}

/// For each stack whose hosts are not as its files have them: where they come from, and why.
pub fn stale_hosts(env: &Environment, plan: &OfflinePlan) -> Vec<Problem> {
    let of_stack = |(stack, sight): (&Stack, &StackSight)| {
        let why = sight.stale.as_ref().filter(|_| stack.hosts.is_some() || !env.generate)?;
        let (name, place, file) = (&env.name, env.lab.show(&stack.dir), env.lab.show(&env.hosts_file()));
        let stale = match plan.desired.hosts.fleet.values().any(|host| host.stack == stack.name) {
            _ if !env.generate => problem(format!("what is written in {place} is not seen")),
            true => problem(format!(
                "the hosts of {place} are those in {file}, as of its last run, so an edit since then may not be seen"
            )),
            false => problem(format!("the hosts of {place} are not seen, and {name} has no generated ones to show"))
                .hint(format!("`baobab up {name}` writes {file}")),
        };
        Some(stale.at(&why.message).with(&why.details))
    };
    env.stacks.iter().zip(&plan.sights).filter_map(of_stack).collect()
}
