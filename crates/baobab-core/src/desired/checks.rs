//! Mistakes in the desired lab, all found before anything changes.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use super::{Desired, neighbours};
use crate::config::{Environment, ExtraVars, Stage};
use crate::dns::Member;
use crate::error::problem;
use crate::event::Problem;
use crate::request::Scope;
use crate::session::Session;
use crate::{files, fleet, names};

/// Notes and warnings are reported on the way.
pub fn problems(desired: &Desired, session: &Session<'_>, scope: &Scope) -> Vec<Problem> {
    let env = &session.env;
    let mut problems = desired.hosts.problems.clone();
    problems.extend(shared_addresses(desired, session));
    problems.extend(clashes_with_hand_kept(desired, env));
    problems.extend(neighbours::clashes(session, &desired.hosts.fleet, &desired.zones));
    problems.extend(desired.zones.problems.iter().cloned());
    problems.extend(
        desired
            .zones
            .servers
            .iter()
            .filter(|server| !server.addresses.is_empty())
            .filter_map(|server| desired.endpoint(server).err()),
    );
    problems.extend(playbook_problems(desired, session));
    problems.extend(leak(desired, session));
    left_to_the_run(desired, env).into_iter().for_each(|note| session.reporter.note(note));
    // Hosts that are still unknown may yet fill a gap, and a file that can't be read only seems to leave one.
    if !desired.hosts.partial && desired.survey.problems(env).is_empty() {
        problems.extend(desired.zones.gaps.iter().cloned());
        problems.extend(unmatched(desired, session, scope));
    }
    problems
}

pub fn playbook_problems(desired: &Desired, session: &Session<'_>) -> Vec<Problem> {
    let env = &session.env;
    let named = env.playbooks.iter().flat_map(|(stage, paths)| paths.iter().map(|path| (stage.name(), path)));
    let missing = named.filter(|(_, path)| !path.is_file()).map(|(stage, path)| {
        problem(format!("the playbook {} doesn't exist", env.lab.show(path)))
            .hint(format!("make it, or name another in playbooks.{stage}"))
    });
    let may_stay_shut = session.secrets.offline && !session.secrets.passwords.has_all();
    let unread = desired.survey.problems(env).into_iter().filter(|(_, is_vault)| !(*is_vault && may_stay_shut));
    let absent = env.extra_vars.iter().filter_map(|each| match each {
        ExtraVars::File(file) if !file.exists() => {
            let absent = problem(format!("the file of extra variables {} doesn't exist", env.lab.show(file)));
            Some(
                absent.at(env.layers.place(&["ansible", "extra_vars"])).hint("name it by its path from the lab's root"),
            )
        }
        _ => None,
    });
    let absent: Vec<Problem> = absent.collect();
    let unread = unread
        .map(|(problem, _)| problem)
        .filter(|unread| absent.is_empty() || !unread.message.contains("extra variables"));
    let problems = missing.chain(absent.clone()).chain(unread).collect();
    session.requirements.get().expect("the survey asked for Ansible").explain(env, problems)
}

/// What Ansible itself can only tell once it runs.
pub fn left_to_the_run(desired: &Desired, env: &Environment) -> Vec<Problem> {
    let (survey, mut notes) = (&desired.survey, Vec::new());
    for (playbook, plays) in &survey.playbooks {
        let open = plays.iter().filter(|play| play.open).map(|play| format!("hosts: {}", play.pattern));
        if plays.iter().any(|play| play.open) {
            notes.push(
                problem(format!("{} has plays whose hosts are known only at run time", env.lab.show(playbook)))
                    .with(open),
            );
        }
        if plays.iter().any(|play| play.pauses) {
            let unheard = problem(format!("a pause in {} will not wait for Enter", env.lab.show(playbook)));
            notes.push(
                unheard.at("Ansible runs with no input").hint("a vars_prompt is asked, before the playbook begins"),
            );
        }
    }
    let played = survey.hosts_of(&Vec::from_iter(survey.playbooks.keys().cloned()));
    let unknown = survey.hosts.iter().filter_map(|(name, host)| Some((name, host.connection.unknown.as_ref()?)));
    let (hosts, why): (Vec<_>, BTreeSet<_>) = unknown.filter(|(name, _)| played.contains(*name)).unzip();
    if !hosts.is_empty() && survey.problems(env).is_empty() {
        let unknown =
            problem(format!("the way to {} is known only at run time, so there is no wait", names::list(hosts)));
        notes.push(unknown.with(why.into_iter().take(3)));
    }
    notes
}

