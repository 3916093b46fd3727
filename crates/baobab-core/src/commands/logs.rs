//! `logs`: a host's journal.

use std::time::Duration;

use crate::desired::pattern;
use crate::error::{Result, problem};
use crate::process::spool::Listener;
use crate::request::Options;
use crate::session::{Remote, Session};
use crate::ssh::{self, Account, Call};

const LINES: u32 = 200;
const NOT_FOUND: i32 = 127;

fn words(unit: Option<&str>, options: &Options) -> Vec<String> {
    let lines = options.lines.or(options.since.is_none().then_some(LINES));
    let mut words = vec!["journalctl".to_string(), "--no-pager".into()];
    words.push(lines.map_or("--lines=all".into(), |lines| format!("--lines={lines}")));
    words.extend(unit.map(|unit| format!("--unit={unit}")));
    words.extend(options.since.iter().map(|since| format!("--since={since}")));
    if options.follow {
        words.push("--follow".into());
    }
    words
}

pub async fn logs(session: &Session<'_>, host: &str, unit: Option<&str>, options: &Options) -> Result<()> {
    let desired = pattern::host(session, host).await?;
    session.hide_vaults(&desired.survey).await?;
    let ssh = desired.ssh(session)?;
    let remote = Remote { session, ssh: &ssh, survey: &desired.survey };
    // This tells a host that is away from a journal that has an error.
    let trial =
        Call { script: "command -v journalctl || exit 127", hurry: Some(Duration::from_secs(30)), ..Call::default() };
    match remote.call(host, trial).await? {
        Err(obstacle) => {
            pattern::note_what_was_shut(&desired, session);
            return Err(obstacle.problem(&session.env.name, host).into());
        }
        Ok(ran) if ran.code == NOT_FOUND => {
            let hint = format!("read its log files with `baobab ssh {} {host}`", session.env.name);
            return Err(problem(format!("{host} has no journal of systemd's")).hint(hint).into());
        }
        Ok(_) => {}
    }
    let script = &ssh::script_of(&words(unit, options));
    let cmd = remote.cmd(host, Call { script, account: Account::Highest, ..Call::default() }).await?;
    let finished = session.runner.follow(&cmd, "logs", Listener::Raw).await?;
    session.reporter.interrupt.check()?;
    session.reporter.exit_as(finished.code);
    Ok(())
}
