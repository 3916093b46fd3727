//! Which of a root's outputs list hosts, and which are a whole inventory.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::draft::{Draft, Gap, Takes};
use super::layout::Root;
use super::module::Module;
use super::remarks::Kind;
use super::repository::{Repository, words};
use super::shape;
use super::stacks::Read;

/// Words in the names of outputs whose addresses are no hosts'.
const OTHER_THINGS: [&str; 12] = [
    "record",
    "cert",
    "certificate",
    "subnet",
    "vlan",
    "network",
    "route",
    "rule",
    "gateway",
    "zone",
    "vip",
    "reservation",
];

#[derive(Default)]
pub struct Outputs {
    /// The likeliest first.
    listings: Vec<Listing>,
    /// Those whose text is an inventory.
    pub inventories: Vec<String>,
    has_vms: bool,
}

struct Listing {
    output: String,
    has_objects: bool,
    keys: Map<String, Value>,
    /// Where its entries come from. Two outputs with the same origin list the same hosts.
    origin: BTreeSet<String>,
}

impl Outputs {
    pub fn has_hosts(&self) -> bool {
        self.has_vms || !self.listings.is_empty()
    }
}

pub fn label(repo: &Repository, root: &Root, output: &str) -> String {
    format!("{}: {output}", repo.show(&root.dir))
}

fn has_any(name: &str, wanted: &[&str]) -> bool {
    words(name).any(|word| wanted.contains(&word) || word.strip_suffix('s').is_some_and(|one| wanted.contains(&one)))
}

fn is_of_other_things(name: &str) -> bool {
    has_any(name, &OTHER_THINGS) && !has_any(name, &["vm", "host", "node", "guest", "lxc", "container", "machine"])
}

pub fn read(root: &Root, module: &Rc<Module>) -> Outputs {
    let mut found = Outputs { has_vms: root.source.outputs.contains_key("vms"), ..Outputs::default() };
    for (name, written) in &root.source.outputs {
        let output = module.output(name);
        let written = written.to_string();
        let is_path =
            has_any(name, &["path", "file", "filename", "command", "location"]) || written.ends_with(".filename}\"");
        match output.as_ref().and_then(|output| Some((output, shape::of(output)?))) {
            Some(_) if is_of_other_things(name) => {}
            Some((output, keys)) => found.listings.push(Listing {
                output: name.clone(),
                has_objects: shape::has_objects(output),
                keys,
                origin: shape::origin(output),
            }),
            None if !is_path && (has_any(name, &["inventory"]) || written.contains("ansible_host=")) => {
                found.inventories.push(name.clone());
            }
            None => {}
        }
    }
    found.listings.sort_by_key(|listing| (listing.output != "vms", !listing.has_objects));
    found
}

impl Listing {
    fn is_for_containers(&self) -> bool {
        has_any(&self.output, &["lxc", "ct", "container"])
    }
}

/// The value of `hosts` for outputs of one shape.
fn setting(taken: &[&Listing]) -> Value {
    let mut keys = taken[0].keys.clone();
    let names: Vec<&String> = taken.iter().map(|listing| &listing.output).collect();
    keys.insert("output".into(), if let [only] = names[..] { json!(only) } else { json!(names) });
    keys.into()
}

/// Sets a stack's `hosts`, for an inventory that is generated.
pub fn propose(draft: &mut Draft<'_>, one: &Read<'_>) {
    let (key, root) = (["stacks", &one.root.name, "hosts"], one.root);
    let Outputs { listings, has_vms, .. } = &one.outputs;
    let take = |draft: &mut Draft<'_>, name: &str| draft.remarks.take(Kind::Output, label(draft.repo, root, name));
    if *has_vms && listings.first().is_none_or(|first| first.output != "vms") {
        draft.set(&key, json!({ "output": "vms" }), "by its name alone: its shape could not be read");
        let unread = format!("can't tell the shape of the output vms of {}", draft.repo.show(&root.dir));
        draft.warn(unread, "if `baobab plan` finds no address in it, set the stack's hosts.ip");
        return take(draft, "vms");
    }
    let mut distinct: Vec<&Listing> = Vec::new();
    for listing in listings {
        let same =
            distinct.iter().find(|earlier| !listing.origin.is_empty() && listing.origin.is_subset(&earlier.origin));
        match same {
            Some(earlier) => {
                let why = format!("repeats hosts of {}", earlier.output);
                draft.remarks.pass_over(Kind::Output, label(draft.repo, root, &listing.output), why);
            }
            None => distinct.push(listing),
        }
    }
    let taken = match distinct[..] {
        [] => return draft.set(&key, false, "no output was seen to list hosts"),
        [first, second] if first.keys == second.keys && first.is_for_containers() != second.is_for_containers() => {
            draft.set(&key, setting(&distinct), "one output lists VMs, and the other containers");
            distinct
        }
        [only] => {
            draft.set(&key, setting(&[only]), "that output gives each host's address");
            distinct
        }
        _ => ask(draft, root, distinct),
    };
    taken.iter().for_each(|listing| take(draft, &listing.output));
}

/// Gives the chosen outputs, or all while it is open.
fn ask<'l>(draft: &mut Draft<'_>, root: &Root, distinct: Vec<&'l Listing>) -> Vec<&'l Listing> {
    let mut choices: Vec<Vec<&Listing>> = distinct.iter().map(|listing| vec![*listing]).collect();
    for listing in &distinct {
        let alike: Vec<&Listing> = distinct.iter().copied().filter(|other| other.keys == listing.keys).collect();
        if alike.len() > 1 && alike[0].output == listing.output {
            choices.push(alike);
        }
        draft.remarks.pass_over(Kind::Output, label(draft.repo, root, &listing.output), "you did not choose it");
    }
    let candidates = choices.iter().map(|choice| setting(choice)).chain([false.into()]).collect();
    let question = format!("Which outputs of the stack {} list its hosts?", root.name);
    let gap = Gap { question, candidates, takes: Takes::One };
    match draft.ask(&["stacks", &root.name, "hosts"], gap, "several have addresses, perhaps of the same hosts") {
        Some(answer) => choices.into_iter().find(|choice| setting(choice) == answer).unwrap_or_default(),
        None => distinct,
    }
}

pub fn account_for_the_rest(draft: &mut Draft<'_>, one: &Read<'_>) {
    for name in one.root.source.outputs.keys() {
        let has_hosts = one.outputs.listings.iter().any(|listing| listing.output == *name);
        let why = match () {
            () if has_hosts || one.outputs.inventories.contains(name) => "the inventory comes from elsewhere",
            () if is_of_other_things(name) => "named after other things than hosts",
            () => "not seen to list hosts",
        };
        draft.remarks.pass_over(Kind::Output, label(draft.repo, one.root, name), why);
    }
}
