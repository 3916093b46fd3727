//! Progress for a pipe or a CI log: a line when a step begins or ends and when a host ends, none for a task.

use baobab_core::event::{Event, State};

use super::text::{clean, duration};

pub fn line(event: &Event) -> Option<String> {
    let (step, news, detail) = match event {
        Event::Step { step, state, detail, seconds, .. } => {
            let news = match state {
                State::Working => "started".into(),
                State::Done => format!("done in {}", duration(*seconds)),
                State::Skipped => "skipped".into(),
                _ => format!("failed after {}", duration(*seconds)),
            };
            (step, news, detail)
        }
        Event::Host { step, host, state, detail, .. } if *state != State::Working => (step, host.clone(), detail),
        _ => return None,
    };
    let colon = if detail.is_empty() { "" } else { ": " };
    Some(clean(&format!("[{step}] {news}{colon}{detail}")) + "\n")
}
