//! A stack that is one of Terragrunt's units.
//!
//! Terragrunt says what the unit needs, where Terraform is to run and where the state lies. baobab shares the cache and
//! its `.terraform/` with plain `terragrunt`, since a `TF_DATA_DIR` would also reach the dependencies' Terraform.

mod handover;
mod log;
mod mocks;
mod rendered;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

pub use mocks::Reading;

use super::backend::Backend;
use super::tool::{self, Dialect};
use super::{Root, given};
use crate::config::units;
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::files;
use crate::process::Cmd;
use rendered::Rendered;

/// Of Terragrunt's own variables, by what follows `TG_`: those that would run other units, say yes to a question, make
/// a bucket, empty the cache or write inputs to a file, and those that shape its log.
const STRIPPED: [&str; 14] = [
    "ALL",
    "RENDER_",
    "GRAPH",
    "FILTER",
    "WORKING_DIR",
    "CONFIG",
    "NON_INTERACTIVE",
    "BACKEND_BOOTSTRAP",
    "SOURCE_UPDATE",
    "INPUTS_DEBUG",
    "DEBUG",
    "LOG_",
    "OUT_DIR",
    "JSON",
];
const PIN_STATE: &str = r#"give it a remote_state block: a server, or backend "local" with an absolute path"#;

#[derive(Debug, Default)]
pub struct Unit {
    /// Where Terraform runs. None until Terragrunt can work the unit out, which may take a dependency's outputs.
    working: Option<PathBuf>,
    /// Its terragrunt.hcl, and the files that this includes or reads.
    files: BTreeSet<PathBuf>,
    /// The folders of the units that come before it.
    pub dependencies: BTreeSet<PathBuf>,
    pub readings: Vec<Reading>,
    /// The dependency for which Terragrunt said that it took mocks.
    pub mocked: Option<PathBuf>,
    pub is_excluded: bool,
    pub prevents_destroy: bool,
    pub(super) backend_variables: BTreeMap<String, String>,
}

impl Unit {
    pub fn working(&self) -> Option<&Path> {
        self.working.as_deref()
    }

    /// The dependency that a line of Terragrunt's log says is mocked. Nothing else tells of one whose outputs could not
    /// be read, or whose block is in a file that the unit only reads.
    fn mocks_in(&self, line: &str) -> Option<PathBuf> {
        let forms = [("Config ", " is a dependency of "), ("read outputs from ", " referenced in ")];
        let split = |(before, between): (&str, &str)| line.split_once(before)?.1.split_once(between);
        let (of, rest) = forms.into_iter().find_map(split).filter(|_| line.contains("mock outputs"))?;
        let dir = unit_at(Path::new(of));
        let is_own = self.files.iter().any(|file| rest.starts_with(&*file.to_string_lossy()));
        let is_unread = self.dependencies.contains(&dir) && self.readings.iter().all(|reading| reading.dir != dir);
        (is_own && !is_unread).then_some(dir)
    }
}

