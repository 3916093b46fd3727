//! Secrets: fetched when a tool first needs them, at most once a run, and from then on redacted.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::passwords::{self, Passwords, Reach};
use crate::ansible::Ansible;
use crate::config::{Environment, SecretSource};
use crate::error::{Result, gather, problem};
use crate::event::Problem;
use crate::process::{Cmd, Runner};
use crate::redact::{self, typos};
use crate::{files, yaml};

/// Secrets that tools read from the environment, whether or not the settings name them.
const AMBIENT: [&str; 20] = [
    "TF_HTTP_PASSWORD",
    "TF_HTTP_CLIENT_PRIVATE_KEY_PEM",
    "PROXMOX_VE_API_TOKEN",
    "PROXMOX_VE_PASSWORD",
    "PROXMOX_VE_SSH_PASSWORD",
    "OPNSENSE_API_KEY",
    "OPNSENSE_API_SECRET",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_SSE_CUSTOMER_KEY",
    "ARM_ACCESS_KEY",
    "ARM_CLIENT_SECRET",
    "ARM_SAS_TOKEN",
    "GOOGLE_CREDENTIALS",
    "GOOGLE_BACKEND_CREDENTIALS",
    "GOOGLE_ENCRYPTION_KEY",
    "CONSUL_HTTP_TOKEN",
    "PG_CONN_STR",
    "PGPASSWORD",
    "SOPS_AGE_KEY",
];

#[derive(Default)]
pub struct Secrets {
    fetched: RefCell<BTreeMap<String, SecretString>>,
    pub passwords: Passwords,
    vault: OnceCell<Value>,
    other_vaults: OnceCell<()>,
    /// Nothing may be asked or run to get a secret.
    pub offline: bool,
    /// Nor may Ansible run anything, for a secret or for its inventory.
    pub sealed: bool,
    /// Some where Ansible goes without the secrets that can't be had: why each can't.
    missed: RefCell<Option<Vec<Problem>>>,
}

/// Ansible and hooks go without these, so that `deploy` works when they can't be had.
fn is_terraforms(env: &Environment, name: &str) -> bool {
    name.starts_with("TF_") || name.starts_with("PROXMOX_VE_") || name == env.platform.token_env
}

/// These go with a password, but are all over paths and messages.
fn is_public(name: &str) -> bool {
    name.ends_with("_USERNAME") || name.ends_with("_ADDRESS")
}

/// Where `vault.file` is not encrypted whole, Ansible's error would quote its lines.
fn hide_broken_vault(env: &Environment, runner: &Runner<'_>) {
    let limits = yaml::Limits { depth: 64, expanded: 32 << 20, tags: true };
    let is_broken = |text: &String| {
        !text.starts_with("$ANSIBLE_VAULT;")
            && (yaml::runaway_brackets(text).is_some() || yaml::parse(text, limits).is_err())
    };
    if let Some(text) = env.vault_file.as_deref().and_then(|file| files::read_text(file).ok()?).filter(is_broken) {
        runner.reporter.redactor.borrow_mut().mask_only(typos::values(&text));
    }
}

impl Secrets {
    pub fn new(env: &Environment, runner: &Runner<'_>) -> Self {
        let sources =
            env.secrets.iter().filter(|(name, _)| !is_public(name)).filter_map(|(_, source)| {
                if let SecretSource::Env(name) = source { Some(name.as_str()) } else { None }
            });
        let names = AMBIENT.into_iter().chain([env.platform.token_env.as_str()]).chain(sources);
        let ambient: Vec<String> = names.filter_map(|name| std::env::var(name).ok()).collect();
        runner.reporter.redactor.borrow_mut().add(ambient.iter().map(String::as_str));
        hide_broken_vault(env, runner);
        Self::default()
    }

    pub async fn for_terraform(&self, env: &Environment, runner: &Runner<'_>) -> Result<BTreeMap<String, String>> {
        self.some(env, runner, |_| true).await
    }

