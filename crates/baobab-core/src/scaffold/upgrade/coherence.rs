//! Whether a Terraform folder's files still fit together, which no merge of single files can tell. Pure.

use std::collections::{BTreeMap, BTreeSet};

use hcl::edit::expr::{Traversal, TraversalOperator};
use hcl::edit::structure::Body;
use hcl::edit::visit::{Visit, visit_traversal};

/// The locals and variables that are referred to.
#[derive(Default)]
struct Uses(BTreeSet<String>);

impl Visit for Uses {
    fn visit_traversal(&mut self, node: &Traversal) {
        if let Some(kind) = node.expr.as_variable().filter(|kind| ["local", "var"].contains(&kind.as_str()))
            && let Some(TraversalOperator::GetAttr(name)) = node.operators.first().map(|first| first.value())
        {
            self.0.insert(format!("{}.{}", kind.as_str(), name.as_str()));
        }
        visit_traversal(self, node);
    }
}

fn declared(body: &Body) -> Vec<String> {
    let mut names = Vec::new();
    for block in body.blocks() {
        let labels = block.labels.iter().map(|label| label.as_str()).collect::<Vec<_>>().join(".");
        match block.ident.as_str() {
            "locals" => names.extend(block.body.attributes().map(|local| format!("local.{}", local.key.as_str()))),
            "variable" => names.push(format!("var.{labels}")),
            kind @ ("resource" | "data" | "module" | "output") => names.push(format!("{kind}.{labels}")),
            _ => {}
        }
    }
    names
}

/// A folder's texts by their paths.
type Folder<'a> = BTreeMap<&'a str, &'a str>;

pub struct Fault<'a> {
    pub what: &'static str,
    /// Those that use or declare the name.
    pub files: Vec<&'a str>,
}

/// Each name that `names` finds, with the files in which it does.
fn index<'a>(folder: &Folder<'a>, names: impl Fn(&str, &Body) -> Vec<String>) -> BTreeMap<String, Vec<&'a str>> {
    let mut index = BTreeMap::<String, Vec<&str>>::new();
    for (path, text) in folder {
        let found = text.parse().map(|body| names(path, &body)).unwrap_or_default();
        found.into_iter().for_each(|name| index.entry(name).or_default().push(path));
    }
    index
}

pub fn declaring<'a>(folder: &Folder<'a>) -> BTreeMap<String, Vec<&'a str>> {
    let is_override = |path: &str| path.ends_with("/override.tf") || path.ends_with("_override.tf");
    index(folder, |path, body| if is_override(path) { Vec::new() } else { declared(body) })
}

/// By name, what is declared twice, or used and not declared.
pub fn faults<'a>(folder: &Folder<'a>) -> BTreeMap<String, Fault<'a>> {
    // Without one file's declarations, nothing can be said.
    if folder.values().any(|text| text.parse::<Body>().is_err()) {
        return BTreeMap::new();
    }
    let declaring = declaring(folder);
    let mut missing = index(folder, |_, body| {
        let mut uses = Uses::default();
        uses.visit_body(body);
        Vec::from_iter(uses.0)
    });
    missing.retain(|name, _| !declaring.contains_key(name));
    let missing = missing.into_iter().map(|(name, files)| (name, Fault { what: "used and not declared", files }));
    let twice = declaring.into_iter().filter(|(_, files)| files.len() > 1);
    missing.chain(twice.map(|(name, files)| (name, Fault { what: "declared twice", files }))).collect()
}
