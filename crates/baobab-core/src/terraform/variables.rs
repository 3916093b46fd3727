//! How values reach a root's variables, and which are still unset.
//!
//! `TF_VAR_*` loses to a tfvars file and `-var-file` wins, so the environment's `vars` go by the first, and a
//! stack's own `vars` and its `inputs` by the second.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::Root;
use crate::error::problem;
use crate::event::Problem;
use crate::names;

/// Values from other stacks' outputs.
pub type Inputs = BTreeMap<String, Value>;

/// A value as Terraform expects it in the environment.
fn spelled(value: &Value, structured: bool) -> String {
    fn hcl(value: &Value) -> String {
        match value {
            Value::String(text) => {
                let escape = |c: char| match c {
                    _ if c.is_control() || "\"\\$%".contains(c) => format!("\\u{:04x}", u32::from(c)),
                    _ => c.into(),
                };
                format!("\"{}\"", text.chars().map(escape).collect::<String>())
            }
            Value::Array(items) => format!("[{}]", items.iter().map(hcl).collect::<Vec<_>>().join(",")),
            Value::Object(map) => {
                let entries = map.iter().map(|(key, value)| format!("{}:{}", hcl(&key.as_str().into()), hcl(value)));
                format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
            }
            other => other.to_string(),
        }
    }
    match value {
        Value::String(text) if !structured => text.clone(),
        _ if !structured => value.to_string(),
        _ => hcl(value),
    }
}

impl Root<'_> {
    fn in_environment(&self, name: &str) -> bool {
        let variable = format!("TF_VAR_{name}");
        self.secrets.contains_key(&variable) || std::env::var_os(&variable).is_some_and(|value| !value.is_empty())
    }

    /// A saved plan holds every value but the ephemeral ones, and refuses another value for the rest. Those that
    /// are needed to open the plan can't come from it.
    pub(super) fn default_variables(&self, has_plan: bool) -> Vec<(String, String)> {
        let only_ephemeral = has_plan && !self.source.reads_variables_early;
        let defaults = self.vars.iter().filter(|(name, _)| !self.in_environment(name));
        let spell = |(name, value): (&String, &Value)| {
            let declared = self.source.variables.get(name);
            let wanted = !only_ephemeral || declared.is_some_and(|variable| variable.ephemeral);
            wanted.then(|| {
                (format!("TF_VAR_{name}"), spelled(value, declared.is_some_and(|variable| variable.structured)))
            })
        };
        defaults.filter_map(spell).collect()
    }

    /// The stack's own `vars` that could have no effect, of which Terraform would only warn in its log, and files that
    /// can't be used.
    pub fn stray_vars(&self) -> Vec<Problem> {
        let (stack, declared) = (&self.stack.name, &self.source.variables);
        // The units of a tree share their `vars`, and each takes those that it declares.
        let stray = |name: &String| {
            let wrong = if self.stack.inputs.contains_key(name) {
                problem(format!("the stack {stack} has {name} in both vars and inputs")).hint("take it out of one")
            } else if !self.source.may_declare(name) && self.stack.tree.is_none() {
                let undeclared = format!("the stack {stack} sets {name}, which {} doesn't declare", self.place());
                problem(undeclared).hint(names::suggestion(name, declared.keys()))
            } else {
                return None;
            };
            Some(wrong.at(self.env.layers.place(&["stacks", stack, "vars", name])))
        };
        self.stack.vars.keys().filter_map(stray).chain(self.misplaced_files()).collect()
    }

    /// The required variables that nothing gives a value. None, if a variable file can't be parsed.
    pub(super) fn unset_variables(&self) -> Vec<&String> {
        let Some(assigned) = self.assigned() else { return Vec::new() };
        let is_set = |name: &str| {
            assigned.contains_key(name)
                || self.vars.contains_key(name)
                || self.stack.vars.contains_key(name)
                || self.stack.inputs.contains_key(name)
                || self.in_environment(name)
        };
        let unset = self.source.variables.iter().filter(|(name, variable)| variable.required && !is_set(name));
        unset.map(|(name, _)| name).collect()
    }

    /// What to copy and set before this stack can be planned.
    pub fn unconfigured(&self) -> Vec<Problem> {
        let show = |path: &Path| self.env.lab.show(path);
        let missing = self.stack.var_files.iter().filter(|file| !file.exists());
        let mut problems: Vec<Problem> = missing
            .map(|file| {
                problem(format!("the variable file {} doesn't exist", show(file)))
                    .hint("make it, or take it out of var_files")
            })
            .collect();
        problems.extend(self.stray_vars());
        // The provider would pass over a missing file in silence, and then distrust the node.
        if let Some(file) = self.env.platform.ca_file.as_ref().filter(|file| !file.is_file()) {
            let missing = problem(format!("the CA file {} doesn't exist", show(file)));
            let missing = missing.at(self.env.layers.place(&["platform", "ca_file"]));
            problems.push(missing.hint("copy /etc/pve/pve-root-ca.pem from a node"));
        }
        let unset = self.unset_variables().into_iter().map(|name| (name, &self.source.variables[name]));
        let (secret, plain): (Vec<_>, Vec<_>) =
            unset.partition(|(_, variable)| variable.sensitive || variable.ephemeral);
        if !plain.is_empty() {
            let (tfvars, example) =
                (self.stack.dir.join("terraform.tfvars"), self.stack.dir.join("terraform.tfvars.example"));
            let hint = match example.exists() && !tfvars.exists() {
                true => format!("cp {} {}, then fill it in", show(&example), show(&tfvars)),
                false => format!("set them in {}, or in the settings' vars", show(&tfvars)),
            };
            let lines = plain
                .iter()
                .map(|(name, variable)| format!("{name}  {}", variable.description.as_deref().unwrap_or_default()));
            problems.push(problem(format!("{} has variables with no value", self.place())).with(lines).hint(hint));
        }
        for (name, variable) in secret {
            let unset = problem(format!("the secret TF_VAR_{name} is not set")).with(&variable.description);
            problems.push(
                unset.hint(format!("export TF_VAR_{name}, or say under secrets in the settings where it comes from")),
            );
        }
        problems
    }

    /// Settings that something else overrides, secrets kept in files, and files that the tool passes over.
    pub fn shadowed(&self) -> Vec<Problem> {
        let assigned = self.assigned().unwrap_or_default();
        let mut warnings = Vec::new();
        for name in self.vars.keys().filter(|name| !self.stack.vars.contains_key(*name)) {
            let by = assigned.get(name).map(|(_, file)| self.env.lab.show(file));
            if let Some(by) =
                by.or_else(|| self.in_environment(name).then(|| format!("TF_VAR_{name} in the environment")))
            {
                let warning = problem(format!("Terraform takes {name} from elsewhere than the settings")).at(by);
                warnings.push(warning.hint("keep it in one place, or Terraform and Ansible may disagree"));
            }
        }
        for (name, (_, file)) in &assigned {
            if self.source.variables.get(name).is_some_and(|variable| variable.ephemeral && variable.sensitive) {
                let warning = problem(format!("the secret {name} is in a file")).at(self.env.lab.show(file));
                warnings.push(warning.hint(format!("remove it there, and set TF_VAR_{name}")));
            }
        }
        if !self.source.ignored.is_empty() {
            let ignored = self.source.ignored.iter().map(|file| self.env.lab.show(file));
            let warning = problem("Terraform ignores these files").with(ignored);
            warnings.push(warning.hint("if they are meant to count, set terraform.binary to tofu"));
        }
        warnings
    }
}
