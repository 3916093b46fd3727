//! What `init` says besides the settings: its doubts, and all that it saw and did not use.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::problem;
use crate::event::Problem;
use crate::reporter::Reporter;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Root,
    Output,
    VarFile,
    Backend,
    Config,
    Inventory,
    Playbook,
    ExtraVars,
    Requirements,
}

impl Kind {
    /// What they are called, and how to use one.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Root => ("Terraform roots", "add it under stacks, in the one environment that should apply it"),
            Self::Output => ("outputs", "name it in its stack's hosts.output, or in inventory.output"),
            Self::VarFile => ("Terraform variables and their files", "add it to its stack's var_files or vars"),
            Self::Backend => ("backend settings", "write its values under its stack's backend"),
            Self::Config => ("Ansible configurations", "name its folder in ansible.dir"),
            Self::Inventory => ("inventories", "add it to inventory.sources"),
            Self::Playbook => ("playbooks", "add it under playbooks, or run it with `baobab deploy ENV PLAYBOOK`"),
            Self::ExtraVars => ("Ansible variables and their files", "add it to ansible.extra_vars"),
            Self::Requirements => ("requirements files", "add it to ansible.requirements"),
        }
    }
}

#[derive(Clone, Default)]
pub struct Remarks {
    /// Each with the first reason that was given.
    passed_over: BTreeMap<(Kind, String), String>,
    used: BTreeSet<(Kind, String)>,
    pub warnings: Vec<Problem>,
    pub notes: Vec<Problem>,
}

impl Remarks {
    /// It is listed, unless some environment uses it.
    pub fn pass_over(&mut self, kind: Kind, name: String, why: impl Into<String>) {
        self.passed_over.entry((kind, name)).or_insert_with(|| why.into());
    }

    /// It is in the settings, if only as a gap's candidate.
    pub fn take(&mut self, kind: Kind, name: String) {
        self.used.insert((kind, name));
    }

    pub fn unused(&self) -> Vec<Problem> {
        let mut groups: BTreeMap<(Kind, &str, &str), Vec<&str>> = BTreeMap::new();
        for ((kind, name), why) in self.passed_over.iter().filter(|(key, _)| !self.used.contains(key)) {
            // A root may have dozens of outputs, so those with one reason share a line.
            let (owner, name) = name.rsplit_once(": ").filter(|_| *kind == Kind::Output).unwrap_or((name, ""));
            groups.entry((*kind, owner, why)).or_default().push(name);
        }
        let mut lines: BTreeMap<Kind, Vec<String>> = BTreeMap::new();
        for ((kind, owner, why), names) in groups {
            let names = if kind == Kind::Output { format!(": {}", names.join(", ")) } else { String::new() };
            lines.entry(kind).or_default().push(format!("{owner}{names}  ({why})"));
        }
        let note = |(kind, lines): (Kind, Vec<String>)| {
            let (noun, how) = kind.words();
            problem(format!("these {noun} are not used")).with(lines).hint(format!("to use one, {how}"))
        };
        lines.into_iter().map(note).collect()
    }

    pub fn say(self, reporter: &Reporter<'_>) {
        self.unused().into_iter().chain(self.notes).for_each(|note| reporter.note(note));
        self.warnings.into_iter().for_each(|warning| reporter.warn(warning));
    }
}
