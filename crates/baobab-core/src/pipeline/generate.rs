//! The generated files: how they differ from the picture, and writing them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use futures_util::future::join_all;

use super::Picture;
use crate::config::Environment;
use crate::dns::file::{self, Previous, Sets};
use crate::dns::{self, Zone, Zones};
use crate::error::{Result, problem};
use crate::event::{Action, Change, Loss};
use crate::files;
use crate::inventory;
use crate::inventory::generated::{Existing, with_header};
use crate::names::{self, count};
use crate::session::Session;

#[derive(Default)]
pub struct OldZone {
    pub file: Existing,
    pub content: Previous,
}

fn zone_path(env: &Environment, zone: &str) -> PathBuf {
    env.zones_dir().join(format!("{zone}.zone"))
}

impl OldZone {
    /// The generated zones, and whatever else stands where one of `wanted` would go.
    pub fn read_all(env: &Environment, wanted: &Zones) -> Result<BTreeMap<String, Self>> {
        let mut found = BTreeMap::new();
        for path in files::entries(&env.zones_dir()).into_iter().filter(|_| env.dns.is_some()) {
            let Some(name) = files::name_of(&path).strip_suffix(".zone") else { continue };
            let file = Existing::read(&path)?;
            if file.body().is_some() || wanted.zones.iter().any(|zone| zone.name == name) {
                found.insert(name.into(), Self { content: Previous::parse(file.body().unwrap_or_default()), file });
            }
        }
        Ok(found)
    }
}

/// Replaces or removes a generated file, keeping what someone else wrote there.
pub fn replace(session: &Session<'_>, path: &Path, old: &Existing, text: Option<String>) -> Result<()> {
    if old.needs_backup() {
        let (backup, lab) = (files::backup_path(path), &session.env.lab);
        files::write(&backup, fs_err::read(path)?)?;
        let kept = problem(format!("{} is kept as {}", lab.show(path), lab.show(&backup)));
        session
            .reporter
            .warn(kept.at("baobab did not write all of it").hint("move what you need to a file of your own"));
    }
    text.map_or_else(|| files::remove(path), |text| files::write(path, text))
}

fn is_current(old: &Existing, body: &str) -> bool {
    old.body() == Some(body) && !old.needs_backup()
}

impl Picture {
    fn zone_is_current(&self, zone: &Zone) -> bool {
        self.old_zones.get(&zone.name).is_some_and(|old| is_current(&old.file, &file::render(zone, old.content.serial)))
    }

    pub fn zones_are_current(&self) -> bool {
        self.old_zones.len() == self.zones.zones.len() && self.zones.zones.iter().all(|zone| self.zone_is_current(zone))
    }

    /// The serial that a zone has or will have. `served` is the highest that a server gave.
    pub fn serial(&self, zone: &Zone, served: u32) -> u32 {
        let old = self.old_zones.get(&zone.name).map_or(0, |old| old.content.serial);
        let today = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
        if self.zone_is_current(zone) { old } else { file::next_serial(old.max(served), today) }
    }

    /// Each zone that is or was, with its records before and after.
    fn zone_sets(&self) -> Vec<(&str, Sets, Sets)> {
        let old = |name: &str| self.old_zones.get(name).map(|old| old.content.sets.clone()).unwrap_or_default();
        let kept = self.zones.zones.iter().map(|zone| (zone.name.as_str(), old(&zone.name), file::sets(zone)));
        kept.chain(self.dropped_zones().map(|name| (name, old(name), Sets::new()))).collect()
    }

    fn dropped_zones(&self) -> impl Iterator<Item = &str> {
        self.old_zones.keys().map(String::as_str).filter(|name| !self.zones.zones.iter().any(|zone| zone.name == *name))
    }

    pub fn inventory_changes(&self, env: &Environment) -> Vec<Change> {
        if !env.generate {
            return Vec::new();
        }
        let mut changes = inventory::changes(&self.written.fleet, &self.census.fleet, &self.census.unsure);
        let differing = inventory::differing(&self.written.vars, &self.shared.all);
        let variables: Vec<&str> = differing.into_iter().filter(|name| !name.starts_with("baobab_dns")).collect();
        if self.written.file.needs_backup() {
            changes.push(Change::new(Action::Replace, "hosts.yml", "not all baobab's, so a backup is kept"));
        } else if self.written.file.body().is_some() && !variables.is_empty() {
            changes.push(Change::new(Action::Update, "variables", names::list(variables)));
        } else if changes.is_empty()
            && self.zones_are_current()
            && !is_current(&self.written.file, &self.hosts_body(env))
        {
            changes.push(Change::new(Action::Update, "hosts.yml", "the settings that all hosts share"));
        }
        changes
    }

    pub fn dns_changes(&self, env: &Environment) -> Vec<Change> {
        let Some(dns) = &env.dns else { return Vec::new() };
        let unknown = self.members.iter().filter(|member| member.addresses.is_empty());
        let unknown: BTreeSet<String> = unknown.map(|member| dns::qualify(&member.name, &dns.zone)).collect();
        let is_awaited = |change: &Change| {
            let target = change.detail.strip_prefix("PTR ").map(|target| target.trim_end_matches('.'));
            change.action == Action::Delete && unknown.contains(target.unwrap_or(&change.name))
        };
        let mut changes = Vec::new();
        for (name, old, new) in self.zone_sets() {
            let records = file::changes(&old, &new);
            if self.old_zones.get(name).is_some_and(|old| old.file.needs_backup()) {
                changes.push(Change::new(Action::Replace, name, "ZONE not all baobab's, so a backup is kept"));
            } else if records.is_empty()
                && !self.zones.zones.iter().any(|zone| zone.name == name && self.zone_is_current(zone))
            {
                changes.push(Change::new(Action::Update, name, "SOA"));
            }
            changes.extend(records.into_iter().filter(|change| !is_awaited(change)));
        }
        changes.extend(unknown.iter().map(|name| Change::new(Action::Unknown, name, "A known after apply")));
        changes
    }

