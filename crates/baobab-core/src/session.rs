//! One command's hold on one environment: its lock, its record, its secrets and its journal.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::Value;

use crate::ansible::Ansible;
use crate::command::Options;
use crate::config::{Environment, Stack};
use crate::error::{Result, problem};
use crate::event::Loss;
use crate::process::Runner;
use crate::reporter::Reporter;
use crate::secrets::Secrets;
use crate::store::journal::Journal;
use crate::store::lock::Lock;
use crate::store::runs::{self, Run};
use crate::terraform::{self, Root};
use crate::{files, git, ssh, store};

pub struct Session<'a> {
    pub env: Environment,
    pub options: Options,
    pub reporter: &'a Reporter<'a>,
    pub runner: Runner<'a>,
    pub secrets: Secrets,
    /// The losses whose names have been typed.
    pub named: RefCell<Vec<Loss>>,
    journal: RefCell<Journal>,
    /// None for a command that only looks.
    held: Option<(Run, Lock)>,
    _scratch: tempfile::TempDir,
}

impl<'a> Session<'a> {
    /// Takes no lock and keeps no record. A `quiet` one asks nobody and runs nothing to get a secret.
    pub fn look(env: Environment, options: &Options, reporter: &'a Reporter<'a>, quiet: bool) -> Result<Self> {
        store::open(&env.lab, &env.name)?;
        Self::new(env, options, reporter, std::env::temp_dir(), None, quiet)
    }

    pub async fn begin(env: Environment, options: &Options, reporter: &'a Reporter<'a>) -> Result<Self> {
        let command = reporter.summary.borrow().command.clone();
        let (home, now) = (store::open(&env.lab, &env.name)?, jiff::Timestamp::now().strftime("%F %T UTC").to_string());
        let holder = format!("{command} by {}, process {}, since {now}", runs::who(), std::process::id());
        let lock = Lock::take(&home, &env.name, &holder)?;
        let run = Run::begin(&env.lab, &env.name, &command)?;
        fs_err::create_dir_all(home.join("scratch"))?;
        let mut session = Self::new(env, options, reporter, home.join("scratch"), Some((run, lock)), false)?;
        let commit = git::commit(&session.runner, &session.env.lab.root).await;
        if let Some((run, _)) = &mut session.held {
            run.commit = commit;
            run.save(&session.env.lab)?;
        }
        Ok(session)
    }

    fn new(
        env: Environment,
        options: &Options,
        reporter: &'a Reporter<'a>,
        scratch_in: PathBuf,
        held: Option<(Run, Lock)>,
        quiet: bool,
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
        let runner = Runner { reporter, scratch: scratch.path().into(), logs, steadfast: false };
        let secrets = Secrets::new(&env, &runner, quiet);
        let journal = store::load(&journal_file(&env))?.unwrap_or_default();
        let (options, named, journal) = (options.clone(), RefCell::default(), RefCell::new(journal));
        Ok(Self { env, options, reporter, runner, secrets, named, journal, held, _scratch: scratch })
    }

    /// Completes the record.
    pub fn end(mut self) -> Result<()> {
        let Some((run, _)) = &mut self.held else { return Ok(()) };
        run.summary = Some(self.reporter.summary_now());
        run.save(&self.env.lab)?;
        runs::prune(&self.env.lab, &self.env.name)
    }

    pub fn holds_lock(&self) -> bool {
        self.held.is_some()
    }

    pub fn run_id(&self) -> &str {
        self.held.as_ref().map_or("", |(run, _)| &run.id)
    }

    pub fn journal(&self) -> Ref<'_, Journal> {
        self.journal.borrow()
    }

    /// Changes the journal, on disk too where the lock is held.
    pub fn record<T>(&self, change: impl FnOnce(&mut Journal) -> T) -> Result<T> {
        let answer = change(&mut self.journal.borrow_mut());
        if self.held.is_some() {
            store::save(&journal_file(&self.env), &*self.journal())?;
        }
        Ok(answer)
    }

    pub fn forget_key(&self, host: &str) -> Result<()> {
        files::remove(&ssh::pin_file(&self.env, host))
    }

    pub async fn secret(&self, name: &str) -> Result<Option<String>> {
        self.secrets.get(&self.env, &self.runner, name).await
    }

    /// A quiet session makes no key and needs none, since nothing that it plans is ever applied.
    pub async fn public_key(&self) -> Result<Option<String>> {
        match &self.env.ssh.key {
            Some(key) if self.secrets.quiet && !key.exists() => Ok(Some("ssh-ed25519 AAAA".into())),
            _ => ssh::key::public(&self.env, &self.runner).await,
        }
    }

    pub async fn ansible(&self) -> Result<Ansible<'_>> {
        Ansible::new(&self.env, &self.runner, self.secrets.for_ansible(&self.env, &self.runner).await?)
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
        let secrets = self.secrets.for_terraform(&self.env, &self.runner).await?;
        let root = Root::new(&self.env, stack, &self.runner, secrets, vars)?;
        root.hide_assigned_secrets();
        Ok(if self.held.is_some() { root } else { root.with_home(&self.runner.scratch) })
    }

    /// The stacks that `--stack` names, or all.
    pub fn chosen_stacks(&self) -> Result<Vec<&Stack>> {
        self.options.stacks.iter().try_for_each(|name| self.env.stack(name).map(drop))?;
        let is_chosen = |stack: &&Stack| self.options.stacks.is_empty() || self.options.stacks.contains(&stack.name);
        Ok(self.env.stacks.iter().filter(is_chosen).collect())
    }
}

fn journal_file(env: &Environment) -> PathBuf {
    store::env_dir(&env.lab, &env.name).join("journal.json")
}
