//! What a root's `.tf` files say, read without Terraform, so before anything is contacted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::tool::Dialect;
use crate::config::{Environment, Stack, units};
use crate::error::{Result, problem};
use crate::files;

#[derive(Debug, Default)]
pub struct Variable {
    pub required: bool,
    pub default: Option<Value>,
    pub sensitive: bool,
    pub ephemeral: bool,
    /// Terraform parses a value from the environment as HCL for these.
    pub structured: bool,
    pub description: Option<String>,
}

/// Where there may be `removed` blocks. They can hold provisioners, which a plan's JSON doesn't show.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum HiddenProvisioners {
    #[default]
    Nowhere,
    /// In modules from elsewhere, whose files are not read.
    InModules,
    Anywhere,
}

#[derive(Debug, Default)]
pub struct Source {
    pub(super) dialect: Dialect,
    pub variables: BTreeMap<String, Variable>,
    /// Each output's expression.
    pub outputs: BTreeMap<String, Value>,
    pub backend: Option<(String, Map<String, Value>)>,
    /// OpenTofu's `encryption` blocks.
    pub encryption: Vec<Value>,
    /// Its encryption, backend or a module's source takes a variable, which every subcommand then needs.
    pub reads_variables_early: bool,
    /// The root's folder and those of its local modules.
    pub folders: BTreeSet<PathBuf>,
    pub resource_types: BTreeSet<String>,
    /// Everything in the files that `init` reads.
    pub for_init: Vec<Value>,
    /// A plan would need a provider, a module or a state from elsewhere.
    pub reaches_out: bool,
    pub hidden_provisioners: HiddenProvisioners,
    pub may_import: bool,
    /// Files that could not be parsed. Terraform has the last word on those.
    pub unread: Vec<PathBuf>,
    /// OpenTofu's own files, where Terraform is what runs.
    pub ignored: Vec<PathBuf>,
    /// Terragrunt has not fetched the files yet.
    pub is_partial: bool,
    /// The text of each file that Terragrunt is going to write.
    generated: BTreeMap<PathBuf, String>,
}

/// An HCL or JSON file, in the shape of Terraform's JSON syntax.
pub fn parse_file(path: &Path) -> Option<Value> {
    parse(path, &files::read_text(path).ok()??)
}

fn parse(path: &Path, text: &str) -> Option<Value> {
    if files::name_of(path).ends_with(".json") { serde_json::from_str(text).ok() } else { hcl::from_str(text).ok() }
}

