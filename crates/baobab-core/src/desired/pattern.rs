//! The hosts that a command is run on.

use std::collections::BTreeSet;

use super::{Asking, Desired, checks};
use crate::error::{Error, Kind, Result, problem};
use crate::event::Problem;
use crate::names::{self, MANAGED_GROUP};
use crate::session::Session;

/// Those of an Ansible pattern, or else the managed ones. One on which nothing may or can be run is named, and left out.
pub async fn hosts(session: &Session<'_>, pattern: Option<&str>) -> Result<(Desired, BTreeSet<String>)> {
    let typed = pattern.map_or(MANAGED_GROUP, str::trim);
    // A plain name needs no survey of its own, so the usual one's cached answer serves.
    let limit = Some(typed).filter(|typed| !typed.is_empty() && !names::is_word(typed));
    let desired = Desired::as_written(session, Asking { limit, ..Asking::default() }).await?;
    let all = &desired.survey.hosts;
    let members = all.iter().filter(|(_, host)| host.groups.contains(typed)).map(|(name, _)| name.clone());
    let mut hosts: BTreeSet<String> = desired.survey.limited.clone().unwrap_or_else(|| members.collect());
    if hosts.is_empty() && limit.is_none() {
        hosts.insert(typed.into());
    }
    hosts.retain(|host| all.contains_key(host));
    if hosts.is_empty() {
        return Err(beside_its_causes(&desired, session, unmatched(session, &desired, pattern)));
    }
    let why_not = |host: &String| match desired.is_unmanaged(host) {
        true => Some("it is not managed".into()),
        false => all[host].connection.why_no_shell(),
    };
    if let Some(host) = hosts.iter().find(|host| all[*host].connection.unknown.is_some()) {
        return Err(no_way(&desired, session, host));
    }
    let passed: Vec<Problem> =
        hosts.iter().filter_map(|host| Some(problem(format!("{host} is passed over: {}", why_not(host)?)))).collect();
    hosts.retain(|host| why_not(host).is_none());
    if hosts.is_empty() {
        return Err(Error { kind: Kind::Failed, problems: passed });
    }
    passed.into_iter().for_each(|passed| session.reporter.warn(passed));
    Ok((desired, hosts))
}

/// One host, by its name.
pub async fn host(session: &Session<'_>, name: &str) -> Result<Desired> {
    let (env, desired) = (&session.env, Desired::as_written(session, Asking::default()).await?);
    match desired.survey.hosts.get(name) {
        Some(found) if found.connection.unknown.is_none() => Ok(desired),
        Some(_) => Err(no_way(&desired, session, name)),
        None => {
            let hint =
                no_hosts_yet(session, &desired).unwrap_or_else(|| names::suggestion(name, desired.survey.hosts.keys()));
            Err(beside_its_causes(&desired, session, problem(format!("{} has no host {name}", env.name)).hint(hint)))
        }
    }
}

fn no_hosts_yet(session: &Session<'_>, desired: &Desired) -> Option<String> {
    (desired.hosts.partial && !desired.survey.partial)
        .then(|| format!("it has no generated hosts; `baobab up {}` makes them", session.env.name))
}

fn unmatched(session: &Session<'_>, desired: &Desired, pattern: Option<&str>) -> Problem {
    let known = desired.survey.hosts.iter().flat_map(|(name, host)| host.groups.iter().chain([name]));
    let hint = no_hosts_yet(session, desired).unwrap_or_else(|| match pattern {
        Some(pattern) => names::suggestion(pattern, known.collect::<BTreeSet<_>>()),
        None => "name the hosts by a pattern, such as all".into(),
    });
    problem(format!("{} matches no host of {}", names::word(pattern.unwrap_or(MANAGED_GROUP)), session.env.name))
        .hint(hint)
}

fn no_way(desired: &Desired, session: &Session<'_>, host: &str) -> Error {
    let why = desired.survey.hosts[host].connection.unknown.clone();
    let unknown = problem(format!("the way to {host} can't be worked out")).with(why);
    let mut problems = [session.secrets.missed(), checks::playbook_problems(desired, session)].concat();
    problems.push(unknown.hint("set its connection variables in the inventory"));
    Error { kind: Kind::Failed, problems }
}

/// An inventory that could not be read whole may be why a host is not in it.
fn beside_its_causes(desired: &Desired, session: &Session<'_>, absent: Problem) -> Error {
    let causes = if desired.survey.partial { shut(desired, session) } else { Vec::new() };
    Error { kind: Kind::Failed, problems: [causes, vec![absent]].concat() }
}

/// What a session that only connects has gone without.
pub fn shut(desired: &Desired, session: &Session<'_>) -> Vec<Problem> {
    let vaults = desired.survey.problems(&session.env).into_iter().filter(|(_, is_vault)| *is_vault);
    session.secrets.missed().into_iter().chain(vaults.map(|(shut, _)| shut)).collect()
}

/// For when a host was not reached, or sudo was refused.
pub fn note_what_was_shut(desired: &Desired, session: &Session<'_>) {
    let shut: Vec<String> = shut(desired, session).into_iter().map(|problem| problem.message).collect();
    if !shut.is_empty() {
        let without = problem("baobab went on without some secrets, which may hold a host's login").with(shut);
        session.reporter.warn(without.hint(format!("`baobab doctor {}` says more", session.env.name)));
    }
}
