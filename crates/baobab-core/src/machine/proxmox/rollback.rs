//! What stands in the way of a rollback, and what it does beyond the disks' contents.

use std::collections::BTreeSet;

use super::cluster::Config;
use crate::error::problem;
use crate::event::{Problem, Verdict};
use crate::names;

pub struct Rollback<'a> {
    pub host: &'a str,
    pub name: &'a str,
    /// The guest's configuration now, and in the snapshot.
    pub now: Config,
    pub then: Config,
    /// The snapshots that were taken after it.
    pub newer: Vec<String>,
    /// The storages that go back only to the newest snapshot: ZFS, and those that keep snapshots as volume chains.
    pub linear: BTreeSet<String>,
}

impl Rollback<'_> {
    pub fn judge(&self) -> Vec<(Verdict, Problem)> {
        let (Self { host, name, .. }, mut found) = (self, Vec::new());
        let mut storages = self.then.disks.values().flat_map(|disk| &disk.storage);
        if let Some(storage) =
            storages.find(|storage| self.linear.contains(*storage)).filter(|_| !self.newer.is_empty())
        {
            let blocked =
                problem(format!("{host} can't go back to {name}: {storage} rolls back only to the newest snapshot"));
            let hint = "roll back to the newest, or give up the newer ones with `baobab snapshot delete`";
            found.push((Verdict::Failed, blocked.at(format!("newer: {}", names::list(&self.newer))).hint(hint)));
        }
        let is_later = |slot: &&String| !slot.starts_with("unused") && !self.then.disks.contains_key(*slot);
        let later: Vec<&String> = self.now.disks.keys().filter(is_later).collect();
        if !later.is_empty() {
            let detached =
                problem(format!("the rollback detaches {} from {host}, which came after {name}", names::list(later)));
            let hint = "the data stays as an unused disk; attach it again in Proxmox before the next `up`, which would make an empty one";
            found.push((Verdict::Warning, detached.hint(hint)));
        }
        found
    }
}
