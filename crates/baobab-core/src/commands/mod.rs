//! One file a verb, each reading its own flags. This one starts a command and finishes it, whatever its result.

mod adopt;
mod backup;
mod bundle;
mod deploy;
mod destroy;
mod doctor;
mod drift;
mod env;
mod exec;
mod graph;
mod inventory;
mod logs;
mod looking;
mod patch;
mod plan;
mod rebuild;
mod rehearse;
mod restore;
mod runs;
mod snapshot;
mod ssh;
mod ssh_config;
mod state;
mod status;
mod tf;
mod up;
mod upgrade;
mod validate;

use std::path::Path;

use futures_util::future::LocalBoxFuture;

use crate::config::{self, Environment, Hook, Lab};
use crate::error::{Result, problem};
use crate::event::{self, Event, Outcome, Summary};
use crate::execute::{self, Run};
use crate::interrupt::Interrupt;
use crate::inventory::Written;
use crate::plan::{Plan, consent};
use crate::reporter::{Operator, Reporter};
use crate::request::{Command, Options};
use crate::session::{Session, hooks};
use crate::stacks::Stacks;
use crate::{rehearsal, scaffold};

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
    let lab = || Lab::find(options.dir.as_deref().unwrap_or(Path::new(".")));
    let look = |env: &str| Session::look(lab()?.environment(env)?, reporter);
    let connect = |env: &str| Session::connecting(lab()?.environment(env)?, reporter);
    match command {
        Command::Schema => reporter.text("schema", config::schema()),
        Command::Init { dir } => {
            scaffold::init(&options.path(dir.as_deref().unwrap_or(Path::new(".")))?, reporter).await?
        }
        Command::EnvNew { name, from } => scaffold::new_environment(&lab()?, name, from, reporter)?,
        Command::Upgrade => upgrade::upgrade(&lab()?, options, reporter).await?,
        Command::EnvList => env::list(&lab()?, reporter),
        Command::EnvDiff { first, second } => env::diff(&lab()?, [first, second], reporter).await?,
        Command::Runs { id } => runs::runs(&lab()?, id.as_deref(), reporter)?,
        Command::Validate { env } => validate::validate(&lab()?, env.as_deref(), reporter).await?,
        Command::Doctor { env } => doctor::doctor(&lab()?, env.as_deref(), reporter).await?,
        Command::Status { env } => status::status(&lab()?, env.as_deref(), reporter).await?,
        Command::Graph { env } => graph::graph(&lab()?, env, reporter).await?,
        Command::Rehearse { env } => rehearse::rehearse(lab()?.environment(env)?, options, reporter).await?,
        Command::Ssh { env, host, words } if options.rehearsal => {
            reporter.exit_as(rehearsal::shell(&look(env)?, host, words).await?)
        }
        Command::Ssh { env, host, words } => ssh::ssh(&connect(env)?, host, words).await?,
        Command::Exec { env, pattern, words } => exec::exec(&connect(env)?, pattern.as_deref(), words, options).await?,
        Command::Logs { env, host, unit } => logs::logs(&connect(env)?, host, unit.as_deref(), options).await?,
        Command::SshConfig { env } => ssh_config::ssh_config(&lab()?, env.as_deref(), reporter).await?,
        Command::SnapshotList { env, hosts } => snapshot::list(&look(env)?, hosts).await?,
        Command::BackupList { env, hosts } => backup::list(&look(env)?, hosts).await?,
        Command::BundleCreate { file } => bundle::create(&lab()?, file, options, reporter).await?,
        Command::BundleRestore { file } => bundle::restore(&lab()?, file, options, reporter).await?,
        Command::StateList => state::list(&lab()?, reporter)?,
        Command::StateForget { env } => under_lock(command, state::on_record(&lab()?, env)?, options, reporter).await?,
        _ => {
            let env = command.describe().1.expect("the other commands name an environment");
            under_lock(command, lab()?.environment(env)?, options, reporter).await?;
        }
    }
    Ok(())
}

