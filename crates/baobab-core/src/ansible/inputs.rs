//! What a host's playbook runs depend on, so that `--changed` can leave out hosts for which nothing has.
//!
//! Nothing here understands Jinja. A file or variable that so much as mentions a way to reach further
//! makes everything that it might reach an input.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::tree::is_never_input;
pub use super::tree::{LOOKUP, MENTIONS, PURE_LOOKUPS, Tree};
use super::{Play, Survey, SurveyHost, variable_folders};
use crate::config::{Environment, ExtraVars, Stage};
use crate::{files, store};

/// Begins the name of an input that a run was seen to read.
const READ: &str = "the file ";
/// The name of the input that is the playbooks, with all that lies beside them but roles and variables.
pub const PLAYBOOKS: &str = "the playbooks";
/// The settings that name folders of code which a task may run.
const PLUGIN_PATHS: [&str; 6] = [
    "DEFAULT_MODULE_PATH",
    "DEFAULT_MODULE_UTILS_PATH",
    "DEFAULT_ACTION_PLUGIN_PATH",
    "DEFAULT_FILTER_PLUGIN_PATH",
    "DEFAULT_TEST_PLUGIN_PATH",
    "DEFAULT_LOOKUP_PLUGIN_PATH",
];

/// The parts of a role that are nothing to a host which skips it. The rest, such as its defaults, is the whole play's.
const TASKS_OWN: [&str; 3] = ["tasks", "templates", "files"];

/// The inventory's sources with their variables, and the files of extra variables.
pub fn given_files(env: &Environment) -> Vec<PathBuf> {
    let extra =
        env.extra_vars.iter().filter_map(|each| if let ExtraVars::File(file) = each { Some(file) } else { None });
    let beside =
        variable_folders(env).into_iter().filter(|folder| !env.sources.iter().any(|source| folder.starts_with(source)));
    env.sources.iter().chain(extra).cloned().chain(beside).collect()
}

/// The folders of the playbooks, and what else every play can reach.
fn common_paths(env: &Environment, survey: &Survey) -> BTreeSet<PathBuf> {
    let playbooks = env.playbooks.values().flatten().filter_map(|playbook| Some(playbook.parent()?.into()));
    let plays = survey.playbooks.values().flatten().map(|play| play.dir.clone());
    let beside =
        ["ansible.cfg", "files", "templates", "vars", "tasks", "collections"].map(|name| env.ansible_dir.join(name));
    let plugins = PLUGIN_PATHS.into_iter().flat_map(|setting| survey.paths(setting));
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
    let own = given_files(env).into_iter().chain(env.settings_files());
    Tree::scan_but(
        common_paths(env, survey).into_iter().chain(roles).chain(own).collect::<BTreeSet<_>>(),
        &elsewhere(env),
        false,
    )
}

/// Digests by what they are of, and a reason if the host must run whatever they say.
#[derive(Default)]
pub struct HostInputs {
    pub digests: BTreeMap<String, String>,
    pub doubt: Option<String>,
    /// Those of [`MENTIONS`] that its files or variables have, and `delegates`.
    pub mentions: BTreeSet<&'static str>,
    /// The folders of its roles that it is not known to read.
    pub unscanned: Vec<PathBuf>,
}

/// Which files count for a host, and in what way.
pub struct Tracked {
    /// For every host.
    common: BTreeSet<PathBuf>,
    /// By the plays that name their roles.
    role_folders: BTreeSet<PathBuf>,
    /// By the values that they give each host.
    by_value: Vec<PathBuf>,
    /// What lies in `common` and doesn't count with it.
    apart: Vec<PathBuf>,
    /// What counts in some other way, or is baobab's own.
    counted: Vec<PathBuf>,
}

impl Tracked {
    pub fn of(env: &Environment, survey: &Survey) -> Self {
        let common = common_paths(env, survey);
        let role_folders: BTreeSet<PathBuf> =
            common.iter().map(|dir| dir.join("roles")).chain(survey.paths("DEFAULT_ROLES_PATH")).collect();
        let variables = common.iter().flat_map(|dir| [dir.join("group_vars"), dir.join("host_vars")]);
        let by_value: Vec<PathBuf> = variables.chain(given_files(env)).collect();
        let teardown = &env.playbooks[&Stage::Teardown];
        let apart = by_value.iter().chain(&role_folders).chain(teardown).cloned().chain(elsewhere(env)).collect();
        let roles = survey.playbooks.values().flatten().flat_map(|play| play.roles.iter().cloned());
        let counted =
            roles.chain(survey.read.iter().cloned()).chain([store::root(&env.lab), env.zones_dir()]).collect();
        Self { common, role_folders, by_value, apart, counted }
    }

    fn covers(&self, path: &Path) -> bool {
        let holds = |folder: &PathBuf| path.strip_prefix(folder).is_ok_and(|part| !is_never_input(part));
        let is_common = self.common.iter().any(holds) && !self.apart.iter().any(|left| path.starts_with(left));
        is_common || self.counted.iter().any(holds)
    }

    /// The inputs that a run which began at `began` added by reading these files. Those in `unscanned` count too.
    pub fn read(
        &self,
        env: &Environment,
        paths: &BTreeSet<PathBuf>,
        unscanned: &[PathBuf],
        began: SystemTime,
    ) -> BTreeMap<String, String> {
        let input = |path: &PathBuf| {
            let is_settled =
                !path.is_dir() && !path.metadata().and_then(|about| about.modified()).is_ok_and(|at| at >= began);
            (format!("{READ}{}", env.lab.show(path)), if is_settled { digest_now(env, path) } else { String::new() })
        };
        let is_unscanned = |path: &Path| unscanned.iter().any(|folder| path.starts_with(folder));
        paths.iter().filter(|path| !self.covers(path) || is_unscanned(path)).map(input).collect()
    }
}

