//! Terragrunt sets a command up, and baobab runs it.
//!
//! After an interruption Terragrunt signals its Terraform twice and then kills it, and it mixes its hooks' output into
//! Terraform's. So it is given a stand-in, which hands the folder, arguments and variables of the call over and waits.
//! baobab runs Terraform as for any root, the stand-in ends as that did, and Terragrunt goes on to its later hooks.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Unit;
use crate::error::{Error, Result, problem};
use crate::process::Cmd;
use crate::process::spool::Listener;
use crate::terraform::backend::Backend;
use crate::terraform::{Arguments, Root};
use crate::{files, store};

/// Tells the call that baobab asked for from those that Terragrunt makes of its own accord.
const MARK: &str = "-baobab-handover=true";
/// What a pipe takes without a reader.
const MOST_CHARACTERS: usize = 4000;

/// An exit code, and the last words that the unit's error hooks are matched against.
pub type Ending = (i32, String);

/// How Terragrunt would have started Terraform.
#[derive(Debug, PartialEq)]
struct Call {
    dir: PathBuf,
    args: Vec<OsString>,
    env: BTreeMap<String, OsString>,
}

impl Call {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut parts = bytes.split(|byte| *byte == 0);
        let text = |part: &[u8]| OsString::from_vec(part.into());
        let (dir, count) = (text(parts.next()?).into(), str::from_utf8(parts.next()?).ok()?.parse().ok()?);
        let args = parts.by_ref().take(count).map(text).filter(|arg| arg != MARK).collect();
        let variable = |part: &[u8]| {
            let (name, value) = part.split_at(part.iter().position(|byte| *byte == b'=')?);
            Some((String::from_utf8(name.into()).ok()?, text(&value[1..])))
        };
        Some(Self { dir, args, env: parts.filter_map(variable).collect() })
    }

    /// The stand-in's file holds the unit's inputs, so it goes at once.
    fn take(file: &Path) -> Result<Self> {
        let bytes = fs_err::read(file)?;
        files::remove(file)?;
        Ok(Self::parse(&bytes).ok_or_else(|| problem("what Terragrunt meant to run can't be read"))?)
    }
}

