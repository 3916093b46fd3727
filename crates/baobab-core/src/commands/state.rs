//! `state list`, `state claim`, `state forget` and `state unprotect`: the record of who owns which state.

use serde_json::json;

use super::{carry_out, without_stacks};
use crate::config::{Environment, Lab};
use crate::error::{Result, problem};
use crate::execute::Run;
use crate::plan::consent::Given;
use crate::plan::missing;
use crate::planner::reassign;
use crate::reporter::Reporter;
use crate::request::Options;
use crate::session::Session;
use crate::stacks::Stacks;
use crate::store::owners::{self, Claim};

pub fn list(lab: &Lab, reporter: &Reporter<'_>) -> Result<()> {
    let (mut claims, names) = (owners::read(lab)?, lab.names());
    claims.retain(|claim| claim.in_use);
    claims.sort();
    missing::orphans(&claims, &names).into_iter().for_each(|orphan| reporter.warn(orphan));
    let row = |Claim { owner, lineage, state, protected, .. }: &Claim| json!({ "env": owner.env, "stack": owner.stack, "protected": protected, "state": state, "lineage": lineage });
    reporter.table("states", &["env", "stack", "protected", "state", "lineage"], claims.iter().map(row).collect());
    Ok(())
}

/// An environment of the lab, or one that only the record still has.
pub fn on_record(lab: &Lab, env: &str) -> Result<Environment> {
    let is_recorded = owners::read(lab)?.iter().any(|claim| claim.owner.env == env);
    if is_recorded { lab.former_environment(env) } else { lab.environment(env) }
}

pub async fn claim(session: &Session<'_>, options: &Options) -> Result<()> {
    let (env, mut run) =
        (&session.env.name, Run::new(Stacks::load(session, &options.stacks).await?, Given::of(options)));
    match reassign::claim(&mut run.stacks).await? {
        Some(plan) => {
            carry_out(&mut run, plan).await?;
            session.reporter.next(format!("baobab inventory {env}"));
        }
        None => {
            let hint = "if a rename has left a state behind, move it first; `baobab state list` says where it was";
            session.reporter.note(problem(format!("{env} has no state that is not its own already")).hint(hint));
        }
    }
    Ok(())
}

pub async fn forget(session: &Session<'_>, options: &Options) -> Result<()> {
    let mut run = without_stacks(session, options);
    let plan = reassign::forget(&run.stacks, &options.stacks)?;
    carry_out(&mut run, plan).await
}

pub async fn unprotect(session: &Session<'_>, says_protected: bool, options: &Options) -> Result<()> {
    let (env, mut run) = (&session.env, without_stacks(session, options));
    if says_protected {
        let says = problem(format!("the settings of {} still say protected", env.name));
        return Err(says.at(env.layers.place(&["protected"])).hint("take that out first").into());
    }
    match reassign::unprotect(&run.stacks)? {
        Some(plan) => carry_out(&mut run, plan).await?,
        None => session.reporter.note(problem(format!("{} is not protected", env.name))),
    }
    Ok(())
}
