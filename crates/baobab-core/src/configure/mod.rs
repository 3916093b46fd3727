//! The Ansible phase, for any set of hosts. A host that fails is left out from there on, and the others go on.

pub mod changed;
pub mod health;
mod limit;
pub mod packages;
pub mod preview;
pub mod rolling;
mod selection;
mod ties;
pub mod verify;
mod wait;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use selection::{Circumstances, HostSelection, is_excluded, unlisted};

use crate::ansible::{Invocation, Outcome, Status, View, inputs, prompts};
use crate::config::Stage;
use crate::desired::{Desired, write};
use crate::error::{Error, Result, fail_on};
use crate::event::Problem;
use crate::names::count;
use crate::request::Scope;
use crate::session::Session;
use crate::ssh::Ssh;
use crate::store::journal::{KeyTrust, LastRun};

/// How the playbooks are run.
#[derive(Clone, Copy, Default)]
pub struct Manner<'a> {
    pub check: bool,
    /// On a copy of the generated files, since those in the lab may be outdated or missing.
    pub staged: bool,
    pub tags: Option<&'a str>,
    /// The user's own arguments for `ansible-playbook`.
    pub extra: &'a [String],
}

pub struct Configure<'a> {
    session: &'a Session<'a>,
    desired: &'a Desired,
    selection: HostSelection,
    manner: Manner<'a>,
    view: Option<View>,
    ssh: Ssh<'a>,
    ours: BTreeSet<String>,
    reached: BTreeSet<String>,
    failed: BTreeSet<String>,
    /// DNS servers whose answers have been found to match.
    verified: BTreeSet<String>,
    unasked: Vec<(String, String)>,
    /// Hosts on which a playbook began.
    played: BTreeSet<String>,
    /// Those of them that a task has changed.
    altered: BTreeSet<String>,
    /// Tasks may have been left out.
    partial: bool,
    shows_diffs: bool,
    problems: Vec<Problem>,
    /// What a whole run stands on, noted before it begins so that an edit during the run is not taken for applied.
    inputs: BTreeMap<String, inputs::HostInputs>,
    files: Option<BTreeMap<String, String>>,
    began: SystemTime,
}

/// For hosts that have been started, outside any run of playbooks.
pub async fn await_hosts(session: &Session<'_>, desired: &Desired, hosts: &BTreeSet<String>) -> Result<()> {
    let mut configure = Configure::with(session, desired, HostSelection::default(), Manner::default())?;
    let ended = configure.wait_for(hosts).await;
    configure.finish(ended).await
}

/// Waits for those of these hosts that are starting, and then for their checks, but for the `tolerated` ones.
pub async fn await_health(
    session: &Session<'_>,
    desired: &Desired,
    hosts: &BTreeSet<String>,
    tolerated: &BTreeSet<String>,
) -> Result<()> {
    let is_booting = |host: &&String| session.journal().hosts.get(*host).is_some_and(|record| record.booting);
    let mut configure = Configure::with(session, desired, HostSelection::default(), Manner::default())?;
    let steps = async {
        configure.wait_for(&hosts.iter().filter(is_booting).cloned().collect()).await?;
        configure.check(hosts, tolerated).await
    };
    let ended = steps.await;
    configure.finish(ended).await
}

impl<'a> Configure<'a> {
    /// For every step of the pipeline. A host that passes them all in a whole run becomes current.
    pub fn new(session: &'a Session<'a>, desired: &'a Desired, scope: &Scope, given: &Circumstances) -> Result<Self> {
        let selection = HostSelection::new(&session.env, &session.journal(), desired, scope, given);
        let mut hosts = Self::with(session, desired, selection, Manner::default())?;
        hosts.count_as_whole_but_for(&BTreeSet::new());
        Ok(hosts)
    }

