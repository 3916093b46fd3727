//! What stands between a plan's losses and the data: the backups that there are, and those that come first.

use std::collections::BTreeSet;

use super::backups::Holders;
use crate::config::{Environment, PlatformKind};
use crate::error::{Result, problem};
use crate::event::{Action, Problem};
use crate::machine::backup::Shelf;
use crate::names;
use crate::plan::backups::{Cover, Covers, Policy, Source, Stake};
use crate::plan::consent::Given;
use crate::plan::{Guest, Plan, Purpose};
use crate::platform::Platform;
use crate::session::Session;
use crate::stacks::Stacks;

/// As the settings have it.
pub fn policy(env: &Environment) -> Policy {
    match &env.backup.storage {
        Some(storage) if env.backup.before_loss => Policy::To(storage.clone()),
        Some(_) => Policy::Off("backup.before_loss is off"),
        None => Policy::default(),
    }
}

/// Every plan with a loss passes through here, or else a guard refuses it.
pub async fn add(session: &Session<'_>, given: &Given, plan: Plan) -> Result<Plan> {
    let (stakes, plan) = (plan.stakes(), with_unfinished(session, given, plan));
    if stakes.is_empty() {
        return Ok(plan);
    }
    let asked = async {
        let (platform, holders) = (session.platform().await?, Holders::of(session)?);
        let guests = platform.guests().await?;
        let ids = stakes.values().filter_map(|stake| stake.id.clone()).collect();
        let shelf = platform.backups().shelf(&ids).await;
        let asking = Asking { session, platform: &platform, holders, guests, shelf };
        let mut covers = Covers::new();
        for (name, stake) in &stakes {
            covers.insert(name.clone(), asking.cover(stake).await?);
        }
        Result::Ok(covers)
    };
    let covers = match asked.await {
        Ok(covers) => covers,
        Err(error) => {
            let why = error.unless_interrupted()?.problems.remove(0);
            let unknown =
                Cover { newest: Err(why.message.clone()), source: Source::Unknown(why), left_out: Vec::new() };
            stakes.into_keys().map(|name| (name, unknown.clone())).collect()
        }
    };
    let policy = if given.skips_backup() { Policy::Off("--skip-backup is given") } else { policy(&session.env) };
    Ok(plan.covered(policy, covers))
}

struct Asking<'a> {
    session: &'a Session<'a>,
    platform: &'a Platform<'a>,
    holders: Holders<'a>,
    guests: Vec<Guest>,
    shelf: Result<Shelf>,
}

impl Asking<'_> {
    async fn cover(&self, stake: &Stake) -> Result<Cover> {
        let (backups, mut left_out) = (self.platform.backups(), Vec::new());
        let source = self.source(stake).await?;
        let mut id = stake.id.clone();
        if let Source::Guest(guest, _) = &source {
            (left_out, id) = (backups.left_out(guest).await?, Some(guest.id.clone()));
        }
        let holder = self.holders.host(&stake.host, id, stake.guest_name.clone());
        let newest = async {
            let shelf = self.shelf.as_ref().map_err(Clone::clone)?;
            match (backups.newest(shelf, &holder, |_| true).await?, shelf.gaps.first()) {
                (None, Some(gap)) => Err(gap.clone().into()),
                (newest, _) => Result::Ok(newest.cloned()),
            }
        };
        Ok(Cover { source, newest: newest.await.map_err(|error| error.to_string()), left_out })
    }

    async fn source(&self, stake: &Stake) -> Result<Source> {
        let (written, host) = (self.session.written()?, &stake.host);
        let found: Vec<&Guest> = match (&stake.id, written.fleet.get(host.as_str())) {
            (Some(id), _) => self.guests.iter().filter(|guest| guest.id == *id).collect(),
            (None, Some(listed)) => self.platform.guests_of(host, listed, &self.guests),
            (None, None) => self.guests.iter().filter(|guest| Some(&guest.name) == stake.guest_name.as_ref()).collect(),
        };
        let is_sandbox = self.session.env.platform.kind == PlatformKind::Sandbox;
        let guest = match (&found[..], &stake.id) {
            ([guest], _) => Some((*guest).clone()),
            // Podman hides nothing, as Proxmox may from a token.
            ([], Some(id)) if is_sandbox => self.platform.backups().remains(id).await?,
            ([], _) => return Ok(Source::Unknown(problem(format!("the platform shows no guest for {host}")))),
            _ => return Ok(Source::Unknown(problem(format!("several guests may be that of {host}")))),
        };
        let mark = self.holders.mark(host, stake.stack.as_deref(), true);
        Ok(guest.map_or_else(|| Source::Nothing("it has vanished".into()), |guest| Source::Guest(guest, mark)))
    }
}

/// `up` would take a half-written host for whole, or make it anew and empty. So it waits, unless the host is named.
fn with_unfinished(session: &Session<'_>, given: &Given, plan: Plan) -> Plan {
    let (journal, env, stakes) = (session.journal(), &session.env.name, plan.stakes());
    let restores = journal.restores.keys();
    let restores =
        restores.map(|host| (host, "restore", journal.is_torn(host).then(|| format!("baobab restore {env} {host}"))));
    let renewals = journal.renewals.keys();
    let renewals = renewals.map(|host| (host, "rebuild", Some(format!("baobab rebuild {env} {host} --keep-data"))));
    let (mut given_up, mut obstacles) = (Vec::new(), Vec::new());
    for (host, what, finishing) in restores.chain(renewals) {
        match (plan.purpose(), finishing) {
            (Purpose::Restore(_), _) => {}
            (Purpose::Up, Some(command)) if !given.has_named(host) => obstacles.push(
                problem(format!("the {what} of {host} was cut, and is not finished"))
                    .hint(format!("`{command}` finishes it; `baobab up {env} --allow-destroy {host}` gives it up")),
            ),
            (Purpose::Up | Purpose::Destroy, _) => given_up.push(host.clone()),
            _ => given_up.extend(stakes.contains_key(host).then(|| host.clone())),
        }
    }
    plan.despite(given_up, obstacles)
}

/// For machines that a plan makes empty, though a backup has their data. Where none can be seen, nothing is said.
pub async fn restorable(stacks: &Stacks<'_>, absent: &BTreeSet<String>) -> Result<Vec<Problem>> {
    let (session, mut made) = (stacks.session, Vec::new());
    for resource in stacks.changes().flat_map(|(_, changes)| &changes.resources) {
        let Some((host, new)) = resource.new_host().zip(resource.new.as_ref()) else { continue };
        let is_absent = resource.vanished || new.container.as_ref().is_some_and(|name| absent.contains(name));
        if is_absent || (resource.action == Action::Create && session.env.backup.storage.is_some()) {
            made.push((host, new.id().cloned()));
        }
    }
    if made.is_empty() {
        return Ok(Vec::new());
    }
    let asked = async {
        let (platform, holders, mut found) = (session.platform().await?, Holders::of(session)?, Vec::new());
        let shelf = platform.backups().shelf(&BTreeSet::new()).await?;
        for (host, id) in made {
            let newest = platform.backups().newest(&shelf, &holders.host(host, id, None), |_| true).await?;
            found.extend(newest.map(|backup| {
                problem(format!("{host} is made empty, and has a backup that is {} old", names::age(backup.taken)))
                    .hint(format!("to have its data back, run `baobab restore {} {host}` instead", session.env.name))
            }));
        }
        Result::Ok(found)
    };
    asked.await.or_else(|error| error.unless_interrupted().map(|_| Vec::new()))
}
