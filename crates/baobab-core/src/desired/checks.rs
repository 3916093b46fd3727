//! Mistakes in the desired lab, all found before anything changes.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

pub use super::plays::{left_to_the_run, playbook_problems};
use super::{Desired, neighbours, plays};
use crate::config::Environment;
use crate::dns::Member;
use crate::error::problem;
use crate::event::Problem;
use crate::request::Scope;
use crate::session::Session;
use crate::{fleet, names, redact};

/// Notes and warnings are reported on the way.
pub fn problems(desired: &Desired, session: &Session<'_>, scope: &Scope) -> Vec<Problem> {
    let env = &session.env;
    let mut problems = desired.hosts.problems.clone();
    problems.extend(shared_addresses(desired, session));
    problems.extend(clashes_with_hand_kept(desired, env));
    problems.extend(neighbours::clashes(session, &desired.hosts.fleet, &desired.zones));
    problems.extend(desired.zones.problems.iter().cloned());
    problems.extend(
        desired
            .zones
            .servers
            .iter()
            .filter(|server| !server.addresses.is_empty())
            .filter_map(|server| desired.endpoint(server).err()),
    );
    problems.extend(playbook_problems(desired, session));
    problems.extend(leak(desired, session));
    left_to_the_run(desired, env).into_iter().for_each(|note| session.reporter.note(note));
    if let Some(absent) = plays::sources_to_come(env).filter(|_| desired.hosts.partial) {
        session.reporter.warn(absent);
    }
    // Hosts that are still unknown may yet fill a gap, and a file that can't be read only seems to leave one.
    if !desired.hosts.partial && desired.survey.problems(env).is_empty() {
        problems.extend(desired.zones.gaps.iter().cloned());
        problems.extend(plays::unmatched(desired, session, scope));
    }
    problems
}

fn shared_addresses(desired: &Desired, session: &Session<'_>) -> Vec<Problem> {
    let mut users: BTreeMap<IpAddr, Vec<&Member>> = BTreeMap::new();
    for member in &desired.members {
        member.addresses.iter().for_each(|ip| users.entry(*ip).or_default().push(member));
    }
    let mut problems = Vec::new();
    for (ip, members) in users.into_iter().filter(|(_, members)| members.len() > 1) {
        let width = members.iter().map(|member| member.name.len()).max().unwrap_or_default();
        let places = members.iter().take(10).map(|member| format!("{:width$}  {}", member.name, member.place));
        let many = if members.len() == 2 { "two".into() } else { members.len().to_string() };
        let shared = problem(format!("{many} hosts have the address {ip}")).with(places);
        // One machine under two names is common in inventories that people keep.
        match members.iter().any(|member| desired.hosts.fleet.contains_key(member.name.as_str())) {
            true => problems.push(shared.hint("give one of them another address")),
            false if session.env.dns.is_some() => {
                session.reporter.warn(shared.hint("its reverse name goes to the first"))
            }
            false => {}
        }
    }
    problems
}

fn clashes_with_hand_kept(desired: &Desired, env: &Environment) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, host) in &desired.hosts.fleet {
        let by_hand = desired.survey.by_hand.get(&**name);
        let reached_at = host.vars.get("ansible_host").and_then(|address| address.as_str());
        let theirs = ["baobab_ip", "ansible_host"].into_iter().filter_map(|key| by_hand?.get(key));
        let differs = |theirs: &&String| {
            Some(theirs.as_str()) != reached_at
                && fleet::address(theirs).is_some_and(|ip| !host.addresses().any(|own| own == ip))
        };
        if let (Some(ip), Some(theirs)) = (host.ip, theirs.into_iter().find(differs)) {
            let file = by_hand.and_then(|vars| vars.get("inventory_file")).map(|file| env.lab.show(file.as_ref()));
            let file = file.unwrap_or_default();
            let places = [format!("{ip}  from Terraform"), format!("{theirs}  {file}")];
            let both = problem(format!("{name} is both generated and kept by hand, with different addresses"));
            problems
                .push(both.with(places).hint("take the address out of the hand-kept file, or rename one of the two"));
        }
    }
    let in_groups =
        desired.survey.hosts.iter().flat_map(|(name, host)| host.groups.iter().map(move |group| (group, name)));
    let shadowed: BTreeSet<&String> =
        in_groups.filter(|(group, member)| group != member).map(|(group, _)| group).collect();
    for name in shadowed.into_iter().filter(|group| desired.hosts.fleet.contains_key(group.as_str())) {
        let both = problem(format!("{name} is the name of a host, and of a group with other hosts"));
        problems.push(
            both.at(env.lab.show(&env.inventory))
                .hint("rename one, or plays for the group would reach that host alone"),
        );
    }
    problems
}

/// The generated files get committed.
fn leak(desired: &Desired, session: &Session<'_>) -> Option<Problem> {
    let env = &session.env;
    let file = env.written_file().filter(|_| !session.reporter.redactor.borrow().is_empty())?;
    let text = if env.generate { desired.hosts_body(env) } else { desired.printed.text.clone()? };
    let name = session
        .secrets
        .found_in(&text)
        .or_else(|| session.reporter.redactor.borrow().holds_long(&text).then(|| "a secret".into()))
        .or_else(|| named_secret(desired, session))?;
    let leak = problem(format!("the generated inventory would hold {name}")).at(env.lab.show(&file));
    Some(leak.hint("take it out of the output and the settings' vars, and keep it in Ansible Vault"))
}

/// A sensitive variable or a decrypted value that an output passes on. No inventory can do without names and addresses.
fn named_secret(desired: &Desired, session: &Session<'_>) -> Option<String> {
    let values = desired.hosts.fleet.values().flat_map(|host| host.vars.values().chain(host.vm.values()));
    let printed = desired.printed.text.clone().filter(|_| !desired.printed.sensitive);
    let hosts = &desired.survey.hosts;
    let groups: BTreeSet<&str> = hosts.values().flat_map(|host| &host.groups).map(String::as_str).collect();
    let is_needed = |text: &str| hosts.contains_key(text) || groups.contains(text) || fleet::address(text).is_some();
    session.reporter.redactor.borrow().named_in(values.flat_map(redact::leaves).chain(printed), is_needed)
}

/// Settings' variables that a hand-kept file overrides.
pub fn shadowed(desired: &Desired, env: &Environment) -> Vec<Problem> {
    let mut by_variable: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
    for (name, host) in &desired.survey.hosts {
        let is_own = |variable: &&String| {
            desired.hosts.fleet.get(name.as_str()).is_some_and(|host| host.vars.contains_key(*variable))
        };
        host.shadowed
            .iter()
            .filter(|variable| !is_own(variable))
            .for_each(|variable| by_variable.entry(variable).or_default().push(name));
    }
    let warning = |(variable, hosts): (&String, Vec<&String>)| {
        problem(format!("Ansible takes {variable} from elsewhere than the settings"))
            .with([env.layers.place(&["vars", variable]), format!("group_vars or host_vars of {}", names::list(hosts))])
            .hint("keep it in one place, or Terraform and Ansible may disagree")
    };
    by_variable.into_iter().map(warning).collect()
}
