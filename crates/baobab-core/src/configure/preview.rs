//! Ansible in check mode, on the inventory and zones as they will be, with nothing written.

use std::collections::BTreeSet;

use super::changed::Checked;
use super::{Configure, HostSelection, Manner};
use crate::ansible::Outcome;
use crate::config::Stage;
use crate::desired::Desired;
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::names;
use crate::session::Session;

/// The hosts as a plan expects them.
#[derive(Default)]
pub struct Outlook {
    pub selection: HostSelection,
    /// Those that get a new machine.
    pub fresh: BTreeSet<String>,
    pub stopped: BTreeSet<String>,
    pub health: Checked,
}

/// Less the new side's name, which is that of a temporary file.
pub fn diff_lines(diff: &str) -> Vec<&str> {
    diff.trim_end().lines().map(|line| if line.starts_with("+++ after: /") { "+++ after" } else { line }).collect()
}

/// One finding for each task that would change a host.
pub fn findings(outcomes: &[Outcome]) -> Vec<(Verdict, Problem)> {
    let tasks = outcomes
        .iter()
        .flat_map(|outcome| &outcome.recap.changed)
        .flat_map(|(host, tasks)| tasks.iter().map(move |task| (host, task)));
    let finding = |(host, (task, diff)): (&String, &(String, String))| {
        (Verdict::Drift, problem(format!("{host}: \"{task}\" would change it")).with(diff_lines(diff)))
    };
    tasks.map(finding).collect()
}

pub async fn preview(session: &Session<'_>, desired: &Desired, outlook: &Outlook) -> Result<Vec<(Verdict, Problem)>> {
    let (selection, manner) = (&outlook.selection, Manner { check: true, staged: true, ..Manner::default() });
    let mut hosts = Configure::with(session, desired, selection.clone(), manner)?;
    let is_bare = |host: &String| outlook.fresh.contains(host) || session.journal().needs_bootstrap(host);
    let all: BTreeSet<&String> =
        [Stage::Prepare, Stage::Site].iter().flat_map(|stage| &selection.hosts[stage]).collect();
    let bare: Vec<&String> = all.iter().copied().filter(|host| is_bare(host)).collect();
    let stopped: Vec<&String> = all.iter().copied().filter(|host| outlook.stopped.contains(*host)).collect();
    hosts.leave_out(bare.iter().chain(&stopped).map(|host| host.to_string()));

    let mut outcomes = Vec::new();
    let steps = async {
        for stage in [Stage::Prepare, Stage::Site].into_iter().filter(|stage| !selection.hosts[stage].is_empty()) {
            let name = format!("check {}", stage.name());
            outcomes.extend(hosts.play_all(&name, &session.env.playbooks[&stage], &selection.hosts[&stage]).await?);
        }
        Ok(())
    };
    let ended = steps.await;
    let mut found = findings(&outcomes);
    let is_clean = |host: &&String| {
        !hosts.is_left_out(host) && !outcomes.iter().any(|outcome| outcome.recap.changed.contains_key(*host))
    };
    let clean: Vec<&String> = all.iter().copied().filter(is_clean).collect();
    for (named, verdict, what) in [
        (clean, Verdict::Ok, "no task would change"),
        (bare, Verdict::Skipped, "check mode needs a host that has been set up, so this leaves out"),
        (stopped, Verdict::Unknown, "a stopped host can't be checked:"),
    ] {
        found.extend((!named.is_empty()).then(|| (verdict, problem(format!("{what} {}", names::list(named))))));
    }
    if let Err(error) = hosts.finish(ended).await {
        found.extend(error.unless_interrupted()?.problems.into_iter().map(|problem| (Verdict::Unknown, problem)));
    }
    Ok(found)
}
