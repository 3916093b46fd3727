//! A root's call of the shipped Proxmox module, and the guests that it is given, as far as the files show them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::source::{each, files_in, labelled, parse_file};
use super::tool::Dialect;
use crate::config::{Environment, Stack};
use crate::files;
use crate::machine::proxmox::VM;

pub struct GuestMap {
    /// The call's name.
    pub module: String,
    pub folder: PathBuf,
    /// Where the entries stand.
    pub file: PathBuf,
    /// The module can hold a guest with no template.
    pub takes_over: bool,
    /// Each entry that is written out, with its `vm_id` if it has one.
    pub entries: BTreeMap<String, Option<u64>>,
}

fn parsed(folder: &Path, dialect: Dialect) -> Vec<(PathBuf, Value)> {
    files_in(folder, dialect).into_iter().filter_map(|path| parse_file(&path).map(|file| (path, file))).collect()
}

impl GuestMap {
    pub fn of(env: &Environment, stack: &Stack) -> Option<Self> {
        let dialect = Dialect::of(env);
        let root = parsed(&stack.dir, dialect);
        let calls = root.iter().flat_map(|(path, file)| labelled(&file["module"]).map(move |call| (path, call)));
        let single = |call: &Value| call["for_each"].is_null() && call["count"].is_null();
        let mut calls = calls.filter(|(_, (_, call))| single(call) && !call["vm_id_base"].is_null());
        calls.find_map(|(path, (name, call))| {
            let folder = files::reached(&stack.dir.join(call["source"].as_str()?));
            let module = parsed(&folder, dialect);
            let kinds = module.iter().flat_map(|(_, file)| labelled(&file["resource"]));
            let vms: Vec<&Value> = kinds.filter(|(kind, _)| *kind == VM).map(|(_, blocks)| blocks).collect();
            let has = |resource: &str| vms.iter().any(|blocks| blocks.get(resource).is_some());
            let (file, map) = written(&root, &call["vms"]).unwrap_or((path, &call["vms"]));
            let entries = map.as_object().into_iter().flatten();
            has("vm").then(|| Self {
                module: name.clone(),
                folder,
                file: file.clone(),
                takes_over: has("plain"),
                entries: entries.map(|(name, entry)| (name.clone(), entry["vm_id"].as_u64())).collect(),
            })
        })
    }
}

/// The local that an argument stands for.
fn written<'a>(root: &'a [(PathBuf, Value)], argument: &Value) -> Option<(&'a PathBuf, &'a Value)> {
    let name = argument.as_str()?.strip_prefix("${local.")?.strip_suffix('}')?;
    root.iter().find_map(|(path, file)| Some((path, each(&file["locals"]).iter().find_map(|locals| locals.get(name))?)))
}
