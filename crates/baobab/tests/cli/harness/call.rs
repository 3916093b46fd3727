//! A program to run in a lab, and one that is running.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::{Lab, Pty, Run, eventually};

#[must_use]
pub struct Call<'a> {
    lab: &'a Lab,
    words: Vec<String>,
    env: BTreeMap<String, OsString>,
    dir: PathBuf,
    input: String,
}

impl<'a> Call<'a> {
    pub(super) fn new(lab: &'a Lab, words: Vec<String>) -> Self {
        Self { lab, words, env: lab.env.clone(), dir: lab.root.clone(), input: String::new() }
    }

    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Self {
        self.words.push(word.as_ref().to_str().unwrap().into());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn dir(mut self, dir: &str) -> Self {
        self.dir = self.lab.path(dir);
        self
    }

    pub fn stdin(mut self, input: &str) -> Self {
        self.input = input.into();
        self
    }

    /// In a session of its own, so that nothing reaches the terminal that the tests run in.
    pub(super) fn command(&self, setsid_flags: &[&str]) -> Command {
        let mut command = Command::new("setsid");
        command.args(setsid_flags).args(self.lab.namespace.entry()).args(&self.words);
        command.env_clear().envs(&self.env).current_dir(&self.dir);
        command
    }

    pub(super) fn shown(&self) -> String {
        shlex::try_join(self.words.iter().map(String::as_str)).unwrap()
    }

    #[track_caller]
    pub fn run(self) -> Run {
        self.spawn().wait()
    }

    pub fn spawn(self) -> Process {
        self.start(None)
    }

    /// With standard output going to `stdout`, such as a pipe that the test will close.
    pub fn spawn_into(self, stdout: impl Into<Stdio>) -> Process {
        self.start(Some(stdout.into()))
    }

    /// On a terminal of 80 columns.
    pub fn pty(self) -> Pty {
        Pty::start(&self)
    }

    /// Output goes to files, since a daemon that the program leaves behind would hold a pipe open.
    fn start(self, stdout: Option<Stdio>) -> Process {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(self.input.as_bytes()).and_then(|()| input.rewind()).unwrap();
        let files = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let [out, err] = files.each_ref().map(|file| file.as_file().try_clone().unwrap());
        let child = self.command(&[]).stdin(input).stdout(stdout.unwrap_or(out.into())).stderr(err).spawn().unwrap();
        Process { running: Running(child), shown: self.shown(), files }
    }
}

/// A child that is ended, by its id, when this is dropped.
pub(super) struct Running(pub Child);

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }

    /// As a shell gives it: 128 and the number of a fatal signal.
    pub fn code(&mut self) -> Option<i32> {
        let status = self.0.try_wait().unwrap()?;
        Some(status.code().unwrap_or_else(|| 128 + status.signal().unwrap()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.code().is_none() {
            kill(self.pid(), Signal::SIGTERM).ok();
            let began = Instant::now();
            eventually(|| self.code().is_some() || began.elapsed() > Duration::from_secs(10));
            self.0.kill().and_then(|()| self.0.wait()).ok();
        }
    }
}

/// A program in the background: baobab to be signalled, or a server. Dropping it ends it.
#[must_use]
pub struct Process {
    running: Running,
    shown: String,
    files: [NamedTempFile; 2],
}

impl Process {
    pub fn pid(&self) -> i32 {
        self.running.pid().as_raw()
    }

    pub fn is_running(&mut self) -> bool {
        self.running.code().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill(self.running.pid(), signal).unwrap();
        }
    }

    /// As a terminal's Ctrl-C does.
    pub fn signal_group(&mut self, signal: Signal) {
        if self.is_running() {
            // Just after its start, it has no group of its own yet.
            killpg(self.running.pid(), signal).or_else(|_| kill(self.running.pid(), signal)).unwrap();
        }
    }

    /// What it has printed until now. The code is -1 while it runs.
    pub fn so_far(&mut self) -> Run {
        let code = self.running.code().unwrap_or(-1);
        let read = |file: &NamedTempFile| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        Run { command: self.shown.clone(), code, stdout: read(&self.files[0]), stderr: read(&self.files[1]) }
    }

    /// Waits until `holds`, and fails with the program's output if it ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        let mut held = false;
        eventually(|| {
            let ended = !self.is_running();
            held = holds();
            held || ended
        });
        assert!(held, "it never came true that {what}\n{}", self.so_far());
    }

    /// Waits until either stream holds `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        eventually(|| !self.is_running() || self.so_far().text().contains(text));
        self.so_far().says(text);
    }

    #[track_caller]
    pub fn wait(mut self) -> Run {
        assert!(eventually(|| !self.is_running()), "it never ended\n{}", self.so_far());
        self.so_far()
    }
}
