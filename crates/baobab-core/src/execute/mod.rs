//! The one place that carries out an [`Approved`], step by step.

mod backups;
mod disks;
mod exec;
mod guests;
mod patch;
mod reassign;
mod recover;
mod restarts;

use std::collections::BTreeSet;

pub use disks::await_cut_restore;
pub use guests::NO_GUARD;
pub use recover::recover;

use crate::config::{Hook, Stage};
use crate::configure::{Configure, HostSelection, Manner};
use crate::desired::Desired;
use crate::error::{Error, Kind, Result, problem};
use crate::plan::consent::Given;
use crate::plan::{Approved, Migrate, Permit, Permitted, Proofs, Teardown};
use crate::session::{Session, hooks};
use crate::stacks::{Stacks, apply, by_hand, claims, facts};

/// What one command works with, from its first plan to its last step.
pub struct Run<'a> {
    pub session: &'a Session<'a>,
    pub stacks: Stacks<'a>,
    pub given: Given,
    /// The lab as the last plan had it. None once a step may have changed that.
    pub desired: Option<Desired>,
    /// The command that takes the hosts back to how this run found them.
    pub undo: Option<String>,
    /// A plan has had its consent.
    pub has_begun: bool,
}

impl<'a> Run<'a> {
    pub fn new(stacks: Stacks<'a>, given: Given) -> Self {
        Self { session: stacks.session, stacks, given, desired: None, undo: None, has_begun: false }
    }
}

pub async fn execute(run: &mut Run<'_>, approved: Approved) -> Result<()> {
    let session = run.session;
    for permit in approved.permits() {
        run.has_begun |= !matches!(permit, Permitted::Migrate(_));
        match permit {
            Permitted::Hook(Hook::AfterApply) => after_apply(run).await?,
            Permitted::Hook(hook) => hooks::run(session, hook).await?,
            Permitted::OweBootstrap(hosts) => {
                session.record(|journal| hosts.iter().for_each(|host| journal.host(host).needs_bootstrap = true))?;
            }
            Permitted::Migrate(permit) => migrate(&run.stacks, &permit).await?,
            Permitted::Snapshot(permit) => run.undo = Some(guests::snapshot(session, &permit).await?),
            Permitted::Start(permit) => guests::start(session, &permit).await?,
            Permitted::Teardown(permit) => tear_down(session, run.desired.as_ref(), &permit).await?,
            Permitted::Applies(permits) => {
                confirm_proofs(&run.stacks, &approved.proofs()).await?;
                run.stacks.settle_unchanged();
                let planned = run.desired.take();
                if permits.iter().all(|permit| permit.turns.is_empty()) {
                    drop(planned);
                    apply::all(&mut run.stacks, permits).await?;
                } else {
                    restarts::in_turns(run, permits, planned.as_ref()).await?;
                }
            }
            Permitted::Rollback(permit) => guests::roll_back(session, &permit).await?,
            Permitted::DeleteSnapshot(permit) => guests::delete_snapshot(session, &permit).await?,
            Permitted::BackUp(permit) => backups::take(session, &permit).await?,
            Permitted::DeleteBackups(permit) => backups::delete(session, &permit).await?,
            Permitted::Restore(permit) => disks::restore(&run.stacks, &permit).await?,
            Permitted::Amend(permit) => disks::amend(&mut run.stacks, &permit).await?,
            Permitted::Renew(permit) => disks::renew(session, &permit).await?,
            Permitted::Note(note) => disks::note(session, note)?,
            Permitted::ByHand(permit) => session.reporter.exit_as(by_hand::run(&run.stacks, &permit).await?),
            Permitted::Reassign(permit) => reassign::run(session, &permit)?,
            Permitted::Patch(permit) => patch::all(session, &permit, run.given.allows_outage()).await?,
            Permitted::Exec(permit) => {
                exec::run(session, run.desired.as_ref().expect("its hosts come from the desired lab"), &permit).await?;
            }
        }
    }
    run.stacks.settle_unchanged();
    Ok(())
}

/// It is owed by any apply, this run's or one that was cut.
async fn after_apply(run: &mut Run<'_>) -> Result<()> {
    let session = run.session;
    if !session.journal().owes_after_apply {
        return Ok(());
    }
    run.desired = None;
    hooks::run(session, Hook::AfterApply).await?;
    session.record(|journal| journal.owes_after_apply = false)
}

async fn migrate(stacks: &Stacks<'_>, permit: &Permit<'_, Migrate>) -> Result<()> {
    let run = stacks.run(&permit.from.owner.stack);
    let moved = run.root.migrate(permit).await?;
    stacks.session.reporter.changed(format!("moved the state from {} to {}", permit.from.place, permit.to));
    claims::record(stacks.session, run, &moved)
}

/// A question or a hook may have taken long. What let a machine go unnamed must hold as it goes.
async fn confirm_proofs(stacks: &Stacks<'_>, proofs: &Proofs) -> Result<()> {
    let mut ended = Vec::new();
    if !proofs.absent.is_empty() {
        let guests = stacks.session.platform().await?.guests().await?;
        let back = guests.iter().filter(|guest| proofs.absent.contains(&guest.id));
        ended.extend(back.map(|guest| format!("{} is there again", guest.id)));
    }
    for proof @ (stack, address, _) in &proofs.half_made {
        let state = stacks.run(stack).root.state().await?;
        if !facts::proofs(stacks.session, [(stack.as_str(), &state)]).half_made.contains(proof) {
            ended.push(format!("{address} may have been put to use"));
        }
    }
    if ended.is_empty() {
        return Ok(());
    }
    Err(problem("a machine that the plan took for empty may no longer be").with(ended).hint("run this again").refusal())
}

async fn tear_down(session: &Session<'_>, desired: Option<&Desired>, permit: &Permit<'_, Teardown>) -> Result<()> {
    let wanted: BTreeSet<String> = match &permit.hosts {
        Ok(hosts) => hosts.iter().cloned().collect(),
        Err(why) => {
            session.reporter.skipped("teardown", *why);
            return Ok(());
        }
    };
    let desired = desired.expect("a teardown's hosts come from the desired lab");
    let manner = Manner { staged: true, ..Manner::default() };
    let mut hosts = Configure::with(session, desired, HostSelection::default(), manner)?;
    let ended = hosts.play_all("teardown", &session.env.playbooks[&Stage::Teardown], &wanted).await;
    hosts.finish(ended.map(drop)).await.map_err(with_teardown_hint)
}

pub fn with_teardown_hint(mut error: Error) -> Error {
    if error.kind == Kind::Failed {
        let stopped = problem("the teardown can't be done, so nothing was destroyed");
        error.problems.push(stopped.hint("mend it, or pass --skip-teardown to leave behind what it would remove"));
    }
    error
}
