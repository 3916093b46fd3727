//! `backup create`, `backup list` and `backup delete`.

use serde_json::{Value, json};

use super::{carry_out, without_stacks};
use crate::error::{Result, fail_on};
use crate::machine::backup::Backup;
use crate::names;
use crate::planner::backups::{self, Holdings};
use crate::request::Options;
use crate::session::Session;

const COLUMNS: [&str; 6] = ["host", "id", "age", "size", "by", "taken"];

fn row(host: &str, backup: &Backup) -> Value {
    let by = match backup.mark().map(|mark| mark.before) {
        Some(Some(verb)) => format!("baobab, before {verb}"),
        Some(None) => "baobab".into(),
        None => "other".into(),
    };
    json!({
        "host": host,
        "id": backup.id,
        "age": names::age(backup.taken),
        "size": if backup.is_damaged { "DAMAGED".into() } else { names::size(backup.bytes) },
        "by": by,
        "taken": backup.taken.strftime("%FT%TZ").to_string(),
        "bytes": backup.bytes,
        "damaged": backup.is_damaged,
    })
}

pub async fn create(session: &Session<'_>, hosts: &[String], options: &Options) -> Result<()> {
    let mut run = without_stacks(session, options);
    let plan = backups::create(&run.stacks, hosts).await?;
    carry_out(&mut run, plan).await
}

/// An empty list would say that there are none, which a token that can't see them doesn't know.
pub async fn list(session: &Session<'_>, hosts: &[String]) -> Result<()> {
    let (platform, mut rows) = (session.platform().await?, Vec::new());
    let Holdings { shelf, hosts } = Holdings::read(session, &platform, hosts).await?;
    for (host, (holder, _)) in &hosts {
        rows.extend(platform.backups().all_of(&shelf, holder).await?.into_iter().rev().map(|backup| row(host, backup)));
    }
    if rows.is_empty() {
        fail_on(shelf.gaps.clone())?;
    }
    shelf.gaps.into_iter().for_each(|gap| session.reporter.warn(gap));
    session.reporter.table("backups", &COLUMNS, rows);
    Ok(())
}

pub async fn delete(session: &Session<'_>, ids: &[String], hosts: &[String], options: &Options) -> Result<()> {
    let mut run = without_stacks(session, options);
    let (plan, going) = backups::delete(&run.stacks, ids, hosts).await?;
    session.reporter.table("backups", &COLUMNS, going.iter().map(|(host, backup)| row(host, backup)).collect());
    carry_out(&mut run, plan).await
}
