//! Applying the stacks' plans. What each means to do is written down first, and accounted for afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;

use super::{StackRun, Stacks, claims, facts, steps};
use crate::config::Hook;
use crate::error::{Error, Result, gather, problem};
use crate::event::Action;
use crate::machine::proxmox;
use crate::names::{self, count};
use crate::plan::{Apply, Permit, Resource};
use crate::reporter::Step;
use crate::session::Session;
use crate::store::journal::{HalfMade, Journal};
use crate::store::owed::{self, Witnesses};
use crate::terraform::{Inputs, Mode, Progress, State};

const RETRIES: u32 = 2;

/// In waves, side by side: a stack after those that it needs, or when destroying, before them.
pub async fn all(stacks: &mut Stacks<'_>, mut left: Vec<Permit<'_, Apply>>) -> Result<()> {
    while !left.is_empty() {
        let holds_up = |other: &Apply, apply: &Apply| match apply.destroys {
            true => stacks.depends(&other.stack, &apply.stack),
            false => stacks.depends(&apply.stack, &other.stack),
        };
        let ready = left.iter().filter(|apply| !left.iter().any(|other| holds_up(other, apply)));
        let ready: BTreeSet<String> = ready.map(|apply| apply.stack.clone()).collect();
        let (wave, later): (Vec<_>, _) = left.into_iter().partition(|apply| ready.contains(&apply.stack));
        let states = gather(join_all(wave.iter().map(|permit| one(stacks, permit, None))).await)?;
        for (permit, state) in wave.iter().zip(states) {
            let run = stacks.run_mut(&permit.stack);
            run.saw(state);
            run.settle();
            stacks
                .runs
                .iter_mut()
                .filter(|run| run.after.contains(&*permit.stack))
                .for_each(|run| run.is_outdated = true);
        }
        left = later;
    }
    Ok(())
}

/// One host's part of an apply.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub host: &'a str,
    /// Hosts that must not go down with it.
    pub spared: &'a [String],
}

pub async fn turn(stacks: &Stacks<'_>, consented: &Permit<'_, Apply>, turn: Turn<'_>) -> Result<()> {
    one(stacks, consented, Some(turn)).await.map(drop)
}

/// Terraform makes no plan that keeps to some resources and leaves out one that has moved.
fn targets_of(apply: &Apply, host: &str) -> Vec<String> {
    let own =
        apply.resources.iter().filter(|resource| resource.new_host() == Some(host) || resource.moved_from.is_some());
    own.flat_map(|resource| [&resource.address].into_iter().chain(&resource.moved_from)).cloned().collect()
}

/// Gives the state that the apply leaves.
async fn one(stacks: &Stacks<'_>, consented: &Permit<'_, Apply>, turn: Option<Turn<'_>>) -> Result<State> {
    let (session, run) = (stacks.session, stacks.run(&consented.stack));
    let (_, inputs) = run.planned().expect("an apply comes from a plan");
    let verb = if consented.destroys { "destroy" } else { "apply" };
    let (name, mode) = match turn {
        Some(Turn { host, .. }) => {
            (format!("restart {host}"), Mode { targets: targets_of(consented, host), ..Mode::default() })
        }
        None => (session.env.step_name(verb, run.root.stack), run.mode.clone()),
    };
    let step = session.reporter.step(name)?;
    let mut attempt = Attempt { session, run, inputs, step: &step, mode, number: 0 };
    let state = run.root.state().await?;
    if run.state().is_none_or(|judged| judged.id.lineage != state.id.lineage) {
        let swapped = problem(format!("the state of {} is another than was planned on", run.root.place()));
        return Err(swapped.hint("run this again").refusal());
    }
    run.root.keep_copy(&state)?;
    claims::before_change(session, run, &state)?;

    let mut changes = consented.resources.len();
    let mut outcome = if consented.turns.is_empty() {
        attempt.make(consented, &state).await?
    } else {
        // A turn needs a plan of its own, and leaves the consented one stale.
        let (fresh, has_changes) = attempt.plan(stacks).await?;
        let permit = consented.again(&fresh, &facts::proofs(session, [(run.name(), &state)])).map_err(|beyond| {
            let grown = problem(format!("the plan has grown since consent: {}", names::list(beyond)));
            grown.hint("run this again").refusal()
        })?;
        turn.map(|turn| turn.check(&fresh)).transpose()?;
        changes = fresh.resources.len();
        if has_changes { attempt.make(&permit, &state).await? } else { Outcome::Applied(state) }
    };
    let state = loop {
        let (mut error, state) = match outcome {
            Outcome::Applied(state) => break state,
            Outcome::MayPass(error, state) => (error, state),
        };
        attempt.pause_after(&error).await?;
        let (fresh, _) = attempt.plan(stacks).await?;
        outcome = match consented.again(&fresh, &facts::proofs(session, [(run.name(), &state)])) {
            Ok(permit) => attempt.make(&permit, &state).await?,
            Err(beyond) => {
                let stopped = problem(format!("a retry would do more than was consented to: {}", names::list(beyond)));
                error.problems.push(stopped.hint("run this again to see the new plan"));
                return Err(error);
            }
        };
    };
    if attempt.mode.targets.is_empty() {
        session.record(|journal| journal.outdated_outputs.remove(run.name()))?;
    }
    step.done(count(changes, "change"));
    Ok(state)
}

