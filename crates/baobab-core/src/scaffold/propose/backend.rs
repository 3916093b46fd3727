//! Where a stack keeps its state. A wrong guess here would mean an empty state, so any doubt is a gap.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::draft::{Draft, Gap, Takes};
use super::layout::Root;
use super::naming::Whose;
use super::remarks::{Kind, Remarks};
use super::repository::{Repository, folder_of, is_terraform, text};
use super::scripts::{ANY, Call};
use crate::config::Lab;
use crate::files;
use crate::terraform::backend::Backend;

/// The keys that each backend can't do without. The last tells one state from another.
const NEEDED: [(&str, &[&str]); 7] = [
    ("s3", &["bucket", "key"]),
    ("gcs", &["bucket", "prefix"]),
    ("azurerm", &["storage_account_name", "container_name", "key"]),
    ("http", &["address"]),
    ("consul", &["path"]),
    ("kubernetes", &["secret_suffix"]),
    ("pg", &["schema_name"]),
];
/// Those of them that have a default, which will do for one state.
const OPTIONAL: [&str; 2] = ["prefix", "schema_name"];

/// Values, and what they rest on.
type Given = Vec<(Map<String, Value>, String)>;

fn is_settings(path: &Path) -> bool {
    let name = files::name_of(path);
    let is_named = name.contains("backend") || files::name_of(folder_of(path)).contains("backend");
    let is_values = name.split('.').skip(1).any(|end| ["hcl", "conf", "config", "tfvars", "cfg"].contains(&end));
    name.contains(".tfbackend")
        || (is_named && is_values && !is_terraform(path) && !name.starts_with('.') && !name.starts_with("terragrunt"))
}

fn values_in(file: &Path) -> Map<String, Value> {
    let values: Option<Value> = hcl::from_str(&text(file)).ok();
    values.as_ref().and_then(Value::as_object).cloned().unwrap_or_default()
}

/// `calls` are the scripts' inits of this root, and `roots` the folders of all the environment's.
pub fn propose(draft: &mut Draft<'_>, root: &Root, calls: &[&Call], roots: &[&Path]) {
    let (kind, mut config) = root.source.backend.clone().unwrap_or(("local".into(), Map::new()));
    let mut given = Given::new();
    if root.source.backend.is_some() {
        given = match from_scripts(draft, root, calls) {
            Ok(given) => given,
            Err(why) => {
                let question = format!("Which values does the {kind} backend of the stack {} get?", root.name);
                let gap = Gap { question, candidates: vec![Map::new().into()], takes: Takes::One };
                draft.ask(&["stacks", &root.name, "backend"], gap, why);
                return;
            }
        };
        if given.is_empty() {
            given.extend(from_file(draft, root, roots).or_else(|| recorded(draft, root)));
        }
    }
    let mut added: Map<String, Value> = Map::new();
    let mut whys = std::collections::BTreeMap::new();
    for (values, why) in given {
        for (key, value) in values.into_iter().filter(|(key, value)| config.get(key) != Some(value)) {
            whys.insert(key.clone(), why.clone());
            added.insert(key, value);
        }
    }
    config.extend(added.clone());
    let needed = NEEDED.iter().find(|(name, _)| *name == kind).map_or(&[][..], |(_, keys)| keys);
    let is_own =
        |value: &Value| draft.env.named_in(&value.to_string()) == Whose::Own || value.to_string().contains("${");
    let is_apart = !root.shared || config.values().any(is_own);
    let telling = if kind == "local" { Some(&"path") } else { needed.last() };

    for (key, value) in added.iter().filter(|(key, _)| is_apart || Some(&key.as_str()) != telling) {
        copy(draft, root, &kind, (key, value), &whys[key]);
    }
    let place = format!("the stack {}", root.name);
    for key in needed.iter().filter(|key| is_apart || Some(*key) != telling) {
        if !config.contains_key(*key) && !OPTIONAL.contains(key) {
            let question = format!("What is the {key} of the {kind} backend of {place}?");
            let why = match kind.as_str() {
                "http" => "its backend block lacks it; if TF_HTTP_ADDRESS gives it, remove this key",
                _ => "its backend block lacks it, and no file or script gives it",
            };
            draft.ask(
                &["stacks", &root.name, "backend", key],
                Gap { question, candidates: Vec::new(), takes: Takes::Text },
                why,
            );
        }
    }
    match telling {
        _ if is_apart => {}
        _ if kind == "local" => shared_locally(draft, root, config.get("path").and_then(Value::as_str)),
        Some(key) => {
            let stated = config.get(*key).and_then(Value::as_str);
            let in_workspace = stated.filter(|_| kind == "s3").map(|stated| format!("env:/{{env}}/{stated}"));
            ask_for_state(draft, root, key, in_workspace.into_iter().chain(stated.map(String::from)).collect());
        }
        None => draft.warn(
            format!("can't tell how the {kind} backend of {place} keeps its environments apart"),
            format!("write each one's -backend-config values under stacks.{}.backend", root.name),
        ),
    }
}

