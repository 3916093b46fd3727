//! The pipeline's middle and its end alone: `inventory` from the state, `deploy` from the generated files.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::agenda::{self, Agenda, Scope};
use super::crew::{Before, Crew};
use super::{Picture, Stacks, consent, generate, preview, proposal};
use crate::config::Stage;
use crate::error::{Result, fail_on, problem};
use crate::event::{Event, Plan, Playbook};
use crate::inventory::Written;
use crate::session::Session;
use crate::{ansible, files, names};

pub async fn inventory(session: &Session<'_>) -> Result<()> {
    let (env, mut stacks) = (&session.env, Stacks::load(session).await?);
    stacks.initialise(false).await?;
    stacks.read_states(|_| true).await?;
    stacks.refuse_lost_state(&Written::read(env)?)?;
    if stacks.units.iter().all(|unit| unit.state_is_empty) && env.generate {
        session.reporter.note(
            problem(format!("{} has no hosts yet", env.name)).hint(format!("`baobab up {}` makes them", env.name)),
        );
        return generate::clear(session, stacks.public_key.as_deref());
    }
    stacks.applied_picture().await?.write(session).await
}

/// A step's name, a name in the playbooks' folder, or a path.
fn find_playbooks(session: &Session<'_>, typed: &str) -> Result<Vec<PathBuf>> {
    let env = &session.env;
    if let Some((_, playbooks)) =
        env.playbooks.iter().find(|(stage, playbooks)| stage.name() == typed && !playbooks.is_empty())
    {
        return Ok(playbooks.clone());
    }
    let beside = env.playbooks[&Stage::Site].first().and_then(|site| site.parent()).unwrap_or(&env.ansible_dir);
    let folders = [session.options.path(".".as_ref())?, env.lab.root.clone(), env.ansible_dir.clone(), beside.into()];
    let mut candidates = folders
        .iter()
        .flat_map(|folder| ["", ".yml", ".yaml"].map(|end| files::tidy(&folder.join(format!("{typed}{end}")))));
    candidates.find(|path| path.is_file()).map(|path| vec![path]).ok_or_else(|| {
        let entries = files::entries(beside);
        let known = entries.iter().filter_map(|path| files::name_of(path).strip_suffix(".yml"));
        problem(format!("there is no playbook {typed}"))
            .hint(names::suggestion(typed.trim_end_matches(".yml"), known))
            .into()
    })
}

pub async fn deploy(session: &Session<'_>, typed: Option<&str>, args: &[String]) -> Result<()> {
    let (env, options, reporter) = (&session.env, &session.options, session.reporter);
    let playbooks = find_playbooks(session, typed.unwrap_or("site"))?;
    let check = options.check || ansible::only_lists(args);
    let is_site = playbooks == env.playbooks[&Stage::Site];
    if options.changed && !is_site {
        return Err(problem("--changed tracks only the site playbook")
            .hint("leave out --changed, or the playbook")
            .into());
    }
    let is_known = |path: &&PathBuf| env.playbooks.values().flatten().any(|known| known == *path);
    let mut picture =
        Picture::as_written(session, playbooks.iter().find(|path| !is_known(path)).map(PathBuf::as_path)).await?;
    if picture.census.partial {
        let missing = problem(format!("{} has no generated hosts", env.name)).at(env.lab.show(&env.hosts_file()));
        return Err(missing
            .hint(format!("`baobab up {0}` makes them, and `baobab inventory {0}` lists those that exist", env.name))
            .into());
    }
    let agenda = Agenda::new(session, &picture, &Scope::of_options(session));
    let matched = picture.survey.hosts_of(&playbooks);
    let mut hosts: BTreeSet<String> =
        matched.into_iter().filter(|host| !agenda::excluded(session, &picture, host)).collect();
    let mut problems = picture.problems(session);
    let shown = names::list(playbooks.iter().map(|path| env.lab.show(path)));
    if hosts.is_empty() && problems.is_empty() {
        problems.push(
            problem(format!("{shown} matches no host that may be configured"))
                .hint("check its plays' hosts, and --limit"),
        );
    }
    fail_on(problems)?;
    hosts.retain(|host| !is_site || agenda.hosts[&Stage::Site].contains(host));

    let name = if is_site { "site" } else { "playbook" };
    let reason = hosts.is_empty().then(|| agenda.why_idle(session, &picture, Stage::Site).into());
    let playbook = Playbook { step: name.into(), file: Some(shown), hosts: hosts.iter().cloned().collect(), reason };
    let (inventory, dns) = (picture.inventory_changes(env), picture.dns_changes(env));
    let mut plan = Plan { env: env.name.to_string(), inventory, dns, playbooks: vec![playbook], ..Plan::default() };
    (plan.losses, plan.notes) = (picture.zone_losses(session, &BTreeSet::new()), Vec::from_iter(agenda.reasons()));
    let bare = hosts.intersection(&agenda.hosts[&Stage::Bootstrap]).filter(|host| is_site && *host != "localhost");
    if bare.clone().next().is_some() {
        plan.notes.push(
            problem(format!("not bootstrapped yet: {}", names::list(bare)))
                .hint(format!("`baobab up {}` does that", env.name)),
        );
    }
    proposal::add_edits(session, &picture, &mut plan).await;
    reporter.emit(Event::Plan(plan.clone()));
    let view = check.then(|| picture.stage_files(session)).transpose()?;
    if !check {
        consent::to_plan(session, &plan).await?;
        picture.write(session).await?;
    }

    // Only `site` runs here, so a host that `prepare` configures too doesn't become current.
    let prepared = picture.survey.hosts_of(&env.playbooks[&Stage::Prepare]);
    let before = Before::take(session, &picture, is_site && agenda.whole && !check).without(&prepared);
    let inventory = view.as_ref().map_or(&env.inventory, |view| &view.source).clone();
    let mut crew = Crew { inventory, check, extra: args, ..Crew::new(session, &picture)? };
    let steps = async {
        match hosts.is_empty() {
            true => reporter.skipped(name, "nothing has changed for its hosts"),
            false => {
                let outcomes = crew.play_all(name, &playbooks, &hosts).await?;
                let findings = preview::findings(&outcomes).into_iter().filter(|_| check);
                findings.for_each(|(verdict, problem)| reporter.finding("ansible", verdict, problem));
            }
        }
        if is_site { crew.verify(&agenda.left_out).await } else { Ok(()) }
    };
    let ended = steps.await;
    crew.finish(ended, before).await
}
