//! The core's modules form layers: each uses only those that come before it here, so there is no cycle.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

const LAYERS: [&[&str]; 14] = [
    &["event", "error", "names", "files", "yaml", "interrupt", "redact", "reporter", "request"],
    &["process", "dns", "config", "fleet", "inventory", "store"],
    &["machine"],
    &["plan"],
    &["git", "sops", "ssh", "terraform", "ansible", "apt"],
    &["platform"],
    &["session"],
    &["desired"],
    &["stacks"],
    &["configure"],
    &["execute"],
    &["planner", "scaffold", "bundle"],
    &["rehearsal"],
    &["commands"],
];

/// What a module must do without, though it lies below.
const BARRED: [(&str, &[&str]); 4] = [
    ("machine", &["process", "store"]),
    ("plan", &["process", "files"]),
    ("session", &["request", "plan"]),
    ("desired", &["terraform", "plan"]),
];

/// Each file's module and code, without its tests.
fn sources() -> Vec<(String, PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    for entry in ignore::Walk::new(&root) {
        let path = entry.unwrap().into_path();
        let parts: Vec<&str> = path.strip_prefix(&root).unwrap().iter().map(|part| part.to_str().unwrap()).collect();
        let is_test = parts.iter().any(|part| ["tests", "tests.rs"].contains(part));
        if path.extension().is_some_and(|end| end == "rs") && !is_test && parts != ["lib.rs"] {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            found.push((parts[0].trim_end_matches(".rs").into(), path.clone(), code.into()));
        }
    }
    found
}

/// The first word of each path from the crate's root, in `crate::a::b` and in `crate::{a, b::c}`.
fn modules_used(code: &str) -> BTreeSet<String> {
    let paths = Regex::new(r"crate::(\w+|\{[^;]*)").unwrap();
    let listed = paths.captures_iter(code).flat_map(|found| found.get(1).unwrap().as_str().split(','));
    let first_word =
        |path: &str| path.split([':', '{', '}', ' ', '\n']).find(|word| !word.is_empty()).map(String::from);
    listed.filter_map(first_word).collect()
}

#[test]
fn each_module_uses_only_those_below_it() {
    let order = LAYERS.concat();
    let rank = |module: &str| order.iter().position(|known| *known == module);
    for (module, path, code) in sources() {
        let own = rank(&module).unwrap_or_else(|| panic!("{module} has no layer"));
        for used in modules_used(&code) {
            assert!(rank(&used).is_some_and(|rank| rank <= own), "{} uses {used}", path.display());
            let is_barred = BARRED.iter().any(|(user, barred)| *user == module && barred.contains(&used.as_str()));
            assert!(!is_barred, "{} uses {used}", path.display());
        }
        let is_top = path.ends_with(format!("src/{module}.rs")) || path.ends_with(format!("src/{module}/mod.rs"));
        let way_out = if is_top { "super::" } else { "super::super::" };
        assert!(!code.contains(way_out), "{} must name other modules by crate::", path.display());
    }
}

#[test]
fn both_forms_of_a_path_are_seen() {
    let used = modules_used("use crate::{files, store::runs};\nuse crate::plan::{Apply, Step};\ncrate::git::commit()");
    assert_eq!(Vec::from_iter(used), ["files", "git", "plan", "store"]);
}

/// The compiler keeps `Approved` inside `plan`. This keeps it, within `plan`, to where the guards have run.
#[test]
fn only_consent_approves() {
    let approving = sources().into_iter().filter(|(.., code)| code.contains("Approved::new("));
    let files: Vec<PathBuf> = approving.map(|(_, path, _)| path).collect();
    assert!(files.len() == 1 && files[0].ends_with("plan/consent.rs"), "{files:?}");
}
