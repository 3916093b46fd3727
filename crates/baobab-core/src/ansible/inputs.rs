//! What a host's playbook runs depend on, so that `--changed` can leave out hosts for which nothing has.
//!
//! Nothing here understands Jinja. A file or variable that so much as mentions a way to reach further
//! makes everything that it might reach an input.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

use super::Survey;
use super::view::inventory_dir;
use crate::config::{Environment, Stage};
use crate::files;

/// Patterns that both Python and Rust read, for variables and for files.
pub const MENTIONS: [(&str, &str); 5] = [
    ("hostvars", r"hostvars"),
    ("records", r"baobab_dns_records|baobab_dns\W+zones|/[^/\n]*\.zone\b"),
    ("roles", r"include_role|import_role|(?:^|\n)[^#\n]*roles/"),
    ("lab", r"\.\./|/\.\.|inventory_dir|playbook_dir *\||(?:^|\n)[^#\n]*(?:group|host)_vars/"),
    ("vault", r"\$ANSIBLE_VAULT;"),
];
pub const LOOKUP: &str = r#"\b(?:lookup|query|q) *\( *\\?["']?([\w.]+)"#;
/// Lookups whose answer rests on variables and tracked files alone.
const PURE_LOOKUPS: [&str; 18] = [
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
const IMPURE_LOOP: &str = r"\bwith_(env|pipe|lines|url|password|random_choice|\w+\.[\w.]+):";
const NEVER_INPUTS: [&str; 12] = [
    ".git",
    ".baobab",
    ".terraform",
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

static MENTION_SET: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(MENTIONS.map(|(_, pattern)| format!("(?-u){pattern}"))).expect("valid patterns"));
static LOOKUPS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?-u){LOOKUP}|{IMPURE_LOOP}")).expect("a valid pattern"));

/// Files by content, and what they mention.
#[derive(Debug, Default)]
pub struct Tree {
    files: BTreeMap<PathBuf, String>,
    pub mentions: BTreeSet<&'static str>,
    lookups: BTreeSet<String>,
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
            walk.filter_entry(move |entry| {
                let name = files::name_of(entry.path());
                !(NEVER_INPUTS.contains(&name)
                    || name.contains(".tfstate")
                    || name.ends_with(".retry")
                    || but.iter().any(|left| left == entry.path()))
            });
            walk.build().flatten().filter(|entry| entry.path().is_file()).for_each(|entry| tree.add(entry.into_path()));
        }
        tree
    }

    fn add(&mut self, path: PathBuf) {
        let is_small = path.metadata().is_ok_and(|found| found.len() <= LARGEST_READ);
        let Some(bytes) = is_small.then(|| std::fs::read(&path).ok()).flatten() else {
            self.files.insert(path.clone(), files::stamp(&path));
            return;
        };
        if String::from_utf8_lossy(&bytes[..bytes.len().min(64)]).contains(crate::inventory::generated::MARK) {
            return;
        }
        if !files::name_of(&path).ends_with(".md") {
            self.mentions.extend(MENTION_SET.matches(&bytes).into_iter().map(|index| MENTIONS[index].0));
            let names = LOOKUPS.captures_iter(&bytes).filter_map(|found| found.get(1).or(found.get(2)));
            self.lookups.extend(names.map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned()));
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

    pub fn digest(&self, root: &Path) -> String {
        files::digest_of(&self.digests(root))
    }
}

/// The folders of the playbooks, and what else every play can reach.
fn common_paths(env: &Environment, survey: &Survey) -> BTreeSet<PathBuf> {
    let playbooks = env.playbooks.values().flatten().filter_map(|playbook| Some(playbook.parent()?.into()));
    let plays = survey.playbooks.values().flatten().map(|play| play.dir.clone());
    let beside =
        ["ansible.cfg", "files", "templates", "vars", "tasks", "collections"].map(|name| env.ansible_dir.join(name));
    let plugins =
        ["DEFAULT_MODULE_PATH", "DEFAULT_FILTER_PLUGIN_PATH"].into_iter().flat_map(|setting| survey.paths(setting));
    playbooks
        .chain(plays)
        .chain(beside)
        .chain(plugins)
        .chain(survey.config_file.clone())
        .chain(env.watch.iter().cloned())
        .collect()
}

/// What is no playbook's business, should the playbooks lie at the lab's root.
fn elsewhere(env: &Environment) -> Vec<PathBuf> {
    ["terraform", "environments", "inventories", "baobab.yml"].iter().map(|name| env.lab.root.join(name)).collect()
}

/// Every file that decides what the playbooks do in this environment.
pub fn all_files(env: &Environment, survey: &Survey) -> Tree {
    let roles = survey.playbooks.values().flatten().flat_map(|play| play.roles.iter().cloned());
    let inventory = match env.inventory.is_file() {
        true => ["group_vars", "host_vars"].map(|name| inventory_dir(env).join(name)).to_vec(),
        false => Vec::new(),
    };
    let own = [env.inventory.clone()].into_iter().chain(inventory).chain(env.settings_files());
    Tree::scan_but(
        common_paths(env, survey).into_iter().chain(roles).chain(own).collect::<BTreeSet<_>>(),
        &elsewhere(env),
        false,
    )
}

/// Digests by what they are of, and a reason if the host must run whatever they say.
pub struct HostInputs {
    pub digests: BTreeMap<String, String>,
    pub doubt: Option<String>,
    /// It may read other hosts' variables and facts.
    pub reads_others: bool,
}

