//! Ansible: what it says of a lab, what each host's run depends on, and playbook runs as events.

mod arguments;
pub mod config;
pub mod inputs;
mod inquiry;
mod playbook;
pub mod prompts;
mod recap;
pub mod requirements;
mod stand_ins;
mod survey;
mod tree;
mod view;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use arguments::{PasswordArguments, only_lists, take_limit, take_passwords};
pub use inquiry::Inquiry;
pub use playbook::{Invocation, Outcome};
pub use recap::{Recap, Status};
pub use stand_ins::StandIns;
pub use survey::{Play, Survey, SurveyHost};
pub use view::{View, variable_folders};

use crate::config::{Environment, ExtraVars};
use crate::error::{Result, problem};
use crate::files;
use crate::process::memory::MemoryFile;
use crate::process::{Cmd, Runner};

const SURVEY_PLUGIN: [(&str, &str); 6] = [
    ("baobab_gates.py", include_str!("plugins/survey/baobab_gates.py")),
    ("baobab_survey.py", include_str!("plugins/survey/baobab_survey.py")),
    ("baobab_connections.py", include_str!("plugins/survey/baobab_connections.py")),
    ("baobab_plays.py", include_str!("plugins/survey/baobab_plays.py")),
    ("baobab_reading.py", include_str!("plugins/survey/baobab_reading.py")),
    ("baobab_sources.py", include_str!("plugins/survey/baobab_sources.py")),
];
const ASKING_PLAYBOOK: &str = "\
- hosts: localhost
  connection: local
  gather_facts: false
  become: false
  strategy: ansible.builtin.linear
  tasks: [{baobab_survey: {}, tags: [baobab_survey]}]
";

/// Ansible, as one environment runs it.
pub struct Ansible<'a> {
    env: &'a Environment,
    runner: &'a Runner<'a>,
    binary: PathBuf,
    /// Secrets, and the way to the Vault password.
    variables: BTreeMap<String, String>,
    stand_ins: StandIns,
}

pub fn binary(env: &Environment) -> Result<PathBuf> {
    let missing = || {
        problem("can't find ansible-playbook")
            .hint("run scripts/setup if this lab has it, or else `pipx install ansible-core`")
            .into()
    };
    env.lab.tool("ansible-playbook").ok_or_else(missing)
}

/// A path for Ansible's command line and variables, which it splits at spaces, commas and colons, and searches
/// for `$NAME`. From where Ansible runs, the way to a file of the lab leaves out the lab's own path.
pub fn plain_path(env: &Environment, path: &Path) -> String {
    let whole = path.display().to_string();
    if !whole.contains(|letter: char| letter.is_whitespace() || ",:$[]".contains(letter)) {
        return whole;
    }
    let base = env.ansible_dir.canonicalize().unwrap_or_else(|_| env.ansible_dir.clone());
    format!("./{}", files::relative(path, &base))
}

impl<'a> Ansible<'a> {
    pub fn new(env: &'a Environment, runner: &'a Runner<'a>, variables: BTreeMap<String, String>) -> Result<Self> {
        if !env.ansible_dir.is_dir() {
            let missing = problem(format!("{} is not a folder", env.lab.show(&env.ansible_dir)));
            return Err(missing
                .at(env.layers.place(&["ansible", "dir"]))
                .hint("name the folder that Ansible runs in")
                .into());
        }
        Ok(Self { env, runner, binary: binary(env)?, variables, stand_ins: StandIns::new() })
    }

    /// The `ssh` settings that the inventory can't carry: any with the user's own, or an absolute path.
    fn ssh_defaults(&self) -> Vec<(&'static str, String)> {
        let ssh = &self.env.ssh;
        let user = ssh.user.clone().filter(|_| !self.env.generate).map(|user| ("ANSIBLE_REMOTE_USER", user));
        let key = ssh.key.as_ref().filter(|_| !self.env.generate || crate::ssh::key::portable_path(self.env).is_none());
        user.into_iter()
            .chain(key.map(|key| ("ANSIBLE_PRIVATE_KEY_FILE", key.display().to_string().replace('%', "%%"))))
            .collect()
    }

    fn path(&self, path: &Path) -> String {
        plain_path(self.env, path)
    }

    /// The sources and extra variables of the settings, as arguments.
    fn given(&self, view: Option<&View>) -> Vec<String> {
        let source = |source: &PathBuf| view.map_or_else(|| source.clone(), |view| view.source(source));
        let sources = self.env.sources.iter().map(|each| format!("--inventory={}", self.path(&source(each))));
        let extra_vars = self.env.extra_vars.iter().filter_map(|each| match each {
            ExtraVars::File(file) => Some(format!("--extra-vars=@{}", self.extra_vars_path(file)?)),
            ExtraVars::Text(text) => Some(format!("--extra-vars={text}")),
        });
        sources.chain(extra_vars).collect()
    }

