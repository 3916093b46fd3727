//! The running copies: starting them, and taking them from one version of the lab to the next.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};

use super::cache::Saved;
use super::copies::{self, Copies, HostCopy};
use super::describe::Version;
use super::place::Place;
use super::podman::Podman;
use crate::error::{Result, gather};
use crate::names::{self, count};
use crate::store::journal::{HostRecord, KeyTrust, LastRun};

const AT_ONCE: usize = 8;

pub struct Fleet<'a> {
    podman: &'a Podman<'a>,
    place: &'a Place,
    base: &'a str,
    /// Its first process.
    hub: u32,
    pub running: Copies,
}

impl<'a> Fleet<'a> {
    /// With no host yet.
    pub async fn open(podman: &'a Podman<'a>, place: &'a Place, base: &'a str) -> Result<Self> {
        let hub = podman.start_hub(base, &place.shared.path).await?;
        Ok(Self { podman, place, base, hub, running: Copies::new() })
    }

    /// Leaves exactly this version's copies running, and notes in its journal what each is owed.
    pub async fn become_that_of(&mut self, version: &Version<'_>, cached: &BTreeMap<String, Saved>) -> Result<()> {
        let (session, podman) = (version.session, self.podman);
        let (step, jail) =
            (session.reporter.step("copies")?, session.runner.jail.as_ref().expect("a rehearsal has one"));
        jail.join_network(self.hub)?;
        self.place.lead_to(jail, version)?;

        // A guest whose address or disks change is restarted, and keeps its files.
        let mut images: BTreeMap<&String, String> =
            cached.iter().map(|(name, saved)| (name, saved.image.clone())).collect();
        for (name, _) in self.running.iter().filter(|(name, old)| version.copies.get(*name) != Some(old)) {
            if version.copies.contains_key(name) {
                images.insert(name, podman.save(name).await?);
            }
            podman.remove_host(name).await?;
        }
        let (shared, controller) = (&self.place.shared.path, copies::controller(&version.desired));
        let start = async |(name, copy): (&String, &HostCopy)| {
            session.reporter.interrupt.check()?;
            let image = images.get(name).map_or(self.base, String::as_str);
            let pid = podman.start_host(name, copy, image, shared, &version.public_key).await?;
            podman.connect(self.hub, pid, copy, controller).await
        };
        let due = version.copies.iter().filter(|(name, copy)| self.running.get(*name) != Some(copy));
        gather(stream::iter(due.map(start)).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await)?;

        let record = |name: &String| {
            let (saved, needs_bootstrap) =
                (cached.get(name), !cached.contains_key(name) && !self.running.contains_key(name));
            let last_run =
                saved.map(|saved| LastRun { run: saved.run.clone(), at: jiff::Timestamp::now(), good: true });
            let inputs = saved.and_then(|saved| saved.inputs.clone());
            let record = HostRecord { made: true, booting: true, key: KeyTrust::Open, ..HostRecord::default() };
            (name.clone(), HostRecord { needs_bootstrap, inputs, last_run, ..record })
        };
        session.record(|journal| journal.hosts = version.copies.keys().map(record).collect())?;
        let from_images = (!cached.is_empty()).then(|| format!("; {} from cached images", names::list(cached.keys())));
        step.done(count(version.copies.len(), "host") + &from_images.unwrap_or_default());
        self.running = version.copies.clone();
        Ok(())
    }
}
