//! What Ansible makes of the inventory and the playbooks, asked once and cached by content.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::{self, Config};
use super::inputs::{self, Tree};
use super::prompts::Prompt;
use super::{Ansible, SURVEY_PLUGIN};
use crate::config::{Environment, Stage};
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::ssh::Connection;
use crate::{files, store};

const CACHED: usize = 8;
/// A shorter text would be found in any survey by chance.
const SHORTEST_SECRET: usize = 6;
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
    secrets: Vec<Value>,
    /// What a sealed survey did not run.
    unchecked: Vec<String>,
    /// The answer rests on more than files.
    volatile: bool,
    problems: Vec<Fault>,
    /// What Ansible passed over in an inventory source, such as a misspelt key: the place and its words.
    warnings: Vec<(PathBuf, String)>,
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
    fn rename(&mut self, stand_in: &Path, file: &Path) {
        let (from, to) = (stand_in.display().to_string(), file.display().to_string());
        let faults = self.problems.iter_mut().flat_map(|fault| [&mut fault.place, &mut fault.words]);
        faults.for_each(|text| *text = text.replace(&from, &to));
        self.warnings.iter_mut().filter(|(place, _)| place == stand_in).for_each(|(place, _)| *place = file.into());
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
        let own = [env.ansible_dir.join("ansible.cfg")].into_iter().chain(configs).chain(inputs::given_files(env));
        let plays = self.playbooks.values().flatten().flat_map(|play| {
            ["group_vars", "host_vars"].map(|name| play.dir.join(name)).into_iter().chain(play.roles.iter().cloned())
        });
        let paths: BTreeSet<PathBuf> =
            own.chain(plays).chain(self.read.iter().cloned()).chain(self.config_file.clone()).collect();
        files::digest_of(&(Tree::scan(paths).digest(&env.lab.root), files::stamp(&self.installed_in)))
    }
}

/// What a survey is of, besides the environment's own playbooks and inventory.
#[derive(Clone, Copy, Default)]
pub struct Inquiry<'a> {
    /// The text that baobab will write to the inventory.
    pub inventory: Option<&'a str>,
    /// A playbook of no step.
    pub playbook: Option<&'a Path>,
    pub limit: Option<&'a str>,
    /// The user's own, for `ansible-playbook`.
    pub arguments: &'a [String],
    /// No program may run, and nothing may be asked of the network.
    pub sealed: bool,
    /// Ansible will be given an SSH password.
    pub password: bool,
}

