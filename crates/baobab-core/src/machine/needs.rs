//! What a plan's Proxmox machines ask of the cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::HIDDEN;
use super::proxmox::jobs::{JOB, PlannedJob};
use super::proxmox::root::{self, Reserved};
use super::proxmox::shape::{Card, DEVICES, Device, Shape};
use super::proxmox::{CONTAINER, MACHINES, VM};
use crate::event::{Action, Problem};

const MAPPING: &str = "_hardware_mapping_";

#[derive(Debug, Clone, Default)]
pub struct Needs {
    pub machines: Vec<Need>,
    pub jobs: Vec<PlannedJob>,
    /// By address: the nodes of the provider's other resources that the plan makes, such as files.
    pub placed: BTreeMap<String, String>,
    /// The addresses of new machines of a kind that baobab can't read.
    pub unread: Vec<String>,
    /// The bridges, storages and mappings that the plan itself makes.
    pub provided: BTreeSet<String>,
    pub uploads_files: bool,
    /// The ids of the guests that get a snapshot before the apply.
    pub snapshotted: BTreeSet<String>,
    /// Names that Terraform takes for sensitive. They are judged like any other, and never shown.
    sensitive: BTreeSet<String>,
}

/// How the provider logs in, as far as its block says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Login {
    Token,
    /// With a password or a ticket, so perhaps as root@pam.
    User,
    /// As its environment says.
    Unnamed,
}

/// One VM or container.
#[derive(Debug, Clone)]
pub struct Need {
    pub address: String,
    /// What it goes by, where that is not its name in Proxmox.
    pub plain_key: Option<String>,
    pub action: Action,
    pub is_container: bool,
    pub before: Option<Shape>,
    pub after: Option<Shape>,
    /// Its new self is made while the old one is still there.
    pub overlaps: bool,
    /// Terraform found it gone.
    pub vanished: bool,
    /// Something differs in a VM's disks, so the provider detaches each that it doesn't know.
    pub changes_disks: bool,
    /// The kinds of device that an update changes. The provider sends all of a kind anew.
    pub changes_devices: Vec<&'static str>,
    pub changes_startup: bool,
    /// What it sets that only the root@pam login may.
    pub reserved: Vec<Reserved>,
    pub login: Login,
    /// Another machine of its plan gives up the id that it takes.
    pub inherits_id: bool,
}

impl Default for Need {
    fn default() -> Self {
        Self {
            address: String::new(),
            plain_key: None,
            action: Action::Keep,
            is_container: false,
            before: None,
            after: None,
            overlaps: false,
            vanished: false,
            changes_disks: false,
            changes_devices: Vec::new(),
            changes_startup: false,
            reserved: Vec::new(),
            login: Login::Unnamed,
            inherits_id: false,
        }
    }
}

impl Need {
    pub fn name(&self) -> &str {
        let own = || self.after.iter().chain(&self.before).find_map(|shape| shape.name.as_deref());
        self.plain_key.as_deref().or_else(own).unwrap_or(&self.address)
    }

    /// What is made from nothing.
    pub fn made(&self) -> Option<&Shape> {
        self.after.as_ref().filter(|_| matches!(self.action, Action::Create | Action::Replace))
    }

    pub fn destroyed(&self) -> Option<&Shape> {
        self.before.as_ref().filter(|_| matches!(self.action, Action::Delete | Action::Replace))
    }

    /// The guest as it stands, if something happens to it.
    pub fn changing(&self) -> Option<&Shape> {
        self.destroyed().or(self.updated().map(|(before, _)| before))
    }

    /// Both sides of a machine that is changed in place.
    pub fn updated(&self) -> Option<(&Shape, &Shape)> {
        self.before.as_ref().zip(self.after.as_ref()).filter(|_| self.action == Action::Update)
    }

    pub fn migrates(&self) -> bool {
        self.updated().is_some_and(|(before, after)| after.node.is_some() && before.node != after.node)
    }

