//! Which playbook step runs on which hosts, and with `--changed`, why.

use std::collections::{BTreeMap, BTreeSet};

use super::Picture;
use crate::ansible::inputs::{self, HostInputs};
use crate::config::Stage;
use crate::dns;
use crate::error::problem;
use crate::event::{Playbook, Problem};
use crate::session::Session;
use crate::store::journal::HostRecord;
use crate::{files, names};

#[derive(Default)]
pub struct Scope {
    /// Only these hosts, besides what `prepare` needs.
    pub only: Option<BTreeSet<String>>,
    pub changed: bool,
    /// What an apply that is still to come will do.
    pub fresh: BTreeSet<String>,
    pub restarting: BTreeSet<String>,
}

impl Scope {
    pub fn of_options(session: &Session<'_>) -> Self {
        Self { changed: session.options.changed, ..Self::default() }
    }
}

pub struct Agenda {
    pub hosts: BTreeMap<Stage, BTreeSet<String>>,
    /// Hosts to wait for and to mark as bootstrapped, though no play may name them.
    pub awaited: BTreeSet<String>,
    /// Hosts that a narrowed run leaves as they are.
    pub left_out: BTreeSet<String>,
    /// Whether success makes a host current.
    pub whole: bool,
    /// With `--changed`: why each host is taken, or None if it is current.
    verdicts: BTreeMap<String, Option<String>>,
}

/// What each host's run depends on, as things stand.
pub fn host_inputs(session: &Session<'_>, picture: &Picture) -> BTreeMap<String, HostInputs> {
    let addresses: Vec<_> = picture.members.iter().map(|member| (&member.name, &member.addresses)).collect();
    let groups: Vec<_> =
        picture.survey.hosts.iter().map(|(name, host)| (name, &host.groups, &host.connection.host)).collect();
    let zones: Vec<String> =
        picture.zones.zones.iter().map(|zone| dns::file::render(zone, picture.serial(zone, 0))).collect();
    let fleet = files::digest_of(&(
        addresses,
        groups,
        &picture.zones.networks,
        session.env.dns.as_ref().map(|dns| (&dns.zone, &dns.group)),
    ));
    inputs::of_hosts(&session.env, &picture.survey, &fleet, &files::digest_of(&zones))
}

/// The hosts that nothing may configure, or that the flags leave out.
pub fn excluded(session: &Session<'_>, picture: &Picture, host: &str) -> bool {
    let (stacks, generated) = (&session.options.stacks, picture.census.fleet.get(host));
    let serves = || picture.zones.servers.iter().any(|server| server.name == host);
    generated.is_some_and(|host| !host.managed || !(stacks.is_empty() || stacks.contains(&host.stack) || serves()))
        || picture.survey.limited.as_ref().is_some_and(|limited| !limited.contains(host))
}

impl Agenda {
    pub fn new(session: &Session<'_>, picture: &Picture, scope: &Scope) -> Self {
        let (env, options) = (&session.env, &session.options);
        let matched = |stage: Stage| picture.survey.hosts_of(&env.playbooks[&stage]);
        let mut ours = picture.ours(session);
        ours.extend(
            scope
                .fresh
                .iter()
                .chain(&options.bootstrap)
                .filter(|host| !env.generate && picture.survey.hosts.contains_key(*host))
                .cloned(),
        );
        let is_in = |host: &String| {
            !excluded(session, picture, host)
                && scope.only.as_ref().is_none_or(|only| only.contains(host) || host == "localhost")
        };

        let verdicts = if scope.changed { verdicts(session, picture, scope) } else { BTreeMap::new() };
        let is_due = |host: &String| verdicts.get(host).is_none_or(Option::is_some);
        let journal = session.journal();
        let is_new = |host: &String| {
            scope.fresh.contains(host)
                || options.bootstrap.contains(host)
                || journal.hosts.get(host).is_some_and(|record| record.needs_bootstrap)
        };
        let new: BTreeSet<String> = ours.iter().filter(|host| is_in(host) && is_new(host)).cloned().collect();
        let mut bootstrap: BTreeSet<String> = matched(Stage::Bootstrap).intersection(&new).cloned().collect();
        bootstrap.extend(matched(Stage::Bootstrap).take("localhost").filter(|_| !new.is_empty()));
        let prepare =
            matched(Stage::Prepare).into_iter().filter(|host| !excluded(session, picture, host) && is_due(host));
        let prepare: BTreeSet<String> = prepare.filter(|host| is_in(host) || !ours.contains(host)).collect();
        let (site, left_out): (BTreeSet<String>, _) = matched(Stage::Site).into_iter().partition(is_in);
        let site: BTreeSet<String> = site.into_iter().filter(is_due).collect();

        let awaited = ours.iter().filter(|host| site.contains(*host)).chain(&new).cloned().collect();
        let whole = options.limit.is_none() && options.stacks.is_empty() && scope.only.is_none();
        let hosts = [(Stage::Prepare, prepare), (Stage::Bootstrap, bootstrap), (Stage::Site, site)].into();
        Self { hosts, awaited, left_out, whole, verdicts }
    }

