//! The plans that take or delete snapshots, or roll back. They need no state, whose server may be what is broken.

use std::collections::{BTreeMap, BTreeSet};

use super::evidence;
use super::fit::Fit;
use crate::config::PlatformKind;
use crate::desired::{Asking, Desired};
use crate::error::{Result, fail_on, problem};
use crate::event::Problem;
use crate::execute::NO_GUARD;
use crate::fleet::{Fleet, Host};
use crate::machine::proxmox::outage::Stranded;
use crate::names;
use crate::plan::{DeleteSnapshot, Evidence, Guest, Plan, Purpose, Rollback, Step, TakeSnapshot};
use crate::platform::{self, AUTOMATIC, Platform};
use crate::request::Scope;
use crate::session::Session;
use crate::stacks::{Stacks, hosts};

/// Some hosts' guests.
pub struct Targets<'a> {
    session: &'a Session<'a>,
    pub platform: Platform<'a>,
    pub guests: BTreeMap<String, Guest>,
    fleet: Fleet,
    /// Those that are left out of `guests`, since their node is down.
    stranded: Stranded,
}

impl<'a> Targets<'a> {
    /// The named hosts, or all of the environment's own guests.
    pub async fn find(session: &'a Session<'a>, named: &[String]) -> Result<Self> {
        let env = &session.env;
        let mut fleet = match env.generate {
            true => session.written()?.fleet.clone(),
            false => Desired::as_written(session, Asking::default()).await?.machines(env),
        };
        let unknown = named.iter().filter(|host| !fleet.contains_key(host.as_str()));
        let hint = |host: &str| names::suggestion(host, fleet.keys().map(|name| &**name));
        fail_on(unknown.map(|host| problem(format!("{} has no host {host}", env.name)).hint(hint(host))).collect())?;
        let joins = hosts::joins(env);
        let crossed = joins.iter().filter(|join| join.guest != join.host && fleet.contains_key(join.guest.as_str()));
        let crossed = crossed.map(|join| problem(format!("{} is joined to the guest of {}", join.host, join.guest)));
        fail_on(crossed.map(|crossed| crossed.hint("correct hosts.guests")).collect())?;
        fleet.retain(
            |name, host| if named.is_empty() { host.is_own_guest() } else { named.contains(&name.to_string()) },
        );
        let targets = Self::among(session, fleet, |_| env.generate || !named.is_empty()).await?;
        if targets.stranded.has_hosts() {
            let outage = targets.stranded.problem(&env.name);
            if !named.is_empty() || targets.guests.is_empty() {
                return Err(outage.into());
            }
            // The others have their turn, and the command still fails.
            session.reporter.conclude(Err(outage.at("this was for the other hosts alone").into()));
        }
        if targets.guests.is_empty() {
            let none = problem(format!("{} has no machines", env.name));
            return Err(none.hint(format!("`baobab up {}` makes them", env.name)).into());
        }
        Ok(targets)
    }

    /// A user's own inventory may well have hosts that are no guests; `is_guest` says which must be.
    async fn among(session: &'a Session<'a>, fleet: Fleet, is_guest: impl Fn(&str) -> bool) -> Result<Self> {
        let platform = session.platform().await?;
        let (all, mut guests) = (platform.guests().await?, BTreeMap::new());
        let (mut missing, mut passed_over, mut problems) = (Vec::new(), Vec::new(), Vec::new());
        let stranded = platform.stranded(&fleet, &all, platform.outage().await?);
        for (name, host) in fleet.iter().filter(|(name, _)| !stranded.has(name)) {
            match platform.guests_of(name, host, &all)[..] {
                [guest] => drop(guests.insert(name.to_string(), guest.clone())),
                [] if is_guest(name) => missing.push(name),
                [] => passed_over.push(name),
                // A wrong guess could roll back a stranger.
                ref several => problems.push(
                    problem(format!("several guests are called {name}, so baobab can't tell which is meant"))
                        .with(several.iter().map(|guest| format!("{} on {}", guest.id, guest.node)))
                        .hint("rename the others, or give the host's entry in the output its vm_id"),
                ),
            }
        }
        if !missing.is_empty() {
            let hint = "check that the token can see them, or name the other hosts with --host";
            problems.push(problem(format!("the platform has no machine for {}", names::list(missing))).hint(hint));
        }
        fail_on(problems)?;
        if !passed_over.is_empty() {
            let hosts = names::list(passed_over);
            session.reporter.warn(problem(format!("left out, since no guest has their name: {hosts}")));
        }
        Ok(Self { session, platform, guests, fleet, stranded })
    }

