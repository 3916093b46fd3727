//! A plan in a file: Terraform's plans, and digests of everything else that the plan rests on.
//!
//! The file can make a plan stale, but waives nothing: what is lost is worked out again when it is applied.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::power::Power;
use crate::ansible::inputs::{self, Tree};
use crate::desired::{Desired, checks};
use crate::error::{Error, Result, fail_on, problem};
use crate::inventory::generated::MARK;
use crate::request::Scope;
use crate::stacks::{StackRun, Stacks, planning, units};
use crate::store::journal::StateId;
use crate::{dns, files, names, terraform};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Saved {
    /// First, so that a plan which lies among the lab's files is not taken for one of them.
    about: String,
    version: u32,
    env: String,
    flags: Scope,
    /// By a file's path.
    files: BTreeMap<String, String>,
    /// By what was or would be generated.
    generated: BTreeMap<String, String>,
    /// Part of format 1, and never read: which machines have vanished is asked when the plan is applied.
    missing: BTreeMap<String, String>,
    stacks: BTreeMap<String, SavedStack>,
}

#[derive(Serialize, Deserialize)]
struct SavedStack {
    place: String,
    state: StateId,
    /// Terraform's plan file, in base64, and the version that made it. None for a stack that was only read.
    plan: Option<(String, String)>,
}

impl Saved {
    /// `shown` is the path as it was typed, and `typed` are the flags beside it.
    pub fn read(file: &Path, shown: &Path, env: &str, typed: &Scope) -> Result<Self> {
        let (bytes, shown) = (fs_err::read(file)?, shown.display());
        let foreign =
            || problem(format!("{shown} is not a plan of baobab's")).hint("make one with `baobab plan ENV --out FILE`");
        let value: serde_json::Value = serde_json::from_slice(&bytes).map_err(|_| foreign())?;
        if value["version"].as_u64().is_some_and(|version| version > VERSION.into()) && value["about"].is_string() {
            return Err(problem(format!("{shown} was written by a newer baobab")).hint("upgrade baobab").into());
        }
        let saved: Self = serde_json::from_value(value).map_err(|_| foreign())?;
        if saved.env != env {
            return Err(problem(format!("{shown} is a plan for {}, not for {env}", saved.env)).refusal());
        }
        if *typed != Scope::default() && *typed != saved.flags {
            let hint = "give those flags to `baobab plan`";
            return Err(problem("a saved plan can't be narrowed or widened").hint(hint).into());
        }
        Ok(saved)
    }

    /// The flags that it was made with.
    pub fn scope(&self) -> &Scope {
        &self.flags
    }

    pub fn of(stacks: &Stacks<'_>, desired: &Desired, scope: &Scope) -> Result<Self> {
        if stacks.is_waiting() {
            let hint = "save a plan for the stacks that it waits for, with --stack, and apply that first";
            return Err(problem("a plan can't be saved while a stack waits for another").hint(hint).refusal());
        }
        let mut saved_stacks = BTreeMap::new();
        for run in &stacks.runs {
            let plan = match run.changes() {
                Some(changes) => {
                    run.root.decrypted_in_plan().into_iter().for_each(|warning| run.root.warn(warning));
                    Some((BASE64_STANDARD.encode(fs_err::read(run.root.plan_file())?), changes.tool_version.clone()))
                }
                None => None,
            };
            saved_stacks.insert(run.name().into(), SavedStack { place: place(run), state: state_id(run), plan });
        }
        Ok(Self {
            about: format!("{MARK}{VERSION}. A plan, which holds secrets."),
            version: VERSION,
            env: stacks.session.env.name.to_string(),
            flags: scope.clone(),
            files: all_files(stacks, desired),
            generated: generated(stacks, desired),
            missing: BTreeMap::new(),
            stacks: saved_stacks,
        })
    }

    pub fn write(&self, file: &Path) -> Result<()> {
        may_write(file)?;
        files::write_private(file, serde_json::to_vec(self)?)
    }

    /// Gives the stacks their plans, unless anything that those rest on has changed.
    pub(super) async fn load(self, stacks: &mut Stacks<'_>) -> Result<(Desired, Power)> {
        let sources = terraform_files(stacks);
        let then = self.files.clone().into_iter().filter(|(path, _)| sources.contains_key(path));
        let mut why = differing(&then.collect(), &sources);
        if !self.stacks.keys().eq(stacks.runs.iter().map(StackRun::name).collect::<BTreeSet<_>>()) {
            why.push(format!("it has the stacks {}", names::list(self.stacks.keys())));
        }
        fresh_unless(why)?;
        for name in stacks.runs.iter().map(StackRun::name).collect::<Vec<_>>() {
            self.stacks[name].load(stacks, name).await?;
        }
        let desired = super::draw(stacks, &self.flags).await?;
        let (files, made) = (all_files(stacks, &desired), generated(stacks, &desired));
        fresh_unless([differing(&self.files, &files), differing(&self.generated, &made)].concat())?;
        fail_on(checks::problems(&desired, stacks.session, &self.flags))?;
        let power = Power::read(stacks, &desired, None).await?;
        fresh_unless(power.missing.keys().map(|host| format!("{host} vanished since")).collect())?;
        Ok((desired, power))
    }
}

