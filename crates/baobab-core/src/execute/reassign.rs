//! A change of who owns which state.

use crate::error::Result;
use crate::files;
use crate::plan::{Permit, Reassign};
use crate::session::Session;
use crate::store::journal::Journal;
use crate::store::owners::{self, Claim};
use crate::{stacks, store};

pub fn run(session: &Session<'_>, permit: &Permit<'_, Reassign>) -> Result<()> {
    let (env, lab) = (&session.env, &session.env.lab);
    let former = permit.remove.iter().map(|claim| claim.owner.env.as_str());
    if let Some(renamed) = former.filter(|_| permit.is_claim).find(|name| !lab.names().contains(*name)) {
        inherit(session, renamed)?;
    }
    let is_removed =
        |claim: &Claim| permit.remove.iter().any(|old| old.owner == claim.owner && old.lineage == claim.lineage);
    let edit = |claims: &mut Vec<Claim>| {
        claims.retain(|claim| !is_removed(claim));
        claims.extend(permit.add.iter().cloned());
    };
    // What is taken out must go from the committed copy too, whichever environment had it there.
    match owners::committed(&env.lab)?.iter().any(is_removed) {
        true => owners::change(lab, true, edit).map(drop)?,
        false => stacks::claims::publish(session, edit)?,
    }
    session.reporter.changed(permit.done.clone());
    Ok(())
}

/// What a renamed environment's hosts are owed, and their pinned keys, go with its states.
fn inherit(session: &Session<'_>, renamed: &str) -> Result<()> {
    let (env, lab) = (&session.env, &session.env.lab);
    let pins = |name: &str| store::env_dir(lab, name).join("known_hosts");
    for pin in files::entries(&pins(renamed)) {
        let target = pins(&env.name).join(files::name_of(&pin));
        if !target.exists() {
            fs_err::copy(&pin, target)?;
        }
    }
    let Some(old) = store::load::<Journal>(&store::journal_file(lab, renamed))? else { return Ok(()) };
    session.record(|journal| journal.inherit(old))?;
    files::remove(&store::journal_file(lab, renamed))
}