    async fn having(&self, name: &str) -> Result<Vec<String>> {
        let mut hosts = Vec::new();
        for (host, guest) in &self.guests {
            if self.platform.snapshots(guest).await?.iter().any(|snapshot| snapshot.name == name) {
                hosts.push(host.clone());
            }
        }
        Ok(hosts)
    }

    /// Keeps the hosts that have the snapshot. Each of the `named` ones must.
    async fn narrow_to(&mut self, name: &str, named: &[String]) -> Result<()> {
        let having = self.having(name).await?;
        let lacking: Vec<&String> = self.guests.keys().filter(|host| !having.contains(host)).collect();
        let without = problem(format!("there is no snapshot {name} of {}", names::list(&lacking)));
        if having.is_empty() || (!named.is_empty() && !lacking.is_empty()) {
            return Err(without
                .hint(format!("`baobab snapshot list {}` shows those that there are", self.session.env.name))
                .into());
        }
        if !lacking.is_empty() {
            self.session.reporter.note(without);
        }
        self.guests.retain(|host, _| having.contains(host));
        Ok(())
    }

    async fn to_take(&self, name: &str) -> Result<TakeSnapshot> {
        let having = self.having(name).await?;
        if !having.is_empty() {
            let taken = problem(format!("there is already a snapshot {name} of {}", names::list(having)));
            return Err(taken.hint("choose another name").into());
        }
        Ok(TakeSnapshot { name: name.into(), guests: self.guests.clone(), automatic: false })
    }

    /// Named by the time, or by the next second that is free, so that the names keep their order.
    async fn to_take_by_time(&self, prefix: &str) -> Result<TakeSnapshot> {
        let mut time = jiff::Timestamp::now();
        loop {
            let name = format!("{prefix}{}", time.strftime("%Y%m%d-%H%M%S"));
            if self.having(&name).await?.is_empty() {
                return Ok(TakeSnapshot { name, guests: self.guests.clone(), automatic: prefix == AUTOMATIC });
            }
            time += std::time::Duration::from_secs(1);
        }
    }

    pub fn evidence(&self, stacks: &Stacks<'_>) -> Result<Evidence> {
        Ok(Evidence { others_guests: self.listed_by_others(), ..evidence::of(stacks, &Scope::default())? })
    }

    async fn plan(&self, stacks: &Stacks<'_>, step: Step) -> Result<Plan> {
        let mut evidence = self.evidence(stacks)?;
        if let Step::Rollback(rollback) = &step {
            evidence.strangers = self.strangers().await;
            for (host, guest) in &rollback.guests {
                let fit = Fit::of(self.platform.judge_rollback(host, guest, &rollback.name).await?);
                evidence.obstacles.extend(fit.obstacles);
                fit.notes.into_iter().for_each(|note| self.session.reporter.warn(note));
            }
        }
        Ok(Plan::new(Purpose::Snapshots, evidence, vec![step]))
    }

