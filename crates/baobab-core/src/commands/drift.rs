//! `drift`: whether reality matches the repository, in six layers. What can't be told is never clean.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use crate::config::{PlatformKind, Test};
use crate::configure::preview::{Outlook, preview};
use crate::configure::{Circumstances, HostSelection, health, verify};
use crate::desired::{Asking, Desired};
use crate::error::{Result, problem};
use crate::event::{self, Action, Change, Problem, Verdict};
use crate::machine::backup_report::Reader;
use crate::names::{self, count};
use crate::plan::consent::Given;
use crate::plan::{Guest, Purpose};
use crate::planner::{self, Opening, Planner, backup_report};
use crate::request::Scope;
use crate::session::Session;
use crate::terraform::GuestMap;

type Findings = Vec<(Verdict, Problem)>;

const MENDED_BY_UP: [&str; 4] = ["terraform", "ansible", "dns", "health"];

/// What reality is held against.
struct Expected {
    desired: Desired,
    outlook: Outlook,
    /// The addresses and ids of this environment's machines, some of which may be no host's.
    machines: Vec<(String, Option<String>)>,
}

impl Expected {
    async fn planned(session: &Session<'_>) -> Result<(Self, event::Plan)> {
        let scope = Scope::default();
        let mut run = planner::open(session, &Purpose::Up, Opening::Plan, &scope, Given::default()).await?;
        let mut planner = Planner::new(&scope);
        let shown = planner.round(&mut run).await?.shown().cloned().unwrap_or_default();
        let resources = run.stacks.changes().flat_map(|(_, changes)| &changes.resources);
        let machines =
            resources.filter_map(|resource| Some((resource.address.clone(), resource.old.as_ref()?.vm_id.clone())));
        let (machines, desired) = (machines.collect(), run.desired.expect("a round draws the lab"));
        Ok((Self { desired, outlook: planner.into_outlook(), machines }, shown))
    }

    async fn as_written(session: &Session<'_>) -> Result<Self> {
        let desired = Desired::as_written(session, Asking::default()).await?;
        let (scope, given) = (Scope::default(), Circumstances::default());
        let selection = HostSelection::new(&session.env, &session.journal(), &desired, &scope, &given);
        Ok(Self { desired, outlook: Outlook { selection, ..Outlook::default() }, machines: Vec::new() })
    }
}

pub async fn drift(session: &Session<'_>) -> Result<()> {
    let (env, reporter) = (&session.env, session.reporter);
    let (mut drifted, mut unknown) = (BTreeSet::new(), BTreeSet::new());
    let mut report = |area: &'static str, found: Result<Findings>| {
        let doubts = |error: crate::error::Error| {
            error.problems.into_iter().map(|problem| (Verdict::Unknown, problem)).collect()
        };
        for (verdict, problem) in found.or_else(|error| error.unless_interrupted().map(doubts))? {
            drifted.extend((verdict == Verdict::Drift).then_some(area));
            unknown.extend((verdict == Verdict::Unknown).then_some(area));
            reporter.finding(area, verdict, problem);
        }
        Result::Ok(())
    };

    // Without Terraform's word, the other layers can still be held against the generated files.
    let expected = match Expected::planned(session).await {
        Ok((expected, plan)) => {
            report("terraform", Ok(terraform(&plan)))?;
            expected
        }
        Err(error) => {
            report("terraform", Err(error))?;
            Expected::as_written(session).await?
        }
    };
    report("ansible", preview(session, &expected.desired, &expected.outlook).await.map(ansible))?;
    report("dns", Ok(dns(session, &expected).await))?;
    report("health", checks(session, &expected).await)?;
    report("platform", strays(session, &expected).await)?;
    let reader = Reader::Drift { has_settings: backup_report::has_settings(env) };
    report("backups", backup_report::findings(session, reader).await)?;

    let doubt =
        if unknown.is_empty() { String::new() } else { format!("; could not tell all of {}", names::list(&unknown)) };
    if !drifted.is_empty() {
        reporter.finding(
            "verdict",
            Verdict::Drift,
            problem(format!("{} has drifted in {}{doubt}", env.name, names::list(&drifted))),
        );
        reporter.pending();
        if drifted.iter().any(|area| MENDED_BY_UP.contains(area)) {
            reporter.next(format!("baobab up {}", env.name));
        }
    } else if !unknown.is_empty() {
        return Err(problem(format!("can't tell whether {} has drifted in {}", env.name, names::list(&unknown))).into());
    } else {
        reporter.finding("verdict", Verdict::Ok, problem(format!("{} matches the repository", env.name)));
    }
    Ok(())
}

