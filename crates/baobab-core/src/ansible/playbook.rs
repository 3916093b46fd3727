//! One run of `ansible-playbook`.
//!
//! Host-key checking, control sockets and the reporting callback are baobab's. The other settings here are defaults, given
//! only where the user has none of their own, since the environment would beat their ansible.cfg.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Map, Value, json};

use super::prompts::Answers;
use super::{Ansible, Play, Recap, Status, Survey, View, only_lists};
use crate::error::{Result, problem};
use crate::event::{Problem, State, Timing};
use crate::names;
use crate::process::Cmd;
use crate::process::spool::{Listener, Stream};
use crate::reporter::Step;
use crate::ssh::{self, Ssh};

const CALLBACK_PLUGINS: [(&str, &str); 3] = [
    ("baobab_connect.py", include_str!("plugins/run/baobab_connect.py")),
    ("baobab_events.py", include_str!("plugins/run/baobab_events.py")),
    ("baobab_warm.py", include_str!("plugins/run/baobab_warm.py")),
];
const REHEARSALS_PLUGIN: (&str, &str) = ("baobab_aside.py", include_str!("plugins/run/baobab_aside.py"));
/// The `ssh_args` of an Ansible that failed to load `baobab_connect`. ssh refuses them, so no host is reached
/// without its pinned key.
const TRIPWIRE: &str = "-o baobab_connect=not-loaded";
const MOST_FORKS: usize = 50;
const SLOWEST: usize = 5;

pub struct Invocation<'a> {
    pub playbook: &'a Path,
    /// Stands in for the inventory that baobab writes.
    pub view: Option<&'a View>,
    /// Those that it is known to reach.
    pub hosts: BTreeSet<String>,
    /// The patterns for `--limit`, if it needs any.
    pub limit: Vec<String>,
    /// Hosts that are left out only because they have failed.
    pub failed: Vec<String>,
    pub tags: Option<&'a str>,
    pub check: bool,
    pub diff: bool,
    /// Facts that a cache holds of `hosts` may be of machines that are gone.
    pub flush_facts: bool,
    /// No task has changed the hosts since their connections were opened, so a new login would be no different.
    pub has_fresh_logins: bool,
    pub extra: &'a [String],
    pub answers: Answers,
}

pub struct Outcome {
    pub statuses: BTreeMap<String, Status>,
    pub recap: Recap,
    pub problems: Vec<Problem>,
    /// Tags or the user's arguments may have left tasks out.
    pub partial: bool,
}

