//! Ansible's passwords: for Vault, for SSH and for `become`.
//!
//! Ansible starts several times a run, and with no terminal. So whatever it would ask, or get from a program
//! that may ask, baobab gets once. It hands that on by a program that prints a variable, never on disk.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use super::secrets::printed;
use crate::ansible::config::{self, Config, Setting};
use crate::ansible::inputs::Tree;
use crate::ansible::{self, PasswordArguments};
use crate::config::Environment;
use crate::error::{Error, Result, problem};
use crate::files;
use crate::process::{Cmd, Runner};
use crate::ssh::Login;

const SSH_PASSWORD: &str = "BAOBAB_SSH_PASSWORD";
const BECOME_PASSWORD: &str = "BAOBAB_BECOME_PASSWORD";

type Variables = BTreeMap<String, SecretString>;

/// How far a command may go for a password.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// It asks, and runs programs.
    Any,
    /// It runs the programs that Ansible itself would.
    Ansibles,
    Files,
}

#[derive(Default)]
pub struct Passwords {
    /// Those after `deploy --`.
    pub given: std::cell::OnceCell<PasswordArguments>,
    vault: OnceCell<Vault>,
    logins: OnceCell<Variables>,
}

#[derive(Default)]
pub struct Vault {
    /// They lead Ansible to the passwords.
    pub variables: Variables,
    /// Why there is no password, though one is named.
    pub failure: Option<Error>,
    /// How many passwords Ansible has, and how many more it would have in a run.
    had: usize,
    lacking: usize,
}

fn is_program(file: &Path) -> bool {
    file.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

pub fn exposed(variables: &Variables) -> impl Iterator<Item = (String, String)> {
    variables.iter().map(|(name, value)| (name.clone(), value.expose_secret().into()))
}

struct Keeper<'a> {
    env: &'a Environment,
    runner: &'a Runner<'a>,
    config: Config,
    variables: Variables,
}

impl<'a> Keeper<'a> {
    fn new(env: &'a Environment, runner: &'a Runner<'a>) -> Self {
        Self { env, runner, config: Config::find(env), variables: Variables::new() }
    }

    fn set(&mut self, setting: Setting, value: impl Into<String>) {
        self.variables.insert(setting.2.into(), value.into().into());
    }

    fn hide(&self, password: &str) {
        self.runner.reporter.redactor.borrow_mut().add([password]);
    }

    /// The path of a program that prints the password.
    fn hand_on(&mut self, variable: &str, password: &str) -> Result<String> {
        let program = self.runner.scratch.join(variable.to_lowercase());
        files::write_with_mode(&program, format!("#!/bin/sh\nprintf '%s\\n' \"${variable}\"\n").as_bytes(), 0o700)?;
        self.variables.insert(variable.into(), password.into());
        Ok(ansible::plain_path(self.env, &program))
    }

    async fn ask(&self, question: String) -> Result<Option<String>> {
        let answer = self.runner.reporter.ask(question, true).await?.filter(|answer| !answer.is_empty());
        answer.iter().for_each(|password| self.hide(password));
        Ok(answer)
    }

