//! What a lab is known by, wherever it is checked out.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use crate::config::Lab;
use crate::error::Result;
use crate::names;
use crate::store::owners;

/// An empty set says nothing.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    pub first_commits: BTreeSet<String>,
    /// Of every state on record, now or before.
    pub lineages: BTreeSet<String>,
    pub environments: BTreeSet<String>,
}

impl Origin {
    pub fn of(lab: &Lab, checkout: &Checkout) -> Result<Self> {
        let lineages = owners::read(lab)?.into_iter().flat_map(|claim| claim.former.into_iter().chain([claim.lineage]));
        Ok(Self {
            first_commits: checkout.first_commits.clone(),
            lineages: lineages.filter(|lineage| !lineage.is_empty()).collect(),
            environments: lab.names().iter().map(ToString::to_string).collect(),
        })
    }

    /// What shows that `bundled` is another lab, if anything does. A shared state outweighs a rewritten history.
    pub fn differs_from(&self, bundled: &Self) -> Option<String> {
        let shares = |here: &BTreeSet<String>, there: &BTreeSet<String>| {
            (!here.is_empty() && !there.is_empty()).then(|| !here.is_disjoint(there))
        };
        let history = shares(&self.first_commits, &bundled.first_commits);
        match (shares(&self.lineages, &bundled.lineages), history) {
            (Some(true), _) => None,
            (_, Some(false)) => Some("the two have no commit in common".into()),
            _ if shares(&self.environments, &bundled.environments) == Some(false) => {
                Some(format!("this lab has none of its environments: {}", names::list(&bundled.environments)))
            }
            (Some(false), None) => Some("both have states on record, and none in common".into()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lab_is_another_only_where_something_shows_it() {
        let origin = |[commits, lineages, envs]: [&str; 3]| {
            let set = |words: &str| words.split_whitespace().map(String::from).collect();
            Origin { first_commits: set(commits), lineages: set(lineages), environments: set(envs) }
        };
        let table = [
            (["c", "", "prod"], false),
            (["c", "other", "prod"], false),
            (["rewritten", "l", "renamed"], false),
            (["", "", "prod new"], false),
            (["other", "", "prod"], true),
            (["", "other", "prod"], true),
            (["c", "", "other"], true),
        ];
        for (here, is_another) in table {
            assert_eq!(origin(here).differs_from(&origin(["c", "l", "prod"])).is_some(), is_another, "{here:?}");
        }
    }
}
