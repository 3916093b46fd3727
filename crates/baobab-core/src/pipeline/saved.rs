//! A plan in a file: Terraform's plans, and digests of everything else that the plan rests on.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::agenda::Scope;
use super::power::{self, Power};
use super::stacks::{Stacks, Unit};
use super::{Picture, Proposal};
use crate::ansible::inputs::{self, Tree};
use crate::command::Options;
use crate::error::{Error, Result, problem};
use crate::inventory::generated::MARK;
use crate::terraform::{self, StateId};
use crate::{dns, files, names};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved {
    /// First, so that a plan which lies among the lab's files is not taken for one of them.
    about: String,
    version: u32,
    env: String,
    flags: Flags,
    /// By a file's path.
    files: BTreeMap<String, String>,
    /// By what was or would be generated.
    generated: BTreeMap<String, String>,
    missing: BTreeMap<String, String>,
    stacks: BTreeMap<String, SavedStack>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Flags {
    stacks: Vec<String>,
    limit: Option<String>,
    changed: bool,
    bootstrap: Vec<String>,
    start_afresh: bool,
}

#[derive(Serialize, Deserialize)]
struct SavedStack {
    place: String,
    state: StateId,
    /// Terraform's plan file, in base64, and the version that made it. None for a stack that was only read.
    plan: Option<(String, String)>,
}

impl Flags {
    fn of(options: &Options) -> Self {
        let Options { stacks, limit, changed, bootstrap, start_afresh, .. } = options.clone();
        Self { stacks, limit, changed, bootstrap, start_afresh }
    }
}

fn read(options: &Options, file: &Path) -> Result<Saved> {
    let bytes = fs_err::read(options.path(file)?)?;
    let foreign = || {
        problem(format!("{} is not a plan of baobab's", file.display()))
            .hint("make one with `baobab plan ENV --out FILE`")
    };
    let value: serde_json::Value = serde_json::from_slice(&bytes).map_err(|_| foreign())?;
    if value["version"].as_u64().is_some_and(|version| version > VERSION.into()) && value["about"].is_string() {
        return Err(problem(format!("{} was written by a newer baobab", file.display())).hint("upgrade baobab").into());
    }
    Ok(serde_json::from_value(value).map_err(|_| foreign())?)
}

/// With `--plan`, the flags that the plan was made with. The file stands for a yes.
pub fn options(typed: &Options, env: &str) -> Result<Options> {
    let Some(file) = &typed.plan else { return Ok(typed.clone()) };
    let saved = read(typed, file)?;
    if saved.env != env {
        return Err(problem(format!("{} is a plan for {}, not for {env}", file.display(), saved.env)).refusal());
    }
    if Flags::of(typed) != Flags::default() && Flags::of(typed) != saved.flags {
        return Err(problem("a saved plan can't be narrowed or widened")
            .hint("give those flags to `baobab plan`")
            .into());
    }
    let Flags { stacks, limit, changed, bootstrap, start_afresh } = saved.flags;
    Ok(Options { yes: true, stacks, limit, changed, bootstrap, start_afresh, ..typed.clone() })
}

/// A plan holds its backend, so one with a local state would write to the checkout that made it.
fn place(unit: &Unit<'_>) -> String {
    let backend = &unit.root.backend;
    backend.local_file(&unit.root.env.lab).map_or_else(|| backend.place(), |file| file.display().to_string())
}

fn terraform_files(stacks: &Stacks<'_>) -> BTreeMap<String, String> {
    let lab = &stacks.session.env.lab;
    let roots = stacks.units.iter().map(|unit| &unit.root);
    // A root may be the lab itself, where anything could lie, such as this plan's description.
    let sources = roots.clone().flat_map(|root| &root.source.folders).flat_map(|folder| match *folder == lab.root {
        true => files::entries(folder)
            .into_iter()
            .filter(|path| files::name_of(path).contains(".tf") && path.is_file())
            .collect(),
        false => vec![folder.clone()],
    });
    let sources = sources.filter(|path| !files::name_of(path).contains(".tfstate"));
    let variables = roots.flat_map(|root| terraform::variable_files(root.stack));
    Tree::scan(sources.chain(variables).chain(stacks.session.env.settings_files())).digests(&lab.root)
}

fn all_files(stacks: &Stacks<'_>, picture: &Picture) -> BTreeMap<String, String> {
    let env = &stacks.session.env;
    inputs::all_files(env, &picture.survey).digests(&env.lab.root).into_iter().chain(terraform_files(stacks)).collect()
}

fn generated(stacks: &Stacks<'_>, picture: &Picture) -> BTreeMap<String, String> {
    let old_zones: Vec<_> = picture.old_zones.values().map(|zone| zone.file.body()).collect();
    let zones: Vec<String> = picture.zones.zones.iter().map(|zone| dns::file::render(zone, 0)).collect();
    let digests = [
        ("the generated inventory", files::digest_of(&picture.written.file.body())),
        ("the generated zones", files::digest_of(&old_zones)),
        ("the planned inventory, or the SSH key in it", files::digest(picture.hosts_body(&stacks.session.env))),
        ("the planned zones", files::digest_of(&zones)),
    ];
    digests.map(|(what, digest)| (what.into(), digest)).into()
}

pub async fn save(stacks: &Stacks<'_>, proposal: &Proposal, file: &Path) -> Result<()> {
    let session = stacks.session;
    if stacks.is_waiting() {
        let hint = "save a plan for the stacks that it waits for, with --stack, and apply that first";
        return Err(problem("a plan can't be saved while a stack waits for another").hint(hint).refusal());
    }
    let mut saved_stacks = BTreeMap::new();
    for unit in &stacks.units {
        let plan = match unit.plan() {
            Some(plan) => {
                Some((BASE64_STANDARD.encode(fs_err::read(unit.root.plan_file())?), plan.tool_version.clone()))
            }
            None => None,
        };
        saved_stacks
            .insert(unit.name().into(), SavedStack { place: place(unit), state: unit.root.state().await?.id, plan });
    }
    let saved = Saved {
        about: format!("{MARK}{VERSION}. A plan, which holds secrets."),
        version: VERSION,
        env: session.env.name.to_string(),
        flags: Flags::of(&session.options),
        files: all_files(stacks, &proposal.picture),
        generated: generated(stacks, &proposal.picture),
        missing: proposal.power.missing.clone(),
        stacks: saved_stacks,
    };
    files::write_private(&session.options.path(file)?, serde_json::to_vec(&saved)?)?;
    session.reporter.note(
        problem(format!("the plan is saved in {}", file.display()))
            .hint("it may hold secrets, so keep it private, and remove it once applied"),
    );
    Ok(())
}

fn stale(why: impl IntoIterator<Item = String>) -> Error {
    problem("the saved plan is stale")
        .with(why.into_iter().take(20))
        .hint("make a new one with `baobab plan`")
        .refusal()
}

fn differing<'a>(then: &'a BTreeMap<String, String>, now: &'a BTreeMap<String, String>) -> Vec<String> {
    let changed = now.iter().filter(|(key, digest)| then.get(*key) != Some(digest)).map(|(key, _)| key);
    changed.chain(then.keys().filter(|key| !now.contains_key(*key))).map(|key| format!("{key} has changed")).collect()
}

