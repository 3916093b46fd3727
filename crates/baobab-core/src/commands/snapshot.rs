//! `snapshot create`, `snapshot list`, `snapshot delete` and `rollback`.

use serde_json::json;

use super::{carry_out, without_stacks};
use crate::error::Result;
use crate::planner::cover;
use crate::planner::snapshots::{self, Targets};
use crate::request::Options;
use crate::session::Session;

pub async fn create(session: &Session<'_>, name: Option<&str>, hosts: &[String], options: &Options) -> Result<()> {
    let mut run = without_stacks(session, options);
    let plan = snapshots::create(&run.stacks, name, hosts).await?;
    carry_out(&mut run, plan).await?;
    run.undo.into_iter().for_each(|rollback| session.reporter.next(rollback));
    Ok(())
}

pub async fn list(session: &Session<'_>, hosts: &[String]) -> Result<()> {
    let (targets, mut rows) = (Targets::find(session, hosts).await?, Vec::new());
    for (host, guest) in &targets.guests {
        let mut snapshots = targets.platform.snapshots(guest).await?;
        snapshots.sort_by_key(|snapshot| snapshot.taken);
        for snapshot in snapshots {
            let by = if snapshot.ours { "baobab" } else { "other" };
            rows.push(json!({ "host": host, "snapshot": snapshot.name, "taken": snapshot.taken, "by": by }));
        }
    }
    session.reporter.table("snapshots", &["host", "snapshot", "taken", "by"], rows);
    Ok(())
}

pub async fn delete(session: &Session<'_>, name: &str, hosts: &[String], options: &Options) -> Result<()> {
    let mut run = without_stacks(session, options);
    let plan = snapshots::delete(&run.stacks, name, hosts).await?;
    carry_out(&mut run, plan).await
}

pub async fn rollback(session: &Session<'_>, name: &str, hosts: &[String], options: &Options) -> Result<()> {
    let mut run = without_stacks(session, options);
    let plan = snapshots::roll_back(&run.stacks, name, hosts).await?;
    let plan = cover::add(session, &run.given, plan).await?;
    carry_out(&mut run, plan).await?;
    session.reporter.next(format!("baobab up {} --changed", session.env.name));
    Ok(())
}
