//! The two plans of `restore`.
//!
//! The first puts the backup in the host's place. A machine that the state lacks is made by Terraform and then
//! overwritten, so that the state has it just as its files describe it; one that can't be made is imported instead.
//! The second has Terraform give the restored guest the settings of its entry, and starts it.

mod place;
mod target;

use std::collections::BTreeSet;

pub use target::Target;

use super::backups::Holders;
use super::fit::{self, Fit};
use super::{cover, evidence};
use crate::config::Hook;
use crate::error::{Result, problem};
use crate::event::{self, Action, Problem};
use crate::execute::Run;
use crate::machine::backup::{Backup, Holder, Shelf};
use crate::names;
use crate::plan::disks::{Note, Restore, There};
use crate::plan::{Apply, Plan, Resource, Step};
use crate::platform::Backups;
use crate::request::Scope;
use crate::session::Session;
use crate::stacks::{Stacks, steps};
use crate::store::journal::{Restoring, Stage};
use place::Place;

/// What has to be known of the first plan afterwards.
pub struct Chosen {
    pub is_foreign: bool,
    pub lacks_system: bool,
}

pub async fn writing(run: &mut Run<'_>, target: &mut Target, from: Option<&str>) -> Result<(Plan, Chosen)> {
    let (session, host) = (run.session, target.host.clone());
    let (platform, cut) = (session.platform().await?, session.journal().restores.get(&host).cloned());
    let (backups, mut shown) = (platform.backups(), event::Plan::default());
    let holder = Holders::of(session)?.host(&host, target.id(), target.guest_name());
    let shelf = backups.shelf(&holder.guest.iter().cloned().collect()).await?;
    let backup = choose(session, &backups, &shelf, &holder, from, cut.as_ref()).await?;
    let (contents, is_own) = (backups.contents(&backup).await?, backups.belongs(&shelf, &holder, &backup.id).await?);
    let place = Place::find(session, &platform, target, &backup, &contents, cut.as_ref()).await?;
    let (made, place) = make_first(&mut run.stacks, target, place).await?;

    let was_at = |stage: Stage| cut.as_ref().filter(|cut| cut.stage == stage);
    let is_written = was_at(Stage::Written).is_some_and(|cut| cut.from == backup.id && place.is_hosts());
    // Once one restore is written, another backup is another restore.
    let cut = cut.as_ref().filter(|cut| is_written || cut.stage != Stage::Written);
    let mut restore = Restore {
        host: host.clone(),
        stack: target.stack.clone(),
        address: target.address.clone(),
        is_foreign: !is_own,
        lacks_system: contents.lacks_system,
        guest: place.guest.clone(),
        there: if is_written { There::Blank } else { place.there.clone() },
        is_made_first: !made.is_empty(),
        is_written,
        slots: target.slots.clone(),
        shape: target.shape().cloned(),
        kept: cut.filter(|cut| cut.stage != Stage::Chosen).map(|cut| cut.kept.clone()).unwrap_or_default(),
        backup,
    };
    let mut evidence = evidence::of(&run.stacks, &Scope::default())?;
    if !is_written {
        let examined = backups.examine(&restore, &contents).await?;
        if examined.is_hollow && !place.is_strangers && was_at(Stage::Writing).is_some() {
            restore.there = There::Blank;
        }
        restore.kept.extend(examined.kept);
        restore.kept.retain(|slot, _| !contents.slots.contains(slot));
        let fit = Fit::of(examined.findings);
        (evidence.obstacles, shown.notes) = (fit.obstacles, fit.notes);
    }
    evidence.proofs.absent.extend(place.absent.clone());
    evidence.strangers.extend(place.is_strangers.then(|| host.clone()));
    shown.notes.extend(notes(&restore, &shelf, from, cut.is_some()));

    let chosen = Chosen { is_foreign: restore.is_foreign, lacks_system: restore.lacks_system };
    let mut steps = vec![Step::Note(Note::Restoring(host, record(&restore, cut, session.run_id())))];
    steps.extend(made.into_iter().map(Step::Apply));
    steps.push(Step::Restore(Box::new(restore)));
    steps.extend(place.amendments(target).into_iter().map(Step::Amend));
    let plan = Plan::new(target.purpose(), evidence, steps).showing(shown);
    Ok((cover::add(session, &run.given, plan).await?, chosen))
}

