//! The sandbox's backups lie outside Podman and outside the lab, so that they outlive both.
//!
//! ```text
//! ~/.local/share/baobab/backups/STORAGE/HOST-TIME/
//!     backup.json   whose it is
//!     root.tar      the container's files, unless that had vanished
//!     SLOT.tar      each data disk's
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Sandbox, container, own_image};
use crate::error::{Result, problem};
use crate::event::Verdict;
use crate::machine::backup::{Backup, Contents, Mark, Shelf};
use crate::plan::Guest;
use crate::plan::disks::{Restore, There};
use crate::platform::Progress;
use crate::platform::backups::{Examined, Keeper};
use crate::{files, names, store};

const RECORD: &str = "backup.json";
const ROOT: &str = "root";
const TAR: [&str; 5] = ["tar", "--numeric-owner", "--acls", "--xattrs", "--xattrs-include=*"];

#[derive(Serialize, Deserialize)]
struct Record {
    container: String,
    notes: String,
    taken: Timestamp,
    /// The size of each archive, by its slot or `root`.
    parts: BTreeMap<String, u64>,
}

fn home() -> Result<PathBuf> {
    let data = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let data = data.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    Ok(data.ok_or_else(|| problem("there is no home folder for the sandbox's backups"))?.join("baobab/backups"))
}

/// An id is `STORAGE:FOLDER`.
fn folder_of(backup: &Backup) -> Result<PathBuf> {
    Ok(home()?.join(backup.id.replacen(':', "/", 1)))
}

fn archive(folder: &Path, part: &str) -> String {
    folder.join(format!("{part}.tar")).display().to_string()
}

fn size_of(file: impl AsRef<Path>) -> u64 {
    file.as_ref().metadata().map_or(0, |found| found.len())
}

fn record_in(folder: &Path) -> Result<Record> {
    store::load(&folder.join(RECORD))?.ok_or_else(|| problem(format!("{} has no {RECORD}", folder.display())).into())
}

fn backup_in(folder: &Path) -> Result<Backup> {
    let Record { container, notes, taken, parts } = record_in(folder)?;
    Ok(Backup {
        id: format!("{}:{}", folder.parent().map_or("", files::name_of), files::name_of(folder)),
        guest: container,
        kind: "container".into(),
        node: "podman".into(),
        is_shared: true,
        is_protected: false,
        taken,
        bytes: parts.values().sum(),
        notes,
        is_damaged: parts.iter().any(|(part, size)| size_of(archive(folder, part)) != *size),
    })
}

/// The folders within, but for those that are still being written or removed.
fn whole_ones(folder: &Path) -> Vec<PathBuf> {
    files::entries(folder).into_iter().filter(|path| path.is_dir() && !files::name_of(path).starts_with('.')).collect()
}

impl Sandbox<'_> {
    /// Gives the parts.
    async fn write_archives(&self, guest: &Guest, folder: &Path) -> Result<Vec<String>> {
        let mut parts = Vec::new();
        if !guest.is_only_disks() {
            self.lasting(&self.command(&["export", "--output", &archive(folder, ROOT), &guest.id]), "podman export")
                .await?;
            parts.push(ROOT.into());
        }
        for (slot, disk) in self.volumes(guest).await?.disks {
            let create =
                ["--create", "--sparse", "--file", &archive(folder, &slot), "--directory", &disk.mountpoint, "."];
            self.lasting(&self.as_owner(&[&TAR[..], &create].concat()), "copying a data disk").await?;
            parts.push(slot);
        }
        Ok(parts)
    }

    /// Paused, so that its files and disks are of one moment. Not every kind of cgroups allows that.
    async fn write_paused(&self, guest: &Guest, folder: &Path, was_cut: bool) -> Result<Vec<String>> {
        let is_paused = match guest.runs() {
            true => self.podman(&["pause", &guest.id]).await.is_ok(),
            false => was_cut && guest.power == "paused",
        };
        let written = self.write_archives(guest, folder).await;
        if is_paused {
            self.podman(&["unpause", &guest.id]).await?;
        }
        written
    }

    async fn write_backup(&self, guest: &Guest, mark: &Mark, unfinished: &Path, progress: Progress<'_>) -> Result<()> {
        let was_cut = unfinished.exists();
        files::remove(unfinished)?;
        fs_err::create_dir_all(unfinished)?;
        fs_err::set_permissions(unfinished, std::fs::Permissions::from_mode(0o700))?;
        let watch = async {
            loop {
                tokio::time::sleep(Duration::from_secs(5)).await;
                progress(&names::size(files::entries(unfinished).iter().map(size_of).sum()));
            }
        };
        let taken = Timestamp::now();
        let written = tokio::select! {
            written = self.write_paused(guest, unfinished, was_cut) => written?,
            never = watch => never,
        };
        let mut parts = BTreeMap::new();
        for part in written {
            let file = fs_err::File::open(archive(unfinished, &part))?;
            file.sync_all()?;
            parts.insert(part, file.metadata()?.len());
        }
        store::save(
            &unfinished.join(RECORD),
            &Record { container: guest.id.clone(), notes: mark.to_string(), taken, parts },
        )
    }
}

