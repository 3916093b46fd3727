//! `rebuild`: hosts anew, one at a time, with the others left alone.

use std::collections::BTreeSet;

use crate::configure::rolling::Rolling;
use crate::configure::{Circumstances, Configure};
use crate::error::Result;
use crate::execute::{Run, execute};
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
    let hosts: Vec<String> = targets.iter().map(|target| target.host.clone()).collect();
    let mut rolling = Rolling::new(session, options.allow_outage).mending(hosts.iter().cloned().collect());
    let mut whole = Some(approved);
    let work = async |host: &str| {
        let turn = match whole.take_if(|_| targets.len() == 1) {
            Some(approved) => approved,
            None => {
                let plan = rebuild::turn(&mut run, &targets, host, options.keep_data).await?;
                consent::within(plan, whole.as_ref().expect("only a lone host takes it"))?
            }
        };
        one(&mut run, turn, host).await
    };
    rolling.roll(&hosts, work, |_| Ok(())).await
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
