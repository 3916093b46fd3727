//! A machine's devices and MACs. Proxmox takes any, and finds out only when the guest starts, or never.

use std::collections::BTreeMap;

use super::{Case, Findings, place};
use crate::error::problem;
use crate::event::Verdict;
use crate::machine::needs::Needs;
use crate::machine::proxmox::cluster::{Config, Live, Mapping};
use crate::machine::proxmox::privileges;
use crate::machine::proxmox::shape::{Device, Shape};
use crate::names;

const MAPPINGS: &str = "under Datacenter → Resource Mappings in Proxmox";

pub fn check(case: &mut Case<'_>) {
    let need = case.need;
    for device in need.devices().filter(|device| !case.needs.provided.contains(&device.name)) {
        match case.cluster.mappings.get(device) {
            Some(mapping) => is_on_its_node(case, device, mapping),
            None => is_not_listed(case, device),
        }
    }
    for mac in need.new_macs() {
        is_its_own(case, mac);
    }
}

pub fn shared_macs(needs: &Needs) -> Findings {
    let mut takers: BTreeMap<&String, Vec<&str>> = BTreeMap::new();
    for need in &needs.machines {
        need.new_macs().for_each(|mac| takers.entry(mac).or_default().push(need.name()));
    }
    let shared = |(mac, takers): (&String, Vec<&str>)| {
        let shared = problem(format!("the mac {mac} is meant for {}", names::list(&takers)));
        (takers.len() > 1).then(|| (Verdict::Failed, shared.hint("give each a MAC of its own")))
    };
    takers.into_iter().filter_map(shared).collect()
}

fn is_not_listed(case: &mut Case<'_>, device: &Device) {
    let (Device { kind, name }, path, cluster) = (device, device.path(), case.cluster);
    if ["Mapping.Use", "Mapping.Audit"].iter().any(|privilege| cluster.holds(&path, privilege)) {
        let others: Vec<&String> =
            cluster.mappings.keys().filter(|other| other.kind == *kind).map(|other| &other.name).collect();
        let missing = problem(format!("there is no {kind} mapping {name}"));
        case.say(Verdict::Failed, missing.hint(format!("make it {MAPPINGS}; {}", place::seen(others.into_iter()))));
    } else if !privileges::is_appliers(case.need, cluster) {
        // The token that applies is refused for its lack of Mapping.Use.
        let unseen = problem(format!("the {kind} mapping {name} was not checked: the token can't see it"));
        case.say(super::doubt(case.need), unseen.hint(format!("grant it Mapping.Audit on {path}")));
    }
}

fn is_on_its_node(case: &mut Case<'_>, device: &Device, mapping: &Mapping) {
    let Device { kind, name } = device;
    let Some((after, node)) = case.need.after.as_ref().and_then(|after| Some((after, after.node.as_ref()?))) else {
        return;
    };
    let devices = mapping.nodes.iter().filter(|has| *has == node).count();
    if devices == 0 {
        let absent = problem(format!("the {kind} mapping {name} has no device on {node}"));
        let hint = format!("add one {MAPPINGS}, or set node to one that has it: {}", names::list(&mapping.nodes));
        return case.say(Verdict::Failed, absent.hint(hint));
    }
    case.say(Verdict::Ok, problem(format!("the {kind} mapping {name} has a device on {node}")));
    let users = others(case, |config| config.devices.contains(device), |shape| shape.devices.contains(device));
    let users: Vec<&String> =
        users.iter().filter(|user| user.runs && user.node == *node).map(|user| &user.name).collect();
    if *kind == "pci" && after.runs && !mapping.is_mediated && users.len() >= devices {
        let used = problem(format!("the pci device {name} is in use by {}", names::list(users)));
        case.say(
            Verdict::Warning,
            used.hint("a second VM can't start with it: shut that one down, or take it from there"),
        );
    }
}

fn is_its_own(case: &mut Case<'_>, mac: &String) {
    let name = case.need.name();
    for other in others(case, |config| config.macs.contains(mac), |shape| shape.macs.contains(mac)) {
        let taken = problem(format!("the mac {mac}, meant for {name}, is that of {} on {}", other.name, other.node));
        match other.runs {
            true => {
                case.say(Verdict::Failed, taken.hint("choose another, or shut that guest down if it is being replaced"))
            }
            false => case.say(Verdict::Warning, taken.hint("that guest is off: never run both at once")),
        }
    }
    let unread = case.cluster.guests.values().filter(|guest| guest.config.is_none());
    if let Some(guest) = unread.min_by_key(|guest| &guest.node) {
        let unchecked = problem(format!("new MACs were not compared with those on {}, which is down", guest.node));
        case.say(Verdict::Skipped, unchecked.hint("make sure that no guest there has them"));
    }
}

/// The other guests that have something now, and that the plan leaves with it.
fn others<'c>(case: &Case<'c>, has: impl Fn(&Config) -> bool, keeps: impl Fn(&Shape) -> bool) -> Vec<&'c Live> {
    let is_at = |shape: Option<&Shape>, id: &String| shape.is_some_and(|shape| shape.id.as_ref() == Some(id));
    let gives_it_up = |id: &String| {
        case.needs.machines.iter().any(|need| is_at(need.changing(), id) && !need.after.as_ref().is_some_and(&keeps))
    };
    let is_other = |(id, guest): &(&String, &Live)| {
        let has_it = guest.config.as_ref().is_some_and(|config| !config.is_template && has(config));
        has_it && !is_at(case.need.before.as_ref(), id) && !gives_it_up(id)
    };
    case.cluster.guests.iter().filter(is_other).map(|(_, guest)| guest).collect()
}
