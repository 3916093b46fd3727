//! Terraform's plans as steps of baobab's, with what each means to do to hosts.

use std::collections::BTreeSet;

use super::{StackRun, Stacks};
use crate::error::Result;
use crate::event::Action;
use crate::fleet::Outputs;
use crate::machine;
use crate::plan::{Apply, Resource};
use crate::store::journal::{Intent, IntentKind};
use crate::terraform::Changes;

/// One for each stack whose plan changes something. The machines must have been named.
pub fn applies(stacks: &Stacks<'_>) -> Result<Vec<Apply>> {
    let changing = stacks.changes().filter(|(_, changes)| changes.has_changes());
    changing.map(|(run, changes)| apply_of(stacks, run, changes)).collect()
}

pub fn apply_of(stacks: &Stacks<'_>, run: &StackRun<'_>, changes: &Changes) -> Result<Apply> {
    let of_machines = changes.resources.iter().flat_map(|resource| intents(resource, &stacks.rolls.staying));
    Ok(Apply {
        stack: run.name().into(),
        file: run.root.plan_digest()?,
        destroys: run.mode.destroy,
        resources: changes.changed().cloned().collect(),
        outputs: changes.output_changes.clone(),
        intents: of_machines.chain(hosts_without_machines(run, changes)).collect(),
        turns: Vec::new(),
    })
}

/// `staying` hosts have a machine afterwards, so another that goes takes nothing of theirs along.
fn intents(resource: &Resource, staying: &BTreeSet<String>) -> Vec<Intent> {
    let (old, new, action) = (resource.old_host(), resource.new_host(), resource.action);
    let mut found = Vec::new();
    let mut intend = |host: Option<&str>, kind: IntentKind| {
        let Some(host) = host else { return };
        found.push(Intent {
            host: host.into(),
            address: Some(resource.address.clone()),
            kind,
            old: Vec::from_iter(resource.identity.clone()),
            renews_identity: resource.renews_identity,
        });
    };
    let departing = old.filter(|host| !staying.contains(*host));
    match action {
        _ if resource.deposed.is_some() => {}
        Action::Create => intend(new, IntentKind::Create),
        Action::Replace if old == new => intend(new, IntentKind::Replace),
        Action::Replace => {
            intend(departing, IntentKind::Delete);
            intend(new, IntentKind::Create);
        }
        Action::Delete | Action::Forget => intend(departing, IntentKind::Delete),
        _ => {
            if let Some(old) = old.filter(|_| old != new && !resource.imports) {
                intend(new, IntentKind::RenameFrom(old.into()));
            }
            if resource.imports {
                intend(new, IntentKind::Import);
            }
            // A guest that is taken over as it runs has no reason to be away.
            if action == Action::Update
                && (!resource.imports || resource.effects.goes_down || resource.effects.renews_keys)
            {
                intend(new, if resource.effects.renews_keys { IntentKind::RenewKeys } else { IntentKind::Update });
            }
        }
    }
    found
}

/// New hosts whose machines are of a kind that baobab doesn't know. If anything is created, they are taken for new.
fn hosts_without_machines(run: &StackRun<'_>, changes: &Changes) -> Vec<Intent> {
    if !changes.changed().any(|resource| resource.action == Action::Create) {
        return Vec::new();
    }
    let hosts = |outputs: &Outputs| {
        run.outline(outputs).into_iter().flat_map(|reading| reading.hosts).map(|(name, _)| name.to_string())
    };
    let mut accounted: BTreeSet<String> = run.state().iter().flat_map(|state| hosts(&state.outputs)).collect();
    for resource in &changes.resources {
        accounted.extend(resource.new_host().map(String::from));
        if resource.imports {
            accounted.extend(machine::keys_in(&resource.address));
        }
    }
    let new = hosts(&changes.outputs).filter(|host| !accounted.contains(host));
    new.map(|host| Intent { host, address: None, kind: IntentKind::Create, old: Vec::new(), renews_identity: false })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::Effects;
    use crate::plan::tests::change;

    #[test]
    fn an_intent_is_about_the_host_whose_machine_it_is() {
        let deposed = Resource { deposed: Some("1".into()), ..change(Action::Delete, "db", "") };
        let imported = Resource { imports: true, ..change(Action::Update, "key", "db") };
        let table = [
            (change(Action::Replace, "db", "db"), "Replace db"),
            (change(Action::Replace, "old", "new"), "Delete old, Create new"),
            (change(Action::Replace, "db", "cache"), "Create cache"),
            (change(Action::Delete, "old", ""), "Delete old"),
            (change(Action::Delete, "db", ""), ""),
            (change(Action::Move, "old", "new"), r#"RenameFrom("old") new"#),
            (deposed, ""),
            (imported.clone(), "Import db"),
            (
                Resource { effects: Effects { goes_down: true, ..Effects::default() }, ..imported },
                "Import db, Update db",
            ),
        ];
        for (resource, expected) in table {
            let found = intents(&resource, &["db".into()].into());
            let found: Vec<String> = found.iter().map(|intent| format!("{:?} {}", intent.kind, intent.host)).collect();
            assert_eq!(found.join(", "), expected);
        }
    }
}
