//! Reading YAML into JSON values, within limits. The only module that knows serde_yaml.

use std::cell::Cell;
use std::fmt;

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor,
};
use serde_json::{Map, Value};

#[derive(Clone, Copy)]
pub struct Limits {
    pub depth: usize,
    /// Bytes that the document may come to once its aliases are expanded, a value counting at least 16.
    pub expanded: usize,
    /// Whether `!unsafe` and other tags are read past, or refused.
    pub tags: bool,
}

#[derive(Debug)]
pub struct Fault {
    pub message: String,
    pub line: Option<usize>,
}

pub fn parse(text: &str, limits: Limits) -> Result<Value, Fault> {
    let budget = Cell::new(limits.expanded);
    Node { limits, depth: 0, budget: &budget }.deserialize(serde_yaml::Deserializer::from_str(text)).map_err(|error| {
        let message = error.to_string().replace("repetition limit exceeded", TOO_MANY_ALIASES);
        let message = message.split(" at line ").next().unwrap_or_default().to_string();
        Fault { message, line: error.location().map(|location| location.line()) }
    })
}

/// For settings, which only baobab reads. Ansible would retype some of what this leaves unquoted.
pub fn render(value: &Value) -> String {
    serde_yaml::to_string(value).expect("plain data")
}

/// The line on which brackets first nest far too deep. The parser takes quadratic time over those, so
/// typed files are looked over first. Brackets in strings count too, hence the wide margin.
pub fn runaway_brackets(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    let at = text.find(|c| {
        match c {
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > 500
    })?;
    Some(text[..at].matches('\n').count() + 1)
}

const TOO_MANY_ALIASES: &str = "the file grows past the limit once its aliases are expanded";

#[derive(Clone, Copy)]
struct Node<'a> {
    limits: Limits,
    depth: usize,
    budget: &'a Cell<usize>,
}

impl Node<'_> {
    fn spend<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        self.budget.set(self.budget.get().checked_sub(bytes).ok_or_else(|| E::custom(TOO_MANY_ALIASES))?);
        Ok(())
    }

    fn inner<E: de::Error>(self) -> Result<Self, E> {
        if self.depth >= self.limits.depth {
            return Err(E::custom(format!("nested deeper than the limit of {} levels", self.limits.depth)));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Value;
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.spend(16)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Value;

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64);

    /// JSON has no such numbers, and would make them null.
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        if value.is_finite() { Ok(value.into()) } else { Err(E::custom("this number is not finite")) }
    }

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a 64-bit number, a list or a map")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.spend(text.len())?;
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| items.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        let mut map = Map::new();
        let mut merged = Vec::new();
        while let Some(key) = entries.next_key_seed(Key(&|key| map.contains_key(key)))? {
            self.spend(key.len())?;
            match entries.next_value_seed(inner)? {
                Value::Array(maps) if key == "<<" && !self.limits.tags => merged.extend(maps),
                value if key == "<<" && !self.limits.tags => merged.push(value),
                value => drop(map.insert(key, value)),
            }
        }
        for source in merged {
            let Value::Object(source) = source else { return Err(de::Error::custom("<< merges only maps")) };
            for (key, value) in source {
                map.entry(key).or_insert(value);
            }
        }
        Ok(map.into())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Value, A::Error> {
        let (tag, value) = tagged.variant::<String>()?;
        if !self.limits.tags {
            return Err(de::Error::custom(format!("the tag !{tag} means nothing here")));
        }
        value.newtype_variant_seed(self)
    }
}

/// A map's key. It fails on the key itself when told to, which is how an error gets the key's line.
struct Key<'a>(&'a dyn Fn(&str) -> bool);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = String;
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.0(key) { Err(E::custom(format!("the key {key} is repeated"))) } else { Ok(key.into()) }
    }
}

/// The line of the key or list item at `path`, if the text has it. Empty list items are not counted.
pub fn line_of(text: &str, path: &[String]) -> Option<usize> {
    let found = Cell::new(false);
    let stopped = Seek { path, found: &found }.deserialize(serde_yaml::Deserializer::from_str(text)).err()?;
    stopped.location().filter(|_| found.get()).map(|location| location.line())
}

/// Walks to a path and fails there: only errors carry a position.
struct Seek<'a> {
    path: &'a [String],
    found: &'a Cell<bool>,
}

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.found.set(self.path.is_empty());
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.found.set(false);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (first, path) = self.path.split_first().ok_or_else(|| de::Error::custom("here"))?;
        let mut before: usize = first.parse().map_err(de::Error::custom)?;
        while before > 0 {
            let Some(item) = items.next_element::<Option<IgnoredAny>>()? else { return Ok(()) };
            before -= usize::from(item.is_some());
        }
        while items.next_element_seed(Seek { path, found: self.found })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let (first, path) = self.path.split_first().ok_or_else(|| de::Error::custom("here"))?;
        let is_last = |key: &str| {
            self.found.set(path.is_empty() && key == first);
            self.found.get()
        };
        while let Some(key) = entries.next_key_seed(Key(&is_last))? {
            if key == *first {
                entries.next_value_seed(Seek { path, found: self.found })?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const LIMITS: Limits = Limits { depth: 4, expanded: 10_000, tags: false };

    #[test]
    fn a_repeated_key_is_an_error_at_its_second_line() {
        let fault = parse("a: 1\nb:\n  c: 1\n  c: 2\n", LIMITS).unwrap_err();
        assert!(fault.message.contains("the key c is repeated"), "{}", fault.message);
        assert_eq!(fault.line, Some(4));
    }

    #[test]
    fn merge_keys_give_defaults() {
        let value = parse("a: &a {x: 1, y: 1}\nb: {y: 2, <<: *a}\n", LIMITS).unwrap();
        assert_eq!(value["b"], json!({"x": 1, "y": 2}));
    }

    #[test]
    fn nesting_and_aliases_past_the_limits_are_refused() {
        assert!(parse("[[[[[1]]]]]", LIMITS).unwrap_err().message.contains("limit of 4 levels"));
        let text = format!("a: &a {}\nb: [{}]", "x".repeat(1000), ["*a"; 20].join(","));
        assert!(parse(&text, LIMITS).unwrap_err().message.contains("aliases"));
        assert_eq!(runaway_brackets(&format!("a: 1\nb: {}", "[".repeat(600))), Some(2));
    }

    #[test]
    fn paths_lead_to_lines() {
        let text = "a: 1\nb:\n  list:\n    - x: 1\n    -\n    - x: 2\n      y: 3\n";
        let line = |path: &str| line_of(text, &path.split('.').map(String::from).collect::<Vec<_>>());
        assert_eq!([line("b"), line("b.list.1"), line("b.list.1.y")], [Some(2), Some(6), Some(7)]);
        assert_eq!([line("c"), line("a.b"), line("b.list.2")], [None; 3]);
    }
}
