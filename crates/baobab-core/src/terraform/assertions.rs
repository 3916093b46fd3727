//! The `check` blocks that fail. Terraform only warns of those, in prose that baobab doesn't show.

use serde::Deserialize;

use crate::error::{Result, problem};
use crate::event::Problem;

/// How an apply announces one.
pub const SUMMARY: &str = "Check block assertion failed";

#[derive(Deserialize)]
struct Checked {
    #[serde(default)]
    checks: Vec<Check>,
}

#[derive(Deserialize)]
struct Check {
    #[serde(default)]
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    #[serde(default)]
    problems: Vec<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    message: String,
}

/// One for each line, since an assertion can list several faults only in its one message.
pub fn warnings(message: &str) -> impl Iterator<Item = Problem> {
    message.lines().map(str::trim).filter(|line| !line.is_empty()).map(problem)
}

pub fn failed_in(plan: &str) -> Result<Vec<Problem>> {
    // A large plan is not read twice for nothing.
    if !plan.contains("\"problems\"") {
        return Ok(Vec::new());
    }
    let Checked { checks } = serde_json::from_str(plan)?;
    let failures = checks.iter().flat_map(|check| &check.instances).flat_map(|instance| &instance.problems);
    Ok(failures.flat_map(|failure| warnings(&failure.message)).collect())
}
