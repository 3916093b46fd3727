//! The user's own commands at the turns of a run. No shell reads them.

use crate::error::Result;
use crate::event::Outcome;
use crate::files;
use crate::process::Cmd;
use crate::session::Session;

/// A failing `before_` hook stops the run. Any other only warns, since what it follows has happened.
pub async fn run(session: &Session<'_>, hook: &str) -> Result<()> {
    match run_commands(session, hook).await {
        Err(error) if !hook.starts_with("before_") => {
            error.unless_interrupted()?.problems.into_iter().for_each(|problem| session.reporter.warn(problem));
            Ok(())
        }
        ran => ran,
    }
}

async fn run_commands(session: &Session<'_>, hook: &str) -> Result<()> {
    let (env, runner) = (&session.env, &session.runner);
    if env.hooks[hook].is_empty() {
        return Ok(());
    }
    let (name, summary) = (format!("hook {hook}"), runner.scratch.join("summary.json"));
    let step = session.reporter.step(&name)?;
    files::write_private(&summary, serde_json::to_vec(&session.reporter.summary_now())?)?;
    // A failure to fetch a secret may be the very thing that this hook is to report.
    let secrets = match session.secrets.for_hooks(env, runner).await {
        Err(_) if hook == "on_failure" => Default::default(),
        secrets => secrets?,
    };
    for words in &env.hooks[hook] {
        let program = env.lab.tool(&words[0]).unwrap_or_else(|| words[0].clone().into());
        let cmd = Cmd::new(program).args(&words[1..]).dir(&env.lab.root).envs(&secrets).env("BAOBAB_SUMMARY", &summary);
        let cmd = cmd.envs([("BAOBAB_ENV", &*env.name), ("BAOBAB_HOOK", hook), ("BAOBAB_RUN", session.run_id())]);
        runner.run(&cmd, &name).await?;
    }
    step.done("");
    Ok(())
}

/// The hook that follows from how the command ended.
pub async fn at_end(session: &Session<'_>) {
    let summary = session.reporter.summary.borrow().clone();
    let hook = match (summary.command.as_str(), summary.result) {
        ("up" | "rebuild", Outcome::Done) => "after_up",
        ("destroy", Outcome::Done) => "after_destroy",
        ("up" | "rebuild" | "destroy" | "deploy" | "rollback", Outcome::Failed) => "on_failure",
        _ => return,
    };
    session.reporter.conclude(run(session, hook).await);
}
