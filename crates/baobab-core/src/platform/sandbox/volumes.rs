//! Data disks in snapshots. A commit leaves volumes out, so each is copied to a volume of the snapshot's own.
//!
//! The sandbox's `disks.sh` gives the names: a disk is `CONTAINER_SLOT`, and its copy `CONTAINER_SLOT_SNAPSHOT`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Sandbox;
use crate::error::Result;
use crate::plan::Guest;

const HOST_LABEL: &str = "baobab.sandbox.host";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Volume {
    name: String,
    pub mountpoint: String,
    labels: BTreeMap<String, String>,
}

impl Volume {
    /// In place, since Podman would give a new volume's root another owner at its first use.
    pub fn emptying(&self) -> [&str; 6] {
        ["find", &self.mountpoint, "-xdev", "-mindepth", "1", "-delete"]
    }
}

#[derive(Default)]
pub struct Volumes {
    /// By slot.
    pub disks: BTreeMap<String, Volume>,
    /// By snapshot and slot.
    copies: BTreeMap<String, BTreeMap<String, Volume>>,
}

impl Sandbox<'_> {
    pub(super) async fn volumes(&self, guest: &Guest) -> Result<Volumes> {
        let filter = format!("--filter=label={HOST_LABEL}={}", guest.id);
        let mut found = Volumes::default();
        for listed in self.listing(&["volume", "ls", "--format=json", &filter]).await? {
            let volume: Volume = serde_json::from_value(listed)?;
            let Some(rest) = volume.name.strip_prefix(&format!("{}_", guest.id)).map(String::from) else { continue };
            match rest.split_once('_') {
                Some((slot, snapshot)) => found.copies.entry(snapshot.into()).or_default().insert(slot.into(), volume),
                None => found.disks.insert(rest, volume),
            };
        }
        Ok(found)
    }

    pub(super) async fn copy_disks(&self, guest: &Guest, snapshot: &str) -> Result<()> {
        // A snapshot that was cut may have left some.
        self.remove_copies(guest, snapshot).await?;
        for disk in self.volumes(guest).await?.disks.values() {
            let name = format!("{}_{snapshot}", disk.name);
            let labels: Vec<String> = disk.labels.iter().map(|(key, value)| format!("--label={key}={value}")).collect();
            let mut create = vec!["volume", "create", &name];
            create.extend(labels.iter().map(String::as_str));
            self.podman(&create).await?;
            let folder = self.podman(&["volume", "inspect", "--format={{.Mountpoint}}", &name]).await?;
            self.copy(&disk.mountpoint, folder.trim_end()).await?;
        }
        Ok(())
    }

    pub(super) async fn remove_copies(&self, guest: &Guest, snapshot: &str) -> Result<()> {
        for copy in self.volumes(guest).await?.copies.remove(snapshot).unwrap_or_default().values() {
            self.podman(&["volume", "rm", &copy.name]).await?;
        }
        Ok(())
    }

    /// Stops the container. A disk that is younger than the snapshot stays as it is.
    pub(super) async fn restore_disks(&self, guest: &Guest, snapshot: &str) -> Result<()> {
        let Volumes { disks, mut copies } = self.volumes(guest).await?;
        let copies = copies.remove(snapshot).unwrap_or_default();
        if copies.is_empty() {
            return Ok(());
        }
        self.stop(&guest.id).await?;
        for (slot, copy) in &copies {
            let Some(disk) = disks.get(slot) else { continue };
            self.change(&disk.emptying()).await?;
            self.copy(&copy.mountpoint, &disk.mountpoint).await?;
        }
        Ok(())
    }

    async fn copy(&self, from: &str, to: &str) -> Result<()> {
        self.change(&["cp", "--archive", "--reflink=auto", "--no-target-directory", from, to]).await
    }

    async fn change(&self, words: &[&str]) -> Result<()> {
        self.runner.uninterruptible().capture(&self.as_owner(words)).await?.or_fail("copying a data disk").map(drop)
    }
}