pub async fn load(stacks: &mut Stacks<'_>, file: &Path) -> Result<Proposal> {
    let session = stacks.session;
    let saved = read(&session.options, file)?;
    let sources = terraform_files(stacks);
    let mut why =
        differing(&saved.files.clone().into_iter().filter(|(path, _)| sources.contains_key(path)).collect(), &sources);
    if !saved.stacks.keys().eq(stacks.units.iter().map(Unit::name).collect::<std::collections::BTreeSet<_>>()) {
        why.push(format!("it has the stacks {}", names::list(saved.stacks.keys())));
    }
    if !why.is_empty() {
        return Err(stale(why));
    }
    for index in 0..stacks.units.len() {
        let unit = &stacks.units[index];
        let (then, state) = (&saved.stacks[unit.name()], unit.root.state().await?);
        if then.place != place(unit) {
            return Err(stale([format!("it is for the state {}, and this checkout has {}", then.place, place(unit))]));
        }
        if then.state != state.id {
            return Err(stale([format!("the state of {} has changed", unit.root.place())]));
        }
        let Some((encoded, version)) = &then.plan else {
            stacks.units[index].take_state(state);
            continue;
        };
        let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| stale(["the file is damaged".into()]))?;
        files::write_private(&unit.root.plan_file(), bytes)?;
        let plan = match unit.root.show(&unit.root.plan_file()).await {
            Ok(plan) => plan,
            Err(error) => {
                return Err(stale([format!("it was made by version {version}"), error.unless_interrupted()?.words()]));
            }
        };
        stacks.units[index].inputs = stacks.inputs_of(unit)?.map_err(problem)?;
        stacks.units[index].take_plan(plan);
    }
    let picture = stacks.picture().await?;
    let mut why = differing(&saved.files, &all_files(stacks, &picture));
    why.extend(differing(&saved.generated, &generated(stacks, &picture)));
    if !why.is_empty() {
        return Err(stale(why));
    }
    picture.check(session)?;
    let guests = power::unrefreshed_guests(session, &picture.census.fleet).await?;
    let now = Power::read(stacks, &picture, guests).await?;
    if !now.missing.is_empty() {
        return Err(stale([format!("{} vanished since", names::list(now.missing.keys()))]));
    }
    Proposal::of(stacks, picture, Power { missing: saved.missing, ..now }, Scope::of_options(session)).await
}
