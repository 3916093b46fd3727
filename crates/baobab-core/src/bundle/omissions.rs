//! What a bundle doesn't hold, and why, so that nobody learns it after the old disk is gone.

use std::collections::BTreeSet;
use std::path::Path;

use super::checkout::Checkout;
use super::contents::Contents;
use super::manifest::Omission;
use crate::config::{Environment, Lab};
use crate::names;
use crate::terraform::backend;

pub fn of(lab: &Lab, envs: &[Environment], contents: &Contents, checkout: &Checkout) -> Vec<Omission> {
    let mut all = Vec::new();
    let mut omit = |what: String, why: &str| all.push(Omission { what, why: why.into() });
    for env in envs {
        for (stack, backend) in backend::all_of(env).into_iter().filter(|(_, backend)| backend.kind != "local") {
            let why = match backend.is_untold() {
                true => format!("unless it is listed as held; `baobab plan {}` finds out where it is", env.name),
                false => format!("its {} backend has it", backend.kind),
            };
            omit(format!("the state of {} ({})", env.name, stack.name), &why);
        }
    }
    for (file, what) in &contents.personal {
        omit(lab.show(file), &format!("{what}; bring it yourself"));
    }
    for (file, kind) in &contents.outside {
        omit(file.display().to_string(), &format!("outside the lab ({}); bring it yourself", kind.name()));
    }
    let secrets: BTreeSet<&String> = envs.iter().flat_map(|env| env.secrets.keys()).collect();
    if !secrets.is_empty() {
        omit(names::list(secrets), "secrets stay in their sources");
    }
    for path in checkout.edited.iter().filter(|path| !contents.held.contains_key(*path)) {
        omit(path.clone(), "its edits are not committed");
    }
    if checkout.is_repository {
        let why = if checkout.is_unpushed { "push them: no remote has the last one" } else { "the remote has them" };
        omit("git's commits".into(), why);
        for (path, why) in others(lab, contents, checkout) {
            omit(path, why);
        }
    } else {
        omit("the lab's other files".into(), "no git holds them; copy the folder too");
    }
    if !contents.caches.is_empty() {
        omit(names::list(&contents.caches), "caches, which are made again");
    }
    omit("the rest of .baobab/".into(), "caches, logs and older copies of the states");
    omit("the machines' data, snapshots and backups".into(), "they stay on the platform");
    all
}

fn others(lab: &Lab, contents: &Contents, checkout: &Checkout) -> BTreeSet<(String, &'static str)> {
    let is_listed =
        |path: &&String| contents.held.contains_key(*path) || contents.personal.contains_key(&lab.path(path));
    let taken = folders_of(checkout.tracked.iter().chain(contents.held.keys()));
    let why = |path: &String| match path.rsplit('/').next().unwrap_or_default() {
        _ if checkout.new.contains(path) => "not committed",
        _ if lab.root.join(path).is_symlink() => "a link that git ignores",
        name if name.contains(".tfstate.") => "an older copy of a state",
        _ => "git ignores it, and baobab doesn't know it",
    };
    contents.untracked.iter().filter(|path| !is_listed(path)).map(|path| (widest(path, &taken), why(path))).collect()
}

fn folders_of<'a>(files: impl Iterator<Item = &'a String>) -> BTreeSet<&'a Path> {
    files.flat_map(|file| Path::new(file).ancestors().skip(1)).collect()
}

/// A folder stands for its files, if all of them are left out.
fn widest(file: &str, taken: &BTreeSet<&Path>) -> String {
    let mut folders = file.match_indices('/').map(|(end, _)| &file[..=end]);
    folders.find(|folder| !taken.contains(Path::new(folder))).unwrap_or(file).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_is_left_out_whole_is_named_once() {
        let kept = ["a/b/main.tf".to_string()];
        let taken = folders_of(kept.iter());
        let table = [(".env", ".env"), ("a/b/notes", "a/b/notes"), ("a/c/d/e", "a/c/"), ("isos/x/y.iso", "isos/")];
        for (file, named) in table {
            assert_eq!(widest(file, &taken), named);
        }
    }
}
