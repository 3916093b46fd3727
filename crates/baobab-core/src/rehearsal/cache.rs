//! The images of the last good rehearsal, from which the next one starts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::describe::Version;
use super::podman::Podman;
use crate::ansible::inputs::Tree;
use crate::config::Stage;
use crate::configure::changed;
use crate::error::{Result, gather};
use crate::{files, store};

/// Each rehearsal adds a layer to an image, and the kernel stacks only so many.
const MOST_LAYERS: u32 = 30;
const AT_ONCE: usize = 4;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cache {
    pub hosts: BTreeMap<String, Saved>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Saved {
    pub image: String,
    /// See [`origins`].
    origin: String,
    layers: u32,
    pub run: String,
    /// As the journal has them, for `--changed`.
    pub inputs: Option<BTreeMap<String, String>>,
    /// The tasks that stood aside.
    pub aside: BTreeSet<String>,
}

/// By host, a digest of what only a fresh start can put into effect: the base image, the container, the bootstrap.
pub fn origins(version: &Version<'_>, base: &str) -> BTreeMap<String, String> {
    let (env, desired) = (&version.session.env, &version.desired);
    let bootstrap = &env.playbooks[&Stage::Bootstrap];
    let roles = desired.survey.plays(bootstrap).flat_map(|play| &play.roles);
    let own = Tree::scan(roles.chain(bootstrap).cloned()).digest(&env.lab.root);
    let inputs = changed::host_inputs(env, desired);
    let origin = |(name, copy)| {
        let beside = inputs.get(name).and_then(|inputs| inputs.digests.get(crate::ansible::inputs::PLAYBOOKS));
        (String::clone(name), files::digest_of(&(base, copy, &own, beside)))
    };
    version.copies.iter().map(origin).collect()
}

impl Cache {
    pub fn file(home: &Path) -> PathBuf {
        home.join("images.json")
    }

    /// Images that it doesn't list are removed, and so are entries whose image is gone.
    pub async fn open(home: &Path, podman: &Podman<'_>) -> Result<Self> {
        let mut cache: Self = store::load(&Self::file(home))?.unwrap_or_default();
        let present = podman.keep_images(&cache.images()).await?;
        cache.hosts.retain(|_, saved| present.contains(&saved.image));
        Ok(cache)
    }

    pub fn images(&self) -> BTreeSet<String> {
        self.hosts.values().map(|saved| saved.image.clone()).collect()
    }

    pub fn usable(&self, origins: &BTreeMap<String, String>) -> BTreeMap<String, Saved> {
        let fits =
            |(name, saved): &(&String, &Saved)| origins.get(*name) == Some(&saved.origin) && saved.layers < MOST_LAYERS;
        self.hosts.iter().filter(fits).map(|(name, saved)| (name.clone(), saved.clone())).collect()
    }

    /// After a good rehearsal, in which playbooks ran on the hosts of `aside`.
    pub async fn save(
        &mut self,
        version: &Version<'_>,
        podman: &Podman<'_>,
        origins: &BTreeMap<String, String>,
        started_from: &BTreeMap<String, Saved>,
        aside: &BTreeMap<String, BTreeSet<String>>,
    ) -> Result<()> {
        let session = version.session;
        let saving = aside.iter().filter_map(|(host, aside)| Some((host, aside, origins.get(host)?.clone())));
        let saving = saving.map(async |(host, aside, origin)| {
            let (image, run) = (podman.save(host).await?, session.run_id());
            let layers = started_from.get(host).map_or(0, |old| old.layers) + 1;
            let inputs = session.journal().hosts.get(host).and_then(|record| record.inputs.clone());
            Ok((host.clone(), Saved { image, origin, layers, run, inputs, aside: aside.clone() }))
        });
        self.hosts.extend(gather(stream::iter(saving).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await)?);
        self.hosts.retain(|name, _| version.desired.survey.hosts.contains_key(name));
        store::save(&Self::file(&store::home(&session.env)), self)
    }
}
