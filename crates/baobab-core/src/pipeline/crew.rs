//! The playbook steps of one run. A host that fails is left out from there on, and the others go on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Picture;
use super::agenda::{self, Agenda};
use crate::ansible::{Invocation, Outcome, Status, inputs};
use crate::config::Stage;
use crate::error::{Error, Result, fail_on};
use crate::event::Problem;
use crate::names::count;
use crate::session::Session;
use crate::ssh::Ssh;
use crate::store::journal::LastRun;

pub struct Crew<'a> {
    pub session: &'a Session<'a>,
    pub picture: &'a Picture,
    pub ssh: Ssh<'a>,
    pub ours: BTreeSet<String>,
    pub inventory: PathBuf,
    pub check: bool,
    /// The user's own arguments for `ansible-playbook`.
    pub extra: &'a [String],
    pub reached: BTreeSet<String>,
    pub failed: BTreeSet<String>,
    /// Hosts on which a playbook began.
    pub played: BTreeSet<String>,
    /// Tasks may have been left out.
    pub partial: bool,
    pub problems: Vec<Problem>,
}

/// `prepare`, the wait, `bootstrap`, `site` and the check of DNS.
pub async fn configure(session: &Session<'_>, picture: &Picture, agenda: &Agenda) -> Result<()> {
    let (mut crew, before) = (Crew::new(session, picture)?, Before::take(session, picture, agenda.whole));
    let steps = async {
        crew.stage(agenda, Stage::Prepare).await?;
        crew.wait(&agenda.awaited).await?;
        crew.stage(agenda, Stage::Bootstrap).await?;
        let bootstrapped = agenda.awaited.difference(&crew.failed);
        session.record(|journal| bootstrapped.for_each(|host| journal.host(host).needs_bootstrap = false))?;
        crew.stage(agenda, Stage::Site).await?;
        crew.verify(&agenda.left_out).await
    };
    let ended = steps.await;
    crew.finish(ended, before).await
}

/// What a whole run stands on, noted before it begins so that an edit during the run is not taken for applied.
#[derive(Default)]
pub struct Before {
    hosts: BTreeMap<String, inputs::HostInputs>,
    files: Option<BTreeMap<String, String>>,
}

impl Before {
    pub fn take(session: &Session<'_>, picture: &Picture, whole: bool) -> Self {
        let env = &session.env;
        if !whole {
            return Self::default();
        }
        let files = env.protected.then(|| inputs::all_files(env, &picture.survey).digests(&env.lab.root));
        Self { hosts: agenda::host_inputs(session, picture), files }
    }

    pub fn without(mut self, hosts: &BTreeSet<String>) -> Self {
        self.hosts.retain(|host, _| !hosts.contains(host));
        self
    }
}

impl<'a> Crew<'a> {
    pub fn new(session: &'a Session<'a>, picture: &'a Picture) -> Result<Self> {
        let ours = picture.ours(session);
        let ssh = Ssh::new(&session.env, &session.runner, ours.clone())?;
        let (reached, failed, played, problems) = Default::default();
        let inventory = session.env.inventory.clone();
        Ok(Self {
            session,
            picture,
            ssh,
            ours,
            inventory,
            check: false,
            extra: &[],
            reached,
            failed,
            played,
            partial: false,
            problems,
        })
    }

    pub async fn stage(&mut self, agenda: &Agenda, stage: Stage) -> Result<()> {
        let (session, hosts) = (self.session, &agenda.hosts[&stage]);
        if hosts.is_empty() {
            session.reporter.skipped(stage.name(), agenda.why_idle(session, self.picture, stage));
            return Ok(());
        }
        self.play_all(stage.name(), &session.env.playbooks[&stage], hosts).await.map(drop)
    }

    pub async fn play_all(
        &mut self,
        name: &str,
        playbooks: &[PathBuf],
        hosts: &BTreeSet<String>,
    ) -> Result<Vec<Outcome>> {
        self.wait(hosts).await?;
        let mut outcomes = Vec::new();
        for playbook in playbooks {
            let name =
                if playbooks.len() > 1 { format!("{name} {}", crate::files::name_of(playbook)) } else { name.into() };
            outcomes.extend(self.play(&name, playbook, hosts).await?);
        }
        Ok(outcomes)
    }

    async fn play(&mut self, name: &str, playbook: &Path, wanted: &BTreeSet<String>) -> Result<Option<Outcome>> {
        let (session, survey) = (self.session, &self.picture.survey);
        let matched = survey.hosts_of(&[playbook.into()]);
        let hosts: BTreeSet<String> =
            matched.intersection(wanted).filter(|host| !self.failed.contains(*host)).cloned().collect();
        if hosts.is_empty() {
            session.reporter.skipped(
                name,
                if matched.is_disjoint(wanted) { "no play matches these hosts" } else { "its hosts have failed" },
            );
            return Ok(None);
        }
        let step = session.reporter.step(name)?;
        // Values from the vault must be known before Ansible can print one.
        session.secrets.vault(&session.env, &session.runner).await?;
        let is_unconfigured = |host: &String| {
            session.journal().hosts.get(host).is_some_and(|record| record.made && record.last_run.is_none())
        };
        let flush_facts = hosts.iter().any(|host| is_unconfigured(host) && !self.played.contains(host));
        if !self.check {
            session.record(|journal| hosts.iter().for_each(|host| journal.host(host).inputs = None))?;
            self.played.extend(hosts.iter().cloned());
        }
        let (narrowed, tags) = (hosts != matched || survey.limited.is_some(), session.options.tags.as_deref());
        let run = Invocation {
            playbook,
            inventory: &self.inventory,
            hosts,
            narrowed,
            tags,
            check: self.check,
            flush_facts,
            extra: self.extra,
        };
        let outcome = session.ansible().await?.play(&run, survey, &self.ssh, &step, name).await?;

        let is_good = |status: &Status| matches!(status, Status::Good(_));
        let mut failed: Vec<&String> =
            outcome.statuses.iter().filter(|(_, status)| !is_good(status)).map(|(host, _)| host).collect();
        if failed.is_empty() && !outcome.problems.is_empty() {
            failed.extend(&run.hosts);
        }
        let changed = &outcome.recap.changed;
        let counts = [(changed.len(), if self.check { "would change" } else { "changed" }), (failed.len(), "failed")];
        let counts =
            counts.into_iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!(", {number} {what}"));
        step.finish(failed.is_empty(), count(run.hosts.len(), "host") + &counts.collect::<String>());
        self.failed.extend(failed.into_iter().cloned());
        self.problems.extend(outcome.problems.iter().cloned());
        self.partial |= outcome.partial;
        Ok(Some(outcome))
    }

    /// Closes the connections, notes how each host fared, and fails if any did.
    pub async fn finish(self, ended: Result<()>, mut before: Before) -> Result<()> {
        self.ssh.close().await;
        let session = self.session;
        if !self.check {
            session.record(|journal| {
                for host in self.played.union(&self.failed) {
                    let (record, good) = (journal.host(host), ended.is_ok() && !self.failed.contains(host));
                    record.last_run = Some(LastRun { run: session.run_id().into(), at: jiff::Timestamp::now(), good });
                    record.inputs =
                        before.hosts.remove(host).filter(|_| good && !self.partial).map(|inputs| inputs.digests);
                }
                if ended.is_ok() && self.problems.is_empty() && !self.partial && before.files.is_some() {
                    journal.last_good = before.files;
                }
            })?;
        }
        match ended {
            Ok(()) => fail_on(self.problems),
            Err(error) => Err(Error { problems: [self.problems, error.problems].concat(), ..error }),
        }
    }
}
