//! Which playbook step runs on which hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::changed::{self, Checked, Verdicts};
use super::ties;
use crate::config::{Environment, Stage};
use crate::desired::Desired;
use crate::error::problem;
use crate::event::{Playbook, Problem};
use crate::names;
use crate::request::Scope;
use crate::store::journal::Journal;

/// What decides the selection besides the flags.
#[derive(Default)]
pub struct Circumstances {
    /// Only these hosts, besides what `prepare` needs.
    pub only: Option<BTreeSet<String>>,
    /// Not even a tie to those brings in another.
    pub is_strict: bool,
    /// What an apply that is still to come will do.
    pub fresh: BTreeSet<String>,
    pub restarting: BTreeSet<String>,
    pub imported: BTreeSet<String>,
    /// What `--changed` has found of the hosts that it would skip.
    pub health: Checked,
}

#[derive(Clone, Default)]
pub struct HostSelection {
    pub hosts: BTreeMap<Stage, BTreeSet<String>>,
    /// Hosts to wait for and to mark as bootstrapped, though no play may name them.
    pub awaited: BTreeSet<String>,
    /// Hosts that a narrowed run leaves as they are.
    pub left_out: BTreeSet<String>,
    /// Hosts whose health checks end the run, and those of them that passed as it was planned.
    pub checked: BTreeSet<String>,
    pub just_checked: BTreeSet<String>,
    /// Whether success makes a host current.
    pub whole: bool,
    /// Empty without `--changed`.
    verdicts: Verdicts,
    /// What a narrowed run does about hosts that are tied to its own.
    tied: Vec<Problem>,
}

/// The hosts that nothing may configure, or that the flags leave out.
pub fn is_excluded(desired: &Desired, scope: &Scope, host: &str) -> bool {
    let (stacks, generated) = (&scope.stacks, desired.hosts.fleet.get(host));
    let serves = || desired.zones.servers.iter().any(|server| server.name == host);
    generated.is_some_and(|host| !(stacks.is_empty() || stacks.contains(&host.stack) || serves()))
        || is_barred(desired, host)
}

/// Those of them that not even a tie to another host brings in.
fn is_barred(desired: &Desired, host: &str) -> bool {
    desired.is_unmanaged(host) || desired.survey.limited.as_ref().is_some_and(|limited| !limited.contains(host))
}

/// Why a plan can't list all the hosts of these playbooks, if it can't.
pub fn unlisted(desired: &Desired, playbooks: &[PathBuf], is_empty: bool) -> Option<&'static str> {
    match (desired.survey.is_open(playbooks), is_empty) {
        (true, true) => Some("its hosts are known only at run time"),
        (true, false) => Some("and on hosts that are known only at run time"),
        (false, _) => None,
    }
}

/// Adds to a narrowed `site` the hosts that are tied to it, and says so. `--limit` is the user's last word.
fn widen(env: &Environment, desired: &Desired, site: &mut BTreeSet<String>) -> Vec<Problem> {
    let ties = ties::of_stage(env, desired, Stage::Site, &changed::host_inputs(env, desired));
    let mut by_reason: BTreeMap<(bool, &str), Vec<String>> = BTreeMap::new();
    for (host, why) in ties::drawn_in(&ties, site) {
        if !desired.is_unmanaged(&host) {
            by_reason.entry((is_barred(desired, &host), why)).or_default().push(host);
        }
    }
    let mut notes = Vec::new();
    for ((is_barred, why), hosts) in by_reason {
        let names = names::list(&hosts);
        if is_barred {
            let differs = problem(format!("--limit leaves out {names}, so the result may differ from a full run's"));
            notes.push(differs.at(why));
        } else {
            notes.push(problem(format!("site also runs on {names}, since {why}")));
            site.extend(hosts);
        }
    }
    notes
}

