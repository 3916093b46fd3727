//! `deploy`: Ansible alone, from the generated files.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::config::{Environment, Stage};
use crate::configure::{Configure, Manner, preview};
use crate::error::{Result, problem};
use crate::planner;
use crate::planner::deploy::Deployment;
use crate::request::{Options, Scope};
use crate::session::Session;
use crate::{ansible, files, names};

pub async fn deploy(session: &Session<'_>, typed: Option<&str>, args: &[String], options: &Options) -> Result<()> {
    let (env, reporter) = (&session.env, session.reporter);
    let playbooks = find_playbooks(env, options, typed.unwrap_or("site"))?;
    let mut extra = args.to_vec();
    let limit = ansible::take_limit(&mut extra);
    session.secrets.passwords.given.get_or_init(|| ansible::take_passwords(&mut extra));
    if limit.is_some() && options.limit.is_some() {
        return Err(problem("there is a limit both before and after --")
            .hint("join them in one, as in web:&dns")
            .into());
    }
    let scope = Scope { limit: limit.or(options.limit.clone()), ..options.scope() };
    let (check, is_site) = (options.check || ansible::only_lists(args), playbooks == env.playbooks[&Stage::Site]);
    if scope.changed && !is_site {
        let untracked = problem("--changed tracks only the site playbook");
        return Err(untracked.hint("leave out --changed, or the playbook").into());
    }

    let mut run = super::without_stacks(session, options);
    let (plan, Deployment { mut desired, selection, hosts: chosen, name }) =
        planner::deploy::plan(&run.stacks, &playbooks, &extra, &scope).await?;
    if check {
        plan.review(reporter)?;
    } else {
        super::carry_out(&mut run, plan).await?;
        desired.write(session).await?;
    }

    let manner = Manner { check, staged: check, tags: options.tags.as_deref(), extra: &extra };
    let mut hosts = Configure::with(session, &desired, selection, manner)?;
    if is_site && !check {
        // Only `site` runs here, so a host that `prepare` configures too doesn't become current.
        hosts.count_as_whole_but_for(&desired.survey.reach_of(&env.playbooks[&Stage::Prepare]));
    }
    let steps = async {
        if chosen.is_empty() {
            reporter.skipped(name, "nothing has changed for its hosts");
        } else {
            let outcomes = hosts.play_all(name, &playbooks, &chosen).await?;
            let findings = preview::findings(&outcomes).into_iter().filter(|_| check);
            findings.for_each(|(verdict, problem)| reporter.finding("ansible", verdict, problem));
        }
        if is_site {
            hosts.verify().await?;
        }
        match (check, is_site) {
            (true, _) => Ok(()),
            (false, true) => hosts.health().await,
            (false, false) => hosts.check(&chosen, &BTreeSet::new()).await,
        }
    };
    let ended = steps.await;
    hosts.finish(ended).await
}

/// A step's name, a name in the playbooks' folder, or a path.
fn find_playbooks(env: &Environment, options: &Options, typed: &str) -> Result<Vec<PathBuf>> {
    if let Some((_, playbooks)) =
        env.playbooks.iter().find(|(stage, playbooks)| stage.name() == typed && !playbooks.is_empty())
    {
        return Ok(playbooks.clone());
    }
    let beside = env.playbooks[&Stage::Site].first().and_then(|site| site.parent()).unwrap_or(&env.ansible_dir);
    let folders = [options.path(".".as_ref())?, env.lab.root.clone(), env.ansible_dir.clone(), beside.into()];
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
