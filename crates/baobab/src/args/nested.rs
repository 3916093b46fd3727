//! The commands that stand below another: `snapshot`, `env` and `state`.

use clap::{Args, Subcommand};

use super::{Env, Hosts};
use crate::completion::environments;

#[derive(Debug, Subcommand)]
pub enum Snapshot {
    /// Take a snapshot of each host
    #[command(after_help = examples!(
        "baobab snapshot create staging",
        "baobab snapshot create staging before-upgrade --host db1",
    ))]
    Create {
        #[command(flatten)]
        env: Env,
        /// The snapshot's name; default: one made from the time
        name: Option<String>,
        #[command(flatten)]
        hosts: Hosts,
    },
    /// List the hosts' snapshots
    #[command(after_help = examples!("baobab snapshot list staging --host db1"))]
    List {
        #[command(flatten)]
        env: Env,
        #[command(flatten)]
        hosts: Hosts,
    },
    /// Delete a snapshot
    #[command(after_help = examples!("baobab snapshot delete staging before-upgrade --yes"))]
    Delete {
        #[command(flatten)]
        env: Env,
        /// The snapshot's name
        name: String,
        #[command(flatten)]
        hosts: Hosts,
        /// Go ahead without asking
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Debug, Subcommand)]
pub enum Environments {
    /// List the lab's environments
    #[command(after_help = examples!("baobab env list"))]
    List,
    /// Copy an environment, without its state, secrets or generated files
    #[command(after_help = examples!("baobab env new testing --from staging"))]
    New {
        /// The new environment's name
        name: String,
        /// The environment to copy
        #[arg(long, value_name = "ENV", add = environments())]
        from: String,
    },
    /// Show how two environments' hosts, sizes, variables and records differ
    #[command(after_help = examples!("baobab env diff staging production"))]
    Diff {
        /// One environment
        #[arg(value_name = "A", add = environments())]
        first: String,
        /// The other
        #[arg(value_name = "B", add = environments())]
        second: String,
    },
}

#[derive(Debug, Subcommand)]
pub enum States {
    /// List the states on record, with their owners
    #[command(after_help = examples!("baobab state list"))]
    List,
    /// Take over the states that an environment has now, after a rename
    ///
    /// Refuses a copy, whose owner still has the state. Protection goes with the state.
    #[command(after_help = examples!(
        "baobab state claim home --confirm              # it was called staging",
        "baobab state claim home --confirm=production   # that one was protected",
    ))]
    Claim {
        #[command(flatten)]
        env: Env,
        /// Only this stack; may be repeated
        #[arg(long = "stack", value_name = "NAME")]
        stacks: Vec<String>,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Let go of a stack or an environment that was removed; its machines run on
    #[command(after_help = examples!("baobab state forget staging --stack data --confirm"))]
    Forget {
        #[command(flatten)]
        env: Env,
        /// Only this stack; default: each that has left the settings
        #[arg(long = "stack", value_name = "NAME")]
        stacks: Vec<String>,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// End an environment's protection, once its settings no longer ask for it
    #[command(after_help = examples!("baobab state unprotect production --confirm=production"))]
    Unprotect {
        #[command(flatten)]
        env: Env,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(Debug, Args)]
pub struct Confirm {
    /// Really do it; a protected environment's state needs that environment's name here
    #[arg(id = "confirm", long, value_name = "ENV", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub name: Option<String>,
}
