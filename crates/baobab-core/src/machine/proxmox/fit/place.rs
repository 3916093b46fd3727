//! A machine's node, storages and bridges.

use std::collections::BTreeMap;

use super::{Case, Findings};
use crate::error::problem;
use crate::event::Verdict;
use crate::machine::needs::Needs;
use crate::machine::proxmox::cluster::Cluster;
use crate::machine::proxmox::privileges;
use crate::names;

pub fn check(case: &mut Case<'_>) {
    let (need, cluster) = (case.need, case.cluster);
    let Some(node) = need.after.as_ref().and_then(|after| after.node.as_ref()) else { return };
    if !is_online(case, node) {
        return;
    }
    for (storage, _) in need.storages() {
        takes_disks(case, node, storage);
    }
    let bridges = &cluster.nodes[node].bridges;
    for bridge in need.cards().map(|card| &card.bridge) {
        if !bridges.contains_key(bridge) && !case.needs.provided.contains(bridge) {
            let missing = problem(format!("{node} has no bridge {bridge}")).hint(seen(bridges.keys()));
            case.lacks(missing, &privileges::of_bridge(bridge), "SDN.Audit");
        }
    }
}

pub fn seen<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    if names.len() == 0 {
        "the token sees none there".into()
    } else {
        format!("the token sees: {}", names::list(names))
    }
}

pub fn is_online(case: &mut Case<'_>, node: &str) -> bool {
    let online = &case.cluster.nodes;
    match online.contains_key(node) {
        true => case.say(Verdict::Ok, problem(format!("the node {node} is online"))),
        false => case.say(
            Verdict::Failed,
            problem(format!("the node {node} is offline or unknown"))
                .hint(format!("bring it back, or choose one that is online: {}", names::list(online.keys()))),
        ),
    }
    online.contains_key(node)
}

fn takes_disks(case: &mut Case<'_>, node: &str, storage: &String) {
    let stores = &case.cluster.nodes[node].stores;
    let (content, what) = if case.need.is_container { ("rootdir", "containers") } else { ("images", "VMs' disks") };
    match stores.get(storage) {
        None if case.needs.provided.contains(storage) => {}
        None => {
            let missing = problem(format!("{node} has no active storage {storage}")).hint(seen(stores.keys()));
            case.lacks(missing, &format!("/storage/{storage}"), "Datastore.Audit");
        }
        Some(store) if store.content.iter().any(|held| held == content) => {}
        Some(_) => case.say(
            Verdict::Failed,
            problem(format!("{storage} on {node} takes no {what}"))
                .hint(format!("choose another storage, or enable the content type {content} on it")),
        ),
    }
}

pub fn room(needs: &Needs, cluster: &Cluster) -> Findings {
    let mut taken: BTreeMap<(&String, &String), f64> = BTreeMap::new();
    for need in &needs.machines {
        for node in need.after.iter().flat_map(|after| &after.node) {
            need.storages().into_iter().for_each(|(storage, gib)| *taken.entry((node, storage)).or_default() += gib);
        }
    }
    let judge = |((node, storage), gib): ((&String, &String), f64)| {
        let free = cluster.store(node, storage)?.free_gib;
        let about = problem(format!("{storage} on {node} has {free:.0} GiB free, and new disks take {gib:.0} GiB"));
        // Thin storage may well be promised more than it has.
        Some(match gib > free {
            true => (Verdict::Warning, about.hint("free some room, or choose other storage")),
            false => (Verdict::Ok, about),
        })
    };
    taken.into_iter().filter_map(judge).collect()
}
