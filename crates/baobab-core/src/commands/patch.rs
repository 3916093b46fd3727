//! `patch`: hosts' packages, upgraded with nothing left unserved.

use crate::error::{Result, fail_on, gather};
use crate::names::word;
use crate::planner;
use crate::request::Options;
use crate::session::Session;

pub async fn patch(session: &Session<'_>, options: &Options) -> Result<()> {
    session.secrets.do_without();
    let mut run = super::without_stacks(session, options);
    let (plan, unasked) = planner::patch::plan(&run.stacks, options).await?;
    let ended = if options.check {
        if plan.has_changes() {
            session.reporter.next(format!("baobab patch {}{}", session.env.name, flags(options)));
        }
        plan.review(session.reporter)
    } else {
        super::carry_out(&mut run, plan).await
    };
    gather([fail_on(unasked), ended]).map(drop)
}

/// Those with which it makes the same plan.
fn flags(options: &Options) -> String {
    let limit = options.limit.iter().map(|limit| format!(" --limit {}", word(limit)));
    let plain = [
        (" --no-reboot", options.no_reboot),
        (" --snapshot", options.snapshot),
        (" --allow-outage", options.allow_outage),
    ];
    limit.chain(plain.into_iter().filter(|(_, given)| *given).map(|(flag, _)| flag.into())).collect()
}
