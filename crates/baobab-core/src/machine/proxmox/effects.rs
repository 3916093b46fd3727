//! What a change to a `bpg/proxmox` VM does beyond what the plan says.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{CONTAINER, VM};
use crate::event::Action;
use crate::fleet::{has_unknown, is_unknown};
use crate::machine::Effects;

const UNPROTECT: &str = "apply protection = false first";

const RESTARTING: [&str; 24] = [
    "cpu",
    "memory",
    "agent",
    "initialization",
    "serial_device",
    "vga",
    "bios",
    "machine",
    "boot_order",
    "scsi_hardware",
    "operating_system",
    "acpi",
    "audio_device",
    "efi_disk",
    "tpm_state",
    "hostpci",
    "usb",
    "numa",
    "rng",
    "virtiofs",
    "watchdog",
    "tablet_device",
    "keyboard_layout",
    "kvm_arguments",
];

pub fn mac_address(values: &Value) -> &Value {
    &values["network_device"][0]["mac_address"]
}

/// By slot.
fn disks(vm: &Value) -> BTreeMap<&str, &Value> {
    vm["disk"].as_array().into_iter().flatten().filter_map(|disk| Some((disk["interface"].as_str()?, disk))).collect()
}

/// A VM's changed disks in words. A plan pairs them by position, which says little once one is added or removed.
pub fn disk_details(before: &Value, after: &Value) -> Vec<String> {
    let (old, new) = (disks(before), disks(after));
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let gone = old.keys().filter(|interface| !new.contains_key(*interface));
    let mut details: Vec<String> = gone.map(|interface| format!("disk {interface} removed")).collect();
    for (interface, disk) in new {
        let Some(was) = old.get(interface) else {
            details.push(format!("disk {interface} added, {} GiB", disk["size"]));
            continue;
        };
        for (key, value) in disk.as_object().into_iter().flatten() {
            match key.as_str() {
                _ if was[key] == *value || value.is_null() || has_unknown(value) => {}
                // Computed, and carried over from whichever disk stood at this position.
                "path_in_datastore" => {}
                "size" => details.push(format!("disk {interface} {} → {value} GiB", was[key])),
                _ => details.push(format!("disk {interface} {key} {} → {}", word(&was[key]), word(value))),
            }
        }
    }
    details
}

/// `paths` are the JSON pointers that differ between `before` and `after`.
pub fn effects(kind: &str, action: Action, before: &Value, after: &Value, paths: &[String]) -> Effects {
    let mut update = Update { before, after, paths, effects: Effects::default() };
    match action {
        Action::Delete | Action::Replace if [VM, CONTAINER].contains(&kind) && before["protection"] == true => {
            update.block("Proxmox's protection is on for it".into(), UNPROTECT)
        }
        Action::Import if [VM, CONTAINER].contains(&kind) => {
            update.effects.words.push("nothing changes on the guest".into())
        }
        Action::Update if kind == VM => update.judge(),
        _ => {}
    }
    update.effects
}

struct Update<'a> {
    before: &'a Value,
    after: &'a Value,
    paths: &'a [String],
    effects: Effects,
}

/// What happens to the disks that stay.
#[derive(Default)]
struct Staying {
    grow: bool,
    moves: bool,
    need_restart: bool,
}