impl Root<'_> {
    /// Has `run` carry out `cmd`: as it is in a plain root, and as Terragrunt completes it in a unit.
    pub(in crate::terraform) async fn within_unit<T>(
        &self,
        cmd: &Cmd,
        name: &str,
        run: impl AsyncFnOnce(Cmd) -> Result<T>,
        ending: fn(&T) -> Ending,
    ) -> Result<T> {
        let Some(unit) = &self.unit else { return run(cmd.clone()).await };
        let folder = self.runner.folder("handover")?;
        let (stand_in, answer) =
            (folder.path().join("bin").join(files::name_of(&self.binary)), folder.path().join("answer"));
        files::write_with_mode(&stand_in, include_bytes!("handover.sh"), 0o700)?;
        nix::unistd::mkfifo(&answer, nix::sys::stat::Mode::S_IRWXU).map_err(std::io::Error::from)?;
        let mut answer = fs_err::OpenOptions::new().read(true).write(true).open(answer)?;
        let terragrunt = self.terragrunt()?.args(["run", "--tf-forward-stdout", "--tf-path"]).arg(stand_in).arg("--");
        let terragrunt = terragrunt.args(cmd.words()).arg(MARK).env("BAOBAB_MARK", MARK).may_leave_daemon();
        let terragrunt = terragrunt.env("BAOBAB_TERRAFORM", &self.binary).env("BAOBAB_HANDOVER", folder.path());

        let turn = self.turn(unit).await?;
        let (has_ended, is_mocked, log) = (Cell::new(false), Cell::new(false), format!("terragrunt {name}"));
        let outer = async {
            let mut listener = |_, line: &str| {
                is_mocked.set(is_mocked.get() || unit.mocks_in(line).is_some());
                super::log::line(line).map(|line| line.replace(&format!(" {MARK}"), ""))
            };
            let finished = self.runner.follow(&terragrunt, &log, Listener::Lines(&mut listener)).await;
            has_ended.set(true);
            finished
        };
        let inner = async {
            let file = folder.path().join("call");
            while !file.exists() {
                if has_ended.get() {
                    return None;
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            drop(turn);
            let result = async { run(self.completed(unit, cmd, Call::take(&file)?)?).await }.await;
            let (code, words) = result.as_ref().map_or_else(|error| (1, error.words()), ending);
            // Closing it is an answer too, should this fail.
            writeln!(answer, "{code}\n{}", words.chars().take(MOST_CHARACTERS).collect::<String>()).ok();
            drop(answer);
            Some(result)
        };
        let (finished, result) = tokio::join!(outer, inner);
        let Some(result) = result else {
            self.runner.reporter.interrupt.check()?;
            return Err(finished?.failure(&format!("setting up {} with Terragrunt", self.place())).into());
        };
        let (result, finished) = (result?, finished?);
        if is_mocked.get() && cmd.words().first().is_some_and(|word| word == "plan") {
            let mocked = problem(format!("Terragrunt planned {} on mock outputs", self.place()));
            return Err(finished.with_log(mocked).hint("see that its dependencies' states can be read").refusal());
        }
        if finished.code != 0 && ending(&result).0 == 0 {
            self.runner.reporter.interrupt.check()?;
            return Err(Error::from(finished.failure(&format!("what Terragrunt runs after {name}"))));
        }
        Ok(result)
    }

    /// Runs a command that must succeed.
    pub(in crate::terraform) async fn run(&self, cmd: &Cmd, name: &str) -> Result<()> {
        self.within_unit(cmd, name, async |cmd| self.runner.run(&cmd, name).await, |()| (0, String::new())).await
    }

    /// To read a dependency's outputs, Terragrunt may write to that unit's cache, so one does it at a time.
    async fn turn(&self, unit: &Unit) -> Result<std::fs::File> {
        let lock = store::lock::open(&self.runner.scratch.join("terragrunt-turn"))?;
        while !unit.dependencies.is_empty() && matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            self.runner.pause(Duration::from_millis(20)).await?;
        }
        Ok(lock)
    }

    /// `cmd` with what Terragrunt has added, unless that leads to another state than the one that was judged.
    fn completed(&self, unit: &Unit, cmd: &Cmd, mut call: Call) -> Result<Cmd> {
        let refuse = |why: String, hint: &str| Err(problem(why).at(self.place()).hint(hint).refusal());
        if unit.working.as_ref().and_then(|dir| dir.canonicalize().ok()) != Some(call.dir.clone()) {
            return refuse("Terragrunt now works in another folder than it did".into(), "run this again");
        }
        let given = |name: &str| self.secrets.get(name).map(OsString::from).or_else(|| std::env::var_os(name));
        call.env.retain(|name, value| !name.starts_with("BAOBAB_") && given(name).as_ref() != Some(value));
        let names_state = |arg: &&OsString| {
            let flag = arg.to_string_lossy();
            ["-state", "-state-out"].contains(&flag.split('=').next().unwrap_or_default()) && !cmd.words().contains(arg)
        };
        let flag = call.args.iter().find(names_state).map(|_| "-state");
        let variable = ["TF_WORKSPACE", "TF_DATA_DIR"].into_iter().find(|name| call.env.contains_key(*name));
        if let Some(what) = flag.or(variable) {
            let hint = "take it out of extra_arguments, and name the state in remote_state";
            return refuse(format!("the unit sets {what}, which hides which state is meant"), hint);
        }
        let is_init = cmd.words().first().is_some_and(|word| word == "init");
        let recorded = Backend::recorded_in(&self.env.lab, self.dir()).filter(|_| !is_init);
        if let Some(recorded) = recorded.filter(|recorded| self.backend.contradicts(recorded)) {
            let (theirs, ours) = (recorded.place(), self.backend.place());
            let hint = "give all of the backend's settings in remote_state";
            return refuse(format!("Terragrunt would use {theirs}, but baobab judged {ours}"), hint);
        }
        self.hide_unit_secrets(call.env.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str()?))));
        if self.applies_plan(cmd) {
            call.env.retain(|name, _| name.strip_prefix("TF_VAR_").is_none_or(|name| !self.is_in_plan(name)));
        }
        // With that flag, a plan that has changes would pass for one that failed.
        call.args.retain(|arg| arg != "-detailed-exitcode" || cmd.words().contains(arg));
        Ok(cmd.clone().with_words(call.args).envs(call.env))
    }

    fn applies_plan(&self, cmd: &Cmd) -> bool {
        let words: Vec<String> = cmd.words().iter().map(|word| word.to_string_lossy().into()).collect();
        Arguments::parse(&words).plan_file(self.dir()).is_some()
    }

    /// An input may come out otherwise each time, as with `timestamp()`, and OpenTofu refuses one that the plan has.
    fn is_in_plan(&self, variable: &str) -> bool {
        !self.source.reads_variables_early && self.source.variables.get(variable).is_some_and(|known| !known.ephemeral)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_keeps_empty_words_and_every_character_of_a_value() {
        let bytes = format!("/a b\x003\0plan\0{MARK}\0\0TF_VAR_a-b=x=\ny\0");
        let env = [("TF_VAR_a-b".into(), "x=\ny".into())].into();
        let expected = Call { dir: "/a b".into(), args: vec!["plan".into(), "".into()], env };
        assert_eq!(Call::parse(bytes.as_bytes()), Some(expected));
    }
}
