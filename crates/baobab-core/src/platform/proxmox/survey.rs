//! Asks the cluster about all that a plan's machines bear on.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::api::escaped;
use super::{Driver, Proxmox, guest_of, path};
use crate::error::Result;
use crate::machine::needs::{Need, Needs};
use crate::machine::proxmox::cluster::{Cluster, Config, Job, Live, Mapping, Node, Store, is_on, text};
use crate::machine::proxmox::privileges;
use crate::machine::proxmox::rollback::Rollback;
use crate::machine::proxmox::shape::{DEVICES, Device};
use crate::plan::Guest;

const GIB: f64 = (1u64 << 30) as f64;

fn words(value: &Value) -> impl Iterator<Item = String> {
    let list = if value.is_null() { String::new() } else { text(value) };
    list.split([',', ';', ' ']).filter(|word| !word.is_empty()).map(String::from).collect::<Vec<_>>().into_iter()
}

fn template_of(need: &Need) -> Option<&String> {
    need.made()?.source.as_ref()?.id.as_ref()
}

impl Proxmox<'_> {
    pub(super) async fn survey(&self, needs: &Needs) -> Result<Cluster> {
        let (machines, mut cluster) = (&needs.machines, Cluster::default());
        let listed = self.api.list("/nodes").await?;
        let online = listed.iter().filter(|node| node["status"] == "online");
        cluster.nodes = online.map(|node| (text(&node["node"]), Node::default())).collect();
        self.add_guests(machines, &mut cluster).await?;
        if machines.iter().any(|need| need.devices().next().is_some()) {
            cluster.mappings = self.mappings().await?;
        }
        if machines.iter().filter_map(Need::made).any(|made| made.is_privileged) {
            let version = self.api.get("/version").await?;
            let major = text(&version["version"]).split('.').next().and_then(|major| major.parse::<u32>().ok());
            cluster.is_before_9 = major.is_some_and(|major| major < 9);
        }

        let planned = machines.iter().flat_map(|need| &need.after).flat_map(|after| &after.node);
        let used: BTreeSet<String> = planned.chain(cluster.guests.values().map(|guest| &guest.node)).cloned().collect();
        for (name, node) in cluster.nodes.iter_mut().filter(|(name, _)| used.contains(*name)) {
            let made = machines.iter().filter_map(Need::made).filter(|made| made.node.as_ref() == Some(name));
            *node = self.node(name, made.flat_map(|made| &made.files).collect()).await?;
        }

        let paths: BTreeSet<String> = machines.iter().flat_map(|need| privileges::paths(need, &cluster)).collect();
        let files = machines.iter().filter_map(Need::made).flat_map(|made| &made.files);
        let storages = files.filter_map(|file| Some(format!("/storage/{}", file.split_once(':')?.0)));
        for path in paths.into_iter().chain(storages).chain(["/".into()]).collect::<BTreeSet<_>>() {
            let mut held = self.held(&path).await?;
            held.retain(|_, propagates| *propagates || path != "/vms");
            cluster.held.insert(path, held.into_keys().collect());
        }

        if machines.iter().any(|need| need.destroyed().is_some() || need.migrates()) {
            let jobs = self.api.list("/cluster/replication").await?;
            cluster.replicated = jobs.iter().map(|job| text(&job["guest"])).collect();
            if cluster.holds("/", "Sys.Audit") {
                let job = |job: &Value| Job {
                    name: text(&job["id"]),
                    ids: words(&job["vmid"]).collect(),
                    pool: words(&job["pool"]).next(),
                };
                cluster.jobs = Some(self.api.list("/cluster/backup").await?.iter().map(job).collect());
            }
        }
        Ok(cluster)
    }

    async fn add_guests(&self, machines: &[Need], cluster: &mut Cluster) -> Result<()> {
        let listed = self.api.list("/cluster/resources?type=vm").await?;
        let listed: BTreeMap<String, &Value> = listed.iter().map(|entry| (text(&entry["vmid"]), entry)).collect();
        let shapes = machines.iter().flat_map(|need| [need.made(), need.changing()]).flatten();
        let mut ids: BTreeSet<&String> =
            shapes.flat_map(|shape| &shape.id).chain(machines.iter().filter_map(template_of)).collect();
        // Only a guest's own configuration tells its MACs and devices.
        if machines.iter().any(Need::has_claims) {
            ids.extend(listed.keys());
        }
        let moving = machines.iter().filter(|need| need.migrates() || !need.moved_disks().is_empty());
        let moving: BTreeSet<&String> = moving.filter_map(|need| need.changing()?.id.as_ref()).collect();
        for id in ids {
            let Some(entry) = listed.get(id) else {
                if self.api.id_is_taken(id).await? {
                    cluster.unseen.insert(id.clone());
                }
                continue;
            };
            let guest = guest_of(entry);
            let (mut config, mut snapshots) = (None, Vec::new());
            // The list lags behind a guest's own configuration, by seconds.
            if cluster.nodes.contains_key(&guest.node) {
                config = Some(self.config(&guest, "").await?);
                if moving.contains(id) {
                    snapshots = self.snapshots(&guest).await?.into_iter().map(|snapshot| snapshot.name).collect();
                }
            }
            let name = config.as_ref().and_then(|config| config.name.clone());
            let live = Live {
                name: name.or(entry["name"].as_str().map(String::from)).unwrap_or_else(|| "a guest".into()),
                runs: guest.power != "stopped",
                node: guest.node,
                pool: words(&entry["pool"]).next(),
                in_ha: entry["hastate"].is_string(),
                config,
                snapshots,
            };
            cluster.guests.insert(id.clone(), live);
        }
        Ok(())
    }

    async fn mappings(&self) -> Result<BTreeMap<Device, Mapping>> {
        let mut mappings = BTreeMap::new();
        for (kind, _) in DEVICES {
            for entry in self.api.list(&format!("/cluster/mapping/{kind}")).await? {
                let places = entry["map"].as_array().into_iter().flatten().flat_map(words);
                let mapping = Mapping {
                    nodes: places.filter_map(|word| word.strip_prefix("node=").map(String::from)).collect(),
                    is_mediated: is_on(&entry["mdev"]),
                    migrates_live: is_on(&entry["live-migration-capable"]),
                };
                mappings.insert(Device { kind, name: text(&entry["id"]) }, mapping);
            }
        }
        Ok(mappings)
    }

    /// `within` is empty, or leads to one of its snapshots.
    async fn config(&self, guest: &Guest, within: &str) -> Result<Config> {
        Ok(Config::read(&self.api.get(&path(guest, &format!("{within}/config"))).await?))
    }

    pub(super) async fn node(&self, name: &str, files: BTreeSet<&String>) -> Result<Node> {
        let (base, mut node) = (format!("/nodes/{}", escaped(name)), Node::default());
        for entry in self.api.list(&format!("{base}/storage")).await?.iter().filter(|entry| is_on(&entry["active"])) {
            let store = Store {
                kind: text(&entry["type"]),
                content: words(&entry["content"]).collect(),
                shared: is_on(&entry["shared"]),
                free_gib: entry["avail"].as_f64().unwrap_or_default() / GIB,
            };
            node.stores.insert(text(&entry["storage"]), store);
        }
        let bridges = self.api.list(&format!("{base}/network?type=any_bridge")).await?;
        node.bridges = bridges.iter().map(|bridge| (text(&bridge["iface"]), bridge["type"] == "vnet")).collect();
        let storages: BTreeSet<&str> = files.iter().filter_map(|file| Some(file.split_once(':')?.0)).collect();
        for storage in storages.into_iter().filter(|storage| node.stores.contains_key(*storage)) {
            let content = self.api.list(&format!("{base}/storage/{}/content", escaped(storage))).await?;
            node.files.extend(content.iter().map(|file| text(&file["volid"])).filter(|file| files.contains(file)));
        }
        Ok(node)
    }

    pub(super) async fn survey_rollback<'r>(
        &self,
        host: &'r str,
        guest: &Guest,
        name: &'r str,
    ) -> Result<Rollback<'r>> {
        let snapshots = self.snapshots(guest).await?;
        let taken = snapshots.iter().find(|snapshot| snapshot.name == name).and_then(|snapshot| snapshot.taken);
        let storages = self.api.list("/storage").await?;
        let is_linear =
            |entry: &&Value| text(&entry["type"]).starts_with("zfs") || is_on(&entry["snapshot-as-volume-chain"]);
        Ok(Rollback {
            host,
            name,
            now: self.config(guest, "").await?,
            then: self.config(guest, &format!("/snapshot/{}", escaped(name))).await?,
            newer: snapshots.into_iter().filter(|other| other.taken > taken).map(|other| other.name).collect(),
            linear: storages.iter().filter(is_linear).map(|entry| text(&entry["storage"])).collect(),
        })
    }
}
