//! `upgrade`: brings the files that an earlier `init` wrote up to this baobab's.
//!
//! The lab is cut into [`parts`]. Each has a base, the release that it comes from, which the [`record`] gives or its
//! [`likeness`] to each release tells. A three-way merge from that base gives each file its [`fate`]. One conflict
//! holds back its whole part and whatever calls that part, so that the lab works as it did until it is settled.

mod coherence;
mod fate;
mod found;
mod likeness;
mod parts;
mod plan;
mod record;
mod report;
#[cfg(test)]
mod tests;
mod text;
mod write;

pub use record::Record;

use super::releases;
use crate::config::Lab;
use crate::error::{Kind, Result, fail_on, problem};
use crate::event::{Problem, Verdict};
use crate::names::{self, count};
use crate::reporter::Reporter;
use found::Standing;
use plan::Plan;

/// Where the new version of a conflicting file goes. Neither Terraform nor Ansible loads a file that ends so.
fn beside(path: &str) -> String {
    format!("{path}.baobab-new")
}

fn plan(lab: &Lab) -> Result<Plan> {
    let (record, shipped) = (Record::load(&lab.root)?, parts::shipped(&releases::all()));
    let standing = Standing::read(lab, &shipped)?;
    Ok(Plan::new(shipped, releases::NEWEST, standing, record))
}

fn up_to_date() -> Problem {
    problem(format!("the lab's files are up to date, at release {}", releases::NEWEST))
}

/// Lists the files, or says why there are none.
fn show(plan: &Plan, reporter: &Reporter<'_>) {
    if !plan.foreign_roots().is_empty() {
        reporter.note(problem("these roots are like none of baobab's, and are left alone").with(plan.foreign_roots()));
    }
    if plan.parts.is_empty() {
        reporter.note(problem("there is nothing to upgrade: no module, root, playbook or role here comes from baobab"));
    } else if plan.is_behind() {
        reporter.table("files", &report::COLUMNS, report::rows(plan));
    } else {
        reporter.note(up_to_date());
    }
}

/// Shows what [`carry_out`] would do.
pub async fn check(lab: &Lab, reporter: &Reporter<'_>) -> Result<()> {
    let plan = plan(lab)?;
    for (name, text) in [("diff", report::diff(&plan)), ("conflicts", report::conflict_diff(&plan))] {
        if !text.is_empty() {
            reporter.text(name, text);
        }
    }
    show(&plan, reporter);
    write::unheld(lab, &plan, reporter).await.into_iter().for_each(|unheld| reporter.warn(unheld));
    if plan.is_behind() {
        reporter.next("baobab upgrade");
    }
    reporter.interrupt.check()
}

pub async fn carry_out(lab: &Lab, reporter: &Reporter<'_>) -> Result<()> {
    let plan = plan(lab)?;
    let unheld = write::unheld(lab, &plan, reporter).await;
    reporter.interrupt.check()?;
    if let Some(unheld) = unheld {
        return Err(unheld.refusal());
    }
    show(&plan, reporter);
    write::write(lab, &plan).inspect_err(|_| reporter.next("baobab upgrade"))?;
    report::changed(&plan).into_iter().for_each(|change| reporter.changed(change));
    if plan.changes_record() {
        reporter.changed(format!("wrote {}", Record::FILE));
    }
    if plan.changes().next().is_some() {
        reporter.next("git diff");
        lab.names().iter().for_each(|env| reporter.next(format!("baobab plan {env}")));
    }
    fail_on(report::conflicts(&plan))
}

/// For `doctor`. None in a repository whose files are all its own.
pub fn finding(lab: &Lab) -> Option<(Verdict, Problem)> {
    let mut plan = match plan(lab) {
        Ok(plan) => plan,
        Err(error) => {
            let verdict = if error.kind == Kind::Refused { Verdict::Warning } else { Verdict::Skipped };
            return error.problems.into_iter().next().map(|problem| (verdict, problem));
        }
    };
    if plan.was_cut() {
        return Some((Verdict::Warning, problem("an upgrade was cut short").hint("`baobab upgrade` finishes it")));
    }
    let is_baobabs = !plan.parts.is_empty();
    plan.parts.retain(plan::PartPlan::is_behind);
    if plan.parts.is_empty() {
        return is_baobabs.then(|| (Verdict::Ok, up_to_date()));
    }
    let places = names::list(plan.parts.iter().map(|part| &part.part.place));
    let behind = problem(format!("the lab is behind this baobab in {}", count(plan.parts.len(), "part"))).at(places);
    Some((Verdict::Warning, behind.hint("`baobab upgrade --check` shows what would change; it works as it is")))
}
