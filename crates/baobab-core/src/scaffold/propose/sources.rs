//! Which inventories an environment's Ansible is given: those that the repository's scripts or `ansible.cfg` name, or
//! else those that its files leave no doubt about. Never another environment's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::ansible::Project;
use super::draft::Draft;
use super::naming::{Name, Whose};
use super::repository::{Repository, stem};
use super::scripts::Call;
use crate::scaffold::review::replace_word;
use crate::{files, names};

const FLAGS: [&str; 3] = ["-i", "--inventory", "--inventory-file"];

/// What `-i` would get, and what says so.
#[derive(Clone)]
pub struct Sources {
    pub paths: Vec<PathBuf>,
    pub why: String,
}

pub enum Verdict {
    Sure(Sources),
    /// The choices, and the doubt.
    Unsure(Vec<Vec<PathBuf>>, String),
    NoInventory,
}

struct Choosing<'a> {
    repo: &'a Repository,
    env: &'a Name,
    all: &'a BTreeSet<PathBuf>,
    /// Those that are no samples.
    live: Vec<PathBuf>,
    /// Those of them that are named after the environment.
    own: Vec<PathBuf>,
}

pub fn under<'s>(all: &'s BTreeSet<PathBuf>, sources: &'s [PathBuf]) -> impl Iterator<Item = &'s PathBuf> {
    all.iter().filter(|file| sources.iter().any(|source| file.starts_with(source)))
}

/// `all` has every inventory file that is there or expected.
pub fn choose(draft: &Draft<'_>, project: &Project<'_>, all: &BTreeSet<PathBuf>) -> Verdict {
    let (repo, env) = (draft.repo, draft.env);
    let live: Vec<PathBuf> = all.iter().filter(|file| repo.aside(file).is_none()).cloned().collect();
    let own = live.iter().filter(|file| env.whose(&repo.show(file)) == Whose::Own).cloned().collect();
    let choosing = Choosing { repo, env, all, live, own };
    let by_evidence = evidence(draft, project).into_iter().find_map(|given| choosing.among(given));
    by_evidence.unwrap_or_else(|| choosing.by_names())
}

/// What Ansible is given, the strongest first: with the site's playbooks, by default, and with other playbooks.
fn evidence(draft: &Draft<'_>, project: &Project<'_>) -> [Vec<Sources>; 3] {
    let (repo, env) = (draft.repo, draft.env);
    let of_call = |call: &&Call| {
        let path = |word: &str| call.path(repo, env, word, &project.dir).filter(|_| !word.contains(','));
        let paths = call.values(&FLAGS).into_iter().map(path).collect::<Option<_>>()?;
        Some(Sources { paths, why: format!("as {} passes", call.place) })
    };
    // What a default names for another environment may well exist for this one.
    let in_own_name = |path: &PathBuf| {
        let Whose::Other(other) = env.named_in(&repo.show(path)) else { return None };
        Some(repo.root.join(replace_word(&repo.show(path), &other, &env.text))).filter(|own| own.exists())
    };
    let mut by_default = Vec::new();
    for config in &project.configs {
        let paths: Vec<_> = config.inventories.iter().map(|path| in_own_name(path).unwrap_or(path.clone())).collect();
        let how = if paths == config.inventories { "" } else { " for another environment" };
        by_default.push(Sources { paths, why: format!("as {} has it{how}", repo.show(&config.file)) });
    }
    let mut with_site: Vec<Sources> = project.calls.iter().filter_map(of_call).collect();
    if !project.has_site || project.calls.iter().any(|call| call.values(&FLAGS).is_empty()) {
        with_site.extend(by_default.clone());
    }
    [with_site, by_default, draft.calls.iter().filter(|call| call.runs_a_playbook()).filter_map(of_call).collect()]
}