impl Ansible<'_> {
    fn search_path(&self, first: &Path, survey: &Survey, setting: &str) -> String {
        let paths = std::iter::once(first.into()).chain(survey.paths(setting));
        paths.map(|path| self.path(&path)).collect::<Vec<_>>().join(":")
    }

    fn tuning(&self, survey: &Survey, plays: &[Play], hosts: usize) -> Vec<(&'static str, String)> {
        let is_ours = |setting: &str| !survey.users_own.contains(setting);
        let mut tuning = Vec::new();
        tuning.extend(is_ours("PIPELINING").then(|| ("ANSIBLE_PIPELINING", "1".into())));
        tuning.extend(is_ours("TIMEOUT").then(|| ("ANSIBLE_TIMEOUT", ssh::TIMEOUT.to_string())));
        tuning.extend(is_ours("DEFAULT_FORKS").then(|| ("ANSIBLE_FORKS", hosts.clamp(5, MOST_FORKS).to_string())));
        if !self.env.accelerate {
            return tuning;
        }
        // A later play that wants more facts than the first would go without them.
        let subsets: BTreeSet<_> = plays.iter().filter_map(|play| play.facts.as_ref()).collect();
        tuning.extend(
            (is_ours("DEFAULT_GATHERING") && subsets.len() == 1).then(|| ("ANSIBLE_GATHERING", "smart".into())),
        );
        match &survey.mitogen {
            _ if !is_ours("DEFAULT_STRATEGY") => {}
            Some(folder) => tuning.extend([
                ("ANSIBLE_STRATEGY", "mitogen_linear".into()),
                ("ANSIBLE_STRATEGY_PLUGINS", self.search_path(folder.as_ref(), survey, "DEFAULT_STRATEGY_PLUGIN_PATH")),
            ]),
            None => self.runner.reporter.note(
                problem(format!(
                    "running without Mitogen, which is not installed or doesn't support Ansible {}",
                    survey.ansible_version
                ))
                .hint("install mitogen beside ansible-core, or turn ansible.accelerate off"),
            ),
        }
        tuning
    }

    /// What the plugin `baobab_connect` needs.
    fn connections(&self, run: &Invocation<'_>, survey: &Survey, ssh: &Ssh<'_>) -> Value {
        let hosts: Map<_, _> =
            survey.hosts.keys().map(|name| (name.clone(), ssh.options_for_ansible(Some(name)).into())).collect();
        let staged: BTreeMap<_, _> = run.view.and_then(|view| view.copy.clone()).into_iter().collect();
        json!({
            "hosts": hosts, "others": ssh.options_for_ansible(None), "sockets": ssh.private_folder(),
            "defaults": survey.ssh_defaults, "tripwire": TRIPWIRE, "staged": staged, "failed": run.failed,
            "fresh": run.has_fresh_logins && self.env.accelerate,
        })
    }

    fn command(&self, run: &Invocation<'_>, survey: &Survey, ssh: &Ssh<'_>, folder: &Path) -> Result<Cmd> {
        let write = |name: &str, text: &str| {
            fs_err::write(folder.join(name), text)?;
            Result::Ok(folder.join(name))
        };
        // Ansible takes this folder's whole path for a glob, which the lab's may not survive.
        let plugins = ssh.private_folder().join("callback");
        fs_err::create_dir_all(&plugins)?;
        for (name, text) in CALLBACK_PLUGINS.into_iter().chain(self.runner.jail.as_ref().map(|_| REHEARSALS_PLUGIN)) {
            fs_err::write(plugins.join(name), text)?;
        }
        let callbacks = self.search_path(&plugins, survey, "DEFAULT_CALLBACK_PLUGIN_PATH");
        let mut cmd = self.cmd().env("ANSIBLE_CALLBACK_PLUGINS", callbacks).env("ANSIBLE_HOST_KEY_CHECKING", "1");
        cmd = cmd.env("BAOBAB_CONNECT", write("connect.json", &self.connections(run, survey, ssh).to_string())?);
        cmd = cmd.env("BAOBAB_ANSWERS", serde_json::to_string(&run.answers)?);
        if run.flush_facts {
            let names: String = run.hosts.iter().map(|host| format!("{host}\n")).collect();
            cmd = cmd.env("BAOBAB_STALE_FACTS", write("hosts", &names)?);
        }
        cmd = cmd
            .arg(format!("--extra-vars={}", json!({ "ansible_ssh_args": TRIPWIRE })))
            .args(self.given(run.view))
            .args(run.tags.map(|tags| format!("--tags={tags}")))
            .args(run.check.then_some("--check"))
            .args(run.diff.then_some("--diff"))
            .arg(self.path(run.playbook))
            .args(run.extra);
        if !run.limit.is_empty() {
            cmd = cmd.arg(format!("--limit=@{}", self.path(&write("limit", &run.limit.join("\n"))?)));
        }
        Ok(cmd.prompts(run.extra.iter().any(|arg| arg == "--step")))
    }

    pub async fn play(
        &self,
        run: &Invocation<'_>,
        survey: &Survey,
        ssh: &Ssh<'_>,
        step: &Step<'_>,
        log: &str,
    ) -> Result<Outcome> {
        let plays = survey.playbooks.get(run.playbook).map_or(&[][..], Vec::as_slice);
        let folder = self.runner.folder("play")?;
        let cmd = self.command(run, survey, ssh, folder.path())?.envs(self.tuning(survey, plays, run.hosts.len()));
        let mut recap = Recap::default();
        let (mut misuse, mut listing) = (None, only_lists(run.extra).then(String::new));
        let mut listener = |stream: Stream, line: &str| {
            // Its whole help follows this line, and would be its last words.
            if let Some(words) = line.strip_prefix("ansible-playbook: error: ").filter(|_| stream == Stream::Stderr) {
                misuse = Some(problem("ansible-playbook refuses its arguments").at(words));
            }
            if let (Some(listing), Stream::Stdout) = (&mut listing, stream) {
                listing.extend([line, "\n"]);
            }
            if stream != Stream::Events {
                return Some(line.into());
            }
            let (host, task) = recap.parse_line(line)?;
            step.host(&host, State::Working, task);
            None
        };
        let finished = self.runner.follow(&cmd, log, Listener::Lines(&mut listener)).await?;
        let reporter = self.runner.reporter;
        if !run.check && self.runner.jail.is_none() && !recap.changed.is_empty() {
            let tasks = names::count(recap.changed.values().map(Vec::len).sum(), "task");
            reporter.changed(format!("{log}: {tasks} changed {}", names::list(recap.changed.keys())));
        }
        for (host, text) in &recap.warnings {
            reporter.warn(problem(format!("{host}: {text}")));
        }
        reporter.interrupt.check()?;
        if let Some(listing) = listing.filter(|_| finished.code == 0) {
            reporter.text("listing", listing);
            return Ok(Outcome { statuses: BTreeMap::new(), recap, problems: Vec::new(), partial: true });
        }

        let has_tags = ["TAGS_RUN", "TAGS_SKIP"].iter().any(|setting| survey.users_own.contains(*setting));
        let partial = run.tags.is_some() || !run.extra.is_empty() || has_tags;
        let statuses = recap.statuses(plays, &run.hosts, partial);
        let name = crate::files::name_of(run.playbook);
        let mut problems = Vec::new();
        for (host, status) in &statuses {
            match status {
                Status::Good(0) => step.host(host, State::Done, "no change"),
                Status::Good(changed) => step.host(host, State::Done, format!("{changed} changed")),
                Status::NotRun => step.host(host, State::Skipped, "not run to the end"),
                Status::Failed { task, words, unreachable } => {
                    let what = if *unreachable { "unreachable" } else { "failed" };
                    step.host(host, State::Failed, format!("{what}: {task}"));
                    let lines: Vec<&str> = words.lines().filter(|line| !line.trim().is_empty()).collect();
                    let mut failed = problem(format!("{host} {what} in {name}, at \"{task}\""))
                        .with(lines[lines.len().saturating_sub(12)..].iter().copied());
                    // The second is Mitogen's.
                    if ["Host key verification failed", "mismatching host key"].iter().any(|text| words.contains(text))
                    {
                        let host = recap.failed_on.get(host).and_then(Option::as_ref).unwrap_or(host);
                        failed = failed.hint(format!(
                            "if you know why its key is new, run `baobab trust {} {host}`",
                            self.env.name
                        ));
                    }
                    problems.push(finished.with_log(failed));
                }
            }
        }
        let not_run: Vec<&String> =
            statuses.iter().filter(|(_, status)| **status == Status::NotRun).map(|(host, _)| host).collect();
        if problems.is_empty() && (finished.code != 0 || !recap.finished()) {
            let misuse = misuse.map(|misuse| misuse.hint("check what follows --"));
            problems.push(misuse.unwrap_or_else(|| finished.failure(name)));
        } else if !not_run.is_empty() {
            let why = if problems.is_empty() {
                "no task ran there"
            } else {
                "Ansible stopped at the failure: no host of its play was left, or it was fatal to all"
            };
            problems.push(
                finished
                    .with_log(problem(format!("{name} was not run to its end on {}", names::list(not_run))).at(why)),
            );
        }
        let slowest = &mut self.runner.reporter.summary.borrow_mut().slowest_tasks;
        slowest.extend(
            recap
                .seconds
                .iter()
                .map(|(name, seconds)| Timing { name: name.clone(), seconds: (seconds * 100.0).round() / 100.0 }),
        );
        slowest.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        slowest.truncate(SLOWEST);
        Ok(Outcome { statuses, recap, problems, partial })
    }
}
