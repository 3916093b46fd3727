//! The variables in a decrypted text. A parser's own error would quote it, so only the line's number is kept.

use serde_json::{Map, Value};

use crate::yaml;

const LIMITS: yaml::Limits = yaml::Limits { depth: 64, expanded: 32 << 20, tags: true };

/// The variables, or the line that is wrong if that is known.
type Parsed = Result<Map<String, Value>, Option<usize>>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syntax {
    Hcl,
    Json,
    Yaml,
    Dotenv,
}

impl Syntax {
    /// Of a text that was encrypted whole, under a name such as `secrets.tfvars.enc`.
    pub(super) fn of(name: &str, text: &str) -> Self {
        let name = name.to_lowercase();
        let has = |parts: &[&str]| name.split('.').skip(1).any(|part| parts.contains(&part));
        match () {
            () if text.trim_start().starts_with('{') && !has(&["yml", "yaml"]) => Self::Json,
            () if has(&["tfvars", "hcl"]) => Self::Hcl,
            () if has(&["yml", "yaml"]) => Self::Yaml,
            () if has(&["env"]) => Self::Dotenv,
            () if Self::Hcl.parse(text).is_ok() => Self::Hcl,
            () => Self::Yaml,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Hcl => "HCL",
            Self::Json => "JSON",
            Self::Yaml => "YAML",
            Self::Dotenv => "dotenv",
        }
    }

    pub(super) fn parse(self, text: &str) -> Parsed {
        if let Some(line) = yaml::runaway_brackets(text) {
            return Err(Some(line));
        }
        let value = match self {
            Self::Hcl => hcl::from_str(&text.replace("\r\n", "\n")).map_err(|error| match error {
                hcl::Error::Parse(error) => Some(error.location().line()),
                _ => None,
            })?,
            Self::Json => serde_json::from_str(text).map_err(|error| Some(error.line()))?,
            // JSON that is indented with tabs, as sops writes it, is not quite YAML.
            Self::Yaml => {
                serde_json::from_str(text).or_else(|_| yaml::parse(text, LIMITS)).map_err(|fault| fault.line)?
            }
            Self::Dotenv => return dotenv(text),
        };
        match value {
            Value::Object(map) => Ok(map),
            Value::Null => Ok(Map::new()),
            _ => Err(None),
        }
    }
}

/// Such files are often written for a shell to read.
fn variable(name: &str, value: &str) -> Option<(String, Value)> {
    let name = name.trim().trim_start_matches("export ").trim_start();
    let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    let is_sound = !name.is_empty() && !name.contains([' ', '\0']) && !value.contains('\0');
    is_sound.then(|| (name.into(), unquoted.unwrap_or(value).into()))
}

fn dotenv(text: &str) -> Parsed {
    let lines = text.lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let entry = |line: &str| line.split_once('=').and_then(|(name, value)| variable(name, value));
    lines.map(|(index, line)| entry(line).ok_or(Some(index + 1))).collect()
}

/// sops's JSON of a dotenv file, in which it has undone its own escapes.
pub(super) fn dotenv_of_json(text: &str) -> Parsed {
    let entry = |(name, value): (&String, &Value)| variable(name, value.as_str()?.trim_end_matches('\r'));
    Syntax::Json.parse(text)?.iter().map(|each| entry(each).ok_or(None)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_text_that_was_encrypted_whole_is_read_by_its_name_or_its_look() {
        let table = [
            ("a.tfvars.enc", "a = <<E\r\nb\r\nE\r\n", Ok(json!({ "a": "b\n" }))),
            ("a.tfvars", r#"{"a": "b"}"#, Ok(json!({ "a": "b" }))),
            ("a.enc", "a = \"b\"", Ok(json!({ "a": "b" }))),
            ("a.enc", "a: b", Ok(json!({ "a": "b" }))),
            ("a.YML.sops", "", Ok(json!({}))),
            (".env.enc", "# c\r\nexport A='b c'\r\n\r\nB=x=y\r\n", Ok(json!({ "A": "b c", "B": "x=y" }))),
            ("a.tfvars", "a = 1\nb = \"c\",\n", Err(Some(2))),
            ("a.env.enc", "A=b\nno sign\n", Err(Some(2))),
            ("a.yml.enc", "- a list", Err(None)),
        ];
        for (name, text, expected) in table {
            assert_eq!(Syntax::of(name, text).parse(text).map(Value::from), expected, "{text}");
        }
    }
}
