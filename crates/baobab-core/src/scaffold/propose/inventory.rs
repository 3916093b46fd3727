//! The `inventory` setting: who keeps the environment's sources.
//!
//! Hosts are generated only where no inventory is kept or expected, since they would widen what `hosts: all` reaches.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::ansible::Project;
use super::draft::{Draft, Gap, Takes};
use super::naming::Whose;
use super::remarks::Kind;
use super::repository::folder_of;
use super::sources::{self, Sources, Verdict, under};
use super::stacks::{self, Read};
use super::{inventories, outputs};
use crate::{files, names};

/// Where baobab writes when the repository has no place for it.
const OWN_FOLDER: &str = "environments/{env}/inventory";

/// An output whose text is an inventory.
struct Printed {
    /// As the settings name it.
    name: String,
    label: String,
    /// The file that a script saves it to, and that script's place.
    saved: Option<(PathBuf, String)>,
}

/// What is known when the choice is made.
struct Known<'a> {
    project: &'a Project<'a>,
    /// Every inventory file that is there or expected, but for baobab's own.
    all: BTreeSet<PathBuf>,
    by_terraform: BTreeSet<PathBuf>,
    printed: Vec<Printed>,
    has_hosts: bool,
}

/// Gives whether the inventory is generated, or may come to be.
pub fn propose(draft: &mut Draft<'_>, found: &BTreeSet<PathBuf>, project: &Project<'_>, roots: &[Read<'_>]) -> bool {
    let by_terraform: BTreeSet<PathBuf> = roots.iter().flat_map(inventories::written_by).collect();
    let printed = printed(draft, roots);
    let saved = printed.iter().filter_map(|one| one.saved.as_ref().map(|(file, _)| file));
    let all =
        found.iter().chain(&by_terraform).chain(saved).filter(|file| !inventories::is_baobabs(file)).cloned().collect();
    let known =
        Known { project, all, by_terraform, printed, has_hosts: roots.iter().any(|one| one.outputs.has_hosts()) };
    let is_generated = |file: &&PathBuf| {
        files::name_of(file) == "hosts.yml"
            && inventories::is_baobabs(file)
            && draft.env.may_use(&draft.repo.show(file))
    };
    let generates = match (found.iter().find(is_generated), sources::choose(draft, project, &known.all)) {
        (Some(file), _) => {
            let folder = [folder_of(file).to_path_buf()];
            under(&known.all, &folder).for_each(|beside| draft.take(Kind::Inventory, beside));
            let value = json!({ "dir": draft.written(&folder[0]), "generate": true });
            draft.set(&["inventory"], value, "baobab has generated hosts there before");
            true
        }
        (None, Verdict::Sure(sources)) => {
            let sources = apart_from_settings(draft, &known, sources);
            settle(draft, &known, &sources)
        }
        (None, Verdict::NoInventory) => match usual_folder(draft, project) {
            Some(folder) => {
                settle(draft, &known, &Sources { paths: vec![folder], why: "an inventory's usual folder".into() })
            }
            None => without_any(draft, &known, &[]),
        },
        (None, Verdict::Unsure(choices, why)) => {
            let candidates = choices.iter().map(|paths| as_it_is(draft, paths)).collect();
            ask(draft, &known, candidates, None, why)
        }
    };
    for file in &known.all {
        let why = match (draft.repo.aside(file), draft.env.whose(&draft.repo.show(file))) {
            (Some(why), _) => why,
            (None, Whose::Other(other)) => format!("it is named after {other}"),
            (None, _) => "not among the sources that were chosen".into(),
        };
        draft.pass_over(Kind::Inventory, file, why);
    }
    generates
}

fn printed(draft: &Draft<'_>, roots: &[Read<'_>]) -> Vec<Printed> {
    let dirs: Vec<&Path> = roots.iter().map(|one| one.root.dir.as_path()).collect();
    let mut found = Vec::new();
    for one in roots {
        let calls = stacks::calls_of(draft, one.root, &dirs, &["output"]);
        for name in &one.outputs.inventories {
            let saved = calls.iter().filter(|call| call.words.contains(name)).find_map(|call| {
                Some((call.path(draft.repo, draft.env, call.saved_to()?, &one.root.dir)?, call.place.clone()))
            });
            let label = outputs::label(draft.repo, one.root, name);
            let name = if roots.len() > 1 { format!("{}.{name}", one.root.name) } else { name.clone() };
            found.push(Printed { name, label, saved });
        }
    }
    found
}

