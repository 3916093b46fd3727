//! A container's root disk can't be exchanged, and its volumes die with it. So they are handed to a spare container,
//! which never starts, while it is made anew with the settings that it had. Handing over renames, and copies nothing.

use super::{destroy, shape, spare, spare_name};
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::machine::proxmox::cluster::text;
use crate::machine::proxmox::drives::{self, Drive, Settings, kind_of};
use crate::names;
use crate::plan::Guest;
use crate::plan::disks::Renew;
use crate::platform::Driver;
use crate::platform::proxmox::api::escaped;
use crate::platform::proxmox::{Proxmox, path};

/// What Proxmox tells of a container, and takes from nobody.
const TOLD: [&str; 4] = ["digest", "lock", "parent", "meta"];

fn volumes(settings: &Settings) -> impl Iterator<Item = Drive<'_>> {
    drives::all(settings).filter(|drive| drive.slot != "rootfs")
}

fn template(renew: &Renew) -> Option<&String> {
    shape(renew).files.iter().find(|file| file.contains(":vztmpl/"))
}

/// The settings that no token could give it again.
fn roots_own(settings: &Settings) -> Vec<&String> {
    let is_roots = |(key, value): &(&String, &String)| match kind_of(key) {
        "lxc" | "dev" | "hookscript" => true,
        "mp" => Drive { slot: key, value }.storage().is_none(),
        "features" => {
            let is_unprivileged = settings.get("unprivileged").is_some_and(|on| on == "1");
            !value.split(',').all(|flag| flag.ends_with("=0") || (is_unprivileged && flag.starts_with("nesting=")))
        }
        _ => false,
    };
    settings.iter().filter(is_roots).map(|(key, _)| key).collect()
}

/// Gives whether its entry has a template.
pub async fn examine(proxmox: &Proxmox<'_>, renew: &mut Renew, refusals: &mut Vec<Problem>) -> Result<bool> {
    renew.kept = volumes(&renew.record.config).map(|drive| drive.slot.into()).collect();
    let (host, reserved) = (&renew.host, roots_own(&renew.record.config));
    if !reserved.is_empty() {
        let lost =
            problem(format!("{host} has settings that only root could give it again: {}", names::list(reserved)));
        let config = format!("/etc/pve/lxc/{}.conf", renew.guest.id);
        refusals.push(
            lost.hint(format!(
                "as root on {}, take them out of {config}, and put them back afterwards",
                renew.guest.node
            )),
        );
    }
    if let Some(guest) = proxmox.guest(&renew.guest.id).await? {
        let snapshots = proxmox.snapshots(&guest).await?;
        if !snapshots.is_empty() {
            let names = names::list(snapshots.iter().map(|snapshot| &snapshot.name));
            let tied = problem(format!("snapshots tie the volumes of {host} to its old system: {names}"));
            refusals.push(tied.hint("if you can do without them, `baobab snapshot delete` removes them"));
        }
        if proxmox.api.list("/cluster/replication").await?.iter().any(|job| text(&job["guest"]) == guest.id) {
            let replicated = problem(format!("{host} is replicated, so Proxmox would not let it be made anew"));
            refusals.push(replicated.hint("take it out of replication in Proxmox first, and add it again afterwards"));
        }
        if let Some(pool) = proxmox.entry(&guest.id).await?.and_then(|entry| entry["pool"].as_str().map(String::from)) {
            renew.record.config.insert("pool".into(), pool);
        }
    }
    Ok(template(renew).is_some())
}

/// With a root disk on the storage that the guest's is on, of the size that its entry has.
async fn create(proxmox: &Proxmox<'_>, renew: &Renew, id: &str, settings: &[(&str, &str)]) -> Result<()> {
    let old = drives::all(&renew.record.config).find(|drive| drive.slot == "rootfs");
    let (old, gib) = (
        old.ok_or_else(|| problem("it has no root disk"))?,
        shape(renew).disks.get("rootfs").and_then(|disk| disk.gib),
    );
    let root = format!("{}:{}{}", old.storage().unwrap_or_default(), gib.unwrap_or(4.0), old.options());
    let own = [("vmid", id), ("ostemplate", template(renew).map_or("", String::as_str)), ("rootfs", &root)];
    proxmox.api.task("POST", &format!("/nodes/{}/lxc", escaped(&renew.guest.node)), &[&own, settings].concat()).await
}

