//! One environment's settings, merged, checked, and with every default and path filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use serde_json::{Map, Value};

use super::layers::Layers;
use super::scalars::{Flag, Text, Texts};
use super::settings::{self, PlatformKind, SecretSource, Settings};
use super::{Backups, Check, ExtraVars, InventoryOutput, Lab, Rehearsal, Stack, health, stacks, strays};
use crate::dns::{self, Dns, Record};
use crate::error::{Result, fail_on, problem};
use crate::event::Problem;
use crate::names::{self, EnvName};

pub struct Environment {
    pub lab: Lab,
    pub name: EnvName,
    pub protected: bool,
    pub network: String,
    pub platform: Platform,
    pub terraform: Option<String>,
    pub vars: Map<String, Value>,
    pub ssh: Ssh,
    pub vault_file: Option<PathBuf>,
    pub vault_password_file: Option<PathBuf>,
    pub secrets: BTreeMap<String, SecretSource>,
    /// Each after those that it depends on.
    pub stacks: Vec<Stack>,
    /// The source that baobab writes to, or else the first one.
    pub inventory: PathBuf,
    pub generate: bool,
    /// What `-i` gets, in order. `inventory` is one of them.
    pub sources: Vec<PathBuf>,
    pub inventory_output: Option<InventoryOutput>,
    pub ansible_dir: PathBuf,
    pub extra_vars: Vec<ExtraVars>,
    pub requirements: Vec<PathBuf>,
    pub accelerate: bool,
    pub watch: Vec<PathBuf>,
    pub playbooks: BTreeMap<Stage, Vec<PathBuf>>,
    pub dns: Option<Dns>,
    pub backup: Backups,
    /// By Ansible pattern.
    pub health: BTreeMap<String, Vec<Check>>,
    pub rehearsal: Rehearsal,
    /// Set while it is rehearsed: the folder that takes the place of its own in the store.
    pub rehearsal_home: Option<PathBuf>,
    pub hooks: BTreeMap<Hook, Vec<Vec<String>>>,
    pub layers: Layers,
}

pub struct Platform {
    pub kind: PlatformKind,
    pub endpoint: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub token_env: String,
    pub timeout: Duration,
    pub ignore: globset::GlobSet,
}

pub struct Ssh {
    pub user: Option<String>,
    pub key: Option<PathBuf>,
    pub generate: bool,
    pub timeout: Duration,
}

/// The steps that are playbooks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Prepare,
    Bootstrap,
    Site,
    Teardown,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Prepare => "prepare",
            Self::Bootstrap => "bootstrap",
            Self::Site => "site",
            Self::Teardown => "teardown",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    BeforeUp,
    AfterApply,
    AfterUp,
    OnFailure,
    BeforeDestroy,
    AfterDestroy,
}

impl Hook {
    pub fn name(self) -> &'static str {
        match self {
            Self::BeforeUp => "before_up",
            Self::AfterApply => "after_apply",
            Self::AfterUp => "after_up",
            Self::OnFailure => "on_failure",
            Self::BeforeDestroy => "before_destroy",
            Self::AfterDestroy => "after_destroy",
        }
    }
}

/// What resolving needs at every turn: the paths' placeholders, and a place to put problems.
pub(super) struct Resolver<'a> {
    pub lab: &'a Lab,
    pub env: &'a str,
    layers: &'a Layers,
    problems: Vec<Problem>,
}

impl Resolver<'_> {
    pub fn fill(&self, written: &str) -> String {
        written.replace("{env}", self.env)
    }

    pub fn path(&self, written: &str) -> PathBuf {
        self.lab.path(&self.fill(written))
    }

    pub fn wrong(&mut self, key: &[&str], problem: Problem) {
        self.problems.push(problem.at(self.layers.place(key)));
    }
}

fn flag(written: Option<Flag>, default: bool) -> bool {
    written.map_or(default, |flag| flag.0)
}

fn seconds(written: Option<u32>, default: u32) -> Duration {
    Duration::from_secs(written.unwrap_or(default).into())
}

