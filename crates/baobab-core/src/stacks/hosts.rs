//! From the stacks' outputs to one fleet, and from hosts to their machines.

use std::collections::BTreeSet;

use super::{StackRun, Stacks};
use crate::error::Result;
use crate::event::Action;
use crate::fleet::{self, Host, StackHosts};
use crate::machine::{Machine, Roll};
use crate::terraform::{Changes, State};

/// The hosts before and after the plans.
#[derive(Default)]
pub struct Rolls {
    before: Roll,
    after: Roll,
    /// The hosts that have a machine once the plans are applied.
    pub staying: BTreeSet<String>,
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
        let is_partial = is_open || reading.as_ref().is_some_and(|reading| reading.partial);
        let keeps_old = is_partial || (!run.chosen && reading.is_none());
        all.partial |= is_partial || (keeps_old && run.root.stack.hosts.is_some());
        all.problems.extend(lacking);

        let mut reading = reading.unwrap_or_default();
        if keeps_old && is_own {
            let is_unlisted = |name| !reading.hosts.iter().any(|(other, _)| other == name);
            let old = written.fleet.iter().filter(|(name, host)| host.stack == run.name() && is_unlisted(*name));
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
    surveyed.into_iter().filter(|_| !session.env.generate).for_each(|name| before.add_name(name));
    for run in &stacks.runs {
        let reading = run.state().and_then(|state| run.read(&state.outputs));
        reading.iter().for_each(|reading| before.add_reading(run.name(), reading));
    }
    let mut after = before.clone();
    for (run, changes) in stacks.changes() {
        run.read(&changes.outputs).iter().for_each(|reading| after.add_reading(run.name(), reading));
    }
    before.name(stacks.runs.iter_mut().flat_map(|run| of_stack(run.name(), run.old_machines())).collect());
    after.name(stacks.runs.iter_mut().flat_map(|run| of_stack(run.name(), run.new_machines())).collect());
    let staying = stacks.runs.iter().flat_map(staying_hosts).collect();
    stacks.rolls = Rolls { before, after, staying };
    Ok(())
}

/// Names the machines of a state that has changed under a run, by its own outputs.
pub fn name_state(stacks: &Stacks<'_>, run: &StackRun<'_>, state: &mut State) {
    let mut roll = stacks.rolls.before.clone();
    run.read(&state.outputs).iter().for_each(|reading| roll.add_reading(run.name(), reading));
    roll.name(of_stack(run.name(), state.machines()));
}

/// The hosts whose machines a stack will have.
pub fn staying_hosts(run: &StackRun<'_>) -> Vec<String> {
    match run.changes() {
        Some(changes) => {
            let staying = changes.resources.iter().filter(|resource| resource.action != Action::Forget);
            staying.filter_map(|resource| resource.new_host().map(String::from)).collect()
        }
        None => {
            let live = run.state().into_iter().flat_map(State::live);
            live.filter_map(|object| object.machine.as_ref()?.host.clone()).collect()
        }
    }
}
