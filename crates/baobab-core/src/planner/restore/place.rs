//! Where a backup goes, what is there, and what the state has to be told afterwards.

use super::Target;
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::machine::backup::{Backup, Contents};
use crate::machine::proxmox::outage::Outage;
use crate::names;
use crate::plan::disks::{There, amendment};
use crate::plan::{ByHand, Guest};
use crate::planner::imports;
use crate::platform::Platform;
use crate::session::Session;
use crate::ssh;
use crate::store::journal::{Restoring, Stage};

#[derive(Default)]
pub struct Place {
    pub guest: Guest,
    pub there: There,
    /// The guest there has the host's id, and another name than the state knows.
    pub is_strangers: bool,
    /// Terraform is to make the machine first, if it can.
    pub may_be_made: bool,
    is_made: bool,
    /// The sandbox's container, if the state has it and Podman doesn't.
    pub absent: Option<String>,
}

impl Place {
    pub async fn find(
        session: &Session<'_>,
        platform: &Platform<'_>,
        target: &mut Target,
        backup: &Backup,
        contents: &Contents,
        cut: Option<&Restoring>,
    ) -> Result<Self> {
        let (guests, outage) = (platform.guests().await?, platform.outage().await?);
        target.is_narrow |= !outage.down.is_empty();
        let mut place = match target.need {
            Some(_) => on_proxmox(session, target, backup, contents, cut, &guests, &outage)?,
            None => in_sandbox(target, &guests),
        };
        if place.is_hosts() && cut.is_some_and(|cut| is_unused(session, target, &place.guest, cut)) {
            place.there = There::Blank;
        }
        if let Some(hidden) = platform.hidden(&[place.guest.id.clone()].into()).await? {
            let blind = problem(format!("the token can't see whether {} is there", target.host));
            return Err(Problem { hint: hidden.hint, ..blind.at(hidden.message) }.refusal());
        }
        Ok(place)
    }

    /// Whether the host's own machine is there.
    pub fn is_hosts(&self) -> bool {
        self.there == There::InUse && !self.is_strangers
    }

    /// For a plan whose apply comes first. One that `replaces` what is there has that loss as its own.
    pub fn leave_to_terraform(&mut self, target: &Target, replaces: bool) {
        self.is_made = true;
        self.guest.id = target.new.id().cloned().unwrap_or_default();
        if replaces {
            self.there = There::Nothing;
        }
    }

    /// The provider finds a VM on any node, and a container only where it last saw it.
    pub fn amendments(&self, target: &Target) -> Vec<ByHand> {
        let Some(need) = target.need.as_ref().filter(|_| !self.is_made) else { return Vec::new() };
        let (stack, address, guest) = (&target.stack, &*target.address, &self.guest);
        let import = amendment(
            stack,
            &["import", "-input=false", "-no-color", address, &format!("{}/{}", guest.node, guest.id)],
        );
        let Some(before) = &need.before else { return vec![import] };
        let has_moved = need.is_container && before.node.as_ref() != Some(&guest.node);
        match () {
            () if has_moved || before.id.as_ref() != Some(&guest.id) => {
                vec![amendment(stack, &["state", "rm", address]), import]
            }
            () if target.is_tainted => vec![amendment(stack, &["untaint", "-no-color", address])],
            () => Vec::new(),
        }
    }
}

/// Whether the guest is one that the cut restore has brought about, and that nothing can have put to use.
fn is_unused(session: &Session<'_>, target: &Target, guest: &Guest, cut: &Restoring) -> bool {
    let is_unreached = cut.was_absent && !ssh::pin_file(&session.env, &target.host).exists();
    match cut.stage {
        Stage::Chosen => is_unreached && session.journal().needs_bootstrap(&target.host),
        Stage::Writing => is_unreached && (!guest.runs() || target.need.is_none()),
        Stage::Written => false,
    }
}

/// A container is only made by the module, which also gives it the mounts that its entry has now.
fn in_sandbox(target: &Target, guests: &[Guest]) -> Place {
    let id = target.id().unwrap_or_default();
    match guests.iter().find(|guest| guest.id == id && target.old.is_some()) {
        Some(guest) => Place { guest: guest.clone(), there: There::InUse, may_be_made: true, ..Place::default() },
        None => Place {
            absent: target.old.as_ref().map(|_| id.clone()),
            guest: Guest { name: id.clone(), id, ..Guest::default() },
            may_be_made: true,
            ..Place::default()
        },
    }
}

