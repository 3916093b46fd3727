//! `ssh` and `trust`: one host, reached as Ansible would reach it.

use crate::desired::{Asking, Desired, checks};
use crate::error::{Error, Kind, Result, problem};
use crate::names;
use crate::session::Session;
use crate::ssh::{Connection, Ssh};
use crate::store::journal::KeyTrust;

async fn find<'a>(session: &'a Session<'a>, host: &str) -> Result<(Ssh<'a>, Connection)> {
    let (env, desired) = (&session.env, Desired::as_written(session, Asking::default()).await?);
    let Some(found) = desired.survey.hosts.get(host) else {
        let hint = match desired.hosts.partial {
            true => format!("it has no generated hosts; `baobab up {}` makes them", env.name),
            false => names::suggestion(host, desired.survey.hosts.keys()),
        };
        return Err(problem(format!("{} has no host {host}", env.name)).hint(hint).into());
    };
    if let Some(why) = &found.connection.unknown {
        let unknown = problem(format!("the way to {host} can't be worked out")).at(why);
        let mut problems = checks::playbook_problems(&desired, session);
        problems.push(unknown.hint("set its connection variables in the inventory"));
        return Err(Error { kind: Kind::Failed, problems });
    }
    Ok((Ssh::new(env, &session.runner, desired.ours(env, &session.journal()))?, found.connection.clone()))
}

pub async fn ssh(session: &Session<'_>, host: &str, words: &[String]) -> Result<()> {
    let (ssh, connection) = find(session, host).await?;
    session.reporter.exit_as(ssh.attach(host, &connection, words).await?);
    Ok(())
}

pub async fn trust(session: &Session<'_>, host: &str) -> Result<()> {
    let (ssh, connection) = find(session, host).await?;
    if !connection.is_ssh() {
        return Err(problem(format!("{host} is not reached by SSH, so it has no key")).into());
    }
    match ssh.trust(host, &connection).await? {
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
