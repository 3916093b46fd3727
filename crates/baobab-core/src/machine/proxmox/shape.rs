//! One side of a VM or a container in a plan, as far as it bears on the cluster. What is unknown is left out.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::blocks::{self, text};

#[derive(Debug, Clone, Default)]
pub struct Shape {
    pub name: Option<String>,
    pub id: Option<String>,
    pub node: Option<String>,
    pub pool: Option<String>,
    /// By slot.
    pub disks: BTreeMap<String, Disk>,
    /// A container's volumes, by slot, as Proxmox is told to make them.
    pub layout: BTreeMap<String, String>,
    /// The account of its first boot.
    pub user: Option<String>,
    pub keys: Vec<String>,
    /// The storage of its cloud-init drive.
    pub seed: Option<String>,
    pub cards: BTreeSet<Card>,
    /// Those of its cards, in capitals.
    pub macs: BTreeSet<String>,
    pub devices: BTreeSet<Device>,
    pub source: Option<Source>,
    /// The images, ISOs and container templates that it is made from, as `STORAGE:PATH`.
    pub files: BTreeSet<String>,
    pub runs: bool,
    pub is_protected: bool,
    pub has_startup: bool,
    /// It is a container whose root is the node's.
    pub is_privileged: bool,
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

/// A mapping of the cluster's.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Device {
    /// `pci` or `usb`.
    pub kind: &'static str,
    pub name: String,
}

/// A kind of device, and the provider's block for it.
pub const DEVICES: [(&str, &str); 2] = [("pci", "hostpci"), ("usb", "usb")];

impl Device {
    /// Where privileges on it are granted.
    pub fn path(&self) -> String {
        format!("/mapping/{}/{}", self.kind, self.name)
    }
}

/// The guest that it is cloned from.
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub id: Option<String>,
    pub node: Option<String>,
    /// Where the copy is first put.
    pub storage: Option<String>,
}

fn disks(machine: &Value) -> BTreeMap<String, Disk> {
    let mut disks = BTreeMap::new();
    for (block, slot) in [("disk", "rootfs"), ("efi_disk", "efidisk0"), ("tpm_state", "tpmstate0")] {
        for disk in blocks::of(machine, block) {
            let slot = text(&disk["interface"]).unwrap_or_else(|| slot.into());
            disks.insert(slot, Disk { storage: text(&disk["datastore_id"]), gib: disk["size"].as_f64() });
        }
    }
    for (index, mount) in blocks::of(machine, "mount_point").enumerate() {
        let volume = text(&mount["volume"]).filter(|volume| !volume.starts_with('/'));
        let storage = volume.and_then(|volume| volume.split(':').next().map(String::from));
        disks.insert(format!("mp{index}"), Disk { storage, gib: mount["size"].as_str().and_then(gibibytes) });
    }
    disks
}

fn layout(container: &Value) -> BTreeMap<String, String> {
    let roots = blocks::of(container, "disk").filter(|disk| disk["interface"].is_null());
    let mounts = blocks::of(container, "mount_point").enumerate().map(|(index, mount)| (format!("mp{index}"), mount));
    let sizes = disks(container);
    let line = |(slot, block): (String, &Value)| {
        let mut words = vec![match &sizes[&slot] {
            Disk { storage: Some(storage), gib } => format!("{storage}:{}", (*gib)?),
            Disk { storage: None, .. } => text(&block["volume"])?,
        }];
        words.extend(text(&block["path"]).map(|path| format!("mp={path}")));
        let flags =
            [("acl", "acl"), ("backup", "backup"), ("quota", "quota"), ("read_only", "ro"), ("shared", "shared")];
        words.extend(flags.iter().filter(|(key, _)| block[key] == true).map(|(_, flag)| format!("{flag}=1")));
        words.extend(block["replicate"].as_bool().map(|is_on| format!("replicate={}", u8::from(is_on))));
        let options: Vec<&str> = blocks::of(block, "mount_options").filter_map(Value::as_str).collect();
        words.extend(options.first().map(|_| format!("mountoptions={}", options.join(";"))));
        Some((slot, words.join(",")))
    };
    roots.map(|disk| ("rootfs".into(), disk)).chain(mounts).filter_map(line).collect()
}

fn devices(machine: &Value) -> BTreeSet<Device> {
    let of_kind = |(kind, block)| {
        blocks::of(machine, block).filter_map(move |device| Some(Device { kind, name: text(&device["mapping"])? }))
    };
    DEVICES.into_iter().flat_map(of_kind).collect()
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
        let images = blocks::of(machine, "disk").flat_map(|disk| [&disk["import_from"], &disk["file_id"]]);
        let files =
            images.chain([&machine["operating_system"][0]["template_file_id"], &machine["cdrom"][0]["file_id"]]);
        let seed = text(&machine["initialization"][0]["datastore_id"]);
        let account = &machine["initialization"][0]["user_account"][0];
        let has = |block: &str| blocks::of(machine, block).next().is_some();
        let settings = [
            (has("cpu"), "VM.Config.CPU"),
            (has("memory"), "VM.Config.Memory"),
            (has("disk"), "VM.Config.Disk"),
            (has("network_device") || has("network_interface"), "VM.Config.Network"),
            (
                has("serial_device") || has("hostpci") || has("usb") || text(&machine["machine"]).is_some(),
                "VM.Config.HWType",
            ),
            (true, "VM.Config.Options"),
            (seed.is_some(), "VM.Config.Cloudinit"),
            (seed.is_some() || has("cdrom"), "VM.Config.CDROM"),
        ];
        Some(Self {
            name: text(&machine["name"]).or_else(|| text(&machine["initialization"][0]["hostname"])),
            id: text(&machine["vm_id"]),
            node: text(&machine["node_name"]),
            pool: text(&machine["pool_id"]),
            disks: disks(machine),
            layout: layout(machine),
            user: text(&account["username"]),
            keys: blocks::of(account, "keys").filter_map(text).collect(),
            seed,
            cards: blocks::cards(machine).filter_map(card).collect(),
            macs: blocks::cards(machine).filter_map(|card| Some(text(&card["mac_address"])?.to_uppercase())).collect(),
            devices: devices(machine),
            source: blocks::of(machine, "clone").next().map(source),
            files: files.filter_map(text).filter(|file| file.contains(':')).collect(),
            runs: machine["started"] != false && machine["template"] != true,
            is_protected: machine["protection"] == true,
            has_startup: has("startup"),
            is_privileged: machine["unprivileged"] == false,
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
        let hardware = self.cards.iter().map(|card| &card.bridge).chain(self.devices.iter().map(|device| &device.name));
        plain.chain(self.storages()).chain(hardware).chain(&self.macs).chain(&self.files).collect()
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
