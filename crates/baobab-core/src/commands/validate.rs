//! `validate`: the lab's files, with no credentials and no contact.

use crate::config::Lab;
use crate::desired::checks;
use crate::error::{Error, Kind, Result, fail_on, gather, problem};
use crate::event::Verdict;
use crate::names::{self, count};
use crate::planner::evaluated::Taking;
use crate::planner::offline::{self, OfflinePlan};
use crate::reporter::Reporter;
use crate::request::Scope;
use crate::session::Session;

pub async fn validate(lab: &Lab, env: Option<&str>, reporter: &Reporter<'_>) -> Result<()> {
    let mut results = Vec::new();
    for name in super::looking::chosen(lab, env)? {
        let checked = async { one(&Session::sealed(lab.environment(&name)?, reporter)?).await }.await;
        if let Err(error) = &checked {
            let found = count(error.clone().unless_interrupted()?.problems.len(), "problem");
            reporter.finding(&name, Verdict::Failed, problem(found));
        }
        results.push(checked);
    }
    gather(results).map(drop).map_err(|error| Error { kind: Kind::Failed, ..error })
}

async fn one(session: &Session<'_>) -> Result<()> {
    let (env, reporter) = (&session.env, session.reporter);
    let OfflinePlan { desired, mut problems, warnings, mut unchecked, sights } =
        offline::plan(session, Taking::Whole).await?;
    problems.extend(sights.into_iter().filter_map(|sight| sight.mistake));
    problems.extend(checks::problems(&desired, session, &Scope::default()));
    unchecked.extend(session.requirements.get().and_then(|requirements| requirements.unchecked(env)));

    let has_vault = desired.survey.problems(env).iter().any(|(_, is_vault)| *is_vault)
        || env.vault_file.as_ref().is_some_and(|file| file.exists());
    if has_vault && !session.secrets.passwords.has_all() {
        let hint = "validate asks nothing and runs no program; with a plain file in vault.password_file it opens them";
        unchecked.push(problem("the Vault files were not opened").hint(hint));
    } else if let Err(error) = session.secrets.vault(env, &session.runner).await {
        problems.extend(error.unless_interrupted()?.problems);
    }
    unchecked.extend(session.left_encrypted());
    if !env.secrets.is_empty() {
        let hint = format!("`baobab doctor {}` fetches them", env.name);
        unchecked
            .push(problem(format!("the secrets were not fetched: {}", names::list(env.secrets.keys()))).hint(hint));
    }
    let hint = format!("`baobab plan {}` runs it", env.name);
    unchecked.extend(desired.survey.unchecked(env).map(|what| problem(what).hint(&hint)));
    let is_whole = unchecked.is_empty() && checks::left_to_the_run(&desired, env).is_empty();
    let warnings = warnings.into_iter().chain(checks::shadowed(&desired, env));
    warnings.for_each(|warning| reporter.finding(&env.name, Verdict::Warning, warning));
    unchecked.into_iter().for_each(|unchecked| reporter.finding(&env.name, Verdict::Skipped, unchecked));
    fail_on(problems)?;
    let seen = [
        (desired.survey.hosts.len(), "host"),
        (desired.zones.zones.len(), "zone"),
        (desired.survey.playbooks.len(), "playbook"),
    ];
    let seen = seen.map(|(number, noun)| count(number, noun)).join(", ");
    match is_whole {
        true => reporter.finding(&env.name, Verdict::Ok, problem(format!("no mistake found: {seen}"))),
        false => reporter.finding(
            &env.name,
            Verdict::Warning,
            problem(format!("not all checked, and no mistake found: {seen}")),
        ),
    }
    Ok(())
}
