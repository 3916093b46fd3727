//! Commands that only look.

mod doctor;
mod drift;
mod environments;
mod graph;
mod runs;
mod status;
mod validate;

pub use doctor::doctor;
pub use drift::drift;
pub use environments::{diff, list_environments};
pub use graph::graph;
pub use runs::runs;
pub use status::status;
pub use validate::validate;

use crate::command::Options;
use crate::config::Lab;
use crate::error::{Result, problem};
use crate::pipeline::{self, Picture};
use crate::reporter::Reporter;
use crate::session::Session;

/// The named environment, or every one.
fn chosen(lab: &Lab, env: Option<&str>) -> Result<Vec<String>> {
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
async fn described<'a>(
    lab: &Lab,
    env: &str,
    options: &Options,
    reporter: &'a Reporter<'a>,
) -> Result<(Session<'a>, Picture)> {
    let session = Session::look(lab.environment(env)?, options, reporter, true)?;
    let sketch = pipeline::sketch(&session).await?;
    crate::error::fail_on([sketch.problems, sketch.picture.census.problems.clone()].concat())?;
    if !sketch.unchecked.is_empty() && session.env.generate {
        let file = lab.show(&session.env.hosts_file());
        reporter.note(match sketch.picture.census.fleet.is_empty() {
            true => problem(format!("{env} has no generated hosts to show"))
                .hint(format!("`baobab up {env}` writes {file}")),
            false => problem(format!("the hosts of {env} are those in {file}, as of its last run")),
        });
    }
    Ok((session, sketch.picture))
}
