//! `init` in an existing repository: works out settings from its files, and says what it could not.
//!
//! Each environment gets a whole set of settings, with its name written as `{env}`. What is the same in all
//! of them goes to `baobab.yml`, and the rest to each `environment.yml`.

mod ansible;
mod layout;
mod module;
mod shape;
mod stacks;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

pub use module::files_written_by;

use super::command_in;
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::reporter::Reporter;
use crate::terraform::Source;
use crate::{files, names, yaml};

const MAX_DEPTH: usize = 8;
/// Folders that hold other people's files, or no settings.
const PASSED_OVER: [&str; 8] =
    ["node_modules", "venv", "target", "roles", "collections", "ansible_collections", "examples", "tests"];

/// The repository's files, and somewhere to put what can't be told from them.
struct Repository<'a> {
    root: &'a Path,
    /// The shallowest first.
    files: Vec<PathBuf>,
    reporter: &'a Reporter<'a>,
}

impl Repository<'_> {
    fn show(&self, path: &Path) -> String {
        files::relative(path, self.root)
    }

    /// A path as the settings of `env` write it.
    fn written(&self, path: &Path, env: &str) -> String {
        super::review::replace_word(&self.show(path), env, "{env}")
    }

    fn doubt(&self, doubt: Problem) {
        self.reporter.warn(doubt);
    }
}

pub fn write(root: &Path, reporter: &Reporter<'_>) -> Result<()> {
    let walk = ignore::WalkBuilder::new(root)
        .standard_filters(false)
        .hidden(true)
        .max_depth(Some(MAX_DEPTH))
        .filter_entry(|entry| !PASSED_OVER.iter().any(|name| entry.file_name() == *name))
        .build();
    let mut found: Vec<_> = walk.flatten().map(ignore::DirEntry::into_path).filter(|path| path.is_file()).collect();
    found.sort_by_key(|path| (path.iter().count(), path.clone()));
    let repository = Repository { root, files: found, reporter };

    let layout = layout::find(&repository);
    if layout.is_empty() {
        let nothing = problem(format!("{} is not empty, and has no Terraform root to adopt", root.display()));
        return Err(nothing.hint("for a new lab, name a new folder: `baobab init lab`").into());
    }
    let ansible = ansible::Found::in_repository(&repository);
    let mut own: BTreeMap<&String, Map<String, Value>> =
        layout.iter().map(|(env, roots)| (env, settings(&repository, &ansible, env, roots))).collect();
    let mut general = own.values().next().cloned().unwrap_or_default();
    general.retain(|key, value| key != "protected" && own.values().all(|own| own.get(key) == Some(value)));
    own.values_mut().for_each(|own| own.retain(|key, _| !general.contains_key(key)));

    for (env, own) in own {
        if !own.is_empty() || !root.join("terraform/environments").join(env).is_dir() {
            let file = format!("environments/{env}/environment.yml");
            propose(&repository, &file, &format!("The environment {env}. This overrides baobab.yml."), own)?;
        }
    }
    propose(&repository, "baobab.yml", "Defaults for every environment. `baobab schema` has every key.", general)?;

    say_what_is_optional(&repository, layout.values().flatten());
    reporter.next(command_in(root, "baobab validate"));
    layout.keys().take(1).for_each(|env| reporter.next(format!("baobab plan {env}")));
    Ok(())
}

fn settings(repo: &Repository<'_>, ansible: &ansible::Found, env: &str, roots: &[layout::Root]) -> Map<String, Value> {
    let read: Vec<_> = roots.iter().map(stacks::Read::new).collect();
    let mut settings = ansible.propose(repo, env, roots, read.iter().any(stacks::Read::has_hosts));
    let generate = settings.get("inventory").is_none_or(|inventory| inventory["generate"] != false);
    let stacks = stacks::propose(repo, env, &read, generate);
    let is_default = stacks.values().eq([&json!({ "dir": "terraform/environments/{env}" })]);
    if !is_default {
        settings.insert("stacks".into(), stacks.into());
    }
    if ["prod", "production"].contains(&env) {
        settings.insert("protected".into(), true.into());
    }
    let is_for_tofu = |root: &layout::Root| {
        std::fs::read_to_string(root.dir.join(".terraform.lock.hcl")).is_ok_and(|lock| lock.contains("opentofu"))
            || files::entries(&root.dir)
                .iter()
                .any(|path| files::name_of(path).trim_end_matches(".json").ends_with(".tofu"))
    };
    if roots.iter().any(is_for_tofu) {
        settings.insert("terraform".into(), json!({ "binary": "tofu" }));
    }
    settings
}

fn propose(repo: &Repository<'_>, file: &str, comment: &str, settings: Map<String, Value>) -> Result<()> {
    let path = repo.root.join(file);
    let text = if settings.is_empty() { String::new() } else { yaml::render(&settings.into()) };
    if path.symlink_metadata().is_err() {
        files::write(&path, format!("---\n# {comment}\n{text}"))?;
        repo.reporter.changed(format!("wrote {file}"));
    } else if !text.is_empty() {
        repo.doubt(problem(format!("{file} exists, and was left as it is; it would have held")).with(text.lines()));
    }
    Ok(())
}

fn say_what_is_optional<'a>(repo: &Repository<'_>, roots: impl Iterator<Item = &'a layout::Root>) {
    let kinds: Vec<String> = roots.flat_map(|root| Source::of_folder(&root.dir).resource_types).collect();
    let mut unset = vec!["dns  zones for the hosts, given dns.zone and a group of servers"];
    if kinds.iter().any(|kind| kind.starts_with("proxmox_virtual_environment")) {
        unset.push("platform  status, drift and snapshots, given kind: proxmox, its endpoint and a token");
    }
    repo.reporter.note(problem("the files don't tell these optional settings").with(unset));
    let others = kinds.iter().filter(|kind| ["proxmox_vm_qemu", "proxmox_lxc"].contains(&kind.as_str()));
    let others: std::collections::BTreeSet<_> = others.collect();
    if !others.is_empty() {
        let foreign = problem(format!("baobab knows only the guests of bpg/proxmox, not {}", names::list(others)));
        repo.doubt(foreign.hint("they are applied, but a new one is not bootstrapped and its host key is not renewed"));
    }
}