impl Turn<'_> {
    /// Terraform adds to a host's plan whatever the host depends on.
    fn check(&self, fresh: &Apply) -> Result<()> {
        let down = fresh.resources.iter().filter(|resource| resource.goes() || resource.effects.goes_down);
        let others: Vec<&str> =
            down.filter_map(Resource::old_host).filter(|host| self.spared.iter().any(|other| other == host)).collect();
        if others.is_empty() {
            return Ok(());
        }
        let tied = problem(format!("{} can't restart without {}", self.host, names::list(others)));
        let tied = tied.at("Terraform changes them together, since one depends on the other or has moved");
        Err(tied.hint("make the change for one host at a time, or pass --allow-outage").refusal())
    }
}

struct Attempt<'a> {
    session: &'a Session<'a>,
    run: &'a StackRun<'a>,
    inputs: &'a Inputs,
    step: &'a Step<'a>,
    /// How another try is to be planned.
    mode: Mode,
    number: u32,
}

enum Outcome {
    Applied(State),
    /// It failed for a cause that another try may get past.
    MayPass(Error, State),
}

impl Attempt<'_> {
    /// Plans afresh, and says whether that changes anything.
    async fn plan(&self, stacks: &Stacks<'_>) -> Result<(Apply, bool)> {
        let mut changes = self.run.root.plan(&self.mode, self.inputs).await?;
        stacks.rolls.name_again(self.run.name(), &mut changes);
        Ok((steps::apply_of(stacks, self.run, &changes)?, changes.has_changes()))
    }

    async fn make(&mut self, permit: &Permit<'_, Apply>, before: &State) -> Result<Outcome> {
        let (session, run) = (self.session, self.run);
        write_intents(session, permit, before)?;
        let names: BTreeMap<&str, &str> =
            permit.resources.iter().map(|resource| (resource.address.as_str(), resource.name())).collect();
        let mut report =
            |address: &str, state, detail: &str| self.step.host(names.get(address).unwrap_or(&address), state, detail);
        let mut progress = Progress::default();
        let applied = run.root.apply(permit, self.inputs, self.number > 0, &mut progress, &mut report).await;
        summarise(session, permit, &progress, applied.is_ok());

        let after = run.root.state_left().await;
        let standing = after.as_ref().ok().map(State::standing);
        let witnesses =
            Witnesses { succeeded: applied.is_ok(), lines: &progress.reached, state: standing.as_ref(), at_once: true };
        let recorded = session.record_voiding(|journal| {
            standing.iter().for_each(|after| owed::carry_proofs(journal, run.name(), &before.id, after));
            owed::settle(journal, run.name(), &witnesses)
        });
        let claimed = after.iter().try_for_each(|after| claims::record(session, run, after));
        if applied.is_err() && recorded.is_ok() {
            self.identify_half_made(&progress.touched).await;
        }
        // Terraform warns of every plan that keeps to some resources, which is baobab's doing.
        progress.warnings.retain(|warning| warning.message != "Applied changes may be incomplete");
        progress.warnings.into_iter().for_each(|warning| session.reporter.warn(warning));
        self.mode.replace.retain(|address| !progress.reached.ended.contains(address));
        let stumbles: Vec<&str> =
            permit.resources.iter().flat_map(|resource| resource.effects.stumbles.clone()).collect();
        let is_transient = applied.as_ref().is_err_and(|error| proxmox::is_transient(error, &stumbles));
        let may_pass = is_transient && recorded.is_ok() && claimed.is_ok();
        match (applied, after) {
            (Err(error), Ok(after)) if may_pass && self.number < RETRIES => Ok(Outcome::MayPass(error, after)),
            (applied, after) => gather([applied, recorded, claimed]).and(after).map(Outcome::Applied),
        }
    }

    /// A VM whose create failed has no MAC in the state, and nothing else tells it from one that is later restored
    /// under its id. So it is looked at now. If that fails, replacing it will need its name.
    async fn identify_half_made(&self, touched: &BTreeSet<String>) {
        let (session, run) = (self.session, self.run);
        let is_new = |proof: &HalfMade| proof.stack == run.name() && touched.contains(&proof.address);
        let proofs =
            |journal: &Journal| journal.hosts.values().flat_map(|record| record.half_made.clone()).collect::<Vec<_>>();
        let new = proofs(&session.journal()).into_iter().filter(is_new).map(|proof| proof.address);
        let is_guest = |address: &String| address.contains(proxmox::VM) || address.contains(proxmox::CONTAINER);
        let targets: Vec<String> = new.filter(is_guest).collect();
        if targets.is_empty() {
            return;
        }
        let Ok(changes) = run.root.plan(&Mode { targets, ..Mode::default() }, self.inputs).await else { return };
        let identity = |address: &String| {
            changes.resources.iter().find(|resource| resource.tainted && resource.address == *address)?.identity.clone()
        };
        let noted = session.record(|journal| {
            for proof in
                journal.hosts.values_mut().flat_map(|record| &mut record.half_made).filter(|proof| is_new(proof))
            {
                proof.refreshed = proof.refreshed.take().or_else(|| identity(&proof.address));
            }
        });
        noted.ok();
    }

    async fn pause_after(&mut self, error: &Error) -> Result<()> {
        self.number += 1;
        let failed =
            format!("try {} of {} failed for a passing cause, so it is planned afresh", self.number, RETRIES + 1);
        self.session.reporter.warn(problem(failed).with(error.problems.iter().map(|problem| &problem.message)));
        self.session.runner.pause(Duration::from_secs(1 << self.number)).await
    }
}

