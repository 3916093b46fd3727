//! Telling from a lab's files whether they are baobab's, and of which release. Pure.

use std::collections::BTreeSet;

use super::found::Files;
use super::parts::{Part, Versions};
use super::record::Record;

/// A repository that has fewer of the shipped parts has borrowed them, and gets no others.
const FEWEST_PARTS: usize = 4;
/// Any repository may have these.
const COMMON: [&str; 2] = [".gitignore", "baobab.schema.json"];

fn lines(text: &str) -> BTreeSet<&str> {
    text.lines().map(str::trim).collect()
}

fn distance(one: &str, other: &str) -> usize {
    if one == other { 0 } else { 1 + lines(one).symmetric_difference(&lines(other)).count() }
}

pub fn least_distance(text: &str, versions: &Versions) -> usize {
    versions.iter().flatten().map(|file| distance(text, &file.text)).min().unwrap_or_default()
}

/// Whether the lab has half the lines of some release of the part, not counting those that are mere punctuation.
pub fn is_recognised(part: &Part, lab: &Files) -> bool {
    let own: BTreeSet<&str> = part.present(lab).flat_map(|(found, _)| lines(&found.text)).collect();
    let is_like = |release: usize| {
        let files = part.files.values().filter_map(|versions| versions[release].as_ref());
        let shipped: BTreeSet<&str> = files.flat_map(|file| lines(&file.text)).filter(|line| line.len() > 3).collect();
        !shipped.is_empty() && shipped.intersection(&own).count() * 2 >= shipped.len()
    };
    (0..part.files.values().next().map_or(0, Vec::len)).any(is_like)
}

/// Whether it shows that a repository has files of baobab's.
pub fn is_telling(part: &Part, lab: &Files) -> bool {
    !COMMON.contains(&&*part.place) && is_recognised(part, lab)
}

/// Whether the repository is the user's own, and not a lab that `init` wrote.
pub fn is_borrowing(parts: &[Part], lab: &Files, record: Option<&Record>) -> bool {
    let has_few = || parts.iter().filter(|part| is_telling(part, lab)).count() < FEWEST_PARTS;
    record.map_or_else(has_few, |record| record.borrowed)
}

/// How many files speak against a release, since another release has a version that is nearer to them. With `exact`,
/// only a file that was never edited speaks.
fn against(parts: &[&Part], lab: &Files, release: usize, exact: bool) -> usize {
    let speaks = |text: &str, versions: &Versions| {
        let least = least_distance(text, versions);
        versions[release].as_ref().is_some_and(|file| distance(text, &file.text) > least) && (least == 0 || !exact)
    };
    parts.iter().flat_map(|part| part.present(lab)).filter(|(found, versions)| speaks(&found.text, versions)).count()
}

/// The release that the fewest files speak against. `presumed` wins a tie. After it comes the one that accounts for
/// the most files, and then the oldest, so that a file which the lab lacks is added, and not taken for deleted.
fn likeliest(parts: &[&Part], lab: &Files, newest: usize, presumed: Option<usize>, exact: bool) -> usize {
    let strangers = |release: usize| {
        let files = parts.iter().flat_map(|part| part.present(lab));
        files
            .filter(|(found, versions)| versions[release].is_none() && least_distance(&found.text, versions) == 0)
            .count()
    };
    let candidates =
        (0..=newest).filter(|release| presumed == Some(*release) || parts.iter().any(|part| part.is_in(*release)));
    let rank =
        |release: &usize| (against(parts, lab, *release, exact), presumed != Some(*release), strangers(*release));
    candidates.min_by_key(rank).unwrap_or(newest)
}

/// The release that each part comes from. The record counts unless the files speak against it, as they do when an
/// upgrade was undone with git and the record stayed.
pub fn bases(parts: &[Part], lab: &Files, newest: usize, record: Option<&Record>) -> Vec<usize> {
    let recorded = |part: &Part| record.and_then(|record| record.parts.get(&part.place).copied());
    let last = record.map(|record| record.release);
    let in_step: Vec<&Part> = parts.iter().filter(|part| recorded(part) == last).collect();
    let whole = likeliest(&in_step, lab, newest, last, false);
    let base = |part: &Part| match recorded(part) {
        // An upgrade that was cut has left files of two releases.
        Some(release) if record.is_some_and(|record| !record.writing.is_empty()) => release,
        _ if recorded(part) == last => likeliest(&[part], lab, newest, Some(whole), true),
        Some(release) => likeliest(&[part], lab, newest, Some(release), true).min(release),
        // A root that was copied since, or a part that was brought back.
        None if part.is_in(whole) && part.present(lab).next().is_some() => likeliest(&[part], lab, newest, None, false),
        None => whole,
    };
    parts.iter().map(base).collect()
}
