//! Picks up after a run that was killed: waits for its tools, and learns from their output how far they got.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Stacks, apply};
use crate::error::{Result, problem};
use crate::event::State;
use crate::process::spool::{Leftover, Listener, Stream};
use crate::session::Session;
use crate::terraform::Progress;
use crate::{files, store};

pub async fn recover(session: &Session<'_>) -> Result<()> {
    let (env, own) = (&session.env, &session.runner.scratch);
    let left: Vec<_> = own.parent().map(files::entries).into_iter().flatten().filter(|folder| folder != own).collect();
    let mut progress = BTreeMap::new();
    for folder in &left {
        let run = files::name_of(folder).split('.').next().unwrap_or_default();
        session.reporter.note(problem(format!("the run {run} was cut short; this one takes up what it left")));
        let spools = Leftover::find(folder);
        wait_for(session, &spools).await?;
        let logs = store::runs::dir(&env.lab, run);
        let may_log = !spools.is_empty() && logs.is_dir() && knows_secrets(session).await;
        for spool in spools {
            let stack = env.stacks.iter().find(|stack| env.step_name("apply", stack).replace(' ', "-") == spool.name);
            let mut heard = stack.map(|stack| progress.entry(stack.name.as_str()).or_insert_with(Progress::default));
            let mut listener = |stream: Stream, line: &str| {
                let text = match (&mut heard, stream) {
                    (Some(progress), Stream::Stdout) => progress.hear(line, &mut |_, _, _| {}),
                    (_, Stream::Events) => None,
                    _ => Some(line.into()),
                };
                text.filter(|_| may_log && spool.name != "tf")
            };
            spool.replay(&session.runner, may_log.then_some(&logs), Listener::Lines(&mut listener))?;
        }
    }
    let unsettled: Vec<String> = session.journal().intents.keys().cloned().collect();
    unsettled.iter().try_for_each(|stack| apply::settle(session, stack, progress.get(stack.as_str())))?;
    left.iter().try_for_each(|folder| files::remove(folder))
}

async fn wait_for(session: &Session<'_>, spools: &[Leftover]) -> Result<()> {
    for spool in spools.iter().filter(|spool| spool.is_running()) {
        let step = session.reporter.step("recover")?;
        let waiting = format!("its {} is still at work, as process {}", spool.name, spool.pid());
        session.reporter.note(problem(format!("{waiting}; waiting for it to end")));
        step.host(&spool.name, State::Working, waiting);
        while spool.is_running() {
            session.runner.pause(Duration::from_millis(100)).await?;
        }
        step.done(format!("its {} has ended", spool.name));
    }
    Ok(())
}

/// Output may only be logged once every secret that it could hold is known. Stacks' inputs are not.
async fn knows_secrets(session: &Session<'_>) -> bool {
    let env = &session.env;
    env.stacks.iter().all(|stack| stack.inputs.is_empty())
        && Stacks::load(session).await.is_ok()
        && session.secrets.vault(env, &session.runner).await.is_ok()
}
