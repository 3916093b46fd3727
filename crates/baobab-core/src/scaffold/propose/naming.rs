//! Which environment a path is named after. Pure.

use std::collections::BTreeSet;

use super::repository::words;
use crate::names;
use crate::scaffold::review::{has_word, replace_word};

/// Folders whose entries are named after environments.
pub const HOLDERS: [&str; 6] = ["environments", "envs", "env", "live", "stages", "sites"];
/// Each with its other spellings.
const USUAL: [&[&str]; 8] = [
    &["dev", "development"],
    &["test", "testing"],
    &["qa"],
    &["uat"],
    &["sandbox"],
    &["stage", "staging", "stg"],
    &["preprod"],
    &["prod", "production", "prd"],
];
const COMMON: [&str; 11] = [
    "common",
    "shared",
    "global",
    "all",
    "base",
    "defaults",
    "secret",
    "secrets",
    "credentials",
    "group_vars",
    "host_vars",
];

/// An environment's name among the repository's others.
#[derive(Clone)]
pub struct Name {
    pub text: String,
    /// False for the stand-in name of a repository that has no environments.
    pub is_found: bool,
    pub others: BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
pub enum Whose {
    Own,
    Other(String),
    Anyones,
}

pub fn is_usual(name: &str) -> bool {
    USUAL.iter().any(|spellings| spellings.contains(&name))
}

pub fn is_common(name: &str) -> bool {
    COMMON.contains(&name.trim_start_matches('_'))
}

fn spellings(name: &str) -> Vec<&str> {
    USUAL.iter().find(|spellings| spellings.contains(&name)).map_or(vec![name], |spellings| spellings.to_vec())
}

/// The part of a folder's path that names an environment.
pub fn environment_in<'a>(folder: &'a str, holders: &[&str]) -> Option<&'a str> {
    let parts: Vec<&str> = folder.split('/').collect();
    let is_holder = |part: &str| HOLDERS.contains(&part) || holders.contains(&part);
    let held = parts.windows(2).find(|pair| is_holder(pair[0]) && !is_holder(pair[1])).map(|pair| pair[1]);
    let name = held.filter(|name| !is_common(name)).or_else(|| parts.iter().copied().find(|part| is_usual(part)));
    name.filter(|name| names::is_word(name))
}

impl Name {
    pub fn is_production(&self) -> bool {
        spellings(&self.text).contains(&"prod")
    }

    /// Text as the settings write it.
    pub fn written(&self, text: &str) -> String {
        if self.is_found { replace_word(text, &self.text, "{env}") } else { text.into() }
    }

    /// Which of the repository's environments a text names. Of `prod` and `prod-eu`, the longer counts.
    pub fn named_in(&self, text: &str) -> Whose {
        let lower = text.to_lowercase();
        let length = |name: &str| {
            let name = name.to_lowercase();
            let found = spellings(&name).into_iter().filter(|spelling| has_word(&lower, spelling));
            found.map(|spelling| (spelling.len(), spelling == name)).max()
        };
        let own = length(&self.text).filter(|_| self.is_found);
        match self.others.iter().filter_map(|other| Some((length(other)?, other))).max() {
            Some((longest, other)) if Some(longest) > own => Whose::Other(other.clone()),
            _ if own.is_some() => Whose::Own,
            _ => Whose::Anyones,
        }
    }

    /// A file may also be that of an environment which has no Terraform root.
    pub fn whose(&self, path: &str) -> Whose {
        let (folder, file) = path.rsplit_once('/').unwrap_or(("", path));
        let stranger = environment_in(folder, &["inventories"]).or_else(|| words(file).find(|word| is_usual(word)));
        match (self.named_in(path), stranger) {
            (Whose::Anyones, Some(other)) if self.is_found => Whose::Other(other.into()),
            (whose, _) => whose,
        }
    }

    pub fn may_use(&self, path: &str) -> bool {
        !matches!(self.whose(path), Whose::Other(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_its_environments_by_any_spelling_and_by_the_longest_name() {
        let name = Name { text: "prod".into(), is_found: true, others: ["prod-eu".into(), "cabin".into()].into() };
        let other = |name: &str| Whose::Other(name.into());
        let table = [
            ("inventories/production/hosts", Whose::Own),
            ("inventory/hosts.PROD.ini", Whose::Own),
            ("inventory/prod-eu.yml", other("prod-eu")),
            ("cabin/hosts", other("cabin")),
            ("environments/office/hosts", other("office")),
            ("inventory/staging.ini", other("staging")),
            ("inventories/common/hosts", Whose::Anyones),
            ("inventory/products.ini", Whose::Anyones),
        ];
        for (path, expected) in table {
            assert_eq!(name.whose(path), expected, "{path}");
        }
    }
}
