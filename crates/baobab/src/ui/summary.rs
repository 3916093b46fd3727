//! The last lines of a command: how it ended, what changed, where the time went, what to type next.

use baobab_core::event::{Outcome, Summary, Timing};
use baobab_core::{Command, Options};

use super::text::{BOLD, DIM, GREEN, RED, YELLOW, clean, cut, duration, hang, pad, paint};

const MARGIN: usize = 11;
const MOST_CHANGES: usize = 12;
/// Below this many seconds, nobody wonders where the time went.
const NOTICEABLE: f64 = 0.5;

/// How much a command has to say at its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// It may change things, and accounts for itself.
    Work,
    /// It shows its steps, and then a plan.
    Plan,
    /// Its answer has been shown already.
    Look,
    /// Its output is a file's worth, with nothing added.
    Document,
    /// Standard output is its child's.
    Child,
}

impl Ending {
    pub fn of(command: &Command, options: &Options) -> Self {
        use Command::*;
        match command {
            Upgrade | BundleRestore { .. } if options.check => Self::Look,
            Tf { .. } | Ssh { .. } => Self::Child,
            Adopt { .. } | Graph { .. } | Schema | Runs { .. } => Self::Document,
            Exec { .. } | Logs { .. } | SshConfig { .. } => Self::Document,
            Patch { .. } if options.check => Self::Plan,
            Plan { .. } => Self::Plan,
            Drift { .. } | Validate { .. } | Doctor { .. } | Status { .. } => Self::Look,
            SnapshotList { .. } | BackupList { .. } | StateList | EnvList | EnvDiff { .. } => Self::Look,
            _ => Self::Work,
        }
    }

    pub fn render(self, summary: &Summary, width: usize) -> String {
        // An error that came before any work is the whole story.
        let began = summary.run.is_some() || !summary.changes.is_empty() || summary.problems.is_empty();
        match (self, summary.result) {
            (Self::Child | Self::Document, _) => String::new(),
            _ if !began => String::new(),
            (Self::Plan | Self::Look, Outcome::Done | Outcome::Pending) if summary.changes.is_empty() => {
                summary.next.iter().map(|command| format!("{} {}\n", paint(BOLD, "Next:"), clean(command))).collect()
            }
            _ => headline(summary) + &account(summary, width),
        }
    }
}

fn headline(summary: &Summary) -> String {
    let time = duration(summary.seconds);
    let (style, end) = match summary.result {
        Outcome::Done | Outcome::Pending => (GREEN.bold(), format!("done in {time}")),
        Outcome::Refused => (YELLOW.bold(), "refused".into()),
        Outcome::Interrupted => (YELLOW.bold(), format!("interrupted after {time}")),
        _ => (RED, format!("failed after {time}")),
    };
    let name = clean(format!("{} {}", summary.command, summary.env.as_deref().unwrap_or_default()).trim_end());
    // A tool that failed or was cut short may have changed more than it said.
    let is_sure = matches!(summary.result, Outcome::Done | Outcome::Refused);
    let unchanged = if is_sure && summary.changes.is_empty() { "; nothing was changed" } else { "" };
    format!("{} {}{unchanged}\n", paint(BOLD, &format!("{name}:")), paint(style, &end))
}

fn account(summary: &Summary, width: usize) -> String {
    let room = width.saturating_sub(MARGIN);
    let wrapped = |words: &str| hang("", words, room).lines().map(String::from).collect::<Vec<_>>();
    let went_well = matches!(summary.result, Outcome::Done | Outcome::Pending);
    // After a failure, each change matters.
    let shown =
        if went_well && summary.changes.len() > MOST_CHANGES + 1 { MOST_CHANGES } else { summary.changes.len() };
    let (changes, rest) = summary.changes.split_at(shown);
    let rest = (!rest.is_empty()).then(|| paint(DIM, &format!("and {} more", rest.len())));
    let mut page = field("Changed", changes.iter().flat_map(|change| wrapped(change)).chain(rest));
    if went_well {
        let steps: Vec<String> = longest(&summary.steps, 4).map(|(name, time)| format!("{name} {time}")).collect();
        page +=
            &field("Time", Some(steps.join(", ")).filter(|steps| !steps.is_empty()).iter().flat_map(|s| wrapped(s)));
        let tasks = longest(&summary.slowest_tasks, 3);
        page += &field("Slowest", tasks.map(|(name, time)| cut(&format!("{time:<4}  {name}"), room)));
    } else if summary.result != Outcome::Refused {
        page += &field("Logs", summary.logs.iter().map(|logs| clean(logs)));
    }
    page + &field("Next", summary.next.iter().map(|command| clean(command)))
}

/// A step that ran several times counts once.
fn longest(timings: &[Timing], most: usize) -> impl Iterator<Item = (String, String)> {
    let mut totals: Vec<(&str, f64)> = Vec::new();
    for timing in timings {
        match totals.iter_mut().find(|(name, _)| *name == timing.name) {
            Some((_, seconds)) => *seconds += timing.seconds,
            None => totals.push((&timing.name, timing.seconds)),
        }
    }
    totals.sort_by(|a, b| b.1.total_cmp(&a.1));
    let noticeable = totals.into_iter().filter(|(_, seconds)| *seconds >= NOTICEABLE);
    noticeable.take(most).map(|(name, seconds)| (clean(name), duration(seconds)))
}

fn field(title: &str, lines: impl Iterator<Item = String>) -> String {
    let margin = |number| pad(&if number == 0 { format!("  {}", paint(BOLD, title)) } else { String::new() }, MARGIN);
    lines.enumerate().map(|(number, line)| format!("{}{line}\n", margin(number))).collect()
}
