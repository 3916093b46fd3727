//! The one plan: VMs, inventory, DNS and playbooks, as a value that `up` goes on to apply.

use std::collections::{BTreeMap, BTreeSet};

use super::agenda::{Agenda, Scope};
use super::power::{self, Power};
use super::{Picture, Stacks, consent};
use crate::ansible::inputs;
use crate::command::Options;
use crate::error::{Error, Kind, Result, problem};
use crate::event::{Action, Change, Event, Plan, Problem};
use crate::inventory::Written;
use crate::session::Session;
use crate::store::journal::IntentKind;
use crate::{git, names};

pub struct Proposal {
    pub picture: Picture,
    pub power: Power,
    pub agenda: Agenda,
    pub plan: Plan,
    /// Hosts that get a new machine, and those whose machine is changed in place.
    pub fresh: BTreeSet<String>,
    pub updated: BTreeSet<String>,
    doomed: Vec<Problem>,
}

impl Proposal {
    pub async fn make(stacks: &mut Stacks<'_>) -> Result<Self> {
        let session = stacks.session;
        let written = Written::read(&session.env)?;
        let (planned, guests) = tokio::join!(stacks.plan(), power::unrefreshed_guests(session, &written.fleet));
        if let Err(mut error) = planned {
            // What is wrong with the playbooks should not take another round to find.
            if error.kind == Kind::Failed
                && let Ok(picture) = Picture::as_written(session, None).await
            {
                error.problems.extend(picture.playbook_problems(session));
            }
            return Err(error);
        }
        stacks.refuse_lost_state(&written)?;
        drop(written);
        let mut picture = stacks.picture().await?;
        picture.check(session)?;
        let power = Power::read(stacks, &picture, guests?).await?;
        if !power.missing.is_empty() {
            for (host, address) in &power.missing {
                let stack = &picture.census.fleet[host.as_str()].stack;
                let unit = stacks.units.iter_mut().find(|unit| unit.name() == stack);
                unit.into_iter().for_each(|unit| unit.mode.replace.push(address.clone()));
            }
            stacks.plan().await?;
            picture = stacks.picture().await?;
        }
        Self::of(stacks, picture, power, Scope::of_options(session)).await
    }

    /// For stacks that have been planned, and a picture that has been checked.
    pub async fn of(stacks: &Stacks<'_>, picture: Picture, power: Power, mut scope: Scope) -> Result<Self> {
        let (session, env) = (stacks.session, &stacks.session.env);
        let intents: Vec<_> = stacks.plans().flat_map(|(unit, plan)| unit.intents(plan)).collect();
        let hosts = |kinds: &[IntentKind]| -> BTreeSet<String> {
            intents.iter().filter(|intent| kinds.contains(&intent.kind)).map(|intent| intent.host.clone()).collect()
        };
        let fresh = hosts(&[IntentKind::Create, IntentKind::Replace]);
        let updated = hosts(&[IntentKind::Update, IntentKind::RenewKeys]);
        scope.fresh = fresh.clone();
        scope.restarting = updated.iter().chain(power.stopped.keys()).cloned().collect();
        let agenda = Agenda::new(session, &picture, &scope);

        let mut plan =
            Plan { env: env.name.to_string(), playbooks: agenda.describe(session, &picture), ..Plan::default() };
        stacks.describe(&picture.census.fleet, &power.missing.keys().map(String::as_str).collect(), &mut plan);
        plan.vms.extend(
            power.stopped.iter().map(|(host, guest)| {
                Change::new(Action::Start, host, format!("is {}, and keeps its data", guest.power))
            }),
        );
        (plan.inventory, plan.dns) = (picture.inventory_changes(env), picture.dns_changes(env));
        plan.losses.extend(picture.zone_losses(session, &intents.iter().map(|intent| intent.host.clone()).collect()));
        plan.notes.extend(dns_outage(stacks, &picture));
        plan.notes.extend(adoptions(session, &picture, &fresh));
        plan.notes.extend(agenda.reasons());
        if env.dns.is_none() {
            plan.notes.push(problem("DNS is skipped: the settings have no dns key"));
        }
        add_edits(session, &picture, &mut plan).await;
        Ok(Self { picture, power, agenda, plan, fresh, updated, doomed: stacks.doomed() })
    }

