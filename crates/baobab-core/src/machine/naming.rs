//! Which machine is which host's.
//!
//! Machines from before a change are named by the hosts from before it, and planned ones by the planned hosts.
//! So a machine that goes keeps its own name, whatever takes its address.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::{Join, Machine, Misjoin, joins};
use crate::fleet::{Host, Reading};

/// The hosts at one moment.
#[derive(Debug, Clone, Default)]
pub struct Roll {
    /// (stack, an entry's key in its output) → the host.
    keys: BTreeMap<(String, String), String>,
    hosts: BTreeMap<String, Entry>,
    joins: Vec<Join>,
}

#[derive(Debug, Clone, Default)]
struct Entry {
    /// None for a host that no output lists.
    stack: Option<String>,
    vm_id: Option<String>,
    ip: Option<IpAddr>,
}

/// How well a machine matches a host. The least is the surest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Doubt {
    other_stack: bool,
    name_rank: usize,
    other_id: bool,
}

impl Roll {
    pub fn add_host(&mut self, name: &str, host: &Host) {
        self.hosts.insert(name.into(), Entry { stack: Some(host.stack.clone()), vm_id: host.vm_id(), ip: host.ip });
    }

    /// A host of which only the name is known.
    pub fn add_name(&mut self, name: &str) {
        self.hosts.entry(name.into()).or_default();
    }

    pub fn add_reading(&mut self, stack: &str, reading: &Reading) {
        reading.hosts.iter().for_each(|(name, host)| self.add_host(name, host));
        for (key, name) in &reading.keys {
            self.add_name(name);
            self.keys.insert((stack.into(), key.clone()), name.clone());
        }
    }

    pub fn set_joins(&mut self, joins: Vec<Join>) {
        self.joins = joins;
    }

    fn best_match(&self, stack: &str, machine: &Machine) -> Option<(Doubt, &str)> {
        let matches = machine.names.iter().enumerate().filter_map(|(name_rank, name)| {
            let by_key = || self.hosts.get_key_value(self.keys.get(&(stack.into(), name.clone()))?);
            // The first of several names is the machine's own, and the others are keys.
            let is_own_name = name_rank == 0 && machine.names.len() > 1;
            let by_name = || self.hosts.get_key_value(name);
            let (host, entry) = if is_own_name { by_name().or_else(by_key) } else { by_key().or_else(by_name) }?;
            let other_stack = entry.stack.as_ref().is_some_and(|own| own != stack);
            Some((Doubt { other_stack, name_rank, other_id: entry.vm_id != machine.vm_id }, host.as_str()))
        });
        matches.min()
    }

    /// Each machine's host by names alone. A host goes only to the machines that match it most surely.
    fn by_names(&self, machines: &[(&str, &Machine)]) -> Vec<Option<&str>> {
        let matches: Vec<_> = machines.iter().map(|(stack, machine)| self.best_match(stack, machine)).collect();
        let mut surest: BTreeMap<&str, Doubt> = BTreeMap::new();
        for (doubt, host) in matches.iter().flatten() {
            surest.entry(host).and_modify(|best| *best = (*doubt).min(*best)).or_insert(*doubt);
        }
        let if_surest = |(doubt, host)| (surest[host] == doubt).then_some(host);
        matches.into_iter().map(|found| found.and_then(if_surest)).collect()
    }

    /// Gives each machine, with its stack, its host. Any other goes by its own name, unless that is a host's.
    /// Returns the joins that were passed over for contradicting something.
    pub fn name(&self, machines: Vec<(&str, &mut Machine)>) -> Vec<Misjoin> {
        let seen: Vec<(&str, &Machine)> = machines.iter().map(|(stack, machine)| (*stack, &**machine)).collect();
        let mut hosts = self.by_names(&seen);
        let known = self.joins.iter().filter_map(|join| Some((join, self.hosts.get(&join.host)?.vm_id.as_deref())));
        let misjoins = joins::apply(known, &seen, &mut hosts);
        for ((_, machine), host) in machines.into_iter().zip(hosts) {
            let own = machine.names.first().filter(|name| !self.hosts.contains_key(*name));
            let entry = host.map(|host| &self.hosts[host]);
            machine.host = host.map(String::from).or(own.cloned());
            machine.is_listed = entry.is_some_and(|entry| entry.stack.is_some());
            machine.ip = entry.and_then(|entry| entry.ip);
        }
        misjoins
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    /// The host db is in the stack data, under the key first, with the VM id 7.
    fn hosts(machines: &[(&str, &str, Value)]) -> Vec<String> {
        let mut roll = Roll::default();
        let vm = json!({ "vm_id": 7 }).as_object().unwrap().clone();
        roll.add_host("db", &Host { stack: "data".into(), vm, ..Host::default() });
        roll.add_reading("data", &Reading { keys: [("first".into(), "db".into())].into(), ..Reading::default() });
        let mut named: Vec<_> = machines.iter().map(|(_, address, values)| Machine::new(address, values)).collect();
        roll.name(machines.iter().map(|(stack, ..)| *stack).zip(&mut named).collect());
        named.into_iter().map(|machine| machine.host.unwrap_or_else(|| "-".into())).collect()
    }

    #[test]
    fn a_host_goes_to_the_machine_that_is_most_surely_its_own() {
        let (db, nameless) = (json!({ "name": "db" }), json!({}));
        let backup = ("data", r#"module.m["db"].x.backup"#, json!({ "name": "db-backup" }));
        assert_eq!(hosts(&[("data", r#"module.m["db"].x.vm"#, db.clone()), backup]), ["db", "db-backup"]);
        assert_eq!(hosts(&[("apps", "x.vm", db.clone()), ("data", r#"x.vm["first"]"#, nameless.clone())]), ["-", "db"]);
        assert_eq!(hosts(&[("apps", r#"x.vm["first"]"#, nameless)]), ["first"]);
        let adopted = ("data", r#"module.vms.proxmox_virtual_environment_vm.plain["db-104"]"#, db.clone());
        assert_eq!(hosts(&[adopted]), ["db-104"]);
        let with_id = |id: u32| json!({ "name": "db", "vm_id": id });
        assert_eq!(hosts(&[("data", "x.a", with_id(8)), ("data", "x.b", with_id(7))]), ["-", "db"]);
        assert_eq!(hosts(&[("data", "x.a", db.clone()), ("data", "x.b", db)]), ["db", "db"]);
    }
}
