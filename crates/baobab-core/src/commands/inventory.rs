//! `inventory`: the generated files from the states.

use crate::desired::write;
use crate::error::{Result, problem};
use crate::plan::Purpose;
use crate::plan::consent::Given;
use crate::planner::{self, Opening};
use crate::request::Options;
use crate::session::Session;
use crate::stacks::StackRun;

pub async fn inventory(session: &Session<'_>, options: &Options) -> Result<()> {
    let (env, scope) = (&session.env, options.scope());
    let mut run = planner::open(session, &Purpose::Generate, Opening::Read, &scope, Given::of(options)).await?;
    if env.generate && run.stacks.runs.iter().all(StackRun::state_is_empty) {
        let none = problem(format!("{} has no hosts yet", env.name));
        session.reporter.note(none.hint(format!("`baobab up {}` makes them", env.name)));
        planner::record_states(&run.stacks, &scope)?;
        return write::clear(session, run.stacks.public_key.as_deref());
    }
    planner::desired(&mut run, &scope).await?.write(session).await
}
