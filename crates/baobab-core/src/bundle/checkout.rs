//! What git holds of the lab. Unlike elsewhere, a git that can't answer is not taken for no git.

use std::collections::BTreeSet;
use std::path::Path;

use crate::config::Lab;
use crate::error::Result;
use crate::process::{Captured, Cmd, Runner};
use crate::reporter::Reporter;

/// Paths are relative to the lab's root.
#[derive(Debug, Default)]
pub struct Checkout {
    pub is_repository: bool,
    pub commit: Option<String>,
    /// None are known in a shallow clone.
    pub first_commits: BTreeSet<String>,
    pub tracked: BTreeSet<String>,
    /// Tracked, and not as the last commit has them.
    pub edited: BTreeSet<String>,
    /// Neither tracked nor ignored.
    pub new: BTreeSet<String>,
    /// HEAD is on no remote's branch, as far as this checkout knows.
    pub is_unpushed: bool,
}

impl Checkout {
    pub async fn of(lab: &Lab, reporter: &Reporter<'_>) -> Result<Self> {
        if !lab.root.ancestors().any(|folder| folder.join(".git").exists()) {
            return Ok(Self::default());
        }
        let runner = Runner::new(reporter, std::env::temp_dir());
        let git = async |args: &str| git(&runner, &lab.root, args).await;
        let paths = async |args: &str| -> Result<BTreeSet<String>> {
            let listed = git(args).await?.or_fail("asking git which files it holds")?;
            Ok(listed.split_terminator('\0').map(String::from).collect())
        };
        let tracked = paths("ls-files -z --recurse-submodules").await?;
        let new = paths("ls-files -z --others --exclude-standard").await?;
        let head = git("rev-parse --verify --quiet HEAD").await?;
        if !head.success() {
            return Ok(Self { is_repository: true, edited: tracked.clone(), tracked, new, ..Self::default() });
        }
        let is_shallow = git("rev-parse --is-shallow-repository").await?.stdout.trim() == "true";
        let first = git("rev-list --max-parents=0 HEAD --").await?.stdout;
        Ok(Self {
            is_repository: true,
            commit: Some(head.stdout.trim().into()),
            first_commits: first.lines().filter(|_| !is_shallow).map(String::from).collect(),
            tracked,
            edited: paths("diff -z --relative --no-renames --name-only HEAD --").await?,
            new,
            is_unpushed: !git("rev-list -1 HEAD --not --remotes --").await?.stdout.is_empty(),
        })
    }
}

async fn git(runner: &Runner<'_>, root: &Path, args: &str) -> Result<Captured> {
    let cmd = Cmd::new("git").arg("--no-optional-locks").args(args.split(' ')).dir(root);
    runner.capture(&cmd).await
}
