//! Who owns each state, by its lineage, and whether it is protected.
//!
//! The record stands twice. `baobab.owners.yml` is committed, so a fresh clone has it, and lies at the lab's root,
//! so it is never copied or removed with an environment. The copy in the store outlasts a switch of branches.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::Lab;
use crate::error::{Result, problem};
use crate::inventory::emit;
use crate::inventory::generated::{Existing, unsummed_header};
use crate::{files, yaml};

pub const FILE: &str = "baobab.owners.yml";
const ABOUT: &str = "Who owns each Terraform state. Commit it; `baobab state` changes it.";
const LIMITS: yaml::Limits = yaml::Limits { depth: 8, expanded: 4 << 20, tags: true };

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    pub env: String,
    pub stack: String,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.env, self.stack)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claim {
    #[serde(flatten)]
    pub owner: Owner,
    /// Empty until the first apply has ended, and once the state has been forgotten.
    pub lineage: String,
    /// The lineages that this stack's state had before. A state of one of them is an outdated copy.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub former: BTreeSet<String>,
    /// Where it was last seen.
    pub state: String,
    /// It holds something, or is about to.
    pub in_use: bool,
    pub protected: bool,
}

impl Claim {
    /// Protection counts only while the state holds something.
    pub fn protects(&self) -> bool {
        self.protected && self.in_use
    }

    pub fn covers(&self, lineage: &str) -> bool {
        !lineage.is_empty() && (self.lineage == lineage || self.former.contains(lineage))
    }

    /// Takes the place of an earlier claim, whose lineages stay on record.
    pub fn succeed(&mut self, earlier: &Self) {
        let lineages = earlier.former.iter().chain([&earlier.lineage]);
        self.former.extend(lineages.filter(|lineage| !lineage.is_empty() && **lineage != self.lineage).cloned());
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    states: Vec<Claim>,
}

fn own_file(lab: &Lab) -> PathBuf {
    super::root(lab).join("owners.json")
}

fn in_store(lab: &Lab) -> Result<Vec<Claim>> {
    Ok(super::load::<Record>(&own_file(lab))?.unwrap_or_default().states)
}

pub fn committed(lab: &Lab) -> Result<Vec<Claim>> {
    let unread = |cause: &str| {
        let hint = "restore it from git; after a merge, keep the lines of both sides";
        problem(format!("{FILE} can't be read, so nothing says who owns each state")).at(cause).hint(hint).refusal()
    };
    let body = match Existing::read(&lab.root.join(FILE))? {
        Existing::Absent => return Ok(Vec::new()),
        Existing::Foreign => return Err(unread("its first line is not baobab's")),
        Existing::Generated { body, .. } => body,
    };
    let value = yaml::parse(&body, LIMITS).map_err(|fault| unread(&fault.message))?;
    let record: Record = serde_json::from_value(value).map_err(|error| unread(&error.to_string()))?;
    Ok(record.states)
}

/// The claims of both copies.
pub fn read(lab: &Lab) -> Result<Vec<Claim>> {
    let names = lab.names();
    Ok(merge(committed(lab)?, in_store(lab)?, |env| names.contains(env)))
}

pub fn protects(claims: &[Claim], env: &str) -> bool {
    claims.iter().any(|claim| claim.owner.env == env && claim.protects())
}

/// Where the copies differ, the stricter counts. Only a rename that was committed elsewhere replaces a claim.
fn merge(mut claims: Vec<Claim>, own: Vec<Claim>, exists: impl Fn(&str) -> bool) -> Vec<Claim> {
    for claim in own {
        let was_renamed = !claim.lineage.is_empty() && !exists(&claim.owner.env);
        let is_same =
            |other: &&mut Claim| other.lineage == claim.lineage && (other.owner == claim.owner || was_renamed);
        match claims.iter_mut().find(is_same) {
            Some(same) => {
                same.protected |= claim.protected;
                same.in_use |= claim.in_use;
                same.former.extend(claim.former);
            }
            None => claims.push(claim),
        }
    }
    claims
}

/// Edits the store's copy, and with `publish` the committed one too. Says whether the latter changed.
pub fn change(lab: &Lab, publish: bool, edit: impl Fn(&mut Vec<Claim>)) -> Result<bool> {
    // Runs in different environments share these files.
    let lock = super::lock::open(&super::root(lab).join("owners.lock"))?;
    lock.lock()?;
    let edited = |before: Vec<Claim>| {
        let mut states = before.clone();
        edit(&mut states);
        states.sort();
        (states != before).then_some(Record { states })
    };
    if let Some(record) = edited(in_store(lab)?) {
        super::save(&own_file(lab), &record)?;
    }
    let Some(record) = (if publish { edited(committed(lab)?) } else { None }) else { return Ok(false) };
    let body = emit::document(emit::Node::Whole(serde_json::to_value(record)?));
    files::write(&lab.root.join(FILE), unsummed_header('#', ABOUT) + &body)?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(env: &str, protected: bool) -> Claim {
        let owner = Owner { env: env.into(), stack: "main".into() };
        Claim { owner, lineage: "1e3".into(), state: "local a: b".into(), in_use: true, protected, ..Claim::default() }
    }

    #[test]
    fn an_older_or_edited_commit_sheds_neither_a_claim_nor_protection() {
        let (prod, exists) = (claim("prod", true), |env: &str| env != "gone");
        assert_eq!(merge(vec![], vec![prod.clone()], exists), [claim("prod", true)]);
        assert_eq!(merge(vec![claim("prod", false)], vec![prod.clone()], exists), [claim("prod", true)]);
        assert_eq!(merge(vec![claim("test", false)], vec![prod.clone()], exists), [claim("test", false), prod]);
        assert_eq!(merge(vec![claim("new", false)], vec![claim("gone", true)], exists), [claim("new", true)]);
    }

    #[test]
    fn the_committed_copy_comes_back_as_editors_save_it_and_a_damaged_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (lab, file) = (Lab { root: folder.path().into() }, folder.path().join(FILE));
        crate::store::open(&lab, "prod").unwrap();
        assert!(change(&lab, true, |claims| claims.push(claim("prod", true))).unwrap());
        let text = fs_err::read_to_string(&file).unwrap();
        fs_err::write(&file, format!("\u{feff}{}\n", text.replace('\n', "\r\n"))).unwrap();
        assert_eq!(committed(&lab).unwrap(), [claim("prod", true)]);
        for damaged in [format!("{text}<<<<<<< HEAD\n"), text.replace("protected", "protcted"), "mine\n".into()] {
            fs_err::write(&file, &damaged).unwrap();
            assert!(change(&lab, true, Vec::clear).unwrap_err().mentions("can't be read"));
            assert_eq!(fs_err::read_to_string(&file).unwrap(), damaged);
        }
    }
}
