//! From what was seen in the repository, and the answers so far, to the settings files.
//!
//! Each environment gets a whole set of settings, with its name written as `{env}`. A section that is the same in all
//! of them goes to `baobab.yml`, and the rest to each `environment.yml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::ansible::{self, Config};
use super::draft::{Answers, Choice, Draft, Setting};
use super::layout::{self, Environment};
use super::playbooks::{self, Playbook};
use super::remarks::Remarks;
use super::repository::Repository;
use super::scripts::{self, Call};
use super::{backend, inventories, inventory, outputs, stacks, var_files};
use crate::error::problem;
use crate::names;

/// In the order in which they are written.
const SECTIONS: [&str; 6] = ["protected", "terraform", "stacks", "inventory", "ansible", "playbooks"];

pub struct Seen {
    repo: Repository,
    calls: Vec<Call>,
    configs: Vec<Config>,
    playbooks: Vec<Playbook>,
    inventories: BTreeSet<PathBuf>,
    pub environments: Vec<Environment>,
    pub remarks: Remarks,
}

pub struct File {
    pub path: String,
    pub heading: String,
    pub settings: Vec<Setting>,
}

pub struct Proposal {
    /// `baobab.yml` comes last: it is what says that `init` is done.
    pub files: Vec<File>,
    pub remarks: Remarks,
}

impl Seen {
    pub fn in_repository(repo: Repository) -> Self {
        let (configs, inventories, mut remarks) =
            (ansible::configs(&repo), inventories::find(&repo), Remarks::default());
        let environments = layout::find(&repo, &inventories::sites(&repo, &inventories, &configs), &mut remarks);
        Self {
            calls: scripts::calls(&repo),
            playbooks: playbooks::find(&repo),
            configs,
            inventories,
            environments,
            remarks,
            repo,
        }
    }

    pub fn propose(&self, answers: &Answers) -> Proposal {
        let mut remarks = self.remarks.clone();
        let each: Vec<Vec<Setting>> =
            self.environments.iter().map(|env| self.settings(env, answers, &mut remarks)).collect();
        let roots: Vec<_> = self.environments.iter().flat_map(|env| &env.roots).collect();
        var_files::account_for_the_rest(&self.repo, &roots, &mut remarks);
        backend::account_for_the_rest(&self.repo, &mut remarks);
        self.announce_sharing(&each, &mut remarks);
        let mut unset = vec!["dns  zones for the hosts, given dns.zone and a group of servers"];
        if roots.iter().flat_map(|root| &root.source.resource_types).any(|kind| kind.starts_with("proxmox")) {
            unset.push("platform  status, drift and snapshots, given kind: proxmox, its endpoint and a token");
        }
        remarks.notes.push(problem("the files don't tell these optional settings").with(unset));
        Proposal { files: self.files(each), remarks }
    }

    fn settings(&self, env: &Environment, answers: &Answers, remarks: &mut Remarks) -> Vec<Setting> {
        let calls = self.calls.iter().filter(|call| call.may_be_for(&env.name)).collect();
        let mut draft = Draft { repo: &self.repo, env: &env.name, calls, answers, remarks, settings: Vec::new() };
        if env.name.is_production() {
            draft.set(&["protected"], true, "by its name");
        }
        let roots = stacks::propose(&mut draft, &env.roots);
        let site = playbooks::propose(&mut draft, &self.playbooks);
        let project = ansible::propose(&mut draft, &self.configs, site.as_deref(), &self.playbooks);
        if inventory::propose(&mut draft, &self.inventories, &project, &roots) {
            roots.iter().for_each(|one| outputs::propose(&mut draft, one));
            if roots.iter().any(|one| one.outputs.has_hosts()) && !project.configs.iter().any(|config| config.has_user)
            {
                let unknown = problem("can't tell the user and key with which generated hosts are reached");
                draft
                    .remarks
                    .notes
                    .push(unknown.hint("unless group_vars or ~/.ssh/config give them, set ssh.user and ssh.key"));
            }
        }
        roots.iter().for_each(|one| outputs::account_for_the_rest(&mut draft, one));
        let section = |setting: &Setting| SECTIONS.iter().position(|section| *section == setting.key[0]);
        let stack = |setting: &Setting| setting.key.get(1).filter(|_| setting.key[0] == "stacks").cloned();
        draft.settings.sort_by_key(|setting| (section(setting), stack(setting)));
        draft.settings
    }

    /// Only an answer, or a source beside each one's own, can lead to this.
    fn announce_sharing(&self, each: &[Vec<Setting>], remarks: &mut Remarks) {
        let mut readers: BTreeMap<&PathBuf, Vec<&String>> = BTreeMap::new();
        for (env, settings) in self.environments.iter().zip(each) {
            let Some(Choice::Known(value)) =
                settings.iter().find(|one| one.key == ["inventory"]).map(|one| &one.choice)
            else {
                continue;
            };
            let written = value["sources"].as_array().into_iter().flatten().filter_map(|source| source.as_str());
            let sources: Vec<PathBuf> =
                written.map(|source| self.repo.root.join(source.replace("{env}", &env.name.text))).collect();
            for file in self.inventories.iter().filter(|file| sources.iter().any(|source| file.starts_with(source))) {
                readers.entry(file).or_default().push(&env.name.text);
            }
        }
        for (file, envs) in readers.into_iter().filter(|(_, envs)| envs.len() > 1) {
            let shared = problem(format!("{} share the inventory {}", names::list(envs), self.repo.show(file)));
            remarks.warnings.push(shared.hint("`up` of any of them configures its hosts"));
        }
    }

    fn files(&self, each: Vec<Vec<Setting>>) -> Vec<File> {
        let in_section = |settings: &[Setting], section: &str| {
            settings.iter().filter(|one| one.key[0] == section).cloned().collect::<Vec<_>>()
        };
        let is_general = |section: &&str| {
            *section != "protected" && each.iter().all(|own| in_section(own, section) == in_section(&each[0], section))
        };
        let general: Vec<&str> = SECTIONS.into_iter().filter(is_general).collect();
        let mut files = Vec::new();
        for (env, settings) in self.environments.iter().zip(&each) {
            let name = &env.name.text;
            let settings: Vec<Setting> =
                settings.iter().filter(|one| !general.contains(&one.key[0].as_str())).cloned().collect();
            if !settings.is_empty() || !self.repo.root.join("terraform/environments").join(name).is_dir() {
                let heading = format!("The environment {name}, {}. This overrides baobab.yml.", env.why);
                files.push(File { path: format!("environments/{name}/environment.yml"), heading, settings });
            }
        }
        let settings = general.iter().flat_map(|section| in_section(&each[0], section)).collect();
        let heading = "Defaults for every environment. `baobab schema` has every key.".into();
        files.push(File { path: "baobab.yml".into(), heading, settings });
        files
    }
}

impl Proposal {
    /// The playbooks may settle where Ansible runs, that the inventory, and that whether outputs matter.
    pub fn in_order_of_asking(&self) -> Vec<&Setting> {
        let mut all: Vec<&Setting> = self.files.iter().flat_map(|file| &file.settings).collect();
        all.sort_by_key(|one| std::cmp::Reverse(SECTIONS.iter().position(|section| *section == one.key[0])));
        all
    }
}
