//! What the platform knows and Terraform's plan doesn't: machines that are stopped, gone or out of sight.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::PlatformKind;
use crate::desired::Desired;
use crate::error::{Result, problem};
use crate::event::{Action, Problem};
use crate::names;
use crate::plan::Guest;
use crate::session::Session;
use crate::stacks::Stacks;

#[derive(Default)]
pub struct Power {
    pub stopped: BTreeMap<String, Guest>,
    /// By host: machines that the plan would keep, and that Podman doesn't have.
    pub missing: BTreeMap<String, Missing>,
    /// The containers of those, and of any that baobab has already planned to make anew.
    pub absent: BTreeSet<String>,
}

pub struct Missing {
    pub stack: String,
    pub address: String,
}

/// Terraform doesn't refresh the sandbox. Where it has hosts, Podman can be asked while Terraform plans.
pub async fn guests_early(session: &Session<'_>) -> Result<Option<Vec<Guest>>> {
    if session.env.platform.kind != PlatformKind::Sandbox || session.written()?.fleet.is_empty() {
        return Ok(None);
    }
    session.platform().await?.guests().await.map(Some)
}

impl Power {
    pub async fn read(stacks: &Stacks<'_>, desired: &Desired, guests: Option<Vec<Guest>>) -> Result<Self> {
        let (session, mut power, mut unchecked) = (stacks.session, Self::default(), Vec::new());
        let mut machines = Vec::new();
        for (run, changes) in stacks.changes() {
            for resource in &changes.resources {
                let stays = matches!(resource.action, Action::Keep | Action::Update | Action::Move);
                let host = resource.new_host().and_then(|name| desired.hosts.fleet.get_key_value(name));
                machines.extend(host.filter(|_| stays || resource.by_request).map(|host| (run.name(), resource, host)));
            }
        }
        if session.env.platform.kind != PlatformKind::Sandbox || machines.is_empty() {
            return Ok(power);
        }
        let platform = session.platform().await?;
        let guests = if let Some(guests) = guests { guests } else { platform.guests().await? };
        for (stack, resource, (name, host)) in machines {
            let container = resource.old.as_ref().and_then(|machine| machine.container.as_ref());
            let guest = match container {
                Some(container) => guests.iter().find(|guest| guest.id == *container),
                None => platform.guests_of(name, host, &guests).pop(),
            };
            match (guest, container) {
                (Some(guest), _) if guest.runs() || resource.by_request => {}
                (Some(guest), _) => drop(power.stopped.insert(name.to_string(), guest.clone())),
                (None, None) => unchecked.push(name),
                (None, Some(container)) => {
                    power.absent.insert(container.clone());
                    if !resource.by_request {
                        let missing = Missing { stack: stack.into(), address: resource.address.clone() };
                        power.missing.insert(name.to_string(), missing);
                    }
                }
            }
        }
        if !unchecked.is_empty() {
            let strangers = problem(format!(
                "not checked, since they are no containers of the sandbox: {}",
                names::list(unchecked)
            ));
            let hint = "if these machines run elsewhere, set platform.kind to proxmox or none";
            session.reporter.warn(strangers.at(session.env.layers.place(&["platform", "kind"])).hint(hint));
        }
        Ok(power)
    }
}

/// A provider takes a guest that the token may not see for one that was deleted.
pub async fn doubts(stacks: &Stacks<'_>) -> Result<Vec<Problem>> {
    let vanished = stacks.changes().flat_map(|(_, changes)| &changes.resources).filter(|resource| resource.vanished);
    let vanished: Vec<_> = vanished.filter_map(|resource| Some((resource.name(), resource.machine()?))).collect();
    if vanished.is_empty() || stacks.session.env.platform.kind != PlatformKind::Proxmox {
        return Ok(Vec::new());
    }
    let hosts = names::list(vanished.iter().map(|(name, _)| name));
    // With no id to go by, the privilege must hold for every VM.
    let ids: BTreeSet<String> = vanished.iter().map(|(_, machine)| machine.vm_id.clone().unwrap_or_default()).collect();
    let hidden = async { stacks.session.platform().await?.hidden(&ids).await };
    Ok(match hidden.await {
        Ok(None) => Vec::new(),
        Ok(Some(why)) => {
            let blind = problem(format!("the token can't see {hosts}, so Terraform takes them for gone"));
            vec![Problem { hint: why.hint, ..blind.at(why.message) }]
        }
        Err(error) => {
            let doubt =
                problem(format!("{hosts} seem to have vanished, and the platform can't be asked whether that is so"));
            [vec![doubt], error.unless_interrupted()?.problems].concat()
        }
    })
}
