//! The variable files that Terraform would not read by itself: which environment each is for, and which a stack gets.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::draft::{Draft, Gap, Takes};
use super::layout::Root;
use super::naming::{self, HOLDERS};
use super::remarks::{Kind, Remarks};
use super::repository::{Repository, folder_of, is_terraform, terraform_text, text, words};
use super::scripts::{ANY, Call, agreed};
use crate::scaffold::review::secret_line;
use crate::{files, names};

/// Folders that may hold a file for each environment, or just several files.
const FOLDERS: [&str; 4] = ["vars", "tfvars", "variables", "config"];
/// Parts of a name that say how a file is kept, not what it is for.
const FORMS: [&str; 7] = ["tfvars", "json", "auto", "enc", "encrypted", "sops", "terraform"];

pub struct VarFile {
    pub path: PathBuf,
    /// None for one that any environment may need.
    pub env: Option<String>,
    /// The variables that it sets, as far as they can be read.
    sets: BTreeSet<String>,
    by_sops: bool,
}

fn is_var_file(path: &Path) -> bool {
    let name = files::name_of(path);
    name.split('.').skip(1).any(|end| end == "tfvars") && !name.contains("backend")
}

pub fn is_automatic(path: &Path) -> bool {
    let name = files::name_of(path).trim_end_matches(".json");
    name == "terraform.tfvars" || name.ends_with(".auto.tfvars")
}

/// A file's name, less how it is kept.
fn subject(path: &Path) -> String {
    files::name_of(path)
        .split('.')
        .filter(|part| !part.is_empty() && !FORMS.contains(part))
        .collect::<Vec<_>>()
        .join("-")
}

impl VarFile {
    /// None for one that is neither plain nor encrypted by sops.
    fn read(path: &Path) -> Option<Self> {
        let text = text(path);
        let by_sops = crate::sops::format_of(path).is_some();
        let values = serde_json::from_str(&text).ok().or_else(|| hcl::from_str::<Value>(&text).ok());
        let mut sets: BTreeSet<String> =
            values.iter().filter_map(Value::as_object).flat_map(|map| map.keys().cloned()).collect();
        sets.retain(|name| !by_sops || !["sops", "data"].contains(&name.as_str()));
        let is_text = !text.contains('\0') && (!text.is_empty() || path.metadata().is_ok_and(|found| found.len() == 0));
        let is_otherwise_encrypted = !by_sops && !files::name_of(path).trim_end_matches(".json").ends_with(".tfvars");
        (is_text && !is_otherwise_encrypted).then(|| Self { path: path.into(), env: None, sets, by_sops })
    }
}

/// The files in a root, and beside it or above it, but never in another of `roots`.
pub fn near(repo: &Repository, root: &Root, roots: &[PathBuf]) -> Vec<VarFile> {
    let is_holder = |part: &str| HOLDERS.contains(&part) || FOLDERS.contains(&part);
    let is_near = |folder: &Path| {
        let nearest_root =
            roots.iter().filter(|other| folder.starts_with(other)).max_by_key(|other| other.iter().count());
        let mut bases = root.dir.ancestors().take(4).take_while(|base| base.starts_with(&repo.root));
        let is_held = |base: &Path| files::relative(folder, base).split('/').next().is_some_and(is_holder);
        let is_a_module = folder != root.dir && files::entries(folder).iter().any(|path| is_terraform(path));
        match nearest_root {
            _ if is_a_module => false,
            Some(other) => *other == root.dir,
            None => bases.any(|base| base == folder || is_held(base)),
        }
    };
    let paths = repo.files.iter().filter(|path| is_var_file(path) && repo.aside(path).is_none() && !root.is_unit);
    let paths = paths.filter(|path| is_near(folder_of(path)) && !(folder_of(path) == root.dir && is_automatic(path)));
    let mut found: Vec<VarFile> = paths.filter_map(|path| VarFile::read(path)).collect();
    let is_declared = |name: &String| root.source.variables.contains_key(name);
    found.retain(|file| file.path.starts_with(&root.dir) || file.sets.is_empty() || file.sets.iter().any(is_declared));
    let envs: Vec<_> = found.iter().map(|file| environment_of(repo, root, file, &found)).collect();
    found.into_iter().zip(envs).map(|(file, env)| VarFile { env, ..file }).collect()
}

