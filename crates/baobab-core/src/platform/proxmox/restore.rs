//! A guest from a backup. Proxmox frees the disks in its way first, so what could fail is looked for beforehand.

use std::collections::BTreeSet;

use super::api::escaped;
use super::{Proxmox, path};
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::machine::backup::Contents;
use crate::machine::proxmox::cluster::is_bus;
use crate::machine::proxmox::drives::{self, Drive, Settings};
use crate::machine::proxmox::shape::Shape;
use crate::names;
use crate::plan::Guest;
use crate::plan::disks::{Restore, There};
use crate::platform::Driver;
use crate::platform::backups::Examined;

pub async fn examine(proxmox: &Proxmox<'_>, restore: &Restore, contents: &Contents) -> Result<Examined> {
    let Restore { host, backup, guest, .. } = restore;
    let (mut refusals, mut examined) = (Vec::new(), Examined::default());
    if backup.kind != guest.kind {
        let [then, now] = [&backup.kind, &guest.kind].map(|kind| if kind == "lxc" { "a container" } else { "a VM" });
        refusals
            .push(problem(format!("that backup is of {then}, and {host} is {now}")).hint("give its entry that type"));
    }
    if !backup.is_shared && backup.node != guest.node {
        let apart = problem(format!("that backup lies on {}, and {host} is to be on {}", backup.node, guest.node));
        refusals.push(apart.at(&backup.id).hint(format!(
            "as root on {}, copy the file that `pvesm path ID` names to the same path on {}; or give {host} that node",
            backup.node, guest.node
        )));
    }
    let node = proxmox.node(&guest.node, BTreeSet::new()).await?;
    for storage in restore.shape.iter().flat_map(Shape::storages).filter(|name| !node.stores.contains_key(*name)) {
        let missing = problem(format!("{} has no active storage {storage}", guest.node));
        refusals.push(missing.hint(format!("give {host} one of {}", names::list(node.stores.keys()))));
    }
    if matches!(restore.there, There::InUse | There::Blank) {
        let now = proxmox.settings(guest).await?;
        examined.is_hollow = drives::all(&now).next().is_none();
        refusals.extend(proxmox.holds_on(host, guest, &now, restore.there == There::Blank).await?);
        let stays =
            |drive: &Drive<'_>| is_bus(drive.slot) && drive.storage().is_some() && !contents.slots.contains(drive.slot);
        examined.kept = drives::all(&now).filter(stays).map(|drive| (drive.slot.into(), drive.value.into())).collect();
    }
    examined.findings.extend(proxmox.outage().await?.judge_quorum());
    examined.findings.extend(refusals.into_iter().map(|refusal| (Verdict::Failed, refusal)));
    let warnings = restore.shape.iter().flat_map(|shape| of_layout(restore, shape, contents, &examined.kept));
    examined.findings.extend(warnings.map(|warning| (Verdict::Warning, warning)).collect::<Vec<_>>());
    Ok(examined)
}

/// Where the entry and the backup have other disks.
fn of_layout(restore: &Restore, shape: &Shape, contents: &Contents, kept: &Settings) -> Vec<Problem> {
    let (host, mut warnings) = (&restore.host, Vec::new());
    let is_lacking = |slot: &&String| {
        !contents.slots.contains(*slot) && !kept.contains_key(*slot) && !restore.kept.contains_key(*slot)
    };
    for slot in shape.disks.iter().filter(|(_, disk)| disk.storage.is_some()).map(|(slot, _)| slot).filter(is_lacking) {
        warnings.push(problem(format!("that backup doesn't hold {slot} of {host}, which comes back EMPTY")));
    }
    for slot in contents.slots.iter().filter(|slot| !shape.disks.contains_key(*slot)) {
        let fate = if restore.guest.kind == "lxc" { "its files go to the root disk" } else { "it is attached again" };
        let extra = problem(format!("that backup holds {slot}, which the entry of {host} lacks; {fate}"));
        warnings.push(extra.hint("to keep it as it was, first put it back in the entry"));
    }
    for (slot, value) in shape.layout.iter().filter(|(slot, value)| Drive { slot, value }.storage().is_none()) {
        let unbound = problem(format!("{host} comes back without its bind mount {slot}, which only root may set"));
        let command = format!("pct set {} --{slot} {}", restore.guest.id, names::word(value));
        warnings.push(unbound.hint(format!("afterwards, as root on {}: {command}", restore.guest.node)));
    }
    warnings
}

pub async fn make_way(proxmox: &Proxmox<'_>, restore: &Restore, guest: &Guest) -> Result<()> {
    let Some(there) = proxmox.guest(&guest.id).await? else { return Ok(()) };
    if !restore.may_overwrite() {
        let taken = problem(format!("the id {} has been taken since the plan, by {}", guest.id, there.name));
        return Err(taken.hint("run this again").into());
    }
    proxmox.shut_down(&there).await?;
    // An entry with protection has just made it so. The backup brings its own.
    if restore.there != There::InUse && proxmox.settings(&there).await?.get("protection").is_some_and(|on| on == "1") {
        proxmox.api.call("PUT", &path(&there, "/config"), &[("protection", "0")]).await?;
    }
    Ok(())
}

/// The guest is left off, for Terraform to give it its settings first.
pub async fn begin(proxmox: &Proxmox<'_>, restore: &Restore, guest: &Guest) -> Result<String> {
    let (none, backup) = (Shape::default(), &restore.backup);
    let (shape, mut form) = (restore.shape.as_ref().unwrap_or(&none), vec![("vmid", &*guest.id)]);
    if guest.kind == "lxc" {
        form.extend([("ostemplate", &*backup.id), ("restore", "1")]);
        // Laid out as its entry says. With any other mount points, the provider would replace it.
        let volumes = drives::all(&shape.layout).filter(|drive| drive.storage().is_some());
        form.extend(volumes.map(|drive| (drive.slot, drive.value)));
    } else {
        form.push(("archive", &backup.id));
        // One storage can be named for all disks. Otherwise each goes where it was.
        if let [only] = Vec::from_iter(shape.storages())[..] {
            form.push(("storage", only));
        }
    }
    // Its own MAC is what keeps cloud-init from taking it for a new machine. Another host's may be in use.
    if restore.is_foreign && backup.guest != guest.id {
        form.push(("unique", "1"));
    }
    match restore.may_overwrite() {
        true => form.push(("force", "1")),
        false => form.extend(shape.pool.as_deref().map(|pool| ("pool", pool))),
    }
    proxmox.api.begin("POST", &format!("/nodes/{}/{}", escaped(&guest.node), guest.kind), &form).await
}

/// Proxmox leaves them as unused disks, and Terraform would make empty ones in their slots.
pub async fn attach_kept(proxmox: &Proxmox<'_>, restore: &Restore, guest: &Guest) -> Result<()> {
    if restore.kept.is_empty() {
        return Ok(());
    }
    let now = proxmox.settings(guest).await?;
    let detached = drives::all(&restore.kept).filter(|drive| !now.contains_key(drive.slot));
    let form: Vec<_> = detached.map(|drive| (drive.slot, drive.value)).collect();
    if form.is_empty() { Ok(()) } else { proxmox.configure(guest, &form).await }
}
