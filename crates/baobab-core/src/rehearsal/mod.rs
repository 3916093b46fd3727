//! An environment's own inventory, zones and playbooks, run on throwaway copies of its hosts.
//!
//! The copies are containers on a network with no way out but a [`proxy`]. Ansible and ssh run in a
//! [jail](crate::process::jail) on that network, and baobab stays outside. What it records goes to a [`place`] of the
//! rehearsal's own, and the generated files are only staged.

mod cache;
mod checkout;
mod copies;
mod describe;
mod fleet;
mod kept;
mod network;
mod place;
mod playbooks;
mod podman;
mod proxy;
mod room;
mod trial;

use std::collections::BTreeSet;
use std::rc::Rc;

pub use kept::shell;
pub use place::rehearsed;

use crate::desired::{Rehearsed, checks};
use crate::error::{Result, fail_on, problem};
use crate::event::Verdict;
use crate::files;
use crate::names::{self, count};
use crate::request::Scope;
use crate::session::Session;
use crate::store::{self, rehearsals};
use cache::Cache;
use describe::Version;
use fleet::Fleet;
use kept::Kept;
use place::Place;
use podman::Podman;
use proxy::{Proxy, Rules};
use trial::{Trial, of_commit};

#[derive(Clone, Copy)]
pub struct Wish<'a> {
    /// A commit to build first.
    pub from: Option<&'a str>,
    pub limit: Option<&'a str>,
    pub keep: bool,
    /// No cached image is used.
    pub fresh: bool,
}

/// Ends a kept rehearsal, and deletes the images and all else but the results.
pub async fn remove(session: &Session<'_>) -> Result<()> {
    let (env, home) = (&session.env, store::home(&session.env));
    let podman = Podman::new(&session.runner, &home)?;
    let containers = podman.remove_containers().await?;
    let images = Cache::open(&home, &podman).await.map_or(0, |cache| cache.hosts.len());
    podman.keep_images(&BTreeSet::new()).await?;
    place::clear(&home, &session.runner.scratch)?;
    let stays = [home.join("lock"), home.join("scratch"), rehearsals::file(&env.lab, &env.name)];
    files::entries(&home).iter().filter(|path| !stays.contains(path)).try_for_each(|path| files::remove(path))?;
    let removed = format!("removed {} and {}", count(containers, "container"), count(images, "cached image"));
    session.reporter.finding("rehearsal", Verdict::Ok, problem(removed));
    Ok(())
}

pub async fn rehearse(session: &mut Session<'_>, wish: Wish<'_>) -> Result<()> {
    let home = store::home(&session.env);
    let podman = Podman::new(&session.runner, &home)?;
    place::clear(&home, &session.runner.scratch)?;
    let place = Place::new(&session.env, &session.runner).await?;
    session.runner.jail = Some(Rc::new(place.jail(&session.env, &session.runner).await?));
    // What the playbooks need of them fails by itself, and most are for what is not rehearsed.
    session.secrets.do_without();

    let ended = with_place(session, &podman, &place, wish).await;
    files::remove(&home.join("from"))?;
    if !home.join("kept.json").exists() {
        podman.remove_containers().await?;
    }
    ended
}

/// The working tree's, with no mistake that `up` would stop at.
async fn present<'a>(session: &'a Session<'a>, place: &Place, limit: Option<&str>) -> Result<Version<'a>> {
    let step = session.reporter.step("hosts")?;
    let version = Version::of(session, describe::written(session).await?, limit, &place.public_key).await?;
    session.secrets.missed().into_iter().for_each(|missed| session.reporter.warn(missed));
    let scope = Scope { limit: limit.map(String::from), ..Scope::default() };
    fail_on(checks::problems(&version.desired, session, &scope))?;
    if version.copies.is_empty() {
        let none = problem(format!("{} has no host that a container can stand in for", session.env.name));
        return Err(none.with(version.gaps.lines()).into());
    }
    step.done(count(version.copies.len(), "host"));
    Ok(version)
}

/// The lab as a commit had it.
async fn open_commit<'a>(session: &Session<'a>, place: &Place, reference: &str) -> Result<(Session<'a>, String)> {
    let (env, into) = (&session.env, place.home.join("from"));
    let checkout::Checkout { lab, commit } = checkout::of(&session.runner, &env.lab, reference, &into).await?;
    let then = lab.environment(&env.name).map_err(|error| of_commit(error, &commit))?;
    Ok((session.beside(rehearsed(then, &place.home))?, commit))
}

async fn past<'a>(session: &'a Session<'a>, place: &Place, limit: Option<&str>) -> Result<Version<'a>> {
    let version = Version::of(session, describe::written(session).await?, limit, &place.public_key).await?;
    fail_on([version.desired.hosts.problems.clone(), checks::playbook_problems(&version.desired, session)].concat())?;
    Ok(version)
}

async fn with_place(session: &Session<'_>, podman: &Podman<'_>, place: &Place, wish: Wish<'_>) -> Result<()> {
    let (env, reporter) = (&session.env, session.reporter);
    let earlier = match wish.from {
        Some(reference) => Some(open_commit(session, place, reference).await?),
        None => None,
    };
    let clearing = async {
        podman.remove_containers().await?;
        Cache::open(&place.home, podman).await
    };
    let (now, cache, sources) =
        tokio::join!(present(session, place, wish.limit), clearing, proxy::sources(&env.rehearsal));
    let (mut now, mut cache) = (now?, cache?);
    let mut then = match &earlier {
        Some((session, commit)) => {
            Some(past(session, place, wish.limit).await.map_err(|error| of_commit(error, commit))?)
        }
        None => None,
    };
    match sources {
        Ok(text) => place.shared.write("debian.sources", &text)?,
        Err(unreached) => reporter.note(unreached),
    }
    for version in then.iter_mut().chain([&mut now]) {
        let copies = version.copies.iter().map(|(name, copy)| (name.clone(), copy.address())).collect();
        version.desired.rehearsed = Some(Rehearsed { copies, relay: place.shared.socket("dns") });
    }
    let versions: Vec<&Version<'_>> = then.iter().chain([&now]).collect();
    place.announce(session.runner.jail.as_ref().expect("it has been opened"), &versions)?;
    let members = versions.iter().flat_map(|version| &version.desired.members);
    let barred: BTreeSet<_> = members.flat_map(|member| member.addresses.iter().copied()).collect();
    let proxy =
        Proxy::start(&place.shared.socket("proxy"), Rules { settings: env.rehearsal.clone(), barred: barred.clone() })?;

    let step = reporter.step("image")?;
    let base = podman.base_image().await?;
    let mut fleet = Fleet::open(podman, place, &base).await?;
    step.done("Debian 13");

    let then = then.as_ref().zip(earlier.as_ref().map(|(_, commit)| commit.as_str()));
    let ended = Trial { now: &now, then, base: &base, podman, wish }.run(&mut fleet, &mut cache).await;
    proxy.refusals().into_iter().for_each(|refusal| reporter.warn(refusal));
    if wish.keep && reporter.interrupt.check().is_ok() && !fleet.running.is_empty() {
        let users = fleet.running.iter().map(|(name, copy)| (name.clone(), copy.user.clone())).collect();
        Kept { users, barred }.save(&place.home)?;
        let host = fleet.running.keys().next().map(|host| names::word(host)).unwrap_or_default();
        reporter.next(format!("baobab ssh {} {host} --rehearsal", env.name));
        reporter.next(format!("baobab rehearse {} --remove", env.name));
    }
    ended
}
