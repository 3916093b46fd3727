//! Reads the settings files, checks each by itself so that an error has a line, and merges them.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::gaps;
use super::settings::Settings;
use crate::error::{Result, fail_on, gather, problem};
use crate::event::Problem;
use crate::{files, names, yaml};

const MAX_BYTES: u64 = 256 << 10;
const LIMITS: yaml::Limits = yaml::Limits { depth: 32, expanded: 4 << 20, tags: false };
const MAX_PROBLEMS: usize = 20;

struct Layer {
    shown: String,
    text: String,
    value: Value,
}

/// The files of one environment, the most general first.
pub struct Layers(Vec<Layer>);

impl Layers {
    pub fn read(root: &Path, paths: &[PathBuf]) -> Result<Self> {
        let existing = paths.iter().filter(|path| path.exists());
        gather(existing.map(|path| Layer::read(path, files::relative(path, root)))).map(Self)
    }

    pub fn merged(&self) -> Value {
        let mut merged = Value::Object(Map::new());
        for layer in &self.0 {
            // A secret has one source, so two files' sources must not be blended.
            for name in layer.value["secrets"].as_object().into_iter().flat_map(Map::keys) {
                merged.get_mut("secrets").and_then(Value::as_object_mut).map(|secrets| secrets.remove(name));
            }
            merge(&mut merged, &layer.value);
        }
        merged
    }

    /// Where the value that counts was written, as `file:line`.
    pub fn place(&self, path: &[&str]) -> String {
        let path: Vec<String> = path.iter().map(ToString::to_string).collect();
        let holder = self.0.iter().rev().find(|layer| layer.value.pointer(&pointer(&path)).is_some());
        holder.map_or_else(|| format!("the setting {}", path.join(".")), |layer| layer.place(&path))
    }
}

impl Layer {
    fn read(path: &Path, shown: String) -> Result<Self> {
        if fs_err::metadata(path)?.len() > MAX_BYTES {
            let hint = "move large values to group_vars or a tfvars file";
            return Err(problem(format!("{shown} is larger than the limit of 256 KiB")).hint(hint).into());
        }
        let text = files::read_text(path)?.unwrap_or_default();
        let at = |line: Option<usize>| line.map_or(shown.clone(), |line| format!("{shown}:{line}"));
        if let Some(line) = yaml::runaway_brackets(&text) {
            let message = format!("nested deeper than the limit of {} levels", LIMITS.depth);
            return Err(problem(message).at(at(Some(line))).into());
        }
        let mut value = yaml::parse(&text, LIMITS).map_err(|fault| {
            let hint = fault.line.and_then(|line| slip_near(&text, line));
            problem(fault.message).at(at(fault.line)).hint(hint.unwrap_or("check the indentation and the quotes there"))
        })?;
        clean(&mut value);
        let layer = Self { shown, text, value };
        fail_on(layer.problems())?;
        Ok(layer)
    }

    fn line(&self, path: &[String]) -> Option<usize> {
        (1..=path.len()).rev().find_map(|length| yaml::line_of(&self.text, &path[..length]))
    }

    fn place(&self, path: &[String]) -> String {
        self.line(path).map_or(self.shown.clone(), |line| format!("{}:{line}", self.shown))
    }

    /// serde stops at its first error, so each wrong part is taken out and the rest tried again.
    fn problems(&self) -> Vec<Problem> {
        let mut rest = self.value.clone();
        let mut problems = Vec::new();
        if rest["version"].as_u64().is_some_and(|version| version != 1) {
            let unknown =
                problem(format!("these settings are of version {}; this baobab reads version 1", rest["version"]));
            return vec![unknown.at(self.place(&["version".into()])).hint("upgrade baobab")];
        }
        if !rest.is_object() {
            return vec![problem("the settings must be a map of keys").at(&self.shown).hint("write key: value lines")];
        }
        for (path, gap) in gaps::find(&self.value) {
            problems.push(gaps::describe(&path, gap, self.place(&path)));
            take_out(&mut rest, &path);
        }
        while let Err(error) = serde_path_to_error::deserialize::<_, Settings>(&rest) {
            let path: Vec<String> = error.path().iter().map(segment_text).collect();
            let mut wrong = describe(&error.path().to_string(), &error.inner().to_string()).at(self.place(&path));
            // Text that is out of place here may be the secret itself.
            let may_be_secret = matches!(&path[..], [top] | [top, _] if top == "secrets")
                || matches!(&path[..], [_, _, key] if key == "backend");
            if may_be_secret && rest.pointer(&pointer(&path)).is_some_and(Value::is_string) {
                wrong.message = format!("{} must be a map, and is text", error.path());
            }
            if error.inner().to_string().starts_with("invalid type") {
                wrong.hint =
                    self.line(&path).and_then(|line| slip_near(&self.text, line)).map(Into::into).or(wrong.hint);
            }
            problems.push(wrong);
            if problems.len() >= MAX_PROBLEMS || !take_out(&mut rest, &path) {
                break;
            }
        }
        problems
    }
}

