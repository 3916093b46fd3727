//! What stands in this checkout where a bundle's files would go.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::archive::Bundle;
use super::checkout::Checkout;
use super::content::Summing;
use super::fate::{Found, Local};
use super::manifest::{Item, Kind, Manifest};
use super::states::{self, Mark};
use crate::config::{Environment, Lab, PlatformKind};
use crate::error::{Result, problem};
use crate::store::runs;
use crate::terraform::backend::{self, Backend};

/// With all of these set, nothing of a sandbox follows from the checkout's path.
const SANDBOX_NAMES: [&str; 3] = ["sandbox_name", "sandbox_subnet", "sandbox_loopback_subnet"];

/// Refuses unless each of `files` is a plain file or absent, with only real folders on the way to it.
pub fn check_ways<'a>(lab: &Lab, files: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut obstacles = BTreeSet::new();
    for file in files {
        let mut way = PathBuf::new();
        for part in Path::new(file) {
            way.push(part);
            let Ok(found) = lab.root.join(&way).symlink_metadata() else { break };
            let is_last = way == Path::new(file);
            let fault = match found.file_type() {
                kind if kind.is_symlink() => "is a link",
                kind if is_last && !kind.is_file() => "is no plain file",
                kind if !is_last && !kind.is_dir() => "is no folder",
                _ => continue,
            };
            obstacles.insert(format!("{} {fault}", way.display()));
            break;
        }
    }
    if obstacles.is_empty() {
        return Ok(());
    }
    Err(problem("something stands in the way of the bundle's files")
        .with(obstacles)
        .hint("move it aside, since a restore follows no link; nothing was changed")
        .refusal())
}

pub struct Survey {
    /// One for each of the manifest's files.
    pub found: Vec<Found>,
    pub locals: BTreeMap<String, Local>,
}

impl Survey {
    pub fn of(lab: &Lab, bundle: &Bundle, checkout: &Checkout) -> Result<Self> {
        let manifest = &bundle.manifest;
        let names = manifest.envs().into_iter().chain(manifest.origin.environments.iter().map(String::as_str));
        // Settings that can't be read must not stand between a lab and its states.
        let envs: BTreeMap<&str, Option<Environment>> = names.map(|name| (name, lab.environment(name).ok())).collect();
        let locals = locals(lab, manifest, &envs);

        let has_left = |item: &Item, name: &String| {
            let is_here =
                |(_, backend): &(_, Backend)| backend.local_file(lab).is_some_and(|file| is_at(lab, &file, item));
            let env = envs[name.as_str()].as_ref().filter(|_| locals[name].has_run_since);
            env.map(backend::all_of).is_some_and(|all| !all.iter().any(|each| is_here(each) || each.1.is_untold()))
        };
        let mut found = Vec::new();
        for (index, item) in manifest.files.iter().enumerate() {
            found.push(match compare(&lab.root.join(&item.path), item, bundle.mark(index))? {
                Found::Same => Found::Same,
                _ if checkout.tracked.contains(&item.path) => Found::Guarded("git tracks it".into()),
                Found::Nothing if item.kind == Kind::State && item.envs.iter().any(|env| has_left(item, env)) => {
                    Found::Guarded("the state has moved to another place since".into())
                }
                found => found,
            });
        }
        Ok(Self { found, locals })
    }
}

/// The file may be gone, and the way to it may lead through a link.
fn is_at(lab: &Lab, file: &Path, item: &Item) -> bool {
    let real = file.parent().and_then(|folder| Some(folder.canonicalize().ok()?.join(file.file_name()?)));
    lab.root.join(&item.path) == real.as_deref().unwrap_or(file)
}

fn locals(lab: &Lab, manifest: &Manifest, envs: &BTreeMap<&str, Option<Environment>>) -> BTreeMap<String, Local> {
    let (known, mut runs) = (lab.names(), runs::all(lab));
    // A killed run has no summary, and may have changed anything.
    runs.retain(|run| run.started > manifest.made && run.summary.as_ref().is_none_or(|end| !end.changes.is_empty()));
    let local = |name: &str, env: &Option<Environment>| Local {
        is_missing: manifest.origin.environments.contains(name) && !known.contains(name),
        is_anothers_sandbox: manifest.root != lab.root && env.as_ref().is_some_and(is_named_by_path),
        has_run_since: runs.iter().any(|run| run.env == name),
    };
    envs.iter().map(|(name, env)| (name.to_string(), local(name, env))).collect()
}

fn is_named_by_path(env: &Environment) -> bool {
    let is_set =
        |name: &str| env.vars.contains_key(name) || env.stacks.iter().any(|stack| stack.vars.contains_key(name));
    env.platform.kind == PlatformKind::Sandbox && !SANDBOX_NAMES.into_iter().all(is_set)
}

fn compare(file: &Path, item: &Item, bundled: Option<&Mark>) -> Result<Found> {
    let content = match fs_err::File::open(file) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Found::Nothing),
        content => content?,
    };
    let Some(bundled) = bundled else {
        return Ok(if Summing::new(content).finish()? == item.sum { Found::Same } else { Found::Other });
    };
    let (here, sum) = states::read(content)?;
    Ok(match item.kind {
        _ if sum == item.sum => Found::Same,
        Kind::UnsavedState => Found::Guarded("the one here is the only copy of another state".into()),
        _ => states::must_stay(&here, bundled).map_or(Found::Other, Found::Guarded),
    })
}
