//! What Ansible is given: its inventory sources and extra variables.

use std::path::{Path, PathBuf};

use super::environment::Resolver;
use super::{Stack, settings};
use crate::error::problem;
use crate::names;

/// One `-e`.
#[derive(Debug, Clone, PartialEq)]
pub enum ExtraVars {
    File(PathBuf),
    /// `name=value`, JSON or YAML.
    Text(String),
}

/// The Terraform output whose text is the inventory.
#[derive(Debug, Clone, PartialEq)]
pub struct InventoryOutput {
    /// None: whichever stack has it.
    pub stack: Option<String>,
    pub name: String,
}

pub(super) struct Inventory {
    pub dir: PathBuf,
    pub generate: bool,
    pub sources: Vec<PathBuf>,
    pub output: Option<InventoryOutput>,
}

pub(super) fn inventory(r: &mut Resolver<'_>, written: settings::Inventory, stacks: &[Stack]) -> Inventory {
    let mut sources: Vec<PathBuf> = written.sources.unwrap_or_default().0.iter().map(|path| r.path(path)).collect();
    let output = written.output.map(|text| output(r, &text, stacks));
    let generate = written.generate.map_or(sources.is_empty() && output.is_none(), |flag| flag.0);
    if generate && output.is_some() {
        let both = problem("the inventory can't both be generated and come from an output");
        r.wrong(&["inventory", "output"], both.hint("remove inventory.generate or inventory.output"));
    }
    let is_written_to = generate || output.is_some();
    let dir = match (written.dir, sources.first()) {
        (_, Some(first)) if !is_written_to => first.clone(),
        (Some(dir), _) => r.path(&dir),
        (None, _) if r.path("inventories/{env}").is_dir() => r.path("inventories/{env}"),
        (None, _) => r.path("environments/{env}/inventory"),
    };
    let file = is_written_to.then(|| written_file(&dir, generate));
    if !sources.iter().any(|source| *source == dir || Some(source) == file.as_ref()) {
        sources.insert(0, dir.clone());
    }
    Inventory { dir, generate, sources, output }
}

/// An output's text may be INI or YAML, and Ansible tries both on a name with no extension.
pub(super) fn written_file(dir: &Path, generate: bool) -> PathBuf {
    let is_file =
        ["ini", "yml", "yaml", "json", "toml"].iter().any(|end| dir.extension().is_some_and(|own| own == *end));
    match generate {
        true => dir.join("hosts.yml"),
        false if dir.is_file() || (is_file && !dir.is_dir()) => dir.into(),
        false => dir.join("hosts"),
    }
}

fn output(r: &mut Resolver<'_>, written: &str, stacks: &[Stack]) -> InventoryOutput {
    let written = r.fill(written);
    let Some((stack, name)) = written.rsplit_once('.') else { return InventoryOutput { stack: None, name: written } };
    if !stacks.iter().any(|known| known.name == stack) {
        let hint = names::suggestion(stack, stacks.iter().map(|known| &known.name));
        r.wrong(&["inventory", "output"], problem(format!("there is no stack {stack}")).hint(hint));
    }
    InventoryOutput { stack: Some(stack.into()), name: name.into() }
}

pub(super) fn extra_vars(r: &Resolver<'_>, written: &str) -> ExtraVars {
    match written.strip_prefix('@') {
        Some(file) => ExtraVars::File(r.path(file)),
        // `{{env}}` is Jinja's.
        None => ExtraVars::Text(written.split("{{env}}").map(|part| r.fill(part)).collect::<Vec<_>>().join("{{env}}")),
    }
}
