//! Asking Ansible for a survey, whose answer is cached by the content of all that it rests on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::{self, Config};
use super::inputs::{self, Tree};
use super::{Ansible, SURVEY_PLUGIN, Survey};
use crate::config::Stage;
use crate::error::{Result, problem};
use crate::redact::typos;
use crate::ssh::Login;
use crate::{files, store};

const CACHED: usize = 8;
/// A shorter text would be found in any survey by chance.
const SHORTEST_SECRET: usize = 6;
const HOST_VARS: [&str; 6] =
    ["ansible_host", "baobab_ip", "baobab_ipv6", "baobab_aliases", "baobab_in_dns", "baobab_dns_endpoint"];

#[derive(Serialize, Deserialize)]
struct Cached<S> {
    files: String,
    survey: S,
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
            "patterns": env.health_patterns(), "logins": false, "dns_group": env.dns.as_ref().map(|dns| &dns.group),
            "sealed": inquiry.sealed, "password": inquiry.password, "strict": config.is_on(config::UNPARSED_FAILS),
            "accelerate": env.accelerate, "host_vars": HOST_VARS, "shared": env.vars, "shut": self.shut_files(),
            "stdout_callback": config.text(config::STDOUT_CALLBACK),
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
        store::home(env).join("surveys").join(files::digest_of(&key))
    }

    /// Whether an answer to this was ever fit to be kept, though it may be stale.
    pub fn has_cached(&self, inquiry: Inquiry<'_>) -> bool {
        self.cache_entry(&self.question(inquiry, &Config::find(self.env)), inquiry).exists()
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
        survey.read.retain(|path| !path.starts_with(&self.runner.scratch) && !path.starts_with("/proc"));
        survey.vaults.retain(|path| !path.starts_with(&self.runner.scratch));

        // A file saved while Ansible was reading must not be vouched for.
        let is_newer = |path: &PathBuf| path.metadata().and_then(|found| found.modified()).is_ok_and(|at| at >= began);
        let unsettled = survey.read.iter().chain(Tree::scan(inputs::given_files(env)).paths()).any(is_newer);
        let holds_secret = self.hide_what_it_holds(&survey)?;
        if survey.is_faultless() && !survey.volatile && !unsettled && !holds_secret && inquiry.arguments.is_empty() {
            store::save(&entry, &Cached { files: survey.files(env), survey: &survey })?;
            store::prune(entry.parent().unwrap_or(&entry), CACHED)?;
        }
        Ok(survey)
    }

    /// The passwords that the hosts' variables hold, by the inventory that is written. They are never cached.
    pub async fn logins(&self) -> Result<BTreeMap<String, Login>> {
        let mut question = self.question(Inquiry::default(), &Config::find(self.env));
        (question["logins"], question["arguments"]) = (true.into(), json!(self.given(None)));
        question["staged"] = Value::Null;
        let survey: Survey = self.ask(&question, "reading the hosts' passwords").await?;
        Ok(survey.hosts.into_iter().map(|(name, host)| (name, host.connection.login)).collect())
    }

    /// Whether a survey holds a secret. Vault's values are masked from here on if it holds one of them, and
    /// otherwise only when a playbook runs: a whole file's worth would make plans hard to read.
    fn hide_what_it_holds(&self, survey: &Survey) -> Result<bool> {
        let redactor = &self.runner.reporter.redactor;
        // Ansible's errors quote the lines around a typo.
        let quoted: Vec<String> = survey.problems(self.env).into_iter().flat_map(|(fault, _)| fault.details).collect();
        redactor.borrow_mut().mask_only(quoted.iter().flat_map(|line| typos::passwords(line)));
        if survey.secrets.is_empty() && redactor.borrow().is_empty() {
            return Ok(false);
        }
        let text = serde_json::to_string(&(&survey.hosts, &survey.playbooks, &survey.by_hand, quoted))?;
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