    fn listed_by_others(&self) -> Vec<Problem> {
        let (env, mut problems) = (&self.session.env, Vec::new());
        for other in self.session.others().readable.iter().filter(|other| platform::share_cluster([env, other])) {
            let written = self.session.written_for(other);
            let theirs = written.iter().flat_map(|written| &written.fleet).filter(|(_, host)| host.managed);
            let ids: BTreeSet<String> = theirs.filter_map(|(_, host)| host.vm_id()).collect();
            for (host, guest) in self.guests.iter().filter(|(_, guest)| ids.contains(&guest.id)) {
                let claimed = problem(format!("the guest {}, taken for {host}, belongs to {}", guest.id, other.name));
                problems.push(claimed.hint(format!("`baobab inventory {}` lists the hosts that it has now", env.name)));
            }
        }
        problems
    }

    /// The inventory may be older than the cluster, and an id may have gone to another guest since. A guest that
    /// doesn't bear its host's name is the host's only if a state says so.
    pub async fn strangers(&self) -> BTreeSet<String> {
        let joined: BTreeSet<String> = hosts::joins(&self.session.env).into_iter().map(|join| join.host).collect();
        let is_doubtful = |(name, guest): &(&String, &Guest)| {
            self.session.env.platform.kind == PlatformKind::Proxmox
                && (joined.contains(*name) || !bears_name(guest, name, &self.fleet[name.as_str()]))
        };
        let mut doubtful: Vec<_> = self.guests.iter().filter(is_doubtful).collect();
        if !doubtful.is_empty()
            && let Ok(mut stacks) = Stacks::load(self.session, &[]).await
            && stacks.read_states(|_| true).await.is_ok()
            && (joined.is_empty() || name_machines(&mut stacks).await.is_ok())
        {
            for machine in stacks.runs.iter_mut().flat_map(|run| run.old_machines()) {
                doubtful.retain(|(host, guest)| {
                    let is_anothers = joined.contains(*host) && machine.host.as_ref() != Some(*host);
                    let bears_its_name =
                        machine.names.iter().chain(&machine.guest_name).any(|name| *name == guest.name);
                    is_anothers || machine.vm_id.as_ref() != Some(&guest.id) || !bears_its_name
                });
            }
        }
        doubtful.into_iter().map(|(host, _)| host.clone()).collect()
    }
}

/// By all the hosts, since any of them can make a join void.
async fn name_machines(stacks: &mut Stacks<'_>) -> Result<()> {
    let desired = Desired::as_written(stacks.session, Asking::default()).await?;
    hosts::name_machines(stacks, desired.survey.hosts.keys())
}

fn bears_name(guest: &Guest, name: &str, host: &Host) -> bool {
    let mut own = ["name", "hostname"].into_iter().filter_map(|key| host.fact(key)).chain([name.into()]);
    own.any(|own| own.eq_ignore_ascii_case(&guest.name))
}

fn check_name(name: &str) -> Result<()> {
    let is_proper =
        names::is_word(name) && (2..=40).contains(&name.len()) && name.starts_with(|c: char| c.is_ascii_alphabetic());
    if name == "current" || name.eq_ignore_ascii_case("pending") {
        return Err(problem(format!("{name:?} can't be a snapshot's name"))
            .hint("Proxmox keeps that one for itself")
            .into());
    }
    if !is_proper || name.starts_with(AUTOMATIC) {
        let hint = format!("use 2 to 40 letters, digits, - and _, starting with a letter but not with {AUTOMATIC}");
        return Err(problem(format!("{name:?} can't be a snapshot's name")).hint(hint).into());
    }
    Ok(())
}

pub async fn create(stacks: &Stacks<'_>, name: Option<&str>, hosts: &[String]) -> Result<Plan> {
    name.map(check_name).transpose()?;
    let targets = Targets::find(stacks.session, hosts).await?;
    let snapshot = match name {
        Some(name) => targets.to_take(name).await?,
        None => targets.to_take_by_time("baobab-").await?,
    };
    targets.plan(stacks, Step::Snapshot(snapshot)).await
}

