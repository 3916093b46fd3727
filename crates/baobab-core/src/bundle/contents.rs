//! Which files go into a bundle: those that the settings and the store name, and those that are known by their name.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::checkout::Checkout;
use super::content::Summing;
use super::manifest::{self, Item, Kind, MOST_BYTES, MOST_FILES};
use crate::config::{Environment, ExtraVars, Lab};
use crate::error::{Result, problem};
use crate::terraform::backend::{self, Backend};
use crate::{files, store, terraform};

const UNSAVED: &str = "errored.tfstate";
/// Folders that a tool fills again. Terragrunt's may hold a state, so that one is looked into.
const CACHES: [&str; 6] = [".terraform", ".tools", ".ansible", ".venv", "__pycache__", "node_modules"];
const UNITS_CACHE: &str = ".terragrunt-cache";

#[derive(Default)]
pub struct Contents {
    /// By path in the lab.
    pub held: BTreeMap<String, (Kind, BTreeSet<String>)>,
    /// What would be held if it lay in the lab.
    pub outside: BTreeMap<PathBuf, Kind>,
    /// The user's own secrets, and what each is.
    pub personal: BTreeMap<PathBuf, &'static str>,
    /// Every file and link that git doesn't track, but for those in the store and in caches.
    pub untracked: BTreeSet<String>,
    pub caches: BTreeSet<String>,
}

struct Gatherer<'a> {
    lab: &'a Lab,
    checkout: &'a Checkout,
    contents: Contents,
}

impl Contents {
    /// `remembered` are all the environments that the store may know of.
    pub fn of(lab: &Lab, envs: &[Environment], remembered: &BTreeSet<String>, checkout: &Checkout) -> Result<Self> {
        let mut gatherer = Gatherer { lab, checkout, contents: Self::default() };
        envs.iter().for_each(|env| gatherer.note_personal(env));
        let loose = gatherer.walk()?;
        remembered.iter().for_each(|env| gatherer.add_home(env));
        gatherer.add_shared_records();
        envs.iter().for_each(|env| gatherer.add_named(env, &loose));
        for file in &loose {
            if let Some(kind) = kind_by_name(&lab.show(file)) {
                gatherer.add(file, kind, None);
            }
        }
        Ok(gatherer.contents)
    }

    /// Reads each file for its sum.
    pub fn items(&self, lab: &Lab) -> Result<Vec<Item>> {
        let sizes = self.held.keys().filter_map(|path| Some((lab.root.join(path).metadata().ok()?.len(), path)));
        let total = sizes.clone().fold(0, |total: u64, (size, _)| total.saturating_add(size));
        if let Some((size, path)) = sizes.max().filter(|_| self.held.len() > MOST_FILES || total > MOST_BYTES) {
            let count = self.held.len();
            return Err(manifest::too_large(&format!("of these {count}, the largest is {path}: {} MiB", size >> 20)));
        }
        let mut items = Vec::new();
        for (path, (kind, envs)) in &self.held {
            let file = fs_err::File::open(lab.root.join(path))?;
            // An inventory may be a script.
            let executable = *kind == Kind::Variables && file.metadata()?.permissions().mode() & 0o100 != 0;
            let sum = Summing::new(file).finish()?;
            items.push(Item { path: path.clone(), kind: *kind, envs: envs.clone(), executable, sum });
        }
        items.sort_by_key(|item| item.kind);
        manifest::check(&items)?;
        Ok(items)
    }
}