/// Two files that set the same variable are alternatives, and so are environments. Others are parts of one.
fn environment_of(repo: &Repository, root: &Root, file: &VarFile, all: &[VarFile]) -> Option<String> {
    let (folder, name) = (folder_of(&file.path), subject(&file.path));
    let base = root.dir.ancestors().find(|base| folder.starts_with(base)).unwrap_or(&repo.root);
    let within = files::relative(folder, base);
    if let Some(env) = naming::environment_in(&within, &FOLDERS) {
        return Some(env.into());
    }
    let names_one = |name: &str| names::is_word(name) && !naming::is_common(name);
    let is_rival = |other: &VarFile| {
        let theirs = subject(&other.path);
        folder_of(&other.path) == folder && theirs != name && names_one(&theirs) && !other.sets.is_disjoint(&file.sets)
    };
    let own: Vec<&str> = words(&name).filter(|word| !naming::is_common(word)).collect();
    match own[..] {
        _ if !names_one(&name) => None,
        [usual] if naming::is_usual(usual) => Some(usual.into()),
        _ if HOLDERS.contains(&files::name_of(folder)) || all.iter().any(is_rival) => {
            Some(name.split('-').filter(|word| !naming::is_common(word)).collect::<Vec<_>>().join("-"))
                .filter(|name| names::is_word(name))
        }
        _ => None,
    }
}

/// The variables that a root's own automatic files set.
fn set_automatically(root: &Root) -> BTreeSet<String> {
    let own = files::entries(&root.dir).into_iter().filter(|path| is_automatic(path));
    own.filter_map(|path| VarFile::read(&path)).flat_map(|file| file.sets).collect()
}

/// Sets the stack's `var_files`, and gives them. `calls` are the scripts' plans and applies of this root.
pub fn propose(draft: &mut Draft<'_>, root: &Root, calls: &[&Call]) -> Vec<PathBuf> {
    let (repo, env) = (draft.repo, draft.env);
    let passed = |call: &Call| -> Vec<PathBuf> {
        let words = call.values(&["-var-file", "--var-file"]).into_iter();
        let paths = words.filter_map(|word| call.path(repo, env, word, &root.dir));
        let is_for_it = |path: &PathBuf| match VarFile::read(path) {
            Some(file) => file.sets.is_empty() || file.sets.iter().any(|name| root.source.variables.contains_key(name)),
            None => !path.exists() && repo.is_ignored(path),
        };
        paths.filter(is_for_it).collect()
    };
    let passing: Vec<&Call> = calls.iter().copied().filter(|call| !passed(call).is_empty()).collect();
    let [by_script, _] = agreed(&passing, passed);

    let (mut taken, mut unsure) = (Vec::<(PathBuf, String)>::new(), Vec::new());
    let (automatic, code) = (set_automatically(root), terraform_text(&root.dir));
    let is_lacking =
        |name: &String| !automatic.contains(name) && root.source.variables.get(name).is_some_and(|one| one.required);
    let mut own: Vec<&VarFile> = root.var_files.iter().collect();
    // The environment's own come last, and so win.
    own.sort_by_key(|file| file.env.is_some());
    for file in own.into_iter().filter(|file| !by_script.iter().any(|(path, _)| *path == file.path)) {
        let name = files::name_of(&file.path);
        let is_blind = file.by_sops && file.sets.is_empty();
        let why = match (&file.env, file.sets.iter().find(|name| is_lacking(name))) {
            (Some(other), _) if env.named_in(other) != naming::Whose::Own => {
                draft.pass_over(Kind::VarFile, &file.path, format!("it is named after {other}"));
                continue;
            }
            _ if file.by_sops && code.contains(name) => {
                draft.pass_over(Kind::VarFile, &file.path, "the root reads it itself");
                continue;
            }
            (Some(_), _) => "named after the environment".into(),
            (None, Some(variable)) => format!("{name} gives {variable}, which has no default"),
            (None, None)
                if is_blind && (file.path.starts_with(&root.dir) || root.source.variables.keys().any(is_lacking)) =>
            {
                format!("{name} is at hand, and sops hides what it sets")
            }
            (None, None) if file.sets.is_empty() => continue,
            (None, None) if naming::is_common(&subject(&file.path)) => format!("{name} is named as one for all"),
            (None, None) => {
                unsure.push(file.path.clone());
                continue;
            }
        };
        taken.push((file.path.clone(), why));
    }
    taken.extend(by_script.into_iter().map(|(path, place)| (path, format!("as {place} passes"))));
    settle(draft, root, taken, &unsure)
}

