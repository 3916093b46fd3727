//! The privileges that a change needs.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::Cluster;
use super::shape::{Card, Shape};
use crate::error::problem;
use crate::event::Problem;
use crate::machine::needs::Need;

/// By path.
pub type Wanted = BTreeMap<String, BTreeSet<&'static str>>;

pub fn of_bridge(bridge: &str) -> String {
    format!("/sdn/zones/localnetwork/{bridge}")
}

pub fn lacking(path: &str, privileges: impl IntoIterator<Item = &'static str>) -> Problem {
    let privileges = Vec::from_iter(privileges);
    let lacking = problem(format!("the token lacks {} on {path}", privileges.join(", ")));
    match privileges[..] {
        ["Sys.Modify"] => lacking.at("Proxmox asks that for a VM's startup, and for unprivileged = false").hint(
            "do without that key, or grant it as a role of its own: `pveum acl modify / --roles ROLE --propagate 0`",
        ),
        _ => lacking.hint(format!(
            "add them to a role, then `pveum acl modify {path} --roles ROLE` for both the user and the token"
        )),
    }
}

/// Where the privileges on a machine that is made may come from: its id, or the pool that it is made in.
fn homes(need: &Need) -> Vec<String> {
    let Some(shape) = need.after.as_ref().or(need.before.as_ref()) else { return Vec::new() };
    // What is granted on a guest itself, or through its pool, goes with the guest.
    let outlasts = |id: &&String| need.destroyed().is_none_or(|old| old.id.as_ref() != Some(*id));
    let own = shape.id.as_ref().filter(outlasts).map_or("/vms".into(), |id| format!("/vms/{id}"));
    [own].into_iter().chain(shape.pool.as_ref().map(|pool| format!("/pool/{pool}"))).collect()
}

fn old_home(need: &Need) -> Option<String> {
    Some(format!("/vms/{}", need.before.as_ref()?.id.as_ref()?))
}

fn wanted(need: &Need, cluster: &Cluster) -> Wanted {
    let mut wanted = Wanted::new();
    let mut want = |path: String, privileges: &[&'static str]| wanted.entry(path).or_default().extend(privileges);
    let Some((after, home)) = need.after.as_ref().zip(homes(need).into_iter().next()) else { return wanted };
    let mut cards: Vec<(&Option<String>, &Card)> = need.cards().map(|card| (&after.node, card)).collect();
    for (storage, _) in need.storages() {
        want(format!("/storage/{storage}"), &["Datastore.Audit", "Datastore.AllocateSpace"]);
    }
    if let Some(made) = need.made() {
        want(home.clone(), &["VM.Audit", "VM.Allocate"]);
        want(home.clone(), &made.settings);
        want(home.clone(), if made.runs { &["VM.PowerMgmt"] } else { &[] });
        if let Some((source, id)) = made.source.as_ref().and_then(|source| Some((source, source.id.as_ref()?))) {
            want(format!("/vms/{id}"), &["VM.Clone"]);
            let config = cluster.guests.get(id).and_then(|template| template.config.as_ref());
            cards.extend(config.iter().flat_map(|config| &config.cards).map(|card| (&source.node, card)));
        }
    }
    let is_privileged = |made: &Shape| made.is_privileged && made.source.is_none() && !cluster.is_before_9;
    if need.changes_startup
        || need.made().is_some_and(|made| is_privileged(made) || (made.has_startup && !need.is_container))
    {
        want("/".into(), &["Sys.Modify"]);
    }
    // Taking a device away needs the same as giving it.
    let resent = need.before.iter().chain([after]).flat_map(|side| &side.devices);
    for device in need.devices().chain(resent.filter(|device| need.changes_devices.contains(&device.kind))) {
        want(device.path(), &["Mapping.Use"]);
    }
    if !need.changes_devices.is_empty() {
        want(home.clone(), &["VM.Config.HWType"]);
    }
    if need.migrates() {
        // The provider first asks whether the guest is in HA.
        let in_ha = after.id.as_ref().and_then(|id| cluster.guests.get(id)).is_some_and(|guest| guest.in_ha);
        want("/".into(), if in_ha { &["Sys.Audit", "Sys.Console"] } else { &["Sys.Audit"] });
        want(home, &["VM.Migrate"]);
    }
    for (node, Card { bridge, vlan }) in cards {
        // An SDN network's zone can't be read with SDN.Use. One is only listed to a token that has rights on it.
        let known = node.as_ref().and_then(|node| cluster.nodes.get(node)?.bridges.get(bridge));
        if known != Some(&true) {
            want(
                vlan.as_ref().map_or_else(|| of_bridge(bridge), |vlan| format!("{}/{vlan}", of_bridge(bridge))),
                &["SDN.Use"],
            );
        }
    }
    wanted
}

/// The paths that [`is_appliers`] and [`missing`] go by.
pub fn paths(need: &Need, cluster: &Cluster) -> BTreeSet<String> {
    let bridges = need.cards().map(|card| of_bridge(&card.bridge));
    wanted(need, cluster).into_keys().chain(homes(need)).chain(old_home(need)).chain(bridges).collect()
}

/// Whether the token may be the one that Terraform applies with. baobab can be given another that only reads,
/// and what that lacks says nothing.
pub fn is_appliers(need: &Need, cluster: &Cluster) -> bool {
    homes(need).into_iter().chain(old_home(need)).any(|path| cluster.holds(&path, "VM.Allocate"))
}

pub fn missing(need: &Need, cluster: &Cluster) -> Wanted {
    let (homes, mut wanted) = (homes(need), wanted(need, cluster));
    for (path, privileges) in &mut wanted {
        let paths = if homes.contains(path) { &homes[..] } else { std::slice::from_ref(path) };
        privileges.retain(|privilege| !paths.iter().any(|path| cluster.holds(path, privilege)));
    }
    wanted.retain(|_, privileges| !privileges.is_empty());
    wanted
}