impl Ansible<'_> {
    fn warn_of(&self, survey: &Survey) {
        for (place, words) in &survey.warnings {
            let warning = problem(format!("Ansible passes over a part of {}", self.env.lab.show(place))).at(words);
            self.runner.reporter.warn(warning.hint("check its keys and their indentation"));
        }
    }

    fn question(&self, inquiry: Inquiry<'_>, config: &Config) -> Value {
        let env = self.env;
        let stages =
            env.playbooks.iter().flat_map(|(stage, paths)| paths.iter().map(|path| (stage.name(), path.as_path())));
        let playbooks: Vec<_> =
            stages.chain(inquiry.playbook.map(|path| ("site", path))).filter(|(_, path)| path.is_file()).collect();
        let site_dir = env.playbooks[&Stage::Site].first().and_then(|site| site.parent()).unwrap_or(&env.ansible_dir);
        json!({
            "own_file": env.written_file(), "generated": env.generate,
            "playbooks": playbooks, "site_dir": site_dir, "limit": inquiry.limit,
            "sealed": inquiry.sealed, "password": inquiry.password, "strict": config.is_on(config::UNPARSED_FAILS),
            "accelerate": env.accelerate, "host_vars": HOST_VARS, "shared": env.vars,
            "mentions": BTreeMap::from(inputs::MENTIONS), "lookup": inputs::LOOKUP,
            "harmless": Vec::from_iter(inputs::PURE_LOOKUPS.into_iter().chain(["env", "config"])),
        })
    }

    fn cache_entry(&self, question: &Value, inquiry: Inquiry<'_>) -> PathBuf {
        let env = self.env;
        let matters = |name: &str| name.starts_with("ANSIBLE_") || ["PYTHONPATH", "HOME"].contains(&name);
        let ambient: BTreeSet<_> = std::env::vars_os().filter(|(name, _)| matters(&name.to_string_lossy())).collect();
        let this_run = files::name_of(&self.runner.scratch);
        let ours: Vec<_> = self.variables.iter().filter(|(_, value)| !value.contains(this_run)).collect();
        let tool = (files::stamp(&self.binary), SURVEY_PLUGIN, format!("{ambient:?}"), &env.ansible_dir);
        // Scans pass over generated files, so the one that stands is named here.
        let standing =
            env.written_file().filter(|_| inquiry.inventory.is_none()).and_then(|file| std::fs::read(file).ok());
        let given = (&env.sources, format!("{:?}", env.extra_vars), inquiry.arguments, self.ssh_defaults());
        let key = (question, inquiry.inventory, standing.map(files::digest), tool, ours, given);
        store::env_dir(&env.lab, &env.name).join("surveys").join(files::digest_of(&key))
    }

    pub async fn survey(&self, inquiry: Inquiry<'_>) -> Result<Survey> {
        let (env, config) = (self.env, Config::find(self.env));
        config.passed_over(env).into_iter().for_each(|passed| self.runner.reporter.warn(passed));
        let mut question = self.question(inquiry, &config);
        let entry = self.cache_entry(&question, inquiry);
        if let Ok(Some(cached)) = store::load::<Cached<Survey>>(&entry)
            && cached.files == cached.survey.files(env)
        {
            tracing::debug!("survey cache: hit");
            self.warn_of(&cached.survey);
            return Ok(cached.survey);
        }
        tracing::debug!(known_question = entry.exists(), "survey cache: miss");

        let folder = self.runner.folder("inventory")?;
        let staged = env.written_file().zip(inquiry.inventory);
        let staged = staged.map(|(file, text)| (folder.path().join(files::name_of(&file)), file, text));
        if let Some((path, _, text)) = &staged {
            fs_err::write(path, text)?;
        }
        question["staged"] = json!(staged.as_ref().map(|(path, ..)| path));
        question["arguments"] = json!([&self.given(None), inquiry.arguments].concat());
        let began = std::time::SystemTime::now();
        let mut survey: Survey = self.ask(&question, "reading the inventory").await?;
        if let Some((path, file, _)) = &staged {
            survey.rename(path, file);
        }
        self.warn_of(&survey);
        survey.read.retain(|path| !path.starts_with(&self.runner.scratch));
        survey.vaults.retain(|path| !path.starts_with(&self.runner.scratch));

        // A file saved while Ansible was reading must not be vouched for.
        let is_newer = |path: &PathBuf| path.metadata().and_then(|found| found.modified()).is_ok_and(|at| at >= began);
        let unsettled = survey.read.iter().chain(Tree::scan(inputs::given_files(env)).paths()).any(is_newer);
        let holds_secret = self.hide_what_it_holds(&survey)?;
        if survey.problems.is_empty() && !survey.volatile && !unsettled && !holds_secret && inquiry.arguments.is_empty()
        {
            store::save(&entry, &Cached { files: survey.files(env), survey: &survey })?;
            store::prune(entry.parent().unwrap_or(&entry), CACHED)?;
        }
        Ok(survey)
    }

    /// Whether a survey holds a secret. Vault's values are masked from here on if it holds one of them, and
    /// otherwise only when a playbook runs: a whole file's worth would make plans hard to read.
    fn hide_what_it_holds(&self, survey: &Survey) -> Result<bool> {
        let redactor = &self.runner.reporter.redactor;
        if survey.secrets.is_empty() && redactor.borrow().is_empty() {
            return Ok(false);
        }
        let text = serde_json::to_string(&(&survey.hosts, &survey.playbooks, &survey.by_hand))?;
        let is_held = |secret: &&Value| {
            let written = secret.to_string();
            let written = written.trim_matches('"');
            written.len() >= SHORTEST_SECRET && text.contains(written)
        };
        let held: Vec<Value> = survey.secrets.iter().filter(is_held).cloned().collect();
        redactor.borrow_mut().add_within(&held.clone().into());
        Ok(!held.is_empty() || redactor.borrow().finds(&text))
    }
}
