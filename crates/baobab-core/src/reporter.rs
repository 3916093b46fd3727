//! The one way out of the core. Every event loses its secrets here, and the summary is tallied here.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Kind, Result};
use crate::event::{Event, Finding, Outcome, Problem, State, Summary, Timing, Verdict};
use crate::files::digest_of;
use crate::interrupt::Interrupt;
use crate::redact::Redactor;

/// The person or program that a command works for.
#[async_trait::async_trait(?Send)]
pub trait Operator {
    fn event(&self, event: &Event);

    /// The line that was typed, or `None` where nobody can be asked.
    async fn ask(&self, question: &Question) -> Option<String>;
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Question {
    pub text: String,
    /// The answer must not be echoed.
    pub secret: bool,
}

pub struct Reporter<'a> {
    operator: &'a dyn Operator,
    pub interrupt: Interrupt,
    pub redactor: RefCell<Redactor>,
    pub summary: RefCell<Summary>,
    /// Digests of the notes and warnings.
    said: RefCell<BTreeSet<String>>,
    began: Instant,
}

impl<'a> Reporter<'a> {
    pub fn new(operator: &'a dyn Operator, interrupt: Interrupt, summary: Summary) -> Self {
        let (redactor, said) = Default::default();
        Self { operator, interrupt, redactor, summary: summary.into(), said, began: Instant::now() }
    }

    pub fn emit(&self, event: Event) {
        self.operator.event(&self.redacted(event));
    }

    /// For a tool's output, which was redacted as a stream.
    pub fn output(&self, tool: &str, stderr: bool, text: String) {
        self.operator.event(&Event::Output { tool: tool.into(), stderr, text });
    }

    pub fn redacted<T: Serialize + DeserializeOwned>(&self, item: T) -> T {
        let redactor = self.redactor.borrow();
        if redactor.is_empty() {
            return item;
        }
        let mut value = serde_json::to_value(item).expect("events are plain data");
        redactor.scrub(&mut value);
        serde_json::from_value(value).expect("redaction leaves tags alone")
    }

    pub fn note(&self, note: Problem) {
        self.once(note, Event::Note);
    }

    pub fn warn(&self, warning: Problem) {
        self.once(warning, Event::Warning);
    }

    /// A run may plan several times, and should not repeat itself.
    fn once(&self, notice: Problem, event: fn(Problem) -> Event) {
        if self.said.borrow_mut().insert(digest_of(&notice)) {
            self.emit(event(notice));
        }
    }

    pub fn finding(&self, area: &str, verdict: Verdict, problem: Problem) {
        self.emit(Event::Finding(Finding { area: area.into(), verdict, problem }));
    }

    pub fn table(&self, name: &str, columns: &[&str], rows: Vec<Value>) {
        let columns = columns.iter().map(ToString::to_string).collect();
        self.emit(Event::Table { name: name.into(), columns, rows });
    }

    pub fn text(&self, name: impl Into<String>, text: impl Into<String>) {
        self.emit(Event::Text { name: name.into(), text: text.into() });
    }

    pub fn changed(&self, what: impl Into<String>) {
        self.summary.borrow_mut().changes.push(what.into());
    }

    pub fn next(&self, command: impl Into<String>) {
        self.summary.borrow_mut().next.push(command.into());
    }

    /// Ends the command with changes pending.
    pub fn pending(&self) {
        self.end_with(Outcome::Pending, 2);
    }

    /// Ends the command with a child's exit code.
    pub fn exit_as(&self, code: i32) {
        self.end_with(if code == 0 { Outcome::Done } else { Outcome::Failed }, code.try_into().unwrap_or(1));
    }

    fn end_with(&self, result: Outcome, exit_code: u8) {
        let summary = &mut self.summary.borrow_mut();
        (summary.result, summary.exit_code) = (result, exit_code);
    }

    /// A refusal is only one as long as nothing has changed.
    pub fn conclude(&self, result: Result<()>) {
        let Err(error) = result else { return };
        let untouched = self.summary.borrow().changes.is_empty();
        match error.kind {
            _ if self.interrupt.check().is_err() => self.end_with(Outcome::Interrupted, 130),
            Kind::Refused if untouched => self.end_with(Outcome::Refused, 3),
            _ => self.end_with(Outcome::Failed, 1),
        }
        let problems = &mut self.summary.borrow_mut().problems;
        let mut listed: BTreeSet<String> = problems.iter().map(digest_of).collect();
        problems.extend(error.problems.into_iter().filter(|problem| listed.insert(digest_of(problem))));
    }

    pub fn summary_now(&self) -> Summary {
        self.redacted(Summary { seconds: seconds_since(self.began), ..self.summary.borrow().clone() })
    }

    pub fn skipped(&self, step: &str, why: impl Into<String>) {
        self.emit(Event::Step { step: step.into(), state: State::Skipped, detail: why.into(), seconds: 0.0 });
    }

    /// Begins a step, unless the run was interrupted. A step that is dropped unfinished has failed.
    pub fn step(&self, name: impl Into<String>) -> Result<Step<'_>> {
        self.interrupt.check()?;
        let name = name.into();
        self.emit(Event::Step { step: name.clone(), state: State::Working, detail: String::new(), seconds: 0.0 });
        Ok(Step { reporter: self, name, began: Instant::now(), end: (State::Failed, String::new()) })
    }

    pub async fn ask(&self, text: String, secret: bool) -> Result<Option<String>> {
        let question = Question { text: self.redacted(text), secret };
        tokio::select! {
            answer = self.operator.ask(&question) => Ok(answer),
            () = self.interrupt.raised() => Err(Error::interrupted()),
        }
    }

    /// `None` where nobody can be asked.
    pub async fn confirm(&self, question: &str) -> Result<Option<bool>> {
        let answer = self.ask(format!("{question} [y/N]"), false).await?;
        Ok(answer.map(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
    }
}

fn seconds_since(instant: Instant) -> f64 {
    instant.elapsed().as_millis() as f64 / 1000.0
}

pub struct Step<'a> {
    reporter: &'a Reporter<'a>,
    name: String,
    began: Instant,
    end: (State, String),
}

impl Step<'_> {
    pub fn host(&self, host: &str, state: State, detail: impl Into<String>) {
        self.reporter.emit(Event::Host { step: self.name.clone(), host: host.into(), state, detail: detail.into() });
    }

    pub fn done(self, detail: impl Into<String>) {
        self.finish(true, detail);
    }

    pub fn finish(mut self, good: bool, detail: impl Into<String>) {
        self.end = (if good { State::Done } else { State::Failed }, detail.into());
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        let (step, seconds) = (std::mem::take(&mut self.name), seconds_since(self.began));
        self.reporter.summary.borrow_mut().steps.push(Timing { name: step.clone(), seconds });
        self.reporter.emit(Event::Step { step, state: self.end.0, detail: std::mem::take(&mut self.end.1), seconds });
    }
}
