//! Backups by `vzdump`, on Proxmox's own storages or a Proxmox Backup Server.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use serde_json::Value;

use super::api::escaped;
use super::tasks::Task;
use super::{Proxmox, restore};
use crate::error::{Error, Result, gather, problem};
use crate::event::Problem;
use crate::machine::backup::{Backup, Contents, Mark, Shelf};
use crate::machine::proxmox::cluster::{is_on, text};
use crate::machine::proxmox::{drives, privileges};
use crate::names;
use crate::plan::Guest;
use crate::plan::disks::Restore;
use crate::platform::Progress;
use crate::platform::backups::{Examined, Keeper};

const TOO_MANY_PROTECTED: &str = "protected backups per guest is limited";
const NEARLY_FULL: u64 = 1 << 30;

/// A storage that takes backups, as one node has it.
struct Place {
    storage: String,
    node: String,
    is_shared: bool,
}

impl Place {
    fn path(&self) -> String {
        format!("/nodes/{}/storage/{}/content", escaped(&self.node), escaped(&self.storage))
    }

    fn backup(&self, entry: &Value) -> Option<Backup> {
        let id = entry["volid"].as_str()?;
        let is_container = entry["subtype"] == "lxc" || id.contains("vzdump-lxc-") || id.contains(":backup/ct/");
        Some(Backup {
            id: id.into(),
            guest: text(&entry["vmid"]),
            kind: if is_container { "lxc" } else { "qemu" }.into(),
            node: self.node.clone(),
            is_shared: self.is_shared,
            taken: jiff::Timestamp::from_second(entry["ctime"].as_i64()?).ok()?,
            bytes: entry["size"].as_u64().unwrap_or_default(),
            notes: entry["notes"].as_str().unwrap_or_default().into(),
            is_protected: is_on(&entry["protected"]),
            is_damaged: entry["verification"]["state"] == "failed",
        })
    }
}

fn path_of(backup: &Backup) -> String {
    let storage = backup.id.split(':').next().unwrap_or_default();
    format!("/nodes/{}/storage/{}/content/{}", escaped(&backup.node), escaped(storage), escaped(&backup.id))
}

