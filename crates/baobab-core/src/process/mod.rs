//! The only place that starts a child.
//!
//! A child gets a process group of its own, so that a terminal's Ctrl-C reaches only baobab, which passes
//! on exactly one SIGINT and then waits: a second one would make Terraform abandon work in flight.
//! A child writes to files, never to baobab's pipes, so that it outlives a killed baobab and a closed
//! terminal. See [`spool`].

pub mod jail;
pub mod memory;
pub mod spool;
pub mod walls;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::rc::Rc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::process::Child;

use crate::error::{Error, Result, problem};
use crate::event::Problem;
use crate::files;
use crate::reporter::Reporter;
use jail::Jail;

/// baobab's own secret, which no child gets.
pub const BUNDLE_PASSPHRASE: &str = "BAOBAB_BUNDLE_PASSPHRASE";

/// A command line, built in one place and run in another. Secrets go in `env`, never in `args`.
#[derive(Clone, Default)]
pub struct Cmd {
    program: PathBuf,
    args: Vec<OsString>,
    /// `None` takes a variable away.
    env: BTreeMap<String, Option<OsString>>,
    dir: Option<PathBuf>,
    prompts: bool,
    may_leave_daemon: bool,
    limit: Option<Duration>,
    input: Option<String>,
    most_output: Option<u64>,
    outside: bool,
}

