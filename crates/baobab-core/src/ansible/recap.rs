//! How a playbook run went for each host, from the callback plugin's events.
//!
//! Ansible exits 0 when nothing matched, and drops all later plays when every host of one has failed. So a
//! host has succeeded only if each of its plays began for it, and the final stats have it with no failure.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Deserialize;

use super::Play;

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Report {
    Play {
        id: String,
        hosts: BTreeSet<String>,
    },
    Task {
        host: String,
        task: String,
    },
    Result {
        host: String,
        delegate: Option<String>,
        task: String,
        status: String,
        words: String,
        seconds: f64,
    },
    Diff {
        host: String,
        task: String,
        text: String,
    },
    Warning {
        host: String,
        text: String,
    },
    /// A task stood aside for a rehearsal.
    Aside {
        host: String,
        task: String,
    },
    /// A file on the controller was read, or looked for.
    Read {
        host: Option<String>,
        path: PathBuf,
    },
    /// A task ran once for the whole batch, or ended the play for some of it.
    Shared,
    /// This host's failure stops its batch, unless it is rescued.
    Fatal {
        host: String,
    },
    Abort,
    Stats {
        hosts: BTreeMap<String, Stats>,
    },
}

#[derive(Debug, Default, Deserialize)]
struct Stats {
    changed: usize,
    failures: usize,
    unreachable: usize,
}

impl Stats {
    fn failed(&self) -> bool {
        self.failures + self.unreachable > 0
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Status {
    /// With the number of tasks that changed something.
    Good(usize),
    Failed {
        task: String,
        words: String,
        unreachable: bool,
    },
    NotRun,
}

#[derive(Debug, Default)]
pub struct Recap {
    /// Each play that began, with the hosts that it began for.
    plays: Vec<(String, BTreeSet<String>)>,
    batch: BTreeSet<String>,
    cut_short: BTreeSet<String>,
    /// Each batch with the hosts whose failure would have stopped it.
    fatal: BTreeMap<BTreeSet<String>, Vec<String>>,
    /// Hosts that the stats may rightly leave out.
    spoken_for: BTreeSet<String>,
    last_failure: BTreeMap<String, (String, String)>,
    /// For each host's last failure, the host that the task was delegated to.
    pub failed_on: BTreeMap<String, Option<String>>,
    stats: Option<BTreeMap<String, Stats>>,
    /// By host, the tasks that changed something, with their diffs.
    pub changed: BTreeMap<String, Vec<(String, String)>>,
    diffs: BTreeMap<(String, String), String>,
    /// By host, the tasks that stood aside for a rehearsal.
    pub aside: BTreeMap<String, BTreeSet<String>>,
    /// What tasks asked baobab to pass on, each with its host.
    pub warnings: Vec<(String, String)>,
    /// The files on the controller that were read, by the host that they were for. None stands for any.
    pub read: BTreeMap<Option<String>, BTreeSet<PathBuf>>,
    /// Each task's longest time on any host.
    pub seconds: BTreeMap<String, f64>,
}

impl Recap {
    /// Takes in an event, and gives the host and task if one begins.
    pub fn parse_line(&mut self, line: &str) -> Option<(String, String)> {
        match serde_json::from_str(line).ok()? {
            Report::Task { host, task } => return Some((host, task)),
            Report::Play { id, hosts } => {
                if self.plays.last().is_none_or(|(last, _)| *last != id) {
                    self.plays.push((id, BTreeSet::new()));
                }
                self.plays.last_mut()?.1.extend(hosts.iter().cloned());
                self.batch = hosts;
            }
            Report::Result { host, delegate, task, status, words, seconds } => {
                let longest = self.seconds.entry(task.clone()).or_default();
                *longest = seconds.max(*longest);
                if status == "changed" {
                    let diff = self.diffs.remove(&(host.clone(), task.clone())).unwrap_or_default();
                    self.changed.entry(host).or_default().push((task, diff));
                } else if status == "failed" || status == "unreachable" {
                    self.failed_on.insert(host.clone(), delegate);
                    self.last_failure.insert(host, (task, words));
                }
            }
            Report::Diff { host, task, text } => *self.diffs.entry((host, task)).or_default() += &text,
            Report::Warning { host, text } => self.warnings.push((host, text)),
            Report::Aside { host, task } => drop(self.aside.entry(host).or_default().insert(task)),
            Report::Read { host, path } => drop(self.read.entry(host).or_default().insert(path)),
            Report::Shared => self.spoken_for.extend(self.batch.iter().cloned()),
            Report::Fatal { host } => self.fatal.entry(self.batch.clone()).or_default().push(host),
            Report::Abort => self.cut_short.append(&mut self.batch),
            Report::Stats { hosts } => {
                let failed = |host: &String| hosts.get(host).is_some_and(Stats::failed);
                let stopped = self.fatal.iter().filter(|(_, causes)| causes.iter().any(failed));
                self.cut_short.extend(stopped.flat_map(|(batch, _)| batch.iter().cloned()));
                self.stats = Some(hosts);
            }
        }
        None
    }

    pub fn finished(&self) -> bool {
        self.stats.is_some()
    }

    /// The status of `hosts`, and of any that a play added. A `partial` run, as with tags, may leave a host
    /// with nothing to do.
    pub fn statuses(&self, plays: &[Play], hosts: &BTreeSet<String>, partial: bool) -> BTreeMap<String, Status> {
        let counted = self.stats.iter().flat_map(BTreeMap::keys);
        let none_failed = self.stats.iter().flatten().all(|(_, stats)| !stats.failed());
        let status = |host: &String| {
            let stats = self.stats.as_ref().and_then(|stats| stats.get(host));
            let own = || plays.iter().enumerate().filter(|(_, play)| !play.idle && play.hosts.contains(host));
            let began = own()
                .all(|(index, play)| self.plays.get(index).is_some_and(|(_, hosts)| play.open || hosts.contains(host)));
            match stats {
                Some(stats) if stats.failed() => {
                    let (task, words) = self.last_failure.get(host).cloned().unwrap_or_default();
                    Status::Failed { task, words, unreachable: stats.unreachable > 0 }
                }
                _ if !self.finished() || self.cut_short.contains(host) => Status::NotRun,
                _ if !(began || (partial && none_failed)) => Status::NotRun,
                Some(stats) => Status::Good(stats.changed),
                None if partial || self.spoken_for.contains(host) || own().all(|(_, play)| play.open) => {
                    Status::Good(0)
                }
                None => Status::NotRun,
            }
        };
        hosts.iter().chain(counted).map(|host| (host.clone(), status(host))).collect()
    }
}
