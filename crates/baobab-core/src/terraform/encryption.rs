//! OpenTofu's encryption of the state. `state pull` gives it in clear, and baobab must store that nowhere.

use super::Root;
use crate::error::Error;

impl Root<'_> {
    pub(super) fn encrypts(&self) -> bool {
        self.source.encryption.iter().any(|block| block.get("state").is_some()) || self.given("TF_ENCRYPTION").is_some()
    }

    /// A root with only a backend has the keys if all of them are in the environment, and a file is written as it is.
    pub fn only_root_can_write_state(&self) -> bool {
        self.encrypts() && (!self.source.encryption.is_empty() || self.backend.kind == "local")
    }
}

/// A state was there, but only a root with its keys can open it.
pub(super) fn is_about_encrypted_state(error: &Error) -> bool {
    ["the state is encrypted", "state file is encrypted"].iter().any(|text| error.mentions(text))
}
