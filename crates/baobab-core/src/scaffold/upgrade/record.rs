//! `baobab.release.yml`: which release each part of the lab comes from, and where an upgrade was left.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::parts;
use crate::error::{Result, problem};
use crate::scaffold::releases::{NEWEST, Release};
use crate::{files, yaml};

const VERSION: u64 = 1;
const HEADER: &str =
    "---\n# Which release of baobab's lab these files come from. Commit it; `baobab upgrade` changes it.\n";
const LIMITS: yaml::Limits = yaml::Limits { depth: 8, expanded: 4 << 20, tags: false };

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Of the last baobab that wrote here. A part that it ships and the lab lacks was removed, unless `parts` has it.
    pub release: usize,
    /// `init` did not write this repository, which has taken over some of the lab's parts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub borrowed: bool,
    pub parts: BTreeMap<String, usize>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub conflicts: BTreeMap<String, Offer>,
    /// The digests of what an upgrade is about to write, by which the next one knows how far it came.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub writing: BTreeMap<String, String>,
}

/// A new version that was put beside a conflicting file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub release: usize,
    /// The digest of the user's file at that time, if there was one.
    pub yours: Option<String>,
    pub new: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    #[serde(flatten)]
    record: Record,
}

impl Record {
    pub const FILE: &str = "baobab.release.yml";

    pub fn of_new_lab(shipped: &Release) -> Self {
        let parts = shipped.keys().filter_map(|path| parts::part_of(path)).map(|part| (part.to_string(), NEWEST));
        Self { release: NEWEST, parts: parts.collect(), ..Self::default() }
    }

    pub fn load(root: &Path) -> Result<Option<Self>> {
        files::read_text(&root.join(Self::FILE))?.map(|text| Self::parse(&text)).transpose()
    }

    fn parse(text: &str) -> Result<Self> {
        let damaged = |why: &str| {
            let hint = "restore it from git, or remove it: the release is then told from the lab's files";
            problem(format!("{} is damaged: {why}", Self::FILE)).hint(hint)
        };
        let value = yaml::parse(text, LIMITS).map_err(|_| damaged("it is not valid YAML"))?;
        let exceeds = |key: &str, known: u64| value[key].as_u64().is_some_and(|number| number > known);
        if exceeds("version", VERSION) || exceeds("release", NEWEST as u64) {
            let newer = problem("this lab's files were written by a newer baobab, and are never taken back");
            return Err(newer.at(Self::FILE).hint("upgrade baobab").refusal());
        }
        let Stored { record, .. } = serde_json::from_value(value).map_err(|error| damaged(&error.to_string()))?;
        let mut numbers = record.parts.values().chain(record.conflicts.values().map(|offer| &offer.release));
        if record.release == 0 || numbers.any(|number| *number > record.release) {
            return Err(damaged("its release is missing, or earlier than that of a part").into());
        }
        Ok(record)
    }

    fn text(&self) -> String {
        let stored = Stored { version: VERSION, record: self.clone() };
        format!("{HEADER}{}", serde_yaml::to_string(&stored).expect("plain data"))
    }

    pub fn save(&self, root: &Path) -> Result<()> {
        files::write(&root.join(Self::FILE), self.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_opens_whole_and_a_newer_or_damaged_one_is_refused() {
        let offer = Offer { release: 2, yours: Some("12345678901234567890123456789012".into()), new: "12e4".into() };
        let record = Record {
            release: 2,
            borrowed: true,
            parts: [("scripts".into(), 1)].into(),
            conflicts: [("scripts/setup".into(), offer)].into(),
            writing: [("a".into(), "b".into())].into(),
        };
        assert_eq!(Record::parse(&record.text()).unwrap(), record);
        let table = [
            ("version: 2\nrelease: one\n", "newer baobab"),
            ("version: 1\nrelease: 9999\n", "newer baobab"),
            ("version: 1\n", "damaged"),
            ("", "damaged"),
            ("version: 1\nrelease: 1\nparts: {scripts: 9999}\n", "damaged"),
            ("version: 1\n<<<<<<< HEAD\nrelease: 1\n=======\nrelease: 2\n>>>>>>> other\n", "damaged"),
        ];
        for (text, expected) in table {
            assert!(Record::parse(text).unwrap_err().mentions(expected), "{text}");
        }
    }
}
