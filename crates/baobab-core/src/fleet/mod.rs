//! The hosts that Terraform's outputs describe. Pure.

mod addresses;
mod output;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::{Map, Value};

pub use addresses::address;
#[cfg(test)]
pub use output::read_output;
pub use output::{outline, read_outputs};
pub use values::{Output, Outputs, has_unknown, is_unknown, unknown};

use crate::error::problem;
use crate::event::Problem;
use crate::names::HostName;

/// The host variables that hold what baobab knows of a host.
pub const HOST_KEYS: [&str; 5] = ["baobab_ip", "baobab_ipv6", "baobab_aliases", "baobab_stack", "baobab_vm"];

pub type Fleet = BTreeMap<HostName, Host>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Host {
    pub stack: String,
    /// None while it is unknown until apply.
    pub ip: Option<IpAddr>,
    pub ipv6: Option<IpAddr>,
    pub groups: BTreeSet<String>,
    /// In order, and each once.
    pub aliases: Vec<String>,
    pub managed: bool,
    pub vars: Map<String, Value>,
    /// The entry's other keys.
    pub vm: Map<String, Value>,
}

impl Host {
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.ip.into_iter().chain(self.ipv6)
    }

    pub fn vm_id(&self) -> Option<String> {
        ["vm_id", "vmid"].iter().find_map(|key| self.fact(key))
    }

    /// Whether it is a guest of its environment's, and not only listed there to give it a name.
    pub fn is_own_guest(&self) -> bool {
        self.managed || self.fact("type").is_some_and(|kind| kind == "vm" || kind == "lxc")
    }

    /// Whether it is written as not started.
    pub fn stays_off(&self) -> bool {
        self.vm.get("started").is_some_and(|started| *started == false)
    }

    pub fn node(&self) -> Option<String> {
        ["node", "node_name"].iter().find_map(|key| self.fact(key))
    }

    /// One of the entry's other keys, as text.
    pub fn fact(&self, key: &str) -> Option<String> {
        match self.vm.get(key)? {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }
}

/// What a stack's outputs gave.
#[derive(Debug, Default)]
pub struct Reading {
    pub hosts: Vec<(HostName, Host)>,
    /// Each entry's key in the output → the host's name.
    pub keys: BTreeMap<String, String>,
    /// Hosts of which something is unknown until apply.
    pub unsure: BTreeSet<String>,
    /// Not even the hosts' names are all known.
    pub partial: bool,
    pub problems: Vec<Problem>,
    pub notes: Vec<Problem>,
}

/// The hosts of all stacks as one fleet.
#[derive(Debug, Default)]
pub struct StackHosts {
    pub fleet: Fleet,
    /// Hosts of which something is unknown until apply.
    pub unsure: BTreeSet<String>,
    /// There may be more hosts than these.
    pub partial: bool,
    pub problems: Vec<Problem>,
}

/// Joins the stacks' hosts, reporting names that come twice. DNS ignores case, so this does too.
pub fn join(hosts: Vec<(HostName, Host)>, place: &dyn Fn(&Host) -> String) -> (Fleet, Vec<Problem>) {
    let mut seen: BTreeMap<String, String> = BTreeMap::new();
    let (mut fleet, mut problems) = (Fleet::new(), Vec::new());
    for (name, host) in hosts {
        let here = format!("{name}  {}", place(&host));
        match seen.insert(name.to_lowercase(), here.clone()) {
            Some(first) => {
                problems.push(
                    problem(format!("two hosts have the name {name}")).with([first, here]).hint("rename one of them"),
                );
            }
            None => drop(fleet.insert(name, host)),
        }
    }
    (fleet, problems)
}
