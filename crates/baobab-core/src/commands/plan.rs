//! `plan`: what `up` would do.

use crate::configure::preview::preview;
use crate::error::{Result, problem};
use crate::event::Verdict;
use crate::names::word;
use crate::plan::Purpose;
use crate::plan::consent::Given;
use crate::planner::saved::{self, Saved};
use crate::planner::{self, Opening, Planner};
use crate::request::{Options, Scope};
use crate::session::Session;

pub async fn plan(session: &Session<'_>, options: &Options) -> Result<()> {
    let (reporter, scope) = (session.reporter, options.scope());
    let out = options.out.as_deref().map(|file| options.path(file)).transpose()?;
    out.as_deref().map(saved::may_write).transpose()?;
    let opening = if out.is_some() { Opening::Apply } else { Opening::Plan };
    let mut run = planner::open(session, &Purpose::Up, opening, &scope, Given::of(options)).await?;
    let mut planner = Planner::for_saving(&scope, out.is_some());
    let plan = planner.round(&mut run).await?;
    plan.review(reporter)?;
    let desired = run.desired.as_ref().expect("a round draws the lab");

    let mut pending = plan.has_changes();
    if options.check {
        let findings = preview(session, desired, &planner.into_outlook()).await?;
        pending |= findings.iter().any(|(verdict, _)| *verdict == Verdict::Drift);
        findings.into_iter().for_each(|(verdict, problem)| reporter.finding("ansible", verdict, problem));
    }
    let mut flags = narrowing_flags(&scope);
    if let (Some(file), Some(typed)) = (&out, &options.out) {
        Saved::of(&run.stacks, desired, &scope)?.write(file)?;
        let saved = problem(format!("the plan is saved in {}", typed.display()));
        reporter.note(saved.hint("it may hold secrets, so keep it private, and remove it once applied"));
        flags = format!(" --plan {}", word(&typed.to_string_lossy()));
    }
    if options.skip_backup {
        flags += " --skip-backup";
    }
    if options.allow_outage {
        flags += " --allow-outage";
    }
    if pending || out.is_some() {
        reporter.next(format!("baobab up {}{flags}{}", session.env.name, plan.loss_flags()));
    }
    if pending && options.detailed_exitcode {
        reporter.pending();
    }
    Ok(())
}

/// The flags with which `up` makes the same plan.
fn narrowing_flags(scope: &Scope) -> String {
    let mut flags = String::new();
    let limit = scope.limit.as_slice();
    for (flag, values) in [("--stack", &scope.stacks[..]), ("--limit", limit), ("--bootstrap", &scope.bootstrap)] {
        flags.extend(values.iter().map(|value| format!(" {flag} {}", word(value))));
    }
    let plain = [(" --changed", scope.changed), (" --start-afresh", scope.start_afresh)];
    flags.extend(plain.into_iter().filter(|(_, given)| *given).map(|(flag, _)| flag));
    flags
}
