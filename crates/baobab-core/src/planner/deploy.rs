//! The plan of `deploy`: from the generated files alone.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{evidence, notes};
use crate::config::Stage;
use crate::configure::{Circumstances, HostSelection, changed, is_excluded, unlisted};
use crate::desired::{Asking, Desired, checks, diff};
use crate::error::{Result, fail_on, problem};
use crate::event::{self, Playbook};
use crate::names;
use crate::plan::{Plan, Purpose, guards};
use crate::request::Scope;
use crate::stacks::Stacks;

/// What `deploy` is to run.
pub struct Deployment {
    pub desired: Desired,
    pub selection: HostSelection,
    pub hosts: BTreeSet<String>,
    /// The step's.
    pub name: &'static str,
}

pub async fn plan(
    stacks: &Stacks<'_>,
    playbooks: &[PathBuf],
    arguments: &[String],
    scope: &Scope,
) -> Result<(Plan, Deployment)> {
    let (session, env) = (stacks.session, &stacks.session.env);
    let mut evidence = evidence::of(stacks, scope)?;
    guards::check(&Purpose::Deploy, &evidence, &[])?;
    let is_known = |path: &&PathBuf| env.playbooks.values().flatten().any(|known| known == *path);
    let playbook = playbooks.iter().find(|path| !is_known(path)).map(PathBuf::as_path);
    let desired = Desired::as_written(session, Asking { limit: scope.limit.as_deref(), playbook, arguments }).await?;
    if desired.hosts.partial && !desired.survey.partial {
        let missing = problem(format!("{} has no generated hosts", env.name)).at(env.lab.show(&env.hosts_file()));
        let hint = format!("`baobab up {0}` makes them, and `baobab inventory {0}` lists those that exist", env.name);
        return Err(missing.hint(hint).into());
    }
    let mut hosts = desired.survey.reach_of(playbooks);
    hosts.retain(|host| !is_excluded(&desired, scope, host));
    let file = names::list(playbooks.iter().map(|path| env.lab.show(path)));
    fail_on(checks::problems(&desired, session, scope))?;
    if hosts.is_empty() {
        let idle = problem(format!("{file} matches no host that may be configured"));
        return Err(idle.hint("check its plays' hosts, and --limit").into());
    }
    let selection = changed::select(session, &desired, scope, &mut Circumstances::default()).await?;
    let is_site = playbooks == env.playbooks[&Stage::Site];
    if is_site {
        hosts = selection.hosts[&Stage::Site].clone();
    }

    let name = if is_site { "site" } else { "playbook" };
    let named = &hosts & &desired.survey.hosts_of(playbooks);
    let reason = match hosts.is_empty() {
        true => Some(selection.why_idle(env, &desired, Stage::Site)),
        false => unlisted(&desired, playbooks, named.is_empty()),
    };
    let mut shown = event::Plan {
        inventory: diff::inventory_changes(&desired, env),
        dns: diff::dns_changes(&desired, env),
        playbooks: vec![Playbook {
            step: name.into(),
            file: Some(file),
            hosts: named.into_iter().collect(),
            reason: reason.map(Into::into),
        }],
        notes: if is_site { selection.reasons() } else { Vec::new() },
        ..event::Plan::default()
    };
    let mut bare = &hosts & &selection.hosts[&Stage::Bootstrap];
    bare.remove("localhost");
    if is_site && !bare.is_empty() {
        let owed = problem(format!("not bootstrapped yet: {}", names::list(bare)));
        shown.notes.push(owed.hint(format!("`baobab up {}` does that", env.name)));
    }
    notes::add_edits(session, &desired, &mut shown).await;
    if is_site {
        super::rehearsed::add(env, &desired, &mut shown)?;
    }
    evidence.zone_losses = evidence::zone_losses(session, &desired, scope, BTreeSet::new());
    let plan = Plan::new(Purpose::Deploy, evidence, Vec::new()).showing(shown);
    Ok((plan, Deployment { desired, selection, hosts, name }))
}
