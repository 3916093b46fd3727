//! Reads a guest whole, for `adopt`.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::Value;

use super::{Proxmox, guest_of, path};
use crate::error::{Result, problem};
use crate::machine::proxmox::cluster::text;
use crate::machine::proxmox::entry::Found;

impl Proxmox<'_> {
    pub(super) async fn read_whole(&self, id: u32) -> Result<Found> {
        let listed = self.api.list("/cluster/resources?type=vm").await?;
        let Some(entry) = listed.iter().find(|entry| entry["vmid"] == id) else {
            let missing = match id >= 100 && self.api.id_is_taken(&id.to_string()).await? {
                true => problem(format!("the token can't see the guest {id}"))
                    .hint(format!("grant it VM.Audit on /vms/{id}")),
                false => problem(format!("there is no guest {id}")).hint("`baobab drift` lists those to adopt"),
            };
            return Err(missing.into());
        };
        let guest = guest_of(entry);
        // The list lags behind, by seconds.
        let status = self.api.get(&path(&guest, "/status/current")).await?;
        let mut found = Found {
            id,
            node: guest.node.clone(),
            is_container: guest.kind == "lxc",
            runs: status["status"] == "running",
            in_ha: entry["hastate"].is_string(),
            config: self.api.get(&path(&guest, "/config")).await?,
            reported: Vec::new(),
        };
        if found.should_have_agent() || (found.is_container && found.runs) {
            let rest = if found.is_container { "/interfaces" } else { "/agent/network-get-interfaces" };
            match self.api.get(&path(&guest, rest)).await {
                Ok(answer) => found.reported = addresses(answer.get("result").unwrap_or(&answer)),
                // This is how Proxmox says that no agent answers.
                Err(error) if error.mentions("answered 500") => {}
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }
}

/// From an agent's or a container's list of interfaces.
fn addresses(interfaces: &Value) -> Vec<(String, Ipv4Net)> {
    let mut found = Vec::new();
    for interface in interfaces.as_array().into_iter().flatten() {
        let Some(mac) = interface["hardware-address"].as_str().or(interface["hwaddr"].as_str()) else { continue };
        let listed = interface["ip-addresses"].as_array().into_iter().flatten().filter_map(|address| {
            let prefix = text(&address["prefix"]).parse().ok()?;
            Ipv4Net::new(address["ip-address"].as_str()?.parse::<Ipv4Addr>().ok()?, prefix).ok()
        });
        let all = listed.chain(interface["inet"].as_str().and_then(|address| address.parse().ok()));
        found.extend(all.filter(|address| !address.addr().is_loopback()).map(|address| (mac.to_string(), address)));
    }
    found
}
