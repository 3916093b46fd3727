//! How the generated files differ from what they should be.

use std::collections::BTreeSet;

use super::Desired;
use crate::config::Environment;
use crate::dns;
use crate::dns::file;
use crate::event::{Action, Change, Loss};
use crate::inventory;
use crate::names::{self, count};

/// Each zone whose file is to change or go, with its text before and after.
fn changing_zones(desired: &Desired) -> impl Iterator<Item = (&str, &str, String)> {
    let old = |name: &str| desired.old_zones.get(name).and_then(|old| old.file.body()).unwrap_or_default();
    let stale = desired.zones.zones.iter().filter(|zone| !desired.zone_is_current(zone));
    let kept = stale.map(move |zone| (zone.name.as_str(), old(&zone.name), file::render(zone, 0)));
    kept.chain(desired.dropped_zones().map(move |name| (name, old(name), String::new())))
}

pub fn inventory_changes(desired: &Desired, env: &Environment) -> Vec<Change> {
    if !env.generate {
        return Vec::from_iter(desired.printed.change(env));
    }
    let mut changes = inventory::changes(&desired.written.fleet, &desired.hosts.fleet, &desired.hosts.unsure);
    let differing = inventory::differing(&desired.written.vars, &desired.shared.all);
    let variables: Vec<&str> = differing.into_iter().filter(|name| !name.starts_with("baobab_dns")).collect();
    if desired.written.file.needs_backup() {
        changes.push(Change::new(Action::Replace, "hosts.yml", "not all baobab's, so a backup is kept"));
    } else if desired.written.file.body().is_some() && !variables.is_empty() {
        changes.push(Change::new(Action::Update, "variables", names::list(variables)));
    } else if changes.is_empty()
        && desired.zones_are_current()
        && !desired.written.file.is_current(&desired.hosts_body(env))
    {
        changes.push(Change::new(Action::Update, "hosts.yml", "the settings that all hosts share"));
    }
    changes
}

pub fn dns_changes(desired: &Desired, env: &Environment) -> Vec<Change> {
    let Some(dns) = &env.dns else { return Vec::new() };
    let unknown = desired.members.iter().filter(|member| member.addresses.is_empty());
    let unknown: BTreeSet<String> = unknown.map(|member| dns::qualify(&member.name, &dns.zone)).collect();
    let is_awaited = |change: &Change| {
        let target = change.detail.strip_prefix("PTR ").map(|target| target.trim_end_matches('.'));
        change.action == Action::Delete && unknown.contains(target.unwrap_or(&change.name))
    };
    let mut changes = Vec::new();
    for (name, old, new) in changing_zones(desired) {
        let records = file::changes(old, &new);
        if desired.old_zones.get(name).is_some_and(|old| old.file.needs_backup()) {
            changes.push(Change::new(Action::Replace, name, "ZONE not all baobab's, so a backup is kept"));
        } else if records.is_empty() {
            changes.push(Change::new(Action::Update, name, "SOA"));
        }
        changes.extend(records.into_iter().filter(|change| !is_awaited(change)));
    }
    changes.extend(unknown.iter().map(|name| Change::new(Action::Unknown, name, "A known after apply")));
    changes
}

/// Zones that would lose most of their records, beyond those of `changing` hosts.
pub fn zone_losses(desired: &Desired, env: &Environment, changing: &BTreeSet<String>) -> Vec<Loss> {
    let Some(dns) = env.dns.as_ref().filter(|_| desired.hosts.unsure.is_empty()) else { return Vec::new() };
    let causes = changing.iter().map(|host| dns::qualify(host, &dns.zone)).collect();
    let loss = |(name, old, new): (&str, &str, String)| {
        let (gone, total) = file::unexplained_loss(name, old, &new, &causes)?;
        let what = format!(
            "The zone {name} loses {gone} of its {}, and no change of a VM explains that",
            count(total, "record")
        );
        Some(Loss { name: format!("zone:{name}"), address: None, what })
    };
    changing_zones(desired).filter_map(loss).collect()
}
