//! `rebuild`: hosts anew, one at a time, with the others left alone.

use std::collections::BTreeSet;

use crate::configure::{Circumstances, Configure};
use crate::error::{Result, problem};
use crate::execute::{Run, execute};
use crate::names;
use crate::plan::consent::{self, Given};
use crate::plan::{Approved, Purpose};
use crate::planner::{self, Opening, rebuild};
use crate::request::{Options, Scope};
use crate::session::Session;

pub async fn rebuild(session: &Session<'_>, typed: &[String], options: &Options) -> Result<()> {
    let purpose = Purpose::Rebuild(BTreeSet::new());
    let mut run = planner::open(session, &purpose, Opening::Read, &Scope::default(), Given::of(options)).await?;
    let targets = rebuild::find(&mut run.stacks, typed)?;
    let plan = rebuild::whole(&mut run, &targets, options.keep_data).await?;
    let approved = consent::ask(plan, &mut run.given, session.reporter).await?;
    if let [only] = &targets[..] {
        return one(&mut run, approved, &only.host).await;
    }
    for (index, target) in targets.iter().enumerate() {
        let turn = async {
            let turn = consent::within(rebuild::turn(&mut run, &targets, index, options.keep_data).await?, &approved)?;
            one(&mut run, turn, &target.host).await
        };
        if let Err(mut error) = turn.await {
            let left = &targets[index + 1..];
            if !left.is_empty() {
                let hosts = names::list(left.iter().map(|target| &target.host));
                error.problems.push(problem(format!("left as they were: {hosts}")));
            }
            return Err(error);
        }
    }
    Ok(())
}

async fn one(run: &mut Run<'_>, approved: Approved, host: &str) -> Result<()> {
    let (session, scope) = (run.session, Scope::default());
    if let Err(error) = execute(run, approved).await {
        if session.journal().renewals.contains_key(host) {
            session.reporter.next(format!("baobab rebuild {} {host} --keep-data", session.env.name));
        }
        return Err(error);
    }
    let mut desired = planner::desired(run, &scope).await?;
    let mut only = BTreeSet::from([host.to_string()]);
    if !desired.zones_are_current() {
        // A new address must reach the DNS servers too.
        only.extend(desired.zones.servers.iter().map(|server| server.name.clone()));
    }
    desired.write(session).await?;
    let given = Circumstances { only: Some(only), ..Circumstances::default() };
    super::up::configure(Configure::new(session, &desired, &scope, &given)?).await
}
