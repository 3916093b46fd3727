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

/// A map or a list whose parts are made only as they are written: as values, a large fleet's would take ten times
/// the memory of their text.
pub enum Node<'a> {
    Whole(Value),
    Map(Box<dyn Iterator<Item = (String, Node<'a>)> + 'a>),
    List(Box<dyn Iterator<Item = Value> + 'a>),
}

impl<'a> Node<'a> {
    pub fn map(entries: impl IntoIterator<Item = (impl ToString, Self), IntoIter: 'a>) -> Self {
        Self::Map(Box::new(entries.into_iter().map(|(name, node)| (name.to_string(), node))))
    }
}

pub fn document(node: Node<'_>) -> String {
    let mut text = String::from("---");
    block(node, 0, &mut text);
    text
}

fn block(node: Node<'_>, indent: usize, out: &mut String) {
    let pad = " ".repeat(indent);
    match node {
        Node::Whole(Value::Object(map)) if !map.contains_key(TEMPLATE) => {
            block(Node::map(map.into_iter().map(|(name, value)| (name, Node::Whole(value)))), indent, out);
        }
        Node::Whole(Value::Array(items)) => block(Node::List(Box::new(items.into_iter())), indent, out),
        Node::Whole(other) => drop(writeln!(out, " {}", flow(&other))),
        Node::Map(entries) => {
            let mut entries = entries.peekable();
            out.push_str(if entries.peek().is_some() { "\n" } else { " {}\n" });
            for (name, node) in entries {
                write!(out, "{pad}{}:", key(&name, &format!("\n{pad}"))).ok();
                block(node, indent + 2, out);
            }
        }
        Node::List(items) => {
            let mut items = items.peekable();
            out.push_str(if items.peek().is_some() { "\n" } else { " []\n" });
            out.extend(items.map(|item| format!("{pad}- {}\n", flow(&item))));
        }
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