impl Environment {
    pub(super) fn load(lab: &Lab, name: EnvName) -> Result<Self> {
        fail_on(strays::of_environment(lab, &name))?;
        let layers = Layers::read(&lab.root, &settings_files(lab, &name))?;
        let settings: Settings = serde_json::from_value(layers.merged())?;
        let mut r = Resolver { lab, env: &name, layers: &layers, problems: Vec::new() };
        check_names(&mut r, &settings);

        let (ssh, vault) = (settings.ssh.unwrap_or_default(), settings.vault.unwrap_or_default());
        let ansible = settings.ansible.unwrap_or_default();
        let platform = platform(&mut r, settings.platform.unwrap_or_default());
        let own_network = if platform.kind == PlatformKind::Sandbox { format!("sandbox {name}") } else { "lab".into() };
        let terraform = settings.terraform.and_then(|terraform| terraform.binary);
        let stacks = stacks::resolve(&mut r, settings.stacks.unwrap_or_default(), terraform.as_deref());
        let inventory = super::ansible::inventory(&mut r, settings.inventory.unwrap_or_default(), &stacks);
        let extra_vars = ansible.extra_vars.unwrap_or_default().0;
        let dns = settings.dns.and_then(|dns| resolve_dns(&mut r, dns));
        let hooks = hooks(&mut r, settings.hooks.unwrap_or_default());
        let backup = Backups::resolve(&mut r, settings.backup.unwrap_or_default(), platform.kind);
        let health = health::resolve(&mut r, settings.health.unwrap_or_default());
        let rehearsal = Rehearsal::resolve(&mut r, settings.rehearsal.unwrap_or_default());
        fail_on(std::mem::take(&mut r.problems))?;
        Ok(Self {
            protected: flag(settings.protected, false),
            network: settings.network.map_or(own_network, |network| r.fill(&network.0)),
            platform,
            terraform,
            vars: settings.vars.unwrap_or_default(),
            ssh: Ssh {
                user: ssh.user,
                key: ssh.key.map(|key| r.path(&key)),
                generate: flag(ssh.generate, false),
                timeout: seconds(ssh.timeout, 300),
            },
            vault_file: vault.file.map(|file| r.path(&file)),
            vault_password_file: vault.password_file.map(|file| r.path(&file)),
            secrets: settings.secrets.unwrap_or_default(),
            stacks,
            inventory: inventory.dir,
            generate: inventory.generate,
            sources: inventory.sources,
            inventory_output: inventory.output,
            extra_vars: extra_vars.iter().map(|written| super::ansible::extra_vars(&r, written)).collect(),
            ansible_dir: r.path(ansible.dir.as_deref().unwrap_or(".")),
            requirements: ansible.requirements.unwrap_or_default().0.iter().map(|path| r.path(path)).collect(),
            accelerate: flag(ansible.accelerate, false),
            watch: ansible.watch.unwrap_or_default().0.iter().map(|path| r.path(path)).collect(),
            playbooks: playbooks(&r, settings.playbooks.unwrap_or_default()),
            dns,
            backup,
            health,
            rehearsal,
            rehearsal_home: None,
            hooks,
            lab: lab.clone(),
            name: name.clone(),
            layers,
        })
    }

    pub fn settings_files(&self) -> [PathBuf; 2] {
        settings_files(&self.lab, &self.name)
    }

    /// Whether any host may have a check.
    pub fn has_checks(&self) -> bool {
        !self.health.is_empty() || self.dns.as_ref().is_some_and(|dns| dns.verify)
    }

    /// Those that the `health` settings name hosts by.
    pub fn health_patterns(&self) -> BTreeSet<&String> {
        self.health.keys().chain(self.health.values().flatten().filter_map(|check| check.test.askers())).collect()
    }

    pub fn hosts_file(&self) -> PathBuf {
        self.inventory.join("hosts.yml")
    }

    /// The file of the inventory that baobab writes, from its hosts or from an output's text.
    pub fn written_file(&self) -> Option<PathBuf> {
        (self.generate || self.inventory_output.is_some())
            .then(|| super::ansible::written_file(&self.inventory, self.generate))
    }

    pub fn zones_dir(&self) -> PathBuf {
        self.lab.root.join("environments").join(&*self.name).join("dns")
    }

    pub fn stack(&self, name: &str) -> Result<&Stack> {
        self.stacks.iter().find(|stack| stack.name == name).ok_or_else(|| {
            let hint = names::suggestion(name, self.stacks.iter().map(|stack| &stack.name));
            problem(format!("{} has no stack {name}", self.name)).hint(hint).into()
        })
    }

    /// A step's name, with the stack's where there are several.
    pub fn step_name(&self, step: &str, stack: &Stack) -> String {
        if self.stacks.len() == 1 { step.into() } else { format!("{step} {}", stack.name) }
    }
}

fn settings_files(lab: &Lab, name: &str) -> [PathBuf; 2] {
    [lab.root.join("baobab.yml"), lab.root.join("environments").join(name).join("environment.yml")]
}

fn check_names(r: &mut Resolver<'_>, settings: &Settings) {
    const RULE: &str = "use letters, digits and _, and don't start with a digit";
    for name in settings.vars.iter().flat_map(Map::keys) {
        if !names::is_identifier(name) || name.starts_with("baobab_") {
            let wrong = problem(format!("{name:?} can't be a variable's name"));
            r.wrong(&["vars", name], wrong.hint(format!("{RULE} or baobab_")));
        }
    }
    let has_vault = settings.vault.as_ref().is_some_and(|vault| vault.file.is_some());
    for (name, source) in settings.secrets.iter().flatten() {
        let wrong = match source {
            _ if !names::is_identifier(name) => {
                problem(format!("{name:?} can't be an environment variable")).hint(RULE)
            }
            SecretSource::Vault(_) if !has_vault => {
                problem(format!("{name} comes from no vault")).hint("set vault.file")
            }
            SecretSource::Command(words) if words.is_empty() => {
                problem(format!("the command for {name} is empty")).hint("write it as [program, argument]")
            }
            _ => continue,
        };
        r.wrong(&["secrets", name], wrong);
    }
}

