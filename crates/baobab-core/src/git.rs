//! What git knows of the lab. A lab need not be a repository, so every answer is optional.

use std::collections::BTreeSet;
use std::path::Path;

use crate::process::{Cmd, Runner};

async fn git(runner: &Runner<'_>, root: &Path, args: &[&str]) -> Option<String> {
    let captured =
        runner.capture(&Cmd::new("git").arg("--no-optional-locks").args(args).dir(root).outside()).await.ok()?;
    captured.success().then_some(captured.stdout)
}

/// The commit, with `+` after it when tracked files have changed.
pub async fn commit(runner: &Runner<'_>, root: &Path) -> Option<String> {
    let described = git(runner, root, &["describe", "--always", "--abbrev=10", "--exclude=*", "--dirty=+"]).await?;
    Some(described.trim().into())
}

/// The files, relative to `root`, that are committed as they stand.
pub async fn committed(runner: &Runner<'_>, root: &Path) -> Option<BTreeSet<String>> {
    let tracked = git(runner, root, &["ls-files", "-v", "-z"]).await?;
    let changed = git(runner, root, &["diff", "HEAD", "--relative", "--no-renames", "--name-only", "-z"]).await?;
    let changed: BTreeSet<&str> = changed.split('\0').collect();
    // Any other letter marks a file whose changes git has been told to overlook.
    let watched = tracked.split('\0').filter_map(|line| line.strip_prefix("H "));
    Some(watched.filter(|file| !changed.contains(file)).map(String::from).collect())
}

/// Whether `git add` would take a file, which need not exist yet.
pub async fn would_track(runner: &Runner<'_>, root: &Path, file: &Path) -> bool {
    let check = Cmd::new("git").args(["check-ignore", "--quiet"]).arg(file).dir(root).outside();
    runner.capture(&check).await.is_ok_and(|checked| checked.code == 1)
}
