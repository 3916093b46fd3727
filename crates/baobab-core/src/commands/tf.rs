//! `tf`: Terraform alone, under the lock.

use crate::error::Result;
use crate::execute::Run;
use crate::plan::consent::Given;
use crate::planner;
use crate::request::Options;
use crate::session::Session;
use crate::stacks::Stacks;

pub async fn tf(session: &Session<'_>, args: &[String], options: &Options) -> Result<()> {
    let mut run = Run::new(Stacks::load(session, &options.stacks).await?, Given::of(options));
    let plan = planner::by_hand::plan(&mut run, args, &options.scope()).await?;
    super::carry_out(&mut run, plan).await
}