/// Settings are committed, so a credential stays where it is.
fn copy(draft: &mut Draft<'_>, root: &Root, kind: &str, (key, value): (&String, &Value), why: &str) {
    let alone = Backend { kind: kind.into(), config: Map::from_iter([(key.clone(), value.clone())]), by_flag: false };
    if alone.credentials().next().is_some()
        || value.as_str().is_some_and(|url| url.contains("://") && url.contains('?'))
    {
        let message = format!("the backend's {key} may be a secret, so it was not copied ({why})");
        return draft.warn(message, "give it in the backend's own environment variable, as under secrets");
    }
    // JSON is HCL too, which is how Terraform reads a nested value.
    let spelled = value.as_str().map_or_else(|| value.to_string(), |text| draft.env.written(text));
    draft.set(&["stacks", &root.name, "backend", key], spelled, why);
}

/// Fails on a file that is not here, which may hold anything, even the server's address.
fn from_scripts(draft: &mut Draft<'_>, root: &Root, calls: &[&Call]) -> Result<Given, String> {
    let flags = ["-backend-config", "--backend-config"];
    let Some(call) = calls.iter().find(|call| !call.values(&flags).is_empty()) else { return Ok(Given::new()) };
    let mut given = Given::new();
    for word in call.values(&flags) {
        match word.split_once('=') {
            Some((_, value)) if value.contains(ANY) => {}
            Some((key, value)) => {
                given.push((Map::from_iter([(key.into(), value.into())]), format!("as {} passes", call.place)));
            }
            None => {
                let Some(file) = call.path(draft.repo, draft.env, word, &root.dir) else { continue };
                if !file.exists() {
                    let shown = draft.repo.show(&file);
                    return Err(format!(
                        "{} passes {shown}, which is not here; write its values, or {{}} for none",
                        call.place
                    ));
                }
                let (values, why) = take(draft, &file);
                given.push((values, format!("{why}, which {} passes", call.place)));
            }
        }
    }
    Ok(given)
}

fn take(draft: &mut Draft<'_>, file: &Path) -> (Map<String, Value>, String) {
    let shown = draft.repo.show(file);
    draft.take(Kind::Backend, file);
    if draft.repo.is_ignored(file) {
        draft.warn(
            format!("git ignores {shown}, and the settings now hold values of it"),
            "look them over before you commit",
        );
    }
    (values_in(file), format!("from {shown}"))
}

