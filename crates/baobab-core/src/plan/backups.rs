//! The machines that a plan's losses fall on, and the backup that comes before.

use std::collections::BTreeMap;

use super::losses::Lost;
use super::{Guest, Step};
use crate::error::problem;
use crate::event::{self, Problem};
use crate::machine::backup::{Backup, Mark};
use crate::names;

/// A machine that loses something.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stake {
    /// Whom its backup belongs to.
    pub host: String,
    pub stack: Option<String>,
    /// Its id on the platform, and its name there, as far as they are known.
    pub id: Option<String>,
    pub guest_name: Option<String>,
}

#[derive(Debug, Clone)]
pub struct TakeBackups {
    pub storage: String,
    /// By the name under which each is shown.
    pub guests: BTreeMap<String, (Guest, Mark)>,
}

#[derive(Debug, Clone)]
pub struct DeleteBackups {
    pub backups: Vec<Backup>,
    /// By host: why one of its backups may be the only copy of something.
    pub only_copies: BTreeMap<String, String>,
}

/// Whether losses are backed up first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Policy {
    To(String),
    /// With why not.
    Off(&'static str),
}

impl Default for Policy {
    fn default() -> Self {
        Self::Off("backup.storage is not set")
    }
}

/// What the platform says of a machine that is at stake.
#[derive(Debug, Clone)]
pub struct Cover {
    pub source: Source,
    /// None where there is none, and an error where that can't be told.
    pub newest: Result<Option<Backup>, String>,
    /// The slots of the disks that no backup holds.
    pub left_out: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Source {
    Guest(Guest, Mark),
    /// Why there is nothing to back up.
    Nothing(String),
    /// Why it can't be backed up.
    Unknown(Problem),
}

/// By the name of each loss.
pub type Covers = BTreeMap<String, Cover>;

pub(super) fn stakes(losses: &[Lost]) -> BTreeMap<String, Stake> {
    losses.iter().filter_map(|lost| Some((lost.shown.name.clone(), lost.stake.clone()?))).collect()
}

/// Puts the backups ahead of the first step that changes a machine.
pub(super) fn add_step(steps: &mut Vec<Step>, policy: &Policy, covers: &Covers) {
    let Policy::To(storage) = policy else { return };
    let mut guests = BTreeMap::new();
    for (name, cover) in covers {
        if let Source::Guest(guest, mark) = &cover.source {
            guests.insert(name.clone(), (guest.clone(), mark.clone()));
        }
    }
    if !guests.is_empty() {
        let first = steps.iter().take_while(|step| step.is_harmless()).count();
        steps.insert(first, Step::BackUp(TakeBackups { storage: storage.clone(), guests }));
    }
}

/// The guard: under the policy, no machine loses anything unless it is backed up first, or holds nothing.
pub(super) fn missing(losses: &[Lost], steps: &[Step], policy: &Policy, covers: &Covers) -> Vec<Problem> {
    let first = steps.iter().take_while(|step| step.is_harmless());
    let taken: Vec<_> =
        first.filter_map(|step| if let Step::BackUp(take) = step { Some(take) } else { None }).collect();
    let mut problems = Vec::new();
    for name in stakes(losses).into_keys().filter(|_| matches!(policy, Policy::To(_))) {
        let refusal = problem(format!("{name} can't be backed up before its loss"));
        let refusal = match covers.get(&name).map(|cover| &cover.source) {
            _ if taken.iter().any(|take| take.guests.contains_key(&name)) => continue,
            Some(Source::Nothing(_)) => continue,
            Some(Source::Unknown(why)) => refusal.at(&why.message).with(&why.details).with(&why.hint),
            _ => refusal,
        };
        problems.push(refusal.hint("mend that; or pass --skip-backup to go on without one"));
    }
    problems
}

pub(super) fn describe(policy: &Policy, covers: &Covers) -> Vec<event::Backup> {
    let line = |(name, cover): (&String, &Cover)| {
        let (storage, first) = match (policy, &cover.source) {
            (Policy::Off(why), _) => (None, format!("no backup is taken, since {why}")),
            (_, Source::Nothing(why)) => (None, format!("no backup is taken, since {why}")),
            (_, Source::Unknown(_)) => (None, "no backup can be taken".into()),
            (Policy::To(storage), Source::Guest(..)) => {
                (Some(storage.clone()), format!("backed up first, to {storage}"))
            }
        };
        let newest = match &cover.newest {
            Ok(Some(backup)) => format!("its newest is {} old", names::age(backup.taken)),
            Ok(None) if storage.is_some() => "it has none so far".into(),
            Ok(None) => "it has no backup".into(),
            Err(why) => format!("can't tell whether it has one: {why}"),
        };
        event::Backup {
            name: name.clone(),
            storage,
            newest: cover.newest.iter().flatten().next().map(|backup| backup.taken.to_string()),
            left_out: cover.left_out.clone(),
            detail: format!("{first}; {newest}"),
        }
    };
    covers.iter().map(line).collect()
}
