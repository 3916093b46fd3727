//! Random sequences of what users do, under one rule: a disk that went was named.
//!
//! A machine is a `terraform_data` whose disk is a file. Once it is finished, the test writes to that file
//! what no other holds. After each command, every disk that is gone or blank is held against the words
//! that were typed.
//!
//! `BAOBAB_CRASH_TEST=full` plays 1,000 steps. `BAOBAB_SEED=N` plays one sequence, and prints it.

mod commands;
mod dice;
mod disks;
mod edits;
mod environment;
mod root;
mod rule;
mod troubles;
mod world;

use std::sync::Mutex;

use root::Shape;
use rule::Consent;
use world::{Tally, World};

const STEPS: usize = 25;
/// Between them they fail without the guard of ownership, without lasting protection, and with a loss named by what
/// takes its place. Any change to the moves or their weights gives other sequences.
const USUAL_SEEDS: [u64; 8] = [7, 11, 13, 17, 20, 26, 33, 42];
const FULL_SEEDS: std::ops::RangeInclusive<u64> = 1..=40;

type Move = fn(&mut World) -> Option<()>;

const EDITS: &[(usize, Move)] = &[
    (3, World::add_host),
    (2, World::remove_host),
    (3, World::rename_host),
    (4, World::rekey_host),
    (3, World::bump_generation),
    (2, World::move_host),
    (1, World::taint),
    (8, World::untaint),
    (2, World::half_make),
    (2, World::half_move),
];

const TROUBLES: &[(usize, Move)] = &[
    (4, World::copy_environment),
    (2, World::rename_environment),
    (2, World::remove_settings),
    (2, World::toggle_protection),
    (2, World::unprotect),
    (2, World::drop_stack),
    (2, World::make_typo),
    (2, World::lose_state),
    (2, World::lose_store),
];

const COMMANDS: &[(usize, Move)] = &[
    (10, World::up),
    (2, World::save_plan),
    (3, World::apply_saved_plan),
    (5, World::rebuild),
    (3, World::destroy),
    (3, World::terraform),
    (1, World::inventory),
    (1, World::start_afresh),
];

/// The more is amiss, the likelier a cure, so that a sequence doesn't spend itself on refusals.
fn step(world: &mut World) {
    if world.dice.one_in(8) {
        world.focus = world.dice.below(world.envs.len());
    }
    let cures: &[(usize, Move)] = &[(1, World::mend)];
    let kinds = [(7, EDITS), (4, TROUBLES), (9, COMMANDS), (4 * world.troubles().len(), cures)];
    let kind = world.dice.weighted(&kinds);
    // A kind may have no move that fits, such as edits in a lab of one empty root.
    for _ in 0..20 {
        if world.dice.weighted(kind)(world).is_some() {
            world.tally.steps += 1;
            return;
        }
    }
}

struct Played {
    tally: Tally,
    is_broken: bool,
    report: String,
}

fn play(seed: u64) -> Played {
    let mut world = World::new(seed);
    let with_two_stacks = world.dice.below(3);
    for (index, (name, protected)) in [("dev", false), ("prod", true)].into_iter().enumerate() {
        let all = [Shape::Plain, Shape::Keyed, Shape::Counted, Shape::Pooled];
        let count = if index == with_two_stacks { 2 } else { 1 };
        let shapes: Vec<Shape> = (0..count).filter_map(|_| world.dice.pick(&all)).collect();
        world.found(name, protected, &shapes);
    }
    world.focus = world.dice.below(2);
    while world.tally.steps < STEPS && world.breach.is_none() {
        step(&mut world);
    }
    let verdict = world.breach.as_deref().unwrap_or("the rule held");
    let report = format!("BAOBAB_SEED={seed}: {verdict}\n  {}\n", world.story.join("\n  "));
    Played { tally: world.tally, is_broken: world.breach.is_some(), report }
}

#[allow(clippy::print_stdout, reason = "the full form reports its progress")]
fn play_all(seeds: Vec<u64>, threads: usize) -> Vec<Played> {
    let (waiting, played) = (Mutex::new(seeds.into_iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    // Should the harness give up, this is the only word of the seed.
                    println!("playing seed {seed}");
                    let one = play(seed);
                    played.lock().unwrap().push(one);
                }
            });
        }
    });
    played.into_inner().unwrap()
}

#[test]
#[allow(clippy::print_stdout, reason = "the full form reports its counts")]
fn a_disk_that_went_was_named() {
    let replayed: Option<u64> = std::env::var("BAOBAB_SEED").ok().map(|seed| seed.parse().expect("a number"));
    let played = match (replayed, std::env::var("BAOBAB_CRASH_TEST").as_deref()) {
        (Some(seed), _) => play_all(vec![seed], 1),
        (None, Ok("full")) => play_all(FULL_SEEDS.collect(), 2),
        (None, _) => play_all(USUAL_SEEDS.into(), 1),
    };
    let sum = |count: fn(&Tally) -> usize| played.iter().map(|one| count(&one.tally)).sum::<usize>();
    let (named, refusals) = (sum(|tally| tally.named), sum(|tally| tally.refusals));
    println!(
        "{} steps, {} commands, {named} named losses, {} losses by destroy or tf, {refusals} refusals, {} cuts",
        sum(|tally| tally.steps),
        sum(|tally| tally.commands),
        sum(|tally| tally.confirmed),
        sum(|tally| tally.cuts),
    );

    let broken: Vec<&str> = played.iter().filter(|one| one.is_broken).map(|one| one.report.as_str()).collect();
    assert!(
        broken.is_empty(),
        "{} of {} sequences broke the rule\n\n{}",
        broken.len(),
        played.len(),
        broken.join("\n")
    );
    if replayed.is_some() {
        println!("{}", played[0].report);
    } else {
        assert!(named > 0 && refusals > 0, "the sequences never put the rule to the test");
    }
}

#[test]
fn the_rule_reports_a_disk_that_went_unnamed() {
    let mut world = World::new(0);
    world.found("dev", false, &[Shape::Pooled]);
    let machines = world.env().machines(&world.lab);
    let (first, second) = (&machines[0], &machines[1]);
    let mut breach_by = |args: String, name: &str| {
        world.lab.program(&format!("terraform -chdir=terraform/environments/dev {args}")).run().ok();
        world.judge(&Consent::Names([name.into()].into()));
        world.breach.take()
    };
    let replace = format!("apply -auto-approve '-replace={}'", first.address);

    assert_eq!(breach_by(replace.clone(), &first.name), None);
    assert!(breach_by(replace, &second.name).unwrap().contains(&format!("{} of dev", first.name)));

    // No provisioner tells of a tainted machine's end.
    assert_eq!(breach_by(format!("taint '{}'", second.address), ""), None);
    assert!(
        breach_by("destroy -auto-approve".into(), &first.name).unwrap().contains(&format!("{} of dev", second.name))
    );
}