/// The nearest file of backend settings that may be this environment's, if there is just one.
fn from_file(draft: &mut Draft<'_>, root: &Root, roots: &[&Path]) -> Option<(Map<String, Value>, String)> {
    let (repo, env) = (draft.repo, draft.env);
    let is_anothers = |file: &Path| roots.iter().any(|other| file.starts_with(other) && !root.dir.starts_with(other));
    let usable = |file: &&PathBuf| is_settings(file) && repo.aside(file).is_none() && env.may_use(&repo.show(file));
    let all: Vec<&PathBuf> = repo.files.iter().filter(usable).filter(|file| !is_anothers(file)).collect();
    let base = root.dir.ancestors().find(|base| all.iter().any(|file| file.starts_with(base)))?;
    let mut near: Vec<&PathBuf> = all.into_iter().filter(|file| file.starts_with(base)).collect();
    let is_own = |file: &&PathBuf| env.whose(&repo.show(file)) == Whose::Own;
    if near.iter().any(is_own) {
        near.retain(is_own);
    }
    let [file] = near[..] else { return None };
    // A file that merely lies near may fill in a backend block, but not overrule it.
    let stated = root.source.backend.as_ref().map(|(_, config)| config)?;
    let overrules = values_in(file).iter().any(|(key, value)| stated.get(key).is_some_and(|own| own != value));
    (!overrules || is_own(&file)).then(|| take(draft, file))
}

/// What the last plain `terraform init` there was given.
fn recorded(draft: &Draft<'_>, root: &Root) -> Option<(Map<String, Value>, String)> {
    let backend = Backend::recorded_in(&Lab { root: draft.repo.root.clone() }, &root.dir)?;
    let (kind, stated) = root.source.backend.as_ref()?;
    let mut values = backend.config;
    values.retain(|key, _| !stated.contains_key(key));
    let why = format!("from the last init in {}", draft.repo.show(&root.dir));
    (backend.kind == *kind && kind != "local" && !root.shared).then_some((values, why))
}

fn shared_locally(draft: &mut Draft<'_>, root: &Root, stated: Option<&str>) {
    let (key, dir) = (["stacks", &root.name, "backend", "path"], &root.dir);
    let states =
        draft.repo.files.iter().filter(|file| file.starts_with(dir) && files::name_of(file).ends_with(".tfstate"));
    let states: Vec<String> = states.map(|file| files::relative(file, dir)).collect();
    let of =
        |whose: Whose| states.iter().filter(|state| draft.env.named_in(state) == whose).cloned().collect::<Vec<_>>();
    let (own, mut anyones) = (of(Whose::Own), of(Whose::Anyones));
    anyones.extend(stated.filter(|stated| !states.iter().any(|state| state == stated)).map(String::from));
    let (fresh, why) = match dir.join("terraform.tfstate.d").is_dir() {
        true => {
            ("terraform.tfstate.d/{env}/terraform.tfstate", "the root has workspaces, though none of this name yet")
        }
        false => ("{env}.tfstate", "environments share the root, and no state of this one is here"),
    };
    match &own[..] {
        [state] => draft.set(&key, draft.env.written(state), "the state that is named after the environment"),
        [] if anyones.is_empty() => {
            draft.set(&key, fresh, why);
            let new =
                format!("{} has no state of {} here, so a new one is proposed", draft.repo.show(dir), draft.env.text);
            draft.warn(new, "if its VMs exist, point the stack's backend at their state before `baobab up`");
        }
        _ => ask_for_state(draft, root, "path", [own, anyones, vec![fresh.into()]].concat()),
    }
}

fn ask_for_state(draft: &mut Draft<'_>, root: &Root, key: &str, candidates: Vec<String>) {
    let question = format!("Where does the stack {} keep the state of {}?", root.name, draft.env.text);
    let gap = Gap { question, candidates: candidates.into_iter().map(Value::from).collect(), takes: Takes::Text };
    draft.ask(
        &["stacks", &root.name, "backend", key],
        gap,
        "environments share the root, and each needs its own state",
    );
}

pub fn account_for_the_rest(repo: &Repository, remarks: &mut Remarks) {
    for file in repo.files.iter().filter(|file| is_settings(file)) {
        let why = repo.aside(file).unwrap_or("no script passes it, and it is no stack's only one".into());
        remarks.pass_over(Kind::Backend, repo.show(file), why);
    }
}