/// Each source that is not there, or else all of them if they hold nothing but variables.
fn lacking_sources(env: &Environment) -> Vec<&PathBuf> {
    let lists_hosts = |source: &Path| {
        let is_source = |name: &str| !name.ends_with("_vars") && !name.starts_with('.');
        source.is_file() || files::entries(source).iter().any(|entry| is_source(files::name_of(entry)))
    };
    let written = env.written_file();
    let is_written = |source: &Path| written.as_ref().is_some_and(|file| file.starts_with(source));
    let all_lack = written.is_none() && !env.sources.iter().any(|source| lists_hosts(source));
    env.sources.iter().filter(|source| all_lack || !(source.exists() || is_written(source))).collect()
}

fn unmatched(desired: &Desired, session: &Session<'_>, scope: &Scope) -> Vec<Problem> {
    let (env, survey) = (&session.env, &desired.survey);
    let lacking = lacking_sources(env);
    if !lacking.is_empty() {
        let key = if env.sources.len() > 1 { "inventory.sources" } else { "inventory.dir" };
        let missing = |source: &PathBuf| problem(format!("there is no inventory at {}", env.lab.show(source)));
        return lacking
            .into_iter()
            .map(|source| missing(source).hint(format!("set {key} to your inventory's file or folder")))
            .collect();
    }
    if env.inventory_output.is_some()
        && desired.printed.text.is_none()
        && !env.written_file().is_some_and(|file| file.exists())
    {
        let missing = problem(format!("the inventory of {} has not been written yet", env.name));
        return vec![missing.hint(format!("`baobab up {0}` writes it, and so does `baobab inventory {0}`", env.name))];
    }
    let mut problems = Vec::new();
    let site = &env.playbooks[&Stage::Site];
    let groups = || names::list(survey.hosts.values().flat_map(|host| &host.groups).collect::<BTreeSet<_>>());
    if site.iter().any(|path| path.is_file()) && survey.reach_of(site).is_empty() {
        let patterns = survey.plays(site).map(|play| format!("hosts: {}", play.pattern));
        let idle = problem(format!("{} matches no host", names::list(site.iter().map(|path| env.lab.show(path)))));
        problems.push(idle.with(patterns).hint(format!("the groups are: {}", groups())));
    } else {
        for play in survey.plays(site).filter(|play| play.hosts.is_empty() && !play.open) {
            session.reporter.note(problem(format!("the play for {} matches no host", play.pattern)));
        }
    }
    if let (Some(limit), true) = (&scope.limit, survey.limited.as_ref().is_some_and(BTreeSet::is_empty)) {
        let known = survey.hosts.iter().flat_map(|(name, host)| host.groups.iter().chain([name]));
        let hint = names::suggestion(limit, known.collect::<BTreeSet<_>>());
        problems.push(problem(format!("--limit {limit} matches no host")).hint(hint));
    }
    let can_bootstrap = |host: &&String| {
        desired
            .hosts
            .fleet
            .get(host.as_str())
            .map_or(!env.generate && survey.hosts.contains_key(*host), |host| host.managed)
    };
    for host in scope.bootstrap.iter().filter(|host| !can_bootstrap(host)) {
        problems.push(
            problem(format!("--bootstrap {host} names no managed host"))
                .hint(names::suggestion(host, desired.ours(env, &session.journal()))),
        );
    }
    problems
}

