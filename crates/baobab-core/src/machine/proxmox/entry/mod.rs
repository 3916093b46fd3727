//! A guest as Proxmox has it → the entry of the shipped module that says the same.
//!
//! An entry names everything that an environment has a default for, so it means the same in each. What no key
//! names, the module leaves alone. Whether the provider agrees is for a plan to say.

mod container;
mod options;
#[cfg(test)]
mod tests;
mod text;
mod vm;

use hcl::Value as Hcl;
use ipnet::Ipv4Net;
use serde_json::Value;

use super::cluster::is_on;
use super::{CONTAINER, VM};
use options::{Keys, Options};

/// A guest, as the API tells of it.
#[derive(Debug, Clone, Default)]
pub struct Found {
    pub id: u32,
    pub node: String,
    pub is_container: bool,
    pub runs: bool,
    pub in_ha: bool,
    pub config: Value,
    /// The addresses that it says it has, each with its card's MAC.
    pub reported: Vec<(String, Ipv4Net)>,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub name: String,
    pub id: u32,
    node: String,
    is_container: bool,
    keys: Keys,
    /// What its owner should know.
    remarks: Vec<String>,
}

/// An entry in the making.
struct Draft<'a> {
    guest: &'a Found,
    keys: Keys,
    remarks: Vec<String>,
    obstacles: Vec<String>,
}

impl Found {
    pub fn name(&self) -> Option<&str> {
        self.config["name"].as_str().or(self.config["hostname"].as_str())
    }

    /// Whether it runs, and Proxmox expects an agent in it.
    pub fn should_have_agent(&self) -> bool {
        let agent = self.options("agent").unwrap_or_default();
        self.runs && (agent.bare == "1" || agent.flag("enabled") == Some(true))
    }

    fn options(&self, key: &str) -> Option<Options> {
        self.config.get(key).map(Options::read)
    }

    fn number(&self, key: &str) -> Option<u64> {
        self.options(key)?.bare.parse().ok()
    }

    /// Its settings such as `net0` and `net1`, in the order of their numbers.
    fn numbered(&self, kind: &str) -> Vec<(u32, Options)> {
        let settings = self.config.as_object().into_iter().flatten();
        let mut found: Vec<(u32, Options)> = settings
            .filter_map(|(key, value)| Some((key.strip_prefix(kind)?.parse().ok()?, Options::read(value))))
            .collect();
        found.sort_by_key(|(number, _)| *number);
        found
    }

    /// A host's name for it: its own as far as the module allows, and with its id where that is taken.
    pub fn host_name(&self, is_taken: impl Fn(&str) -> bool) -> String {
        let label = self.name().unwrap_or_default().split('.').next().unwrap_or_default().to_lowercase();
        let words = label.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let short: String = Vec::from_iter(words).join("-").chars().take(50).collect();
        let mut name = match short.trim_end_matches('-') {
            // Terraform would read a key that starts with a digit as a number.
            own if own.starts_with(|c: char| c.is_ascii_lowercase()) => own.to_string(),
            "" => format!("guest-{}", self.id),
            own => format!("guest-{own}"),
        };
        while is_taken(&name) {
            name = format!("{name}-{}", self.id);
        }
        name
    }
}

impl Entry {
    /// Its error is each setting that stands in the way, with what to do about it.
    pub fn of(guest: &Found, name: String) -> Result<Self, Vec<String>> {
        let mut draft = Draft { guest, keys: Keys::default(), remarks: Vec::new(), obstacles: Vec::new() };
        draft.identity();
        if guest.is_container {
            container::describe(&mut draft);
        } else {
            vm::describe(&mut draft);
        }
        draft.conduct();
        let Draft { keys, remarks, obstacles, .. } = draft;
        let (id, node, is_container) = (guest.id, guest.node.clone(), guest.is_container);
        if obstacles.is_empty() { Ok(Self { name, id, node, is_container, keys, remarks }) } else { Err(obstacles) }
    }

    /// Its resource, in a call of the module by this name.
    pub fn address(&self, module: &str) -> String {
        format!("module.{module}.{}.plain[\"{}\"]", if self.is_container { CONTAINER } else { VM }, self.name)
    }
}

