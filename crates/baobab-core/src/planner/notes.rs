//! What a plan says besides its changes.

use std::collections::{BTreeMap, BTreeSet};

use crate::ansible::inputs;
use crate::desired::Desired;
use crate::error::problem;
use crate::event::{Action, Change, Plan, Problem};
use crate::machine::proxmox::cluster::is_bus;
use crate::plan::Apply;
use crate::request::Scope;
use crate::session::Session;
use crate::stacks::Stacks;
use crate::{git, names};

/// For DNS servers that are not asked, and so have no check by which to take turns.
pub fn dns_outage(applies: &[Apply], desired: &Desired) -> Option<Problem> {
    let resources = applies.iter().flat_map(|apply| &apply.resources);
    let down = resources.filter(|resource| resource.effects.goes_down || resource.action == Action::Replace);
    let down: BTreeSet<&str> = down.filter_map(|resource| resource.old_host()).collect();
    let existing = desired.zones.servers.iter().map(|server| server.name.as_str());
    let servers: Vec<&str> = existing
        .filter(|name| {
            down.contains(name) || desired.written.fleet.contains_key(*name) || !desired.hosts.fleet.contains_key(*name)
        })
        .collect();
    let outage = problem(format!("all DNS servers go down at once: {}", names::list(&servers)));
    let outage = outage.hint("the lab has no names meanwhile; to avoid that, change one server at a time");
    (!servers.is_empty() && servers.iter().all(|server| down.contains(server))).then_some(outage)
}

/// What is replaced may be the machine of a host that has none that baobab can tell.
pub fn untold_machines(applies: &[Apply], desired: &Desired, with_machine: &BTreeSet<String>) -> Option<Problem> {
    let mut resources = applies.iter().flat_map(|apply| &apply.resources);
    let replaced = resources
        .find(|resource| resource.action == Action::Replace && !resource.is_helper && resource.new_host().is_none())?;
    let existing =
        desired.hosts.fleet.iter().filter(|(name, host)| host.managed && desired.written.fleet.contains_key(*name));
    let hosts: Vec<String> =
        existing.map(|(name, _)| name.to_string()).filter(|name| !with_machine.contains(name)).collect();
    let note = problem(format!(
        "{} is replaced, and baobab can't tell the machines of {}",
        replaced.address,
        names::list(&hosts)
    ));
    Some(note.hint(format!(
        "a host that is made anew this way is only bootstrapped with --bootstrap, as in --bootstrap {}",
        hosts.first()?
    )))
}

/// For a `rebuild` that replaces hosts with data disks.
pub fn data_disks(stacks: &Stacks<'_>) -> Option<Problem> {
    let mut hosts = Vec::new();
    for (_, changes) in stacks.changes() {
        for resource in changes.changed().filter(|resource| resource.by_request) {
            let need = changes.needs.machines.iter().find(|need| need.address == resource.address);
            let slots = need.iter().flat_map(|need| &need.before).flat_map(|before| before.disks.keys());
            let disks = slots.filter(|slot| is_bus(slot) || slot.starts_with("mp") || *slot == "rootfs").count();
            hosts.extend(resource.old_host().filter(|_| disks > 1 || !resource.effects.losses.is_empty()));
        }
    }
    let lost = problem(format!("the data disks of {} go too", names::list(&hosts)));
    (!hosts.is_empty()).then(|| lost.hint("pass --keep-data to renew only the system disk"))
}

/// `known` hosts are accounted for by the plan.
pub fn adoptions(session: &Session<'_>, desired: &Desired, scope: &Scope, known: &BTreeSet<String>) -> Option<Problem> {
    let (journal, forced) = (session.journal(), &scope.bootstrap);
    let is_unknown =
        |host: &String| !journal.hosts.contains_key(host) && !known.contains(host) && !forced.contains(host);
    let adopted: Vec<String> = desired.ours(&session.env, &journal).into_iter().filter(is_unknown).collect();
    let note = problem(format!("already in the state, so adopted without bootstrap: {}", names::list(&adopted)));
    Some(note.hint(format!("if one needs it, pass --bootstrap {}", adopted.first()?)))
}

/// In a protected environment, the playbooks and variables that differ from those of the last good run.
pub async fn add_edits(session: &Session<'_>, desired: &Desired, plan: &mut Plan) {
    let env = &session.env;
    if !env.protected {
        return;
    }
    let (now, last_good) =
        (inputs::all_files(env, &desired.survey).digests(&env.lab.root), session.journal().last_good.clone());
    let committed = git::committed(&session.runner, &env.lab.root).await;
    let standing = |file: &str| match &committed {
        Some(committed) if committed.contains(file) => "committed",
        Some(_) => "NOT COMMITTED",
        None => "not in git",
    };
    let before: BTreeMap<String, String> = last_good.unwrap_or_else(|| {
        plan.notes.push(problem(
            "this machine has no good run to compare with, so only files that are not committed are listed",
        ));
        now.iter()
            .filter(|(file, _)| standing(file) != "NOT COMMITTED")
            .map(|(file, digest)| (file.clone(), digest.clone()))
            .collect()
    });
    let edit = |file: &String| match (before.get(file), now.get(file)) {
        (old, new) if old == new => None,
        (_, None) => Some(Change::new(Action::Delete, file, "")),
        (old, _) => {
            Some(Change::new(if old.is_some() { Action::Update } else { Action::Create }, file, standing(file)))
        }
    };
    plan.edits = before.keys().chain(now.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(edit).collect();
}
