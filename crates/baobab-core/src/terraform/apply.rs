//! `apply` of a saved plan, followed through its JSON progress lines.

use std::collections::BTreeSet;

use serde_json::Value;

use super::unsaved::Turn;
use super::{Inputs, Root, assertions};
use crate::error::{Error, Result, problem};
use crate::event::{Problem, State};
use crate::plan::{Apply, Permit};
use crate::process::spool::{Listener, Stream};
use crate::store::owed::Reached;

/// How far an apply got, by address.
#[derive(Debug, Default)]
pub struct Progress {
    pub reached: Reached,
    /// Began in any way.
    pub touched: BTreeSet<String>,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// A line was cut or garbled, as on a full disk.
    has_gap: bool,
}

impl Progress {
    /// Takes in a line, tells `report` of a resource's new state, and gives the text for the log.
    pub fn parse_line(&mut self, line: &str, report: &mut dyn FnMut(&str, State, &str)) -> Option<String> {
        let Ok(entry @ Value::Object(_)) = serde_json::from_str(line) else {
            self.has_gap |= line.contains('{');
            self.reached.whole &= !self.has_gap;
            return Some(line.into());
        };
        let text = |pointer: &str| entry.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (address, action) = (text("/hook/resource/addr"), text("/hook/action"));
        let stem = action.trim_end_matches('e');
        match text("/type") {
            "apply_start" | "apply_complete" if !["create", "update", "replace", "delete"].contains(&action) => {}
            "apply_start" => {
                self.touched.insert(address.into());
                if action != "delete" {
                    self.reached.began.insert(address.into());
                }
                report(address, State::Working, &format!("{stem}ing"));
            }
            "apply_complete" => {
                let set = if action == "delete" { &mut self.reached.deleted } else { &mut self.reached.ended };
                set.insert(address.into());
                report(address, State::Done, &format!("{stem}ed"));
            }
            "apply_errored" => {
                self.reached.failed.insert(address.into());
                report(address, State::Failed, &format!("could not {action}"));
            }
            // In the words that the plan had for it, so that it is said once.
            "diagnostic" if text("/diagnostic/summary") == assertions::SUMMARY => {
                self.warnings.extend(assertions::warnings(text("/diagnostic/detail")));
                return Some(format!("{}\n{}", text("/@message"), text("/diagnostic/detail")));
            }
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
                // Terraform gives its errors last.
                self.reached.whole = !self.errors.is_empty() && !self.has_gap;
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
        permit: &Permit<'_, Apply>,
        inputs: &Inputs,
        one_at_a_time: bool,
        progress: &mut Progress,
        report: &mut dyn FnMut(&str, State, &str),
    ) -> Result<()> {
        let turn = self.turn_to_apply(permit).await;
        progress.reached.whole = turn.is_err();
        let _turn = turn?;
        let folder = self.runner.folder("apply")?;
        let mut cmd = self
            .cmd()
            .args(["apply", "-input=false", "-json"])
            .args(self.state_flag())
            .envs(self.default_variables(true));
        if self.source.reads_variables_early || self.source.variables.values().any(|variable| variable.ephemeral) {
            cmd = cmd.args(self.variable_args(inputs, folder.path())?);
        }
        let cmd = cmd.args(one_at_a_time.then_some("-parallelism=1")).arg(self.plan_file());
        let mut listener = |stream: Stream, line: &str| match stream {
            Stream::Stdout => progress.parse_line(line, report),
            _ => Some(line.into()),
        };
        let name = self.step_name("apply");
        let follow = async |cmd| self.runner.follow(&cmd, &name, Listener::Lines(&mut listener)).await;
        let finished = self
            .within_unit(&cmd, &name, follow, |ended| (ended.code, ended.failure("apply").details.join("\n")))
            .await?;
        // A wrapper may lose the exit code.
        if finished.code == 0 && progress.errors.is_empty() {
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

    async fn turn_to_apply(&self, permit: &Permit<'_, Apply>) -> Result<Option<Turn<'_>>> {
        let turn = self.turn_to_write().await?;
        if permit.stack != self.stack.name || permit.file != self.plan_digest()? {
            return Err(problem("the plan file is not the one that has consent").hint("run this again").refusal());
        }
        Ok(turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_counts_as_whole_only_if_it_runs_unbroken_to_an_error() {
        let start = r#"{"type":"apply_start","hook":{"resource":{"addr":"vm"},"action":"create"}}"#;
        let error = r#"{"type":"diagnostic","diagnostic":{"severity":"error","summary":"no"}}"#;
        for (lines, whole) in [(vec![start, error], true), (vec![start], false), (vec![&start[..30], error], false)] {
            let mut progress = Progress::default();
            lines.iter().for_each(|line| drop(progress.parse_line(line, &mut |_, _, _| {})));
            assert_eq!(progress.reached.whole, whole, "{lines:?}");
        }
    }
}
