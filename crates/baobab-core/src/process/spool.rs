//! Runs a tool with its output in private files, which baobab follows, redacts and logs.
//!
//! A listener gets each line as the tool wrote it. Only what it gives back is redacted, on its way to the log.
//!
//! The child's standard output is locked before it starts. The lock belongs to the open file, so it lasts
//! exactly as long as the child, with no moment in which a killed baobab leaves an unrecorded child.
//! Provisioners get other descriptors, so a container that outlives Terraform holds nothing.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err::os::unix::fs::OpenOptionsExt;

use super::{Cmd, Runner};
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::files;
use crate::redact::{self, Flow, Redactor};

pub const LAST_WORDS: usize = 25;
const PREFIX: &str = "spool-";
/// Has a fingerprint of each secret that was known when the child started. The folder's name is their salt.
const KNOWN: &str = "known-secrets-1";
const CHUNK: usize = 64 << 10;
const LONGEST_LINE: usize = 1 << 20;
/// Names the file to which a child may write events, one a line.
const EVENTS_VARIABLE: &str = "BAOBAB_EVENTS";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
    Events,
}

const STREAMS: [(Stream, &str); 3] =
    [(Stream::Stdout, "stdout"), (Stream::Stderr, "stderr"), (Stream::Events, "events")];

pub enum Listener<'a> {
    /// Sees each line, and gives the text to log in its place.
    Lines(&'a mut dyn FnMut(Stream, &str) -> Option<String>),
    /// Output is passed on as it comes, since a prompt ends in no newline.
    Raw,
}

pub fn as_written(_: Stream, line: &str) -> Option<String> {
    Some(line.into())
}

pub struct Finished {
    pub code: i32,
    stdout: VecDeque<String>,
    stderr: VecDeque<String>,
    pub log: Option<String>,
}

impl Finished {
    pub fn failure(&self, what: &str) -> Problem {
        let words = if self.stderr.is_empty() { &self.stdout } else { &self.stderr };
        self.with_log(problem(format!("{what} failed")).with(words))
    }

    pub fn with_log(&self, problem: Problem) -> Problem {
        problem.with(self.log.iter().map(|log| format!("log: {log}")))
    }
}

struct Follower {
    stream: Stream,
    file: File,
    /// Read, but not yet a whole line.
    unread: Vec<u8>,
    /// For the log, but perhaps the start of a secret.
    unshown: redact::Stream,
}

impl Follower {
    fn open(folder: &Path) -> Result<Vec<Self>> {
        let existing = STREAMS.iter().filter(|(_, name)| folder.join(name).exists());
        let open = |&(stream, name): &(Stream, &str)| {
            Ok(Self { stream, file: File::open(folder.join(name))?, unread: Vec::new(), unshown: Default::default() })
        };
        existing.map(open).collect()
    }

    /// Reads one chunk, and gives its length.
    fn read(&mut self) -> usize {
        (&self.file).take(CHUNK as u64).read_to_end(&mut self.unread).unwrap_or(0)
    }

    /// The whole lines that have been read. One that is too long comes in pieces.
    fn take_lines(&mut self, ended: bool) -> String {
        let cut = match self.unread.iter().rposition(|byte| *byte == b'\n') {
            _ if ended => self.unread.len(),
            Some(end) => end + 1,
            None if self.unread.len() > LONGEST_LINE => {
                self.unread.len() - self.unread.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len())
            }
            None => 0,
        };
        String::from_utf8_lossy(self.unread.drain(..cut).as_slice()).into_owned()
    }
}

struct Sink<'a> {
    runner: &'a Runner<'a>,
    name: &'a str,
    listener: Listener<'a>,
    log: Option<File>,
    finished: Finished,
}

impl Sink<'_> {
    /// Passes on one chunk of each stream, and says whether there may be more.
    fn pump(&mut self, followers: &mut [Follower], child_ended: bool) -> bool {
        let mut any_more = false;
        for follower in followers {
            let length = follower.read();
            let more = length == CHUNK;
            let ended = child_ended && !more;
            any_more |= more;
            match self.listener {
                Listener::Raw => follower.unshown.push(&std::mem::take(&mut follower.unread)),
                Listener::Lines(_) => self.pass_lines(follower, ended),
            }
            let flow = match length {
                _ if ended => Flow::Ended,
                0 => Flow::Paused,
                _ => Flow::Running,
            };
            let text = follower.unshown.take(&self.runner.reporter.redactor.borrow(), flow);
            if !text.is_empty() {
                // A full disk must not stop baobab from seeing the tool through.
                self.log.as_mut().map(|log| log.write_all(text.as_bytes()));
                self.runner.reporter.output(self.name, follower.stream == Stream::Stderr, text);
            }
        }
        any_more
    }

    fn pass_lines(&mut self, follower: &mut Follower, ended: bool) {
        let Listener::Lines(listener) = &mut self.listener else { return };
        let stream = follower.stream;
        let tail = if stream == Stream::Stderr { &mut self.finished.stderr } else { &mut self.finished.stdout };
        for piece in follower.take_lines(ended).split_inclusive('\n') {
            let Some(text) = listener(stream, piece.trim_end_matches(['\n', '\r'])) else { continue };
            let redactor = self.runner.reporter.redactor.borrow();
            tail.extend(text.lines().filter(|line| !line.trim().is_empty()).map(|line| redactor.shorten(line, 500)));
            tail.drain(..tail.len().saturating_sub(LAST_WORDS));
            follower.unshown.push(text.as_bytes());
            if ended || piece.ends_with('\n') {
                follower.unshown.push(b"\n");
            }
        }
    }
}

