//! A VM that is changed in place.

use serde_json::Value;

use super::{Change, UNPROTECT, cards, firmware};
use crate::fleet::is_unknown;
use crate::machine::proxmox::blocks::disks;
use crate::machine::proxmox::gets_another_controller;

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

/// What happens to the disks that stay.
#[derive(Default)]
struct Staying {
    grow: bool,
    moves: bool,
    need_restart: bool,
}

pub fn judge(change: &mut Change<'_>) {
    let (before, after) = (change.before, change.after);
    if gets_another_controller(after) {
        change.block(
            "the provider would give it another SCSI controller and restart it, since Proxmox names none for it".into(),
            "first name the one that it has, on its node, with `qm set ID --scsihw lsi`; then drop any scsihw_unset from its entry",
        );
    }
    detached_disks(change);
    new_disks(change);
    let mut disks = staying_disks(change);
    disks.moves |= firmware::judge(change);
    let moves = seed_moves(change) || disks.moves;
    // A VM that is off, or is being switched off or on, takes its changes with no restart.
    let runs = before["started"] != false && after["started"] != false;
    let restarts = runs && (disks.need_restart || needs_restart(change));
    let waits = after["reboot_after_update"] == false;
    if waits && (moves || (disks.grow && restarts)) {
        change.block(
            "the change needs a power-off, and reboot_after_update is false".into(),
            "set it to true for this change",
        );
    }

    let is_path = |wanted: &str| change.paths.iter().any(|path| path == wanted);
    let mut seed = ["user_account", "ip_config", "dns", "upgrade"].iter();
    let reseeds = seed.any(|key| change.changed(&format!("/initialization/0/{key}"))) || is_path("/initialization");
    let renames = has_cloud_init(before) && (change.changed("/name") || cards::change_the_seed(before, after));
    let (reboots, has_agent) = (restarts && !waits && !disks.moves, before["agent"][0]["enabled"] == true);
    let words = [
        (restarts && waits, "needs a reboot"),
        (reboots && has_agent, "reboots"),
        (reboots && !has_agent, "reboots by a hard stop"),
        (reseeds, "new host keys"),
        (renames && !reseeds, "new host keys at its next start"),
        (change.changed("/bios"), "may not boot"),
    ];
    change.say(words);
    cards::judge(change, "network_device");
    cards::judge_cloud_init(change, restarts);
    change.say([(change.changed("/node_name"), "migrates")]);
    change.power();
    if change.changed("/template") && after["template"] == true {
        change.effects.losses.push("it becomes a template, which can't be undone".into());
    }
    change.effects.goes_down |= !waits && (restarts || moves);
    change.effects.renews_keys = reseeds || renames;
}

/// A clone may have its template's drive, which the plan doesn't show.
fn has_cloud_init(vm: &Value) -> bool {
    !vm["initialization"][0].is_null() || !vm["clone"][0].is_null()
}

fn needs_restart(change: &Change<'_>) -> bool {
    let is_hot = change.after["hotplug"].as_str().is_some_and(|parts| parts.split(',').any(|hot| hot == "memory"));
    let memory = |side: &Value| side["memory"][0]["dedicated"].as_u64();
    let memory_is_plugged = is_hot && memory(change.after) > memory(change.before);
    let mut restarting = RESTARTING.into_iter().filter(|key| !(*key == "memory" && memory_is_plugged));
    restarting.any(|key| change.changed(&format!("/{key}")))
}

fn detached_disks(change: &mut Change<'_>) {
    let (before, after) = (change.before, change.after);
    let staying = disks(after);
    for slot in disks(before).into_keys().filter(|slot| !staying.contains_key(slot)) {
        let boots = |side: &Value| side["boot_order"].as_array().is_some_and(|order| order.contains(&slot.into()));
        if boots(after) || (is_unknown(&after["boot_order"]) && boots(before)) {
            change.block(format!("its boot disk {slot} would be removed"), "keep the disk, or rebuild the host");
        }
        // Proxmox removes before it sets, so taking protection off in the same request comes too late.
        if before["protection"] == true {
            change.block(format!("Proxmox's protection keeps its disk {slot}"), UNPROTECT);
        }
        let loss = format!("the disk {slot} is detached: the guest loses it, and its data stays as an unused disk");
        change.effects.losses.push(loss);
        change.effects.words.push(format!("DETACHES {slot}"));
    }
}

/// A new slot takes the volume of the disk that stood at its place in the list, and Proxmox attaches that.
fn new_disks(change: &mut Change<'_>) {
    let old = disks(change.before);
    for (slot, disk) in disks(change.after).into_iter().filter(|(slot, _)| !old.contains_key(slot)) {
        let volume = &disk["path_in_datastore"];
        let is_set = volume.as_str().is_some_and(|volume| !volume.is_empty());
        if let Some((holder, _)) = old.iter().find(|(_, old)| is_set && old["path_in_datastore"] == *volume) {
            change.block(
                format!("its new disk {slot} would be given the volume of {holder}"),
                "give a new disk a higher slot than the others, and add it in another run than one that removes a disk",
            );
        }
    }
}

fn staying_disks(change: &mut Change<'_>) -> Staying {
    let (after, mut staying) = (disks(change.after), Staying::default());
    for (slot, old) in disks(change.before) {
        let Some(new) = after.get(slot) else { continue };
        if let (Some(old), Some(new)) = (old["size"].as_f64(), new["size"].as_f64()) {
            staying.grow |= new > old;
            if new < old {
                change.block(
                    format!("its disk {slot} would shrink from {old} to {new} GiB"),
                    "put the size back; Proxmox can only grow a disk",
                );
            }
        }
        let differs = |key: &str| old[key] != new[key] && !is_unknown(&new[key]);
        staying.need_restart |= differs("aio") || differs("queues");
        if differs("datastore_id") {
            staying.moves = true;
            change.effects.words.push(format!("powers off to move {slot}"));
        }
    }
    staying
}

/// The provider moves the cloud-init drive by powering off, removing it and making another.
fn seed_moves(change: &mut Change<'_>) -> bool {
    let seed = &change.before["initialization"][0];
    let mut keys = ["datastore_id", "interface", "file_format"].iter();
    let moves = keys.any(|key| change.changed(&format!("/initialization/0/{key}")));
    if moves && change.before["protection"] == true && seed["interface"] != "" {
        change.block("Proxmox's protection keeps its cloud-init drive from being moved".into(), UNPROTECT);
    }
    // It asks for the old drive's format, which a block storage refuses. The next plan has forgotten that.
    if moves && seed["file_format"] == "qcow2" {
        change.effects.stumbles.push("unsupported format 'qcow2'");
    }
    moves
}
