//! Nodes that are down, and the steps that only root on a live one can take.

use std::collections::BTreeSet;

#[derive(Debug, Clone, Default)]
pub struct Outage {
    pub down: BTreeSet<String>,
    pub up: BTreeSet<String>,
    /// Too few nodes are up for the cluster to take any change.
    pub lacks_quorum: bool,
}

impl Outage {
    /// The commands that free the id of a guest on a dead node. `kind` is `qemu` or `lxc`.
    pub fn freeing(&self, node: &str, kind: &str, id: &str) -> Vec<String> {
        let folder = if kind == "lxc" { "lxc" } else { "qemu-server" };
        let quorum = self.lacks_quorum.then(|| format!("pvecm expected {}", self.up.len()));
        quorum.into_iter().chain([format!("mv /etc/pve/nodes/{node}/{folder}/{id}.conf /root/")]).collect()
    }
}
