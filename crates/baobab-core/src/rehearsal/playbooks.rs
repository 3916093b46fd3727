//! The playbooks and checks on the copies, by the same code as in `up`.

use std::collections::{BTreeMap, BTreeSet};

use super::copies::Gaps;
use super::describe::Version;
use crate::ansible::Outcome;
use crate::config::Stage;
use crate::configure::{Circumstances, Configure, HostSelection, Manner, preview};
use crate::error::{Result, fail_on, problem};
use crate::event::{Problem, Verdict};
use crate::names::{self, count};
use crate::request::Scope;

/// By host, for each that a playbook ran on: the tasks that stood aside.
pub type Aside = BTreeMap<String, BTreeSet<String>>;

struct Playbooks<'a> {
    version: &'a Version<'a>,
    selection: HostSelection,
    hosts: Configure<'a>,
}

impl<'a> Playbooks<'a> {
    /// Hosts from a cached image are taken as `--changed` would take them.
    fn new(version: &'a Version<'a>, limit: Option<&str>) -> Result<Self> {
        let (session, desired) = (version.session, &version.desired);
        let scope = Scope { changed: true, limit: limit.map(String::from), ..Scope::default() };
        let given = Circumstances { is_strict: true, ..Circumstances::default() };
        let selection = HostSelection::new(&session.env, &session.journal(), desired, &scope, &given);
        let mut hosts =
            Configure::with(session, desired, selection.clone(), Manner { staged: true, ..Manner::default() })?;
        hosts.count_as_whole_but_for(&BTreeSet::new());
        Ok(Self { version, selection, hosts })
    }

    fn copies(&self) -> BTreeSet<String> {
        self.version.copies.keys().cloned().collect()
    }

    async fn stage(&mut self, stage: Stage, suffix: &str) -> Result<Vec<Outcome>> {
        let (session, name) = (self.version.session, format!("{}{suffix}", stage.name()));
        let (playbooks, due) = (&session.env.playbooks[&stage], &self.selection.hosts[&stage]);
        if due.is_empty() {
            session.reporter.skipped(&name, self.selection.why_idle(&session.env, &self.version.desired, stage));
            return Ok(Vec::new());
        }
        self.hosts.play_all(&name, playbooks, due).await
    }

    /// Gives what the bootstrap did.
    async fn bootstrap(&mut self, suffix: &str) -> Result<Vec<Outcome>> {
        self.hosts.wait_for(&self.copies()).await?;
        self.stage(Stage::Bootstrap, suffix).await
    }
}

/// Brings the copies to where this commit would have left them.
pub async fn build(version: &Version<'_>, limit: Option<&str>, commit: &str) -> Result<()> {
    let (mut playbooks, suffix) = (Playbooks::new(version, limit)?, format!(" at {commit}"));
    let steps = async {
        playbooks.bootstrap(&suffix).await?;
        playbooks.stage(Stage::Site, &suffix).await.map(drop)
    };
    let ended = steps.await;
    playbooks.hosts.finish(ended).await
}

/// The hosts on which each task changed something, by the task and its diff.
fn changes(outcomes: &[Outcome], of: impl Fn(&String) -> bool) -> Vec<(&String, Vec<&str>, Vec<&String>)> {
    let mut found: Vec<(_, _, Vec<_>)> = Vec::new();
    for (host, tasks) in outcomes.iter().flat_map(|outcome| &outcome.recap.changed).filter(|(host, _)| of(host)) {
        for (task, diff) in tasks.iter().map(|(task, diff)| (task, preview::diff_lines(diff))) {
            match found.iter_mut().find(|(known, lines, _)| (*known, lines) == (task, &diff)) {
                Some((.., hosts)) if hosts.contains(&host) => {}
                Some((.., hosts)) => hosts.push(host),
                None => found.push((task, diff, vec![host])),
            }
        }
    }
    found
}

fn restless(second: &[Outcome]) -> Vec<Problem> {
    let describe = |(task, diff, hosts): (&String, Vec<&str>, Vec<&String>)| {
        problem(format!("\"{task}\" changes {} a second time", names::list(hosts)))
            .with(diff)
            .hint("make it change nothing where all is as it should be, as by creates or changed_when")
    };
    changes(second, |_| true).into_iter().map(describe).collect()
}

/// bootstrap, site, the DNS check, the health checks, and site again. What changes on the `upgraded` hosts is shown.
pub async fn run(
    version: &Version<'_>,
    limit: Option<&str>,
    upgraded: &BTreeSet<String>,
    aside: &mut Aside,
    gaps: &mut Gaps,
) -> Result<()> {
    let (mut playbooks, reporter) = (Playbooks::new(version, limit)?, version.session.reporter);
    let mut note = |outcomes: &[Outcome]| {
        for outcome in outcomes {
            for host in outcome.statuses.keys() {
                aside
                    .entry(host.clone())
                    .or_default()
                    .extend(outcome.recap.aside.get(host).cloned().unwrap_or_default());
            }
        }
    };
    let steps = async {
        note(&playbooks.bootstrap("").await?);
        playbooks.hosts.show_diffs(!upgraded.is_empty());
        let first = playbooks.stage(Stage::Site, "").await?;
        note(&first);
        let shown = changes(&first, |host| upgraded.contains(host));
        for (task, diff, hosts) in &shown {
            let change = problem(format!("\"{task}\" changes {}", names::list(hosts))).with(diff.iter().copied());
            reporter.finding("upgrade", Verdict::Drift, change);
        }
        if shown.is_empty() && !upgraded.is_empty() && first.iter().all(|outcome| outcome.problems.is_empty()) {
            let hosts = count(upgraded.len(), "host");
            reporter.finding(
                "upgrade",
                Verdict::Ok,
                problem(format!("no task changes the {hosts} that were there before")),
            );
        }
        playbooks.hosts.verify().await?;
        playbooks.hosts.check(&playbooks.copies(), &BTreeSet::new()).await?;
        for (host, check) in playbooks.hosts.unasked() {
            gaps.add(format!("the check {check}, which could not be asked"), host);
        }
        playbooks.hosts.show_diffs(true);
        fail_on(restless(&playbooks.stage(Stage::Site, " again").await?))
    };
    let ended = steps.await;
    playbooks.hosts.finish(ended).await
}
