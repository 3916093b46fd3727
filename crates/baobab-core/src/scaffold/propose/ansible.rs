//! The `ansible` settings: where it runs, its extra variables and its requirements.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use configparser::ini::Ini;
use serde_json::Value;

use super::draft::{Draft, Gap, Takes};
use super::naming::Whose;
use super::playbooks::{self, Playbook};
use super::remarks::Kind;
use super::repository::{Repository, document, folder_of, is_yaml, stem, text, words};
use super::scripts::{ANY, Call, agreed};
use crate::files;
use crate::scaffold::review::secret_line;

/// An `ansible.cfg`.
pub struct Config {
    pub file: PathBuf,
    pub inventories: Vec<PathBuf>,
    pub has_user: bool,
}

impl Config {
    fn dir(&self) -> &Path {
        folder_of(&self.file)
    }
}

/// Where Ansible runs, as far as that is decided.
pub struct Project<'a> {
    pub dir: PathBuf,
    /// Several while it is open.
    pub configs: Vec<&'a Config>,
    /// The scripts' calls of the site's playbooks, or of any while those are open.
    pub calls: Vec<&'a Call>,
    pub has_site: bool,
}

pub fn configs(repo: &Repository) -> Vec<Config> {
    let read = |file: &PathBuf| {
        let mut values = Ini::new();
        values.set_multiline(true);
        values.set_inline_comment_symbols(Some(&[';']));
        values.read(text(file)).ok();
        let listed = values.get("defaults", "inventory").unwrap_or_default();
        let listed = listed.split(',').map(|one| one.trim().trim_matches(['"', '\''])).filter(|one| !one.is_empty());
        let path = |one: &str| match one.starts_with(['~', '$']) {
            true => PathBuf::from(one.replace("${HOME}", "~").replace("$HOME", "~")),
            false => files::tidy(&folder_of(file).join(one)),
        };
        let has_user = values.get("defaults", "remote_user").is_some();
        Config { file: file.clone(), inventories: listed.map(path).collect(), has_user }
    };
    repo.named("ansible.cfg").map(read).collect()
}

/// `site` is None while its playbooks are open.
pub fn propose<'a>(
    draft: &mut Draft<'a>,
    configs: &'a [Config],
    site: Option<&[&Playbook]>,
    all: &[Playbook],
) -> Project<'a> {
    let calls = match site {
        Some(site) => playbooks::calls_running(draft, &site.iter().map(|one| one.path.as_path()).collect::<Vec<_>>()),
        None => draft.calls.iter().copied().filter(|call| call.runs_a_playbook()).collect(),
    };
    let first = site.and_then(<[_]>::first).map(|one| one.path.as_path());
    let (dir, chosen) = place(draft, configs, first, if site.is_some() { &calls } else { &[] });
    for config in configs {
        let why = draft.repo.aside(&config.file).unwrap_or("Ansible reads only one".into());
        draft.pass_over(Kind::Config, &config.file, why);
    }
    chosen.iter().for_each(|config| draft.take(Kind::Config, &config.file));
    let project = Project { dir, configs: chosen, calls, has_site: site.is_some() };
    extra_vars(draft, &project, all);
    requirements(draft, &project, first);
    project
}

fn place<'a>(
    draft: &mut Draft<'_>,
    configs: &'a [Config],
    site: Option<&Path>,
    calls: &[&Call],
) -> (PathBuf, Vec<&'a Config>) {
    let (repo, env, key) = (draft.repo, draft.env, ["ansible", "dir"]);
    let usable = |config: &&Config| repo.aside(&config.file).is_none() && env.may_use(&repo.show(&config.file));
    let usable: Vec<&Config> = configs.iter().filter(usable).collect();
    if usable.is_empty() {
        let called_in = calls
            .first()
            .and_then(|call| Some((call.folder(repo, env)?, format!("{} runs Ansible there", call.place))));
        let above = site.into_iter().flat_map(Path::ancestors).take_while(|dir| *dir != repo.root);
        let mut named = above
            .filter(|dir| files::name_of(dir) == "ansible")
            .map(|dir| (dir.into(), "it holds the playbook".into()));
        let Some((dir, why)) = called_in.or(named.next()) else { return (repo.root.clone(), Vec::new()) };
        draft.set(&key, draft.written(&dir), why);
        return (dir, Vec::new());
    }
    if let Some((config, why)) = singled_out(draft, &usable, site, calls) {
        draft.set(&key, draft.written(config.dir()), why);
        return (config.dir().into(), vec![config]);
    }
    let candidates: Vec<Value> = usable.iter().map(|config| draft.written(config.dir()).into()).collect();
    let gap =
        Gap { question: "In which folder does Ansible run?".into(), candidates: candidates.clone(), takes: Takes::One };
    let answer = draft.ask(&key, gap, "each has an ansible.cfg, and Ansible reads only one");
    match candidates.iter().position(|one| Some(one) == answer.as_ref()) {
        Some(at) => (usable[at].dir().into(), vec![usable[at]]),
        None => (repo.root.clone(), usable),
    }
}

