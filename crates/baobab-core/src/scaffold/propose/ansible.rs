//! The `ansible`, `playbooks` and `inventory` settings for an existing repository.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::layout::Root;
use super::{Repository, files_written_by};
use crate::error::problem;
use crate::inventory::generated::Existing;
use crate::scaffold::review::has_word;
use crate::{files, yaml};

const LIMITS: yaml::Limits = yaml::Limits { depth: 64, expanded: 4 << 20, tags: true };
const SITE_NAMES: [&str; 4] = ["site", "main", "playbook", "all"];
const INVENTORY_NAMES: [&str; 3] = ["inventories", "inventory", "hosts"];
const INVENTORY_ENDS: [&str; 5] = ["", ".ini", ".yml", ".yaml", ".json"];

pub struct Found {
    dir: PathBuf,
    /// The keys of its `ansible.cfg`.
    config: BTreeMap<String, String>,
    playbooks: Vec<PathBuf>,
}

fn stem(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

fn is_playbook(path: &Path) -> bool {
    let is_play = |play: &Value| {
        ["hosts", "import_playbook", "ansible.builtin.import_playbook"].iter().any(|key| play.get(key).is_some())
    };
    let is_small = path.metadata().is_ok_and(|found| found.len() < 1 << 20);
    let is_yaml = path.extension().is_some_and(|end| end == "yml" || end == "yaml");
    let text = (is_small && is_yaml).then(|| files::read_text(path).ok()?).flatten();
    let document = text.filter(|text| yaml::runaway_brackets(text).is_none()).map(|text| yaml::parse(&text, LIMITS));
    matches!(document, Some(Ok(Value::Array(plays))) if plays.iter().any(is_play))
}

impl Found {
    pub fn in_repository(repo: &Repository<'_>) -> Self {
        let file = repo.files.iter().find(|path| files::name_of(path) == "ansible.cfg");
        let text = file.and_then(|file| files::read_text(file).ok()?).unwrap_or_default();
        let pairs = text.lines().filter_map(|line| line.split_once(['=', ':']));
        let fallback = Some(repo.root.join("ansible")).filter(|dir| dir.is_dir()).unwrap_or(repo.root.into());
        Self {
            dir: file.and_then(|file| file.parent()).map_or(fallback, PathBuf::from),
            config: pairs.map(|(key, value)| (key.trim().into(), value.trim().into())).collect(),
            playbooks: repo.files.iter().filter(|path| is_playbook(path)).cloned().collect(),
        }
    }

    /// `has_hosts` says whether an inventory could be generated.
    pub fn propose(&self, repo: &Repository<'_>, env: &str, roots: &[Root], has_hosts: bool) -> Map<String, Value> {
        let dir = (self.dir != repo.root).then(|| ("dir", repo.show(&self.dir)));
        let sections = [
            ("ansible", dir.into_iter().collect()),
            ("playbooks", self.playbooks(repo, env)),
            ("inventory", self.inventory(repo, env, roots, has_hosts)),
        ];
        sections.into_iter().filter(|(_, value)| *value != json!({})).map(|(key, value)| (key.into(), value)).collect()
    }

    fn playbooks(&self, repo: &Repository<'_>, env: &str) -> Value {
        let named = |name: &str| {
            let named = || self.playbooks.iter().filter(move |path| stem(path) == name);
            named().find(|path| has_word(&repo.show(path), env)).or_else(|| named().next())
        };
        let only = self.playbooks.first().filter(|_| self.playbooks.len() == 1);
        let site = SITE_NAMES.into_iter().chain([env]).find_map(named).or(only);
        if site.is_none() {
            let unknown = problem("can't tell which playbook configures the hosts");
            let unknown = unknown.with(self.playbooks.iter().take(10).map(|path| repo.show(path)));
            repo.doubt(unknown.hint("name it, or several in their order, in playbooks.site"));
        }
        let steps =
            [("site", site), ("bootstrap", named("bootstrap").filter(|path| site.is_some_and(|site| site != *path)))];
        let steps = steps.into_iter().filter_map(|(step, path)| Some((step, repo.written(path?, env))));
        steps.filter(|(step, path)| *path != format!("playbooks/{step}.yml")).collect()
    }

    fn configured_inventory(&self, repo: &Repository<'_>) -> Option<PathBuf> {
        let first = self.config.get("inventory")?.split(',').next()?.trim();
        Some(files::tidy(&self.dir.join(first))).filter(|path| path.starts_with(repo.root) && !first.starts_with('~'))
    }

    /// The places where the environment's inventory may be, the likeliest first.
    fn inventory_places(&self, repo: &Repository<'_>, env: &str) -> Vec<PathBuf> {
        let configured = self.configured_inventory(repo);
        let usual = [self.dir.as_path(), repo.root].map(|base| INVENTORY_NAMES.map(|name| base.join(name))).concat();
        let spellings = |path: PathBuf| INVENTORY_ENDS.map(|end| PathBuf::from(format!("{}{end}", path.display())));
        let own = usual.iter().chain(&configured).map(|holder| holder.join(env));
        let own = own.chain([repo.root.join("environments").join(env).join("inventory")]).flat_map(spellings);
        // A folder of inventories, or one of them, is not this environment's.
        let is_general = |path: &PathBuf| {
            let is_others = |part: &Path| super::layout::is_usual_name(stem(part)) && stem(part) != env;
            !path.strip_prefix(repo.root).unwrap_or(path).ancestors().any(is_others)
                && !files::entries(path).iter().any(|entry| is_others(entry))
                && files::name_of(path) != "inventories"
        };
        let general = configured.clone().into_iter().chain(usual.iter().cloned().flat_map(spellings));
        own.chain(general.filter(is_general)).collect()
    }

    fn inventory(&self, repo: &Repository<'_>, env: &str, roots: &[Root], has_hosts: bool) -> Value {
        let as_it_is = |path: &Path| json!({ "dir": repo.written(path, env), "generate": false });
        let written: Vec<PathBuf> = roots.iter().flat_map(|root| files_written_by(&root.dir)).collect();
        let is_inventory = |path: &Path| {
            let is_named = stem(path).contains("inventory") || ["hosts", env].contains(&stem(path));
            is_named && !path.is_dir() && !matches!(Existing::read(path), Ok(Existing::Generated { .. }))
        };
        let is_there = |place: &PathBuf| place.exists() || written.iter().any(|file| file.starts_with(place));
        let place = self.inventory_places(repo, env).into_iter().find(is_there);
        let place = place.or_else(|| written.iter().find(|file| is_inventory(file)).cloned());
        // Something that can't be seen from here writes it.
        let place = place.or_else(|| self.configured_inventory(repo).filter(|path| !has_hosts && !path.exists()));
        let lists_hosts = |place: &PathBuf| {
            let inside = written.iter().filter(|file| file.parent() == Some(place)).cloned();
            !place.is_dir() || files::entries(place).into_iter().chain(inside).any(|file| is_inventory(&file))
        };
        if let Some(place) = place.as_ref().filter(|place| lists_hosts(place) || !has_hosts) {
            return as_it_is(place);
        }
        if !has_hosts {
            let none = problem(format!("{env} has no inventory, and no output to make one from"));
            repo.doubt(none.hint("set inventory.dir and inventory.generate: false, or add an output vms"));
        } else if !self.config.contains_key("remote_user") {
            let unknown = problem("can't tell the user and key with which hosts are reached");
            repo.reporter.note(unknown.hint("unless group_vars or ~/.ssh/config give them, set ssh.user and ssh.key"));
        }
        let defaults = ["inventories/{env}", "environments/{env}/inventory"];
        let dir = place.map(|place| repo.written(&place, env)).filter(|dir| !defaults.contains(&dir.as_str()));
        dir.map(|dir| ("dir", dir)).into_iter().collect()
    }
}