    /// With no plan of Terraform's: only the playbooks would run.
    pub fn idle(session: &Session<'_>, picture: Picture) -> Self {
        let agenda = Agenda::new(session, &picture, &Scope::default());
        let (power, plan, fresh, updated, doomed) = Default::default();
        Self { picture, power, agenda, plan, fresh, updated, doomed }
    }

    pub fn show(&self, session: &Session<'_>) -> Result<()> {
        session.reporter.emit(Event::Plan(self.plan.clone()));
        match self.doomed.is_empty() {
            true => Ok(()),
            false => Err(Error { kind: Kind::Refused, problems: self.doomed.clone() }),
        }
    }

    /// Shows the plan and gets consent to it.
    pub async fn put(&self, session: &Session<'_>) -> Result<()> {
        self.show(session)?;
        consent::to_plan(session, &self.plan).await
    }
}

fn dns_outage(stacks: &Stacks<'_>, picture: &Picture) -> Option<Problem> {
    let resources = stacks.plans().flat_map(|(_, plan)| plan.changed());
    let down = resources.filter(|resource| resource.effects.goes_down || resource.action == Action::Replace);
    let down: BTreeSet<&str> = down.filter_map(|resource| resource.host.as_deref()).collect();
    let existing = picture.zones.servers.iter().map(|server| server.name.as_str());
    let servers: Vec<&str> = existing
        .filter(|name| {
            down.contains(name)
                || picture.written.fleet.contains_key(*name)
                || !picture.census.fleet.contains_key(*name)
        })
        .collect();
    let outage = problem(format!("all DNS servers go down at once: {}", names::list(&servers)));
    let outage = outage.hint("the lab has no names meanwhile; to avoid that, change one server at a time");
    (!servers.is_empty() && servers.iter().all(|server| down.contains(server))).then_some(outage)
}

fn adoptions(session: &Session<'_>, picture: &Picture, fresh: &BTreeSet<String>) -> Option<Problem> {
    let (journal, forced) = (session.journal(), &session.options.bootstrap);
    let is_unknown =
        |host: &String| !journal.hosts.contains_key(host) && !fresh.contains(host) && !forced.contains(host);
    let adopted: Vec<String> = picture.ours(session).into_iter().filter(is_unknown).collect();
    let note = problem(format!("already in the state, so adopted without bootstrap: {}", names::list(&adopted)));
    Some(note.hint(format!("if one needs it, pass --bootstrap {}", adopted.first()?)))
}

/// In a protected environment, the playbooks and variables that differ from those of the last good run.
pub async fn add_edits(session: &Session<'_>, picture: &Picture, plan: &mut Plan) {
    let env = &session.env;
    if !env.protected {
        return;
    }
    let (now, last_good) =
        (inputs::all_files(env, &picture.survey).digests(&env.lab.root), session.journal().last_good.clone());
    let committed = git::committed(&session.runner, &env.lab.root).await;
    let standing = |file: &str| match &committed {
        Some(committed) if committed.contains(file) => "committed",
        Some(_) => "NOT COMMITTED",
        None => "not in git",
    };
    let before: BTreeMap<String, String> = last_good.unwrap_or_else(|| {
        plan.notes.push(problem(
            "this machine has no good run to compare with, so only files that are not committed are listed",
        ));
        now.iter()
            .filter(|(file, _)| standing(file) != "NOT COMMITTED")
            .map(|(file, digest)| (file.clone(), digest.clone()))
            .collect()
    });
    let edit = |file: &String| match (before.get(file), now.get(file)) {
        (old, new) if old == new => None,
        (_, None) => Some(Change::new(Action::Delete, file, "")),
        (old, _) => {
            Some(Change::new(if old.is_some() { Action::Update } else { Action::Create }, file, standing(file)))
        }
    };
    plan.edits = before.keys().chain(now.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(edit).collect();
}

/// The flags with which `up` makes the same plan.
pub fn narrowing_flags(options: &Options) -> String {
    let valued = [
        ("--stack", options.stacks.clone()),
        ("--limit", Vec::from_iter(options.limit.clone())),
        ("--bootstrap", options.bootstrap.clone()),
    ];
    let valued = valued
        .iter()
        .flat_map(|(flag, values)| values.iter().map(move |value| format!(" {flag} {}", consent::word(value))));
    let plain = [(" --changed", options.changed), (" --start-afresh", options.start_afresh)];
    valued.chain(plain.into_iter().filter(|(_, given)| *given).map(|(flag, _)| flag.into())).collect()
}
