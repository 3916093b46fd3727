//! The arguments that several commands have.

use clap::Args;

use crate::completion::{environments, hosts};

#[derive(Debug, Args)]
pub struct Env {
    /// The environment
    #[arg(id = "env", value_name = "ENV", add = environments())]
    pub name: String,
}

#[derive(Debug, Args)]
pub struct AnyEnv {
    /// The environment; default: every one
    #[arg(add = environments())]
    pub env: Option<String>,
}

#[derive(Debug, Args)]
pub struct Hosts {
    /// Only this host; may be repeated
    #[arg(long = "host", value_name = "HOST", add = hosts())]
    pub names: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Consent {
    /// Go ahead without asking; never covers a deletion or a replacement
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub losses: Losses,
}

#[derive(Debug, Args)]
pub struct Losses {
    /// Let this go for good: a host, a resource's address, stack:NAME or zone:NAME; may be repeated
    #[arg(long, value_name = "NAME", add = hosts())]
    pub allow_destroy: Vec<String>,
}

// What `plan` and `up` have in common.
#[derive(Debug, Args)]
pub struct Scope {
    /// Plan only this stack, keeping the others' hosts; may be repeated
    #[arg(long = "stack", value_name = "NAME")]
    pub stacks: Vec<String>,
    /// Run playbooks only on the hosts that match this Ansible pattern
    #[arg(long, value_name = "PATTERN", add = hosts())]
    pub limit: Option<String>,
    /// Run playbooks only on hosts whose playbooks or variables changed, or that fail a health check
    #[arg(long)]
    pub changed: bool,
    /// Bootstrap this host although it is not new; may be repeated
    #[arg(long, value_name = "HOST", add = hosts())]
    pub bootstrap: Vec<String>,
    /// Accept an empty state although the inventory lists hosts
    #[arg(long)]
    pub start_afresh: bool,
    /// Copy the state to a backend that has changed
    #[arg(long)]
    pub migrate_state: bool,
}
