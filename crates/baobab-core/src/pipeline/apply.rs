//! Applying the stacks' plans, with a record of what was meant and of how far it got.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;

use super::Proposal;
use super::stacks::{Stacks, Standing, Unit};
use crate::error::{Result, gather, problem};
use crate::event::Action;
use crate::names::{self, count};
use crate::session::Session;
use crate::store::journal::{Intent, IntentKind};
use crate::terraform::{self, Plan, Progress, Resource, State};

const RETRIES: u32 = 2;

impl Unit<'_> {
    /// What a plan means to do to hosts' machines.
    pub fn intents(&self, plan: &Plan) -> Vec<Intent> {
        let intent = |resource: &Resource| {
            let kind = match resource.action {
                Action::Create => IntentKind::Create,
                Action::Replace => IntentKind::Replace,
                Action::Update if resource.effects.renews_keys => IntentKind::RenewKeys,
                Action::Update => IntentKind::Update,
                Action::Delete | Action::Forget => IntentKind::Delete,
                _ => return None,
            };
            Some(Intent { host: resource.host.clone()?, address: Some(resource.address.clone()), kind })
        };
        let mut intents: Vec<Intent> = plan.changed().filter_map(intent).collect();
        if plan.changed().any(|resource| resource.action == Action::Create) {
            let hosts = |outputs| {
                self.read(outputs).into_iter().flat_map(|reading| reading.hosts).map(|(name, _)| name.to_string())
            };
            let accounted: BTreeSet<String> = hosts(&plan.outputs_before)
                .chain(plan.resources.iter().filter_map(|resource| resource.host.clone()))
                .collect();
            let new = hosts(&plan.outputs).filter(|host| !accounted.contains(host));
            intents.extend(new.map(|host| Intent { host, address: None, kind: IntentKind::Create }));
        }
        intents
    }

    /// Applies `plan`, which stands in the stack's plan file, and gives the state that it leaves.
    pub async fn apply(
        &self,
        session: &Session<'_>,
        consented: &Plan,
        known: &BTreeMap<String, String>,
    ) -> Result<State> {
        let verb = if self.mode.destroy { "destroy" } else { "apply" };
        let step = session.reporter.step(session.env.step_name(verb, self.root.stack))?;
        self.root.keep_copy(&self.root.state().await?)?;
        let (mut retry, mut mode) = (None, self.mode.clone());
        for attempt in 0.. {
            let plan = retry.as_ref().unwrap_or(consented);
            session.record(|journal| journal.intents.insert(self.name().into(), self.intents(plan)))?;
            let names: BTreeMap<&str, &str> =
                plan.changed().map(|resource| (resource.address.as_str(), resource.name())).collect();
            let mut report =
                |address: &str, state, detail: &str| step.host(names.get(address).unwrap_or(&address), state, detail);
            let mut progress = Progress::default();
            let applied = self.root.apply(&self.inputs, attempt > 0, &mut progress, &mut report).await;
            summarise(session, plan, &progress, applied.is_ok());
            settle(session, self.name(), Some(&progress))?;
            progress.warnings.into_iter().for_each(|warning| session.reporter.warn(warning));
            let mut error = match applied {
                Ok(()) => break,
                Err(error) if attempt < RETRIES && terraform::is_transient(&error) => error,
                Err(error) => return Err(error),
            };

            let cause = error.problems.iter().map(|problem| problem.message.clone());
            session.reporter.warn(
                problem(format!(
                    "try {} of {} failed for a passing cause, so it is planned afresh",
                    attempt + 1,
                    RETRIES + 1
                ))
                .with(cause),
            );
            session.runner.pause(Duration::from_secs(2 << attempt)).await?;
            mode.replace.retain(|address| !progress.ended.contains(address));
            let mut fresh = self.root.plan(&mode, &self.inputs).await?;
            fresh.name_machines(known);
            let beyond = beyond(&consented.resources, &fresh);
            if !beyond.is_empty() {
                let stopped = problem(format!("a retry would do more than was consented to: {}", names::list(beyond)));
                error.problems.push(stopped.hint("run this again to see the new plan"));
                return Err(error);
            }
            retry = Some(fresh);
        }
        step.done(count(consented.changed().count(), "change"));
        self.root.state().await
    }
}

