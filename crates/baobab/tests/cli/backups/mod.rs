//! Whatever baobab destroys can be brought back.

mod proxmox;
mod renewals;
mod restores;
pub mod sandbox;

use serde_json::{Value, json};

use crate::harness::{Lab, Run};
use crate::proxmox::cluster::{Cluster, MAIN_TF, SETTINGS};

pub const DB: &str = r#"db = { host = 31, data_disks = { scsi1 = { size = 9, mount = "/srv" } } }"#;
pub const PI: &str = r#"pi = { host = 41, type = "lxc", data_disks = { mp0 = { size = 9, mount = "/srv" } } }"#;

/// Staging with these hosts, made, and with backups to this storage.
pub fn cluster(hosts: &[&str], storage: &str) -> Cluster {
    let lab = Cluster::quick();
    lab.order(json!(["add_file", "local:vztmpl/baobab-debian-13.tar.zst"]));
    lab.write(SETTINGS, lab.read(SETTINGS).replace("dns:\n  zone: staging.lab.example\n", ""));
    lab.edit("baobab.yml", "dns:\n  verify: false\n", "")
        .append(SETTINGS, &format!("backup: {{ storage: {storage} }}\n"));
    lab.set_hosts(MAIN_TF, &hosts.join("\n    "));
    lab.make("staging");
    lab
}

pub fn read(lab: &Cluster, id: u32, slot: &str) -> Value {
    lab.order(json!(["read", id, slot]))
}

/// The ids of a host's backups, the oldest first.
fn ids(lab: &Lab, env: &str, host: &str) -> Vec<String> {
    let rows = lab.json(&format!("backup list {env}")).ok().rows();
    rows.iter().filter(|row| row["host"] == host).map(|row| row["id"].as_str().unwrap().into()).collect()
}

#[track_caller]
pub fn is_settled(lab: &Lab, env: &str) -> Run {
    lab.baobab(&format!("plan {env} --detailed-exitcode")).ok()
}
