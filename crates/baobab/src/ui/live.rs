//! Progress for a terminal: the running steps and their hosts, redrawn in place, and a lasting line for
//! each step that ends. Only each host's latest news is kept.

use std::collections::BTreeMap;
use std::time::Instant;

use baobab_core::event::{Event, State};

use super::text::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, clean, cut, duration, hang_styled, pad, paint};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const MOST_HOSTS: usize = 12;
const STEP_COLUMNS: usize = 10;

#[derive(Default)]
pub struct Board {
    steps: Vec<Running>,
    frame: usize,
    heard: u64,
}

struct Running {
    name: String,
    began: Instant,
    hosts: BTreeMap<String, Host>,
}

struct Host {
    state: State,
    detail: String,
    /// Higher is more recent.
    heard: u64,
}

fn mark(state: State, frame: usize) -> String {
    match state {
        State::Working => paint(CYAN, SPINNER[frame % SPINNER.len()]),
        State::Done => paint(GREEN, "✓"),
        State::Skipped => paint(DIM, "-"),
        _ => paint(RED, "✗"),
    }
}

fn heading(mark: &str, step: &str, time: &str) -> String {
    format!("{mark} {} {}  ", pad(&paint(BOLD, &clean(step)), STEP_COLUMNS), paint(DIM, &format!("{time:>6}")))
}

impl Running {
    /// At most `room` lines: failures first, then those at work, and of those the latest heard from.
    fn host_lines(&self, room: usize, frame: usize, columns: usize) -> Vec<String> {
        let mut hosts: Vec<_> = self.hosts.iter().collect();
        let shown = if hosts.len() > room { room.saturating_sub(1) } else { hosts.len() };
        hosts.sort_by_key(|(_, host)| (host.state != State::Failed, host.state != State::Working, !host.heard));
        let rest = hosts.split_off(shown);
        hosts.sort_by_key(|(name, _)| *name);
        let widest = hosts.iter().map(|(name, _)| text::width(name)).max().unwrap_or(0).min(columns / 2);
        let line = |(name, host): &(&String, &Host)| {
            let words = cut(&format!("{}  {}", pad(name, widest), host.detail), columns.saturating_sub(5));
            format!("  {} {}", mark(host.state, frame), words.trim_end())
        };
        let mut lines: Vec<String> = hosts.iter().map(line).collect();
        if !rest.is_empty() && room > 0 {
            let more = format!("    and {} more: {}", rest.len(), tally(rest.iter().map(|(_, host)| *host)));
            lines.push(paint(DIM, &cut(&more, columns - 1)));
        }
        lines
    }
}

fn tally<'a>(hosts: impl Iterator<Item = &'a Host> + Clone) -> String {
    let states =
        [(State::Working, "at work"), (State::Done, "done"), (State::Skipped, "skipped"), (State::Failed, "failed")];
    let counts = states.map(|(state, word)| (hosts.clone().filter(|host| host.state == state).count(), word));
    let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}"));
    counts.collect::<Vec<_>>().join(", ")
}

impl Board {
    /// Takes in news, and gives the lines that a finished step leaves behind.
    pub fn hear(&mut self, event: &Event, columns: usize) -> Option<String> {
        match event {
            Event::Step { step, state: State::Working, .. } => {
                self.steps.push(Running { name: step.clone(), began: Instant::now(), hosts: BTreeMap::new() });
                None
            }
            Event::Step { step, state: State::Skipped, detail, .. } => {
                let heading = format!("- {} {:6}  ", pad(&clean(step), STEP_COLUMNS), "");
                Some(hang_styled(&paint(DIM, &heading), DIM, detail, columns))
            }
            Event::Step { step, state, detail, seconds, .. } => {
                let running = self.steps.iter().position(|running| running.name == *step);
                let hosts = running.map(|at| self.steps.remove(at).left_behind(columns)).unwrap_or_default();
                Some(
                    hang_styled(&heading(&mark(*state, 0), step, &duration(*seconds)), PLAIN, detail, columns) + &hosts,
                )
            }
            Event::Host { step, host, state, detail, .. } => {
                self.heard += 1;
                let running = self.steps.iter_mut().rfind(|running| running.name == *step)?;
                running.hosts.insert(clean(host), Host { state: *state, detail: clean(detail), heard: self.heard });
                None
            }
            _ => None,
        }
    }

    /// The next frame. No line wraps and the whole fits the screen, or it could not be erased.
    pub fn lines(&mut self, columns: usize, rows: usize) -> Vec<String> {
        self.frame += 1;
        let (columns, rows) = (columns.max(2), rows.saturating_sub(2).max(1));
        let room = (rows / self.steps.len().max(1)).saturating_sub(1).min(MOST_HOSTS);
        let lines = self.steps.iter().flat_map(|running| {
            let time = duration(running.began.elapsed().as_secs_f64());
            let heading = heading(&mark(State::Working, self.frame), &running.name, &time);
            let heading = heading + &paint(DIM, &tally(running.hosts.values()));
            std::iter::once(heading).chain(running.host_lines(room, self.frame, columns))
        });
        lines.take(rows).map(|line| cut(&line, columns - 1)).collect()
    }
}

impl Running {
    fn left_behind(mut self, columns: usize) -> String {
        for host in self.hosts.values_mut().filter(|host| host.state == State::Working) {
            (host.state, host.detail) = (State::Skipped, format!("stopped at: {}", host.detail));
        }
        self.host_lines(MOST_HOSTS, 0, columns).into_iter().map(|line| line + "\n").collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_thousand_hosts_fit_a_small_screen_with_the_failed_one_in_sight() {
        let mut board = Board::default();
        let mut hear = |event| board.hear(&serde_json::from_value(event).unwrap(), 40);
        hear(json!({ "event": "step", "step": "site", "state": "working", "detail": "", "seconds": 0 }));
        for number in 0..1000 {
            let (state, host) = (if number == 3 { "failed" } else { "working" }, format!("host{number}"));
            let detail = "a long task \x1b[2J 界".repeat(9);
            hear(json!({ "event": "host", "step": "site", "host": host, "state": state, "detail": detail }));
        }
        let lines = board.lines(40, 10);
        assert_eq!(lines.len(), 8);
        assert!(lines.iter().all(|line| text::width(line) < 40 && !line.contains("\x1b[2J")), "{lines:#?}");
        let shown = console::strip_ansi_codes(&lines.join("\n")).into_owned();
        assert!(
            ["✗ host3 ", "host999", "and 994 more: 994 at work"].iter().all(|part| shown.contains(part)),
            "{shown}"
        );
    }
}