/// A cause that is hard to see, on a line or beside it. Pasting from a web page brings most of them.
fn slip_near(text: &str, line: usize) -> Option<&'static str> {
    let slip = |number: usize| {
        let line = text.lines().nth(number.checked_sub(1)?)?;
        let indent = &line[..line.len() - line.trim_start().len()];
        let is_bare = |name: &&str| line.find(name).is_some_and(|at| !line[..at].contains(['"', '\'']));
        match () {
            () if line.starts_with("```") => Some("remove the ``` lines, which are Markdown"),
            () if indent.contains('\t') => Some("indent with spaces, not tabs"),
            () if line.contains('\u{a0}') => Some("there is a no-break space at or beside that line; type a plain one"),
            () if ["{env}", "{stack}"].iter().any(is_bare) => Some("put a value that holds {env} or {stack} in quotes"),
            () => None,
        }
    };
    [line, line.saturating_sub(1), line + 1].into_iter().find_map(slip)
}

fn segment_text(segment: &serde_path_to_error::Segment) -> String {
    match segment {
        serde_path_to_error::Segment::Seq { index } => index.to_string(),
        other => other.to_string(),
    }
}

fn describe(path: &str, message: &str) -> Problem {
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match quoted.split_first() {
        Some((key, known)) if message.starts_with("unknown field") => {
            problem(format!("unknown key {path}")).hint(names::suggestion(key, known))
        }
        Some((word, known)) if message.starts_with("unknown variant") => {
            problem(format!("{path}: {word} is not known")).hint(names::suggestion(word, known))
        }
        _ => problem(format!("{path}: {}", message.replace("a sequence", "a list").replace("u32", "a whole number")))
            .hint("`baobab schema` describes every key"),
    }
}

fn pointer(path: &[String]) -> String {
    path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}

/// Removes what is at `path`, without causing an error of its own in what is left.
fn take_out(value: &mut Value, path: &[String]) -> bool {
    let is_in = |section: &[&str]| path.len() > section.len() && path.iter().zip(section).all(|(a, b)| a == b);
    if is_in(&["dns", "records"])
        && let Some(record) = value.pointer_mut(&pointer(&path[..3]))
    {
        // A stand-in keeps the later records at their indices.
        *record = serde_json::json!({ "name": "", "type": "", "value": "" });
        return true;
    }
    let path = if is_in(&["secrets"]) { &path[..2] } else { path };
    (0..path.len()).rev().any(|last| {
        let parent = value.pointer_mut(&pointer(&path[..last])).and_then(Value::as_object_mut);
        parent.and_then(|parent| parent.remove(&path[last])).is_some()
    })
}

/// An empty file, key or list item changes nothing. Within a variable's value, nulls are the user's.
fn clean(settings: &mut Value) {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(map) => map.retain(|_, value| {
                drop_nulls(value);
                !value.is_null()
            }),
            Value::Array(items) => items.retain_mut(|item| {
                drop_nulls(item);
                !item.is_null()
            }),
            _ => {}
        }
    }
    if settings.is_null() {
        *settings = Map::new().into();
    }
    let stacks = settings["stacks"].as_object().into_iter().flat_map(Map::keys);
    let places = stacks.map(|stack| pointer(&["stacks".into(), stack.clone(), "vars".into()])).chain(["/vars".into()]);
    let vars: Vec<_> =
        places.filter_map(|place| Some((settings.pointer(&place)?.as_object()?.clone(), place))).collect();
    drop_nulls(settings);
    for (mut vars, place) in vars {
        vars.retain(|_, value| !value.is_null());
        *settings.pointer_mut(&place).expect("a map is never dropped") = vars.into();
    }
    if let Some(Value::String(kind)) = settings.pointer_mut("/platform/kind") {
        kind.make_ascii_lowercase();
    }
}

fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (_, Value::Null) => {}
        (base, over) => *base = over.clone(),
    }
}
