//! Which files are inventories, also those that are yet to be made.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::ansible::Config;
use super::naming;
use super::repository::{
    Repository, document, folder_of, is_sample, is_too_large, is_yaml, stem, terraform_text, text, words,
};
use super::stacks::Read;
use crate::inventory::generated::Existing;
use crate::{files, names};

const FOLDERS: [&str; 4] = ["inventory", "inventories", "hosts", "inv"];
/// Endings that an inventory doesn't have.
const OTHER_ENDS: [&str; 17] = [
    "md", "tf", "tofu", "hcl", "tfvars", "tpl", "tftpl", "tmpl", "j2", "cfg", "txt", "retry", "nix", "go", "pyc",
    "toml", "conf",
];

static REDIRECTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"[ \t]>>?[ \t]*\\?["']?([\w./${}-]+)"#).expect("a valid pattern"));

static SETS_CONNECTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\sansible_(ssh_)?(host|user|port|connection)=").expect("a valid pattern"));

fn is_in_folder(path: &Path) -> bool {
    folder_of(path).iter().rev().take(3).any(|part| FOLDERS[..2].iter().any(|name| part == *name))
}

fn has_fitting_end(path: &Path) -> bool {
    let (name, is_variables) =
        (files::name_of(path), path.iter().any(|part| part == "group_vars" || part == "host_vars"));
    !is_variables && !name.starts_with('.') && !name.split('.').skip(1).any(|end| OTHER_ENDS.contains(&end))
}

/// Whether its path alone says that a file is an inventory.
fn is_named(path: &Path) -> bool {
    let is_called = words(files::name_of(path)).any(|word| FOLDERS[..3].contains(&word.to_lowercase().as_str()));
    let is_ssh = files::name_of(path).contains("known_hosts");
    let is_payload = folder_of(path).iter().rev().take(4).any(|part| part == "roles" || part == "files");
    has_fitting_end(path) && !is_ssh && !is_payload && (is_called || is_in_folder(path))
}

fn is_inventory(path: &Path) -> bool {
    let is_data = is_yaml(path) || path.extension().is_none_or(|end| end == "json" || end == "ini");
    if !has_fitting_end(path) || !(is_data || is_named(path)) {
        return false;
    }
    if is_too_large(path) {
        return is_named(path);
    }
    let text = text(path);
    if text.starts_with("#!") {
        let runs = path.metadata().is_ok_and(|found| found.permissions().mode() & 0o111 != 0);
        return runs && is_named(path) && (text.contains("--list") || text.contains("_meta"));
    }
    if !is_named(path)
        && path.extension().is_none_or(|end| end != "ini")
        && !["hosts", "children", "ansible_", "plugin"].iter().any(|word| text.contains(word))
    {
        return false;
    }
    match document(&text) {
        Some(Value::Object(groups)) if groups.contains_key("plugin") => {
            is_named(path) || groups["plugin"].as_str().is_some_and(|plugin| plugin.split('.').count() == 3)
        }
        Some(Value::Object(groups)) if is_groups(&groups) => true,
        _ if is_yaml(path) || path.extension().is_some_and(|end| end == "json") => {
            is_named(path) && text.starts_with("$ANSIBLE_VAULT")
        }
        _ => is_ini(&text, is_named(path)),
    }
}

fn is_groups(groups: &serde_json::Map<String, Value>) -> bool {
    let is_key = |key: &String| ["hosts", "children", "vars"].contains(&key.as_str());
    let is_group = |group: &Value| group.is_null() || group.as_object().is_some_and(|group| group.keys().all(is_key));
    groups.values().all(is_group)
        && groups.values().any(|group| group["hosts"].is_object() || group["children"].is_object())
}

fn is_ini(text: &str, is_named: bool) -> bool {
    let lines: Vec<&str> =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';'])).collect();
    let is_host = |line: &&str| {
        let mut words = line.split(" #").next().unwrap_or_default().split_whitespace();
        words.next().is_some_and(|name| !name.contains('=')) && words.next().is_none_or(|word| word.find('=') > Some(0))
    };
    let sets_connection = lines.iter().any(|line| is_host(line) && SETS_CONNECTION.is_match(line));
    // A host may stand alone on its line, under its group's name.
    let is_group = |line: &&str| line.starts_with('[') && line.ends_with(']');
    let is_list = lines.iter().any(|line| !is_group(line))
        && lines.iter().all(|line| is_group(line) || (is_host(line) && !line.contains(['{', '}', '"'])));
    sets_connection
        || (is_named && lines.first().is_some_and(is_host))
        || (is_list && lines.first().is_some_and(is_group))
}

