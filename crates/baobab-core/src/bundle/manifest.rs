//! What a bundle says of itself, and what it may say.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::content::Sum;
use super::origin::Origin;
use crate::error::{Error, Result, problem};
use crate::names::EnvName;

pub const NAME: &str = "baobab-bundle.json";
pub const VERSION: u64 = 1;
pub const MOST_FILES: usize = 10_000;
pub const MOST_BYTES: u64 = 1 << 30;
/// For the manifest, and any other file that is read whole.
pub const MOST_IN_MEMORY: u64 = 8 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub version: u64,
    pub made: Timestamp,
    pub by: String,
    /// Where the lab was.
    pub root: PathBuf,
    pub commit: Option<String>,
    pub origin: Origin,
    /// In the archive's order.
    pub files: Vec<Item>,
    pub left_out: Vec<Omission>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Item {
    /// From the lab's root.
    pub path: String,
    pub kind: Kind,
    /// The environments that use it, as far as that is known.
    pub envs: BTreeSet<String>,
    pub executable: bool,
    #[serde(flatten)]
    pub sum: Sum,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    State,
    UnsavedState,
    Variables,
    Certificate,
    Key,
    Generated,
    Journal,
    Pin,
    Backend,
    Owners,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Omission {
    pub what: String,
    pub why: String,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::State => "state",
            Self::UnsavedState => "unsaved state",
            Self::Variables => "variables",
            Self::Certificate => "certificate",
            Self::Key => "SSH key",
            Self::Generated => "generated",
            Self::Journal => "journal",
            Self::Pin => "host keys",
            Self::Backend => "backend",
            Self::Owners => "owners",
        }
    }

    pub fn is_state(self) -> bool {
        matches!(self, Self::State | Self::UnsavedState)
    }

    /// Whether it is only true beside the states that it was taken with.
    pub fn follows_states(self) -> bool {
        matches!(self, Self::UnsavedState | Self::Generated | Self::Journal | Self::Pin | Self::Backend)
    }

    /// A kind decides how a file is guarded, so no path may pass under another's.
    pub fn fits(self, path: &str) -> bool {
        match path.split('/').collect::<Vec<_>>()[..] {
            [".baobab", "owners.json"] => self == Self::Owners,
            [".baobab", "roots", _] | [".baobab", "envs", _, "stacks", _, "backend.json"] => self == Self::Backend,
            [".baobab", "envs", _, "stacks", _, "errored.tfstate"] => self == Self::UnsavedState,
            [".baobab", "envs", _, "journal.json"] => self == Self::Journal,
            [".baobab", "envs", _, "known_hosts", _] => self == Self::Pin,
            [".baobab"] | [".baobab", .., "lock" | "owners.lock" | ".gitignore"] => false,
            // The settings may put a state or a key there.
            [".baobab", ..] => matches!(self, Self::State | Self::Key),
            _ if path.ends_with(".tfstate") => self.is_state(),
            _ => !matches!(self, Self::Journal | Self::Pin | Self::Backend | Self::Owners),
        }
    }
}

/// Whether a path stays inside the lab and out of git's own folder, by its text alone.
pub fn is_plain_path(path: &str) -> bool {
    let is_plain = |part: &str| !["", ".", ".."].contains(&part) && !part.eq_ignore_ascii_case(".git");
    path.split('/').all(is_plain) && !path.contains(char::is_control) && path != NAME
}

pub fn too_large(what: &str) -> Error {
    problem(format!("a bundle holds at most {MOST_FILES} files and {} GiB", MOST_BYTES >> 30)).at(what).refusal()
}

pub fn forbidden(what: String) -> Error {
    problem("the bundle holds what baobab never puts in one")
        .at(what)
        .hint("nothing was changed; `age --decrypt FILE | tar -tv` lists it")
        .refusal()
}

