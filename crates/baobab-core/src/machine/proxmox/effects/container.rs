//! An LXC container. The provider replaces it for much that Proxmox itself can do in place, and takes what was done
//! there for granted. So the safe way is mostly to do it in Proxmox first.

use serde_json::Value;

use super::{Change, UNPROTECT, cards};
use crate::fleet::is_unknown;
use crate::machine::proxmox::blocks;
use crate::names;

const RESTARTING: [&str; 10] = [
    "/console",
    "/device_passthrough",
    "/disk/0/mount_options",
    "/environment_variables",
    "/idmap",
    "/initialization",
    "/memory",
    "/mount_point",
    "/network_interface",
    "/operating_system",
];

const IGNORE: &str = "to keep it, add that to the resource's ignore_changes";
const MOVE_VOLUME: &str =
    "to keep it, first move the volume in Proxmox, under Resources → Volume Action, and delete the source";

/// By the attribute that forces it: why it is replaced, and the way round.
const REPLACING: [(&str, &str, &str); 7] = [
    (
        "/node_name",
        "the provider can't migrate a container",
        "to keep it, migrate it in Proxmox, take it out of the state with `baobab tf ENV -- state rm`, and import it",
    ),
    ("/vm_id", "a guest's id can't change", "to keep it under another address, set vm_id to the id that it has"),
    ("/disk/0/datastore_id", "the provider can't move a container's disk to another storage", MOVE_VOLUME),
    (
        "/unprivileged",
        "unprivileged decides who owns each of its files",
        "to keep its data, back it up in Proxmox, and restore it there with the other privilege level",
    ),
    ("/pool_id", "the provider can't move a container to another pool", IGNORE),
    ("/operating_system/0/template_file_id", "a template is only read when a container is made", IGNORE),
    ("/initialization/0/user_account", "root's keys and password are only set when a container is made", IGNORE),
];

fn has_source(container: &Value) -> bool {
    let (system, clone) = (&container["operating_system"], &container["clone"]);
    blocks::is_given(&system[0]["template_file_id"]) || !clone[0].is_null() || is_unknown(system) || is_unknown(clone)
}

pub fn creation(change: &mut Change<'_>) {
    if !has_source(change.after) {
        change.block(
            "a container with no template can't be made".into(),
            "restore it from a backup, or import it as `baobab adopt` shows; for a new one, give it a template",
        );
    }
}

pub fn update(change: &mut Change<'_>) {
    let runs = change.before["started"] != false && change.after["started"] != false;
    let restarts = runs && RESTARTING.iter().any(|pointer| change.changed(pointer));
    change.effects.goes_down = restarts;
    change.say([(restarts, "reboots")]);
    cards::judge(change, "network_interface");
    change.power();
    // The provider means to replace it for that, and fails in the update instead.
    if let [Some(old), Some(new)] = [change.before, change.after].map(|side| side["disk"][0]["size"].as_f64())
        && new < old
    {
        let hint = "put the size back, since Proxmox can only grow a disk; `baobab rebuild` makes it anew at any size";
        change.block(format!("its disk would shrink from {old} to {new} GiB"), hint);
    }
    // Proxmox looks at protection before it reads the request that takes it off.
    if change.before["protection"] == true && (change.changed("/disk") || change.changed("/mount_point")) {
        change.block("Proxmox's protection keeps its volumes as they are".into(), UNPROTECT);
    }
}

pub fn replacement(change: &mut Change<'_>) {
    if !has_source(change.after) {
        change.block(
            "it would be deleted, and has no template to be made from again".into(),
            "make the change in Proxmox, and set the same here; to start afresh, add a host with a template beside it",
        );
    }
    let by_attribute = REPLACING.into_iter().filter(|(pointer, ..)| change.changed(pointer));
    let by_attribute = by_attribute.map(|(_, why, instead)| (why, instead));
    let reasons: Vec<_> = by_attribute.chain(of_volumes(change)).collect();
    let advice = reasons.into_iter().map(|(why, instead)| (format!("is replaced, since {why}"), instead));
    change.effects.advice.extend(advice);

    let is_own = |mount: &&Value| blocks::text(&mount["volume"]).is_some_and(|volume| !volume.starts_with('/'));
    let own = blocks::of(change.before, "mount_point").filter(is_own).count();
    if own > 0 {
        change.effects.words.push(format!("its data on {} goes too", names::count(own, "mount point")));
    }
}

fn of_volumes(change: &Change<'_>) -> Vec<(&'static str, &'static str)> {
    let [old, new] = [change.before, change.after].map(|side| blocks::of(side, "mount_point").collect::<Vec<_>>());
    // A volume that is yet to be made is named by its storage alone.
    let storage =
        |mount: &Value| blocks::text(&mount["volume"]).map(|volume| volume.split(':').next().map(String::from));
    let pairs = || old.iter().zip(&new).filter(|_| old.len() == new.len());
    let reasons = [
        (
            new.len() > old.len(),
            "the provider can't add a mount point",
            "to keep it, first add the mount point in Proxmox, under Resources, with the same path, storage and size",
        ),
        (
            new.len() < old.len(),
            "the provider can't remove a mount point",
            "to keep it, first detach the mount point in Proxmox; if it was added there, write it here too",
        ),
        (
            pairs().any(|(old, new)| blocks::text(&old["size"]) != blocks::text(&new["size"])),
            "the provider can't resize a mount point",
            "to keep it, first grow the volume in Proxmox, under Resources → Volume Action, and give the same size here",
        ),
        (
            pairs().any(|(old, new)| storage(old) != storage(new)),
            "the provider can't move a mount point to another storage",
            MOVE_VOLUME,
        ),
    ];
    reasons.into_iter().filter(|(holds, ..)| *holds).map(|(_, why, instead)| (why, instead)).collect()
}
