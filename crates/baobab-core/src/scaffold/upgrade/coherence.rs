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

/// What is declared twice, or used and not declared, with the files that do so. `files` are texts by their paths.
pub fn faults<'a>(files: &BTreeMap<&'a str, &str>) -> BTreeMap<String, Vec<&'a str>> {
    let (mut declaring, mut using) = (BTreeMap::<String, Vec<&str>>::new(), BTreeMap::<String, Vec<&str>>::new());
    for (path, text) in files {
        // Without one file's declarations, nothing can be said.
        let Ok(body) = text.parse::<Body>() else { return BTreeMap::new() };
        if !path.ends_with("/override.tf") && !path.ends_with("_override.tf") {
            declared(&body).into_iter().for_each(|name| declaring.entry(name).or_default().push(path));
        }
        let mut uses = Uses::default();
        uses.visit_body(&body);
        uses.0.into_iter().for_each(|name| using.entry(name).or_default().push(path));
    }
    using.retain(|name, _| !declaring.contains_key(name));
    let missing = using.into_iter().map(|(name, paths)| (format!("{name} would be used and not declared"), paths));
    let twice = declaring.into_iter().filter(|(_, paths)| paths.len() > 1);
    missing.chain(twice.map(|(name, paths)| (format!("{name} would be declared twice"), paths))).collect()
}