impl Gatherer<'_> {
    /// A link is followed, and what it leads to is held under its own path. A file keeps the first kind that it gets.
    fn add(&mut self, file: &Path, kind: Kind, env: Option<&str>) {
        let Ok(real) = file.canonicalize() else { return };
        if self.contents.personal.contains_key(&real) {
            return;
        }
        let Ok(path) = real.strip_prefix(&self.lab.root) else {
            self.contents.outside.entry(real).or_insert(kind);
            return;
        };
        let Some(path) = path.to_str().filter(|path| manifest::is_plain_path(path) && kind.fits(path)) else { return };
        // Git may have an older state than the one in use.
        if real.is_file() && (kind.is_state() || !self.checkout.tracked.contains(path)) {
            let (_, envs) = self.contents.held.entry(path.into()).or_insert((kind, BTreeSet::new()));
            envs.extend(env.map(String::from));
        }
    }

    fn note_personal(&mut self, env: &Environment) {
        let key = env.ssh.key.iter().filter(|_| !env.ssh.generate).map(|key| (key, "your own SSH key"));
        for (file, what) in key.chain(env.vault_password_file.iter().map(|file| (file, "your Vault password"))) {
            self.contents.personal.insert(file.canonicalize().unwrap_or_else(|_| file.clone()), what);
        }
    }

    /// Gives every file and link that may be worth holding, tracked or not.
    fn walk(&mut self) -> Result<Vec<PathBuf>> {
        let (mut folders, mut found) = (vec![self.lab.root.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            let unread = |error: std::io::Error| problem(error.to_string()).hint("a state in there would be missed");
            for entry in fs_err::read_dir(&folder).map_err(unread)? {
                let entry = entry?;
                let (path, is_folder) = (entry.path(), entry.file_type()?.is_dir());
                let (name, shown) = (files::name_of(&path), self.lab.show(&path));
                let is_cached = shown.split('/').any(|part| part == UNITS_CACHE);
                if name == ".git" || path == store::root(self.lab) {
                    continue;
                }
                if CACHES.contains(&name) || (is_folder && path.join("CACHEDIR.TAG").exists()) {
                    self.contents.caches.extend((!is_cached).then(|| name.into()));
                } else if is_folder {
                    folders.push(path);
                } else if is_cached {
                    self.contents.caches.insert(UNITS_CACHE.into());
                    found.extend(name.ends_with(".tfstate").then(|| path.clone()));
                } else {
                    if !self.checkout.tracked.contains(&shown) {
                        self.contents.untracked.insert(shown);
                    }
                    found.push(path);
                }
            }
        }
        Ok(found)
    }

    fn add_home(&mut self, env: &str) {
        let (lab, home) = (self.lab, store::env_dir(self.lab, env));
        self.add(&store::journal_file(lab, env), Kind::Journal, Some(env));
        files::entries(&home.join("known_hosts")).iter().for_each(|pin| self.add(pin, Kind::Pin, Some(env)));
        for stack in files::entries(&home.join("stacks")) {
            self.add(&stack.join(UNSAVED), Kind::UnsavedState, Some(env));
            self.add(&stack.join("backend.json"), Kind::Backend, Some(env));
            // The state may still lie where the files no longer say.
            let last: Option<Backend> = store::load(&stack.join("backend.json")).ok().flatten();
            if let Some(file) = last.and_then(|backend| backend.local_file(lab)) {
                self.add(&file, Kind::State, Some(env));
            }
        }
    }

    fn add_shared_records(&mut self) {
        #[derive(Deserialize)]
        struct Writer {
            env: String,
        }
        let root = store::root(self.lab);
        self.add(&root.join("owners.json"), Kind::Owners, None);
        for file in files::entries(&root.join("roots")) {
            if let Ok(Some(Writer { env })) = store::load(&file) {
                self.add(&file, Kind::Backend, Some(&env));
            }
        }
    }

    fn add_named(&mut self, env: &Environment, loose: &[PathBuf]) {
        let (lab, name) = (self.lab, Some(&*env.name));
        let under = |folder: &Path| -> Vec<PathBuf> {
            // The lab's own root, or a folder above it, would bring in everything.
            let Some(real) = folder.canonicalize().ok().filter(|real| !lab.root.starts_with(real)) else {
                return Vec::new();
            };
            loose.iter().filter(|file| file.starts_with(&real) && !is_litter(file)).cloned().collect()
        };
        for (stack, backend) in backend::all_of(env) {
            backend.local_file(lab).iter().for_each(|file| self.add(file, Kind::State, name));
            let cached = under(&stack.dir.join(UNITS_CACHE)).into_iter().filter(|file| file.ends_with(UNSAVED));
            cached.chain([stack.dir.join(UNSAVED)]).for_each(|file| self.add(&file, Kind::UnsavedState, name));
            terraform::variable_files(stack).iter().for_each(|file| self.add(file, Kind::Variables, name));
        }
        if let Some(key) = env.ssh.key.as_ref().filter(|_| env.ssh.generate) {
            self.add(key, Kind::Key, name);
            self.add(format!("{}.pub", key.display()).as_ref(), Kind::Key, name);
        }
        env.platform.ca_file.iter().for_each(|file| self.add(file, Kind::Certificate, name));
        for file in env.written_file().into_iter().chain(under(&env.zones_dir())) {
            self.add(&file, Kind::Generated, name);
        }

        let extra = env.extra_vars.iter().filter_map(|each| match each {
            ExtraVars::File(file) => Some(file),
            ExtraVars::Text(_) => None,
        });
        for source in env.sources.iter().chain(extra).chain(&env.vault_file) {
            under(source).iter().chain([source]).for_each(|file| self.add(file, Kind::Variables, name));
        }
    }
}

/// What editors and tools leave beside a file.
fn is_litter(file: &Path) -> bool {
    let name = files::name_of(file);
    name.starts_with('.') || ["~", ".bak", ".orig", ".retry", ".swp"].iter().any(|end| name.ends_with(end))
}

/// For what no setting names: the state of a root that is run by hand, or variables that Terragrunt or Ansible finds.
fn kind_by_name(path: &str) -> Option<Kind> {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_ansibles = folders.split('/').any(|folder| ["group_vars", "host_vars"].contains(&folder));
    match name {
        UNSAVED => Some(Kind::UnsavedState),
        _ if name.ends_with(".tfstate") => Some(Kind::State),
        _ if name.ends_with(".tfvars") || name.ends_with(".tfvars.json") => Some(Kind::Variables),
        _ => (is_ansibles && !is_litter(Path::new(name))).then_some(Kind::Variables),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_and_variables_are_known_by_their_names() {
        let table = [
            ("terraform/templates/terraform.tfstate", Some(Kind::State)),
            ("errored.tfstate", Some(Kind::UnsavedState)),
            ("live/secret.auto.tfvars.json", Some(Kind::Variables)),
            ("playbooks/group_vars/all/vault", Some(Kind::Variables)),
            ("playbooks/group_vars/.all.yml.swp", None),
            ("playbooks/host_vars/db1.yml~", None),
            ("terraform.tfstate.backup", None),
            ("terraform.tfvars.example", None),
            (".env", None),
        ];
        for (path, kind) in table {
            assert_eq!(kind_by_name(path), kind, "{path}");
        }
    }
}
