//! One round of `up` or `rebuild` as one plan: VMs, inventory, DNS and playbooks.

use std::collections::BTreeSet;

use super::downtime::{self, Setting};
use super::power::{self, Power};
use super::renew::Renewals;
use super::{cover, evidence, fit, notes, rehearsed, snapshots, unmatched};
use crate::config::{Hook, Stage};
use crate::configure::preview::Outlook;
use crate::configure::{Circumstances, changed};
use crate::desired::{Desired, diff};
use crate::error::{Result, problem};
use crate::event::{self, Action, Change};
use crate::names;
use crate::plan::consent::Given;
use crate::plan::{Apply, Plan, Purpose, Step};
use crate::request::Scope;
use crate::stacks::{Stacks, steps};
use crate::store::journal::{IntentKind, Journal};

pub struct Round {
    pub purpose: Purpose,
    pub power: Power,
    /// The hosts of a rebuild, in their order.
    pub only: Option<Vec<String>>,
    pub is_first: bool,
    /// It is a saved plan, and so is applied as it is.
    pub is_whole: bool,
    pub allows_outage: bool,
    pub snapshot: bool,
    /// What `rebuild --keep-data` does in the place of an apply.
    pub renewals: Renewals,
}

/// The hosts that applies mean to change, by how.
#[derive(Default)]
struct Changing {
    fresh: BTreeSet<String>,
    updated: BTreeSet<String>,
    imported: BTreeSet<String>,
    /// Their new names.
    renamed: BTreeSet<String>,
    /// Those that are owed a bootstrap under their old name.
    renamed_bare: BTreeSet<String>,
    all: BTreeSet<String>,
}

impl Changing {
    fn of(applies: &[Apply], journal: &Journal) -> Self {
        let mut changing = Self::default();
        for intent in applies.iter().flat_map(|apply| &apply.intents) {
            let host = || intent.host.clone();
            changing.all.insert(host());
            match &intent.kind {
                IntentKind::Create | IntentKind::Replace => drop(changing.fresh.insert(host())),
                IntentKind::Update | IntentKind::RenewKeys => drop(changing.updated.insert(host())),
                IntentKind::RenameFrom(old) => {
                    changing.all.insert(old.clone());
                    changing.renamed.extend(journal.hosts.contains_key(old).then(host));
                    changing.renamed_bare.extend(journal.needs_bootstrap(old).then(host));
                }
                IntentKind::Import => drop(changing.imported.insert(host())),
                IntentKind::Delete => {}
            }
        }
        changing
    }
}

impl Round {
    /// A first one.
    pub fn new(purpose: Purpose, given: &Given) -> Self {
        let (power, renewals, allows_outage) = (Power::default(), Renewals::default(), given.allows_outage());
        Self { purpose, power, only: None, is_first: true, is_whole: false, allows_outage, snapshot: false, renewals }
    }