/// `fleet` and `zones` are digests of the members with their addresses and groups, and of the records.
pub fn of_hosts(env: &Environment, survey: &Survey, fleet: &str, zones: &str) -> BTreeMap<String, HostInputs> {
    let root = &env.lab.root;
    let common = common_paths(env, survey);
    let role_folders: BTreeSet<PathBuf> =
        common.iter().map(|dir| dir.join("roles")).chain(survey.paths("DEFAULT_ROLES_PATH")).collect();
    // Variables count by their values for each host, and roles by the plays that name them.
    let beside = common.iter().map(PathBuf::as_path).chain([inventory_dir(env)]);
    let variables = beside.flat_map(|dir| [dir.join("group_vars"), dir.join("host_vars")]);
    let by_value: Vec<PathBuf> = variables.chain([env.inventory.clone()]).collect();
    let teardown = &env.playbooks[&Stage::Teardown];
    let apart: Vec<PathBuf> =
        by_value.iter().chain(&role_folders).chain(teardown).cloned().chain(elsewhere(env)).collect();
    let digested = |tree: Tree| (tree.digest(root), tree);
    // What Ansible read on the survey may lie anywhere, as a play's vars_files can.
    let all_plays = survey.playbooks.values().flatten();
    let counted: Vec<&PathBuf> = all_plays.flat_map(|play| &play.roles).chain(&by_value).chain(&role_folders).collect();
    let read = survey.read.iter().filter(|file| !counted.iter().any(|folder| file.starts_with(folder)));
    let read = read.filter(|file| !teardown.contains(file));
    let common = digested(Tree::scan_but(common.iter().chain(read).cloned(), &apart, false));
    let all_roles = std::cell::LazyCell::new(|| digested(Tree::scan(role_folders)));
    let whole_lab = std::cell::LazyCell::new(|| Tree::scan_but([root.clone()], &[], true).digest(root));
    let all_variables = files::digest_of(&survey.hosts.values().map(|host| &host.vars_digest).collect::<Vec<_>>());

    let playbooks = [&env.playbooks[&Stage::Prepare][..], &env.playbooks[&Stage::Site]].concat();
    let mut roles_of: BTreeMap<&str, BTreeSet<&PathBuf>> = BTreeMap::new();
    for play in survey.plays(&playbooks) {
        play.hosts.iter().for_each(|host| roles_of.entry(host).or_default().extend(&play.roles));
    }
    let used: BTreeSet<&PathBuf> = roles_of.values().flatten().copied().collect();
    let roles: BTreeMap<&PathBuf, _> =
        used.into_iter().map(|role| (role, digested(Tree::scan([role.clone()])))).collect();
    let by_anyone = survey.plays(&playbooks).flat_map(|play| play.roles.difference(&play.servers_roles));
    let by_anyone: BTreeSet<&PathBuf> = by_anyone.collect();
    let grows = survey.plays(&playbooks).any(|play| play.grows);
    let steps: Vec<String> = playbooks.iter().map(|playbook| env.lab.show(playbook)).collect();

    let installed = super::requirements::identity(env, survey);

    let inputs = |(name, own_roles): (&str, BTreeSet<&PathBuf>)| {
        let host = survey.hosts.get(name);
        let mut trees: Vec<&Tree> = own_roles.iter().map(|role| &roles[role].1).chain([&common.1]).collect();
        let in_variables = |what: &str| host.is_some_and(|host| host.mentions.contains(what));
        let mut digests = BTreeMap::from([
            ("its variables".to_string(), host.map(|host| host.vars_digest.clone()).unwrap_or_default()),
            ("the playbooks".into(), files::digest_of(&(&common.0, &steps, &survey.ansible_version))),
            ("the fleet".into(), fleet.into()),
        ]);
        digests.extend(installed.clone().map(|digest| ("the requirements".into(), digest)));
        for role in &own_roles {
            // Two roles may share a name.
            *digests.entry(format!("the role {}", files::name_of(role))).or_default() += &roles[role].0;
        }
        if trees.iter().any(|tree| tree.mentions.contains("roles")) {
            digests.insert("a role that it may include".into(), all_roles.0.clone());
            trees.push(&all_roles.1);
        }
        let mentions = |what: &str| in_variables(what) || trees.iter().any(|tree| tree.mentions.contains(what));
        let serves = env.dns.as_ref().zip(host).is_some_and(|(dns, host)| host.groups.contains(&dns.group));
        let is_skipped =
            |tree: &Tree| own_roles.iter().any(|role| !by_anyone.contains(role) && std::ptr::eq(tree, &roles[role].1));
        let reads_zones =
            in_variables("records") || trees.iter().any(|tree| tree.mentions.contains("records") && !is_skipped(tree));
        digests.extend((serves || reads_zones).then(|| ("the zones".into(), zones.into())));
        digests.extend(mentions("hostvars").then(|| ("a host's variables".into(), all_variables.clone())));
        digests.extend(mentions("lab").then(|| ("a file of the lab".into(), whole_lab.clone())));
        let mut lookups =
            trees.iter().flat_map(|tree| &tree.lookups).chain(host.into_iter().flat_map(|host| &host.lookups));
        let impure = lookups.find(|lookup| !PURE_LOOKUPS.contains(&lookup.rsplit('.').next().unwrap_or_default()));
        let doubt = match impure {
            Some(lookup) => Some(format!("it may use the lookup {lookup}")),
            None if grows => Some("a play adds hosts or groups as it runs".into()),
            None => host.is_none().then(|| "it is not in the inventory".into()),
        };
        (name.to_string(), HostInputs { digests, doubt, reads_others: mentions("hostvars") })
    };
    roles_of.into_iter().map(inputs).collect()
}
