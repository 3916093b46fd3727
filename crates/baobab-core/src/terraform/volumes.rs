//! The sandbox's data disks. They are resources beside their host's, but what befalls them befalls the host.

use std::collections::{BTreeMap, BTreeSet};

use crate::event::Action;
use crate::plan::Resource;

/// The address of the host that a resource of this block belongs to, and the rest of its key.
fn host_of(address: &str, block: &str) -> Option<(String, String)> {
    let (module, key) = address.strip_suffix("\"]")?.rsplit_once(&format!("terraform_data.{block}[\""))?;
    let (host, slot) = key.split_once('/').unwrap_or((key, ""));
    Some((format!("{module}terraform_data.vm[\"{host}\"]"), slot.into()))
}

/// Of the data disks that the host at this address will have.
pub fn slots(resources: &[Resource], machine: &str) -> BTreeSet<String> {
    let staying = resources.iter().filter(|resource| resource.action != Action::Delete);
    let disks = staying.filter_map(|resource| host_of(&resource.address, "disk"));
    disks.filter(|(host, _)| host == machine).map(|(_, slot)| slot).collect()
}

/// For a plan that keeps to one host. It would take in every host's disks, on which each depends, unless one is named.
pub fn fences(machine: &str) -> Vec<String> {
    Vec::from_iter(
        machine.rsplit_once("terraform_data.vm[").map(|(module, _)| format!("{module}terraform_data.disk[\"\"]")),
    )
}

/// Makes the loss of a disk a loss of its host, which no waiver for the container covers. A disk that goes while
/// its host has no change stays a loss of its own.
pub fn give_to_hosts(resources: &mut [Resource]) {
    let mut hosts = BTreeMap::new();
    for (at, resource) in resources.iter_mut().enumerate().filter(|(_, resource)| resource.deposed.is_none()) {
        let Some(old) = resource.old.as_ref().filter(|old| old.container.is_some()) else { continue };
        hosts.insert(old.address.clone(), at);
        let remounts = resource.attributes.iter().any(|(path, _)| path.starts_with("/input/mounts"));
        if resource.action == Action::Update && remounts {
            resource.effects.goes_down = true;
            resource.effects.words.push("reboots".into());
        }
    }
    for at in 0..resources.len() {
        let address = &resources[at].address;
        if host_of(address, "mounts").is_some_and(|(host, _)| hosts.contains_key(&host)) {
            resources[at].is_helper = true;
            continue;
        }
        let Some((host, slot)) = host_of(address, "disk") else { continue };
        let Some(&host) = hosts.get(&host).filter(|_| resources[at].identity.is_some()) else { continue };
        if resources[host].goes() || (resources[host].action == Action::Update && resources[at].goes()) {
            resources[at].is_helper = true;
            let effects = &mut resources[host].effects;
            effects.losses.push(format!("the data disk {slot} is deleted, with all that is on it"));
            effects.words.push(format!("DELETES {slot}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::Machine;
    use crate::plan::tests::change;

    #[test]
    fn a_disk_is_lost_by_its_hosts_name_or_else_by_its_own() {
        use Action::*;
        // The host's action, whether it is the sandbox's, the disk's action; the host's losses, and the disk's own.
        let table = [
            (Replace, true, Keep, 1, false),
            (Delete, true, Delete, 1, false),
            (Update, true, Delete, 1, false),
            (Update, true, Keep, 0, false),
            (Replace, true, Create, 0, false),
            (Keep, true, Delete, 0, true),
            (Keep, true, Replace, 0, true),
            (Delete, false, Delete, 0, true),
        ];
        for (of_host, is_sandboxs, of_disk, losses, needs_own_name) in table {
            let address = r#"module.m.terraform_data.vm["db"]"#.to_string();
            let old = Machine { address, container: is_sandboxs.then(|| "lab-db".into()), ..Machine::default() };
            let disk = Resource {
                address: r#"module.m.terraform_data.disk["db/scsi1"]"#.into(),
                identity: (of_disk != Create).then(|| "1".into()),
                ..change(of_disk, "", "")
            };
            let mut resources = [disk, Resource { old: Some(old), ..change(of_host, "db", "db") }];
            give_to_hosts(&mut resources);
            let [disk, host] = &resources;
            let found = (host.effects.losses.len(), disk.goes() && !disk.is_helper);
            assert_eq!(found, (losses, needs_own_name), "{of_host:?}, {of_disk:?}");
        }
    }
}
