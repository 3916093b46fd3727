//! The lab that `init` writes in an empty folder: this repository's own, as `build.rs` embedded it.

use std::io::Write;
use std::path::Path;

use super::command_in;
use crate::config::Lab;
use crate::error::{Result, problem};
use crate::reporter::Reporter;
use crate::{files, names};

struct File {
    path: &'static str,
    executable: bool,
    bytes: &'static [u8],
}

const FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/lab.rs"));
const README: File = File { path: "README.md", executable: false, bytes: include_bytes!("starter.md") };
/// The rest of `.gitignore`, from this line on, is of no use to a lab.
const DEVELOPMENT: &str = "\n# Building and testing baobab";

/// Whether `dir` holds nothing but what a forge puts in a new repository, or what an `init` that was cut left.
pub fn fits(dir: &Path) -> bool {
    let found = ignore::WalkBuilder::new(dir).standard_filters(false).hidden(true).build().flatten();
    found.filter(|entry| !entry.path().is_dir()).all(|entry| {
        let relative = files::relative(entry.path(), dir);
        let is_ours =
            |file: &File| file.path == relative && std::fs::read(entry.path()).is_ok_and(|bytes| bytes == file.bytes);
        matches!(relative.to_uppercase().split('.').next(), Some("README" | "LICENSE" | "LICENCE"))
            || FILES.iter().any(is_ours)
    })
}

pub fn write(dir: &Path, reporter: &Reporter<'_>) -> Result<()> {
    let mut wanted: Vec<&File> = FILES.iter().chain([&README]).collect();
    // The settings come last: they are what says that the lab is whole.
    wanted.sort_by_key(|file| file.path == "baobab.yml");
    let mut written = 0;
    for file in wanted {
        let path = dir.join(file.path);
        if file.path == ".gitignore" {
            written += usize::from(ignore_private_files(&path, &String::from_utf8_lossy(file.bytes), reporter)?);
        } else if !path.exists() {
            files::write_with_mode(&path, file.bytes, if file.executable { 0o777 } else { 0o666 })?;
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
fn ignore_private_files(path: &Path, repository: &str, reporter: &Reporter<'_>) -> Result<bool> {
    let ours = repository.split(DEVELOPMENT).next().unwrap_or(repository);
    let Some(theirs) = files::read_text(path)? else { return files::write(path, ours).map(|()| true) };
    if !theirs.contains(ours) {
        write!(fs_err::OpenOptions::new().append(true).open(path)?, "\n{ours}")?;
        reporter.changed("added state, keys and real variables to .gitignore");
    }
    Ok(false)
}
