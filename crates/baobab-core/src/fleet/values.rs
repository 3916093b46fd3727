//! Terraform's outputs, and the values in them that are known only after apply.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// Stands in a planned value for what is known only after apply.
const UNKNOWN: &str = "\0known after apply";

pub fn unknown() -> Value {
    UNKNOWN.into()
}

pub fn is_unknown(value: &Value) -> bool {
    value == UNKNOWN
}

pub fn has_unknown(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_unknown),
        Value::Object(map) => map.values().any(has_unknown),
        other => is_unknown(other),
    }
}

/// Its value is kept as JSON. Parsed, a large fleet's would take ten times the memory.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct Output {
    json: Box<str>,
    pub sensitive: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    value: Value,
    sensitive: bool,
}

impl From<Stored> for Output {
    fn from(stored: Stored) -> Self {
        Self::new(&stored.value, stored.sensitive)
    }
}

fn parsed<'a, T: Deserialize<'a>>(json: &'a str) -> T {
    serde_json::from_str(json).expect("it was written from a value")
}

impl Output {
    pub fn new(value: &Value, sensitive: bool) -> Self {
        Self { json: value.to_string().into(), sensitive }
    }

    pub fn value(&self) -> Value {
        parsed(&self.json)
    }

    /// A map's entries with their keys, or a list's, parsed one at a time. None for any other value.
    pub fn entries(&self) -> Option<impl Iterator<Item = (Option<String>, Value)>> {
        let entries: Vec<(Option<String>, &RawValue)> = match self.json.chars().next()? {
            '{' => parsed::<BTreeMap<_, _>>(&self.json).into_iter().map(|(key, entry)| (Some(key), entry)).collect(),
            '[' => parsed::<Vec<_>>(&self.json).into_iter().map(|entry| (None, entry)).collect(),
            _ => return None,
        };
        Some(entries.into_iter().map(|(key, entry)| (key, parsed(entry.get()))))
    }
}

pub type Outputs = BTreeMap<String, Output>;
