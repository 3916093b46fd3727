//! The steps that a plan can hold.

use std::collections::{BTreeMap, BTreeSet};

use super::backups::{DeleteBackups, TakeBackups};
use super::disks::{Note, Renew, Restore};
use super::patches::Patches;
use super::{Resource, StackFacts};
use crate::config::Hook;
use crate::event::Action;
use crate::store::journal::Intent;
use crate::store::owners::Claim;

/// Carried out in order, but for applies, which go in the order of their stacks.
#[derive(Debug, Clone)]
pub enum Step {
    Hook(Hook),
    /// `--bootstrap`: these hosts are owed one from here on.
    OweBootstrap(Vec<String>),
    Migrate(Box<Migrate>),
    Snapshot(TakeSnapshot),
    /// Stopped guests, by host.
    Start(BTreeMap<String, Guest>),
    Teardown(Teardown),
    Apply(Apply),
    Rollback(Rollback),
    DeleteSnapshot(DeleteSnapshot),
    BackUp(TakeBackups),
    DeleteBackups(DeleteBackups),
    Restore(Box<Restore>),
    /// baobab's own Terraform command, after a restore.
    Amend(ByHand),
    Renew(Box<Renew>),
    Note(Note),
    ByHand(ByHand),
    Reassign(Reassign),
    Patch(Patches),
    Exec(Exec),
}

impl Step {
    /// It changes no machine and no state, so alone it needs no yes.
    pub(super) fn is_harmless(&self) -> bool {
        matches!(self, Self::Hook(_) | Self::OweBootstrap(_) | Self::Snapshot(_) | Self::BackUp(_) | Self::Note(_))
    }
}

/// One stack's plan file.
#[derive(Debug, Clone, Default)]
pub struct Apply {
    pub stack: String,
    /// The digest of the file, so that no other can be applied in its place.
    pub file: String,
    pub destroys: bool,
    /// Those that change.
    pub resources: Vec<Resource>,
    pub outputs: Vec<(String, Action)>,
    pub intents: Vec<Intent>,
    /// The hosts that restart one at a time, each by a plan of its own, before the rest is applied.
    pub turns: Vec<String>,
}

/// A state's move to a backend that has changed.
#[derive(Debug, Clone)]
pub struct Migrate {
    /// The stack, with the state at its old place.
    pub from: StackFacts,
    pub to: String,
    pub resources: usize,
}

#[derive(Debug, Clone)]
pub struct TakeSnapshot {
    pub name: String,
    /// By host.
    pub guests: BTreeMap<String, Guest>,
    /// `--snapshot` takes it, and prunes the older ones that it took.
    pub automatic: bool,
}

#[derive(Debug, Clone)]
pub struct DeleteSnapshot {
    pub name: String,
    pub guests: BTreeMap<String, Guest>,
}

#[derive(Debug, Clone)]
pub struct Rollback {
    /// The snapshot's.
    pub name: String,
    pub guests: BTreeMap<String, Guest>,
    /// The hosts that are written as not started, and so are left off.
    pub stay_off: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub struct Teardown {
    /// Or why there is none.
    pub hosts: Result<Vec<String>, &'static str>,
}

/// The user's own Terraform command.
#[derive(Debug, Clone, Default)]
pub struct ByHand {
    pub stack: String,
    pub args: Vec<String>,
    /// It is one that can mend a state which can't be read.
    pub mends: bool,
    /// It can make and destroy machines, not just change the state.
    pub applies: bool,
    /// The addresses that it would import. None if that can't be found out.
    pub imports: Option<BTreeSet<String>>,
    /// The other states that it would read or write.
    pub reaches: Vec<StackFacts>,
    /// A plan file that it would apply, if that was not made on this stack's state.
    pub foreign_plan: Option<String>,
}

/// The user's own command, on hosts.
#[derive(Debug, Clone)]
pub struct Exec {
    pub hosts: BTreeSet<String>,
    pub script: String,
    pub as_root: bool,
}

/// A change of the record of who owns which state.
#[derive(Debug, Clone, Default)]
pub struct Reassign {
    /// In words, such as `forgetting the stack data`.
    pub what: String,
    /// The same once it has happened.
    pub done: String,
    /// It takes over states, rather than letting go of one or of its protection.
    pub is_claim: bool,
    pub remove: Vec<Claim>,
    pub add: Vec<Claim>,
}

/// A machine as the platform has it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Guest {
    /// A VM id, or a container's name.
    pub id: String,
    pub name: String,
    pub node: String,
    /// `qemu`, `lxc` or `container`.
    pub kind: String,
    /// `running`, `stopped`, or another word of the platform's.
    pub power: String,
    pub template: bool,
    /// Podman's networks that it is on.
    pub networks: Vec<String>,
}

impl Guest {
    pub const MISSING: &str = "missing";

    pub fn runs(&self) -> bool {
        self.power == "running"
    }

    /// A sandbox host whose container has vanished, and whose data disks have not.
    pub fn is_only_disks(&self) -> bool {
        self.power == Self::MISSING
    }
}

pub(super) fn applies(steps: &[Step]) -> impl Iterator<Item = &Apply> {
    steps.iter().filter_map(|step| if let Step::Apply(apply) = step { Some(apply) } else { None })
}
