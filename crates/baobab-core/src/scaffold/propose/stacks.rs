//! The `stacks` setting for one environment's roots: their order, inputs, states and hosts.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::layout::Root;
use super::module::Module;
use super::{Repository, shape};
use crate::error::problem;
use crate::scaffold::review::has_word;
use crate::terraform::Source;
use crate::{files, names};

pub struct Read<'a> {
    root: &'a Root,
    source: Source,
    module: Rc<Module>,
}

/// An output that lists hosts.
struct Listing {
    output: String,
    has_objects: bool,
    keys: Map<String, Value>,
}

impl<'a> Read<'a> {
    pub fn new(root: &'a Root) -> Self {
        let is_automatic = |path: &PathBuf| {
            files::name_of(path) == "terraform.tfvars" || files::name_of(path).ends_with(".auto.tfvars")
        };
        let automatic = files::entries(&root.dir).into_iter().filter(is_automatic);
        let var_files: Vec<_> = automatic.chain(root.var_files.clone()).collect();
        Self { root, source: Source::of_folder(&root.dir), module: Module::root(&root.dir, &var_files) }
    }

    pub fn has_hosts(&self) -> bool {
        self.source.outputs.contains_key("vms") || !self.listings().is_empty()
    }

    /// The likeliest first.
    fn listings(&self) -> Vec<Listing> {
        let listing = |name: &String| {
            let output = self.module.output(name)?;
            Some(Listing { output: name.clone(), has_objects: shape::has_objects(&output), keys: shape::of(&output)? })
        };
        let mut found: Vec<_> = self.source.outputs.keys().filter_map(listing).collect();
        found.sort_by_key(|listing| (listing.output != "vms", !listing.has_objects));
        found
    }

    /// The number of a layer such as `10-network`.
    fn layer(&self) -> Option<u32> {
        files::name_of(&self.root.dir).split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }
}

/// `generate` says whether the inventory is made from the stacks' outputs.
pub fn propose(repo: &Repository<'_>, env: &str, all: &[Read<'_>], generate: bool) -> Map<String, Value> {
    let stack = |one: &Read<'_>| {
        let var_files: Vec<_> = one.root.var_files.iter().map(|file| repo.written(file, env)).collect();
        let keys = [
            ("dir", json!(repo.written(&one.root.dir, env))),
            ("var_files", json!(var_files)),
            ("backend", backend(repo, env, one).into()),
            ("inputs", inputs(one, all).into()),
            ("depends_on", json!(earlier_layer(repo, one, all))),
            ("hosts", if generate { hosts(repo, one) } else { json!({}) }),
        ];
        let said = keys.into_iter().filter(|(_, value)| *value != json!([]) && *value != json!({}));
        (one.root.name.clone(), said.collect())
    };
    all.iter().map(stack).collect()
}

/// A variable with no value, where exactly one other stack has an output of its name.
fn inputs(one: &Read<'_>, all: &[Read<'_>]) -> Map<String, Value> {
    let comes_later = |other: &Read<'_>| one.layer().zip(other.layer()).is_some_and(|(own, other)| other >= own);
    let source = |name: &String| {
        // An output that only repeats a variable of the same name is no source.
        let gives = |other: &&Read<'_>| {
            other.source.outputs.contains_key(name) && !other.source.variables.contains_key(name) && !comes_later(other)
        };
        match all.iter().filter(gives).collect::<Vec<_>>()[..] {
            [only] => Some((name.clone(), format!("{}.{name}", only.root.name).into())),
            _ => None,
        }
    };
    let unset = one.source.variables.iter().filter(|(name, variable)| variable.required && !one.module.is_given(name));
    unset.filter_map(|(name, _)| source(name)).collect()
}

