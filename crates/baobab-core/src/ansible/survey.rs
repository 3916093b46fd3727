//! What Ansible makes of the inventory and the playbooks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::inputs::{self, Tree};
use super::prompts::Prompt;
use crate::config::Environment;
use crate::error::problem;
use crate::event::Problem;
use crate::files;
use crate::ssh::Connection;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    pub ansible_version: String,
    installed_in: PathBuf,
    pub config_file: Option<PathBuf>,
    pub settings: BTreeMap<String, Value>,
    /// The settings that the user has set.
    pub users_own: BTreeSet<String>,
    /// The `ssh` plugin's options, where no variable sets them.
    pub ssh_defaults: BTreeMap<String, Value>,
    /// The folder of Mitogen's strategies, where it supports this Ansible.
    pub mitogen: Option<String>,
    pub hosts: BTreeMap<String, SurveyHost>,
    /// A digest of the order in which each group has its hosts.
    pub order: String,
    /// A source was not read, so there may be more hosts.
    pub partial: bool,
    /// Addresses and files of hosts, by the hand-kept files alone.
    pub by_hand: BTreeMap<String, BTreeMap<String, String>>,
    pub playbooks: BTreeMap<PathBuf, Vec<Play>>,
    /// The hosts of each pattern in the `health` settings.
    pub matched: BTreeMap<String, BTreeSet<String>>,
    /// The hosts that `--limit` matches.
    pub limited: Option<BTreeSet<String>>,
    /// Its patterns.
    pub limit: Vec<String>,
    /// The files that Ansible read.
    pub(super) read: Vec<PathBuf>,
    /// Those of them that hold Vault data.
    pub vaults: BTreeSet<PathBuf>,
    /// What that data hides.
    #[serde(skip_serializing)]
    pub(super) secrets: Vec<Value>,
    /// What a sealed survey did not run.
    unchecked: Vec<String>,
    /// The answer rests on more than files.
    pub(super) volatile: bool,
    problems: Vec<Fault>,
    /// What Ansible passed over in an inventory source, such as a misspelt key: the place and its words.
    pub(super) warnings: Vec<(PathBuf, String)>,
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
    pub first_connection: Option<Box<Connection>>,
    /// A play of it changes the way to it as it runs.
    pub rerouted: bool,
    pub vars: BTreeMap<String, Value>,
    /// The settings' variables that have another value for this host.
    pub shadowed: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Play {
    pub pattern: String,
    pub hosts: BTreeSet<String>,
    /// Only the run can tell its hosts, and `hosts` is a guess.
    pub open: bool,
    pub roles: BTreeSet<PathBuf>,
    /// Those of them that a `when` keeps to the DNS servers.
    pub servers_roles: BTreeSet<PathBuf>,
    /// Those that a `when` keeps to some groups.
    pub gates: BTreeMap<PathBuf, Gate>,
    pub dir: PathBuf,
    /// The facts that it gathers, if any.
    pub facts: Option<String>,
    /// It has nothing to run.
    pub idle: bool,
    /// It adds hosts or groups as it runs.
    pub grows: bool,
    pub prompts: Vec<Prompt>,
    /// It has a task that waits for someone at the keyboard.
    pub pauses: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Gate {
    /// A host must be in one group of each.
    needs: Vec<BTreeSet<String>>,
    /// The variables that the role's tasks set even where they are skipped.
    pub registers: Vec<String>,
}

impl Gate {
    pub fn shuts_out(&self, host: &SurveyHost) -> bool {
        self.needs.iter().any(|groups| groups.is_disjoint(&host.groups))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Fault {
    place: String,
    words: String,
    vault: bool,
}

impl Survey {
    pub fn plays<'a>(&'a self, playbooks: &'a [PathBuf]) -> impl Iterator<Item = &'a Play> {
        playbooks.iter().filter_map(|playbook| self.playbooks.get(playbook)).flatten()
    }

    pub fn hosts_of(&self, playbooks: &[PathBuf]) -> BTreeSet<String> {
        self.plays(playbooks).flat_map(|play| play.hosts.iter().cloned()).collect()
    }

    /// Whether any of their plays has hosts that only the run can tell.
    pub fn is_open(&self, playbooks: &[PathBuf]) -> bool {
        self.plays(playbooks).any(|play| play.open)
    }

    /// The hosts that their plays match, or may turn out to.
    pub fn reach_of(&self, playbooks: &[PathBuf]) -> BTreeSet<String> {
        match self.is_open(playbooks) {
            true => self.hosts.keys().cloned().chain(["localhost".into()]).collect(),
            false => self.hosts_of(playbooks),
        }
    }

    pub fn unchecked(&self, env: &Environment) -> impl Iterator<Item = String> {
        let root = format!("{}/", env.lab.root.display());
        self.unchecked.iter().map(move |what| what.replace(&root, ""))
    }

    /// Puts a file's own path where Ansible had that of its stand-in.
    pub(super) fn rename(&mut self, stand_in: &Path, file: &Path) {
        let (from, to) = (stand_in.display().to_string(), file.display().to_string());
        let faults = self.problems.iter_mut().flat_map(|fault| [&mut fault.place, &mut fault.words]);
        faults.for_each(|text| *text = text.replace(&from, &to));
        self.warnings.iter_mut().filter(|(place, _)| place == stand_in).for_each(|(place, _)| *place = file.into());
    }

    pub(super) fn is_faultless(&self) -> bool {
        self.problems.is_empty()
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
    pub fn files(&self, env: &Environment) -> String {
        let configs = ["~/.ansible.cfg", "/etc/ansible/ansible.cfg"].map(|file| env.lab.path(file));
        let own = [env.ansible_dir.join("ansible.cfg")].into_iter().chain(configs).chain(inputs::given_files(env));
        let plays = self.playbooks.values().flatten().flat_map(|play| {
            ["group_vars", "host_vars"].map(|name| play.dir.join(name)).into_iter().chain(play.roles.iter().cloned())
        });
        let paths: BTreeSet<PathBuf> =
            own.chain(plays).chain(self.read.iter().cloned()).chain(self.config_file.clone()).collect();
        files::digest_of(&(Tree::scan(paths).digest(&env.lab.root), files::stamp(&self.installed_in)))
    }
}