/// The files that are there, and those that git ignores and that a `.gitignore` or a sample tells of.
pub fn find(repo: &Repository) -> BTreeSet<PathBuf> {
    let mut found: BTreeSet<PathBuf> = repo.files.iter().filter(|path| is_inventory(path)).cloned().collect();
    let is_absent =
        |path: &PathBuf| !path.exists() && folder_of(path).is_dir() && is_named(path) && repo.is_ignored(path);
    let sampled = found.iter().filter(|path| is_sample(path)).map(|sample| {
        let parts = files::name_of(sample).split('.').filter(|part| !is_sample(Path::new(&format!("a.{part}"))));
        sample.with_file_name(parts.collect::<Vec<_>>().join("."))
    });
    let mut absent: Vec<PathBuf> = sampled.collect();
    for list in repo.named(".gitignore") {
        let text = text(list);
        let lines = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.contains(['*', '?', '[', '!', '#']) && !line.ends_with('/'));
        // A bare name counts in any folder, so it says where only in an inventory's own.
        let placed = lines.filter(|line| line.contains('/') || is_in_folder(list));
        absent.extend(placed.map(|line| files::tidy(&folder_of(list).join(line.trim_start_matches('/')))));
    }
    // A name with no ending may as well be a folder's.
    found.extend(
        absent.into_iter().filter(|path| is_absent(path) && (path.extension().is_some() || stem(path) == "hosts")),
    );
    found
}

/// The inventories that a root writes, by a `local_file` or a provisioner's redirection.
pub fn written_by(one: &Read<'_>) -> Vec<PathBuf> {
    let dir = &one.root.dir;
    let is_one = |(file, content): &(PathBuf, String)| {
        is_named(file) || (has_fitting_end(file) && (content.contains("ansible_host") || content.contains("inventory")))
    };
    let mut found: Vec<PathBuf> =
        one.module.files_written(dir, 2).into_iter().filter(is_one).map(|(file, _)| file).collect();
    for redirection in REDIRECTION.captures_iter(&terraform_text(&one.root.code)) {
        let name = redirection[1].replace("${path.module}", ".").replace("${path.root}", ".");
        let file = files::tidy(&dir.join(&name));
        found.extend((!name.contains('$') && !name.starts_with('/') && is_named(&file)).then_some(file));
    }
    found
}

/// Whatever Ansible may read in a folder that it is given, be it known for an inventory or not.
pub fn read_in(folder: &Path) -> Vec<PathBuf> {
    let is_entered =
        |entry: &ignore::DirEntry| !["group_vars", "host_vars", "vars_plugins"].contains(&files::name_of(entry.path()));
    let mut walk = ignore::WalkBuilder::new(folder);
    let found = walk.standard_filters(false).hidden(true).follow_links(true).filter_entry(is_entered).build().flatten();
    let has_content = |path: &PathBuf| path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    let is_read =
        |path: &PathBuf| (has_fitting_end(path) || files::name_of(path).ends_with(".toml")) && !is_sample(path);
    found
        .map(ignore::DirEntry::into_path)
        .filter(|path| has_content(path) && is_read(path) && !is_baobabs(path))
        .collect()
}

pub fn is_baobabs(path: &Path) -> bool {
    path.is_file() && matches!(Existing::read(path), Ok(Existing::Generated { .. }))
}

/// The names in the inventories' paths, but for those that an `ansible.cfg` has Ansible read together.
pub fn sites(repo: &Repository, all: &BTreeSet<PathBuf>, configs: &[Config]) -> BTreeSet<String> {
    let is_read = |config: &Config, file: &Path| config.inventories.iter().any(|source| file.starts_with(source));
    let with_others = |file: &Path| {
        configs
            .iter()
            .any(|config| is_read(config, file) && all.iter().filter(|other| is_read(config, other)).count() > 1)
    };
    let apart: Vec<&PathBuf> = all.iter().filter(|file| repo.aside(file).is_none() && !with_others(file)).collect();
    let mut bearers: BTreeMap<String, usize> = BTreeMap::new();
    for file in &apart {
        let folder = repo.show(folder_of(file));
        for name in folder.split('/').chain([stem(file)]).collect::<BTreeSet<_>>() {
            *bearers.entry(name.into()).or_default() += 1;
        }
    }
    let is_site = |name: &str| {
        names::is_word(name)
            && !naming::is_common(name)
            && !FOLDERS.contains(&name)
            && !["ansible", "terraform"].contains(&name)
    };
    bearers.into_iter().filter(|(name, count)| is_site(name) && *count < apart.len()).map(|(name, _)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::super::repository::tests::repository;
    use super::*;

    #[test]
    fn an_inventory_is_known_by_what_it_holds() {
        let inventories = [
            ("a/hosts", "# mine\n[web]\nweb1\n"),
            ("a/lab.ini", "web1 ansible_host=10.0.0.1"),
            ("a/lean.ini", "[web]\r\nweb1\r\n"),
            ("a/machines.yml", "all:\n  children:\n    web:\n"),
            ("inventory/pve.proxmox.yml", "plugin: community.proxmox.proxmox"),
        ];
        let others = [
            ("b/hosts", "10.0.0.1 web1 web1.lab"),
            ("b/ingress.yml", "ingress:\n  enabled: true\n  hosts: { a: 1 }"),
            ("b/inventory.yml", "- hosts: all"),
            ("b/php.ini", "[PHP]\nhosts = 1"),
            ("b/inventory.tpl", "${name} ansible_host=${ip}"),
            ("inventory/group_vars/all.yml", "x: { hosts: { a: 1 } }"),
        ];
        let (_folder, repo) = repository(&[&inventories[..], &others].concat());
        let found: Vec<String> = find(&repo).iter().map(|path| repo.show(path)).collect();
        assert_eq!(found, inventories.map(|(path, _)| path));
    }
}
