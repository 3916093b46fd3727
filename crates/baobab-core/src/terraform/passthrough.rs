//! `baobab tf`: the user's own Terraform command, with the environment's state, variables and secrets.

use super::{Arguments, Inputs, Root};
use crate::error::{Result, problem};
use crate::files;
use crate::plan::{ByHand, Permit};
use crate::process::spool::Listener;

impl Root<'_> {
    pub async fn pass_through(&self, permit: &Permit<'_, ByHand>, inputs: &Inputs) -> Result<i32> {
        let typed = Arguments::parse(&permit.args);
        let (args, words, name) = (&typed.words[..], typed.head, &typed.subcommand);
        if let Some(unsaved) = self.unsaved_state().filter(|_| typed.wants_variables() && typed.changes_state()) {
            return Err(unsaved.refusal());
        }
        let folder = self.runner.folder("tf")?;
        let mut ours = Vec::new();
        let has_plan = typed.plan_file(&self.stack.dir).is_some();
        if typed.wants_variables() && !has_plan {
            ours.extend(self.variable_args(inputs, folder.path())?);
        }
        let mut cmd = self.cmd().envs(self.default_variables(has_plan)).without(["TF_IN_AUTOMATION"]);
        let mut _lock = None;
        if name == "init" {
            // Its arguments may point Terraform at another state, so the next command initialises afresh.
            files::remove(&self.home.join("init-stamp"))?;
            let (cache, lock) = self.plugin_cache().await?;
            (cmd, _lock) = (cmd.env("TF_PLUGIN_CACHE_DIR", cache), Some(lock));
            ours.extend(self.backend_args(folder.path())?);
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
        let (before, after) = if name == "show" { (args, &[][..]) } else { args.split_at(words) };
        let cmd = cmd.args(before).args(ours).args(after).prompts(true).ignoring_hangup();
        // The console needs the terminal, and a pulled state must come out whole.
        if ["console", "state pull"].contains(&name.as_str()) {
            return self.runner.attach(cmd).await;
        }
        let code = self.runner.follow(&cmd, "tf", Listener::Raw).await?.code;
        if code == 0 && name == "init" && typed.changes_state() {
            self.remember_backend()?;
        }
        Ok(code)
    }
}