/// What the journal holds as the plan begins.
fn record(restore: &Restore, cut: Option<&Restoring>, run: String) -> Restoring {
    let new = Restoring { was_absent: restore.there == There::Nothing, ..Restoring::default() };
    let Restoring { stage, was_absent, mut runs, undo, .. } = cut.cloned().unwrap_or(new);
    runs.insert(run);
    Restoring {
        from: restore.backup.id.clone(),
        guest: restore.guest.id.clone(),
        kept: restore.kept.clone(),
        task: None,
        // Until it is written to, the host may have run on since that backup.
        undo: undo.filter(|_| stage != Stage::Chosen),
        stage,
        was_absent,
        runs,
    }
}

/// A restore that was cut goes on with its own backup, and never takes one that it made of what it overwrites.
async fn choose(
    session: &Session<'_>,
    backups: &Backups<'_>,
    shelf: &Shelf,
    holder: &Holder,
    from: Option<&str>,
    cut: Option<&Restoring>,
) -> Result<Backup> {
    let (env, host) = (&session.env.name, &holder.host);
    let begun = cut.filter(|cut| cut.stage != Stage::Chosen).map(|cut| &*cut.from);
    let is_older = |backup: &Backup| !backup.mark().zip(cut).is_some_and(|(mark, cut)| cut.runs.contains(&mark.run));
    let (found, missing) = match from.or(begun) {
        Some(id) => (shelf.get(id), format!("backup {id}")),
        None => (backups.newest(shelf, holder, is_older).await?, format!("backup of {host}")),
    };
    let list = format!("`baobab backup list {env}` shows those that there are, and --from takes any by its id");
    match (found, shelf.gaps.first()) {
        (Some(backup), _) if backup.is_damaged => {
            Err(problem(format!("the backup {} is damaged", backup.id)).hint(list).refusal())
        }
        (Some(backup), _) => Ok(backup.clone()),
        (None, None) => Err(problem(format!("there is no {missing}")).hint(list).into()),
        (None, Some(gap)) => {
            let unseen = problem(format!("no {missing} can be seen")).with(shelf.gaps.iter().map(|gap| &gap.message));
            Err(unseen.hint(gap.hint.clone().unwrap_or(list)).into())
        }
    }
}

/// The applies that have to come before the restore, and the place as it is with them.
async fn make_first(stacks: &mut Stacks<'_>, target: &mut Target, mut place: Place) -> Result<(Vec<Apply>, Place)> {
    if !place.may_be_made {
        return Ok((Vec::new(), place));
    }
    target.plan(stacks, place.absent.is_some()).await?;
    let applies = steps::applies(stacks)?;
    let is_blocked = applies.iter().flat_map(|apply| &apply.resources).any(|one| !one.effects.blockers.is_empty());
    // Its template may have gone with a node.
    if target.shape().is_some() && (is_blocked || !fit::check(stacks, &[]).await?.obstacles.is_empty()) {
        return Ok((Vec::new(), place));
    }
    place.leave_to_terraform(target, target.change(stacks).is_some_and(Resource::goes));
    Ok((applies, place))
}

