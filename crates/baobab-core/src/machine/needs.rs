//! What a plan's Proxmox machines ask of the cluster, for `doctor`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::proxmox;
use crate::event::Action;
use crate::fleet::is_unknown;

/// What the planned machines ask of the platform.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    pub nodes: BTreeSet<String>,
    /// (node, storage, GiB that new disks take).
    pub storage: Vec<(String, String, f64)>,
    pub bridges: BTreeSet<String>,
    pub templates: BTreeSet<String>,
    /// (id, name) of machines that are to be made.
    pub new_ids: Vec<(String, String)>,
}

impl Needs {
    pub fn extend(&mut self, other: Self) {
        self.nodes.extend(other.nodes);
        self.storage.extend(other.storage);
        self.bridges.extend(other.bridges);
        self.templates.extend(other.templates);
        self.new_ids.extend(other.new_ids);
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() && !is_unknown(value) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn blocks<'a>(machine: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    machine[name].as_array().into_iter().flatten()
}

/// GiB by node and storage.
fn room_taken(machine: &Value) -> BTreeMap<(String, String), f64> {
    let mut room = BTreeMap::new();
    for disk in blocks(machine, "disk").chain(blocks(machine, "initialization")) {
        if let Some(place) = text(&machine["node_name"]).zip(text(&disk["datastore_id"])) {
            *room.entry(place).or_default() += disk["size"].as_f64().unwrap_or_default();
        }
    }
    room
}

/// Adds one resource's needs. Those of a machine that stays as it is count too, since it may be changed later.
pub fn add(needs: &mut Needs, kind: &str, action: Action, before: &Value, after: &Value) {
    if ![proxmox::VM, proxmox::CONTAINER].contains(&kind) || after.is_null() {
        return;
    }
    needs.nodes.extend(text(&after["node_name"]));
    let cards = blocks(after, "network_device").chain(blocks(after, "network_interface"));
    needs.bridges.extend(cards.filter_map(|card| text(&card["bridge"])));

    let taken = room_taken(before);
    for (place, size) in room_taken(after) {
        let growth = size - taken.get(&place).unwrap_or(&0.0);
        needs.storage.push((place.0, place.1, growth.max(0.0)));
    }

    if matches!(action, Action::Create | Action::Replace) {
        needs.templates.extend(text(&after["clone"][0]["vm_id"]));
        let name = text(&after["name"]).or_else(|| text(&after["initialization"][0]["hostname"]));
        let id = text(&after["vm_id"]).filter(|_| after["vm_id"] != before["vm_id"]);
        needs.new_ids.extend(id.map(|id| (id, name.unwrap_or_else(|| "a new machine".into()))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn vm(sizes: &[u32]) -> Value {
        let disks: Vec<Value> = sizes.iter().map(|size| json!({ "datastore_id": "tank", "size": size })).collect();
        json!({
            "name": "db", "node_name": "pve1", "vm_id": 2031, "disk": disks,
            "clone": [{ "vm_id": 9013 }], "network_device": [{ "bridge": "vmbr0" }],
        })
    }

    fn of(action: Action, before: Value, after: Value) -> Needs {
        let mut needs = Needs::default();
        add(&mut needs, proxmox::VM, action, &before, &after);
        needs
    }

    #[test]
    fn a_new_vm_needs_its_template_its_id_and_room_for_every_disk() {
        let needs = of(Action::Create, Value::Null, vm(&[16, 100]));
        assert_eq!(needs.storage, [("pve1".into(), "tank".into(), 116.0)]);
        assert_eq!(needs.new_ids, [("2031".into(), "db".into())]);
        assert_eq!((needs.templates, needs.bridges), (["9013".into()].into(), ["vmbr0".into()].into()));
    }

    #[test]
    fn a_vm_that_exists_needs_only_what_it_grows_by_and_keeps_its_id() {
        for action in [Action::Update, Action::Replace] {
            let needs = of(action, vm(&[16]), vm(&[20, 100]));
            assert_eq!(needs.storage, [("pve1".into(), "tank".into(), 104.0)]);
            assert_eq!((needs.new_ids.len(), needs.templates.len()), (0, usize::from(action == Action::Replace)));
        }
    }
}
