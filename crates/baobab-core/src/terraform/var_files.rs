//! The files that give a root's variables their values, and what Terraform gets in the place of an encrypted one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value;

use super::{Inputs, Root, Source, source};
use crate::config::{PlatformKind, Stack};
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::process::memory::MemoryFile;
use crate::sops::{self, Decrypted, Format, Syntax};
use crate::{files, names};

/// A stack's files that sops has encrypted. None for one that was left shut.
pub type Opened = BTreeMap<PathBuf, Option<Rc<Decrypted>>>;
/// Each variable's value, and the file that gives it.
pub type Assigned = BTreeMap<String, (Value, PathBuf)>;

#[derive(Default)]
pub struct VarFiles {
    opened: Opened,
    /// What `-var-file` gets, in order, but for the inputs.
    passed: Vec<PathBuf>,
    stand_ins: Vec<MemoryFile>,
    /// A plan holds the values of its variables in clear, so one with decrypted values stays off the disk too.
    pub(super) plan: Option<MemoryFile>,
}

/// Those that Terraform reads unasked, the weakest first.
fn automatic_files(stack: &Stack) -> Vec<PathBuf> {
    let in_root = files::entries(&stack.dir);
    let named = |test: fn(&str) -> bool| {
        in_root.iter().filter(move |path| test(files::name_of(path).trim_end_matches(".json")))
    };
    named(|name| name == "terraform.tfvars").chain(named(|name| name.ends_with(".auto.tfvars"))).cloned().collect()
}

/// The variable files that Terraform reads for a stack, the weakest first.
pub fn variable_files(stack: &Stack) -> Vec<PathBuf> {
    [automatic_files(stack), stack.var_files.clone()].concat()
}

fn assigned(stack: &Stack, opened: &Opened) -> Option<Assigned> {
    let mut values = Assigned::new();
    for path in variable_files(stack).into_iter().filter(|path| path.exists()) {
        let file = match opened.get(&path) {
            Some(Some(decrypted)) if decrypted.syntax != Syntax::Dotenv => decrypted.values.clone(),
            _ if sops::format_of(&path).is_some() => continue,
            _ => source::parse_file(&path)?.as_object()?.clone(),
        };
        values.extend(file.into_iter().map(|(name, value)| (name, (value, path.clone()))));
    }
    Some(values)
}

fn as_arguments<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Vec<String> {
    files.map(|file| format!("-var-file={}", file.display())).collect()
}

impl Source {
    /// What the variable files set, but for encrypted ones. None if one of them can't be parsed.
    pub fn assigned(stack: &Stack) -> Option<Assigned> {
        assigned(stack, &Opened::new())
    }
}

