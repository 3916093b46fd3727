//! The decisions as tables, on made-up evidence.

mod backups;
mod consent;
mod losses;
mod ownership;

use std::collections::BTreeSet;

use super::*;
use crate::event::Action;
use crate::machine::Machine;
use crate::store::owners::Owner;

/// A change of one machine at `vm`. An empty name is no machine on that side.
pub fn change(action: Action, old: &str, new: &str) -> Resource {
    let side = |host: &str| (!host.is_empty()).then(|| Machine { host: Some(host.into()), ..Machine::default() });
    Resource {
        address: "vm".into(),
        deposed: None,
        action,
        imports: false,
        moved_from: None,
        old: side(old),
        new: side(new),
        identity: side(old).map(|_| format!("id-{old}")),
        renews_identity: true,
        has_fixed_mac: false,
        is_helper: false,
        tainted: false,
        by_request: false,
        vanished: false,
        details: Vec::new(),
        attributes: BTreeSet::new(),
        effects: Default::default(),
    }
}

fn at(address: &str, resource: Resource) -> Resource {
    Resource { address: address.into(), ..resource }
}

fn apply(stack: &str, resources: Vec<Resource>) -> Step {
    Step::Apply(Apply { stack: stack.into(), resources, ..Apply::default() })
}

/// From `env/stack`.
fn owner(name: &str) -> Owner {
    let (env, stack) = name.split_once('/').unwrap_or((name, "main"));
    Owner { env: env.into(), stack: stack.into() }
}

/// The environment dev, whose states hold what these steps change.
fn evidence_for(steps: &[Step]) -> Evidence {
    let mut evidence = Evidence { env: "dev".into(), ..Evidence::default() };
    for Apply { stack, resources, .. } in step::applies(steps) {
        let seen = Some(Seen { empty: true, ..Seen::default() });
        evidence.stacks.push(StackFacts { owner: owner(&format!("dev/{stack}")), seen, ..StackFacts::default() });
        for resource in
            resources.iter().filter(|resource| resource.deposed.is_none() && resource.action != Action::Create)
        {
            let host = resource.old_host().map(String::from);
            evidence.things.push(Thing { stack: stack.clone(), address: resource.address.clone(), host });
        }
    }
    evidence
}

fn plan_of(purpose: Purpose, steps: Vec<Step>) -> Plan {
    Plan::new(purpose, evidence_for(&steps), steps).showing(event::Plan::default())
}
