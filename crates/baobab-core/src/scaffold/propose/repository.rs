//! The files of the repository, and which of them git would ignore.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde_json::Value;

use crate::{files, yaml};

const MAX_DEPTH: usize = 10;
const MAX_BYTES: u64 = 1 << 20;
const LIMITS: yaml::Limits = yaml::Limits { depth: 64, expanded: 4 << 20, tags: true };
/// Folders of other people's files, and of the parts of playbooks.
const NOT_ENTERED: [&str; 7] =
    ["node_modules", "venv", "target", "roles", "collections", "ansible_collections", "molecule"];
const CI_FOLDERS: [&str; 7] = [".github", ".gitea", ".forgejo", ".woodpecker", ".gitlab", ".taskfiles", ".mise"];
/// Folders whose files are listed, and never proposed.
const ASIDE: [&str; 13] = [
    "example",
    "examples",
    "sample",
    "samples",
    "tests",
    "archive",
    "archived",
    "old",
    "deprecated",
    "legacy",
    "packer",
    "vagrant",
    "docs",
];

pub struct Repository {
    pub root: PathBuf,
    /// The shallowest first.
    pub files: Vec<PathBuf>,
    /// The deepest first, as that one has the last word.
    ignores: Vec<Gitignore>,
}

impl Repository {
    pub fn read(root: &Path) -> Self {
        let is_entered = |entry: &ignore::DirEntry| {
            let name = files::name_of(entry.path());
            let holds_terraform = || files::entries(entry.path()).iter().any(|path| is_terraform(path));
            match () {
                () if !entry.path().is_dir() => true,
                () if name.starts_with('.') => CI_FOLDERS.contains(&name),
                () => !NOT_ENTERED.contains(&name) || holds_terraform(),
            }
        };
        let mut walk = ignore::WalkBuilder::new(root);
        let walk = walk.standard_filters(false).max_depth(Some(MAX_DEPTH)).filter_entry(is_entered).build();
        let mut found: Vec<_> = walk.flatten().map(ignore::DirEntry::into_path).filter(|path| path.is_file()).collect();
        found.sort_by_key(|path| (path.iter().count(), path.clone()));

        let lists = found.iter().rev().filter(|path| files::name_of(path) == ".gitignore");
        let lists = lists.map(|list| (folder_of(list), list.clone())).chain([(root, root.join(".git/info/exclude"))]);
        let ignores = lists.filter_map(|(folder, list)| ignore_rules(folder, &list)).collect();
        Self { root: root.into(), files: found, ignores }
    }

    pub fn show(&self, path: &Path) -> String {
        if path.starts_with(&self.root) { files::relative(path, &self.root) } else { path.display().to_string() }
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a PathBuf> {
        self.files.iter().filter(move |path| files::name_of(path) == name)
    }

    /// The path need not exist.
    pub fn is_ignored(&self, path: &Path) -> bool {
        let lists = self.ignores.iter().filter(|list| path.starts_with(list.path()) && path != list.path());
        let mut verdicts = lists.map(|list| list.matched_path_or_any_parents(path, path.is_dir()));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    /// Why a file or folder seems to be no part of the running lab.
    pub fn aside(&self, path: &Path) -> Option<String> {
        let shown = self.show(path).to_lowercase();
        match shown.split('/').find(|part| ASIDE.contains(&part.trim_matches('_'))) {
            Some(folder) => Some(format!("in a folder called {folder}")),
            None => (path.is_file() && is_sample(path)).then(|| "a sample".into()),
        }
    }

    /// The one file or folder whose path ends so.
    pub fn ending_in(&self, end: &Path) -> Option<PathBuf> {
        let all = self.files.iter().flat_map(|file| file.ancestors().take_while(|path| *path != self.root));
        let mut found = all.filter(|path| path.ends_with(end)).collect::<BTreeSet<_>>();
        found.pop_first().filter(|_| found.is_empty()).map(PathBuf::from)
    }
}

fn ignore_rules(folder: &Path, list: &Path) -> Option<Gitignore> {
    let mut rules = GitignoreBuilder::new(folder);
    for line in text(list).lines() {
        // Git too passes over a pattern that makes no sense.
        rules.add_line(None, line).ok();
    }
    rules.build().ok()
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// A file's name up to its first dot.
pub fn stem(path: &Path) -> &str {
    files::name_of(path).split('.').next().unwrap_or_default()
}

/// The runs of letters and digits in a name.
pub fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

pub fn is_sample(path: &Path) -> bool {
    const MARKS: [&str; 6] = ["example", "sample", "template", "dist", "bak", "orig"];
    let name = files::name_of(path).to_lowercase();
    words(&name).any(|word| MARKS[..2].contains(&word)) || name.split('.').skip(1).any(|end| MARKS.contains(&end))
}

pub fn is_terraform(path: &Path) -> bool {
    [".tf", ".tf.json", ".tofu", ".tofu.json"].iter().any(|end| files::name_of(path).ends_with(end))
}

pub fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("yml") || end.eq_ignore_ascii_case("yaml"))
}

pub fn is_too_large(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.len() > MAX_BYTES)
}

/// Empty for a file that is missing or too large. A stray byte in a comment must not hide an inventory.
pub fn text(path: &Path) -> String {
    let bytes =
        if path.is_file() && !is_too_large(path) { std::fs::read(path).unwrap_or_default() } else { Vec::new() };
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

pub fn document(text: &str) -> Option<Value> {
    yaml::runaway_brackets(text).is_none().then(|| yaml::parse(text, LIMITS).ok())?
}

/// The Terraform files of a folder as one text.
pub fn terraform_text(folder: &Path) -> String {
    files::entries(folder).iter().filter(|path| is_terraform(path)).map(|path| text(path) + "\n").collect()
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Each file is its path and its text.
    pub fn repository(all: &[(&str, &str)]) -> (tempfile::TempDir, Repository) {
        let folder = tempfile::tempdir().unwrap();
        for (path, text) in all {
            let path = folder.path().join(path);
            std::fs::create_dir_all(folder_of(&path)).and_then(|()| std::fs::write(&path, text)).unwrap();
        }
        let repo = Repository::read(folder.path());
        (folder, repo)
    }

    #[test]
    fn the_nearest_gitignore_decides_also_for_a_file_that_is_not_there() {
        let (_folder, repo) =
            repository(&[(".gitignore", "\u{feff}*.ini\r\nmade/\r\n"), ("a/.gitignore", "!kept.ini")]);
        let ignored = ["x.ini", "a/x.ini", "a/kept.ini", "made/hosts", "hosts"];
        assert_eq!(ignored.map(|path| repo.is_ignored(&repo.root.join(path))), [true, true, false, true, false]);
    }
}
