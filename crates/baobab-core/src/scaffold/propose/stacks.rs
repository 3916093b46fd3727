//! The `terraform` and `stacks` settings for one environment's roots: their variables, states and order.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::draft::{Draft, Gap, Takes};
use super::layout::Root;
use super::module::Module;
use super::outputs::{self, Outputs};
use super::remarks::Kind;
use super::repository::{terraform_text, text};
use super::scripts::Call;
use super::{backend, var_files};
use crate::files;
use crate::scaffold::review::has_word;

/// A root with what its variable files and scripts give it.
pub struct Read<'a> {
    pub root: &'a Root,
    pub module: Rc<Module>,
    pub outputs: Outputs,
    valued: Vec<String>,
}

impl Read<'_> {
    /// The number of a layer such as `10-network`.
    fn layer(&self) -> Option<u32> {
        files::name_of(&self.root.dir).split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }
}

/// All but the stacks' `hosts`, which depend on the inventory.
pub fn propose<'r>(draft: &mut Draft<'_>, roots: &'r [Root]) -> Vec<Read<'r>> {
    binary(draft, roots);
    let dirs: Vec<&Path> = roots.iter().map(|root| root.dir.as_path()).collect();
    let mut all = Vec::new();
    for root in roots {
        let why =
            if root.is_unit { "a unit of Terragrunt's" } else { "has Terraform files, and is no other root's module" };
        draft.set(&["stacks", &root.name, "dir"], draft.written(&root.dir), why);
        let automatic = files::entries(&root.dir).into_iter().filter(|path| var_files::is_automatic(path));
        let (mut given, mut valued): (Vec<PathBuf>, _) = (automatic.collect(), Vec::new());
        if !root.is_unit {
            let changing = calls_of(draft, root, &dirs, &["plan", "apply"]);
            given.extend(var_files::propose(draft, root, &changing));
            valued = var_files::propose_values(draft, root, &changing);
            let inits = calls_of(draft, root, &dirs, &["init"]);
            backend::propose(draft, root, &inits, &dirs);
        }
        say_if_in_workspaces(draft, root, &dirs);
        let module = Module::root(&root.code, &given);
        all.push(Read { root, outputs: outputs::read(root, &module), module, valued });
    }
    for one in all.iter().filter(|one| !one.root.is_unit) {
        inputs(draft, one, &all);
        order(draft, one, &all);
    }
    all
}

/// The scripts' calls that may run in this root. The apply of a saved plan takes no variables, so it says nothing.
pub fn calls_of<'c>(draft: &Draft<'c>, root: &Root, dirs: &[&Path], subcommands: &[&str]) -> Vec<&'c Call> {
    let runs_here = |call: &Call| match call.folder(draft.repo, draft.env) {
        Some(folder) => folder == root.dir,
        None => call.is_in(&root.dir) || call.dir.is_some() || !dirs.iter().any(|other| call.is_in(other)),
    };
    let applies_a_plan = |call: &Call| {
        let last = call.words.last().filter(|word| !word.starts_with('-') && !word.contains('='));
        call.is_terraform(&["apply"]) && last.is_some_and(|word| word.contains("plan"))
    };
    draft
        .calls
        .iter()
        .copied()
        .filter(|call| call.is_terraform(subcommands) && runs_here(call) && !applies_a_plan(call))
        .collect()
}

fn say_if_in_workspaces(draft: &mut Draft<'_>, root: &Root, dirs: &[&Path]) {
    let selects = calls_of(draft, root, dirs, &["workspace"]).first().map(|call| format!("{} selects one", call.place));
    let reads =
        terraform_text(&root.code).contains("terraform.workspace").then(|| "it reads terraform.workspace".into());
    if let Some(sign) = reads.or(selects) {
        let message = format!("{} seems to use workspaces: {sign}", draft.repo.show(&root.dir));
        draft.warn(
            message,
            "baobab uses only the default one; point the stack's backend at the state, and use a variable",
        );
    }
}