/// The roles that the host skips in every play that has them, each with the variables that they register.
fn skipped_roles<'s>(plays: &[&'s Play], name: &str, host: &SurveyHost) -> BTreeMap<&'s PathBuf, Vec<&'s String>> {
    let (mut skipped, mut reached) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for play in plays.iter().filter(|play| play.hosts.contains(name)) {
        for role in &play.roles {
            match play.gates.get(role).filter(|gate| gate.shuts_out(host)) {
                Some(gate) => skipped.entry(role).or_default().extend(&gate.registers),
                None => reached.push(role),
            }
        }
    }
    skipped.retain(|role, _| !reached.contains(role));
    skipped
}

/// A folder may be of any size, so it is not looked into, and always counts as changed.
fn digest_now(env: &Environment, path: &Path) -> String {
    if path.is_dir() { "a folder".into() } else { Tree::scan([path.into()]).digest(&env.lab.root) }
}

/// The digest, as of now, of an input that a run added by reading a file.
pub fn read_again(env: &Environment, input: &str) -> Option<String> {
    Some(digest_now(env, &env.lab.path(input.strip_prefix(READ)?)))
}

/// Ansible's own variables, less those that say only where a password is.
fn ambient_settings() -> Option<String> {
    let is_setting = |name: &str| name.starts_with("ANSIBLE_") && !name.contains("PASS") && !name.contains("VAULT");
    let set: BTreeSet<_> = std::env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())).collect();
    (!set.is_empty()).then(|| files::digest(format!("{set:?}")))
}

/// `fleet` and `zones` are digests of the members with their addresses and groups, and of the records.
pub fn of_hosts(env: &Environment, survey: &Survey, fleet: &str, zones: &str) -> BTreeMap<String, HostInputs> {
    let root = &env.lab.root;
    let Tracked { common, role_folders, by_value, apart, .. } = Tracked::of(env, survey);
    let (teardown, ambient) = (&env.playbooks[&Stage::Teardown], ambient_settings());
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
    for host in survey.reach_of(&playbooks).iter().filter_map(|host| survey.hosts.get_key_value(host)) {
        roles_of.entry(host.0).or_default();
    }
    let used: BTreeSet<&PathBuf> = roles_of.values().flatten().copied().collect();
    let roles: BTreeMap<&PathBuf, _> =
        used.into_iter().map(|role| (role, digested(Tree::scan([role.clone()])))).collect();
    let plays: Vec<&Play> = survey.plays(&playbooks).collect();
    let outside_tasks = |role: &PathBuf| Tree::scan_but([role.clone()], &TASKS_OWN.map(|part| role.join(part)), false);
    let gated = plays.iter().flat_map(|play| play.gates.keys());
    let gated: BTreeMap<&PathBuf, String> = gated.map(|role| (role, outside_tasks(role).digest(root))).collect();
    let by_anyone = survey.plays(&playbooks).flat_map(|play| play.roles.difference(&play.servers_roles));
    let by_anyone: BTreeSet<&PathBuf> = by_anyone.collect();
    let unknown = survey.plays(&playbooks).find_map(|play| match play {
        _ if play.grows => Some("a play adds hosts or groups as it runs"),
        _ if play.open => Some("a play's hosts are known only at run time"),
        _ => (!play.prompts.is_empty()).then_some("a play asks for a variable"),
    });
    let steps: Vec<String> = playbooks.iter().map(|playbook| env.lab.show(playbook)).collect();

    let installed = super::requirements::identity(env, survey);

    let inputs = |(name, own_roles): (&str, BTreeSet<&PathBuf>)| {
        let host = survey.hosts.get(name);
        let mut trees: Vec<&Tree> = own_roles.iter().map(|role| &roles[role].1).chain([&common.1]).collect();
        let in_variables = |what: &str| host.is_some_and(|host| host.mentions.contains(what));
        let mut digests = BTreeMap::from([
            ("its variables".to_string(), host.map(|host| host.vars_digest.clone()).unwrap_or_default()),
            (PLAYBOOKS.into(), files::digest_of(&(&common.0, &steps, &survey.ansible_version))),
            ("the fleet".into(), fleet.into()),
        ]);
        digests.extend(installed.clone().map(|digest| ("the requirements".into(), digest)));
        let skipped = host.map(|host| skipped_roles(&plays, name, host)).unwrap_or_default();
        for role in &own_roles {
            let digest = match skipped.get(role) {
                Some(registers) => &files::digest_of(&(&gated[role], registers)),
                None => &roles[role].0,
            };
            // Two roles may share a name.
            *digests.entry(format!("the role {}", files::name_of(role))).or_default() += digest;
        }
        let unscanned = skipped.keys().flat_map(|role| TASKS_OWN.map(|part| role.join(part))).collect();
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
        digests.extend(ambient.clone().map(|digest| ("an ANSIBLE_ variable".into(), digest)));
        let mut lookups =
            trees.iter().flat_map(|tree| &tree.lookups).chain(host.into_iter().flat_map(|host| &host.lookups));
        let impure = lookups.find(|lookup| !PURE_LOOKUPS.contains(&lookup.rsplit('.').next().unwrap_or_default()));
        let doubt = match impure {
            Some(lookup) => Some(format!("it may use the lookup {lookup}")),
            None if mentions("path tests") => Some("it may test for a file on this machine".into()),
            None => unknown.or(host.is_none().then_some("it is not in the inventory")).map(String::from),
        };
        let mentions =
            MENTIONS.iter().map(|(what, _)| *what).chain(["delegates"]).filter(|what| mentions(what)).collect();
        (name.to_string(), HostInputs { digests, doubt, mentions, unscanned })
    };
    roles_of.into_iter().map(inputs).collect()
}
