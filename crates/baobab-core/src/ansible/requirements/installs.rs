//! Where installs are kept.
//!
//! ```text
//! .baobab/galaxy/DIGEST/          an install, named by its content; it never changes
//! .baobab/galaxy/installed.json   by environment: its install, and what that was made from
//! .baobab/envs/ENV/galaxy         a link to it, for plain Ansible
//! ```
//!
//! An install is made in a draft, and renamed when it is whole. One run at a time may add, choose or remove one.
//! A run holds a shared lock on the install that it uses, which keeps the others from removing it.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::paths::{COLLECTIONS, ROLES};
use crate::config::Environment;
use crate::error::{Result, problem};
use crate::process::Runner;
use crate::{files, store};

/// What differs between two copies of the same thing: the last holds the time of a role's install.
const NO_CONTENT: [&str; 4] = [".git", ".baobab", "__pycache__", ".galaxy_install_info"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    environments: BTreeMap<String, Choice>,
}

#[derive(Serialize, Deserialize)]
struct Choice {
    made_from: String,
    install: String,
}

pub struct Install {
    pub folder: PathBuf,
    _in_use: File,
}

pub struct Installs<'a> {
    env: &'a Environment,
    root: PathBuf,
}

/// The right to change the installs.
pub struct Turn<'a> {
    installs: &'a Installs<'a>,
    _lock: File,
}

impl<'a> Installs<'a> {
    pub fn of(env: &'a Environment) -> Self {
        Self { env, root: store::root(&env.lab).join("galaxy") }
    }

    fn record_file(&self) -> PathBuf {
        self.root.join("installed.json")
    }

    fn record(&self) -> Result<Record> {
        Ok(store::load(&self.record_file())?.unwrap_or_default())
    }

    fn link(&self) -> PathBuf {
        store::env_dir(&self.env.lab, &self.env.name).join("galaxy")
    }

    fn hold(&self, name: &str) -> Option<Install> {
        let folder = self.root.join(name);
        let in_use = File::open(&folder).ok()?;
        // It may have been removed between the two.
        (in_use.try_lock_shared().is_ok() && folder.is_dir()).then_some(Install { folder, _in_use: in_use })
    }

    pub fn last_good(&self) -> Result<Option<Install>> {
        Ok(self.record()?.environments.get(&*self.env.name).and_then(|choice| self.hold(&choice.install)))
    }

    /// This environment's, if it was made from `listed` and nothing is left to do.
    pub fn own(&self, listed: &str) -> Result<Option<Install>> {
        let choice = self.record()?.environments.remove(&*self.env.name).filter(|choice| choice.made_from == listed);
        let is_linked = |choice: &Choice| self.link().read_link().is_ok_and(|to| to.ends_with(&choice.install));
        Ok(choice.filter(is_linked).and_then(|choice| self.hold(&choice.install)))
    }

    /// Any environment's, so that those with the same files get the same versions.
    pub fn made_from(&self, listed: &str) -> Result<Option<Install>> {
        let choices = self.record()?.environments.into_values();
        Ok(choices.filter(|choice| choice.made_from == listed).find_map(|choice| self.hold(&choice.install)))
    }

    /// The name of the install that one of `paths` leads into.
    pub fn among(&self, paths: &[PathBuf]) -> Option<String> {
        let root = self.root.canonicalize().ok()?;
        let mut real = paths.iter().filter_map(|path| path.canonicalize().ok());
        real.find_map(|path| Some(path.strip_prefix(&root).ok()?.iter().next()?.to_string_lossy().into()))
    }

    pub async fn turn(&self, runner: &Runner<'_>) -> Result<Turn<'_>> {
        fs_err::create_dir_all(&self.root)?;
        let lock = store::lock::open(&self.root.join("lock"))?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Turn { installs: self, _lock: lock }),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) => {
                    runner.reporter.note(problem("waiting for another run, which installs roles and collections"));
                    runner.pause(Duration::from_millis(100)).await?;
                }
            }
        }
    }

    /// For an environment that lists nothing.
    pub async fn let_go(&self, runner: &Runner<'_>) -> Result<()> {
        if self.record()?.environments.contains_key(&*self.env.name) {
            self.turn(runner).await?.choose(None)?;
        }
        Ok(())
    }
}

impl Turn<'_> {
    pub fn draft(&self) -> Result<TempDir> {
        let draft = tempfile::Builder::new().prefix("draft.").tempdir_in(&self.installs.root)?;
        fs_err::create_dir(draft.path().join(ROLES.folder))?;
        fs_err::create_dir(draft.path().join(COLLECTIONS.folder))?;
        Ok(draft)
    }

    pub fn keep(&self, draft: TempDir) -> Result<Install> {
        let name = digest_of_tree(draft.path())?;
        let folder = self.installs.root.join(&name);
        // An install under that name which somebody has edited is not the same.
        if !folder.exists() || digest_of_tree(&folder)? != name {
            // After a power cut, the name must not stand for files that were never written.
            nix::unistd::syncfs(File::open(draft.path())?).map_err(std::io::Error::from)?;
            files::remove(&folder)?;
            fs_err::rename(draft.path(), &folder)?;
        }
        self.installs.hold(&name).ok_or_else(|| problem(format!("can't lock {}", folder.display())).into())
    }

    /// Makes an install the environment's, with the digest of what it was made from.
    pub fn choose(&self, chosen: Option<(&str, &Install)>) -> Result<()> {
        let (installs, env) = (self.installs, self.installs.env);
        let (mut record, link, known) = (installs.record()?, installs.link(), env.lab.names());
        record.environments.retain(|name, _| *name != *env.name && known.contains(name.as_str()));
        files::remove(&link)?;
        if let Some((made_from, install)) = chosen {
            let name = files::name_of(&install.folder);
            fs_err::os::unix::fs::symlink(Path::new("../../galaxy").join(name), &link)?;
            record
                .environments
                .insert(env.name.to_string(), Choice { made_from: made_from.into(), install: name.into() });
        }
        store::save(&installs.record_file(), &record)?;
        self.sweep(&record);
        Ok(())
    }

    /// Removes drafts, and installs that nobody has chosen or uses. What resists is left for the next time: the
    /// ansible-galaxy of a killed run may still be writing to its draft.
    fn sweep(&self, record: &Record) {
        for folder in files::entries(&self.installs.root).into_iter().filter(|entry| entry.is_dir()) {
            let is_chosen = record.environments.values().any(|choice| choice.install == files::name_of(&folder));
            if let Ok(in_use) = File::open(&folder)
                && !is_chosen
                && in_use.try_lock().is_ok()
            {
                std::fs::remove_dir_all(folder).ok();
            }
        }
    }
}

/// Of a file or a folder: names, modes, contents and where links lead.
pub fn digest_of_tree(top: &Path) -> Result<String> {
    let top = fs_err::canonicalize(top)?;
    let mut walk = ignore::WalkBuilder::new(&top);
    walk.standard_filters(false).filter_entry(|entry| !NO_CONTENT.contains(&files::name_of(entry.path())));
    let mut found = BTreeMap::new();
    for entry in walk.build() {
        let path = entry.map_err(|error| problem(error.to_string()))?.into_path();
        let about = fs_err::symlink_metadata(&path)?;
        let content = if about.is_symlink() {
            fs_err::read_link(&path)?.display().to_string()
        } else if about.is_file() {
            format!("{:o} {}", about.permissions().mode(), files::digest(fs_err::read(&path)?))
        } else {
            continue;
        };
        found.insert(files::relative(&path, &top), content);
    }
    Ok(files::digest_of(&found))
}
