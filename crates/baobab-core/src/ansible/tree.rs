//! Files by their content, and what they mention.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

use crate::files;

/// Patterns that both Python and Rust read, for variables and for files.
pub const MENTIONS: [(&str, &str); 7] = [
    // A variable whose name is put together may be that one.
    ("hostvars", r#"hostvars|\bvars\[|\((?:\s|\\[nt]|[\\"'])+(?:\w+\.)*vars\b"#),
    ("records", r"baobab_dns_records|baobab_dns\W+zones|/[^/\n]*\.zone\b"),
    ("roles", r"include_role|import_role|(?:^|\n)[^#\n]*roles/"),
    ("lab", r"\.\./|/\.\.|inventory_dir|playbook_dir *\||(?:^|\n)[^#\n]*(?:group|host)_vars/"),
    ("vault", r"\$ANSIBLE_VAULT;"),
    ("peers", r"play_hosts|play_batch|run_once|ansible_limit"),
    (
        "path tests",
        r#"(?:\bis +(?:not +)?|(?:select|reject)\(\W+)(?:ansible\.builtin\.|is_)?(?:(?:link_)?exists|file|directory|dir|link|same_file|mount)\b"#,
    ),
];
/// Between the bracket and the name stand quotes, doubled or escaped, and line breaks, escaped or not.
pub const LOOKUP: &str = r#"\b(?:lookup|query|q)(?:\s|\\[nt])*\((?:\s|\\[nt]|[\\"'])*([\w.]+)"#;
/// Lookups whose answer rests on variables and tracked files alone.
pub const PURE_LOOKUPS: [&str; 18] = [
    "file",
    "template",
    "fileglob",
    "filetree",
    "first_found",
    "items",
    "list",
    "dict",
    "nested",
    "subelements",
    "together",
    "sequence",
    "indexed_items",
    "flattened",
    "vars",
    "varnames",
    "inventory_hostnames",
    "cartesian",
];
/// A `with_` loop is a lookup too, but many a variable's name begins so.
const IMPURE_LOOP: &str = r"\bwith_(env|pipe|lines|url|password\w*|random_choice|dig|config|\w+\.[\w.]+):";
const NEVER_INPUTS: [&str; 13] = [
    ".git",
    ".baobab",
    ".terraform",
    ".terragrunt-cache",
    ".tools",
    ".ansible",
    ".venv",
    "venv",
    "node_modules",
    "__pycache__",
    ".mypy_cache",
    ".ruff_cache",
    ".pytest_cache",
];
/// Past this a file counts by its size and time.
const LARGEST_READ: u64 = 4 << 20;
/// A generated file says within so many bytes that it is one.
const HEADER: usize = 64;

static MENTION_SET: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(MENTIONS.map(|(_, pattern)| format!("(?-u){pattern}"))).expect("valid patterns"));
static LOOKUPS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?-u){LOOKUP}|{IMPURE_LOOP}")).expect("a valid pattern"));

