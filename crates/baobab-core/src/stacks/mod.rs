//! The Terraform phase: an environment's stacks through one run.

pub mod apply;
pub mod by_hand;
pub mod claims;
pub mod facts;
pub mod hosts;
pub mod outage;
pub mod planning;
pub mod printed;
mod run;
pub mod steps;
pub mod units;

use std::collections::BTreeSet;

use futures_util::future::join_all;

pub use run::StackRun;

use crate::error::{Result, gather};
use crate::plan::StackFacts;
use crate::session::Session;
use crate::terraform::Changes;
use crate::terraform::backend::Backend;
use facts::Neighbour;
use hosts::Rolls;

pub struct Stacks<'a> {
    pub session: &'a Session<'a>,
    /// Each after those that it needs.
    pub runs: Vec<StackRun<'a>>,
    pub public_key: Option<String>,
    neighbours: Vec<Neighbour<'a>>,
    rolls: Rolls,
}

impl<'a> Stacks<'a> {
    /// For a command that works without Terraform.
    pub fn none(session: &'a Session<'a>) -> Self {
        Self { session, runs: Vec::new(), public_key: None, neighbours: Vec::new(), rolls: Rolls::default() }
    }

    /// Contacts nothing. `chosen` are the stacks that `--stack` names; none means all.
    pub async fn load(session: &'a Session<'a>, chosen: &[String]) -> Result<Self> {
        chosen.iter().try_for_each(|name| session.env.stack(name).map(drop))?;
        let (public_key, mut runs) = (session.public_key().await?, Vec::new());
        for stack in &session.env.stacks {
            let root = session.root(stack, public_key.as_deref()).await?;
            runs.push(StackRun::new(root, chosen.is_empty() || chosen.contains(&stack.name)));
        }
        units::load(session, &mut runs, chosen).await?;
        Ok(Self { runs, public_key, neighbours: facts::neighbours(session), ..Self::none(session) })
    }

    /// Refuses a root in which Terraform would use another state than the settings say.
    pub fn check_backends(&self) -> Result<()> {
        let check = |run: &StackRun<'_>| {
            let own = self.runs.iter().map(|other| (other.root.stack, &other.root.backend));
            let all = own.chain(self.neighbours.iter().map(|other| (other.stack, &other.backend)));
            let beside = all.filter(|(stack, _)| stack.dir == run.root.stack.dir).map(|(_, backend)| backend);
            run.root.check_backend(&beside.collect::<Vec<&Backend>>())
        };
        gather(self.runs.iter().map(check)).map(drop)
    }

    pub fn run(&self, name: &str) -> &StackRun<'a> {
        self.runs.iter().find(|run| run.name() == name).expect("the settings name no other stack")
    }

    pub fn run_mut(&mut self, name: &str) -> &mut StackRun<'a> {
        self.runs.iter_mut().find(|run| run.name() == name).expect("the settings name no other stack")
    }

    pub fn changes(&self) -> impl Iterator<Item = (&StackRun<'a>, &Changes)> {
        self.runs.iter().filter_map(|run| Some((run, run.changes()?)))
    }

    pub fn is_waiting(&self) -> bool {
        self.runs.iter().any(|run| run.waits_for().is_some())
    }

    /// Whether one stack needs another, directly or not.
    pub fn depends(&self, stack: &str, on: &str) -> bool {
        self.run(stack).needs().into_iter().any(|needed| needed == on || self.depends(needed, on))
    }

    /// Reads the state of each stack that `wanted` picks, unless it has been read.
    pub async fn read_states(&mut self, wanted: impl Fn(&StackRun<'_>) -> bool) -> Result<()> {
        let runs: Vec<_> = self.runs.iter_mut().filter(|run| run.state().is_none() && wanted(run)).collect();
        let states = gather(join_all(runs.iter().map(|run| run.root.state())).await)?;
        runs.into_iter().zip(states).for_each(|(run, state)| run.saw(state));
        Ok(())
    }

    /// A plan that changes nothing needs no apply.
    pub fn settle_unchanged(&mut self) {
        for run in self.runs.iter_mut().filter(|run| run.changes().is_some_and(|changes| !changes.has_changes())) {
            run.settle();
            if !run.mode.destroy {
                self.session
                    .reporter
                    .skipped(&self.session.env.step_name("apply", run.root.stack), "nothing to change");
            }
        }
    }

    /// Once the plans are applied.
    pub fn hosts_with_machines(&self) -> &BTreeSet<String> {
        &self.rolls.staying
    }

    pub fn neighbour_facts(&self) -> Vec<StackFacts> {
        self.neighbours.iter().map(|neighbour| neighbour.facts.clone()).collect()
    }
}
