//! One command on many hosts, side by side. Each host is reported whole, in the order of their names.

use futures_util::{StreamExt, stream};

use crate::desired::{Desired, pattern};
use crate::error::{Result, fail_on, problem};
use crate::event::{Event, Ran};
use crate::names::{self, count};
use crate::plan::{Exec, Permit};
use crate::session::{Remote, Session};
use crate::ssh::{Account, Call};

const AT_ONCE: usize = 64;
/// Of each of a host's two streams, in bytes.
const MOST_OUTPUT: u64 = 16 << 20;

pub async fn run(session: &Session<'_>, desired: &Desired, permit: &Permit<'_, Exec>) -> Result<()> {
    session.hide_vaults(&desired.survey).await?;
    let (ssh, reporter) = (desired.ssh(session)?, session.reporter);
    let remote = Remote { session, ssh: &ssh, survey: &desired.survey };
    let account = if permit.as_root { Account::Root } else { Account::Own };
    let call = Call { script: &permit.script, account, most_output: Some(MOST_OUTPUT), ..Call::default() };
    let calls = permit.hosts.iter().map(async |host| (host, remote.call(host, call).await));
    let mut answers = stream::iter(calls).buffered(AT_ONCE);
    let (mut problems, mut failed, mut may_lack_login) = (Vec::new(), Vec::new(), false);
    while let Some((host, answer)) = answers.next().await {
        let mut ran = Ran { host: host.clone(), ..Ran::default() };
        match answer {
            Ok(Ok(ended)) => {
                if !ended.success() {
                    failed.push(format!("{host} ({})", ended.code));
                    may_lack_login |= ended.stderr.starts_with("sudo: ");
                }
                if [&ended.stdout, &ended.stderr].iter().any(|text| text.len() as u64 > MOST_OUTPUT) {
                    let long = problem(format!(
                        "{host} printed more than {}, and the rest is left out",
                        names::size(MOST_OUTPUT)
                    ));
                    problems
                        .push(long.hint(format!("`baobab ssh {} {host} -- COMMAND` has no limit", session.env.name)));
                }
                (ran.exit_code, ran.stdout, ran.stderr) = (Some(ended.code), ended.stdout, ended.stderr);
            }
            Ok(Err(obstacle)) => {
                may_lack_login = true;
                problems.push(obstacle.problem(&session.env.name, host));
                ran.obstacle = Some(obstacle.to_string());
            }
            // The others' commands are under way, and are seen to their end.
            Err(error) => {
                problems.extend(error.problems);
                continue;
            }
        }
        reporter.emit(Event::Ran(ran));
    }
    reporter.interrupt.check()?;
    if may_lack_login {
        pattern::note_what_was_shut(desired, session);
    }
    if !failed.is_empty() {
        let all = count(permit.hosts.len(), "host");
        problems.push(problem(format!("the command failed on {} of {all}: {}", failed.len(), names::list(&failed))));
    }
    fail_on(problems)
}