fn earlier_layer<'a>(repo: &Repository<'_>, one: &Read<'_>, all: &'a [Read<'_>]) -> Vec<&'a String> {
    let beside = || all.iter().filter(|other| other.root.dir.parent() == one.root.dir.parent());
    let previous = beside().filter_map(Read::layer).filter(|layer| Some(*layer) < one.layer()).max();
    if previous.is_none() && all.len() > 1 && one.module.reads_other_states() {
        let unordered = problem(format!("can't tell whose state {} reads", repo.show(&one.root.dir)));
        repo.doubt(unordered.hint(format!("name those stacks in stacks.{}.depends_on", one.root.name)));
    }
    beside().filter(|other| previous.is_some() && other.layer() == previous).map(|other| &other.root.name).collect()
}

/// A wrong guess here would mean an empty state, so in doubt nothing is proposed, and baobab refuses to run.
fn backend(repo: &Repository<'_>, env: &str, one: &Read<'_>) -> Map<String, Value> {
    let dir = &one.root.dir;
    let path = |path: &str| Map::from_iter([("path".to_string(), path.into())]);
    let is_settings = |file: &&PathBuf| {
        let name = files::name_of(file);
        file.starts_with(dir)
            && (name.ends_with(".tfbackend") || (repo.show(file).contains("backend") && !name.ends_with(".tf")))
            && (!one.root.shared || has_word(&repo.show(file), env))
    };
    let (kind, config) = one.source.backend.clone().unwrap_or(("local".into(), Map::new()));
    let settings = repo.files.iter().find(is_settings).filter(|_| one.source.backend.is_some());
    let is_state = |file: &&PathBuf| file.starts_with(dir) && files::name_of(file).ends_with(".tfstate");
    let states: Vec<&PathBuf> = repo.files.iter().filter(is_state).collect();
    let own: Vec<_> = states.iter().filter(|file| has_word(&files::relative(file, dir), env)).collect();
    let unknown = match (settings, &own[..]) {
        (Some(file), _) => format!("its settings seem to be in {}", repo.show(file)),
        (None, _) if kind != "local" && (one.root.shared || config.is_empty()) => format!("its backend is {kind}"),
        (None, _) if !one.root.shared => return Map::new(),
        (None, [file]) => {
            return path(&crate::scaffold::review::replace_word(&files::relative(file, dir), env, "{env}"));
        }
        (None, []) if dir.join("terraform.tfstate.d").is_dir() && !has_default_state(dir) => {
            return path("terraform.tfstate.d/{env}/terraform.tfstate");
        }
        (None, []) if !has_default_state(dir) && config.is_empty() => {
            let new = problem(format!("{} has no state of {env} here, so a new one is proposed", repo.show(dir)));
            repo.doubt(new.hint("if its VMs exist, point the stack's backend at their state before `baobab up`"));
            return path("{env}.tfstate");
        }
        _ => format!("it has the states {}", names::list(states.iter().map(|file| repo.show(file)))),
    };
    let unplaced = problem(format!("can't tell where {} keeps the state of {env}", repo.show(dir))).at(unknown);
    repo.doubt(unplaced.hint(format!("write its -backend-config values under stacks.{}.backend", one.root.name)));
    Map::new()
}

fn has_default_state(dir: &Path) -> bool {
    dir.join("terraform.tfstate").exists()
}

fn hosts(repo: &Repository<'_>, one: &Read<'_>) -> Value {
    let (place, listings) = (repo.show(&one.root.dir), one.listings());
    if one.source.outputs.contains_key("vms") && listings.first().is_none_or(|first| first.output != "vms") {
        let unread = problem(format!("can't tell the shape of the output vms of {place}"));
        repo.doubt(unread.hint("if `baobab plan` finds no address in it, set the stack's hosts.ip"));
        return json!({});
    }
    let Some((first, others)) = listings.split_first() else {
        let none = problem(format!("no output of {place} was seen to list hosts"));
        repo.reporter.note(none.hint("if one does, name it in the stack's hosts.output"));
        return false.into();
    };
    // VMs and containers are often listed apart, while other outputs tend to repeat the same hosts.
    let is_for_containers = |listing: &Listing| {
        listing.output.split('_').any(|word| ["lxc", "ct", "container"].contains(&word.trim_end_matches('s')))
    };
    let second =
        others.iter().find(|other| other.keys == first.keys && is_for_containers(other) != is_for_containers(first));
    let taken: Vec<&String> = [first].into_iter().chain(second).map(|listing| &listing.output).collect();
    let passed: Vec<_> = others.iter().map(|other| &other.output).filter(|name| !taken.contains(name)).collect();
    if !passed.is_empty() {
        let (taken, passed) = (names::list(&taken), names::list(passed));
        let several = problem(format!("the hosts of {place} are taken from {taken}, not from {passed}"));
        repo.doubt(several.hint("if those list other hosts, add them to the stack's hosts.output"));
    }
    let mut keys = first.keys.clone();
    match taken[..] {
        [only] if only == "vms" => None,
        [only] => keys.insert("output".into(), json!(only)),
        _ => keys.insert("output".into(), json!(taken)),
    };
    keys.into()
}
