//! Errors, warnings, notes and findings: what, where, and what to do next.

use baobab_core::event::{Finding, Problem, Verdict};
use console::Style;

use super::text::{self, BOLD, CYAN, DIM, GREEN, RED, YELLOW, clean, hang, pad, paint};

pub struct Level(&'static str, Style);

pub const ERROR: Level = Level("error:", RED);
pub const WARNING: Level = Level("warning:", YELLOW.bold());
pub const NOTE: Level = Level("note:", BOLD);

/// An error of the command line's own.
pub fn error(words: &str) -> String {
    format!("{} {}", paint(ERROR.1, ERROR.0), text::document(words))
}

pub fn problem(Level(label, style): Level, problem: &Problem, width: usize) -> String {
    labelled(&format!("{} ", paint(style, label)), &problem.message, width) + &particulars(problem, "", "  ", width)
}

fn labelled(label: &str, words: &str, width: usize) -> String {
    let under = " ".repeat(text::width(label));
    let line = |(number, line): (usize, String)| hang(if number == 0 { label } else { &under }, &line, width);
    text::lines(if words.is_empty() { " " } else { words }).enumerate().map(line).collect()
}

/// Only details that look like prose are wrapped: an excerpt, a diff or a path would be spoilt.
fn particulars(problem: &Problem, hint_indent: &str, indent: &str, width: usize) -> String {
    let detail = |line: String| {
        let is_prose = line.starts_with(char::is_alphabetic) && line.split(' ').count() > 4;
        hang(indent, &line, if is_prose { width } else { usize::MAX })
    };
    let details: String = problem.details.iter().flat_map(|detail| text::lines(detail)).map(detail).collect();
    let label = format!("{hint_indent}{} ", paint(CYAN, "hint:"));
    details + &problem.hint.as_ref().map(|hint| labelled(&label, hint, width)).unwrap_or_default()
}

pub fn verdict(verdict: Verdict) -> (&'static str, Style) {
    match verdict {
        Verdict::Ok => ("ok", GREEN),
        Verdict::Skipped => ("skipped", DIM),
        Verdict::Warning => ("warning", YELLOW),
        Verdict::Drift => ("drift", YELLOW.bold()),
        Verdict::Failed => ("failed", RED),
        _ => ("unknown", RED),
    }
}

pub fn finding(finding: &Finding, width: usize) -> String {
    let (word, style) = verdict(finding.verdict);
    let label = format!("{}{} ", pad(&paint(style, word), 9), pad(&paint(BOLD, &clean(&finding.area)), 10));
    let under = " ".repeat(text::width(&label));
    labelled(&label, &finding.problem.message, width) + &particulars(&finding.problem, &under, &under, width)
}

/// A tool's own output, marked with its step, since several may run at once.
pub fn output(tool: &str, words: &str) -> String {
    let mark = paint(DIM, &format!("{} |", clean(tool)));
    text::lines(words).map(|line| format!("{mark} {line}\n")).collect()
}

pub fn stopping(again: bool) -> String {
    let words = match again {
        false => "Stopping: waiting for the running tool to stop cleanly.",
        true => "Still waiting: cutting the tool short could lose work in flight.",
    };
    paint(YELLOW, words) + "\n"
}
