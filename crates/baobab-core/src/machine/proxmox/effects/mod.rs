//! What a change to a `bpg/proxmox` VM or container does beyond what the plan says.

mod cards;
mod container;
mod firmware;
#[cfg(test)]
mod tests;
mod vm;

use serde_json::Value;

use super::{CONTAINER, VM, blocks};
use crate::event::Action;
use crate::machine::Effects;

const UNPROTECT: &str = "apply protection = false first";

/// `paths` are the JSON pointers that differ between `before` and `after`; of a replacement, those that force it.
pub fn effects(kind: &str, action: Action, before: &Value, after: &Value, paths: &[String]) -> Effects {
    let mut change = Change { before, after, paths, effects: Effects::default() };
    let goes = matches!(action, Action::Delete | Action::Replace);
    if goes && [VM, CONTAINER].contains(&kind) && before["protection"] == true {
        change.block("Proxmox's protection is on for it".into(), UNPROTECT);
    }
    match (kind, action) {
        (VM | CONTAINER, Action::Import) => change.say([(true, "nothing changes on the guest")]),
        (VM, Action::Update) => vm::judge(&mut change),
        (VM, Action::Replace) => change.say([(is_blank(after), "comes back with empty disks and no system")]),
        (CONTAINER, Action::Create) => container::creation(&mut change),
        (CONTAINER, Action::Update) => container::update(&mut change),
        (CONTAINER, Action::Replace) => container::replacement(&mut change),
        _ => {}
    }
    change.effects
}

/// Whether a VM is made with no clone, and with no disk that is filled from an image or is there already.
fn is_blank(vm: &Value) -> bool {
    let is_filled = |disk: &Value| {
        blocks::is_given(&disk["import_from"])
            || blocks::is_given(&disk["file_id"])
            || blocks::text(&disk["path_in_datastore"]).is_some()
    };
    vm["clone"][0].is_null() && !vm["disk"][0].is_null() && !blocks::of(vm, "disk").any(is_filled)
}

struct Change<'a> {
    before: &'a Value,
    after: &'a Value,
    paths: &'a [String],
    effects: Effects,
}

impl Change<'_> {
    fn changed(&self, pointer: &str) -> bool {
        blocks::changed(self.paths, pointer)
    }

    fn block(&mut self, why: String, hint: &'static str) {
        self.effects.blockers.push((why, hint));
    }

    /// Each word that holds.
    fn say<const N: usize>(&mut self, words: [(bool, &str); N]) {
        self.effects.words.extend(words.into_iter().filter(|(holds, _)| *holds).map(|(_, word)| word.into()));
    }

    /// For a guest that is switched off or on.
    fn power(&mut self) {
        let (switches, is_off) = (self.changed("/started"), self.after["started"] == false);
        self.say([(switches && is_off, "stops"), (switches && !is_off, "starts")]);
        self.effects.goes_down |= switches && is_off;
    }
}
