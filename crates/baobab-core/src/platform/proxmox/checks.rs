//! `doctor` on Proxmox: privileges, nodes, storage, templates and VM ids.

use std::collections::{BTreeMap, BTreeSet};

use super::api::escaped;
use super::{Driver, Proxmox};
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::machine::Needs;
use crate::names::list;

const ON_VMS: [&str; 12] = [
    "VM.Audit",
    "VM.Allocate",
    "VM.Clone",
    "VM.PowerMgmt",
    "VM.Config.CPU",
    "VM.Config.Memory",
    "VM.Config.Disk",
    "VM.Config.CDROM",
    "VM.Config.Network",
    "VM.Config.HWType",
    "VM.Config.Options",
    "VM.Config.Cloudinit",
];
const ONLY_AT_TIMES: [&str; 2] = ["VM.Snapshot", "VM.Migrate"];
const GIB: f64 = (1u64 << 30) as f64;

pub async fn examine(cluster: &Proxmox<'_>, needs: &Needs, found: &mut Vec<(Verdict, Problem)>) -> Result<()> {
    let mut say = |verdict: Verdict, problem: Problem| found.push((verdict, problem));
    let version = cluster.api.get("/version").await?;
    say(
        Verdict::Ok,
        problem(format!(
            "Proxmox VE {} answers at {}",
            version["version"].as_str().unwrap_or("?"),
            cluster.api.endpoint
        )),
    );

    let stores: BTreeSet<&String> = needs.storage.iter().map(|(_, store, _)| store).collect();
    let mut wanted =
        vec![("/vms".to_string(), &ON_VMS[..], Verdict::Failed), ("/vms".into(), &ONLY_AT_TIMES, Verdict::Warning)];
    wanted.extend(stores.iter().map(|store| {
        (format!("/storage/{store}"), &["Datastore.Audit", "Datastore.AllocateSpace"][..], Verdict::Failed)
    }));
    wanted.extend(
        needs
            .bridges
            .iter()
            .map(|bridge| (format!("/sdn/zones/localnetwork/{bridge}"), &["SDN.Use"][..], Verdict::Failed)),
    );
    let mut has_all = true;
    for (path, privileges, verdict) in wanted {
        let lacking = cluster.lacking(&path, privileges).await?;
        if !lacking.is_empty() {
            has_all = false;
            let hint = format!(
                "add them to a role, then `pveum acl modify {path} --roles ROLE` for both the user and the token"
            );
            say(verdict, problem(format!("the token lacks {} on {path}", lacking.join(", "))).hint(hint));
        }
    }
    if has_all {
        say(Verdict::Ok, problem("the token has the privileges that it needs"));
    }

    let nodes = cluster.api.list("/nodes").await?;
    let online: BTreeSet<&str> =
        nodes.iter().filter(|node| node["status"] == "online").filter_map(|node| node["node"].as_str()).collect();
    for node in &needs.nodes {
        match online.contains(node.as_str()) {
            true => say(Verdict::Ok, problem(format!("the node {node} is online"))),
            false => say(
                Verdict::Failed,
                problem(format!("the node {node} is offline or unknown"))
                    .hint(format!("online are: {}", list(&online))),
            ),
        }
    }

    let mut room: BTreeMap<(&str, &str), f64> = BTreeMap::new();
    for (node, store, size) in needs.storage.iter().filter(|(node, ..)| online.contains(node.as_str())) {
        *room.entry((node, store)).or_default() += size;
    }
    for ((node, store), size) in room {
        let listed = cluster.api.list(&format!("/nodes/{}/storage", escaped(node))).await?;
        let active = listed.iter().filter(|entry| entry["active"] == 1 || entry["active"] == true);
        let Some(entry) = active.clone().find(|entry| entry["storage"] == store) else {
            let hint = format!("the token sees: {}", list(active.filter_map(|entry| entry["storage"].as_str())));
            say(Verdict::Failed, problem(format!("{node} has no active storage {store}")).hint(hint));
            continue;
        };
        let free = entry["avail"].as_f64().unwrap_or_default() / GIB;
        let about = problem(format!("{store} on {node} has {free:.0} GiB free, and new disks take {size:.0} GiB"));
        match entry["content"].as_str().is_some_and(|content| content.contains("images") || content.contains("rootdir"))
        {
            false => say(
                Verdict::Failed,
                problem(format!("{store} on {node} takes no disks")).hint("enable the content type images on it"),
            ),
            // Thin storage may well be promised more than it has.
            true if size > free => say(Verdict::Warning, about.hint("free some room, or choose other storage")),
            true => say(Verdict::Ok, about),
        }
    }

    let guests = cluster.guests().await?;
    for id in &needs.templates {
        match guests.iter().find(|guest| guest.id == *id) {
            Some(guest) if guest.template => {
                say(Verdict::Ok, problem(format!("the template {id} ({}) is on {}", guest.name, guest.node)))
            }
            Some(guest) => say(
                Verdict::Warning,
                problem(format!("{id} ({}) is a VM, not a template", guest.name)).hint("check the template's id"),
            ),
            None => say(
                Verdict::Failed,
                problem(format!("there is no template {id}")).hint("make it with the root in terraform/templates"),
            ),
        }
    }
    for (id, name) in &needs.new_ids {
        if let Some(guest) = guests.iter().find(|guest| guest.id == *id) {
            let taken =
                problem(format!("the VM id {id}, meant for {name}, is taken by {} on {}", guest.name, guest.node));
            say(
                Verdict::Failed,
                taken.hint("choose another id, or import that guest; `baobab drift` prints the block"),
            );
        }
    }
    Ok(())
}
