//! A changed backend: the state is moved with consent, and never silently left behind.
//!
//! Terraform's own migration needs a terminal or `-force-copy`, which writes over whatever state is at the
//! destination. So both ends are first read through throwaway roots that hold nothing but a backend.

use serde_json::json;

use super::backend::Backend;
use super::{Root, State};
use crate::error::{Result, problem};
use crate::files;
use crate::names::count;

impl Root<'_> {
    /// Runs `terraform state ARGS` on a backend, and gives what it printed.
    async fn state_command(&self, backend: &Backend, args: &[&str], input: &str) -> Result<String> {
        let folder = self.runner.folder("backend")?;
        let block = json!({ "terraform": { "backend": { &backend.kind: backend.config } } });
        files::write_private(&folder.path().join("backend.tf.json"), block.to_string())?;
        files::write_private(&folder.path().join("input"), input)?;
        let cmd = self.cmd().dir(folder.path()).env("TF_DATA_DIR", folder.path().join("data"));
        let init = self.runner.capture(&cmd.clone().args(["init", "-input=false", "-no-color"])).await?;
        init.or_fail(&format!("opening {}", backend.place())).map_err(|error| self.diagnose(error))?;
        let output = self.runner.capture(&cmd.arg("state").args(args)).await?;
        output.or_fail(&format!("state {} on {}", args[0], backend.place())).map_err(|error| self.diagnose(error))
    }

    pub async fn state_at(&self, backend: &Backend) -> Result<State> {
        match backend.local_file(&self.env.lab) {
            Some(file) => State::read(&file),
            None => State::parse(self.state_command(backend, &["pull", "-no-color"], "").await?),
        }
    }

    async fn push(&self, text: &str) -> Result<()> {
        match self.backend.local_file(&self.env.lab) {
            Some(file) => files::write_private(&file, text),
            None => self.state_command(&self.backend, &["push", "-no-color", "-force", "input"], text).await.map(drop),
        }
    }

    /// `migrate` is consent given beforehand; `afresh` says that the old state is meant to stay behind.
    pub async fn follow_backend(&self, migrate: bool, afresh: bool) -> Result<()> {
        let (lab, reporter) = (&self.env.lab, self.runner.reporter);
        let old = self.last_backend()?.unwrap_or_else(|| Backend::implied(lab, &self.stack.dir));
        let (from, to) = (old.place(), self.backend.place());
        if from == to || (afresh && !migrate) {
            return Ok(());
        }
        let behind = self.state_at(&old).await;
        if behind.as_ref().is_ok_and(State::is_empty) {
            return Ok(());
        }
        let moved = problem(format!("the backend of {} has changed", self.place()))
            .with([format!("from  {from}"), format!("to    {to}")]);
        if !self.state_at(&self.backend).await?.is_empty() {
            if old == Backend::implied(lab, &self.stack.dir) && !self.backend.by_flag {
                return Err(moved
                    .at("both hold a state")
                    .hint("see which is current, and move the other out of the way")
                    .refusal());
            }
            reporter
                .warn(moved.hint("the new place already holds a state, which is used; the old one is left as it is"));
            return Ok(());
        }
        let state = behind.map_err(|error| {
            let unread = moved.clone().at("the new place is empty, and the old one can't be read:").at(error.words());
            unread.hint("mend the old one to move the state, or pass --start-afresh to go on with none").refusal()
        })?;
        let question = format!(
            "The backend has changed. Move the state ({}) from {from} to {to}?",
            count(state.resources, "resource")
        );
        if !migrate && reporter.confirm(&question).await? != Some(true) {
            let hint = format!(
                "`baobab plan {} --migrate-state` moves the state there; or put the backend back",
                self.env.name
            );
            return Err(moved.at("the new place is empty, so every VM would be made again").hint(hint).refusal());
        }
        self.keep_copy(&state)?;
        self.push(&state.text).await?;
        if self.state_at(&self.backend).await?.resources != state.resources {
            return Err(moved.at("the new place did not keep the state").hint("put the backend back as it was").into());
        }
        if let Some(file) = old.local_file(lab) {
            fs_err::rename(&file, files::backup_path(&file))?;
        }
        crate::store::save(&self.home.join("backend.json"), &self.backend.without_credentials())?;
        reporter.changed(format!("moved the state from {from} to {to}"));
        Ok(())
    }

    /// An HTTP server that answers 404 to everything looks like an empty state, and with no lock to ask for,
    /// Terraform would find out only after making the VMs. Saving an empty state first finds out now.
    pub async fn prove_writable(&self) -> Result<()> {
        let is_unlocked_http = self.backend.kind == "http" && !self.backend.config.contains_key("lock_address");
        if !is_unlocked_http || !self.state().await?.id.lineage.is_empty() {
            return Ok(());
        }
        let lineage = files::digest(format!("{} {}", jiff::Timestamp::now(), self.backend.place()));
        self.push(&json!({ "version": 4, "serial": 1, "lineage": lineage, "outputs": {}, "resources": [] }).to_string())
            .await
    }
}