fn on_proxmox(
    session: &Session<'_>,
    target: &Target,
    backup: &Backup,
    contents: &Contents,
    cut: Option<&Restoring>,
    guests: &[Guest],
    outage: &Outage,
) -> Result<Place> {
    let with_id = |id: Option<&String>| guests.iter().find(|guest| Some(&guest.id) == id);
    let is_alive = |guest: &&Guest| !outage.down.contains(&guest.node);
    let (host, old) = (&target.host, with_id(target.old.as_ref().and_then(|old| old.id())));
    // A restore that fails may free the id, for anyone to take. Proxmox calls a guest with no name by its id.
    let is_restores = |guest: &&Guest| {
        let mut names = [&contents.name, &target.new.guest_name].into_iter().flatten();
        guest.name.is_empty() || guest.name.ends_with(&guest.id) || names.any(|name| *name == guest.name)
    };
    let begun = with_id(cut.filter(|cut| cut.stage != Stage::Chosen).map(|cut| &cut.guest))
        .filter(is_alive)
        .filter(is_restores);
    if let Some(guest) = begun.or(old.filter(is_alive)) {
        if let Some(other) = imports::held_by_others(session).get(&guest.id) {
            return Err(problem(format!("the guest {} is {} in {}", guest.id, other.host, other.env)).refusal());
        }
        let is_strangers =
            begun.is_none() && target.old.as_ref().is_some_and(|old| old.is_called_otherwise(&guest.name));
        return Ok(Place { guest: guest.clone(), there: There::InUse, is_strangers, ..Place::default() });
    }

    let id = target.new.id().cloned().or(target.id()).unwrap_or_else(|| backup.guest.clone());
    let node = target.shape().and_then(|shape| shape.node.clone()).unwrap_or_default();
    let is_container = target.need.as_ref().is_some_and(|need| need.is_container);
    let taker = with_id(Some(&id)).filter(|_| target.id().is_some() || !has_source(target));
    if outage.down.contains(&node) || taker.is_some_and(|taker| !is_alive(&taker)) {
        return Err(stranded(host, &node, taker, outage).refusal());
    }
    if let Some(taker) = taker {
        let taken = problem(format!("the VM id {id}, meant for {host}, is taken by {} on {}", taker.name, taker.node));
        return Err(taken
            .hint(format!("give {host} another vm_id; or if that guest is {host}, `baobab adopt` it first"))
            .refusal());
    }
    Ok(Place {
        guest: Guest {
            id,
            node,
            name: host.clone(),
            kind: if is_container { "lxc" } else { "qemu" }.into(),
            ..Guest::default()
        },
        there: old.map_or(There::Nothing, |old| There::Stranded(old.node.clone())),
        may_be_made: target.old.is_none() && has_source(target),
        ..Place::default()
    })
}

/// One with no template was imported in the first place.
fn has_source(target: &Target) -> bool {
    target.shape().is_some_and(|shape| shape.source.is_some() || shape.files.iter().any(|file| !file.ends_with(".iso")))
}

/// `node` is the one in its entry, and `taker` the guest that has its id.
fn stranded(host: &str, node: &str, taker: Option<&Guest>, outage: &Outage) -> Problem {
    let (down, mut steps) = (taker.map_or(node, |taker| &taker.node), Vec::new());
    if let Some(taker) = taker {
        steps.push(format!(
            "make sure that {down} stays off; then, as root on a node that is up, free the id {}:",
            taker.id
        ));
        steps.extend(outage.freeing(down, &taker.kind, &taker.id).into_iter().map(|command| format!("  {command}")));
    }
    if outage.down.contains(node) {
        steps.push(format!("give the entry of {host} a node that is up: {}", names::list(&outage.up)));
    }
    let hint = format!("bring {down} back; or take these steps, and run this again to restore {host} on another node");
    problem(format!("{host} is on the node {down}, which is down")).with(steps).hint(hint)
}
