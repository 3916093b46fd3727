//! What can be asked of baobab, and how each command's end becomes a summary and an exit code.

use std::path::{Path, PathBuf};

use futures_util::future::LocalBoxFuture;

use crate::config::{self, Lab};
use crate::error::Result;
use crate::event::{self, Event, Summary};
use crate::inventory::Written;
use crate::process::Interrupt;
use crate::reporter::{Operator, Reporter};
use crate::session::Session;
use crate::{inspect, pipeline, scaffold};

/// An empty list of hosts means all of them, and an absent environment means every one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Command {
    Up { env: String },
    Plan { env: String },
    Destroy { env: String },
    Inventory { env: String },
    Deploy { env: String, playbook: Option<String>, args: Vec<String> },
    Tf { env: String, args: Vec<String> },
    Ssh { env: String, host: String, words: Vec<String> },
    Trust { env: String, host: String },
    Rebuild { env: String, hosts: Vec<String> },
    SnapshotCreate { env: String, name: Option<String>, hosts: Vec<String> },
    SnapshotList { env: String, hosts: Vec<String> },
    SnapshotDelete { env: String, name: String, hosts: Vec<String> },
    Rollback { env: String, name: String, hosts: Vec<String> },
    Drift { env: String },
    Graph { env: String },
    Validate { env: Option<String> },
    Doctor { env: Option<String> },
    Status { env: Option<String> },
    Runs { id: Option<String> },
    Init { dir: Option<PathBuf> },
    EnvList,
    EnvNew { name: String, from: String },
    EnvDiff { first: String, second: String },
    Schema,
}

/// The flags. Each command reads those that it has, and passes over the rest.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// Where to start looking for the lab, and what relative paths start from. Default: the working folder.
    pub dir: Option<PathBuf>,
    pub yes: bool,
    pub allow_destroy: Vec<String>,
    /// Empty for a bare `--confirm`.
    pub confirm: Option<String>,
    pub stacks: Vec<String>,
    pub limit: Option<String>,
    pub tags: Option<String>,
    pub changed: bool,
    pub check: bool,
    pub bootstrap: Vec<String>,
    pub snapshot: bool,
    pub start_afresh: bool,
    pub migrate_state: bool,
    pub skip_teardown: bool,
    pub detailed_exitcode: bool,
    /// A saved plan to apply.
    pub plan: Option<PathBuf>,
    /// Where to save the plan.
    pub out: Option<PathBuf>,
}

impl Options {
    pub(crate) fn path(&self, typed: &Path) -> Result<PathBuf> {
        Ok(crate::files::tidy(&std::path::absolute(self.dir.clone().unwrap_or_default().join(typed))?))
    }

    fn lab(&self) -> Result<Lab> {
        Lab::find(self.dir.as_deref().unwrap_or(Path::new(".")))
    }
}

impl Command {
    /// Its name as typed, and its environment.
    fn describe(&self) -> (&'static str, Option<&String>) {
        match self {
            Self::Up { env } => ("up", Some(env)),
            Self::Plan { env } => ("plan", Some(env)),
            Self::Destroy { env } => ("destroy", Some(env)),
            Self::Inventory { env } => ("inventory", Some(env)),
            Self::Deploy { env, .. } => ("deploy", Some(env)),
            Self::Tf { env, .. } => ("tf", Some(env)),
            Self::Ssh { env, .. } => ("ssh", Some(env)),
            Self::Trust { env, .. } => ("trust", Some(env)),
            Self::Rebuild { env, .. } => ("rebuild", Some(env)),
            Self::SnapshotCreate { env, .. } => ("snapshot create", Some(env)),
            Self::SnapshotList { env, .. } => ("snapshot list", Some(env)),
            Self::SnapshotDelete { env, .. } => ("snapshot delete", Some(env)),
            Self::Rollback { env, .. } => ("rollback", Some(env)),
            Self::Drift { env } => ("drift", Some(env)),
            Self::Graph { env } => ("graph", Some(env)),
            Self::Validate { env } => ("validate", env.as_ref()),
            Self::Doctor { env } => ("doctor", env.as_ref()),
            Self::Status { env } => ("status", env.as_ref()),
            Self::Runs { .. } => ("runs", None),
            Self::Init { .. } => ("init", None),
            Self::EnvList => ("env list", None),
            Self::EnvNew { name, .. } => ("env new", Some(name)),
            Self::EnvDiff { .. } => ("env diff", None),
            Self::Schema => ("schema", None),
        }
    }
}

