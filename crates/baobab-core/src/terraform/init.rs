//! `init`, when something that it reads has changed, and one at a time.

use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;

use super::Root;
use super::backend::{Backend, secrets_in, settings_of};
use crate::error::Result;
use crate::{files, store};

/// A file for `-backend-config`, which goes when this does.
pub(super) struct Settings {
    file: PathBuf,
    _folders: Vec<TempDir>,
}

impl Settings {
    fn write(folder: TempDir, json: &[u8]) -> Result<Self> {
        let file = folder.path().join("backend.json");
        files::write_private(&file, json)?;
        if !file.to_string_lossy().contains('=') {
            return Ok(Self { file, _folders: vec![folder] });
        }
        // Terraform would take that path for a key and its value.
        let elsewhere = tempfile::Builder::new().prefix("baobab-").tempdir()?;
        let link = elsewhere.path().join("backend.json");
        fs_err::os::unix::fs::symlink(file, &link)?;
        Ok(Self { file: link, _folders: vec![folder, elsewhere] })
    }

    pub fn flag(&self) -> String {
        format!("-backend-config={}", self.file.display())
    }
}

impl Root<'_> {
    fn fingerprint(&self) -> String {
        let lock_file = std::fs::read(self.dir().join(".terraform.lock.hcl")).map(files::digest).ok();
        let cli_config = std::env::var_os("TF_CLI_CONFIG_FILE").map(|file| files::stamp(file.as_ref()));
        let source = (&self.source.for_init, &self.source.resource_types);
        files::digest_of(&(source, &self.backend, lock_file, cli_config, files::stamp(&self.binary), &self.stack.dir))
    }

    pub(super) fn last_backend(&self) -> Result<Option<Backend>> {
        store::load(&self.home.join("backend.json"))
    }

    pub(super) fn remember_backend(&self) -> Result<()> {
        store::save(&self.home.join("backend.json"), &self.backend.without_credentials())
    }

    /// A unit's goes with Terragrunt's cache.
    pub(super) fn stamp_file(&self) -> PathBuf {
        if self.unit.is_some() { self.data_dir().join("baobab-stamp") } else { self.home.join("init-stamp") }
    }

    /// Has the next `init` take the backend as the files have it.
    pub(super) fn forget_init(&self) -> Result<()> {
        files::remove(&self.stamp_file())?;
        files::remove(&self.data_dir().join("terraform.tfstate"))
    }

    /// `init` writes the backend's settings down. Moving an encrypted state takes that record, so there it stays.
    pub(super) fn has_passing_record(&self) -> bool {
        !secrets_in(&settings_of(self.stack), false).is_empty() && !self.encrypts()
    }

    pub async fn init_if_needed(&self) -> Result<()> {
        if std::fs::read_to_string(self.stamp_file()).is_ok_and(|stamp| stamp == self.fingerprint()) {
            // `doctor`, or another environment, may be what initialised it.
            self.unit.iter().try_for_each(|_| self.remember_backend())?;
            tracing::debug!(stack = self.stack.name, "init cache: hit");
            self.runner.reporter.skipped(&self.step_name("init"), "nothing that it reads has changed");
            return Ok(());
        }
        tracing::debug!(stack = self.stack.name, "init cache: miss");
        self.init().await
    }

    /// Which state is meant has been settled before this, so Terraform's own record of it is dropped.
    pub(super) async fn init(&self) -> Result<()> {
        let step = self.runner.reporter.step(self.step_name("init"))?;
        self.forget_init()?;
        let settings = self.backend_settings()?;
        let (cache, _lock) = self.plugin_cache().await?;
        let cmd = self.cmd().args(["init", "-input=false", "-no-color"]).envs(cache);
        let cmd = cmd.args(settings.as_ref().map(Settings::flag)).args(self.early_variable_args());
        let cmd = cmd.envs(self.default_variables(false));
        self.run(&cmd, &self.step_name("init")).await.map_err(|error| self.diagnose(error))?;
        self.remember_backend()?;
        if !self.has_passing_record() {
            files::write_private(&self.stamp_file(), self.fingerprint())?;
        }
        step.done(format!("{}, state: {}", files::name_of(&self.binary), self.backend.place()));
        Ok(())
    }

    /// The settings go by file, since one may be a password.
    pub(super) fn backend_settings(&self) -> Result<Option<Settings>> {
        if let Some(parent) = self.backend.local_file(&self.env.lab).as_deref().and_then(std::path::Path::parent) {
            fs_err::create_dir_all(parent)?;
        }
        if self.stack.backend.is_empty() || self.backend.by_flag {
            return Ok(None);
        }
        if self.has_passing_record() && self.passing_record.get().is_none() {
            self.passing_record.set(tempfile::TempPath::try_from_path(self.data_dir().join("terraform.tfstate"))?).ok();
        }
        Settings::write(self.runner.folder("init")?, &serde_json::to_vec(&settings_of(self.stack))?).map(Some)
    }

    /// The variable that names the providers' cache, which is not safe for two `init`s at once, and the lock on it.
    /// A unit's data folder is plain Terragrunt's too, and must not come to need baobab's store.
    pub(super) async fn plugin_cache(&self) -> Result<(Option<(&'static str, PathBuf)>, std::fs::File)> {
        let users = std::env::var_os("TF_PLUGIN_CACHE_DIR").filter(|dir| !dir.is_empty());
        let cache = users.map_or_else(|| store::root(&self.env.lab).join("plugin-cache"), PathBuf::from);
        fs_err::create_dir_all(&cache)?;
        let lock = store::lock::open(&cache.join(".baobab-lock"))?;
        while let Err(std::fs::TryLockError::WouldBlock) = lock.try_lock() {
            self.runner.pause(Duration::from_millis(20)).await?;
        }
        Ok((self.unit.is_none().then_some(("TF_PLUGIN_CACHE_DIR", cache)), lock))
    }
}