#[async_trait::async_trait(?Send)]
impl Keeper for Sandbox<'_> {
    async fn shelf(&self, _: &BTreeSet<String>) -> Result<Shelf> {
        let (mut backups, mut gaps) = (Vec::new(), Vec::new());
        for folder in whole_ones(&home()?).iter().flat_map(|storage| whole_ones(storage)) {
            match backup_in(&folder) {
                Ok(backup) => backups.push(backup),
                Err(error) => gaps.push(problem(format!("{} can't be read", folder.display())).at(error.to_string())),
            }
        }
        Ok(Shelf::new(backups, gaps))
    }

    async fn contents(&self, backup: &Backup) -> Result<Contents> {
        let mut slots: BTreeSet<String> = record_in(&folder_of(backup)?)?.parts.into_keys().collect();
        Ok(Contents { name: None, lacks_system: !slots.remove(ROOT), slots })
    }

    async fn left_out(&self, _: &Guest) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn remains(&self, id: &str) -> Result<Option<Guest>> {
        let guest = container(id, Guest::MISSING);
        Ok(if self.volumes(&guest).await?.disks.is_empty() { None } else { Some(guest) })
    }

    fn lane<'g>(&self, guest: &'g Guest) -> &'g str {
        &guest.id
    }

    /// It gets its name last, so one that was cut is never taken for a backup.
    async fn take(&self, guest: &Guest, storage: &str, mark: &Mark, progress: Progress<'_>) -> Result<Backup> {
        let storage = home()?.join(storage);
        let unfinished = storage.join(format!(".{}", guest.id));
        if let Err(error) = self.write_backup(guest, mark, &unfinished, progress).await {
            files::remove(&unfinished).ok();
            return Err(error);
        }
        let (host, mut time) = (names::group_name(&mark.host), Timestamp::now());
        let host = if names::is_word(&mark.host) { &mark.host } else { &host };
        let folder = |time: Timestamp| storage.join(format!("{host}-{}", time.strftime("%Y%m%d-%H%M%S")));
        while folder(time).exists() {
            time += Duration::from_secs(1);
        }
        fs_err::rename(&unfinished, folder(time))?;
        fs_err::File::open(&storage)?.sync_all()?;
        backup_in(&folder(time))
    }

    async fn delete(&self, backup: &Backup) -> Result<()> {
        let folder = folder_of(backup)?;
        let going = folder.with_file_name(format!(".{}", backup.guest));
        files::remove(&going)?;
        fs_err::rename(folder, &going)?;
        files::remove(&going)
    }

    async fn examine(&self, restore: &Restore, contents: &Contents) -> Result<Examined> {
        let (host, mut examined) = (&restore.host, Examined::default());
        for slot in contents.slots.iter().filter(|slot| !restore.slots.contains(*slot)) {
            let extra =
                problem(format!("that backup holds {slot}, which the entry of {host} lacks, so it is not restored"));
            examined.findings.push((Verdict::Warning, extra.hint("to have it, first put it back in the entry")));
        }
        let disks = self.volumes(&restore.guest).await?.disks.into_keys();
        let staying = disks.filter(|slot| {
            restore.there != There::Nothing && restore.slots.contains(slot) && !contents.slots.contains(slot)
        });
        examined.kept = staying.map(|slot| (slot, String::new())).collect();
        Ok(examined)
    }

    async fn make_way(&self, _: &Restore, guest: &Guest) -> Result<()> {
        self.stop(&guest.id).await
    }

    async fn begin_restore(&self, restore: &Restore, guest: &Guest, progress: Progress<'_>) -> Result<Option<String>> {
        let (folder, image) = (folder_of(&restore.backup)?, own_image(guest));
        let parts = record_in(&folder)?.parts;
        if !restore.lacks_system {
            progress("its system");
            self.lasting(&self.command(&["import", "--quiet", &archive(&folder, ROOT), &image]), "podman import")
                .await?;
        }
        let disks = self.volumes(guest).await?.disks;
        for slot in parts.keys().filter(|slot| restore.slots.contains(*slot)) {
            let Some(disk) = disks.get(slot) else {
                let unmounted = problem(format!("{slot} of {} has no mount, so it is not restored", restore.host));
                self.runner.reporter.warn(unmounted.hint("give it one, and restore from that backup again"));
                continue;
            };
            progress(slot);
            self.lasting(&self.as_owner(&disk.emptying()), "emptying a data disk").await?;
            let extract =
                ["--extract", "--same-permissions", "--file", &archive(&folder, slot), "--directory", &disk.mountpoint];
            self.lasting(&self.as_owner(&[&TAR[..], &extract].concat()), "filling a data disk").await?;
        }
        match restore.lacks_system {
            true => drop(self.podman(&["start", &guest.id]).await?),
            false => self.remake(guest, self.made_with(guest).await?, &image).await?,
        }
        Ok(None)
    }
}
