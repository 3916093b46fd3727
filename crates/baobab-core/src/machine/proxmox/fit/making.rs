//! A machine that is made: its id, and what it is made from.

use std::collections::BTreeMap;

use super::{Case, Findings, place};
use crate::error::problem;
use crate::event::Verdict;
use crate::machine::needs::{Need, Needs};
use crate::machine::proxmox::cluster::Config;
use crate::machine::proxmox::shape::{Shape, Source};
use crate::names;

pub fn check(case: &mut Case<'_>) {
    let Some(made) = case.need.made() else { return };
    if let Some(id) = &made.id {
        id_is_free(case, id);
    }
    if let Some(source) = &made.source {
        can_be_cloned(case, made, source);
    }
    files_are_there(case, made);
}

pub fn shared_ids(needs: &Needs) -> Findings {
    let mut takers: BTreeMap<&String, Vec<&str>> = BTreeMap::new();
    for need in &needs.machines {
        need.made().iter().flat_map(|made| &made.id).for_each(|id| takers.entry(id).or_default().push(need.name()));
    }
    let shared = |(id, takers): (&String, Vec<&str>)| {
        let shared = problem(format!("the VM id {id} is meant for {}", names::list(&takers)));
        (takers.len() > 1).then(|| (Verdict::Failed, shared.hint("give each an id of its own")))
    };
    takers.into_iter().filter_map(shared).collect()
}

fn id_is_free(case: &mut Case<'_>, id: &String) {
    let (need, name) = (case.need, case.need.name());
    let is_own = need.before.as_ref().is_some_and(|before| before.id.as_ref() == Some(id));
    // The provider takes "already exists" for success, unless it clones.
    if need.inherits_id && need.made().is_some_and(|made| made.source.is_none()) {
        let early = problem(format!("{name} would be made while the guest that has the VM id {id} is being deleted"));
        let hint = "keep that guest with a moved block; or give the new one another vm_id, or add it in a later run";
        return case.say(Verdict::Failed, early.hint(hint));
    }
    if need.inherits_id || (is_own && !need.overlaps) {
        return;
    }
    let taken = |by: String| problem(format!("the VM id {id}, meant for {name}, is taken by {by}"));
    let taken = match case.cluster.guests.get(id) {
        _ if is_own => taken("the machine that it follows".into()).hint("give the new one another id"),
        // The provider looks for a container only on the node where it last saw it.
        Some(guest) if need.vanished && need.is_container && guest.name == name => {
            problem(format!("{name} has not vanished: it is on {} now", guest.node)).hint(format!(
                "move it back; or set its node to {}, take it out of the state with `baobab tf`, and import it",
                guest.node
            ))
        }
        // As after a state was lost, or put back from a copy.
        Some(guest) if need.before.is_none() && guest.name == name => taken(format!("{name} on {}", guest.node))
            .with([
                "import {".into(),
                format!("  to = {}", need.address),
                format!("  id = \"{}/{id}\"", guest.node),
                "}".into(),
            ])
            .hint("if that is this host, add this block to its Terraform root; otherwise choose another id"),
        Some(guest) => taken(format!("{} on {}", guest.name, guest.node))
            .hint("choose another id, or take that guest over with `baobab adopt`"),
        None if case.cluster.unseen.contains(id) => taken("a guest that the token can't see".into())
            .hint(format!("choose another id, or grant the token VM.Audit on /vms/{id}")),
        None => return,
    };
    case.say(Verdict::Failed, taken);
}