/// A block that is written more than once becomes a list.
pub(super) fn each(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

pub(super) fn labelled(blocks: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let labels = each(blocks).iter().filter_map(Value::as_object).flatten();
    labels.flat_map(|(label, bodies)| each(bodies).iter().map(move |body| (label, body)))
}

/// An expression that is no plain value reads as a template.
pub(super) fn is_computed(value: &Value) -> bool {
    let text = value.to_string();
    text.contains("${") || text.contains("%{")
}

/// A local may stand for one.
fn takes_variable(value: &Value) -> bool {
    let text = value.to_string();
    is_computed(value) && (text.contains("var.") || text.contains("local."))
}

/// A source file's name without its ending, and whether only OpenTofu reads it.
fn stem_of(path: &Path) -> Option<(&str, bool)> {
    let name = Some(files::name_of(path)).filter(|name| !name.starts_with('.'))?;
    let (stem, ending) = name.strip_suffix(".json").unwrap_or(name).rsplit_once('.')?;
    ["tf", "tofu"].contains(&ending).then_some((stem, ending == "tofu"))
}

fn is_opentofus(path: &Path) -> bool {
    stem_of(path).is_some_and(|(_, is_opentofus)| is_opentofus)
}

/// The files of a folder that the tool reads, in the order in which it merges them.
pub(super) fn files_in(folder: &Path, dialect: Dialect) -> Vec<PathBuf> {
    read_among(files::entries(folder), folder, dialect)
}

fn read_among(paths: impl IntoIterator<Item = PathBuf>, folder: &Path, dialect: Dialect) -> Vec<PathBuf> {
    let is_read = |path: &PathBuf| match (stem_of(path), dialect) {
        (None, _) | (Some((_, true)), Dialect::Terraform) => false,
        (Some((stem, false)), Dialect::OpenTofu) => {
            let ending = if files::name_of(path).ends_with(".json") { "tofu.json" } else { "tofu" };
            !folder.join(format!("{stem}.{ending}")).exists()
        }
        _ => true,
    };
    let mut found: Vec<PathBuf> = paths.into_iter().filter(is_read).collect();
    found.sort_by_key(|path| stem_of(path).is_some_and(|(stem, _)| stem == "override" || stem.ends_with("_override")));
    found
}

impl Source {
    pub fn read(env: &Environment, stack: &Stack) -> Result<Self> {
        let mut source = Self { dialect: Dialect::of(env), ..Self::default() };
        source.visit(&stack.dir, true);
        if files_in(&stack.dir, source.dialect).is_empty() {
            let missing = problem(format!("there are no Terraform files in {}", env.lab.show(&stack.dir)));
            let hint = match source.ignored.is_empty() {
                _ if !units::under(&stack.dir).is_empty() => {
                    "for Terragrunt's units, set terraform.binary to terragrunt".into()
                }
                true => format!("set stacks.{}.dir to the Terraform root", stack.name),
                false => "only OpenTofu reads .tofu files; set terraform.binary to tofu".into(),
            };
            return Err(missing.hint(hint).into());
        }
        // Guessing at the backend could mean the wrong state.
        let holds_backend =
            |path: &&PathBuf| std::fs::read_to_string(path).is_ok_and(|text| text.contains("backend \""));
        if let Some(path) = source.unread.iter().find(holds_backend) {
            let cause = files::read_text(path)?.and_then(|text| hcl::parse(&text).err()).map(|error| error.to_string());
            let unread = problem(format!("can't read {}", env.lab.show(path)))
                .with(cause.iter().flat_map(|cause| cause.lines()));
            return Err(unread.hint("mend it, or move the backend block to a file of its own").into());
        }
        Ok(source)
    }

    /// A unit that Terragrunt has not been asked about.
    pub(super) fn unknown() -> Self {
        Self { is_partial: true, reaches_out: true, ..Self::default() }
    }

    pub(super) fn with_generated(folder: &Path, dialect: Dialect, generated: BTreeMap<PathBuf, String>) -> Self {
        let mut source = Self { dialect, generated, ..Self::default() };
        source.visit(folder, true);
        source
    }

    /// For when it is not known which tool will run it.
    pub fn of_folder(folder: &Path) -> Self {
        let mut source = Self::default();
        source.visit(folder, true);
        source
    }

    /// The root's own variables, outputs and backend, without the cost of parsing its modules.
    pub(super) fn interface_of(folder: &Path, dialect: Dialect) -> Self {
        let mut source = Self { dialect, ..Self::default() };
        for file in files_in(folder, dialect).iter().filter_map(|path| parse_file(path)) {
            source.read_interface(&file);
        }
        source
    }

    fn visit(&mut self, folder: &Path, is_root: bool) {
        if !folder.is_dir() || !self.folders.insert(folder.into()) {
            return;
        }
        if self.dialect == Dialect::Terraform {
            self.ignored.extend(files::entries(folder).into_iter().filter(|path| is_opentofus(path)));
        }
        let generated = self.generated.keys().filter(|path| path.parent() == Some(folder)).cloned();
        let paths: BTreeSet<PathBuf> = files::entries(folder).into_iter().chain(generated).collect();
        for path in read_among(paths, folder, self.dialect) {
            let Some(file) = self.generated.get(&path).map_or_else(|| parse_file(&path), |text| parse(&path, text))
            else {
                self.for_init.push(files::stamp(&path).into());
                self.unread.push(path);
                (self.reaches_out, self.may_import) = (true, true);
                self.hidden_provisioners = HiddenProvisioners::Anywhere;
                continue;
            };
            if is_root {
                self.read_interface(&file);
            }
            if !file["removed"].is_null() {
                self.hidden_provisioners = HiddenProvisioners::Anywhere;
            }
            self.may_import |= !file["import"].is_null();
            self.for_init.push(file["terraform"].clone());
            self.reaches_out |=
                each(&file["terraform"]).iter().any(|block| labelled(&block["required_providers"]).next().is_some());
            for kind in ["resource", "data", "ephemeral", "provider"] {
                self.resource_types.extend(labelled(&file[kind]).map(|(label, _)| label.clone()));
            }
            for (name, module) in labelled(&file["module"]) {
                self.for_init.push(serde_json::json!([name, module["source"], module["version"]]));
                self.reads_variables_early |= takes_variable(&module["source"]) || takes_variable(&module["version"]);
                let is_local = |source: &&str| source.starts_with("./") || source.starts_with("../");
                match module["source"].as_str().filter(is_local).filter(|_| !is_computed(&module["source"])) {
                    Some(local) => self.visit(&files::reached(&folder.join(local)), false),
                    None => {
                        self.reaches_out = true;
                        self.hidden_provisioners = self.hidden_provisioners.max(HiddenProvisioners::InModules);
                    }
                }
            }
        }
        self.reaches_out |= self.resource_types.iter().any(|kind| kind != "terraform_data");
    }

    fn read_interface(&mut self, file: &Value) {
        for (name, body) in labelled(&file["variable"]) {
            let is_primitive = |kind: &str| ["string", "number", "bool"].contains(&kind.trim_matches(['$', '{', '}']));
            // An override file changes only what it names.
            let earlier = self.variables.get(name);
            let variable = Variable {
                default: body.get("default").or(earlier.and_then(|earlier| earlier.default.as_ref())).cloned(),
                required: body.get("default").is_none() && self.variables.get(name).is_none_or(|known| known.required),
                sensitive: body["sensitive"] == true || earlier.is_some_and(|earlier| earlier.sensitive),
                ephemeral: body["ephemeral"] == true,
                structured: body["type"].as_str().is_some_and(|kind| !is_primitive(kind)),
                description: body["description"].as_str().map(|text| text.trim().replace('\n', " ")),
            };
            self.variables.insert(name.clone(), variable);
        }
        self.outputs.extend(labelled(&file["output"]).map(|(name, body)| (name.clone(), body["value"].clone())));
        for block in each(&file["terraform"]) {
            self.encryption.extend(each(&block["encryption"]).iter().cloned());
            self.reads_variables_early |= takes_variable(&block["encryption"]) || takes_variable(&block["backend"]);
            let cloud = block.get("cloud").map(|body| ("cloud", body));
            if let Some((kind, body)) =
                labelled(&block["backend"]).map(|(kind, body)| (kind.as_str(), body)).next().or(cloud)
            {
                self.reaches_out |= kind != "local";
                self.backend = Some((kind.into(), body.as_object().cloned().unwrap_or_default()));
            }
        }
    }

    pub fn may_declare(&self, variable: &str) -> bool {
        self.variables.contains_key(variable) || self.is_partial || !self.unread.is_empty()
    }

    pub fn secret_variables(&self) -> impl Iterator<Item = &String> {
        self.variables.iter().filter(|(_, variable)| variable.sensitive || variable.ephemeral).map(|(name, _)| name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_reads_its_own_files_and_overrides_come_last() {
        let folder = tempfile::tempdir().unwrap();
        let all = ".x.tf a.tf a.tofu a_override.tf b.tf.json b.tofu.json c.tf c.tofu.json c.tfvars nooverride.tf z.tf";
        all.split(' ').for_each(|name| std::fs::write(folder.path().join(name), "").unwrap());
        let read = |dialect| {
            files_in(folder.path(), dialect).iter().map(|path| files::name_of(path)).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(read(Dialect::Terraform), "a.tf b.tf.json c.tf nooverride.tf z.tf a_override.tf");
        assert_eq!(read(Dialect::OpenTofu), "a.tofu b.tofu.json c.tf c.tofu.json nooverride.tf z.tf a_override.tf");
    }
}
