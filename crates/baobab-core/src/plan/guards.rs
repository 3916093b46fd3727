//! Every guard, in one place. A guard that can't check refuses.
//!
//! Consent runs them all on the whole plan. A planner also runs them on what it knows so far, so that a mistake
//! is named before a tool stumbles over it.

use super::step::applies;
use super::{Evidence, Purpose, StackFacts, Step, backups, losses, missing, ownership};
use crate::error::{Result, problem, refuse_on};
use crate::event::Problem;
use crate::names;

struct Case<'a> {
    purpose: &'a Purpose,
    evidence: &'a Evidence,
    steps: &'a [Step],
}

type Guard = fn(&Case<'_>) -> Vec<Problem>;

const GUARDS: [(&str, Guard); 14] = [
    ("other environments can be read", others_can_be_read),
    ("nothing is shared", nothing_is_shared),
    ("states are the stacks' own", states_are_own),
    ("no state is lost", no_state_is_lost),
    ("states were read", states_were_read),
    ("the inventory is the environment's own", inventory_is_own),
    ("tf stays with its own state", tf_stays_home),
    ("a claim takes no state in use", claim_takes_none_in_use),
    ("what vanished is really gone", |case| case.evidence.doubts.clone()),
    ("nothing blocks the apply", nothing_blocks),
    ("the platform can take it", |case| case.evidence.obstacles.clone()),
    ("other hosts are left alone", others_are_left_alone),
    ("each loss is backed up first", losses_are_backed_up),
    ("a healthy host stays in each group", groups_stay_served),
];

pub fn check(purpose: &Purpose, evidence: &Evidence, steps: &[Step]) -> Result<()> {
    let case = Case { purpose, evidence, steps };
    let verdict = |(name, guard): (&str, Guard)| {
        let problems = guard(&case);
        tracing::debug!("guard \"{name}\": {}", if problems.is_empty() { "no objection" } else { "refuses" });
        problems
    };
    refuse_on(GUARDS.into_iter().flat_map(verdict).collect())
}

impl Case<'_> {
    /// Whether the verb takes the states for the whole truth about the environment.
    fn follows_states(&self) -> bool {
        use Purpose::{Destroy, Generate, Rebuild, Restore, Up};
        matches!(self.purpose, Up | Rebuild(_) | Restore(_) | Destroy | Generate)
    }

    /// Whether the verb finds its hosts in the generated inventory alone.
    fn follows_inventory(&self) -> bool {
        matches!(self.purpose, Purpose::Deploy | Purpose::Patch | Purpose::Exec | Purpose::Snapshots | Purpose::Backups)
    }

    fn may_change_states(&self) -> bool {
        self.follows_states() || matches!(self.purpose, Purpose::Migrate | Purpose::ByHand { changes_state: true })
    }
}

fn others_can_be_read(case: &Case<'_>) -> Vec<Problem> {
    let claims = case.steps.iter().any(|step| matches!(step, Step::Reassign(change) if change.is_claim));
    let destroys = |step: &Step| matches!(step, Step::Rollback(_) | Step::DeleteSnapshot(_) | Step::DeleteBackups(_));
    if !(case.may_change_states() || claims || case.steps.iter().any(destroys)) {
        return Vec::new();
    }
    let refusal = |(env, why): &(String, Problem)| {
        problem(format!("the settings of {env} can't be read, so baobab can't tell what belongs to it"))
            .at(&why.message)
            .with(&why.details)
            .hint(why.hint.clone().unwrap_or_else(|| "mend them first".into()))
    };
    case.evidence.broken.iter().map(refusal).collect()
}

