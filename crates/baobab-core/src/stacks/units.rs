//! Stacks that are Terragrunt's units: their order, and that none is planned on mock outputs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use petgraph::graphmap::DiGraphMap;

use super::{StackRun, Stacks};
use crate::config::units;
use crate::error::{Result, fail_on, gather, problem};
use crate::names;
use crate::session::Session;
use crate::terraform::Reading;

fn is_same_folder(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

fn run_at<'r, 'a>(runs: &'r [StackRun<'a>], dir: &Path) -> Option<&'r StackRun<'a>> {
    runs.iter().find(|run| is_same_folder(&run.root.stack.dir, dir))
}

/// Asks Terragrunt about each unit, and puts the stacks in the order that their dependencies give.
pub(super) async fn load(session: &Session<'_>, runs: &mut [StackRun<'_>], named: &[String]) -> Result<()> {
    note_unlisted(session);
    // Working a unit out runs its commands, decrypts its files and reads its dependencies' states.
    if !session.secrets.offline && runs.iter().any(|run| run.root.unit.is_some()) {
        let step = session.reporter.step("terragrunt")?;
        let count = describe(runs).await?;
        step.done(names::count(count, "unit"));
        link(session, runs, named);
        sort(runs)?;
        check_tree_vars(runs)?;
    }
    // A tree's hosts may come from any of its units.
    let with_hosts = runs.iter().filter(|run| run.lacks_output().is_none());
    let trees: BTreeSet<_> = with_hosts.filter_map(|run| run.root.stack.tree.clone()).collect();
    for run in runs {
        run.may_lack_hosts = run.root.stack.tree.as_ref().is_some_and(|tree| trees.contains(tree));
    }
    Ok(())
}

