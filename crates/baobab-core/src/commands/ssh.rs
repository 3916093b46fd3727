//! `ssh` and `trust`: one host, reached as Ansible would reach it.

use crate::desired::pattern;
use crate::error::{Result, problem};
use crate::session::Session;
use crate::ssh::SSH_FAILED;
use crate::store::journal::KeyTrust;

pub async fn ssh(session: &Session<'_>, host: &str, words: &[String]) -> Result<()> {
    let desired = pattern::host(session, host).await?;
    let code = desired.ssh(session)?.attach(host, &desired.survey.hosts[host].connection, words).await?;
    if code == SSH_FAILED {
        pattern::note_what_was_shut(&desired, session);
    }
    session.reporter.exit_as(code);
    Ok(())
}

pub async fn trust(session: &Session<'_>, host: &str) -> Result<()> {
    session.secrets.do_without();
    let desired = pattern::host(session, host).await?;
    let (ssh, connection) = (desired.ssh(session)?, &desired.survey.hosts[host].connection);
    if !connection.is_ssh() {
        return Err(problem(format!("{host} is not reached by SSH, so it has no key")).into());
    }
    match ssh.trust(host, connection).await? {
        (Some(old), new) if old == new => session.reporter.note(problem(format!("{host} still has the key {new}"))),
        (old, new) => {
            session.reporter.changed(format!(
                "{host} is trusted with the key {new}{}",
                old.map(|old| format!(", in place of {old}")).unwrap_or_default()
            ));
            // Whatever changed its key may have changed more.
            session.record(|journal| {
                let record = journal.host(host);
                (record.key, record.inputs) = (KeyTrust::Pinned, None);
            })?;
        }
    }
    Ok(())
}