impl Update<'_> {
    fn changed(&self, prefix: &str) -> bool {
        let mut rests = self.paths.iter().filter_map(|path| path.strip_prefix(prefix));
        rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    fn block(&mut self, why: String, hint: &'static str) {
        self.effects.blockers.push((why, hint));
    }

    fn judge(&mut self) {
        let (before, after) = (self.before, self.after);
        self.detached_disks();
        self.new_disks();
        let disks = self.staying_disks();
        let moves = self.seed_moves() || disks.moves;
        // A VM that is off, or is being switched off or on, takes its changes with no restart.
        let runs = before["started"] != false && after["started"] != false;
        let restarts = runs && (disks.need_restart || self.needs_restart());
        let waits = after["reboot_after_update"] == false;
        if waits && (moves || (disks.grow && restarts)) {
            self.block(
                "the change needs a power-off, and reboot_after_update is false".into(),
                "set it to true for this change",
            );
        }

        let is_path = |wanted: &str| self.paths.iter().any(|path| path == wanted);
        let mut seed = ["user_account", "ip_config", "dns", "upgrade"].iter();
        let reseeds = seed.any(|key| self.changed(&format!("/initialization/0/{key}"))) || is_path("/initialization");
        let is_mac = |path: &String| path.starts_with("/network_device/") && path.ends_with("/mac_address");
        let renames = self.changed("/name") || self.paths.iter().any(is_mac) || is_path("/network_device");
        let stops = self.changed("/started") && after["started"] == false;
        let (reboots, has_agent) = (restarts && !waits && !disks.moves, before["agent"][0]["enabled"] == true);
        let words = [
            (restarts && waits, "needs a reboot"),
            (reboots && has_agent, "reboots"),
            (reboots && !has_agent, "reboots by a hard stop"),
            (reseeds, "new host keys"),
            (renames && !reseeds, "new host keys at its next start"),
            (self.changed("/network_device"), "may cut SSH"),
            (self.changed("/node_name"), "migrates"),
            (stops, "stops"),
            (self.changed("/started") && !stops, "starts"),
        ];
        self.effects.words.extend(words.into_iter().filter(|(holds, _)| *holds).map(|(_, word)| word.into()));
        if self.changed("/template") && after["template"] == true {
            self.effects.losses.push("it becomes a template, which can't be undone".into());
        }
        self.effects.goes_down = stops || (!waits && (restarts || moves));
        self.effects.renews_keys = reseeds || renames;
    }

    fn needs_restart(&self) -> bool {
        let is_hot = self.after["hotplug"].as_str().is_some_and(|parts| parts.split(',').any(|hot| hot == "memory"));
        let memory = |side: &Value| side["memory"][0]["dedicated"].as_u64();
        let memory_is_plugged = is_hot && memory(self.after) > memory(self.before);
        let mut restarting = RESTARTING.into_iter().filter(|key| !(*key == "memory" && memory_is_plugged));
        restarting.any(|key| self.changed(&format!("/{key}")))
    }

    fn detached_disks(&mut self) {
        let (before, after) = (self.before, self.after);
        let staying = disks(after);
        for slot in disks(before).into_keys().filter(|slot| !staying.contains_key(slot)) {
            let boots = |side: &Value| side["boot_order"].as_array().is_some_and(|order| order.contains(&slot.into()));
            if boots(after) || (is_unknown(&after["boot_order"]) && boots(before)) {
                self.block(format!("its boot disk {slot} would be removed"), "keep the disk, or rebuild the host");
            }
            // Proxmox removes before it sets, so taking protection off in the same request comes too late.
            if before["protection"] == true {
                self.block(format!("Proxmox's protection keeps its disk {slot}"), UNPROTECT);
            }
            let loss = format!("the disk {slot} is detached: the guest loses it, and its data stays as an unused disk");
            self.effects.losses.push(loss);
            self.effects.words.push(format!("DETACHES {slot}"));
        }
    }

    /// A new slot takes the volume of the disk that stood at its place in the list, and Proxmox attaches that.
    fn new_disks(&mut self) {
        let old = disks(self.before);
        for (slot, disk) in disks(self.after).into_iter().filter(|(slot, _)| !old.contains_key(slot)) {
            let volume = &disk["path_in_datastore"];
            let is_set = volume.as_str().is_some_and(|volume| !volume.is_empty());
            if let Some((holder, _)) = old.iter().find(|(_, old)| is_set && old["path_in_datastore"] == *volume) {
                self.block(
                    format!("its new disk {slot} would be given the volume of {holder}"),
                    "give a new disk a higher slot than the others, and add it in another run than one that removes a disk",
                );
            }
        }
    }

    fn staying_disks(&mut self) -> Staying {
        let (after, mut staying) = (disks(self.after), Staying::default());
        for (slot, old) in disks(self.before) {
            let Some(new) = after.get(slot) else { continue };
            if let (Some(old), Some(new)) = (old["size"].as_f64(), new["size"].as_f64()) {
                staying.grow |= new > old;
                if new < old {
                    self.block(
                        format!("its disk {slot} would shrink from {old} to {new} GiB"),
                        "put the size back; Proxmox can only grow a disk",
                    );
                }
            }
            let differs = |key: &str| old[key] != new[key] && !is_unknown(&new[key]);
            staying.need_restart |= differs("aio") || differs("queues");
            if differs("datastore_id") {
                staying.moves = true;
                self.effects.words.push(format!("powers off to move {slot}"));
            }
        }
        staying
    }

    /// The provider moves the cloud-init drive by powering off, removing it and making another.
    fn seed_moves(&mut self) -> bool {
        let seed = &self.before["initialization"][0];
        let mut keys = ["datastore_id", "interface", "file_format"].iter();
        let moves = keys.any(|key| self.changed(&format!("/initialization/0/{key}")));
        if moves && self.before["protection"] == true && seed["interface"] != "" {
            self.block("Proxmox's protection keeps its cloud-init drive from being moved".into(), UNPROTECT);
        }
        // It asks for the old drive's format, which a block storage refuses. The next plan has forgotten that.
        if moves && seed["file_format"] == "qcow2" {
            self.effects.stumbles.push("unsupported format 'qcow2'");
        }
        moves
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn update(before: Value, after: Value, paths: &[&str]) -> Effects {
        effects(VM, Action::Update, &before, &after, &paths.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    #[test]
    fn disks_are_matched_by_interface_not_by_index() {
        let disk = |interface, size| json!({ "interface": interface, "size": size });
        let before = json!({ "disk": [disk("scsi0", 20), disk("scsi1", 500), disk("scsi2", 10)] });
        let effects = update(before, json!({ "disk": [disk("scsi0", 20), disk("scsi2", 10)] }), &["/disk"]);
        assert_eq!((effects.words, effects.blockers), (vec!["DETACHES scsi1".into()], vec![]));
    }

    #[test]
    fn a_restart_that_is_put_off_takes_nothing_down() {
        let effects = update(json!({}), json!({ "reboot_after_update": false }), &["/initialization/0/dns/0/domain"]);
        assert_eq!(effects.words, ["needs a reboot", "new host keys"]);
        assert!(effects.renews_keys && !effects.goes_down);
    }

    #[test]
    fn a_vm_that_is_off_is_not_restarted() {
        let off = json!({ "started": false });
        assert_eq!(update(off.clone(), off, &["/memory/0/dedicated"]), Effects::default());
    }

    #[test]
    fn a_description_has_no_effects() {
        assert_eq!(update(json!({}), json!({}), &["/description", "/cpu_note"]), Effects::default());
    }
}
