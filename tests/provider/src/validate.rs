//! Checks written values against the schema, as the provider does in `validate` and `plan`.

use std::collections::BTreeSet;
use std::net::IpAddr;

use regex_lite::Regex;
use serde_json::Value;
use tf_provider::{AttributePath, Diagnostics};

use crate::schema::{Allowed, Attribute, Block, Format};
use crate::value::{is_unknown, items, text};

pub fn check(block: &Block, config: &Value, diags: &mut Diagnostics) {
    check_block(block, config, config, &AttributePath::root(), diags);
}

fn check_block(block: &Block, config: &Value, root: &Value, path: &AttributePath, diags: &mut Diagnostics) {
    for (name, attribute) in &block.attributes {
        let value = &config[name];
        if value.is_null() || is_unknown(value) {
            continue;
        }
        let path = path.clone().attribute(name.clone());
        if attribute.deprecated {
            diags.warning_short(format!("{name} is deprecated"), path.clone());
        }
        if let Some(problem) = problem(attribute, value, root) {
            diags.error_short(format!("{name}: {problem}"), path);
        }
    }
    for (name, nested) in &block.block_types {
        let path = path.clone().attribute(name.clone());
        let written = items(&config[name]);
        if let Some(most) = nested.max_items.filter(|most| written.len() > *most) {
            let summary = format!("Too many {name} blocks: no more than {most} are allowed");
            diags.error_short(summary, path.clone());
        }
        for (index, item) in (0_i64..).zip(written) {
            check_block(&nested.block, item, root, &path.clone().index(index), diags);
        }
    }
}

fn problem(attribute: &Attribute, value: &Value, root: &Value) -> Option<String> {
    let is_missing =
        |other: &&String| root.pointer(&format!("/{}", other.replace('.', "/"))).is_none_or(Value::is_null);
    if let Some(other) = attribute.required_with.iter().find(is_missing) {
        Some(format!("{other} must be specified with it"))
    } else if attribute.integer && !value.is_i64() {
        Some(format!("{value} is not a whole number"))
    } else if !attribute.allowed.as_ref()?.admits(value) {
        Some(format!("{value} is not an allowed value"))
    } else {
        None
    }
}

impl Allowed {
    fn admits(&self, value: &Value) -> bool {
        let string = text(value);
        let number = value.as_f64().unwrap_or_default();
        let is_same =
            |option: &Value| option == value || (self.ignore_case && text(option).eq_ignore_ascii_case(string));
        let is_unique_among = |words: &Vec<String>| {
            let mut left: BTreeSet<&str> = words.iter().map(String::as_str).collect();
            string.split(',').all(|word| left.remove(word))
        };
        let checks = [
            (self.any_of.as_ref()).map(|rules| rules.iter().any(|rule| rule.admits(value))),
            (self.each.as_ref()).map(|rule| items(value).iter().all(|item| rule.admits(item))),
            (self.r#enum.as_ref()).map(|options| options.iter().any(is_same)),
            self.comma_separated_unique.as_ref().map(is_unique_among),
            (self.pattern.as_ref()).map(|pattern| matches(pattern, string)),
            self.format.map(|format| format.admits(string)),
            self.min.map(|min| number >= min),
            self.max.map(|max| number <= max),
            self.min_length.map(|min| string.len() >= min),
            self.max_length.map(|max| string.len() <= max),
        ];
        is_unknown(value) || !checks.contains(&Some(false))
    }
}

impl Format {
    fn admits(self, string: &str) -> bool {
        match self {
            Self::GoDuration => matches(r"^[-+]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)$", string),
            Self::HttpsUrl => matches(r"^https://[^/\s]+", string),
            Self::IpAddress => string.parse::<IpAddr>().is_ok(),
        }
    }
}

pub fn matches(go_pattern: &str, string: &str) -> bool {
    // In `[\d-,]` Go reads a hyphen, and Rust a broken range.
    Regex::new(&go_pattern.replace(r"\d-,", r"\d\-,")).expect("the schema's patterns are valid").is_match(string)
}