/// Ansible would take the environment's settings for an inventory, so their folder gives way to its files.
fn apart_from_settings(draft: &mut Draft<'_>, known: &Known<'_>, mut sources: Sources) -> Sources {
    let folder = [draft.repo.root.join("environments").join(&draft.env.text)];
    let held: Vec<PathBuf> = under(&known.all, &folder).cloned().collect();
    if let Some(at) = sources.paths.iter().position(|path| *path == folder[0]).filter(|_| !held.is_empty()) {
        sources.paths.splice(at..=at, held);
        let message = format!("plain Ansible will try to read {}/environment.yml", draft.repo.show(&folder[0]));
        draft.warn(message, "add environment.yml to inventory_ignore_patterns in ansible.cfg");
    }
    sources
}

fn as_it_is(draft: &Draft<'_>, paths: &[PathBuf]) -> Value {
    json!({ "sources": paths.iter().map(|path| draft.written(path)).collect::<Vec<_>>() })
}

/// The output in the place of `file`, which is one of `paths` or lies in one.
fn in_place_of(draft: &Draft<'_>, output: &Printed, file: &Path, paths: &[PathBuf]) -> Value {
    let is_plain = file.extension().is_some_and(|end| ["ini", "yml", "yaml", "json"].iter().any(|known| end == *known));
    let (beside, own) = (file.with_file_name("hosts"), draft.repo.root.join(OWN_FOLDER));
    // Under any other name baobab would make a folder in a fresh clone, so it writes a file of its own.
    let (dir, read) = match () {
        () if is_plain || (file.is_file() && !paths.iter().any(|path| path == file)) => (file, file.to_path_buf()),
        () if beside == file || !beside.exists() => (folder_of(file), beside),
        () => (own.as_path(), own.clone()),
    };
    let mut sources: Vec<PathBuf> = paths.iter().map(|path| if path == file { &read } else { path }).cloned().collect();
    if !sources.contains(&read) {
        sources.insert(0, read);
    }
    let mut value = if sources == [dir] { json!({}) } else { as_it_is(draft, &sources) };
    (value["output"], value["dir"]) = (output.name.as_str().into(), draft.written(dir).into());
    value
}

/// The files that these sources have, or are expected to get.
fn held_by(draft: &Draft<'_>, known: &Known<'_>, paths: &[PathBuf]) -> BTreeSet<PathBuf> {
    const USUAL: [&str; 6] = ["hosts", "hosts.yml", "hosts.yaml", "hosts.ini", "inventory.yml", "inventory.ini"];
    let mut held = BTreeSet::new();
    for path in paths {
        let mut own: Vec<PathBuf> = under(&known.all, std::slice::from_ref(path)).cloned().collect();
        if own.is_empty() {
            own = if path.is_dir() { inventories::read_in(path) } else { vec![path.clone()] };
        }
        if own.is_empty() {
            own.extend(USUAL.iter().map(|name| path.join(name)).find(|file| draft.repo.is_ignored(file)));
        }
        held.extend(own);
    }
    held
}

/// Decides who keeps the sources. Gives whether the inventory is generated, or may come to be.
fn settle(draft: &mut Draft<'_>, known: &Known<'_>, Sources { paths, why }: &Sources) -> bool {
    let repo = draft.repo;
    let held = held_by(draft, known, paths);
    held.iter().for_each(|file| draft.take(Kind::Inventory, file));
    let Some(first) = held.first() else { return without_any(draft, known, paths) };

    for output in &known.printed {
        if let Some((file, place)) = output.saved.as_ref().filter(|(file, _)| held.contains(file)) {
            draft.remarks.take(Kind::Output, output.label.clone());
            let why = format!("{place} saves that output as {}", repo.show(file));
            draft.set(&["inventory"], in_place_of(draft, output, file, paths), why);
            return false;
        }
    }
    if let Some(file) = held.iter().find(|file| known.by_terraform.contains(*file)) {
        draft.set(&["inventory"], as_it_is(draft, paths), format!("{why}; Terraform writes {}", repo.show(file)));
        return false;
    }
    let is_outside = |file: &PathBuf| !file.starts_with(&repo.root);
    let made = held.iter().find(|file| !is_outside(file) && (!file.exists() || repo.is_ignored(file)));
    let what = |file: &Path| match repo.is_ignored(file) {
        true => format!("git ignores {}", repo.show(file)),
        false => format!("{} is not there", repo.show(file)),
    };
    let is_empty = held.iter().all(|file| !file.exists() && !is_outside(file));
    if !known.printed.is_empty() || (is_empty && known.has_hosts) {
        let file = made.unwrap_or(first);
        let mut candidates: Vec<Value> =
            known.printed.iter().map(|output| in_place_of(draft, output, file, paths)).collect();
        // The first is the hint's example, and must not write over a file that may be kept by hand.
        candidates.insert(if made.is_some() { candidates.len() } else { 0 }, as_it_is(draft, paths));
        for output in known.printed.iter().filter(|_| made.is_none()) {
            candidates.push(
                json!({ "output": output.name, "dir": OWN_FOLDER, "sources": as_it_is(draft, paths)["sources"] }),
            );
        }
        let doubt = match (known.printed.first(), made) {
            (Some(output), _) => {
                format!("{} may be a saved copy of the output {}, which goes stale", repo.show(file), output.name)
            }
            (None, _) => format!("{}, so something else may write it", what(file)),
        };
        return ask(draft, known, candidates, Some(folder_of(file)), doubt);
    }
    match made {
        Some(file) => {
            draft.set(
                &["inventory"],
                as_it_is(draft, paths),
                format!("{why}; {}, and baobab never writes it", what(file)),
            );
            let hint = "if a program makes it, run that in hooks.after_apply; otherwise bring it and keep it by hand";
            draft.warn(format!("{}, and nothing was seen to write it", what(file)), hint);
        }
        None => draft.set(&["inventory"], as_it_is(draft, paths), format!("{why}; baobab adds no host to it")),
    }
    false
}

