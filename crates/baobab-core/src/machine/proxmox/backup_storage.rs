//! Whether a storage can take an environment's backups.

use std::collections::BTreeSet;

use super::fit::Findings;
use super::privileges;
use crate::error::problem;
use crate::event::{Problem, Verdict};
use crate::names;

#[derive(Debug, Clone, Default)]
pub struct BackupStorage {
    pub name: String,
    /// The token's privileges on it.
    pub held: BTreeSet<String>,
    /// Its content types. None if it is not listed.
    pub content: Option<Vec<String>>,
    /// The nodes that have guests to back up, and on which it is not active.
    pub inactive_on: Vec<String>,
}

impl BackupStorage {
    pub fn path(&self) -> String {
        format!("/storage/{}", self.name)
    }

    /// Proxmox lists a storage only to a token that has one of these on it.
    fn would_be_listed(&self) -> bool {
        ["Datastore.Audit", "Datastore.AllocateSpace"].iter().any(|privilege| self.held.contains(*privilege))
    }

    /// Why no backup could go there, whoever took it. Of one that the token can't see, nothing is known.
    pub fn fault(&self) -> Option<Problem> {
        let name = &self.name;
        match &self.content {
            None if !self.would_be_listed() => None,
            None => Some(
                problem(format!("there is no storage {name} for backups"))
                    .hint("name another, or add it under Datacenter → Storage"),
            ),
            Some(content) if content.iter().all(|kind| kind != "backup") => Some(
                problem(format!("the storage {name} takes no backups"))
                    .hint("name another, or enable the content type backup on it"),
            ),
            Some(_) if self.inactive_on.is_empty() => None,
            Some(_) => Some(
                problem(format!("the storage {name} is not active on {}", names::list(&self.inactive_on)))
                    .hint("check that it is enabled there, and that its server is up"),
            ),
        }
    }

    /// As `backup.storage`, to which baobab itself backs up.
    pub fn judge(&self) -> Findings {
        let lacking = || privileges::lacking(&self.path(), ["Datastore.AllocateSpace"]);
        let fault = self.fault().or_else(|| (!self.held.contains("Datastore.AllocateSpace")).then(lacking));
        vec![match fault {
            Some(fault) => (Verdict::Failed, fault.at("for backup.storage")),
            None => (Verdict::Ok, problem(format!("the storage {} takes backups", self.name))),
        }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storage_that_the_token_cannot_see_is_not_called_missing() {
        let table = [
            ("Datastore.AllocateSpace", Some("iso backup"), "", "the storage pbs takes backups"),
            ("Datastore.AllocateSpace", None, "", "there is no storage pbs for backups"),
            ("Datastore.Audit", None, "", "there is no storage pbs for backups"),
            ("", None, "", "the token lacks Datastore.AllocateSpace on /storage/pbs"),
            ("Datastore.Audit", Some("backup"), "", "the token lacks Datastore.AllocateSpace on /storage/pbs"),
            ("Datastore.AllocateSpace", Some("images"), "", "the storage pbs takes no backups"),
            ("Datastore.AllocateSpace", Some("backup"), "pve2", "the storage pbs is not active on pve2"),
        ];
        let words = |text: &str| Vec::from_iter(text.split_whitespace().map(String::from));
        for (held, content, inactive_on, expected) in table {
            let storage = BackupStorage {
                name: "pbs".into(),
                held: words(held).into_iter().collect(),
                content: content.map(words),
                inactive_on: words(inactive_on),
            };
            let (verdict, finding) = storage.judge().remove(0);
            assert_eq!((&*finding.message, verdict == Verdict::Ok), (expected, expected.ends_with("takes backups")));
        }
    }
}
