//! A guest's configuration as Proxmox has it, for the steps that change its disks past Terraform.

use std::collections::BTreeMap;

use serde_json::Value;

use super::cluster::{is_bus, text};

/// Each key with its value as text.
pub type Settings = BTreeMap<String, String>;

pub fn settings(config: &Value) -> Settings {
    config.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value))).collect()
}

/// From a configuration file, as a backup holds it. Sections are snapshots.
pub fn parse(text: &str) -> Settings {
    let lines = text.lines().take_while(|line| !line.starts_with('[')).filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split_once(':')).map(|(key, value)| (key.into(), value.trim().into())).collect()
}

pub fn name(settings: &Settings) -> Option<&String> {
    settings.get("name").or(settings.get("hostname"))
}

/// A key without its number.
pub fn kind_of(key: &str) -> &str {
    key.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// A disk, a mount point or an unused volume.
#[derive(Debug, Clone, Copy)]
pub struct Drive<'a> {
    pub slot: &'a str,
    pub value: &'a str,
}

/// All but CD-ROMs and cloud-init's.
pub fn all(settings: &Settings) -> impl Iterator<Item = Drive<'_>> {
    let drives = settings.iter().map(|(slot, value)| Drive { slot, value });
    drives.filter(|drive| {
        let is_drive = is_bus(drive.slot) || ["efidisk", "tpmstate", "unused", "rootfs", "mp"].contains(&drive.kind());
        is_drive && drive.option("media") != Some("cdrom") && !drive.volume().contains("cloudinit")
    })
}

impl<'a> Drive<'a> {
    pub fn kind(&self) -> &'a str {
        kind_of(self.slot)
    }

    fn option(&self, name: &str) -> Option<&'a str> {
        self.value.split(',').find_map(|part| part.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn volume(&self) -> &'a str {
        self.option("file").or(self.option("volume")).or(self.value.split(',').next()).unwrap_or_default()
    }

    /// None for a folder or a device of the node's.
    pub fn storage(&self) -> Option<&'a str> {
        Some(self.volume()).filter(|volume| !volume.starts_with('/'))?.split_once(':').map(|(storage, _)| storage)
    }

    /// All but its volume, its size and its format, each with a comma before it.
    pub fn options(&self) -> String {
        let is_kept = |part: &&str| {
            part.split_once('=').is_some_and(|(key, _)| !["file", "volume", "size", "format"].contains(&key))
        };
        self.value.split(',').filter(is_kept).map(|part| format!(",{part}")).collect()
    }

    /// A VM's disk is in unless it says otherwise, and a container's mount point is out.
    pub fn is_backed_up(&self) -> bool {
        let says = |words: [&str; 4]| self.option("backup").is_some_and(|flag| words.contains(&flag));
        match self.kind() {
            "unused" => false,
            "rootfs" => true,
            "mp" => self.storage().is_some() && says(["1", "on", "yes", "true"]),
            _ => !says(["0", "off", "no", "false"]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backup_holds_a_vms_disks_unless_told_not_to_and_a_mount_point_only_if_told_to() {
        let settings = parse(
            "#a description: scsi9\nname: db\nscsi0: tank:vm-7-disk-0,size=8G\nscsi1: tank:vm-7-disk-1,backup=0\n\
             scsihw: lsi\nide2: tank:vm-7-cloudinit,media=cdrom\nunused0: tank:vm-7-disk-2\nrootfs: tank:subvol-7-disk-0\n\
             mp0: tank:subvol-7-disk-1,mp=/a,backup=1\nmp1: tank:subvol-7-disk-2,mp=/b\nmp2: /mnt/a:b,mp=/c,backup=1\n\
             [old]\nscsi5: tank:vm-7-disk-5\n",
        );
        let slots =
            |held: bool| Vec::from_iter(all(&settings).filter(|one| one.is_backed_up() == held).map(|one| one.slot));
        assert_eq!(slots(true), ["mp0", "rootfs", "scsi0"]);
        assert_eq!(slots(false), ["mp1", "mp2", "scsi1", "unused0"]);
        assert_eq!(name(&settings).unwrap(), "db");
    }

    #[test]
    fn a_new_volume_gets_the_options_of_the_old() {
        let drive = Drive { slot: "scsi0", value: "tank:vm-7-disk-0,aio=io_uring,size=8G,format=raw,discard=on" };
        assert_eq!((drive.storage(), &*drive.options()), (Some("tank"), ",aio=io_uring,discard=on"));
    }
}
