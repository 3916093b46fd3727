//! Asks about backup jobs, and about the storages that backups go to.

use std::collections::{BTreeMap, BTreeSet};

use super::api::escaped;
use super::{Driver, Proxmox};
use crate::error::Result;
use crate::event::Problem;
use crate::machine::Needs;
use crate::machine::backup_report::Job;
use crate::machine::proxmox::backup_storage::BackupStorage;
use crate::machine::proxmox::cluster::{is_on, text};
use crate::machine::proxmox::fit::Findings;
use crate::machine::proxmox::jobs::{Ground, PlannedJob};
use crate::machine::proxmox::privileges;

impl Proxmox<'_> {
    /// Proxmox itself says which guests each takes, since the token may not see their pools.
    pub(super) async fn read_jobs(&self) -> Result<Vec<Job>> {
        if !self.held("/").await?.contains_key("Sys.Audit") {
            let message = "the token can't see backup jobs: it lacks Sys.Audit on /".into();
            return Err(Problem { message, ..privileges::lacking("/", ["Sys.Audit"]) }.into());
        }
        let mut jobs = Vec::new();
        for entry in self.api.list("/cluster/backup").await? {
            let name = text(&entry["id"]);
            let included = self.api.get(&format!("/cluster/backup/{}/included_volumes", escaped(&name))).await?;
            let guests = included["children"].as_array().into_iter().flatten().map(|guest| text(&guest["id"]));
            let is_enabled = entry["enabled"].is_null() || is_on(&entry["enabled"]);
            jobs.push(Job { name, is_enabled, guests: guests.collect() });
        }
        Ok(jobs)
    }

    /// As the nodes of these machines have it.
    pub(super) async fn backup_storage(&self, name: &str, needs: &Needs) -> Result<BackupStorage> {
        let listed = self.api.list("/storage").await?;
        let entry = listed.iter().find(|entry| entry["storage"] == name);
        let mut storage = BackupStorage {
            name: name.into(),
            content: entry.map(|entry| text(&entry["content"]).split(',').map(String::from).collect()),
            ..BackupStorage::default()
        };
        storage.held = self.held(&storage.path()).await?.into_keys().collect();
        let used: BTreeSet<&String> =
            needs.machines.iter().filter_map(|need| need.after.as_ref()?.node.as_ref()).collect();
        for node in self.outage().await?.up.into_iter().filter(|node| used.contains(node)) {
            let there = self.api.list(&format!("/nodes/{}/storage?content=backup", escaped(&node))).await?;
            if !there.iter().any(|entry| entry["storage"] == name && is_on(&entry["active"])) {
                storage.inactive_on.push(node);
            }
        }
        Ok(storage)
    }

    pub(super) async fn judge_jobs(&self, jobs: &[&PlannedJob], needs: &Needs) -> Result<Findings> {
        if jobs.is_empty() {
            return Ok(Findings::new());
        }
        let mut ground = Ground {
            held: self.held("/").await?.into_keys().collect(),
            is_appliers: self.held("/vms").await?.contains_key("VM.Allocate"),
            existing: BTreeSet::new(),
            storages: BTreeMap::new(),
        };
        if ground.held.contains("Sys.Audit") {
            ground.existing = self.api.list("/cluster/backup").await?.iter().map(|job| text(&job["id"])).collect();
        }
        for name in jobs.iter().flat_map(|job| job.storages()).filter(|name| !needs.provided.contains(*name)) {
            ground.storages.insert(name.clone(), self.backup_storage(name, needs).await?);
        }
        Ok(jobs.iter().flat_map(|job| job.judge(&ground)).collect())
    }
}
