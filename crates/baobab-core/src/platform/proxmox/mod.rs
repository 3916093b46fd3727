//! Proxmox VE: VMs and LXC containers, across a cluster.

mod api;
mod backups;
mod doctor;
mod found;
mod guest;
mod jobs;
mod renew;
mod restore;
mod survey;
mod tasks;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Driver, Snapshot};
use crate::config::{Environment, PlatformKind};
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::fleet::{Fleet, Host};
use crate::machine::Needs;
use crate::machine::backup_report::Job;
use crate::machine::proxmox::cluster::is_on;
use crate::machine::proxmox::entry::Found;
use crate::machine::proxmox::fit;
use crate::machine::proxmox::outage::Outage;
use crate::names;
use crate::plan::Guest;
use crate::process::Runner;
use api::{Api, escaped};

/// Where the provider itself looks for a token.
pub const TOKEN_VARIABLE: &str = "PROXMOX_VE_API_TOKEN";
/// The description by which baobab knows its own snapshots.
const OURS: &str = "Taken by baobab";

pub struct Proxmox<'a> {
    api: Api<'a>,
    backup_storage: Option<String>,
}

/// Whether VM ids of one could clash with the other's. On one network, two addresses may be nodes of one cluster.
pub fn share_cluster(envs: [&Environment; 2]) -> bool {
    let have_one_endpoint = || api::endpoint(envs[0]).is_some_and(|first| Some(first) == api::endpoint(envs[1]));
    envs.iter().all(|env| env.platform.kind == PlatformKind::Proxmox)
        && (envs[0].network == envs[1].network || have_one_endpoint())
}

fn path(guest: &Guest, rest: &str) -> String {
    format!("/nodes/{}/{}/{}{rest}", escaped(&guest.node), guest.kind, guest.id)
}

/// From an entry of the cluster's list.
fn guest_of(entry: &Value) -> Guest {
    let text = |key: &str| entry[key].as_str().unwrap_or_default().to_string();
    let (name, node, kind, power) = (text("name"), text("node"), text("type"), text("status"));
    Guest {
        id: entry["vmid"].to_string(),
        name,
        node,
        kind,
        power,
        template: is_on(&entry["template"]),
        networks: Vec::new(),
    }
}

impl<'a> Proxmox<'a> {
    pub fn new(env: &Environment, runner: &'a Runner<'a>, token: Option<String>) -> Result<Self> {
        Ok(Self { api: Api::new(env, runner, token)?, backup_storage: env.backup.storage.clone() })
    }

    /// The token's privileges on a path, with whether each reaches the paths below it too.
    async fn held(&self, path: &str) -> Result<BTreeMap<String, bool>> {
        let granted = self.api.get(&format!("/access/permissions?path={}", escaped(path))).await?;
        let held = granted.as_object().into_iter().flatten().filter_map(|(_, held)| held.as_object()).flatten();
        Ok(held.map(|(privilege, propagates)| (privilege.clone(), is_on(propagates))).collect())
    }
}

