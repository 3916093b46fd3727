//! What is known of each host, and what is still owed, so that the next `up` finishes what a cut one began.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Journal {
    pub hosts: BTreeMap<String, HostRecord>,
    /// By stack: what an apply that has not been accounted for meant to do.
    pub intents: BTreeMap<String, Vec<Intent>>,
    /// By stack: how things stood before a `tf` that has not been accounted for.
    pub by_hand: BTreeMap<String, ByHand>,
    /// An apply began, and the `after_apply` hook has not run to its end since.
    pub owes_after_apply: bool,
    /// Hosts whose machine an apply touched since the generated files were last written. They explain
    /// records that go, and a state that is empty.
    pub touched: BTreeSet<String>,
    /// Digests of the playbooks and variables of the last good run.
    pub last_good: Option<BTreeMap<String, String>>,
    /// By host: each `restore` and `rebuild --keep-data` that has not come to its end.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub restores: BTreeMap<String, Restoring>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub renewals: BTreeMap<String, Renewing>,
    /// Stacks whose outputs may lack a host, since the apply that restored it kept to that host.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub outdated_outputs: BTreeSet<String>,
    /// By host: each `patch` after which the host has not been seen healthy.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub patches: BTreeMap<String, Patching>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Patching {
    /// The one from before it.
    pub snapshot: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Restoring {
    /// The backup's id.
    pub from: String,
    pub stage: Stage,
    /// The id of the guest that it writes.
    pub guest: String,
    /// The platform's task that writes it.
    pub task: Option<String>,
    /// The host had no machine when it began.
    pub was_absent: bool,
    /// The runs that have worked on it. Their backups hold what it overwrites.
    pub runs: BTreeSet<String>,
    /// The last of those from before it began to write.
    pub undo: Option<String>,
    /// A VM's disks that are to be attached again, by slot.
    pub kept: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Chosen,
    Writing,
    Written,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Renewing {
    pub guest: String,
    pub node: String,
    /// The id of a guest that helps out meanwhile.
    pub spare: String,
    pub stage: Stage,
    /// The guest's configuration from before.
    pub config: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostRecord {
    /// baobab made this machine, or saw it made.
    pub made: bool,
    pub half_made: Option<HalfMade>,
    pub needs_bootstrap: bool,
    /// It was made or restarted, and has not answered since.
    pub booting: bool,
    pub key: KeyTrust,
    /// Digests of what the last whole, successful run gave this host.
    pub inputs: Option<BTreeMap<String, String>>,
    pub last_run: Option<LastRun>,
}

/// A machine that baobab's own apply left tainted, and that nothing has reached since.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HalfMade {
    pub stack: String,
    pub address: String,
    pub identity: String,
    /// Its identity in a plan made right afterwards, where the failed create left part of that out of the state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refreshed: Option<String>,
    /// The state as baobab last left it. Whoever else writes to it may have put the machine to use.
    pub state: StateId,
}

/// Two states with the same lineage and serial are the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StateId {
    pub lineage: String,
    pub serial: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LastRun {
    pub run: String,
    pub at: jiff::Timestamp,
    pub good: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyTrust {
    #[default]
    Pinned,
    /// Any key will do until the host has answered: a first boot may change keys as it goes.
    Open,
    /// The key will change once, at a restart that may be weeks away.
    WillChange,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Intent {
    pub host: String,
    /// None for a new host whose machine can't be told among the resources.
    pub address: Option<String>,
    pub kind: IntentKind,
    /// The identities that mean the machine from before the apply.
    #[serde(default)]
    pub old: Vec<String>,
    /// A machine made in its place is sure to have another identity.
    #[serde(default)]
    pub renews_identity: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IntentKind {
    Create,
    Replace,
    Update,
    RenewKeys,
    Delete,
    /// A machine that baobab did not make is taken over.
    Import,
    /// The machine stays, and was this other host's.
    RenameFrom(String),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ByHand {
    pub before: Vec<Sighting>,
    /// The command can make and destroy machines, not just change the state.
    pub applies: bool,
    /// It is `import`.
    #[serde(default)]
    pub only_imports: bool,
    /// The addresses that it imports. None if that could not be found out.
    pub imports: Option<BTreeSet<String>>,
}

/// A machine as a state has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sighting {
    pub address: String,
    pub identity: String,
    pub host: Option<String>,
    pub tainted: bool,
}

impl HostRecord {
    pub fn restarted(&mut self) {
        (self.booting, self.inputs) = (true, None);
    }

    pub fn play_began(&mut self) {
        (self.inputs, self.half_made) = (None, None);
    }

    pub fn answered(&mut self, key: KeyTrust) {
        (self.booting, self.half_made, self.key) = (false, None, key);
    }
}

impl Journal {
    pub fn host(&mut self, name: &str) -> &mut HostRecord {
        self.hosts.entry(name.into()).or_default()
    }

    pub fn needs_bootstrap(&self, name: &str) -> bool {
        self.hosts.get(name).is_some_and(|record| record.needs_bootstrap)
    }

    /// Whether a restore or a renewal that was cut has left it neither as it was nor as it should be.
    pub fn is_torn(&self, name: &str) -> bool {
        let is_begun =
            |record: &Restoring| record.stage == Stage::Writing || (record.stage == Stage::Chosen && record.was_absent);
        self.renewals.contains_key(name) || self.restores.get(name).is_some_and(is_begun)
    }

    pub fn machine_made(&mut self, name: &str) {
        self.patches.remove(name);
        *self.host(name) = HostRecord {
            made: true,
            needs_bootstrap: true,
            booting: true,
            key: KeyTrust::Open,
            ..HostRecord::default()
        };
        self.touched.insert(name.into());
    }

    /// It has the keys that it had when it was backed up, and was bootstrapped by then, unless it `keeps_system`.
    /// Gives its name, since its key is void.
    pub fn machine_restored(&mut self, name: &str, keeps_system: bool) -> Vec<String> {
        self.patches.remove(name);
        let record = self.host(name);
        let (made, needs_bootstrap) = (record.made, record.needs_bootstrap && keeps_system);
        *record = HostRecord { made, needs_bootstrap, booting: true, key: KeyTrust::Open, ..HostRecord::default() };
        self.touched.insert(name.into());
        vec![name.into()]
    }

    /// What was owed to an earlier machine of that name is not owed to this one. Gives whether its key is void.
    pub fn machine_imported(&mut self, name: &str) -> bool {
        let Some(record) = self.hosts.get_mut(name) else { return false };
        let was_open = record.key == KeyTrust::Open;
        *record = HostRecord { made: record.made, ..HostRecord::default() };
        was_open
    }

    /// Takes over what another journal holds, where this one has nothing of its own.
    pub fn inherit(&mut self, mut old: Self) {
        old.hosts.append(&mut self.hosts);
        old.intents.append(&mut self.intents);
        old.by_hand.append(&mut self.by_hand);
        old.restores.append(&mut self.restores);
        old.renewals.append(&mut self.renewals);
        old.outdated_outputs.append(&mut self.outdated_outputs);
        old.patches.append(&mut self.patches);
        old.touched.append(&mut self.touched);
        old.owes_after_apply |= self.owes_after_apply;
        *self = Self { last_good: self.last_good.take(), ..old };
    }

    pub fn machine_gone(&mut self, name: &str) {
        self.hosts.remove(name);
        self.patches.remove(name);
        self.touched.insert(name.into());
    }
}
