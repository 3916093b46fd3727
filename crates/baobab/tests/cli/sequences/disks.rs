//! The disks that hold something: whose each is, and which of them a command took.

use std::collections::{BTreeMap, BTreeSet};

use super::environment::{Environment, Origin};
use super::root::Machine;
use crate::harness::Lab;

const LOG: &str = "../home/destroyed";

#[derive(Debug, Clone)]
pub struct Loss {
    pub machine: Machine,
    pub owner: String,
}

#[derive(Default)]
pub struct Disks {
    /// The environment of every machine ever seen, by id.
    owners: BTreeMap<String, String>,
    /// The machines whose disks hold something, by id.
    in_use: BTreeMap<String, Machine>,
    /// Each tainted machine, with the environment whose state lists it.
    tainted: Vec<(String, Machine)>,
    /// Environments that baobab has seen protected, whatever their settings say now.
    protected: BTreeSet<String>,
}

fn file(machine: &Machine) -> String {
    format!("../home/disks/{}", machine.disk)
}

fn content(machine: &Machine) -> String {
    format!("the only copy of the work on {}\n", machine.id)
}

fn is_whole(lab: &Lab, machine: &Machine) -> bool {
    std::fs::read_to_string(lab.path(&file(machine))).is_ok_and(|found| found == content(machine))
}

impl Disks {
    /// Reads every state, and puts each finished machine to use.
    pub fn fill(&mut self, lab: &Lab, envs: &[Environment]) {
        self.tainted.clear();
        for env in envs {
            for machine in env.machines(lab) {
                if machine.tainted {
                    self.tainted.push((env.name.clone(), machine.clone()));
                }
                self.fill_one(lab, env, machine);
            }
        }
    }

    fn fill_one(&mut self, lab: &Lab, env: &Environment, machine: Machine) {
        if !self.owners.contains_key(&machine.id) && env.says_protected() {
            self.protected.insert(env.name.clone());
        }
        let owner = self.owners.entry(machine.id.clone()).or_insert(env.name.clone());
        let is_the_original = *owner == env.name || env.origin == Origin::Renamed(owner.clone());
        if !is_the_original {
            return;
        }
        if let Some(known) = self.in_use.get_mut(&machine.id) {
            *known = machine;
        } else if !machine.tainted {
            lab.write(&file(&machine), content(&machine));
            self.in_use.insert(machine.id.clone(), machine);
        }
    }

    /// What went since `fill`, by a command for the environment `actor`.
    pub fn take_losses(&mut self, lab: &Lab, envs: &[Environment], actor: &str) -> Vec<Loss> {
        self.remove_disks_of_tainted(lab, envs);
        let log = std::fs::read_to_string(lab.path(LOG)).unwrap_or_default();
        lab.write(LOG, "");

        let gone: Vec<Machine> = self.in_use.values().filter(|machine| !is_whole(lab, machine)).cloned().collect();
        let mut losses = Vec::new();
        for machine in gone {
            self.in_use.remove(&machine.id);
            losses.push(Loss { owner: self.owners[&machine.id].clone(), machine });
        }
        // Only the log shows a machine that one command both finished and destroyed.
        let short_lived = log.lines().map(Machine::from_log).filter(|machine| !self.owners.contains_key(&machine.id));
        losses.extend(short_lived.map(|machine| Loss { machine, owner: actor.into() }));
        losses
    }

    /// Terraform runs no destroy provisioner for a tainted machine, though a real one would lose its disk.
    fn remove_disks_of_tainted(&self, lab: &Lab, envs: &[Environment]) {
        for env in envs {
            let left: Vec<String> = env.machines(lab).into_iter().map(|machine| machine.id).collect();
            for (holder, machine) in &self.tainted {
                if *holder == env.name && !left.contains(&machine.id) && is_whole(lab, machine) {
                    lab.remove(&file(machine));
                }
            }
        }
    }

    /// For machines that their user no longer expects baobab to know of. A state that lists them brings them back.
    pub fn abandon(&mut self, env: &str, stack: &str) {
        self.in_use.retain(|id, machine| self.owners[id] != env || machine.stack != stack);
    }

    pub fn hand_over(&mut self, old: &str, new: &str) {
        self.owners.values_mut().filter(|owner| *owner == old).for_each(|owner| *owner = new.into());
        if self.protected.remove(old) {
            self.protected.insert(new.into());
        }
    }

    pub fn is_protected(&self, env: &Environment) -> bool {
        env.says_protected() || self.protected.contains(&env.name)
    }

    pub fn unprotect(&mut self, env: &str) {
        self.protected.remove(env);
    }
}
