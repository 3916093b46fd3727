//! An environment's backups by host, and the plans that take or delete some. They need no state.

use std::collections::{BTreeMap, BTreeSet};

use super::evidence;
use super::snapshots::Targets;
use crate::desired::{Asking, Desired};
use crate::error::{Result, fail_on, problem};
use crate::machine::backup::{Backup, Holder, Mark, Shelf};
use crate::names;
use crate::plan::backups::{DeleteBackups, TakeBackups};
use crate::plan::{Guest, Plan, Purpose, Step};
use crate::platform::Platform;
use crate::request::Scope;
use crate::session::Session;
use crate::stacks::Stacks;
use crate::store::owners::{self, Claim};

/// What an environment's hosts are known by in backups.
pub struct Holders<'a> {
    session: &'a Session<'a>,
    claims: Vec<Claim>,
}

impl<'a> Holders<'a> {
    pub fn of(session: &'a Session<'a>) -> Result<Self> {
        let mut claims = owners::read(&session.env.lab)?;
        claims.retain(|claim| claim.owner.env == *session.env.name);
        Ok(Self { session, claims })
    }

    fn lineages(&self) -> BTreeSet<String> {
        let lineages = self.claims.iter().flat_map(|claim| claim.former.iter().chain([&claim.lineage]));
        lineages.filter(|lineage| !lineage.is_empty()).cloned().collect()
    }

    pub fn host(&self, host: &str, guest: Option<String>, guest_name: Option<String>) -> Holder {
        Holder {
            env: self.session.env.name.to_string(),
            host: host.into(),
            lineages: self.lineages(),
            guest,
            guest_name,
        }
    }

    pub fn mark(&self, host: &str, stack: Option<&str>, is_before_loss: bool) -> Mark {
        let claim = self.claims.iter().find(|claim| Some(&*claim.owner.stack) == stack).or(self.claims.first());
        Mark {
            env: self.session.env.name.to_string(),
            host: host.into(),
            lineage: claim.map(|claim| claim.lineage.clone()).unwrap_or_default(),
            before: is_before_loss.then(|| self.session.reporter.summary.borrow().command.clone()),
            run: self.session.run_id(),
        }
    }
}

/// The backups that can be seen, and the hosts that they may be of.
pub struct Holdings {
    pub shelf: Shelf,
    /// The environment's guests, and the hosts that are gone and that baobab has backed up. Each with its guest.
    pub hosts: BTreeMap<String, (Holder, Option<Guest>)>,
}

impl Holdings {
    /// Of the named hosts, or of all.
    pub async fn read(session: &Session<'_>, platform: &Platform<'_>, named: &[String]) -> Result<Self> {
        let (env, holders, guests) = (&session.env, Holders::of(session)?, platform.guests().await?);
        let fleet = match env.generate {
            true => session.written_for(env).map(|written| written.fleet.clone()).unwrap_or_default(),
            false => Desired::as_written(session, Asking::default()).await?.machines(env),
        };
        let mut hosts = BTreeMap::new();
        for (name, host) in fleet.iter().filter(|(_, host)| host.is_own_guest()) {
            let guest =
                if let [only] = platform.guests_of(name, host, &guests)[..] { Some(only.clone()) } else { None };
            let id = guest.as_ref().map(|guest| guest.id.clone()).or(host.vm_id()).or(host.fact("container"));
            if id.is_some() {
                let guest_name = guest.as_ref().map(|guest| guest.name.clone()).filter(|name| !name.is_empty());
                hosts.insert(name.to_string(), (holders.host(name, id, guest_name), guest));
            }
        }
        let ids = hosts.values().filter_map(|(holder, _)| holder.guest.clone()).collect();
        let shelf = platform.backups().shelf(&ids).await?;
        for gone in shelf.hosts_of(&holders.lineages()) {
            hosts.entry(gone.clone()).or_insert_with(|| (holders.host(gone, None, None), None));
        }
        let unknown = named.iter().filter(|host| !hosts.contains_key(*host)).map(|host| {
            let unknown = problem(format!("{} has no host {host}, and no backup of one can be seen", env.name));
            unknown.with(shelf.gaps.iter().map(|gap| &gap.message)).hint(names::suggestion(host, hosts.keys()))
        });
        fail_on(unknown.collect())?;
        hosts.retain(|host, _| named.is_empty() || named.contains(host));
        Ok(Self { shelf, hosts })
    }
}

