//! `init` in an existing repository: works out settings from its files, and never guesses in silence.
//!
//! Each setting carries what it rests on. What the files leave open is a gap, which is asked about or left marked.
//! An answer may settle other settings, so after each one all is worked out afresh.

mod ansible;
mod backend;
mod draft;
mod inventories;
mod inventory;
mod layout;
mod module;
mod naming;
mod outputs;
mod playbooks;
mod proposal;
mod questions;
mod remarks;
mod repository;
mod scripts;
mod shape;
mod sources;
mod stacks;
#[cfg(test)]
mod tests;
mod var_files;

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;

pub use module::files_written_by;

use super::command_in;
use crate::config::gaps;
use crate::error::{Result, fail_on, problem};
use crate::reporter::Reporter;
use crate::{files, yaml};
use draft::{Answers, Choice};
use proposal::{File, Proposal, Seen};
use questions::Reply;
use repository::Repository;

pub async fn write(root: &Path, reporter: &Reporter<'_>) -> Result<()> {
    let seen = Seen::in_repository(Repository::read(root));
    if seen.environments.is_empty() {
        let nothing = problem(format!("{} is not empty, and has no Terraform root to adopt", root.display()));
        let nothing = nothing.hint("for a new lab, name a new folder: `baobab init lab`");
        return fail_on([vec![nothing], seen.remarks.unused()].concat());
    }
    let Proposal { files, remarks } = settle(&seen, reporter).await?;
    remarks.say(reporter);
    for file in &files {
        write_file(root, file, reporter)?;
    }
    reporter.next(command_in(root, "baobab validate"));
    let is_whole = files.iter().flat_map(|file| &file.settings).all(|one| matches!(one.choice, Choice::Known(_)));
    let gentlest = seen.environments.iter().min_by_key(|env| env.name.is_production()).filter(|_| is_whole);
    gentlest.into_iter().for_each(|env| reporter.next(format!("baobab plan {}", env.name.text)));
    Ok(())
}

/// Asks about each gap once.
async fn settle(seen: &Seen, reporter: &Reporter<'_>) -> Result<Proposal> {
    let (mut answers, mut asked) = (Answers::new(), BTreeSet::new());
    'afresh: loop {
        let proposal = seen.propose(&answers);
        for setting in proposal.in_order_of_asking() {
            let Choice::Open(gap) = &setting.choice else { continue };
            if !asked.insert(gap.id(&setting.key)) {
                continue;
            }
            match questions::ask(gap, &setting.why, reporter).await? {
                Reply::Answer(answer) => {
                    answers.insert(gap.id(&setting.key), answer);
                    continue 'afresh;
                }
                Reply::Later => {}
                Reply::Nobody => break,
            }
        }
        return Ok(proposal);
    }
}

fn write_file(root: &Path, file: &File, reporter: &Reporter<'_>) -> Result<()> {
    let (path, body) = (root.join(&file.path), draft::render(&file.settings));
    if path.symlink_metadata().is_ok() {
        if !body.is_empty() {
            let kept = problem(format!("{} exists, and was left as it is; it would have held", file.path));
            reporter.warn(kept.with(body.lines()));
        }
        return Ok(());
    }
    let text = format!("---\n# {}\n{body}", file.heading.replace(char::is_control, " "));
    files::write(&path, &text)?;
    reporter.changed(format!("wrote {}", file.path));
    for setting in &file.settings {
        let Choice::Open(gap) = &setting.choice else { continue };
        let place = format!("{}:{}", file.path, yaml::line_of(&text, &setting.key).unwrap_or(1));
        let marked =
            json!({ gaps::MARK: format!("{} ({})", gap.question, setting.why), gaps::CANDIDATES: gap.candidates });
        reporter.warn(gaps::describe(&setting.key, &marked, place));
    }
    Ok(())
}
