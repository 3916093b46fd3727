//! The user's own commands at the turns of a run. No shell reads them.

use super::Session;
use crate::config::Hook;
use crate::error::Result;
use crate::files;
use crate::process::Cmd;

/// A failing `before_` hook stops the run. Any other only warns, since what it follows has happened.
pub async fn run(session: &Session<'_>, hook: Hook) -> Result<()> {
    match run_commands(session, hook).await {
        Err(error) if !matches!(hook, Hook::BeforeUp | Hook::BeforeDestroy) => {
            error.unless_interrupted()?.problems.into_iter().for_each(|problem| session.reporter.warn(problem));
            Ok(())
        }
        ran => ran,
    }
}

async fn run_commands(session: &Session<'_>, hook: Hook) -> Result<()> {
    let (env, runner) = (&session.env, &session.runner);
    if env.hooks[&hook].is_empty() {
        return Ok(());
    }
    let (name, summary) = (format!("hook {}", hook.name()), runner.scratch.join("summary.json"));
    let step = session.reporter.step(&name)?;
    files::write_private(&summary, serde_json::to_vec(&session.reporter.summary_now())?)?;
    // A failure to fetch a secret may be the very thing that this hook is to report.
    let secrets = match session.secrets.for_hooks(env, runner).await {
        Err(_) if hook == Hook::OnFailure => Default::default(),
        secrets => secrets?,
    };
    for words in &env.hooks[&hook] {
        let program = env.lab.tool(&words[0]).unwrap_or_else(|| words[0].clone().into());
        let cmd = Cmd::new(program).args(&words[1..]).dir(&env.lab.root).envs(&secrets).env("BAOBAB_SUMMARY", &summary);
        let cmd =
            cmd.envs([("BAOBAB_ENV", &*env.name), ("BAOBAB_HOOK", hook.name()), ("BAOBAB_RUN", &session.run_id())]);
        runner.run(&cmd.may_leave_daemon(), &name).await?;
    }
    step.done("");
    Ok(())
}