    pub async fn for_hooks(&self, env: &Environment, runner: &Runner<'_>) -> Result<BTreeMap<String, String>> {
        self.some(env, runner, |name| !is_terraforms(env, name)).await
    }

    pub async fn for_ansible(&self, env: &Environment, runner: &Runner<'_>) -> Result<BTreeMap<String, String>> {
        let mut variables = BTreeMap::new();
        if !self.can_do_without() {
            variables = self.for_hooks(env, runner).await?;
        } else if self.missed().is_empty() {
            for name in env.secrets.keys().filter(|name| !is_terraforms(env, name)) {
                variables.extend(self.or_miss(self.some(env, runner, |other| other == name).await)?);
            }
        } else {
            let fetched = self.fetched.borrow();
            variables.extend(passwords::exposed(&fetched).filter(|(name, _)| !is_terraforms(env, name)));
        }
        variables.extend(self.vault_access(env, runner).await?);
        Ok(variables)
    }

    /// For a command that only connects to hosts, and so may need none of them.
    pub fn do_without(&self) {
        self.missed.borrow_mut().get_or_insert_default();
    }

    fn can_do_without(&self) -> bool {
        self.missed.borrow().is_some()
    }

    pub fn missed(&self) -> Vec<Problem> {
        self.missed.borrow().clone().unwrap_or_default()
    }

    /// Notes a failure and gives nothing, where the command can do without.
    pub(super) fn or_miss<T: Default>(&self, found: Result<T>) -> Result<T> {
        match (found, &mut *self.missed.borrow_mut()) {
            (Err(error), Some(missed)) => {
                let problems = error.unless_interrupted()?.problems;
                missed.extend(problems.into_iter().filter(|one| !missed.contains(one)).collect::<Vec<_>>());
                Ok(T::default())
            }
            (found, _) => found,
        }
    }

