//! The host to restore as Terraform's files have it, and plans that change nothing else.

use std::collections::BTreeSet;

use crate::config::PlatformKind;
use crate::error::{Result, problem};
use crate::event::Action;
use crate::fleet::Host;
use crate::machine::needs::Need;
use crate::machine::proxmox::jobs::JOB;
use crate::machine::proxmox::shape::Shape;
use crate::machine::{self, Machine};
use crate::names::{self, HostName};
use crate::plan::{Purpose, Resource};
use crate::stacks::{Stacks, facts, hosts, planning};
use crate::terraform::{Mode, volumes};

pub struct Target {
    pub host: String,
    pub stack: String,
    pub address: String,
    /// As the state has it, and as its entry does.
    pub old: Option<Machine>,
    pub new: Machine,
    pub is_tainted: bool,
    /// On Proxmox.
    pub need: Option<Need>,
    /// In the sandbox, of its entry's data disks.
    pub slots: BTreeSet<String>,
    /// As the output will list it.
    listed: Option<(HostName, Host)>,
    /// Its machine, and the resources beside that which are its own.
    addresses: Vec<String>,
    /// Something else has changes pending, or can't be asked about.
    pub is_narrow: bool,
}

impl Target {
    /// By plans that ask nothing of the world, where the guest may be gone or its node down.
    pub async fn find(stacks: &mut Stacks<'_>, host: &str) -> Result<Self> {
        let (env, name) = (&stacks.session.env, host.to_string());
        hosts::name_machines(stacks, [&name])?;
        let things = facts::things(stacks);
        let has_it =
            |stack: &str| things.iter().any(|thing| thing.stack == stack && thing.host.as_ref() == Some(&name));
        let mut candidates: Vec<&str> = env.stacks.iter().map(|stack| &*stack.name).collect();
        candidates.sort_by_key(|stack| !has_it(stack));
        let mut waiting = Vec::new();
        for stack in candidates {
            plan_alone(stacks, stack, Mode { offline: true, ..Mode::default() }, &name).await?;
            waiting.extend(stacks.run(stack).waits_for().map(|why| format!("the stack {stack} {why}")));
            if let Some(target) = Self::in_plan(stacks, stack, host)? {
                return Ok(target);
            }
        }
        let known: Vec<&String> = things.iter().flat_map(|thing| &thing.host).collect();
        let may_be_mistyped = !known.is_empty() && !known.contains(&&name);
        let missing = problem(format!("{} has no entry for {host}", env.name)).with(waiting);
        let missing = missing.with(may_be_mistyped.then(|| names::suggestion(host, known)));
        Err(missing.hint(format!("put the entry of {host} back into the map of hosts, and run this again")).into())
    }

    fn in_plan(stacks: &Stacks<'_>, stack: &str, host: &str) -> Result<Option<Self>> {
        let (run, env) = (stacks.run(stack), &stacks.session.env);
        let Some(changes) = run.changes() else { return Ok(None) };
        let is_its = |resource: &&Resource| {
            resource.new_host() == Some(host) && resource.deposed.is_none() && resource.action != Action::Forget
        };
        let resource = match changes.resources.iter().filter(is_its).collect::<Vec<_>>()[..] {
            [] => return Ok(None),
            [only] => only,
            ref several => {
                let several =
                    problem(format!("several machines are called {host}")).with(several.iter().map(|one| &one.address));
                return Err(several.hint("give each a name of its own").refusal());
            }
        };
        let changes_hands = |other: &Resource| {
            (other.old_host() == Some(host) && other.deposed.is_none())
                != (other.address == resource.address && other.old.is_some())
        };
        if resource.moved_from.is_some() || resource.imports || changes.resources.iter().any(changes_hands) {
            let pending = problem(format!("the machine of {host} is about to be renamed, moved or imported"));
            return Err(pending.hint(format!("run `baobab up {}` first, or undo that edit", env.name)).refusal());
        }
        let need = changes.needs.machines.iter().find(|need| need.address == resource.address).cloned();
        let new = resource.new.clone().expect("it has a host");
        let is_known =
            if env.platform.kind == PlatformKind::Sandbox { new.container.is_some() } else { need.is_some() };
        if !is_known {
            let foreign = problem(format!("baobab can't restore a machine such as {}", resource.address));
            return Err(foreign.hint("it restores bpg/proxmox's VMs and containers, and the sandbox's hosts").into());
        }
        let is_beside = |other: &&Resource| other.machine().is_none() && is_keyed_for(&other.address, host);
        let mut addresses = volumes::fences(&resource.address);
        addresses.extend(changes.resources.iter().filter(is_beside).chain([resource]).map(|own| own.address.clone()));
        let mut target = Self {
            host: host.into(),
            stack: stack.into(),
            address: resource.address.clone(),
            old: resource.old.clone(),
            is_tainted: resource.tainted,
            listed: run.read(&changes.outputs).and_then(|reading| {
                reading.hosts.into_iter().find(|(name, _)| **name == *host && !reading.unsure.contains(host))
            }),
            slots: volumes::slots(&changes.resources, &resource.address),
            is_narrow: false,
            new,
            need,
            addresses,
        };
        target.is_narrow = target.others_change(stacks);
        Ok(Some(target))
    }

