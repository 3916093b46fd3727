//! `apply` of a saved plan, followed through its JSON progress lines.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Inputs, Root};
use crate::error::{Error, Result, problem};
use crate::event::{Problem, State};
use crate::process::spool::{Listener, Stream};

/// Proxmox's and Terraform's errors that a second try may get past.
const TRANSIENT: [&str; 5] =
    ["can't lock file", "got lock request timeout", "got no worker upid", "VM is locked", "Saved plan is stale"];
const PERMANENT: [&str; 9] = [
    "HTTP 401",
    "HTTP 403",
    "Parameter verification failed",
    "already exists",
    "Cannot shrink",
    "is lower than current size",
    "protection mode enabled",
    "only root can set",
    "could not save its state",
];

pub fn is_transient(error: &Error) -> bool {
    let words = error.words();
    TRANSIENT.iter().any(|text| words.contains(text)) && !PERMANENT.iter().any(|text| words.contains(text))
}

/// How far an apply got, by address.
#[derive(Debug, Default)]
pub struct Progress {
    /// Began to be created or updated.
    pub began: BTreeSet<String>,
    pub ended: BTreeSet<String>,
    pub deleted: BTreeSet<String>,
    /// Began in any way.
    pub touched: BTreeSet<String>,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

impl Progress {
    /// Takes in a line, tells `report` of a resource's new state, and gives the text for the log.
    pub fn hear(&mut self, line: &str, report: &mut dyn FnMut(&str, State, &str)) -> Option<String> {
        let Ok(entry @ Value::Object(_)) = serde_json::from_str(line) else { return Some(line.into()) };
        let text = |pointer: &str| entry.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (address, action) = (text("/hook/resource/addr"), text("/hook/action"));
        let stem = action.trim_end_matches('e');
        match text("/type") {
            "apply_start" | "apply_complete" if !["create", "update", "replace", "delete"].contains(&action) => {}
            "apply_start" => {
                self.touched.insert(address.into());
                self.began.extend((action != "delete").then(|| address.into()));
                report(address, State::Working, &format!("{stem}ing"));
            }
            "apply_complete" => {
                let set = if action == "delete" { &mut self.deleted } else { &mut self.ended };
                set.insert(address.into());
                report(address, State::Done, &format!("{stem}ed"));
            }
            "apply_errored" => report(address, State::Failed, &format!("could not {action}")),
            "diagnostic" => {
                let line = entry.pointer("/diagnostic/range/start/line");
                let place = line.map(|line| format!("{}:{line}", text("/diagnostic/range/filename")));
                let detail: Vec<&str> =
                    text("/diagnostic/detail").lines().filter(|line| !line.trim().is_empty()).collect();
                let said = problem(text("/diagnostic/summary"))
                    .with(Some(text("/diagnostic/address")).filter(|address| !address.is_empty()))
                    .with(place)
                    .with(detail[detail.len().saturating_sub(15)..].iter().copied());
                let logged = format!("{}\n{}", text("/@message"), text("/diagnostic/detail"));
                if text("/diagnostic/severity") == "error" { &mut self.errors } else { &mut self.warnings }.push(said);
                return Some(logged);
            }
            // These hold the outputs' values.
            "outputs" => return None,
            _ => {}
        }
        Some(text("/@message").into())
    }
}

impl Root<'_> {
    /// Applies the stack's plan file. `progress` holds what happened, however it ends.
    pub async fn apply(
        &self,
        inputs: &Inputs,
        one_at_a_time: bool,
        progress: &mut Progress,
        report: &mut dyn FnMut(&str, State, &str),
    ) -> Result<()> {
        let folder = self.runner.folder("apply")?;
        let mut cmd = self
            .cmd()
            .args(["apply", "-input=false", "-json"])
            .args(self.state_flag())
            .envs(self.default_variables(true));
        if self.source.variables.values().any(|variable| variable.ephemeral) {
            cmd = cmd.args(self.variable_args(inputs, folder.path())?);
        }
        let cmd = cmd.args(one_at_a_time.then_some("-parallelism=1")).arg(self.plan_file());
        let mut listener = |stream: Stream, line: &str| match stream {
            Stream::Stdout => progress.hear(line, report),
            _ => Some(line.into()),
        };
        let name = self.step_name("apply");
        let finished = self.runner.follow(&cmd, &name, Listener::Lines(&mut listener)).await?;
        if finished.code == 0 {
            return Ok(());
        }
        if self.unsaved_state().is_none() {
            self.runner.reporter.interrupt.check()?;
        }
        let mut error = Error::from(finished.failure(&name));
        if !progress.errors.is_empty() {
            error.problems = progress.errors.drain(..).map(|said| finished.with_log(said)).collect();
        }
        Err(self.diagnose(error))
    }
}
