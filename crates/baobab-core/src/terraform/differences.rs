//! How a resource's values differ before and after a change, as JSON pointers and in words.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::fleet::is_unknown;
use crate::machine::HIDDEN;

/// Puts `with` wherever `marks` is true.
pub fn overlay(value: &mut Value, marks: &Value, with: &Value) {
    match (marks, &mut *value) {
        (Value::Bool(true), _) => *value = with.clone(),
        (Value::Array(marks), Value::Array(items)) => {
            items.iter_mut().zip(marks).for_each(|(item, mark)| overlay(item, mark, with))
        }
        (Value::Object(marks), Value::Object(map)) => {
            for (key, mark) in marks {
                if *mark == true || map.contains_key(key) {
                    overlay(map.entry(key).or_insert(Value::Null), mark, with);
                }
            }
        }
        _ => {}
    }
}

pub fn pointer_step(step: &Value) -> String {
    format!("/{}", step.as_str().map_or_else(|| step.to_string(), |key| key.replace('~', "~0").replace('/', "~1")))
}

/// The JSON pointers of the leaves that differ. What is merely computed anew is no difference.
pub fn differences(before: &Value, after: &Value) -> Vec<String> {
    fn walk(path: String, before: &Value, after: &Value, found: &mut Vec<String>) {
        match (before, after) {
            _ if before == after || is_unknown(after) => {}
            (Value::Object(old), Value::Object(new)) => {
                for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                    walk(path.clone() + &pointer_step(&key.as_str().into()), &before[key], &after[key], found);
                }
            }
            (Value::Array(old), Value::Array(new)) if old.len() == new.len() && old.iter().all(Value::is_object) => {
                (0..old.len()).for_each(|index| walk(format!("{path}/{index}"), &old[index], &new[index], found));
            }
            _ => found.push(path),
        }
    }
    let mut found = Vec::new();
    walk(String::new(), before, after, &mut found);
    found
}

/// Most blocks stand once, so their index is noise.
pub fn label(path: &str) -> String {
    let label = path.split('/').filter(|step| !step.is_empty() && *step != "0").collect::<Vec<_>>().join(".");
    label.trim_start_matches("input.").trim_start_matches("triggers_replace.").replace("memory.dedicated", "memory")
}

pub fn describe(path: &str, before: &Value, after: &Value) -> String {
    let short = |side: &Value| match side.pointer(path)? {
        Value::Null => Some("none".into()),
        Value::String(text) if text.is_empty() => Some("none".into()),
        Value::String(text) => {
            Some(text.clone()).filter(|text| text != HIDDEN && text.len() <= 40 && !text.contains(char::is_control))
        }
        Value::Array(_) | Value::Object(_) => None,
        other => Some(other.to_string()),
    };
    match (short(before), short(after)) {
        (Some(before), Some(after)) => format!("{} {before} → {after}", label(path)),
        _ => label(path),
    }
}