fn nothing_is_shared(case: &Case<'_>) -> Vec<Problem> {
    let (evidence, mut problems) = (case.evidence, Vec::new());
    for stack in &evidence.stacks {
        let Some(other) = &stack.shares_with else { continue };
        problems.push(
            problem(format!("{} and {other} would share one state: {}", stack.owner, stack.place))
                .at(&stack.root)
                .hint(own_state_hint(stack)),
        );
    }
    let uses_inventory = case.follows_states() || case.follows_inventory();
    if let Some(other) = evidence.inventory.shared_with.as_ref().filter(|_| uses_inventory) {
        problems.push(
            problem(format!("{} and {other} would share one generated inventory", evidence.env))
                .at(&evidence.inventory.file)
                .hint("give each its own, as in inventory: { dir: \"inventories/{env}\" }"),
        );
    }
    problems
}

/// Each kind of backend has its own key for which state is meant.
fn own_state_hint(stack: &StackFacts) -> String {
    let (key, value) = match stack.place.split(' ').next().unwrap_or_default() {
        _ if stack.is_unit => {
            return "give each a unit of its own, with path_relative_to_include() in its remote_state".into();
        }
        "local" => {
            return r#"give each its own, and no link to another's, as in backend: { path: "{env}-{stack}.tfstate" }"#
                .into();
        }
        "s3" | "azurerm" | "oss" | "cos" | "oci" => ("key", "{env}/{stack}.tfstate"),
        "gcs" => ("prefix", "{env}/{stack}"),
        "consul" => ("path", "{env}/{stack}"),
        "http" => ("address", "https://SERVER/PATH/{env}-{stack}"),
        "pg" => ("schema_name", "{env}_{stack}"),
        "kubernetes" => ("secret_suffix", "{env}-{stack}"),
        _ => return "give each its own in its backend block".into(),
    };
    let locks = if key == "address" { ", and its lock_address and unlock_address likewise" } else { "" };
    format!("give each its own, as in backend: {{ {key}: \"{value}\" }}{locks}")
}

fn states_are_own(case: &Case<'_>) -> Vec<Problem> {
    let moved = case.steps.iter().filter_map(|step| if let Step::Migrate(to) = step { Some(&to.from) } else { None });
    let stacks = case.evidence.stacks.iter().chain(moved).filter(|_| case.may_change_states());
    stacks.filter_map(|stack| ownership::belongs_to_another(case.evidence, stack)).collect()
}

fn no_state_is_lost(case: &Case<'_>) -> Vec<Problem> {
    let evidence = case.evidence;
    if !case.follows_states() {
        return Vec::new();
    }
    let dropped = missing::dropped(evidence).into_iter().map(|stack| missing::was_dropped(evidence, stack));
    evidence.stacks.iter().filter_map(|stack| missing::is_lost(evidence, stack)).chain(dropped).collect()
}

fn states_were_read(case: &Case<'_>) -> Vec<Problem> {
    let evidence = case.evidence;
    let needed = case.steps.iter().flat_map(|step| match step {
        Step::Apply(apply) => evidence.stacks.iter().map(|stack| &stack.owner.stack).chain([&apply.stack]).collect(),
        Step::ByHand(command) if case.may_change_states() && !command.mends => vec![&command.stack],
        _ => Vec::new(),
    });
    let mut unread = needed.filter(|name| evidence.stack(name).is_none_or(|stack| stack.seen.is_none()));
    let refusal =
        |name| problem(format!("the state of the stack {name} was not read, so baobab can't tell whose it is"));
    unread.next().map(refusal).into_iter().collect()
}

/// These verbs go by the generated inventory alone, so a copied one would lead them to the original's hosts.
fn inventory_is_own(case: &Case<'_>) -> Vec<Problem> {
    let (evidence, env) = (case.evidence, &case.evidence.env);
    if !case.follows_inventory() {
        return Vec::new();
    }
    let copied = evidence.inventory.written_for.iter().map(|other| {
        problem(format!("the generated inventory was written for {}, not for {env}", other.env))
            .at(&evidence.inventory.file)
            .hint(format!("if it is a copy, remove it; `baobab inventory {env}` writes it from the state"))
    });
    copied.chain(evidence.others_guests.iter().cloned()).collect()
}