fn terraform(plan: &event::Plan) -> Findings {
    let line = |change: &Change| {
        let what = match change.action {
            Action::Start => return format!("{} {}", change.name, change.detail),
            Action::Create => "would be created",
            Action::Delete => "would be deleted",
            Action::Replace => "would be replaced",
            Action::Unknown => "is not known yet",
            _ => "would be changed",
        };
        let details = std::iter::once(&change.detail).chain(&change.effects).filter(|detail| !detail.is_empty());
        [format!("{} {what}", change.name), names::list(details)].join(": ").trim_end_matches(": ").to_string()
    };
    let mut found: Findings =
        plan.vms.iter().chain(&plan.resources).map(|change| (Verdict::Drift, problem(line(change)))).collect();
    for (what, changes) in [("inventory", &plan.inventory), ("zone files", &plan.dns)] {
        found.extend((!changes.is_empty()).then(|| {
            (
                Verdict::Drift,
                problem(format!("the generated {what} would change")).with(changes.iter().take(10).map(line)),
            )
        }));
    }
    found.extend(found.is_empty().then(|| (Verdict::Ok, problem("the plan has no changes"))));
    found
}

/// A host that was never bootstrapped is skipped by a preview, but it is not as the repository has it.
fn ansible(found: Findings) -> Findings {
    found
        .into_iter()
        .map(|(verdict, problem)| (if verdict == Verdict::Skipped { Verdict::Drift } else { verdict }, problem))
        .collect()
}

async fn dns(session: &Session<'_>, Expected { desired, outlook, .. }: &Expected) -> Findings {
    if !session.env.dns.as_ref().is_some_and(|dns| dns.verify) {
        return vec![(Verdict::Skipped, problem("no server is asked, since there is no dns key or dns.verify is off"))];
    }
    let ask = async |server: &crate::dns::Member| match verify::differences(desired, server).await {
        Ok(found) if found.is_empty() => (Verdict::Ok, problem(format!("{} serves what the zones say", server.name))),
        Ok(found) => (
            Verdict::Drift,
            problem(format!("{} gives {}", server.name, count(found.len(), "wrong answer")))
                .with(found.into_iter().take(20)),
        ),
        Err(silent) => (Verdict::Unknown, silent),
    };
    join_all(desired.zones.servers.iter().filter(|server| !outlook.fresh.contains(&server.name)).map(ask)).await
}

/// The DNS servers' own check has its layer above.
async fn checks(session: &Session<'_>, Expected { desired, outlook, .. }: &Expected) -> Result<Findings> {
    let env = &session.env;
    if env.health.is_empty() {
        return Ok(vec![(Verdict::Skipped, problem("no host is asked, since the settings have no health key"))]);
    }
    let mut report = health::glance(session, desired, &(&health::subjects(env, desired) - &outlook.fresh)).await?;
    report.leave_out(&Test::Dns);
    Ok(report.findings(&env.name))
}

async fn strays(session: &Session<'_>, Expected { desired, machines, .. }: &Expected) -> Result<Findings> {
    let env = &session.env;
    if env.platform.kind == PlatformKind::None {
        return Ok(vec![(
            Verdict::Skipped,
            problem("there is no platform to ask for stray guests").hint("set platform.kind"),
        )]);
    }
    let (platform, own) = (session.platform().await?, desired.machines(env));
    let (guests, outage) = (platform.guests().await?, platform.outage().await?);
    let others: Vec<_> = session.others().readable.iter().filter_map(|other| session.written_of(other).ok()).collect();
    let hosts = [&own, &desired.written.fleet].into_iter().chain(others.iter().map(|written| &written.fleet)).flatten();
    let matches = hosts.map(|(name, host)| platform.guests_of(name, host, &guests));
    let claimed = matches.filter(|found| found.len() == 1).map(|found| &found[0].id);
    let claimed: BTreeSet<&String> = claimed.chain(machines.iter().filter_map(|(_, id)| id.as_ref())).collect();
    let elsewhere = planner::imports::held_by_others(session);
    let is_ignored = |text: &String| env.platform.ignore.is_match(text);
    let strays = guests.iter().filter(|guest| {
        platform.is_near(&own, guest)
            && !claimed.contains(&guest.id)
            && !elsewhere.contains_key(&guest.id)
            && !is_ignored(&guest.id)
            && !is_ignored(&guest.name)
    });
    let (faceless, strays): (Vec<&Guest>, Vec<&Guest>) = strays.partition(|guest| guest.is_faceless(&outage));
    let can_adopt = env.stacks.iter().any(|stack| GuestMap::of(env, stack).is_some());
    let finding = |guest: &Guest| {
        let id = if guest.id == guest.name { String::new() } else { format!(" ({} on {})", guest.id, guest.node) };
        let stray = problem(format!("no environment manages {}{id}", guest.name));
        let adoption = platform.adoption(guest, machines.first().map(|(address, _)| address.as_str()));
        let ignore = format!("or add {} to platform.ignore", guest.id);
        let hint = match can_adopt {
            true => format!("`baobab adopt {} {}` takes it over as it is; {ignore}", env.name, guest.id),
            false => ignore,
        };
        (Verdict::Drift, stray.with(adoption).hint(hint))
    };
    let mut found: Findings = strays.into_iter().map(finding).collect();
    if !faceless.is_empty() {
        let ids = names::list(faceless.iter().map(|guest| &guest.id));
        let untold = problem(format!("can't tell whether there is a stray among {ids}"));
        found.push((Verdict::Unknown, untold.at("Proxmox shows nothing of them while their node is down")));
    }
    found.extend(found.is_empty().then(|| (Verdict::Ok, problem("no guest is a stray"))));
    Ok(found)
}
