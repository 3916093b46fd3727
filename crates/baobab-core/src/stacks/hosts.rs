//! From the stacks' outputs to one fleet, and from hosts to their machines.

use std::collections::BTreeSet;

use super::{StackRun, Stacks};
use crate::config::Environment;
use crate::error::{Result, problem};
use crate::event::{Action, Problem};
use crate::fleet::{self, Host, StackHosts};
use crate::machine::{Join, Machine, Misjoin, Roll};
use crate::terraform::{Changes, State};

/// The hosts before and after the plans.
#[derive(Default)]
pub struct Rolls {
    before: Roll,
    after: Roll,
    /// The hosts that have a machine once the plans are applied.
    pub staying: BTreeSet<String>,
    misjoins: Vec<Misjoin>,
}

impl Rolls {
    /// For a plan that is made afresh in mid-apply.
    pub fn name_again(&self, stack: &str, changes: &mut Changes) {
        self.before.name(of_stack(stack, changes.old_machines()));
        self.after.name(of_stack(stack, changes.new_machines()));
    }
}

fn of_stack<'s, 'm>(
    stack: &'s str,
    machines: impl IntoIterator<Item = &'m mut Machine>,
) -> Vec<(&'s str, &'m mut Machine)> {
    machines.into_iter().map(|machine| (stack, machine)).collect()
}

/// The hosts as they will be. A stack that can't say yet keeps those that the generated inventory has for it.
pub fn gather(stacks: &Stacks<'_>) -> Result<StackHosts> {
    let (session, mut all, mut hosts) = (stacks.session, StackHosts::default(), Vec::new());
    let written = session.written()?;
    let is_own = written.written_for_other(&session.env).is_none();
    for run in &stacks.runs {
        let lacking = run.lacks_output().filter(|_| !run.mode.destroy);
        let reading = run.read(run.outputs());
        let is_unread = run.state().is_none() && run.changes().is_none();
        let is_open = is_unread || run.waits_for().is_some() || lacking.is_some();
        let is_stored = run.changes().is_none() && !run.state_is_empty();
        let is_outdated = is_stored && session.journal().outdated_outputs.contains(run.name());
        let is_partial = is_open || is_outdated || reading.as_ref().is_some_and(|reading| reading.partial);
        let keeps_old = is_partial || (!run.chosen && reading.is_none());
        all.partial |= is_partial || (keeps_old && run.root.stack.hosts.is_some());
        all.problems.extend(lacking);

        let mut reading = reading.unwrap_or_default();
        if let Some((name, host)) = &run.lists_besides {
            reading.hosts.retain(|(other, _)| other != name);
            reading.hosts.push((name.clone(), host.clone()));
        }
        if keeps_old && is_own {
            let listed: BTreeSet<_> = reading.hosts.iter().map(|(name, _)| name).collect();
            let old = written.fleet.iter().filter(|(name, host)| host.stack == run.name() && !listed.contains(name));
            hosts.extend(old.map(|(name, host)| (name.clone(), host.clone())));
        }
        hosts.append(&mut reading.hosts);
        all.unsure.append(&mut reading.unsure);
        all.problems.append(&mut reading.problems);
        reading.notes.into_iter().for_each(|note| session.reporter.note(note));
    }
    let (fleet, twice) = fleet::join(hosts, &|host: &Host| stacks.run(&host.stack).root.place());
    all.problems.extend(twice);
    // Terraform may be about to write the user's own inventory.
    all.partial |= !session.env.generate && stacks.changes().any(|(_, changes)| changes.has_changes());
    Ok(StackHosts { fleet, ..all })
}