    /// For single playbooks, which make no host current.
    pub fn with(
        session: &'a Session<'a>,
        desired: &'a Desired,
        selection: HostSelection,
        manner: Manner<'a>,
    ) -> Result<Self> {
        let ours = desired.ours(&session.env, &session.journal());
        Ok(Self {
            view: if manner.staged { Some(write::staged(desired, session)?) } else { None },
            ssh: Ssh::new(&session.env, &session.runner, ours.clone())?,
            session,
            desired,
            selection,
            manner,
            ours,
            reached: BTreeSet::new(),
            failed: BTreeSet::new(),
            verified: BTreeSet::new(),
            unasked: Vec::new(),
            played: BTreeSet::new(),
            altered: BTreeSet::new(),
            partial: false,
            shows_diffs: manner.check,
            problems: Vec::new(),
            inputs: BTreeMap::new(),
            files: None,
            began: SystemTime::now(),
        })
    }

    /// Lets success make hosts current, unless the selection is narrowed.
    pub fn count_as_whole_but_for(&mut self, hosts: &BTreeSet<String>) {
        let (env, survey) = (&self.session.env, &self.desired.survey);
        if self.selection.whole {
            self.files = env.protected.then(|| inputs::all_files(env, survey).digests(&env.lab.root));
            self.inputs = changed::host_inputs(env, self.desired);
            self.inputs.retain(|host, _| !hosts.contains(host));
        }
    }

    /// For the playbooks that follow.
    pub fn show_diffs(&mut self, shown: bool) {
        self.shows_diffs = shown;
    }

    pub fn leave_out(&mut self, hosts: impl IntoIterator<Item = String>) {
        self.failed.extend(hosts);
    }

    pub fn is_left_out(&self, host: &str) -> bool {
        self.failed.contains(host)
    }

    pub async fn prepare(&mut self) -> Result<()> {
        self.stage(Stage::Prepare).await
    }

    pub async fn wait(&mut self) -> Result<()> {
        self.wait_for(&self.selection.awaited.clone()).await
    }

    pub async fn bootstrap(&mut self) -> Result<()> {
        self.stage(Stage::Bootstrap).await?;
        let done = self.selection.awaited.difference(&self.failed);
        self.session.record(|journal| done.for_each(|host| journal.host(host).needs_bootstrap = false))
    }

    pub async fn site(&mut self) -> Result<()> {
        self.stage(Stage::Site).await
    }

    /// Asks each DNS server that was given the zones.
    pub async fn verify(&mut self) -> Result<()> {
        let is_due = |name: &String| {
            !self.selection.left_out.contains(name) && !self.failed.contains(name) && !self.desired.lacks_copy(name)
        };
        let servers: Vec<_> = self.desired.zones.servers.iter().filter(|server| is_due(&server.name)).collect();
        let why_not = match &self.session.env.dns {
            None => Some("the settings have no dns key"),
            Some(dns) if !dns.verify => Some("dns.verify is off"),
            _ if self.partial || self.manner.check => Some("not every task was run"),
            _ => servers.is_empty().then_some("no DNS server was configured in this run"),
        };
        match why_not {
            Some(why) => self.session.reporter.skipped(verify::STEP, why),
            None => {
                self.fail(verify::servers(&self.session.runner, self.desired, &servers).await?);
                self.verified.extend(servers.iter().map(|server| server.name.clone()));
            }
        }
        Ok(())
    }

    /// The checks of every host that the run is about, whether or not a playbook had to run on it.
    pub async fn health(&mut self) -> Result<()> {
        // What ran on one host may have broken another.
        if self.played.is_empty() && !self.selection.just_checked.is_empty() {
            let hosts = &self.selection.checked - &self.selection.just_checked;
            return self.check_or(&hosts, &BTreeSet::new(), "the checks have just passed, and nothing has run").await;
        }
        self.check(&self.selection.checked.clone(), &BTreeSet::new()).await
    }

    /// A host fails by any check but the `tolerated` ones.
    pub async fn check(&mut self, hosts: &BTreeSet<String>, tolerated: &BTreeSet<String>) -> Result<()> {
        self.check_or(hosts, tolerated, "no host of this run has a check left to pass").await
    }

