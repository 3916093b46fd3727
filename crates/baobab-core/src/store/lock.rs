//! One run per environment. The lock is the kernel's, so a dead run leaves nothing to clean, and it is
//! close-on-exec, so no container that a child starts can keep it.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::Path;

use crate::error::{Result, problem};

pub struct Lock {
    _file: File,
}

pub fn open(path: &Path) -> Result<File> {
    Ok(fs_err::OpenOptions::new().create(true).append(true).open(path)?.into_file())
}

impl Lock {
    /// `holder` is what a second run is told.
    pub fn take(env_dir: &Path, env: &str, holder: &str) -> Result<Self> {
        let path = env_dir.join("lock");
        let mut file = open(&path)?;
        match file.try_lock() {
            Ok(()) => {
                file.set_len(0)?;
                file.write_all(holder.as_bytes())?;
                Ok(Self { _file: file })
            }
            Err(TryLockError::WouldBlock) => Err(problem(format!("another run is at work on {env}"))
                .at(fs_err::read_to_string(&path)?)
                .hint("wait for it to end; the lock goes by itself, even if that run is killed")
                .refusal()),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}
