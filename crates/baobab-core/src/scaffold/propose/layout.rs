//! Which folders are Terraform roots or Terragrunt's units, and which environments they make.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;

use super::naming::{self, Name};
use super::remarks::{Kind, Remarks};
use super::repository::{Repository, folder_of, is_terraform, terraform_text, text};
use super::var_files::{self, VarFile};
use crate::config::{Lab, units};
use crate::error::problem;
use crate::terraform::Source;
use crate::{files, names};

/// The environment of a repository that has none.
const ONLY: &str = "lab";

static SOURCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?m)\bsource\s*=\s*"(.*)""#).expect("a valid pattern"));

#[derive(Clone)]
pub struct Root {
    pub dir: PathBuf,
    /// Where its Terraform files are: for a unit, often elsewhere.
    pub code: PathBuf,
    pub source: Rc<Source>,
    pub is_unit: bool,
    pub name: String,
    pub var_files: Rc<Vec<VarFile>>,
    /// Other environments use this folder too, each with a state of its own.
    pub shared: bool,
}

pub struct Environment {
    pub name: Name,
    /// What its name rests on.
    pub why: String,
    /// In the order of their paths.
    pub roots: Vec<Root>,
}

/// `sites` are the names of inventories that Ansible is given one at a time.
pub fn find(repo: &Repository, sites: &BTreeSet<String>, remarks: &mut Remarks) -> Vec<Environment> {
    let all = roots(repo, remarks);
    let site_in = |root: &Root| repo.show(&root.dir).split('/').find(|part| sites.contains(*part)).map(String::from);
    let has_sites = all.iter().filter_map(site_in).collect::<BTreeSet<_>>().len() > 1;
    let (mut layout, mut loose) = (BTreeMap::<String, (String, Vec<Root>)>::new(), Vec::new());
    for root in all {
        let shown = repo.show(&root.dir);
        let mut add = |env: &str, why: String, root| layout.entry(env.into()).or_insert((why, Vec::new())).1.push(root);
        let by_file: BTreeMap<&String, &PathBuf> =
            root.var_files.iter().filter_map(|file| Some((file.env.as_ref()?, &file.path))).collect();
        // baobab takes each folder there for an environment, whatever it is called.
        let by_place = shown.strip_prefix("terraform/environments/").and_then(|rest| rest.split('/').next());
        if let Some(env) = by_place.filter(|name| names::is_word(name)).or(naming::environment_in(&shown, &[])) {
            add(env, format!("named after the folder {shown}"), root.clone());
        } else if let Some(site) = site_in(&root).filter(|_| has_sites) {
            add(&site, format!("named after the folder {shown} and an inventory"), root.clone());
        } else if by_file.is_empty() {
            loose.push(root.clone());
        } else {
            for (env, file) in &by_file {
                add(
                    env,
                    format!("named after {}", repo.show(file)),
                    Root { shared: by_file.len() > 1, ..root.clone() },
                );
            }
        }
    }

    // A few roots beside environments serve them all, and only their owner knows which should apply them.
    let placed: BTreeSet<&PathBuf> = layout.values().flat_map(|(_, roots)| roots).map(|root| &root.dir).collect();
    let mut stand_in = None;
    if loose.len() > placed.len() && !layout.contains_key(ONLY) {
        let found = lone_inventory(repo).filter(|name| !layout.contains_key(name));
        let why = if found.is_some() {
            "named after the only folder in inventories"
        } else {
            "for the roots that no path gives one"
        };
        stand_in = found.is_none().then_some(ONLY);
        layout.insert(found.unwrap_or(ONLY.into()), (why.into(), loose));
    } else {
        loose.iter().for_each(|root| remarks.pass_over(Kind::Root, repo.show(&root.dir), "belongs to no environment"));
    }

    for name in (Lab { root: repo.root.clone() }).names().iter().filter(|name| !layout.contains_key(&name.to_string()))
    {
        let idle = problem(format!("{name} counts as an environment by its folder, but has no root that is used"));
        remarks.warnings.push(idle.hint("give it stacks and an inventory of its own, or move that folder"));
    }
    let found: BTreeSet<String> = layout.keys().filter(|name| Some(name.as_str()) != stand_in).cloned().collect();
    let environment = |(text, (why, mut roots)): (String, (String, Vec<Root>))| {
        name_stacks(&mut roots);
        let others = found.iter().filter(|other| **other != text).cloned().collect();
        Environment { name: Name { is_found: found.contains(&text), text, others }, why, roots }
    };
    layout.into_iter().map(environment).collect()
}

