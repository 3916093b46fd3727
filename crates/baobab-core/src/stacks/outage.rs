//! A dead node, as it shows in a plan: as a wall of errors, or as a file that seems to be gone.

use std::collections::{BTreeMap, BTreeSet};

use super::Stacks;
use crate::config::PlatformKind;
use crate::error::{Error, Kind, Result};
use crate::machine::proxmox::outage::{self, Stranded};
use crate::names;

/// None if no node is down, or if Proxmox can't be asked.
pub async fn survey(stacks: &mut Stacks<'_>) -> Result<Option<Stranded>> {
    if stacks.session.env.platform.kind != PlatformKind::Proxmox {
        return Ok(None);
    }
    ask(stacks).await.or_else(|error| error.unless_interrupted().map(|_| None))
}

async fn ask(stacks: &mut Stacks<'_>) -> Result<Option<Stranded>> {
    let session = stacks.session;
    let platform = session.platform().await?;
    let outage = platform.outage().await?;
    if outage.down.is_empty() {
        return Ok(None);
    }
    let (guests, written) = (platform.guests().await?, session.written_for(&session.env));
    let fleet = written.map(|written| written.fleet.clone()).unwrap_or_default();
    let mut stranded = platform.stranded(&fleet, &guests, outage);

    // The states have the machines that no inventory lists, and the ids of those that it lists only by name.
    stacks.read_states(|_| true).await?;
    let listed: BTreeSet<String> = fleet.values().filter_map(|host| host.vm_id()).collect();
    let nodes: BTreeMap<&String, &String> = guests.iter().map(|guest| (&guest.id, &guest.node)).collect();
    stranded.unsure.clear();
    for machine in stacks.runs.iter_mut().flat_map(|run| run.old_machines()) {
        let Some(id) = machine.vm_id.as_ref().filter(|id| !listed.contains(*id)) else { continue };
        if let Some(node) = nodes.get(id).filter(|node| stranded.outage.down.contains(**node)) {
            let name = machine.host.as_deref().or(machine.own_name()).unwrap_or(&machine.address);
            stranded.hosts.insert(name.into(), node.to_string());
        }
    }
    Ok(Some(stranded))
}

/// Puts the cause first where plans have failed for a dead node, and checks those that have not.
pub(super) async fn judge(stacks: &mut Stacks<'_>, planned: Result<()>) -> Result<()> {
    match planned {
        Ok(()) => files_are_really_gone(stacks).await,
        Err(error) if error.kind == Kind::Failed => Err(explain(stacks, error).await?),
        Err(error) => Err(error),
    }
}

async fn explain(stacks: &mut Stacks<'_>, error: Error) -> Result<Error> {
    let error = outage::with_dead_endpoint_explained(error);
    if !error.problems.iter().any(outage::is_from_dead_node) {
        return Ok(error);
    }
    let env = &stacks.session.env.name;
    Ok(match survey(stacks).await? {
        Some(stranded) => stranded.explain(env, error),
        None => error,
    })
}

/// The provider takes a downloaded file for deleted whenever it can't read it. It would fetch it anew, and replace
/// the machines that were made from it.
async fn files_are_really_gone(stacks: &mut Stacks<'_>) -> Result<()> {
    let mut vanished = BTreeMap::new();
    for (_, changes) in stacks.changes() {
        for resource in changes.resources.iter().filter(|resource| resource.vanished) {
            let node = changes.needs.placed.get(&resource.address);
            vanished.extend(node.map(|node| (resource.address.clone(), node.clone())));
        }
    }
    if vanished.is_empty() {
        return Ok(());
    }
    let Some(stranded) = survey(stacks).await? else { return Ok(()) };
    vanished.retain(|_, node| stranded.outage.down.contains(node));
    if vanished.is_empty() {
        return Ok(());
    }
    let unread = format!("Terraform can't read {} there, and would make that anew", names::list(vanished.keys()));
    Err(stranded.problem(&stacks.session.env.name).at(unread).refusal())
}
