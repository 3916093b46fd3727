//! What a machine is doing now, which Terraform's state can't say.

mod proxmox;
mod proxmox_api;
mod proxmox_checks;
mod sandbox;

use std::collections::BTreeSet;

use crate::config::{Environment, PlatformKind};
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::fleet::{Fleet, Host};
use crate::session::Session;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Guest {
    /// A VM id, or a container's name.
    pub id: String,
    pub name: String,
    pub node: String,
    /// `qemu`, `lxc` or `container`.
    pub kind: String,
    /// `running`, `stopped`, or another word of the platform's.
    pub power: String,
    pub template: bool,
}

impl Guest {
    pub fn runs(&self) -> bool {
        self.power == "running"
    }
}

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub name: String,
    pub taken: Option<jiff::Timestamp>,
    /// baobab took it.
    pub ours: bool,
}

#[async_trait::async_trait(?Send)]
pub trait Platform {
    /// The guests that could be this fleet's, strays among them.
    async fn guests(&self, fleet: &Fleet) -> Result<Vec<Guest>>;

    fn guest_of<'a>(&self, name: &str, host: &Host, guests: &'a [Guest]) -> Option<&'a Guest>;

    /// Those of these ids that would be missing from [`Self::guests`] even if they existed.
    async fn hidden(&self, ids: &BTreeSet<String>) -> Result<Vec<String>>;

    async fn start(&self, guest: &Guest) -> Result<()>;

    async fn snapshots(&self, guest: &Guest) -> Result<Vec<Snapshot>>;

    async fn snapshot(&self, guest: &Guest, name: &str) -> Result<()>;

    async fn delete_snapshot(&self, guest: &Guest, name: &str) -> Result<()>;

    /// Leaves the guest running.
    async fn rollback(&self, guest: &Guest, name: &str) -> Result<()>;

    /// How to bring a stray under Terraform, or be rid of it. `sibling` is the address of a managed machine.
    fn adoption(&self, guest: &Guest, sibling: Option<&str>) -> Vec<String>;

    /// For `doctor`: whether what the plan needs is there.
    async fn check(&self, needs: &Needs) -> Vec<(Verdict, Problem)>;
}

/// What the planned machines ask of the platform.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    pub nodes: BTreeSet<String>,
    /// (node, storage, GiB that new disks take).
    pub storage: Vec<(String, String, f64)>,
    pub bridges: BTreeSet<String>,
    pub templates: BTreeSet<String>,
    /// (id, name) of machines that are to be made.
    pub new_ids: Vec<(String, String)>,
}

/// Whether VM ids of one could clash with the other's. On one network, two addresses may be nodes of one cluster.
pub fn share_cluster(envs: [&Environment; 2]) -> bool {
    let [first, second] = envs.map(proxmox_api::endpoint);
    envs.iter().all(|env| env.platform.kind == PlatformKind::Proxmox)
        && (envs[0].network == envs[1].network || (first.is_some() && first == second))
}

pub async fn require<'a>(session: &'a Session<'a>) -> Result<Box<dyn Platform + 'a>> {
    match session.env.platform.kind {
        PlatformKind::Sandbox => Ok(Box::new(sandbox::Sandbox::new(session)?)),
        PlatformKind::Proxmox => Ok(Box::new(proxmox::Proxmox { api: proxmox_api::Api::new(session).await? })),
        PlatformKind::None => Err(problem(format!("{} has no platform to ask", session.env.name))
            .hint("set platform.kind to proxmox or sandbox")
            .into()),
    }
}
