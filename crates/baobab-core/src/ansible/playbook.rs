//! One run of `ansible-playbook`.
//!
//! Host-key checking and the reporting callback are baobab's. The other settings here are defaults, given
//! only where the user has none of their own, since the environment would beat their ansible.cfg.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Map, json};

use super::view::inventory_dir;
use super::{Ansible, Play, Recap, Status, Survey, only_lists};
use crate::error::{Result, problem};
use crate::event::{Problem, State, Timing};
use crate::inventory::emit;
use crate::names;
use crate::process::Cmd;
use crate::process::spool::{Listener, Stream};
use crate::reporter::Step;
use crate::ssh::Ssh;

const CALLBACK_PLUGIN: &str = include_str!("plugins/baobab_events.py");
const WARMING_PLUGIN: &str = include_str!("plugins/baobab_warm.py");
const MOST_FORKS: usize = 50;
const SLOWEST: usize = 5;

pub struct Invocation<'a> {
    pub playbook: &'a Path,
    pub inventory: &'a Path,
    pub hosts: BTreeSet<String>,
    /// Whether `hosts` are fewer than the playbook would take by itself.
    pub narrowed: bool,
    /// Hosts that no play may reach, whatever it turns out to match.
    pub unmanaged: Vec<String>,
    pub tags: Option<&'a str>,
    pub check: bool,
    /// Facts that a cache holds of `hosts` may be of machines that are gone.
    pub flush_facts: bool,
    pub extra: &'a [String],
}

impl Invocation<'_> {
    /// The patterns for `--limit`, if it needs any. `all` leaves out an implicit localhost.
    fn limit(&self) -> Vec<String> {
        if self.narrowed {
            return self.hosts.iter().cloned().collect();
        }
        if self.unmanaged.is_empty() {
            return Vec::new();
        }
        let barred = self.unmanaged.iter().map(|host| format!("!{host}"));
        ["all".into(), "localhost".into()].into_iter().chain(barred).collect()
    }
}

pub struct Outcome {
    pub statuses: BTreeMap<String, Status>,
    pub recap: Recap,
    pub problems: Vec<Problem>,
    /// Tags or the user's arguments may have left tasks out.
    pub partial: bool,
}

fn search_path(first: &str, survey: &Survey, setting: &str) -> String {
    std::iter::once(first.into())
        .chain(survey.paths(setting).iter().map(|path| path.display().to_string()))
        .collect::<Vec<_>>()
        .join(":")
}

impl Ansible<'_> {
    fn tuning(&self, survey: &Survey, plays: &[Play], hosts: usize) -> Vec<(&'static str, String)> {
        let is_ours = |setting: &str| !survey.users_own.contains(setting);
        let mut tuning = Vec::new();
        tuning.extend(is_ours("PIPELINING").then(|| ("ANSIBLE_PIPELINING", "1".into())));
        // Under Mitogen the usual 10 s must also cover Python's start, which a busy host can miss.
        tuning.extend(is_ours("TIMEOUT").then(|| ("ANSIBLE_TIMEOUT", "30".into())));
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
                ("ANSIBLE_STRATEGY_PLUGINS", search_path(folder, survey, "DEFAULT_STRATEGY_PLUGIN_PATH")),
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

    /// Extra variables beat every other way to turn host-key checking off. The arguments themselves are a
    /// variable of each host, so that a delegated task gets those of the host that it connects to.
    fn command(&self, run: &Invocation<'_>, survey: &Survey, ssh: &Ssh<'_>, folder: &Path) -> Result<Cmd> {
        let over_ssh = survey.hosts.iter().filter(|(_, host)| host.connection.is_ssh());
        let hosts: Map<_, _> = over_ssh
            .map(|(name, host)| {
                (
                    name.clone(),
                    json!({ "baobab_ssh_args": ssh.args_for_ansible(Some(name), host.connection.ssh_args.as_deref()) }),
                )
            })
            .collect();
        fs_err::write(folder.join("ssh.yml"), emit::document(&json!({ "all": { "hosts": hosts } })))?;
        let mut overrides = json!({
            "ansible_ssh_args": emit::template("{{ baobab_ssh_args | default(baobab_other_ssh_args) }}"),
            "baobab_other_ssh_args": ssh.args_for_ansible(None, Some(&survey.ssh_args)),
            "ansible_host_key_checking": true,
            "ansible_ssh_host_key_checking": true,
        });
        if run.inventory != self.env.inventory {
            overrides["inventory_dir"] = json!(inventory_dir(self.env));
        }
        fs_err::write(folder.join("overrides.yml"), emit::document(&overrides))?;
        fs_err::create_dir(folder.join("callback"))?;
        fs_err::write(folder.join("callback/baobab_events.py"), CALLBACK_PLUGIN)?;
        fs_err::write(folder.join("callback/baobab_warm.py"), WARMING_PLUGIN)?;

        let callbacks =
            search_path(&folder.join("callback").display().to_string(), survey, "DEFAULT_CALLBACK_PLUGIN_PATH");
        let mut cmd = self.cmd().env("ANSIBLE_CALLBACK_PLUGINS", callbacks).env("ANSIBLE_HOST_KEY_CHECKING", "1");
        let (sockets, socket) = ssh.control_path();
        cmd =
            cmd.env("ANSIBLE_SSH_CONTROL_PATH_DIR", sockets).env("ANSIBLE_SSH_CONTROL_PATH", socket.replace('%', "%%"));
        cmd = cmd.arg("-i").arg(run.inventory).arg("-i").arg(folder.join("ssh.yml"));
        let listed = folder.join("hosts");
        fs_err::write(&listed, run.hosts.iter().map(|host| format!("{host}\n")).collect::<String>())?;
        let limit = folder.join("limit");
        let patterns = run.limit();
        fs_err::write(&limit, patterns.join("\n"))?;
        cmd = cmd.envs(run.flush_facts.then_some(("BAOBAB_STALE_FACTS", &listed)));
        let asks = |arg: &String| ["-K", "-k", "-J", "--step"].contains(&arg.as_str()) || arg.starts_with("--ask-");
        Ok(cmd
            .args(run.tags.map(|tags| format!("--tags={tags}")))
            .args(if run.check { &["--check", "--diff"][..] } else { &[] })
            .arg(run.playbook)
            .args(run.extra)
            .args((!patterns.is_empty()).then(|| format!("--limit=@{}", limit.display())))
            .arg(format!("--extra-vars=@{}", folder.join("overrides.yml").display()))
            .prompts(run.extra.iter().any(asks)))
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
        if !run.check && !recap.changed.is_empty() {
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
