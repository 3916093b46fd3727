//! A VM, a container or a sandbox host: what it is known by, and what a change does to it. Pure.

pub mod backup;
pub mod backup_report;
mod joins;
mod naming;
pub mod needs;
pub mod proxmox;

use std::net::IpAddr;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

pub use joins::{Join, Misjoin};
pub use naming::Roll;
pub use needs::{Login, Needs};

use crate::fleet::is_unknown;
use crate::{files, names};

/// Stands in for a sensitive value.
pub const HIDDEN: &str = "(sensitive)";

static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\[("(?:[^"\\]|\\.)*"|\d+)\]"#).expect("a valid pattern"));

#[derive(Debug, Clone, Default)]
pub struct Machine {
    pub address: String,
    /// What it may be known by, the surest first: its name attribute, then its keys from the innermost.
    pub names: Vec<String>,
    /// Its name attribute, even where it doesn't go by that.
    pub guest_name: Option<String>,
    pub vm_id: Option<String>,
    pub size: Option<String>,
    /// The Podman container that it is, if destroying it does nothing but remove that.
    pub container: Option<String>,
    /// Its host, or else its own name. A [`Roll`] fills in this and what follows.
    pub host: Option<String>,
    /// Its host is in an output.
    pub is_listed: bool,
    pub ip: Option<IpAddr>,
}

/// What a change does beyond what Terraform's plan says.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Effects {
    pub words: Vec<String>,
    /// It is off for a while, or for good.
    pub goes_down: bool,
    pub renews_keys: bool,
    /// What the guest loses, which needs consent.
    pub losses: Vec<String>,
    /// Why the apply would fail, and what to do instead.
    pub blockers: Vec<(String, &'static str)>,
    /// Why it costs more than one would think, and the way round that.
    pub advice: Vec<(String, &'static str)>,
    /// Words of errors that the first apply may well meet, and a second gets past.
    pub stumbles: Vec<&'static str>,
}

pub fn is_machine(kind: &str, name: &str) -> bool {
    proxmox::MACHINES.contains(&kind) || (kind == "terraform_data" && name == "vm")
}

/// What tells a resource from another that was made in its place, as far as anything does.
pub fn identity(kind: &str, values: &Value) -> String {
    files::digest_of(&(kind, &values["id"], proxmox::mac_address(values)))
}

/// Whether a replacement is sure to get another identity. A VM may well get the same id.
pub fn renews_identity(kind: &str, before: &Value, after: &Value) -> bool {
    let mac = proxmox::mac_address(before);
    kind == "terraform_data" || (mac.is_string() && is_unknown(proxmox::mac_address(after)))
}

/// Whether it is told which MAC to have. Then nothing tells it from a backup that was restored in its place.
pub fn has_fixed_mac(after: &Value) -> bool {
    let mac = proxmox::mac_address(after);
    !is_unknown(mac) && mac.as_str().is_some_and(|mac| !mac.is_empty())
}

/// The text keys in an address, from the innermost.
pub fn keys_in(address: &str) -> Vec<String> {
    let keys: Vec<String> = KEY.captures_iter(address).filter_map(|key| serde_json::from_str(&key[1]).ok()).collect();
    keys.into_iter().rev().collect()
}

/// The key of a guest that the shipped module holds with no template. It goes by that alone, since it keeps whatever
/// name it had in Proxmox, which may be another host's.
pub fn plain_key(address: &str) -> Option<String> {
    let block = block_of(address);
    let is_plain = [proxmox::VM, proxmox::CONTAINER].iter().any(|kind| block.ends_with(&format!(".{kind}.plain")));
    keys_in(address).into_iter().next().filter(|_| is_plain && address.ends_with("\"]"))
}

/// The address of the block that an instance comes from.
pub fn block_of(address: &str) -> String {
    KEY.replace_all(address, "").into_owned()
}

/// The keys and indices that tell an instance from the others of its block.
pub fn instance_of(address: &str) -> String {
    KEY.find_iter(address).map(|key| key.as_str()).collect()
}

impl Machine {
    pub fn new(address: &str, values: &Value) -> Self {
        const NAMES: [&str; 5] =
            ["/name", "/hostname", "/initialization/0/hostname", "/input/name", "/input/value/name"];
        let known = |pointer: &str| {
            values.pointer(pointer).filter(|value| !value.is_null() && !is_unknown(value) && *value != HIDDEN)
        };
        let attribute = NAMES.into_iter().find_map(|pointer| known(pointer)?.as_str()).map(String::from);
        let cores = known("/cpu/0/cores").and_then(Value::as_u64).map(|cores| names::count(cores as usize, "core"));
        let memory =
            known("/memory/0/dedicated").and_then(Value::as_f64).map(|mebibytes| format!("{} GiB", mebibytes / 1024.0));
        Self {
            address: address.into(),
            names: attribute
                .clone()
                .filter(|_| plain_key(address).is_none())
                .into_iter()
                .chain(keys_in(address))
                .collect(),
            guest_name: attribute,
            vm_id: known("/vm_id").map(Value::to_string),
            size: cores.zip(memory).map(|(cores, memory)| format!("{cores}, {memory}")),
            ..Self::default()
        }
    }

    /// On its platform.
    pub fn id(&self) -> Option<&String> {
        self.vm_id.as_ref().or(self.container.as_ref())
    }

    /// Whether a guest that has its id has another name, as when that id has gone to a stranger.
    pub fn is_called_otherwise(&self, name: &str) -> bool {
        self.guest_name.as_ref().is_some_and(|own| !own.eq_ignore_ascii_case(name))
    }

    pub fn own_name(&self) -> Option<&str> {
        self.names.first().map(String::as_str)
    }
}
