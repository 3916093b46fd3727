//! Asks the platform how an environment's backups stand, for `status`, `doctor` and `drift`.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};

use super::backups::Holdings;
use crate::config::{Environment, PlatformKind};
use crate::error::{Error, Result, gather, problem};
use crate::event::{Problem, Verdict};
use crate::machine::backup_report::{self, Ages, Job, Reader, Report, Standing};
use crate::names;
use crate::plan::Guest;
use crate::platform::Platform;
use crate::session::Session;

const AT_ONCE: usize = 8;

pub fn has_settings(env: &Environment) -> bool {
    env.backup.storage.is_some() || env.backup.max_age.is_some()
}

/// Of the environment's hosts, and not of those that have left it.
pub async fn ages(platform: &Platform<'_>, Holdings { shelf, hosts }: &Holdings) -> Result<Ages> {
    let present = hosts.iter().filter(|(_, (holder, _))| holder.guest.is_some());
    let asked = present.map(async |(host, (holder, _))| {
        let newest = platform.backups().newest(shelf, holder, |_| true).await?;
        Ok((host.clone(), newest.map(|backup| backup.taken)))
    });
    let newest = gather(stream::iter(asked).buffered(AT_ONCE).collect::<Vec<_>>().await)?;
    Ok(Ages { newest: newest.into_iter().collect(), gaps: shelf.gaps.clone() })
}

pub async fn findings(session: &Session<'_>, reader: Reader) -> Result<Vec<(Verdict, Problem)>> {
    let env = &session.env;
    // Only Proxmox has backups that baobab was not told of.
    if env.platform.kind != PlatformKind::Proxmox && !has_settings(env) {
        let unasked = problem("backups are not checked, since the settings have no backup key");
        return Ok(Vec::from_iter((env.platform.kind != PlatformKind::None).then_some((Verdict::Skipped, unasked))));
    }
    let report = report(session, reader).await.or_else(|error| untold("backups were not checked", error))?;
    Ok(report.into_iter().map(|(standing, problem)| (reader.verdict(standing), problem)).collect())
}

fn untold(what: &str, error: Error) -> Result<Report> {
    let cause = error.unless_interrupted()?.problems.remove(0);
    Ok(vec![(Standing::Untold, Problem { message: format!("{what}: {}", cause.message), ..cause })])
}

async fn report(session: &Session<'_>, reader: Reader) -> Result<Report> {
    let (env, platform) = (&session.env, session.platform().await?);
    let holdings = Holdings::read(session, &platform, &[]).await?;
    let ages = ages(&platform, &holdings).await?;
    let down = platform.outage().await?.down;
    let mut report = Report::new();
    // There a guest is found by its name, which a dead node's guests don't show.
    if !env.generate && !down.is_empty() {
        report.push((Standing::Untold, problem(format!("any hosts on {} were not checked", names::list(&down)))));
    }
    if ages.newest.is_empty() {
        return Ok(report);
    }
    let remedy = match env.backup.storage {
        Some(_) => format!("`baobab backup create {}` takes one now", env.name),
        None => format!("set backup.storage, and `baobab backup create {}` takes one", env.name),
    };
    report.extend(ages.judge(env.backup.max_age, jiff::Timestamp::now(), &remedy));

    let guests: BTreeMap<&String, &Guest> =
        holdings.hosts.iter().filter_map(|(host, (_, guest))| Some((host, guest.as_ref()?))).collect();
    let ids = holdings.hosts.iter().filter_map(|(host, (holder, _))| Some((host.clone(), holder.guest.clone()?)));
    let ids = ids.collect();
    match jobs(&platform, &ids).await {
        Ok(Some(jobs)) => report.extend(backup_report::of_jobs(&ids, &jobs)),
        Ok(None) => {}
        Err(error) => report.extend(untold("jobs were not checked", error)?),
    }
    if reader == Reader::Doctor {
        report.extend(disks(&platform, guests, &down).await?);
    }
    Ok(report)
}

/// A job's list leaves out each guest that the token may not see.
async fn jobs(platform: &Platform<'_>, ids: &BTreeMap<String, String>) -> Result<Option<Vec<Job>>> {
    let Some(jobs) = platform.jobs().await? else { return Ok(None) };
    let unlisted = ids.values().filter(|id| jobs.iter().all(|job| !job.guests.contains(*id)));
    match platform.hidden(&unlisted.cloned().collect()).await? {
        Some(why) => {
            Err(Problem { message: format!("the token can't see every guest: {}", why.message), ..why }.into())
        }
        None => Ok(Some(jobs)),
    }
}

async fn disks(platform: &Platform<'_>, guests: BTreeMap<&String, &Guest>, down: &BTreeSet<String>) -> Result<Report> {
    let asked = guests.into_iter().map(async |(host, guest)| {
        // A call to a dead node takes seconds to fail.
        if down.contains(&guest.node) {
            return Ok((host.clone(), Err(problem(format!("the node {} is down", guest.node)))));
        }
        match platform.backups().left_out(guest).await {
            Ok(slots) => Ok((host.clone(), Ok(slots))),
            Err(error) => Ok((host.clone(), Err(error.unless_interrupted()?.problems.remove(0)))),
        }
    });
    let left_out = gather(stream::iter(asked).buffered(AT_ONCE).collect::<Vec<_>>().await)?;
    Ok(backup_report::of_disks(&left_out.into_iter().collect()))
}
