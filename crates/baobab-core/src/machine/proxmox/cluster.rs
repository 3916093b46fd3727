//! What a cluster said of itself, as far as a plan bears on it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::shape::{Card, DEVICES, Device, Disk, gibibytes};

#[derive(Debug, Clone, Default)]
pub struct Cluster {
    /// Those that are online.
    pub nodes: BTreeMap<String, Node>,
    /// By id.
    pub guests: BTreeMap<String, Live>,
    /// Ids that are taken by guests which the token can't see.
    pub unseen: BTreeSet<String>,
    /// The token's privileges, by path.
    pub held: BTreeMap<String, BTreeSet<String>>,
    /// None if the token may not read them.
    pub jobs: Option<Vec<Job>>,
    pub replicated: BTreeSet<String>,
    /// Those that the token can see.
    pub mappings: BTreeMap<Device, Mapping>,
    /// Proxmox 8 asks nothing more for a privileged container.
    pub is_before_9: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Mapping {
    /// Once for each device.
    pub nodes: Vec<String>,
    /// Several VMs can have a part of one device.
    pub is_mediated: bool,
    pub migrates_live: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Node {
    /// Those that are active.
    pub stores: BTreeMap<String, Store>,
    /// With whether each is an SDN network.
    pub bridges: BTreeMap<String, bool>,
    /// Those that new machines are made from.
    pub files: BTreeSet<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Store {
    pub kind: String,
    pub content: Vec<String>,
    pub shared: bool,
    pub free_gib: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Live {
    pub name: String,
    pub node: String,
    pub runs: bool,
    pub pool: Option<String>,
    pub in_ha: bool,
    /// None while its node is down.
    pub config: Option<Config>,
    pub snapshots: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Config {
    pub name: Option<String>,
    pub is_template: bool,
    pub is_protected: bool,
    /// By slot, the unused ones too.
    pub disks: BTreeMap<String, Disk>,
    /// The slots with no `aio` option. The provider gives them one at any change of the disks, and restarts for it.
    pub without_aio: BTreeSet<String>,
    /// The storages of its CD-ROMs and its cloud-init drive.
    pub media: BTreeSet<String>,
    /// The ISOs in its CD-ROMs, as `STORAGE:PATH`.
    pub isos: BTreeSet<String>,
    pub cards: BTreeSet<Card>,
    /// In capitals.
    pub macs: BTreeSet<String>,
    pub devices: BTreeSet<Device>,
}

#[derive(Debug, Clone, Default)]
pub struct Job {
    pub name: String,
    pub ids: BTreeSet<String>,
    pub pool: Option<String>,
}

/// Proxmox has several ways to say yes.
pub fn is_on(value: &Value) -> bool {
    *value == 1 || *value == true || *value == "1"
}

/// Proxmox gives a number now as a number and now as a string.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The slots that a VM's `disk` blocks can name.
pub fn is_bus(slot: &str) -> bool {
    ["ide", "sata", "scsi", "virtio"].contains(&slot.trim_end_matches(|c: char| c.is_ascii_digit()))
}

/// A VM's card has it after its model, and a container's after `hwaddr`.
fn is_mac(word: &str) -> bool {
    word.len() == 17 && word.split(':').all(|pair| pair.len() == 2 && u8::from_str_radix(pair, 16).is_ok())
}

impl Config {
    /// From a guest's or a snapshot's configuration.
    pub fn read(values: &Value) -> Self {
        let mut config = Self {
            name: values["name"].as_str().or(values["hostname"].as_str()).map(String::from),
            is_template: is_on(&values["template"]),
            is_protected: is_on(&values["protection"]),
            ..Self::default()
        };
        for (key, value) in values.as_object().into_iter().flatten() {
            let Some(value) = value.as_str() else { continue };
            let option = |name: &str| value.split(',').find_map(|part| part.strip_prefix(name)?.strip_prefix('='));
            let kind = key.trim_end_matches(|c: char| c.is_ascii_digit());
            if kind == "net" {
                let vlan = option("tag").map(String::from);
                config.cards.extend(option("bridge").map(|bridge| Card { bridge: bridge.into(), vlan }));
                config.macs.extend(value.split([',', '=']).find(|word| is_mac(word)).map(str::to_uppercase));
            } else if let Some((kind, _)) = DEVICES.into_iter().find(|(_, block)| *block == kind) {
                config.devices.extend(option("mapping").map(|name| Device { kind, name: name.into() }));
            } else if is_bus(key) || ["efidisk", "tpmstate", "unused", "rootfs", "mp"].contains(&kind) {
                config.without_aio.extend(option("aio").is_none().then(|| key.clone()));
                let volume = option("file").or(value.split(',').next()).unwrap_or_default();
                let storage =
                    volume.split_once(':').filter(|_| !volume.starts_with('/')).map(|(storage, _)| storage.into());
                config.isos.extend(volume.contains(":iso/").then(|| volume.into()));
                match option("media") == Some("cdrom") || volume.contains("cloudinit") {
                    true => config.media.extend(storage),
                    false => drop(
                        config.disks.insert(key.clone(), Disk { storage, gib: option("size").and_then(gibibytes) }),
                    ),
                }
            }
        }
        config
    }
}

impl Cluster {
    pub fn holds(&self, path: &str, privilege: &str) -> bool {
        self.held.get(path).is_some_and(|held| held.contains(privilege))
    }

    pub fn store(&self, node: &str, name: &str) -> Option<&Store> {
        self.nodes.get(node)?.stores.get(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_configuration_tells_disks_from_media_and_a_device_from_a_volume() {
        let config = Config::read(&json!({
            "scsi0": "tank:vm-7-disk-0,size=20G", "scsihw": "virtio-scsi-single", "unused0": "tank:vm-7-disk-1",
            "sata1": "/dev/disk/by-path/pci-0000:00:17.0-ata-2,size=4T", "ide2": "nas:7/vm-7-cloudinit.qcow2,media=cdrom",
            "ide0": "none,media=cdrom", "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=30", "protection": 1,
            "net1": "name=eth1,hwaddr=bc:24:11:00:00:0a", "hostpci0": "mapping=igpu,pcie=1", "usb0": "host=1-2",
        }));
        let disks: Vec<_> =
            config.disks.iter().map(|(slot, disk)| (&**slot, disk.storage.as_deref(), disk.gib)).collect();
        assert_eq!(
            disks,
            [("sata1", None, Some(4096.0)), ("scsi0", Some("tank"), Some(20.0)), ("unused0", Some("tank"), None)]
        );
        assert_eq!(config.cards, [Card { bridge: "vmbr0".into(), vlan: Some("30".into()) }].into());
        assert_eq!(Vec::from_iter(config.macs), ["BC:24:11:00:00:01", "BC:24:11:00:00:0A"]);
        assert_eq!(config.devices, [Device { kind: "pci", name: "igpu".into() }].into());
        assert_eq!((config.media, config.is_protected), (["nas".into()].into(), true));
    }
}
