//! The one way to change anything. Pure, but for putting questions to the user.
//!
//! ```text
//! a verb's steps and evidence → Plan → guards → consent → Approved → a Permit for each step
//! ```
//!
//! Whatever destroys takes a [`Permit`] as its argument, only an [`Approved`] gives one, and only [`consent`]
//! makes that. A plan works out its own losses from its steps, so no verb can leave one out.

mod approved;
pub mod backups;
pub mod consent;
pub mod disks;
mod evidence;
pub mod guards;
mod losses;
pub mod missing;
pub mod outages;
pub mod ownership;
pub mod patches;
mod prose;
mod resource;
mod step;
#[cfg(test)]
pub mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use approved::{Approved, Permit, Permitted};
pub use evidence::{Evidence, InventoryFacts, Proofs, Seen, StackFacts, Thing};
pub use resource::Resource;
pub use step::{Apply, ByHand, DeleteSnapshot, Exec, Guest, Migrate, Reassign, Rollback, Step, TakeSnapshot, Teardown};

use crate::error::Result;
use crate::event::{self, Event};
use crate::reporter::Reporter;
use backups::{Covers, Policy, Stake};
use losses::Lost;

/// What a plan is for, which decides its guards and the consent that it needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Purpose {
    Up,
    /// With each machine's stack and address.
    Rebuild(BTreeSet<(String, String)>),
    /// The same.
    Restore(BTreeSet<(String, String)>),
    Destroy,
    /// Writing the generated files from the states.
    Generate,
    Migrate,
    /// `tf`.
    ByHand {
        changes_state: bool,
    },
    Deploy,
    Patch,
    Exec,
    /// Taking or deleting snapshots, or rolling back.
    Snapshots,
    /// Taking or deleting backups.
    Backups,
    /// `state claim`, `state forget` and `state unprotect`.
    Reassign,
}

pub struct Plan {
    purpose: Purpose,
    evidence: Evidence,
    steps: Vec<Step>,
    losses: Vec<Lost>,
    /// None for a verb that says what it does in its question.
    shown: Option<event::Plan>,
}

impl Plan {
    pub fn new(purpose: Purpose, evidence: Evidence, steps: Vec<Step>) -> Self {
        let losses = losses::of(&steps, &evidence);
        Self { purpose, evidence, steps, losses, shown: None }
    }

    /// Makes it a plan that is shown. `rest` holds what the steps don't say: inventory, DNS, playbooks and notes.
    pub fn showing(mut self, rest: event::Plan) -> Self {
        let mut shown = prose::describe(&self.steps, &self.evidence, rest);
        // `destroy --confirm` names everything that is listed.
        if self.purpose != Purpose::Destroy {
            shown.losses = self.losses.iter().map(|lost| lost.shown.clone()).collect();
        }
        self.shown = Some(shown);
        self
    }

    pub fn purpose(&self) -> &Purpose {
        &self.purpose
    }

    /// The machines that its losses fall on, by the name of each loss.
    pub fn stakes(&self) -> BTreeMap<String, Stake> {
        backups::stakes(&self.losses)
    }

    /// Adds the backups that come before its losses.
    pub fn covered(mut self, policy: Policy, covers: Covers) -> Self {
        backups::add_step(&mut self.steps, &policy, &covers);
        if let Some(shown) = &mut self.shown {
            shown.backups = backups::describe(&policy, &covers);
        }
        (self.evidence.backup_policy, self.evidence.covers) = (policy, covers);
        self
    }

    /// Adds what it does about restores and renewals that were cut: it gives some up, and others stand in its way.
    pub fn despite(mut self, given_up: Vec<String>, obstacles: Vec<event::Problem>) -> Self {
        if !given_up.is_empty() {
            self.steps.push(Step::Note(disks::Note::GivenUp(given_up)));
        }
        self.evidence.obstacles.extend(obstacles);
        self
    }

    pub fn shown(&self) -> Option<&event::Plan> {
        self.shown.as_ref()
    }

    pub fn has_changes(&self) -> bool {
        let patches = self.steps.iter().any(|step| matches!(step, Step::Patch(_)));
        self.shown.as_ref().is_some_and(event::Plan::has_changes) || !self.losses.is_empty() || patches
    }

    /// The `--allow-destroy` flags that it needs.
    pub fn loss_flags(&self) -> String {
        losses::flags(&self.losses)
    }

    /// Shows the plan, and has every guard judge it.
    pub fn review(&self, user: &Reporter<'_>) -> Result<()> {
        match &self.shown {
            Some(shown) => user.emit(Event::Plan(shown.clone())),
            None => prose::backup_notes(&self.evidence).into_iter().for_each(|note| user.note(note)),
        }
        guards::check(&self.purpose, &self.evidence, &self.steps)
    }
}
