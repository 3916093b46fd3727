//! Picks up after a run that was killed: waits for its tools, and learns from the states and their output how far
//! they got.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::error::{Result, problem};
use crate::event::State;
use crate::process::spool::{Leftover, Listener, Stream};
use crate::session::Session;
use crate::stacks::{Stacks, by_hand, hosts};
use crate::store::owed::{self, Reached, Witnesses};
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
        let may_log = logs.is_dir() && knows_secrets(session, &spools).await;
        if logs.is_dir() && !may_log {
            let short = problem(format!("the logs of {run} end where it was cut"));
            session.reporter.note(short.at("this command lacks a secret that it had, and so could not mask the rest"));
        }
        for spool in spools {
            let stack = env.stacks.iter().find(|stack| spool.is_of(&env.step_name("apply", stack)));
            let mut heard = stack.map(|stack| progress.entry(stack.name.as_str()).or_insert_with(Progress::default));
            let mut listener = |stream: Stream, line: &str| {
                let text = match (&mut heard, stream) {
                    (Some(progress), Stream::Stdout) => progress.parse_line(line, &mut |_, _, _| {}),
                    (_, Stream::Events) => None,
                    _ => Some(line.into()),
                };
                text.filter(|_| may_log && !spool.is_of("tf"))
            };
            spool.replay(&session.runner, may_log.then_some(&logs), Listener::Lines(&mut listener))?;
        }
    }
    settle(session, &progress).await?;
    left.iter().try_for_each(|folder| files::remove(folder))
}

/// A command that needs no state must not fail for the lack of one, so each is used only if it can be had.
async fn settle(session: &Session<'_>, progress: &BTreeMap<&str, Progress>) -> Result<()> {
    let applied: Vec<String> = session.journal().intents.keys().cloned().collect();
    let by_hand: Vec<String> = session.journal().by_hand.keys().cloned().collect();
    if applied.is_empty() && by_hand.is_empty() {
        return Ok(());
    }
    let mut stacks = Stacks::load(session, &[]).await.unwrap_or_else(|_| Stacks::none(session));
    hosts::name_machines(&mut stacks, []).ok();
    let state_of = async |name: &str| {
        let run = stacks.runs.iter().find(|run| run.name() == name)?;
        Some((run, run.root.state_left().await.ok()?))
    };
    for stack in &applied {
        let (standing, none) = (state_of(stack).await.map(|(_, state)| state.standing()), Reached::default());
        let lines = progress.get(stack.as_str()).map_or(&none, |progress| &progress.reached);
        let witnesses = Witnesses { succeeded: false, lines, state: standing.as_ref(), at_once: false };
        session.record_voiding(|journal| owed::settle(journal, stack, &witnesses))?;
    }
    for stack in &by_hand {
        if let Some((run, mut state)) = state_of(stack).await {
            by_hand::settle(&stacks, run, &mut state)?;
        }
    }
    Ok(())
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

/// The killed run may have had other variables exported, or other answers typed. What can't be had here is no failure.
async fn knows_secrets(session: &Session<'_>, spools: &[Leftover]) -> bool {
    let knows = || spools.iter().all(|spool| spool.can_be_masked(&session.reporter.redactor.borrow()));
    if !knows() {
        Stacks::load(session, &[]).await.ok();
    }
    if !knows() {
        let (env, runner) = (&session.env, &session.runner);
        if session.secrets.for_ansible(env, runner).await.is_ok() {
            session.secrets.vault(env, runner).await.ok();
        }
        session.decrypt_all().await.ok();
    }
    knows()
}
