//! The steps that give a machine other disks, past Terraform: a restore, and a new system beside kept data.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::{ByHand, Guest};
use crate::machine::backup::Backup;
use crate::machine::proxmox::shape::Shape;
use crate::store::journal::{Renewing, Restoring};

#[derive(Debug, Clone, Default)]
pub struct Restore {
    pub host: String,
    pub stack: String,
    pub address: String,
    pub backup: Backup,
    /// It is another host's, and was asked for by its id.
    pub is_foreign: bool,
    pub lacks_system: bool,
    /// Where it goes. The id is empty where an apply that comes first chooses it.
    pub guest: Guest,
    pub there: There,
    /// An apply that comes first makes a machine there.
    pub is_made_first: bool,
    /// A run that was cut has written it, so only the last touches are left.
    pub is_written: bool,
    /// In the sandbox, the slots of its entry's data disks.
    pub slots: BTreeSet<String>,
    /// As its entry has it, on Proxmox.
    pub shape: Option<Shape>,
    /// A VM's disks that the backup doesn't hold, by slot, as its configuration has them. They stay.
    pub kept: BTreeMap<String, String>,
}

impl Restore {
    pub fn may_overwrite(&self) -> bool {
        self.is_made_first || matches!(self.there, There::InUse | There::Blank)
    }
}

/// What a restore finds in its way.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum There {
    #[default]
    Nothing,
    /// A machine that this restore has had made, or has begun to write, and that nothing has used.
    Blank,
    InUse,
    /// The host's machine is on this node, which is down, and the backup takes its place on another.
    Stranded(String),
}

/// A host's system disk, made anew from its template.
#[derive(Debug, Clone, Default)]
pub struct Renew {
    pub host: String,
    pub stack: String,
    pub guest: Guest,
    /// As a machine that is made from its entry would be, on Proxmox.
    pub shape: Option<Shape>,
    /// In the sandbox: the module's script, and the key of the first boot.
    pub script: Option<PathBuf>,
    pub public_key: Option<String>,
    /// The slots of the data disks.
    pub kept: Vec<String>,
    /// By a run that was cut.
    pub is_begun: bool,
    /// What a run that was cut has noted, or else how the guest stands now.
    pub record: Renewing,
}

/// A change of what the journal says is unfinished.
#[derive(Debug, Clone)]
pub enum Note {
    Restoring(String, Restoring),
    /// These hosts' restores and renewals are not going to be finished.
    GivenUp(Vec<String>),
}

/// A Terraform command that makes the state know a restored guest.
pub fn amendment(stack: &str, words: &[&str]) -> ByHand {
    ByHand { stack: stack.into(), args: words.iter().map(ToString::to_string).collect(), ..ByHand::default() }
}
