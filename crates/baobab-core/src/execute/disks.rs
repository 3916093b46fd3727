//! Restores and renewals. Each writes down its stage before it begins that, so that the same command can finish it.

use crate::error::{Result, problem};
use crate::event::State;
use crate::names;
use crate::plan::disks::{Note, Renew, Restore};
use crate::plan::{ByHand, Guest, Permit};
use crate::session::Session;
use crate::stacks::{Stacks, by_hand};
use crate::store::journal::{Restoring, Stage};

pub fn note(session: &Session<'_>, note: &Note) -> Result<()> {
    session.record(|journal| match note {
        Note::Restoring(host, record) => drop(journal.restores.insert(host.clone(), record.clone())),
        Note::GivenUp(hosts) => {
            journal.restores.retain(|host, _| !hosts.contains(host));
            journal.renewals.retain(|host, _| !hosts.contains(host));
        }
    })
}

fn advance(session: &Session<'_>, host: &str, change: impl FnOnce(&mut Restoring)) -> Result<()> {
    session.record(|journal| journal.restores.get_mut(host).map(change)).map(drop)
}

/// Proxmox goes on with a restore whose run was cut. If that ends well, it need not be done again.
pub async fn await_cut_restore(session: &Session<'_>, host: &str) -> Result<()> {
    let Some(task) = session.journal().restores.get(host).and_then(|record| record.task.clone()) else { return Ok(()) };
    let (step, platform) = (session.reporter.step("recover")?, session.platform().await?);
    step.host(host, State::Working, "waiting for the restore that was cut");
    match platform.backups().follow(&task, &|progress| step.host(host, State::Working, progress)).await {
        Ok(()) => {
            step.done(format!("the restore of {host} has ended"));
            advance(session, host, |record| (record.stage, record.task) = (Stage::Written, None))
        }
        Err(error) => {
            step.done(format!("the last try failed: {}", error.unless_interrupted()?));
            Ok(())
        }
    }
}

pub async fn restore(stacks: &Stacks<'_>, permit: &Permit<'_, Restore>) -> Result<()> {
    let (session, host) = (stacks.session, &permit.host);
    let (step, platform, guest) =
        (session.reporter.step("restore")?, session.platform().await?, guest(stacks, permit)?);
    let (backups, progress) = (platform.backups(), |progress: &str| step.host(host, State::Working, progress));
    if !permit.is_written {
        progress(&format!("from {}", permit.backup.id));
        backups.make_way(permit, &guest).await?;
        advance(session, host, |record| {
            (record.stage, record.guest, record.task) = (Stage::Writing, guest.id.clone(), None)
        })?;
        session.record_voiding(|journal| {
            journal.renewals.remove(host);
            journal.machine_restored(host, permit.lacks_system)
        })?;
        if let Some(task) = backups.begin_restore(permit, &guest, &progress).await? {
            advance(session, host, |record| record.task = Some(task.clone()))?;
            backups.follow(&task, &progress).await?;
        }
    }
    backups.attach_kept(permit, &guest).await?;
    advance(session, host, |record| (record.stage, record.task) = (Stage::Written, None))?;
    session.reporter.changed(format!("restored {host} from {}", permit.backup.id));
    step.host(host, State::Done, "restored");
    step.done(format!("{host}, as of {}", permit.backup.when()));
    Ok(())
}

/// With the id that Terraform has chosen, where the entry names none.
fn guest(stacks: &Stacks<'_>, restore: &Restore) -> Result<Guest> {
    if !restore.guest.id.is_empty() {
        return Ok(restore.guest.clone());
    }
    let mut objects = stacks.run(&restore.stack).state().into_iter().flat_map(|state| state.live());
    let id = objects.find(|object| object.address == restore.address).and_then(|made| made.machine.as_ref()?.id());
    let id = id.ok_or_else(|| problem(format!("the state has no id for {}", restore.address)))?;
    Ok(Guest { id: id.clone(), ..restore.guest.clone() })
}

pub async fn amend(stacks: &mut Stacks<'_>, permit: &Permit<'_, ByHand>) -> Result<()> {
    let before = stacks.run(&permit.stack).root.state().await?;
    stacks.run_mut(&permit.stack).saw_with_text(before);
    let code = by_hand::run(stacks, permit).await?;
    let run = stacks.run_mut(&permit.stack);
    if code != 0 {
        let typed: Vec<String> = permit.args.iter().map(|word| names::word(word)).collect();
        return Err(problem("the guest is restored, but the state could not be told so").at(typed.join(" ")).into());
    }
    let after = run.root.state().await?;
    run.saw(after);
    Ok(())
}

pub async fn renew(session: &Session<'_>, permit: &Permit<'_, Renew>) -> Result<()> {
    let (host, stage) = (&permit.host, permit.record.stage);
    let (step, platform) = (session.reporter.step("renew")?, session.platform().await?);
    let begin = |stage: Stage, doing: &str| {
        step.host(host, State::Working, doing);
        session.record(|journal| journal.renewals.entry(host.clone()).or_default().stage = stage)
    };
    session.record(|journal| journal.renewals.insert(host.clone(), permit.record.clone()))?;
    let renewals = platform.renewals();
    if stage == Stage::Chosen {
        begin(Stage::Chosen, "stopping")?;
        renewals.set_aside(permit).await?;
    }
    if stage != Stage::Written {
        begin(Stage::Writing, "getting a new system")?;
        session.record_voiding(|journal| {
            journal.machine_made(host);
            vec![host.clone()]
        })?;
        renewals.renew_system(permit).await?;
    }
    begin(Stage::Written, "starting")?;
    renewals.put_back(permit).await?;
    if let Err(error) = renewals.discard_old(permit).await {
        let stays = problem(format!("the old system disk of {host} stays, as an unused disk"));
        let hint = "remove it under the guest's Hardware in Proxmox, once no snapshot holds it";
        session.reporter.warn(stays.at(error.unless_interrupted()?.words()).hint(hint));
    }
    session.record(|journal| journal.renewals.remove(host))?;
    session.reporter.changed(format!("gave {host} a new system disk"));
    step.host(host, State::Done, "renewed");
    step.done(host);
    Ok(())
}
