//! What of a secret is looked for.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::SHORTEST_PART;
use super::pieces::{LONGEST, Pieces};

const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Base64 is no ordinary text, so less of it is a sure sign.
const BASE64_PIECE: usize = 8;
/// Past this length, a secret's encoded forms are kept in pieces that barely overlap, to save memory.
const LARGE: usize = 1024;

fn json(secret: &str) -> String {
    let quoted = Value::from(secret).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// Tools print a secret line by line, wrap it at spaces, and take the value of `name=value` or a URL's password alone.
fn parts(secret: &str) -> impl Iterator<Item = &str> {
    let words = secret.split_whitespace().chain(secret.split_once('=').map(|(_, half)| half));
    let login = secret.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    let password = login.and_then(|(login, _)| Some(login.split_once(':')?.1));
    secret.lines().map(str::trim).chain(words.filter(|word| word.len() >= SHORTEST_PART)).chain(password)
}

/// Messages and hints name a Proxmox token by what comes before its `=`.
fn without_token_name(secret: &str) -> &str {
    let is_uuid = |text: &str| text.len() == 36 && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    let halves =
        secret.split_once('=').filter(|(name, half)| name.contains('@') && name.contains('!') && is_uuid(half));
    halves.map_or(secret, |(_, half)| half)
}

/// The forms in which a file would hold all of a secret, or of one of its parts.
pub fn whole(secret: &str) -> Vec<String> {
    let encoded =
        [json(secret), BASE64_STANDARD_NO_PAD.encode(secret), utf8_percent_encode(secret, URL_ESCAPED).to_string()];
    parts(secret).chain([secret]).map(String::from).chain(encoded).collect()
}

pub fn learn(secret: &str, pieces: &mut Pieces) {
    let secret = without_token_name(secret);
    let trimmed = secret.trim();
    // YAML writes é as \xE9, where Python writes its two bytes.
    let latin: Vec<u8> = trimmed
        .chars()
        .flat_map(|c| u8::try_from(c).map_or_else(|_| c.to_string().into(), |byte| vec![byte]))
        .collect();
    for text in parts(secret).chain([trimmed]).map(str::as_bytes).chain([&latin[..]]) {
        pieces.add(text, LONGEST, 1);
    }
    if trimmed.len() <= LONGEST {
        pieces.add(json(trimmed).as_bytes(), LONGEST, 1);
    }

    let step = if secret.len() > LARGE { BASE64_PIECE } else { 1 };
    for text in base64_within(secret.as_bytes()) {
        pieces.add(text.as_bytes(), BASE64_PIECE, step);
    }
    for text in [hex::encode(secret), hex::encode_upper(secret)] {
        pieces.add(text.as_bytes(), LONGEST, step * 2);
    }
}

/// What the base64 of a longer text has of the secret, wherever in a group of three bytes that begins. A character at
/// either end also rests on the byte beside it.
fn base64_within(secret: &[u8]) -> Vec<String> {
    let mut found = Vec::new();
    for engine in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
        for before in 0..3 {
            let all = engine.encode([&[0; 2][..before], secret].concat());
            let (first, last) = ((before * 8).div_ceil(6), (before + secret.len()) * 8 / 6);
            found.extend([all[first..last].to_string(), all[first..].to_string()]);
        }
    }
    found.sort();
    found.dedup();
    found
}