fn platform(r: &mut Resolver<'_>, written: settings::Platform) -> Platform {
    let mut ignore = globset::GlobSetBuilder::new();
    for pattern in written.ignore.unwrap_or_default().0 {
        match globset::Glob::new(&pattern) {
            Ok(glob) => drop(ignore.add(glob)),
            Err(error) => r.wrong(&["platform", "ignore"], problem(error.to_string())),
        }
    }
    Platform {
        kind: written.kind.unwrap_or_default(),
        endpoint: written.endpoint,
        ca_file: written.ca_file.map(|file| r.path(&file)),
        token_env: written.token_env.unwrap_or_else(|| "TF_VAR_proxmox_api_token".into()),
        timeout: seconds(written.timeout, 15),
        ignore: ignore.build().unwrap_or_default(),
    }
}

/// A playbook that the settings name must exist, and so must `site`. The other defaults may be absent.
fn playbooks(r: &Resolver<'_>, written: settings::Playbooks) -> BTreeMap<Stage, Vec<PathBuf>> {
    let resolve = |(stage, written): (Stage, Option<Texts>)| {
        let default = r.path(&format!("playbooks/{}.yml", stage.name()));
        let paths = match written {
            Some(written) => written.0.iter().map(|path| r.path(path)).collect(),
            None if stage == Stage::Site || default.exists() => vec![default],
            None => Vec::new(),
        };
        (stage, paths)
    };
    let settings::Playbooks { prepare, bootstrap, site, teardown } = written;
    [(Stage::Prepare, prepare), (Stage::Bootstrap, bootstrap), (Stage::Site, site), (Stage::Teardown, teardown)]
        .map(resolve)
        .into()
}

fn hooks(r: &mut Resolver<'_>, written: settings::Hooks) -> BTreeMap<Hook, Vec<Vec<String>>> {
    let resolve = |(hook, commands): (Hook, Option<Vec<Vec<Text>>>)| {
        let commands = commands.unwrap_or_default();
        if commands.iter().any(Vec::is_empty) {
            r.wrong(
                &["hooks", hook.name()],
                problem("a hook's command is empty").hint("write it as [program, argument]"),
            );
        }
        (hook, commands.iter().map(|words| words.iter().map(|word| r.fill(&word.0)).collect()).collect())
    };
    [
        (Hook::BeforeUp, written.before_up),
        (Hook::AfterApply, written.after_apply),
        (Hook::AfterUp, written.after_up),
        (Hook::OnFailure, written.on_failure),
        (Hook::BeforeDestroy, written.before_destroy),
        (Hook::AfterDestroy, written.after_destroy),
    ]
    .map(resolve)
    .into()
}

fn resolve_dns(r: &mut Resolver<'_>, written: settings::Dns) -> Option<Dns> {
    let zone = written.zone.ok_or_else(|| problem("dns needs a zone").hint("add zone: lab.example"));
    let zone = zone.and_then(|zone| dns::zone_name(&r.fill(&zone)));
    let zone = zone.map_err(|wrong| r.wrong(&["dns", "zone"], wrong)).ok()?;
    let ttl = written.ttl.unwrap_or(300);
    if let Err(wrong) = dns::check_ttl(ttl) {
        r.wrong(&["dns", "ttl"], wrong);
    }
    let mut network = |text: &String| match text.trim().parse::<IpNet>() {
        Ok(network) if network.prefix_len() >= 8 => Some(network.trunc()),
        _ => {
            let wrong = problem(format!("{text} is not a network of /8 or smaller")).hint("write it as 10.20.0.0/24");
            r.wrong(&["dns", "networks"], wrong);
            None
        }
    };
    let networks = written.networks.map(|networks| networks.0.iter().filter_map(&mut network).collect());
    let mut records = Vec::new();
    for (index, record) in written.records.unwrap_or_default().into_iter().enumerate() {
        match Record::parse(&zone, &record.name.0, &record.kind, &record.value.0, record.ttl.unwrap_or(ttl)) {
            Ok(record) => records.push(record),
            Err(wrong) => r.wrong(&["dns", "records", &index.to_string()], wrong),
        }
    }
    let group = names::group_name(written.servers.as_deref().unwrap_or("dns"));
    Some(Dns { zone, group, networks, verify: flag(written.verify, true), ttl, records })
}
