//! One command's hold on one environment: its lock, its record, its secrets and its journal. It knows no flags.

mod encrypted;
pub mod hooks;
mod passwords;
mod remote;
mod secrets;

use std::cell::{OnceCell, Ref, RefCell};
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::Value;

use crate::ansible::requirements::Requirements;
use crate::ansible::{Ansible, Survey, inputs};
use crate::config::{Environment, Others, Stack};
use crate::error::{Result, problem};
use crate::inventory::Written;
use crate::platform::{self, Platform};
use crate::process::Runner;
use crate::reporter::Reporter;
use crate::store::journal::Journal;
use crate::store::lock::Lock;
use crate::store::owners::{self, Claim};
use crate::store::runs::{self, Run};
use crate::terraform::{self, Root};
use crate::{files, git, ssh, store};
use encrypted::Encrypted;
pub use remote::Remote;
use secrets::Secrets;

pub struct Session<'a> {
    pub env: Environment,
    pub reporter: &'a Reporter<'a>,
    pub runner: Runner<'a>,
    pub secrets: Secrets,
    encrypted: Encrypted,
    /// Known once Ansible has been asked for.
    pub requirements: tokio::sync::OnceCell<Requirements>,
    /// By host. Known once one has been needed.
    logins: tokio::sync::OnceCell<BTreeMap<String, ssh::Login>>,
    journal: RefCell<Journal>,
    /// None for a command that only looks.
    held: Option<(RefCell<Run>, Lock)>,
    others: OnceCell<Others>,
    /// By environment.
    inventories: RefCell<BTreeMap<String, Parsed>>,
    _scratch: tempfile::TempDir,
}

/// A generated inventory, with the digest of the text that it was parsed from.
type Parsed = (Option<String>, Rc<Written>);

impl<'a> Session<'a> {
    /// Takes no lock and keeps no record.
    pub fn look(env: Environment, reporter: &'a Reporter<'a>) -> Result<Self> {
        store::open(&env.lab, &env.name)?;
        Self::new(env, reporter, std::env::temp_dir(), None)
    }

    /// Looks, and reaches hosts with whatever secrets can be had.
    pub fn connecting(mut env: Environment, reporter: &'a Reporter<'a>) -> Result<Self> {
        // A record that can't be read must not lock anyone out. What needs consent reads it again, and fails.
        env.protected |= owners::read(&env.lab).is_ok_and(|claims| owners::protects(&claims, &env.name));
        let session = Self::look(env, reporter)?;
        session.secrets.do_without();
        Ok(session)
    }

    /// Only looks, and asks nobody and runs nothing to get a secret.
    pub fn offline(env: Environment, reporter: &'a Reporter<'a>) -> Result<Self> {
        let mut session = Self::look(env, reporter)?;
        session.secrets.offline = true;
        Ok(session)
    }

    /// Offline, and Ansible runs no password program and no dynamic inventory either.
    pub fn sealed(env: Environment, reporter: &'a Reporter<'a>) -> Result<Self> {
        let mut session = Self::offline(env, reporter)?;
        session.secrets.sealed = true;
        Ok(session)
    }

    pub fn begin(mut env: Environment, command: &str, reporter: &'a Reporter<'a>) -> Result<Self> {
        store::open(&env.lab, &env.name)?;
        let (home, now) = (store::home(&env), jiff::Timestamp::now().strftime("%F %T UTC").to_string());
        fs_err::create_dir_all(home.join("scratch"))?;
        let holder = format!("{command} by {}, process {}, since {now}", runs::who(), std::process::id());
        let lock = Lock::take(&home, &env.name, &holder)?;
        if env.rehearsal_home.is_none() {
            keep_protection(&mut env)?;
        }
        let run = Run::begin(&env.lab, &env.name, command)?;
        Self::new(env, reporter, home.join("scratch"), Some((run, lock)))
    }

    /// For another version of the lab's files within one rehearsal. It shares this one's jail and logs.
    pub fn beside(&self, env: Environment) -> Result<Self> {
        store::open(&env.lab, &env.name)?;
        let mut session = Self::new(env, self.reporter, self.runner.scratch.clone(), None)?;
        session.runner = Runner { scratch: session.runner.scratch, ..self.runner.clone() };
        session.secrets.do_without();
        Ok(session)
    }

    /// Adds the commit to the run's record. Git is asked beside the work, which it would otherwise hold up.
    pub async fn note_commit(&self) -> Result<()> {
        let Some((run, _)) = &self.held else { return Ok(()) };
        let commit = git::commit(&self.runner, &self.env.lab.root).await;
        run.borrow_mut().commit = commit;
        run.borrow().save(&self.env.lab)
    }

