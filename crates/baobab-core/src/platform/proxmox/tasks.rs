//! Waiting for Proxmox's tasks.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;

use super::api::{Api, escaped};
use crate::error::{Error, Kind, Result, problem};
use crate::event::Problem;
use crate::machine::proxmox::advise;
use crate::platform::Progress;

const LONGEST: Duration = Duration::from_secs(30 * 60);
/// A task goes on while the API restarts or the network drops for a moment.
const FAILED_POLLS: u64 = 5;
const LINES_AT_ONCE: usize = 500;
const ERRORS_KEPT: usize = 5;

static PERCENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:INFO: +|progress )(\d{1,3}%)").expect("a valid pattern"));

pub struct Task<'t> {
    api: &'t Api<'t>,
    id: &'t str,
    /// Lines of its log that have been read.
    read: usize,
    errors: VecDeque<String>,
}

impl<'t> Task<'t> {
    pub fn new(api: &'t Api<'t>, id: &'t str) -> Self {
        Self { api, id, read: 0, errors: VecDeque::new() }
    }

    /// Its id has the form `UPID:NODE:…`.
    fn path(&self, rest: &str) -> String {
        let node = self.id.split(':').nth(1).unwrap_or_default();
        format!("/nodes/{}/tasks/{}/{rest}", escaped(node), escaped(self.id))
    }

    pub async fn wait(mut self) -> Result<()> {
        self.end(None).await
    }

    /// For one that copies disks, and so takes as long as it takes.
    pub async fn follow(mut self, progress: Progress<'_>) -> Result<()> {
        let ended = self.end(Some(progress)).await;
        if ended.as_ref().is_err_and(|error| error.kind == Kind::Interrupted) {
            self.api.runner.reporter.note(problem("Proxmox goes on with its task").at(self.id));
        }
        ended
    }

    async fn end(&mut self, progress: Option<Progress<'_>>) -> Result<()> {
        let (began, id, mut failed_polls) = (Instant::now(), self.id, 0);
        let lost = |error: Error| {
            let note = |problem: Problem| problem.at(format!("the task {id} may still be at work"));
            Error { kind: error.kind, problems: error.problems.into_iter().map(note).collect() }
        };
        while progress.is_some() || began.elapsed() < LONGEST {
            let mut pause = (began.elapsed() / 4).clamp(Duration::from_millis(100), Duration::from_secs(2));
            match self.api.get(&self.path("status")).await {
                Ok(task) => {
                    failed_polls = 0;
                    if let Some(progress) = progress {
                        self.read_log(progress).await;
                    }
                    if task["status"] == "stopped" {
                        return self.outcome(task["exitstatus"].as_str().unwrap_or("no word of how"));
                    }
                }
                Err(error) if error.kind == Kind::Interrupted || failed_polls == FAILED_POLLS => {
                    return Err(lost(error));
                }
                Err(_) => {
                    failed_polls += 1;
                    pause = Duration::from_secs(failed_polls);
                }
            }
            self.api.runner.pause(pause).await?;
        }
        Err(problem(format!("the task {id} is still at work after 30 minutes")).hint("follow it in Proxmox").into())
    }

    /// The log only adds to the status, so one that can't be read is no failure.
    async fn read_log(&mut self, progress: Progress<'_>) {
        let mut percent = None;
        loop {
            let page = self.path(&format!("log?start={}&limit={LINES_AT_ONCE}", self.read));
            let lines = self.api.list(&page).await.unwrap_or_default();
            // An empty log has this one line, which the first real one takes the place of.
            for line in lines.iter().filter_map(|line| line["t"].as_str()).filter(|line| *line != "no content") {
                self.read += 1;
                percent = PERCENT.captures(line).map(|found| found[1].to_string()).or(percent);
                // A compressor complains in its own words.
                self.errors.extend(
                    line.strip_prefix("ERROR: ").or(line.starts_with("zstd: ").then_some(line)).map(String::from),
                );
                self.errors.drain(..self.errors.len().saturating_sub(ERRORS_KEPT));
            }
            if lines.len() < LINES_AT_ONCE {
                break;
            }
        }
        percent.iter().for_each(|percent| progress(percent));
    }

    /// A backup that fails ends with just "job errors", and has the cause in its log.
    fn outcome(&self, exit_status: &str) -> Result<()> {
        if exit_status == "OK" || exit_status.starts_with("WARNINGS") {
            return Ok(());
        }
        Err(advise(problem(format!("Proxmox's task failed: {exit_status}")).with(&self.errors).into()))
    }
}