fn write_intents(session: &Session<'_>, apply: &Apply, before: &State) -> Result<()> {
    let standing: BTreeMap<&String, &String> =
        before.live().map(|object| (&object.address, &object.identity)).collect();
    let mut intents = apply.intents.clone();
    // Until Terraform has saved a move, another machine may stand at an intent's address.
    for intent in &mut intents {
        intent.old.extend(intent.address.as_ref().and_then(|address| standing.get(address)).map(|old| old.to_string()));
    }
    session.record(|journal| {
        journal.intents.insert(apply.stack.clone(), intents);
        journal.owes_after_apply |= !apply.destroys && !session.env.hooks[&Hook::AfterApply].is_empty();
    })
}

fn summarise(session: &Session<'_>, apply: &Apply, progress: &Progress, whole: bool) {
    let mut by_verb: BTreeMap<&str, (Vec<&str>, usize)> = BTreeMap::new();
    for resource in &apply.resources {
        let (address, action) = (&resource.address, resource.action);
        let is_done = whole
            || if action == Action::Delete { &progress.reached.deleted } else { &progress.reached.ended }
                .contains(address);
        let verb = match action {
            _ if !is_done && !progress.touched.contains(address) => continue,
            _ if !is_done => "began to change",
            Action::Create => "created",
            Action::Replace => "replaced",
            Action::Delete => "deleted",
            _ if resource.imports => "imported",
            Action::Move => "moved",
            Action::Forget => "forgot",
            _ => "updated",
        };
        let (hosts, others) = by_verb.entry(verb).or_default();
        match resource.old_host().filter(|_| resource.goes()).or(resource.new_host()).or(resource.old_host()) {
            Some(host) if resource.deposed.is_none() => hosts.push(host),
            _ => *others += 1,
        }
    }
    if whole && by_verb.is_empty() {
        session.reporter.changed("updated Terraform's outputs");
    }
    for (verb, (hosts, others)) in by_verb {
        session.reporter.changed(match (hosts.is_empty(), others) {
            (true, _) => format!("{verb} {}", count(others, "resource")),
            (false, 0) => format!("{verb} {}", names::list(hosts)),
            (false, _) => format!("{verb} {}, and {}", names::list(hosts), count(others, "other resource")),
        });
    }
}
