//! `baobab tf`: the user's own Terraform command, with the environment's state, variables and secrets.

use std::path::Path;

use super::init::Settings;
use super::state::with_serial_from;
use super::{Arguments, Inputs, Root, State};
use crate::error::{Result, problem};
use crate::files;
use crate::plan::{ByHand, Permit};
use crate::process::Cmd;
use crate::process::spool::Listener;

impl Root<'_> {
    /// `there` is the stack's state, if it has been read.
    pub async fn pass_through(
        &self,
        permit: &Permit<'_, ByHand>,
        inputs: &Inputs,
        there: Option<&State>,
    ) -> Result<i32> {
        let (mut typed, folder) = (Arguments::parse(&permit.args), self.runner.folder("tf")?);
        self.check_is_not_anothers(&typed.state_files(self.dir()))?;
        if let Some(there) = there.filter(|_| self.backend.kind != "local") {
            self.raise_pushed_serial(&mut typed, there, folder.path())?;
        }
        let (args, words, name) = (&typed.words[..], typed.head, &typed.subcommand);
        let _turn = if typed.changes_state() && !typed.mends() { self.turn_to_write().await? } else { None };
        let mut ours = Vec::new();
        let has_plan = typed.plan_file(self.dir()).is_some();
        let variables = if typed.wants_variables() && !has_plan {
            self.variable_args(inputs, folder.path())?
        } else if typed.takes_early_variables(self.source.dialect) {
            self.early_variable_args()
        } else {
            Vec::new()
        };
        let mut cmd = self.cmd().envs(self.default_variables(has_plan)).without(["TF_IN_AUTOMATION"]);
        let (mut _lock, mut _settings) = (None, None);
        if name == "init" {
            // Its arguments may point Terraform at another state, so the next command initialises afresh.
            files::remove(&self.stamp_file())?;
            let (cache, lock) = self.plugin_cache().await?;
            (cmd, _lock) = (cmd.envs(cache), Some(lock));
            let settings = self.backend_settings()?;
            ours.extend(settings.as_ref().map(Settings::flag));
            _settings = settings;
        } else if let Some(flag) = self.state_flag() {
            match name.as_str() {
                "state pull" | "state push" => {
                    let plain = problem(format!("this stack's state is a plain file: {}", self.backend.place()));
                    return Err(plain.hint("copy it as any other file").into());
                }
                "show" if args[words..].iter().all(|arg| arg.starts_with('-')) => {
                    ours.push(flag.replacen("-state=", "", 1))
                }
                "output" | "taint" | "untaint" => ours.push(flag),
                _ if name.starts_with("state ") || typed.wants_variables() => ours.push(flag),
                _ => {}
            }
        }
        // Flags come before any file, and `show` takes its state as one.
        let (flags, operands) = if name == "show" { (Vec::new(), ours) } else { (ours, Vec::new()) };
        let cmd = cmd.args(&args[..words]).args(variables).args(flags).args(&args[words..]).args(operands);
        let run = async |cmd: Cmd| {
            let cmd = cmd.prompts(true).ignoring_hangup();
            // The console needs the terminal, and a pulled state must come out whole.
            if ["console", "state pull"].contains(&name.as_str()) {
                return self.runner.attach(cmd).await;
            }
            Ok(self.runner.follow(&cmd, "tf", Listener::Raw).await?.code)
        };
        let code = match name.as_str() {
            // In a unit too these are about its own folder, not about the copy in the cache.
            "" | "fmt" => run(cmd.dir(&self.stack.dir)).await?,
            _ => self.within_unit(&cmd, "tf", run, |code| (*code, String::new())).await?,
        };
        self.unsaved_state().filter(|_| code != 0).into_iter().for_each(|unsaved| self.warn(unsaved));
        if code == 0 && name == "init" && typed.changes_state() {
            self.remember_backend()?;
        }
        Ok(code)
    }

    /// Has `state push -force` take a copy of its file, with a serial that the server has not had.
    fn raise_pushed_serial(&self, typed: &mut Arguments, there: &State, folder: &Path) -> Result<()> {
        // What is wrong with a file that is no state is Terraform's to say.
        let Some(Ok(pushed)) = typed.forced_state(self.dir()).map(|file| State::read(&file)) else {
            return Ok(());
        };
        if pushed.id.lineage.is_empty() || pushed.id.serial >= there.id.serial {
            return Ok(());
        }
        let copy = folder.join("pushed.tfstate");
        files::write_private(&copy, with_serial_from(&pushed.text, there)?)?;
        typed.words.pop();
        typed.words.push(copy.display().to_string());
        Ok(())
    }
}
