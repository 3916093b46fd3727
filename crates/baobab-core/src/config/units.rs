//! Terragrunt's units as folders: which there are, and the stacks that a tree of them stands for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::environment::Resolver;
use super::scalars::Texts;
use super::{Lab, settings};
use crate::error::problem;
use crate::{files, names};

static INCLUDES: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^\s*include\b").expect("a valid pattern"));
static HAS_SOURCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bsource\s*=").expect("a valid pattern"));
static INCLUDES_PARENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"find_in_parent_folders\(\s*("terragrunt\.hcl")?\s*\)"#).expect("a valid pattern"));

pub fn is_terragrunt(binary: &str) -> bool {
    files::name_of(Path::new(binary)).contains("terragrunt")
}

pub fn config_in(dir: &Path) -> Option<PathBuf> {
    ["terragrunt.hcl", "terragrunt.hcl.json"].into_iter().map(|name| dir.join(name)).find(|file| file.is_file())
}

/// The units at and below a folder, but for those in hidden folders, such as Terragrunt's cache.
pub fn under(tree: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(tree);
    let found = walk.standard_filters(false).hidden(true).build().flatten();
    let folders = found.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir()));
    let mut all: Vec<PathBuf> = folders.map(|entry| entry.into_path()).filter(|dir| config_in(dir).is_some()).collect();
    all.sort();
    all.iter().filter(|dir| !is_for_including(dir, &all)).cloned().collect()
}

/// Older trees call the file that their units include terragrunt.hcl too.
fn is_for_including(dir: &Path, all: &[PathBuf]) -> bool {
    let text = |dir: &Path| config_in(dir).and_then(|file| files::read_text(&file).ok()?).unwrap_or_default();
    let mut below = all.iter().filter(|other| *other != dir && other.starts_with(dir)).peekable();
    if below.peek().is_none() || INCLUDES.is_match(&text(dir)) {
        return false;
    }
    let has_code = has_terraform_files(dir) || HAS_SOURCE.is_match(&text(dir));
    !has_code || below.any(|other| INCLUDES_PARENT.is_match(&text(other)))
}

fn has_terraform_files(dir: &Path) -> bool {
    let is_code = |name: &str| [".tf", ".tofu", ".tf.json", ".tofu.json"].iter().any(|end| name.ends_with(end));
    files::entries(dir).iter().any(|path| is_code(files::name_of(path)))
}

fn stack_name(unit: &Path, tree: &Path) -> String {
    let path = files::relative(unit, tree);
    let words = path.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-").trim_start_matches(['_', '-']).to_string();
    if names::is_word(&name) { name } else { format!("unit-{}", &files::digest(path)[..8]) }
}

/// The lines of settings that would make stacks of these units.
pub fn as_settings(lab: &Lab, units: &[PathBuf], tree: &Path) -> Vec<String> {
    let line = |unit: &PathBuf| {
        let name = if unit == tree { "main".into() } else { stack_name(unit, tree) };
        format!("  {name}: {{ dir: {} }}", serde_json::Value::from(lab.show(unit)))
    };
    std::iter::once("stacks:".into()).chain(units.iter().map(line)).collect()
}

/// Puts a stack for each unit in the place of a stack whose folder is a tree of them, unless another stack has that
/// unit. Gives the name of each new stack's tree.
pub(super) fn expand(
    r: &mut Resolver<'_>,
    written: &mut BTreeMap<String, settings::Stack>,
) -> BTreeMap<String, String> {
    let dir_of = |(name, stack): (&String, &settings::Stack)| (name.clone(), super::stacks::dir_of(r, name, stack));
    let dirs: BTreeMap<String, PathBuf> = written.iter().map(dir_of).collect();
    let mut trees = Vec::new();
    for (name, dir) in &dirs {
        let units = under(dir);
        if units.is_empty() && !has_terraform_files(dir) {
            r.wrong(&["stacks", name, "dir"], holds_nothing(r.lab, dir));
        } else if !units.is_empty() && !units.contains(dir) {
            trees.extend(written.remove(name).map(|stack| (name, stack, dir, units)));
        }
    }
    // A unit belongs to the tree that is nearest to it.
    trees.sort_by_key(|(_, _, dir, _)| std::cmp::Reverse(dir.components().count()));

    let mut taken: Vec<PathBuf> = written.keys().map(|name| dirs[name].clone()).collect();
    let (mut tree_of, mut members) = (BTreeMap::new(), BTreeMap::<&String, Vec<String>>::new());
    for (tree, stack, dir, units) in trees {
        let members = members.entry(tree).or_default();
        members.extend(written.keys().filter(|name| dirs.get(*name).is_some_and(|dir| units.contains(dir))).cloned());
        for unit in units {
            if taken.contains(&unit) {
                continue;
            }
            let (name, shown) = (stack_name(&unit, dir), r.lab.show(&unit));
            if written.contains_key(&name) {
                let twice = problem(format!("the unit {shown} would be the stack {name}, and that name is taken"));
                r.wrong(&["stacks", tree], twice.hint(format!("list it under another: NAME: {{ dir: {shown:?} }}")));
                continue;
            }
            written.insert(name.clone(), settings::Stack { dir: Some(shown), ..stack.clone() });
            tree_of.insert(name.clone(), tree.clone());
            members.push(name);
            taken.push(unit);
        }
    }
    for needed in written.values_mut().filter_map(|stack| stack.depends_on.as_mut()) {
        let spelled_out = |name: &String| members.get(name).cloned().unwrap_or_else(|| vec![name.clone()]);
        *needed = Texts(needed.0.iter().flat_map(spelled_out).collect());
    }
    tree_of
}

fn holds_nothing(lab: &Lab, dir: &Path) -> crate::event::Problem {
    let empty = problem(format!("there is no unit of Terragrunt's in {}", lab.show(dir)));
    if dir.join("terragrunt.stack.hcl").exists() {
        let generated = lab.show(&dir.join(".terragrunt-stack"));
        return empty.hint(format!("run `terragrunt stack generate` there, and set dir to {generated}"));
    }
    match under(&lab.root) {
        units if units.is_empty() => empty.hint("set the stack's dir to a folder with a terragrunt.hcl"),
        units => empty
            .with(as_settings(lab, &units, &lab.root))
            .hint("write those of these lines that are this environment's, or give one stack their folder as its dir"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_only_included_and_a_cached_copy_are_no_units() {
        let table = [
            ("remote_state {}", "include { path = \"../terragrunt.hcl\" }", "a"),
            ("terraform { source = \"m\" }", "include { path = find_in_parent_folders() }", "a"),
            ("terraform { source = \"m\" }", "terraform { source = \"m\" }", ". a"),
            ("include \"root\" {}", "include \"root\" {}", ". a"),
        ];
        for (upper, lower, expected) in table {
            let tree = tempfile::tempdir().unwrap();
            for (dir, text) in [("", upper), ("a", lower), ("a/.terragrunt-cache/x", lower)] {
                files::write(&tree.path().join(dir).join("terragrunt.hcl"), text).unwrap();
            }
            let found: Vec<String> = under(tree.path()).iter().map(|dir| files::relative(dir, tree.path())).collect();
            assert_eq!(found.join(" "), expected, "{upper}");
        }
    }

    #[test]
    fn any_path_gives_a_name_that_a_stack_may_have() {
        let name = |path: &str| stack_name(&Path::new("/t").join(path), Path::new("/t"));
        assert_eq!(["vms/db 1", "_global/dns.v2"].map(name), ["vms-db-1", "global-dns-v2"]);
        assert!(names::is_word(&name("写真")) && name("写真") != name("動画"));
    }
}
