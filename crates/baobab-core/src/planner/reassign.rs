//! The plans of `state claim`, `state forget` and `state unprotect`.

use std::collections::BTreeSet;

use super::evidence;
use crate::error::{Result, problem};
use crate::names;
use crate::plan::{Evidence, Plan, Purpose, Reassign, StackFacts, Step, missing, ownership};
use crate::request::Scope;
use crate::stacks::{Stacks, claims};
use crate::store::owners::{Claim, Owner};

fn plan(evidence: Evidence, change: Reassign) -> Plan {
    Plan::new(Purpose::Reassign, evidence, vec![Step::Reassign(change)])
}

/// Makes the states that the chosen stacks have now their own. None if they are already.
pub async fn claim(stacks: &mut Stacks<'_>) -> Result<Option<Plan>> {
    stacks.check_backends()?;
    for run in &stacks.runs {
        run.root.init_if_needed().await?;
    }
    stacks.read_states(|_| true).await?;
    let (session, evidence) = (stacks.session, evidence::of(stacks, &Scope::default())?);
    let (mut change, mut taken) = (Reassign { is_claim: true, ..Reassign::default() }, Vec::new());
    for (run, facts) in stacks.runs.iter().zip(&evidence.stacks).filter(|(run, _)| run.chosen) {
        let Some(state) = run.state().filter(|state| !state.is_empty()) else { continue };
        let rival = ownership::rival(&evidence, facts).map(|rival| rival.owner);
        let displaced = missing::displaced(&evidence, facts);
        taken.push(match (rival, displaced) {
            (Some(rival), _) => format!("the state of {rival} as that of {}", facts.owner),
            (None, Some(old)) => format!("another state than {} as that of {}", old.lineage, facts.owner),
            (None, None) => continue,
        });
        let yielding = yielding(&evidence, facts, rival);
        let protected = session.env.protected || yielding.iter().any(|claim| claim.protects());
        let mut new = Claim { protected, ..claims::claim_of(session, run, state) };
        for old in &yielding {
            match holder(&evidence, old).filter(|holder| holder.owner != facts.owner && old.owner == facts.owner) {
                None => new.succeed(old),
                // It claims the state itself, in this loop.
                Some(holder) if holder.chosen => {}
                Some(holder) => {
                    change.add.push(Claim { owner: holder.owner.clone(), state: holder.place.clone(), ..old.clone() });
                }
            }
        }
        change.add.push(new);
        change.remove.extend(yielding);
    }
    let guarded = change.remove.iter().filter(|claim| claim.protects());
    let guarded: BTreeSet<&String> = guarded.map(|claim| &claim.owner.env).collect();
    if guarded.len() > 1 {
        let several = problem(format!(
            "that would change the states of several protected environments: {}",
            names::list(guarded)
        ));
        return Err(several
            .hint("claim one --stack at a time, and `baobab state forget` a state that is replaced")
            .refusal());
    }
    (change.what, change.done) = (format!("taking {}", taken.join(", ")), format!("recorded {}", taken.join(", ")));
    Ok((!taken.is_empty()).then(|| plan(evidence, change)))
}

/// The stack that has a claim's state now, as after a swap of names.
fn holder<'a>(evidence: &'a Evidence, claim: &Claim) -> Option<&'a StackFacts> {
    evidence.all_stacks().filter(|_| claim.in_use).find(|stack| match &stack.seen {
        Some(seen) => !seen.empty && seen.lineage == claim.lineage,
        None => stack.place == claim.state,
    })
}

/// The claims that give way: the stack's own, and others' on its state.
fn yielding(evidence: &Evidence, facts: &StackFacts, rival: Option<&Owner>) -> Vec<Claim> {
    let Some(seen) = &facts.seen else { return Vec::new() };
    let is_apart =
        |claim: &Claim| evidence.facts_of(&claim.owner).is_some_and(|other| ownership::has_diverged(seen, other));
    let yields = |claim: &&Claim| {
        claim.owner == facts.owner
            || (claim.covers(&seen.lineage) && !is_apart(claim))
            || (claim.lineage.is_empty() && Some(&claim.owner) == rival)
    };
    let mut yielding: Vec<Claim> = evidence.claims.iter().filter(yields).cloned().collect();
    // The rival's protection counts even where its claim stays, is outdated or was never made.
    if let Some(rival) = rival {
        let protected = ownership::is_protected(evidence, rival);
        yielding.push(Claim { owner: rival.clone(), in_use: true, protected, ..Claim::default() });
    }
    yielding
}

/// Lets go of the `named` stacks' states, or else of all that have left the settings.
pub fn forget(stacks: &Stacks<'_>, named: &[String]) -> Result<Plan> {
    let (env, evidence) = (&stacks.session.env, evidence::of(stacks, &Scope::default())?);
    let exists = env.lab.names().contains(&env.name);
    let own = || evidence.claims.iter().filter(|claim| claim.owner.env == evidence.env);
    let recorded = own().filter(|claim| claim.in_use).map(|claim| &claim.owner.stack);
    let known: BTreeSet<&String> = recorded.chain(evidence.inventory.hosts.values()).collect();
    let has_left = |stack: &&&String| !exists || env.stack(stack).is_err();
    let going: BTreeSet<&String> =
        if named.is_empty() { known.iter().filter(has_left).copied().collect() } else { named.iter().collect() };
    if let Some(unknown) = going.iter().find(|stack| !known.contains(**stack)) {
        let hint = names::suggestion(unknown, &known);
        return Err(problem(format!("no state of a stack {unknown} in {} is on record", env.name)).hint(hint).into());
    }
    if going.is_empty() {
        let none = problem(format!("{} has no state on record whose stack has left the settings", env.name));
        return Err(none.hint("`baobab state list` shows the record").into());
    }
    // While the generated inventory lists its hosts, an empty entry says that they were let go.
    let empty = |stack: &&String| Claim {
        owner: Owner { env: evidence.env.clone(), stack: stack.to_string() },
        ..Claim::default()
    };
    let what = format!("the state of {} ({})", env.name, names::list(&going));
    let change = Reassign {
        what: format!("forgetting {what}"),
        done: format!("forgot {what}; what it made runs on"),
        is_claim: false,
        remove: own().filter(|claim| going.contains(&claim.owner.stack)).cloned().collect(),
        add: going.iter().filter(|_| exists).map(empty).collect(),
    };
    Ok(plan(evidence, change))
}

/// None if the record doesn't protect the environment.
pub fn unprotect(stacks: &Stacks<'_>) -> Result<Option<Plan>> {
    let evidence = evidence::of(stacks, &Scope::default())?;
    let own = evidence.claims.iter().filter(|claim| claim.owner.env == evidence.env && claim.protected);
    let remove: Vec<Claim> = own.cloned().collect();
    let change = Reassign {
        what: "ending its protection".into(),
        done: format!("ended the protection of {}", evidence.env),
        is_claim: false,
        add: remove.iter().map(|claim| Claim { protected: false, ..claim.clone() }).collect(),
        remove,
    };
    Ok((!change.remove.is_empty()).then(|| plan(evidence, change)))
}
