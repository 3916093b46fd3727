//! Files that are on no disk, and end with baobab however it ends.
//!
//! A child opens one by baobab's own entry in `/proc`. An inherited descriptor would reach every provisioner, and keep
//! the file alive in whatever daemon one leaves behind.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, memfd_create};

use super::Runner;
use crate::error::{Result, problem};

/// A child may outlive baobab. Should another process get baobab's id, it is unlikely to have a descriptor this high.
const FIRST_DESCRIPTOR: i32 = 700;

pub(super) fn nameless() -> Result<File> {
    Ok(memfd_create("baobab", MemfdFlags::CLOEXEC).map_err(std::io::Error::from)?.into())
}

pub struct MemoryFile {
    file: File,
    path: PathBuf,
    /// Holds the link that `path` is, if it is one.
    _folder: Option<tempfile::TempDir>,
}

impl MemoryFile {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let low = nameless()?;
        let file = rustix::io::fcntl_dupfd_cloexec(&low, FIRST_DESCRIPTOR).map_or(low, File::from);
        let own = Path::new("/proc/self").canonicalize().map_err(|error| {
            problem(format!("can't keep a decrypted file in memory: /proc/self: {error}")).hint("mount /proc")
        })?;
        let made = Self { path: own.join("fd").join(file.as_raw_fd().to_string()), file, _folder: None };
        made.write(bytes)?;
        Ok(made)
    }

    /// For the runner's children. Those in a jail can't see baobab, so theirs lies in the jail's own memory.
    pub fn for_children(runner: &Runner<'_>, bytes: &[u8]) -> Result<Self> {
        let Some(jail) = &runner.jail else { return Self::new(bytes) };
        let (file, outside) =
            tempfile::NamedTempFile::new_in(jail.outside_path("/run")?)?.keep().map_err(std::io::Error::from)?;
        let made = Self { file, path: Path::new("/run").join(crate::files::name_of(&outside)), _folder: None };
        made.write(bytes)?;
        Ok(made)
    }

    /// Where baobab itself reads it.
    pub fn own_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    /// For a tool that goes by a file's name.
    pub fn named(runner: &Runner<'_>, name: &str, bytes: &[u8]) -> Result<Self> {
        let (made, folder) = (Self::new(bytes)?, runner.folder("memory")?);
        let path = folder.path().join(name);
        fs_err::os::unix::fs::symlink(&made.path, &path)?;
        Ok(Self { path, _folder: Some(folder), ..made })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.file.set_len(0)?;
        Ok(self.file.write_all_at(bytes, 0)?)
    }
}
