//! From the first copy's start to the verdict.

use std::collections::BTreeMap;

use super::Wish;
use super::cache::{self, Cache, Saved};
use super::copies::Gaps;
use super::describe::Version;
use super::fleet::Fleet;
use super::playbooks::{self, Aside};
use super::podman::Podman;
use crate::error::{Error, Kind, Result, problem};
use crate::event::{Rehearsal, Verdict};
use crate::names::{self, count};
use crate::store::rehearsals;

const STAND_ASIDE: &str =
    "a task that only the real lab can serve stands aside with `when: not baobab_rehearsal | default(false)`";

pub fn of_commit(mut error: Error, commit: &str) -> Error {
    if error.kind == Kind::Failed {
        error
            .problems
            .push(problem(format!("that is of the lab as {commit} had it, so the working tree was not tried")));
    }
    error
}

/// Their hints are about the real hosts.
fn of_copies(mut error: Error) -> Error {
    for problem in
        error.problems.iter_mut().filter(|problem| problem.hint.as_ref().is_some_and(|hint| hint.contains("`baobab ")))
    {
        problem.hint = None;
    }
    if let Some(last) = error.problems.last_mut() {
        last.hint.get_or_insert(STAND_ASIDE.into());
    }
    error
}

pub struct Trial<'a> {
    pub now: &'a Version<'a>,
    /// With its commit.
    pub then: Option<(&'a Version<'a>, &'a str)>,
    pub base: &'a str,
    pub podman: &'a Podman<'a>,
    pub wish: Wish<'a>,
}

impl Trial<'_> {
    pub async fn run(&self, fleet: &mut Fleet<'_>, cache: &mut Cache) -> Result<()> {
        let (now, limit, reporter) = (self.now, self.wish.limit, self.now.session.reporter);
        if let Some((then, commit)) = self.then {
            fleet.become_that_of(then, &BTreeMap::new()).await?;
            playbooks::build(then, limit, commit).await.map_err(|error| of_commit(of_copies(error), commit))?;
        }
        let upgraded = fleet.running.keys().filter(|host| now.copies.contains_key(*host)).cloned().collect();
        let origins = cache::origins(now, self.base);
        let cached = if self.then.is_some() || self.wish.fresh { BTreeMap::new() } else { cache.usable(&origins) };
        if !cached.is_empty() {
            let started = problem(format!(
                "starting from cached images of the last good rehearsal: {}",
                names::list(cached.keys())
            ));
            reporter.note(started.hint("--fresh starts from bare hosts, as a rebuild would"));
        }
        fleet.become_that_of(now, &cached).await?;

        let (mut aside, mut gaps) = (Aside::new(), Gaps::default());
        let ended = playbooks::run(now, limit, &upgraded, &mut aside, &mut gaps).await;
        reporter.interrupt.check()?;
        self.conclude(ended.is_ok(), &cached, &aside, gaps)?;
        ended.map_err(of_copies)?;
        let played = aside.keys().filter(|host| now.copies.contains_key(*host)).count();
        if played > 0 {
            let step = reporter.step("cache")?;
            // The rehearsal has passed all the same, as on a disk that is too full for the images.
            match cache.save(now, self.podman, &origins, &cached, &aside).await {
                Ok(()) => step.done(count(played, "image")),
                Err(unsaved) => unsaved.problems.into_iter().for_each(|why| reporter.warn(why)),
            }
            self.podman.keep_images(&cache.images()).await?;
        }
        Ok(())
    }

    /// Says what was not rehearsed, and leaves the result for plans to find.
    fn conclude(&self, passed: bool, cached: &BTreeMap<String, Saved>, aside: &Aside, mut gaps: Gaps) -> Result<()> {
        let session = self.now.session;
        let (env, reporter) = (&session.env, session.reporter);
        let skipped =
            cached.iter().filter(|(host, _)| !aside.contains_key(*host)).map(|(host, saved)| (host, &saved.aside));
        for (host, own) in aside.iter().chain(skipped) {
            own.iter().for_each(|task| gaps.add(format!("the task \"{task}\", which stood aside"), host));
        }
        let not_rehearsed = [self.now.gaps.lines(), gaps.lines()].concat();
        if !not_rehearsed.is_empty() {
            reporter.finding("rehearsal", Verdict::Skipped, problem("not rehearsed:").with(&not_rehearsed));
        }
        let hosts = Vec::from_iter(self.now.copies.keys().cloned());
        if passed {
            let verdict = format!("passed on {}, where a second site changes nothing", names::list(&hosts));
            reporter.finding("rehearsal", Verdict::Ok, problem(verdict));
        }
        let rehearsal = Rehearsal {
            run: session.run_id(),
            at: jiff::Timestamp::now().to_string(),
            passed,
            hosts,
            limit: self.wish.limit.map(String::from),
            from: self.then.map(|(_, commit)| commit.into()),
            cached: !cached.is_empty(),
            not_rehearsed,
        };
        rehearsals::add(&env.lab, &env.name, &self.now.inputs, rehearsal)
    }
}
