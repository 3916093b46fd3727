//! What may be secret in a file that can't be parsed. The tool's error will quote its lines.

use std::sync::LazyLock;

use regex::Regex;

static ENTRY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^\W*([\w.-]+)["']?(?:\s*[=:]|\s+["'])(.*)$"#).expect("a valid pattern"));
/// The name begins a line, perhaps after its number, or is quoted, or ends a longer name. Prose has none of those.
static NAMED_AS_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?:^[\s\d:-]*|\w_|["'])(?:pass|password|passwd|passphrase|pw|secret|token|credentials?)|\w_key"#;
    Regex::new(&format!(r#"(?i)(?:{name})(?:["']?\s*[=:]|\s+["'])(.+)"#)).expect("a valid pattern")
});

fn trimmed(value: &str) -> Option<&str> {
    let value = value.trim_matches(|c: char| c.is_whitespace() || "\"',".contains(c));
    Some(value).filter(|value| !["true", "false", "null"].contains(value))
}

/// A line's key, if it has one, and the rest of it.
pub fn entry(line: &str) -> (Option<&str>, Option<&str>) {
    // Base64 may end in = too.
    match ENTRY.captures(line).map(|found| found.extract()).filter(|_| !line.trim_end().ends_with('=')) {
        Some((_, [key, value])) => (Some(key), trimmed(value)),
        None => (None, trimmed(line)),
    }
}

/// All but the keys.
pub fn values(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| entry(line).1)
}

/// What follows a name such as `db_password`, unless it only refers to a variable.
pub fn passwords(text: &str) -> impl Iterator<Item = &str> {
    let values = text.lines().filter_map(|line| trimmed(NAMED_AS_SECRET.captures(line)?.get(1)?.as_str()));
    values.filter(|value| !["{{", "var.", "local.", "!vault"].iter().any(|start| value.starts_with(start)))
}
