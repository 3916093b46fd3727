//! The user's own Terraform command, with a note of what it did to machines.

use super::{StackRun, Stacks, claims, hosts, planning};
use crate::error::{Result, problem};
use crate::names;
use crate::plan::{ByHand, Permit};
use crate::store::journal;
use crate::store::owed;
use crate::terraform::{Arguments, Inputs, State};

pub fn inputs(stacks: &Stacks<'_>, run: &StackRun<'_>, typed: &Arguments) -> Result<Inputs> {
    if !typed.wants_variables() {
        return Ok(Inputs::new());
    }
    Ok(planning::inputs_of(stacks, run)?.map_err(problem)?)
}

/// Gives Terraform's exit code.
pub async fn run(stacks: &Stacks<'_>, permit: &Permit<'_, ByHand>) -> Result<i32> {
    let (session, run, typed) = (stacks.session, stacks.run(&permit.stack), Arguments::parse(&permit.args));
    let inputs = inputs(stacks, run, &typed)?;
    if !typed.changes_state() {
        return run.root.pass_through(permit, &inputs, None).await;
    }
    let before = run.state();
    if let Some(before) = before {
        run.root.keep_copy(before)?;
        claims::before_by_hand(session, run, before, permit.applies)?;
        let (applies, imports) = (permit.applies, permit.imports.clone());
        let step =
            journal::ByHand { before: before.standing().machines, applies, only_imports: typed.imports(), imports };
        session.record(|journal| journal.by_hand.insert(permit.stack.clone(), step))?;
    }
    let code = run.root.pass_through(permit, &inputs, before).await?;
    // Where the state can't be read now, the next run that can read it settles this.
    let Ok(mut after) = run.root.state_left().await else { return Ok(code) };
    if let Some(before) = before {
        if after.id != before.id {
            session.reporter.changed(format!("changed the state of {}", run.root.place()));
        }
        session.record(|journal| owed::carry_proofs(journal, run.name(), &before.id, &after.standing()))?;
    }
    if permit.applies && code == 0 {
        session.record(|journal| journal.outdated_outputs.remove(run.name()))?;
    }
    settle(stacks, run, &mut after)?;
    claims::after_by_hand(session, run, &after, permit.applies)?;
    Ok(code)
}

/// Works out from the state what the stack's last `tf` has left owing.
pub fn settle(stacks: &Stacks<'_>, run: &StackRun<'_>, after: &mut State) -> Result<()> {
    let (session, mut outcome) = (stacks.session, owed::ByHandOutcome::default());
    hosts::name_state(stacks, run, after);
    session.record_voiding(|journal| {
        if let Some(step) = journal.by_hand.remove(run.name()) {
            outcome = owed::settle_by_hand(journal, &step, &after.standing().machines);
        }
        std::mem::take(&mut outcome.void)
    })?;
    let up = format!("`baobab up {}`", session.env.name);
    if !outcome.made.is_empty() {
        let note = problem(format!("new machines: {}", names::list(&outcome.made)));
        session.reporter.note(note.hint(format!("{up} bootstraps and configures them")));
    }
    if let Some(first) = outcome.imported.first() {
        let note = problem(format!("taken as imported, so owed no bootstrap: {}", names::list(&outcome.imported)));
        session.reporter.note(note.hint(format!("if one needs it, pass --bootstrap {first} to {up}")));
    }
    Ok(())
}
