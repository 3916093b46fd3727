//! When and how a run is cut.

use std::time::{Duration, Instant};

use crate::harness::{Lab, Process, Run, Signal};

#[derive(Debug, Clone, Copy)]
pub enum Moment {
    /// When this many step events have been printed.
    Boundary(usize),
    After(Duration),
}

pub fn is_full() -> bool {
    std::env::var("BAOBAB_CRASH_TEST").as_deref() == Ok("full")
}

fn step_events(text: &str) -> usize {
    text.matches(r#""event":"step""#).count()
}

/// Runs a command uncut, to learn its moments. The short form takes these `boundaries`, and as many seeded moments.
/// The full one takes every boundary and `seeded` moments, with each signal.
pub fn cases(lab: &Lab, command: &str, boundaries: &[usize], seeded: usize) -> Vec<(Moment, Signal)> {
    let began = Instant::now();
    let (last, took) = (step_events(&lab.json(command).ok().stdout), began.elapsed());
    let mut seed = 0x0BA0_BAB5_u64;
    let random = std::iter::repeat_with(|| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        Moment::After(took.mul_f64((seed >> 11) as f64 / (1u64 << 53) as f64))
    });
    let signals = [Signal::SIGINT, Signal::SIGKILL];
    if is_full() {
        let moments = (1..=last).map(Moment::Boundary).chain(random.take(seeded));
        return moments.flat_map(|moment| signals.map(|signal| (moment, signal))).collect();
    }
    let moments = boundaries.iter().copied().map(Moment::Boundary).chain(random.take(boundaries.len()));
    moments.zip(signals.into_iter().cycle()).collect()
}

/// Says whether the run was still at work when the signal came.
#[allow(clippy::print_stdout, reason = "the full form reports its progress")]
pub fn cut(lab: &Lab, command: &str, moment: Moment, signal: Signal) -> (bool, Run) {
    let (began, mut run) = (Instant::now(), lab.call(&format!("--json {command}")).spawn());
    let has_come = |run: &mut Process| match moment {
        Moment::Boundary(number) => step_events(&run.so_far().stdout) >= number,
        Moment::After(time) => began.elapsed() >= time,
    };
    while run.is_running() && !has_come(&mut run) {
        std::thread::sleep(Duration::from_millis(2));
    }
    let was_cut = run.is_running();
    if was_cut {
        run.signal_group(signal);
    }
    let run = run.wait();
    println!("{command}: {moment:?} {signal}: exit {}, after {} step events", run.code, step_events(&run.stdout));
    (was_cut, run)
}

/// Cuts a restore, and runs it again unless it had come to its end: a second restore would undo the first.
pub fn cut_and_finish_restore(lab: &Lab, env: &str, command: &str, moment: Moment, signal: Signal) {
    let (_, run) = cut(lab, command, moment, signal);
    let has_written = run.stdout.contains(r#""detail":"restored""#);
    if !has_written || lab.read(&format!(".baobab/envs/{env}/journal.json")).contains("restores") {
        lab.baobab(command).ok();
    }
}
