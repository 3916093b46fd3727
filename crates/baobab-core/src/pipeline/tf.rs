//! `tf`: Terraform alone, under the lock, with a note of the machines that it made.

use std::collections::{BTreeMap, BTreeSet};

use super::consent;
use super::stacks::{Stacks, Unit};
use crate::error::{Result, problem};
use crate::inventory::Written;
use crate::names;
use crate::session::Session;
use crate::terraform::{self, Inputs, Root, State};

pub async fn tf(session: &Session<'_>, args: &[String]) -> Result<()> {
    let (env, options) = (&session.env, &session.options);
    let mut stacks = Stacks::load(session).await?;
    let chosen: Vec<&Unit<'_>> = stacks.units.iter().filter(|unit| unit.chosen).collect();
    let [Unit { root: Root { stack, .. }, .. }] = chosen[..] else {
        let hint = format!("pass --stack with one of {}", names::list(env.stacks.iter().map(|stack| &stack.name)));
        return Err(problem(format!("{} has several stacks", env.name)).hint(hint).into());
    };
    let (stack, changes_state) = (*stack, terraform::changes_state(args));
    if changes_state && (env.protected || options.confirm.is_some()) {
        consent::confirmed(session, "changing its state")?;
    }
    stacks.guard()?;
    let gives_input =
        |unit: &Unit<'_>| Root::wants_variables(args) && stack.inputs.values().any(|(from, _)| from == unit.name());
    for unit in stacks.units.iter().filter(|unit| gives_input(unit) || (unit.chosen && Root::wants_init(args))) {
        unit.root.follow_backend(options.migrate_state, options.start_afresh).await?;
        unit.root.init_if_needed().await?;
    }
    stacks.read_states(gives_input).await?;
    let unit = stacks.unit(&stack.name);
    let inputs = if Root::wants_variables(args) { stacks.inputs_of(unit)?.map_err(problem)? } else { Inputs::new() };

    // Mending a state that can't be read is one of this command's uses.
    let before = if changes_state && Root::wants_init(args) { unit.root.state().await.ok() } else { None };
    before.iter().try_for_each(|state| unit.root.keep_copy(state))?;
    let code = unit.root.pass_through(args, &inputs).await?;
    if let Some(before) = before
        && let Ok(after) = unit.root.state().await
        && after.id != before.id
    {
        session.reporter.changed(format!("changed the state of {}", unit.root.place()));
        if args.iter().find(|arg| !arg.starts_with('-')).is_some_and(|verb| verb == "apply" || verb == "destroy") {
            note_machines(&stacks, unit, &before, &after)?;
        }
    }
    session.reporter.exit_as(code);
    Ok(())
}

fn note_machines(stacks: &Stacks<'_>, unit: &Unit<'_>, before: &State, after: &State) -> Result<()> {
    let session = stacks.session;
    let mut known: BTreeMap<String, String> =
        Written::read(&session.env).map(|written| stacks.known_hosts(&written)).unwrap_or_default();
    for (key, name) in
        [before, after].into_iter().filter_map(|state| unit.read(&state.outputs)).flat_map(|reading| reading.keys)
    {
        known.extend([(key, name.clone()), (name.clone(), name)]);
    }
    let only_in = |state: &State, other: &State| -> Vec<String> {
        let others: BTreeSet<&String> = other.machines.values().map(|(_, identity)| identity).collect();
        let machines = state.machines.values().filter(|(_, identity)| !others.contains(identity));
        machines
            .filter_map(|(machine, _)| machine.host(&known).map(|(_, host)| host).or(machine.names.first().cloned()))
            .collect()
    };
    let (gone, made) = (only_in(before, after), only_in(after, before));
    gone.iter().chain(&made).try_for_each(|host| session.forget_key(host))?;
    session.record(|journal| {
        gone.iter().for_each(|host| journal.machine_gone(host));
        made.iter().for_each(|host| journal.machine_made(host, false));
    })?;
    if !made.is_empty() {
        let note = problem(format!("new machines: {}", names::list(&made)));
        session.reporter.note(note.hint(format!("`baobab up {}` bootstraps and configures them", session.env.name)));
    }
    Ok(())
}