fn can_be_cloned(case: &mut Case<'_>, made: &Shape, source: &Source) {
    let (Some(id), Some(node)) = (&source.id, &source.node) else { return };
    let has_id = |side: fn(&Need) -> Option<&Shape>| {
        case.needs.machines.iter().filter_map(side).any(|shape| shape.id.as_ref() == Some(id))
    };
    if has_id(Need::made) {
        return;
    }
    if has_id(Need::destroyed) {
        let goes = problem(format!("the template {id} is deleted by this very plan"));
        return case.say(Verdict::Failed, goes.hint("keep it, or clone from another"));
    }
    let Some(template) = case.cluster.guests.get(id) else {
        if case.cluster.unseen.contains(id) {
            let unseen = problem(format!("the template {id} was not checked: the token can't see it"));
            return case.say(super::doubt(case.need), unseen.hint(format!("grant it VM.Audit on /vms/{id}")));
        }
        let missing = problem(format!("there is no template {id}"));
        return case.say(Verdict::Failed, missing.hint("make it with the root in terraform/templates"));
    };
    if template.node != *node {
        let elsewhere = problem(format!("the template {id} is on {}, and is looked for on {node}", template.node));
        let hint = format!("set template_node, or the clone's node_name, to {}", template.node);
        return case.say(Verdict::Failed, elsewhere.hint(hint));
    }
    let Some(config) = template.config.as_ref().filter(|_| case.cluster.nodes.contains_key(node)) else {
        place::is_online(case, node);
        return;
    };
    match config.is_template {
        true => case.say(Verdict::Ok, problem(format!("the template {id} ({}) is on {node}", template.name))),
        false => case.say(
            Verdict::Warning,
            problem(format!("{id} ({}) is a guest, not a template", template.name)).hint("check the template's id"),
        ),
    }
    disks_are_large_enough(case, made, id, config);
    if made.node.as_ref().is_some_and(|own| own != node) && !case.need.is_container {
        can_cross_nodes(case, source, node, config);
    }
}

fn disks_are_large_enough(case: &mut Case<'_>, made: &Shape, id: &str, template: &Config) {
    for (slot, disk) in made.disks.iter().filter(|_| !case.need.is_container) {
        let least = template.disks.get(slot).and_then(|disk| disk.gib);
        if let Some((gib, least)) = disk.gib.zip(least).filter(|(gib, least)| gib < least) {
            let name = case.need.name();
            let small = problem(format!("{slot} of {name} has {gib} GiB, and that of the template {id} has {least}"));
            case.say(Verdict::Failed, small.hint("a clone's disk can't be smaller than its template's"));
        }
    }
}

/// From shared storage the provider clones straight to the other node. Otherwise it clones beside the template,
/// and migrates the copy.
fn can_cross_nodes(case: &mut Case<'_>, source: &Source, node: &str, template: &Config) {
    let cluster = case.cluster;
    let Some(storage) = source.storage.as_ref().filter(|storage| !case.needs.provided.contains(*storage)) else {
        return;
    };
    let mut own = template.disks.values().flat_map(|disk| &disk.storage).chain(&template.media);
    let is_shared = own.all(|own| cluster.store(node, own).is_some_and(|store| store.shared));
    let hint = "give each node a template of its own, or keep the template and the host's disks on shared storage";
    match cluster.store(node, storage) {
        None => {
            let missing =
                problem(format!("the clone is made on {node}, the template's node, which has no storage {storage}"));
            case.lacks(missing.hint(hint), &format!("/storage/{storage}"), "Datastore.Audit");
        }
        Some(store) if is_shared && !store.shared => case.say(
            Verdict::Failed,
            problem(format!("a template on shared storage can't be cloned to {storage} on another node")).hint(hint),
        ),
        Some(_) => {}
    }
}

fn files_are_there(case: &mut Case<'_>, made: &Shape) {
    let Some((name, node)) = made.node.as_ref().and_then(|node| case.cluster.nodes.get_key_value(node)) else { return };
    for file in made.files.iter().filter(|file| !node.files.contains(*file) && !case.needs.uploads_files) {
        let Some((storage, path)) = file.split_once(':') else { continue };
        let hint = match path.split('/').next() {
            Some("vztmpl") => "download it with the root in terraform/templates, or give the host another template",
            Some("iso") if !path.ends_with(".img") => "download it there, or give the host another iso",
            _ => "download it there, or give the host another image",
        };
        let missing = problem(format!("{name} has no file {file}")).hint(hint);
        case.lacks(missing, &format!("/storage/{storage}"), "Datastore.Audit");
    }
}
