//! Writing the generated files, in their places or in a folder of the run's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;

use super::{Desired, Printed};
use crate::ansible::View;
use crate::config::Environment;
use crate::dns::file;
use crate::dns::{self, Zone, Zones};
use crate::error::{Result, problem};
use crate::inventory::generated::{Existing, with_header};
use crate::names::{self, count};
use crate::session::Session;
use crate::{files, inventory};

#[derive(Default)]
pub struct OldZone {
    pub file: Existing,
    pub serial: u32,
}

fn zone_path(env: &Environment, zone: &str) -> PathBuf {
    env.zones_dir().join(format!("{zone}.zone"))
}

impl OldZone {
    /// The generated zones, and whatever else stands where one of `wanted` would go.
    pub fn read_all(env: &Environment, wanted: &Zones) -> Result<BTreeMap<String, Self>> {
        let (mut found, wanted) = (BTreeMap::new(), wanted.names());
        for path in files::entries(&env.zones_dir()).into_iter().filter(|_| env.dns.is_some()) {
            let Some(name) = files::name_of(&path).strip_suffix(".zone") else { continue };
            let file = Existing::read(&path)?;
            if file.body().is_some() || wanted.contains(name) {
                found.insert(name.into(), Self { serial: file::serial_in(file.body().unwrap_or_default()), file });
            }
        }
        Ok(found)
    }
}

/// Replaces or removes a generated file, keeping what someone else wrote there.
fn replace(session: &Session<'_>, path: &Path, old: &Existing, text: Option<String>) -> Result<()> {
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

/// The highest serial that a server has for the zone: the file may be older than what was last served.
async fn served_serial(desired: &Desired, session: &Session<'_>, zone: &Zone) -> u32 {
    let may_ask = session.env.dns.as_ref().is_some_and(|dns| dns.verify);
    let servers =
        desired.zones.servers.iter().filter(|server| may_ask && !session.journal().needs_bootstrap(&server.name));
    let endpoints: Vec<_> = servers.filter_map(|server| desired.endpoint(server).ok()).collect();
    let serials = join_all(endpoints.into_iter().map(|endpoint| dns::query::serial(endpoint, zone))).await;
    serials.into_iter().flatten().flatten().max().unwrap_or(0)
}

pub(super) fn inventory(desired: &Desired, session: &Session<'_>) -> Result<()> {
    let (env, reporter) = (&session.env, session.reporter);
    if env.inventory_output.is_some() {
        let step = reporter.step("inventory")?;
        desired.printed.write(session)?;
        step.done(count(desired.survey.hosts.len(), "host"));
        return Ok(());
    }
    if !env.generate {
        reporter.skipped("inventory", "yours is used as it is");
        return Ok(());
    }
    let (step, body) = (reporter.step("inventory")?, desired.hosts_body(env));
    if !desired.written.file.is_current(&body) {
        replace(session, &env.hosts_file(), &desired.written.file, Some(with_header('#', &body)))?;
        reporter.changed(format!("wrote {}", env.lab.show(&env.hosts_file())));
    }
    step.done(count(desired.hosts.fleet.len(), "host"));
    Ok(())
}

pub(super) async fn zones(desired: &Desired, session: &Session<'_>) -> Result<()> {
    let (env, reporter) = (&session.env, session.reporter);
    if env.dns.is_none() {
        reporter.skipped("zones", "the settings have no dns key");
        return Ok(());
    }
    let step = reporter.step("zones")?;
    let stale: Vec<&Zone> = desired.zones.zones.iter().filter(|zone| !desired.zone_is_current(zone)).collect();
    let served = join_all(stale.iter().map(|zone| served_serial(desired, session, zone))).await;
    let mut written = Vec::new();
    for (zone, served) in stale.into_iter().zip(served) {
        let body = file::render(zone, desired.serial(zone, served));
        let old = desired.old_zones.get(&zone.name).map_or(&Existing::Absent, |old| &old.file);
        replace(session, &zone_path(env, &zone.name), old, Some(with_header(';', &body)))?;
        written.push(zone.name.as_str());
    }
    if !written.is_empty() {
        reporter.changed(format!("wrote the zones {}", names::list(written)));
    }
    for name in desired.dropped_zones() {
        replace(session, &zone_path(env, name), &desired.old_zones[name].file, None)?;
        reporter.changed(format!("removed the zone {name}"));
    }
    let records = desired.zones.zones.iter().map(|zone| zone.records.len()).sum();
    step.done(format!("{} in {}", count(records, "record"), count(desired.zones.zones.len(), "zone")));
    Ok(())
}

/// For an environment with no hosts left: an empty inventory, and no zones.
pub fn clear(session: &Session<'_>, public_key: Option<&str>) -> Result<()> {
    let env = &session.env;
    for (name, old) in OldZone::read_all(env, &Zones::default())? {
        replace(session, &zone_path(env, &name), &old.file, None)?;
    }
    Printed::empty().write(session)?;
    let old = session.written()?;
    if !old.fleet.is_empty() {
        let body = inventory::render(&BTreeMap::new(), &super::shared(env, public_key));
        replace(session, &env.hosts_file(), &old.file, Some(with_header('#', &body)))?;
        session.reporter.changed(format!("emptied {}", env.lab.show(&env.hosts_file())));
    }
    session.record(|journal| journal.touched.clear())
}

/// The generated files in a folder of the run's.
pub fn staged(desired: &Desired, session: &Session<'_>) -> Result<View> {
    let env = &session.env;
    let mut view = View::new(&session.runner)?;
    let folder = view.folder().to_path_buf();
    let path = |zone: &str| folder.join(format!("{zone}.zone"));
    for zone in &desired.zones.zones {
        fs_err::write(path(&zone.name), with_header(';', &file::render(zone, desired.serial(zone, 0))))?;
    }
    let text = match env.generate {
        true => Some(desired.hosts_text(env, &|zone| path(zone).display().to_string().into())),
        false => desired.printed.file_text(env),
    };
    if let Some((file, text)) = env.written_file().zip(text) {
        view.stage(&file, &text)?;
    }
    Ok(view)
}
