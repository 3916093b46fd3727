//! `rehearse`: the environment's playbooks on throwaway copies of its hosts. It changes no machine, and runs no hook.

use crate::config::Environment;
use crate::error::Result;
use crate::rehearsal::{self, Wish};
use crate::reporter::Reporter;
use crate::request::Options;
use crate::session::Session;
use crate::store::rehearsals;

pub async fn rehearse(env: Environment, options: &Options, reporter: &Reporter<'_>) -> Result<()> {
    let home = rehearsals::home(&env.lab, &env.name);
    let mut session = Session::begin(rehearsal::rehearsed(env, &home), "rehearse", reporter)?;
    session.note_commit().await?;
    let (from, limit) = (options.from.as_deref(), options.limit.as_deref());
    reporter.conclude(match options.remove {
        true => rehearsal::remove(&session).await,
        false => {
            rehearsal::rehearse(&mut session, Wish { from, limit, keep: options.keep, fresh: options.fresh }).await
        }
    });
    session.end()
}