impl Cmd {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..Self::default() }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.envs([(name, value)])
    }

    pub fn envs(mut self, variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<OsStr>)>) -> Self {
        self.env.extend(variables.into_iter().map(|(name, value)| (name.as_ref().into(), Some(value.as_ref().into()))));
        self
    }

    pub fn without(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.env.extend(names.into_iter().map(|name| (name.into(), None)));
        self
    }

    pub fn dir(mut self, dir: &Path) -> Self {
        self.dir = Some(dir.into());
        self
    }

    /// Keeps the child in the terminal's foreground group with baobab's input, or reading would stop it.
    pub fn prompts(mut self, prompts: bool) -> Self {
        self.prompts = prompts;
        self
    }

    /// What it leaves behind would pass for the child itself, so a later run doesn't wait for this one.
    pub fn may_leave_daemon(mut self) -> Self {
        self.may_leave_daemon = true;
        self
    }

    /// Only for questions whose answer may never come. Nothing that changes anything has a limit.
    pub fn limit(mut self, limit: Duration) -> Self {
        self.limit = Some(limit);
        self
    }

    /// Its standard input, which may hold a secret.
    pub fn input(mut self, text: String) -> Self {
        self.input = Some(text);
        self
    }

    /// Of each captured stream, one byte more than this is kept, which shows that there was more.
    pub fn most_output(mut self, bytes: Option<u64>) -> Self {
        self.most_output = bytes;
        self
    }

    /// Even in a rehearsal it runs on this machine as it is. Only for what fetches something, such as a secret.
    pub fn outside(mut self) -> Self {
        self.outside = true;
        self
    }

    /// Has another program start it.
    fn through(mut self, program: &str, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let inner = std::mem::replace(&mut self.program, program.into());
        self.args.splice(..0, words.into_iter().map(|word| word.as_ref().into()).chain([inner.into()]));
        self
    }

    /// Makes a foreground child outlive its terminal.
    pub fn ignoring_hangup(self) -> Self {
        self.through("sh", ["-c", r#"trap '' HUP; exec "$0" "$@""#])
    }

    pub fn words(&self) -> &[OsString] {
        &self.args
    }

    pub fn with_words(self, args: Vec<OsString>) -> Self {
        Self { args, ..self }
    }

    pub fn tool(&self) -> &str {
        files::name_of(&self.program)
    }

    pub fn shown(&self) -> String {
        let words = std::iter::once(self.tool().into()).chain(self.args.iter().map(|arg| arg.to_string_lossy()));
        words.collect::<Vec<_>>().join(" ")
    }
}

pub struct Captured {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Captured {
    pub fn success(&self) -> bool {
        self.code == 0
    }

    /// The standard output, or `what failed` with the tool's last words.
    pub fn or_fail(self, what: &str) -> Result<String> {
        if self.success() { Ok(self.stdout) } else { Err(self.failure(what).into()) }
    }

    pub fn failure(&self, what: &str) -> Problem {
        let lines: Vec<&str> = self.stderr.lines().filter(|line| !line.trim().is_empty()).collect();
        problem(format!("{what} failed")).with(lines[lines.len().saturating_sub(spool::LAST_WORDS)..].iter().copied())
    }
}

/// Starts children for one run.
#[derive(Clone)]
pub struct Runner<'a> {
    pub reporter: &'a Reporter<'a>,
    /// A private folder that lasts as long as the run.
    pub scratch: PathBuf,
    /// The run's log folder, and how messages show it. Commands that only look keep no logs.
    pub logs: Option<(PathBuf, String)>,
    pub uninterruptible: bool,
    /// A rehearsal's.
    pub jail: Option<Rc<Jail>>,
}

impl<'a> Runner<'a> {
    /// It keeps no logs.
    pub fn new(reporter: &'a Reporter<'a>, scratch: PathBuf) -> Self {
        Self { reporter, scratch, logs: None, uninterruptible: false, jail: None }
    }

    fn jail_of(&self, cmd: &Cmd) -> Option<&Jail> {
        self.jail.as_deref().filter(|_| !cmd.outside)
    }

    /// Every child is made here, so whatever context a run's children need is the runner's to give.
    fn command(&self, cmd: &Cmd) -> Result<tokio::process::Command> {
        tracing::debug!(dir = ?cmd.dir, "running {}", self.reporter.redacted(cmd.shown()));
        let confined = self.jail_of(cmd).map(|jail| jail.confine(cmd)).transpose()?;
        let cmd = confined.as_ref().unwrap_or(cmd);
        let mut command = tokio::process::Command::new(&cmd.program);
        command.args(&cmd.args).env_remove(BUNDLE_PASSPHRASE);
        for (name, value) in &cmd.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(dir) = &cmd.dir {
            command.current_dir(dir);
        }
        if !cmd.prompts {
            command.stdin(Stdio::null()).process_group(0);
        }
        if let Some(text) = &cmd.input {
            let file = memory::nameless()?;
            file.write_all_at(text.as_bytes(), 0)?;
            command.stdin(file);
        }
        Ok(command)
    }

    fn spawn(&self, cmd: &Cmd, stdout: impl Into<Stdio>, stderr: impl Into<Stdio>) -> Result<Child> {
        self.command(cmd)?.stdout(stdout).stderr(stderr).spawn().map_err(|error| {
            let failed = problem(format!("can't start {}: {error}", cmd.program.display()));
            failed.hint("check that it is installed and executable; `baobab doctor` lists the tools").into()
        })
    }

    /// For children that must run to their end even after an interruption, such as those that tidy up.
    pub fn uninterruptible(&self) -> Self {
        Self { uninterruptible: true, ..self.clone() }
    }

    /// Runs a child for its answer, which is never logged. The answer goes through files in memory, since
    /// a pipe would be held open by whatever the child leaves behind, such as ssh's master.
    pub async fn capture(&self, cmd: &Cmd) -> Result<Captured> {
        self.may_start()?;
        let (stdout, stderr) = (memory::nameless()?, memory::nameless()?);
        let code = self.wait(cmd, self.spawn(cmd, stdout.try_clone()?, stderr.try_clone()?)?).await?;
        let read = |mut file: File| -> Result<String> {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.take(cmd.most_output.map_or(u64::MAX, |most| most + 1)).read_to_end(&mut bytes)?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        if code != 0 {
            self.may_start()?;
        }
        Ok(Captured { code, stdout: read(stdout)?, stderr: read(stderr)? })
    }

    /// Hands the terminal to a child, and gives its exit code.
    pub async fn attach(&self, cmd: Cmd) -> Result<i32> {
        let cmd = cmd.prompts(true);
        self.wait(&cmd, self.spawn(&cmd, Stdio::inherit(), Stdio::inherit())?).await
    }

    fn may_start(&self) -> Result<()> {
        if self.uninterruptible { Ok(()) } else { self.reporter.interrupt.check() }
    }

    async fn wait(&self, cmd: &Cmd, mut child: Child) -> Result<i32> {
        let interrupt = &self.reporter.interrupt;
        let pid = child.id().map(|id| Pid::from_raw(id as i32));
        tokio::select! {
            status = child.wait() => return Ok(code_of(cmd, status?)),
            () = interrupt.raised(), if !self.uninterruptible => {
                // A foreground child has had the terminal's own SIGINT.
                if let Some(pid) = pid.filter(|_| !(cmd.prompts && interrupt.was_ctrl_c())) {
                    // What enters a jail passes no signal on.
                    if self.jail_of(cmd).is_some() { killpg(pid, Signal::SIGINT) } else { kill(pid, Signal::SIGINT) }.ok();
                }
            }
            () = tokio::time::sleep(cmd.limit.unwrap_or_default()), if cmd.limit.is_some() => {
                pid.map(|pid| killpg(pid, Signal::SIGKILL));
            }
        }
        Ok(code_of(cmd, child.wait().await?))
    }

    /// Waits, unless the run is interrupted first.
    pub async fn pause(&self, duration: Duration) -> Result<()> {
        tokio::select! {
            () = tokio::time::sleep(duration) => Ok(()),
            () = self.reporter.interrupt.raised() => Err(Error::interrupted()),
        }
    }

    /// A new private folder in the run's scratch space.
    pub fn folder(&self, prefix: &str) -> Result<tempfile::TempDir> {
        Ok(tempfile::Builder::new().prefix(prefix).tempdir_in(&self.scratch)?)
    }
}

fn code_of(cmd: &Cmd, status: ExitStatus) -> i32 {
    tracing::debug!("{} ended with {status}", cmd.tool());
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}
