//! What the tools and the files say now, as plain data for the guards to judge.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::backups::{Covers, Policy};
use super::outages::Outage;
use crate::event::{Loss, Problem};
use crate::store::owners::{Claim, Owner};

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub env: String,
    pub protected: bool,
    /// The user says that a state which is missing is meant to be.
    pub start_afresh: bool,
    pub claims: Vec<Claim>,
    /// This environment's stacks, and those of the others.
    pub stacks: Vec<StackFacts>,
    pub neighbours: Vec<StackFacts>,
    /// The other environments whose settings can't be read, and why.
    pub broken: Vec<(String, Problem)>,
    /// Stacks that have left the settings, and whose state was just seen to be empty.
    pub emptied: BTreeSet<String>,
    pub inventory: InventoryFacts,
    /// Everything in this environment's states.
    pub things: Vec<Thing>,
    pub proofs: Proofs,
    /// Why machines that Terraform takes for gone may only be out of sight.
    pub doubts: Vec<Problem>,
    /// Why the platform can't take the steps as they are.
    pub obstacles: Vec<Problem>,
    /// Guests of the steps that another environment lists as its own.
    pub others_guests: Vec<Problem>,
    /// Hosts whose guest is called something else, as when its id has gone to a stranger.
    pub strangers: BTreeSet<String>,
    pub zone_losses: Vec<Loss>,
    pub backup_policy: Policy,
    pub covers: Covers,
    pub outages: Vec<Outage>,
    /// The user lets a group's last healthy host go down.
    pub allows_outage: bool,
}

#[derive(Debug, Clone, Default)]
pub struct StackFacts {
    pub owner: Owner,
    pub root: String,
    /// Where its state is.
    pub place: String,
    /// Another stack whose files name that same place.
    pub shares_with: Option<Owner>,
    pub chosen: bool,
    pub protected: bool,
    pub keep: bool,
    /// Terragrunt runs it.
    pub is_unit: bool,
    pub has_hosts: bool,
    /// None while its state has not been read. Another environment's remote state never is.
    pub seen: Option<Seen>,
    /// The hosts that its environment's own generated inventory has for it.
    pub listed: BTreeSet<(String, IpAddr)>,
    /// baobab has run its environment on this machine.
    pub has_run: bool,
    /// baobab has kept a copy of its state, so it once had one.
    pub has_copies: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Seen {
    /// Empty where there is no state at all.
    pub lineage: String,
    pub empty: bool,
    pub identities: BTreeSet<String>,
    pub hosts: BTreeSet<(String, IpAddr)>,
}

#[derive(Debug, Clone, Default)]
pub struct InventoryFacts {
    pub file: String,
    /// Each host's stack, but for hosts that an apply has touched since it was written.
    pub hosts: BTreeMap<String, String>,
    /// Another environment that generates the same file.
    pub shared_with: Option<String>,
    /// Another environment whose name it bears.
    pub written_for: Option<Owner>,
}

/// A resource in a state.
#[derive(Debug, Clone)]
pub struct Thing {
    pub stack: String,
    pub address: String,
    pub host: Option<String>,
}

/// That a machine holds nothing.
#[derive(Debug, Clone, Default)]
pub struct Proofs {
    /// The containers that Podman has just been asked for, and doesn't have.
    pub absent: BTreeSet<String>,
    /// The stack, address and identity of each machine that was never finished and never reached.
    pub half_made: BTreeSet<(String, String, String)>,
}

impl Seen {
    pub fn lists(&self, host: &str) -> bool {
        self.hosts.iter().any(|(name, _)| name == host)
    }
}

impl Evidence {
    pub fn stack(&self, name: &str) -> Option<&StackFacts> {
        self.stacks.iter().find(|stack| stack.owner.stack == name)
    }

    pub fn all_stacks(&self) -> impl Iterator<Item = &StackFacts> {
        self.stacks.iter().chain(&self.neighbours)
    }

    pub fn exists(&self, env: &str) -> bool {
        self.all_stacks().any(|stack| stack.owner.env == env) || self.broken.iter().any(|(name, _)| name == env)
    }

    /// A stack that the settings still have.
    pub fn facts_of(&self, owner: &Owner) -> Option<&StackFacts> {
        self.all_stacks().find(|stack| stack.owner == *owner)
    }
}
