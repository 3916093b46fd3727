//! An inventory as it will be, for a playbook to run on before anything has been written.

use std::path::{Path, PathBuf};

use crate::config::Environment;
use crate::error::Result;
use crate::files;
use crate::process::Runner;

/// A folder with the file that baobab will write, and links to all that lies beside it.
pub struct View {
    folder: tempfile::TempDir,
    /// The folder that stands in, and the one that it stands in for. None if baobab writes nothing.
    pub copy: Option<(PathBuf, PathBuf)>,
}

/// The folder that Ansible calls `inventory_dir`.
pub fn inventory_dir(source: &Path) -> &Path {
    source.parent().filter(|_| source.is_file()).unwrap_or(source)
}

/// The `group_vars` and `host_vars` of every source.
pub fn variable_folders(env: &Environment) -> Vec<PathBuf> {
    env.sources
        .iter()
        .flat_map(|source| ["group_vars", "host_vars"].map(|name| inventory_dir(source).join(name)))
        .collect()
}

impl View {
    pub fn new(runner: &Runner<'_>) -> Result<Self> {
        Ok(Self { folder: runner.folder("view")?, copy: None })
    }

    /// Puts `text` in the place of `file`.
    pub fn stage(&mut self, file: &Path, text: &str) -> Result<()> {
        let (copy, real) = (self.folder().join("inventory"), file.parent().unwrap_or(file));
        fs_err::create_dir(&copy)?;
        fs_err::write(copy.join(files::name_of(file)), text)?;
        for entry in files::entries(real).into_iter().filter(|entry| entry != file) {
            fs_err::os::unix::fs::symlink(&entry, copy.join(entry.file_name().unwrap_or_default()))?;
        }
        self.copy = Some((copy, real.into()));
        Ok(())
    }

    /// What `-i` gets in the place of a source.
    pub fn source(&self, source: &Path) -> PathBuf {
        match &self.copy {
            Some((copy, real)) if source == real => copy.clone(),
            Some((copy, real)) if source.parent() == Some(real) => copy.join(source.file_name().unwrap_or_default()),
            _ => source.into(),
        }
    }

    /// A place for files that the inventory names.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}
