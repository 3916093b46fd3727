//! A VM gets a copy of its template's disk in the place of its own. Its data disks never move.

use super::{destroy, shape, spare, spare_name};
use crate::error::{Result, problem};
use crate::machine::proxmox::cluster::is_bus;
use crate::machine::proxmox::drives::{self, Drive, Settings};
use crate::plan::Guest;
use crate::plan::disks::Renew;
use crate::platform::proxmox::api::escaped;
use crate::platform::proxmox::{Proxmox, path};

async fn template(proxmox: &Proxmox<'_>, renew: &Renew) -> Result<Option<Guest>> {
    match shape(renew).source.as_ref().and_then(|source| source.id.as_ref()) {
        Some(id) => proxmox.guest(id).await,
        None => Ok(None),
    }
}

/// The first disk that it boots from.
fn system_disk(settings: &Settings) -> Option<Drive<'_>> {
    let disks: Vec<Drive<'_>> = drives::all(settings).filter(|drive| is_bus(drive.slot)).collect();
    let mut order = settings.get("boot").into_iter().flat_map(|boot| boot.split(['=', ';', ',']));
    let first = order.find_map(|slot| disks.iter().find(|disk| disk.slot == slot));
    first.or(disks.first().filter(|_| disks.len() == 1)).copied()
}

fn old_system(renew: &Renew) -> Result<Drive<'_>> {
    let unknown =
        || problem(format!("can't tell the system disk of {}", renew.host)).hint("give it a boot order").into();
    system_disk(&renew.record.config).filter(|disk| disk.storage().is_some()).ok_or_else(unknown)
}

/// Gives whether its entry has a template.
pub fn examine(renew: &mut Renew) -> Result<bool> {
    let system = old_system(renew)?.slot;
    let data = drives::all(&renew.record.config).filter(|drive| is_bus(drive.slot) && drive.slot != system);
    renew.kept = data.map(|drive| drive.slot.into()).collect();
    Ok(shape(renew).source.is_some())
}

pub async fn prepare(proxmox: &Proxmox<'_>, renew: &Renew) -> Result<()> {
    source(proxmox, renew).await?;
    proxmox.shut_down(&renew.guest).await
}

/// The guest to import from. Proxmox takes only one on the same node, so a template on another is cloned to it.
async fn source(proxmox: &Proxmox<'_>, renew: &Renew) -> Result<Guest> {
    let node = &renew.guest.node;
    let template = template(proxmox, renew).await?.ok_or_else(|| problem("its template is gone"))?;
    if template.node == *node {
        return Ok(template);
    }
    match spare(proxmox, renew).await? {
        Some(copy) if copy.node == *node => return Ok(copy),
        Some(unfinished) => destroy(proxmox, &unfinished).await?,
        None => {}
    }
    let (id, name, storage) =
        (&renew.record.spare, spare_name(renew), old_system(renew)?.storage().unwrap_or_default());
    let form = [("newid", &**id), ("name", &name), ("full", "1"), ("storage", storage)];
    proxmox.api.long_task("POST", &path(&template, "/clone"), &form).await?;
    let copy = Guest { id: id.clone(), ..template };
    proxmox.api.long_task("POST", &path(&copy, "/migrate"), &[("target", node)]).await?;
    Ok(Guest { node: node.clone(), ..copy })
}

pub async fn import(proxmox: &Proxmox<'_>, renew: &Renew) -> Result<()> {
    let (guest, shape, old) = (&renew.guest, shape(renew), old_system(renew)?);
    proxmox.shut_down(guest).await?;
    let now = proxmox.settings(guest).await?;
    if drives::all(&now).any(|drive| drive.slot == old.slot && drive.volume() == old.volume()) {
        let theirs = proxmox.settings(&source(proxmox, renew).await?).await?;
        let theirs = system_disk(&theirs).ok_or_else(|| problem("can't tell the system disk of its template"))?;
        let disk = format!("{}:0,import-from={}{}", old.storage().unwrap_or_default(), theirs.volume(), old.options());
        let (keys, mut form) = (escaped(&shape.keys.join("\n")), vec![(old.slot, &*disk)]);
        // Terraform leaves the account as it was at the first boot, and this is a first boot again.
        form.extend(shape.user.as_deref().map(|user| ("ciuser", user)));
        form.extend(shape.keys.first().map(|_| ("sshkeys", &*keys)));
        proxmox.configure(guest, &form).await?;
    }
    let Some(gib) = shape.disks.get(old.slot).and_then(|disk| disk.gib) else { return Ok(()) };
    let size = format!("{gib}G");
    // Before Proxmox 8 this is no task.
    let resized = proxmox.api.call("PUT", &path(guest, "/resize"), &[("disk", old.slot), ("size", &size)]).await?;
    proxmox.api.finish(&resized).await
}

pub async fn free_old(proxmox: &Proxmox<'_>, renew: &Renew) -> Result<()> {
    let (old, now) = (old_system(renew)?, proxmox.settings(&renew.guest).await?);
    match drives::all(&now).find(|drive| drive.kind() == "unused" && drive.volume() == old.volume()) {
        Some(unused) => proxmox.configure(&renew.guest, &[("delete", unused.slot)]).await,
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_disk_is_the_first_that_boots_and_is_never_guessed() {
        let disks = "scsi0: a:vm-7-disk-0\nvirtio1: a:vm-7-disk-1\nide2: none,media=cdrom\n";
        let table = [
            (format!("boot: order=ide2;virtio1;scsi0\n{disks}"), Some("virtio1")),
            (format!("boot: order=net0\n{disks}"), None),
            (disks.into(), None),
            ("sata0: a:vm-7-disk-0\n".into(), Some("sata0")),
        ];
        for (text, expected) in table {
            assert_eq!(system_disk(&drives::parse(&text)).map(|disk| disk.slot), expected, "{text}");
        }
    }
}
