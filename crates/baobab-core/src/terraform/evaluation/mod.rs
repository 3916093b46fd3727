//! What a root's files say, worked out with no provider, state, secret or contact.
//!
//! Terraform plans a [`copy`] of the root that keeps only its variables, locals, outputs and local modules. Whatever
//! only a provider, a state or a secret could tell is an unknown value there, so nothing is guessed. The copy names no
//! provider and no backend, so it has no way to reach anything.

mod copy;
mod machines;
mod references;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

pub use machines::WrittenMachine;

use super::differences::overlay;
use super::{Changes, Inputs, Root, answer, variable_files};
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::fleet::{self, Output, has_unknown};
use crate::process::{Captured, Cmd};
use crate::{files, names, sops};

/// The summaries of Terraform's errors that come from rules which the files themselves set.
const RULES: [&str; 2] = ["precondition failed", "Invalid value for variable"];

pub struct Evaluation {
    /// Only its outputs.
    pub changes: Changes,
    pub machines: Vec<WrittenMachine>,
}

pub struct Failure {
    pub problem: Problem,
    /// A precondition or a validation failed. Any other error may come from what the copy leaves unknown.
    pub breaks_a_rule: bool,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self { problem, breaks_a_rule: false }
    }
}

impl Root<'_> {
    /// Why a real plan may start from other values than an evaluation does.
    pub fn doubts(&self) -> Vec<String> {
        let of_file = |file: &Path| match sops::format_of(file) {
            Some(_) => Some(format!("{} is encrypted, and may set any variable", self.env.lab.show(file))),
            None => {
                (!file.exists()).then(|| format!("{} is missing, and may set any variable", self.env.lab.show(file)))
            }
        };
        let mut doubts: Vec<String> = variable_files(self.stack).iter().filter_map(|file| of_file(file)).collect();
        let is_secret =
            |name: &str| self.is_fetched(name) || self.source.secret_variables().any(|secret| secret == name);
        let unset: Vec<&String> = self.unset_variables().into_iter().filter(|name| !is_secret(name)).collect();
        if doubts.is_empty() && !unset.is_empty() {
            let place = self.place();
            doubts
                .push(format!("{place} has no value for {}, so its variable file may be missing", names::list(unset)));
        }
        doubts
    }

    fn is_fetched(&self, variable: &str) -> bool {
        self.env.secrets.contains_key(&format!("TF_VAR_{variable}"))
    }

    fn unknown_variables(&self, inputs: &Inputs) -> BTreeSet<&str> {
        let is_awaited =
            |name: &String| self.stack.inputs.contains_key(name) && inputs.get(name).is_none_or(has_unknown);
        let variables = self.source.variables.iter();
        let unknown =
            variables.filter(|(name, variable)| variable.ephemeral || self.is_fetched(name) || is_awaited(name));
        unknown.map(|(name, _)| name).chain(self.unset_variables()).map(String::as_str).collect()
    }

    /// `inputs` are those that are known. The outer error is baobab's own, or an interruption.
    pub async fn evaluate(&self, inputs: &Inputs) -> Result<std::result::Result<Evaluation, Failure>> {
        let (folder, unknown) = (self.runner.folder("evaluation")?, self.unknown_variables(inputs));
        let copied = match copy::of(&self.env.lab, &self.stack.dir.canonicalize()?, self.source.dialect, &unknown) {
            Ok(copied) => copied,
            Err(why) => return Ok(Err(why.into())),
        };
        let mirror = folder.path().join("files");
        copied.files.iter().try_for_each(|(path, text)| write(&mirror.join(path), text))?;

        let mut given: BTreeMap<&String, &Value> = self.stack.vars.iter().chain(inputs).collect();
        given.retain(|name, _| !unknown.contains(name.as_str()));
        given.iter().for_each(|(name, value)| self.hide_if_secret(name, value));
        let [strongest, plan] = ["given.tfvars.json", "plan"].map(|name| folder.path().join(name));
        write(&strongest, &serde_json::to_string(&given)?)?;
        let plain =
            variable_files(self.stack).into_iter().filter(|file| file.exists() && sops::format_of(file).is_none());
        let var_files = plain.chain([strongest]).map(|file| format!("-var-file={}", file.display()));

        let cmd = self.cmd().dir(&mirror.join(copied.root)).env("TF_DATA_DIR", folder.path().join("data"));
        let cmd = cmd.without(["TF_WORKSPACE", "TF_ENCRYPTION", "TF_LOG_PATH"]);
        let run = async |cmd: Cmd| self.runner.capture(&cmd).await;
        let opened = run(cmd.clone().args(["init", "-input=false", "-no-color"])).await?;
        if !opened.success() {
            return Ok(Err(opened.failure("reading its files").into()));
        }
        let planning = cmd.clone().args(["plan", "-input=false", "-json"]).arg(format!("-out={}", plan.display()));
        let planned = run(planning.args(var_files).envs(self.default_variables(false))).await?;
        if !planned.success() {
            return Ok(Err(failure(&planned)));
        }
        let shown = run(cmd.args(["show", "-json", "-no-color"]).arg(plan)).await?;
        answer::of(shown, "reading the plan", &self.binary).and_then(|json| parse(&json)).map(Ok)
    }
}

/// In a private folder that goes with the run, so it need not outlast a power cut.
fn write(path: &Path, text: &str) -> Result<()> {
    path.parent().map(fs_err::create_dir_all).transpose()?;
    Ok(fs_err::write(path, text)?)
}

/// Without the excerpts of Terraform's errors, which would be of the copy.
fn failure(planned: &Captured) -> Failure {
    let events = planned.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let errors: Vec<Value> =
        events.map(|mut event| event["diagnostic"].take()).filter(|found| found["severity"] == "error").collect();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_string();
    let is_rule = |error: &Value| RULES.iter().any(|rule| text(&error["summary"]).ends_with(rule));
    let breaks_a_rule = errors.iter().any(is_rule);
    let mut lines = BTreeSet::new();
    for error in errors.iter().filter(|error| is_rule(error) == breaks_a_rule) {
        match breaks_a_rule {
            true => lines.extend(text(&error["detail"]).lines().take_while(|line| !line.is_empty()).map(String::from)),
            false => {
                let file = text(&error["range"]["filename"]);
                lines.insert(format!("{}  {}", files::name_of(file.as_ref()), text(&error["summary"])));
            }
        }
    }
    let problem = match breaks_a_rule {
        true => problem("it breaks a rule of its own files").with(lines),
        false if lines.is_empty() => planned.failure("working its files out"),
        false => problem("Terraform can't work its files out on their own").with(lines),
    };
    Failure { problem, breaks_a_rule }
}

fn parse(json: &str) -> Result<Evaluation> {
    let mut plan: Value = serde_json::from_str(json)?;
    let after = |change: &mut Value| {
        let mut after = change["after"].take();
        overlay(&mut after, &change["after_unknown"], &fleet::unknown());
        after
    };
    let mut changes = Changes::default();
    for (name, change) in plan["output_changes"].as_object_mut().into_iter().flatten() {
        changes.outputs.insert(name.clone(), Output::new(&after(change), change["after_sensitive"] == true));
    }
    let mut machines = Vec::new();
    for resource in plan["resource_changes"].as_array_mut().into_iter().flatten() {
        let mut values = after(&mut resource["change"]);
        overlay(&mut values, &resource["change"]["after_sensitive"], &fleet::unknown());
        machines.push(WrittenMachine::new(resource, values["input"].take()));
    }
    Ok(Evaluation { changes, machines })
}