async fn hand_over(proxmox: &Proxmox<'_>, from: &Guest, to: &str) -> Result<()> {
    for drive in volumes(&proxmox.settings(from).await?) {
        let form = [("volume", drive.slot), ("target-vmid", to), ("target-volume", drive.slot)];
        proxmox.api.task("POST", &path(from, "/move_volume"), &form).await?;
    }
    Ok(())
}

pub async fn park(proxmox: &Proxmox<'_>, renew: &Renew) -> Result<()> {
    if !renew.kept.is_empty() && spare(proxmox, renew).await?.is_none() {
        let name = spare_name(renew);
        let about = format!("Holds the data of {} while baobab rebuilds it. Do not remove.", renew.host);
        let unprivileged = renew.record.config.get("unprivileged").map_or("0", String::as_str);
        let settings = [("hostname", &*name), ("description", &about), ("unprivileged", unprivileged)];
        create(proxmox, renew, &renew.record.spare, &settings).await?;
    }
    proxmox.shut_down(&renew.guest).await?;
    if renew.kept.is_empty() { Ok(()) } else { hand_over(proxmox, &renew.guest, &renew.record.spare).await }
}

pub async fn remake(proxmox: &Proxmox<'_>, renew: &Renew) -> Result<()> {
    if let Some(guest) = proxmox.guest(&renew.guest.id).await? {
        proxmox.shut_down(&guest).await?;
        if let Some(drive) = volumes(&proxmox.settings(&guest).await?).next() {
            let held =
                problem(format!("{} has got the volume {} meanwhile, which would go with it", renew.host, drive.slot));
            return Err(held
                .hint(format!("reassign it to the guest {} in Proxmox, and run this again", renew.record.spare))
                .into());
        }
        destroy(proxmox, &guest).await?;
    }
    let is_given = |key: &str| !TOLD.contains(&key) && !["rootfs", "mp", "unused"].contains(&kind_of(key));
    let mut settings: Vec<(&str, &str)> =
        renew.record.config.iter().filter(|(key, _)| is_given(key)).map(|(key, value)| (&**key, &**value)).collect();
    let keys = shape(renew).keys.join("\n");
    settings.extend(shape(renew).keys.first().map(|_| ("ssh-public-keys", &*keys)));
    create(proxmox, renew, &renew.guest.id, &settings).await
}

pub async fn unpark(proxmox: &Proxmox<'_>, renew: &Renew) -> Result<()> {
    if let Some(spare) = spare(proxmox, renew).await? {
        hand_over(proxmox, &spare, &renew.guest.id).await?;
    }
    let now = proxmox.settings(&renew.guest).await?;
    match renew.kept.iter().find(|slot| !now.contains_key(*slot)) {
        Some(slot) => Err(problem(format!("{slot} of {} is neither on it nor on a spare guest", renew.host))
            .hint("look for its volume in Proxmox, or `baobab restore` the host")
            .into()),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_root_may_set_is_found_before_the_container_goes() {
        let table = [
            ("unprivileged: 1\nfeatures: nesting=1,fuse=0\nmp0: a:subvol-7-disk-1,mp=/a", ""),
            ("unprivileged: 1\nfeatures: nesting=1,keyctl=1", "features"),
            ("features: nesting=1", "features"),
            ("dev0: /dev/dri/card0\nmp1: /mnt/photos,mp=/a\nhookscript: a:snippets/b", "dev0, hookscript, mp1"),
        ];
        for (text, expected) in table {
            assert_eq!(names::list(roots_own(&drives::parse(text))), expected);
        }
    }
}
