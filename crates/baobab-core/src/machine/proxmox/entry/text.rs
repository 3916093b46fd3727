//! An entry and its `import` block, laid out as `terraform fmt` would.

use hcl::Value as Hcl;

use super::Entry;

/// Where `local.vms` has its entries.
const INDENT: &str = "    ";

impl Entry {
    pub fn text(&self) -> String {
        let width = self.keys.0.keys().map(String::len).max().unwrap_or_default();
        let remarks = self.remarks.iter().map(|remark| format!("# {remark}"));
        let keys = self.keys.0.iter().map(|(key, value)| format!("  {key:width$} = {}", inline(value)));
        let lines = remarks.chain([format!("{} = {{", self.name)]).chain(keys).chain(["}".into()]);
        lines.map(|line| format!("{INDENT}{line}\n")).collect()
    }

    pub fn import_block(&self, module: &str) -> String {
        let id = inline(&format!("{}/{}", self.node, self.id).into());
        format!("import {{\n  to = {}\n  id = {id}\n}}\n", self.address(module))
    }
}

fn inline(value: &Hcl) -> String {
    match value {
        Hcl::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(inline)).join(", ")),
        Hcl::Object(keys) => {
            let keys = keys.iter().map(|(key, value)| format!("{key} = {}", inline(value)));
            format!("{{ {} }}", Vec::from_iter(keys).join(", "))
        }
        // As an expression, a text has its `${` escaped; as a value it would be taken for a template.
        Hcl::String(text) => hcl::Expression::String(text.clone()).to_string(),
        Hcl::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        plain => plain.to_string(),
    }
}
