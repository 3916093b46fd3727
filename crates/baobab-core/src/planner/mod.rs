//! Asks the tools what is so, and makes a [`Plan`] of it.

pub mod backup_report;
pub mod backups;
pub mod by_hand;
pub mod cover;
pub mod deploy;
pub mod destroy;
mod downtime;
pub mod evaluated;
pub mod evidence;
mod fit;
pub mod imports;
mod migration;
mod notes;
pub mod offline;
mod open;
pub mod patch;
mod power;
pub mod reassign;
pub mod rebuild;
pub mod rehearsed;
pub mod renew;
pub mod restore;
mod round;
pub mod saved;
pub mod snapshots;
mod unmatched;

use std::collections::BTreeSet;

use futures_util::future::OptionFuture;

pub use open::{Opening, judge_states, open};

use crate::configure::Circumstances;
use crate::configure::preview::Outlook;
use crate::desired::{self, Asking, Desired, checks};
use crate::error::{Kind, Result, fail_on};
use crate::execute::{Run, execute};
use crate::plan::{Plan, Purpose, consent};
use crate::request::Scope;
use crate::session::Session;
use crate::stacks::{Stacks, claims, hosts, planning, printed};
use power::Power;
use round::Round;
use saved::Saved;

/// Plans `up`, round by round.
pub struct Planner<'s> {
    scope: &'s Scope,
    snapshot: bool,
    /// The plan is to be saved.
    is_kept: bool,
    /// The first round, where it was planned earlier.
    saved: Option<Saved>,
    /// What the last round expects of the hosts. None before the first.
    outlook: Option<Outlook>,
}

impl<'s> Planner<'s> {
    pub fn new(scope: &'s Scope) -> Self {
        Self { scope, snapshot: false, is_kept: false, saved: None, outlook: None }
    }

    pub fn for_saving(scope: &'s Scope, is_kept: bool) -> Self {
        Self { is_kept, ..Self::new(scope) }
    }

    pub fn for_up(scope: &'s Scope, saved: Option<Saved>, snapshot: bool) -> Self {
        Self { saved, snapshot, ..Self::new(scope) }
    }

    pub async fn next_round(&mut self, run: &mut Run<'_>) -> Result<Option<Plan>> {
        if self.outlook.is_some() && !run.stacks.is_waiting() {
            return Ok(None);
        }
        self.round(run).await.map(Some)
    }

    pub async fn round(&mut self, run: &mut Run<'_>) -> Result<Plan> {
        let is_whole = self.is_kept || self.saved.is_some();
        let (desired, power) = match self.saved.take() {
            Some(saved) => saved.load(&mut run.stacks).await?,
            None => plan_afresh(&mut run.stacks, self.scope).await?,
        };
        let is_first = self.outlook.is_none();
        let snapshot = is_first && self.snapshot;
        let round = Round { power, is_first, is_whole, snapshot, ..Round::new(Purpose::Up, &run.given) };
        let (plan, outlook) = round.plan(&run.stacks, &desired, self.scope).await?;
        (run.desired, self.outlook) = (Some(desired), Some(outlook));
        cover::add(run.session, &run.given, plan).await
    }

    /// What the plan found of the hosts' health. A pass counts only as long as nothing has changed.
    pub fn circumstances(self, session: &Session<'_>) -> Circumstances {
        let mut health = self.into_outlook().health;
        if !session.reporter.summary.borrow().changes.is_empty() {
            health.passed.clear();
        }
        Circumstances { health, ..Circumstances::default() }
    }

    pub fn into_outlook(self) -> Outlook {
        self.outlook.unwrap_or_default()
    }
}

async fn plan_afresh(stacks: &mut Stacks<'_>, scope: &Scope) -> Result<(Desired, Power)> {
    let session = stacks.session;
    let is_judged = stacks.runs.iter().all(|run| run.state().is_some());
    // `--changed` mostly follows an edit, after which Ansible must read the lab again. That need not wait for the plan.
    let ansible = if scope.changed && session.env.generate { Some(session.ansible().await?) } else { None };
    let reading =
        OptionFuture::from(ansible.as_ref().map(|ansible| desired::read_ahead(session, ansible, asking(scope))));
    let (planned, guests, _) = tokio::join!(planning::plan(stacks), power::guests_early(session), reading);
    if let Err(mut error) = planned {
        // What is wrong with the playbooks should not take another round to find.
        if error.kind == Kind::Failed
            && let Ok(desired) = Desired::as_written(session, asking(scope)).await
        {
            error.problems.extend(checks::playbook_problems(&desired, session));
        }
        return Err(error);
    }
    if !is_judged {
        judge_states(stacks, &Purpose::Up, scope)?;
    }
    let mut desired = draw_checked(stacks, scope).await?;
    let power = Power::read(stacks, &desired, guests?).await?;
    if !power.missing.is_empty() {
        for missing in power.missing.values() {
            stacks.run_mut(&missing.stack).mode.replace.push(missing.address.clone());
        }
        planning::plan(stacks).await?;
        desired = draw_checked(stacks, scope).await?;
    }
    Ok((desired, power))
}

fn asking(scope: &Scope) -> Asking<'_> {
    Asking { limit: scope.limit.as_deref(), ..Asking::default() }
}

/// The lab as the stacks now describe it. Each machine is given its host.
pub async fn draw(stacks: &mut Stacks<'_>, scope: &Scope) -> Result<Desired> {
    let mut hosts = hosts::gather(stacks)?;
    let printed = printed::read(stacks).map_err(|wrong| hosts.problems.push(wrong)).unwrap_or_default();
    let mut desired = Desired::of(stacks.session, hosts, printed, stacks.public_key.as_deref(), asking(scope)).await?;
    hosts::name_machines(stacks, desired.survey.hosts.keys())?;
    desired.hosts.problems.extend(hosts::misjoined(stacks));
    Ok(desired)
}

async fn draw_checked(stacks: &mut Stacks<'_>, scope: &Scope) -> Result<Desired> {
    let desired = draw(stacks, scope).await?;
    fail_on(checks::problems(&desired, stacks.session, scope))?;
    Ok(desired)
}

/// Once a command has had its consent, the states that it leaves are recorded as this environment's.
pub fn record_states(stacks: &Stacks<'_>, scope: &Scope) -> Result<()> {
    claims::note(stacks, &evidence::of(stacks, scope)?, true)
}

/// The lab once nothing is unknown. What the applies have revealed is checked, and may need consent of its own.
pub async fn desired(run: &mut Run<'_>, scope: &Scope) -> Result<Desired> {
    record_states(&run.stacks, scope)?;
    if let Some(desired) = run.desired.take() {
        return Ok(desired);
    }
    let desired = draw_checked(&mut run.stacks, scope).await?;
    let zone_losses = evidence::zone_losses(run.session, &desired, scope, BTreeSet::new());
    if !zone_losses.is_empty() {
        let evidence = crate::plan::Evidence { zone_losses, ..evidence::of(&run.stacks, scope)? };
        let plan = Plan::new(Purpose::Generate, evidence, Vec::new());
        let approved = consent::ask(plan, &mut run.given, run.session.reporter).await?;
        execute(run, approved).await?;
    }
    Ok(desired)
}