impl Manifest {
    /// None if it is no manifest.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        if serde_json::from_slice(bytes).is_ok_and(|Versioned { version }| version > VERSION) {
            return Err(problem("the bundle was made by a newer baobab").hint("upgrade baobab").refusal());
        }
        let Ok(manifest) = serde_json::from_slice::<Self>(bytes) else { return Ok(None) };
        check(&manifest.files)?;
        Ok(Some(manifest))
    }

    /// Every environment that it has a file of.
    pub fn envs(&self) -> BTreeSet<&str> {
        self.files.iter().flat_map(|item| &item.envs).map(String::as_str).collect()
    }
}

pub fn check(items: &[Item]) -> Result<()> {
    let bytes = items.iter().fold(0, |bytes: u64, item| bytes.saturating_add(item.sum.size));
    if items.len() > MOST_FILES || bytes > MOST_BYTES {
        return Err(too_large(&format!("this one has {} files and {} MiB", items.len(), bytes >> 20)));
    }
    let mut paths = BTreeSet::new();
    for Item { path, kind, envs, sum, .. } in items {
        if !is_plain_path(path) {
            return Err(forbidden(format!("{path:?} leads out of the lab or into .git")));
        }
        let is_too_long = *kind == Kind::Owners && sum.size > MOST_IN_MEMORY;
        if !kind.fits(path) || is_too_long || envs.iter().any(|env| EnvName::parse(env).is_err()) {
            return Err(forbidden(format!("{path} is not what the manifest calls it")));
        }
        if !paths.insert(Path::new(path)) {
            return Err(forbidden(format!("{path} is there twice")));
        }
    }
    match paths.iter().find_map(|path| path.ancestors().skip(1).find(|folder| paths.contains(folder))) {
        Some(both) => Err(forbidden(format!("{} is both a file and a folder", both.display()))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(path: &str, kind: Kind) -> Item {
        Item { path: path.into(), kind, envs: BTreeSet::new(), executable: false, sum: Sum::default() }
    }

    #[test]
    fn a_file_stays_in_the_lab_and_in_the_place_of_its_kind() {
        let table = [
            ("roots/a b/terraform.tfstate", Kind::State, true),
            ("a..b/.gitlab.tfvars", Kind::Variables, true),
            (".baobab/envs/lab/known_hosts/app1", Kind::Pin, true),
            (".baobab/envs/lab/known_hosts/lock", Kind::Pin, true),
            ("/tmp/a", Kind::Variables, false),
            ("../a", Kind::Variables, false),
            ("a/../../b", Kind::Variables, false),
            ("./a", Kind::Variables, false),
            ("a/", Kind::Variables, false),
            ("", Kind::Variables, false),
            ("a\nb", Kind::Variables, false),
            (".git/config", Kind::Variables, false),
            ("module/.GIT/config", Kind::Variables, false),
            ("terraform.tfstate", Kind::Variables, false),
            ("playbooks/site.yml", Kind::Journal, false),
            (".baobab/envs/lab/journal.json", Kind::Variables, false),
            (".baobab/envs/lab/lock", Kind::Key, false),
            (".baobab/plugin-cache/provider", Kind::Variables, false),
        ];
        for (path, kind, is_allowed) in table {
            assert_eq!(check(&[item(path, kind)]).is_ok(), is_allowed, "{path:?}");
        }
    }

    #[test]
    fn files_that_clash_or_pass_a_limit_are_refused() {
        let file = |path: &str| item(path, Kind::Variables);
        let huge = |path: &str| Item { sum: Sum { size: u64::MAX, ..Sum::default() }, ..file(path) };
        let table = [
            (vec![file("a"), file("a")], "twice"),
            (vec![file("a/b/c"), file("a")], "both a file and a folder"),
            (vec![Item { envs: ["../a".into()].into(), ..file("a") }], "not what the manifest calls it"),
            (vec![huge("a"), huge("b")], "at most"),
            (vec![file("a"); MOST_FILES + 1], "at most"),
        ];
        for (items, why) in table {
            assert!(check(&items).unwrap_err().mentions(why), "{why}");
        }
    }

    #[test]
    fn a_later_version_is_refused_whatever_else_it_says() {
        assert!(Manifest::parse(br#"{"version": 2, "files": 7}"#).unwrap_err().mentions("newer baobab"));
        assert!(Manifest::parse(br#"{"version": 1, "files": 7}"#).unwrap().is_none());
    }
}
