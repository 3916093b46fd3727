//! What the other environments have taken: addresses, VM ids and reverse zones.

use std::collections::{BTreeMap, BTreeSet};

use super::OldZone;
use crate::config::Environment;
use crate::dns::{self, Zones};
use crate::error::problem;
use crate::event::Problem;
use crate::fleet::{Fleet, Host};
use crate::platform;
use crate::session::Session;

pub fn clashes(session: &Session<'_>, fleet: &Fleet, zones: &Zones) -> Vec<Problem> {
    let others = session.others();
    others
        .broken
        .iter()
        .for_each(|(env, why)| session.reporter.warn(unchecked(env).at(&why.message).with(&why.details)));
    others.readable.iter().flat_map(|other| clashes_with(session, other, fleet, zones)).collect()
}

fn unchecked(env: &str) -> Problem {
    problem(format!("the files of {env} can't be read, so its addresses and VM ids were not checked against these"))
}

/// What another environment's generated files and settings claim on the same network or cluster.
fn clashes_with(session: &Session<'_>, other: &Environment, fleet: &Fleet, zones: &Zones) -> Vec<Problem> {
    let env = &session.env;
    let (one_network, one_cluster) = (other.network == env.network, platform::share_cluster([env, other]));
    if !one_network && !one_cluster {
        return Vec::new();
    }
    let theirs = match session.written_of(other) {
        // A copy of a folder claims nothing.
        Ok(theirs) if theirs.written_for_other(other).is_some() => return Vec::new(),
        Ok(theirs) => theirs,
        Err(error) => {
            session.reporter.warn(unchecked(&other.name).at(error.words()));
            return Vec::new();
        }
    };
    let apart = "if the two are on separate networks, give each its own network setting";
    let claims = |host: &Host| {
        let id = host.vm_id().filter(|_| one_cluster).map(|id| format!("VM id {id}"));
        host.addresses().filter(|_| one_network).map(|ip| format!("address {ip}")).chain(id).collect::<Vec<_>>()
    };
    let taken: BTreeMap<String, _> = theirs
        .fleet
        .iter()
        .flat_map(|(name, host)| claims(host).into_iter().map(move |claim| (claim, (name, host))))
        .collect();
    let mut problems = Vec::new();
    for (name, host) in fleet {
        for (claim, (their_name, their_host)) in claims(host).iter().filter_map(|claim| taken.get_key_value(claim)) {
            if host.managed || their_host.managed {
                let places = [
                    format!("{name}  in {}", env.name),
                    format!("{their_name}  {}", env.lab.show(&other.hosts_file())),
                ];
                let claimed = problem(format!("the {claim} belongs to {}", other.name)).with(places);
                problems.push(claimed.hint(if one_network {
                    format!("choose another; {apart}")
                } else {
                    "choose another".into()
                }));
            }
        }
    }
    let networks = other.dns.as_ref().and_then(|dns| dns.networks.as_deref());
    let served = || OldZone::read_all(other, &Zones::default()).unwrap_or_default().into_keys().collect();
    let their_zones: BTreeSet<String> = networks.map_or_else(served, dns::reverse_zones);
    for zone in zones.zones.iter().skip(1).filter(|zone| one_network && their_zones.contains(&zone.name)) {
        let claimed =
            problem(format!("the reverse zone {} belongs to {}", zone.name, other.name)).at(env.layers.place(&["dns"]));
        problems.push(claimed.hint(format!("set dns.networks so that only one of them serves it; {apart}")));
    }
    problems
}