fn on_disk(name: &str) -> String {
    name.replace([' ', '/'], "-")
}

fn append(path: &Path) -> Result<File> {
    Ok(fs_err::OpenOptions::new().append(true).create(true).mode(0o600).open(path)?.into_file())
}

impl Runner<'_> {
    /// Runs a tool to its end, logging to `name.log`. After an interruption the result is still the
    /// tool's own, since what it did until then has to be recorded.
    pub async fn follow<'a>(&'a self, cmd: &Cmd, name: &'a str, listener: Listener<'a>) -> Result<Finished> {
        self.may_start()?;
        let name_on_disk = on_disk(name);
        let folder = self.folder(&format!("{PREFIX}{name_on_disk}."))?;
        let [stdout, stderr, events] = STREAMS.map(|(_, name)| folder.path().join(name));
        let stdout = append(&stdout)?;
        if !cmd.may_leave_daemon {
            stdout.lock()?;
        }
        let stderr = append(&stderr)?;
        append(&events)?;
        let known = self.reporter.redactor.borrow().fingerprints(files::name_of(folder.path()));
        append(&folder.path().join(KNOWN))?.write_all(&serde_json::to_vec(&known)?)?;
        let mut followers = Follower::open(folder.path())?;

        // What a passed-through command prints may be anything that the user asked of the state.
        let logs = self.logs.as_ref().filter(|_| matches!(listener, Listener::Lines(_)));
        let mut log = logs.map(|(logs, _)| append(&logs.join(format!("{name_on_disk}.log")))).transpose()?;
        if let Some(log) = &mut log {
            writeln!(log, "$ {}", self.reporter.redacted(cmd.shown()))?;
        }
        let shown = logs.map(|(_, shown)| format!("{shown}/{name_on_disk}.log"));
        let finished = Finished { code: 0, stdout: VecDeque::new(), stderr: VecDeque::new(), log: shown };
        let mut sink = Sink { runner: self, name, listener, log, finished };

        let child = self.spawn(&cmd.clone().env(EVENTS_VARIABLE, events), stdout, stderr)?;
        child.id().map(|pid| std::fs::write(folder.path().join("pid"), pid.to_string()));
        let mut waiting = std::pin::pin!(self.wait(cmd, child));
        let code = loop {
            let rest = if sink.pump(&mut followers, false) { Duration::ZERO } else { Duration::from_millis(25) };
            tokio::select! {
                code = &mut waiting => break code?,
                () = tokio::time::sleep(rest) => {}
            }
        };
        while sink.pump(&mut followers, true) {}
        Ok(Finished { code, ..sink.finished })
    }

    /// Runs a tool that must succeed.
    pub async fn run(&self, cmd: &Cmd, name: &str) -> Result<()> {
        let finished = self.follow(cmd, name, Listener::Lines(&mut as_written)).await?;
        if finished.code == 0 {
            return Ok(());
        }
        self.may_start()?;
        Err(finished.failure(&format!("{} ({name})", cmd.tool())).into())
    }
}

/// The spool of a child whose baobab was killed.
pub struct Leftover {
    pub name: String,
    folder: PathBuf,
}

impl Leftover {
    pub fn find(scratch: &Path) -> Vec<Self> {
        let found = files::entries(scratch).into_iter().filter_map(|folder| {
            let name = files::name_of(&folder).strip_prefix(PREFIX)?.rsplit_once('.')?.0.to_string();
            Some(Self { name, folder })
        });
        found.collect()
    }

    /// Whether it was followed under this name.
    pub fn is_of(&self, name: &str) -> bool {
        self.name == on_disk(name)
    }

    pub fn is_running(&self) -> bool {
        File::open(self.folder.join("stdout")).is_ok_and(|stdout| stdout.try_lock().is_err())
    }

    pub fn pid(&self) -> String {
        std::fs::read_to_string(self.folder.join("pid")).unwrap_or_else(|_| "unknown".into())
    }

    /// Whether the redactor knows every secret that the killed run did, so that the output may be logged.
    pub fn can_be_masked(&self, redactor: &Redactor) -> bool {
        let then = std::fs::read(self.folder.join(KNOWN)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        then.is_some_and(|then: BTreeSet<String>| then.is_subset(&redactor.fingerprints(files::name_of(&self.folder))))
    }

    /// Goes through the output as `follow` would have, and appends it to the log in `logs`, if any.
    pub fn replay<'a>(&'a self, runner: &'a Runner<'a>, logs: Option<&Path>, listener: Listener<'a>) -> Result<()> {
        let log = logs.map(|logs| append(&logs.join(format!("{}.recovered.log", self.name)))).transpose()?;
        let finished = Finished { code: 0, stdout: VecDeque::new(), stderr: VecDeque::new(), log: None };
        let mut sink = Sink { runner, name: &self.name, listener, log, finished };
        let mut followers = Follower::open(&self.folder)?;
        while sink.pump(&mut followers, true) {}
        Ok(())
    }
}