fn settle(draft: &mut Draft<'_>, root: &Root, taken: Vec<(PathBuf, String)>, unsure: &[PathBuf]) -> Vec<PathBuf> {
    let (mut paths, mut whys): (Vec<PathBuf>, Vec<String>) = taken.into_iter().unzip();
    let key = ["stacks", &root.name, "var_files"];
    let written =
        |draft: &Draft<'_>, paths: &[PathBuf]| json!(paths.iter().map(|path| draft.written(path)).collect::<Vec<_>>());
    if !unsure.is_empty() {
        let mut lists: Vec<Vec<PathBuf>> = vec![[unsure, &paths].concat()];
        lists
            .extend(unsure.iter().filter(|_| unsure.len() > 1).map(|one| [std::slice::from_ref(one), &paths].concat()));
        lists.push(paths);
        let candidates: Vec<Value> = lists.iter().map(|list| written(draft, list)).collect();
        let question = format!("Which variable files does the stack {} get?", root.name);
        let gap = Gap { question, candidates: candidates.clone(), takes: Takes::One };
        let answer = draft.ask(&key, gap, "no script passes them, and Terraform could do without");
        unsure.iter().for_each(|path| draft.pass_over(Kind::VarFile, path, "you did not choose it"));
        paths = lists.swap_remove(candidates.iter().position(|one| Some(one) == answer.as_ref()).unwrap_or(0));
    } else if !paths.is_empty() {
        whys.dedup();
        draft.set(&key, written(draft, &paths), whys.join("; "));
    }
    for path in &paths {
        draft.take(Kind::VarFile, path);
        let shown = draft.repo.show(path);
        if !path.exists() {
            draft.warn(format!("{shown} is not here, as git ignores it"), "bring it from where the lab is run");
        } else if VarFile::read(path).is_some_and(|file| file.by_sops) {
            let note = crate::error::problem(format!("{shown} is encrypted, so each run has sops decrypt it"));
            draft.remarks.notes.push(note.hint("install sops, and give it your key"));
        }
    }
    paths
}

/// Sets the stack's `vars` from the `-var` that its scripts agree on, and gives their names.
pub fn propose_values(draft: &mut Draft<'_>, root: &Root, calls: &[&Call]) -> Vec<String> {
    let pairs = |call: &'_ Call| -> Vec<(String, String)> {
        let pairs = call.values(&["-var", "--var"]).into_iter().filter_map(|pair| pair.split_once('='));
        pairs
            .filter(|(name, _)| root.source.variables.contains_key(*name))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    };
    let ([everywhere, somewhere], mut given) = (agreed(calls, pairs), Vec::new());
    for ((name, _), place) in somewhere {
        draft.remarks.pass_over(
            Kind::VarFile,
            format!("-var {name}"),
            format!("only some calls pass it, as at {place}"),
        );
    }
    for ((name, value), place) in everywhere {
        let variable = &root.source.variables[&name];
        let why_not = match () {
            () if value.contains(ANY) || variable.structured => "its value is worked out",
            () if variable.sensitive || secret_line(&format!("{name}={value}"), false, &[]).is_some() => {
                "it is a secret"
            }
            () => {
                draft.set(&["stacks", &root.name, "vars", &name], value, format!("as {place} passes"));
                given.push(name);
                continue;
            }
        };
        draft.remarks.pass_over(Kind::VarFile, format!("-var {name}"), format!("{why_not}, at {place}"));
    }
    given
}

/// Gives every file that no stack takes its reason.
pub fn account_for_the_rest(repo: &Repository, roots: &[&Root], remarks: &mut Remarks) {
    for path in repo.files.iter().filter(|path| is_var_file(path)) {
        let (shown, file) = (repo.show(path), VarFile::read(path));
        let root = roots.iter().find(|root| root.dir == folder_of(path));
        let why = match (repo.aside(path), file) {
            (Some(why), _) => why,
            (None, file) if root.is_some() && is_automatic(path) => {
                if file.is_none_or(|file| file.by_sops) {
                    let sealed =
                        crate::error::problem(format!("Terraform reads {shown} by itself, and it is encrypted"));
                    remarks
                        .warnings
                        .push(sealed.hint("if sops did that, rename it and add it to the stack's var_files"));
                }
                continue;
            }
            (None, None) => "neither plain text nor encrypted by sops".into(),
            (None, Some(_)) if roots.iter().any(|root| root.is_unit) => "left to Terragrunt's own files".into(),
            (None, Some(_)) => "sets no variable of a stack near it".into(),
        };
        remarks.pass_over(Kind::VarFile, shown, why);
    }
}
