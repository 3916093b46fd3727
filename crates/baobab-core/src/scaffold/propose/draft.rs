//! One environment's settings as they are worked out. None can be set without a reason.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::naming::Name;
use super::remarks::{Kind, Remarks};
use super::repository::Repository;
use super::scripts::Call;
use crate::config::gaps::{self, inline};
use crate::error::problem;

/// By [`Gap::id`].
pub type Answers = BTreeMap<String, Value>;

#[derive(Debug, Clone, PartialEq)]
pub struct Gap {
    pub question: String,
    pub candidates: Vec<Value>,
    pub takes: Takes,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Takes {
    One,
    /// A list of any of them, in order.
    Several,
    /// One of them, or any text.
    Text,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Choice {
    Known(Value),
    Open(Gap),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    pub key: Vec<String>,
    pub choice: Choice,
    pub why: String,
}

pub struct Draft<'a> {
    pub repo: &'a Repository,
    pub env: &'a Name,
    /// Those that may be this environment's.
    pub calls: Vec<&'a Call>,
    pub answers: &'a Answers,
    pub remarks: &'a mut Remarks,
    pub settings: Vec<Setting>,
}

impl Gap {
    /// The same question in two environments is asked once.
    pub fn id(&self, key: &[String]) -> String {
        format!("{key:?} {self:?}")
    }
}

impl Draft<'_> {
    /// A path as the settings write it.
    pub fn written(&self, path: &Path) -> String {
        self.env.written(&self.repo.show(path))
    }

    pub fn set(&mut self, key: &[&str], value: impl Into<Value>, why: impl AsRef<str>) {
        let key = key.iter().map(ToString::to_string).collect();
        self.settings.push(Setting { key, choice: Choice::Known(value.into()), why: self.env.written(why.as_ref()) });
    }

    /// The answer, if one was given. Otherwise it leaves a gap.
    pub fn ask(&mut self, key: &[&str], gap: Gap, why: impl AsRef<str>) -> Option<Value> {
        let owned: Vec<String> = key.iter().map(ToString::to_string).collect();
        let answer = self.answers.get(&gap.id(&owned)).cloned();
        match &answer {
            Some(answer) => self.set(key, answer.clone(), "your answer to init"),
            None => self.settings.push(Setting { key: owned, choice: Choice::Open(gap), why: why.as_ref().into() }),
        }
        answer
    }

    pub fn take(&mut self, kind: Kind, path: &Path) {
        self.remarks.take(kind, self.repo.show(path));
    }

    pub fn pass_over(&mut self, kind: Kind, path: &Path, why: impl Into<String>) {
        self.remarks.pass_over(kind, self.repo.show(path), why);
    }

    pub fn warn(&mut self, message: String, hint: impl Into<String>) {
        self.remarks.warnings.push(problem(message).hint(hint));
    }
}

/// As YAML, with each reason as its line's comment. Settings of one section must follow each other.
pub fn render(settings: &[Setting]) -> String {
    let (mut text, mut open): (String, &[String]) = (String::new(), &[]);
    let indented = |depth: usize, key: &str| format!("{}{}:", "  ".repeat(depth), inline(&key.into()));
    for Setting { key, choice, why } in settings {
        let Some((last, sections)) = key.split_last() else { continue };
        let kept = open.iter().zip(sections).take_while(|(open, section)| open == section).count();
        for (depth, section) in sections.iter().enumerate().skip(kept) {
            text += &format!("{}\n", indented(depth, section));
        }
        open = sections;
        let (start, why) = (indented(sections.len(), last), why.replace(is_line_break, " "));
        match choice {
            Choice::Known(value) => text += &format!("{start} {}  # {why}\n", inline(value)),
            Choice::Open(gap) => {
                let question = Value::from(gap.question.as_str());
                text += &format!("{start}  # {why}\n{} {question}\n", indented(key.len(), gaps::MARK));
                if !gap.candidates.is_empty() {
                    text += &format!("{}\n", indented(key.len(), gaps::CANDIDATES));
                }
                for candidate in &gap.candidates {
                    text += &format!("{}- {}\n", "  ".repeat(key.len() + 1), inline(candidate));
                }
            }
        }
    }
    text
}

fn is_line_break(c: char) -> bool {
    c.is_control() || c == '\u{2028}' || c == '\u{2029}'
}
