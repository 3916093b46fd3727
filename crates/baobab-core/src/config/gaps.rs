//! What `init` could not know, and left in the settings in a value's place. No command runs on such a file.

use serde_json::Value;

use crate::error::problem;
use crate::event::Problem;

/// The key that marks a gap, and holds its question.
pub const MARK: &str = "UNDECIDED";
pub const CANDIDATES: &str = "candidates";

/// Each gap's path and what is under it. Variables are the user's, whatever they hold.
pub(super) fn find(settings: &Value) -> Vec<(Vec<String>, &Value)> {
    fn visit<'a>(value: &'a Value, path: &mut Vec<String>, found: &mut Vec<(Vec<String>, &'a Value)>) {
        if !path.is_empty() && (value.get(MARK).is_some() || value == MARK || value[CANDIDATES].is_array()) {
            return found.push((path.clone(), value));
        }
        for (key, inner) in value.as_object().into_iter().flatten().filter(|(key, _)| *key != "vars") {
            path.push(key.clone());
            visit(inner, path, found);
            path.pop();
        }
    }
    let mut found = Vec::new();
    visit(settings, &mut Vec::new(), &mut found);
    found
}

/// `place` is the gap's file and line.
pub fn describe(path: &[String], gap: &Value, place: String) -> Problem {
    let key = path.join(".");
    let message = match gap[MARK].as_str() {
        Some(question) => format!("{key} is undecided. {question}"),
        None => format!("{key} is undecided"),
    };
    let candidates = gap[CANDIDATES].as_array().map_or(&[][..], Vec::as_slice);
    let hint = match candidates.iter().find(|one| !one.as_object().is_some_and(|map| map.is_empty())) {
        Some(first) => {
            format!("replace the {MARK} block with the answer, as in {}: {}", path[path.len() - 1], inline(first))
        }
        None => format!("replace the {MARK} block with the answer"),
    };
    problem(message).at(place).with(candidates.iter().map(|one| format!("- {}", inline(one)))).hint(hint)
}

/// A value as one line of YAML.
pub fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => {
            let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c))
                && !text.starts_with("---")
                && crate::yaml::render(value).trim_end() == text;
            if is_plain { text.clone() } else { value.to_string() }
        }
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(map) if !map.is_empty() => {
            let pairs = map.iter().map(|(key, value)| format!("{}: {}", inline(&key.as_str().into()), inline(value)));
            format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::yaml;

    #[test]
    fn a_gap_is_found_at_any_depth_but_not_in_a_variable() {
        let gap = json!({ MARK: "Which?" });
        let settings = json!({ "inventory": gap, "stacks": { "a": { "backend": { "key": MARK }, "vars": gap } } });
        let half_removed = json!({ "ansible": { "dir": { CANDIDATES: ["a"] } } });
        assert_eq!(find(&half_removed)[0].0, ["ansible", "dir"]);
        let paths: Vec<String> = find(&settings).iter().map(|(path, _)| path.join(".")).collect();
        assert_eq!(paths, ["inventory", "stacks.a.backend.key"]);
    }

    #[test]
    fn a_value_on_one_line_reads_back_as_it_was() {
        let texts =
            ["a/b.yml", "", ".", "-", "10", "1e3", "true", "null", "{env}", "a, b", "a #b", "@x", "é\n\"'", "..."];
        let value = json!({ "texts": texts, "10": { "on": true, "none": {} } });
        let limits = yaml::Limits { depth: 8, expanded: 1 << 20, tags: false };
        assert_eq!(yaml::parse(&inline(&value), limits).unwrap(), value);
        assert_eq!(inline(&json!({ "sources": ["a/b.yml"] })), "{ sources: [a/b.yml] }");
    }
}
