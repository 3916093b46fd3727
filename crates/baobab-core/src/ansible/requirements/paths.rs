//! Where Ansible looks for roles and collections, and the install's place among those folders.
//!
//! A variable is the only way to add a folder, and it replaces the user's list. So Ansible is asked for that list.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ansible::config::Config;
use crate::ansible::{Ansible, plain_path};
use crate::config::Environment;
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::{files, store};

pub struct Kind {
    pub setting: &'static str,
    pub variable: &'static str,
    /// In an install, and beside a playbook.
    pub folder: &'static str,
}

pub const ROLES: Kind = Kind { setting: "DEFAULT_ROLES_PATH", variable: "ANSIBLE_ROLES_PATH", folder: "roles" };
pub const COLLECTIONS: Kind =
    Kind { setting: "COLLECTIONS_PATHS", variable: "ANSIBLE_COLLECTIONS_PATH", folder: "collections" };

/// The user's own, as Ansible has them without baobab.
#[derive(Serialize, Deserialize)]
pub struct SearchPaths {
    rests_on: String,
    roles: Vec<PathBuf>,
    collections: Vec<PathBuf>,
}

impl SearchPaths {
    pub async fn of(ansible: &Ansible<'_>) -> Result<Self> {
        let file = store::home(ansible.env).join("galaxy-paths.json");
        let rests_on = rests_on(ansible);
        if let Ok(Some(known)) = store::load::<Self>(&file)
            && known.rests_on == rests_on
        {
            return Ok(known);
        }
        let cmd = ansible.cmd_of(&super::companion(ansible, "ansible-config")?).args(["dump", "--format", "json"]);
        let dump = ansible.runner.capture(&cmd.env("ANSIBLE_VERBOSITY", "0")).await?;
        let settings: Vec<Value> = serde_json::from_str(&dump.or_fail("reading Ansible's settings")?)?;
        let list = |kind: &Kind| {
            let setting = settings.iter().find(|setting| setting["name"] == kind.setting);
            serde_json::from_value(setting.map(|setting| setting["value"].clone()).unwrap_or_default())
        };
        let found = Self { rests_on, roles: list(&ROLES)?, collections: list(&COLLECTIONS)? };
        store::save(&file, &found)?;
        Ok(found)
    }

    /// The variables that add `install`.
    pub fn with(&self, env: &Environment, install: &Path) -> Result<Vec<(String, String)>> {
        let mut variables = Vec::new();
        for (kind, users) in [(ROLES, &self.roles), (COLLECTIONS, &self.collections)] {
            let (before, after) = split(env, users);
            let all = [before, &[install.join(kind.folder)], after].concat();
            let all: Vec<String> = all.iter().map(|path| for_list(env, path)).collect::<Result<_>>()?;
            variables.push((kind.variable.into(), all.join(":")));
        }
        Ok(variables)
    }

    /// Copies that an ansible-galaxy once put in the lab, and that Ansible finds ahead of those in `install`.
    pub fn shadows(&self, env: &Environment, install: &Path) -> Vec<Problem> {
        let roles = files::entries(&install.join(ROLES.folder));
        let namespaces = files::entries(&install.join(COLLECTIONS.folder).join("ansible_collections"));
        let collections = namespaces.iter().flat_map(|namespace| files::entries(namespace)).collect();
        let kinds = [
            (ROLES, &self.roles, roles, "meta/.galaxy_install_info"),
            (COLLECTIONS, &self.collections, collections, "MANIFEST.json"),
        ];
        let mut copies = BTreeSet::new();
        for (kind, users, installed, mark) in kinds {
            let beside = env.playbooks.values().flatten().map(|playbook| playbook.with_file_name(kind.folder));
            for ahead in beside.chain(split(env, users).0.iter().cloned()) {
                let there = installed.iter().map(|ours| ahead.join(files::relative(ours, &install.join(kind.folder))));
                let is_another = |copy: &PathBuf| !copy.starts_with(store::root(&env.lab));
                copies.extend(there.filter(|copy| copy.join(mark).is_file()).filter(is_another));
            }
        }
        let warning = |copy: PathBuf| {
            problem(format!("Ansible takes {}, not the one that ansible.requirements lists", env.lab.show(&copy)))
                .hint("remove it, if it is only an earlier download")
        };
        copies.into_iter().map(warning).collect()
    }
}

/// The folders before and after the install: the lab's own win, and a copy in the home folder doesn't.
fn split<'a>(env: &Environment, users: &'a [PathBuf]) -> (&'a [PathBuf], &'a [PathBuf]) {
    // The lab may be the home folder itself.
    let home = env.lab.path("~/.ansible");
    let is_labs = |path: &PathBuf| {
        (path.starts_with(&env.lab.root) || path.starts_with(&env.ansible_dir)) && !path.starts_with(&home)
    };
    users.split_at(users.iter().rposition(is_labs).map_or(0, |last| last + 1))
}

/// A path for one of Ansible's lists, which it splits at colons.
pub fn for_list(env: &Environment, path: &Path) -> Result<String> {
    let plain = plain_path(env, path);
    if plain.contains(':') {
        let split = problem(format!("Ansible would split {} at its colon", path.display()));
        return Err(split.hint("rename that folder, or move it into ansible.dir").into());
    }
    Ok(plain)
}

/// A digest of all that Ansible makes its lists from.
fn rests_on(ansible: &Ansible<'_>) -> String {
    let env = ansible.env;
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let ambient = std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value)));
    let mut variables: BTreeMap<String, String> = ambient.chain(ansible.variables.clone()).collect();
    // It may lie in the run's scratch folder, and so differ every time.
    variables.retain(|name, _| !name.starts_with("ANSIBLE_VAULT_"));

    let config = Config::find(env).file().map(|file| (file.display().to_string(), std::fs::read_to_string(file).ok()));
    let settings = variables.iter().filter(|(name, _)| name.starts_with("ANSIBLE_")).map(|(_, value)| value);
    let written = config.iter().filter_map(|(_, text)| text.as_ref());
    let expanded: String = written.chain(settings).filter(|text| text.contains('$')).cloned().collect();
    variables.retain(|name, _| {
        let is_expanded = expanded.contains(&format!("${name}")) || expanded.contains(&format!("${{{name}}}"));
        name.starts_with("ANSIBLE_") || name == "HOME" || is_expanded
    });
    files::digest_of(&(config, variables, env.ansible_dir.display().to_string(), files::stamp(&ansible.binary)))
}
