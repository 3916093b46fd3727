//! A changed backend: the state is moved with consent, and never silently left behind.
//!
//! Terraform's own migration needs a terminal or `-force-copy`, which writes over whatever state is at the
//! destination. So both ends are first read through throwaway roots that hold nothing but a backend.

use serde_json::json;

use super::backend::Backend;
use super::{Root, State};
use crate::error::{Result, problem};
use crate::files;
use crate::plan::{Migrate, Permit};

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

    /// Where the state was when baobab last saw it, if the files now name another place.
    pub fn former_backend(&self) -> Result<Option<Backend>> {
        let old = self.last_backend()?.unwrap_or_else(|| Backend::implied(&self.env.lab, &self.stack.dir));
        Ok(Some(old).filter(|old| old.place() != self.backend.place()))
    }

    /// Gives the state as its new place has it.
    pub async fn migrate(&self, permit: &Permit<'_, Migrate>) -> Result<State> {
        let (from, to) = (&permit.from.place, &permit.to);
        let failed = |why: &str| problem(why).with([format!("from  {from}"), format!("to    {to}")]);
        let changed = || failed("a state has changed since consent to its move").hint("run this again").refusal();
        let old = self.former_backend()?.filter(|old| old.place() == *from).ok_or_else(changed)?;
        let state = self.state_at(&old).await?;
        let is_as_judged = permit.from.seen.as_ref().is_some_and(|seen| seen.lineage == state.id.lineage);
        if !is_as_judged || !self.state_at(&self.backend).await?.is_empty() {
            return Err(changed());
        }
        self.keep_copy(&state)?;
        self.push(&state.text).await?;
        let mut moved = self.state_at(&self.backend).await?;
        // Terraform gives the first state at a remote place a new lineage, and keeps that of the second.
        if moved.id.lineage != state.id.lineage && !moved.is_empty() {
            self.push(&state.text).await?;
            moved = self.state_at(&self.backend).await?;
        }
        if moved.objects.len() != state.objects.len() {
            return Err(failed("the new place did not keep the state").hint("put the backend back as it was").into());
        }
        if let Some(file) = old.local_file(&self.env.lab) {
            fs_err::rename(&file, files::backup_path(&file))?;
        }
        self.remember_backend()?;
        Ok(moved)
    }

    /// An HTTP server that answers 404 to everything looks like an empty state, and with no lock to ask for,
    /// Terraform would find out only after making the VMs. Saving an empty state first finds out now.
    pub fn may_be_unwritable(&self, state: &State) -> bool {
        self.backend.kind == "http" && !self.backend.config.contains_key("lock_address") && state.id.lineage.is_empty()
    }

    /// Puts an empty state of a new lineage in place of one that holds nothing, and gives what is there then.
    pub async fn start_lineage(&self) -> Result<State> {
        if self.state().await?.is_empty() {
            let lineage = files::digest(format!("{} {}", jiff::Timestamp::now(), self.backend.place()));
            let empty = json!({ "version": 4, "serial": 1, "lineage": lineage, "outputs": {}, "resources": [] });
            self.push(&empty.to_string()).await?;
        }
        self.state().await
    }
}
