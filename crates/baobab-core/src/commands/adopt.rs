//! `adopt`: the entries and `import` blocks that take guests over as they are. Each is planned before it is offered.

use std::collections::BTreeSet;

use crate::config::{PlatformKind, Stack};
use crate::error::{Error, Result, fail_on, problem};
use crate::event::{Action, Problem};
use crate::machine::proxmox::entry::Entry;
use crate::machine::proxmox::outage::Outage;
use crate::names;
use crate::planner::imports::{self, Holder};
use crate::platform::Platform;
use crate::session::Session;
use crate::terraform::{GuestMap, Source, Trial};

pub async fn adopt(session: &Session<'_>, ids: &[String]) -> Result<()> {
    let (env, reporter) = (&session.env, session.reporter);
    if env.platform.kind != PlatformKind::Proxmox {
        let elsewhere = problem(format!("{} is not on Proxmox, so it has no guests to adopt", env.name));
        return Err(elsewhere.hint("name an environment whose platform.kind is proxmox").into());
    }
    let (stack, map) = guest_map(session)?;
    let platform = session.platform().await?;
    let (mut entries, mut problems) = draft(session, &platform, &map, ids).await?;
    if !entries.is_empty() {
        let step = reporter.step("trial")?;
        let root = session.root(stack, None).await?;
        let trial = Trial::open(&root, &map, platform.provider_variables()).await?;
        let altered = try_out(&trial, &map, &entries).await?;
        entries.retain(|entry| altered.iter().all(|(id, _)| *id != entry.id));
        problems.extend(altered.into_iter().map(|(_, problem)| problem));
        step.done(format!("{} would be imported with no change", names::count(entries.len(), "guest")));
    }
    if !entries.is_empty() {
        let file = env.lab.show(&map.file);
        let texts: String = entries.iter().map(Entry::text).collect();
        reporter.text("entries", format!("    # Among the other guests in {file}:\n{texts}"));
        let blocks = Vec::from_iter(entries.iter().map(|entry| entry.import_block(&map.module))).join("\n");
        reporter.text("imports", format!("# At the end of that file, until `up` has imported them:\n{blocks}"));
        reporter.next(format!("baobab plan {}", env.name));
    }
    fail_on(problems)
}

fn guest_map<'s>(session: &'s Session<'_>) -> Result<(&'s Stack, GuestMap)> {
    let env = &session.env;
    // Such a file may hold entries, whose names must not be given out again.
    if let Some(file) = env.stacks.iter().flat_map(|stack| Source::of_folder(&stack.dir).unread).next() {
        let unread = problem(format!("can't read {}", env.lab.show(&file)));
        return Err(unread.hint(format!("`baobab validate {}` says what is wrong with it", env.name)).into());
    }
    let Some((stack, map)) = env.stacks.iter().find_map(|stack| Some((stack, GuestMap::of(env, stack)?))) else {
        let foreign =
            problem(format!("no root of {} calls baobab's module proxmox_vm, whose entries these are", env.name));
        let hint = format!(
            "for resources of your own, `baobab drift {0}` prints import blocks, and \
             `baobab tf {0} -- plan -generate-config-out=adopted.tf` then drafts the resources",
            env.name
        );
        return Err(foreign.hint(hint).into());
    };
    if !map.takes_over {
        let old = problem(format!("the module in {} can't take a guest over", env.lab.show(&map.folder)));
        return Err(old.hint("`baobab upgrade` brings it up to date").into());
    }
    Ok((stack, map))
}

fn no_entry(guest: String) -> Problem {
    problem(format!("no entry can take over {guest} as it is"))
        .hint("change these in Proxmox and adopt it again; or leave it out, and add it to platform.ignore")
}

/// An entry for each guest that can have one, and why the others can't.
async fn draft(
    session: &Session<'_>,
    platform: &Platform<'_>,
    map: &GuestMap,
    ids: &[String],
) -> Result<(Vec<Entry>, Vec<Problem>)> {
    let mut held = imports::held_by_others(session);
    held.extend(imports::held_by(session, &session.env));
    // In a map, a second entry of one name silently takes the place of the first.
    let mut names: BTreeSet<String> = map.entries.keys().cloned().collect();
    names.extend(session.written()?.fleet.keys().map(|name| name.to_lowercase()));

    let (mut entries, mut problems, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    let outage = platform.outage().await?;
    let out = on_dead_nodes(platform, &outage, ids).await?;
    if !out.is_empty() {
        let down = problem(format!("{}, so nothing can be read of {}", outage.headline(), names::list(&out)));
        problems.push(down.hint(format!("bring {} back, and run this again", names::list(&outage.down))));
    }
    for id in ids {
        let number: u32 = id.parse().map_err(|_| problem(format!("{id:?} is not a guest's id")))?;
        if !seen.insert(number) || out.contains(id) {
            continue;
        }
        if let Some(Holder { env, host }) = held.get(&number.to_string()) {
            problems.push(problem(format!("the guest {number} is {host} in {env} already")));
            continue;
        }
        let guest = match platform.find(number).await {
            Ok(guest) => guest,
            Err(error) => {
                let fresh = error.unless_interrupted()?.problems.into_iter().filter(|new| !problems.contains(new));
                problems.extend(Vec::from_iter(fresh));
                continue;
            }
        };
        let name = guest.host_name(|name| names.contains(name));
        names.insert(name.clone());
        match Entry::of(&guest, name.clone()) {
            Ok(entry) => entries.push(entry),
            Err(obstacles) => problems.push(no_entry(format!("{name} ({number})")).with(obstacles)),
        }
    }
    Ok((entries, problems))
}

async fn on_dead_nodes(platform: &Platform<'_>, outage: &Outage, ids: &[String]) -> Result<Vec<String>> {
    let guests = if outage.down.is_empty() { Vec::new() } else { platform.guests().await? };
    let out = guests.into_iter().filter(|guest| ids.contains(&guest.id) && outage.down.contains(&guest.node));
    Ok(out.map(|guest| guest.id).collect())
}

/// The guests that their entries would alter, by id.
async fn try_out(trial: &Trial<'_>, map: &GuestMap, entries: &[Entry]) -> Result<Vec<(u32, Problem)>> {
    let (mut batches, mut altered) = (vec![Vec::from_iter(entries)], Vec::new());
    while let Some(batch) = batches.pop() {
        let changes = match (trial.plan(&batch).await.map_err(Error::unless_interrupted), &batch[..]) {
            (Ok(changes), _) => changes,
            (Err(error), [entry]) => {
                let said = error?.problems.into_iter().flat_map(|problem| problem.details);
                let failed = problem(format!("the entry for {} ({}) can't be planned", entry.name, entry.id));
                altered.push((entry.id, failed.with(said)));
                continue;
            }
            // One bad entry fails the whole plan.
            (Err(error), _) => {
                error?;
                batches.extend(batch.iter().rev().map(|entry| vec![*entry]));
                continue;
            }
        };
        for entry in batch {
            let planned = changes.resources.iter().find(|resource| resource.address == entry.address(&map.module));
            if planned.is_none_or(|resource| resource.action != Action::Import) {
                let details = planned.into_iter().flat_map(|resource| &resource.details);
                let details = details.map(|detail| format!("the nearest entry would change {detail}"));
                altered.push((entry.id, no_entry(format!("{} ({})", entry.name, entry.id)).with(details)));
            }
        }
    }
    Ok(altered)
}
