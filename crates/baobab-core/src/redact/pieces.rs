//! A set of short byte strings, and where a text has them.

use std::collections::HashMap;
use std::ops::Range;

use super::{SHORTEST, SHORTEST_PART, bare};

/// What fits in one number.
pub const LONGEST: usize = size_of::<u128>();
/// The most bytes of text over which a piece is still found, with the escapes and spaces within it.
pub const REACH: usize = 512;

#[derive(Default)]
pub struct Pieces {
    /// Each piece's bytes, and whether it counts with a gap in it. The ends of two words would often make up a short one.
    all: HashMap<[u8; LONGEST], bool>,
    /// By a hash of their last four bytes, a bit for each length that pieces have. Most text gets no further than this.
    lengths: Vec<u32>,
}

fn slot(window: u128) -> usize {
    ((window as u32).wrapping_mul(0x9e37_79b1) >> 16) as usize
}

fn last_bytes(window: u128, length: usize) -> [u8; LONGEST] {
    (window << (8 * (LONGEST - length))).to_be_bytes()
}

pub fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// A piece may begin or end within a character, which then goes whole.
fn whole_characters(text: &[u8], span: Range<usize>) -> Range<usize> {
    let within = |at: &usize| text.get(*at).copied().is_some_and(is_continuation);
    let before = (1..=span.start).rev().take(3).take_while(within).count();
    span.start - before..span.end + (span.end..).take(3).take_while(within).count()
}

impl Pieces {
    /// Adds the text as it stands and bare, in pieces of `width` bytes that begin every `step` bytes.
    pub fn add(&mut self, text: &[u8], width: usize, step: usize) {
        let (mut bare, mut has_gap) = (Vec::new(), false);
        bare::read(text, |sign| {
            has_gap |= sign.follows_gap && !bare.is_empty();
            bare.push(sign.byte);
        });
        self.add_stretches(text, width, step, text.len() >= SHORTEST_PART);
        self.add_stretches(&bare, width, step, has_gap || bare.len() >= SHORTEST_PART);
    }

    fn add_stretches(&mut self, text: &[u8], width: usize, step: usize, may_have_gap: bool) {
        if text.len() < SHORTEST {
            return;
        }
        self.lengths.resize(1 << 16, 0);
        let stretches = text.windows(width.min(text.len()));
        let pieces = stretches.clone().step_by(step).chain(stretches.rev().take(1));
        // A run of spaces would be found in every table.
        for piece in pieces.filter(|piece| piece.iter().filter(|byte| **byte == b' ').count() * 2 <= piece.len()) {
            let window = piece.iter().fold(0, |window, byte| (window << 8) | u128::from(*byte));
            self.lengths[slot(window)] |= 1 << piece.len();
            *self.all.entry(last_bytes(window, piece.len())).or_default() |= may_have_gap;
        }
    }

    /// The longest piece that `window` ends in. `counts` gets a piece's length, and whether it may have a gap.
    fn longest(&self, window: u128, counts: impl Fn(usize, bool) -> bool) -> Option<usize> {
        let lengths = self.lengths[slot(window)];
        if lengths == 0 {
            return None;
        }
        let mut possible = (SHORTEST..=LONGEST).rev().filter(|length| lengths & (1 << length) != 0);
        possible.find(|&length| self.all.get(&last_bytes(window, length)).is_some_and(|gap| counts(length, *gap)))
    }

    /// For each byte of the text, whether it lies within a piece.
    pub fn cover(&self, text: &[u8]) -> Vec<bool> {
        let mut covered = vec![false; text.len()];
        if self.all.is_empty() {
            return covered;
        }
        let mut window = 0;
        for (at, byte) in text.iter().enumerate() {
            window = (window << 8) | u128::from(*byte);
            if let Some(length) = self.longest(window, |length, _| length <= at + 1) {
                covered[whole_characters(text, at + 1 - length..at + 1)].fill(true);
            }
        }

        let (mut window, mut starts, mut seen, mut since_gap) = (0, [0; LONGEST], 0, 0);
        bare::read(text, |sign| {
            window = (window << 8) | u128::from(sign.byte);
            starts[seen % LONGEST] = sign.span.start;
            seen += 1;
            since_gap = if sign.follows_gap { 1 } else { since_gap + 1 };
            let start = |length: usize| starts[(seen - length) % LONGEST];
            let counts = |length: usize, may_have_gap: bool| {
                let available = if may_have_gap { seen } else { since_gap };
                length <= available && sign.span.end - start(length) <= REACH
            };
            if let Some(length) = self.longest(window, counts) {
                covered[whole_characters(text, start(length)..sign.span.end)].fill(true);
            }
        });
        covered
    }
}
