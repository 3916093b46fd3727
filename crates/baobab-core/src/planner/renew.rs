//! The steps of `rebuild --keep-data`. Terraform only says what a new machine would be made from, and applies nothing.

use std::collections::BTreeSet;

use super::fit::Fit;
use super::rebuild::Target;
use crate::config::PlatformKind;
use crate::error::{Result, problem};
use crate::plan::Guest;
use crate::plan::disks::Renew;
use crate::stacks::{StackRun, Stacks, hosts, planning};
use crate::store::journal::{Renewing, Stage};
use crate::terraform::Mode;

#[derive(Default)]
pub struct Renewals {
    pub steps: Vec<Renew>,
    pub fit: Fit,
    /// Hosts whose guest has another name than the state knows.
    pub strangers: BTreeSet<String>,
}

pub async fn plan(stacks: &mut Stacks<'_>, targets: &[Target]) -> Result<Renewals> {
    for run in &mut stacks.runs {
        let own = targets.iter().filter(|target| target.stack == run.name());
        let replace: Vec<String> = own.map(|target| target.address.clone()).collect();
        run.reopen(!replace.is_empty(), Mode { replace, offline: true, ..Mode::default() });
    }
    planning::plan(stacks).await?;
    hosts::name_machines(stacks, targets.iter().map(|target| &target.host))?;
    let (session, mut renewals, mut findings) = (stacks.session, Renewals::default(), Vec::new());
    let platform = session.platform().await?;
    let (guests, outage) = (platform.guests().await?, platform.outage().await?);
    for target in targets {
        let (mut renew, is_strangers) = step(stacks, stacks.run(&target.stack), target, &guests)?;
        if outage.down.contains(&renew.guest.node) {
            let down = problem(format!("{} is on the node {}, which is down", target.host, renew.guest.node));
            return Err(down.hint("bring it back, and run this again").refusal());
        }
        findings.extend(platform.renewals().examine(&mut renew).await?);
        renewals.strangers.extend(is_strangers.then(|| target.host.clone()));
        renewals.steps.push(renew);
    }
    stacks.runs.iter_mut().for_each(|run| run.reopen(false, Mode::default()));
    Ok(Renewals { fit: Fit::of(findings), ..renewals })
}

/// With whether the guest is a stranger.
fn step(stacks: &Stacks<'_>, run: &StackRun<'_>, target: &Target, guests: &[Guest]) -> Result<(Renew, bool)> {
    let (session, host, env) = (stacks.session, &target.host, &stacks.session.env);
    let mut resources = run.changes().into_iter().flat_map(|changes| &changes.resources);
    let resource =
        resources.find(|one| one.address == target.address && one.deposed.is_none() && one.new_host() == Some(host));
    let Some((old, new)) = resource.and_then(|resource| resource.old.as_ref().zip(resource.new.as_ref())) else {
        let changed = problem(format!("the entry of {host} is gone, or its machine is about to be renamed"));
        return Err(changed.hint(format!("put it back, or run `baobab up {}` first", env.name)).refusal());
    };
    if run.state().is_some_and(|state| state.live().any(|object| object.address == target.address && object.tainted)) {
        let tainted = problem(format!("{host} is tainted, so the next `up` would replace it with its data"));
        return Err(tainted
            .hint(format!("if it is sound: {}", run.root.by_hand(&format!("untaint '{}'", target.address))))
            .refusal());
    }
    let mut needs = run.changes().into_iter().flat_map(|changes| &changes.needs.machines);
    let need = needs.find(|need| need.address == target.address);
    let script = run.root.source.folders.iter().map(|folder| folder.join("sandbox.sh")).find(|file| file.is_file());
    let is_known = match env.platform.kind {
        PlatformKind::Sandbox => new.container.is_some() && script.is_some(),
        _ => need.is_some(),
    };
    let Some(id) = old.id().filter(|_| is_known) else {
        let foreign = problem(format!("baobab can't keep the data of a machine such as {}", target.address));
        return Err(foreign.hint("it can for bpg/proxmox's VMs and containers, and for the sandbox's hosts").into());
    };

    let cut = session.journal().renewals.get(host).filter(|cut| cut.guest == *id).cloned();
    let guest = match (guests.iter().find(|guest| guest.id == *id), &cut) {
        (Some(guest), _) => guest.clone(),
        // A container, between its old system and its new.
        (None, Some(cut)) if cut.stage == Stage::Writing && need.is_none_or(|need| need.is_container) => {
            Guest { id: id.clone(), node: cut.node.clone(), kind: "lxc".into(), ..Guest::default() }
        }
        (None, _) => {
            let gone = problem(format!("the platform has no machine for {host}"));
            return Err(gone.hint(format!("`baobab restore {} {host}` brings it back from a backup", env.name)).into());
        }
    };
    let is_strangers = cut.is_none() && need.is_some() && old.is_called_otherwise(&guest.name);
    let renew = Renew {
        host: host.clone(),
        stack: target.stack.clone(),
        shape: need.and_then(|need| need.after.clone()),
        public_key: stacks.public_key.clone(),
        kept: Vec::new(),
        is_begun: cut.is_some(),
        record: cut.unwrap_or(Renewing { guest: id.clone(), node: guest.node.clone(), ..Renewing::default() }),
        script,
        guest,
    };
    Ok((renew, is_strangers))
}
