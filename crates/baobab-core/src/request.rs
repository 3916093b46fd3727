//! What can be asked of baobab.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::Result;

/// A verb and what it acts on. A variant never gains a field, which would break those who build or match it:
/// every flag goes in [`Options`].
///
/// An empty list of hosts means all of them, and an absent environment means every one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Command {
    Up { env: String },
    Plan { env: String },
    Destroy { env: String },
    Inventory { env: String },
    Deploy { env: String, playbook: Option<String>, args: Vec<String> },
    Tf { env: String, args: Vec<String> },
    Ssh { env: String, host: String, words: Vec<String> },
    Trust { env: String, host: String },
    Rebuild { env: String, hosts: Vec<String> },
    SnapshotCreate { env: String, name: Option<String>, hosts: Vec<String> },
    SnapshotList { env: String, hosts: Vec<String> },
    SnapshotDelete { env: String, name: String, hosts: Vec<String> },
    Rollback { env: String, name: String, hosts: Vec<String> },
    Drift { env: String },
    Graph { env: String },
    Validate { env: Option<String> },
    Doctor { env: Option<String> },
    Status { env: Option<String> },
    Runs { id: Option<String> },
    Init { dir: Option<PathBuf> },
    EnvList,
    EnvNew { name: String, from: String },
    EnvDiff { first: String, second: String },
    Schema,
    StateList,
    StateClaim { env: String },
    StateForget { env: String },
    StateUnprotect { env: String },
    Adopt { env: String, ids: Vec<String> },
    Upgrade,
    BackupCreate { env: String, hosts: Vec<String> },
    BackupList { env: String, hosts: Vec<String> },
    BackupDelete { env: String, ids: Vec<String>, hosts: Vec<String> },
    Restore { env: String, host: String },
    BundleCreate { file: PathBuf },
    BundleRestore { file: PathBuf },
    Patch { env: String },
    Exec { env: String, pattern: Option<String>, words: Vec<String> },
    Logs { env: String, host: String, unit: Option<String> },
    SshConfig { env: Option<String> },
    Rehearse { env: String },
}

/// The flags. Each command reads those that it has, and passes over the rest. Start from `Options::default()`,
/// so that later flags can be added.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// Where to start looking for the lab, and what relative paths start from. Default: the working folder.
    pub dir: Option<PathBuf>,
    pub yes: bool,
    pub allow_destroy: Vec<String>,
    /// Empty for a bare `--confirm`.
    pub confirm: Option<String>,
    pub stacks: Vec<String>,
    pub limit: Option<String>,
    pub tags: Option<String>,
    pub changed: bool,
    pub check: bool,
    pub bootstrap: Vec<String>,
    pub snapshot: bool,
    pub start_afresh: bool,
    pub migrate_state: bool,
    pub skip_teardown: bool,
    pub detailed_exitcode: bool,
    /// A saved plan to apply.
    pub plan: Option<PathBuf>,
    /// Where to save the plan.
    pub out: Option<PathBuf>,
    pub skip_backup: bool,
    pub keep_data: bool,
    /// The backup to restore, or the commit that a rehearsal builds first.
    pub from: Option<String>,
    /// Who can open a bundle: public keys, or files of them.
    pub recipients: Vec<String>,
    /// Files with the keys that open a bundle.
    pub identities: Vec<PathBuf>,
    pub allow_outage: bool,
    pub no_reboot: bool,
    pub sudo: bool,
    pub follow: bool,
    /// How many of a journal's last lines, and from when on.
    pub lines: Option<u32>,
    pub since: Option<String>,
    /// Of a rehearsal: leave it running, end one that was left, and use no cached image.
    pub keep: bool,
    pub remove: bool,
    pub fresh: bool,
    /// `ssh` goes to the host's copy in a kept rehearsal.
    pub rehearsal: bool,
}

impl Options {
    pub(crate) fn path(&self, typed: &Path) -> Result<PathBuf> {
        Ok(crate::files::tidy(&std::path::absolute(self.dir.clone().unwrap_or_default().join(typed))?))
    }

    pub(crate) fn scope(&self) -> Scope {
        let Self { stacks, limit, changed, bootstrap, start_afresh, .. } = self.clone();
        Scope { stacks, limit, changed, bootstrap, start_afresh }
    }
}

/// The flags that narrow or widen a plan. A saved plan holds them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scope {
    pub stacks: Vec<String>,
    pub limit: Option<String>,
    pub changed: bool,
    pub bootstrap: Vec<String>,
    pub start_afresh: bool,
}

impl Command {
    /// Its name as typed, and its environment.
    pub(crate) fn describe(&self) -> (&'static str, Option<&String>) {
        match self {
            Self::Up { env } => ("up", Some(env)),
            Self::Plan { env } => ("plan", Some(env)),
            Self::Destroy { env } => ("destroy", Some(env)),
            Self::Inventory { env } => ("inventory", Some(env)),
            Self::Deploy { env, .. } => ("deploy", Some(env)),
            Self::Tf { env, .. } => ("tf", Some(env)),
            Self::Ssh { env, .. } => ("ssh", Some(env)),
            Self::Trust { env, .. } => ("trust", Some(env)),
            Self::Rebuild { env, .. } => ("rebuild", Some(env)),
            Self::SnapshotCreate { env, .. } => ("snapshot create", Some(env)),
            Self::SnapshotList { env, .. } => ("snapshot list", Some(env)),
            Self::SnapshotDelete { env, .. } => ("snapshot delete", Some(env)),
            Self::Rollback { env, .. } => ("rollback", Some(env)),
            Self::Drift { env } => ("drift", Some(env)),
            Self::Graph { env } => ("graph", Some(env)),
            Self::Validate { env } => ("validate", env.as_ref()),
            Self::Doctor { env } => ("doctor", env.as_ref()),
            Self::Status { env } => ("status", env.as_ref()),
            Self::Runs { .. } => ("runs", None),
            Self::Init { .. } => ("init", None),
            Self::EnvList => ("env list", None),
            Self::EnvNew { name, .. } => ("env new", Some(name)),
            Self::EnvDiff { .. } => ("env diff", None),
            Self::Schema => ("schema", None),
            Self::StateList => ("state list", None),
            Self::StateClaim { env } => ("state claim", Some(env)),
            Self::StateForget { env } => ("state forget", Some(env)),
            Self::StateUnprotect { env } => ("state unprotect", Some(env)),
            Self::Adopt { env, .. } => ("adopt", Some(env)),
            Self::Upgrade => ("upgrade", None),
            Self::BackupCreate { env, .. } => ("backup create", Some(env)),
            Self::BackupList { env, .. } => ("backup list", Some(env)),
            Self::BackupDelete { env, .. } => ("backup delete", Some(env)),
            Self::Restore { env, .. } => ("restore", Some(env)),
            Self::BundleCreate { .. } => ("bundle create", None),
            Self::BundleRestore { .. } => ("bundle restore", None),
            Self::Patch { env } => ("patch", Some(env)),
            Self::Exec { env, .. } => ("exec", Some(env)),
            Self::Logs { env, .. } => ("logs", Some(env)),
            Self::SshConfig { env } => ("ssh-config", env.as_ref()),
            Self::Rehearse { env } => ("rehearse", Some(env)),
        }
    }
}
