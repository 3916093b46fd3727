//! Snapshots and rollback, through the platform. After a partial failure each host's standing is named.

use std::collections::BTreeSet;

use serde_json::json;

use super::crew::{Before, Crew};
use super::{Picture, Proposal, consent};
use crate::config::Stage;
use crate::error::{Error, Kind, Result, fail_on, problem};
use crate::event::{Loss, State};
use crate::fleet::Fleet;
use crate::inventory::Written;
use crate::names::{self, count};
use crate::platform::{self, Guest, Platform};
use crate::session::Session;
use crate::store::journal::KeyTrust;

/// Snapshots of `up --snapshot`, the only ones that are ever pruned.
const AUTOMATIC: &str = "baobab-auto-";
const KEPT: usize = 3;
const NO_GUARD: &str = "a snapshot dies with its VM, so it is no guard against a replacement, and no backup";

struct Targets<'a> {
    session: &'a Session<'a>,
    platform: Box<dyn Platform + 'a>,
    guests: Vec<(String, Guest)>,
}

fn stamp() -> String {
    jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string()
}

impl<'a> Targets<'a> {
    /// The named hosts, or all that are managed.
    async fn find(session: &'a Session<'a>, hosts: &[String]) -> Result<Self> {
        let env = &session.env;
        let fleet = if env.generate {
            Written::read(env)?.fleet
        } else {
            Picture::as_written(session, None).await?.machines(env)
        };
        let unknown = hosts.iter().filter(|host| !fleet.contains_key(host.as_str()));
        let hint = |host: &str| names::suggestion(host, fleet.keys().map(|name| &**name));
        fail_on(unknown.map(|host| problem(format!("{} has no host {host}", env.name)).hint(hint(host))).collect())?;
        let targets = Self::among(session, &fleet, hosts).await?;
        match targets.guests.is_empty() {
            true => Err(problem(format!("{} has no machines", env.name))
                .hint(format!("`baobab up {}` makes them", env.name))
                .into()),
            false => Ok(targets),
        }
    }

    async fn among(session: &'a Session<'a>, fleet: &Fleet, hosts: &[String]) -> Result<Self> {
        let platform = platform::require(session).await?;
        let (all, mut guests, mut missing) = (platform.guests(fleet).await?, Vec::new(), Vec::new());
        for (name, host) in fleet {
            let is_named = hosts.iter().any(|wanted| wanted == &**name);
            match platform.guest_of(name, host, &all) {
                _ if !(is_named || (hosts.is_empty() && host.managed)) => {}
                Some(guest) => guests.push((name.to_string(), guest.clone())),
                None if session.env.generate => missing.push(name),
                None => {}
            }
        }
        if !missing.is_empty() {
            let hint = "check that the token can see them, or name the other hosts with --host";
            return Err(problem(format!("the platform has no machine for {}", names::list(missing))).hint(hint).into());
        }
        Ok(Self { session, platform, guests })
    }

    async fn having(&self, name: &str) -> Result<Vec<String>> {
        let mut hosts = Vec::new();
        for (host, guest) in &self.guests {
            hosts.extend(
                self.platform
                    .snapshots(guest)
                    .await?
                    .iter()
                    .any(|snapshot| snapshot.name == name)
                    .then(|| host.clone()),
            );
        }
        Ok(hosts)
    }

    /// Keeps the hosts that have the snapshot. Each of the `named` ones must.
    async fn narrow_to(&mut self, name: &str, named: &[String]) -> Result<()> {
        let having = self.having(name).await?;
        let lacking: Vec<&String> =
            self.guests.iter().map(|(host, _)| host).filter(|host| !having.contains(host)).collect();
        let without = problem(format!("there is no snapshot {name} of {}", names::list(&lacking)));
        if having.is_empty() || (!named.is_empty() && !lacking.is_empty()) {
            return Err(without
                .hint(format!("`baobab snapshot list {}` shows those that there are", self.session.env.name))
                .into());
        }
        if !lacking.is_empty() {
            self.session.reporter.note(without);
        }
        self.guests.retain(|(host, _)| having.contains(host));
        Ok(())
    }

    fn hosts(&self) -> String {
        names::list(self.guests.iter().map(|(host, _)| host))
    }