#[async_trait::async_trait(?Send)]
impl Driver for Proxmox<'_> {
    async fn guests(&self) -> Result<Vec<Guest>> {
        let listed = self.api.list("/cluster/resources?type=vm").await?;
        Ok(listed.iter().map(guest_of).collect())
    }

    async fn outage(&self) -> Result<Outage> {
        let mut outage = Outage::default();
        for node in self.api.list("/nodes").await? {
            let nodes = if node["status"] == "online" { &mut outage.up } else { &mut outage.down };
            nodes.extend(node["node"].as_str().map(String::from));
        }
        if !outage.down.is_empty() {
            // Without Sys.Audit, the nodes are counted.
            let status = self.api.list("/cluster/status").await.unwrap_or_default();
            let said = status.iter().find(|entry| entry["type"] == "cluster").map(|entry| !is_on(&entry["quorate"]));
            outage.is_quorum_guessed = said.is_none();
            outage.lacks_quorum = said.unwrap_or(outage.up.len() <= outage.down.len());
        }
        Ok(outage)
    }

    async fn jobs(&self) -> Result<Option<Vec<Job>>> {
        self.read_jobs().await.map(Some)
    }

    fn is_guest_of(&self, name: &str, host: &Host, guest: &Guest) -> bool {
        host.vm_id().map_or(guest.name == name && !guest.template, |id| guest.id == id)
    }

    fn is_near(&self, _: &Fleet, guest: &Guest) -> bool {
        !guest.template
    }

    /// Proxmox leaves out of its listing what a token may not audit.
    async fn hidden(&self, ids: &BTreeSet<String>) -> Result<Option<Problem>> {
        let mut hidden = Vec::new();
        for id in ids {
            if !self.held(format!("/vms/{id}").trim_end_matches('/')).await?.contains_key("VM.Audit") {
                hidden.push(id.clone());
            }
        }
        let lacking = problem(format!("it lacks VM.Audit on /vms/{}", names::list(&hidden)));
        Ok((!hidden.is_empty()).then(|| lacking.hint("grant that to both the token and its user")))
    }

    async fn start(&self, guest: &Guest) -> Result<()> {
        match self.api.task("POST", &path(guest, "/status/start"), &[]).await {
            Err(error) if error.mentions("already running") => Ok(()),
            started => started,
        }
    }

    async fn snapshots(&self, guest: &Guest) -> Result<Vec<Snapshot>> {
        let snapshot = |entry: Value| {
            let name = entry["name"].as_str().filter(|name| *name != "current")?.into();
            let taken = entry["snaptime"].as_i64().and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
            Some(Snapshot {
                name,
                taken,
                ours: entry["description"].as_str().is_some_and(|text| text.starts_with(OURS)),
            })
        };
        Ok(self.api.list(&path(guest, "/snapshot")).await?.into_iter().filter_map(snapshot).collect())
    }

    async fn snapshot(&self, guest: &Guest, name: &str) -> Result<()> {
        self.api.task("POST", &path(guest, "/snapshot"), &[("snapname", name), ("description", OURS)]).await
    }

    async fn delete_snapshot(&self, guest: &Guest, name: &str) -> Result<()> {
        self.api.task("DELETE", &path(guest, &format!("/snapshot/{}", escaped(name))), &[]).await
    }

    async fn rollback(&self, guest: &Guest, name: &str, starts: bool) -> Result<()> {
        let rollback = path(guest, &format!("/snapshot/{}/rollback", escaped(name)));
        self.api.task("POST", &rollback, if starts { &[("start", "1")] } else { &[] }).await
    }

    fn adoption(&self, guest: &Guest, sibling: Option<&str>) -> Vec<String> {
        let kind = if guest.kind == "lxc" {
            "proxmox_virtual_environment_container"
        } else {
            "proxmox_virtual_environment_vm"
        };
        let name = if guest.name.is_empty() { format!("vm{}", guest.id) } else { guest.name.clone() };
        let beside = sibling.filter(|address| address.contains(&format!("{kind}."))).and_then(|address| {
            let (before, key) = address.rsplit_once("[\"")?;
            Some(format!("{before}[{}]{}", Value::from(name.as_str()), key.split_once("\"]")?.1))
        });
        let to = beside.unwrap_or_else(|| format!("{kind}.{}", names::group_name(&name)));
        let declare = format!("# To write it by hand, declare it at this address, with vm_id = {}.", guest.id);
        vec![
            declare,
            "import {".into(),
            format!("  to = {to}"),
            format!("  id = \"{}/{}\"", guest.node, guest.id),
            "}".into(),
        ]
    }

    async fn find(&self, id: u32) -> Result<Found> {
        self.read_whole(id).await
    }

    fn provider_variables(&self) -> BTreeMap<&'static str, String> {
        self.api.provider_variables()
    }

    async fn check(&self, needs: &Needs) -> Vec<(Verdict, Problem)> {
        let mut findings = Vec::new();
        if let Err(error) = doctor::examine(self, needs, &mut findings).await {
            findings.extend(error.problems.into_iter().map(|problem| (Verdict::Failed, problem)));
        }
        findings.into_iter().map(|(verdict, problem)| (verdict, needs.without_sensitive(problem))).collect()
    }

    async fn judge(&self, needs: &Needs) -> Result<Vec<(Verdict, Problem)>> {
        let mut found = Vec::from_iter(self.outage().await?.judge_quorum());
        found.extend(fit::judge_changes(needs, &self.survey(needs).await?));
        let changing: Vec<_> = needs.jobs.iter().filter(|job| job.changes()).collect();
        found.extend(self.judge_jobs(&changing, needs).await?);
        Ok(found)
    }

    async fn judge_rollback(&self, host: &str, guest: &Guest, name: &str) -> Result<Vec<(Verdict, Problem)>> {
        Ok(self.survey_rollback(host, guest, name).await?.judge())
    }
}
