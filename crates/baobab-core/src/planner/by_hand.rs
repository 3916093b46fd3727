//! The plan of `tf`. It is the user's own hand, so all that is judged is whose state it would change.

use std::collections::BTreeSet;

use super::{evidence, open};
use crate::error::{Result, problem};
use crate::execute::Run;
use crate::plan::{ByHand, Plan, Purpose, StackFacts, Step};
use crate::request::Scope;
use crate::stacks::{StackRun, Stacks, by_hand, facts, hosts, units};
use crate::terraform::backend::Backend;
use crate::terraform::{Arguments, Changes, Mode, State};
use crate::{files, names};

pub async fn plan(run: &mut Run<'_>, args: &[String], scope: &Scope) -> Result<Plan> {
    let (env, typed) = (&run.session.env, Arguments::parse(args));
    let chosen: Vec<_> = run.stacks.runs.iter().filter(|stack| stack.chosen).map(|stack| stack.root.stack).collect();
    let [stack] = chosen[..] else {
        let hint = format!("pass --stack with one of {}", names::list(env.stacks.iter().map(|stack| &stack.name)));
        return Err(problem(format!("{} has several stacks", env.name)).hint(hint).into());
    };
    run.stacks.run(&stack.name).root.hide_typed_secrets(&typed.variables());
    if typed.leaves_own_state() {
        let hint = "choose a root with --stack, and a backend in the settings";
        return Err(problem("that would leave the environment's own state").hint(hint).refusal());
    }
    let purpose = Purpose::ByHand { changes_state: typed.changes_state() };
    open::judge_files(&run.stacks, &purpose, scope)?;
    let after = run.stacks.run(&stack.name).after.clone();
    let gives_input = |name: &str| {
        typed.wants_variables() && (after.contains(name) || stack.inputs.values().any(|(from, _)| from == name))
    };
    for other in env.stacks.iter().map(|other| &other.name) {
        if gives_input(other) || (*other == stack.name && typed.wants_init()) {
            open::initialise(run, other, scope).await?;
        }
    }
    let stacks = &mut run.stacks;
    stacks.read_states(|other| gives_input(other.name())).await?;
    if typed.wants_variables() {
        units::make_ready(stacks, &stack.name).await?;
    } else if stack.is_unit && typed.wants_init() {
        stacks.run(&stack.name).root.init_if_needed().await?;
    }

    let (mends, applies) = (typed.mends(), typed.applies());
    let mut step = ByHand { stack: stack.name.clone(), args: args.into(), mends, applies, ..ByHand::default() };
    if applies && env.backup.storage.is_some() {
        let hint = format!("`baobab backup create {}` takes one of each host", env.name);
        stacks.session.reporter.note(problem("tf takes no backup, whatever Terraform destroys").hint(hint));
    }
    if typed.changes_state() {
        examine(stacks, &typed, scope, &mut step).await?;
    }
    Ok(Plan::new(purpose, evidence::of(stacks, scope)?, vec![Step::ByHand(step)]))
}

/// Reads the states that the command would change, and finds out what it would import.
async fn examine(stacks: &mut Stacks<'_>, typed: &Arguments, scope: &Scope, step: &mut ByHand) -> Result<()> {
    let root = &stacks.run(&step.stack).root;
    let plan_file = typed.plan_file(root.dir());
    // Before an `init`, Terraform's data folder may know another backend, or none.
    let state = if typed.wants_init() { root.state().await } else { root.state_at(&root.backend).await };
    match state {
        Ok(state) => stacks.run_mut(&step.stack).saw_with_text(state),
        Err(error) if step.mends => drop(error.unless_interrupted()?),
        Err(error) => return Err(error),
    }
    let run = stacks.run(&step.stack);
    if let Some(state) = run.state().filter(|_| step.applies) {
        run.root.check_unsaved_was_pushed(state)?;
    }
    if plan_file.is_some() {
        units::refuse_plan_file(run)?;
    }
    let applied_to = run.state().filter(|_| step.applies && plan_file.is_none());
    // With -lock=false, Terraform would not ask.
    if applied_to.is_some_and(|state| run.root.may_lack_endpoint(state)) {
        run.root.prove_endpoint().await?;
    }
    if applied_to.is_some_and(|state| !state.id.lineage.is_empty() || run.root.may_be_unwritable(state)) {
        let evidence = evidence::of(stacks, scope)?;
        open::make_fit(stacks, &evidence).await?;
    }
    hosts::name_machines(stacks, [])?;

    let run = stacks.run(&step.stack);
    step.reaches = other_states(stacks, run, typed).await?;
    let imports = |changes: &Changes| -> BTreeSet<String> {
        let imported = changes.resources.iter().filter(|resource| resource.imports && !resource.goes());
        imported.map(|resource| resource.address.clone()).collect()
    };
    step.imports = match plan_file {
        Some(file) => {
            let changes = run.root.show(&file).await?;
            let is_own = run.state().is_some_and(|state| changes.start_from(state));
            step.foreign_plan = (!is_own).then(|| stacks.session.env.lab.show(&files::tidy(&file)));
            Some(imports(&changes))
        }
        None if step.applies && run.root.source.may_import => {
            let mode = Mode { variables: typed.variables(), ..Mode::default() };
            run.root.plan(&mode, &by_hand::inputs(stacks, run, typed)?).await.ok().as_ref().map(imports)
        }
        None => Some(BTreeSet::new()),
    };
    Ok(())
}

async fn other_states(stacks: &Stacks<'_>, run: &StackRun<'_>, typed: &Arguments) -> Result<Vec<StackFacts>> {
    let (session, mut reached) = (stacks.session, Vec::new());
    for file in typed.state_files(run.root.dir()) {
        let place = Backend::in_file(&session.env.lab, &file).place();
        reached.push(facts::with_state(session, run, place, State::read(&file).ok().as_ref()));
    }
    if let Some(old) = run.root.former_backend()?.filter(|_| !typed.wants_init()) {
        reached.push(facts::with_state(session, run, old.place(), run.root.state_at(&old).await.ok().as_ref()));
    }
    Ok(reached)
}
