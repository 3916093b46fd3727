//! Consent: a yes for changes, and a name for each thing that is lost. `--yes` never covers a loss.

use std::collections::{BTreeMap, BTreeSet};

use super::losses::{self, Lost};
use super::{Approved, Plan, Purpose, Step, guards};
use crate::error::{Error, Result, problem, refuse_on};
use crate::event::Problem;
use crate::names::{self, count};
use crate::reporter::Reporter;
use crate::request::Options;

/// The consent that one command has been given, by flags and by answers.
#[derive(Debug, Default)]
pub struct Given {
    yes: bool,
    names: Vec<String>,
    /// Empty for a bare `--confirm`.
    confirm: Option<String>,
    migrate_state: bool,
    skip_backup: bool,
    allow_outage: bool,
    /// A saved plan is applied with no further question.
    is_final: bool,
    /// The thing that each name has been spent on.
    spent: BTreeMap<String, String>,
    typed: Vec<Lost>,
}

/// What a plan needs besides the names of its losses.
enum Demand {
    Nothing,
    /// `refusal` is for where nobody can be asked.
    Yes {
        question: String,
        given: bool,
        refusal: Problem,
    },
    /// `--confirm`, which a protected environment wants with its name.
    Confirm {
        what: String,
        env: String,
        protected: bool,
    },
}

impl Given {
    pub fn of(options: &Options) -> Self {
        let Options { yes, allow_destroy: names, confirm, migrate_state, skip_backup, allow_outage, plan, .. } =
            options.clone();
        let is_final = plan.is_some();
        Self {
            yes: yes || is_final,
            names,
            confirm,
            migrate_state,
            skip_backup,
            allow_outage,
            is_final,
            ..Self::default()
        }
    }

    pub fn allows_migration(&self) -> bool {
        self.migrate_state
    }

    pub fn skips_backup(&self) -> bool {
        self.skip_backup
    }

    pub fn allows_outage(&self) -> bool {
        self.allow_outage
    }

    /// For a plan that carries on what an approved one has said would follow. A loss still needs its name.
    pub fn carry_on(&mut self) {
        self.yes = true;
    }

    pub fn has_named(&self, name: &str) -> bool {
        self.names.iter().any(|given| given == name)
    }

    /// Spends a name on a loss, if there is one that hasn't gone to another thing.
    fn covers(&mut self, lost: &Lost) -> bool {
        let is_free = |name: &&String| self.spent.get(*name).is_none_or(|thing| *thing == lost.thing);
        let names: Vec<String> =
            self.names.iter().filter(|name| lost.answers_to(name)).filter(is_free).cloned().collect();
        self.spent.extend(names.iter().map(|name| (name.clone(), lost.thing.clone())));
        !names.is_empty() || self.typed.contains(lost)
    }
}

/// Shows the plan, has it judged, and gets all the consent that it needs.
pub async fn ask(plan: Plan, given: &mut Given, user: &Reporter<'_>) -> Result<Approved> {
    plan.review(user)?;
    warn_of_idle_names(&plan, given, user);
    let is_confirmed = |lost: &Lost| plan.purpose == Purpose::Destroy && !lost.is_kept;
    let open: Vec<&Lost> = plan.losses.iter().filter(|lost| !is_confirmed(lost) && !given.covers(lost)).collect();
    match demand(&plan, given) {
        Demand::Nothing | Demand::Yes { given: true, .. } => {}
        Demand::Yes { question, refusal, .. } => match user.confirm(&question).await? {
            Some(true) => {}
            Some(false) if plan.purpose != Purpose::Migrate => return Err(declined()),
            _ => refuse_on([refusal].into_iter().chain(unnamed(&open)).collect())?,
        },
        Demand::Confirm { what, env, protected } => confirmed(given, &what, &env, protected)?,
    }
    for lost in &open {
        let question = format!("{}.\nType {} to go on:", lost.shown.what, lost.shown.name);
        let answer = if given.is_final { None } else { user.ask(question, false).await? };
        match answer {
            Some(typed) if typed.trim() == lost.shown.name => given.typed.push((*lost).clone()),
            Some(_) => return Err(declined()),
            None => refuse_on(unnamed(&open).into_iter().collect())?,
        }
    }
    Ok(Approved::new(plan.steps, plan.evidence.proofs))
}

/// For a part of an approved plan that had to be planned afresh: it is judged, and may do nothing more.
pub fn within(plan: Plan, approved: &Approved) -> Result<Approved> {
    guards::check(&plan.purpose, &plan.evidence, &plan.steps)?;
    let beyond = approved.beyond(&plan.steps, &plan.evidence.proofs);
    if !beyond.is_empty() {
        let grown = problem(format!("the plan has grown since consent: {}", names::list(beyond)));
        return Err(grown.hint("run this again").refusal());
    }
    Ok(Approved::new(plan.steps, plan.evidence.proofs))
}