fn binary(draft: &mut Draft<'_>, roots: &[Root]) {
    let key = ["terraform", "binary"];
    if let Some(unit) = roots.iter().find(|root| root.is_unit) {
        return draft.set(&key, "terragrunt", format!("{} is a unit", draft.repo.show(&unit.dir)));
    }
    let is_for_tofu = |path: &PathBuf| match files::name_of(path) {
        ".terraform.lock.hcl" => text(path).contains("opentofu"),
        name => name.trim_end_matches(".json").ends_with(".tofu") || name == ".opentofu-version",
    };
    let folders = roots.iter().map(|root| &root.dir).chain([&draft.repo.root]);
    let file = folders.flat_map(|dir| files::entries(dir)).find(is_for_tofu);
    let calls: Vec<_> = draft.calls.iter().filter(|call| call.is_terraform(&["init", "plan", "apply"])).collect();
    let call = calls.first().filter(|_| calls.iter().all(|call| call.program == "tofu"));
    let by_file = file.map(|file| format!("{} is OpenTofu's", draft.repo.show(&file)));
    if let Some(why) = by_file.or(call.map(|call| format!("as {} runs", call.place))) {
        draft.set(&key, "tofu", why);
    }
}

/// A variable with no value, where another stack has an output of its name.
fn inputs(draft: &mut Draft<'_>, one: &Read<'_>, all: &[Read<'_>]) {
    let comes_later = |other: &Read<'_>| one.layer().zip(other.layer()).is_some_and(|(own, other)| other >= own);
    let is_unset = |name: &String| !one.module.is_given(name) && !one.valued.contains(name);
    for (name, _) in one.root.source.variables.iter().filter(|(name, variable)| variable.required && is_unset(name)) {
        // An output that only repeats a variable of the same name is no source.
        let gives = |other: &&Read<'_>| {
            let source = &other.root.source;
            source.outputs.contains_key(name) && !source.variables.contains_key(name) && !comes_later(other)
        };
        let givers: Vec<&Read<'_>> = all.iter().filter(gives).collect();
        let mut candidates: Vec<_> = givers.iter().map(|other| format!("{}.{name}", other.root.name).into()).collect();
        givers.iter().for_each(|other| draft.remarks.take(Kind::Output, outputs::label(draft.repo, other.root, name)));
        let key = ["stacks", &one.root.name, "inputs", name];
        if candidates.len() > 1 {
            let question = format!("Which output gives {name} to the stack {}?", one.root.name);
            draft.ask(
                &key,
                Gap { question, candidates, takes: Takes::One },
                "it has no value, and several bear its name",
            );
        } else if let Some(only) = candidates.pop() {
            draft.set(&key, only, "it has no value, and only that output bears its name");
        }
    }
}

fn order(draft: &mut Draft<'_>, one: &Read<'_>, all: &[Read<'_>]) {
    let key = ["stacks", &one.root.name, "depends_on"];
    let names = |some: &[&Read<'_>]| some.iter().map(|other| other.root.name.clone()).collect::<Vec<_>>();
    let others: Vec<&Read<'_>> = all.iter().filter(|other| other.root.dir != one.root.dir).collect();
    let beside = || others.iter().copied().filter(|other| other.root.dir.parent() == one.root.dir.parent());
    if let Some(previous) = beside().filter_map(Read::layer).filter(|layer| Some(*layer) < one.layer()).max() {
        let earlier: Vec<_> = beside().filter(|other| other.layer() == Some(previous)).collect();
        return draft.set(&key, names(&earlier), "the folders are numbered");
    }
    let states = one.module.other_states();
    if states.is_empty() || others.is_empty() {
        return;
    }
    let named_by = |state: &String| {
        let length = |other: &&Read<'_>| {
            Some(files::name_of(&other.root.dir)).filter(|name| has_word(state, name)).map(str::len)
        };
        let longest = others.iter().filter_map(length).max()?;
        let named = others.iter().copied().filter(|other| length(other) == Some(longest));
        Some(named.collect::<Vec<_>>()).filter(|named| named.len() == 1)
    };
    match states.iter().map(named_by).collect::<Option<Vec<_>>>() {
        Some(read) => draft.set(&key, names(&read.concat()), "its terraform_remote_state names that folder"),
        None => {
            let question = format!("Whose states does the stack {} read?", one.root.name);
            let candidates = names(&others).into_iter().map(Into::into).collect();
            draft.ask(&key, Gap { question, candidates, takes: Takes::Several }, "it has a terraform_remote_state");
        }
    }
}