    /// The slots whose disks go to another storage.
    pub fn moved_disks(&self) -> Vec<&String> {
        let Some((before, after)) = self.updated() else { return Vec::new() };
        let moves = |slot: &&String| {
            after
                .disks
                .get(*slot)
                .is_some_and(|new| new.storage.is_some() && new.storage != before.disks[*slot].storage)
        };
        before.disks.keys().filter(moves).collect()
    }

    pub fn moves_seed(&self) -> bool {
        self.updated()
            .is_some_and(|(before, after)| before.seed.is_some() && after.seed.is_some() && before.seed != after.seed)
    }

    /// The side that already stands where it will, so that what it uses is known to be there.
    fn settled(&self) -> Option<&Shape> {
        self.updated().map(|(before, _)| before).filter(|_| !self.migrates())
    }

    /// The storages that its node must have, with the GiB that it newly takes on each.
    pub fn storages(&self) -> Vec<(&String, f64)> {
        let Some(after) = &self.after else { return Vec::new() };
        let before = self.before.as_ref().filter(|before| before.node == after.node);
        let growth = |storage| (after.room_on(storage) - before.map_or(0.0, |old| old.room_on(storage))).max(0.0);
        let mut storages = after.storages();
        storages.extend(self.made().and_then(|made| made.source.as_ref()?.storage.as_ref()));
        // A migration comes first, so the disks arrive on the storages that they had.
        storages.extend(self.before.iter().filter(|_| self.migrates()).flat_map(Shape::storages));
        let is_new = |(storage, growth): &(&String, f64)| {
            *growth > 0.0 || self.settled().is_none_or(|before| !before.storages().contains(storage))
        };
        storages.into_iter().map(|storage| (storage, growth(storage))).filter(is_new).collect()
    }

    /// The cards whose bridges its node must have.
    pub fn cards(&self) -> impl Iterator<Item = &Card> {
        let cards = self.after.iter().flat_map(|after| &after.cards);
        cards.filter(|card| self.settled().is_none_or(|before| !before.cards.contains(card)))
    }

    /// The mappings that must have a device on its node.
    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        let devices = self.after.iter().flat_map(|after| &after.devices);
        devices.filter(|device| self.settled().is_none_or(|before| !before.devices.contains(device)))
    }

    /// The MACs that it is given, and did not have.
    pub fn new_macs(&self) -> impl Iterator<Item = &String> {
        let macs = self.after.iter().flat_map(|after| &after.macs);
        macs.filter(|mac| self.before.as_ref().is_none_or(|before| !before.macs.contains(*mac)))
    }

    /// Whether it takes something that only one guest can have at a time.
    pub fn has_claims(&self) -> bool {
        self.new_macs().next().is_some() || self.devices().any(|device| device.kind == "pci")
    }

    fn bears_on_cluster(&self) -> bool {
        match self.action {
            Action::Create | Action::Replace | Action::Delete => true,
            Action::Update => {
                let is_placed = self.migrates() || !self.storages().is_empty() || self.cards().next().is_some();
                let changes_slots =
                    self.updated().is_some_and(|(before, after)| before.disks.keys().ne(after.disks.keys()));
                let needs_rights =
                    self.changes_startup || !self.changes_devices.is_empty() || !self.reserved.is_empty();
                self.changes_disks || changes_slots || is_placed || needs_rights || self.has_claims()
            }
            _ => false,
        }
    }

    /// Whether doing it unchecked could cost data. The provider takes over a guest that has the id of what it
    /// makes, unless that is a clone.
    pub fn is_risky(&self) -> bool {
        let could_take_over = self.made().is_some_and(|made| made.id.is_some() && made.source.is_none());
        self.action == Action::Replace || self.changes_disks || could_take_over
    }
}

impl Needs {
    pub fn extend(&mut self, other: Self) {
        self.machines.extend(other.machines);
        self.jobs.extend(other.jobs);
        self.placed.extend(other.placed);
        self.unread.extend(other.unread);
        self.provided.extend(other.provided);
        self.uploads_files |= other.uploads_files;
        self.sensitive.extend(other.sensitive);
    }

