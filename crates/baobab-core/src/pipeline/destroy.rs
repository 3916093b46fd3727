//! `destroy`: the teardown playbook, then the stacks in reverse order.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::crew::{Before, Crew};
use super::generate::OldZone;
use super::stacks::{Stacks, Standing, Unit};
use super::{Picture, agenda, consent, generate, hooks, power};
use crate::config::Stage;
use crate::dns::Zones;
use crate::error::{Error, Kind, Result, gather, problem};
use crate::event::{Action, Change, Event, Plan, Playbook};
use crate::inventory::Written;
use crate::names::count;
use crate::session::Session;

pub async fn destroy(session: &Session<'_>) -> Result<()> {
    let (env, options) = (&session.env, &session.options);
    let mut stacks = Stacks::open(session, false).await?;
    stacks.read_states(|_| true).await?;
    let written = Written::read(env)?;
    stacks.refuse_lost_state(&written)?;
    let mut plan = Plan { env: env.name.to_string(), ..Plan::default() };
    let kept = choose(&mut stacks)?;

    // The teardown needs the inventory as it is, and nothing else here may depend on Ansible.
    let why_not = match &env.playbooks[&Stage::Teardown] {
        playbooks if playbooks.is_empty() => Some("there is no playbook"),
        _ if options.skip_teardown => Some("--skip-teardown"),
        _ => (!options.stacks.is_empty()).then_some("--stack leaves the rest of the environment"),
    };
    let teardown = match why_not {
        Some(_) => None,
        None => Some(Teardown::new(session, stacks.picture().await.map_err(skippable)?)?),
    };
    let known = stacks.known_hosts(&written);
    plan_all(&mut stacks, &known).await?;
    power::refuse_blind_token(&stacks).await?;
    stacks.describe(&written.fleet, &BTreeSet::new(), &mut plan);
    plan.resources.extend(kept);
    plan.losses.clear();
    let is_going = |stack: &str| stacks.units.iter().all(|unit| unit.name() != stack || unit.mode.destroy);
    let gone = written.fleet.iter().filter(|(_, host)| is_going(&host.stack));
    let gone: Vec<String> = gone.map(|(name, _)| name.to_string()).collect();
    plan.inventory = gone.iter().map(|host| Change::new(Action::Delete, host, "")).collect();
    if !gone.is_empty() {
        let (action, what) = match gone.len() == written.fleet.len() {
            true => (Action::Delete, "ZONE"),
            false => (Action::Update, "ZONE loses these hosts"),
        };
        let zones = OldZone::read_all(env, &Zones::default())?;
        plan.dns = zones.keys().map(|zone| Change::new(action, zone, what)).collect();
    }
    let hosts: Vec<String> = teardown.iter().flat_map(|teardown| teardown.hosts.iter().cloned()).collect();
    let reason = why_not.or(hosts.is_empty().then_some("no play matches a host"));
    let file = env.playbooks[&Stage::Teardown].first().map(|path| env.lab.show(path));
    plan.playbooks.push(Playbook { step: "teardown".into(), file, hosts, reason: reason.map(Into::into) });
    session.reporter.emit(Event::Plan(plan));
    let doomed = stacks.doomed();
    if !doomed.is_empty() {
        return Err(Error { kind: Kind::Refused, problems: doomed });
    }
    consent::confirmed(session, &format!("destroying {}", env.name))?;

    hooks::run(session, "before_destroy").await?;
    match (teardown, reason) {
        (Some(teardown), None) => teardown.run(session).await.map_err(skippable)?,
        (_, why) => session.reporter.skipped("teardown", why.unwrap_or_default()),
    }
    stacks.apply_plans(&known).await?;
    gone.iter().try_for_each(|host| session.forget_key(host))?;
    session.record(|journal| gone.iter().for_each(|host| journal.machine_gone(host)))?;
    let has_hosts = |unit: &Unit<'_>| !unit.state_is_empty && unit.root.stack.hosts.is_some();
    match stacks.units.iter().any(has_hosts) {
        true => stacks.picture().await?.write(session).await,
        false => generate::clear(session, stacks.public_key.as_deref()),
    }
}

