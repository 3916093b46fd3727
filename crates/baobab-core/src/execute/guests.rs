//! The steps that go through the platform. After a partial failure each host's standing is named.

use std::collections::{BTreeMap, BTreeSet};

use crate::configure;
use crate::desired::{Asking, Desired};
use crate::error::{Error, Kind, Result, gather, problem};
use crate::event::State;
use crate::names::{self, count};
use crate::plan::{DeleteSnapshot, Guest, Permit, Rollback, TakeSnapshot};
use crate::reporter::Reporter;
use crate::session::Session;
use crate::store::journal::KeyTrust;

/// How many of a host's automatic snapshots stay.
const KEPT: usize = 3;
pub const NO_GUARD: &str = "a snapshot dies with its VM, so it is no guard against a replacement, and no backup";

pub async fn start(session: &Session<'_>, stopped: &Permit<'_, BTreeMap<String, Guest>>) -> Result<()> {
    let (step, platform) = (session.reporter.step("start")?, session.platform().await?);
    session.record(|journal| stopped.keys().for_each(|host| journal.host(host).restarted()))?;
    for (host, guest) in stopped.iter() {
        platform.start(guest).await?;
        session.reporter.changed(format!("started {host}"));
        step.host(host, State::Done, "started");
    }
    step.done(names::list(stopped.keys()));
    Ok(())
}

/// Gives the command that rolls back to it.
pub async fn snapshot(session: &Session<'_>, permit: &Permit<'_, TakeSnapshot>) -> Result<String> {
    let (platform, reporter) = (session.platform().await?, session.reporter);
    reporter.note(problem(NO_GUARD));
    let take = async |host: &str| platform.snapshot(permit, host).await;
    each(reporter, &permit.guests, "snapshot", &format!("took the snapshot {}", permit.name), take).await.1?;
    for host in permit.guests.keys().filter(|_| permit.automatic) {
        if let Err(error) = platform.prune(permit, host, KEPT).await {
            reporter.warn(problem("old snapshots could not be pruned").at(error.unless_interrupted()?.words()));
        }
    }
    Ok(format!("baobab rollback {} {}", session.env.name, permit.name))
}

pub async fn delete_snapshot(session: &Session<'_>, permit: &Permit<'_, DeleteSnapshot>) -> Result<()> {
    let platform = session.platform().await?;
    let delete = async |host: &str| platform.delete_snapshot(permit, host).await;
    each(session.reporter, &permit.guests, "delete", &format!("deleted the snapshot {}", permit.name), delete).await.1
}

pub async fn roll_back(session: &Session<'_>, permit: &Permit<'_, Rollback>) -> Result<()> {
    let platform = session.platform().await?;
    let roll = async |host: &str| {
        // The snapshot may be from before the host's keys were last renewed.
        session.record(|journal| {
            journal.host(host).restarted();
            journal.host(host).key = KeyTrust::Open;
        })?;
        platform.rollback(permit, host).await?;
        session.record(|journal| drop(journal.patches.remove(host)))
    };
    let done = format!("rolled back to {}", permit.name);
    let (done, rolled) = each(session.reporter, &permit.guests, "rollback", &done, roll).await;
    let wait = async {
        let desired = Desired::as_written(session, Asking::default()).await?;
        configure::await_health(session, &desired, &(&done - &permit.stay_off), &BTreeSet::new()).await
    };
    gather([rolled, wait.await]).map(drop)
}

/// Does one thing to each guest in turn, and goes on after a failure. Gives those that it was done to.
async fn each(
    reporter: &Reporter<'_>,
    guests: &BTreeMap<String, Guest>,
    step: &str,
    done: &str,
    act: impl AsyncFn(&str) -> Result<()>,
) -> (BTreeSet<String>, Result<()>) {
    let step = match reporter.step(step) {
        Ok(step) => step,
        Err(error) => return (BTreeSet::new(), Err(error)),
    };
    let (mut good, mut standings, mut problems) = (BTreeSet::new(), Vec::new(), Vec::new());
    for host in guests.keys() {
        if reporter.interrupt.check().is_err() {
            standings.push(format!("{host}: not tried, so as it was"));
            continue;
        }
        step.host(host, State::Working, "");
        match act(host).await {
            Ok(()) => {
                step.host(host, State::Done, done);
                standings.push(format!("{host}: {done}"));
                good.insert(host.clone());
            }
            Err(error) => {
                step.host(host, State::Failed, error.to_string());
                standings.push(format!("{host}: FAILED; see on the platform how far it got"));
                problems.extend(error.problems.into_iter().map(|problem| problem.at(format!("for {host}"))));
            }
        }
    }
    if !good.is_empty() {
        reporter.changed(format!("{done}: {}", names::list(&good)));
    }
    let is_whole = good.len() == guests.len();
    step.finish(is_whole, count(good.len(), "host"));
    problems.push(problem(format!("only {} of {} done", good.len(), count(guests.len(), "host"))).with(standings));
    (good, if is_whole { Ok(()) } else { Err(Error { kind: Kind::Failed, problems }) })
}