static DELEGATE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)delegate_to["']?:[\s"']*([\w.-]*)"#).expect("a valid pattern"));

/// Whether scans pass over this part of a path. In `files/` and `templates/`, anything may be what is copied.
pub fn is_never_input(part: &Path) -> bool {
    let names = part.iter().map(|name| name.to_string_lossy());
    let mut names = names.take_while(|name| name != "files" && name != "templates");
    names.any(|name| NEVER_INPUTS.contains(&&*name) || name.contains(".tfstate") || name.ends_with(".retry"))
}

#[derive(Debug, Default)]
pub struct Tree {
    files: BTreeMap<PathBuf, String>,
    /// What a copy can pass on besides content: each mode but the usual one, and empty folders.
    modes: BTreeMap<PathBuf, u32>,
    pub mentions: BTreeSet<&'static str>,
    pub lookups: BTreeSet<String>,
    /// The files with Vault data.
    pub vaults: BTreeSet<PathBuf>,
}

impl Tree {
    pub fn scan(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self::scan_but(paths, &[], false)
    }

    /// baobab's own output and Terraform's state are left out, wherever they lie.
    pub fn scan_but(paths: impl IntoIterator<Item = PathBuf>, but: &[PathBuf], heed_gitignore: bool) -> Self {
        let mut tree = Self::default();
        for path in paths {
            let but = but.to_vec();
            let mut walk = ignore::WalkBuilder::new(&path);
            walk.standard_filters(false).git_ignore(heed_gitignore).require_git(false).follow_links(true);
            let above = path.parent().unwrap_or(&path).to_path_buf();
            walk.filter_entry(move |entry| {
                let part = entry.path().strip_prefix(&above).unwrap_or(entry.path());
                !is_never_input(part) && !but.iter().any(|left| left == entry.path())
            });
            walk.build().flatten().for_each(|entry| tree.add(entry.into_path()));
        }
        tree
    }

    fn add(&mut self, path: PathBuf) {
        let Ok(about) = path.metadata() else { return };
        if !about.is_file() {
            let is_copied = path.ancestors().skip(1).any(|folder| folder.ends_with("files"));
            if is_copied && files::entries(&path).is_empty() {
                self.modes.insert(path, 0);
            }
            return;
        }
        let is_small = about.len() <= LARGEST_READ;
        let mut bytes = Vec::new();
        let wanted = if is_small { u64::MAX } else { HEADER as u64 };
        let read = std::fs::File::open(&path).and_then(|file| file.take(wanted).read_to_end(&mut bytes));
        if String::from_utf8_lossy(&bytes[..bytes.len().min(HEADER)]).contains(crate::inventory::generated::MARK) {
            return;
        }
        if !is_small || read.is_err() {
            self.files.insert(path.clone(), files::stamp(&path));
            return;
        }
        if !files::name_of(&path).ends_with(".md") {
            for mention in MENTION_SET.matches(&bytes).into_iter().map(|index| MENTIONS[index].0) {
                self.mentions.insert(mention);
                if mention == "vault" {
                    self.vaults.insert(path.clone());
                }
            }
            if DELEGATE.captures_iter(&bytes).any(|found| !matches!(&found[1], b"localhost" | b"127.0.0.1")) {
                self.mentions.insert("delegates");
            }
            let names = LOOKUPS.captures_iter(&bytes).filter_map(|found| found.get(1).or(found.get(2)));
            self.lookups.extend(names.map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned()));
        }
        let mode = about.permissions().mode() & 0o7777;
        if mode != 0o644 {
            self.modes.insert(path.clone(), mode);
        }
        self.files.insert(path, files::digest(bytes));
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys()
    }

    /// Each file's digest, by a path that is the same in every checkout.
    pub fn digests(&self, root: &Path) -> BTreeMap<String, String> {
        let key = |path: &Path| path.strip_prefix(root).unwrap_or(path).display().to_string();
        self.files.iter().map(|(path, digest)| (key(path), digest.clone())).collect()
    }

    /// Modes count here, so it may differ between checkouts.
    pub fn digest(&self, root: &Path) -> String {
        let mut digests = self.digests(root);
        for (path, mode) in &self.modes {
            *digests.entry(path.strip_prefix(root).unwrap_or(path).display().to_string()).or_default() +=
                &format!(" {mode:o}");
        }
        files::digest_of(&digests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scanned(text: &str) -> Tree {
        let folder = tempfile::tempdir().unwrap();
        fs_err::write(folder.path().join("main.yml"), text).unwrap();
        Tree::scan([folder.path().into()])
    }

    #[test]
    fn a_lookup_is_seen_however_it_is_quoted_or_folded() {
        let forms = [
            "{{ lookup('env', 'A') }}",
            "'{{ lookup(''env'', ''A'') }}'",
            r#""{{ q(\"env\", \"A\") }}""#,
            "{{ query (\r\n  'env',\n 'A') }}",
            r#""{{ lookup(\n  'env') }}""#,
            "with_env: A",
        ];
        for form in forms {
            assert_eq!(Vec::from_iter(scanned(form).lookups), ["env"], "{form}");
        }
    }

    #[test]
    fn a_generated_file_is_no_input_however_large() {
        let text = crate::inventory::generated::with_header('#', "") + &"\n".repeat(LARGEST_READ as usize);
        assert_eq!(scanned(&text).paths().count(), 0);
        assert_eq!(scanned(&text[HEADER / 2..]).paths().count(), 1);
    }

    #[test]
    fn a_task_ties_its_host_to_another_unless_it_is_delegated_to_the_controller() {
        for (to, ties) in [("localhost", false), ("'127.0.0.1'", false), ("lb1", true), ("\"{{ item }}\"", true)] {
            assert_eq!(scanned(&format!("delegate_to: {to}\n")).mentions.contains("delegates"), ties, "{to}");
        }
    }
}
