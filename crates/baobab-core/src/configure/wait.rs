//! Waiting for hosts, side by side, and renewing a host's key only where baobab caused its change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryFutureExt, stream};

use crate::ansible::SurveyHost;
use crate::error::{Result, gather};
use crate::event::{Problem, State};
use crate::names::count;
use crate::reporter::Step;
use crate::session::Session;
use crate::ssh::{Obstacle, Pace, Ssh};
use crate::store::journal::KeyTrust;

const AT_ONCE: usize = 64;
/// For a host that has no reason to be away.
const SHORT_PATIENCE: Duration = Duration::from_secs(15);

/// What became of the trust in its key, or what stood in the way and for how long.
type Arrival = std::result::Result<KeyTrust, (Obstacle, Duration)>;

pub struct Waiter<'a> {
    pub session: &'a Session<'a>,
    pub ssh: &'a Ssh<'a>,
    /// The hosts that baobab makes.
    pub ours: &'a BTreeSet<String>,
}

impl Waiter<'_> {
    /// Gives the hosts that were not reached. Those that are not baobab's get one try, which pins their key; the
    /// rest is left to Ansible.
    pub async fn wait(&self, hosts: &BTreeMap<&String, &SurveyHost>) -> Result<Vec<(String, Problem)>> {
        let session = self.session;
        let (unknown, known): (Vec<_>, Vec<_>) =
            hosts.clone().into_iter().partition(|(_, host)| host.connection.unknown.is_some());
        for (name, _) in unknown {
            // Ansible pins whatever key it meets first.
            if session.journal().hosts.get(name).is_some_and(|record| record.key != KeyTrust::Pinned) {
                session.forget_key(name)?;
                session.record(|journal| journal.host(name).answered(KeyTrust::Pinned))?;
            }
        }
        let (remote, direct): (Vec<_>, Vec<_>) = known.into_iter().partition(|(_, host)| host.connection.is_ssh());
        let mut arrivals: Vec<(&String, Arrival)> =
            direct.into_iter().map(|(name, _)| (name, Ok(KeyTrust::Pinned))).collect();
        if !remote.is_empty() {
            let step = session.reporter.step("wait")?;
            let tries = remote
                .into_iter()
                .map(|(name, host)| self.arrive(name, host, &step).map_ok(move |arrival| (name, arrival)));
            let tried: Vec<(&String, Arrival)> =
                gather(stream::iter(tries).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await)?;
            match tried.iter().filter(|(_, arrival)| arrival.is_err()).count() {
                0 => step.done(count(tried.len(), "host")),
                failed => step.finish(false, format!("{failed} of {} not reached", count(tried.len(), "host"))),
            }
            arrivals.extend(tried);
        }
        arrivals.sort_by_key(|(name, _)| *name);

        let answered = arrivals.iter().filter_map(|(name, arrival)| Some((*name, *arrival.as_ref().ok()?)));
        let answered: Vec<_> = answered.filter(|(name, _)| self.ours.contains(*name)).collect();
        if !answered.is_empty() {
            session.record(|journal| answered.into_iter().for_each(|(name, key)| journal.host(name).answered(key)))?;
        }
        let mut absent = Vec::new();
        for (name, arrival) in arrivals {
            let Err((obstacle, waited)) = arrival else { continue };
            let connection = &hosts[name].connection;
            let first = hosts[name].first_connection.as_deref().filter(|_| session.journal().needs_bootstrap(name));
            let mut users: Vec<&str> =
                first.into_iter().chain([connection]).filter_map(|way| way.remote_user.as_deref()).collect();
            users.dedup();
            let user = if users.is_empty() { String::new() } else { format!("{}@", users.join(" or ")) };
            let (address, port) =
                (connection.host.as_ref().unwrap_or(name), connection.port.as_deref().unwrap_or("22"));
            let tried = format!("{user}{address} port {port}, tried for {} s", waited.as_secs());
            absent.push((name.clone(), obstacle.problem(&session.env.name, name).at(tried)));
        }
        Ok(absent)
    }

    async fn arrive(&self, name: &str, host: &SurveyHost, step: &Step<'_>) -> Result<Arrival> {
        let (session, began) = (self.session, Instant::now());
        let record = session.journal().hosts.get(name).cloned().unwrap_or_default();
        let patience =
            if record.booting { session.env.ssh.timeout } else { session.env.ssh.timeout.min(SHORT_PATIENCE) };
        // A bootstrap that was cut may already have closed the way by which it came in.
        let first = host.first_connection.as_deref().filter(|way| record.needs_bootstrap && way.unknown.is_none());
        let mut ways = first.into_iter().chain([&host.connection]).cycle();
        let (mut key, mut last) = (record.key, None);
        let mut pace = Pace::default();
        if self.ours.contains(name) && key != KeyTrust::Open && record.last_run.is_none() {
            self.ssh.pin_by_name(name)?;
        }
        step.host(name, State::Working, "connecting");
        loop {
            if key == KeyTrust::Open {
                session.forget_key(name)?;
            }
            let way = ways.next().unwrap_or(&host.connection);
            let obstacle = match self.ssh.ready(name, way).await? {
                // An attempt over the connection that an earlier one left open sees no key, and so pins none.
                Ok(_) if key == KeyTrust::Open && !self.ssh.pin_if_missing(name, way).await => {
                    pace.note(Obstacle::Dropped)
                }
                Ok(_) => {
                    step.host(name, State::Done, "ready");
                    return Ok(Ok(if key == KeyTrust::Open { KeyTrust::Pinned } else { key }));
                }
                Err(Obstacle::KeyChanged) if key == KeyTrust::WillChange => {
                    key = KeyTrust::Open;
                    continue;
                }
                Err(obstacle) if !self.ours.contains(name) && obstacle != Obstacle::KeyChanged => {
                    step.host(name, State::Skipped, obstacle.to_string());
                    return Ok(Ok(key));
                }
                Err(obstacle) => pace.note(obstacle),
            };
            let is_refused = matches!(obstacle, Obstacle::KeyRefused | Obstacle::TooManyKeys);
            let is_final = obstacle == Obstacle::KeyChanged || (is_refused && !record.booting && first.is_none());
            if is_final || began.elapsed() >= patience {
                if host.rerouted && !matches!(obstacle, Obstacle::KeyChanged | Obstacle::CloudInit) {
                    step.host(name, State::Skipped, format!("{obstacle}, but its play has other ways to it"));
                    return Ok(Ok(if key == KeyTrust::Open { KeyTrust::Pinned } else { key }));
                }
                step.host(name, State::Failed, obstacle.to_string());
                return Ok(Err((obstacle, began.elapsed())));
            }
            if last.as_ref() != Some(&obstacle) {
                step.host(name, State::Working, obstacle.to_string());
                last = Some(obstacle);
            }
            session.runner.pause(pace.pause(began.elapsed())).await?;
        }
    }
}
