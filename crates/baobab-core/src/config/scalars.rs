//! Values that people write in more than one way.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, Error};
use serde_json::Value;

/// Text, for which a whole number or a boolean may stand unquoted.
#[derive(Debug, Clone)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) if number.is_f64() => {
                Err(Error::custom("put this number in quotes to keep its digits"))
            }
            Value::Array(_) | Value::Object(_) => Err(Error::custom("expected text, not a list or a map")),
            other => Ok(Self(other.to_string())),
        }
    }
}

/// A boolean, also in the spellings that Ansible's YAML allows.
#[derive(Debug, Clone, Copy)]
pub struct Flag(pub bool);

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Text::deserialize(deserializer).map(|text| text.0.to_lowercase()).as_deref() {
            Ok("true" | "yes" | "on") => Ok(Self(true)),
            Ok("false" | "no" | "off") => Ok(Self(false)),
            _ => Err(Error::custom("expected true or false")),
        }
    }
}

/// A list of texts, or one alone.
#[derive(Debug, Clone, Default)]
pub struct Texts(pub Vec<String>);

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = match Value::deserialize(deserializer)? {
            Value::Array(items) => items,
            one => vec![one],
        };
        let texts = items.into_iter().map(|item| Text::deserialize(item).map(|text| text.0).map_err(Error::custom));
        texts.collect::<Result<_, _>>().map(Self)
    }
}

macro_rules! schema {
    ($name:ident, $schema:tt) => {
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema!(Text, { "type": ["string", "integer", "boolean"] });
schema!(Flag, { "type": "boolean" });
schema!(Texts, { "type": ["string", "array"], "items": { "type": ["string", "integer"] } });