fn notes(restore: &Restore, shelf: &Shelf, from: Option<&str>, was_cut: bool) -> Vec<Problem> {
    let (host, mut notes) = (&restore.host, Vec::new());
    if restore.is_written {
        notes.push(problem(format!("an earlier run has written it to {host}, so this one only finishes that")));
    } else if was_cut {
        notes.push(problem(format!("this takes up a restore of {host} that was cut")));
    }
    if restore.is_foreign {
        let whose = restore.backup.mark().map(|mark| format!("it is of {} in {}", mark.host, mark.env));
        notes.push(problem(format!("that backup is not known to be of {host}")).with(whose));
    }
    if restore.lacks_system {
        notes.push(problem("that backup holds only data disks, since its container had vanished"));
    }
    if let There::Stranded(node) = &restore.there {
        let twin =
            problem(format!("the old guest of {host} stays on {node}, and would start there with the same address"));
        notes.push(twin.hint(format!("before {node} comes back, as root move its file out of /etc/pve/nodes/{node}")));
    }
    if from.is_none() && !shelf.gaps.is_empty() {
        notes.push(problem("a newer backup may be out of sight").with(shelf.gaps.iter().map(|gap| &gap.message)));
    }
    notes
}

/// It never loses anything: a change that would is left for `up`, and said.
pub async fn settling(run: &mut Run<'_>, target: &mut Target, chosen: &Chosen) -> Result<Plan> {
    let (session, stacks, host) = (run.session, &mut run.stacks, target.host.clone());
    target.plan(stacks, false).await?;
    let (mut applies, fit) = (steps::applies(stacks)?, fit::check(stacks, &[]).await?);
    let own = target.change(stacks).cloned();
    let mut doubts: Vec<String> = fit.obstacles.into_iter().map(|obstacle| obstacle.message).collect();
    doubts.extend(applies.iter().flat_map(|apply| &apply.resources).flat_map(doubts_about));
    if !doubts.is_empty() {
        let left = problem(format!("{host} is restored, but is not as its entry says")).with(&doubts);
        let hint = format!(
            "`baobab plan {}` shows it; make the entry fit the guest, or it may be lost again",
            session.env.name
        );
        session.reporter.warn(left.hint(hint));
        target.drop_plan(stacks);
        applies.clear();
    }
    let is_started = !applies.is_empty() && own.iter().flat_map(|own| &own.effects.words).any(|word| word == "starts");
    let is_news = own.as_ref().is_some_and(|own| own.details.iter().any(|detail| !detail.starts_with("started")));
    // With another host's name and address, it would be in that host's way.
    let may_run = target.shape().is_none_or(|shape| shape.runs && (doubts.is_empty() || !chosen.is_foreign));
    let id = session.journal().restores.get(&host).map(|record| record.guest.clone());
    let guest = session.platform().await?.guests().await?.into_iter().find(|guest| Some(&guest.id) == id.as_ref());

    let is_shown = is_news && !applies.is_empty();
    let mut steps: Vec<Step> = applies.into_iter().map(Step::Apply).collect();
    // Proxmox's list lags behind, and may still have it running.
    let stopped = guest.filter(|guest| may_run && !is_started && (!guest.runs() || target.shape().is_some()));
    steps.extend(stopped.map(|guest| Step::Start([(host, guest)].into())));
    steps.push(Step::Hook(Hook::AfterApply));
    let plan = Plan::new(target.purpose(), evidence::of(stacks, &Scope::default())?, steps);
    Ok(if is_shown { plan.showing(event::Plan { notes: fit.notes, ..event::Plan::default() }) } else { plan })
}

fn doubts_about(resource: &Resource) -> BTreeSet<String> {
    let mut doubts: BTreeSet<String> = resource.effects.losses.iter().cloned().collect();
    doubts.extend(resource.effects.blockers.iter().map(|(why, _)| why.clone()));
    match resource.action {
        Action::Create if resource.new.is_some() => drop(doubts.insert("Terraform doesn't find it".into())),
        _ if resource.goes() && !resource.is_helper => {
            doubts.insert(format!(
                "{} would be replaced or deleted: {}",
                resource.name(),
                names::list(&resource.details)
            ));
        }
        _ => {}
    }
    doubts
}
