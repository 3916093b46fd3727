//! One resource in Terraform's plan.

use std::collections::BTreeSet;

use crate::event::Action;
use crate::machine::{Effects, Machine};

#[derive(Debug, Clone)]
pub struct Resource {
    pub address: String,
    /// The key of an old object that a replacement left beside the one at this address.
    pub deposed: Option<String>,
    /// `Import` and `Move` only where nothing else happens to it.
    pub action: Action,
    pub imports: bool,
    pub moved_from: Option<String>,
    /// The machine that is there now, and the one that will be.
    pub old: Option<Machine>,
    pub new: Option<Machine>,
    /// Of what is there now.
    pub identity: Option<String>,
    pub renews_identity: bool,
    /// Its identity is one that a restored backup would have too.
    pub has_fixed_mac: bool,
    /// It holds no data and runs nothing as it goes.
    pub is_helper: bool,
    pub tainted: bool,
    /// It is replaced because baobab asked for that.
    pub by_request: bool,
    /// The state had it, but Terraform found it gone from the world.
    pub vanished: bool,
    /// What changes, in words; for a replacement, what forces it.
    pub details: Vec<String>,
    /// The attributes that an update changes, each with a digest of its new value.
    pub attributes: BTreeSet<(String, String)>,
    pub effects: Effects,
}

impl Resource {
    pub fn goes(&self) -> bool {
        matches!(self.action, Action::Delete | Action::Replace)
    }

    pub fn machine(&self) -> Option<&Machine> {
        self.new.as_ref().or(self.old.as_ref())
    }

    pub fn old_host(&self) -> Option<&str> {
        self.old.as_ref()?.host.as_deref()
    }

    pub fn new_host(&self) -> Option<&str> {
        self.new.as_ref()?.host.as_deref()
    }

    /// For news of its progress: its host, or else its address.
    pub fn name(&self) -> &str {
        self.machine().and_then(|machine| machine.host.as_deref()).unwrap_or(&self.address)
    }

    /// Whether this does no more than `earlier`, which was consented to. `is_empty` says that the machine here
    /// is one that a failed create has just left.
    pub(super) fn is_within(&self, earlier: &Self, is_empty: bool) -> bool {
        let is_same = self.old.is_none() || self.identity == earlier.identity;
        match (earlier.action, self.action) {
            (Action::Create | Action::Replace, Action::Replace) if is_empty => true,
            (Action::Create, Action::Replace) => self.tainted && self.old.is_none(),
            (Action::Update, Action::Update) => is_same && self.attributes.is_subset(&earlier.attributes),
            (Action::Replace, Action::Create) => true,
            (Action::Replace, Action::Delete) => is_same,
            (before, now) => before == now && is_same,
        }
    }
}
