//! The certificate authorities that Terraform and its providers trust beside the system's.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::files;

/// The file for `SSL_CERT_FILE`. That takes only one, and the user's own may be what a state server needs.
pub fn ca_file(platforms: Option<&Path>, users: Option<&Path>, scratch: &Path) -> Result<Option<PathBuf>> {
    let (Some(platforms), Some(users)) = (platforms, users) else { return Ok(platforms.map(PathBuf::from)) };
    // Terraform passes over a missing file too. That the platform's is missing is said before a plan.
    let certificates = [platforms, users].map(|file| std::fs::read(file).unwrap_or_default());
    let both = scratch.join("authorities.pem");
    files::write_private(&both, certificates.join(&b'\n'))?;
    Ok(Some(both))
}
