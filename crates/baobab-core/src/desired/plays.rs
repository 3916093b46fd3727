//! What is wrong with the playbooks and with what Ansible is given, and what only a run can tell.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Desired;
use crate::config::{Environment, ExtraVars, Stage};
use crate::error::problem;
use crate::event::Problem;
use crate::request::Scope;
use crate::session::Session;
use crate::{files, names};

pub fn playbook_problems(desired: &Desired, session: &Session<'_>) -> Vec<Problem> {
    let env = &session.env;
    let mut problems = Vec::new();
    for (stage, paths) in &env.playbooks {
        for path in paths.iter().filter(|path| !path.is_file()) {
            let missing = problem(format!("the playbook {} doesn't exist", env.lab.show(path)));
            problems.push(missing.hint(format!("make it, or name another in playbooks.{}", stage.name())));
        }
    }
    let absent = absent_extra_vars(env);
    let may_stay_shut = session.secrets.offline && !session.secrets.passwords.has_all();
    for (unread, is_vault) in desired.survey.problems(env) {
        let is_said = !absent.is_empty() && unread.message.contains("extra variables");
        if !(is_said || (is_vault && may_stay_shut)) {
            problems.push(unread);
        }
    }
    problems.extend(absent);
    session.requirements.get().expect("the survey asked for Ansible").explain(env, problems)
}

fn absent_extra_vars(env: &Environment) -> Vec<Problem> {
    let mut problems = Vec::new();
    for each in &env.extra_vars {
        if let ExtraVars::File(file) = each
            && !file.exists()
        {
            let absent = problem(format!("the file of extra variables {} doesn't exist", env.lab.show(file)));
            let place = env.layers.place(&["ansible", "extra_vars"]);
            problems.push(absent.at(place).hint("name it by its path from the lab's root"));
        }
    }
    problems
}

/// What Ansible itself can only tell once it runs.
pub fn left_to_the_run(desired: &Desired, env: &Environment) -> Vec<Problem> {
    let (survey, mut notes) = (&desired.survey, Vec::new());
    for (playbook, plays) in &survey.playbooks {
        let shown = env.lab.show(playbook);
        let open: Vec<_> =
            plays.iter().filter(|play| play.open).map(|play| format!("hosts: {}", play.pattern)).collect();
        if !open.is_empty() {
            notes.push(problem(format!("{shown} has plays whose hosts are known only at run time")).with(open));
        }
        if plays.iter().any(|play| play.pauses) {
            let unheard = problem(format!("a pause in {shown} will not wait for Enter"));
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

/// Before an apply these are no errors, since Terraform may write an inventory.
pub(super) fn sources_to_come(env: &Environment) -> Option<Problem> {
    let lacking: Vec<String> = lacking_sources(env).into_iter().map(|source| env.lab.show(source)).collect();
    let absent = problem(format!("there is no inventory at {} yet", names::list(&lacking)));
    (!lacking.is_empty()).then(|| absent.hint("unless Terraform writes it, the run stops after the apply"))
}

fn missing_inventory(desired: &Desired, env: &Environment) -> Vec<Problem> {
    let key = if env.sources.len() > 1 { "inventory.sources" } else { "inventory.dir" };
    let lacking = |source: &PathBuf| {
        let missing = problem(format!("there is no inventory at {}", env.lab.show(source)));
        missing.hint(format!("set {key} to your inventory's file or folder"))
    };
    let mut problems: Vec<Problem> = lacking_sources(env).into_iter().map(lacking).collect();
    let is_written = env.written_file().is_some_and(|file| file.exists());
    if env.inventory_output.is_some() && desired.printed.text.is_none() && !is_written {
        let missing = problem(format!("the inventory of {} has not been written yet", env.name));
        problems.push(missing.hint(format!("`baobab up {0}` writes it, and so does `baobab inventory {0}`", env.name)));
    }
    problems
}

/// An inventory, a site playbook or a flag that names nobody.
pub(super) fn unmatched(desired: &Desired, session: &Session<'_>, scope: &Scope) -> Vec<Problem> {
    let (env, survey) = (&session.env, &desired.survey);
    let mut problems = missing_inventory(desired, env);
    if !problems.is_empty() {
        return problems;
    }
    let site = &env.playbooks[&Stage::Site];
    let groups = || names::list(survey.hosts.values().flat_map(|host| &host.groups).collect::<BTreeSet<_>>());
    // As in a lab whose guests were all adopted.
    let awaits_hosts = survey.plays(site).any(|play| play.pattern == names::MANAGED_GROUP)
        && env.generate
        && !desired.hosts.fleet.values().any(|host| host.managed);
    if site.iter().any(|path| path.is_file()) && survey.reach_of(site).is_empty() && !awaits_hosts {
        let patterns = survey.plays(site).map(|play| format!("hosts: {}", play.pattern));
        let idle = problem(format!("{} matches no host", names::list(site.iter().map(|path| env.lab.show(path)))));
        problems.push(idle.with(patterns).hint(format!("the groups are: {}", groups())));
    } else {
        for play in survey.plays(site).filter(|play| play.hosts.is_empty() && !play.open) {
            session.reporter.note(problem(format!("the play for {} matches no host", play.pattern)));
        }
    }
    for (pattern, _) in survey.matched.iter().filter(|(_, hosts)| hosts.is_empty()) {
        let idle = problem(format!("the health settings name {pattern}, which matches no host"));
        session
            .reporter
            .warn(idle.at(env.layers.place(&["health", pattern])).hint(format!("the groups are: {}", groups())));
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
