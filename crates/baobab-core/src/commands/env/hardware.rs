//! A machine's arguments as facts to compare. Pure.

use serde_json::{Map, Value, json};

use crate::fleet::is_unknown;
use crate::terraform::WrittenMachine;

/// Where a machine is plugged in and stored, which is each environment's own.
const PLACES: &str = "bridge vlan vlan_id tag trunks mac_address macaddr hwaddr ip ip6 gw gw6 node_name \
                      datastore_id storage path_in_datastore import_from";

/// Its sizes, by the keys of a guest, and the rest by the provider's.
pub fn of(machine: &WrittenMachine) -> (Map<String, Value>, Value) {
    let (mut rest, mut sizes) = (tidy(&machine.hardware), Map::new());
    let is_container = ["container", "lxc"].iter().any(|end| machine.kind.ends_with(end));
    sizes.insert("type".into(), if is_container { "lxc" } else { "vm" }.into());
    let places = [("cores", "/cpu/cores"), ("cores", "/cores"), ("memory", "/memory/dedicated"), ("memory", "/memory")];
    for (key, pointer) in places.into_iter().chain(["/disk/size", "/disk/scsi0/size"].map(|pointer| ("disk", pointer)))
    {
        if let Some(size) = rest.pointer_mut(pointer).filter(|size| !size.is_object()) {
            sizes.insert(key.into(), size.take());
        }
    }
    let mut data_disks = Map::new();
    for kind in ["disk", "mount_point"] {
        for (slot, disk) in rest.get_mut(kind).and_then(Value::as_object_mut).into_iter().flatten() {
            let size = disk.get_mut("size").map(Value::take).filter(|size| !size.is_null());
            data_disks.extend(size.map(|size| (slot.clone(), json!({ "size": size }))));
        }
    }
    if !data_disks.is_empty() {
        sizes.insert("data_disks".into(), data_disks.into());
    }
    if let Some(rest) = rest.as_object_mut()
        && let Some(disks) = rest.remove("disk")
    {
        rest.insert("disk_options".into(), disks);
    }
    (sizes, rest)
}

/// Without what is unset or a place. A lone block stands for itself, and others go by their slots.
fn tidy(value: &Value) -> Value {
    let Value::Object(arguments) = value else { return value.clone() };
    let is_set = |value: &Value| !value.is_null() && *value != json!([]);
    let kept =
        arguments.iter().filter(|(key, value)| is_set(value) && !PLACES.split_whitespace().any(|place| place == *key));
    let argument = |(key, value): (&String, &Value)| match value.as_array().filter(|items| items[0].is_object()) {
        Some(blocks) => (key.clone(), by_slot(key, blocks)),
        None => (key.clone(), tidy(value)),
    };
    Value::Object(kept.map(argument).collect())
}

fn by_slot(kind: &str, blocks: &[Value]) -> Value {
    const REPEATED: &str = "device_passthrough hostpci mount_point mountpoint network network_device network_interface \
                            numa pci serial_device usb virtiofs";
    let slot = |block: &Value| {
        ["interface", "slot"]
            .iter()
            .find_map(|key| block[key].as_str().filter(|_| !is_unknown(&block[key])).map(String::from))
    };
    let has_slots = kind == "disk" && slot(&blocks[0]).is_some();
    if blocks.len() == 1 && !has_slots && !REPEATED.split_whitespace().any(|repeated| repeated == kind) {
        return tidy(&blocks[0]);
    }
    let numbered = blocks.iter().enumerate();
    Value::Object(numbered.map(|(index, block)| (slot(block).unwrap_or(index.to_string()), tidy(block))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_go_by_a_guests_keys_and_places_are_left_out() {
        let table = [
            (
                "proxmox_virtual_environment_vm",
                json!({
                    "cpu": [{ "cores": 2 }], "memory": [{ "dedicated": 512 }], "usb": [], "bios": null,
                    "disk": [{ "interface": "scsi0", "size": 8 }, { "interface": "scsi1", "size": 99 }],
                    "network_device": [{ "bridge": "vmbr0", "model": "e1000" }],
                }),
                json!({ "type": "vm", "cores": 2, "memory": 512, "disk": 8, "data_disks": { "scsi1": { "size": 99 } } }),
                ("/network_device", json!({ "0": { "model": "e1000" } })),
            ),
            (
                "proxmox_virtual_environment_container",
                json!({ "disk": [{ "size": 4 }], "mount_point": [{ "size": "9G", "path": "/srv" }] }),
                json!({ "type": "lxc", "disk": 4, "data_disks": { "0": { "size": "9G" } } }),
                ("/mount_point/0/path", json!("/srv")),
            ),
            (
                "proxmox_lxc",
                json!({ "cores": 3, "memory": 256, "rootfs": [{ "size": "8G", "storage": "tank" }] }),
                json!({ "type": "lxc", "cores": 3, "memory": 256 }),
                ("/rootfs", json!({ "size": "8G" })),
            ),
        ];
        for (kind, hardware, sizes, (pointer, value)) in table {
            let found = of(&WrittenMachine { kind: kind.into(), hardware, ..WrittenMachine::default() });
            assert_eq!((Value::Object(found.0), found.1.pointer(pointer)), (sizes, Some(&value)), "{kind}");
        }
    }
}
