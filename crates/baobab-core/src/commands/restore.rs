//! `restore`: a host from a backup, with its state, key, inventory and DNS.
//!
//! No playbook runs on it, since that may be what broke it. A DNS server is the exception: its zones are old.

use std::collections::BTreeSet;

use super::carry_out;
use crate::configure::{self, Circumstances, Configure};
use crate::desired::Desired;
use crate::error::{Result, problem};
use crate::execute::{self, Run};
use crate::names;
use crate::plan::Purpose;
use crate::plan::consent::Given;
use crate::planner::restore::{self, Target};
use crate::planner::{self, Opening};
use crate::request::{Options, Scope};
use crate::session::Session;

pub async fn restore(session: &Session<'_>, host: &str, options: &Options) -> Result<()> {
    let (env, purpose) = (&session.env.name, Purpose::Restore(BTreeSet::new()));
    session.platform().await?;
    let mut run = planner::open(session, &purpose, Opening::Apply, &Scope::default(), Given::of(options)).await?;
    let ended = steps(&mut run, host, options.from.as_deref()).await;
    let undo = session.journal().restores.get(host).and_then(|record| record.undo.clone());
    if ended.is_ok() {
        session.record(|journal| journal.restores.remove(host))?;
        session.reporter.next(format!("baobab up {env} --changed"));
    } else if run.has_begun {
        let from = options.from.as_ref().map(|id| format!(" --from {}", names::word(id)));
        session.reporter.next(format!("baobab restore {env} {host}{}", from.unwrap_or_default()));
    }
    if let Some(undo) = undo.filter(|_| run.has_begun) {
        let command = format!("baobab restore {env} {host} --from {}", names::word(&undo));
        session.reporter.note(
            problem(format!("what {host} held before is in the backup {undo}"))
                .hint(format!("`{command}` brings that back")),
        );
    }
    // The restore itself is whole by now, so a failed check is no reason to run it again.
    configure::await_health(session, &ended?, &[host.to_string()].into(), &BTreeSet::new()).await
}

async fn steps(run: &mut Run<'_>, host: &str, from: Option<&str>) -> Result<Desired> {
    let session = run.session;
    execute::await_cut_restore(session, host).await?;
    let mut target = Target::find(&mut run.stacks, host).await?;
    let (plan, chosen) = restore::writing(run, &mut target, from).await?;
    carry_out(run, plan).await?;
    // An import takes it for a machine that has been running all along.
    session.record_voiding(|journal| journal.machine_restored(host, chosen.lacks_system))?;
    run.given.carry_on();
    let plan = restore::settling(run, &mut target, &chosen).await?;
    carry_out(run, plan).await?;

    target.list(&mut run.stacks)?;
    let mut desired = planner::desired(run, &Scope::default()).await?;
    let was_absent = session.journal().restores.get(host).is_some_and(|record| record.was_absent);
    let zones_differ = was_absent || !desired.zones_are_current();
    desired.write(session).await?;
    configure::await_hosts(session, &desired, &[host.to_string()].into()).await?;
    let mut due = servers(session, &desired).await?;
    due.retain(|server| zones_differ || server == host);
    due.extend(session.journal().needs_bootstrap(host).then(|| host.to_string()));
    if !due.is_empty() {
        let given = Circumstances { only: Some(due), is_strict: true, ..Circumstances::default() };
        super::up::configure(Configure::new(session, &desired, &Scope::default(), &given)?).await?;
    }
    Ok(desired)
}

/// The DNS servers, but for those that are out themselves. Each of those may be the next to be restored.
async fn servers(session: &Session<'_>, desired: &Desired) -> Result<BTreeSet<String>> {
    let platform = session.platform().await?;
    let (guests, down) = (platform.guests().await?, platform.outage().await?.down);
    let is_there = |name: &String| {
        let host = desired.hosts.fleet.get(name.as_str());
        host.is_none_or(|host| platform.guests_of(name, host, &guests).iter().any(|guest| !down.contains(&guest.node)))
    };
    let (there, out): (BTreeSet<String>, _) =
        desired.zones.servers.iter().map(|server| server.name.clone()).partition(is_there);
    if !out.is_empty() {
        session
            .reporter
            .note(problem(format!("these DNS servers are out, and get no zones now: {}", names::list(out))));
    }
    Ok(there)
}
