//! `drift`: whether reality matches the repository, in four layers. What can't be told is never clean.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use crate::config::PlatformKind;
use crate::error::{Result, problem};
use crate::event::{Action, Change, Problem, Verdict};
use crate::fleet::Fleet;
use crate::inventory::Written;
use crate::names::{self, count};
use crate::pipeline::{self, Picture, Proposal, Stacks};
use crate::platform;
use crate::session::Session;

type Findings = Vec<(Verdict, Problem)>;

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

    let planned = async {
        let mut stacks = Stacks::open(session, false).await?;
        let proposal = Proposal::make(&mut stacks).await?;
        let machines =
            stacks.plans().flat_map(|(_, plan)| &plan.resources).filter(|resource| resource.action != Action::Create);
        let machines =
            machines.filter_map(|resource| Some((resource.address.clone(), resource.machine.as_ref()?.vm_id.clone())));
        Result::Ok((proposal, machines.collect::<Vec<_>>()))
    };
    // Without Terraform's word, the other layers can still be held against the generated files.
    let (proposal, machines) = match planned.await {
        Ok((proposal, machines)) => {
            report("terraform", Ok(terraform(&proposal)))?;
            (proposal, machines)
        }
        Err(error) => {
            report("terraform", Err(error))?;
            (Proposal::idle(session, Picture::as_written(session, None).await?), Vec::new())
        }
    };
    report("ansible", pipeline::preview(session, &proposal).await.map(ansible))?;
    report("dns", Ok(dns(session, &proposal).await))?;
    report("platform", strays(session, &proposal.picture, &machines).await)?;

    let doubt =
        if unknown.is_empty() { String::new() } else { format!("; could not tell all of {}", names::list(&unknown)) };
    if !drifted.is_empty() {
        reporter.finding(
            "verdict",
            Verdict::Drift,
            problem(format!("{} has drifted in {}{doubt}", env.name, names::list(&drifted))),
        );
        reporter.pending();
        if drifted.iter().any(|area| *area != "platform") {
            reporter.next(format!("baobab up {}", env.name));
        }
    } else if !unknown.is_empty() {
        return Err(problem(format!("can't tell whether {} has drifted in {}", env.name, names::list(&unknown))).into());
    } else {
        reporter.finding("verdict", Verdict::Ok, problem(format!("{} matches the repository", env.name)));
    }
    Ok(())
}

fn terraform(proposal: &Proposal) -> Findings {
    let plan = &proposal.plan;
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

async fn dns(session: &Session<'_>, proposal: &Proposal) -> Findings {
    let picture = &proposal.picture;
    if !session.env.dns.as_ref().is_some_and(|dns| dns.verify) {
        return vec![(Verdict::Skipped, problem("no server is asked, since there is no dns key or dns.verify is off"))];
    }
    let ask = async |server: &crate::dns::Member| match pipeline::differences(picture, server).await {
        Ok(found) if found.is_empty() => (Verdict::Ok, problem(format!("{} serves what the zones say", server.name))),
        Ok(found) => (
            Verdict::Drift,
            problem(format!("{} gives {}", server.name, count(found.len(), "wrong answer")))
                .with(found.into_iter().take(20)),
        ),
        Err(silent) => (Verdict::Unknown, silent),
    };
    join_all(picture.zones.servers.iter().filter(|server| !proposal.fresh.contains(&server.name)).map(ask)).await
}

/// `machines` are the addresses and ids of this environment's, some of which may be no host's.
async fn strays(session: &Session<'_>, picture: &Picture, machines: &[(String, Option<String>)]) -> Result<Findings> {
    let env = &session.env;
    if env.platform.kind == PlatformKind::None {
        return Ok(vec![(
            Verdict::Skipped,
            problem("there is no platform to ask for stray guests").hint("set platform.kind"),
        )]);
    }
    let (platform, own) = (platform::require(session).await?, picture.machines(env));
    let guests = platform.guests(&own).await?;
    let others: Vec<Fleet> =
        env.lab.others(env).iter().filter_map(|other| Some(Written::read(other).ok()?.fleet)).collect();
    let hosts = [&own, &picture.written.fleet].into_iter().chain(&others).flatten();
    let claimed = hosts.filter_map(|(name, host)| Some(&platform.guest_of(name, host, &guests)?.id));
    let claimed: BTreeSet<&String> = claimed.chain(machines.iter().filter_map(|(_, id)| id.as_ref())).collect();
    let is_ignored = |text: &String| env.platform.ignore.is_match(text);
    let strays = guests.iter().filter(|guest| {
        !guest.template && !claimed.contains(&guest.id) && !is_ignored(&guest.id) && !is_ignored(&guest.name)
    });
    let finding = |guest: &platform::Guest| {
        let id = if guest.id == guest.name { String::new() } else { format!(" ({} on {})", guest.id, guest.node) };
        let stray = problem(format!("no environment manages {}{id}", guest.name));
        let adoption = platform.adoption(guest, machines.first().map(|(address, _)| address.as_str()));
        (Verdict::Drift, stray.with(adoption).hint(format!("or add {} to platform.ignore", guest.id)))
    };
    let mut found: Findings = strays.map(finding).collect();
    found.extend(found.is_empty().then(|| (Verdict::Ok, problem("no guest is a stray"))));
    Ok(found)
}