/// Marks the stacks that go, and describes those that stay.
fn choose(stacks: &mut Stacks<'_>) -> Result<Vec<Change>> {
    let allowed = &stacks.session.options.allow_destroy;
    let flag = |unit: &Unit<'_>| format!("stack:{}", unit.name());
    let is_kept = |unit: &Unit<'_>| unit.root.stack.keep && !allowed.contains(&flag(unit));
    let (mut staying, mut going) = (Vec::new(), Vec::new());
    for unit in stacks.units.iter().filter(|unit| unit.chosen) {
        let mut users =
            stacks.units.iter().filter(|other| !other.state_is_empty && stacks.depends(other.name(), unit.name()));
        let why = match users.clone().find(|other| is_kept(other)) {
            _ if is_kept(unit) => format!("is kept, unless you pass --allow-destroy {}", flag(unit)),
            Some(other) => format!("stays, since the kept stack {} needs it", other.name()),
            None => {
                if let Some(other) = users.find(|other| !other.chosen) {
                    let needed = problem(format!("the stack {} still needs {}", other.name(), unit.name()));
                    return Err(needed.hint(format!("add --stack {}", other.name())).refusal());
                }
                going.push(unit.name());
                continue;
            }
        };
        staying.push(Change { stack: Some(unit.name().into()), ..Change::new(Action::Keep, flag(unit), why) });
    }
    stacks.units.iter_mut().for_each(|unit| unit.mode.destroy = going.contains(&unit.name()));
    Ok(staying)
}

/// Every input comes from a state that still stands, so all stacks can be planned at once.
async fn plan_all(stacks: &mut Stacks<'_>, known: &std::collections::BTreeMap<String, String>) -> Result<()> {
    let (session, all) = (stacks.session, &*stacks);
    let is_due = |unit: &Unit<'_>| unit.mode.destroy && !unit.state_is_empty;
    let plan = async |unit: &Unit<'_>| {
        let step = session.reporter.step(session.env.step_name("plan", unit.root.stack))?;
        let inputs = all.inputs_of(unit)?.map_err(problem)?;
        let mut plan = unit.root.plan(&unit.mode, &inputs).await?;
        plan.name_machines(known);
        step.done(count(plan.changed().count(), "change"));
        Ok((plan, inputs))
    };
    let plans = gather(join_all(all.units.iter().filter(|unit| is_due(unit)).map(plan)).await)?;
    for (unit, (plan, inputs)) in stacks.units.iter_mut().filter(|unit| is_due(unit)).zip(plans) {
        (unit.standing, unit.inputs) = (Standing::Planned(Box::new(plan)), inputs);
    }
    Ok(())
}

fn skippable(mut error: Error) -> Error {
    if error.kind == Kind::Failed {
        let stopped = problem("the teardown can't be done, so nothing was destroyed");
        error.problems.push(stopped.hint("mend it, or pass --skip-teardown to leave behind what it would remove"));
    }
    error
}

struct Teardown {
    picture: Picture,
    hosts: BTreeSet<String>,
}

impl Teardown {
    fn new(session: &Session<'_>, picture: Picture) -> Result<Self> {
        let playbooks = &session.env.playbooks[&Stage::Teardown];
        if playbooks.iter().any(|playbook| !picture.survey.playbooks.contains_key(playbook)) {
            return Err(skippable(Error { kind: Kind::Failed, problems: picture.playbook_problems(session) }));
        }
        let hosts = picture
            .survey
            .hosts_of(playbooks)
            .into_iter()
            .filter(|host| !agenda::excluded(session, &picture, host))
            .collect();
        Ok(Self { picture, hosts })
    }

    async fn run(&self, session: &Session<'_>) -> Result<()> {
        let view = self.picture.stage_files(session)?;
        let mut crew = Crew { inventory: view.source.clone(), ..Crew::new(session, &self.picture)? };
        let ended = crew.play_all("teardown", &session.env.playbooks[&Stage::Teardown], &self.hosts).await;
        crew.finish(ended.map(drop), Before::default()).await
    }
}
