//! A backup job in a plan, and whether the cluster can take it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::backup_storage::BackupStorage;
use super::fit::Findings;
use super::privileges;
use crate::error::problem;
use crate::event::{Action, Problem, Verdict};
use crate::fleet::is_unknown;
use crate::machine::Login;

pub const JOB: &str = "proxmox_backup_job";

#[derive(Debug, Clone)]
pub struct PlannedJob {
    pub name: String,
    pub action: Action,
    /// The guests that it will name, as far as that is known.
    pub ids: BTreeSet<String>,
    pub storage: Option<String>,
    pub old_storage: Option<String>,
    pub login: Login,
}

/// What the cluster says of all that jobs bear on.
#[derive(Debug, Default)]
pub struct Ground {
    /// The token's privileges on `/`.
    pub held: BTreeSet<String>,
    /// The token may be the one that Terraform applies with.
    pub is_appliers: bool,
    pub existing: BTreeSet<String>,
    /// Without those that the plan itself makes.
    pub storages: BTreeMap<String, BackupStorage>,
}

fn known(value: &Value) -> Option<String> {
    value.as_str().filter(|_| !is_unknown(value)).map(String::from)
}

impl PlannedJob {
    pub fn of(action: Action, before: &Value, after: &Value) -> Option<Self> {
        Some(Self {
            name: known(&after["id"]).or(known(&before["id"])).filter(|_| action != Action::Forget)?,
            action,
            ids: after["vmid"].as_array().into_iter().flatten().filter_map(known).collect(),
            storage: known(&after["storage"]),
            old_storage: known(&before["storage"]),
            login: Login::Unnamed,
        })
    }

    pub fn changes(&self) -> bool {
        matches!(self.action, Action::Create | Action::Update | Action::Replace | Action::Delete)
    }

    /// Proxmox asks for the right to both where a job goes to another.
    pub fn storages(&self) -> BTreeSet<&String> {
        self.storage.iter().chain(self.old_storage.iter().filter(|_| self.action == Action::Update)).collect()
    }

    fn lacking(&self, ground: &Ground) -> Vec<Problem> {
        let on_root: Vec<_> =
            ["Sys.Audit", "Sys.Modify"].into_iter().filter(|one| !ground.held.contains(*one)).collect();
        let mut lacking = Vec::new();
        if !on_root.is_empty() {
            let hint = "grant that as a role of its own: `pveum acl modify / --roles ROLE --propagate 0`";
            lacking.push(problem(privileges::lacking("/", on_root).message).hint(hint));
        }
        let storages = self.storages().into_iter().filter_map(|name| ground.storages.get(name));
        for storage in storages.filter(|storage| !storage.held.contains("Datastore.Allocate")) {
            lacking.push(privileges::lacking(&storage.path(), ["Datastore.Allocate"]));
        }
        lacking
    }

    /// Only what this very apply would fail on, or would newly get wrong, stands in its way.
    pub fn judge(&self, ground: &Ground) -> Findings {
        let verdict = |stands_in_way: bool| if stands_in_way { Verdict::Failed } else { Verdict::Warning };
        let mut found = Findings::new();
        if let Some(fault) = self.storage.as_ref().and_then(|name| ground.storages.get(name)?.fault()) {
            found.push((verdict(self.changes() && self.storage != self.old_storage), fault));
        }
        if ground.is_appliers && self.login != Login::User {
            found.extend(self.lacking(ground).into_iter().map(|lacking| (verdict(self.changes()), lacking)));
        }
        if self.action == Action::Create && ground.existing.contains(&self.name) {
            let taken = problem(format!("Proxmox already has a backup job {}", self.name));
            return vec![(Verdict::Failed, taken.hint("give this one another name, or import that one"))];
        }
        found
            .into_iter()
            .map(|(verdict, found)| (verdict, found.at(format!("for the backup job {}", self.name))))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    #[rustfmt::skip]
    fn a_job_is_refused_only_for_what_its_own_change_needs() {
        fn pbs(ground: &mut Ground) -> &mut BackupStorage {
            ground.storages.get_mut("pbs").unwrap()
        }
        type Edit = fn(&mut PlannedJob, &mut Ground);
        let table: [(Action, Edit, &str); 11] = [
            (Action::Create, |_, _| {}, ""),
            (Action::Create, |_, g| g.held.clear(), "Failed: the token lacks Sys.Audit, Sys.Modify on /"),
            (Action::Update, |_, g| pbs(g).held.clear(), "Failed: the token lacks Datastore.Allocate on /storage/pbs"),
            (Action::Keep, |_, g| pbs(g).held.clear(), "Warning: the token lacks Datastore.Allocate on /storage/pbs"),
            (Action::Delete, |_, g| pbs(g).held.clear(), ""),
            (Action::Create, |_, g| { g.held.clear(); g.is_appliers = false }, ""),
            (Action::Create, |j, g| { g.held.clear(); j.login = Login::User }, ""),
            (Action::Create, |_, g| pbs(g).content = Some(Vec::new()), "Failed: the storage pbs takes no backups"),
            (Action::Update, |_, g| pbs(g).inactive_on.push("pve2".into()), "Warning: the storage pbs is not active on pve2"),
            (Action::Create, |_, g| g.existing = ["nightly".into()].into(), "Failed: Proxmox already has a backup job nightly"),
            (Action::Update, |_, g| g.existing = ["nightly".into()].into(), ""),
        ];
        for (row, (action, edit, expected)) in table.into_iter().enumerate() {
            let side = |is_there: bool| if is_there { json!({ "id": "nightly", "storage": "pbs" }) } else { Value::Null };
            let mut job = PlannedJob::of(action, &side(action != Action::Create), &side(action != Action::Delete)).unwrap();
            let (held, content) = (["Datastore.Allocate".into()].into(), Some(vec!["backup".into()]));
            let mut ground = Ground {
                held: ["Sys.Audit", "Sys.Modify"].map(String::from).into(),
                is_appliers: true,
                existing: BTreeSet::new(),
                storages: [("pbs".into(), BackupStorage { name: "pbs".into(), held, content, inactive_on: Vec::new() })].into(),
            };
            edit(&mut job, &mut ground);
            let said: String = job.judge(&ground).iter().map(|(verdict, found)| format!("{verdict:?}: {}", found.message)).collect();
            assert_eq!(said, expected, "row {row}");
        }
    }
}
