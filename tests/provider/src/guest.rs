//! What Proxmox computes for a guest, and what it refuses only at apply.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Record};
use crate::plan::disk;
use crate::validate::matches;
use crate::value::{is_unknown, items, text};

const HTTP_500: &str = "received an HTTP 500 response - Reason:";

/// Fills in the computed values that tell one guest from another.
pub fn compute(cluster: &Cluster, state: &mut Value) {
    let id = (text(&state["id"]).parse().ok())
        .or(state["vm_id"].as_i64().filter(|id| *id != -1))
        .unwrap_or_else(|| cluster.free_id());
    fill(state, "vm_id", id);
    fill(state, "id", id.to_string());

    let mut macs = Vec::new();
    for (index, card) in blocks(state, "network_device").enumerate() {
        let [.., high, low] = id.to_be_bytes();
        let mac = format!("BC:24:11:{high:02X}:{low:02X}:{index:02X}");
        fill(card, "mac_address", mac);
        macs.push(card["mac_address"].clone());
    }
    fill(state, "mac_addresses", macs);

    for (index, disk) in blocks(state, "disk").enumerate() {
        fill(disk, "file_format", "raw");
        fill(disk, "path_in_datastore", format!("vm-{id}-disk-{index}"));
    }
    let first_disk = items(&state["disk"]).iter().take(1);
    let boot_order: Value = first_disk.map(|disk| disk["interface"].clone()).collect();
    fill(state, "boot_order", boot_order);
}

pub fn fill(object: &mut Value, key: &str, value: impl Into<Value>) {
    if is_unknown(&object[key]) {
        object[key] = value.into();
    }
}

fn blocks<'a>(state: &'a mut Value, name: &str) -> impl Iterator<Item = &'a mut Value> {
    let list = state.get_mut(name).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}

/// Refusals that leave nothing behind. Returns the template, for a clone.
pub fn check_create(cluster: &Cluster, new: &Record) -> Result<Option<Record>> {
    let id = new.id();
    if let Some(other) = cluster.get(id)? {
        let node = text(&other.state["node_name"]);
        bail!("{HTTP_500} unable to create VM {id} - VM {id} already exists on node '{node}'");
    }
    for disk in items(&new.state["disk"]) {
        let volume = text(&disk["import_from"]);
        ensure!(volume.is_empty() || cluster.get(volume)?.is_some(), "{HTTP_500} volume '{volume}' does not exist");
    }
    let clone = &new.state["clone"][0];
    if clone.is_null() {
        check_tags(&new.state)?;
        return Ok(None);
    }
    // Most tests have no interest in templates, and so make none.
    let guests = cluster.guests()?;
    if !guests.iter().any(|guest| guest.state["template"] == true) {
        return Ok(None);
    }
    let source_id = &clone["vm_id"];
    let node = match text(&clone["node_name"]) {
        "" => text(&new.state["node_name"]),
        node => node,
    };
    let source =
        (guests.into_iter()).find(|guest| guest.state["vm_id"] == *source_id && guest.state["node_name"] == node);
    ensure!(
        source.is_some(),
        "{HTTP_500} Configuration file 'nodes/{node}/qemu-server/{source_id}.conf' does not exist"
    );
    Ok(source)
}

/// Refusals that come after the clone exists, and so taint it.
pub fn check_clone(new: &Value, template: Option<&Record>) -> Result<()> {
    check_tags(new)?;
    if let Some((_, from, to)) = template.and_then(|template| shrunk(&template.state, new)) {
        bail!("disk resize fails: requested size ({to}G) is lower than current size ({from}G)");
    }
    Ok(())
}

/// Refusals that leave the guest as it was.
pub fn check_update(old: &Value, new: &Value) -> Result<()> {
    check_tags(new)?;
    for old_disk in items(&old["disk"]) {
        let interface = text(&old_disk["interface"]);
        if disk(new, interface).is_none() {
            ensure!(!items(&old["boot_order"]).contains(&json!(interface)), "cannot delete boot disk \"{interface}\"");
            check_unprotected(old, &format!("drive '{interface}'"))?;
        }
    }
    ensure!(old["template"] != true || new["template"] == true, "a template cannot be converted back to a VM");
    Ok(())
}

/// Resizing comes last, so a shrink fails after the other changes have been made.
/// Puts the old sizes back in `new`.
pub fn refuse_shrink(old: &Value, new: &mut Value) -> Result<()> {
    let mut outcome = Ok(());
    while let Some((index, from, to)) = shrunk(old, new) {
        new["disk"][index]["size"] = from.into();
        let interface = text(&new["disk"][index]["interface"]);
        outcome = Err(anyhow::anyhow!("Cannot shrink {interface} from {from}G to {to}G: it is not supported"));
    }
    outcome
}

pub fn check_unprotected(state: &Value, what: &str) -> Result<()> {
    ensure!(state["protection"] != true, "{HTTP_500} can't remove {what} - protection mode enabled");
    Ok(())
}

fn check_tags(state: &Value) -> Result<()> {
    for tag in items(&state["tags"]) {
        ensure!(
            matches("^(?i)[a-z0-9_][a-z0-9_+.-]*$", text(tag)),
            "received an HTTP 400 response - Reason: Parameter verification failed. \
             (tags: invalid format - invalid characters in tag {tag})"
        );
    }
    Ok(())
}

/// The first disk of `new` that is smaller than in `old`: its index, old size and new size.
fn shrunk(old: &Value, new: &Value) -> Option<(usize, i64, i64)> {
    (items(&new["disk"]).iter().enumerate()).find_map(|(index, new_disk)| {
        let from = disk(old, text(&new_disk["interface"]))?["size"].as_i64()?;
        let to = new_disk["size"].as_i64()?;
        (to < from).then_some((index, from, to))
    })
}
