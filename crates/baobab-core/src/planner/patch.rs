//! The plan of `patch`: what each host would get, and in what order they go.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};

use super::{evidence, snapshots};
use crate::apt::Pending;
use crate::configure::packages::Packages;
use crate::configure::rolling;
use crate::desired::{Desired, pattern};
use crate::error::{Error, Result, problem};
use crate::event::{self, Problem, Reboot, State};
use crate::names::{self, count};
use crate::plan::outages::{self, Downtime};
use crate::plan::patches::{Patch, Patches};
use crate::plan::{Plan, Purpose, Step, guards};
use crate::request::{Options, Scope};
use crate::session::{Remote, Session};
use crate::stacks::Stacks;

const AT_ONCE: usize = 16;

/// The plan, and why it lacks the hosts that could not be asked.
pub async fn plan(stacks: &Stacks<'_>, options: &Options) -> Result<(Plan, Vec<Problem>)> {
    let session = stacks.session;
    let mut evidence = evidence::of(stacks, &Scope::default())?;
    guards::check(&Purpose::Patch, &evidence, &[])?;
    let (desired, hosts) = pattern::hosts(session, options.limit.as_deref()).await?;
    let (hosts, local): (BTreeSet<_>, BTreeSet<_>) =
        hosts.into_iter().partition(|host| desired.survey.hosts[host].connection.is_ssh());
    let Found { pending, without_apt, problems } = ask(session, &desired, &hosts).await?;
    if !problems.is_empty() {
        pattern::note_what_was_shut(&desired, session);
    }
    let mut notes = Vec::new();
    for (hosts, why) in [(local, "they are reached by a local connection"), (without_apt, "they have no apt")] {
        notes.extend((!hosts.is_empty()).then(|| problem(format!("passed over, since {why}: {}", names::list(hosts)))));
    }

    let may_reboot = |found: &Pending| !options.no_reboot && !found.is_hypervisor;
    let was_cut = |host: &String| session.journal().patches.contains_key(host);
    let has_work = |(host, found): &(&String, &Pending)| {
        !found.packages.is_empty() || found.is_unfinished || (found.needs_reboot && may_reboot(found)) || was_cut(host)
    };
    let due: BTreeSet<String> = pending.iter().filter(has_work).map(|(host, _)| host.clone()).collect();
    let groups = rolling::standing(session, &desired, &due).await?;
    let mut order = outages::order(due.clone(), &groups);
    order.sort_by_key(|host| !was_cut(host));

    // A host whose patch was cut keeps the snapshot from before that.
    let lacks_snapshot = |host: &&String| session.journal().patches.get(*host).is_none_or(|cut| cut.snapshot.is_none());
    let wanted: BTreeSet<String> = due.iter().filter(|_| options.snapshot).filter(lacks_snapshot).cloned().collect();
    let mut snapshots = snapshots::before_patch(session, &desired, &wanted, &mut evidence).await?;
    let patch = |host: &String| Patch {
        host: host.clone(),
        packages: pending[host].packages.clone(),
        may_reboot: may_reboot(&pending[host]),
        snapshot: snapshots.remove(host),
    };
    let patches = Patches { hosts: order.iter().map(patch).collect() };

    let idle = pending.keys().filter(|host| !due.contains(*host));
    let line = |host: &String| shown(host, &pending[host], may_reboot(&pending[host]), was_cut(host));
    let lines = order.iter().chain(idle).map(line).collect();
    if order.len() > 1 {
        notes.push(problem("one host at a time, in this order, and the next only once it is healthy again"));
    }
    for host in pending.iter().filter(|(_, found)| found.is_hypervisor).map(|(host, _)| host) {
        notes.push(problem(format!("{host} is a Proxmox node, so it is not rebooted: its guests would go down")));
    }
    let downtime = Downtime { in_turn: order, ..Downtime::default() };
    evidence.outages = groups.iter().filter_map(|group| group.outage(&downtime)).collect();
    evidence.allows_outage = options.allow_outage;
    let steps = if due.is_empty() { Vec::new() } else { vec![Step::Patch(patches)] };
    let shown = event::Plan { patches: Some(lines), notes, ..event::Plan::default() };
    Ok((Plan::new(Purpose::Patch, evidence, steps).showing(shown), problems))
}

fn shown(host: &str, found: &Pending, may_reboot: bool, was_cut: bool) -> event::Patch {
    let reboot = match (found.needs_reboot, may_reboot) {
        (true, true) => Reboot::Due,
        (true, false) => Reboot::Withheld,
        (false, true) if !found.packages.is_empty() || found.is_unfinished => Reboot::IfNeeded,
        (false, _) => Reboot::No,
    };
    let (packages, kept_back) = (found.packages.clone(), found.kept_back.clone());
    event::Patch { host: host.into(), packages, kept_back, unfinished: found.is_unfinished || was_cut, reboot }
}

#[derive(Default)]
struct Found {
    pending: BTreeMap<String, Pending>,
    without_apt: BTreeSet<String>,
    problems: Vec<Problem>,
}

async fn ask(session: &Session<'_>, desired: &Desired, hosts: &BTreeSet<String>) -> Result<Found> {
    let (ssh, step) = (desired.ssh(session)?, session.reporter.step("packages")?);
    let remote = Remote { session, ssh: &ssh, survey: &desired.survey };
    let one = async |host: &String| {
        let answer = Packages { remote, host, step: &step }.pending().await;
        match &answer {
            Ok(Some(found)) => step.host(host, State::Done, count(found.packages.len(), "package")),
            Ok(None) => step.host(host, State::Skipped, "it has no apt"),
            Err(error) => step.host(host, State::Failed, error.to_string()),
        }
        answer
    };
    let answers: Vec<_> = stream::iter(hosts).map(one).buffered(AT_ONCE).collect().await;
    ssh.close().await;
    let mut found = Found::default();
    for (host, answer) in hosts.iter().zip(answers) {
        match answer {
            Ok(Some(pending)) => drop(found.pending.insert(host.clone(), pending)),
            Ok(None) => drop(found.without_apt.insert(host.clone())),
            Err(error) => found.problems.extend(Error::unless_interrupted(error)?.problems),
        }
    }
    step.finish(found.problems.is_empty(), count(hosts.len(), "host"));
    Ok(found)
}
