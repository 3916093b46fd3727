//! The guests that no host matches, and the hosts that no guest does.

use std::collections::{BTreeMap, BTreeSet};

use crate::desired::Desired;
use crate::error::problem;
use crate::event::Problem;
use crate::machine::{self, Machine};
use crate::names;
use crate::stacks::{StackRun, Stacks, hosts};

pub fn notes(stacks: &Stacks<'_>, desired: &Desired) -> Vec<Problem> {
    let is_host = |name: &str| desired.survey.hosts.contains_key(name) || desired.hosts.fleet.contains_key(name);
    let mut guests = Vec::new();
    for run in stacks.runs.iter().filter(|run| is_known(run)) {
        let lone = hosts::staying_machines(run).into_iter().filter(|guest| !guest.host.as_deref().is_some_and(is_host));
        // One with no template is no host only for want of an address, which has its own note.
        let lone = lone.filter(|guest| machine::plain_key(&guest.address).is_none());
        guests.extend(lone.map(|guest| (run.name(), guest)));
    }
    let hosts = without_guest(stacks, desired, !guests.is_empty());
    let mut notes = idle_joins(stacks, &is_host);
    notes.extend(of_guests(&guests, &hosts, desired.hosts.partial));
    notes.extend(of_hosts(&hosts));
    notes
}

fn is_known(run: &StackRun<'_>) -> bool {
    run.waits_for().is_none() && (run.changes().is_some() || run.state().is_some())
}

/// A hand-kept host beside generated ones is meant to be no guest, so it counts only while some guest lacks a host.
fn without_guest<'d>(stacks: &Stacks<'_>, desired: &'d Desired, has_lone_guests: bool) -> BTreeSet<&'d str> {
    let known: BTreeSet<&str> = stacks.runs.iter().filter(|run| is_known(run)).map(StackRun::name).collect();
    let listed = desired.hosts.fleet.iter().filter(|(_, host)| known.contains(host.stack.as_str()));
    let mut hosts: BTreeSet<&str> = listed.map(|(name, _)| &**name).collect();
    if known.len() == stacks.runs.len() && (has_lone_guests || !stacks.session.env.generate) {
        hosts.extend(desired.survey.hosts.keys().map(String::as_str).filter(|name| *name != "localhost"));
    }
    hosts.retain(|name| !stacks.hosts_with_machines().contains(*name));
    hosts
}

fn idle_joins(stacks: &Stacks<'_>, is_host: &dyn Fn(&str) -> bool) -> Vec<Problem> {
    let (env, mut idle) = (&stacks.session.env, Vec::new());
    for join in hosts::joins(env).iter().filter(|join| is_known(stacks.run(&join.stack))) {
        if !is_host(&join.host) {
            idle.push(format!("{}: there is no such host", join.host));
        } else if !stacks.hosts_with_machines().contains(&join.host) {
            idle.push(format!("{}: the stack {} has no guest {}", join.host, join.stack, join.guest));
        }
    }
    let note = problem("hosts.guests has entries that join nothing").hint("correct them, or remove them");
    if idle.is_empty() { Vec::new() } else { vec![note.with(idle)] }
}

fn of_guests(guests: &[(&str, &Machine)], hosts: &BTreeSet<&str>, is_partial: bool) -> Option<Problem> {
    let name = |guest: &Machine| guest.own_name().unwrap_or(&guest.address).to_string();
    let by_spelling: BTreeMap<String, &str> = hosts.iter().map(|host| (plain(host), *host)).collect();
    let line = |(stack, guest): &(&str, &Machine)| match likely_host(guest, &by_spelling) {
        Some(host) => format!("{}  {stack}/{}  perhaps {host}", name(guest), guest.address),
        None => format!("{}  {stack}/{}", name(guest), guest.address),
    };
    let likely = guests.iter().find_map(|(stack, guest)| Some((stack, guest, likely_host(guest, &by_spelling)?)));
    let (stack, guest, host) = likely.or(guests.first().map(|(stack, guest)| (stack, guest, "HOST")))?;
    let when = if is_partial { " before the apply" } else { "" };
    let all = names::list(guests.iter().map(|(_, guest)| name(guest)));
    let hint = format!(
        "no playbook is run for such a guest; if it has a host of another name, set stacks.{stack}.hosts.guests: \
         {{ {host}: {} }}",
        name(guest)
    );
    Some(problem(format!("guests that match no host{when}: {all}")).with(guests.iter().map(line)).hint(hint))
}

fn of_hosts(hosts: &BTreeSet<&str>) -> Option<Problem> {
    hosts.first()?;
    let (some, all) = (names::list(hosts), hosts.iter().copied().collect::<Vec<_>>().join(", "));
    let note = problem(format!("hosts that match no guest: {some}")).with((some != all).then_some(all));
    Some(note.hint("baobab can't tell when such a host is made anew; hosts.guests joins it to a guest of another name"))
}

/// A name less its domain, its case and its dashes.
fn plain(name: &str) -> String {
    name.split('.').next().unwrap_or_default().replace(['-', '_'], "").to_lowercase()
}

/// Only for a hint: a host that is spelled nearly as the guest is, or as a part of its address.
fn likely_host<'h>(guest: &Machine, hosts: &BTreeMap<String, &'h str>) -> Option<&'h str> {
    let own = guest.own_name().unwrap_or_default();
    let unnumbered = own.trim_end_matches(|c: char| c.is_ascii_digit());
    let mut spellings = [own].into_iter().chain(guest.address.split(['.', '[', ']', '"'])).chain([unnumbered]);
    spellings.find_map(|spelling| hosts.get(&plain(spelling)).copied())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_host_is_suggested_by_its_spelling_or_by_the_guests_module() {
        let hosts = ["Pi_Hole.lab.example", "git", "nas"].map(|host| (plain(host), host)).into();
        let table = [
            ("x.a", "pi-hole", Some("Pi_Hole.lab.example")),
            ("module.git.x.vm", "forge", Some("git")),
            ("x.a", "nas-02", Some("nas")),
            ("x.a", "nasal", None),
        ];
        for (address, name, expected) in table {
            assert_eq!(likely_host(&Machine::new(address, &json!({ "name": name })), &hosts), expected, "{name}");
        }
    }

    #[test]
    fn every_host_is_named_however_many_there_are() {
        let names: Vec<String> = (10..30).map(|number| format!("h{number}")).collect();
        let note = of_hosts(&names.iter().map(String::as_str).collect()).unwrap();
        assert_eq!(note.details, [names.join(", ")]);
    }
}
