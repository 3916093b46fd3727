//! Whether a unit would get `mock_outputs` in the place of a dependency's real outputs.

use std::collections::BTreeSet;
use std::path::PathBuf;

use regex::Regex;
use serde_json::{Map, Value};

use super::rendered;
use crate::fleet::Outputs;

/// A `dependency` block whose outputs the unit's files mention.
#[derive(Debug, Clone)]
pub struct Reading {
    pub name: String,
    pub dir: PathBuf,
    /// None if they are not taken one by one.
    keys: Option<BTreeSet<String>>,
    /// `skip_outputs`: it gets the mocks whatever the state holds.
    pub skips: bool,
    pub has_mocks: bool,
    /// The mocks that fill gaps in the real outputs.
    merged: Map<String, Value>,
    /// They also fill gaps within an output.
    is_deep: bool,
}

impl Reading {
    /// `text` is that of all the unit's configuration files.
    pub(super) fn of(name: &str, dir: PathBuf, block: &rendered::Dependency, text: &str) -> Option<Self> {
        let pattern =
            format!(r"\bdependency\.{}(?:\.outputs\.([\w-]+)|[^\w-])|\bdependency\s*[\[,)]", regex::escape(name));
        let pattern = Regex::new(&pattern).expect("a valid pattern");
        let uses: Vec<_> = pattern.captures_iter(text).map(|found| Some(found.get(1)?.as_str().to_string())).collect();
        let merged = if block.merges_mocks() { block.mock_outputs.clone() } else { Map::new() };
        (!uses.is_empty()).then(|| Self {
            name: name.into(),
            dir,
            keys: uses.into_iter().collect(),
            skips: block.skip,
            has_mocks: !block.mock_outputs.is_empty(),
            merged,
            is_deep: block.merges_deeply(),
        })
    }

    /// The mocks that would be used beside these real outputs.
    pub fn filled_in(&self, real: &Outputs) -> Vec<&String> {
        let is_used = |key: &String| self.keys.as_ref().is_none_or(|keys| keys.contains(key));
        let fills = |key: &String, mock| real.get(key).is_none_or(|real| self.is_deep && has_more(mock, &real.value()));
        self.merged.iter().filter(|(key, mock)| is_used(key) && fills(key, mock)).map(|(key, _)| key).collect()
    }
}

fn has_more(mock: &Value, real: &Value) -> bool {
    let Some((mock, real)) = mock.as_object().zip(real.as_object()) else { return false };
    mock.iter().any(|(key, mock)| real.get(key).is_none_or(|real| has_more(mock, real)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_mock_that_the_files_use_counts() {
        let block = json!({ "mock_outputs": { "a": 1, "b": 2 }, "mock_outputs_merge_strategy_with_state": "shallow" });
        let block = serde_json::from_value(block).unwrap();
        let table = [
            ("dependency \"net\" {}\nx = dependency.network.outputs.a\n", None),
            ("x = dependency.net.outputs.a\n", Some("a")),
            ("x = dependency.net.outputs.c\n", Some("")),
            ("inputs = dependency.net.outputs\n", Some("a b")),
            ("x = dependency[\"net\"].outputs.a\n", Some("a b")),
        ];
        for (text, expected) in table {
            let reading = Reading::of("net", PathBuf::new(), &block, text);
            let used =
                |reading: Reading| Vec::from_iter(reading.filled_in(&Outputs::new()).into_iter().cloned()).join(" ");
            assert_eq!(reading.map(used).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_deep_merge_counts_for_a_key_that_an_output_lacks() {
        let real: Outputs = serde_json::from_value(json!({ "a": { "value": { "x": 1 } } })).unwrap();
        let table = [("deep_map_only", "y", 1), ("deep_map_only", "x", 0), ("shallow", "y", 0), ("no_merge", "y", 0)];
        for (strategy, key, expected) in table {
            let block =
                json!({ "mock_outputs": { "a": { key: 2 } }, "mock_outputs_merge_strategy_with_state": strategy });
            let block = serde_json::from_value(block).unwrap();
            let reading = Reading::of("net", PathBuf::new(), &block, "dependency.net.outputs.a").unwrap();
            assert_eq!(reading.filled_in(&real).len(), expected, "{strategy} {key}");
        }
    }
}
