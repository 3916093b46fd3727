//! The record of each run: who, when, which commit, and how it ended.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Lab;
use crate::error::Result;
use crate::event::Summary;
use crate::files;

/// Per environment, and for runs that changed something apart from those that didn't, so that a nightly
/// check never pushes out the last apply.
const KEEP: usize = 30;

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub env: String,
    pub command: String,
    pub who: String,
    pub started: Timestamp,
    pub commit: Option<String>,
    /// Absent while the run is at work, and for ever if it was killed.
    pub summary: Option<Summary>,
}

pub fn who() -> String {
    let uid = nix::unistd::getuid();
    let user = nix::unistd::User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name);
    format!("{user}@{}", nix::unistd::gethostname().unwrap_or_default().to_string_lossy())
}

pub fn dir(lab: &Lab, id: &str) -> PathBuf {
    super::root(lab).join("runs").join(id)
}

impl Run {
    pub fn begin(lab: &Lab, env: &str, command: &str) -> Result<Self> {
        let started = Timestamp::now();
        let stamp = started.strftime("%Y%m%d-%H%M%S").to_string();
        fs_err::create_dir_all(dir(lab, ""))?;
        let mut id = stamp.clone();
        for number in 2.. {
            match fs_err::create_dir(dir(lab, &id)) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => id = format!("{stamp}-{number}"),
                made => {
                    made?;
                    break;
                }
            }
        }
        let run =
            Self { id, env: env.into(), command: command.into(), who: who(), started, commit: None, summary: None };
        run.save(lab)?;
        Ok(run)
    }

    pub fn save(&self, lab: &Lab) -> Result<()> {
        super::save(&dir(lab, &self.id).join("run.json"), self)
    }

    pub fn result(&self) -> serde_json::Value {
        self.summary.as_ref().map_or("unfinished".into(), |summary| serde_json::json!(summary.result))
    }
}

/// The newest first.
pub fn all(lab: &Lab) -> Vec<Run> {
    let folders = files::entries(&dir(lab, ""));
    let mut runs: Vec<Run> = folders.iter().filter_map(|folder| super::load(&folder.join("run.json")).ok()?).collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.started));
    runs
}

pub fn prune(lab: &Lab, env: &str) -> Result<()> {
    let of_env = all(lab).into_iter().filter(|run| run.env == env);
    let (idle, busy): (Vec<_>, Vec<_>) =
        of_env.partition(|run| run.summary.as_ref().is_some_and(|summary| summary.changes.is_empty()));
    idle.iter().skip(KEEP).chain(busy.iter().skip(KEEP)).try_for_each(|run| files::remove(&dir(lab, &run.id)))
}
