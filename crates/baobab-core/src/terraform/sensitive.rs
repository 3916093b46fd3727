//! Finds the values of a root's `sensitive` and `ephemeral` variables, wherever they come from, so that they are masked.

use std::path::Path;

use serde_json::Value;

use super::source::{self, is_computed};
use super::{Root, Source, variable_files};
use crate::config::Stack;
use crate::redact::{self, Redactor, typos};
use crate::{files, sops};

fn text_of(file: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}

/// Of Terraform files that can't be parsed: what is named as a password, and the default of a secret variable.
fn hide_in_broken(text: &str, redactor: &mut Redactor) {
    redactor.mask_only(typos::passwords(text));
    for block in
        text.split("variable \"").skip(1).filter(|block| block.contains("sensitive") || block.contains("ephemeral"))
    {
        let mut entries = block.lines().map(typos::entry);
        redactor.mask_only(entries.find(|(key, _)| *key == Some("default")).and_then(|(_, value)| value));
    }
}

/// For a root that could not be read at all.
pub fn hide_in_unread_root(stack: &Stack, redactor: &mut Redactor) {
    let is_source =
        |file: &Path| [".tf", ".tofu"].iter().any(|end| files::name_of(file).trim_end_matches(".json").ends_with(end));
    for file in files::entries(&stack.dir).iter().filter(|file| is_source(file)) {
        hide_in_broken(&text_of(file), redactor);
    }
}

/// In a variable file that Terraform will refuse: all but what surely belongs to a variable that is no secret.
fn suspect_values<'t>(text: &'t str, source: &Source) -> Vec<&'t str> {
    let (mut found, mut is_suspect) = (Vec::new(), true);
    for line in text.lines() {
        let (key, value) = typos::entry(line);
        if source.secret_variables().any(|name| line.contains(name.as_str())) {
            is_suspect = true;
        } else if let Some(key) = key.filter(|_| line.starts_with(|c: char| c.is_alphabetic())) {
            is_suspect = !source.variables.contains_key(key);
        }
        found.extend(value.filter(|_| is_suspect));
    }
    found
}

impl Root<'_> {
    fn is_secret(&self, variable: &str) -> bool {
        self.source.variables.get(variable).is_some_and(|declared| declared.sensitive || declared.ephemeral)
    }

    pub(super) fn hide_if_secret(&self, variable: &str, value: &Value) {
        let redactor = &mut self.runner.reporter.redactor.borrow_mut();
        for secret in redact::secrets_within(value).iter().filter(|_| self.is_secret(variable)) {
            // A plain word, such as a user's name, may be in an output by chance.
            match secret.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'.') {
                true => redactor.mask_only([secret]),
                false => redactor.add_named(&format!("the sensitive variable {variable}"), secret),
            }
        }
    }

    /// A value as it is spelled in the environment or after `-var`, where a map or a list is HCL.
    fn hide_spelled(&self, variable: &str, text: &str) {
        self.hide_if_secret(variable, &text.into());
        if !self.is_secret(variable) || !text.trim_start().starts_with(['{', '[', '"']) {
            return;
        }
        match serde_json::from_str(text)
            .or_else(|_| hcl::from_str::<Value>(&format!("value = {text}\n")).map(|all| all["value"].clone()))
        {
            Ok(value) => self.hide_if_secret(variable, &value),
            Err(_) => self.runner.reporter.redactor.borrow_mut().mask_only(text.split('"').skip(1).step_by(2)),
        }
    }

    fn hide_in_file(&self, file: &Path) {
        let parsed = source::parse_file(file);
        let values = parsed.as_ref().and_then(Value::as_object);
        for (name, value) in values.into_iter().flatten().filter(|(name, _)| self.is_secret(name)) {
            self.hide_if_secret(name, value);
            self.runner.reporter.redactor.borrow_mut().add_within(value);
        }
        // A value with no quotes parses as an expression.
        let is_refused = |(name, value): (&String, &Value)| {
            let is_plain = self.source.variables.contains_key(name) && !self.is_secret(name);
            !is_plain && is_computed(value) && !files::name_of(file).ends_with(".json")
        };
        if values.is_none_or(|values| values.iter().any(is_refused)) {
            self.runner.reporter.redactor.borrow_mut().mask_only(suspect_values(&text_of(file), &self.source));
        }
    }

    /// Every value that a secret variable is given, also one that another overrides. Inputs come later.
    pub fn hide_assigned_secrets(&self) {
        for name in self.source.secret_variables() {
            let values = [self.source.variables[name].default.as_ref(), self.stack.vars.get(name)];
            values.into_iter().flatten().for_each(|value| self.hide_if_secret(name, value));
            // The settings put these in the inventory themselves.
            let shared = self.env.vars.get(name).into_iter().flat_map(redact::secrets_within);
            self.runner.reporter.redactor.borrow_mut().mask_only(shared);
            self.given(&format!("TF_VAR_{name}")).iter().for_each(|text| self.hide_spelled(name, text));
        }
        for file in variable_files(self.stack).iter().filter(|file| sops::format_of(file).is_none()) {
            self.hide_in_file(file);
        }
        for file in &self.source.unread {
            hide_in_broken(&text_of(file), &mut self.runner.reporter.redactor.borrow_mut());
        }
    }

    /// The user's own `-var=NAME=VALUE` and `-var-file=FILE`.
    pub fn hide_typed_secrets(&self, arguments: &[String]) {
        for argument in arguments {
            if let Some(file) = argument.strip_prefix("-var-file=").map(|file| self.stack.dir.join(file)) {
                // A pipe could be read only once.
                if file.is_file() {
                    self.hide_in_file(&file);
                }
            } else if let Some((name, text)) = argument.strip_prefix("-var=").and_then(|rest| rest.split_once('=')) {
                self.hide_spelled(name, text);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_variable_file_shows_only_what_is_known_to_be_no_secret() {
        let root = tempfile::tempdir().unwrap();
        fs_err::write(root.path().join("main.tf"), "variable \"name\" {}\nvariable \"pw\" { sensitive = true }\n")
            .unwrap();
        let source = Source::of_folder(root.path());
        let table: [(&str, &[&str]); 6] = [
            ("name = \"open\"\npw = \"hide\",", &["hide"]),
            ("pw = {\n  name = \"hide\"\nname = {\n  a = \"open\"", &["{", "hide"]),
            ("name = \"open\"\nwp = \"hide", &["hide"]),
            ("pw = <<E\nhide me\n", &["<<E", "hide me"]),
            ("name = \"a\" pw = \"hide\"", &["a\" pw = \"hide"]),
            ("{\"name\": \"a\", \"pw\": \"hide\",}", &["a\", \"pw\": \"hide\",}"]),
        ];
        for (text, hidden) in table {
            assert_eq!(suspect_values(text, &source), hidden, "{text}");
        }
    }
}