/// Units, and folders with Terraform files that are nobody's module.
fn roots(repo: &Repository, remarks: &mut Remarks) -> Vec<Root> {
    let has_units = repo.named("terragrunt.hcl").chain(repo.named("terragrunt.hcl.json")).next().is_some();
    let units: BTreeSet<PathBuf> =
        if has_units { units::under(&repo.root).into_iter().collect() } else { BTreeSet::new() };
    let plain = repo.files.iter().filter(|path| is_terraform(path)).map(|path| folder_of(path).to_path_buf());
    let read = |dir: PathBuf| {
        let is_unit = units.contains(&dir);
        let code = is_unit.then(|| module_of(repo, &dir)).flatten().unwrap_or(dir.clone());
        let source = Rc::new(Source::of_folder(&code));
        Root { dir, code, source, is_unit, name: String::new(), var_files: Rc::default(), shared: false }
    };
    let mut all: Vec<Root> =
        plain.chain(units.iter().cloned()).collect::<BTreeSet<_>>().into_iter().map(read).collect();
    let called = all.iter().flat_map(|root| root.source.folders.iter().filter(|folder| **folder != root.dir));
    let called: BTreeSet<PathBuf> = called.cloned().collect();
    all.retain(|root| root.is_unit || !called.contains(&root.dir));
    all.retain(|root| {
        let why_not = why_no_root(repo, root, &units);
        why_not.iter().for_each(|why| remarks.pass_over(Kind::Root, repo.show(&root.dir), why));
        why_not.is_none()
    });
    for file in repo.named("terragrunt.stack.hcl") {
        let why = "its units exist only after `terragrunt stack generate`, in .terragrunt-stack";
        remarks.pass_over(Kind::Root, repo.show(folder_of(file)), why);
    }

    let dirs: Vec<PathBuf> = all.iter().map(|root| root.dir.clone()).collect();
    for root in &mut all {
        for path in &root.source.unread {
            let unread = problem(format!("can't read {}", repo.show(path)));
            remarks.warnings.push(unread.hint("`terraform validate` says why"));
        }
        root.var_files = Rc::new(var_files::near(repo, root, &dirs));
    }
    all
}

fn why_no_root(repo: &Repository, root: &Root, units: &BTreeSet<PathBuf>) -> Option<String> {
    static WORK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^\s*(resource|module|output)\s|"(resource|module|output)"\s*:"#).expect("a valid pattern")
    });
    let is_in_modules = repo.show(&root.dir).split('/').any(|part| part.trim_start_matches('_') == "modules");
    match repo.aside(&root.dir) {
        Some(why) => Some(why),
        None if is_in_modules => Some("a module that no root here calls".into()),
        None if root.is_unit => None,
        None if !WORK.is_match(&terraform_text(&root.dir)) => Some("has no resource, module or output".into()),
        None if units.iter().any(|unit| unit.starts_with(&root.dir)) => Some("shared by the units below it".into()),
        None => None,
    }
}

/// The local module that a unit names as its source. Only Terragrunt can work out its functions, so where the path
/// starts with one, it is known by its end.
fn module_of(repo: &Repository, unit: &Path) -> Option<PathBuf> {
    let text = text(&units::config_in(unit)?);
    let written = SOURCE.captures(&text)?[1].replace("//", "/");
    let end = written.rsplit('}').next()?.trim_start_matches('/');
    let mut paths =
        unit.ancestors().take_while(|base| base.starts_with(&repo.root)).map(|base| files::tidy(&base.join(end)));
    paths.find(|path| !end.is_empty() && files::entries(path).iter().any(|file| is_terraform(file)))
}

/// A lone inventory's name is the best one for a lone environment.
fn lone_inventory(repo: &Repository) -> Option<String> {
    match &["inventories", "ansible/inventories"].map(|folder| files::entries(&repo.root.join(folder))).concat()[..] {
        [only] if only.is_dir() && names::is_word(files::name_of(only)) && repo.aside(only).is_none() => {
            Some(files::name_of(only).into())
        }
        _ => None,
    }
}

/// A stack is named after what its path has beyond the others'.
fn name_stacks(roots: &mut [Root]) {
    let first = roots[0].dir.clone();
    let base = first.ancestors().find(|base| roots.iter().all(|root| root.dir.starts_with(base))).unwrap_or(&first);
    let mut taken = BTreeSet::new();
    for root in roots {
        let rest = files::relative(&root.dir, base).replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let name = Some(rest.trim_matches(['-', '_'])).filter(|name| !name.is_empty()).unwrap_or("main");
        let name = &name[..name.len().min(60)];
        let mut spellings = std::iter::once(name.to_string()).chain((2..).map(|number| format!("{name}-{number}")));
        root.name = spellings.find(|name| taken.insert(name.clone())).unwrap_or_default();
    }
}