fn usual_folder(draft: &Draft<'_>, project: &Project<'_>) -> Option<PathBuf> {
    let homes = [project.dir.as_path(), &draft.repo.root];
    let own =
        homes.iter().flat_map(|home| ["inventories", "inventory"].map(|name| home.join(name).join(&draft.env.text)));
    own.chain(homes.iter().map(|home| home.join("inventory"))).find(|folder| folder.is_dir())
}

/// With no inventory, it can only come from Terraform. `folders` are where Ansible is told to look for one.
fn without_any(draft: &mut Draft<'_>, known: &Known<'_>, folders: &[PathBuf]) -> bool {
    let (repo, env) = (draft.repo, draft.env);
    let place = format!("there are no hosts in {}", names::list(folders.iter().map(|folder| repo.show(folder))));
    let (mut value, place) = match folders {
        [] => (json!({}), "no inventory was found".into()),
        [folder] if env.others.is_empty() || env.named_in(&repo.show(folder)) == Whose::Own => {
            (json!({ "dir": draft.written(folder) }), place)
        }
        // Each environment needs a file of its own, and the variables in those folders still count.
        _ => (as_it_is(draft, folders), place),
    };
    match &known.printed[..] {
        [] if known.has_hosts => {
            value["generate"] = true.into();
            draft.set(&["inventory"], value, format!("{place}, and an output lists hosts"));
            true
        }
        [] => {
            value = json!({ "generate": true });
            draft.set(&["inventory"], value, format!("{place}, and no output lists any, so it is empty"));
            let none = format!("{} has no inventory, and no output to make one from", env.text);
            draft.warn(none, "name yours in inventory.sources, or add an output vms");
            true
        }
        [only] => {
            value["output"] = only.name.as_str().into();
            draft.remarks.take(Kind::Output, only.label.clone());
            draft.set(&["inventory"], value, format!("{place}, and that output is named as one"));
            false
        }
        _ => ask(draft, known, Vec::new(), None, "several outputs are named as one".into()),
    }
}

/// Adds what Terraform could give to the candidates. `beside` may hold variables for generated hosts.
fn ask(
    draft: &mut Draft<'_>,
    known: &Known<'_>,
    mut candidates: Vec<Value>,
    beside: Option<&Path>,
    why: String,
) -> bool {
    for output in &known.printed {
        if !candidates.iter().any(|one| one["output"] == output.name.as_str()) {
            candidates.push(json!({ "output": output.name, "dir": OWN_FOLDER }));
        }
    }
    // An environment may well have no hosts, and should not have to take another's.
    if known.has_hosts || !draft.env.others.is_empty() {
        let has_variables = |folder: &&Path| *folder != known.project.dir && folder.join("group_vars").is_dir();
        let mut generated = beside.filter(has_variables).map_or(json!({}), |folder| as_it_is(draft, &[folder.into()]));
        (generated["generate"], generated["dir"]) = (true.into(), OWN_FOLDER.into());
        candidates.push(generated);
    }
    let question = format!("Where do the hosts of {} come from?", draft.env.text);
    let answer = draft.ask(&["inventory"], Gap { question, candidates: candidates.clone(), takes: Takes::One }, why);
    let standing = answer.map_or(candidates, |answer| vec![answer]);
    for one in &standing {
        let written = one["sources"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let paths: Vec<PathBuf> =
            written.map(|path| draft.repo.root.join(path.replace("{env}", &draft.env.text))).collect();
        under(&known.all, &paths).for_each(|file| draft.take(Kind::Inventory, file));
        let output = known.printed.iter().find(|output| one["output"] == output.name.as_str());
        output.into_iter().for_each(|output| draft.remarks.take(Kind::Output, output.label.clone()));
    }
    standing.iter().any(|one| one["generate"] == true)
}
