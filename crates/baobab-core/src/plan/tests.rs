use super::*;
use crate::event::Action;
use crate::machine::Machine;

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
        is_helper: false,
        tainted: false,
        by_request: false,
        vanished: false,
        details: Vec::new(),
        attributes: BTreeSet::new(),
        effects: Default::default(),
    }
}
