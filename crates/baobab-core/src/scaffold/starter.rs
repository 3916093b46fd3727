//! The lab that `init` writes in an empty folder: this repository's own.

use std::io::Write;
use std::path::Path;

use super::command_in;
use super::releases::{self, File};
use super::upgrade::Record;
use crate::config::Lab;
use crate::error::{Result, problem};
use crate::reporter::Reporter;
use crate::{files, names};

/// Whether `dir` holds nothing but what a forge puts in a new repository, or what an `init` that was cut left.
pub fn fits(dir: &Path) -> bool {
    let shipped = releases::shipped();
    let found = ignore::WalkBuilder::new(dir).standard_filters(false).hidden(true).build().flatten();
    found.filter(|entry| !entry.path().is_dir()).all(|entry| {
        let relative = files::relative(entry.path(), dir);
        let is_ours = |file: &File| std::fs::read_to_string(entry.path()).is_ok_and(|text| text == file.text);
        matches!(relative.to_uppercase().split('.').next(), Some("README" | "LICENSE" | "LICENCE"))
            || relative == Record::FILE
            || shipped.get(&relative).is_some_and(is_ours)
    })
}

pub fn write(dir: &Path, reporter: &Reporter<'_>) -> Result<()> {
    let shipped = releases::shipped();
    Record::of_new_lab(&shipped).save(dir)?;
    let mut wanted = Vec::from_iter(shipped);
    // The settings come last: they are what says that the lab is whole.
    wanted.sort_by_key(|(name, _)| name == "baobab.yml");
    let mut written = 1;
    for (name, file) in wanted {
        let path = dir.join(&name);
        if name == ".gitignore" {
            written += usize::from(ignore_private_files(&path, &file.text, reporter)?);
        } else if !path.exists() {
            files::write_with_mode(&path, file.text.as_bytes(), if file.executable { 0o777 } else { 0o666 })?;
            written += 1;
        }
    }
    reporter.changed(format!("wrote a lab of {} in {}", names::count(written, "file"), dir.display()));

    let lab = Lab { root: dir.into() };
    let needed = ["terraform or tofu", "ansible-playbook", "ssh", "podman", "runc", "mmdebstrap"];
    let missing: Vec<_> = needed.iter().filter(|any| any.split(" or ").all(|name| lab.tool(name).is_none())).collect();
    if missing.is_empty() {
        reporter.next(command_in(dir, "baobab up sandbox --yes"));
    } else {
        let lacking = problem(format!("the sandbox needs programs that are not installed: {}", names::list(missing)));
        reporter.warn(lacking.hint("on Debian and Ubuntu, the lab's scripts/setup installs them"));
        reporter.next(command_in(dir, "scripts/setup && baobab up sandbox --yes"));
    }
    Ok(())
}

/// State and keys must stay out of git, so a `.gitignore` that stands gets the lab's lines too.
/// Says whether the file is new.
fn ignore_private_files(path: &Path, ours: &str, reporter: &Reporter<'_>) -> Result<bool> {
    let Some(theirs) = files::read_text(path)? else { return files::write(path, ours).map(|()| true) };
    if !theirs.contains(ours) {
        write!(fs_err::OpenOptions::new().append(true).open(path)?, "\n{ours}")?;
        reporter.changed("added state, keys and real variables to .gitignore");
    }
    Ok(false)
}
