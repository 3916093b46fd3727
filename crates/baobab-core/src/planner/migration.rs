//! A changed backend: the state is moved with consent, and never silently left behind.

use super::evidence;
use crate::error::{Result, problem};
use crate::execute::{Run, execute};
use crate::plan::{Evidence, Migrate, Plan, Purpose, StackFacts, Step, consent, ownership};
use crate::request::Scope;
use crate::stacks::{Stacks, facts};
use crate::terraform::State;

pub async fn follow_backend(run: &mut Run<'_>, stack: &str, scope: &Scope) -> Result<()> {
    if scope.start_afresh && !run.given.allows_migration() {
        return Ok(());
    }
    let Some(plan) = plan(&run.stacks, stack, scope).await? else { return Ok(()) };
    let approved = consent::ask(plan, &mut run.given, run.session.reporter).await?;
    execute(run, approved).await
}

/// A root's default place may hold the state of another environment that shares the root, or a copy of one.
fn is_anothers(evidence: &Evidence, old: &StackFacts) -> bool {
    let lies_with_other = evidence.neighbours.iter().any(|other| other.place == old.place);
    let has_living_rival =
        ownership::rival(evidence, old).is_some_and(|rival| evidence.facts_of(rival.owner).is_some());
    let lies_with_sibling = evidence.stacks.iter().any(|other| other.place == old.place);
    has_living_rival || lies_with_sibling || (lies_with_other && !ownership::is_claimed(evidence, old))
}

async fn plan(stacks: &Stacks<'_>, stack: &str, scope: &Scope) -> Result<Option<Plan>> {
    let (session, run) = (stacks.session, stacks.run(stack));
    let Some(old) = run.root.former_backend()? else { return Ok(None) };
    let behind = run.root.state_at(&old).await;
    if behind.as_ref().is_ok_and(State::is_empty) {
        return Ok(None);
    }
    let (evidence, to) = (evidence::of(stacks, scope)?, run.root.backend.place());
    let from = facts::with_state(session, run, old.place(), behind.as_ref().ok());
    if is_anothers(&evidence, &from) {
        return Ok(None);
    }
    let moved = problem(format!("the backend of {} has changed", from.root))
        .with([format!("from  {}", from.place), format!("to    {to}")]);
    if !run.root.is_vacant().await? {
        if old == run.root.implied_backend() && !run.root.backend.by_flag {
            let both = moved.at("both hold a state");
            return Err(both.hint("see which is current, and move the other out of the way").refusal());
        }
        let hint = "the new place already holds a state, which is used; the old one is left as it is";
        session.reporter.warn(moved.hint(hint));
        return Ok(None);
    }
    let by_hand = run.root.by_hand("init -migrate-state");
    if run.root.only_root_can_write_state() {
        let encrypted = moved.at("the root encrypts its state, so only OpenTofu itself can move it");
        return Err(encrypted.hint(format!("run `{by_hand}`")).refusal());
    }
    let state = behind.map_err(|error| {
        let unread = moved.at("the new place is empty, and the old one can't be read:").at(error.words());
        let hint = format!(
            "mend the old one to move the state, or try `{by_hand}`, which has its keys; \
             --start-afresh goes on with no state"
        );
        unread.hint(hint).refusal()
    })?;
    let step = Step::Migrate(Box::new(Migrate { from, to, resources: state.objects.len() }));
    Ok(Some(Plan::new(Purpose::Migrate, evidence, vec![step])))
}
