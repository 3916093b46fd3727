//! Whether what a plan would run has been rehearsed.

use crate::ansible::{inputs, requirements};
use crate::config::Environment;
use crate::desired::Desired;
use crate::error::{Result, problem};
use crate::event::{Plan, Problem, Rehearsal};
use crate::fleet::Fleet;
use crate::inventory::{self, Shared};
use crate::store::rehearsals;
use crate::{files, names};

/// A digest of all that decides what the playbooks do. `fleet` is as Terraform has it, before a rehearsal fills it in.
pub fn inputs(env: &Environment, desired: &Desired, fleet: &Fleet) -> String {
    let survey = &desired.survey;
    let hosts = (inventory::render(fleet, &Shared::default()), &desired.printed.text);
    let tracked = inputs::all_files(env, survey).digest(&env.lab.root);
    files::digest_of(&(hosts, tracked, survey.files(env), requirements::identity(env, survey)))
}

/// For a protected environment.
pub fn add(env: &Environment, desired: &Desired, plan: &mut Plan) -> Result<()> {
    if env.protected {
        let found = rehearsals::of(&env.lab, &env.name, &inputs(env, desired, &desired.hosts.fleet))?;
        plan.notes.push(note(&env.name, &found));
        plan.rehearsals = Some(found);
    }
    Ok(())
}

fn note(env: &str, found: &[Rehearsal]) -> Problem {
    let verdict = match found.iter().all(|one| one.passed) {
        _ if found.is_empty() => {
            let untried = problem("these inputs have not been rehearsed on this machine");
            return untried.hint(format!("`baobab rehearse {env}` tries them on copies of the hosts"));
        }
        false => "FAILED",
        true if found.iter().all(|one| one.limit.is_some()) => "passed, but only on some hosts",
        true => "passed",
    };
    problem(format!("these inputs were rehearsed, and {verdict}")).with(found.iter().flat_map(lines))
}

fn lines(one: &Rehearsal) -> Vec<String> {
    let age = one.at.parse().map(|at| format!(" {} ago", names::age(at))).unwrap_or_default();
    let start = match &one.from {
        Some(commit) => format!("as {commit} left them"),
        None if one.cached => "from cached images".into(),
        None => "made afresh".into(),
    };
    let (result, hosts) = (if one.passed { "passed" } else { "failed" }, names::list(&one.hosts));
    let first = format!("run {} {result}{age} on {hosts}, {start}", one.run);
    [first].into_iter().chain(one.not_rehearsed.iter().map(|what| format!("  not rehearsed: {what}"))).collect()
}
