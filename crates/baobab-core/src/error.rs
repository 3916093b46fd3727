//! Errors carry every problem that was found, and whether they are a failure or a refusal.

use crate::event::Problem;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Failed,
    Refused,
    Interrupted,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{}", .problems.iter().map(|problem| problem.message.as_str()).collect::<Vec<_>>().join("; "))]
pub struct Error {
    pub kind: Kind,
    pub problems: Vec<Problem>,
}

impl Error {
    pub fn interrupted() -> Self {
        Self { kind: Kind::Interrupted, problems: Vec::new() }
    }

    /// Whether a message or a tool's last words hold `text`, however the tool wrapped its lines.
    pub fn mentions(&self, text: &str) -> bool {
        self.words().contains(text)
    }

    pub fn words(&self) -> String {
        let lines = self.problems.iter().flat_map(|problem| std::iter::once(&problem.message).chain(&problem.details));
        lines.flat_map(|line| line.split_whitespace()).collect::<Vec<_>>().join(" ")
    }

    /// Lets a caller go on after a failure, but never after an interruption.
    pub fn unless_interrupted(self) -> Result<Self> {
        if self.kind == Kind::Interrupted { Err(self) } else { Ok(self) }
    }

    /// Puts a plainer cause in place of the first problem's message, keeping the tool's words.
    pub fn explained(mut self, message: impl Into<String>, hint: impl Into<String>) -> Self {
        if let Some(first) = self.problems.first_mut() {
            first.message = message.into();
            first.hint = Some(hint.into());
        }
        self
    }
}

pub fn problem(message: impl Into<String>) -> Problem {
    Problem { message: message.into(), details: Vec::new(), hint: None }
}

impl Problem {
    pub(crate) fn at(mut self, place: impl Into<String>) -> Self {
        self.details.push(place.into());
        self
    }

    pub(crate) fn with(mut self, details: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.details.extend(details.into_iter().map(Into::into));
        self
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub(crate) fn refusal(self) -> Error {
        Error { kind: Kind::Refused, problems: vec![self] }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self { kind: Kind::Failed, problems: vec![problem] }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::StorageFull => problem(error.to_string()).hint("make room, then run this again").into(),
            _ => problem(error.to_string()).into(),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        problem(format!("unexpected JSON: {error}")).into()
    }
}

/// Fails with all of `problems` at once, if there are any.
pub fn fail_on(problems: Vec<Problem>) -> Result<()> {
    if problems.is_empty() { Ok(()) } else { Err(Error { kind: Kind::Failed, problems }) }
}

/// Refuses with all of `problems` at once, if there are any.
pub fn refuse_on(problems: Vec<Problem>) -> Result<()> {
    fail_on(problems).map_err(|error| Error { kind: Kind::Refused, ..error })
}

/// All the values, or all the problems of work that ran side by side.
pub fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let mut merged: Option<Error> = None;
    for result in results {
        match (result, &mut merged) {
            (Ok(value), _) => values.push(value),
            (Err(error), None) => merged = Some(error),
            (Err(error), Some(merged)) => {
                if merged.kind == Kind::Refused || error.kind == Kind::Interrupted {
                    merged.kind = error.kind;
                }
                merged.problems.extend(error.problems);
            }
        }
    }
    merged.map_or(Ok(values), Err)
}
