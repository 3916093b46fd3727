//! Which environment has a guest. Two states that hold one guest could each delete it.

use std::collections::BTreeMap;

use crate::config::Environment;
use crate::error::problem;
use crate::event::Problem;
use crate::platform;
use crate::session::Session;
use crate::stacks::Stacks;
use crate::terraform::GuestMap;

/// A guest's environment, and its name there.
pub struct Holder {
    pub env: String,
    pub host: String,
}

/// By id. The entries count beside the inventory, which has none that is only written or that lacks an address.
pub fn held_by(session: &Session<'_>, env: &Environment) -> BTreeMap<String, Holder> {
    let holder = |host: &str| Holder { env: env.name.to_string(), host: host.into() };
    let mut held = BTreeMap::new();
    if let Some(written) = session.written_for(env) {
        let machines = written.fleet.iter().filter(|(_, host)| host.is_own_guest());
        held.extend(machines.filter_map(|(name, host)| Some((host.vm_id()?, holder(name)))));
    }
    for map in env.stacks.iter().filter_map(|stack| GuestMap::of(env, stack)) {
        held.extend(map.entries.iter().filter_map(|(name, id)| Some((id.as_ref()?.to_string(), holder(name)))));
    }
    held
}

pub fn held_by_others(session: &Session<'_>) -> BTreeMap<String, Holder> {
    let others = session.others().readable.iter().filter(|other| platform::share_cluster([&session.env, other]));
    others.flat_map(|other| held_by(session, other)).collect()
}

/// The guests that a plan imports, and that another environment has.
pub fn taken(stacks: &Stacks<'_>) -> Vec<Problem> {
    let imports = stacks.changes().flat_map(|(_, changes)| &changes.resources).filter(|resource| resource.imports);
    let imports: Vec<_> =
        imports.filter_map(|resource| Some((resource, resource.machine()?.vm_id.as_ref()?))).collect();
    if imports.is_empty() {
        return Vec::new();
    }
    let held = held_by_others(stacks.session);
    let mut problems = Vec::new();
    for (resource, id) in imports {
        if let Some(Holder { env, host }) = held.get(id) {
            let taken = problem(format!("the guest {id} would be imported, and is {host} in {env} already"));
            let hint = "remove its entry and import block from one of the two; docs/moving-in.md shows how to move it";
            problems.push(taken.at(&resource.address).hint(hint));
        }
    }
    problems
}
