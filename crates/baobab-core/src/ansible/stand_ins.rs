//! Gives Ansible the decrypted text of a file of extra variables, which is only in memory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Ansible;
use crate::error::Result;
use crate::process::memory::MemoryFile;

/// By the encrypted file. None for one that stays shut, and is left out.
pub type StandIns = BTreeMap<PathBuf, Option<MemoryFile>>;

/// Ansible follows the links in a path after `-e @`, and the one in `/proc/PID/fd` leads to no name. But it expands
/// variables in the path both before and after that, so `fd` is kept from it until the second time.
const TWO_STEPS: [(&str, &str); 2] = [("BAOBAB_FD_LATER", "$BAOBAB_FD"), ("BAOBAB_FD", "fd")];

impl Ansible<'_> {
    pub fn with_stand_ins(mut self, stand_ins: StandIns) -> Self {
        if !stand_ins.is_empty() {
            self.variables.extend(TWO_STEPS.map(|(name, value)| (name.into(), value.into())));
        }
        Self { stand_ins, ..self }
    }

    pub(super) fn extra_vars_path(&self, file: &Path) -> Option<String> {
        let Some(stand_in) = self.stand_ins.get(file) else { return Some(self.path(file)) };
        Some(stand_in.as_ref()?.path().to_string_lossy().replace("/fd/", "/$BAOBAB_FD_LATER/"))
    }

    pub(super) fn shut_files(&self) -> Vec<&PathBuf> {
        self.stand_ins.iter().filter(|(_, stand_in)| stand_in.is_none()).map(|(file, _)| file).collect()
    }

    /// Has what Ansible writes to `file` go to memory, if it could hold a decrypted value.
    pub(super) fn keep_in_memory(&self, file: &Path) -> Result<Option<MemoryFile>> {
        if self.stand_ins.values().all(Option::is_none) {
            return Ok(None);
        }
        let kept = MemoryFile::for_children(self.runner, b"")?;
        fs_err::os::unix::fs::symlink(kept.path(), file)?;
        Ok(Some(kept))
    }
}
