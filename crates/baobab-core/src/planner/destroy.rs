//! The plan of `destroy`: the teardown playbook, then the stacks in reverse order.

use std::collections::BTreeSet;

use super::{cover, evidence, fit, power};
use crate::config::{Hook, Stage};
use crate::configure::is_excluded;
use crate::desired::{Desired, OldZone, checks};
use crate::dns::Zones;
use crate::error::{Result, fail_on, problem};
use crate::event::{self, Action, Change, Playbook};
use crate::execute::{Run, with_teardown_hint};
use crate::plan::consent::Given;
use crate::plan::{Plan, Purpose, Step, Teardown};
use crate::request::Scope;
use crate::stacks::{StackRun, Stacks, hosts, planning, steps};

/// The generated hosts of the stacks that go.
pub fn going_hosts(stacks: &Stacks<'_>) -> Result<Vec<String>> {
    let stays = |stack: &str| stacks.runs.iter().any(|run| run.name() == stack && !run.mode.destroy);
    let written = stacks.session.written()?;
    Ok(written.fleet.iter().filter(|(_, host)| !stays(&host.stack)).map(|(name, _)| name.to_string()).collect())
}

pub async fn plan(run: &mut Run<'_>, scope: &Scope, skip_teardown: bool) -> Result<Plan> {
    let (session, env, stacks) = (run.session, &run.session.env, &mut run.stacks);
    let kept = choose(stacks, &run.given)?;
    let playbooks = &env.playbooks[&Stage::Teardown];
    // The teardown needs the inventory as it is, and nothing else here may depend on Ansible.
    let hosts = match () {
        () if playbooks.is_empty() => Err("there is no playbook"),
        () if skip_teardown => Err("--skip-teardown"),
        () if !scope.stacks.is_empty() => Err("--stack leaves the rest of the environment"),
        () => {
            let desired = run.desired.insert(super::draw(stacks, scope).await.map_err(with_teardown_hint)?);
            let hosts = to_tear_down(stacks, desired, scope).map_err(with_teardown_hint)?;
            if hosts.is_empty() { Err("no play matches a host that goes") } else { Ok(hosts) }
        }
    };
    planning::plan_destruction(stacks).await?;
    hosts::name_machines(stacks, run.desired.iter().flat_map(|desired| desired.survey.hosts.keys()))?;

    let gone = going_hosts(stacks)?;
    let mut shown = event::Plan { resources: kept, ..event::Plan::default() };
    shown.inventory = gone.iter().map(|host| Change::new(Action::Delete, host, "")).collect();
    if !gone.is_empty() {
        let (action, what) = match gone.len() == session.written()?.fleet.len() {
            true => (Action::Delete, "ZONE"),
            false => (Action::Update, "ZONE loses these hosts"),
        };
        let zones = OldZone::read_all(env, &Zones::default())?;
        shown.dns = zones.keys().map(|zone| Change::new(action, zone, what)).collect();
    }
    shown.playbooks.push(Playbook {
        step: Stage::Teardown.name().into(),
        file: playbooks.first().map(|path| env.lab.show(path)),
        hosts: hosts.clone().unwrap_or_default(),
        reason: hosts.as_ref().err().map(ToString::to_string),
    });

    let mut evidence = evidence::of(stacks, scope)?;
    evidence.doubts = power::doubts(stacks).await?;
    let fit = fit::check(stacks, &[]).await?;
    evidence.obstacles = fit.obstacles;
    shown.notes = fit.notes;
    let mut steps = vec![Step::Hook(Hook::BeforeDestroy), Step::Teardown(Teardown { hosts })];
    steps.extend(steps::applies(stacks)?.into_iter().map(Step::Apply));
    cover::add(session, &run.given, Plan::new(Purpose::Destroy, evidence, steps).showing(shown)).await
}

/// Marks the stacks that go, and describes those that stay.
fn choose(stacks: &mut Stacks<'_>, given: &Given) -> Result<Vec<Change>> {
    let flag = |run: &StackRun<'_>| format!("stack:{}", run.name());
    let is_kept = |run: &StackRun<'_>| run.root.is_kept() && !given.has_named(&flag(run));
    let (mut staying, mut going) = (Vec::new(), Vec::new());
    for run in stacks.runs.iter().filter(|run| run.chosen) {
        let mut users =
            stacks.runs.iter().filter(|other| !other.state_is_empty() && stacks.depends(other.name(), run.name()));
        let why = match users.clone().find(|other| is_kept(other)) {
            _ if is_kept(run) => format!("is kept, unless you pass --allow-destroy {}", flag(run)),
            Some(other) => format!("stays, since the kept stack {} needs it", other.name()),
            None => {
                if let Some(other) = users.find(|other| !other.chosen) {
                    let needed = problem(format!("the stack {} still needs {}", other.name(), run.name()));
                    return Err(needed.hint(format!("add --stack {}", other.name())).refusal());
                }
                going.push(run.name());
                continue;
            }
        };
        staying.push(Change { stack: Some(run.name().into()), ..Change::new(Action::Keep, flag(run), why) });
    }
    stacks.runs.iter_mut().for_each(|run| run.mode.destroy = going.contains(&run.name()));
    Ok(staying)
}

/// Those that the teardown's plays match, but for any that a staying stack lists or has the machine of.
fn to_tear_down(stacks: &Stacks<'_>, desired: &Desired, scope: &Scope) -> Result<Vec<String>> {
    let playbooks = &stacks.session.env.playbooks[&Stage::Teardown];
    if playbooks.iter().any(|playbook| !desired.survey.playbooks.contains_key(playbook)) {
        fail_on(checks::playbook_problems(desired, stacks.session))?;
    }
    let mut staying = BTreeSet::new();
    for run in stacks.runs.iter().filter(|run| !run.mode.destroy) {
        let listed = desired.hosts.fleet.iter().filter(|(_, host)| host.stack == run.name());
        staying.extend(listed.map(|(name, _)| name.to_string()).chain(hosts::staying_hosts(run)));
    }
    let matched = desired.survey.reach_of(playbooks).into_iter();
    Ok(matched.filter(|host| !staying.contains(host) && !is_excluded(desired, scope, host)).collect())
}
