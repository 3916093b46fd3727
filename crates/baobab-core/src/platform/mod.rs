//! What a machine is doing now, which Terraform's state can't say, and its snapshots and backups.

mod backups;
mod outage;
mod proxmox;
mod renewals;
mod sandbox;

use std::collections::{BTreeMap, BTreeSet};

pub use backups::{Backups, Progress};
pub use proxmox::share_cluster;
pub use renewals::Renewals;

use crate::config::{Environment, PlatformKind};
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::fleet::{Fleet, Host};
use crate::machine::Needs;
use crate::machine::backup_report::Job;
use crate::machine::proxmox::entry::Found;
use crate::machine::proxmox::outage::Outage;
use crate::plan::{DeleteSnapshot, Guest, Permit, Rollback, TakeSnapshot};
use crate::process::Runner;

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub name: String,
    pub taken: Option<jiff::Timestamp>,
    /// baobab took it.
    pub ours: bool,
}

/// Snapshots of `up --snapshot`, the only ones that are ever pruned.
pub const AUTOMATIC: &str = "baobab-auto-";

/// What each platform does in its own way. Only [`Platform`] can reach it, which wants a permit where data can go.
#[async_trait::async_trait(?Send)]
trait Driver: backups::Keeper + renewals::Renewer {
    async fn guests(&self) -> Result<Vec<Guest>>;

    async fn outage(&self) -> Result<Outage> {
        Ok(Outage::default())
    }

    async fn jobs(&self) -> Result<Option<Vec<Job>>> {
        Ok(None)
    }

    fn is_guest_of(&self, name: &str, host: &Host, guest: &Guest) -> bool;

    fn is_near(&self, fleet: &Fleet, guest: &Guest) -> bool;

    async fn hidden(&self, ids: &BTreeSet<String>) -> Result<Option<Problem>>;

    async fn start(&self, guest: &Guest) -> Result<()>;

    async fn snapshots(&self, guest: &Guest) -> Result<Vec<Snapshot>>;

    async fn snapshot(&self, guest: &Guest, name: &str) -> Result<()>;

    async fn delete_snapshot(&self, guest: &Guest, name: &str) -> Result<()>;

    async fn rollback(&self, guest: &Guest, name: &str, starts: bool) -> Result<()>;

    fn adoption(&self, guest: &Guest, sibling: Option<&str>) -> Vec<String>;

    async fn check(&self, needs: &Needs) -> Vec<(Verdict, Problem)>;

    async fn find(&self, id: u32) -> Result<Found> {
        Err(problem(format!("there is no guest {id} on this platform")).into())
    }

    fn provider_variables(&self) -> BTreeMap<&'static str, String> {
        BTreeMap::new()
    }

    async fn judge(&self, _: &Needs) -> Result<Vec<(Verdict, Problem)>> {
        Ok(Vec::new())
    }

    async fn judge_rollback(&self, _host: &str, _: &Guest, _name: &str) -> Result<Vec<(Verdict, Problem)>> {
        Ok(Vec::new())
    }
}

/// The driver, and the guest that the settings join to each host.
pub struct Platform<'a>(Box<dyn Driver + 'a>, BTreeMap<String, String>);

/// The variables that may hold the API's token, the first counting most.
pub fn token_variables(env: &Environment) -> Vec<&str> {
    match env.platform.kind {
        PlatformKind::Proxmox => vec![&env.platform.token_env, proxmox::TOKEN_VARIABLE],
        _ => Vec::new(),
    }
}

impl<'a> Platform<'a> {
    pub fn open(env: &Environment, runner: &'a Runner<'a>, token: Option<String>) -> Result<Self> {
        let joined = env.stacks.iter().flat_map(|stack| &stack.hosts).flat_map(|shape| shape.guests.clone()).collect();
        match env.platform.kind {
            PlatformKind::Sandbox => Ok(Self(Box::new(sandbox::Sandbox::new(&env.lab, runner)?), joined)),
            PlatformKind::Proxmox => Ok(Self(Box::new(proxmox::Proxmox::new(env, runner, token)?), joined)),
            PlatformKind::None => Err(problem(format!("{} has no platform to ask", env.name))
                .hint("set platform.kind to proxmox or sandbox")
                .into()),
        }
    }

