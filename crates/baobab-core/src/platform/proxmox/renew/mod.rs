//! A new system disk on Proxmox. The guest keeps its id, its MACs, its pool and its place in backup jobs.
//!
//! Either kind may need a spare guest for a while. It is known by its id in the record, and by its name.

mod container;
mod vm;

use super::{Proxmox, path};
use crate::error::{Result, problem};
use crate::event::{Action, Problem, Verdict};
use crate::machine::needs::{Need, Needs};
use crate::machine::proxmox::cluster::text;
use crate::machine::proxmox::shape::Shape;
use crate::machine::proxmox::{drives, fit};
use crate::plan::Guest;
use crate::plan::disks::Renew;
use crate::platform::Driver;
use crate::platform::renewals::Renewer;

fn shape(renew: &Renew) -> &Shape {
    renew.shape.as_ref().expect("a guest of Proxmox is renewed by its entry")
}

fn spare_name(renew: &Renew) -> String {
    format!("baobab-spare-{}", renew.guest.id)
}

async fn spare(proxmox: &Proxmox<'_>, renew: &Renew) -> Result<Option<Guest>> {
    let Some(guest) = proxmox.guest(&renew.record.spare).await? else { return Ok(None) };
    proxmox.await_tasks(&guest).await?;
    // A task may have moved it.
    let Some(guest) = proxmox.guest(&guest.id).await? else { return Ok(None) };
    let is_ours = drives::name(&proxmox.settings(&guest).await?) == Some(&spare_name(renew));
    Ok(is_ours.then_some(guest))
}

async fn destroy(proxmox: &Proxmox<'_>, guest: &Guest) -> Result<()> {
    proxmox.api.task("DELETE", &path(guest, ""), &[]).await
}

/// The checks of a machine that is made, for its template and its system disk alone.
async fn can_be_made(proxmox: &Proxmox<'_>, renew: &Renew) -> Result<fit::Findings> {
    let mut made = Shape { id: None, node: Some(renew.guest.node.clone()), ..shape(renew).clone() };
    made.disks.retain(|slot, _| !renew.kept.contains(slot));
    (made.macs, made.devices, made.has_startup) = Default::default();
    let mut needs = Needs::default();
    let (address, is_container) = (renew.host.clone(), renew.guest.kind == "lxc");
    needs.machines.push(Need { address, action: Action::Create, is_container, after: Some(made), ..Need::default() });
    proxmox.judge(&needs).await
}

#[async_trait::async_trait(?Send)]
impl Renewer for Proxmox<'_> {
    async fn examine(&self, renew: &mut Renew) -> Result<Vec<(Verdict, Problem)>> {
        let mut refusals = Vec::new();
        // A container is not there between its old system and its new.
        if let Some(guest) = self.guest(&renew.guest.id).await? {
            let now = self.settings(&guest).await?;
            refusals.extend(self.holds_on(&renew.host, &guest, &now, false).await?);
            if renew.record.config.is_empty() {
                renew.record.config = now;
            } else if let Some(other) =
                drives::name(&now).filter(|name| Some(*name) != drives::name(&renew.record.config))
            {
                let taken = problem(format!("the id {} of {} has meanwhile gone to {other}", guest.id, renew.host));
                let hint =
                    format!("give that guest another id; any volumes of {} are on {}", renew.host, spare_name(renew));
                return Ok(vec![(Verdict::Failed, taken.hint(hint))]);
            }
        }
        if renew.record.spare.is_empty() || spare(self, renew).await?.is_none() {
            renew.record.spare = text(&self.api.get("/cluster/nextid").await?);
        }
        let has_template = match renew.guest.kind == "lxc" {
            true => container::examine(self, renew, &mut refusals).await?,
            false => vm::examine(renew)?,
        };
        if !has_template {
            let bare = problem(format!("{} has no template to take a new system from", renew.host));
            refusals.push(bare.hint("install its system again by hand, or `baobab restore` it"));
        }
        let refusals = refusals.into_iter().map(|refusal| (Verdict::Failed, refusal));
        Ok(refusals.chain(can_be_made(self, renew).await?).collect())
    }

    async fn set_aside(&self, renew: &Renew) -> Result<()> {
        if renew.guest.kind == "lxc" { container::park(self, renew).await } else { vm::prepare(self, renew).await }
    }

    async fn renew_system(&self, renew: &Renew) -> Result<()> {
        if renew.guest.kind == "lxc" { container::remake(self, renew).await } else { vm::import(self, renew).await }
    }

    async fn put_back(&self, renew: &Renew) -> Result<()> {
        if renew.guest.kind == "lxc" {
            container::unpark(self, renew).await?;
        }
        if let Some(spare) = spare(self, renew).await? {
            let settings = self.settings(&spare).await?;
            if let Some(held) = drives::all(&settings).find(|drive| ["mp", "unused"].contains(&drive.kind())) {
                let left = problem(format!("the spare guest {} still holds {}, so it stays", spare.id, held.slot));
                return Err(left.hint("reassign that volume in Proxmox, and run this again").into());
            }
            destroy(self, &spare).await?;
        }
        if shape(renew).runs { self.start(&renew.guest).await } else { Ok(()) }
    }

    async fn discard_old(&self, renew: &Renew) -> Result<()> {
        if renew.guest.kind == "lxc" { Ok(()) } else { vm::free_old(self, renew).await }
    }
}
