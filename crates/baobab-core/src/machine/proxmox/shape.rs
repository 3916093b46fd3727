//! One side of a VM or a container in a plan, as far as it bears on the cluster. What is unknown is left out.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::fleet::is_unknown;

#[derive(Debug, Clone, Default)]
pub struct Shape {
    pub name: Option<String>,
    pub id: Option<String>,
    pub node: Option<String>,
    pub pool: Option<String>,
    /// By slot.
    pub disks: BTreeMap<String, Disk>,
    /// The storage of its cloud-init drive.
    pub seed: Option<String>,
    pub cards: BTreeSet<Card>,
    pub source: Option<Source>,
    /// The images and container templates that it is made from, as `STORAGE:PATH`.
    pub files: BTreeSet<String>,
    pub runs: bool,
    pub is_protected: bool,
    /// Destroying it takes its id out of backup jobs, replication and HA.
    pub purges: bool,
    /// Each kind of setting that it has, as the privilege to make it.
    pub settings: Vec<&'static str>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Disk {
    /// None for a device of the node's.
    pub storage: Option<String>,
    pub gib: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Card {
    pub bridge: String,
    pub vlan: Option<String>,
}

/// The guest that it is cloned from.
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub id: Option<String>,
    pub node: Option<String>,
    /// Where the copy is first put.
    pub storage: Option<String>,
}

/// The provider writes an empty text or 0 for what is not set.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() && !is_unknown(value) => Some(text.clone()),
        Value::Number(number) if number.as_i64().is_some_and(|number| number > 0) => Some(number.to_string()),
        _ => None,
    }
}

fn blocks<'a>(machine: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    machine[name].as_array().into_iter().flatten()
}

fn disks(machine: &Value) -> BTreeMap<String, Disk> {
    let mut disks = BTreeMap::new();
    for (block, slot) in [("disk", "rootfs"), ("efi_disk", "efidisk0"), ("tpm_state", "tpmstate0")] {
        for disk in blocks(machine, block) {
            let slot = text(&disk["interface"]).unwrap_or_else(|| slot.into());
            disks.insert(slot, Disk { storage: text(&disk["datastore_id"]), gib: disk["size"].as_f64() });
        }
    }
    for (index, mount) in blocks(machine, "mount_point").enumerate() {
        let volume = text(&mount["volume"]).filter(|volume| !volume.starts_with('/'));
        let storage = volume.and_then(|volume| volume.split(':').next().map(String::from));
        disks.insert(format!("mp{index}"), Disk { storage, gib: mount["size"].as_str().and_then(gibibytes) });
    }
    disks
}

/// From a size such as `512M`, or a number of bytes.
pub fn gibibytes(size: &str) -> Option<f64> {
    let number = size.trim_end_matches(char::is_alphabetic);
    let steps = ["", "K", "M", "G", "T"].iter().position(|unit| *unit == &size[number.len()..])?;
    Some(number.parse::<f64>().ok()? * 1024f64.powi(steps as i32 - 3))
}

impl Shape {
    pub fn of(machine: &Value) -> Option<Self> {
        if machine.is_null() {
            return None;
        }
        let card = |card: &Value| Some(Card { bridge: text(&card["bridge"])?, vlan: text(&card["vlan_id"]) });
        let source = |clone: &Value| Source {
            id: text(&clone["vm_id"]),
            node: text(&clone["node_name"]).or_else(|| text(&machine["node_name"])),
            storage: text(&clone["datastore_id"]),
        };
        let images = blocks(machine, "disk").flat_map(|disk| [&disk["import_from"], &disk["file_id"]]);
        let seed = text(&machine["initialization"][0]["datastore_id"]);
        let has = |block: &str| blocks(machine, block).next().is_some();
        let settings = [
            (has("cpu"), "VM.Config.CPU"),
            (has("memory"), "VM.Config.Memory"),
            (has("disk"), "VM.Config.Disk"),
            (has("network_device") || has("network_interface"), "VM.Config.Network"),
            (has("serial_device"), "VM.Config.HWType"),
            (true, "VM.Config.Options"),
            (seed.is_some(), "VM.Config.Cloudinit"),
            (seed.is_some(), "VM.Config.CDROM"),
        ];
        Some(Self {
            name: text(&machine["name"]).or_else(|| text(&machine["initialization"][0]["hostname"])),
            id: text(&machine["vm_id"]),
            node: text(&machine["node_name"]),
            pool: text(&machine["pool_id"]),
            disks: disks(machine),
            seed,
            cards: blocks(machine, "network_device")
                .chain(blocks(machine, "network_interface"))
                .filter_map(card)
                .collect(),
            source: blocks(machine, "clone").next().map(source),
            files: images.chain([&machine["operating_system"][0]["template_file_id"]]).filter_map(text).collect(),
            runs: machine["started"] != false && machine["template"] != true,
            is_protected: machine["protection"] == true,
            purges: machine["purge_on_destroy"] == true,
            settings: settings.into_iter().filter(|(has, _)| *has).map(|(_, privilege)| privilege).collect(),
        })
    }

    pub fn storages(&self) -> BTreeSet<&String> {
        self.disks.values().flat_map(|disk| &disk.storage).chain(&self.seed).collect()
    }

    /// The GiB that its disks take on a storage.
    pub fn room_on(&self, storage: &String) -> f64 {
        self.disks.values().filter(|disk| disk.storage.as_ref() == Some(storage)).flat_map(|disk| disk.gib).sum()
    }

    /// Every name in it that a message might repeat.
    pub fn names(&self) -> BTreeSet<&String> {
        let source = self.source.iter().flat_map(|source| [&source.id, &source.node, &source.storage]);
        let plain = [&self.name, &self.id, &self.node, &self.pool].into_iter().chain(source).flatten();
        plain.chain(self.storages()).chain(self.cards.iter().map(|card| &card.bridge)).chain(&self.files).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_in_every_unit() {
        let sizes = ["2T", "16G", "3584M", "1048576K", "1073741824", "G", "4Q"].map(gibibytes);
        assert_eq!(sizes, [Some(2048.0), Some(16.0), Some(3.5), Some(1.0), Some(1.0), None, None]);
    }
}