/// Gives every machine its host. `surveyed` are the hosts that Ansible knows, which count for a user's own inventory.
pub fn name_machines<'n>(stacks: &mut Stacks<'_>, surveyed: impl IntoIterator<Item = &'n String>) -> Result<()> {
    let session = stacks.session;
    let mut before = Roll::default();
    session.written()?.fleet.iter().for_each(|(name, host)| before.add_host(name, host));
    let (joins, surveyed) = (joins(&session.env), surveyed.into_iter().collect::<BTreeSet<_>>());
    if !session.env.generate {
        surveyed.iter().for_each(|name| before.add_name(name));
    }
    // With a generated inventory, a join may also be for a hand-kept host beside it.
    let is_own = |join: &&Join| !session.env.generate || surveyed.contains(&join.host);
    joins.iter().filter(is_own).for_each(|join| before.add_name(&join.host));
    for run in &stacks.runs {
        let reading = run.state().and_then(|state| run.outline(&state.outputs));
        reading.iter().for_each(|reading| before.add_reading(run.name(), reading));
    }
    let mut after = before.clone();
    for (run, changes) in stacks.changes() {
        run.outline(&changes.outputs).iter().for_each(|reading| after.add_reading(run.name(), reading));
    }
    let changing_hands = changing_hands(stacks);
    let holds_now = |join: &&Join| !changing_hands.contains(&(join.stack.as_str(), join.guest.as_str()));
    before.set_joins(joins.iter().filter(holds_now).cloned().collect());
    after.set_joins(joins);
    before.name(stacks.runs.iter_mut().flat_map(|run| of_stack(run.name(), run.old_machines())).collect());
    let misjoins =
        after.name(stacks.runs.iter_mut().flat_map(|run| of_stack(run.name(), run.new_machines())).collect());
    let staying = stacks.runs.iter().flat_map(staying_hosts).collect();
    stacks.rolls = Rolls { before, after, staying, misjoins };
    Ok(())
}

pub fn joins(env: &Environment) -> Vec<Join> {
    let mut joins = Vec::new();
    for stack in &env.stacks {
        for (host, guest) in stack.hosts.iter().flat_map(|shape| &shape.guests) {
            joins.push(Join { stack: stack.name.clone(), host: host.clone(), guest: guest.clone() });
        }
    }
    joins
}

/// The stacks and addresses whose machine gives way to one of another name, or to none. A join to such an address
/// may have been written for what comes, so it doesn't name what goes.
fn changing_hands<'s>(stacks: &'s Stacks<'_>) -> BTreeSet<(&'s str, &'s str)> {
    let mut found = BTreeSet::new();
    for (run, changes) in stacks.changes() {
        for resource in changes.resources.iter().filter(|resource| resource.goes() && resource.deposed.is_none()) {
            let [old, new] = [&resource.old, &resource.new].map(|side| side.as_ref().map(Machine::own_name));
            if old != new {
                found.insert((run.name(), resource.address.as_str()));
            }
        }
    }
    found
}

/// The joins that contradict what the planned machines' names and ids say.
pub fn misjoined(stacks: &Stacks<'_>) -> Vec<Problem> {
    let describe = |Misjoin { join, why }: &Misjoin| {
        let place = stacks.session.env.layers.place(&["stacks", &join.stack, "hosts", "guests", &join.host]);
        let wrong = problem(format!("{} can't be joined to {}: {why}", join.host, join.guest)).at(place);
        wrong.hint("give the address of this host's own guest, or remove the line")
    };
    stacks.rolls.misjoins.iter().map(describe).collect()
}

/// Whether the settings give the machine at this address to another host than `host`.
pub fn is_joined_elsewhere(env: &Environment, stack: &str, state: &State, address: &str, host: &str) -> bool {
    let mut others = joins(env).into_iter().filter(|join| join.stack == stack && join.host != host).peekable();
    let object = others.peek().and_then(|_| state.live().find(|object| object.address == address));
    object.and_then(|object| object.machine.as_ref()).is_some_and(|machine| others.any(|join| join.names(machine)))
}

/// Names the machines of a state that has changed under a run, by its own outputs.
pub fn name_state(stacks: &Stacks<'_>, run: &StackRun<'_>, state: &mut State) {
    let mut roll = stacks.rolls.before.clone();
    run.read(&state.outputs).iter().for_each(|reading| roll.add_reading(run.name(), reading));
    roll.name(of_stack(run.name(), state.machines()));
}

/// The machines that a stack will have.
pub fn staying_machines<'r>(run: &'r StackRun<'_>) -> Vec<&'r Machine> {
    match run.changes() {
        Some(changes) => {
            let staying = changes.resources.iter().filter(|resource| resource.action != Action::Forget);
            staying.filter_map(|resource| resource.new.as_ref()).collect()
        }
        None => run.state().into_iter().flat_map(State::live).filter_map(|object| object.machine.as_ref()).collect(),
    }
}

/// The hosts whose machines a stack will have.
pub fn staying_hosts(run: &StackRun<'_>) -> Vec<String> {
    staying_machines(run).into_iter().filter_map(|machine| machine.host.clone()).collect()
}