    /// Ansible tells a program whose name ends in `-client` which password it wants.
    async fn run(&self, program: &Path, id: &str, what: &str) -> Result<String> {
        let is_client = program.file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with("-client"));
        let args = if is_client && !id.is_empty() { vec!["--vault-id", id] } else { Vec::new() };
        let password = printed(self.runner, Cmd::new(program).args(args).dir(&self.env.ansible_dir), what).await?;
        self.hide(&password);
        Ok(password)
    }

    /// What Ansible gets in the place of `source`, or None if that password can't be had.
    async fn vault_source(&mut self, id: &str, source: &str, reach: Reach) -> Result<Option<String>> {
        let file = config::expand(source, &self.env.ansible_dir);
        let is_own = self.env.vault_password_file.as_ref() == Some(&file);
        let password = match source {
            "prompt" | "prompt_ask_vault_pass" if reach != Reach::Any => None,
            "prompt" | "prompt_ask_vault_pass" => {
                let which = if id.is_empty() { String::new() } else { format!(" ({id})") };
                self.ask(format!("Vault password{which} for {}:", self.env.name)).await?
            }
            _ if is_program(&file) && reach == Reach::Files => None,
            _ if is_program(&file) => Some(self.run(&file, id, "the Vault password's program").await?),
            // A pipe, as `<(pass lab)` makes, can be read only once.
            _ if (is_own && file.is_file()) || (reach == Reach::Any && file.exists() && !file.is_file()) => {
                files::read_text(&file)?.map(|text| text.trim().to_string()).inspect(|password| self.hide(password))
            }
            _ if file.is_file() && fs_err::read(&file)?.trim_ascii().is_empty() => Some(String::new()),
            _ if file.is_file() => {
                std::fs::read_to_string(&file).iter().for_each(|password| self.hide(password.trim()));
                return Ok(Some(ansible::plain_path(self.env, &file)));
            }
            _ if reach != Reach::Any => None,
            _ => {
                let missing = problem(format!("the Vault password file {} doesn't exist", self.env.lab.show(&file)));
                return Err(missing.hint("make it, or name another in vault.password_file").into());
            }
        };
        // Ansible would not even start with it.
        if password.as_ref().is_some_and(String::is_empty) {
            let empty = problem(format!("the Vault password from {} is empty", self.env.lab.show(&file)));
            return Err(empty.hint("mend it, or name another in vault.password_file").into());
        }
        let variable = format!("BAOBAB_VAULT_PASSWORD_{}", self.variables.len());
        password.map(|password| self.hand_on(&variable, &password)).transpose()
    }

    /// Each password's id, where it comes from, and how far the command may go for it.
    fn vault_sources(&self, given: &[String], reach: Reach) -> Vec<(String, String, Reach)> {
        let (env, config) = (self.env, &self.config);
        let listed = config.text(config::VAULT_IDS).unwrap_or_default();
        let listed =
            listed.split(',').map(|entry| entry.trim().trim_matches(['"', '\''])).filter(|entry| !entry.is_empty());
        let split = |entry: &str| {
            entry.split_once('@').map_or((String::new(), entry.into()), |(id, source)| (id.into(), source.into()))
        };
        let mut sources: Vec<_> =
            listed.chain(given.iter().map(String::as_str)).map(split).map(|(id, source)| (id, source, reach)).collect();

        let own = env.vault_password_file.clone().filter(|file| file.exists());
        let own_reach = if own.is_some() && reach != Reach::Any { Reach::Files } else { reach };
        let ambient = std::env::var(config::VAULT_PASS_FILE.2).ok().map(|file| env.lab.path(&file));
        let file =
            own.or(ambient.filter(|file| file.exists() && !file.is_dir())).or(config.path(config::VAULT_PASS_FILE));
        sources.extend(file.map(|file| (String::new(), ansible::plain_path(env, &file), own_reach)));

        let is_given = env.vault_password_file.as_ref().is_some_and(|file| file.exists()) || !given.is_empty();
        if (config.is_on(config::ASK_VAULT_PASS) && !is_given)
            || (sources.is_empty() && reach == Reach::Any && has_vault(env))
        {
            sources.push((String::new(), "prompt".into(), reach));
        }
        sources
    }

    async fn vault(mut self, given: &[String], reach: Reach) -> Result<Vault> {
        let sources = self.vault_sources(given, reach);
        if sources.is_empty() {
            return Ok(Vault::default());
        }
        let (mut entries, mut failures) = (Vec::new(), Vec::new());
        for (id, source, reach) in &sources {
            match self.vault_source(id, source, *reach).await {
                Ok(found) => entries.extend(found.map(|path| (id, path))),
                Err(error) => failures.push(error.unless_interrupted()?),
            }
        }
        // As to Ansible, one password that can be had is enough to go on with.
        let failure = if entries.is_empty() { std::mem::take(&mut failures).into_iter().next() } else { None };
        failures.into_iter().flat_map(|error| error.problems).for_each(|failure| self.runner.reporter.warn(failure));
        let (had, lacking) = (entries.len(), sources.len() - entries.len());
        let file = entries.pop_if(|(id, _)| id.is_empty()).map(|(_, path)| path);
        let ids: Vec<String> = entries.iter().map(|(id, path)| format!("{id}@{path}")).collect();
        for (setting, value) in
            [(config::VAULT_PASS_FILE, file.unwrap_or_default()), (config::VAULT_IDS, ids.join(","))]
        {
            if !value.is_empty() {
                self.set(setting, value);
            } else if self.config.text(setting).is_some() {
                // No variable unsets what an ansible.cfg has, so a password that opens nothing takes its place.
                let program = self.hand_on("BAOBAB_NO_PASSWORD", "none")?;
                self.set(setting, program);
            }
        }
        self.set(config::ASK_VAULT_PASS, "0");
        Ok(Vault { variables: self.variables, failure, had, lacking })
    }

    /// `question` is there if it is to be asked.
    async fn login(&self, question: Option<String>, file: Setting, why: &str) -> Result<Option<String>> {
        let Some(question) = question else {
            return match self.config.path(file) {
                Some(file) if is_program(&file) => self.run(&file, "", &self.env.lab.show(&file)).await.map(Some),
                Some(file) => {
                    std::fs::read_to_string(file).iter().for_each(|password| self.hide(password.trim()));
                    Ok(None)
                }
                None => Ok(None),
            };
        };
        let Some(answer) = self.runner.reporter.ask(question, true).await? else {
            let unasked = problem(format!("{why} asks for a password, and there is no terminal, so none is given"));
            self.runner.reporter.warn(unasked.hint(format!("name a file or a program in {}", file.2)));
            return Ok(None);
        };
        self.hide(&answer);
        Ok(Some(answer).filter(|answer| !answer.is_empty()))
    }

    async fn logins(mut self, given: &PasswordArguments) -> Result<Variables> {
        let env = &self.env.name;
        // A file that the environment names is how a script answers what ansible.cfg asks.
        let asks = |flag: Setting, file: Setting| self.config.is_on(flag) && std::env::var_os(file.2).is_none();
        let asks_ssh = given.ask_pass || asks(config::ASK_PASS, config::PASS_FILE);
        let asks_become = given.ask_become_pass || asks(config::ASK_BECOME_PASS, config::BECOME_PASS_FILE);
        let ssh =
            self.login(asks_ssh.then(|| format!("SSH password for {env}:")), config::PASS_FILE, "ask_pass").await?;
        let default = if asks_ssh { " (Enter takes the SSH password)" } else { "" };
        let question = asks_become.then(|| format!("For {env}{default}, the BECOME password:"));
        let mut sudo = self.login(question, config::BECOME_PASS_FILE, "become_ask_pass").await?;
        if asks_ssh && asks_become && sudo.is_none() {
            sudo = ssh.clone();
        }
        for (password, variable, file) in
            [(ssh, SSH_PASSWORD, config::PASS_FILE), (sudo, BECOME_PASSWORD, config::BECOME_PASS_FILE)]
        {
            if let Some(password) = password {
                let program = self.hand_on(variable, &password)?;
                self.set(file, program);
            }
        }
        Ok(self.variables)
    }
}

