//! Terragrunt's log, as baobab shows it.

use std::sync::LazyLock;

use regex::Regex;

static TIME_AND_LEVEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\d\d:\d\d:\d\d\.\d{3} [A-Z ]{6} ?").expect("a valid pattern"));
/// An error quotes its line and the values in it, and which of those are secrets is not known by then.
static QUOTATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^ *\d+: |^\s*(with|[.,])\s*$|^(with)?\s*\w+[.\[]\S+ (as|set to) "#).expect("a valid pattern")
});

pub(super) fn line(written: &str) -> Option<&str> {
    let rest = TIME_AND_LEVEL.find(written).map_or(written, |start| &written[start.end()..]);
    (!QUOTATION.is_match(rest)).then_some(rest)
}

pub(super) fn whole(written: &str) -> String {
    written.lines().filter_map(line).collect::<Vec<_>>().join("\n")
}
