//! Applies in which hosts that stand in for each other restart: each by a plan of its own, and then the rest.

use super::Run;
use crate::configure::health;
use crate::configure::rolling::Rolling;
use crate::desired::Desired;
use crate::error::Result;
use crate::plan::{Apply, Permit};
use crate::stacks::apply::{self, Turn};

/// One stack at a time, since a group may span several. `planned` is the lab as the applies leave it.
pub async fn in_turns(run: &mut Run<'_>, permits: Vec<Permit<'_, Apply>>, planned: Option<&Desired>) -> Result<()> {
    let allows_outage = run.given.allows_outage();
    let mut rolling = Rolling::new(run.session, allows_outage).towards(planned);
    for permit in permits {
        let stacks = &run.stacks;
        let work = async |host: &str| {
            let groups = planned.map(|planned| health::groups(&stacks.session.env, planned)).unwrap_or_default();
            let own = groups.values().filter(|group| !allows_outage && group.members.contains(host));
            let spared = own.flat_map(|group| &group.members).filter(|other| **other != host);
            apply::turn(stacks, &permit, Turn { host, spared: &Vec::from_iter(spared.map(ToString::to_string)) }).await
        };
        rolling.roll(&permit.turns, work, |_| Ok(())).await?;
        apply::all(&mut run.stacks, vec![permit]).await?;
    }
    Ok(())
}