fn has_vault(env: &Environment) -> bool {
    let playbooks = env.playbooks.values().flatten().filter_map(|playbook| playbook.parent());
    let beside = playbooks.flat_map(|dir| ["group_vars", "host_vars", "vars", "roles"].map(|name| dir.join(name)));
    let places: BTreeSet<PathBuf> =
        beside.chain(env.vault_file.clone()).chain(ansible::inputs::given_files(env)).collect();
    !Tree::scan(places).vaults.is_empty()
}

impl Passwords {
    fn given(&self) -> &PasswordArguments {
        self.given.get_or_init(PasswordArguments::default)
    }

    pub async fn vault(&self, env: &Environment, runner: &Runner<'_>, reach: Reach) -> Result<&Vault> {
        let find = || Keeper::new(env, runner).vault(&self.given().vault_ids, reach);
        self.vault.get_or_try_init(find).await
    }

    /// Whether Ansible has any Vault password.
    pub fn has_some(&self) -> bool {
        self.vault.get().is_some_and(|vault| vault.had > 0)
    }

    /// Whether Ansible has every Vault password that a run would have.
    pub fn has_all(&self) -> bool {
        self.has_some() && self.vault.get().is_some_and(|vault| vault.lacking == 0)
    }

    /// The variables that lead Ansible to the passwords for SSH and `become`.
    pub async fn logins(&self, env: &Environment, runner: &Runner<'_>) -> Result<&Variables> {
        self.logins.get_or_try_init(|| Keeper::new(env, runner).logins(self.given())).await
    }

    /// The same passwords, for baobab's own connections.
    pub async fn for_every_host(&self, env: &Environment, runner: &Runner<'_>) -> Result<Login> {
        let (variables, config) = (self.logins(env, runner).await?, Config::find(env));
        let password = |variable: &str, file: Setting| match (variables.get(variable), config.path(file)) {
            (Some(password), _) => Ok(Some(password.expose_secret().into())),
            (None, Some(file)) if !is_program(&file) => {
                files::read_text(&file).map(|text| text.map(|text| text.trim_end_matches(['\r', '\n']).into()))
            }
            _ => Ok(None),
        };
        Ok(Login {
            ssh: password(SSH_PASSWORD, config::PASS_FILE)?,
            sudo: password(BECOME_PASSWORD, config::BECOME_PASS_FILE)?,
        })
    }

    pub fn has_one_for_sudo(&self, env: &Environment) -> bool {
        let config = Config::find(env);
        self.given().ask_become_pass
            || config.is_on(config::ASK_BECOME_PASS)
            || config.text(config::BECOME_PASS_FILE).is_some()
    }

    pub fn logs_in_by_password(&self, env: &Environment) -> bool {
        let config = Config::find(env);
        self.given().ask_pass || config.is_on(config::ASK_PASS) || config.text(config::PASS_FILE).is_some()
    }
}
