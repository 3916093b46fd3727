//! Backups and restores, on any platform.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::event::{Problem, Verdict};
use crate::machine::backup::{Backup, Contents, Holder, Mark, Shelf, Tie};
use crate::plan::backups::{DeleteBackups, TakeBackups};
use crate::plan::disks::Restore;
use crate::plan::{Guest, Permit};

/// Hears how far a long step has got.
pub type Progress<'p> = &'p dyn Fn(&str);

/// What the platform says of a restore before it begins.
#[derive(Default)]
pub struct Examined {
    /// One that has failed stands in its way.
    pub findings: Vec<(Verdict, Problem)>,
    /// A VM's disks that the backup doesn't hold, by slot.
    pub kept: BTreeMap<String, String>,
    /// The guest in its place has no disk, as after a restore that failed.
    pub is_hollow: bool,
}

/// Only [`Backups`] can reach it, which wants a permit where data can go.
#[async_trait::async_trait(?Send)]
pub(super) trait Keeper {
    async fn shelf(&self, ids: &BTreeSet<String>) -> Result<Shelf>;

    async fn contents(&self, backup: &Backup) -> Result<Contents>;

    async fn left_out(&self, guest: &Guest) -> Result<Vec<String>>;

    async fn remains(&self, _id: &str) -> Result<Option<Guest>> {
        Ok(None)
    }

    fn lane<'g>(&self, guest: &'g Guest) -> &'g str;

    async fn take(&self, guest: &Guest, storage: &str, mark: &Mark, progress: Progress<'_>) -> Result<Backup>;

    async fn delete(&self, backup: &Backup) -> Result<()>;

    async fn examine(&self, restore: &Restore, contents: &Contents) -> Result<Examined>;

    async fn make_way(&self, restore: &Restore, guest: &Guest) -> Result<()>;

    async fn begin_restore(&self, restore: &Restore, guest: &Guest, progress: Progress<'_>) -> Result<Option<String>>;

    async fn follow(&self, _task: &str, _: Progress<'_>) -> Result<()> {
        Ok(())
    }

    async fn attach_kept(&self, _: &Restore, _: &Guest) -> Result<()> {
        Ok(())
    }
}

pub struct Backups<'p>(pub(super) &'p dyn Keeper);

impl Backups<'_> {
    /// `ids` are the guests for which it matters that none of their backups is hidden.
    pub async fn shelf(&self, ids: &BTreeSet<String>) -> Result<Shelf> {
        self.0.shelf(ids).await
    }

    pub async fn contents(&self, backup: &Backup) -> Result<Contents> {
        self.0.contents(backup).await
    }

    /// A host's backups, the newest first.
    pub async fn all_of<'s>(&self, shelf: &'s Shelf, holder: &Holder) -> Result<Vec<&'s Backup>> {
        let mut own = Vec::new();
        for (backup, tie) in shelf.candidates(holder) {
            if self.is_own(backup, tie, holder).await? {
                own.push(backup);
            }
        }
        Ok(own)
    }

    /// The newest of those that `counts` lets through. One that has failed its verification is no backup.
    pub async fn newest<'s>(
        &self,
        shelf: &'s Shelf,
        holder: &Holder,
        counts: impl Fn(&Backup) -> bool,
    ) -> Result<Option<&'s Backup>> {
        for (backup, tie) in shelf.candidates(holder) {
            if !backup.is_damaged && counts(backup) && self.is_own(backup, tie, holder).await? {
                return Ok(Some(backup));
            }
        }
        Ok(None)
    }

    pub async fn belongs(&self, shelf: &Shelf, holder: &Holder, id: &str) -> Result<bool> {
        match shelf.candidates(holder).into_iter().find(|(backup, _)| backup.id == id) {
            Some((backup, tie)) => self.is_own(backup, tie, holder).await,
            None => Ok(false),
        }
    }

    async fn is_own(&self, backup: &Backup, tie: Tie, holder: &Holder) -> Result<bool> {
        Ok(tie == Tie::Own || self.contents(backup).await?.name.is_some_and(|name| holder.goes_by(&name)))
    }

    /// The slots of a guest's disks that a backup would not hold.
    pub async fn left_out(&self, guest: &Guest) -> Result<Vec<String>> {
        self.0.left_out(guest).await
    }

    /// What can still be backed up of a guest that is gone.
    pub async fn remains(&self, id: &str) -> Result<Option<Guest>> {
        self.0.remains(id).await
    }

    /// Guests of one lane are backed up in turn.
    pub fn lane<'g>(&self, guest: &'g Guest) -> &'g str {
        self.0.lane(guest)
    }

    pub async fn take(&self, permit: &Permit<'_, TakeBackups>, name: &str, progress: Progress<'_>) -> Result<Backup> {
        let (guest, mark) = &permit.guests[name];
        self.0.take(guest, &permit.storage, mark, progress).await
    }

    pub async fn delete(&self, permit: &Permit<'_, DeleteBackups>, index: usize) -> Result<()> {
        self.0.delete(&permit.backups[index]).await
    }

    pub async fn examine(&self, restore: &Restore, contents: &Contents) -> Result<Examined> {
        self.0.examine(restore, contents).await
    }

    /// Stops what is there. `guest` is the permit's, with the id that an apply has given it.
    pub async fn make_way(&self, permit: &Permit<'_, Restore>, guest: &Guest) -> Result<()> {
        self.0.make_way(permit, guest).await
    }

    /// Gives the task in which it goes on, with or without baobab. With none, it is done.
    pub async fn begin_restore(
        &self,
        permit: &Permit<'_, Restore>,
        guest: &Guest,
        progress: Progress<'_>,
    ) -> Result<Option<String>> {
        self.0.begin_restore(permit, guest, progress).await
    }

    pub async fn follow(&self, task: &str, progress: Progress<'_>) -> Result<()> {
        self.0.follow(task, progress).await
    }

    pub async fn attach_kept(&self, permit: &Permit<'_, Restore>, guest: &Guest) -> Result<()> {
        self.0.attach_kept(permit, guest).await
    }
}