impl Root<'_> {
    /// What the variable files set. None if one of them can't be parsed.
    pub(super) fn assigned(&self) -> Option<Assigned> {
        assigned(self.stack, &self.var_files.opened)
    }

    /// Makes ready what `-var-file` gets.
    pub fn take_variable_files(&mut self, opened: Opened) -> Result<()> {
        let (mut made, runner) = (VarFiles::default(), self.runner);
        // What follows an encrypted file is given again, so that it still wins.
        let automatic = automatic_files(self.stack).into_iter().skip_while(|file| !opened.contains_key(file));
        for file in automatic.chain(self.stack.var_files.clone()) {
            // Terraform tells JSON from HCL by the name.
            let name = files::name_of(&file).trim_end_matches(".json");
            let stand_in = match opened.get(&file).map(Option::as_deref) {
                None => {
                    made.passed.push(file);
                    continue;
                }
                Some(None | Some(Decrypted { syntax: Syntax::Dotenv, .. })) => continue,
                Some(Some(Decrypted { syntax: Syntax::Hcl, text, .. })) => {
                    MemoryFile::named(runner, name, text.as_bytes())?
                }
                Some(Some(Decrypted { syntax, text, values, .. })) => {
                    let json = if *syntax == Syntax::Json { text.clone() } else { serde_json::to_string(values)? };
                    MemoryFile::named(runner, &format!("{name}.json"), json.as_bytes())?
                }
            };
            made.passed.push(stand_in.path().into());
            made.stand_ins.push(stand_in);
        }
        if !self.stack.vars.is_empty() {
            let file = runner.scratch.join(format!("{}.vars.tfvars.json", self.stack.name));
            files::write_private(&file, serde_json::to_vec(&self.stack.vars)?)?;
            made.passed.push(file);
        }
        if opened.values().any(Option::is_some) {
            made.plan = Some(MemoryFile::named(runner, &format!("{}.tfplan", self.stack.name), b"")?);
        }
        self.var_files = VarFiles { opened, ..made };
        Ok(())
    }

    /// `-var-file` arguments. The inputs' file is written in `folder`.
    pub(super) fn variable_args(&self, inputs: &Inputs, folder: &Path) -> Result<Vec<String>> {
        let of_inputs = (!inputs.is_empty()).then(|| folder.join("inputs.tfvars.json"));
        if let Some(file) = &of_inputs {
            inputs.iter().for_each(|(name, value)| self.hide_if_secret(name, value));
            files::write_private(file, serde_json::to_vec(inputs)?)?;
        }
        Ok(as_arguments(self.var_files.passed.iter().chain(&of_inputs)))
    }

    /// `-var-file` arguments for a subcommand that takes no variables but those that open the root.
    pub(super) fn early_variable_args(&self) -> Vec<String> {
        as_arguments(self.var_files.passed.iter().filter(|file| self.source.reads_variables_early && file.exists()))
    }

    pub fn has_shut_files(&self) -> bool {
        self.var_files.opened.values().any(Option::is_none)
    }

    /// For a plan that is to be kept in a file.
    pub fn decrypted_in_plan(&self) -> Option<Problem> {
        let files = self.var_files.opened.keys().map(|file| self.env.lab.show(file));
        let holds = problem(format!("the saved plan holds values of {} in clear", names::list(files)));
        self.var_files
            .plan
            .as_ref()
            .map(|_| holds.hint("delete it once it is applied; an ephemeral variable stays out of it"))
    }

    /// Encrypted files that lie where they can't be used.
    pub(super) fn misplaced_files(&self) -> Vec<Problem> {
        let (opened, show) = (&self.var_files.opened, |file: &Path| self.env.lab.show(file));
        // Terraform can parse encrypted JSON, and the decrypted values then take the place of what it read.
        let is_unreadable = |file: &PathBuf| {
            opened.contains_key(file)
                && !(files::name_of(file).ends_with(".json") && sops::format_of(file) == Some(Format::Json))
        };
        let unreadable = automatic_files(self.stack).into_iter().filter(is_unreadable).map(|file| {
            let hint =
                format!("rename it, say to secrets.sops.tfvars, and list it in stacks.{}.var_files", self.stack.name);
            problem(format!("sops has encrypted {}, and Terraform reads a file of that name by itself", show(&file)))
                .hint(hint)
        });
        let platform = &self.env.platform;
        let needs_endpoint = platform.kind == PlatformKind::Proxmox && platform.endpoint.is_none();
        let has_endpoint = |decrypted: &Rc<Decrypted>| {
            ["proxmox_endpoint", "TF_VAR_proxmox_endpoint", "PROXMOX_VE_ENDPOINT"]
                .iter()
                .any(|name| decrypted.values.contains_key(*name))
        };
        let hiding =
            opened.iter().filter(|(_, decrypted)| needs_endpoint && decrypted.as_ref().is_some_and(has_endpoint));
        let hiding = hiding.map(|(file, _)| {
            problem(format!("Proxmox's address is in {}, where baobab doesn't look for it", show(file)))
                .hint("set platform.endpoint to the same address")
        });
        unreadable.chain(hiding).collect()
    }
}
