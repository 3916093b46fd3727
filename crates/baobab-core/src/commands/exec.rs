//! `exec`: one command on many hosts at once. It takes no lock, so it also works beside a run.

use crate::desired::pattern;
use crate::error::{Result, problem};
use crate::plan::{Exec, Plan, Purpose, Step, guards};
use crate::planner::evidence;
use crate::request::{Options, Scope};
use crate::session::Session;
use crate::{names, ssh};

pub async fn exec(session: &Session<'_>, pattern: Option<&str>, words: &[String], options: &Options) -> Result<()> {
    if words.iter().all(|word| word.trim().is_empty()) {
        return Err(problem("there is no command to run").hint("put it after --").into());
    }
    let mut run = super::without_stacks(session, options);
    let evidence = evidence::of(&run.stacks, &Scope::default())?;
    guards::check(&Purpose::Exec, &evidence, &[])?;
    let (desired, hosts) = pattern::hosts(session, pattern).await?;
    let local: Vec<_> = hosts.iter().filter(|host| !desired.survey.hosts[*host].connection.is_ssh()).collect();
    if !local.is_empty() {
        let local = names::list(local);
        session.reporter.note(problem(format!("for {local} it runs on this machine, since the connection is local")));
    }
    let step = Step::Exec(Exec { hosts, script: ssh::script_of(words), as_root: options.sudo });
    run.desired = Some(desired);
    super::carry_out(&mut run, Plan::new(Purpose::Exec, evidence, vec![step])).await
}
