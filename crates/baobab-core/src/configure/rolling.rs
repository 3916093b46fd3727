//! Hosts that go down one at a time, for `patch`, `rebuild` and restarts.
//!
//! A host has its turn only while another of each of its groups is healthy, and the next one only once this one is
//! healthy again. Health is asked afresh before each turn, since the plan's word on it may be old.

use std::collections::BTreeSet;

use super::health::{self, Health, Reading};
use crate::desired::{Asking, Desired};
use crate::error::{Result, problem, refuse_on};
use crate::names;
use crate::plan::outages::{Downtime, Group};
use crate::session::Session;

/// The groups that any of `hosts` is in, with nothing known of their health yet.
fn groups_of(session: &Session<'_>, desired: &Desired, hosts: &BTreeSet<String>) -> Vec<Group> {
    let groups = health::groups(&session.env, desired).into_iter();
    let touched = groups.filter(|(_, group)| group.members.iter().any(|member| hosts.contains(*member)));
    let bare = |(name, group): (&str, health::Group<'_>)| Group {
        name: name.into(),
        members: group.members.into_iter().map(String::from).collect(),
        ..Group::default()
    };
    touched.map(bare).collect()
}

fn with_readings(mut groups: Vec<Group>, readings: &[Reading]) -> Vec<Group> {
    for group in &mut groups {
        for reading in readings.iter().filter(|reading| reading.group == group.name) {
            if let Some(why) = reading.words() {
                group.unwell.entry(reading.host.clone()).or_insert(why);
            }
            if reading.has_failed() {
                group.failing.insert(reading.host.clone());
            }
        }
    }
    groups
}

/// For a plan: how the groups of these hosts stand now. A host that is alone has nobody to ask about.
pub async fn standing(session: &Session<'_>, desired: &Desired, hosts: &BTreeSet<String>) -> Result<Vec<Group>> {
    let groups = groups_of(session, desired, hosts);
    let asked = groups.iter().filter(|group| group.members.len() > 1).flat_map(|group| group.members.clone());
    let report = health::glance(session, desired, &asked.collect()).await?;
    Ok(with_readings(groups, report.readings()))
}

pub struct Rolling<'a> {
    session: &'a Session<'a>,
    allows_outage: bool,
    /// How a host is reached after its turn, where the generated files don't say that yet.
    planned: Option<&'a Desired>,
    /// Those that must pass all their checks afterwards. Any other may fail again what it failed before.
    to_mend: BTreeSet<String>,
    /// Those that have had their turn.
    done: BTreeSet<String>,
}

impl<'a> Rolling<'a> {
    pub fn new(session: &'a Session<'a>, allows_outage: bool) -> Self {
        Self { session, allows_outage, planned: None, to_mend: BTreeSet::new(), done: BTreeSet::new() }
    }

    pub fn towards(self, planned: Option<&'a Desired>) -> Self {
        Self { planned, ..self }
    }

    pub fn mending(self, to_mend: BTreeSet<String>) -> Self {
        Self { to_mend, ..self }
    }

    /// Stops at the first host whose work fails, or that doesn't come back healthy. `is_back` hears of each that does.
    pub async fn roll(
        &mut self,
        hosts: &[String],
        mut work: impl AsyncFnMut(&str) -> Result<()>,
        is_back: impl Fn(&str) -> Result<()>,
    ) -> Result<()> {
        for (index, host) in hosts.iter().enumerate() {
            let turn = async {
                let failed_before = self.clear(host).await?;
                work(host).await?;
                self.await_return(host, &failed_before).await?;
                is_back(host)
            };
            if let Err(mut error) = turn.await {
                let left = &hosts[index + 1..];
                if !left.is_empty() {
                    error.problems.push(problem(format!("left as they were: {}", names::list(left))));
                }
                return Err(error);
            }
            self.done.insert(host.clone());
        }
        Ok(())
    }

    /// Refuses unless the host's groups can do without it. Gives the checks that it fails as it goes.
    async fn clear(&self, host: &str) -> Result<BTreeSet<String>> {
        let (session, env) = (self.session, &self.session.env);
        if !env.has_checks() {
            return Ok(BTreeSet::new());
        }
        let written = Desired::as_written(session, Asking::default()).await?;
        let groups = groups_of(session, &written, &[host.into()].into());
        let mut members: BTreeSet<String> = groups.iter().flat_map(|group| group.members.clone()).collect();
        let downtime = Downtime { in_turn: vec![host.into()], ..Downtime::default() };
        let refusals = |readings: &[Reading]| -> Vec<_> {
            let groups = with_readings(groups.clone(), readings);
            groups.iter().filter_map(|group| group.outage(&downtime)?.refusal(&env.name)).collect()
        };
        let (own, mut others): (Vec<_>, Vec<_>) =
            self.read(&written, &members, false).await?.into_iter().partition(|reading| reading.host == host);
        if !self.allows_outage && !refusals(&[&own[..], &others].concat()).is_empty() {
            // One that has just been started may need a moment.
            members.remove(host);
            others = self.read(&written, &members, true).await?;
            refuse_on(refusals(&[&own[..], &others].concat()))?;
        }
        let failed = own.into_iter().filter(|reading| reading.has_failed() && !self.to_mend.contains(host));
        Ok(failed.map(|reading| reading.check).collect())
    }

    async fn read(&self, written: &Desired, hosts: &BTreeSet<String>, patiently: bool) -> Result<Vec<Reading>> {
        let step = if patiently { Some(self.session.reporter.step("wait for the others")?) } else { None };
        let mut readings = Vec::new();
        for (desired, hosts) in [(written, hosts - &self.done), (self.planned.unwrap_or(written), hosts & &self.done)] {
            let ssh = desired.ssh(self.session)?;
            let health = Health::new(self.session, desired, &ssh);
            let report = match &step {
                Some(step) => health.patiently(&hosts, step).await,
                None => health.once(&hosts).await,
            };
            ssh.close().await;
            readings.extend_from_slice(report?.readings());
        }
        if let Some(step) = step {
            step.finish(!readings.iter().any(Reading::has_failed), names::list(hosts));
        }
        Ok(readings)
    }

    async fn await_return(&self, host: &str, failed_before: &BTreeSet<String>) -> Result<()> {
        let written = Desired::as_written(self.session, Asking::default()).await?;
        super::await_health(self.session, self.planned.unwrap_or(&written), &[host.into()].into(), failed_before).await
    }
}
