//! The store's record of owners spans all environments, so the bundle's is merged into it, not put in its place.

use serde::Deserialize;

use super::fate::{Standing, Standings};
use crate::error::{Result, problem};
use crate::store::owners::Claim;

#[derive(Default, Deserialize)]
pub struct Record {
    #[serde(default)]
    version: u64,
    pub states: Vec<Claim>,
}

impl Record {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        match serde_json::from_slice::<Self>(bytes) {
            Ok(record) if record.version <= 1 => Ok(record),
            _ => Err(problem("the bundle's record of owners can't be read").hint("upgrade baobab").refusal()),
        }
    }
}

/// Takes the claims of the environments that follow the bundle. No protection and no lineage is shed.
pub fn merge(own: &mut Vec<Claim>, bundled: &[Claim], standings: &Standings) {
    let follows = |claim: &&Claim| standings.get(&claim.owner.env).is_none_or(|standing| *standing == Standing::Behind);
    for claim in bundled.iter().filter(follows) {
        let Some(earlier) = own.iter_mut().find(|earlier| earlier.owner == claim.owner) else {
            own.push(claim.clone());
            continue;
        };
        let is_unknown_to_bundle = earlier.in_use && !earlier.lineage.is_empty() && !claim.covers(&earlier.lineage);
        if !is_unknown_to_bundle {
            let mut merged = claim.clone();
            merged.succeed(earlier);
            merged.in_use |= earlier.in_use && earlier.lineage == claim.lineage;
            merged.protected |= earlier.protected;
            *earlier = merged;
        }
        earlier.protected |= claim.protected;
    }
    own.sort();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::owners::Owner;

    fn claim(lineage: &str, former: &[&str], protected: bool) -> Claim {
        Claim {
            owner: Owner { env: "lab".into(), stack: "main".into() },
            lineage: lineage.into(),
            former: former.iter().map(ToString::to_string).collect(),
            in_use: true,
            protected,
            ..Claim::default()
        }
    }

    #[test]
    fn a_claim_follows_the_state_and_protection_is_never_shed() {
        let table = [
            (None, Standing::Behind, Some(claim("b", &["a"], false))),
            (None, Standing::AnothersSandbox, None),
            (Some(claim("a", &[], true)), Standing::Behind, Some(claim("b", &["a"], true))),
            (Some(claim("a", &[], false)), Standing::KeepsState, Some(claim("a", &[], false))),
            (Some(claim("c", &["b"], false)), Standing::Behind, Some(claim("c", &["b"], false))),
        ];
        for (own, standing, expected) in table {
            let mut own = Vec::from_iter(own);
            for _ in ["once", "again"] {
                merge(&mut own, &[claim("b", &["a"], false)], &[("lab".into(), standing)].into());
                assert_eq!(own, Vec::from_iter(expected.clone()), "{standing:?}");
            }
        }
    }
}