    pub async fn guests(&self) -> Result<Vec<Guest>> {
        self.0.guests().await
    }

    /// The nodes that are down.
    pub async fn outage(&self) -> Result<Outage> {
        self.0.outage().await
    }

    /// None on a platform that has no backup jobs.
    pub async fn jobs(&self) -> Result<Option<Vec<Job>>> {
        self.0.jobs().await
    }

    pub fn backups(&self) -> Backups<'_> {
        Backups(&*self.0)
    }

    pub fn renewals(&self) -> Renewals<'_> {
        Renewals(&*self.0)
    }

    /// Those of `guests` that may be this host's. Names need not be unique, so there can be several.
    pub fn guests_of<'g>(&self, name: &str, host: &Host, guests: &'g [Guest]) -> Vec<&'g Guest> {
        let names = || self.1.get(name).map(String::as_str).into_iter().chain([name]);
        guests.iter().filter(|guest| names().any(|name| self.0.is_guest_of(name, host, guest))).collect()
    }

    /// Whether a guest that is none of the fleet's would be a stray beside it.
    pub fn is_near(&self, fleet: &Fleet, guest: &Guest) -> bool {
        self.0.is_near(fleet, guest)
    }

    /// Why some of these ids would be missing from [`Self::guests`] even if they existed.
    pub async fn hidden(&self, ids: &BTreeSet<String>) -> Result<Option<Problem>> {
        self.0.hidden(ids).await
    }

    pub async fn start(&self, guest: &Guest) -> Result<()> {
        self.0.start(guest).await
    }

    pub async fn snapshots(&self, guest: &Guest) -> Result<Vec<Snapshot>> {
        self.0.snapshots(guest).await
    }

    pub async fn snapshot(&self, permit: &Permit<'_, TakeSnapshot>, host: &str) -> Result<()> {
        self.0.snapshot(&permit.guests[host], &permit.name).await
    }

    /// Deletes a host's automatic snapshots, but for the newest.
    pub async fn prune(&self, permit: &Permit<'_, TakeSnapshot>, host: &str, kept: usize) -> Result<()> {
        let guest = &permit.guests[host];
        let ours = self.snapshots(guest).await?.into_iter().filter(|snapshot| snapshot.ours);
        let names: BTreeSet<String> = ours.map(|snapshot| snapshot.name).collect();
        for old in names.iter().filter(|name| name.starts_with(AUTOMATIC)).rev().skip(kept) {
            self.0.delete_snapshot(guest, old).await?;
        }
        Ok(())
    }

    pub async fn delete_snapshot(&self, permit: &Permit<'_, DeleteSnapshot>, host: &str) -> Result<()> {
        self.0.delete_snapshot(&permit.guests[host], &permit.name).await
    }

    /// Leaves the guest running, unless its entry keeps it off.
    pub async fn rollback(&self, permit: &Permit<'_, Rollback>, host: &str) -> Result<()> {
        self.0.rollback(&permit.guests[host], &permit.name, !permit.stay_off.contains(host)).await
    }

    /// How to bring a stray under Terraform, or be rid of it. `sibling` is the address of a managed machine.
    pub fn adoption(&self, guest: &Guest, sibling: Option<&str>) -> Vec<String> {
        self.0.adoption(guest, sibling)
    }

    /// All that an entry for this guest has to say.
    pub async fn find(&self, id: u32) -> Result<Found> {
        self.0.find(id).await
    }

    /// The environment in which Terraform's provider reaches it as baobab does. It holds the token.
    pub fn provider_variables(&self) -> BTreeMap<&'static str, String> {
        self.0.provider_variables()
    }

    /// Whether it can take these changes. A finding that has failed stands in their way.
    pub async fn judge(&self, needs: &Needs) -> Result<Vec<(Verdict, Problem)>> {
        self.0.judge(needs).await
    }

    pub async fn judge_rollback(&self, host: &str, guest: &Guest, name: &str) -> Result<Vec<(Verdict, Problem)>> {
        self.0.judge_rollback(host, guest, name).await
    }

    /// For `doctor`: whether what the plan needs is there.
    pub async fn check(&self, needs: &Needs) -> Vec<(Verdict, Problem)> {
        self.0.check(needs).await
    }
}
