//! Text made fit to show. Whatever a user or a tool wrote passes through [`clean`] before it is styled,
//! so the only escapes that reach a terminal are baobab's own.

use console::{Style, measure_text_width, strip_ansi_codes};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const RED: Style = Style::new().red().bold();
pub const GREEN: Style = Style::new().green();
pub const YELLOW: Style = Style::new().yellow();
pub const CYAN: Style = Style::new().cyan();

/// Always styles; the screen drops styles for a stream that takes none.
pub fn paint(style: Style, text: &str) -> String {
    if text.is_empty() { String::new() } else { style.force_styling(true).apply_to(text).to_string() }
}

/// Characters that act on a terminal, or that reorder the text around them.
pub fn is_hidden(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with hidden characters spelt out.
pub fn clean(text: &str) -> String {
    if !text.contains(is_hidden) {
        return text.into();
    }
    let spell = |character: char| match character {
        '\t' => "    ".into(),
        _ if is_hidden(character) => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(spell).collect()
}

/// The lines of a tool's text, without its colours.
pub fn lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| if line.contains('\x1b') { clean(&strip_ansi_codes(line)) } else { clean(line) })
}

/// What a host printed, with its own lines and tabs, but nothing else that acts on a terminal.
pub fn without_controls(text: &str) -> String {
    let text = strip_ansi_codes(text).replace("\r\n", "\n");
    let piece = |piece: &str| match piece.strip_suffix(['\n', '\t']) {
        Some(words) => clean(words) + &piece[words.len()..],
        None => clean(piece),
    };
    text.split_inclusive(['\n', '\t']).map(piece).collect()
}

pub fn document(text: &str) -> String {
    lines(text).map(|line| line + "\n").collect()
}

pub fn width(text: &str) -> usize {
    measure_text_width(text)
}

pub fn pad(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(width(text))))
}

pub fn cut(text: &str, columns: usize) -> String {
    if width(text) <= columns { text.into() } else { console::truncate_str(text, columns, "…").into() }
}

/// Breaks at spaces, but not within a `command` that fits a line, so that it can be copied. A word that
/// is too long, such as a path, is left whole for the same reason.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    if columns >= text.len() {
        return vec![text.into()];
    }
    let mut quoted = false;
    let spans = text.split_inclusive(|character| {
        quoted ^= character == '`';
        character == ' ' && !quoted
    });
    let words = spans.flat_map(|span| match width(span.trim_end()) > columns {
        true => span.split_inclusive(' ').collect(),
        false => vec![span],
    });
    let (mut done, mut line) = (Vec::new(), String::new());
    for word in words {
        let is_space = word.trim().is_empty();
        if !is_space && !line.trim().is_empty() && width(&line) + width(word.trim_end()) > columns {
            done.push(std::mem::take(&mut line).trim_end().to_string());
        }
        line += word;
    }
    done.push(line.trim_end().into());
    done
}

/// `text` after a styled `prefix`, cleaned, with its further lines under its first.
pub fn hang(prefix: &str, text: &str, columns: usize) -> String {
    hang_styled(prefix, PLAIN, text, columns)
}

pub fn hang_styled(prefix: &str, style: Style, text: &str, columns: usize) -> String {
    let indent = width(prefix);
    let lines = wrap(&clean(text), columns.saturating_sub(indent).max(16));
    let line = |(number, line): (usize, &String)| {
        let lead = if number == 0 { prefix.into() } else { " ".repeat(indent) };
        format!("{}\n", (lead + &paint(style.clone(), line)).trim_end())
    };
    lines.iter().enumerate().map(line).collect()
}

pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 9.95 => format!("{seconds:.1}s"),
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole => format!("{}h {:02}m", whole / 3600, whole % 3600 / 60),
    }
}

/// As it would be typed in a shell.
pub fn typed(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.into(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelt_out() {
        assert_eq!(clean("a\x1b[2Jb\r\n\u{9b}\u{202e}é"), r"a\u{1b}[2Jb\r\n\u{9b}\u{202e}é");
        assert_eq!(document("\x1b[31mred\x1b[0m\r\nbell\x07"), "red\nbell\\u{7}\n");
    }

    #[test]
    fn wrapping_keeps_commands_and_paths_whole() {
        let lines = wrap("if you know why, run `baobab trust lab app1` and see a/very/long/path/to/some/file.log", 26);
        assert_eq!(
            lines,
            ["if you know why, run", "`baobab trust lab app1`", "and see", "a/very/long/path/to/some/file.log"]
        );
    }

    #[test]
    fn durations_lose_precision_as_they_grow() {
        assert_eq!([0.04, 9.96, 59.7, 125.0, 7300.0].map(duration), ["0.0s", "10s", "1m 00s", "2m 05s", "2h 01m"]);
    }
}
