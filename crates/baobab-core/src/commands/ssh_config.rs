//! `ssh-config`: the hosts' connections, for plain `ssh` and whatever uses it.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};

use crate::config::Lab;
use crate::desired::{Asking, Desired, pattern};
use crate::error::{Result, gather, problem};
use crate::names;
use crate::reporter::Reporter;
use crate::session::Session;

const AT_ONCE: usize = 16;
const HEADER: &str = "# Written by `baobab ssh-config`. Include it above the first Host line of ~/.ssh/config.\n";

struct Entry {
    env: String,
    host: String,
    /// Ansible gives ssh this host's bare name, which an entry of that name would then lead elsewhere.
    is_dialled_by_name: bool,
    lines: Vec<String>,
}

pub async fn ssh_config(lab: &Lab, env: Option<&str>, reporter: &Reporter<'_>) -> Result<()> {
    let mut found = Vec::new();
    for name in super::looking::chosen(lab, env)? {
        found.push(async { entries(&Session::connecting(lab.environment(&name)?, reporter)?).await }.await);
    }
    let entries: Vec<Entry> = gather(found)?.into_iter().flatten().collect();
    let mut bearers: BTreeMap<&str, usize> = BTreeMap::new();
    for entry in &entries {
        *bearers.entry(&entry.host).or_default() += 1 + usize::from(entry.is_dialled_by_name);
    }
    let mut text = HEADER.to_string();
    for Entry { env, host, lines, .. } in &entries {
        let bare = if bearers[host.as_str()] == 1 { format!(" {host}") } else { String::new() };
        text += &format!("\nHost {host}.{env}{bare}\n");
        text.extend(lines.iter().map(|line| format!("  {line}\n")));
    }
    reporter.text("ssh_config", text);
    Ok(())
}

/// Anything else would be a pattern to ssh, or several names.
fn is_plain(host: &str) -> bool {
    host.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}

async fn entries(session: &Session<'_>) -> Result<Vec<Entry>> {
    let (env, reporter) = (&session.env, session.reporter);
    let desired = Desired::as_written(session, Asking::default()).await?;
    if desired.hosts.partial && !desired.survey.partial {
        reporter.note(problem(format!("{} has no generated hosts yet", env.name)));
    }
    pattern::note_what_was_shut(&desired, session);
    let remote =
        desired.survey.hosts.iter().filter(|(_, host)| host.connection.is_ssh() || host.connection.unknown.is_some());
    let (known, unfit): (Vec<_>, Vec<_>) = remote.partition(|(name, host)| is_plain(name) && host.connection.is_ssh());
    if !unfit.is_empty() {
        let hosts = names::list(unfit.iter().map(|(name, _)| name));
        reporter.warn(problem(format!(
            "left out of {}, since ssh can't take the name or the way is unknown: {hosts}",
            env.name
        )));
    }
    let ssh = desired.ssh(session)?;
    let usual = ssh.usual_options().await?;
    let entries = known.into_iter().map(async |(name, host)| {
        Ok(Entry {
            env: env.name.to_string(),
            host: name.clone(),
            is_dialled_by_name: host.connection.host.as_ref().is_none_or(|address| address == name),
            lines: ssh.stanza(name, &host.connection, &usual).await?,
        })
    });
    gather(stream::iter(entries).buffered(AT_ONCE).collect::<Vec<_>>().await)
}
