//! Text without what quoting, escaping and wrapping add to it.
//!
//! Escapes are decoded, and then backslashes, quotes and spaces are left out. That loses a little, but the same of a
//! secret as of its echo, however often and in whichever language the echo was quoted.

use std::ops::Range;

/// Shells and Compose files double or escape `$`, and a form sends a space as `+`.
const LEFT_OUT: &[u8] = b"\\\"'$+";
/// Terraform starts each line of an error with it.
const BAR: &[u8] = "│".as_bytes();
const ENTITIES: [(&[u8], u8); 8] = [
    (b"lt;", b'<'),
    (b"gt;", b'>'),
    (b"quot;", b'"'),
    (b"#34;", b'"'),
    (b"#x22;", b'"'),
    (b"apos;", b'\''),
    (b"#39;", b'\''),
    (b"#x27;", b'\''),
];
/// How many times over text may have been encoded for a URL or for HTML.
const DEEPEST: usize = 3;

pub struct Sign {
    pub byte: u8,
    /// Where the text has it.
    pub span: Range<usize>,
    /// A space or a line's end came before it.
    pub follows_gap: bool,
}

fn hex(text: &[u8], digits: usize) -> Option<u32> {
    text.get(..digits)?.iter().try_fold(0, |number, digit| Some(number << 4 | char::from(*digit).to_digit(16)?))
}

fn repeats(text: &[u8], part: &[u8]) -> usize {
    text.chunks(part.len()).take(DEEPEST).take_while(|chunk| *chunk == part).count() * part.len()
}

/// The first byte of the text once URL's and HTML's escapes and a terminal's colours are undone, and its length there.
fn unwrapped(text: &[u8]) -> (u8, usize) {
    match text {
        [b'%', rest @ ..] => {
            let again = repeats(rest, b"25");
            hex(&rest[again..], 2).map_or((b'%', 1 + again), |byte| (byte as u8, 3 + again))
        }
        [b'&', rest @ ..] => {
            let again = repeats(rest, b"amp;");
            let entity = ENTITIES.iter().find(|(name, _)| rest[again..].starts_with(name));
            entity.map_or((b'&', 1 + again), |(name, byte)| (*byte, 1 + again + name.len()))
        }
        [0x1b, b'[', rest @ ..] => {
            rest.iter().take(16).position(|byte| *byte == b'm').map_or((0x1b, 1), |at| (b' ', at + 3))
        }
        [0xe2, ..] if text.starts_with(BAR) => (b' ', BAR.len()),
        _ => (text[0], 1),
    }
}

enum Escaped {
    Byte(u8),
    Character(u32),
}

/// What a letter stands for after a backslash, and how many digits of `rest` belong to it.
fn escaped(letter: u8, rest: &[u8]) -> Option<(Escaped, usize)> {
    match letter {
        b'n' | b'r' | b't' => Some((Escaped::Byte(b' '), 0)),
        b'x' => Some((Escaped::Byte(hex(rest, 2)? as u8), 2)),
        b'u' => Some((Escaped::Character(hex(rest, 4)?), 4)),
        b'U' => Some((Escaped::Character(hex(rest, 8)?), 8)),
        _ => None,
    }
}

pub fn read(text: &[u8], mut visit: impl FnMut(Sign)) {
    let (mut at, mut follows_gap) = (0, false);
    // Where the backslashes just before began, and the first half of a character that JSON writes in two.
    let (mut backslash, mut half) = (None, None::<(usize, u32)>);
    while at < text.len() {
        let (letter, length) = unwrapped(&text[at..]);
        let escape = backslash.and_then(|_| escaped(letter, &text[at + length..]));
        let mut start = backslash.filter(|_| escape.is_some()).unwrap_or(at);
        let (meant, digits) = escape.unwrap_or((Escaped::Byte(letter), 0));
        at += length + digits;
        let mut buffer = [0; 4];
        let bytes: &[u8] = match meant {
            Escaped::Byte(byte) => &[byte],
            Escaped::Character(code @ 0xd800..0xdc00) => {
                half = Some((start, code));
                &[]
            }
            Escaped::Character(mut code) => {
                if let Some((begun, high)) = half.take().filter(|_| (0xdc00..0xe000).contains(&code)) {
                    (start, code) = (begun, 0x10000 + ((high - 0xd800) << 10) + (code - 0xdc00));
                }
                char::from_u32(code).unwrap_or_default().encode_utf8(&mut buffer).as_bytes()
            }
        };
        backslash = if bytes == b"\\" { backslash.or(Some(start)) } else { None };
        for &byte in bytes {
            if byte.is_ascii_whitespace() {
                follows_gap = true;
            } else if !LEFT_OUT.contains(&byte) {
                visit(Sign { byte, span: start..at, follows_gap: std::mem::take(&mut follows_gap) });
            }
        }
    }
}
