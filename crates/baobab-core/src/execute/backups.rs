//! Taking and deleting backups.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};

use crate::error::{Error, Kind, Result, problem};
use crate::event::State;
use crate::names::{self, count};
use crate::plan::Permit;
use crate::plan::backups::{DeleteBackups, TakeBackups};
use crate::session::Session;
use crate::store::journal::{Restoring, Stage};

const LANES_AT_ONCE: usize = 8;

/// Side by side where the platform allows. One that fails stops none of the others.
pub async fn take(session: &Session<'_>, permit: &Permit<'_, TakeBackups>) -> Result<()> {
    let (reporter, platform) = (session.reporter, session.platform().await?);
    let (step, backups, mut lanes) = (reporter.step("backup")?, platform.backups(), BTreeMap::<_, Vec<_>>::new());
    permit.guests.iter().for_each(|(name, (guest, _))| lanes.entry(backups.lane(guest)).or_default().push(name));
    let one = async |name: &String| {
        reporter.interrupt.check()?;
        step.host(name, State::Working, format!("to {}", permit.storage));
        let taken = backups.take(permit, name, &|progress| step.host(name, State::Working, progress)).await;
        let backup = taken.inspect_err(|error| step.host(name, State::Failed, error.to_string()))?;
        step.host(name, State::Done, format!("{}, {}", backup.id, names::size(backup.bytes)));
        reporter.changed(format!("backed up {name} as {}", backup.id));
        session.record(|journal| {
            // Once a restore has begun to write, a backup no longer holds what was there before.
            let is_untouched = |restore: &&mut Restoring| restore.stage == Stage::Chosen;
            if let Some(restore) = journal.restores.get_mut(name).filter(is_untouched) {
                restore.undo = Some(backup.id.clone());
            }
        })
    };
    let lane = async |names: Vec<&String>| {
        let mut failures = Vec::new();
        for name in names {
            failures.extend(one(name).await.err().map(|error| (name.clone(), error)));
        }
        failures
    };
    let mut failures = stream::iter(lanes.into_values().map(lane)).buffer_unordered(LANES_AT_ONCE).concat().await;
    step.finish(failures.is_empty(), count(permit.guests.len() - failures.len(), "host"));
    if failures.is_empty() {
        return Ok(());
    }
    reporter.interrupt.check()?;
    failures.sort_by(|(one, _), (other, _)| one.cmp(other));
    let mut failed =
        problem(format!("there is no new backup of {}", names::list(failures.iter().map(|(name, _)| name))));
    if permit.guests.values().any(|(_, mark)| mark.before.is_some()) {
        failed =
            failed.at("so nothing was lost").hint("mend that, and run this again; --skip-backup goes on without one");
    }
    let causes = failures
        .into_iter()
        .flat_map(|(name, error)| error.problems.into_iter().map(move |problem| problem.at(format!("for {name}"))));
    Err(Error { kind: Kind::Failed, problems: causes.chain([failed]).collect() })
}

pub async fn delete(session: &Session<'_>, permit: &Permit<'_, DeleteBackups>) -> Result<()> {
    let (step, platform) = (session.reporter.step("delete")?, session.platform().await?);
    for (index, backup) in permit.backups.iter().enumerate() {
        session.reporter.interrupt.check()?;
        platform.backups().delete(permit, index).await?;
        session.reporter.changed(format!("deleted the backup {}", backup.id));
    }
    step.done(count(permit.backups.len(), "backup"));
    Ok(())
}
