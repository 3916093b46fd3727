//! Writes values as YAML that Ansible reads back with the same text and type.
//!
//! Ansible reads YAML 1.1, where `no` is false, `1e3` is text and `12:30` is 750, and it takes strings for
//! Jinja templates. So all text is quoted, floats get 1.1's form, and what looks like Jinja is `!unsafe`.

use std::fmt::Write;

use serde_json::{Number, Value, json};

/// No name that reaches an inventory holds a NUL, so this key can't be a user's.
const TEMPLATE: &str = "\0template";

/// Text that Ansible is meant to expand.
pub fn template(text: &str) -> Value {
    json!({ TEMPLATE: text })
}

pub fn document(value: &Value) -> String {
    let mut text = String::from("---");
    block(value, 0, &mut text);
    text
}

fn block(value: &Value, indent: usize, out: &mut String) {
    let pad = " ".repeat(indent);
    match value {
        Value::Object(map) if !map.is_empty() && !map.contains_key(TEMPLATE) => {
            out.push('\n');
            for (name, value) in map {
                write!(out, "{pad}{}:", key(name, &format!("\n{pad}"))).ok();
                block(value, indent + 2, out);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            out.push('\n');
            out.extend(items.iter().map(|item| format!("{pad}- {}\n", flow(item))));
        }
        other => drop(writeln!(out, " {}", flow(other))),
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) if ["{{", "{%", "{#", "#jinja2:"].iter().any(|mark| text.contains(mark)) => {
            format!("!unsafe {}", quoted(text))
        }
        Value::String(text) => quoted(text),
        Value::Number(number) => numeral(number),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => match map.get(TEMPLATE).and_then(Value::as_str) {
            Some(template) => quoted(template),
            None => {
                let entries = map.iter().map(|(name, value)| format!("{}: {}", key(name, " "), flow(value)));
                format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
            }
        },
        other => other.to_string(),
    }
}

/// `gap` follows a key too long to be implicit.
fn key(name: &str, gap: &str) -> String {
    const RETYPED: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        && !RETYPED.contains(&name.to_lowercase().as_str());
    let written = if is_plain { name.into() } else { quoted(name) };
    if written.len() > 1000 { format!("? {written}{gap}") } else { written }
}

fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
                write!(out, "\\u{:04x}", u32::from(c)).ok();
            }
            _ => out.push(c),
        }
    }
    out + "\""
}

fn numeral(number: &Number) -> String {
    let text = number.to_string();
    let Some((digits, exponent)) = text.split_once('e') else { return text };
    let point = if digits.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with(['-', '+']) { "" } else { "+" };
    format!("{digits}{point}e{sign}{exponent}")
}