impl Proxmox<'_> {
    /// With `remove=0` it prunes nothing. Protected, it is neither pruned by a job nor counted among the backups
    /// that a job keeps, which would cost one of those its place.
    async fn dump(&self, guest: &Guest, storage: &str, mark: &Mark, progress: Progress<'_>) -> Result<()> {
        let notes = mark.to_string();
        let form = [
            ("vmid", &*guest.id),
            ("storage", storage),
            ("mode", "snapshot"),
            ("compress", "zstd"),
            ("remove", "0"),
            ("protected", "1"),
            ("notes-template", &notes),
        ];
        let task = self.api.begin("POST", &format!("/nodes/{}/vzdump", escaped(&guest.node)), &form).await?;
        Task::new(&self.api, &task).follow(progress).await
    }

    async fn protect(&self, backup: &Backup, is_on: bool) -> Result<()> {
        self.api.call("PUT", &path_of(backup), &[("protected", if is_on { "1" } else { "0" })]).await.map(drop)
    }

    /// Each shared storage once.
    async fn places(&self, gaps: &mut Vec<Problem>) -> Result<Vec<Place>> {
        let (mut places, mut inactive, mut down) = (Vec::<Place>::new(), BTreeMap::new(), Vec::new());
        for node in self.api.list("/nodes").await? {
            let name = node["node"].as_str().unwrap_or_default().to_string();
            if node["status"] != "online" {
                down.push(name);
                continue;
            }
            let listed = self.api.list(&format!("/nodes/{}/storage?content=backup&enabled=1", escaped(&name))).await?;
            for entry in listed {
                let storage = entry["storage"].as_str().unwrap_or_default().to_string();
                let is_shared = is_on(&entry["shared"]) || entry["type"] == "pbs";
                if !is_on(&entry["active"]) {
                    inactive.insert(storage, name.clone());
                } else if !places.iter().any(|place| place.is_shared && place.storage == storage) {
                    places.push(Place { storage, node: name.clone(), is_shared });
                }
            }
        }
        inactive.retain(|storage, _| !places.iter().any(|place| place.is_shared && place.storage == *storage));
        let is_listed =
            |name: &String| inactive.contains_key(name) || places.iter().any(|place| place.storage == *name);
        match &self.backup_storage {
            Some(storage) if !is_listed(storage) => gaps.push(
                problem(format!("the token sees no storage {storage} that takes backups"))
                    .hint(format!("check backup.storage, and grant Datastore.AllocateSpace on /storage/{storage}")),
            ),
            None if !self.held("/storage").await?.contains_key("Datastore.AllocateSpace") => gaps.push(
                problem("the token may not see every storage")
                    .hint("name the one that holds the backups in backup.storage"),
            ),
            _ => {}
        }
        let asleep = |(storage, node)| problem(format!("the storage {storage} is not active on {node}"));
        gaps.extend(inactive.into_iter().map(asleep));
        gaps.extend(down.iter().map(|node| problem(format!("the node {node} is down, with its own storages"))));
        Ok(places)
    }

    async fn backups_at(&self, place: &Place, query: &str) -> Result<Vec<Backup>> {
        let listed = self.api.list(&format!("{}?content=backup{query}", place.path())).await?;
        Ok(listed.iter().filter_map(|entry| place.backup(entry)).collect())
    }

    /// A storage that runs full may show as no more than a broken pipe.
    async fn with_room(&self, place: &Place, mut error: Error) -> Error {
        let listed = self.api.list(&format!("/nodes/{}/storage", escaped(&place.node))).await.unwrap_or_default();
        let free =
            listed.iter().find(|entry| entry["storage"] == *place.storage).and_then(|entry| entry["avail"].as_u64());
        if let Some((failed, free)) = error.problems.last_mut().zip(free) {
            failed.details.push(format!("{} has {} free", place.storage, names::size(free)));
            if free < NEARLY_FULL {
                failed.hint = Some("that storage is full; make room there, and run this again".into());
            }
        }
        error
    }

    /// Proxmox leaves out of a list, in silence, each backup that the token could not restore.
    async fn blindness(&self, places: &[Place], ids: &BTreeSet<String>, seen: &[Backup]) -> Result<Vec<Problem>> {
        let blind = |lacking: Problem| Problem {
            message: format!("the token can't see backups: {}", lacking.message.replacen("the token", "it", 1)),
            ..lacking
        };
        let (mut gaps, mut goes_by_guest) = (Vec::new(), false);
        for storage in places.iter().map(|place| &place.storage).collect::<BTreeSet<_>>() {
            let path = format!("/storage/{storage}");
            match self.held(&path).await? {
                held if held.contains_key("Datastore.Allocate") => {}
                held if held.contains_key("Datastore.AllocateSpace") => goes_by_guest = true,
                _ => gaps.push(blind(privileges::lacking(&path, ["Datastore.AllocateSpace"]))),
            }
        }
        let mut hidden = Vec::new();
        for id in ids.iter().filter(|id| goes_by_guest && seen.iter().all(|backup| backup.guest != **id)) {
            if !self.held(&format!("/vms/{id}")).await?.contains_key("VM.Backup") {
                hidden.push(id);
            }
        }
        if !hidden.is_empty() || (goes_by_guest && ids.is_empty()) {
            let path = match self.held("/vms").await?.get("VM.Backup") {
                Some(true) => hidden.first().map(|_| format!("/vms/{}", names::list(&hidden))),
                _ => Some("/vms".into()),
            };
            gaps.extend(path.map(|path| blind(privileges::lacking(&path, ["VM.Backup"]))));
        }
        Ok(gaps)
    }
}

