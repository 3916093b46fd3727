//! `env list` and `env diff`.

mod diff;
mod facts;
mod hardware;

use serde_json::json;

pub use diff::diff;

use crate::config::Lab;
use crate::error::Error;
use crate::inventory::Written;
use crate::plan::missing;
use crate::reporter::Reporter;
use crate::store::{owners, runs};

pub fn list(lab: &Lab, reporter: &Reporter<'_>) {
    let (all_runs, names) = (runs::all(lab), lab.names());
    let warn = |error: Error| error.problems.into_iter().for_each(|problem| reporter.warn(problem));
    let claims = owners::read(lab).map_err(warn).unwrap_or_default();
    missing::orphans(&claims, &names).into_iter().for_each(|orphan| reporter.warn(orphan));
    let row = |name: &crate::names::EnvName| {
        let last = all_runs.iter().find(|run| run.env == **name && ["up", "destroy"].contains(&run.command.as_str()));
        let last = last.map(|run| format!("{} {}", run.command, run.result().as_str().unwrap_or_default()));
        let env = lab.environment(name).map_err(warn).ok();
        let env = env.as_ref();
        json!({
            "name": **name,
            "platform": env.map(|env| format!("{:?}", env.platform.kind).to_lowercase()),
            "protected": env.map(|env| env.protected || owners::protects(&claims, name)),
            "stacks": env.map(|env| env.stacks.iter().map(|stack| &stack.name).collect::<Vec<_>>()),
            "hosts": env.filter(|env| env.generate).and_then(|env| Written::read(env).ok()).map(|written| written.fleet.len()),
            "zone": env.and_then(|env| env.dns.as_ref()).map(|dns| &dns.zone),
            "last_run": last,
        })
    };
    let columns = ["name", "platform", "protected", "stacks", "hosts", "zone", "last_run"];
    reporter.table("environments", &columns, names.iter().map(row).collect());
}