    fn new(
        env: Environment,
        reporter: &'a Reporter<'a>,
        scratch_in: PathBuf,
        held: Option<(Run, Lock)>,
    ) -> Result<Self> {
        // A recorded run's scratch folder bears its id, so that what it leaves can be added to its logs.
        let prefix = held.as_ref().map_or("baobab.".into(), |(run, _)| format!("{}.", run.id));
        let private = std::fs::Permissions::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix(&prefix).permissions(private).tempdir_in(scratch_in)?;
        let logs = held.as_ref().map(|(run, _)| runs::dir(&env.lab, &run.id));
        let logs = logs.map(|logs| (logs.clone(), env.lab.show(&logs)));
        if let Some((run, _)) = &held {
            let summary = &mut reporter.summary.borrow_mut();
            (summary.run, summary.logs) = (Some(run.id.clone()), logs.as_ref().map(|(_, shown)| shown.clone()));
        }
        let runner = Runner { logs, ..Runner::new(reporter, scratch.path().into()) };
        // A rehearsal's hosts are new each time, so its journal is never on disk.
        let journal =
            if env.rehearsal_home.is_some() { None } else { store::load(&store::journal_file(&env.lab, &env.name))? };
        Ok(Self {
            secrets: Secrets::new(&env, &runner),
            encrypted: Encrypted::default(),
            journal: RefCell::new(journal.unwrap_or_default()),
            env,
            reporter,
            runner,
            held: held.map(|(run, lock)| (run.into(), lock)),
            requirements: tokio::sync::OnceCell::new(),
            logins: tokio::sync::OnceCell::new(),
            others: OnceCell::new(),
            inventories: RefCell::default(),
            _scratch: scratch,
        })
    }

    /// Completes the record.
    pub fn end(mut self) -> Result<()> {
        let Some((run, _)) = &mut self.held else { return Ok(()) };
        let run = run.get_mut();
        run.summary = Some(self.reporter.summary_now());
        run.save(&self.env.lab)?;
        runs::prune(&self.env.lab, &self.env.name)
    }

    pub fn holds_lock(&self) -> bool {
        self.held.is_some()
    }

    pub fn run_id(&self) -> String {
        self.held.as_ref().map(|(run, _)| run.borrow().id.clone()).unwrap_or_default()
    }