pub async fn create(stacks: &Stacks<'_>, named: &[String]) -> Result<Plan> {
    let (session, env) = (stacks.session, &stacks.session.env);
    let storage = env.backup.storage.clone().ok_or_else(|| {
        let hint = format!("add `backup: {{ storage: NAME }}` to environments/{}/environment.yml", env.name);
        problem(format!("{} has no storage for backups", env.name)).hint(hint)
    })?;
    let (targets, holders) = (Targets::find(session, named).await?, Holders::of(session)?);
    let mut evidence = targets.evidence(stacks)?;
    let (strangers, mut guests) = (targets.strangers().await, BTreeMap::new());
    for (host, guest) in &targets.guests {
        // It would later be offered as the host's.
        if strangers.contains(host) && !guest.name.is_empty() {
            let stranger =
                problem(format!("the guest {} has the id of {host}, but is called {}", guest.id, guest.name));
            evidence.obstacles.push(stranger.hint(format!("`baobab plan {}` shows what became of {host}", env.name)));
        }
        if session.journal().is_torn(host) {
            let torn =
                problem(format!("a restore or rebuild of {host} was cut, so a backup would hold only half of it"));
            evidence
                .obstacles
                .push(torn.hint("finish that with the same command, or name the other hosts with --host"));
        }
        let mark = holders.mark(host, evidence.inventory.hosts.get(host).map(String::as_str), false);
        guests.insert(host.clone(), (guest.clone(), mark));
        // What keeps this from being read makes the backup fail too, for that host alone.
        let left_out = targets.platform.backups().left_out(guest).await.unwrap_or_default();
        if !left_out.is_empty() {
            session.reporter.warn(problem(format!("backups of {host} leave out {}", names::list(left_out))));
        }
    }
    Ok(Plan::new(Purpose::Backups, evidence, vec![Step::BackUp(TakeBackups { storage, guests })]))
}

/// Of the backups with these ids, or else of all that baobab took of the hosts. Gives those too, with their hosts.
pub async fn delete(stacks: &Stacks<'_>, ids: &[String], named: &[String]) -> Result<(Plan, Vec<(String, Backup)>)> {
    let (session, env) = (stacks.session, &stacks.session.env.name);
    let platform = session.platform().await?;
    let Holdings { shelf, hosts } = Holdings::read(session, &platform, named).await?;
    let (mut going, mut only_copies) = (Vec::new(), BTreeMap::new());
    for (host, (holder, guest)) in &hosts {
        for (backup, _) in shelf.candidates(holder) {
            let Some(mark) = backup.mark().filter(|_| ids.is_empty() || ids.contains(&backup.id)) else { continue };
            let why = match (guest, mark.before) {
                (None, _) => Some("its machine is gone".into()),
                (_, verb) => verb.map(|verb| format!("it was taken before a loss, by {verb}")),
            };
            only_copies.extend(why.map(|why| (host.clone(), why)));
            going.push((host.clone(), backup.clone()));
        }
    }
    let list = format!("`baobab backup list {env}` shows those that there are");
    let stays = |id: &String| match shelf.get(id).map(Backup::mark) {
        None => problem(format!("there is no backup {id}")).with(shelf.gaps.iter().map(|gap| &gap.message)).hint(&list),
        Some(None) => {
            problem(format!("baobab did not take {id}, and deletes only its own")).hint("delete it in Proxmox")
        }
        Some(Some(Mark { env, host, .. })) => {
            problem(format!("{id} is of {host} in {env}, not of these hosts")).hint(&list)
        }
    };
    fail_on(ids.iter().filter(|id| going.iter().all(|(_, backup)| backup.id != **id)).map(stays).collect())?;
    if going.is_empty() {
        let none = problem("no backup that baobab took of these hosts can be seen");
        return Err(none.with(shelf.gaps.iter().map(|gap| &gap.message)).hint(list).into());
    }
    let step = DeleteBackups { backups: going.iter().map(|(_, backup)| backup.clone()).collect(), only_copies };
    let plan = Plan::new(Purpose::Backups, evidence::of(stacks, &Scope::default())?, vec![Step::DeleteBackups(step)]);
    Ok((plan, going))
}
