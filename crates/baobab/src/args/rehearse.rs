//! The flags of `rehearse`.

use clap::Args;

use super::Env;
use crate::completion::hosts;

#[derive(Debug, Args)]
pub struct Rehearse {
    #[command(flatten)]
    pub env: Env,
    /// First build the hosts as this commit had them, and show what the working tree changes
    #[arg(long, value_name = "REF")]
    pub from: Option<String>,
    /// Copy only the hosts that match this Ansible pattern
    #[arg(long, value_name = "PATTERN", add = hosts())]
    pub limit: Option<String>,
    /// Start from bare hosts, not from the images of the last good rehearsal
    #[arg(long)]
    pub fresh: bool,
    /// Leave the copies running, also after a failure
    #[arg(long)]
    pub keep: bool,
    /// End a kept rehearsal, and delete the cached images
    #[arg(long, conflicts_with_all = ["from", "limit", "fresh", "keep"])]
    pub remove: bool,
}