impl SavedStack {
    async fn load(&self, stacks: &mut Stacks<'_>, name: &str) -> Result<()> {
        let run = stacks.run(name);
        if self.place != place(run) {
            return Err(stale([format!("it is for the state {}, and this checkout has {}", self.place, place(run))]));
        }
        if self.state != state_id(run) {
            return Err(stale([format!("the state of {} has changed", run.root.place())]));
        }
        let Some((encoded, version)) = &self.plan else { return Ok(()) };
        units::make_ready(stacks, name).await?;
        let run = stacks.run(name);
        let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| stale(["the file is damaged".into()]))?;
        run.root.write_plan(&bytes)?;
        let changes = match run.root.show(&run.root.plan_file()).await {
            Ok(changes) => changes,
            Err(error) => {
                return Err(stale([format!("it was made by version {version}"), error.unless_interrupted()?.words()]));
            }
        };
        if !run.state().is_some_and(|state| changes.start_from(state)) {
            return Err(stale([format!("its plan for {} was made on another state", run.root.place())]));
        }
        let inputs = planning::inputs_of(stacks, run)?.map_err(problem)?;
        stacks.run_mut(name).take_plan(changes, inputs);
        Ok(())
    }
}

/// A plan may take the place of an earlier plan, or of an empty file such as `mktemp` makes, and of nothing else.
pub fn may_write(file: &Path) -> Result<()> {
    let (ours, mut start) = (format!("{{\"about\":\"{MARK}"), Vec::new());
    if file.is_file() {
        fs_err::File::open(file)?.take(ours.len() as u64).read_to_end(&mut start)?;
    }
    if start.is_empty() || start == ours.as_bytes() {
        return Ok(());
    }
    let taken = problem(format!("{} exists, and is not a plan of baobab's", file.display()));
    Err(taken.hint("give --out another name; nothing was written").refusal())
}

fn state_id(run: &StackRun<'_>) -> StateId {
    run.state().map(|state| state.id.clone()).unwrap_or_default()
}

/// A plan holds its backend, so one with a local state would write to the checkout that made it.
fn place(run: &StackRun<'_>) -> String {
    let backend = &run.root.backend;
    backend.local_file(&run.root.env.lab).map_or_else(|| backend.place(), |file| file.display().to_string())
}

fn terraform_files(stacks: &Stacks<'_>) -> BTreeMap<String, String> {
    let lab = &stacks.session.env.lab;
    let roots = stacks.runs.iter().map(|run| &run.root);
    // A root may be the lab itself, where anything could lie, such as this plan's description.
    let sources = roots.clone().flat_map(|root| &root.source.folders).flat_map(|folder| match *folder == lab.root {
        true => files::entries(folder)
            .into_iter()
            .filter(|path| [".tf", ".tofu"].iter().any(|end| files::name_of(path).contains(end)) && path.is_file())
            .collect(),
        false => vec![folder.clone()],
    });
    let sources = sources.filter(|path| !files::name_of(path).contains(".tfstate"));
    let variables = roots.flat_map(|root| terraform::variable_files(root.stack));
    Tree::scan(sources.chain(variables).chain(stacks.session.env.settings_files())).digests(&lab.root)
}

fn all_files(stacks: &Stacks<'_>, desired: &Desired) -> BTreeMap<String, String> {
    let env = &stacks.session.env;
    inputs::all_files(env, &desired.survey).digests(&env.lab.root).into_iter().chain(terraform_files(stacks)).collect()
}

fn generated(stacks: &Stacks<'_>, desired: &Desired) -> BTreeMap<String, String> {
    let old_zones: Vec<_> = desired.old_zones.values().map(|zone| zone.file.body()).collect();
    let zones: Vec<String> = desired.zones.zones.iter().map(|zone| dns::file::render(zone, 0)).collect();
    let digests = [
        ("the generated inventory", files::digest_of(&desired.written.file.body())),
        ("the generated zones", files::digest_of(&old_zones)),
        ("the planned inventory, or the SSH key in it", files::digest(desired.hosts_body(&stacks.session.env))),
        ("the planned zones", files::digest_of(&zones)),
    ];
    digests.map(|(what, digest)| (what.into(), digest)).into()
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

fn fresh_unless(why: Vec<String>) -> Result<()> {
    if why.is_empty() { Ok(()) } else { Err(stale(why)) }
}