    /// Does one thing to each guest in turn, and goes on after a failure. Gives those that it was done to.
    async fn each(
        &self,
        step: &str,
        done: &str,
        act: impl AsyncFn(&str, &Guest) -> Result<()>,
    ) -> (BTreeSet<String>, Result<()>) {
        let reporter = self.session.reporter;
        let step = match reporter.step(step) {
            Ok(step) => step,
            Err(error) => return (BTreeSet::new(), Err(error)),
        };
        let (mut good, mut standings, mut problems) = (BTreeSet::new(), Vec::new(), Vec::new());
        for (host, guest) in &self.guests {
            if reporter.interrupt.check().is_err() {
                standings.push(format!("{host}: not tried, so as it was"));
                continue;
            }
            step.host(host, State::Working, "");
            match act(host, guest).await {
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
        let is_whole = good.len() == self.guests.len();
        step.finish(is_whole, count(good.len(), "host"));
        problems
            .push(problem(format!("only {} of {} done", good.len(), count(self.guests.len(), "host"))).with(standings));
        (good, if is_whole { Ok(()) } else { Err(Error { kind: Kind::Failed, problems }) })
    }

    async fn take(&self, name: &str) -> Result<()> {
        let having = self.having(name).await?;
        if !having.is_empty() {
            return Err(problem(format!("there is already a snapshot {name} of {}", names::list(having)))
                .hint("choose another name")
                .into());
        }
        self.session.reporter.note(problem(NO_GUARD));
        self.each("snapshot", &format!("took the snapshot {name}"), async |_, guest| {
            self.platform.snapshot(guest, name).await
        })
        .await
        .1
    }

    async fn prune(&self) -> Result<()> {
        for (_, guest) in &self.guests {
            let ours = self
                .platform
                .snapshots(guest)
                .await?
                .into_iter()
                .filter(|snapshot| snapshot.ours && snapshot.name.starts_with(AUTOMATIC));
            for old in ours.map(|snapshot| snapshot.name).collect::<BTreeSet<_>>().iter().rev().skip(KEPT) {
                self.platform.delete_snapshot(guest, old).await?;
            }
        }
        Ok(())
    }
}

pub async fn create(session: &Session<'_>, name: Option<&str>, hosts: &[String]) -> Result<()> {
    let name = name.map_or_else(|| format!("baobab-{}", stamp()), String::from);
    let is_proper =
        names::is_word(&name) && (2..=40).contains(&name.len()) && name.starts_with(|c: char| c.is_ascii_alphabetic());
    if !is_proper || name == "current" || name.starts_with(AUTOMATIC) {
        let hint = format!("use 2 to 40 letters, digits, - and _, starting with a letter but not with {AUTOMATIC}");
        return Err(problem(format!("{name:?} can't be a snapshot's name")).hint(hint).into());
    }
    Targets::find(session, hosts).await?.take(&name).await?;
    session.reporter.next(format!("baobab rollback {} {name}", session.env.name));
    Ok(())
}

/// For `up --snapshot`. Gives the command that undoes the run.
pub async fn before_up(session: &Session<'_>, proposal: &Proposal) -> Result<Option<String>> {
    if !session.options.snapshot {
        return Ok(None);
    }
    let fleet = proposal.picture.machines(&session.env);
    let configured = [Stage::Bootstrap, Stage::Site].iter().flat_map(|stage| &proposal.agenda.hosts[stage]);
    let existing = configured
        .chain(&proposal.updated)
        .filter(|host| fleet.contains_key(host.as_str()) && !proposal.fresh.contains(*host));
    let hosts: Vec<String> = existing.cloned().collect();
    if hosts.is_empty() {
        session.reporter.skipped("snapshot", format!("no host that stays is about to change; {NO_GUARD}"));
        return Ok(None);
    }
    let (targets, name) = (Targets::among(session, &fleet, &hosts).await?, format!("{AUTOMATIC}{}", stamp()));
    targets.take(&name).await?;
    if let Err(error) = targets.prune().await {
        session.reporter.warn(problem("old snapshots could not be pruned").at(error.unless_interrupted()?.words()));
    }
    Ok(Some(format!("baobab rollback {} {name}", session.env.name)))
}

pub async fn list(session: &Session<'_>, hosts: &[String]) -> Result<()> {
    let (targets, mut rows) = (Targets::find(session, hosts).await?, Vec::new());
    for (host, guest) in &targets.guests {
        let mut snapshots = targets.platform.snapshots(guest).await?;
        snapshots.sort_by_key(|snapshot| snapshot.taken);
        rows.extend(snapshots.into_iter().map(|snapshot| {
            json!({ "host": host, "snapshot": snapshot.name, "taken": snapshot.taken, "by": if snapshot.ours { "baobab" } else { "other" } })
        }));
    }
    session.reporter.table("snapshots", &["host", "snapshot", "taken", "by"], rows);
    Ok(())
}

pub async fn delete(session: &Session<'_>, name: &str, hosts: &[String]) -> Result<()> {
    let mut targets = Targets::find(session, hosts).await?;
    targets.narrow_to(name, hosts).await?;
    let what = format!("the snapshot {name} of {}", targets.hosts());
    consent::to(session, &format!("Delete {what}?"), format!("deleting {what} needs consent"), &[]).await?;
    targets
        .each("delete", &format!("deleted the snapshot {name}"), async |_, guest| {
            targets.platform.delete_snapshot(guest, name).await
        })
        .await
        .1
}

pub async fn rollback(session: &Session<'_>, name: &str, hosts: &[String]) -> Result<()> {
    let mut targets = Targets::find(session, hosts).await?;
    targets.narrow_to(name, hosts).await?;
    let loss = |(host, _): &(String, Guest)| Loss {
        name: host.clone(),
        address: None,
        what: format!("Rolling {host} back loses all that it has written since the snapshot {name}"),
    };
    let (losses, what): (Vec<Loss>, _) =
        (targets.guests.iter().map(loss).collect(), format!("{} back to {name}", targets.hosts()));
    consent::to(session, &format!("Roll {what}?"), format!("rolling {what} needs consent"), &losses).await?;

    let roll = async |host: &str, guest: &Guest| {
        // The snapshot may be from before the host's keys were last renewed.
        session.record(|journal| {
            journal.host(host).restarted();
            journal.host(host).key = KeyTrust::Open;
        })?;
        targets.platform.rollback(guest, name).await
    };
    let (done, rolled) = targets.each("rollback", &format!("rolled back to {name}"), roll).await;
    let wait = async {
        let picture = Picture::as_written(session, None).await?;
        let mut crew = Crew::new(session, &picture)?;
        let ended = crew.wait(&done).await;
        crew.finish(ended, Before::default()).await
    };
    crate::error::gather([rolled, wait.await])?;
    session.reporter.next(format!("baobab up {} --changed", session.env.name));
    Ok(())
}
