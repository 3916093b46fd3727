//! What the commands that only look have in common.

use crate::config::Lab;
use crate::desired::Desired;
use crate::error::{Result, problem};
use crate::planner::offline;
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
pub async fn described<'a>(lab: &Lab, env: &str, reporter: &'a Reporter<'a>) -> Result<(Session<'a>, Desired)> {
    let session = Session::offline(lab.environment(env)?, reporter)?;
    let plan = offline::plan(&session).await?;
    crate::error::fail_on([plan.problems, plan.desired.hosts.problems.clone()].concat())?;
    if !plan.unchecked.is_empty() && session.env.generate {
        let file = lab.show(&session.env.hosts_file());
        reporter.note(match plan.desired.hosts.fleet.is_empty() {
            true => problem(format!("{env} has no generated hosts to show"))
                .hint(format!("`baobab up {env}` writes {file}")),
            false => problem(format!("the hosts of {env} are those in {file}, as of its last run")),
        });
    }
    Ok((session, plan.desired))
}
