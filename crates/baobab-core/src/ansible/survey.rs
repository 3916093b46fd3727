//! What Ansible makes of the inventory and the playbooks, asked once and cached by content.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::inputs::{self, Tree};
use super::view::{View, inventory_dir};
use super::{Ansible, SURVEY_PLUGIN};
use crate::config::{Environment, Stage};
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::ssh::Connection;
use crate::{files, store};

const CACHED: usize = 8;
const HOST_VARS: [&str; 6] =
    ["ansible_host", "baobab_ip", "baobab_ipv6", "baobab_aliases", "baobab_in_dns", "baobab_dns_endpoint"];

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    pub ansible_version: String,
    installed_in: PathBuf,
    pub config_file: Option<PathBuf>,
    pub settings: BTreeMap<String, Value>,
    /// The settings that the user has set.
    pub users_own: BTreeSet<String>,
    pub ssh_args: String,
    /// The folder of Mitogen's strategies, where it supports this Ansible.
    pub mitogen: Option<String>,
    pub hosts: BTreeMap<String, SurveyHost>,
    /// Addresses and files of hosts, by the hand-kept files alone.
    pub by_hand: BTreeMap<String, BTreeMap<String, String>>,
    pub playbooks: BTreeMap<PathBuf, Vec<Play>>,
    /// The hosts that `--limit` matches.
    pub limited: Option<BTreeSet<String>>,
    /// The files that Ansible read.
    pub(super) read: Vec<PathBuf>,
    /// The answer rests on more than files.
    volatile: bool,
    problems: Vec<Fault>,
    /// What Ansible passed over in an inventory source, such as a misspelt key: the place and its words.
    warnings: Vec<(String, String)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SurveyHost {
    pub groups: BTreeSet<String>,
    pub vars_digest: String,
    pub mentions: BTreeSet<String>,
    pub lookups: BTreeSet<String>,
    pub file: Option<PathBuf>,
    pub connection: Connection,
    /// Where the bootstrap play connects otherwise, as another user perhaps.
    pub first_connection: Option<Connection>,
    pub vars: BTreeMap<String, Value>,
    /// The settings' variables that have another value for this host.
    pub shadowed: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Play {
    pub pattern: String,
    pub hosts: BTreeSet<String>,
    pub roles: BTreeSet<PathBuf>,
    /// Those of them that a `when` keeps to the DNS servers.
    pub servers_roles: BTreeSet<PathBuf>,
    pub dir: PathBuf,
    /// The facts that it gathers, if any.
    pub facts: Option<String>,
    /// It has nothing to run.
    pub idle: bool,
    /// It adds hosts or groups as it runs.
    pub grows: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Fault {
    place: String,
    words: String,
    vault: bool,
}

#[derive(Serialize, Deserialize)]
struct Cached<S> {
    files: String,
    survey: S,
}

impl Survey {
    pub fn plays<'a>(&'a self, playbooks: &'a [PathBuf]) -> impl Iterator<Item = &'a Play> {
        playbooks.iter().filter_map(|playbook| self.playbooks.get(playbook)).flatten()
    }

    pub fn hosts_of(&self, playbooks: &[PathBuf]) -> BTreeSet<String> {
        self.plays(playbooks).flat_map(|play| play.hosts.iter().cloned()).collect()
    }

    pub fn paths(&self, setting: &str) -> Vec<PathBuf> {
        self.settings.get(setting).and_then(|paths| serde_json::from_value(paths.clone()).ok()).unwrap_or_default()
    }

    /// Each problem, and whether it is a vault that stayed shut.
    pub fn problems(&self, env: &Environment) -> Vec<(Problem, bool)> {
        let root = format!("{}/", env.lab.root.display());
        let describe = |fault: &Fault| {
            let (place, words) = (fault.place.replace(&root, ""), fault.words.replace(&root, ""));
            let (message, hint) = match fault.vault {
                true => (
                    format!("the Vault data in {place} can't be opened"),
                    "check the password, or set vault.password_file",
                ),
                false if words.contains("the role") => {
                    (format!("{place} needs a role that is missing"), "mend its name, or install it")
                }
                false => (format!("Ansible can't read {place}"), "mend it at the place shown"),
            };
            (
                problem(message).with(words.lines().filter(|line| !line.trim().is_empty()).take(15)).hint(hint),
                fault.vault,
            )
        };
        self.problems.iter().map(describe).collect()
    }

    /// A digest of every file that could change the answer.
    fn files(&self, env: &Environment) -> String {
        let configs = ["~/.ansible.cfg", "/etc/ansible/ansible.cfg"].map(|file| env.lab.path(file));
        // An inventory that is one file may lie at the lab's root, among much else.
        let inventory = ["group_vars", "host_vars"].map(|name| inventory_dir(env).join(name));
        let own =
            [env.ansible_dir.join("ansible.cfg"), env.inventory.clone()].into_iter().chain(configs).chain(inventory);
        let plays = self.playbooks.values().flatten().flat_map(|play| {
            ["group_vars", "host_vars"].map(|name| play.dir.join(name)).into_iter().chain(play.roles.iter().cloned())
        });
        let paths: BTreeSet<PathBuf> =
            own.chain(plays).chain(self.read.iter().cloned()).chain(self.config_file.clone()).collect();
        files::digest_of(&(Tree::scan(paths).digest(&env.lab.root), files::stamp(&self.installed_in)))
    }
}

/// A script's or a plugin's hosts may differ at every call.
fn is_dynamic(source: &Path) -> bool {
    if source.is_dir() {
        let sources = files::entries(source).into_iter().filter(|entry| !files::name_of(entry).ends_with("_vars"));
        return sources.into_iter().any(|entry| is_dynamic(&entry));
    }
    let is_program = source.metadata().is_ok_and(|found| found.permissions().mode() & 0o111 != 0);
    is_program || std::fs::read_to_string(source).is_ok_and(|text| text.lines().any(|line| line.starts_with("plugin:")))
}

impl Ansible<'_> {
    fn warn_of(&self, survey: &Survey) {
        for (place, words) in &survey.warnings {
            let warning = problem(format!("Ansible passes over a part of {place}")).at(words);
            self.runner.reporter.warn(warning.hint("check its keys and their indentation"));
        }
    }

    /// `hosts` is the generated inventory to be, if there is one. `extra` is a playbook of no stage.
    pub async fn survey(&self, hosts: Option<&str>, extra: Option<&Path>, limit: Option<&str>) -> Result<Survey> {
        let env = self.env;
        let stages =
            env.playbooks.iter().flat_map(|(stage, paths)| paths.iter().map(|path| (stage.name(), path.as_path())));
        let playbooks: Vec<_> =
            stages.chain(extra.map(|path| ("site", path))).filter(|(_, path)| path.is_file()).collect();
        let site_dir = env.playbooks[&Stage::Site].first().and_then(|site| site.parent()).unwrap_or(&env.ansible_dir);
        let mut question = json!({
            "inventory_dir": inventory_dir(env), "playbooks": playbooks, "site_dir": site_dir, "limit": limit,
            "accelerate": env.accelerate, "host_vars": HOST_VARS, "shared": env.vars,
            "mentions": BTreeMap::from(inputs::MENTIONS), "lookup": inputs::LOOKUP,
        });
        let matters = |name: &str| name.starts_with("ANSIBLE_") || ["PYTHONPATH", "HOME"].contains(&name);
        let ambient: BTreeSet<_> = std::env::vars_os().filter(|(name, _)| matters(&name.to_string_lossy())).collect();
        let ours: Vec<_> = self.variables.iter().filter(|(name, _)| *name != "ANSIBLE_VAULT_PASSWORD_FILE").collect();
        let tool = (files::stamp(&self.binary), SURVEY_PLUGIN, format!("{ambient:?}"), &env.ansible_dir);
        // Scans pass over generated files, so the one that stands is named here.
        let standing = hosts.is_none().then(|| std::fs::read(env.hosts_file()).ok().map(files::digest));
        let cache = store::env_dir(&env.lab, &env.name).join("surveys");
        let entry = cache.join(files::digest_of(&(&question, hosts, standing, tool, ours, self.ssh_defaults())));
        if let Ok(Some(cached)) = store::load::<Cached<Survey>>(&entry)
            && cached.files == cached.survey.files(env)
        {
            tracing::debug!("survey cache: hit");
            self.warn_of(&cached.survey);
            return Ok(cached.survey);
        }
        tracing::debug!(known_question = entry.exists(), "survey cache: miss");

        let view = View::new(env, self.runner, hosts)?;
        (question["inventory"], question["hand_kept"]) = (json!(view.source), json!(view.hand_kept));
        let began = std::time::SystemTime::now();
        let (from, to) = (view.source.display().to_string(), env.lab.show(&env.inventory));
        let mut survey: Survey = self.ask(&question, "reading the inventory").await?;
        let faults = survey.problems.iter_mut().flat_map(|fault| [&mut fault.place, &mut fault.words]);
        let warnings = survey.warnings.iter_mut().flat_map(|(place, words)| [place, words]);
        faults.chain(warnings).for_each(|text| *text = text.replace(&from, &to));
        self.warn_of(&survey);
        survey.read.retain(|path| !path.starts_with(&self.runner.scratch));
        let real = |path: &Path| {
            path.strip_prefix(&view.source).map_or(path.into(), |rest| files::tidy(&env.inventory.join(rest)))
        };
        survey.hosts.values_mut().for_each(|host| host.file = host.file.as_deref().map(real));
        for file in survey.by_hand.values_mut().filter_map(|host| host.get_mut("inventory_file")) {
            *file = env.lab.show(&real(Path::new(file)));
        }

        // A file saved while Ansible was reading must not be vouched for.
        let is_newer = |path: &PathBuf| path.metadata().and_then(|found| found.modified()).is_ok_and(|at| at >= began);
        let unsettled = survey.read.iter().chain(Tree::scan([env.inventory.clone()]).paths()).any(is_newer);
        let holds_secret = self.runner.reporter.redactor.borrow().finds(&serde_json::to_string(&survey.hosts)?);
        if survey.problems.is_empty() && !survey.volatile && !unsettled && !holds_secret && !is_dynamic(&env.inventory)
        {
            store::save(&entry, &Cached { files: survey.files(env), survey: &survey })?;
            store::prune(&cache, CACHED)?;
        }
        Ok(survey)
    }
}