async fn under_lock(command: &Command, env: Environment, options: &Options, reporter: &Reporter<'_>) -> Result<()> {
    let says_protected = env.protected;
    let session = Session::begin(env, command.describe().0, reporter)?;
    let settles_it = matches!(command, Command::StateUnprotect { .. } | Command::StateForget { .. });
    if session.env.protected && !says_protected && !settles_it {
        let name = &session.env.name;
        let hint =
            format!("set protected: true again; if it is meant, `baobab state unprotect {name} --confirm={name}`");
        reporter.warn(problem(format!("{name} is still protected, though its settings no longer say so")).hint(hint));
    }
    let work = async {
        execute::recover(&session).await?;
        match command {
            Command::Up { .. } => up::up(&session, options).await,
            Command::Plan { .. } => plan::plan(&session, options).await,
            Command::Destroy { .. } => destroy::destroy(&session, options).await,
            Command::Inventory { .. } => inventory::inventory(&session, options).await,
            Command::Deploy { playbook, args, .. } => {
                deploy::deploy(&session, playbook.as_deref(), args, options).await
            }
            Command::Tf { args, .. } => tf::tf(&session, args, options).await,
            Command::Trust { host, .. } => ssh::trust(&session, host).await,
            Command::Rebuild { hosts, .. } => rebuild::rebuild(&session, hosts, options).await,
            Command::SnapshotCreate { name, hosts, .. } => {
                snapshot::create(&session, name.as_deref(), hosts, options).await
            }
            Command::SnapshotDelete { name, hosts, .. } => snapshot::delete(&session, name, hosts, options).await,
            Command::Rollback { name, hosts, .. } => snapshot::rollback(&session, name, hosts, options).await,
            Command::BackupCreate { hosts, .. } => backup::create(&session, hosts, options).await,
            Command::BackupDelete { ids, hosts, .. } => backup::delete(&session, ids, hosts, options).await,
            Command::Restore { host, .. } => restore::restore(&session, host, options).await,
            Command::Patch { .. } => patch::patch(&session, options).await,
            Command::Adopt { ids, .. } => adopt::adopt(&session, ids).await,
            Command::Drift { .. } => drift::drift(&session).await,
            Command::StateClaim { .. } => state::claim(&session, options).await,
            Command::StateForget { .. } => state::forget(&session, options).await,
            Command::StateUnprotect { .. } => state::unprotect(&session, says_protected, options).await,
            _ => unreachable!("this command takes no lock"),
        }
    };
    let (noted, worked) = tokio::join!(session.note_commit(), work);
    reporter.conclude(worked.and(noted));
    let result = reporter.summary.borrow().result;
    if let Some(hook) = last_hook(command, result) {
        reporter.conclude(hooks::run(&session, hook).await);
    }
    session.end()
}

fn last_hook(command: &Command, result: Outcome) -> Option<Hook> {
    use Command::{Deploy, Destroy, Patch, Rebuild, Restore, Rollback, Up};
    match (command, result) {
        (Up { .. } | Rebuild { .. }, Outcome::Done) => Some(Hook::AfterUp),
        (Destroy { .. }, Outcome::Done) => Some(Hook::AfterDestroy),
        (
            Up { .. }
            | Rebuild { .. }
            | Destroy { .. }
            | Deploy { .. }
            | Rollback { .. }
            | Restore { .. }
            | Patch { .. },
            Outcome::Failed,
        ) => Some(Hook::OnFailure),
        _ => None,
    }
}

/// For a verb that works without Terraform.
fn without_stacks<'a>(session: &'a Session<'a>, options: &Options) -> Run<'a> {
    Run::new(Stacks::none(session), consent::Given::of(options))
}

/// Gets consent to a plan, and carries it out.
async fn carry_out(run: &mut Run<'_>, plan: Plan) -> Result<()> {
    let approved = consent::ask(plan, &mut run.given, run.session.reporter).await?;
    execute::execute(run, approved).await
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