pub async fn delete(stacks: &Stacks<'_>, name: &str, hosts: &[String]) -> Result<Plan> {
    let mut targets = Targets::find(stacks.session, hosts).await?;
    targets.narrow_to(name, hosts).await?;
    targets
        .plan(stacks, Step::DeleteSnapshot(DeleteSnapshot { name: name.into(), guests: targets.guests.clone() }))
        .await
}

pub async fn roll_back(stacks: &Stacks<'_>, name: &str, hosts: &[String]) -> Result<Plan> {
    let mut targets = Targets::find(stacks.session, hosts).await?;
    targets.narrow_to(name, hosts).await?;
    let off = targets.fleet.iter().filter(|(_, host)| host.stays_off());
    let stay_off = off.map(|(host, _)| host.to_string()).collect();
    targets.plan(stacks, Step::Rollback(Rollback { name: name.into(), guests: targets.guests.clone(), stay_off })).await
}

/// For `up --snapshot`: of the `staying` hosts, which are about to change. It takes all that it can, or fails.
pub(super) async fn before_up(
    stacks: &Stacks<'_>,
    desired: &Desired,
    staying: &BTreeSet<String>,
) -> Result<Option<TakeSnapshot>> {
    let (session, env) = (stacks.session, &stacks.session.env);
    let mut fleet = desired.machines(env);
    fleet.retain(|name, _| staying.contains(&**name));
    if fleet.is_empty() {
        session.reporter.skipped("snapshot", format!("no host that stays is about to change; {NO_GUARD}"));
        return Ok(None);
    }
    // The state knows a machine's id where the inventory doesn't, and the id that it has now.
    let mut made = BTreeSet::new();
    for resource in stacks.changes().flat_map(|(_, changes)| &changes.resources) {
        let (Some(name), Some(old)) = (resource.new_host(), &resource.old) else { continue };
        made.insert(name);
        if let (Some(host), Some(id)) = (fleet.get_mut(name), &old.vm_id) {
            host.vm.insert("vm_id".into(), id.as_str().into());
        }
    }
    let targets = Targets::among(session, fleet, |host| env.generate || made.contains(host)).await?;
    if !targets.stranded.hosts.is_empty() {
        return Err(targets.stranded.problem(&env.name).at("--snapshot can take none there").refusal());
    }
    if targets.guests.is_empty() {
        let none = problem("--snapshot can take none: no host that is about to change is a guest of the platform");
        return Err(none.hint("name each host as its guest is called, or leave out --snapshot").refusal());
    }
    targets.to_take_by_time(AUTOMATIC).await.map(Some)
}

/// For `patch --snapshot`: one of each host, all of one name. It takes them all, or refuses.
pub(super) async fn before_patch(
    session: &Session<'_>,
    desired: &Desired,
    hosts: &BTreeSet<String>,
    evidence: &mut Evidence,
) -> Result<BTreeMap<String, TakeSnapshot>> {
    if hosts.is_empty() {
        return Ok(BTreeMap::new());
    }
    let mut fleet = desired.machines(&session.env);
    fleet.retain(|name, _| hosts.contains(&**name));
    let targets = Targets::among(session, fleet, |_| false).await?;
    let lacking: Vec<&String> = hosts.iter().filter(|host| !targets.guests.contains_key(*host)).collect();
    if !lacking.is_empty() {
        let none = problem(format!("--snapshot can take none of {}", names::list(lacking)));
        let none = none.at("the platform has no such guest on a node that is up");
        return Err(none.hint("leave them out with --limit, and patch them without --snapshot").refusal());
    }
    evidence.others_guests = targets.listed_by_others();
    let all = targets.to_take_by_time(AUTOMATIC).await?;
    let one = |(host, guest): (&String, &Guest)| {
        (
            host.clone(),
            TakeSnapshot { name: all.name.clone(), guests: [(host.clone(), guest.clone())].into(), automatic: true },
        )
    };
    Ok(all.guests.iter().map(one).collect())
}
