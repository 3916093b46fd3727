//! Redacts text that comes bit by bit.

use super::pieces::{REACH, is_continuation};
use super::{Redactor, masked};

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    /// The end is kept back, since it may begin a secret.
    Running,
    /// Nothing new has come, as at a prompt, so only an unfinished word is kept back.
    Paused,
    Ended,
}

#[derive(Default)]
pub struct Stream {
    /// The end of what has been shown, in which a secret may have begun, and then what has not.
    text: Vec<u8>,
    shown: usize,
    is_masking: bool,
}

impl Stream {
    pub fn push(&mut self, bytes: &[u8]) {
        self.text.extend(bytes);
    }

    /// All that is safe to show now.
    pub fn take(&mut self, redactor: &Redactor, flow: Flow) -> String {
        let (shown, cut) = (self.shown, self.shown + safe_length(&self.text[self.shown..], redactor, flow));
        if cut == shown {
            return String::new();
        }
        let covered = redactor.pieces.cover(&self.text);
        let text = masked(&self.text[shown..cut], &covered[shown..cut], &mut self.is_masking);
        self.shown = cut.min(2 * REACH);
        self.text.drain(..cut - self.shown);
        text
    }
}

fn safe_length(text: &[u8], redactor: &Redactor, flow: Flow) -> usize {
    let after_last = |text: &[u8], is_end: fn(&u8) -> bool| text.iter().rposition(is_end).map(|at| at + 1);
    let mut far = text.len().saturating_sub(REACH);
    far -= (1..=far).rev().take(3).take_while(|at| is_continuation(text[*at])).count();
    match flow {
        Flow::Ended => text.len(),
        _ if redactor.is_empty() => text.len() - text.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len()),
        Flow::Paused => far + after_last(&text[far..], u8::is_ascii_whitespace).unwrap_or(0),
        Flow::Running => after_last(&text[..far], |byte| *byte == b'\n').unwrap_or(if far > REACH { far } else { 0 }),
    }
}
