//! Has the platform judge the machines that a plan changes.

use std::collections::BTreeSet;

use crate::config::PlatformKind;
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::machine::proxmox::fit;
use crate::machine::{Login, Needs};
use crate::names;
use crate::plan::Step;
use crate::stacks::Stacks;

/// The provider prefers it to a password.
const PROVIDERS_TOKEN: &str = "PROXMOX_VE_API_TOKEN";

#[derive(Default)]
pub struct Fit {
    pub obstacles: Vec<Problem>,
    pub notes: Vec<Problem>,
}

impl Fit {
    pub fn of(findings: impl IntoIterator<Item = (Verdict, Problem)>) -> Self {
        let mut fit = Self::default();
        for (verdict, problem) in findings {
            match verdict {
                Verdict::Ok => {}
                Verdict::Failed => fit.obstacles.push(problem),
                _ => fit.notes.push(problem),
            }
        }
        fit
    }
}

/// For stacks that have been planned. `steps` come before the applies.
pub async fn check(stacks: &Stacks<'_>, steps: &[Step]) -> Result<Fit> {
    let (session, mut needs) = (stacks.session, Needs::default());
    stacks.changes().for_each(|(_, changes)| needs.extend(changes.needs.of_changes()));
    needs.snapshotted = snapshotted(steps);
    let mut findings = match session.env.platform.kind {
        PlatformKind::Proxmox if !needs.machines.is_empty() || needs.jobs.iter().any(|job| job.changes()) => {
            match async { session.platform().await?.judge(&needs).await }.await {
                Ok(findings) => findings,
                Err(error) => fit::unasked(&needs, &error.unless_interrupted()?.problems),
            }
        }
        _ if needs.machines.is_empty() => Vec::new(),
        _ => {
            let unchecked = problem("ids, templates, nodes, storage and bridges were not checked");
            vec![(Verdict::Skipped, unchecked.hint("set platform.kind to proxmox, so that baobab can ask"))]
        }
    };
    let asks_root = needs.machines.iter().any(|need| !need.reserved.is_empty());
    if asks_root && session.secrets.get(&session.env, &session.runner, PROVIDERS_TOKEN).await?.is_some() {
        needs.assume_login(Login::Token);
    }
    findings.extend(fit::reserved_for_root(&needs));
    if !needs.unread.is_empty() {
        let unread = problem("ids, templates, nodes, storage and bridges were not checked for machines of this kind");
        findings.push((Verdict::Skipped, unread.at(names::list(&needs.unread))));
    }
    Ok(Fit::of(findings.into_iter().map(|(verdict, problem)| (verdict, needs.without_sensitive(problem)))))
}

fn snapshotted(steps: &[Step]) -> BTreeSet<String> {
    let snapshots = steps.iter().filter_map(|step| if let Step::Snapshot(take) = step { Some(take) } else { None });
    snapshots.flat_map(|take| take.guests.values()).map(|guest| guest.id.clone()).collect()
}
