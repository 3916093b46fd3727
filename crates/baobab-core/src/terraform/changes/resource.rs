//! One resource of a plan's JSON as a typed change.

use std::collections::BTreeMap;

use serde_json::Value;

use super::action_of;
use super::raw::{Provisioning, RawChange, RawResource};
use crate::event::Action;
use crate::fleet::{has_unknown, unknown};
use crate::machine::{self, HIDDEN, Machine, Needs, proxmox};
use crate::plan::Resource;
use crate::terraform::differences::{describe, differences, label, overlay, pointer_step};
use crate::{files, names};

impl RawChange {
    /// An import fills in none of the attributes that only steer the provider, so those always differ.
    fn differences(&self, is_guest: bool) -> Vec<String> {
        let mut paths = match action_of(&self.actions) {
            Action::Update | Action::Replace => differences(&self.before, &self.after),
            _ => Vec::new(),
        };
        if is_guest && !self.importing.is_null() {
            paths.retain(|path| {
                !proxmox::is_terraforms_own(path) && proxmox::is_seen_by_provider(path, &self.before, &self.after)
            });
        }
        paths
    }

    /// The JSON pointers of what forces a replacement.
    fn forcing(&self) -> Vec<String> {
        self.replace_paths.iter().map(|path| path.iter().map(pointer_step).collect()).collect()
    }

    /// Whether a setting of a guest may differ where the plan shows no value.
    fn hides_a_change(&self) -> bool {
        let mut attributes = self.after.as_object().into_iter().flatten();
        proxmox::gets_another_controller(&self.after)
            || attributes.any(|(name, value)| has_unknown(value) && proxmox::is_a_setting(name))
    }
}

impl RawResource {
    pub fn read(mut self, provisioning: Provisioning, vanished: bool, needs: &mut Needs) -> Resource {
        let (kind, change) = (&self.r#type, &mut self.change);
        let imports = !change.importing.is_null();
        overlay(&mut change.after, &change.after_unknown, &unknown());
        let is_guest = [proxmox::VM, proxmox::CONTAINER].contains(&kind.as_str());
        // A container's import leaves vm_id empty.
        if let Some(id) = change.before["id"].as_str().and_then(|id| id.parse::<u64>().ok())
            && is_guest
            && change.before["vm_id"].is_null()
        {
            change.before["vm_id"] = id.into();
        }
        let differences = change.differences(is_guest);
        let action = match action_of(&change.actions) {
            Action::Keep if imports => Action::Import,
            Action::Update if imports && is_guest && differences.is_empty() && !change.hides_a_change() => {
                Action::Import
            }
            Action::Keep if self.previous_address.is_some() => Action::Move,
            action => action,
        };
        // In a replacement even what is ignored differs, since the new one is made from the files alone.
        let forcing = change.forcing();
        let forces =
            |path: &String| forcing.iter().any(|prefix| path == prefix || path.starts_with(&format!("{prefix}/")));
        let causes: Vec<String> =
            differences.iter().filter(|path| action == Action::Update || forces(path)).cloned().collect();
        let mut effects = proxmox::effects(kind, action, &change.before, &change.after, &causes);
        let leaves_old = action == Action::Create && !change.before.is_null();
        if leaves_old {
            effects.words.push("the old one stays, outside Terraform".into());
        }
        let need = needs.add(kind, &self.address, action, [&change.before, &change.after], &differences);
        let has_need = need.is_some();
        if let Some(need) = need {
            need.vanished = vanished;
            need.overlaps = leaves_old || change.actions == ["create", "delete"];
        }
        // An update that fails while the VM is off leaves it to the next try to start it.
        let paths = differences.iter().map(String::as_str).chain(effects.goes_down.then_some("/started"));
        let attributes = paths.map(|path| (path.into(), files::digest_of(&change.after.pointer(path)))).collect();
        let identity = (!change.before.is_null()).then(|| machine::identity(kind, &change.before));
        let renews_identity = machine::renews_identity(kind, &change.before, &change.after);
        let has_fixed_mac = machine::has_fixed_mac(&change.after);
        // Either side's marks hide both, as a value may only now have become sensitive.
        for marks in [&change.before_sensitive, &change.after_sensitive] {
            for side in [&mut change.before, &mut change.after].into_iter().filter(|side| !side.is_null()) {
                overlay(side, marks, &HIDDEN.into());
            }
        }
        if has_need {
            needs.learn_what_is_sensitive([&change.before, &change.after]);
        }

        let is_machine = machine::is_machine(kind, &self.name);
        let side = |address: &str, values: &Value| {
            let container = values["input"]["container"].as_str().filter(|_| provisioning == Provisioning::Sandbox);
            let machine = || Machine { container: container.map(String::from), ..Machine::new(address, values) };
            (is_machine && !values.is_null()).then(machine)
        };
        let holds_nothing = !is_machine && ["terraform_data", "null_resource", "local_file"].contains(&kind.as_str());
        Resource {
            old: side(self.previous_address.as_ref().unwrap_or(&self.address), &self.change.before),
            new: side(&self.address, &self.change.after),
            is_helper: holds_nothing && provisioning == Provisioning::Nothing,
            tainted: self.action_reason.as_deref() == Some("replace_because_tainted"),
            by_request: self.action_reason.as_deref() == Some("replace_by_request"),
            vanished,
            details: self.details(&causes),
            address: self.address,
            deposed: self.deposed,
            moved_from: self.previous_address,
            action,
            imports,
            identity,
            renews_identity,
            has_fixed_mac,
            attributes,
            effects,
        }
    }

    /// What changes, in words; for a replacement, what forces it.
    fn details(&self, causes: &[String]) -> Vec<String> {
        let (RawChange { before, after, .. }, forcing) = (&self.change, self.change.forcing());
        let (mut details, mut by_block) = (Vec::new(), BTreeMap::new());
        for path in causes {
            let block = path.split('/').nth(1).unwrap_or_default();
            let is_whole = path.strip_prefix('/') == Some(block);
            match proxmox::details(&self.r#type, block, is_whole, before, after) {
                Some(words) => drop(by_block.insert(block, words)),
                None => details.push(describe(path, before, after)),
            }
        }
        details.extend(by_block.into_values().flatten());
        details.extend(match self.action_reason.as_deref() {
            Some("replace_because_tainted") => Some("tainted".into()),
            Some("replace_by_request") => Some("as asked".into()),
            Some("replace_by_triggers") => Some("replace_triggered_by".into()),
            _ if self.deposed.is_some() => Some("left over from a replacement".into()),
            _ if details.is_empty() && !forcing.is_empty() => Some(names::list(forcing.iter().map(|path| label(path)))),
            _ => None,
        });
        details
    }
}
