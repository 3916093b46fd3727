//! The pipeline, and the commands that run a part of it.
//!
//! ```text
//! load → validate → init (when needed) → plan ─→ one plan: VMs, inventory, DNS, playbooks
//!                                                   │ consent
//! apply the saved plan → inventory → zones → prepare → wait for hosts → bootstrap → site → verify DNS
//! ```

mod agenda;
mod apply;
mod census;
mod checks;
mod consent;
mod crew;
mod deploy;
mod destroy;
mod generate;
pub mod hooks;
mod losses;
mod offline;
mod picture;
mod power;
mod preview;
mod proposal;
mod reach;
mod rebuild;
mod recover;
pub mod saved;
mod shell;
pub mod snapshots;
mod stacks;
mod tf;
mod verify;

pub use deploy::{deploy, inventory};
pub use destroy::destroy;
pub use offline::{Sketch, sketch};
pub use picture::Picture;
pub use preview::preview;
pub use proposal::Proposal;
pub use rebuild::rebuild;
pub use recover::recover;
pub use shell::{ssh, trust};
pub use stacks::Stacks;
pub use tf::tf;
pub use verify::differences;

use crate::error::Result;
use crate::event::Verdict;
use crate::session::Session;
use agenda::{Agenda, Scope};

pub async fn up(session: &Session<'_>) -> Result<()> {
    let mut stacks = Stacks::open(session, true).await?;
    let mut proposal = match &session.options.plan {
        Some(file) => saved::load(&mut stacks, file).await?,
        None => Proposal::make(&mut stacks).await?,
    };
    proposal.put(session).await?;
    hooks::run(session, "before_up").await?;
    let snapshot = snapshots::before_up(session, &proposal).await?;

    let converged = converge(&mut stacks, &mut proposal).await;
    if converged.is_ok() {
        suggest(session, &proposal.picture);
    } else {
        session.reporter.next(format!("baobab up {}", session.env.name));
        snapshot.into_iter().for_each(|rollback| session.reporter.next(rollback));
    }
    converged
}

/// All that follows consent.
async fn converge(stacks: &mut Stacks<'_>, proposal: &mut Proposal) -> Result<()> {
    let session = stacks.session;
    let forced = &session.options.bootstrap;
    session.record(|journal| forced.iter().for_each(|host| journal.host(host).needs_bootstrap = true))?;
    let mut applied = stacks.apply(proposal).await?;
    while stacks.is_waiting() {
        *proposal = Proposal::make(stacks).await?;
        proposal.put(session).await?;
        applied |= stacks.apply(proposal).await?;
    }
    if applied {
        hooks::run(session, "after_apply").await?;
        proposal.picture = stacks.applied_picture().await?;
    }
    proposal.picture.write(session).await?;
    let agenda = Agenda::new(session, &proposal.picture, &Scope::of_options(session));
    crew::configure(session, &proposal.picture, &agenda).await
}

fn suggest(session: &Session<'_>, picture: &Picture) {
    let env = &session.env.name;
    session.reporter.next(format!("baobab status {env}"));
    if let Some(host) = picture.ours(session).first() {
        session.reporter.next(format!("baobab ssh {env} {host}"));
    }
}

pub async fn plan(session: &Session<'_>) -> Result<()> {
    let (options, reporter) = (&session.options, session.reporter);
    let mut stacks = Stacks::open(session, options.out.is_some()).await?;
    let proposal = Proposal::make(&mut stacks).await?;
    proposal.show(session)?;
    let mut pending = proposal.plan.has_changes();
    if options.check {
        let findings = preview(session, &proposal).await?;
        pending |= findings.iter().any(|(verdict, _)| *verdict == Verdict::Drift);
        findings.into_iter().for_each(|(verdict, problem)| reporter.finding("ansible", verdict, problem));
    }
    let mut next = format!("baobab up {}", session.env.name);
    match &options.out {
        Some(file) => {
            saved::save(&stacks, &proposal, file).await?;
            next += &format!(" --plan {}", consent::word(&file.to_string_lossy()));
        }
        None => next += &proposal::narrowing_flags(options),
    }
    if pending || options.out.is_some() {
        reporter.next(next + &consent::flags(&proposal.plan.losses));
    }
    if pending && options.detailed_exitcode {
        reporter.pending();
    }
    Ok(())
}
