//! Carries a plan out. Each file is written whole or not at all, between two writes of the record.

use std::collections::BTreeSet;

use super::fate::Fate;
use super::plan::Plan;
use super::{beside, text};
use crate::config::Lab;
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::process::Runner;
use crate::reporter::Reporter;
use crate::scaffold::releases::File;
use crate::{files, git};

/// The files that would be overwritten or removed, and that git could not bring back.
pub async fn unheld(lab: &Lab, plan: &Plan, reporter: &Reporter<'_>) -> Option<Problem> {
    let changed = plan.changes().filter(|(_, fate)| !matches!(fate, Fate::Added(_))).map(|(path, _)| path.clone());
    let offered = plan.offers().filter(|(path, _)| !plan.is_own_offer(path)).map(|(path, _)| beside(path));
    let standing = changed.chain(offered).filter(|path| plan.lab.files.contains_key(path));
    let mut at_stake: BTreeSet<String> = standing.map(|path| plan.real(&path).into()).collect();
    if at_stake.is_empty() {
        return None;
    }
    let runner = Runner::new(reporter, std::env::temp_dir());
    let Some(committed) = git::committed(&runner, &lab.root).await else {
        let none =
            problem("the upgrade would overwrite files, and git has no commit of this lab to bring them back from");
        return Some(none.hint("commit the lab first: `git init && git add --all && git commit`"));
    };
    at_stake.retain(|path| !committed.contains(path));
    let unheld = problem("the upgrade would overwrite files that git doesn't hold as they stand").with(&at_stake);
    (!at_stake.is_empty()).then(|| unheld.hint("commit them first; one that git ignores takes `git add --force`"))
}

pub fn write(lab: &Lab, plan: &Plan) -> Result<()> {
    let [during, after] = plan.records();
    if plan.changes().next().is_some() {
        during.save(&lab.root)?;
    }
    for (path, fate) in plan.changes() {
        match fate.written() {
            Some(file) => write_file(lab, plan, path, file)?,
            None => remove(lab, path)?,
        }
    }
    for (path, new) in plan.offers() {
        let (model, place) = (plan.lab.files.get(path).map_or("", |own| &own.raw), lab.root.join(beside(path)));
        // It would be written through.
        if place.is_symlink() {
            files::remove(&place)?;
        }
        let mode = if new.executable { 0o777 } else { 0o666 };
        files::write_with_mode(&place, text::saved_like(model, &new.text).as_bytes(), mode)?;
    }
    plan.spent_offers().try_for_each(|path| remove(lab, &beside(path)))?;
    if plan.changes_record() { after.save(&lab.root) } else { Ok(()) }
}

fn write_file(lab: &Lab, plan: &Plan, path: &str, file: &File) -> Result<()> {
    let (model, mode) = plan.lab.files.get(path).map_or(("", 0o666), |own| (&own.raw, own.mode));
    // Whoever may read it may run it.
    let mode = if file.executable { mode | ((mode & 0o444) >> 2) } else { mode & !0o111 };
    files::write_with_mode(&lab.root.join(path), text::saved_like(model, &file.text).as_bytes(), mode)
}

/// With the folders that it leaves empty.
fn remove(lab: &Lab, path: &str) -> Result<()> {
    let path = lab.root.join(path);
    fs_err::remove_file(&path)?;
    for folder in path.ancestors().skip(1).take_while(|folder| *folder != lab.root) {
        if std::fs::remove_dir(folder).is_err() {
            break;
        }
    }
    Ok(())
}