impl Draft<'_> {
    fn identity(&mut self) {
        let guest = self.guest;
        self.keys.unless("type", if guest.is_container { "lxc" } else { "vm" }, "vm");
        self.keys.set("template", "none");
        self.keys.set("managed", false);
        self.keys.set("vm_id", guest.id);
        self.keys.set("node", guest.node.as_str());
        if is_on(&guest.config["template"]) {
            self.obstacles.push("template: it is a template, and no host".into());
        }
        if let Some(lock) = guest.options("lock") {
            self.obstacles.push(format!("lock: it is locked ({}); try again when that has ended", lock.bare));
        }
        if guest.in_ha {
            self.remarks.push("It is in HA. After a failover, change node, or the next plan moves it back.".into());
        }
    }

    fn conduct(&mut self) {
        let guest = self.guest;
        self.keys.unless("started", guest.runs, true);
        self.keys.unless("on_boot", is_on(&guest.config["onboot"]), true);
        if let Some(startup) = guest.options("startup") {
            let mut keys = Keys::default();
            keys.some("order", startup.number("order").or(startup.bare.parse().ok()));
            keys.some("up_delay", startup.number("up"));
            keys.some("down_delay", startup.number("down"));
            self.keys.filled("startup", keys);
        }
        self.keys.unless("protection", is_on(&guest.config["protection"]), false);
        let tags = guest.config["tags"].as_str().unwrap_or_default().split([';', ',', ' ']);
        self.keys.list("tags", tags.filter(|tag| !tag.is_empty()).map(Hcl::from).collect());
    }

    /// The settings of a kind that the provider numbers by their order, and so can't have with a gap.
    fn in_order(&mut self, kind: &str) -> Vec<Options> {
        let found = self.guest.numbered(kind);
        if let Some((free, (number, _))) = (0..).zip(&found).find(|(place, (number, _))| place != number) {
            self.obstacles.push(format!("{kind}{number}: there is no {kind}{free} before it; renumber it in Proxmox"));
        }
        found.into_iter().map(|(_, options)| options).collect()
    }

    /// `own` reads what a card of this kind of guest has besides, and gives its MAC. `ip` is the first card's
    /// address as Proxmox sets it.
    fn cards(&mut self, ip: Option<&str>, own: impl Fn(usize, &Options, &mut Keys) -> Option<String>) {
        let cards = self.in_order("net");
        if cards.is_empty() {
            self.obstacles.push("net0: it has no network card, and every entry has one".into());
        }
        let mut further = Vec::new();
        for (index, card) in cards.iter().enumerate() {
            let (mut keys, mut options) = (Keys::default(), Keys::default());
            let mac = own(index, card, &mut options);
            options.unless("firewall", card.flag("firewall") == Some(true), false);
            options.some("mtu", card.number("mtu"));
            options.some("rate", card.get("rate").and_then(|rate| rate.parse::<f64>().ok()));
            if card.get("bridge").is_none() {
                self.obstacles.push(format!("net{index}: it is on no bridge"));
            }
            keys.some("bridge", card.get("bridge"));
            // The first card would otherwise take the environment's VLAN.
            keys.some("vlan", card.number("tag").map(Hcl::from).or((index == 0).then_some(Hcl::Null)));
            keys.some("mac", mac.as_deref());
            if index == 0 {
                self.address(ip, mac.as_deref());
                self.keys.extend(keys);
                self.keys.filled("nic_options", options);
            } else {
                keys.extend(options);
                further.push(keys.into());
            }
        }
        self.keys.list("nics", further);
    }

    fn address(&mut self, set: Option<&str>, mac: Option<&str>) {
        let is_on_card = |(card, address): &&(String, Ipv4Net)| {
            mac.is_some_and(|mac| mac.eq_ignore_ascii_case(card)) && !address.addr().is_link_local()
        };
        let fixed = set.and_then(|set| set.parse::<Ipv4Net>().ok());
        let address = fixed.or_else(|| self.guest.reported.iter().find(is_on_card).map(|(_, address)| *address));
        let is_usable = |address: &Ipv4Net| ![address.network(), address.broadcast()].contains(&address.addr());
        let Some(address) = address.filter(is_usable) else {
            let unknown = "Proxmox knows no address of it. Add host and network to put it in the inventory and DNS.";
            return self.remarks.push(unknown.into());
        };
        if fixed.is_none() {
            self.remarks.push(format!("It has {} now. If that is from DHCP, reserve it.", address.addr()));
        }
        self.keys.set("host", u32::from(address.addr()) - u32::from(address.network()));
        self.keys.set("network", address.trunc().to_string());
    }
}
