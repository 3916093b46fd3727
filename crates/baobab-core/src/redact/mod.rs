//! Takes known secrets out of text, in the forms in which tools echo them.
//!
//! A secret is kept as pieces of at most 16 bytes, so that it is still found once it is cut or wrapped. Text is
//! searched for them twice: as it stands, and [`bare`] of its escapes, quotes and spaces. Each byte costs a bounded
//! number of look-ups, however many secrets there are.

mod bare;
mod forms;
mod pieces;
mod stream;
#[cfg(test)]
mod tests;
pub mod typos;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use regex::{Regex, RegexBuilder};
use serde_json::Value;

pub use stream::{Flow, Stream};

use crate::files;
use pieces::Pieces;

const MASK: &[u8] = b"[secret]";
/// Masking anything shorter would garble the output and point straight at the secret.
const SHORTEST: usize = 4;
const SHORTEST_PART: usize = 8;
const SHORTEST_SURE: usize = 20;
/// Keys of events whose values are baobab's own fixed words.
const TAGS: [&str; 5] = ["event", "state", "action", "verdict", "result"];

#[derive(Default)]
pub struct Redactor {
    known: BTreeSet<String>,
    pieces: Pieces,
    /// Whole forms that are too long to be anywhere by chance.
    long: BTreeSet<String>,
    long_pattern: OnceCell<Option<Regex>>,
    /// Each text with what it is the value of.
    named: BTreeMap<String, String>,
}

/// Every text and number in a value.
pub fn leaves(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(map) => map.values().flat_map(leaves).collect(),
        Value::Bool(_) | Value::Null => Vec::new(),
    }
}

/// The secrets in a value that is one as a whole, such as a vault. Its short members are mostly user names and the like.
pub fn secrets_within(value: &Value) -> Vec<String> {
    let has_members = value.is_array() || value.is_object();
    leaves(value).into_iter().filter(|text| !has_members || text.len() >= SHORTEST_PART).collect()
}

fn any_of<'a>(texts: impl Iterator<Item = &'a String>) -> Option<Regex> {
    let pattern = texts.map(|text| regex::escape(text)).reduce(|all, next| all + "|" + &next)?;
    Some(RegexBuilder::new(&pattern).size_limit(usize::MAX).build().expect("escaped literals"))
}

/// One mask stands for each stretch that is covered. `is_masking` carries a stretch on from one call to the next.
fn masked(bytes: &[u8], covered: &[bool], is_masking: &mut bool) -> String {
    let mut shown = Vec::with_capacity(bytes.len());
    for (byte, &is_covered) in bytes.iter().zip(covered) {
        if !is_covered {
            shown.push(*byte);
        } else if !*is_masking {
            shown.extend(MASK);
        }
        *is_masking = is_covered;
    }
    String::from_utf8_lossy(&shown).into_owned()
}

impl Redactor {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// Masks them from here on, and has [`Self::holds_long`] look for them.
    pub fn add<'a>(&mut self, secrets: impl IntoIterator<Item = &'a str>) {
        for secret in secrets {
            self.mask_only([secret]);
            for form in forms::whole(secret).into_iter().filter(|form| form.len() >= SHORTEST_SURE) {
                if self.long.insert(form) {
                    self.long_pattern.take();
                }
            }
        }
    }

    pub fn add_within(&mut self, value: &Value) {
        self.add(secrets_within(value).iter().map(String::as_str));
    }

    /// For what may be no secret at all, so that nothing is refused for holding it.
    pub fn mask_only(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        for text in texts {
            let text = text.as_ref();
            if text.len() >= SHORTEST && self.known.insert(text.into()) {
                forms::learn(text, &mut self.pieces);
            }
        }
    }

    /// Masks it from here on, and has [`Self::named_in`] look for it.
    pub fn add_named(&mut self, name: &str, secret: &str) {
        self.mask_only([secret]);
        if secret.len() >= SHORTEST_PART {
            self.named.insert(secret.into(), name.into());
        }
    }

    /// Whether anything in the text would be masked.
    pub fn finds(&self, text: &str) -> bool {
        self.pieces.cover(text.as_bytes()).contains(&true)
    }

    /// Whether the text holds the whole of a secret that is too long to be there by chance.
    pub fn holds_long(&self, text: &str) -> bool {
        self.long_pattern.get_or_init(|| any_of(self.long.iter())).as_ref().is_some_and(|long| long.is_match(text))
    }

    /// The name of a named secret that one of the texts holds whole.
    pub fn named_in(
        &self,
        mut texts: impl Iterator<Item = String>,
        is_exempt: impl Fn(&str) -> bool,
    ) -> Option<String> {
        let pattern = any_of(self.named.keys().filter(|secret| !is_exempt(secret)))?;
        texts.find_map(|text| Some(self.named[pattern.find(&text)?.as_str()].clone()))
    }

    /// By these, another process can tell whether it knows every secret that this one does.
    pub fn fingerprints(&self, salt: &str) -> BTreeSet<String> {
        self.known.iter().map(|secret| files::digest_of(&(salt, secret))).collect()
    }

    /// The first `most` characters. Text is masked before it is cut, since a scrap of a secret would not be found.
    pub fn shorten(&self, text: &str, most: usize) -> String {
        if text.len() <= most {
            return text.into();
        }
        self.mask(text).chars().take(most).collect()
    }

    fn mask(&self, text: &str) -> String {
        masked(text.as_bytes(), &self.pieces.cover(text.as_bytes()), &mut false)
    }

    pub fn scrub(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub(item)),
            Value::Object(map) => {
                map.iter_mut().filter(|(key, _)| !TAGS.contains(&key.as_str())).for_each(|(_, item)| self.scrub(item));
            }
            _ => {}
        }
    }
}
