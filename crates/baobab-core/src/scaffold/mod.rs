//! Starting a lab, adopting an existing repository, adding an environment, and upgrading the lab's files.
//! Only an upgrade overwrites anything.

mod copy;
mod private;
mod propose;
mod releases;
mod review;
mod starter;
pub mod upgrade;

use std::path::Path;

pub use copy::new_environment;

use crate::error::{Result, problem};
use crate::reporter::Reporter;

/// The files that `init` writes in this folder, by their paths within it.
pub fn shipped_below(folder: &str) -> impl Iterator<Item = (String, String)> {
    releases::shipped().into_iter().filter_map(move |(path, file)| Some((path.strip_prefix(folder)?.into(), file.text)))
}

pub async fn init(dir: &Path, reporter: &Reporter<'_>) -> Result<()> {
    if dir.exists() && !dir.is_dir() {
        return Err(problem(format!("{} is not a folder", dir.display())).hint("name a folder, or a new one").into());
    }
    if dir.join("baobab.yml").exists() {
        reporter.note(problem(format!("{} has a baobab.yml already, so nothing was written", dir.display())));
        reporter.next(command_in(dir, "baobab validate"));
        return Ok(());
    }
    if starter::fits(dir) {
        return starter::write(dir, reporter);
    }
    // Settings here would hide the lab's own from every command that is run in this folder.
    if let Some(outer) = dir.ancestors().find(|folder| folder.join("baobab.yml").is_file()) {
        let inside = problem(format!("{} is part of the lab in {}", dir.display(), outer.display()));
        return Err(inside.hint("add it to that lab's stacks; nothing was written").into());
    }
    propose::write(dir, reporter).await
}

/// A command to type, after going to `dir` if that is elsewhere.
fn command_in(dir: &Path, command: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let place = dir.strip_prefix(&here).unwrap_or(dir).to_string_lossy();
    match shlex::try_quote(&place) {
        Ok(quoted) if !place.is_empty() => format!("cd {quoted} && {command}"),
        _ => command.into(),
    }
}
