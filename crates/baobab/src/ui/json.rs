//! One event a line.

use baobab_core::event::{self, Event, Outcome, Summary};
use serde_json::json;

use super::text::is_hidden;

pub fn line(event: &Event) -> String {
    escaped(serde_json::to_string(event).expect("events are plain data"))
}

/// JSON lets some characters stand that a terminal would act on.
fn escaped(json: String) -> String {
    if !json.contains(is_hidden) {
        return json + "\n";
    }
    let escape = |character| match is_hidden(character) {
        true => format!("\\u{:04x}", u32::from(character)),
        false => String::from(character),
    };
    json.chars().map(escape).collect::<String>() + "\n"
}

/// A command line that doesn't parse ends as any other failure does.
pub fn usage_error_events(explanation: &str) -> String {
    let mut lines = explanation.lines().map(str::trim).filter(|line| !line.is_empty());
    let problem = json!({ "message": lines.next().unwrap_or_default(), "details": lines.collect::<Vec<_>>() });
    let mut summary = Summary::default();
    (summary.result, summary.exit_code) = (Outcome::Failed, 1);
    summary.problems.extend(serde_json::from_value(problem));
    let start = json!({ "event": "start", "version": event::VERSION, "command": "", "env": null });
    escaped(start.to_string()) + &line(&Event::Summary(summary))
}