impl HostSelection {
    pub fn new(env: &Environment, journal: &Journal, desired: &Desired, scope: &Scope, given: &Circumstances) -> Self {
        let matched = |stage: Stage| desired.survey.reach_of(&env.playbooks[&stage]);
        let is_fresh = |host: &String| given.fresh.contains(host) || scope.bootstrap.contains(host);
        let mut ours = desired.ours(env, journal);
        if !env.generate {
            ours.extend(desired.survey.hosts.keys().filter(|host| is_fresh(host)).cloned());
        }
        let is_allowed = |host: &String| !is_excluded(desired, scope, host);
        let is_in = |host: &String| {
            is_allowed(host) && given.only.as_ref().is_none_or(|only| only.contains(host) || host == "localhost")
        };
        let verdicts =
            if scope.changed { changed::verdicts(env, journal, desired, scope, given) } else { BTreeMap::new() };
        let is_due = |host: &String| verdicts.get(host).is_none_or(Option::is_some);

        let is_owed = |host: &String| journal.needs_bootstrap(host) && !given.imported.contains(host);
        let new = ours.iter().filter(|host| is_in(host) && (is_fresh(host) || is_owed(host)));
        let new: BTreeSet<String> = new.cloned().collect();
        let mut bootstrap = matched(Stage::Bootstrap);
        bootstrap.retain(|host| new.contains(host) || (host == "localhost" && !new.is_empty()));
        let mut prepare = matched(Stage::Prepare);
        prepare.retain(|host| is_allowed(host) && is_due(host) && (is_in(host) || !ours.contains(host)));
        let (mut site, mut left_out): (BTreeSet<String>, _) = matched(Stage::Site).into_iter().partition(is_in);
        site.retain(is_due);
        let whole = scope.limit.is_none() && scope.stacks.is_empty() && given.only.is_none();
        let tied = if whole || given.is_strict { Vec::new() } else { widen(env, desired, &mut site) };
        left_out.retain(|host| !site.contains(host));

        let named = &site & &desired.survey.hosts_of(&env.playbooks[&Stage::Site]);
        let awaited = ours.intersection(&named).chain(&new).cloned().collect();
        let checked = desired.survey.hosts.keys().filter(|host| whole || is_in(host) || site.contains(*host));
        let checked = checked.cloned().collect();
        let hosts = [(Stage::Prepare, prepare), (Stage::Bootstrap, bootstrap), (Stage::Site, site)].into();
        Self { hosts, awaited, left_out, checked, just_checked: given.health.passed.clone(), whole, verdicts, tied }
    }

    /// The hosts that `--changed` skips.
    pub fn current(&self) -> BTreeSet<String> {
        let current = self.verdicts.iter().filter(|(host, verdict)| verdict.is_none() && self.checked.contains(*host));
        current.map(|(host, _)| host.clone()).collect()
    }

    pub fn why_idle(&self, env: &Environment, desired: &Desired, stage: Stage) -> &'static str {
        let playbooks = &env.playbooks[&stage];
        let matched = desired.survey.reach_of(playbooks);
        match stage {
            _ if playbooks.is_empty() => "there is no playbook",
            _ if matched.is_empty() && desired.hosts.partial => "its hosts are known after apply",
            _ if matched.is_empty() => "no play matches a host",
            Stage::Bootstrap => "no host is new",
            _ if matched.iter().any(|host| self.verdicts.get(host) == Some(&None)) => {
                "nothing has changed for its hosts"
            }
            _ => "its hosts are left out",
        }
    }

    pub fn describe(&self, env: &Environment, desired: &Desired) -> Vec<Playbook> {
        let mut described = Vec::new();
        for (stage, hosts) in &self.hosts {
            let entry = |file, hosts, reason: Option<&str>| Playbook {
                step: stage.name().into(),
                file,
                hosts,
                reason: reason.map(Into::into),
            };
            let playbooks = &env.playbooks[stage];
            if playbooks.is_empty() {
                described.push(entry(None, Vec::new(), Some(self.why_idle(env, desired, *stage))));
            }
            for playbook in playbooks {
                let own: Vec<String> =
                    desired.survey.hosts_of(std::slice::from_ref(playbook)).intersection(hosts).cloned().collect();
                let open = unlisted(desired, std::slice::from_ref(playbook), own.is_empty());
                let reason = match own.is_empty() {
                    _ if open.is_some() && !hosts.is_empty() => open,
                    true => Some(self.why_idle(env, desired, *stage)),
                    false => desired.hosts.partial.then_some("and on hosts that are known after apply"),
                };
                described.push(entry(Some(env.lab.show(playbook)), own, reason));
            }
        }
        described
    }

    /// Why hosts are taken or skipped, where that is not plain.
    pub fn reasons(&self) -> Vec<Problem> {
        changed::explain(&self.verdicts, &self.left_out).into_iter().chain(self.tied.iter().cloned()).collect()
    }
}
