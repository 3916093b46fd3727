//! Which hosts a plan takes down, in what order, and what that leaves unserved.

use std::collections::BTreeSet;

use crate::configure::{health, rolling};
use crate::desired::{Asking, Desired};
use crate::error::Result;
use crate::event::Action;
use crate::plan::outages::{self, Downtime, Outage};
use crate::plan::{Apply, Resource};
use crate::session::Session;

/// For hosts that go one at a time, in this order.
pub async fn of_turns(session: &Session<'_>, hosts: &[String]) -> Result<Vec<Outage>> {
    if !session.env.has_checks() {
        return Ok(Vec::new());
    }
    let written = Desired::as_written(session, Asking::default()).await?;
    let groups = rolling::standing(session, &written, &hosts.iter().cloned().collect()).await?;
    let downtime = Downtime { in_turn: hosts.to_vec(), ..Downtime::default() };
    Ok(groups.iter().filter_map(|group| group.outage(&downtime)).collect())
}

/// What `up` knows besides its applies.
pub struct Setting<'a> {
    pub planned: &'a Desired,
    pub started: &'a BTreeSet<String>,
    /// Hosts whose machines are gone already.
    pub missing: BTreeSet<String>,
    /// The plan is a saved one, so nothing in it can be planned again.
    pub is_whole: bool,
}

/// Gives a turn to each host that restarts while another of its group can serve.
pub async fn of_applies(session: &Session<'_>, applies: &mut [Apply], setting: Setting<'_>) -> Result<Vec<Outage>> {
    let env = &session.env;
    let goes_down = |resource: &&Resource| {
        (resource.goes() || resource.effects.goes_down) && resource.deposed.is_none() && !resource.vanished
    };
    let down = applies.iter().flat_map(|apply| &apply.resources).filter(goes_down).filter_map(Resource::old_host);
    let down: BTreeSet<String> = down.map(String::from).filter(|host| !setting.missing.contains(host)).collect();
    if down.is_empty() || !env.has_checks() {
        return Ok(Vec::new());
    }
    let written = Desired::as_written(session, Asking::default()).await?;
    let groups = rolling::standing(session, &written, &down).await?;
    let staying = health::subjects(env, setting.planned);
    let mut downtime = Downtime { started: setting.started.clone(), leaving: &down - &staying, ..Downtime::default() };
    for apply in applies.iter_mut().filter(|_| !setting.is_whole) {
        let restarts = apply.resources.iter().filter(goes_down).filter(|resource| resource.action == Action::Update);
        let hosts =
            restarts.filter_map(|resource| resource.old_host().filter(|host| resource.new_host() == Some(host)));
        let has_cover = |host: &&str| groups.iter().any(|group| group.members.contains(*host) && group.can_roll());
        let hosts = hosts.filter(|host| staying.contains(*host)).filter(has_cover);
        apply.turns = outages::order(hosts.map(String::from), &groups);
        downtime.in_turn.extend(apply.turns.clone());
    }
    downtime.at_once = down.into_iter().filter(|host| !downtime.in_turn.contains(host)).collect();
    Ok(groups.iter().filter_map(|group| group.outage(&downtime)).collect())
}
