//! Takes known secrets out of text, in the forms in which tools echo them.

use std::collections::BTreeSet;

use base64::Engine;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

const MASK: &[u8] = b"[secret]";
/// Masking anything shorter would garble the output and point straight at the secret.
const SHORTEST: usize = 4;
const SHORTEST_PART: usize = 8;
const SHORTEST_SURE: usize = 20;
const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Keys of events whose values are baobab's own fixed words.
const TAGS: [&str; 5] = ["event", "state", "action", "verdict", "result"];

#[derive(Default)]
pub struct Redactor {
    forms: BTreeSet<String>,
    pattern: Option<Regex>,
}

impl Redactor {
    pub fn is_empty(&self) -> bool {
        self.pattern.is_none()
    }

    pub fn add<'a>(&mut self, secrets: impl IntoIterator<Item = &'a str>) {
        let before = self.forms.len();
        self.forms.extend(secrets.into_iter().filter(|secret| secret.len() >= SHORTEST).flat_map(forms));
        if self.forms.len() > before {
            let mut forms: Vec<&String> = self.forms.iter().collect();
            forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
            let pattern = forms.into_iter().map(|form| regex::escape(form)).collect::<Vec<_>>().join("|");
            self.pattern = Some(RegexBuilder::new(&pattern).size_limit(usize::MAX).build().expect("escaped literals"));
        }
    }

    /// Adds every text in a value that is a secret as a whole, such as a vault. Short texts in those are
    /// mostly user names and the like.
    pub fn add_within(&mut self, value: &Value) {
        fn texts<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
            match value {
                Value::String(text) if text.len() >= SHORTEST_PART => found.push(text),
                Value::Array(items) => items.iter().for_each(|item| texts(item, found)),
                Value::Object(map) => map.values().for_each(|item| texts(item, found)),
                _ => {}
            }
        }
        let mut found: Vec<&str> = value.as_str().into_iter().collect();
        texts(value, &mut found);
        self.add(found);
    }

    pub fn finds(&self, text: &str) -> bool {
        self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(text.as_bytes()))
    }

    /// Like `finds`, but for secrets too long to be there by chance.
    pub fn holds_long(&self, text: &str) -> bool {
        self.pattern
            .iter()
            .flat_map(|pattern| pattern.find_iter(text.as_bytes()))
            .any(|found| found.len() >= SHORTEST_SURE)
    }

    /// The first `most` characters. Text is masked before it is cut, since half a secret would not be found.
    pub fn shorten(&self, text: &str, most: usize) -> String {
        if text.len() <= most {
            return text.into();
        }
        String::from_utf8_lossy(&self.mask(text.as_bytes())).chars().take(most).collect()
    }

    fn mask(&self, bytes: &[u8]) -> Vec<u8> {
        self.pattern.as_ref().map_or_else(|| bytes.to_vec(), |pattern| pattern.replace_all(bytes, MASK).into_owned())
    }

    pub fn scrub(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = String::from_utf8_lossy(&self.mask(text.as_bytes())).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub(item)),
            Value::Object(map) => {
                map.iter_mut().filter(|(key, _)| !TAGS.contains(&key.as_str())).for_each(|(_, item)| self.scrub(item));
            }
            _ => {}
        }
    }

    /// Takes from a stream's buffer all that is safe to show. What may be the start of a secret or of a
    /// character stays, until the stream ends.
    pub fn drain(&self, buffer: &mut Vec<u8>, ended: bool) -> String {
        let mut cut = buffer.len();
        if !ended {
            let begun =
                |form: &String| (1..form.len()).rev().find(|&length| buffer.ends_with(&form.as_bytes()[..length]));
            let partial = buffer.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            cut -= self.forms.iter().filter_map(begun).max().unwrap_or(0).max(partial);
            let mut matches = self.pattern.iter().flat_map(|pattern| pattern.find_iter(buffer));
            cut = matches.find(|found| found.start() < cut && cut < found.end()).map_or(cut, |found| found.start());
        }
        let shown = self.mask(&buffer[..cut]);
        buffer.drain(..cut);
        String::from_utf8_lossy(&shown).into_owned()
    }
}

/// Tools wrap lines at spaces, and print an API token's secret half without its name.
fn forms(secret: &str) -> Vec<String> {
    let json = Value::from(secret).to_string();
    let json = &json[1..json.len() - 1];
    let escape = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect::<String>();
    let escaped = |needs: fn(char) -> bool| json.chars().map(|c| if needs(c) { escape(c) } else { c.into() }).collect();
    let mut forms = vec![
        secret.to_string(),
        json.to_string(),
        escaped(|c| !c.is_ascii()),
        escaped(|c| "<>&".contains(c)),
        base64::prelude::BASE64_STANDARD_NO_PAD.encode(secret),
        utf8_percent_encode(secret, URL_ESCAPED).to_string(),
    ];
    let parts = secret.split_whitespace().chain(secret.split_once('=').map(|(_, half)| half));
    // A message holds a tool's words line by line.
    forms.extend(secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST).map(String::from));
    forms.extend(parts.filter(|part| part.len() >= SHORTEST_PART).map(String::from));
    forms
}

#[cfg(test)]
mod tests {
    use super::*;

    fn streamed(secrets: &[&str], text: &str, chunk: usize) -> String {
        let mut redactor = Redactor::default();
        redactor.add(secrets.iter().copied());
        let (mut buffer, mut shown) = (Vec::new(), String::new());
        for bytes in text.as_bytes().chunks(chunk) {
            buffer.extend(bytes);
            shown += &redactor.drain(&mut buffer, false);
        }
        shown + &redactor.drain(&mut buffer, true)
    }

    #[test]
    fn a_secret_is_masked_wherever_the_stream_is_cut() {
        for chunk in 1..30 {
            let shown = streamed(&["abcab", "abcab-longer"], "é abcab-longer abcab ab", chunk);
            assert_eq!(shown, "é [secret] [secret] ab", "chunks of {chunk}");
        }
    }

    #[test]
    fn a_secret_is_found_line_by_line_and_in_a_line_that_is_cut() {
        let mut redactor = Redactor::default();
        redactor.add(["first\nsecond"]);
        assert!(redactor.finds("said: second"));
        assert_eq!(redactor.shorten("it said second, and more", 12), "it said [sec");
    }

    #[test]
    fn escaped_and_encoded_forms_are_masked() {
        let echoes = r#"p\"ä<ss p\"\u00e4<ss p\"ä\u003css cCLDpDxzcw p%22%C3%A4%3Css"#;
        assert_eq!(streamed(&["p\"ä<ss"], echoes, 100), ["[secret]"; 5].join(" "));
        assert_eq!(streamed(&["me@pve!ci=0123-4567-89ab"], "bad token 0123-4567-89ab", 100), "bad token [secret]");
    }
}
