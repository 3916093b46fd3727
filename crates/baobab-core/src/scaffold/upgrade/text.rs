//! Merging one file's text. Pure.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use hcl::edit::Span;
use hcl::edit::structure::Body;

const BOM: char = '\u{feff}';

/// Without a BOM and CRs.
pub fn plain(text: &str) -> String {
    text.trim_start_matches(BOM).replace("\r\n", "\n")
}

/// A [`plain`] text, saved as `model` was. A line that the model has keeps its end, and a new one gets the usual end.
pub fn saved_like(model: &str, text: &str) -> String {
    let mut ends: BTreeMap<&str, VecDeque<bool>> = BTreeMap::new();
    for line in model.trim_start_matches(BOM).split_inclusive('\n') {
        ends.entry(line.trim_end_matches(['\r', '\n'])).or_default().push_back(line.ends_with("\r\n"));
    }
    let is_usual = model.matches("\r\n").count() * 2 > model.matches('\n').count();
    let mut saved = String::from_iter(model.chars().next().filter(|first| *first == BOM));
    for line in text.split_inclusive('\n') {
        let has_cr = ends.get_mut(line.trim_end_matches('\n')).and_then(VecDeque::pop_front).unwrap_or(is_usual);
        saved += &if has_cr { line.replace('\n', "\r\n") } else { line.into() };
    }
    saved
}

fn guest_span(text: &str) -> Option<Range<usize>> {
    let body: Body = text.parse().ok()?;
    let span = body.get_blocks("locals").find_map(|block| block.body.get_attribute("vms"))?.span()?;
    let mut start = text[..span.start].trim_end_matches([' ', '\t']).len();
    while let Some(above) = text[..start].split_inclusive('\n').next_back().filter(|line| is_comment(line)) {
        start -= above.len();
    }
    Some(start..span.end)
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

/// The local `vms`, with the comment above it, which describes the list as it is written.
pub fn guest_list(text: &str) -> Option<&str> {
    guest_span(text).map(|span| &text[span])
}

pub fn with_guests(text: &str, list: &str) -> String {
    guest_span(text).map_or_else(|| text.into(), |span| [&text[..span.start], list, &text[span.end..]].concat())
}

pub fn differ_only_in_comments(one: &str, other: &str) -> bool {
    let is_code = |line: &&str| !is_comment(line) && !line.trim().is_empty();
    one.lines().filter(is_code).eq(other.lines().filter(is_code))
}

fn is_well_formed(path: &str, text: &str) -> bool {
    match path.rsplit('.').next() {
        Some("tf") => text.parse::<Body>().is_ok(),
        Some("yml" | "json") => {
            crate::yaml::runaway_brackets(text).is_none() && serde_yaml::from_str::<serde_yaml::Value>(text).is_ok()
        }
        _ => true,
    }
}

/// Both sides' changes to `base`, or why they don't go together.
pub fn merge(path: &str, base: &str, yours: &str, new: &str) -> Result<String, &'static str> {
    if yours == base {
        return Ok(new.into());
    }
    let merged = diffy::merge(base, yours, new).map_err(|_| "you and this release changed the same lines")?;
    // Changes that lie apart may still set one key twice.
    if !is_well_formed(path, &merged) && is_well_formed(path, yours) {
        return Err("your changes and this release's don't make a valid file together");
    }
    if path.ends_with("/main.tf") && guest_list(yours).is_some_and(|list| guest_list(&merged) != Some(list)) {
        return Err("merging would touch your guest list");
    }
    Ok(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_saved_as_its_model_was() {
        let table = [
            ("a\nb\n", "a\nc\nb\n"),
            ("\u{feff}a\r\nb\r\n", "\u{feff}a\r\nc\r\nb\r\n"),
            ("a\r\nb\nx\r\n", "a\r\nc\r\nb\n"),
            ("", "a\nc\nb\n"),
        ];
        for (model, expected) in table {
            assert_eq!(saved_like(model, "a\nc\nb\n"), expected);
        }
    }

    #[test]
    fn the_guest_list_is_the_local_vms_and_its_comment() {
        let list = "  # One a line.\n  vms = {\n    a = { note = \"}\" } # }\n  }";
        let text = format!("locals {{\n  x = 1\n{list}\n}}\nmodule \"m\" {{\n  vms = local.vms\n}}\n");
        assert_eq!(guest_list(&text), Some(list));
        assert_eq!(with_guests(&text, "  vms = {}"), text.replace(list, "  vms = {}"));
        assert_eq!(guest_list("module \"m\" {\n  vms = {}\n}\n"), None);
    }
}
