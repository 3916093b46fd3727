//! `baobab tf`: the user's own Terraform command, with the environment's state, variables and secrets.

use super::{Inputs, Root};
use crate::error::{Result, problem};
use crate::process::spool::Listener;
use crate::{files, store};

/// How many leading words name the subcommand, and those words.
fn subcommand(args: &[String]) -> (usize, String) {
    let first = args.iter().position(|arg| !arg.starts_with('-')).unwrap_or(args.len());
    let is_nested = args.get(first).is_some_and(|word| ["state", "workspace"].contains(&word.as_str()));
    let end = args.len().min(first + 1 + usize::from(is_nested));
    (end, args[first..end].join(" "))
}

/// Anything not known to be harmless counts.
pub fn changes_state(args: &[String]) -> bool {
    const LOOKING: [&str; 17] = [
        "",
        "plan",
        "show",
        "output",
        "validate",
        "fmt",
        "graph",
        "console",
        "providers",
        "version",
        "get",
        "modules",
        "state list",
        "state show",
        "state pull",
        "workspace list",
        "workspace show",
    ];
    let moves =
        |arg: &String| ["migrate-state", "force-copy"].iter().any(|flag| arg.trim_start_matches('-').starts_with(flag));
    match subcommand(args).1.as_str() {
        "init" => args.iter().any(moves),
        other => !LOOKING.contains(&other),
    }
}

impl Root<'_> {
    pub fn wants_init(args: &[String]) -> bool {
        !["", "init", "fmt", "version"].contains(&subcommand(args).1.as_str())
    }

    pub fn wants_variables(args: &[String]) -> bool {
        ["plan", "apply", "destroy", "refresh", "import", "console", "test"].contains(&subcommand(args).1.as_str())
    }

    pub async fn pass_through(&self, args: &[String], inputs: &Inputs) -> Result<i32> {
        let (words, name) = subcommand(args);
        if args.iter().any(|arg| arg.starts_with("-chdir"))
            || ["workspace new", "workspace select"].contains(&name.as_str())
        {
            return Err(problem("that would leave the environment's own state")
                .hint("choose a root with --stack")
                .refusal());
        }
        if let Some(unsaved) = self.unsaved_state().filter(|_| Self::wants_variables(args) && changes_state(args)) {
            return Err(unsaved.refusal());
        }
        let folder = self.runner.folder("tf")?;
        let mut ours = Vec::new();
        let has_plan = name == "apply" && args[words..].last().is_some_and(|last| self.stack.dir.join(last).is_file());
        if Self::wants_variables(args) && !has_plan {
            ours.extend(self.variable_args(inputs, folder.path())?);
        }
        let mut cmd = self.cmd().envs(self.default_variables(has_plan)).without(["TF_IN_AUTOMATION"]);
        let mut _lock = None;
        if name == "init" {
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
                _ if name.starts_with("state ") || Self::wants_variables(args) => ours.push(flag),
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
        if code == 0 && name == "init" && changes_state(args) {
            store::save(&self.home.join("backend.json"), &self.backend.without_credentials())?;
            files::remove(&self.home.join("init-stamp"))?;
        }
        Ok(code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_known_to_look_leave_the_state_alone() {
        let changes = |line: &str| changes_state(&line.split(' ').map(String::from).collect::<Vec<_>>());
        assert!(
            ["apply", "-no-color destroy", "state rm x", "init -migrate-state", "something-new"]
                .into_iter()
                .all(changes)
        );
        assert!(!["plan -destroy", "state list", "init -upgrade", "-version", "output vms"].into_iter().any(changes));
    }
}