    async fn check_or(&mut self, hosts: &BTreeSet<String>, tolerated: &BTreeSet<String>, idle: &str) -> Result<()> {
        let (session, env) = (self.session, &self.session.env);
        let has_own = |host: &String| {
            env.health.keys().filter_map(|key| self.desired.survey.matched.get(key)).any(|group| group.contains(host))
        };
        let mut due = &(hosts & &health::subjects(env, self.desired)) - &self.failed;
        due.retain(|host| has_own(host) || !self.verified.contains(host));
        if due.is_empty() {
            session
                .reporter
                .skipped(health::STEP, if env.health.is_empty() { "the settings have no health key" } else { idle });
            return Ok(());
        }
        let demanded = health::Health::new(session, self.desired, &self.ssh).demand(&due, tolerated).await?;
        self.fail(demanded.failures);
        self.unasked.extend(demanded.unasked);
        Ok(())
    }

    /// A host, and a check of it that could not be asked.
    pub fn unasked(&self) -> &[(String, String)] {
        &self.unasked
    }

    pub async fn wait_for(&mut self, hosts: &BTreeSet<String>) -> Result<()> {
        let open = hosts.iter().filter(|host| !self.desired.is_unmanaged(host));
        let open = open.filter(|host| !self.reached.contains(*host) && !self.failed.contains(*host));
        let open: BTreeMap<_, _> = open.filter_map(|host| self.desired.survey.hosts.get_key_value(host)).collect();
        let absent = wait::Waiter { session: self.session, ssh: &self.ssh, ours: &self.ours }.wait(&open).await?;
        self.reached.extend(open.into_keys().cloned());
        self.fail(absent);
        Ok(())
    }

    fn fail(&mut self, hosts: Vec<(String, Problem)>) {
        for (host, problem) in hosts {
            self.failed.insert(host);
            self.problems.push(problem);
        }
    }

    async fn stage(&mut self, stage: Stage) -> Result<()> {
        let (env, hosts) = (&self.session.env, self.selection.hosts[&stage].clone());
        if hosts.is_empty() {
            self.session.reporter.skipped(stage.name(), self.selection.why_idle(env, self.desired, stage));
            return Ok(());
        }
        self.play_all(stage.name(), &env.playbooks[&stage], &hosts).await.map(drop)
    }

    pub async fn play_all(
        &mut self,
        name: &str,
        playbooks: &[PathBuf],
        hosts: &BTreeSet<String>,
    ) -> Result<Vec<Outcome>> {
        // A host that a play only may reach is left to Ansible, unless it has yet to come up or to show its key.
        let named = self.desired.survey.hosts_of(playbooks);
        let is_unsettled = |host: &String| {
            self.session
                .journal()
                .hosts
                .get(host)
                .is_some_and(|record| record.booting || record.key != KeyTrust::Pinned)
        };
        self.wait_for(&hosts.iter().filter(|host| named.contains(*host) || is_unsettled(host)).cloned().collect())
            .await?;
        let mut outcomes = Vec::new();
        for playbook in playbooks {
            let name =
                if playbooks.len() > 1 { format!("{name} {}", crate::files::name_of(playbook)) } else { name.into() };
            outcomes.extend(self.play(&name, playbook, hosts).await?);
        }
        Ok(outcomes)
    }

