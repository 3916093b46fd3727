//! `--changed`: which hosts are taken, and why.

use std::collections::{BTreeMap, BTreeSet};

use super::{Circumstances, HostSelection, health, ties, verify};
use crate::ansible::inputs::{self, HostInputs};
use crate::config::{Environment, Stage};
use crate::desired::Desired;
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::request::Scope;
use crate::session::Session;
use crate::store::journal::{HostRecord, Journal};
use crate::{dns, files, names};

/// By host: why it is taken, or None if it is current.
pub type Verdicts = BTreeMap<String, Option<String>>;

/// How the hosts are that `--changed` would skip.
#[derive(Clone, Default)]
pub struct Checked {
    /// With the reason to take each after all.
    pub failing: BTreeMap<String, String>,
    pub passed: BTreeSet<String>,
}

/// The selection once those hosts have been asked, whose answers are left in `given`.
pub async fn select(
    session: &Session<'_>,
    desired: &Desired,
    scope: &Scope,
    given: &mut Circumstances,
) -> Result<HostSelection> {
    let env = &session.env;
    let mut selection = HostSelection::new(env, &session.journal(), desired, scope, given);
    let current = &selection.current() & &health::subjects(env, desired);
    if current.is_empty() {
        return Ok(selection);
    }
    let report = health::glance(session, desired, &current).await?;
    let failed = report.readings().iter().filter(|reading| reading.has_failed());
    let mut failing: BTreeMap<_, _> =
        failed.map(|reading| (reading.host.clone(), format!("it fails the check {}", reading.check))).collect();
    let mut passed = report.healthy();
    let asks_dns = env.dns.as_ref().is_some_and(|dns| dns.verify);
    for server in desired.zones.servers.iter().filter(|server| asks_dns && current.contains(&server.name)) {
        if passed.contains(&server.name)
            && !verify::differences(desired, server).await.is_ok_and(|found| found.is_empty())
        {
            passed.remove(&server.name);
            failing.insert(server.name.clone(), "its answers differ from the zones".into());
        }
    }
    given.health = Checked { failing, passed };
    if !given.health.failing.is_empty() {
        selection = HostSelection::new(env, &session.journal(), desired, scope, given);
    }
    selection.just_checked = given.health.passed.clone();
    Ok(selection)
}

/// What each host's run depends on, as things stand.
pub fn host_inputs(env: &Environment, desired: &Desired) -> BTreeMap<String, HostInputs> {
    let addresses: Vec<_> = desired.members.iter().map(|member| (&member.name, &member.addresses)).collect();
    let groups: Vec<_> =
        desired.survey.hosts.iter().map(|(name, host)| (name, &host.groups, &host.connection.host)).collect();
    let zones: Vec<String> =
        desired.zones.zones.iter().map(|zone| dns::file::render(zone, desired.serial(zone, 0))).collect();
    let fleet = files::digest_of(&(
        addresses,
        groups,
        &desired.survey.order,
        &desired.zones.networks,
        env.dns.as_ref().map(|dns| (&dns.zone, &dns.group)),
    ));
    inputs::of_hosts(env, &desired.survey, &fleet, &files::digest_of(&zones))
}

pub fn verdicts(
    env: &Environment,
    journal: &Journal,
    desired: &Desired,
    scope: &Scope,
    given: &Circumstances,
) -> Verdicts {
    let inputs = host_inputs(env, desired);
    let verdict = |host: &String, now: &HostInputs| match journal.hosts.get(host) {
        _ if given.fresh.contains(host) || scope.bootstrap.contains(host) => Some("it is new".into()),
        _ if given.restarting.contains(host) => Some("its machine changes".into()),
        Some(HostRecord { needs_bootstrap: true, .. }) => Some("it is new".into()),
        Some(HostRecord { inputs: Some(before), .. }) => {
            let digest = |key: &String| now.digests.get(key).cloned().or_else(|| inputs::read_again(env, key));
            let differing =
                before.keys().chain(now.digests.keys()).filter(|key| before.get(*key) != digest(key).as_ref());
            let differing: BTreeSet<&String> = differing.collect();
            let changed = (!differing.is_empty()).then(|| format!("{} changed", names::list(differing)));
            changed.or(now.doubt.clone()).or(given.health.failing.get(host).cloned())
        }
        _ => Some("its last run was not a full, successful one".into()),
    };
    let mut verdicts: Verdicts = inputs.iter().map(|(host, now)| (host.clone(), verdict(host, now))).collect();
    let ties = [Stage::Prepare, Stage::Site].into_iter().flat_map(|stage| ties::of_stage(env, desired, stage, &inputs));
    let taken = verdicts.iter().filter(|(_, verdict)| verdict.is_some()).map(|(host, _)| host.clone()).collect();
    for (host, why) in ties::drawn_in(&Vec::from_iter(ties), &taken) {
        verdicts.insert(host, Some(why.into()));
    }
    verdicts
}

/// The plan's note. `left_out` are hosts that the flags keep out, whatever their verdict.
pub fn explain(verdicts: &Verdicts, left_out: &BTreeSet<String>) -> Option<Problem> {
    let mut by_reason: BTreeMap<&Option<String>, Vec<&str>> = BTreeMap::new();
    for (host, verdict) in verdicts.iter().filter(|(host, _)| !left_out.contains(*host)) {
        by_reason.entry(verdict).or_default().push(host);
    }
    let taken = by_reason.iter().filter(|(reason, _)| reason.is_some()).map(|(_, hosts)| hosts.len()).sum::<usize>();
    let lines = by_reason.iter().rev().map(|(reason, hosts)| match reason {
        Some(reason) => format!("{}: taken, since {reason}", hosts.join(", ")),
        None => format!("{}: skipped, since nothing has changed", hosts.join(", ")),
    });
    (!by_reason.is_empty()).then(|| problem(format!("--changed takes {}", names::count(taken, "host"))).with(lines))
}
