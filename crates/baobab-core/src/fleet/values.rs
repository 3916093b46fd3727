//! Terraform's outputs, and the values in them that are known only after apply.

use std::collections::BTreeMap;

use serde_json::Value;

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

#[derive(Debug, Clone, PartialEq, serde::Deserialize)]
pub struct Output {
    #[serde(default)]
    pub value: Value,
    #[serde(default)]
    pub sensitive: bool,
}

pub type Outputs = BTreeMap<String, Output>;
