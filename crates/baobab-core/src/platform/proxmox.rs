//! Proxmox VE: VMs and LXC containers, across a cluster.

use std::collections::BTreeSet;

use serde_json::Value;

use super::proxmox_api::{Api, escaped};
use super::{Guest, Needs, Platform, Snapshot};
use crate::error::Result;
use crate::event::{Problem, Verdict};
use crate::fleet::{Fleet, Host};

/// The description by which baobab knows its own snapshots.
const OURS: &str = "Taken by baobab";

pub struct Proxmox<'a> {
    pub api: Api<'a>,
}

fn path(guest: &Guest, rest: &str) -> String {
    format!("/nodes/{}/{}/{}{rest}", escaped(&guest.node), guest.kind, guest.id)
}

impl Proxmox<'_> {
    /// Those of `wanted` that the token doesn't have on a path. A privilege is granted by being listed,
    /// and every entry of the answer bears on the path that was asked about.
    pub async fn lacking<'w>(&self, path: &str, wanted: &[&'w str]) -> Result<Vec<&'w str>> {
        let granted = self.api.get(&format!("/access/permissions?path={}", escaped(path))).await?;
        let has =
            |privilege: &str| granted.as_object().into_iter().flatten().any(|(_, held)| held.get(privilege).is_some());
        Ok(wanted.iter().copied().filter(|privilege| !has(privilege)).collect())
    }
}

#[async_trait::async_trait(?Send)]
impl Platform for Proxmox<'_> {
    async fn guests(&self, _: &Fleet) -> Result<Vec<Guest>> {
        let guest = |entry: Value| {
            let text = |key: &str| entry[key].as_str().unwrap_or_default().to_string();
            let (id, template) = (entry["vmid"].to_string(), entry["template"] == 1 || entry["template"] == true);
            Guest { id, name: text("name"), node: text("node"), kind: text("type"), power: text("status"), template }
        };
        Ok(self.api.list("/cluster/resources?type=vm").await?.into_iter().map(guest).collect())
    }

    /// Names need not be unique in a cluster, and a wrong guess could roll back a stranger.
    fn guest_of<'a>(&self, name: &str, host: &Host, guests: &'a [Guest]) -> Option<&'a Guest> {
        let id = host.vm_id();
        let mut found = guests
            .iter()
            .filter(|guest| id.as_ref().map_or(guest.name == name && !guest.template, |id| guest.id == *id));
        found.next().filter(|_| found.next().is_none())
    }

    async fn hidden(&self, ids: &BTreeSet<String>) -> Result<Vec<String>> {
        let mut hidden = Vec::new();
        for id in ids {
            if !self.lacking(format!("/vms/{id}").trim_end_matches('/'), &["VM.Audit"]).await?.is_empty() {
                hidden.push(id.clone());
            }
        }
        Ok(hidden)
    }

    async fn start(&self, guest: &Guest) -> Result<()> {
        match self.api.task("POST", &guest.node, &path(guest, "/status/start"), &[]).await {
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
        self.api
            .task("POST", &guest.node, &path(guest, "/snapshot"), &[("snapname", name), ("description", OURS)])
            .await
    }

    async fn delete_snapshot(&self, guest: &Guest, name: &str) -> Result<()> {
        self.api.task("DELETE", &guest.node, &path(guest, &format!("/snapshot/{}", escaped(name))), &[]).await
    }

    async fn rollback(&self, guest: &Guest, name: &str) -> Result<()> {
        self.api
            .task(
                "POST",
                &guest.node,
                &path(guest, &format!("/snapshot/{}/rollback", escaped(name))),
                &[("start", "1")],
            )
            .await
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
        let to = beside.unwrap_or_else(|| format!("{kind}.{}", crate::names::group_name(&name)));
        let declare = format!("# Declare it at this address too, with vm_id = {}.", guest.id);
        vec![
            declare,
            "import {".into(),
            format!("  to = {to}"),
            format!("  id = \"{}/{}\"", guest.node, guest.id),
            "}".into(),
        ]
    }

    async fn check(&self, needs: &Needs) -> Vec<(Verdict, Problem)> {
        let mut findings = Vec::new();
        if let Err(error) = self.examine(needs, &mut findings).await {
            findings.extend(error.problems.into_iter().map(|problem| (Verdict::Failed, problem)));
        }
        findings
    }
}