/// A tree's `vars` go to all its units, and each must count for one of them.
fn check_tree_vars(runs: &[StackRun<'_>]) -> Result<()> {
    let roots = || runs.iter().map(|run| &run.root);
    let mut stray = BTreeMap::new();
    for root in roots() {
        let Some(tree) = &root.stack.tree else { continue };
        let members = || roots().filter(|other| other.stack.tree == root.stack.tree);
        for name in root.stack.vars.keys().filter(|name| !members().any(|other| other.source.may_declare(name))) {
            let declared: BTreeSet<&String> = members().flat_map(|other| other.source.variables.keys()).collect();
            let undeclared = problem(format!("the stack {tree} sets {name}, which none of its units declares"));
            let place = root.env.layers.place(&["stacks", tree, "vars", name]);
            stray.insert((tree, name), undeclared.at(place).hint(names::suggestion(name, declared)));
        }
    }
    fail_on(stray.into_values().collect())
}

async fn describe(runs: &mut [StackRun<'_>]) -> Result<usize> {
    let mut roots: Vec<_> = runs.iter_mut().map(|run| &mut run.root).filter(|root| root.unit.is_some()).collect();
    let count = gather(join_all(roots.iter_mut().map(|root| root.find_unit())).await)?.len();
    let (mut first, later): (Vec<_>, Vec<_>) =
        roots.into_iter().partition(|root| root.unit.as_ref().is_some_and(|unit| unit.dependencies.is_empty()));
    gather(join_all(first.iter_mut().map(|root| root.describe_unit())).await)?;
    // To read a dependency's outputs, Terragrunt may write to that unit's cache.
    for root in later {
        root.describe_unit().await?;
    }
    Ok(count)
}

fn link(session: &Session<'_>, runs: &mut [StackRun<'_>], named: &[String]) {
    for index in 0..runs.len() {
        let (run, mut after) = (&runs[index], BTreeSet::new());
        let Some(unit) = &run.root.unit else { continue };
        for dir in &unit.dependencies {
            match run_at(runs, dir) {
                Some(other) => drop(after.insert(other.name())),
                None => {
                    let (place, shown) = (run.root.place(), session.env.lab.show(dir));
                    let outside =
                        format!("{place} depends on {shown}, which is no stack here and is taken as it stands");
                    session.reporter.note(problem(outside));
                }
            }
        }
        run.root.unit_warning().into_iter().for_each(|warning| session.reporter.warn(warning));
        let is_left_out = unit.is_excluded && !named.iter().any(|name| name == run.name());
        if is_left_out && run.chosen {
            session.reporter.note(problem(format!("{} is left as it is: its exclude block says so", run.root.place())));
        }
        runs[index].chosen &= !is_left_out;
        runs[index].after = after;
    }
}

fn sort(runs: &mut [StackRun<'_>]) -> Result<()> {
    let mut graph = DiGraphMap::<&str, ()>::new();
    for run in &*runs {
        graph.add_node(run.name());
        graph.extend(run.needs().into_iter().map(|needed| (run.name(), needed)));
    }
    let components = petgraph::algo::tarjan_scc(&graph);
    if let Some(cycle) = components.iter().find(|all| all.len() > 1 || graph.contains_edge(all[0], all[0])) {
        let circle = problem(format!("the stacks form a cycle: {}", names::list(cycle)));
        return Err(circle.hint("take a link out of the units' dependencies, or of inputs or depends_on").into());
    }
    runs.sort_by_key(|run| components.iter().position(|members| members[0] == run.name()));
    Ok(())
}

fn note_unlisted(session: &Session<'_>) {
    let (env, lab) = (&session.env, &session.env.lab);
    for stack in env.stacks.iter().filter(|stack| !stack.is_unit && units::config_in(&stack.dir).is_some()) {
        let ignored = problem(format!("the terragrunt.hcl in {} is not read", lab.show(&stack.dir)));
        session.reporter.warn(ignored.hint("if it is meant to count, set terraform.binary to terragrunt"));
    }
    if !env.stacks.iter().any(|stack| stack.is_unit) {
        return;
    }
    let stacks = || session.others().readable.iter().chain([env]).flat_map(|env| &env.stacks);
    let is_listed = |unit: &PathBuf| stacks().any(|stack| is_same_folder(&stack.dir, unit));
    let unlisted: Vec<PathBuf> = units::under(&lab.root).into_iter().filter(|unit| !is_listed(unit)).collect();
    if !unlisted.is_empty() {
        let note = problem(format!("baobab leaves alone {} that no stack has", names::count(unlisted.len(), "unit")));
        let lines = units::as_settings(lab, &unlisted, &lab.root);
        session.reporter.note(note.with(lines).hint("add those of these lines that belong to an environment"));
    }
}

/// The dependencies whose outputs a unit takes, each with its stack, if it has one.
fn readings<'s, 'a>(
    stacks: &'s Stacks<'a>,
    run: &'s StackRun<'a>,
) -> impl Iterator<Item = (&'s Reading, Option<&'s StackRun<'a>>)> {
    let all = run.root.unit.iter().flat_map(|unit| &unit.readings);
    all.map(|reading| (reading, run_at(&stacks.runs, &reading.dir)))
}

/// Terragrunt reads a dependency's outputs from its state, so planned ones are of no use.
pub(super) fn waits_for(stacks: &Stacks<'_>, run: &StackRun<'_>) -> Option<String> {
    let will_differ = |other: &&StackRun<'_>| {
        other.waits_for().is_some() || other.changes().is_some_and(|changes| !changes.output_changes.is_empty())
    };
    let pending: BTreeSet<&str> =
        readings(stacks, run).filter_map(|(_, other)| other).filter(will_differ).map(StackRun::name).collect();
    (!pending.is_empty()).then(|| format!("waits for the outputs of {}", names::list(pending)))
}

/// Gets a unit ready to be planned, on its dependencies' outputs as they are now. Their states must have been read.
pub async fn make_ready(stacks: &mut Stacks<'_>, name: &str) -> Result<()> {
    if stacks.run(name).root.unit.is_none() {
        return Ok(());
    }
    if stacks.run(name).is_outdated {
        describe_again(stacks.run_mut(name)).await?;
    }
    let run = stacks.run(name);
    refuse_mocks(stacks, run)?;
    run.root.init_if_needed().await
}

/// What was judged of its state must still hold.
async fn describe_again(run: &mut StackRun<'_>) -> Result<()> {
    let judged = run.root.backend.clone();
    run.root.describe_unit().await?;
    run.is_outdated = false;
    let root = &run.root;
    if let Some(unsaved) = root.unsaved_state() {
        return Err(unsaved.refusal());
    }
    if judged.place() != root.backend.place() && !(judged.is_untold() && root.state().await?.id.lineage.is_empty()) {
        let moved = problem(format!("the state of {} is elsewhere than it seemed to be", root.place()));
        return Err(moved.at(root.backend.place()).hint("run this again").refusal());
    }
    root.unit_warning().into_iter().for_each(|warning| root.warn(warning));
    root.check_backend(&[])
}

fn refuse_mocks(stacks: &Stacks<'_>, run: &StackRun<'_>) -> Result<()> {
    let (lab, place) = (&stacks.session.env.lab, run.root.place());
    let refuse = |why: String, hint: String| {
        Err(problem(format!("{place} can't be planned without real outputs: {why}")).hint(hint).refusal())
    };
    for (reading, other) in readings(stacks, run) {
        let (name, shown) = (&reading.name, lab.show(&reading.dir));
        if reading.skips {
            return refuse(
                format!("its dependency {name} has skip_outputs"),
                "take that out, or write the values in inputs".into(),
            );
        }
        let real = other.and_then(StackRun::state).map(|state| state.outputs.clone()).unwrap_or_default();
        if let Some(other) = other.filter(|_| real.is_empty()) {
            return refuse(format!("{shown} has none"), format!("apply the stack {} first", other.name()));
        }
        for output in real.values().filter(|output| output.sensitive) {
            stacks.session.reporter.redactor.borrow_mut().add_within(&output.value());
        }
        let mocks = reading.filled_in(&real);
        if !mocks.is_empty() {
            let hint = match other {
                Some(_) => format!("add that to the outputs of {shown}, or give a default with try() instead"),
                None => format!("make {shown} a stack, or take out mock_outputs_merge_strategy_with_state"),
            };
            return refuse(format!("mock_outputs may stand in for {}", names::list(mocks)), hint);
        }
    }
    match run.root.unit.as_ref().and_then(|unit| unit.mocked.as_ref()) {
        Some(dir) => refuse(
            format!("Terragrunt could read none from {}", lab.show(dir)),
            "apply that unit first, or see why `terragrunt output` fails there".into(),
        ),
        None => Ok(()),
    }
}

/// Nothing in a plan file shows whether plain Terragrunt made it on mocks.
pub fn refuse_plan_file(run: &StackRun<'_>) -> Result<()> {
    if !run.root.unit.iter().flat_map(|unit| &unit.readings).any(|reading| reading.has_mocks) {
        return Ok(());
    }
    let doubtful = problem(format!("{} has mock_outputs, and that plan may have been made on them", run.root.place()));
    Err(doubtful.hint("save a plan with `baobab plan --out FILE`, and apply it with `baobab up --plan FILE`").refusal())
}
