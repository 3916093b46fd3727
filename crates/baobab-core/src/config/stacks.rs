//! An environment's Terraform roots, and the order that their inputs and dependencies give.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use petgraph::graphmap::DiGraphMap;
use serde_json::{Map, Value};

use super::environment::Resolver;
use super::settings::{self, Hosts};
use super::units;
use crate::error::problem;
use crate::names;

#[derive(Debug, Clone)]
pub struct Stack {
    pub name: String,
    pub dir: PathBuf,
    pub keep: bool,
    /// Variable → (stack, output).
    pub inputs: BTreeMap<String, (String, String)>,
    pub depends_on: BTreeSet<String>,
    pub vars: Map<String, Value>,
    pub var_files: Vec<PathBuf>,
    pub backend: BTreeMap<String, String>,
    pub hosts: Option<HostsShape>,
    /// Terragrunt runs it.
    pub is_unit: bool,
    /// The stack of the settings that stands for it and the other units of one tree.
    pub tree: Option<String>,
}

/// Where a stack's output keeps what baobab needs of a host.
#[derive(Debug, Clone)]
pub struct HostsShape {
    /// Never empty.
    pub outputs: Vec<String>,
    pub ip: String,
    pub name: Option<String>,
    pub groups: String,
    /// Host → its guest's name or address.
    pub guests: BTreeMap<String, String>,
}

impl From<settings::Shape> for HostsShape {
    fn from(shape: settings::Shape) -> Self {
        let or = |written: Option<String>, default: &str| written.unwrap_or_else(|| default.into());
        let outputs = shape.output.map(|names| names.0).filter(|names| !names.is_empty()).unwrap_or(vec!["vms".into()]);
        let guests = shape.guests.unwrap_or_default().into_iter().map(|(host, guest)| (host, guest.0)).collect();
        Self { outputs, ip: or(shape.ip, "ip"), name: shape.name, groups: or(shape.groups, "groups"), guests }
    }
}

impl Default for HostsShape {
    fn default() -> Self {
        settings::Shape::default().into()
    }
}

impl Stack {
    /// The stacks that come before this one.
    pub fn needs(&self) -> BTreeSet<&str> {
        self.inputs.values().map(|(stack, _)| stack).chain(&self.depends_on).map(String::as_str).collect()
    }
}

pub(super) fn resolve(
    r: &mut Resolver<'_>,
    mut written: BTreeMap<String, settings::Stack>,
    binary: Option<&str>,
) -> Vec<Stack> {
    if written.is_empty() {
        written.insert("main".into(), settings::Stack::default());
    }
    let has_units = binary.is_some_and(units::is_terragrunt);
    let mut trees = if has_units { units::expand(r, &mut written) } else { BTreeMap::new() };
    let known: Vec<String> = written.keys().cloned().collect();
    let mut stacks: Vec<Stack> = written.into_iter().map(|(name, stack)| resolve_one(r, name, stack, &known)).collect();
    for stack in stacks.iter_mut().filter(|stack| has_units && units::config_in(&stack.dir).is_some()) {
        (stack.is_unit, stack.tree) = (true, trees.remove(&stack.name));
        if !stack.backend.is_empty() {
            let twice = problem(format!("the stack {} is a unit, so Terragrunt gives its backend", stack.name));
            let key = ["stacks", stack.tree.as_ref().unwrap_or(&stack.name), "backend"];
            r.wrong(&key, twice.hint("move these settings to its remote_state block"));
        }
    }

    let mut graph = DiGraphMap::<&str, ()>::new();
    for stack in &stacks {
        graph.add_node(&stack.name);
        graph.extend(stack.needs().into_iter().map(|needed| (stack.name.as_str(), needed)));
    }
    // Components come out after all that they point to, which is the order of applying.
    let components = petgraph::algo::tarjan_scc(&graph);
    for cycle in components.iter().filter(|members| members.len() > 1 || graph.contains_edge(members[0], members[0])) {
        let edges = graph.all_edges().filter(|(from, to, ())| cycle.contains(from) && cycle.contains(to));
        let circle =
            problem(format!("the stacks form a cycle: {}", names::list(edges.map(|(a, b, ())| format!("{a} → {b}")))));
        r.wrong(&["stacks", cycle[0]], circle.hint("take one of these out of inputs or depends_on"));
    }
    components.iter().flatten().filter_map(|name| stacks.iter().find(|stack| stack.name == *name).cloned()).collect()
}

pub(super) fn dir_of(r: &Resolver<'_>, name: &str, written: &settings::Stack) -> PathBuf {
    r.path(&written.dir.as_deref().unwrap_or("terraform/environments/{env}").replace("{stack}", name))
}

fn resolve_one(r: &mut Resolver<'_>, name: String, written: settings::Stack, known: &[String]) -> Stack {
    let key = ["stacks", name.as_str()];
    if !names::is_word(&name) {
        r.wrong(&key, problem(format!("{name:?} can't be a stack's name")).hint(names::WORD_RULE));
    }
    if written.dir.is_none() && known.len() > 1 {
        r.wrong(&key, problem(format!("the stack {name} has no dir")).hint("name its Terraform root"));
    }
    let (dir, mut inputs) = (dir_of(r, &name, &written), BTreeMap::new());
    for (variable, source) in written.inputs.unwrap_or_default() {
        match source.split_once('.') {
            Some((stack, output)) => drop(inputs.insert(variable, (stack.into(), output.into()))),
            None => {
                let wrong = problem(format!("the input {source} names no output")).hint("write it as stack.output");
                r.wrong(&["stacks", &name, "inputs", &variable], wrong);
            }
        }
    }
    let fill = |written: &str| r.fill(written).replace("{stack}", &name);
    let stack = Stack {
        dir,
        keep: written.keep.is_some_and(|keep| keep.0),
        inputs,
        depends_on: written.depends_on.unwrap_or_default().0.into_iter().collect(),
        vars: written.vars.unwrap_or_default(),
        var_files: written.var_files.unwrap_or_default().0.iter().map(|file| r.path(&fill(file))).collect(),
        backend: written.backend.unwrap_or_default().into_iter().map(|(key, value)| (key, fill(&value.0))).collect(),
        hosts: match written.hosts {
            Some(Hosts::Any(false)) => None,
            Some(Hosts::Shaped(shape)) => Some(shape.into()),
            Some(Hosts::Any(true)) | None => Some(HostsShape::default()),
        },
        name: name.clone(),
        is_unit: false,
        tree: None,
    };
    for needed in stack.needs().into_iter().filter(|needed| !known.iter().any(|name| name == needed)) {
        let missing = problem(format!("the stack {name} needs {needed}, which is no stack"));
        r.wrong(&key, missing.hint(names::suggestion(needed, known)));
    }
    stack
}