    /// Zones that would lose most of their records, beyond those of `changing` hosts.
    pub fn zone_losses(&self, session: &Session<'_>, changing: &BTreeSet<String>) -> Vec<Loss> {
        let Some(dns) = session.env.dns.as_ref().filter(|_| self.census.unsure.is_empty()) else { return Vec::new() };
        let journal = session.journal();
        let forgotten = self.written.fleet.keys().filter(|_| session.options.start_afresh).map(|name| &**name);
        let hosts = changing.iter().chain(&journal.touched).map(String::as_str).chain(forgotten);
        let causes = hosts.map(|host| dns::qualify(host, &dns.zone)).collect();
        let loss = |(name, old, new): (&str, Sets, Sets)| {
            let (gone, total) = file::unexplained_loss(name, &old, &new, &causes)?;
            let what = format!(
                "The zone {name} loses {gone} of its {}, and no change of a VM explains that",
                count(total, "record")
            );
            Some(Loss { name: format!("zone:{name}"), address: None, what })
        };
        self.zone_sets().into_iter().filter_map(loss).collect()
    }

    /// The highest serial that a server has for the zone: the file may be older than what was last served.
    async fn served_serial(&self, session: &Session<'_>, zone: &Zone) -> u32 {
        let is_fresh = |name: &str| session.journal().hosts.get(name).is_some_and(|record| record.needs_bootstrap);
        let may_ask = session.env.dns.as_ref().is_some_and(|dns| dns.verify);
        let servers = self.zones.servers.iter().filter(|server| may_ask && !is_fresh(&server.name));
        let endpoints: Vec<_> = servers.filter_map(|server| self.endpoint(server).ok()).collect();
        let serials = join_all(endpoints.into_iter().map(|endpoint| dns::query::serial(endpoint, zone))).await;
        serials.into_iter().flatten().flatten().max().unwrap_or(0)
    }

    pub async fn write(&mut self, session: &Session<'_>) -> Result<()> {
        let (env, reporter) = (&session.env, session.reporter);
        if env.generate {
            let step = reporter.step("inventory")?;
            let body = self.hosts_body(env);
            if !is_current(&self.written.file, &body) {
                replace(session, &env.hosts_file(), &self.written.file, Some(with_header('#', &body)))?;
                reporter.changed(format!("wrote {}", env.lab.show(&env.hosts_file())));
                self.written.file = Existing::Generated { body, edited: false };
            }
            step.done(count(self.census.fleet.len(), "host"));
        } else {
            reporter.skipped("inventory", "yours is used as it is");
        }
        match env.dns {
            Some(_) => self.write_zones(session).await?,
            None => reporter.skipped("zones", "the settings have no dns key"),
        }
        session.record(|journal| journal.touched.clear())
    }

    async fn write_zones(&mut self, session: &Session<'_>) -> Result<()> {
        let (env, reporter) = (&session.env, session.reporter);
        let step = reporter.step("zones")?;
        let stale: Vec<&Zone> = self.zones.zones.iter().filter(|zone| !self.zone_is_current(zone)).collect();
        let served = join_all(stale.iter().map(|zone| self.served_serial(session, zone))).await;
        let mut written = Vec::new();
        for (zone, served) in stale.into_iter().zip(served) {
            let body = file::render(zone, self.serial(zone, served));
            let old = self.old_zones.get(&zone.name).map_or(&Existing::Absent, |old| &old.file);
            replace(session, &zone_path(env, &zone.name), old, Some(with_header(';', &body)))?;
            written.push(zone.name.as_str());
        }
        if !written.is_empty() {
            reporter.changed(format!("wrote the zones {}", names::list(written)));
        }
        for name in self.dropped_zones() {
            replace(session, &zone_path(env, name), &self.old_zones[name].file, None)?;
            reporter.changed(format!("removed the zone {name}"));
        }
        self.old_zones = OldZone::read_all(env, &self.zones)?;
        let records = self.zones.zones.iter().map(|zone| zone.records.len()).sum();
        step.done(format!("{} in {}", count(records, "record"), count(self.zones.zones.len(), "zone")));
        Ok(())
    }
}

/// For an environment with no hosts left: an empty inventory, and no zones.
pub fn clear(session: &Session<'_>, public_key: Option<&str>) -> Result<()> {
    let env = &session.env;
    for (name, old) in OldZone::read_all(env, &Zones::default())? {
        replace(session, &zone_path(env, &name), &old.file, None)?;
    }
    let old = inventory::Written::read(env)?;
    if !old.fleet.is_empty() {
        let body = inventory::render(&BTreeMap::new(), &super::picture::shared(env, public_key));
        replace(session, &env.hosts_file(), &old.file, Some(with_header('#', &body)))?;
        session.reporter.changed(format!("emptied {}", env.lab.show(&env.hosts_file())));
    }
    session.record(|journal| journal.touched.clear())
}