fn tf_stays_home(case: &Case<'_>) -> Vec<Problem> {
    let (evidence, mut problems) = (case.evidence, Vec::new());
    for step in case.steps {
        let Step::ByHand(command) = step else { continue };
        for reached in &command.reaches {
            let by_place = evidence.neighbours.iter().find(|other| other.place == reached.place);
            let by_lineage = || ownership::rival(evidence, reached).map(|rival| rival.owner);
            let owner = by_place.map(|other| &other.owner).or_else(by_lineage);
            problems.extend(owner.filter(|owner| owner.env != evidence.env).map(|owner| {
                problem(format!("that would reach the state of {owner}"))
                    .at(&reached.place)
                    .hint(format!("run it as `baobab tf {}`", owner.env))
            }));
        }
        problems.extend(command.foreign_plan.iter().map(|file| {
            problem(format!("{file} was not planned on the state that this stack has now"))
                .hint("apply it in the environment that it was made for, or plan again")
        }));
    }
    problems
}

/// Taking over a state is for a rename. While its owner still has it, this one is a copy.
fn claim_takes_none_in_use(case: &Case<'_>) -> Vec<Problem> {
    let (evidence, mut problems) = (case.evidence, Vec::new());
    for step in case.steps {
        let Step::Reassign(change) = step else { continue };
        for old in change.remove.iter().filter(|_| change.is_claim) {
            let mut takers = change.add.iter().filter(|new| new.owner != old.owner);
            let still_has_it = evidence.facts_of(&old.owner).is_some_and(|theirs| match &theirs.seen {
                Some(seen) => seen.lineage == old.lineage && !seen.empty,
                None => theirs.place == old.state,
            });
            if takers.any(|new| old.former.contains(&new.lineage) || (still_has_it && old.covers(&new.lineage))) {
                problems.push(
                    problem(format!("{} still has this state, so this one is a copy", old.owner))
                        .at(format!("state: {}", old.state))
                        .hint("move the copy out of the way; a state is only taken over once its owner has lost it"),
                );
            }
        }
    }
    problems
}

/// Changes that the apply would fail on, perhaps halfway.
fn nothing_blocks(case: &Case<'_>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for resource in applies(case.steps).flat_map(|apply| &apply.resources) {
        for (why, hint) in &resource.effects.blockers {
            problems.push(problem(format!("{} can't be changed so: {why}", resource.name())).hint(*hint));
        }
    }
    problems
}

fn losses_are_backed_up(Case { evidence, steps, .. }: &Case<'_>) -> Vec<Problem> {
    backups::missing(&losses::of(steps, evidence), steps, &evidence.backup_policy, &evidence.covers)
}

fn groups_stay_served(Case { evidence, .. }: &Case<'_>) -> Vec<Problem> {
    let outages = evidence.outages.iter().filter(|_| !evidence.allows_outage);
    outages.filter_map(|outage| outage.refusal(&evidence.env)).collect()
}

fn others_are_left_alone(case: &Case<'_>) -> Vec<Problem> {
    let (Purpose::Rebuild(machines) | Purpose::Restore(machines)) = case.purpose else { return Vec::new() };
    let mut others = Vec::new();
    for apply in applies(case.steps) {
        let is_other = |address: &String| !machines.contains(&(apply.stack.clone(), address.clone()));
        let changing = apply.resources.iter().filter(|resource| resource.machine().is_some());
        others.extend(changing.filter(|resource| is_other(&resource.address)));
    }
    if others.is_empty() {
        return Vec::new();
    }
    let pending = format!("other hosts have changes pending: {}", names::list(others.iter().map(|other| other.name())));
    vec![problem(pending).hint(format!(
        "they are left alone here, so run `baobab up {}` first; if they follow from a rebuild, list them last",
        case.evidence.env
    ))]
}
