//! What a change to a `bpg/proxmox` VM does beyond what the plan says. From the provider's source, 0.111.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Effects;
use crate::error::Error;
use crate::event::Action;
use crate::fleet::{has_unknown, is_unknown};

pub const VM: &str = "proxmox_virtual_environment_vm";
pub const CONTAINER: &str = "proxmox_virtual_environment_container";
pub const MACHINES: [&str; 8] = [
    VM,
    CONTAINER,
    "proxmox_virtual_environment_vm2",
    "proxmox_virtual_environment_cloned_vm",
    "proxmox_vm",
    "proxmox_cloned_vm",
    "proxmox_vm_qemu",
    "proxmox_lxc",
];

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

/// What to do about an error of the provider's, by words that it holds.
const ADVICE: [(&str, &str); 6] = [
    ("received an HTTP 401", "Proxmox refused the token; check that it exists and has not expired"),
    ("received an HTTP 403", "the token lacks a privilege; `baobab doctor` lists what is missing"),
    (
        "certificate signed by unknown authority",
        "copy /etc/pve/pve-root-ca.pem from a node, and name it in platform.ca_file",
    ),
    ("already exists on node", "another guest has that VM id; choose another, or import it as `baobab drift` shows"),
    (
        ".conf' does not exist",
        "if that is the template, make it with the root in terraform/templates, or set template_node",
    ),
    ("is lower than current size", "a clone's disk can't be smaller than its template's"),
];

pub fn advise(mut error: Error) -> Error {
    let advice = ADVICE.iter().find(|(words, _)| error.mentions(words));
    if let (Some((_, advice)), Some(last)) = (advice, error.problems.last_mut()) {
        last.hint.get_or_insert_with(|| advice.to_string());
    }
    error
}

/// Proxmox's and Terraform's errors that a second try may get past.
const TRANSIENT: [&str; 5] =
    ["can't lock file", "got lock request timeout", "got no worker upid", "VM is locked", "Saved plan is stale"];
const PERMANENT: [&str; 9] = [
    "HTTP 401",
    "HTTP 403",
    "Parameter verification failed",
    "already exists",
    "Cannot shrink",
    "is lower than current size",
    "protection mode enabled",
    "only root can set",
    "could not save its state",
];

pub fn is_transient(error: &Error) -> bool {
    let words = error.words();
    TRANSIENT.iter().any(|text| words.contains(text)) && !PERMANENT.iter().any(|text| words.contains(text))
}

pub fn mac_address(values: &Value) -> &Value {
    &values["network_device"][0]["mac_address"]
}

fn by_key<'a>(blocks: &'a Value, key: &str) -> BTreeMap<&'a str, &'a Value> {
    blocks.as_array().into_iter().flatten().filter_map(|block| Some((block[key].as_str()?, block))).collect()
}

/// A VM's changed disks in words. A plan pairs them by position, which says little once one is added or removed.
pub fn disk_details(before: &Value, after: &Value) -> Vec<String> {
    let (old, new) = (by_key(&before["disk"], "interface"), by_key(&after["disk"], "interface"));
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
                _ if was[key] == *value || has_unknown(value) => {}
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
    let mut effects = Effects::default();
    if ![VM, CONTAINER].contains(&kind) {
        return effects;
    }
    if matches!(action, Action::Delete | Action::Replace) && before["protection"] == true {
        effects.blockers.push(("Proxmox's protection is on for it".into(), UNPROTECT));
    }
    if action != Action::Update {
        return effects;
    }
    if kind == CONTAINER {
        let kept = by_key(&after["mount_point"], "path");
        let gone = by_key(&before["mount_point"], "path").into_keys().filter(|path| !kept.contains_key(path));
        effects.losses.extend(gone.map(|path| format!("the volume at {path} is detached")));
        return effects;
    }

    let changed = |prefix: &str| {
        paths.iter().any(|path| path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
    };
    let is_hot = |part: &str| after["hotplug"].as_str().is_some_and(|parts| parts.split(',').any(|hot| hot == part));
    let memory_grows = after["memory"][0]["dedicated"].as_u64() > before["memory"][0]["dedicated"].as_u64();
    let restarting = RESTARTING.into_iter().filter(|key| !(*key == "memory" && is_hot("memory") && memory_grows));
    let mut restarts = restarting.into_iter().any(|key| changed(&format!("/{key}")));
    let waits = after["reboot_after_update"] == false;

    let (disks, mut grows, mut moves) = (by_key(&after["disk"], "interface"), false, false);
    for (interface, old) in by_key(&before["disk"], "interface") {
        let Some(new) = disks.get(interface) else {
            let boots =
                |side: &Value| side["boot_order"].as_array().is_some_and(|order| order.contains(&interface.into()));
            if boots(after) || (is_unknown(&after["boot_order"]) && boots(before)) {
                effects.blockers.push((
                    format!("its boot disk {interface} would be removed"),
                    "keep the disk, or rebuild the host",
                ));
            }
            if before["protection"] == true && after["protection"] == true {
                effects.blockers.push((format!("Proxmox's protection keeps its disk {interface}"), UNPROTECT));
            }
            effects.losses.push(format!(
                "the disk {interface} is detached: the guest loses it, and its data stays as an unused disk"
            ));
            effects.words.push(format!("DETACHES {interface}"));
            continue;
        };
        if let (Some(old), Some(new)) = (old["size"].as_f64(), new["size"].as_f64()) {
            grows |= new > old;
            if new < old {
                effects.blockers.push((
                    format!("its disk {interface} would shrink from {old} to {new} GiB"),
                    "put the size back; Proxmox can only grow a disk",
                ));
            }
        }
        let differs = |key: &str| old[key] != new[key] && !is_unknown(&new[key]);
        restarts |= differs("aio") || differs("queues");
        if differs("datastore_id") {
            moves = true;
            effects.words.push(format!("powers off to move {interface}"));
        }
    }
    // A VM that is off, or is being switched off or on, takes its changes with no restart.
    restarts &= before["started"] != false && after["started"] != false;
    if waits && (moves || (grows && restarts)) {
        effects.blockers.push((
            "the change needs a power-off, and reboot_after_update is false".into(),
            "set it to true for this change",
        ));
    }

    let reseeds =
        ["user_account", "ip_config", "dns", "upgrade"].iter().any(|key| changed(&format!("/initialization/0/{key}")));
    let reseeds = reseeds || paths.iter().any(|path| path == "/initialization");
    let renames = changed("/name")
        || paths.iter().any(|path| path.starts_with("/network_device/") && path.ends_with("/mac_address"));
    let renames = renames || paths.iter().any(|path| path == "/network_device");
    let stops = changed("/started") && after["started"] == false;
    let words = [
        (restarts && waits, "needs a reboot"),
        (restarts && !waits && before["agent"][0]["enabled"] == true, "reboots"),
        (restarts && !waits && before["agent"][0]["enabled"] != true, "reboots by a hard stop"),
        (reseeds, "new host keys"),
        (renames && !reseeds, "new host keys at its next start"),
        (changed("/network_device"), "may cut SSH"),
        (changed("/node_name"), "migrates"),
        (stops, "stops"),
        (changed("/started") && !stops, "starts"),
    ];
    effects.words.extend(words.into_iter().filter(|(holds, _)| *holds).map(|(_, word)| word.into()));
    if changed("/template") && after["template"] == true {
        effects.losses.push("it becomes a template, which can't be undone".into());
    }
    effects.goes_down = stops || (!waits && (restarts || moves));
    effects.renews_keys = reseeds || renames;
    effects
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
