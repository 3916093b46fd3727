//! Changed lists of blocks in words. A plan pairs them by position, which says little once one is added or removed.

use serde_json::Value;

use super::blocks::{self, disks};
use super::{CONTAINER, VM};
use crate::fleet::{has_unknown, is_unknown};
use crate::machine::HIDDEN;

/// For the top-level `block` of a resource, where these words are better than its paths. `is_whole` says that it
/// differs as a whole, in its length.
pub fn details(kind: &str, block: &str, is_whole: bool, before: &Value, after: &Value) -> Option<Vec<String>> {
    let is_readable = [before, after].iter().all(|side| side[block] != HIDDEN && !is_unknown(&side[block]));
    let details = match (kind, block) {
        (VM, "disk") => return Some(disk_details(before, after)),
        _ if !is_whole || !is_readable => return None,
        (VM, "network_device") | (CONTAINER, "network_interface") => card_details(block, before, after),
        (VM, "hostpci") => comings_and_goings("pci", block, &["mapping", "id"], before, after),
        (VM, "usb") => comings_and_goings("usb", block, &["mapping", "host"], before, after),
        (CONTAINER, "mount_point") => comings_and_goings("mount point", block, &["path"], before, after),
        (VM | CONTAINER, "efi_disk" | "tpm_state" | "startup") => comings_and_goings(block, block, &[], before, after),
        _ => return None,
    };
    Some(details).filter(|details| !details.is_empty())
}

/// Each block goes by the first of `keys` that it has.
fn comings_and_goings(what: &str, block: &str, keys: &[&str], before: &Value, after: &Value) -> Vec<String> {
    let name = |one: &Value| match keys.iter().find_map(|key| blocks::text(&one[key])) {
        Some(name) => format!("{what} {name}"),
        None => what.into(),
    };
    let [old, new] = [before, after].map(|side| blocks::of(side, block).map(name).collect::<Vec<_>>());
    let gone = old.iter().filter(|name| !new.contains(name)).map(|name| format!("{name} removed"));
    gone.chain(new.iter().filter(|name| !old.contains(name)).map(|name| format!("{name} added"))).collect()
}

fn card_details(block: &str, before: &Value, after: &Value) -> Vec<String> {
    let place = |card: &Value| {
        let bridge = blocks::text(&card["bridge"]).unwrap_or_else(|| "a bridge".into());
        blocks::text(&card["vlan_id"]).map_or_else(|| bridge.clone(), |vlan| format!("{bridge}, VLAN {vlan}"))
    };
    let [old, new] = [before, after].map(|side| blocks::of(side, block).map(place).collect::<Vec<_>>());
    let detail = |index: usize| match (old.get(index), new.get(index)) {
        (Some(old), Some(new)) => (old != new).then(|| format!("card net{index} {old} → {new}")),
        (None, Some(new)) => Some(format!("card net{index} added on {new}")),
        _ => Some(format!("card net{index} removed")),
    };
    (0..old.len().max(new.len())).filter_map(detail).collect()
}

fn disk_details(before: &Value, after: &Value) -> Vec<String> {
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
