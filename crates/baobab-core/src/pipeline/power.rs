//! What the platform knows and Terraform's plan doesn't: machines that are stopped, gone or out of sight.

use std::collections::{BTreeMap, BTreeSet};

use super::{Picture, Stacks};
use crate::config::PlatformKind;
use crate::error::{Error, Kind, Result, problem};
use crate::event::{Action, State};
use crate::fleet::Fleet;
use crate::names;
use crate::platform::{self, Guest};
use crate::session::Session;

#[derive(Default)]
pub struct Power {
    pub stopped: BTreeMap<String, Guest>,
    /// Hosts whose machine the state has and the platform hasn't, and those machines' addresses.
    pub missing: BTreeMap<String, String>,
}

/// The fleet's guests, on a platform that Terraform doesn't refresh.
pub async fn unrefreshed_guests(session: &Session<'_>, fleet: &Fleet) -> Result<Option<Vec<Guest>>> {
    match session.env.platform.kind {
        PlatformKind::Sandbox if !fleet.is_empty() => Ok(Some(platform::require(session).await?.guests(fleet).await?)),
        _ => Ok(None),
    }
}

impl Power {
    /// `guests` are those of the written inventory, asked for while Terraform planned.
    pub async fn read(stacks: &Stacks<'_>, picture: &Picture, mut guests: Option<Vec<Guest>>) -> Result<Self> {
        let (session, mut power) = (stacks.session, Self::default());
        refuse_blind_token(stacks).await?;
        let machines = stacks.plans().flat_map(|(_, plan)| &plan.resources);
        let staying = machines.filter(|machine| matches!(machine.action, Action::Keep | Action::Update | Action::Move));
        let hosts: Vec<_> = staying
            .filter_map(|machine| Some((machine, picture.census.fleet.get_key_value(machine.host.as_deref()?)?)))
            .collect();
        if hosts.iter().any(|(_, (name, host))| picture.written.fleet.get(*name).is_none_or(|old| old.vm != host.vm)) {
            guests = unrefreshed_guests(session, &picture.census.fleet).await?;
        }
        let Some(guests) = guests else { return Ok(power) };
        let platform = platform::require(session).await?;
        for (machine, (name, host)) in hosts {
            match platform.guest_of(name, host, &guests) {
                None => drop(power.missing.insert(name.to_string(), machine.address.clone())),
                Some(guest) if !guest.runs() => drop(power.stopped.insert(name.to_string(), guest.clone())),
                Some(_) => {}
            }
        }
        Ok(power)
    }

    pub async fn start(&self, session: &Session<'_>) -> Result<()> {
        if self.stopped.is_empty() {
            return Ok(());
        }
        let (step, platform) = (session.reporter.step("start")?, platform::require(session).await?);
        session.record(|journal| self.stopped.keys().for_each(|host| journal.host(host).restarted()))?;
        for (host, guest) in &self.stopped {
            platform.start(guest).await?;
            session.reporter.changed(format!("started {host}"));
            step.host(host, State::Done, "started");
        }
        step.done(names::list(self.stopped.keys()));
        Ok(())
    }
}

/// Proxmox leaves out of its listing what a token may not audit, and the provider takes that for deletion.
pub async fn refuse_blind_token(stacks: &Stacks<'_>) -> Result<()> {
    let vanished = stacks.plans().flat_map(|(_, plan)| &plan.resources).filter(|resource| resource.vanished);
    let vanished: Vec<_> =
        vanished.filter_map(|resource| Some((resource.name(), resource.machine.as_ref()?))).collect();
    if vanished.is_empty() || stacks.session.env.platform.kind != PlatformKind::Proxmox {
        return Ok(());
    }
    let hosts = names::list(vanished.iter().map(|(name, _)| name));
    // With no id to go by, the privilege must hold for every VM.
    let ids: BTreeSet<String> = vanished.iter().map(|(_, machine)| machine.vm_id.clone().unwrap_or_default()).collect();
    let hidden = async { platform::require(stacks.session).await?.hidden(&ids).await };
    match hidden.await {
        Ok(hidden) if hidden.is_empty() => Ok(()),
        Ok(hidden) => Err(problem(format!("the token can't see {hosts}, so Terraform takes them for gone"))
            .at(format!("it lacks VM.Audit on /vms/{}", names::list(hidden)))
            .hint("grant that to both the token and its user")
            .refusal()),
        Err(error) => {
            let doubt =
                problem(format!("{hosts} seem to have vanished, and Proxmox can't be asked whether that is so"));
            Err(Error { kind: Kind::Refused, problems: [vec![doubt], error.unless_interrupted()?.problems].concat() })
        }
    }
}
