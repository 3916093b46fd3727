//! Ansible in check mode, on the inventory and zones as they will be, with nothing written.

use std::collections::BTreeSet;

use super::crew::{Before, Crew};
use super::{Picture, Proposal};
use crate::ansible::{Outcome, View};
use crate::config::Stage;
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::inventory::generated::with_header;
use crate::session::Session;
use crate::{dns, names};

impl Picture {
    /// The generated files in a folder of the run's.
    pub fn stage_files(&self, session: &Session<'_>) -> Result<View> {
        let env = &session.env;
        let view = View::new(env, &session.runner, env.generate.then_some(""))?;
        let path = |zone: &str| view.folder().join(format!("{zone}.zone"));
        for zone in &self.zones.zones {
            fs_err::write(path(&zone.name), with_header(';', &dns::file::render(zone, self.serial(zone, 0))))?;
        }
        if env.generate {
            fs_err::write(
                view.source.join("hosts.yml"),
                self.hosts_text(env, &|zone| path(zone).display().to_string().into()),
            )?;
        }
        Ok(view)
    }
}

/// One finding for each task that would change a host.
pub fn findings(outcomes: &[Outcome]) -> Vec<(Verdict, Problem)> {
    let tasks = outcomes
        .iter()
        .flat_map(|outcome| &outcome.recap.changed)
        .flat_map(|(host, tasks)| tasks.iter().map(move |task| (host, task)));
    let finding = |(host, (task, diff)): (&String, &(String, String))| {
        // The new side's name is that of a temporary file.
        let lines =
            diff.trim_end().lines().map(|line| if line.starts_with("+++ after: /") { "+++ after" } else { line });
        (Verdict::Drift, problem(format!("{host}: \"{task}\" would change it")).with(lines))
    };
    tasks.map(finding).collect()
}

pub async fn preview(session: &Session<'_>, proposal: &Proposal) -> Result<Vec<(Verdict, Problem)>> {
    let Proposal { picture, agenda, power, fresh, .. } = proposal;
    let view = picture.stage_files(session)?;
    let mut crew = Crew { inventory: view.source.clone(), check: true, ..Crew::new(session, picture)? };
    let is_bare = |host: &String| {
        fresh.contains(host) || session.journal().hosts.get(host).is_some_and(|record| record.needs_bootstrap)
    };
    let all: BTreeSet<&String> = [Stage::Prepare, Stage::Site].iter().flat_map(|stage| &agenda.hosts[stage]).collect();
    let bare: Vec<&String> = all.iter().copied().filter(|host| is_bare(host)).collect();
    let stopped: Vec<&String> = all.iter().copied().filter(|host| power.stopped.contains_key(*host)).collect();
    crew.failed.extend(bare.iter().chain(&stopped).map(|host| host.to_string()));

    let mut outcomes = Vec::new();
    let steps = async {
        for stage in [Stage::Prepare, Stage::Site].into_iter().filter(|stage| !agenda.hosts[stage].is_empty()) {
            let name = format!("check {}", stage.name());
            outcomes.extend(crew.play_all(&name, &session.env.playbooks[&stage], &agenda.hosts[&stage]).await?);
        }
        Ok(())
    };
    let ended = steps.await;
    let mut found = findings(&outcomes);
    let is_clean = |host: &&String| {
        !crew.failed.contains(*host) && !outcomes.iter().any(|outcome| outcome.recap.changed.contains_key(*host))
    };
    let clean: Vec<&String> = all.iter().copied().filter(is_clean).collect();
    for (hosts, verdict, what) in [
        (clean, Verdict::Ok, "no task would change"),
        (bare, Verdict::Skipped, "check mode needs a host that has been set up, so this leaves out"),
        (stopped, Verdict::Unknown, "a stopped host can't be checked:"),
    ] {
        found.extend((!hosts.is_empty()).then(|| (verdict, problem(format!("{what} {}", names::list(hosts))))));
    }
    if let Err(error) = crew.finish(ended, Before::default()).await {
        found.extend(error.unless_interrupted()?.problems.into_iter().map(|problem| (Verdict::Unknown, problem)));
    }
    Ok(found)
}