    /// A variable's value, from its source in the settings or else from the environment.
    pub async fn get(&self, env: &Environment, runner: &Runner<'_>, name: &str) -> Result<Option<String>> {
        let mut found = self.some(env, runner, |other| other == name).await?;
        Ok(found.remove(name).or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty()))
    }

    /// The name of a secret that `text` holds, if any.
    pub fn found_in(&self, text: &str) -> Option<String> {
        let holds = |secret: &SecretString| secret.expose_secret().len() >= 8 && text.contains(secret.expose_secret());
        self.fetched
            .borrow()
            .iter()
            .find(|(name, secret)| !is_public(name) && holds(secret))
            .map(|(name, _)| name.clone())
    }

    /// One after the other, since any of them may ask for a passphrase.
    async fn some(
        &self,
        env: &Environment,
        runner: &Runner<'_>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, String>> {
        let mut results = Vec::new();
        for (name, source) in env.secrets.iter().filter(|(name, _)| wanted(name) && !self.offline) {
            let known = self.fetched.borrow().get(name).map(|secret| secret.expose_secret().to_string());
            let value = match known {
                Some(value) => Ok(value),
                None => self.fetch(env, runner, name, source).await,
            };
            let is_hopeless = value.is_err() && matches!(source, SecretSource::Vault(_));
            results.push(value.map(|value| (name.clone(), value)));
            if is_hopeless {
                break;
            }
        }
        Ok(gather(results)?.into_iter().collect())
    }

    async fn fetch(&self, env: &Environment, runner: &Runner<'_>, name: &str, source: &SecretSource) -> Result<String> {
        let missing = |why: String, hint: String| {
            problem(format!("the secret {name} {why}")).at(env.layers.place(&["secrets", name])).hint(hint)
        };
        let value = match source {
            SecretSource::Env(variable) => std::env::var(variable).map_err(|_| {
                missing(format!("comes from {variable}, which is not set"), format!("export {variable}"))
            })?,
            SecretSource::Command(words) => {
                let program = env.lab.tool(&words[0]).unwrap_or_else(|| words[0].clone().into());
                printed(
                    runner,
                    Cmd::new(program).args(&words[1..]).dir(&env.lab.root),
                    &format!("the command for the secret {name}"),
                )
                .await?
            }
            SecretSource::Vault(variable) => match &self.vault(env, runner).await?[variable] {
                Value::String(text) => text.clone(),
                Value::Number(number) => number.to_string(),
                _ => {
                    return Err(missing(
                        format!("comes from {variable}, which the vault doesn't hold as text"),
                        "add it with `ansible-vault edit`".into(),
                    )
                    .into());
                }
            },
        };
        if value.is_empty() || value.contains('\0') {
            return Err(missing("is empty, or not text".into(), "check where it comes from".into()).into());
        }
        if !is_public(name) {
            runner.reporter.redactor.borrow_mut().add([value.as_str()]);
        }
        self.fetched.borrow_mut().insert(name.into(), value.clone().into());
        Ok(value)
    }

    /// The variables of `vault.file`, which are all redacted from here on.
    pub async fn vault(&self, env: &Environment, runner: &Runner<'_>) -> Result<&Value> {
        let open = async || {
            let Some(file) = &env.vault_file else { return Ok(Value::Null) };
            if !file.is_file() {
                let missing = problem(format!("the Vault file {} doesn't exist", env.lab.show(file)))
                    .at(env.layers.place(&["vault", "file"]));
                return Err(missing.hint("make it with `ansible-vault create`").into());
            }
            let ansible = Ansible::new(env, runner, self.vault_access(env, runner).await?)?;
            let vault = ansible.reveal(file).await;
            // The error may quote a value that has a typo.
            if vault.is_err()
                && let Ok(values) = ansible.vault_values(std::slice::from_ref(file)).await
            {
                runner.reporter.redactor.borrow_mut().mask_only(redact::leaves(&values));
            }
            let vault = vault?;
            runner.reporter.redactor.borrow_mut().add_within(&vault);
            Ok(vault)
        };
        self.vault.get_or_try_init(open).await
    }

    /// Whatever else Vault hides in these files is redacted from here on too.
    pub async fn hide_vaults(
        &self,
        env: &Environment,
        runner: &Runner<'_>,
        files: impl FnOnce() -> Vec<PathBuf>,
    ) -> Result<()> {
        self.vault(env, runner).await?;
        let hide = async || {
            self.vault_access(env, runner).await?;
            let mut files = if self.passwords.has_some() { files() } else { Vec::new() };
            files.retain(|file| Some(file) != env.vault_file.as_ref());
            self.hide_values(env, runner, &files).await
        };
        self.other_vaults.get_or_try_init(hide).await.copied()
    }

    pub(super) async fn hide_values(&self, env: &Environment, runner: &Runner<'_>, files: &[PathBuf]) -> Result<()> {
        if !files.is_empty() {
            let values = Ansible::new(env, runner, self.vault_access(env, runner).await?)?.vault_values(files).await?;
            runner.reporter.redactor.borrow_mut().add_within(&values);
        }
        Ok(())
    }

    async fn vault_access(&self, env: &Environment, runner: &Runner<'_>) -> Result<BTreeMap<String, String>> {
        let reach = match (self.sealed, self.offline) {
            (true, _) => Reach::Files,
            (_, true) => Reach::Ansibles,
            _ => Reach::Any,
        };
        let vault = self.passwords.vault(env, runner, reach).await?;
        if let Some(failure) = &vault.failure {
            self.or_miss::<()>(Err(failure.clone()))?;
        }
        Ok(passwords::exposed(&vault.variables).collect())
    }
}

/// What a program prints, less the line's end. A failure shows only its standard error.
pub(super) async fn printed(runner: &Runner<'_>, cmd: Cmd, what: &str) -> Result<String> {
    let output = runner.capture(&cmd.prompts(true).outside()).await?.or_fail(what)?;
    Ok(output.trim_end_matches(['\n', '\r']).into())
}
