//! Views of the core's events. Results go to standard output, progress and errors to standard error.
//!
//! Progress is [`live`] on a terminal and [`plain`] elsewhere. Results are text, [`markdown`] or [`json`].

mod chores;
mod json;
mod live;
mod markdown;
mod message;
mod plain;
mod plan;
mod prompt;
mod screen;
mod summary;
mod table;
mod text;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use baobab_core::event::{Event, Summary};
use baobab_core::{Command, Operator, Options, Question};

pub use json::usage_error_events;
pub use message::error;
pub use screen::{Screen, Stream};
use summary::Ending;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Text,
    Markdown,
    Json,
}

#[derive(Debug, Clone, Copy)]
pub struct View {
    pub form: Form,
    /// Show the tools' own output.
    pub verbose: bool,
    /// Log lines would be drawn over by a live view.
    pub debug: bool,
}

pub struct Ui {
    screen: Screen,
    view: View,
    ending: Ending,
    live: bool,
    /// The names given with `--allow-destroy`.
    allowed: Vec<String>,
    /// Ctrl-C is how it is meant to end.
    follows: bool,
    asking: Arc<AtomicBool>,
    /// Whether the last thing shown was a finding, which needs no blank line before the next.
    in_findings: Cell<bool>,
}

impl Ui {
    pub fn new(screen: Screen, view: View, command: &Command, options: &Options) -> Self {
        let ending = Ending::of(command, options);
        // Ansible's own questions, such as those of --step, would be drawn over.
        let child_asks = matches!(command, Command::Deploy { args, .. } if args.iter().any(|arg| arg == "--step"));
        let streams = matches!(command, Command::Exec { .. } | Command::Logs { .. });
        let live = view.form != Form::Json
            && ending != Ending::Child
            && !child_asks
            && !streams
            && !view.debug
            && screen.go_live();
        let (asking, in_findings) = Default::default();
        Self {
            screen,
            view,
            ending,
            live,
            allowed: options.allow_destroy.clone(),
            follows: options.follow,
            asking,
            in_findings,
        }
    }

    /// What to say when a signal comes. A child that has the terminal speaks for itself.
    pub fn on_interrupt(&self) -> impl Fn() + Clone + Send + 'static {
        let (screen, asking, told) = (self.screen.clone(), self.asking.clone(), Arc::new(AtomicBool::new(false)));
        let silent = self.ending == Ending::Child || self.follows || self.view.form == Form::Json;
        move || {
            if !silent && !asking.load(Ordering::SeqCst) {
                screen.say(Stream::Err, &message::stopping(told.swap(true, Ordering::SeqCst)));
            }
        }
    }

    fn progress(&self, event: &Event) {
        if self.live {
            // Among findings or above a table, finished steps would be clutter.
            self.screen.advance(event, matches!(self.ending, Ending::Work | Ending::Plan));
        } else if self.ending != Ending::Child || self.view.verbose {
            self.screen.say(Stream::Err, &plain::line(event).unwrap_or_default());
        }
    }

    fn result(&self, event: &Event) {
        let width = Stream::Out.width();
        let text = match event {
            _ if self.view.form == Form::Markdown => markdown::render(event),
            Event::Plan(plan) => plan::render(plan, &self.allowed, width),
            Event::Finding(finding) => message::finding(finding, width),
            // The findings above it say what was left out.
            Event::Table { name, rows, .. } if rows.is_empty() && self.in_findings.get() => {
                format!("No {} in what could be seen.\n", text::clean(name))
            }
            Event::Table { name, columns, rows, .. } => table::render(name, columns, rows, width),
            Event::Text { text, .. } => text::document(text),
            Event::Ran(ran) => {
                self.screen.paragraph(Stream::Out, &chores::ran_header(ran));
                for (stream, printed) in [(Stream::Out, &ran.stdout), (Stream::Err, &ran.stderr)] {
                    let end = if printed.is_empty() || printed.ends_with('\n') { "" } else { "\n" };
                    self.screen.raw(stream, &(text::without_controls(printed) + end));
                }
                return;
            }
            Event::Summary(summary) => self.ending.render(summary, width),
            _ => return,
        };
        let is_finding = matches!(event, Event::Finding(_));
        if self.in_findings.replace(is_finding) && is_finding && self.view.form == Form::Text {
            self.screen.say(Stream::Out, &text);
        } else {
            self.screen.paragraph(Stream::Out, &text);
        }
    }

    fn end(&self, event: &Event, summary: &Summary) {
        self.screen.end_live();
        for problem in &summary.problems {
            self.screen.paragraph(Stream::Err, &message::problem(message::ERROR, problem, Stream::Err.width()));
        }
        self.result(event);
    }
}

#[async_trait::async_trait(?Send)]
impl Operator for Ui {
    fn event(&self, event: &Event) {
        match event {
            Event::Output { tool, stderr, text, .. } if tool == "tf" => {
                self.screen.raw(if *stderr { Stream::Err } else { Stream::Out }, text);
            }
            Event::Output { tool, stderr, text, .. } if tool == "logs" && self.view.form != Form::Json => {
                self.screen.raw(if *stderr { Stream::Err } else { Stream::Out }, &text::without_controls(text));
            }
            Event::Output { tool, .. } if !self.view.verbose && tool != "logs" => {}
            _ if self.view.form == Form::Json => {
                let stream = if self.ending == Ending::Child { Stream::Err } else { Stream::Out };
                self.screen.raw(stream, &json::line(event));
            }
            Event::Start { .. } => {}
            Event::Output { tool, text, .. } => self.screen.say(Stream::Err, &message::output(tool, text)),
            Event::Step { .. } | Event::Host { .. } => self.progress(event),
            Event::Note(note) => {
                self.screen.say(Stream::Err, &message::problem(message::NOTE, note, Stream::Err.width()));
            }
            Event::Warning(warning) => {
                self.screen.say(Stream::Err, &message::problem(message::WARNING, warning, Stream::Err.width()));
            }
            Event::Summary(summary) => self.end(event, summary),
            _ => self.result(event),
        }
    }

    async fn ask(&self, question: &Question) -> Option<String> {
        if self.view.form == Form::Json || !prompt::is_possible() {
            return None;
        }
        // Stays set if the question is interrupted, when there is no tool to wait for.
        self.asking.store(true, Ordering::SeqCst);
        let answer = prompt::ask(&self.screen, question).await;
        self.asking.store(false, Ordering::SeqCst);
        Some(answer)
    }
}
