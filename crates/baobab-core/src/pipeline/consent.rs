//! Consent: a yes for changes, and a name for each thing that is lost. `--yes` never covers a loss.

use std::collections::BTreeSet;

use crate::error::{Error, Kind, Result, problem};
use crate::event::{Loss, Plan, Problem};
use crate::session::Session;

/// Text as one word of a command to type.
pub fn word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.into(), Into::into)
}

pub fn flags<'a>(losses: impl IntoIterator<Item = &'a Loss>) -> String {
    let names: BTreeSet<&str> = losses.into_iter().map(|loss| loss.name.as_str()).collect();
    names.into_iter().map(|name| format!(" --allow-destroy {}", word(name))).collect()
}

fn covers(name: &str, loss: &Loss) -> bool {
    loss.name == name || loss.address.as_deref() == Some(name)
}

fn declined() -> Error {
    problem("there was no consent").refusal()
}

pub async fn to_plan(session: &Session<'_>, plan: &Plan) -> Result<()> {
    let env = &session.env;
    let (question, why) = match (plan.has_changes(), env.protected) {
        (false, false) => return Ok(()),
        (true, false) => (format!("Apply this plan to {}?", env.name), "these changes need consent".into()),
        (_, true) => (format!("{} is protected. Go on?", env.name), format!("{} is protected", env.name)),
    };
    for name in &session.options.allow_destroy {
        // A later round of planning may still need the name.
        if env.stacks.len() == 1 && !name.starts_with("zone:") && !plan.losses.iter().any(|loss| covers(name, loss)) {
            session.reporter.warn(problem(format!("--allow-destroy {name} names nothing that this plan destroys")));
        }
    }
    to(session, &question, why, &plan.losses).await
}

/// A yes, and then each loss by name. Where nobody can be asked, says all that is missing at once.
pub async fn to(session: &Session<'_>, question: &str, why: String, losses: &[Loss]) -> Result<()> {
    match if session.options.yes { Some(true) } else { session.reporter.confirm(question).await? } {
        Some(true) => to_losses(session, losses).await,
        Some(false) => Err(declined()),
        None => {
            let problems = [problem(why).hint("pass --yes, or run this on a terminal")].into_iter();
            Err(Error { kind: Kind::Refused, problems: problems.chain(unnamed(&uncovered(session, losses))).collect() })
        }
    }
}

fn uncovered<'a>(session: &Session<'_>, losses: &'a [Loss]) -> Vec<&'a Loss> {
    let named = session.named.borrow();
    let is_covered =
        |loss: &Loss| named.contains(loss) || session.options.allow_destroy.iter().any(|name| covers(name, loss));
    losses.iter().filter(|loss| !is_covered(loss)).collect()
}

fn unnamed(losses: &[&Loss]) -> Option<Problem> {
    let lines = losses.iter().map(|loss| &loss.what);
    let hint = format!("if that is meant, pass{}", flags(losses.iter().copied()));
    (!losses.is_empty()).then(|| problem("something would be lost for good").with(lines).hint(hint))
}

pub async fn to_losses(session: &Session<'_>, losses: &[Loss]) -> Result<()> {
    let open = uncovered(session, losses);
    for loss in &open {
        let question = format!("{}.\nType {} to go on:", loss.what, loss.name);
        // A saved plan is applied with no further question.
        let answer = if session.options.plan.is_some() { None } else { session.reporter.ask(question, false).await? };
        match answer {
            Some(typed) if typed.trim() == loss.name => session.named.borrow_mut().push((*loss).clone()),
            Some(_) => return Err(declined()),
            None => return unnamed(&open).map_or(Ok(()), |missing| Err(missing.refusal())),
        }
    }
    Ok(())
}

/// `--confirm`, which a protected environment wants with its name.
pub fn confirmed(session: &Session<'_>, what: &str) -> Result<()> {
    let env = &session.env;
    let flag = if env.protected { format!("--confirm={}", env.name) } else { "--confirm".into() };
    let why = match session.options.confirm.as_deref() {
        Some(name) if name == &*env.name || (name.is_empty() && !env.protected) => return Ok(()),
        Some(name) if !name.is_empty() => format!("--confirm names {name}, but this is {}", env.name),
        _ if env.protected => format!("{} is protected, so {what} needs its name", env.name),
        _ => format!("{what} needs --confirm"),
    };
    Err(problem(why).hint(format!("if that is meant, pass {flag}")).refusal())
}
