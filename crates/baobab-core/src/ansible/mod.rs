//! Ansible: what it says of a lab, what each host's run depends on, and playbook runs as events.

mod arguments;
pub mod inputs;
mod playbook;
mod recap;
pub mod requirements;
mod survey;
mod view;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use arguments::{only_lists, take_limit};
pub use playbook::{Invocation, Outcome};
pub use recap::{Recap, Status};
pub use survey::{Play, Survey, SurveyHost};
pub use view::{View, inventory_dir};

use crate::config::Environment;
use crate::error::{Result, problem};
use crate::files;
use crate::process::{Cmd, Runner};

const SURVEY_PLUGIN: &str = include_str!("plugins/baobab_survey.py");
const ASKING_PLAYBOOK: &str = "\
- hosts: localhost
  connection: local
  gather_facts: false
  become: false
  strategy: ansible.builtin.linear
  tasks: [{baobab_survey: {}, tags: [always]}]
";

/// Ansible, as one environment runs it.
pub struct Ansible<'a> {
    env: &'a Environment,
    runner: &'a Runner<'a>,
    binary: PathBuf,
    /// Secrets, and the way to the Vault password.
    variables: BTreeMap<String, String>,
}

pub fn binary(env: &Environment) -> Result<PathBuf> {
    let missing = || {
        problem("can't find ansible-playbook")
            .hint("run scripts/setup if this lab has it, or else `pipx install ansible-core`")
            .into()
    };
    env.lab.tool("ansible-playbook").ok_or_else(missing)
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
        Ok(Self { env, runner, binary: binary(env)?, variables })
    }

    /// The `ssh` settings that the inventory can't carry: any with the user's own, or an absolute path.
    fn ssh_defaults(&self) -> Vec<(&'static str, String)> {
        let ssh = &self.env.ssh;
        let user = ssh.user.clone().filter(|_| !self.env.generate).map(|user| ("ANSIBLE_REMOTE_USER", user));
        let key = ssh.key.as_ref().filter(|_| !self.env.generate || crate::ssh::key::portable_path(self.env).is_none());
        user.into_iter().chain(key.map(|key| ("ANSIBLE_PRIVATE_KEY_FILE", key.display().to_string()))).collect()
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
        ])
    }

    /// Puts a question to the survey plugin. Its files may hold secrets, and go at once.
    async fn ask<T: DeserializeOwned>(&self, question: &Value, what: &str) -> Result<T> {
        let folder = self.runner.folder("survey")?;
        fs_err::create_dir(folder.path().join("action_plugins"))?;
        fs_err::write(folder.path().join("action_plugins/baobab_survey.py"), SURVEY_PLUGIN)?;
        fs_err::write(folder.path().join("ask.yml"), ASKING_PLAYBOOK)?;
        fs_err::write(folder.path().join("question.json"), question.to_string())?;
        let cmd = self.cmd().args(["-i", "localhost,", "--tags", "always"]).arg(folder.path().join("ask.yml"));
        let cmd = cmd.envs([("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "1"), ("ANSIBLE_CACHE_PLUGIN", "memory")]);
        let mut ran = self.runner.capture(&cmd).await?;
        let Some(text) = files::read_text(&folder.path().join("answer.json"))? else {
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

    /// The variables of a Vault file, be it encrypted whole or value by value.
    pub async fn reveal(&self, file: &std::path::Path) -> Result<Value> {
        let shown = self.env.lab.show(file);
        self.ask(&serde_json::json!({ "reveal": file }), "opening the vault").await.map_err(|error| {
            error.explained(
                format!("the Vault file {shown} can't be opened"),
                "check the file, and the password or vault.password_file",
            )
        })
    }
}