    pub fn journal(&self) -> Ref<'_, Journal> {
        self.journal.borrow()
    }

    /// Changes the journal, on disk too where the lock is held.
    pub fn record<T>(&self, change: impl FnOnce(&mut Journal) -> T) -> Result<T> {
        let answer = change(&mut self.journal.borrow_mut());
        if self.held.is_some() && self.env.rehearsal_home.is_none() {
            store::save(&store::journal_file(&self.env.lab, &self.env.name), &*self.journal())?;
        }
        Ok(answer)
    }

    /// For a change that gives the hosts whose keys it voids. Those go first: after a cut between the two, the
    /// change is made again.
    pub fn record_voiding(&self, change: impl FnOnce(&mut Journal) -> Vec<String>) -> Result<()> {
        let void = change(&mut self.journal.borrow_mut());
        void.iter().try_for_each(|host| self.forget_key(host))?;
        self.record(|_| ())
    }

    pub fn forget_key(&self, host: &str) -> Result<()> {
        files::remove(&ssh::pin_file(&self.env, host))
    }

    pub fn others(&self) -> &Others {
        self.others.get_or_init(|| self.env.lab.others(&self.env))
    }

    /// The generated inventory as it stands now.
    pub fn written(&self) -> Result<Rc<Written>> {
        self.written_of(&self.env)
    }

    pub fn written_of(&self, env: &Environment) -> Result<Rc<Written>> {
        let digest = std::fs::read(env.hosts_file()).ok().map(files::digest);
        if let Some((_, written)) = self.inventories.borrow().get(&*env.name).filter(|(known, _)| *known == digest) {
            return Ok(written.clone());
        }
        let written = Rc::new(Written::read(env)?);
        self.inventories.borrow_mut().insert(env.name.to_string(), (digest, written.clone()));
        Ok(written)
    }

    /// None if it can't be read, or came with a copied or renamed folder.
    pub fn written_for(&self, env: &Environment) -> Option<Rc<Written>> {
        self.written_of(env).ok().filter(|written| written.written_for_other(env).is_none())
    }

    /// An offline session makes no key and needs none, since nothing that it plans is ever applied.
    pub async fn public_key(&self) -> Result<Option<String>> {
        match &self.env.ssh.key {
            Some(key) if self.secrets.offline && !key.exists() => Ok(Some(ssh::key::PLACEHOLDER.into())),
            _ => ssh::key::public(&self.env, &self.runner).await,
        }
    }

    pub async fn ansible(&self) -> Result<Ansible<'_>> {
        self.ansible_with(self.secrets.for_ansible(&self.env, &self.runner).await?).await
    }

    async fn ansible_with(&self, variables: BTreeMap<String, String>) -> Result<Ansible<'_>> {
        let ansible = Ansible::new(&self.env, &self.runner, variables)?.with_stand_ins(self.extra_vars().await?);
        self.hide_vars_plugins_files().await?;
        let may_install = self.holds_lock() || self.env.rehearsal_home.is_some();
        let requirements = self.requirements.get_or_try_init(|| Requirements::of(&ansible, may_install)).await?;
        Ok(requirements.given_to(ansible))
    }

    /// For output that comes from a host. What can't be opened can't be masked, and is no reason to stop.
    pub async fn hide_vaults(&self, survey: &Survey) -> Result<()> {
        let (env, runner) = (&self.env, &self.runner);
        if self.secrets.passwords.has_some() {
            let mut files = &inputs::all_files(env, survey).vaults | &survey.vaults;
            files.extend(env.vault_file.clone());
            if let Err(error) = self.secrets.hide_values(env, runner, &Vec::from_iter(files)).await {
                error.unless_interrupted()?;
            }
        }
        Ok(())
    }

    /// With the passwords for logging in. Vault's values must be known before a task can print one.
    pub async fn ansible_for_plays(&self, survey: &Survey) -> Result<Ansible<'_>> {
        let (env, runner) = (&self.env, &self.runner);
        let vaults = || inputs::all_files(env, survey).vaults.union(&survey.vaults).cloned().collect();
        self.secrets.hide_vaults(env, runner, vaults).await?;
        self.hide_collections_files(survey).await?;
        let mut variables = self.secrets.for_ansible(env, runner).await?;
        variables.extend(passwords::exposed(self.secrets.passwords.logins(env, runner).await?));
        self.ansible_with(variables).await
    }

    pub async fn platform(&self) -> Result<Platform<'_>> {
        let (names, mut token) = (platform::token_variables(&self.env), None);
        for name in &names {
            if token.is_none() {
                token = self.secrets.get(&self.env, &self.runner, name).await?;
            }
        }
        if token.is_none() && !names.is_empty() {
            token = self.decrypted_variable(&names).await?;
        }
        Platform::open(&self.env, &self.runner, token)
    }

    /// Without the lock, Terraform gets a data folder that nothing else uses.
    pub async fn root<'s>(&'s self, stack: &'s Stack, public_key: Option<&str>) -> Result<Root<'s>> {
        let stripped = terraform::stripped_variables();
        if !stripped.is_empty() {
            self.reporter.note(problem(format!("not passed on to Terraform: {}", stripped.join(", "))));
        }
        let ssh = [("ssh_user", self.env.ssh.user.as_deref()), ("ssh_public_key", public_key)];
        let ssh = ssh.into_iter().filter_map(|(name, value)| Some((name.to_string(), Value::from(value?))));
        let vars: BTreeMap<String, Value> = ssh.chain(self.env.vars.clone()).collect();
        let mut secrets = self.secrets.for_terraform(&self.env, &self.runner).await?;
        let (opened, from_dotenv) = self.decrypted_for(stack).await?;
        secrets.extend(from_dotenv);
        let mut root = Root::new(&self.env, stack, &self.runner, secrets, vars)
            .inspect_err(|_| terraform::hide_in_unread_root(stack, &mut self.reporter.redactor.borrow_mut()))?;
        root.take_variable_files(opened)?;
        root.hide_assigned_secrets();
        Ok(if self.held.is_some() { root } else { root.with_home(&self.runner.scratch) })
    }
}

/// Protection is in the settings and in the record of owners, and holds as long as either has it.
fn keep_protection(env: &mut Environment) -> Result<()> {
    let is_own = |claim: &Claim| claim.owner.env == *env.name;
    let claims = owners::read(&env.lab)?;
    if env.protected {
        let protect = |claims: &mut Vec<Claim>| {
            claims.iter_mut().filter(|claim| is_own(claim)).for_each(|claim| claim.protected = true);
        };
        owners::change(&env.lab, false, protect)?;
    }
    env.protected |= owners::protects(&claims, &env.name);
    Ok(())
}
