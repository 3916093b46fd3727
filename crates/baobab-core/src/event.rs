//! Everything that a command reports. These types are also the `--json` format.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The version of the events' JSON form. Adding an event, a field or a value does not raise it.
pub const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Always first.
    #[non_exhaustive]
    Start {
        version: u32,
        command: String,
        env: Option<String>,
    },
    /// A step of the pipeline began or ended.
    #[non_exhaustive]
    Step {
        step: String,
        state: State,
        detail: String,
        seconds: f64,
    },
    /// Progress of one host or resource within a step.
    #[non_exhaustive]
    Host {
        step: String,
        host: String,
        state: State,
        detail: String,
    },
    Note(Problem),
    Warning(Problem),
    Plan(Plan),
    Finding(Finding),
    /// A listing. Each row is an object with the columns as its keys.
    #[non_exhaustive]
    Table {
        name: String,
        columns: Vec<String>,
        rows: Vec<Value>,
    },
    /// A result that is a document, such as a diagram or a log.
    #[non_exhaustive]
    Text {
        name: String,
        text: String,
    },
    /// What a tool printed, with secrets taken out.
    #[non_exhaustive]
    Output {
        tool: String,
        stderr: bool,
        text: String,
    },
    /// How the command of `exec` ended on one host.
    Ran(Ran),
    /// Always last.
    Summary(Summary),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    Working,
    Done,
    Skipped,
    Failed,
}

/// What went wrong or needs saying, where, and what to do next.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    pub message: String,
    pub details: Vec<String>,
    pub hint: Option<String>,
}

/// One plan across VMs, inventory, DNS and playbooks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    pub env: String,
    pub vms: Vec<Change>,
    /// Terraform's other resources and outputs, and stacks that wait or stay.
    pub resources: Vec<Change>,
    pub inventory: Vec<Change>,
    pub dns: Vec<Change>,
    pub playbooks: Vec<Playbook>,
    /// In a protected environment, the files that differ from those of the last good run.
    pub edits: Vec<Change>,
    pub notes: Vec<Problem>,
    pub losses: Vec<Loss>,
    /// One for each machine that loses something.
    #[serde(default)]
    pub backups: Vec<Backup>,
    /// The groups that are left with no host to serve for a while.
    #[serde(default)]
    pub outages: Vec<Outage>,
    /// In a plan of `patch`, each host in its order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patches: Option<Vec<Patch>>,
    /// In a protected environment, this machine's rehearsals of these very inputs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rehearsals: Option<Vec<Rehearsal>>,
}

impl Plan {
    /// Whether anything but playbooks would run.
    pub fn has_changes(&self) -> bool {
        let sections = [&self.vms, &self.resources, &self.inventory, &self.dns];
        sections.into_iter().flatten().any(|change| change.action != Action::Keep)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    pub action: Action,
    pub name: String,
    pub detail: String,
    /// What it does besides, such as `reboots`.
    pub effects: Vec<String>,
    pub stack: Option<String>,
    pub address: Option<String>,
}

impl Change {
    pub(crate) fn new(action: Action, name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { action, name: name.into(), detail: detail.into(), effects: Vec::new(), stack: None, address: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Start,
    Import,
    Move,
    Forget,
    Restore,
    /// Known only once something else has been applied.
    Unknown,
    Keep,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Playbook {
    pub step: String,
    pub file: Option<String>,
    pub hosts: Vec<String>,
    /// Why it does not run, or on what else it may.
    pub reason: Option<String>,
}

/// Something that goes for good, and the name that consents to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Loss {
    pub name: String,
    pub address: Option<String>,
    pub what: String,
}

/// What could bring back a machine that is about to lose something.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Backup {
    /// The loss's.
    pub name: String,
    /// Where it is backed up first, if it is.
    pub storage: Option<String>,
    /// When its newest backup so far was taken. None also where that can't be told.
    pub newest: Option<String>,
    /// The slots of the disks that backups leave out.
    pub left_out: Vec<String>,
    pub detail: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outage {
    pub group: String,
    /// Those whose going down causes it.
    pub hosts: Vec<String>,
    pub what: String,
}

/// How one rehearsal ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rehearsal {
    pub run: String,
    pub at: String,
    pub passed: bool,
    /// Those that had a copy.
    pub hosts: Vec<String>,
    pub limit: Option<String>,
    /// The commit that was built first.
    pub from: Option<String>,
    /// It started from cached images.
    pub cached: bool,
    pub not_rehearsed: Vec<String>,
}

/// What `patch` would do to one host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Patch {
    pub host: String,
    pub packages: Vec<Package>,
    /// Upgrades that are held, or that would remove another package.
    pub kept_back: Vec<String>,
    /// An earlier upgrade was cut or failed, and is finished first.
    pub unfinished: bool,
    pub reboot: Reboot,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Package {
    pub name: String,
    /// None for a new package.
    pub from: Option<String>,
    /// None for one that is removed.
    pub to: Option<String>,
    pub security: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reboot {
    No,
    IfNeeded,
    /// It needs one already.
    Due,
    /// It needs one, and gets none.
    Withheld,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ran {
    pub host: String,
    /// None where the host was not reached, and `obstacle` says why.
    pub exit_code: Option<i32>,
    pub obstacle: Option<String>,
    pub stdout: String,
    pub stderr: String,
}

/// One answer of `doctor`, `drift` or `plan --check`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    pub area: String,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub problem: Problem,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    Ok,
    Skipped,
    Warning,
    Drift,
    Unknown,
    Failed,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    #[default]
    Done,
    Failed,
    Pending,
    Refused,
    Interrupted,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    pub command: String,
    pub env: Option<String>,
    pub run: Option<String>,
    pub result: Outcome,
    pub exit_code: u8,
    pub seconds: f64,
    pub changes: Vec<String>,
    pub problems: Vec<Problem>,
    pub steps: Vec<Timing>,
    pub slowest_tasks: Vec<Timing>,
    /// Commands worth typing next.
    pub next: Vec<String>,
    pub logs: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timing {
    pub name: String,
    pub seconds: f64,
}