    /// Without the machines whose change the cluster has no say in.
    pub fn of_changes(&self) -> Self {
        let mut needs = self.clone();
        needs.machines.retain(Need::bears_on_cluster);
        needs
    }

    /// Takes in a resource, and gives its need if it has one. `paths` differ between `before` and `after`.
    pub fn add(
        &mut self,
        kind: &str,
        address: &str,
        action: Action,
        sides: [&Value; 2],
        paths: &[String],
    ) -> Option<&mut Need> {
        let [before, after] = sides;
        if kind == JOB {
            self.jobs.extend(PlannedJob::of(action, before, after));
        }
        if ![VM, CONTAINER].contains(&kind) {
            // A mapping gains a node by an update.
            if matches!(action, Action::Create | Action::Replace)
                || (action == Action::Update && kind.contains(MAPPING))
            {
                self.add_other(kind, address, after);
            }
            return None;
        }
        let updates = |block: &str| {
            kind == VM && action == Action::Update && paths.iter().any(|path| path.split('/').nth(1) == Some(block))
        };
        self.machines.push(Need {
            address: address.into(),
            plain_key: super::plain_key(address),
            action,
            is_container: kind == CONTAINER,
            before: Shape::of(before),
            after: Shape::of(after),
            changes_disks: updates("disk"),
            changes_devices: DEVICES.into_iter().filter(|(_, block)| updates(block)).map(|(kind, _)| kind).collect(),
            changes_startup: updates("startup"),
            reserved: root::reserved(kind, action, before, after, paths),
            ..Need::default()
        });
        self.machines.last_mut()
    }

    fn add_other(&mut self, kind: &str, address: &str, after: &Value) {
        if MACHINES.contains(&kind) {
            self.unread.push(address.into());
        } else if kind.starts_with("proxmox_") {
            self.placed.extend(after["node_name"].as_str().map(|node| (address.into(), node.into())));
            self.uploads_files |= kind.ends_with("_file") || kind.ends_with("_image");
            if ["_bridge", "_vnet", "_storage_", MAPPING].iter().any(|part| kind.contains(part)) {
                self.provided
                    .extend([&after["name"], &after["id"]].into_iter().filter_map(Value::as_str).map(String::from));
            }
        }
    }

    /// Takes in the last machine's sides once more, with what is sensitive hidden.
    pub fn learn_what_is_sensitive(&mut self, hidden: [&Value; 2]) {
        let Some(need) = self.machines.last() else { return };
        for (whole, hidden) in [&need.before, &need.after].into_iter().zip(hidden) {
            if let (Some(whole), Some(hidden)) = (whole, Shape::of(hidden)) {
                self.sensitive.extend(whole.names().difference(&hidden.names()).map(|name| name.to_string()));
            }
        }
    }

    pub fn without_sensitive(&self, mut problem: Problem) -> Problem {
        for line in [&mut problem.message].into_iter().chain(&mut problem.details).chain(&mut problem.hint) {
            self.sensitive.iter().for_each(|name| *line = line.replace(name, HIDDEN));
        }
        problem
    }

    /// For the machines and jobs whose provider has named no login so far.
    pub fn assume_login(&mut self, login: Login) {
        self.machines.iter_mut().filter(|need| need.login == Login::Unnamed).for_each(|need| need.login = login);
        self.jobs.iter_mut().filter(|job| job.login == Login::Unnamed).for_each(|job| job.login = login);
    }

    /// For one stack's plan. Gives the addresses of the machines that take the id of another, which goes.
    pub fn hand_over_ids(&mut self) -> BTreeSet<String> {
        let id = |shape: Option<&Shape>| shape?.id.clone();
        let freed: BTreeSet<String> = self.machines.iter().filter_map(|need| id(need.destroyed())).collect();
        let mut heirs = BTreeSet::new();
        for need in &mut self.machines {
            let new = id(need.made());
            need.inherits_id = new != id(need.destroyed()) && new.is_some_and(|new| freed.contains(&new));
            heirs.extend(need.inherits_id.then(|| need.address.clone()));
        }
        heirs
    }
}