#[async_trait::async_trait(?Send)]
impl Keeper for Proxmox<'_> {
    async fn shelf(&self, ids: &BTreeSet<String>) -> Result<Shelf> {
        let (mut backups, mut gaps) = (Vec::new(), Vec::new());
        let places = self.places(&mut gaps).await?;
        for (place, listed) in places.iter().zip(join_all(places.iter().map(|place| self.backups_at(place, ""))).await)
        {
            match listed {
                Ok(listed) => backups.extend(listed),
                Err(error) => {
                    let unread = problem(format!("the storage {} can't be read on {}", place.storage, place.node));
                    gaps.push(unread.at(error.unless_interrupted()?.words()));
                }
            }
        }
        // It is the likeliest cause, and some views show only the first.
        gaps.splice(0..0, self.blindness(&places, ids, &backups).await?);
        Ok(Shelf::new(backups, gaps))
    }

    async fn contents(&self, backup: &Backup) -> Result<Contents> {
        let path = format!("/nodes/{}/vzdump/extractconfig?volume={}", escaped(&backup.node), escaped(&backup.id));
        let settings = drives::parse(self.api.get(&path).await?.as_str().unwrap_or_default());
        let held = drives::all(&settings).filter(|drive| drive.is_backed_up());
        let slots = held.map(|drive| drive.slot.into()).collect();
        Ok(Contents { name: drives::name(&settings).cloned(), slots, lacks_system: false })
    }

    async fn left_out(&self, guest: &Guest) -> Result<Vec<String>> {
        let settings = self.settings(guest).await?;
        Ok(drives::all(&settings).filter(|drive| !drive.is_backed_up()).map(|drive| drive.slot.into()).collect())
    }

    /// A node runs one `vzdump` at a time.
    fn lane<'g>(&self, guest: &'g Guest) -> &'g str {
        &guest.node
    }

    async fn take(&self, guest: &Guest, storage: &str, mark: &Mark, progress: Progress<'_>) -> Result<Backup> {
        let place = Place { storage: storage.into(), node: guest.node.clone(), is_shared: false };
        let listed = async || self.backups_at(&place, &format!("&vmid={}", guest.id)).await;
        let mut dumped = self.dump(guest, storage, mark, progress).await;
        if dumped.as_ref().is_err_and(|error| error.mentions(TOO_MANY_PROTECTED)) {
            let can_yield = |old: &Backup| old.is_protected && old.may_go_unprotected(jiff::Timestamp::now());
            if let Some(oldest) = listed().await?.into_iter().filter(can_yield).min_by_key(|old| old.taken) {
                self.protect(&oldest, false).await?;
                let open = problem(format!("{} gives its protection to the new backup, and may be pruned", oldest.id));
                self.api.runner.reporter.warn(open.at(format!("{storage} protects only so many backups of a guest")));
                dumped = self.dump(guest, storage, mark, progress).await;
            }
        }
        if let Err(error) = dumped {
            return Err(self.with_room(&place, error.unless_interrupted()?).await);
        }
        let taken = listed().await?.into_iter().filter(|backup| backup.mark().as_ref() == Some(mark));
        let unlisted = || problem(format!("the backup's task ended well, but {storage} doesn't list it")).into();
        taken.max_by_key(|backup| backup.taken).ok_or_else(unlisted)
    }

    async fn delete(&self, backup: &Backup) -> Result<()> {
        self.protect(backup, false).await?;
        let Err(error) = self.api.task("DELETE", &path_of(backup), &[]).await else { return Ok(()) };
        gather([Err(error), self.protect(backup, backup.is_protected).await]).map(drop)
    }

    async fn examine(&self, restore: &Restore, contents: &Contents) -> Result<Examined> {
        restore::examine(self, restore, contents).await
    }

    async fn make_way(&self, restore: &Restore, guest: &Guest) -> Result<()> {
        restore::make_way(self, restore, guest).await
    }

    async fn begin_restore(&self, restore: &Restore, guest: &Guest, _: Progress<'_>) -> Result<Option<String>> {
        restore::begin(self, restore, guest).await.map(Some)
    }

    async fn follow(&self, task: &str, progress: Progress<'_>) -> Result<()> {
        Task::new(&self.api, task).follow(progress).await
    }

    async fn attach_kept(&self, restore: &Restore, guest: &Guest) -> Result<()> {
        restore::attach_kept(self, restore, guest).await
    }
}
