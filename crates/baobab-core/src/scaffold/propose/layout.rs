//! Which folders are Terraform roots, and which environments they make.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Repository;
use crate::error::problem;
use crate::terraform::Source;
use crate::{files, names};

/// Folders whose entries are named after environments.
const HOLDERS: [&str; 7] = ["environments", "envs", "env", "live", "stages", "vars", "tfvars"];
const USUAL_NAMES: [&str; 9] =
    ["dev", "development", "test", "testing", "qa", "stage", "staging", "prod", "production"];
/// The environment of a repository that has none.
const ONLY: &str = "lab";

#[derive(Clone)]
pub struct Root {
    pub dir: PathBuf,
    pub name: String,
    pub var_files: Vec<PathBuf>,
    /// Other environments use this folder too, each with a state of its own.
    pub shared: bool,
}

/// Each environment's roots, in the order of their paths.
pub fn find(repo: &Repository<'_>) -> BTreeMap<String, Vec<Root>> {
    let mut layout: BTreeMap<String, Vec<Root>> = BTreeMap::new();
    let mut loose = Vec::new();
    for dir in roots(repo) {
        let by_env = variable_files(repo, &dir);
        let root = |env: &str, shared| {
            let var_files = [None, Some(env.to_string())].map(|key| by_env.get(&key).cloned().unwrap_or_default());
            Root { dir: dir.clone(), name: String::new(), var_files: var_files.concat(), shared }
        };
        let envs: Vec<&String> = by_env.keys().flatten().collect();
        match environment_in(dir.strip_prefix(repo.root).unwrap_or(&dir)) {
            Some(env) => layout.entry(env.clone()).or_default().push(root(&env, false)),
            None if envs.is_empty() => loose.push(root(ONLY, false)),
            None => envs.iter().for_each(|&env| layout.entry(env.clone()).or_default().push(root(env, envs.len() > 1))),
        }
    }
    if !loose.is_empty() && layout.is_empty() {
        layout.insert(only_name(repo), loose);
    } else if !loose.is_empty() {
        let left_out = problem("these Terraform roots belong to no environment, and were left out");
        let left_out = left_out.with(loose.iter().map(|root| repo.show(&root.dir)));
        repo.doubt(left_out.hint("add each under stacks, in the one environment that should apply it"));
    }
    layout.values_mut().for_each(|roots| name_stacks(roots));
    layout
}

/// Folders with Terraform files that are nobody's module.
fn roots(repo: &Repository<'_>) -> BTreeSet<PathBuf> {
    let is_source = |path: &&PathBuf| {
        [".tf", ".tf.json", ".tofu", ".tofu.json"].iter().any(|end| files::name_of(path).ends_with(end))
    };
    let folders: BTreeSet<&Path> = repo.files.iter().filter(is_source).filter_map(|path| path.parent()).collect();
    let mut roots: BTreeSet<PathBuf> = folders.iter().map(PathBuf::from).collect();
    for folder in folders {
        let source = Source::of_folder(folder);
        for path in &source.unread {
            repo.doubt(problem(format!("can't read {}", repo.show(path))).hint("`terraform validate` says why"));
        }
        roots.retain(|root| root == folder || !source.folders.contains(root));
    }
    roots.retain(|root| !repo.show(root).split('/').any(|part| part == "modules"));
    if repo.files.iter().any(|path| files::name_of(path) == "terragrunt.hcl") {
        let unread = problem("Terragrunt's files are not read");
        repo.doubt(unread.hint("write their inputs, dependencies and backends under stacks"));
    }
    roots
}

pub fn is_usual_name(name: &str) -> bool {
    USUAL_NAMES.contains(&name)
}

/// The part of a path that names an environment.
fn environment_in(path: &Path) -> Option<String> {
    let parts: Vec<&str> = path.iter().filter_map(|part| part.to_str()).collect();
    let held = parts.windows(2).find(|pair| HOLDERS.contains(&pair[0]) && !HOLDERS.contains(&pair[1]));
    let name = held.map(|pair| pair[1]).or_else(|| parts.iter().copied().find(|part| is_usual_name(part)));
    name.filter(|name| names::is_word(name)).map(String::from)
}

/// The variable files that Terraform would not read by itself, by the environment that each is for.
fn variable_files(repo: &Repository<'_>, root: &Path) -> BTreeMap<Option<String>, Vec<PathBuf>> {
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for path in &repo.files {
        let name = files::name_of(path).trim_end_matches(".json");
        let Some((stem, folder)) = name.strip_suffix(".tfvars").zip(path.parent()) else { continue };
        let is_automatic = stem == "terraform" || stem.ends_with(".auto");
        let is_other = ["example", "sample", "backend"].iter().any(|word| stem.contains(word));
        if is_other || (folder == root && is_automatic) {
            continue;
        }
        // Beside the root or in it, but never in another root.
        let bases = root.ancestors().take(3).take_while(|base| base.starts_with(repo.root));
        let is_held = |rest: &&Path| rest.iter().next().is_some_and(|first| HOLDERS.iter().any(|name| first == *name));
        let held = bases.filter_map(|base| folder.strip_prefix(base).ok()).find(is_held);
        let has_sources = files::entries(folder).iter().any(|other| files::name_of(other).ends_with(".tf"));
        let is_common = ["common", "shared", "global", "secret", "secrets", "credentials"].contains(&stem);
        let env = match held {
            _ if folder == root => environment_in(Path::new(stem)),
            Some(rest) if !has_sources && is_common => environment_in(rest),
            Some(rest) if !has_sources => environment_in(&rest.join(stem)),
            _ => continue,
        };
        if env.is_none() && !is_common {
            let unused = problem(format!("can't tell which environment {} is for", repo.show(path)));
            repo.doubt(unused.hint("add it to var_files where it belongs"));
            continue;
        }
        found.entry(env).or_default().push(path.clone());
    }
    found
}

/// A lone inventory's name is the best one for a lone environment.
fn only_name(repo: &Repository<'_>) -> String {
    match &["inventories", "ansible/inventories"].map(|folder| files::entries(&repo.root.join(folder))).concat()[..] {
        [only] if only.is_dir() && names::is_word(files::name_of(only)) => files::name_of(only).into(),
        _ => ONLY.into(),
    }
}

/// A stack is named after what its path has beyond the others'.
fn name_stacks(roots: &mut [Root]) {
    let first = roots[0].dir.clone();
    let base = first.ancestors().find(|base| roots.iter().all(|root| root.dir.starts_with(base))).unwrap_or(&first);
    for root in roots {
        let rest = files::relative(&root.dir, base).replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        root.name = Some(rest.trim_matches(['-', '_'])).filter(|name| !name.is_empty()).unwrap_or("main").into();
    }
}
