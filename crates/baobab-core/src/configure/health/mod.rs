//! Whether hosts do their job: the `health` checks, and the DNS servers' own.

mod ask;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

pub use report::{Reading, Report, Standing};

use crate::config::{Check, Environment};
use crate::desired::Desired;
use crate::error::{Result, gather};
use crate::event::{Problem, State};
use crate::names::count;
use crate::reporter::Step;
use crate::session::{Remote, Session};
use crate::ssh::{Obstacle, Ssh};

pub const STEP: &str = "health";
const AT_ONCE: usize = 64;

/// Hosts that do one job, and what must be true of each.
#[derive(Default)]
pub struct Group<'a> {
    pub members: BTreeSet<&'a str>,
    checks: Vec<&'a Check>,
}

/// By the pattern that names each.
pub fn groups<'a>(env: &'a Environment, desired: &'a Desired) -> BTreeMap<&'a str, Group<'a>> {
    let mut groups: BTreeMap<&str, Group<'_>> = BTreeMap::new();
    if let Some(dns) = env.dns.as_ref().filter(|dns| dns.verify) {
        let members = desired.zones.servers.iter().map(|server| server.name.as_str()).collect();
        groups.insert(&dns.group, Group { members, checks: vec![&Check::DNS] });
    }
    for (pattern, checks) in &env.health {
        let group = groups.entry(pattern).or_default();
        group.members.extend(desired.survey.matched.get(pattern).into_iter().flatten().map(String::as_str));
        group.checks.extend(checks);
    }
    // A guest that is written as not started is meant to be off.
    let is_off = |name: &str| desired.hosts.fleet.get(name).is_some_and(|host| host.stays_off());
    groups.values_mut().for_each(|group| group.members.retain(|name| !is_off(name)));
    groups
}

/// The hosts that have any check.
pub fn subjects(env: &Environment, desired: &Desired) -> BTreeSet<String> {
    groups(env, desired).into_values().flat_map(|group| group.members).map(String::from).collect()
}

/// One try at each check of these hosts, over connections of its own.
pub async fn glance(session: &Session<'_>, desired: &Desired, hosts: &BTreeSet<String>) -> Result<Report> {
    let ssh = desired.ssh(session)?;
    let report = Health::new(session, desired, &ssh).once(hosts).await;
    ssh.close().await;
    report
}

pub struct Health<'a> {
    remote: Remote<'a>,
    desired: &'a Desired,
    groups: BTreeMap<&'a str, Group<'a>>,
    /// Hosts that were not reached just now.
    absent: BTreeMap<String, Obstacle>,
}

pub struct Demanded {
    /// Each with its host.
    pub failures: Vec<(String, Problem)>,
    /// A host, and a check of it that could not be asked.
    pub unasked: Vec<(String, String)>,
}

impl<'a> Health<'a> {
    pub fn new(session: &'a Session<'a>, desired: &'a Desired, ssh: &'a Ssh<'a>) -> Self {
        let remote = Remote { session, ssh, survey: &desired.survey };
        Self { remote, desired, groups: groups(&session.env, desired), absent: BTreeMap::new() }
    }

    pub fn knowing(self, absent: BTreeMap<String, Obstacle>) -> Self {
        Self { absent, ..self }
    }

    pub async fn once(&self, hosts: &BTreeSet<String>) -> Result<Report> {
        self.all(hosts, None).await
    }

    /// Each check is tried until it passes, or its time is up.
    pub async fn patiently(&self, hosts: &BTreeSet<String>, step: &Step<'_>) -> Result<Report> {
        self.all(hosts, Some(step)).await
    }

    /// The step that ends a run. Gives the failures, but for those of `tolerated` checks, which are only warned of.
    pub async fn demand(&self, hosts: &BTreeSet<String>, tolerated: &BTreeSet<String>) -> Result<Demanded> {
        let (env, reporter) = (&self.remote.session.env.name, self.remote.session.reporter);
        let step = reporter.step(STEP)?;
        let (report, mut failures) = (self.patiently(hosts, &step).await?, Vec::new());
        let mut unasked = Vec::new();
        for (host, readings) in report.by_host() {
            let before = failures.len();
            for (reading, problem) in readings.iter().filter_map(|reading| Some((reading, reading.problem(env)?))) {
                match reading.has_failed() {
                    true if tolerated.contains(&reading.check) => {
                        reporter.warn(problem.at("it failed that before too"))
                    }
                    true => failures
                        .push((host.to_string(), problem.at(format!("tried for {} s", reading.tried_for.as_secs())))),
                    false => {
                        unasked.push((host.to_string(), reading.check.clone()));
                        reporter.warn(problem);
                    }
                }
            }
            let state = match readings.iter().any(|reading| reading.standing != Standing::Passed) {
                true if failures.len() > before => State::Failed,
                true => State::Skipped,
                false => State::Done,
            };
            step.host(host, state, report.summary(host).unwrap_or_default());
        }
        step.finish(
            failures.is_empty(),
            format!("{} of {} healthy", report.healthy().len(), count(hosts.len(), "host")),
        );
        Ok(Demanded { failures, unasked })
    }

    async fn all(&self, hosts: &BTreeSet<String>, step: Option<&Step<'_>>) -> Result<Report> {
        let each = hosts.iter().map(|host| self.host(host, step));
        let readings = gather(stream::iter(each).buffered(AT_ONCE).collect::<Vec<_>>().await)?;
        Ok(Report::new(readings.into_iter().flatten().collect()))
    }

    async fn host(&self, host: &str, step: Option<&Step<'_>>) -> Result<Vec<Reading>> {
        let own = self.groups.iter().filter(|(_, group)| group.members.contains(host));
        let (began, mut readings) = (Instant::now(), Vec::new());
        // A host that is away would take its time over each check.
        let mut absence = self.absent.get(host).cloned();
        for (group, check) in own.flat_map(|(name, group)| group.checks.iter().map(move |check| (name, check))) {
            let standing = loop {
                let standing = self.ask(host, &check.test, &mut absence).await?;
                let (Standing::Failed(why), Some(step)) = (&standing, step) else { break standing };
                if began.elapsed() >= check.wait || absence.as_ref().is_some_and(|obstacle| obstacle.is_final()) {
                    break standing;
                }
                step.host(host, State::Working, format!("{}: {why}", check.test));
                let pause = (began.elapsed() / 4).clamp(Duration::from_millis(250), Duration::from_secs(3));
                self.remote.session.runner.pause(pause).await?;
                absence = None;
            };
            let (host, group, check) = (host.into(), group.to_string(), check.test.to_string());
            readings.push(Reading { host, group, check, standing, tried_for: began.elapsed() });
        }
        Ok(readings)
    }
}
