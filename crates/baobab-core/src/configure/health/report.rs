//! What the checks said.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::config::Test;
use crate::error::problem;
use crate::event::{Problem, Verdict};
use crate::names::{self, count};

#[derive(Debug, Clone, PartialEq)]
pub enum Standing {
    Passed,
    Failed(String),
    /// It could not be asked, which is neither a pass nor a failure.
    Unchecked(String),
}

#[derive(Debug, Clone)]
pub struct Reading {
    pub host: String,
    pub group: String,
    pub check: String,
    pub standing: Standing,
    pub tried_for: Duration,
}

impl Reading {
    pub fn has_failed(&self) -> bool {
        matches!(self.standing, Standing::Failed(_))
    }

    /// Why it did not pass.
    pub fn words(&self) -> Option<String> {
        match &self.standing {
            Standing::Passed => None,
            Standing::Failed(why) => Some(format!("{}: {why}", self.check)),
            Standing::Unchecked(why) => Some(format!("{} was not checked: {why}", self.check)),
        }
    }

    /// None for a pass.
    pub fn problem(&self, env: &str) -> Option<Problem> {
        let Self { host, check, .. } = self;
        match &self.standing {
            Standing::Passed => None,
            Standing::Failed(why) => Some(
                problem(format!("{host} fails the check {check}"))
                    .at(why)
                    .hint(format!("`baobab logs {env} {}` shows its journal", names::word(host))),
            ),
            Standing::Unchecked(why) => Some(problem(format!("{check} was not checked on {host}")).at(why)),
        }
    }
}

/// In the order of the hosts' names.
#[derive(Debug, Clone, Default)]
pub struct Report(Vec<Reading>);

impl Report {
    pub(super) fn new(readings: Vec<Reading>) -> Self {
        Self(readings)
    }

    pub fn readings(&self) -> &[Reading] {
        &self.0
    }

    pub fn leave_out(&mut self, test: &Test) {
        self.0.retain(|reading| reading.check != test.to_string());
    }

    pub fn by_host(&self) -> impl Iterator<Item = (&str, &[Reading])> {
        self.0.chunk_by(|one, next| one.host == next.host).map(|readings| (readings[0].host.as_str(), readings))
    }

    pub fn of(&self, host: &str) -> &[Reading] {
        let start = self.0.partition_point(|reading| reading.host.as_str() < host);
        &self.0[start..self.0.partition_point(|reading| reading.host.as_str() <= host)]
    }

    /// The hosts that passed every check.
    pub fn healthy(&self) -> BTreeSet<String> {
        let passes = |readings: &[Reading]| readings.iter().all(|reading| reading.standing == Standing::Passed);
        self.by_host().filter(|(_, readings)| passes(readings)).map(|(host, _)| host.into()).collect()
    }

    /// For a table's cell. None for a host with no checks.
    pub fn summary(&self, host: &str) -> Option<String> {
        let readings = self.of(host);
        let failing: Vec<_> = readings.iter().filter(|reading| reading.has_failed()).map(|one| &one.check).collect();
        match readings.iter().any(|reading| reading.standing != Standing::Passed) {
            _ if readings.is_empty() => None,
            _ if !failing.is_empty() => Some(format!("fails {}", names::list(failing))),
            true => Some("not checked".into()),
            false => Some("ok".into()),
        }
    }

    pub fn findings(&self, env: &str) -> Vec<(Verdict, Problem)> {
        let finding = |reading: &Reading| {
            Some((if reading.has_failed() { Verdict::Drift } else { Verdict::Unknown }, reading.problem(env)?))
        };
        let healthy = self.healthy();
        let checks = count(healthy.iter().map(|host| self.of(host).len()).sum(), "check");
        let passed = problem(format!("{checks} passed, on {}", names::list(&healthy)));
        let passed = (!healthy.is_empty()).then_some((Verdict::Ok, passed));
        self.0.iter().filter_map(finding).chain(passed).collect()
    }
}
