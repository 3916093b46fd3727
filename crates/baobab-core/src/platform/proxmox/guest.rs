//! One guest: finding it, reading and changing its configuration, and stopping it.

use serde_json::Value;

use super::api::escaped;
use super::tasks::Task;
use super::{Proxmox, guest_of, path};
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::machine::proxmox::drives::{self, Settings};
use crate::plan::Guest;

/// The tasks that a run which was cut may have left at work on a guest.
const OURS: [&str; 7] = ["qmconfig", "qmigrate", "qmshutdown", "vzcreate", "vzdestroy", "vzshutdown", "move_volume"];

impl Proxmox<'_> {
    /// Its line in the cluster's list.
    pub(super) async fn entry(&self, id: &str) -> Result<Option<Value>> {
        let listed = self.api.list("/cluster/resources?type=vm").await?;
        Ok(listed.into_iter().find(|entry| guest_of(entry).id == id))
    }

    pub(super) async fn guest(&self, id: &str) -> Result<Option<Guest>> {
        Ok(self.entry(id).await?.as_ref().map(guest_of))
    }

    pub(super) async fn settings(&self, guest: &Guest) -> Result<Settings> {
        Ok(drives::settings(&self.api.get(&path(guest, "/config")).await?))
    }

    /// For a VM. It may copy a disk.
    pub(super) async fn configure(&self, guest: &Guest, form: &[(&str, &str)]) -> Result<()> {
        self.api.finish(&self.api.call("POST", &path(guest, "/config"), form).await?).await
    }

    /// How they ended shows in what they leave.
    pub(super) async fn await_tasks(&self, guest: &Guest) -> Result<()> {
        let active = format!("/nodes/{}/tasks?source=active&vmid={}", escaped(&guest.node), guest.id);
        for task in self.api.list(&active).await?.iter().filter(|task| OURS.iter().any(|kind| task["type"] == *kind)) {
            if let Err(error) = Task::new(&self.api, task["upid"].as_str().unwrap_or_default()).follow(&|_| {}).await {
                error.unless_interrupted()?;
            }
        }
        Ok(())
    }

    /// Cleanly if it will, for the sake of the disks that stay.
    pub(super) async fn shut_down(&self, guest: &Guest) -> Result<()> {
        self.await_tasks(guest).await?;
        if self.api.get(&path(guest, "/status/current")).await?["status"] == "stopped" {
            return Ok(());
        }
        self.api.task("POST", &path(guest, "/status/shutdown"), &[("timeout", "120"), ("forceStop", "1")]).await
    }

    /// What keeps a guest's disks from being exchanged. The protection of one that `is_blank` guards nothing.
    pub(super) async fn holds_on(
        &self,
        host: &str,
        guest: &Guest,
        now: &Settings,
        is_blank: bool,
    ) -> Result<Vec<Problem>> {
        let mut holds = Vec::new();
        if !is_blank && now.get("protection").is_some_and(|on| on == "1") {
            let hint = "if it is meant, switch off Protection under the guest's Options in Proxmox";
            holds.push(problem(format!("Proxmox's protection is on for {host}")).hint(hint));
        }
        if let Some(lock) = now.get("lock") {
            let tool = if guest.kind == "lxc" { "pct" } else { "qm" };
            holds.push(problem(format!("{host} is locked ({lock})")).hint(format!(
                "wait for its task in Proxmox; if there is none, as root on {}: {tool} unlock {}",
                guest.node, guest.id
            )));
        }
        if self.entry(&guest.id).await?.is_some_and(|entry| entry["hastate"].is_string()) {
            let hint = "take it out of HA in Proxmox first, and add it again afterwards";
            holds.push(problem(format!("{host} is in HA, which decides when and where it runs")).hint(hint));
        }
        Ok(holds)
    }
}
