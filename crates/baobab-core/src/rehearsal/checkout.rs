//! The lab as a commit had it, in a folder of its own. The repository is only read.

use std::path::Path;

use crate::config::Lab;
use crate::error::{Result, problem};
use crate::process::{Cmd, Runner};
use crate::{files, names, store};

/// How `git ls-files --stage` begins the line of a submodule.
const SUBMODULE: &str = "160000 ";

pub struct Checkout {
    pub lab: Lab,
    /// Its short id.
    pub commit: String,
}

/// What git ignores, such as a `terraform.tfvars`, is linked in as it is now.
pub async fn of(runner: &Runner<'_>, lab: &Lab, reference: &str, into: &Path) -> Result<Checkout> {
    let git = |dir: &Path| Cmd::new("git").arg("--no-optional-locks").dir(dir).outside();
    let answer = async |cmd: Cmd| runner.capture(&cmd).await?.or_fail("git");
    let top = answer(git(&lab.root).args(["rev-parse", "--show-toplevel"])).await.map_err(|error| {
        error.explained("--from needs the lab to be in a git repository", "commit it, or leave out --from")
    })?;
    let top = fs_err::canonicalize(top.trim_end_matches('\n'))?;
    let named = ["rev-parse", "--verify", "--short=10", "--end-of-options", &format!("{reference}^{{commit}}")];
    let commit = answer(git(&top).args(named)).await.map_err(|error| {
        let unknown = format!("git knows no commit {}", names::word(reference));
        error.explained(unknown, "name a branch, a tag or a commit; a shallow clone may have to fetch it first")
    })?;
    let commit = commit.trim();

    fs_err::create_dir_all(into)?;
    let folder = runner.folder("index")?;
    let apart = || git(&top).env("GIT_INDEX_FILE", folder.path().join("index"));
    answer(apart().args(["read-tree", "--no-sparse-checkout", commit])).await?;
    answer(apart().args(["checkout-index", "--all"]).arg(format!("--prefix={}/", into.display()))).await?;

    let staged = answer(apart().args(["ls-files", "--stage", "-z"])).await?;
    let submodules = staged.split('\0').filter_map(|line| Some(line.strip_prefix(SUBMODULE)?.split_once('\t')?.1));
    for submodule in submodules {
        files::remove(&into.join(submodule))?;
        link(&top, into, submodule)?;
        runner
            .reporter
            .note(problem(format!("the submodule {submodule} is taken as it is now, not as {commit} had it")));
    }
    let ignored =
        answer(git(&top).args(["ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"]))
            .await?;
    for path in ignored.split('\0').filter(|path| !path.is_empty() && !path.split('/').any(|name| name == ".baobab")) {
        link(&top, into, path.trim_end_matches('/'))?;
    }

    let then = Lab { root: files::tidy(&into.join(files::relative(&lab.root, &top))) };
    // Requirements that haven't changed then need no download.
    let installs = store::root(lab).join("galaxy");
    if installs.is_dir() && then.root.is_dir() {
        fs_err::create_dir_all(store::root(&then))?;
        let copy = Cmd::new("cp").arg("--archive").arg(installs).arg(store::root(&then)).outside();
        runner.capture(&copy).await?.or_fail("copying the roles and collections")?;
    }
    Ok(Checkout { lab: then, commit: commit.into() })
}

/// Never through an earlier link, which would write to the working tree.
fn link(top: &Path, into: &Path, path: &str) -> Result<()> {
    let place = into.join(path);
    let is_within = place.parent().is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real.starts_with(into)));
    if is_within && place.symlink_metadata().is_err() {
        fs_err::os::unix::fs::symlink(top.join(path), place)?;
    }
    Ok(())
}
