//! One version of the lab, the working tree's or a commit's, as a rehearsal will build it.

use std::collections::BTreeMap;

use super::copies::{self, Copies, Gaps};
use super::{network, room};
use crate::config::Environment;
use crate::desired::{Asking, Desired, Printed};
use crate::error::{Result, fail_on, problem};
use crate::fleet::{Fleet, StackHosts};
use crate::planner::evaluated::{self, StackSight, Taking};
use crate::planner::rehearsed;
use crate::session::Session;
use crate::stacks::{Stacks, hosts, printed};
use crate::{names, ssh};

pub struct Version<'a> {
    pub session: &'a Session<'a>,
    pub desired: Desired,
    pub copies: Copies,
    pub gaps: Gaps,
    /// As a plan would have them.
    pub inputs: String,
    /// The one that a new host is given.
    pub public_key: String,
}

/// What the Terraform files say, with no state, token or provider.
pub struct Written {
    hosts: StackHosts,
    printed: Printed,
    sights: Vec<StackSight>,
    /// The operator's, if the settings name a key.
    public_key: Option<String>,
}

pub async fn written(session: &Session<'_>) -> Result<Written> {
    let (env, reporter) = (&session.env, session.reporter);
    let offline = Session::offline(env.lab.environment(&env.name)?, reporter)?;
    let (mut stacks, generated) = (Stacks::load(&offline, &[]).await?, offline.written()?);
    let mut sights = Vec::new();
    for stack in &env.stacks {
        let has_generated = generated.fleet.values().any(|host| host.stack == stack.name);
        let taking = if has_generated { Taking::Whole } else { Taking::Partial };
        let sight =
            evaluated::evaluate(&mut stacks, &stack.name, "Terragrunt may read other states for that", taking).await?;
        fail_on(Vec::from_iter(sight.mistake.clone()))?;
        let place = env.lab.show(&stack.dir);
        match &sight.stale {
            _ if !env.generate && env.inventory_output.is_none() || env.generate && stack.hosts.is_none() => {}
            Some(why) if has_generated || !env.generate => {
                let taken = format!(
                    "the hosts of {place} are taken from the generated inventory, so an edit since its last run is not seen"
                );
                reporter.warn(problem(taken).at(&why.message).with(&why.details));
            }
            Some(why) => {
                reporter.warn(problem(format!("the hosts of {place} are not seen")).at(&why.message).with(&why.details))
            }
            None => sight.doubts.iter().for_each(|doubt| reporter.warn(problem(doubt))),
        }
        sights.push(sight);
    }
    let mut hosts = hosts::gather(&stacks)?;
    let printed = printed::read(&stacks).map_err(|wrong| hosts.problems.push(wrong)).unwrap_or_default();
    // An address from DHCP is known once the guest exists.
    for (name, host) in hosts.fleet.iter_mut().filter(|(_, host)| host.ip.is_none()) {
        host.ip = generated.fleet.get(name).and_then(|old| old.ip);
    }
    Ok(Written { hosts, printed, sights, public_key: stacks.public_key })
}

/// Gives each host an address, and tells the roles that its platform makes its mounts.
fn fill_in(fleet: &mut Fleet, gaps: &mut Gaps) {
    let mut spare = network::spare_addresses();
    for (name, host) in fleet.iter_mut().filter(|(_, host)| host.managed) {
        if host.ip.is_none() {
            host.ip = spare.next();
            gaps.add(copies::MADE_UP_ADDRESS, &**name);
        }
        host.vm.insert("container".into(), name.to_string().into());
    }
}

fn dns_group(env: &Environment) -> Option<&str> {
    env.dns.as_ref().map(|dns| dns.group.as_str())
}

impl<'a> Version<'a> {
    /// `own_key` is the rehearsal's public key, which stands in for the operator's where this machine lacks that.
    pub async fn of(session: &'a Session<'a>, written: Written, limit: Option<&str>, own_key: &str) -> Result<Self> {
        let (env, Written { mut hosts, printed, sights, public_key }) = (&session.env, written);
        // Ansible would take long over a fleet that is refused anyway.
        if limit.is_none() {
            let managed =
                hosts.fleet.iter().filter(|(_, host)| host.managed).map(|(name, host)| (&**name, &host.groups));
            room::check(&managed.collect::<Vec<_>>(), dns_group(env))?;
        }
        let (as_planned, mut gaps) = (hosts.fleet.clone(), Gaps::default());
        fill_in(&mut hosts.fleet, &mut gaps);
        let public_key = public_key.map(|key| if key == ssh::key::PLACEHOLDER { own_key.into() } else { key });
        let desired =
            Desired::of(session, hosts, printed, public_key.as_deref(), Asking { limit, ..Asking::default() }).await?;

        let machines = sights.iter().flat_map(|sight| {
            sight.machines.iter().map(|machine| (evaluated::host_of(machine, &desired, &sight.stack), machine))
        });
        let copies = copies::choose(env, &desired, &machines.collect::<BTreeMap<_, _>>(), &mut gaps);
        let copied = copies.keys().map(|name| (name.as_str(), &desired.survey.hosts[name].groups));
        room::check(&copied.collect::<Vec<_>>(), dns_group(env))?;
        if !env.generate {
            let guessed = format!(
                "your inventory doesn't say which hosts are guests, so these are copied: {}",
                names::list(copies.keys())
            );
            session.reporter.note(problem(guessed).hint("--limit leaves some out"));
        }
        let (inputs, public_key) =
            (rehearsed::inputs(env, &desired, &as_planned), public_key.unwrap_or(own_key.into()));
        Ok(Self { session, desired, copies, gaps, inputs, public_key })
    }
}
