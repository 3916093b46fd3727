//! A changed backend: the state is moved with consent, and never silently left behind.
//!
//! Terraform's own migration needs a terminal or `-force-copy`, which writes over whatever state is at the
//! destination. So both ends are first read through throwaway roots that hold nothing but a backend.

use serde_json::json;

use super::backend::Backend;
use super::bare::Bare;
use super::state::with_serial_from;
use super::{Root, State, encryption};
use crate::error::{Result, problem};
use crate::event::Verdict;
use crate::files;
use crate::plan::{Migrate, Permit};

impl Root<'_> {
    pub async fn state_at(&self, backend: &Backend) -> Result<State> {
        match backend.local_file(&self.env.lab) {
            Some(file) => State::read(&file),
            None => State::parse(Bare::open(self, backend, &[]).await?.pull().await?),
        }
    }

    /// Whether the backend that the files name holds nothing yet, and so could take a state.
    pub async fn is_vacant(&self) -> Result<bool> {
        let state = match self.state_at(&self.backend).await {
            Err(error) if encryption::is_about_encrypted_state(&error) => return Ok(false),
            state => state?,
        };
        if self.may_lack_endpoint(&state) {
            self.prove_endpoint().await?;
        }
        Ok(state.is_empty())
    }

    /// Writes `text` in the place of `there`, before the root is initialised for its backend.
    async fn push(&self, text: &str, there: &State) -> Result<()> {
        match self.backend.local_file(&self.env.lab) {
            Some(file) => files::write_private(&file, text),
            None => Bare::open(self, &self.backend, &[]).await?.push(&with_serial_from(text, there)?).await,
        }
    }

    /// Where the state was when baobab last saw it, if the files now name another place.
    pub fn former_backend(&self) -> Result<Option<Backend>> {
        let old = self.last_backend()?.unwrap_or_else(|| self.implied_backend());
        Ok(Some(old).filter(|old| old.place() != self.backend.place() && !self.backend.is_untold()))
    }

    /// Where its state would be with no backend. A unit's used to be in its own folder, and now is in the cache.
    pub fn implied_backend(&self) -> Backend {
        let is_beside = self.stack.dir.join("terraform.tfstate").exists();
        Backend::implied(&self.env.lab, if is_beside { &self.stack.dir } else { self.dir() })
    }

    /// Gives the state as its new place has it.
    pub async fn migrate(&self, permit: &Permit<'_, Migrate>) -> Result<State> {
        let (from, to) = (&permit.from.place, &permit.to);
        let failed = |why: &str| problem(why).with([format!("from  {from}"), format!("to    {to}")]);
        let changed = || failed("a state has changed since consent to its move").hint("run this again").refusal();
        let old = self.former_backend()?.filter(|old| old.place() == *from).ok_or_else(changed)?;
        let (state, there) = (self.state_at(&old).await?, self.state_at(&self.backend).await?);
        let is_as_judged = permit.from.seen.as_ref().is_some_and(|seen| seen.lineage == state.id.lineage);
        if !is_as_judged || !there.is_empty() {
            return Err(changed());
        }
        self.keep_copy(&state)?;
        self.push(&state.text, &there).await?;
        let mut moved = self.state_at(&self.backend).await?;
        // Terraform gives the first state at a remote place a new lineage, and keeps that of the second.
        if moved.id.lineage != state.id.lineage && !moved.is_empty() {
            self.push(&state.text, &moved).await?;
            moved = self.state_at(&self.backend).await?;
        }
        if moved.objects.len() != state.objects.len() {
            return Err(failed("the new place did not keep the state").hint("put the backend back as it was").into());
        }
        if let Some(file) = old.local_file(&self.env.lab) {
            fs_err::rename(&file, files::backup_path(&file))?;
        }
        self.forget_init()?;
        self.remember_backend()?;
        self.warn_if_exposed(&moved).await;
        Ok(moved)
    }

    /// The move is done by now, and must be recorded whatever becomes of this.
    async fn warn_if_exposed(&self, moved: &State) {
        if self.backend.kind == "http"
            && let Ok((Verdict::Failed | Verdict::Warning, exposed)) = self.exposure(moved).await
        {
            self.runner.reporter.warn(exposed);
        }
    }

    /// Puts an empty state of a new lineage in place of one that holds nothing, and gives what is there then.
    /// The root has been initialised, so it writes with its own keys and credentials.
    pub async fn start_lineage(&self) -> Result<State> {
        let there = self.state().await?;
        if !there.is_empty() {
            return Ok(there);
        }
        let lineage = files::digest(format!("{} {}", jiff::Timestamp::now(), self.backend.place()));
        let empty = json!({ "version": 4, "serial": 1, "lineage": lineage, "outputs": {}, "resources": [] });
        match self.backend.local_file(&self.env.lab).filter(|_| !self.encrypts()) {
            Some(file) => files::write_private(&file, empty.to_string())?,
            None if self.is_read_apart() => self.push(&empty.to_string(), &there).await?,
            None => self.push_through_root(&with_serial_from(&empty.to_string(), &there)?).await?,
        }
        self.state().await
    }

    async fn push_through_root(&self, text: &str) -> Result<()> {
        let folder = self.runner.folder("push")?;
        let file = folder.path().join("input");
        files::write_private(&file, text)?;
        let cmd = self.cmd().args(["state", "push", "-no-color", "-force"]).args(self.early_variable_args());
        let pushed = self.runner.capture(&cmd.arg(file).envs(self.default_variables(false))).await?;
        pushed.or_fail("writing the state").map(drop).map_err(|error| self.diagnose(error))
    }
}