/// A dependency is named by its folder or by its file.
fn unit_at(path: &Path) -> PathBuf {
    let path = files::tidy(path);
    path.parent().filter(|_| path.is_file()).map_or_else(|| path.clone(), PathBuf::from)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Found {
    path: PathBuf,
    dependencies: Vec<PathBuf>,
    reading: Vec<PathBuf>,
}

impl Root<'_> {
    /// With no input to read, a question of Terragrunt's fails, and is never taken for a yes.
    fn terragrunt(&self) -> Result<Cmd> {
        let is_stripped = |name: &String| {
            let rest = name.strip_prefix("TG_").or_else(|| name.strip_prefix("TERRAGRUNT_"));
            rest.is_some_and(|rest| STRIPPED.iter().any(|start| rest.starts_with(start)))
        };
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_stripped);
        // Terraform may be among the lab's own tools, where Terragrunt doesn't look.
        let users = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&users).chain(self.binary.parent().map(PathBuf::from));
        let path = std::env::join_paths(folders).unwrap_or_else(|_| users.clone());
        let cmd = self.surrounded(Cmd::new(tool::terragrunt(self.env)?)).dir(&self.stack.dir).env("PATH", path);
        // As after a shell's `cd`: the way through a link decides a unit's parents, and so its state.
        let cmd = cmd.env("PWD", &self.stack.dir);
        let log = [("TG_NO_COLOR", "true"), ("TG_NO_TIPS", "true"), ("TG_LOG_SHOW_ABS_PATHS", "true")];
        Ok(cmd.without(names).without(["TF_DATA_DIR"]).envs(log))
    }

    /// Gives Terragrunt's answer and its log. Hooks and `run_cmd` may print before the answer.
    async fn ask_terragrunt(&self, args: &[&str]) -> Result<(Value, String)> {
        let mut said = self.runner.capture(&self.terragrunt()?.args(args)).await?;
        let (written, what) = (said.stderr.clone(), format!("`terragrunt {}` in {}", args[0], self.place()));
        said.stderr = log::whole(&written);
        let stdout = said.or_fail(&what)?;
        let starts = std::iter::once(0).chain(stdout.match_indices('\n').map(|(index, _)| index + 1));
        let answer = starts.filter_map(|start| serde_json::from_str(&stdout[start..]).ok()).next();
        let unread = || problem(format!("{what} gave no JSON")).hint("baobab needs Terragrunt 1.0 or later");
        Ok((answer.ok_or_else(unread)?, written))
    }

    /// Asks which files the unit has, and which units it names. That touches no cache and no state.
    pub async fn find_unit(&mut self) -> Result<()> {
        let args = ["find", "--json", "--no-hidden", "--no-filters-file", "--dependencies", "--reading"];
        let all: Vec<Found> = serde_json::from_value(self.ask_terragrunt(&args).await?.0)?;
        let (dir, own) =
            (&self.stack.dir, all.into_iter().find(|found| found.path == Path::new(".")).unwrap_or_default());
        let files = own.reading.iter().map(|file| files::tidy(&dir.join(file))).chain(units::config_in(dir)).collect();
        let dependencies = own.dependencies.iter().map(|path| unit_at(&dir.join(path))).collect();
        self.unit = Some(Unit { files, dependencies, ..Unit::default() });
        Ok(())
    }

    /// Has Terragrunt work the unit out and fetch its module, and takes the source and the backend from that.
    pub async fn describe_unit(&mut self) -> Result<()> {
        let (lab, dir) = (&self.env.lab, &self.stack.dir);
        let (json, log) = self.ask_terragrunt(&["render", "--json"]).await?;
        let rendered = Rendered::of(json)?;
        let mut unit = unit_of(dir, &rendered, self.unit.take().unwrap_or_default().files);
        unit.mocked = log.lines().find_map(|line| unit.mocks_in(line));
        self.binary = tool::beneath_terragrunt(self.env, &rendered.terraform_binary)?;
        let (dialect, module) = (Dialect::of_program(&self.binary), rendered.module(dir));
        let original = module.as_deref().unwrap_or(dir);
        self.source = rendered.source(original, dir, dialect);
        self.check_state_is_not_copied()?;

        let info = self.ask_terragrunt(&["info", "print"]).await?.0;
        // Where it can't work the unit out, it names the unit's own folder and says nothing.
        unit.working = info["working_dir"].as_str().map(PathBuf::from).filter(|working| working != dir);
        if let Some(working) = &unit.working {
            self.source = rendered.source(working, dir, dialect);
            let originals =
                self.source.folders.iter().map(|copy| files::tidy(&original.join(files::relative(copy, working))));
            self.source.folders = originals.filter(|_| module.is_some()).collect();
        } else if unit.dependencies.is_empty() {
            return Err(self.why_unit_fails().await);
        }
        self.source.is_partial = unit.working.is_none() && module.is_none();
        self.source.folders.extend(unit.files.iter().cloned().chain(rendered.var_files(dir)).chain([dir.clone()]));
        // Terragrunt has many ways to give a value, so it is Terraform's to say which is missing.
        self.source.variables.values_mut().for_each(|variable| variable.required = false);

        let given = |name: &str| unit.backend_variables.get(name).cloned().or_else(|| given(&self.secrets, name));
        let backend = Backend::of_root(lab, unit.working().unwrap_or(dir), &self.source, &given);
        let is_known = self.path_in_cache().is_none() && (module.is_some() || rendered.has_remote_state());
        self.backend =
            if is_known || unit.working.is_some() { backend } else { Backend::of_unit(self.env, self.stack) };
        self.hide_backend_secrets();
        self.hide_assigned_secrets();
        self.hide_unit_secrets(unit.backend_variables.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        for value in self.source.secret_variables().filter_map(|name| rendered.inputs.get(name)) {
            self.runner.reporter.redactor.borrow_mut().add_within(value);
        }
        self.unit = Some(unit);
        Ok(())
    }

    /// Terragrunt's own words on a unit that it can't work out.
    async fn why_unit_fails(&self) -> crate::error::Error {
        let failed = self.ask_terragrunt(&["run", "--", "version", "-json"]).await.err();
        failed.unwrap_or_else(|| {
            let uncached = problem(format!("Terragrunt names no folder in which to run {}", self.place()));
            uncached.hint("baobab needs Terragrunt 1.0 or later").into()
        })
    }

    /// Of the variables that the unit adds to Terraform's environment, those that are marked or named as secrets.
    fn hide_unit_secrets<'v>(&self, variables: impl Iterator<Item = (&'v str, &'v str)>) {
        let is_secret = |name: &str| match name.strip_prefix("TF_VAR_") {
            Some(name) => self.source.secret_variables().any(|secret| secret == name),
            None => ["SECRET", "PASSWORD", "TOKEN", "ACCESS_KEY", "ENCRYPTION"].iter().any(|word| name.contains(word)),
        };
        let secrets = variables.filter(|(name, _)| is_secret(name)).map(|(_, value)| value);
        self.runner.reporter.redactor.borrow_mut().add(secrets);
    }

    /// The state's path, if it is a local one that stays below the folder in which Terraform runs.
    fn path_in_cache(&self) -> Option<&str> {
        let path = match &self.source.backend {
            Some((kind, _)) if kind != "local" => return None,
            backend => backend.as_ref().and_then(|(_, config)| config.get("path")?.as_str()),
        };
        Some(path.unwrap_or("terraform.tfstate")).filter(|path| Path::new(path).is_relative())
    }

    /// Terragrunt copies the unit's folder into the cache, so a state there would overwrite the one that is in use.
    fn check_state_is_not_copied(&self) -> Result<()> {
        let beside = self.path_in_cache().map(|path| files::tidy(&self.stack.dir.join(path)));
        let Some(file) = beside.filter(|file| file.starts_with(&self.stack.dir) && file.exists()) else {
            return Ok(());
        };
        let shown = self.env.lab.show(&file);
        let copied =
            problem(format!("Terragrunt would work on a copy of {shown} in its cache, and later overwrite that"));
        let path = files::relative(&file, &self.stack.dir);
        Err(copied
            .hint(format!(
                "see that no .terragrunt-cache has a newer state; then give the unit a remote_state block \
                 with backend \"local\" and path = \"${{get_terragrunt_dir()}}/{path}\""
            ))
            .refusal())
    }

    /// What the user should know of where a unit's state lies.
    pub fn unit_warning(&self) -> Option<Problem> {
        let (unit, env) = (self.unit.as_ref()?, &self.env.name);
        if self.backend.is_untold() {
            let untold =
                format!("where {} keeps its state can't be told until its dependencies have outputs", self.place());
            return Some(problem(untold).at("it is taken to have none, and looked at again before it is planned"));
        }
        let file = self.backend.local_file(&self.env.lab)?;
        let is_cached = file.starts_with(unit.working()?) || file.iter().any(|part| part == ".terragrunt-cache");
        is_cached.then(|| {
            problem(format!(
                "the state of {} lies in Terragrunt's cache, and is lost when that is emptied",
                self.place()
            ))
            .at(self.env.lab.show(&file))
            .hint(format!("{PIN_STATE}; then `baobab plan {env} --migrate-state` moves it"))
        })
    }
}

fn unit_of(dir: &Path, rendered: &Rendered, files: BTreeSet<PathBuf>) -> Unit {
    let configs = files.iter().filter(|file| files::name_of(file).contains(".hcl"));
    let text: String = configs.filter_map(|file| std::fs::read_to_string(file).ok()).map(|text| text + "\n").collect();
    let blocks = rendered.dependency.iter().filter(|(_, block)| block.enabled != Some(false));
    let blocks = blocks.map(|(name, block)| (name, unit_at(&dir.join(&block.config_path)), block));
    let ordered = rendered.dependencies.paths.iter().map(|path| unit_at(&dir.join(path)));
    Unit {
        dependencies: blocks.clone().map(|(_, dir, _)| dir).chain(ordered).collect(),
        readings: blocks.filter_map(|(name, dir, block)| Reading::of(name, dir, block, &text)).collect(),
        is_excluded: rendered.is_excluded_from("plan") || rendered.is_excluded_from("apply"),
        prevents_destroy: rendered.prevent_destroy || rendered.is_excluded_from("destroy"),
        backend_variables: rendered.backend_variables(),
        files,
        ..Unit::default()
    }
}