fn shared_addresses(desired: &Desired, session: &Session<'_>) -> Vec<Problem> {
    let mut users: BTreeMap<IpAddr, Vec<&Member>> = BTreeMap::new();
    for member in &desired.members {
        member.addresses.iter().for_each(|ip| users.entry(*ip).or_default().push(member));
    }
    let mut problems = Vec::new();
    for (ip, members) in users.into_iter().filter(|(_, members)| members.len() > 1) {
        let width = members.iter().map(|member| member.name.len()).max().unwrap_or_default();
        let places = members.iter().take(10).map(|member| format!("{:width$}  {}", member.name, member.place));
        let many = if members.len() == 2 { "two".into() } else { members.len().to_string() };
        let shared = problem(format!("{many} hosts have the address {ip}")).with(places);
        // One machine under two names is common in inventories that people keep.
        match members.iter().any(|member| desired.hosts.fleet.contains_key(member.name.as_str())) {
            true => problems.push(shared.hint("give one of them another address")),
            false if session.env.dns.is_some() => {
                session.reporter.warn(shared.hint("its reverse name goes to the first"))
            }
            false => {}
        }
    }
    problems
}

fn clashes_with_hand_kept(desired: &Desired, env: &Environment) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, host) in &desired.hosts.fleet {
        let by_hand = desired.survey.by_hand.get(&**name);
        let reached_at = host.vars.get("ansible_host").and_then(|address| address.as_str());
        let theirs = ["baobab_ip", "ansible_host"].into_iter().filter_map(|key| by_hand?.get(key));
        let differs = |theirs: &&String| {
            Some(theirs.as_str()) != reached_at
                && fleet::address(theirs).is_some_and(|ip| !host.addresses().any(|own| own == ip))
        };
        if let (Some(ip), Some(theirs)) = (host.ip, theirs.into_iter().find(differs)) {
            let file = by_hand.and_then(|vars| vars.get("inventory_file")).map(|file| env.lab.show(file.as_ref()));
            let file = file.unwrap_or_default();
            let places = [format!("{ip}  from Terraform"), format!("{theirs}  {file}")];
            let both = problem(format!("{name} is both generated and kept by hand, with different addresses"));
            problems
                .push(both.with(places).hint("take the address out of the hand-kept file, or rename one of the two"));
        }
    }
    let in_groups =
        desired.survey.hosts.iter().flat_map(|(name, host)| host.groups.iter().map(move |group| (group, name)));
    let shadowed: BTreeSet<&String> =
        in_groups.filter(|(group, member)| group != member).map(|(group, _)| group).collect();
    for name in shadowed.into_iter().filter(|group| desired.hosts.fleet.contains_key(group.as_str())) {
        let both = problem(format!("{name} is the name of a host, and of a group with other hosts"));
        problems.push(
            both.at(env.lab.show(&env.inventory))
                .hint("rename one, or plays for the group would reach that host alone"),
        );
    }
    problems
}

/// The generated files get committed.
fn leak(desired: &Desired, session: &Session<'_>) -> Option<Problem> {
    let env = &session.env;
    let file = env.written_file().filter(|_| !session.reporter.redactor.borrow().is_empty())?;
    let text = if env.generate { desired.hosts_body(env) } else { desired.printed.text.clone()? };
    let name = session
        .secrets
        .found_in(&text)
        .or_else(|| session.reporter.redactor.borrow().holds_long(&text).then(|| "a secret".into()))?;
    let leak = problem(format!("the generated inventory would hold {name}")).at(env.lab.show(&file));
    Some(leak.hint("take it out of the output and the settings' vars, and keep it in Ansible Vault"))
}

/// Settings' variables that a hand-kept file overrides.
pub fn shadowed(desired: &Desired, env: &Environment) -> Vec<Problem> {
    let mut by_variable: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
    for (name, host) in &desired.survey.hosts {
        let is_own = |variable: &&String| {
            desired.hosts.fleet.get(name.as_str()).is_some_and(|host| host.vars.contains_key(*variable))
        };
        host.shadowed
            .iter()
            .filter(|variable| !is_own(variable))
            .for_each(|variable| by_variable.entry(variable).or_default().push(name));
    }
    let warning = |(variable, hosts): (&String, Vec<&String>)| {
        problem(format!("Ansible takes {variable} from elsewhere than the settings"))
            .with([env.layers.place(&["vars", variable]), format!("group_vars or host_vars of {}", names::list(hosts))])
            .hint("keep it in one place, or Terraform and Ansible may disagree")
    };
    by_variable.into_iter().map(warning).collect()
}
