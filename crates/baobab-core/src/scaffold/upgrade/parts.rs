//! The lab as parts whose files belong together, and so are upgraded together or not at all. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::found::{Files, Found};
use super::{likeness, text};
use crate::scaffold::releases::{File, Release};
use crate::scaffold::review::replace_word;

pub const ROOTS: &str = "terraform/environments/";
const MODULES: &str = "terraform/modules/";
const ROLES: &str = "playbooks/roles/";

/// The part that a shipped file belongs to. None for settings, inventories and the README, which are all the user's.
pub fn part_of(path: &str) -> Option<&str> {
    if ["baobab.yml", "README.md"].contains(&path) || path.starts_with("environments/") {
        return None;
    }
    let depth = match path {
        _ if [ROOTS, MODULES, ROLES].iter().any(|folder| path.starts_with(folder)) => 3,
        _ if path.starts_with("terraform/") => 2,
        _ if path.starts_with("scripts/") => 1,
        _ => return Some(path),
    };
    Some(path.match_indices('/').nth(depth - 1).map_or(path, |(end, _)| &path[..end]))
}

/// A file in each release, by the release's number.
pub type Versions = Vec<Option<File>>;

/// A module, a root, a role, the scripts, or one other file.
#[derive(Clone)]
pub struct Part {
    /// Its folder or file in the lab.
    pub place: String,
    pub is_root: bool,
    /// By their paths in the lab.
    pub files: BTreeMap<String, Versions>,
}

impl Part {
    pub fn is_in(&self, release: usize) -> bool {
        self.files.values().any(|versions| versions[release].is_some())
    }

    /// Its files that the lab has, each with its versions.
    pub fn present<'a>(&'a self, lab: &'a Files) -> impl Iterator<Item = (&'a Found, &'a Versions)> {
        self.files.iter().filter_map(|(path, versions)| Some((lab.get(path)?, versions)))
    }

    /// Whether `text`, which is of another part, calls this module or role, or uses this file of the playbooks'.
    pub fn is_called_in(&self, text: &str) -> bool {
        let ends_a_line = |end: String| text.lines().any(|line| line.trim_end().ends_with(&end));
        match (self.place.strip_prefix(MODULES), self.place.strip_prefix(ROLES)) {
            (Some(module), _) => ends_a_line(format!("/{module}\"")),
            (_, Some(role)) => ["role:", "name:", "-"].iter().any(|key| ends_a_line(format!("{key} {role}"))),
            _ => self
                .place
                .strip_prefix("playbooks/")
                .and_then(|path| path.rsplit_once('/'))
                .is_some_and(|(_, name)| text.contains(name)),
        }
    }

    /// This shipped root as the one at `place` would have been written: with that one's guests, and perhaps its name.
    fn moved_to(&self, place: &str, lab: &Files) -> Self {
        let [old, new] = [&*self.place, place].map(|folder| folder.rsplit('/').next().unwrap_or(folder));
        let moved = |(path, versions): (&String, &Versions)| {
            let path = format!("{place}{}", &path[self.place.len()..]);
            let own = lab.get(&path).map_or("", |found| &found.text);
            // A list that the lab keeps elsewhere is the same in every version, so that it is no change to merge.
            let mut texts = [own].into_iter().chain(versions.iter().flatten().map(|file| &*file.text));
            let guests = path.ends_with("/main.tf").then(|| texts.find_map(text::guest_list)).flatten();
            let named = |name: &str| -> Versions {
                let file = |file: &File| {
                    let text = replace_word(&file.text, old, name);
                    File { text: guests.map_or_else(|| text.clone(), |list| text::with_guests(&text, list)), ..*file }
                };
                versions.iter().map(|version| version.as_ref().map(file)).collect()
            };
            // In a sandbox's files, that word is the platform's.
            let names = if old == "sandbox" || old == new { vec![old] } else { vec![new, old] };
            let nearest = names.into_iter().map(named).min_by_key(|versions| likeness::least_distance(own, versions));
            (path, nearest.unwrap_or_default())
        };
        Self { place: place.into(), is_root: true, files: self.files.iter().map(moved).collect() }
    }
}

/// Every part that was ever shipped, where it was shipped.
pub fn shipped(releases: &[Release]) -> Vec<Part> {
    let mut parts: BTreeMap<&str, Part> = BTreeMap::new();
    for path in releases.iter().flat_map(Release::keys).collect::<BTreeSet<_>>() {
        let Some(place) = part_of(path) else { continue };
        let empty = || Part { place: place.into(), is_root: place.starts_with(ROOTS), files: BTreeMap::new() };
        let versions = releases.iter().map(|release| release.get(path).cloned()).collect();
        parts.entry(place).or_insert_with(empty).files.insert(path.clone(), versions);
    }
    parts.into_values().collect()
}

/// The shipped parts, but with the lab's `roots` for the shipped ones. A root goes by the shipped one that it is most
/// like, since it may be a copy or have another name. One that is like none is the user's own, and is left out.
pub fn of_lab(shipped: Vec<Part>, roots: &BTreeSet<String>, lab: &Files) -> Vec<Part> {
    let (originals, mut parts): (Vec<Part>, Vec<Part>) = shipped.into_iter().partition(|part| part.is_root);
    for place in roots {
        let candidates = originals.iter().map(|original| (original.moved_to(place, lab), original.place != *place));
        let alike = candidates.filter(|(part, _)| likeness::is_recognised(part, lab));
        let distance = |part: &Part| -> usize {
            part.present(lab).map(|(found, versions)| likeness::least_distance(&found.text, versions)).sum()
        };
        parts.extend(alike.min_by_key(|(part, is_moved)| (distance(part), *is_moved)).map(|(part, _)| part));
    }
    parts.sort_by(|one, other| one.place.cmp(&other.place));
    parts
}