/// Carries out a command. The summary is also the last event. Needs a Tokio runtime.
pub async fn execute(command: &Command, options: &Options, operator: &dyn Operator, interrupt: Interrupt) -> Summary {
    let (name, env) = command.describe();
    let summary = Summary { command: name.into(), env: env.cloned(), ..Summary::default() };
    let reporter = Reporter::new(operator, interrupt, summary);
    reporter.emit(Event::Start { version: event::VERSION, command: name.into(), env: env.cloned() });
    reporter.conclude(boxed(command, options, &reporter).await);
    let summary = reporter.summary_now();
    reporter.emit(Event::Summary(summary.clone()));
    summary
}

/// Otherwise the whole pipeline would be compiled again in every crate that awaits it.
fn boxed<'a>(command: &'a Command, options: &'a Options, reporter: &'a Reporter<'a>) -> LocalBoxFuture<'a, Result<()>> {
    Box::pin(dispatch(command, options, reporter))
}

async fn dispatch(command: &Command, options: &Options, reporter: &Reporter<'_>) -> Result<()> {
    let look = |env: &str| Session::look(options.lab()?.environment(env)?, options, reporter, false);
    match command {
        Command::Schema => reporter.text("schema", config::schema()),
        Command::Init { dir } => scaffold::init(&options.path(dir.as_deref().unwrap_or(Path::new(".")))?, reporter)?,
        Command::EnvNew { name, from } => scaffold::new_environment(&options.lab()?, name, from, reporter)?,
        Command::EnvList => inspect::list_environments(&options.lab()?, reporter),
        Command::EnvDiff { first, second } => {
            inspect::diff(&options.lab()?, [first, second], options, reporter).await?
        }
        Command::Runs { id } => inspect::runs(&options.lab()?, id.as_deref(), reporter)?,
        Command::Validate { env } => inspect::validate(&options.lab()?, env.as_deref(), options, reporter).await?,
        Command::Doctor { env } => inspect::doctor(&options.lab()?, env.as_deref(), options, reporter).await?,
        Command::Status { env } => inspect::status(&options.lab()?, env.as_deref(), options, reporter).await?,
        Command::Graph { env } => inspect::graph(&options.lab()?, env, options, reporter).await?,
        Command::Ssh { env, host, words } => pipeline::ssh(&look(env)?, host, words).await?,
        Command::SnapshotList { env, hosts } => pipeline::snapshots::list(&look(env)?, hosts).await?,
        _ => {
            let env = command.describe().1.expect("the other commands name an environment");
            let (loaded, options) = (options.lab()?.environment(env)?, pipeline::saved::options(options, env)?);
            let session = Session::begin(loaded, &options, reporter).await?;
            reporter.conclude(under_lock(command, &session).await);
            pipeline::hooks::at_end(&session).await;
            session.end()?;
        }
    }
    Ok(())
}

async fn under_lock(command: &Command, session: &Session<'_>) -> Result<()> {
    pipeline::recover(session).await?;
    match command {
        Command::Up { .. } => pipeline::up(session).await,
        Command::Plan { .. } => pipeline::plan(session).await,
        Command::Destroy { .. } => pipeline::destroy(session).await,
        Command::Inventory { .. } => pipeline::inventory(session).await,
        Command::Deploy { playbook, args, .. } => pipeline::deploy(session, playbook.as_deref(), args).await,
        Command::Tf { args, .. } => pipeline::tf(session, args).await,
        Command::Trust { host, .. } => pipeline::trust(session, host).await,
        Command::Rebuild { hosts, .. } => pipeline::rebuild(session, hosts).await,
        Command::SnapshotCreate { name, hosts, .. } => {
            pipeline::snapshots::create(session, name.as_deref(), hosts).await
        }
        Command::SnapshotDelete { name, hosts, .. } => pipeline::snapshots::delete(session, name, hosts).await,
        Command::Rollback { name, hosts, .. } => pipeline::snapshots::rollback(session, name, hosts).await,
        Command::Drift { .. } => inspect::drift(session).await,
        _ => unreachable!("this command takes no lock"),
    }
}

/// For completions: the environments of the lab at or above `dir`.
pub fn environment_names(dir: &Path) -> Vec<String> {
    Lab::find(dir).iter().flat_map(Lab::names).map(|name| name.to_string()).collect()
}

/// For completions: the hosts in an environment's generated inventory.
pub fn host_names(dir: &Path, env: &str) -> Vec<String> {
    let written = Lab::find(dir).and_then(|lab| Written::read(&lab.environment(env)?));
    written.iter().flat_map(|written| written.fleet.keys()).map(ToString::to_string).collect()
}