/// The changes of a fresh plan that are no part of the consented one.
pub fn beyond<'a>(consented: &[Resource], fresh: &'a Plan) -> Vec<&'a str> {
    let earlier: BTreeMap<&str, &Resource> =
        consented.iter().map(|resource| (resource.address.as_str(), resource)).collect();
    let is_within = |new: &Resource| {
        earlier.get(new.address.as_str()).is_some_and(|old| match (old.action, new.action) {
            (Action::Update, Action::Update) => new.attributes.is_subset(&old.attributes),
            // What a failed create leaves is tainted.
            (Action::Create, Action::Replace) => new.tainted,
            (Action::Replace, Action::Create | Action::Delete) => true,
            (old, new) => old == new,
        })
    };
    fresh.changed().filter(|resource| !is_within(resource)).map(Resource::name).collect()
}

/// Turns a stack's intents into facts. Keys go first: after a cut between the two, the intents are still there.
pub fn settle(session: &Session<'_>, stack: &str, progress: Option<&Progress>) -> Result<()> {
    session.record(|journal| journal.settle(stack, progress).iter().try_for_each(|host| session.forget_key(host)))?
}

fn summarise(session: &Session<'_>, plan: &Plan, progress: &Progress, whole: bool) {
    let mut by_verb: BTreeMap<&str, (Vec<&str>, usize)> = BTreeMap::new();
    for resource in plan.changed() {
        let (address, action) = (&resource.address, resource.action);
        let is_done =
            whole || if action == Action::Delete { &progress.deleted } else { &progress.ended }.contains(address);
        let verb = match action {
            _ if !is_done && !progress.touched.contains(address) => continue,
            _ if !is_done => "began to change",
            Action::Create => "created",
            Action::Replace => "replaced",
            Action::Delete => "deleted",
            Action::Import => "imported",
            Action::Move => "moved",
            Action::Forget => "forgot",
            _ => "updated",
        };
        let (hosts, others) = by_verb.entry(verb).or_default();
        match &resource.host {
            Some(host) => hosts.push(host),
            None => *others += 1,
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

impl Stacks<'_> {
    /// Starts what is stopped and applies what is planned. Says whether Terraform had anything to do.
    pub async fn apply(&mut self, proposal: &Proposal) -> Result<bool> {
        proposal.power.start(self.session).await?;
        self.apply_plans(&proposal.picture.census.known).await
    }

    /// In waves, side by side: a stack after those that it needs, or when destroying, before them.
    pub async fn apply_plans(&mut self, known: &BTreeMap<String, String>) -> Result<bool> {
        let (session, mut applied) = (self.session, false);
        for unit in self.units.iter_mut().filter(|unit| unit.plan().is_some_and(|plan| !plan.has_changes())) {
            unit.standing = Standing::Settled;
            if !unit.mode.destroy {
                session.reporter.skipped(&session.env.step_name("apply", unit.root.stack), "nothing to change");
            }
        }
        loop {
            let holds_up = |other: &Unit<'_>, unit: &Unit<'_>| match unit.mode.destroy {
                true => self.depends(other.name(), unit.name()),
                false => self.depends(unit.name(), other.name()),
            };
            let wave = self.plans().filter(|(unit, _)| !self.plans().any(|(other, _)| holds_up(other, unit)));
            let apply = async |(unit, plan): (&Unit<'_>, &Plan)| {
                Ok((unit.name().to_string(), unit.apply(session, plan, known).await?))
            };
            let states = gather(join_all(wave.map(apply)).await)?;
            if states.is_empty() {
                return Ok(applied);
            }
            for (name, state) in states {
                if let Some(unit) = self.units.iter_mut().find(|unit| unit.name() == name) {
                    unit.take_state(state);
                }
            }
            applied = true;
        }
    }

    /// Whether one stack needs another, directly or not.
    pub fn depends(&self, stack: &str, on: &str) -> bool {
        self.unit(stack).root.stack.needs().into_iter().any(|needed| needed == on || self.depends(needed, on))
    }
}
