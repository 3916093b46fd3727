//! A file's content as a stream: summed as it passes, and written whole or not at all.

use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use atomic_write_file::unix::OpenOptionsExt as _;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sum {
    pub size: u64,
    pub sha256: String,
}

pub struct Summing<R> {
    inner: R,
    size: u64,
    hasher: Sha256,
}

impl<R: Read> Summing<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, size: 0, hasher: Sha256::new() }
    }

    /// Reads what is left.
    pub fn finish(mut self) -> io::Result<Sum> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(Sum { size: self.size, sha256: hex::encode(self.hasher.finalize()) })
    }
}

impl<R: Read> Read for Summing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.size += count as u64;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}

/// Gives `path` what `fill` writes, for its owner alone. The draft has no name, so not even a kill leaves it behind.
pub fn write(
    path: &Path,
    executable: bool,
    fill: impl FnOnce(&mut AtomicWriteFile) -> io::Result<()>,
) -> io::Result<()> {
    let write = || {
        let mode = if executable { 0o700 } else { 0o600 };
        let mut draft = AtomicWriteFile::options().preserve_mode(false).mode(mode).open(path)?;
        fill(&mut draft)?;
        draft.sync_all()?;
        draft.commit()
    };
    write().map_err(|error| io::Error::new(error.kind(), format!("can't write {}: {error}", path.display())))
}
