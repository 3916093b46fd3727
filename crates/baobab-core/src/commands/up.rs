//! `up`: the whole pipeline.
//!
//! ```text
//! load → validate → init (when needed) → plan ─→ one plan: VMs, inventory, DNS, playbooks
//!                                                   │ guards, consent
//! apply the saved plan → inventory → zones → prepare → wait for hosts → bootstrap → site → verify DNS → health
//! ```

use crate::configure::Configure;
use crate::desired::Desired;
use crate::error::Result;
use crate::execute::{Run, execute};
use crate::plan::Purpose;
use crate::plan::consent::{self, Given};
use crate::planner::saved::Saved;
use crate::planner::{self, Opening, Planner};
use crate::request::{Options, Scope};
use crate::session::Session;

async fn pipeline(run: &mut Run<'_>, mut planner: Planner<'_>, scope: &Scope) -> Result<Desired> {
    let session = run.session;
    // A stack that waits for another's outputs can only be planned in a later round.
    while let Some(plan) = planner.next_round(run).await? {
        let approved = consent::ask(plan, &mut run.given, session.reporter).await?;
        execute(run, approved).await?;
    }
    let mut desired = planner::desired(run, scope).await?;
    desired.write(session).await?;
    let mut hosts = Configure::new(session, &desired, scope, &planner.circumstances(session))?;
    let steps = async {
        playbooks(&mut hosts).await?;
        hosts.health().await
    };
    let ended = steps.await;
    hosts.finish(ended).await?;
    Ok(desired)
}

async fn playbooks(hosts: &mut Configure<'_>) -> Result<()> {
    hosts.prepare().await?;
    hosts.wait().await?;
    hosts.bootstrap().await?;
    hosts.site().await?;
    hosts.verify().await
}

/// For a verb that asks about health itself.
pub(super) async fn configure(mut hosts: Configure<'_>) -> Result<()> {
    let ended = playbooks(&mut hosts).await;
    hosts.finish(ended).await
}

pub async fn up(session: &Session<'_>, options: &Options) -> Result<()> {
    let (env, reporter) = (&session.env, session.reporter);
    let read = |file: &std::path::PathBuf| Saved::read(&options.path(file)?, file, &env.name, &options.scope());
    let saved = options.plan.as_ref().map(read).transpose()?;
    let scope = saved.as_ref().map_or_else(|| options.scope(), |saved| saved.scope().clone());
    let mut run = planner::open(session, &Purpose::Up, Opening::Apply, &scope, Given::of(options)).await?;
    let ended = pipeline(&mut run, Planner::for_up(&scope, saved, options.snapshot), &scope).await;
    match &ended {
        Ok(desired) => {
            reporter.next(format!("baobab status {}", env.name));
            if let Some(host) = desired.ours(env, &session.journal()).first() {
                reporter.next(format!("baobab ssh {} {host}", env.name));
            }
        }
        Err(_) if run.has_begun => {
            reporter.next(format!("baobab up {}", env.name));
            run.undo.into_iter().for_each(|rollback| reporter.next(rollback));
        }
        Err(_) => {}
    }
    ended.map(drop)
}
