//! From the settings to stacks that can be planned: whose states they have, where those are, and `init`.

use super::{evidence, migration};
use crate::error::{Result, fail_on, gather};
use crate::execute::Run;
use crate::plan::consent::Given;
use crate::plan::{Evidence, Purpose, guards, missing, ownership};
use crate::request::Scope;
use crate::session::Session;
use crate::stacks::{StackRun, Stacks, claims};

/// What the stacks are opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    /// Every state is read and judged, and an empty one is made fit to be applied to.
    Apply,
    /// Every state is read and judged.
    Read,
    /// A remote state is left to be read beside its plan.
    Plan,
    /// No state is read.
    Look,
}

pub async fn open<'a>(
    session: &'a Session<'a>,
    purpose: &Purpose,
    opening: Opening,
    scope: &Scope,
    given: Given,
) -> Result<Run<'a>> {
    let mut run = Run::new(Stacks::load(session, &scope.stacks).await?, given);
    let to_be_planned = run.stacks.runs.iter().filter(|stack| stack.chosen && *purpose != Purpose::Generate);
    fail_on(to_be_planned.flat_map(|stack| stack.root.unconfigured()).collect())?;
    judge_files(&run.stacks, purpose, scope)?;
    if let Some(unsaved) = run.stacks.runs.iter().find_map(|stack| stack.root.unsaved_state()) {
        return Err(unsaved.refusal());
    }
    for stack in &session.env.stacks {
        initialise(&mut run, &stack.name, scope).await?;
    }
    let is_local = |stack: &StackRun<'_>| stack.root.backend.kind == "local" || stack.root.unit.is_some();
    match opening {
        Opening::Look => return Ok(run),
        Opening::Plan => run.stacks.read_states(is_local).await?,
        Opening::Apply | Opening::Read => run.stacks.read_states(|_| true).await?,
    }
    let evidence = judge_states(&run.stacks, purpose, scope)?;
    if opening == Opening::Apply {
        make_fit(&mut run.stacks, &evidence).await?;
    }
    Ok(run)
}

/// What can be told before anything is contacted.
pub(super) fn judge_files(stacks: &Stacks<'_>, purpose: &Purpose, scope: &Scope) -> Result<()> {
    stacks.check_backends()?;
    let evidence = evidence::of(stacks, scope)?;
    let orphans = missing::orphans(&evidence.claims, &stacks.session.env.lab.names());
    orphans.into_iter().for_each(|orphan| stacks.session.reporter.warn(orphan));
    guards::check(purpose, &evidence, &[])
}

/// Has the guards judge the states that have been read, and notes them once all have passed.
pub fn judge_states(stacks: &Stacks<'_>, purpose: &Purpose, scope: &Scope) -> Result<Evidence> {
    gather(stacks.runs.iter().filter_map(|run| Some(run.root.check_unsaved_was_pushed(run.state()?))))?;
    let evidence = evidence::of(stacks, scope)?;
    guards::check(purpose, &evidence, &[])?;
    if stacks.session.holds_lock() && stacks.runs.iter().all(|run| run.state().is_some()) {
        claims::note(stacks, &evidence, false)?;
    }
    Ok(evidence)
}

pub(super) async fn initialise(run: &mut Run<'_>, stack: &str, scope: &Scope) -> Result<()> {
    if run.session.holds_lock() {
        migration::follow_backend(run, stack, scope).await?;
    }
    let root = &run.stacks.run(stack).root;
    // A unit's `init` may take its dependencies' outputs, so it comes just before its plan.
    if root.unit.is_some() { Ok(()) } else { root.init_if_needed().await }
}

/// Gives a lineage of its own to each chosen stack's empty state that needs one.
pub(super) async fn make_fit(stacks: &mut Stacks<'_>, evidence: &Evidence) -> Result<()> {
    for (run, facts) in stacks.runs.iter_mut().zip(&evidence.stacks).filter(|(run, _)| run.chosen) {
        let may_be_unwritable = run.state().is_some_and(|state| run.root.may_be_unwritable(state));
        if may_be_unwritable || ownership::needs_own_lineage(evidence, facts) {
            let state = run.root.start_lineage().await?;
            run.saw_with_text(state);
        }
    }
    Ok(())
}
