//! What a root's `.tf` files say, read without Terraform, so before anything is contacted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::config::{Environment, Stack};
use crate::error::{Result, problem};
use crate::files;

#[derive(Debug, Default)]
pub struct Variable {
    pub required: bool,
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
    pub variables: BTreeMap<String, Variable>,
    /// Each output's expression.
    pub outputs: BTreeMap<String, Value>,
    pub backend: Option<(String, Map<String, Value>)>,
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
}

/// An HCL or JSON file, in the shape of Terraform's JSON syntax.
pub fn parse_file(path: &Path) -> Option<Value> {
    let text = files::read_text(path).ok()??;
    if files::name_of(path).ends_with(".json") { serde_json::from_str(&text).ok() } else { hcl::from_str(&text).ok() }
}

/// A block that is written more than once becomes a list.
fn each(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn labelled(blocks: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let labels = each(blocks).iter().filter_map(Value::as_object).flatten();
    labels.flat_map(|(label, bodies)| each(bodies).iter().map(move |body| (label, body)))
}

/// A folder's files in the order in which Terraform merges them.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let is_source =
        |name: &str| !name.starts_with('.') && [".tf", ".tf.json", ".tofu"].iter().any(|end| name.ends_with(end));
    let mut found: Vec<PathBuf> =
        files::entries(folder).into_iter().filter(|path| is_source(files::name_of(path))).collect();
    found.sort_by_key(|path| files::name_of(path).contains("override.t"));
    found
}

impl Source {
    pub fn read(env: &Environment, stack: &Stack) -> Result<Self> {
        if files_in(&stack.dir).is_empty() {
            let missing = problem(format!("there are no Terraform files in {}", env.lab.show(&stack.dir)));
            return Err(missing.hint(format!("set stacks.{}.dir to the Terraform root", stack.name)).into());
        }
        let source = Self::of_folder(&stack.dir);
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

    pub fn of_folder(folder: &Path) -> Self {
        let mut source = Self::default();
        source.visit(folder, true);
        source
    }

    /// The root's own variables, outputs and backend, without the cost of parsing its modules.
    pub fn interface_of(folder: &Path) -> Self {
        let mut source = Self::default();
        files_in(folder).iter().filter_map(|path| parse_file(path)).for_each(|file| source.read_interface(&file));
        source
    }

    fn visit(&mut self, folder: &Path, is_root: bool) {
        if !folder.is_dir() || !self.folders.insert(folder.into()) {
            return;
        }
        for path in files_in(folder) {
            let Some(file) = parse_file(&path) else {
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
                match module["source"].as_str().filter(|source| source.starts_with("./") || source.starts_with("../")) {
                    Some(local) => self.visit(&files::tidy(&folder.join(local)), false),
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
            let variable = Variable {
                required: body.get("default").is_none() && self.variables.get(name).is_none_or(|known| known.required),
                sensitive: body["sensitive"] == true,
                ephemeral: body["ephemeral"] == true,
                structured: body["type"].as_str().is_some_and(|kind| !is_primitive(kind)),
                description: body["description"].as_str().map(|text| text.trim().replace('\n', " ")),
            };
            self.variables.insert(name.clone(), variable);
        }
        self.outputs.extend(labelled(&file["output"]).map(|(name, body)| (name.clone(), body["value"].clone())));
        for block in each(&file["terraform"]) {
            let cloud = block.get("cloud").map(|body| ("cloud", body));
            if let Some((kind, body)) =
                labelled(&block["backend"]).map(|(kind, body)| (kind.as_str(), body)).next().or(cloud)
            {
                self.reaches_out |= kind != "local";
                self.backend = Some((kind.into(), body.as_object().cloned().unwrap_or_default()));
            }
        }
    }

    pub fn secret_variables(&self) -> impl Iterator<Item = &String> {
        self.variables.iter().filter(|(_, variable)| variable.sensitive || variable.ephemeral).map(|(name, _)| name)
    }
}