    fn cmd(&self) -> Cmd {
        self.cmd_of(&self.binary)
    }

    fn cmd_of(&self, program: &std::path::Path) -> Cmd {
        let mut cmd = Cmd::new(program).dir(&self.env.ansible_dir).envs(&self.variables).envs(self.ssh_defaults());
        // Ansible refuses to start in any other encoding, as under cron or in a bare container.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
        if !locale.is_some_and(|locale| locale.to_lowercase().replace('-', "").ends_with("utf8")) {
            cmd = cmd.env("LC_ALL", "C.UTF-8");
        }
        cmd.envs([
            ("ANSIBLE_NOCOLOR", "1"),
            ("ANSIBLE_FORCE_COLOR", "0"),
            ("ANSIBLE_NOCOWS", "1"),
            ("PYTHONUNBUFFERED", "1"),
            // baobab asks instead.
            (config::ASK_PASS.2, "0"),
            (config::ASK_BECOME_PASS.2, "0"),
        ])
    }

    /// Puts a question to the survey plugin. Its files may hold secrets, and go at once.
    async fn ask<T: DeserializeOwned>(&self, question: &Value, what: &str) -> Result<T> {
        let folder = self.runner.folder("survey")?;
        fs_err::create_dir(folder.path().join("action_plugins"))?;
        for (name, text) in SURVEY_PLUGIN {
            fs_err::write(folder.path().join("action_plugins").join(name), text)?;
        }
        fs_err::create_dir(folder.path().join("empty"))?;
        fs_err::write(folder.path().join("ask.yml"), ASKING_PLAYBOOK)?;
        fs_err::write(folder.path().join("question.json"), question.to_string())?;
        let in_memory = self.keep_in_memory(&folder.path().join("answer.json"))?;
        let answer = in_memory.as_ref().map_or_else(|| folder.path().join("answer.json"), MemoryFile::own_path);
        // It starts with no inventory, which needs no plugin, and with any file for the passwords that it won't use.
        let playbook = self.path(&folder.path().join("ask.yml"));
        let cmd = self
            .cmd()
            .args(["--tags", "baobab_survey", "-i", &self.path(&folder.path().join("empty")), &playbook])
            .envs([
                (config::UNPARSED_FAILS.2, "0"),
                ("ANSIBLE_INVENTORY_UNPARSED_FAILED", "0"),
                ("ANSIBLE_INVENTORY_UNPARSED_WARNING", "0"),
                ("ANSIBLE_LOCALHOST_WARNING", "0"),
                ("ANSIBLE_HOST_PATTERN_MISMATCH", "ignore"),
                ("ANSIBLE_CACHE_PLUGIN", "memory"),
                // The user's callbacks may not be installed yet, and would report this as a run.
                (config::STDOUT_CALLBACK.2, "default"),
                ("ANSIBLE_CALLBACKS_ENABLED", "default"),
                (config::PASS_FILE.2, &playbook),
                (config::BECOME_PASS_FILE.2, &playbook),
            ]);
        // These plugins would run before the survey has begun, some without being enabled. It gets the settings back.
        let nowhere = self.path(&folder.path().join("empty"));
        let mut withheld = vec![("ANSIBLE_CALLBACK_PLUGINS", nowhere.as_str())];
        if question["sealed"] == true {
            withheld.extend([("ANSIBLE_VARS_PLUGINS", nowhere.as_str()), ("ANSIBLE_VARS_ENABLED", "host_group_vars")]);
        }
        let own: BTreeMap<_, _> = withheld.iter().map(|(name, _)| (*name, std::env::var(name).ok())).collect();
        let cmd = cmd.envs(withheld).env("BAOBAB_WITHHELD", serde_json::to_string(&own)?);
        let mut ran = self.runner.capture(&cmd).await?;
        let Some(text) = files::read_text(&answer)?.filter(|text| !text.is_empty()) else {
            ran.stderr += &ran.stdout;
            return Err(ran.failure(what).into());
        };
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Reply<T> {
            Answer(T),
            Error(String),
        }
        match serde_json::from_str(&text)? {
            Reply::Answer(answer) => Ok(answer),
            Reply::Error(words) => {
                ran.stderr += &words;
                Err(ran.failure(what).into())
            }
        }
    }

    /// What Vault hides in these files, as far as the passwords open them.
    pub async fn vault_values(&self, files: &[PathBuf]) -> Result<Value> {
        self.ask(&serde_json::json!({ "vaults": files }), "opening the Vault files").await
    }

    /// The variables of a Vault file, be it encrypted whole or value by value.
    pub async fn reveal(&self, file: &Path) -> Result<Value> {
        let shown = self.env.lab.show(file);
        self.ask(&serde_json::json!({ "reveal": file }), "opening the vault").await.map_err(|error| {
            error.explained(
                format!("the Vault file {shown} can't be opened"),
                "check the file, and the password or vault.password_file",
            )
        })
    }
}
