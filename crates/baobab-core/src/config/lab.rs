//! Where the lab is, and which environments it has.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Environment, strays};
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::files;
use crate::names::{self, EnvName};

#[derive(Debug, Clone)]
pub struct Lab {
    pub root: PathBuf,
}

/// The environments beside one.
#[derive(Default)]
pub struct Others {
    pub readable: Vec<Environment>,
    /// Each whose settings can't be read, and why.
    pub broken: Vec<(String, Problem)>,
}

impl Lab {
    pub fn find(start: &Path) -> Result<Self> {
        let start = fs_err::canonicalize(start)?;
        let is_root =
            |folder: &&Path| !strays::like_general(folder).is_empty() || folder.join("terraform/environments").is_dir();
        let root = start.ancestors().find(is_root).ok_or_else(|| {
            problem(format!("there is no lab at or above {}", start.display()))
                .hint("a lab has baobab.yml or terraform/environments/; `baobab init` starts one")
        })?;
        Ok(Self { root: root.into() })
    }

    pub fn names(&self) -> BTreeSet<EnvName> {
        let roots = files::entries(&self.root.join("terraform/environments")).into_iter().filter(|path| path.is_dir());
        let described = files::entries(&self.root.join("environments"));
        let described = described.into_iter().filter(|path| !strays::like_own(path).is_empty());
        roots.chain(described).filter_map(|path| EnvName::parse(files::name_of(&path)).ok()).collect()
    }

    pub fn environment(&self, name: &str) -> Result<Environment> {
        let known = self.names();
        let Some(name) = known.get(name) else {
            let hint = match known.is_empty() {
                true => format!(
                    "make one with a folder terraform/environments/{name}/ or environments/{name}/environment.yml"
                ),
                false => names::suggestion(name, known.iter().map(|name| &**name)),
            };
            return Err(problem(format!("there is no environment {name}")).hint(hint).into());
        };
        Environment::load(self, name.clone())
    }

    /// An environment that may be gone, with the settings that every one has.
    pub fn former_environment(&self, name: &str) -> Result<Environment> {
        Environment::load(self, EnvName::parse(name)?)
    }

    pub fn others(&self, env: &Environment) -> Others {
        let mut others = Others::default();
        for name in self.names().into_iter().filter(|name| *name != env.name) {
            match Environment::load(self, name.clone()) {
                Ok(other) => others.readable.push(other),
                Err(error) => others.broken.extend(error.problems.into_iter().map(|why| (name.to_string(), why))),
            }
        }
        others
    }

    /// A path from the settings: under the root, or the home folder, or absolute.
    pub fn path(&self, written: &str) -> PathBuf {
        match (written.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => files::tidy(&self.root.join(written)),
        }
    }

    /// A path as messages show it.
    pub fn show(&self, path: &Path) -> String {
        if path.starts_with(&self.root) { files::relative(path, &self.root) } else { path.display().to_string() }
    }

    /// A program on PATH, or else among those that the lab's set-up installed.
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        if name.contains('/') {
            return which::which(self.path(name)).ok();
        }
        which::which(name).or_else(|_| which::which(self.root.join(".tools/bin").join(name))).ok()
    }
}