impl Choosing<'_> {
    fn whose(&self, path: &Path) -> Whose {
        self.env.whose(&format!("{}{}", self.repo.show(path), if path.is_dir() { "/" } else { "" }))
    }

    fn owners(&self, paths: &[PathBuf]) -> Vec<Whose> {
        paths.iter().chain(under(self.all, paths)).map(|path| self.whose(path)).collect()
    }

    fn is_alone(&self) -> bool {
        self.env.others.is_empty()
    }

    fn shared(&self, paths: &[PathBuf]) -> Verdict {
        let shown = names::list(paths.iter().map(|path| self.repo.show(path)));
        let others = names::list(&self.env.others);
        Verdict::Unsure(
            vec![paths.to_vec()],
            format!("{shown} names no environment; {others} may share the same hosts"),
        )
    }

    /// None if this evidence says nothing of the environment.
    fn among(&self, mut given: Vec<Sources>) -> Option<Verdict> {
        let mut seen = BTreeSet::new();
        given.retain(|sources| {
            let owners = self.owners(&sources.paths);
            let passes_over_its_own = !self.is_alone() && !self.own.is_empty() && !owners.contains(&Whose::Own);
            let is_anothers = owners.iter().any(|whose| matches!(whose, Whose::Other(_)));
            !owners.is_empty() && !is_anothers && !passes_over_its_own && seen.insert(sources.paths.clone())
        });
        let lists_no_host = |paths| under(self.all, paths).next().is_none() && paths.iter().all(|path| path.is_dir());
        Some(match &given[..] {
            [] => return None,
            [only] if self.is_alone() || self.owners(&only.paths).contains(&Whose::Own) => Verdict::Sure(only.clone()),
            [only] if lists_no_host(&only.paths) => Verdict::Sure(only.clone()),
            [only] => self.shared(&only.paths),
            several => {
                let whys = names::list(several.iter().map(|sources| &sources.why));
                let choices = several.iter().map(|sources| sources.paths.clone()).collect();
                Verdict::Unsure(choices, format!("the evidence differs: {whys}"))
            }
        })
    }

    fn by_names(&self) -> Verdict {
        let sure = |path: &Path, why: &str| Verdict::Sure(Sources { paths: vec![path.into()], why: why.into() });
        let each = |files: &[PathBuf]| files.iter().map(|file| vec![file.clone()]).collect::<Vec<_>>();
        let mut usable = self.live.clone();
        usable.retain(|file| !matches!(self.whose(file), Whose::Other(_)));
        match (&self.own[..], self.own_folder(), &usable[..]) {
            _ if self.live.is_empty() => Verdict::NoInventory,
            ([only], ..) => sure(only, "named after the environment"),
            (_, Some(folder), _) => sure(folder, "named after the environment"),
            (.., [only]) if self.is_alone() => sure(only, "no other inventory can be meant"),
            (.., [_]) => self.shared(&usable),
            (.., []) => Verdict::Unsure(each(&self.live), "each inventory is named after another environment".into()),
            _ => {
                let together = if self.own.is_empty() { usable.clone() } else { self.own.clone() };
                let choices = [each(&usable), vec![together]].concat();
                Verdict::Unsure(choices, "no ansible.cfg or script says which inventory is this environment's".into())
            }
        }
    }

    /// A folder of the environment's that holds its inventories, and no other file that Ansible would read.
    fn own_folder(&self) -> Option<&Path> {
        let holds_all = |folder: &&Path| self.own.iter().all(|file| file.starts_with(folder));
        let folder = self.own.first()?.ancestors().skip(1).find(holds_all)?;
        let is_called = self.env.named_in(files::name_of(folder)) == Whose::Own || stem(folder).starts_with("inventor");
        let is_passed_over = |entry: &Path| ["", "README", "group_vars", "host_vars"].contains(&stem(entry));
        let holds_no_more =
            files::entries(folder).iter().all(|entry| self.own.contains(entry) || is_passed_over(entry));
        (is_called && holds_no_more && self.whose(folder) == Whose::Own).then_some(folder)
    }
}
