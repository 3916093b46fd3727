//! What is still owed to each host, so that the next `up` finishes what a cut one began.
//!
//! Before an apply, what it means to do to machines is written down as intents. Afterwards, or in the
//! next run if baobab was killed, Terraform's own progress lines say which of them began.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::terraform::Progress;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Journal {
    pub hosts: BTreeMap<String, HostRecord>,
    /// By stack.
    pub intents: BTreeMap<String, Vec<Intent>>,
    /// Hosts whose machine an apply touched since the generated files were last written. They explain
    /// records that go, and a state that is empty.
    pub touched: BTreeSet<String>,
    /// Digests of the playbooks and variables of the last good run.
    pub last_good: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostRecord {
    /// baobab made this machine, or saw it made.
    pub made: bool,
    /// baobab began to create this machine, and neither saw that end nor ever reached it.
    pub unfinished: bool,
    pub needs_bootstrap: bool,
    /// It was made or restarted, and has not answered since.
    pub booting: bool,
    pub key: KeyTrust,
    /// Digests of what the last whole, successful run gave this host.
    pub inputs: Option<BTreeMap<String, String>>,
    pub last_run: Option<LastRun>,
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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IntentKind {
    Create,
    Replace,
    Update,
    RenewKeys,
    Delete,
}

impl HostRecord {
    pub fn restarted(&mut self) {
        (self.booting, self.inputs) = (true, None);
    }

    pub fn answered(&mut self, key: KeyTrust) {
        (self.booting, self.unfinished, self.key) = (false, false, key);
    }
}

impl Journal {
    pub fn host(&mut self, name: &str) -> &mut HostRecord {
        self.hosts.entry(name.into()).or_default()
    }

    pub fn machine_made(&mut self, name: &str, unfinished: bool) {
        let fresh = HostRecord { needs_bootstrap: true, booting: true, key: KeyTrust::Open, ..HostRecord::default() };
        *self.host(name) = HostRecord { made: true, unfinished, ..fresh };
        self.touched.insert(name.into());
    }

    pub fn machine_gone(&mut self, name: &str) {
        self.hosts.remove(name);
        self.touched.insert(name.into());
    }

    /// Turns a stack's intents into facts, and gives the hosts whose old keys are void. With no progress to
    /// go by, everything may have begun.
    pub fn settle(&mut self, stack: &str, progress: Option<&Progress>) -> Vec<String> {
        let mut intents = self.intents.remove(stack).unwrap_or_default();
        // A host may lose one machine and gain another in the same apply.
        intents.sort_by_key(|intent| intent.kind != IntentKind::Delete);
        let mut void = Vec::new();
        for Intent { host, address, kind } in intents {
            let seen = |set: fn(&Progress) -> &BTreeSet<String>| {
                progress
                    .map(|progress| address.as_ref().map_or(!set(progress).is_empty(), |at| set(progress).contains(at)))
            };
            let (began, ended) = (seen(|progress| &progress.began), seen(|progress| &progress.ended));
            match kind {
                IntentKind::Create | IntentKind::Replace if began != Some(false) => {
                    // An old machine that may never have been replaced must not pass for an empty one.
                    let is_new = began.is_some() || kind == IntentKind::Create;
                    self.machine_made(&host, is_new && ended != Some(true));
                    void.push(host);
                }
                IntentKind::Delete | IntentKind::Replace if seen(|progress| &progress.deleted) == Some(true) => {
                    self.machine_gone(&host);
                    void.push(host);
                }
                IntentKind::Delete if progress.is_none() => drop(self.touched.insert(host)),
                IntentKind::Update | IntentKind::RenewKeys if began != Some(false) => {
                    let record = self.host(&host);
                    record.restarted();
                    if kind == IntentKind::RenewKeys && record.key == KeyTrust::Pinned {
                        record.key = KeyTrust::WillChange;
                    }
                    self.touched.insert(host);
                }
                _ => {}
            }
        }
        void
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replacing() -> Journal {
        let intent = Intent { host: "db".into(), address: Some("vm.db".into()), kind: IntentKind::Replace };
        Journal { intents: [("main".into(), vec![intent])].into(), ..Journal::default() }
    }

    #[test]
    fn a_replacement_that_never_began_keeps_the_key() {
        let mut journal = replacing();
        assert!(journal.settle("main", Some(&Progress::default())).is_empty());
        assert!(journal.hosts.is_empty() && journal.intents.is_empty());
    }

    #[test]
    fn a_create_that_was_cut_is_unfinished() {
        let mut journal = replacing();
        let progress = Progress { began: ["vm.db".into()].into(), ..Progress::default() };
        assert_eq!(journal.settle("main", Some(&progress)), ["db"]);
        assert!(journal.hosts["db"].unfinished && journal.hosts["db"].needs_bootstrap);
    }

    #[test]
    fn without_progress_a_replaced_host_is_bootstrapped_but_never_taken_for_empty() {
        let mut journal = replacing();
        journal.settle("main", None);
        assert!(journal.hosts["db"].needs_bootstrap && !journal.hosts["db"].unfinished);
    }
}
