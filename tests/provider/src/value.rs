//! Terraform's values as JSON, with a marker for those that are unknown until apply.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

const UNKNOWN: &str = "\0unknown";

pub fn unknown() -> Value {
    UNKNOWN.into()
}

pub fn is_unknown(value: &Value) -> bool {
    value == UNKNOWN
}

/// A list's items; none for null or unknown.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string's text; empty for null.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A value as it crosses the plugin protocol, where any MessagePack extension means unknown.
pub struct Wire(pub Value);

impl Serialize for Wire {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        encode(&self.0).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Wire {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        rmpv::Value::deserialize(deserializer).map(|packed| Self(decode(&packed)))
    }
}

fn encode(value: &Value) -> rmpv::Value {
    match value {
        _ if is_unknown(value) => rmpv::Value::Ext(0, vec![0]),
        Value::Null => rmpv::Value::Nil,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().map_or(rmpv::Value::Nil, Into::into),
        },
        Value::String(string) => string.as_str().into(),
        Value::Array(list) => list.iter().map(encode).collect(),
        Value::Object(map) => {
            rmpv::Value::Map(map.iter().map(|(key, value)| (key.as_str().into(), encode(value))).collect())
        }
    }
}

fn decode(packed: &rmpv::Value) -> Value {
    match packed {
        rmpv::Value::Ext(..) => unknown(),
        rmpv::Value::Nil | rmpv::Value::Binary(_) => Value::Null,
        rmpv::Value::Boolean(flag) => (*flag).into(),
        rmpv::Value::Integer(whole) => whole.as_i64().into(),
        rmpv::Value::F32(_) | rmpv::Value::F64(_) => packed.as_f64().into(),
        rmpv::Value::String(string) => string.as_str().into(),
        rmpv::Value::Array(list) => list.iter().map(decode).collect(),
        rmpv::Value::Map(map) => {
            map.iter().map(|(key, value)| (key.as_str().unwrap_or_default(), decode(value))).collect()
        }
    }
}