    /// For stacks that have been planned, and a desired lab that has been checked.
    pub async fn plan(self, stacks: &Stacks<'_>, desired: &Desired, scope: &Scope) -> Result<(Plan, Outlook)> {
        let (session, env) = (stacks.session, &stacks.session.env);
        let mut applies = steps::applies(stacks)?;
        let mut changing = Changing::of(&applies, &session.journal());
        changing.fresh.extend(self.renewals.steps.iter().map(|renew| renew.host.clone()));
        let stopped: BTreeSet<String> = self.power.stopped.keys().cloned().collect();
        let mut given = Circumstances {
            only: self.only.as_ref().map(|hosts| hosts.iter().cloned().collect()),
            fresh: &changing.fresh | &changing.renamed_bare,
            restarting: &changing.updated | &stopped,
            imported: changing.imported.clone(),
            ..Circumstances::default()
        };
        let selection = changed::select(session, desired, scope, &mut given).await?;
        let outages = match &self.only {
            Some(hosts) => downtime::of_turns(session, hosts).await?,
            None => {
                let missing = self.power.missing.keys().cloned().collect();
                let setting = Setting { planned: desired, started: &stopped, missing, is_whole: self.is_whole };
                downtime::of_applies(session, &mut applies, setting).await?
            }
        };

        let mut shown = event::Plan {
            resources: waiting(stacks),
            inventory: diff::inventory_changes(desired, env),
            dns: diff::dns_changes(desired, env),
            playbooks: selection.describe(env, desired),
            ..event::Plan::default()
        };
        let turns = self.only.clone().unwrap_or_else(|| applies.iter().flat_map(|apply| apply.turns.clone()).collect());
        if turns.len() > 1 {
            shown.notes.push(problem(format!("one at a time: {}", names::list(&turns))));
        } else if env.dns.as_ref().is_some_and(|dns| !dns.verify) {
            shown.notes.extend(notes::dns_outage(&applies, desired));
        }
        match self.purpose {
            Purpose::Rebuild(_) => shown.notes.extend(notes::data_disks(stacks)),
            _ => shown.notes.extend(cover::restorable(stacks, &self.power.absent).await?),
        }
        shown.notes.extend(notes::adoptions(session, desired, scope, &(&changing.fresh | &changing.renamed)));
        shown.notes.extend(notes::untold_machines(&applies, desired, stacks.hosts_with_machines()));
        shown.notes.extend(unmatched::notes(stacks, desired));
        shown.notes.extend(selection.reasons());
        if env.dns.is_none() {
            shown.notes.push(problem("DNS is skipped: the settings have no dns key"));
        }
        notes::add_edits(session, desired, &mut shown).await;
        if self.purpose == Purpose::Up {
            rehearsed::add(env, desired, &mut shown)?;
        }

        let mut evidence = evidence::of(stacks, scope)?;
        evidence.proofs.absent = self.power.absent;
        (evidence.outages, evidence.allows_outage) = (outages, self.allows_outage);
        evidence.doubts = power::doubts(stacks).await?;
        evidence.zone_losses = evidence::zone_losses(session, desired, scope, changing.all);

        let mut steps = Vec::new();
        if self.is_first {
            steps.push(Step::Hook(Hook::BeforeUp));
        }
        if self.snapshot {
            let configured = &selection.hosts[&Stage::Bootstrap] | &selection.hosts[&Stage::Site];
            let staying = &(&configured | &changing.updated) - &changing.fresh;
            steps.extend(snapshots::before_up(stacks, desired, &staying).await?.map(Step::Snapshot));
        }
        if self.is_first && !scope.bootstrap.is_empty() {
            steps.push(Step::OweBootstrap(scope.bootstrap.clone()));
        }
        if !stopped.is_empty() {
            steps.push(Step::Start(self.power.stopped));
        }
        let fit = fit::check(stacks, &steps).await?;
        evidence.obstacles = [fit.obstacles, self.renewals.fit.obstacles, super::imports::taken(stacks)].concat();
        evidence.strangers = self.renewals.strangers;
        shown.notes.extend([fit.notes, self.renewals.fit.notes].concat());
        steps.extend(self.renewals.steps.into_iter().map(|renew| Step::Renew(Box::new(renew))));
        steps.extend(applies.into_iter().map(Step::Apply));
        if !stacks.is_waiting() {
            steps.push(Step::Hook(Hook::AfterApply));
        }
        let outlook = Outlook { selection, fresh: changing.fresh, stopped, health: given.health };
        Ok((Plan::new(self.purpose, evidence, steps).showing(shown), outlook))
    }
}

fn waiting(stacks: &Stacks<'_>) -> Vec<Change> {
    let waiting = stacks.runs.iter().filter_map(|run| Some((run.name(), run.waits_for()?)));
    let line = |(name, why): (&str, &str)| Change {
        stack: Some(name.into()),
        ..Change::new(Action::Unknown, format!("stack:{name}"), why)
    };
    waiting.map(line).collect()
}