    async fn play(&mut self, name: &str, playbook: &Path, wanted: &BTreeSet<String>) -> Result<Option<Outcome>> {
        let (session, survey, alone) = (self.session, &self.desired.survey, [playbook.into()]);
        let chosen = &survey.reach_of(&alone) & wanted;
        let allowed = &chosen - &self.failed;
        if allowed.is_empty() {
            let why = if chosen.is_empty() { "no play matches these hosts" } else { "its hosts have failed" };
            session.reporter.skipped(name, why);
            return Ok(None);
        }
        let hosts = &allowed & &survey.hosts_of(&alone);
        let ansible = session.ansible_for_plays(survey).await?;
        let answers = prompts::ask(survey.playbooks.get(playbook).map_or(&[], Vec::as_slice), session.reporter).await?;
        let step = session.reporter.step(name)?;
        let is_unconfigured = |host: &String| {
            session.journal().hosts.get(host).is_some_and(|record| record.made && record.last_run.is_none())
        };
        let flush_facts = hosts.iter().any(|host| is_unconfigured(host) && !self.played.contains(host));
        let has_fresh_logins = self.altered.is_disjoint(&allowed);
        if !self.manner.check {
            session.record(|journal| allowed.iter().for_each(|host| journal.host(host).play_began()))?;
            self.played.extend(hosts.iter().cloned());
        }
        let run = Invocation {
            playbook,
            view: self.view.as_ref(),
            limit: limit::patterns(survey, &alone, &allowed, self.desired.unmanaged()),
            hosts,
            failed: chosen.difference(&allowed).cloned().collect(),
            tags: self.manner.tags,
            check: self.manner.check,
            diff: self.shows_diffs,
            flush_facts,
            has_fresh_logins,
            extra: self.manner.extra,
            answers,
        };
        let outcome = ansible.play(&run, survey, &self.ssh, &step, name).await?;
        if !self.manner.check {
            self.played.extend(outcome.statuses.keys().filter(|host| allowed.contains(*host)).cloned());
        }

        let is_good = |status: &Status| matches!(status, Status::Good(_));
        let mut failed: Vec<&String> =
            outcome.statuses.iter().filter(|(_, status)| !is_good(status)).map(|(host, _)| host).collect();
        if failed.is_empty() && !outcome.problems.is_empty() {
            failed.extend(&run.hosts);
        }
        let changed = &outcome.recap.changed;
        self.altered.extend(changed.keys().cloned());
        let counts =
            [(changed.len(), if self.manner.check { "would change" } else { "changed" }), (failed.len(), "failed")];
        let counts =
            counts.into_iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!(", {number} {what}"));
        step.finish(
            failed.is_empty(),
            count(run.hosts.len().max(outcome.statuses.len()), "host") + &counts.collect::<String>(),
        );
        self.failed.extend(failed.into_iter().cloned());
        self.problems.extend(outcome.problems.iter().cloned());
        self.partial |= outcome.partial;
        self.note_reads(&outcome);
        Ok(Some(outcome))
    }

    /// Files that no scan covers become inputs of the hosts that they were read for.
    fn note_reads(&mut self, outcome: &Outcome) {
        if self.inputs.is_empty() {
            return;
        }
        let env = &self.session.env;
        let tracked = inputs::Tracked::of(env, &self.desired.survey);
        for (reader, paths) in &outcome.recap.read {
            // Ansible itself loads every role's tasks, which says nothing of any host.
            let own = reader.as_ref().and_then(|host| self.inputs.get(host));
            let read = tracked.read(env, paths, own.map_or(&[], |inputs| &inputs.unscanned), self.began);
            let hosts = reader.as_ref().map_or_else(|| outcome.statuses.keys().collect(), |host| vec![host]);
            for host in hosts {
                self.inputs.entry(host.clone()).and_modify(|inputs| inputs.digests.extend(read.clone()));
            }
        }
    }

    /// Closes the connections, notes how each host fared, and fails if any did.
    pub async fn finish(mut self, ended: Result<()>) -> Result<()> {
        self.ssh.close().await;
        let session = self.session;
        if !self.manner.check {
            session.record(|journal| {
                for host in self.played.union(&self.failed) {
                    let (record, good) = (journal.host(host), ended.is_ok() && !self.failed.contains(host));
                    record.last_run = Some(LastRun { run: session.run_id(), at: jiff::Timestamp::now(), good });
                    record.inputs =
                        self.inputs.remove(host).filter(|_| good && !self.partial).map(|inputs| inputs.digests);
                }
                if ended.is_ok() && self.problems.is_empty() && !self.partial && self.files.is_some() {
                    journal.last_good = self.files.take();
                }
            })?;
        }
        match ended {
            Ok(()) => fail_on(self.problems),
            Err(error) => Err(Error { problems: [self.problems, error.problems].concat(), ..error }),
        }
    }
}