    /// What is merely made, and is no machine, may well be something that it needs. A backup job has to take it in.
    fn others_change(&self, stacks: &Stacks<'_>) -> bool {
        let mut changed = stacks.changes().flat_map(|(_, changes)| changes.changed());
        changed.any(|other| {
            let is_job = other.action == Action::Update && other.address.contains(JOB);
            let is_its = self.addresses.contains(&other.address)
                || (other.machine().is_none() && other.action == Action::Create);
            !(is_its || is_job)
        })
    }

    /// The whole stack where nothing else changes, since only that brings the outputs up to date.
    pub async fn plan(&mut self, stacks: &mut Stacks<'_>, anew: bool) -> Result<()> {
        let replace = Vec::from_iter(anew.then(|| self.address.clone()));
        if !self.is_narrow {
            plan_alone(stacks, &self.stack, Mode { replace: replace.clone(), ..Mode::default() }, &self.host).await?;
            self.is_narrow = self.others_change(stacks);
        }
        if self.is_narrow {
            let mode = Mode { replace, targets: self.addresses.clone(), ..Mode::default() };
            plan_alone(stacks, &self.stack, mode, &self.host).await?;
        }
        Ok(())
    }

    pub fn drop_plan(&mut self, stacks: &mut Stacks<'_>) {
        stacks.run_mut(&self.stack).reopen(false, Mode::default());
        self.is_narrow = true;
    }

    /// Where the outputs are not up to date, the inventory gets this host beside those that it has.
    pub fn list(&self, stacks: &mut Stacks<'_>) -> Result<()> {
        if self.is_narrow {
            stacks.run_mut(&self.stack).lists_besides = self.listed.clone();
            stacks.session.record(|journal| journal.outdated_outputs.insert(self.stack.clone()))?;
        }
        Ok(())
    }

    pub fn change<'s>(&self, stacks: &'s Stacks<'_>) -> Option<&'s Resource> {
        stacks.run(&self.stack).changes()?.changed().find(|resource| resource.address == self.address)
    }

    pub fn purpose(&self) -> Purpose {
        Purpose::Restore([(self.stack.clone(), self.address.clone())].into())
    }

    /// The one that its guest has, or else will have.
    pub fn id(&self) -> Option<String> {
        self.old.iter().chain([&self.new]).find_map(Machine::id).cloned()
    }

    pub fn guest_name(&self) -> Option<String> {
        self.old.iter().chain([&self.new]).find_map(|machine| machine.guest_name.clone())
    }

    pub fn shape(&self) -> Option<&Shape> {
        self.need.as_ref()?.after.as_ref()
    }
}

/// As `["db"]` or `["db/scsi1"]` is.
fn is_keyed_for(address: &str, host: &str) -> bool {
    machine::keys_in(address).iter().any(|key| key.split('/').next() == Some(host))
}

async fn plan_alone(stacks: &mut Stacks<'_>, stack: &str, mode: Mode, host: &String) -> Result<()> {
    for run in &mut stacks.runs {
        let is_it = run.name() == stack;
        run.reopen(is_it, if is_it { mode.clone() } else { Mode::default() });
    }
    planning::plan(stacks).await?;
    hosts::name_machines(stacks, [host])
}