fn singled_out<'a>(
    draft: &Draft<'_>,
    usable: &[&'a Config],
    site: Option<&Path>,
    calls: &[&Call],
) -> Option<(&'a Config, String)> {
    let (repo, env) = (draft.repo, draft.env);
    let runs_in = |call: &Call, dir: &Path| call.folder(repo, env).map_or(call.is_in(dir), |folder| folder == dir);
    type Test<'t> = &'t dyn Fn(&Config) -> bool;
    let tests: [(Test<'_>, &str); 4] = [
        (&|_| true, "no other ansible.cfg can be meant"),
        (&|config| calls.iter().any(|call| runs_in(call, config.dir())), "the scripts run Ansible by its ansible.cfg"),
        (&|config| env.whose(&repo.show(&config.file)) == Whose::Own, "its ansible.cfg is the environment's"),
        (
            &|config| site.is_some_and(|site| site.starts_with(config.dir())),
            "only its ansible.cfg lies above the playbook",
        ),
    ];
    tests.into_iter().find_map(
        |(test, why)| match usable.iter().filter(|config| test(config)).collect::<Vec<_>>()[..] {
            [only] => Some((*only, why.into())),
            _ => None,
        },
    )
}

fn extra_vars(draft: &mut Draft<'_>, project: &Project<'_>, playbooks: &[Playbook]) {
    let (repo, env) = (draft.repo, draft.env);
    let passed = |call: &Call| -> Vec<String> {
        let spelled =
            |word: &str| match word.strip_prefix('@').and_then(|file| call.path(repo, env, file, &project.dir)) {
                Some(file) => format!("@{}", repo.show(&file)),
                None => word.into(),
            };
        call.values(&["-e", "--extra-vars"]).into_iter().map(spelled).collect()
    };
    // A value may be a secret, so only a file or a name is shown.
    let label = |word: &str| {
        word.strip_prefix('@')
            .map_or_else(|| format!("-e {}", word.split(['=', ':']).next().unwrap_or(ANY)), String::from)
    };
    let [everywhere, somewhere] = agreed(&project.calls, passed);
    let (mut taken, mut first_place) = (Vec::new(), None);
    for (word, place) in everywhere {
        if word.contains(ANY) {
            draft.remarks.pass_over(Kind::ExtraVars, label(&word), format!("its value is worked out, at {place}"));
        } else if !word.starts_with('@') && secret_line(&word, false, &[]).is_some() {
            draft.remarks.pass_over(Kind::ExtraVars, label(&word), format!("it is a secret, at {place}"));
        } else {
            draft.remarks.take(Kind::ExtraVars, label(&word));
            first_place.get_or_insert(place);
            taken.push(env.written(&word));
        }
    }
    first_place
        .into_iter()
        .for_each(|place| draft.set(&["ansible", "extra_vars"], taken.clone(), format!("as {place} passes")));
    for (word, place) in somewhere {
        draft.remarks.pass_over(Kind::ExtraVars, label(&word), format!("only some calls pass it, as at {place}"));
    }
    let homes: BTreeSet<&Path> =
        playbooks.iter().map(|one| folder_of(&one.path)).chain([project.dir.as_path()]).collect();
    for file in repo.files.iter().filter(|file| is_variables(file, &homes)) {
        if !playbooks.iter().any(|one| one.path == *file || one.text.contains(files::name_of(file))) {
            draft.pass_over(
                Kind::ExtraVars,
                file,
                repo.aside(file).unwrap_or("no playbook names it, and no script passes it".into()),
            );
        }
    }
}

/// Whether a file beside playbooks, or in a `vars` folder there, is named as one of variables.
fn is_variables(file: &Path, homes: &BTreeSet<&Path>) -> bool {
    const NAMES: [&str; 5] = ["vars", "variables", "secrets", "secret", "vault"];
    let is_named =
        |path: &Path| words(stem(path)).any(|word| NAMES.contains(&word)) && !files::name_of(path).ends_with("_vars");
    let folder = folder_of(file);
    is_yaml(file)
        && ((is_named(file) && homes.contains(folder)) || (is_named(folder) && homes.contains(folder_of(folder))))
}

fn is_requirements(file: &Path) -> bool {
    let lists_some =
        |listed: Value| listed.is_array() || listed["roles"].is_array() || listed["collections"].is_array();
    is_yaml(file) && files::name_of(file).contains("requirements") && document(&text(file)).is_some_and(lists_some)
}

fn requirements(draft: &mut Draft<'_>, project: &Project<'_>, site: Option<&Path>) {
    let (repo, env) = (draft.repo, draft.env);
    let mut homes: Vec<&Path> =
        [Some(project.dir.as_path()), site.map(folder_of), Some(repo.root.as_path())].into_iter().flatten().collect();
    let usual = repo.root.join("ansible");
    homes.extend(project.configs.is_empty().then_some(usual.as_path()));
    let folders = homes.iter().flat_map(|home| [home.to_path_buf(), home.join("roles"), home.join("collections")]);
    let near: BTreeSet<PathBuf> =
        folders.flat_map(|folder| files::entries(&folder)).filter(|file| is_requirements(file)).collect();

    let (mut taken, mut why) = (BTreeSet::new(), None);
    for call in draft.calls.iter().filter(|call| call.program == "ansible-galaxy") {
        let files = call.values(&["-r", "--role-file", "--requirements-file"]).into_iter();
        for file in files.filter_map(|word| call.path(repo, env, word, &project.dir)) {
            if file.is_file() && file.starts_with(&project.dir) && project.configs.len() < 2 {
                taken.insert(file);
                why.get_or_insert(format!("as {} installs", call.place));
            }
        }
    }
    if taken.is_empty() {
        taken.extend(near.iter().filter(|file| stem(file) == "requirements" && repo.aside(file).is_none()).cloned());
    }
    if !taken.is_empty() {
        let written: Vec<String> = taken.iter().map(|file| draft.written(file)).collect();
        draft.set(&["ansible", "requirements"], written, why.unwrap_or("Galaxy's file, in its usual place".into()));
    }
    taken.iter().for_each(|file| draft.take(Kind::Requirements, file));
    for file in repo.files.iter().filter(|file| is_requirements(file)).chain(&near) {
        let why = repo.aside(file).unwrap_or("not the one that is installed where Ansible runs".into());
        draft.pass_over(Kind::Requirements, file, why);
    }
}
