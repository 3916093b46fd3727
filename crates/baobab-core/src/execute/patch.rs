//! Upgrading hosts' packages, one host at a time.
//!
//! A host is written down as being patched until it is healthy again, so that a later `patch` comes back to it
//! before any other, though it may have nothing left to upgrade.

use std::time::{Duration, Instant};

use super::guests;
use crate::apt::{self, Script};
use crate::config::PlatformKind;
use crate::configure;
use crate::configure::packages::Packages;
use crate::configure::rolling::Rolling;
use crate::desired::{Asking, Desired};
use crate::error::{Kind, Result, problem};
use crate::event::State;
use crate::names::{self, count};
use crate::plan::Permit;
use crate::plan::patches::{Patch, Patches};
use crate::session::{Remote, Session};

pub async fn all(session: &Session<'_>, permit: &Permit<'_, Patches>, allows_outage: bool) -> Result<()> {
    let desired = Desired::as_written(session, Asking::default()).await?;
    let hosts: Vec<String> = permit.hosts.iter().map(|patch| patch.host.clone()).collect();
    let cut = hosts.iter().filter(|host| session.journal().patches.contains_key(*host));
    let mut rolling = Rolling::new(session, allows_outage).mending(cut.cloned().collect());
    let work = async |host: &str| turn(session, &desired, &permit.of(host)).await;
    let rolled = rolling.roll(&hosts, work, |host| session.record(|journal| drop(journal.patches.remove(host)))).await;

    let env = &session.env.name;
    if rolled.is_err() {
        for (host, snapshot) in
            hosts.iter().filter_map(|host| Some((host, session.journal().patches.get(host)?.snapshot.clone()?)))
        {
            session.reporter.next(format!("baobab rollback {env} {snapshot} --host {}", names::word(host)));
        }
    }
    rolled
}

async fn turn(session: &Session<'_>, desired: &Desired, patch: &Permit<'_, Patch>) -> Result<()> {
    let host = &patch.host;
    if let Some(snapshot) = patch.snapshot() {
        guests::snapshot(session, &snapshot).await?;
    }
    session.record(|journal| {
        let record = journal.patches.entry(host.clone()).or_default();
        record.snapshot = patch.snapshot.as_ref().map(|snapshot| snapshot.name.clone()).or(record.snapshot.take());
    })?;
    let (ssh, step) = (desired.ssh(session)?, session.reporter.step(format!("patch {host}"))?);
    let packages = Packages { remote: Remote { session, ssh: &ssh, survey: &desired.survey }, host, step: &step };
    let upgraded = upgrade(session, &packages, patch).await;
    let rebooted = match upgraded {
        Ok((_, true)) if patch.may_reboot => reboot(session, desired, &packages).await,
        _ => Ok(()),
    };
    ssh.close().await;
    if upgraded.as_ref().is_err_and(|error| error.kind == Kind::Interrupted) {
        let goes_on = problem(format!("an upgrade that has begun on {host} goes on by itself"));
        session.reporter.note(goes_on.hint(format!("`baobab patch {}` picks it up", session.env.name)));
    }
    let ((number, needs_reboot), ()) = (upgraded?, rebooted?);
    if needs_reboot && !patch.may_reboot {
        session.reporter.warn(problem(format!("{host} needs a reboot, and was not given one")));
    }
    let done = count(number, "package") + if needs_reboot && patch.may_reboot { ", rebooted" } else { "" };
    step.host(host, State::Done, &done);
    step.done(done);
    Ok(())
}

/// Gives how many packages changed, and whether the host needs a reboot.
async fn upgrade(session: &Session<'_>, packages: &Packages<'_>, patch: &Permit<'_, Patch>) -> Result<(usize, bool)> {
    let (host, reporter) = (&patch.host, session.reporter);
    let mut log = packages.see_through(Script::Mend(packages.patience()), "waiting for dpkg").await?;
    let found = packages.look().await?;
    let beyond = patch.beyond(&found.packages);
    if !beyond.is_empty() {
        let grown = problem(format!("{host} would get more than was shown: {}", names::list(beyond)));
        return Err(grown.hint("its package lists have changed since; run this again").into());
    }
    if found.packages.is_empty() && !found.is_unfinished {
        return Ok((0, found.needs_reboot));
    }
    let (number, upgraded) =
        (found.packages.len(), packages.see_through(Script::Upgrade(packages.patience()), "the upgrade").await);
    let verb = if upgraded.is_ok() { "upgraded" } else { "began to upgrade" };
    reporter.changed(format!("{verb} {} on {host}", count(number, "package")));
    log += &upgraded?;
    for file in apt::kept_files(&log) {
        let kept = problem(format!("{host} keeps its own {file}, though the package has a new one"));
        reporter.warn(kept.hint(format!("compare it with {file}.dpkg-dist")));
    }
    Ok((number, packages.look().await?.needs_reboot))
}

async fn reboot(session: &Session<'_>, desired: &Desired, packages: &Packages<'_>) -> Result<()> {
    let (host, began) = (packages.host, Instant::now());
    let stays_up =
        || problem(format!("{host} was told to reboot, and has not")).hint(format!("see {} there", apt::LOG));
    session.record(|journal| journal.host(host).booting = true)?;
    packages.run(Script::Reboot, "rebooting").await?;
    session.reporter.changed(format!("rebooted {host}"));
    packages.remote.ssh.close().await;
    while packages.has_rebooted().await? == Some(false) || !start_if_stopped(session, desired, host).await? {
        if began.elapsed() >= packages.patience() {
            return Err(stays_up().into());
        }
        session.runner.pause(Duration::from_millis(500)).await?;
    }
    configure::await_hosts(session, desired, &[host.to_string()].into()).await?;
    if packages.has_rebooted().await? == Some(false) { Err(stays_up().into()) } else { Ok(()) }
}

/// A sandbox host's reboot only ends its container. Gives whether the host is on its way up.
async fn start_if_stopped(session: &Session<'_>, desired: &Desired, host: &str) -> Result<bool> {
    let (PlatformKind::Sandbox, Some(entry)) = (session.env.platform.kind, desired.hosts.fleet.get(host)) else {
        return Ok(true);
    };
    let platform = session.platform().await?;
    match platform.guests_of(host, entry, &platform.guests().await?)[..] {
        [guest] if guest.power == "stopped" => platform.start(guest).await.map(|()| true),
        [_] => Ok(false),
        _ => Ok(true),
    }
}
