//! `destroy`: the teardown playbook, then the stacks in reverse order.

use crate::desired::write;
use crate::error::Result;
use crate::plan::Purpose;
use crate::plan::consent::Given;
use crate::planner::{self, Opening};
use crate::request::Options;
use crate::session::Session;

pub async fn destroy(session: &Session<'_>, options: &Options) -> Result<()> {
    let scope = options.scope();
    let mut run = planner::open(session, &Purpose::Destroy, Opening::Read, &scope, Given::of(options)).await?;
    let plan = planner::destroy::plan(&mut run, &scope, options.skip_teardown).await?;
    let gone = planner::destroy::going_hosts(&run.stacks)?;
    super::carry_out(&mut run, plan).await?;

    planner::record_states(&run.stacks, &scope)?;
    session.record_voiding(|journal| {
        gone.iter().for_each(|host| journal.machine_gone(host));
        gone
    })?;
    match run.stacks.runs.iter().any(|stack| !stack.state_is_empty() && stack.root.stack.hosts.is_some()) {
        true => planner::draw(&mut run.stacks, &scope).await?.write(session).await,
        false => write::clear(session, run.stacks.public_key.as_deref()),
    }
}
