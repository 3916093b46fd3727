//! A throwaway root that holds nothing but a backend, to reach a state that the stack's root isn't set up for.

use serde_json::json;

use super::backend::Backend;
use super::{Root, answer};
use crate::error::{Result, problem};
use crate::files;
use crate::process::{Cmd, Runner};

pub(super) struct Bare<'r> {
    root: &'r Root<'r>,
    runner: &'r Runner<'r>,
    backend: &'r Backend,
    cmd: Cmd,
    folder: tempfile::TempDir,
}

impl<'r> Bare<'r> {
    /// `without` are variables of the environment that it must not get.
    pub async fn open(root: &'r Root<'r>, backend: &'r Backend, without: &[&str]) -> Result<Self> {
        Self::through(root, root.runner, backend, without).await
    }

    pub async fn through(
        root: &'r Root<'r>,
        runner: &'r Runner<'r>,
        backend: &'r Backend,
        without: &[&str],
    ) -> Result<Self> {
        if let Some(key) = root.computed_backend_keys().find(|key| backend.config.contains_key(*key)) {
            let computed = problem(format!("the backend's {key} is computed, so only the root itself can open it"));
            let hint = "give it in the backend's own environment variable, under secrets, or in the stack's backend";
            return Err(computed.at(root.place()).hint(hint).into());
        }
        let folder = root.runner.folder("backend")?;
        let block = json!({ "terraform": { "backend": { &backend.kind: backend.config } } });
        files::write_private(&folder.path().join("backend.tf.json"), block.to_string())?;
        let cmd = root.cmd().dir(folder.path()).env("TF_DATA_DIR", folder.path().join("data"));
        let bare = Self { root, runner, backend, cmd: cmd.without(without.iter().copied()), folder };
        bare.run("opening", &["init", "-input=false", "-no-color"]).await?;
        Ok(bare)
    }

    async fn run(&self, doing: &str, args: &[&str]) -> Result<String> {
        let output = self.runner.capture(&self.cmd.clone().args(args)).await?;
        let failed = |error| self.root.diagnose_at(self.backend, error);
        output.or_fail(&format!("{doing} {}", self.backend.place())).map_err(failed)
    }

    pub async fn pull(&self) -> Result<String> {
        let said = self.runner.capture(&self.cmd.clone().args(["state", "pull", "-no-color"])).await?;
        let pulled = answer::of(said, &format!("reading {}", self.backend.place()), &self.root.binary);
        pulled.map_err(|error| self.root.diagnose_at(self.backend, error))
    }

    pub async fn push(&self, text: &str) -> Result<()> {
        files::write_private(&self.folder.path().join("input"), text)?;
        self.run("writing", &["state", "push", "-no-color", "-force", "input"]).await.map(drop)
    }

    /// A plan takes the lock and gives it back, and writes nothing.
    pub async fn try_lock(&self) -> Result<()> {
        self.run("locking", &["plan", "-input=false", "-no-color"]).await.map(drop)
    }
}
