//! A new system in the sandbox: another container from the module's image, with the volumes of the old.

use super::Sandbox;
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::plan::disks::Renew;
use crate::platform::renewals::Renewer;
use crate::process::Cmd;

/// In the record: the words that made the container, as JSON.
const MADE_WITH: &str = "made_with";
const KEY: &str = "SANDBOX_SSH_PUBLIC_KEY=";

impl Sandbox<'_> {
    /// Built, if need be.
    async fn fresh_image(&self, renew: &Renew) -> Result<String> {
        let unknown = || problem(format!("{} is not made by the sandbox's module", renew.host));
        let cmd = Cmd::new("bash").arg(renew.script.as_ref().ok_or_else(unknown)?).arg("image");
        Ok(self.runner.capture(&cmd).await?.or_fail("building the sandbox's image")?.trim().into())
    }
}

#[async_trait::async_trait(?Send)]
impl Renewer for Sandbox<'_> {
    async fn examine(&self, renew: &mut Renew) -> Result<Vec<(Verdict, Problem)>> {
        renew.kept = self.volumes(&renew.guest).await?.disks.into_keys().collect();
        if renew.record.config.is_empty() {
            renew.record.config.insert(MADE_WITH.into(), serde_json::to_string(&self.made_with(&renew.guest).await?)?);
        }
        Ok(Vec::new())
    }

    async fn set_aside(&self, renew: &Renew) -> Result<()> {
        self.fresh_image(renew).await?;
        self.stop(&renew.guest.id).await
    }

    async fn renew_system(&self, renew: &Renew) -> Result<()> {
        let mut words: Vec<String> =
            serde_json::from_str(renew.record.config.get(MADE_WITH).map_or("", String::as_str))?;
        if let Some((word, key)) = words.iter_mut().find(|word| word.starts_with(KEY)).zip(renew.public_key.as_ref()) {
            *word = format!("{KEY}{key}");
        }
        self.remake(&renew.guest, words, &self.fresh_image(renew).await?).await
    }

    async fn put_back(&self, renew: &Renew) -> Result<()> {
        self.podman(&["start", &renew.guest.id]).await.map(drop)
    }
}