    pub fn why_idle(&self, session: &Session<'_>, picture: &Picture, stage: Stage) -> &'static str {
        let playbooks = &session.env.playbooks[&stage];
        let matched = picture.survey.hosts_of(playbooks);
        match stage {
            _ if playbooks.is_empty() => "there is no playbook",
            _ if matched.is_empty() && picture.census.partial => "its hosts are known after apply",
            _ if matched.is_empty() => "no play matches a host",
            Stage::Bootstrap => "no host is new",
            _ if matched.iter().any(|host| self.verdicts.get(host) == Some(&None)) => {
                "nothing has changed for its hosts"
            }
            _ => "its hosts are left out",
        }
    }

    pub fn describe(&self, session: &Session<'_>, picture: &Picture) -> Vec<Playbook> {
        let mut described = Vec::new();
        for (stage, hosts) in &self.hosts {
            let entry = |file, hosts, reason: Option<&str>| Playbook {
                step: stage.name().into(),
                file,
                hosts,
                reason: reason.map(Into::into),
            };
            let playbooks = &session.env.playbooks[stage];
            if playbooks.is_empty() {
                described.push(entry(None, Vec::new(), Some(self.why_idle(session, picture, *stage))));
            }
            for playbook in playbooks {
                let own: Vec<String> =
                    picture.survey.hosts_of(std::slice::from_ref(playbook)).intersection(hosts).cloned().collect();
                let reason = match own.is_empty() {
                    true => Some(self.why_idle(session, picture, *stage)),
                    false => picture.census.partial.then_some("and on hosts that are known after apply"),
                };
                described.push(entry(Some(session.env.lab.show(playbook)), own, reason));
            }
        }
        described
    }

    /// With `--changed`, the hosts by why they are taken or skipped.
    pub fn reasons(&self) -> Option<Problem> {
        let mut by_reason: BTreeMap<&Option<String>, Vec<&str>> = BTreeMap::new();
        for (host, verdict) in self.verdicts.iter().filter(|(host, _)| !self.left_out.contains(*host)) {
            by_reason.entry(verdict).or_default().push(host);
        }
        let taken =
            by_reason.iter().filter(|(reason, _)| reason.is_some()).map(|(_, hosts)| hosts.len()).sum::<usize>();
        let lines = by_reason.iter().rev().map(|(reason, hosts)| match reason {
            Some(reason) => format!("{}: taken, since {reason}", hosts.join(", ")),
            None => format!("{}: skipped, since nothing has changed", hosts.join(", ")),
        });
        (!by_reason.is_empty()).then(|| problem(format!("--changed takes {}", names::count(taken, "host"))).with(lines))
    }
}

fn verdicts(session: &Session<'_>, picture: &Picture, scope: &Scope) -> BTreeMap<String, Option<String>> {
    let (journal, inputs) = (session.journal(), host_inputs(session, picture));
    let verdict = |host: &String, now: &HostInputs| match journal.hosts.get(host) {
        _ if scope.fresh.contains(host) || session.options.bootstrap.contains(host) => Some("it is new".into()),
        _ if scope.restarting.contains(host) => Some("its machine changes".into()),
        Some(HostRecord { needs_bootstrap: true, .. }) => Some("it is new".into()),
        Some(HostRecord { inputs: Some(before), .. }) => {
            let differing =
                before.keys().chain(now.digests.keys()).filter(|key| before.get(*key) != now.digests.get(*key));
            let differing: BTreeSet<&String> = differing.collect();
            (!differing.is_empty()).then(|| format!("{} changed", names::list(differing))).or(now.doubt.clone())
        }
        _ => Some("its last run was not a full, successful one".into()),
    };
    let mut verdicts: BTreeMap<String, Option<String>> =
        inputs.iter().map(|(host, now)| (host.clone(), verdict(host, now))).collect();
    // Ansible has facts only of the hosts that it runs on.
    let gathers = picture.survey.plays(&session.env.playbooks[&Stage::Site]).any(|play| play.facts.is_some());
    let reader = inputs
        .iter()
        .find(|(host, now)| gathers && verdicts[*host].is_some() && now.digests.contains_key("a host's variables"));
    if let Some((reader, _)) = reader {
        for verdict in verdicts.values_mut() {
            verdict.get_or_insert_with(|| format!("{reader} may read its facts"));
        }
    }
    verdicts
}