fn demand(plan: &Plan, given: &Given) -> Demand {
    let (env, protected) = (&plan.evidence.env, plan.evidence.protected);
    let yes = |question: String, why: String| Demand::Yes {
        question,
        given: given.yes,
        refusal: problem(why).hint("pass --yes, or run this on a terminal"),
    };
    let confirm = |what: String| Demand::Confirm { what, env: env.clone(), protected };
    match (&plan.purpose, plan.steps.iter().find(|step| !matches!(step, Step::BackUp(_)))) {
        (Purpose::Up | Purpose::Rebuild(_) | Purpose::Restore(_) | Purpose::Deploy, _) if protected => {
            yes(format!("{env} is protected. Go on?"), format!("{env} is protected"))
        }
        (Purpose::Exec, Some(Step::Exec(step))) if protected => {
            let who = if step.as_root { " as root" } else { "" };
            let question = format!("{env} is protected. Run `{}`{who} on {}?", step.script, names::list(&step.hosts));
            yes(question, format!("{env} is protected"))
        }
        (Purpose::Patch, Some(Step::Patch(step))) => {
            let what = names::list(step.hosts.iter().map(|patch| &patch.host));
            let guarded = if protected { format!("{env} is protected. ") } else { String::new() };
            yes(format!("{guarded}Patch {what}?"), format!("patching {what} needs consent"))
        }
        (Purpose::Destroy, _) => confirm(format!("destroying {env}")),
        (Purpose::ByHand { changes_state: true }, _) if protected || given.confirm.is_some() => {
            confirm("changing its state".into())
        }
        (Purpose::ByHand { .. } | Purpose::Generate | Purpose::Exec, _)
        | (Purpose::Snapshots, Some(Step::Snapshot(_))) => Demand::Nothing,
        (Purpose::Snapshots, Some(Step::Rollback(step))) => {
            let what = format!("{} back to {}", names::list(step.guests.keys()), step.name);
            yes(format!("Roll {what}?"), format!("rolling {what} needs consent"))
        }
        (Purpose::Snapshots, Some(Step::DeleteSnapshot(step))) => {
            let what = format!("the snapshot {} of {}", step.name, names::list(step.guests.keys()));
            yes(format!("Delete {what}?"), format!("deleting {what} needs consent"))
        }
        (Purpose::Backups, Some(Step::DeleteBackups(step))) => {
            let what = count(step.backups.len(), "backup");
            yes(format!("Delete {what}?"), format!("deleting {what} needs consent"))
        }
        (Purpose::Migrate, Some(Step::Migrate(step))) => {
            let (from, to, size) = (&step.from.place, &step.to, count(step.resources, "resource"));
            let refusal = problem(format!("the backend of {} has changed", step.from.root))
                .with([format!("from  {from}"), format!("to    {to}")])
                .at("the new place is empty, so every VM would be made again")
                .hint(format!("`baobab plan {env} --migrate-state` moves the state there; or put the backend back"));
            let question = format!("The backend has changed. Move the state ({size}) from {from} to {to}?");
            Demand::Yes { question, given: given.migrate_state, refusal }
        }
        (Purpose::Reassign, Some(Step::Reassign(step))) => {
            let guarded = step.remove.iter().find(|claim| claim.protects());
            let name = guarded.map_or(env, |claim| &claim.owner.env);
            Demand::Confirm { what: step.what.clone(), env: name.clone(), protected: protected || guarded.is_some() }
        }
        _ if plan.has_changes() || !plan.steps.iter().all(Step::is_harmless) => {
            yes(format!("Apply this plan to {env}?"), "these changes need consent".into())
        }
        _ => Demand::Nothing,
    }
}

/// The flag that meets a demand for `--confirm`.
pub(super) fn flag(env: &str, protected: bool) -> String {
    if protected { format!("--confirm={env}") } else { "--confirm".into() }
}

fn confirmed(given: &Given, what: &str, env: &str, protected: bool) -> Result<()> {
    let why = match given.confirm.as_deref() {
        Some(name) if name == env || (name.is_empty() && !protected) => return Ok(()),
        Some(name) if !name.is_empty() => format!("--confirm names {name}, but this is {env}"),
        _ if protected => format!("{env} is protected, so {what} needs its name"),
        _ => format!("{what} needs --confirm"),
    };
    Err(problem(why).hint(format!("if that is meant, pass {}", flag(env, protected))).refusal())
}

fn declined() -> Error {
    problem("there was no consent").refusal()
}

fn unnamed(open: &[&Lost]) -> Option<Problem> {
    let lines = open.iter().map(|lost| &lost.shown.what);
    let hint = format!("if that is meant, pass{}", losses::flags(open.iter().copied()));
    (!open.is_empty()).then(|| problem("something would be lost for good").with(lines).hint(hint))
}

/// With several stacks, a later round may still need a name, as may a zone after the apply.
fn warn_of_idle_names(plan: &Plan, given: &Given, user: &Reporter<'_>) {
    let is_whole = matches!(plan.purpose, Purpose::Up | Purpose::Rebuild(_) | Purpose::Deploy) && plan.has_changes();
    let names: BTreeSet<&String> = given.names.iter().filter(|_| is_whole && plan.evidence.stacks.len() <= 1).collect();
    for name in names.into_iter().filter(|name| !name.starts_with("zone:")) {
        if !plan.losses.iter().any(|lost| lost.answers_to(name)) {
            user.warn(problem(format!("--allow-destroy {name} names nothing that this plan destroys")));
        }
    }
}
