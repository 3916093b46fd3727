//! `.baobab/`: what baobab remembers on this machine. Losing it is safe; nothing here is the only copy.
//!
//! ```text
//! owners.json              who owns each state; `baobab.owners.yml` is the copy that is committed
//! runs/ID/                 run.json and the tools' logs
//! plugin-cache/            Terraform's providers
//! roots/                   which stack is writing to a server from each root
//! replaced/                what `bundle restore` has written over
//! galaxy/                  roles and collections; envs/ENV/galaxy leads to an environment's
//! rehearsals/ENV/          what rehearsals keep, in the place of envs/ENV
//! envs/ENV/lock            who is at work
//! envs/ENV/journal.json    what is still owed to each host
//! envs/ENV/known_hosts/    one pinned key a host
//! envs/ENV/stacks/STACK/   Terraform's data folder, the backend last used, copies of the state
//! envs/ENV/surveys/        Ansible's cached answers
//! envs/ENV/scratch/        plans and spools of the run at work
//! ```

pub mod journal;
pub mod lock;
pub mod owed;
pub mod owners;
pub mod rehearsals;
pub mod runs;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Environment, Lab};
use crate::error::{Result, problem};
use crate::files;

/// The version of every JSON file in the store.
const VERSION: u64 = 1;

pub fn root(lab: &Lab) -> PathBuf {
    lab.root.join(".baobab")
}

pub fn env_dir(lab: &Lab, env: &str) -> PathBuf {
    root(lab).join("envs").join(env)
}

/// Where a run keeps its lock, pins and surveys. A rehearsal has its own of each.
pub fn home(env: &Environment) -> PathBuf {
    env.rehearsal_home.clone().unwrap_or_else(|| env_dir(&env.lab, &env.name))
}

pub fn journal_file(lab: &Lab, env: &str) -> PathBuf {
    env_dir(lab, env).join("journal.json")
}

/// Makes the store, private and ignored by git, and gives the environment's folder in it.
pub fn open(lab: &Lab, env: &str) -> Result<PathBuf> {
    let root = root(lab);
    fs_err::create_dir_all(&root)?;
    fs_err::set_permissions(&root, std::fs::Permissions::from_mode(0o700))?;
    if !root.join(".gitignore").metadata().is_ok_and(|found| found.len() > 0) {
        fs_err::write(root.join(".gitignore"), "*\n")?;
    }
    fs_err::create_dir_all(env_dir(lab, env).join("known_hosts"))?;
    Ok(env_dir(lab, env))
}

pub fn save(path: &Path, content: &impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u64,
        #[serde(flatten)]
        content: T,
    }
    files::write_private(path, serde_json::to_vec(&Versioned { version: VERSION, content })?)
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        #[serde(default)]
        version: Value,
    }
    let Some(text) = files::read_text(path)? else { return Ok(None) };
    let damaged = |error: serde_json::Error| {
        problem(format!("{} is damaged: {error}", path.display())).hint("remove the file; baobab can do without it")
    };
    let Versioned { version } = serde_json::from_str(&text).map_err(damaged)?;
    if version.as_u64().is_some_and(|version| version > VERSION) {
        return Err(problem(format!("{} was written by a newer baobab", path.display())).hint("upgrade baobab").into());
    }
    Ok(Some(serde_json::from_str(&text).map_err(damaged)?))
}

/// Removes all but the `keep` most recently written files of a folder.
pub fn prune(folder: &Path, keep: usize) -> Result<()> {
    let mut found = files::entries(folder);
    found.sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().and_then(|found| found.modified()).ok()));
    found.iter().skip(keep).try_for_each(|path| files::remove(path))
}
