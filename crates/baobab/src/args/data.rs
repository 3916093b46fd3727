//! The commands that keep data: `backup` and `bundle`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueHint};

use super::{Env, Hosts};
use crate::completion::hosts;

#[derive(Debug, Subcommand)]
pub enum Backup {
    /// Back up each host to backup.storage
    #[command(after_help = examples!("baobab backup create production", "baobab backup create production --host db1"))]
    Create {
        #[command(flatten)]
        env: Env,
        #[command(flatten)]
        hosts: Hosts,
    },
    /// List the hosts' backups, those of hosts that are gone too
    #[command(after_help = examples!("baobab backup list production", "baobab backup list production --host db1"))]
    List {
        #[command(flatten)]
        env: Env,
        #[command(flatten)]
        hosts: Hosts,
    },
    /// Delete backups that baobab took
    #[command(after_help = examples!(
        "baobab backup delete staging ID",
        "baobab backup delete staging --host app1 --yes --allow-destroy app1",
    ))]
    Delete {
        #[command(flatten)]
        env: Env,
        /// Their ids, from the list; default: all that baobab took of these hosts
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        #[command(flatten)]
        hosts: Hosts,
        /// Go ahead without asking
        #[arg(short, long)]
        yes: bool,
        /// Let go of a backup that may be the only copy of this host's data; may be repeated
        #[arg(long, value_name = "HOST", add = hosts())]
        allow_destroy: Vec<String>,
    },
}

#[derive(Debug, Args)]
pub struct SkipBackup {
    /// Go on without the backup that comes before a loss
    #[arg(long)]
    pub skip_backup: bool,
}

#[derive(Debug, Subcommand)]
pub enum Bundle {
    /// Write all that git doesn't hold to one encrypted file
    ///
    /// Asks for a passphrase, unless --recipient or BAOBAB_BUNDLE_PASSPHRASE is given.
    #[command(after_help = examples!(
        "baobab bundle create ~/lab.age",
        "baobab bundle create ~/lab.age --recipient ~/.ssh/id_ed25519.pub",
    ))]
    Create {
        /// The file to write
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// An age or SSH public key that can open it, or a file of them; may be repeated
        #[arg(long = "recipient", value_name = "KEY")]
        recipients: Vec<String>,
    },
    /// Put a bundle's files into this checkout of the lab
    ///
    /// Never overwrites a newer state, and writes nothing outside the lab.
    #[command(after_help = examples!(
        "baobab bundle restore ~/lab.age",
        "baobab bundle restore ~/lab.age --check   # only list what it would do",
        "baobab bundle restore ~/lab.age --identity ~/.ssh/id_ed25519",
    ))]
    Restore {
        /// The bundle
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// A file with the age or SSH private key that opens it; may be repeated
        #[arg(long = "identity", value_name = "FILE", value_hint = ValueHint::FilePath)]
        identities: Vec<PathBuf>,
        /// List what it would do, and change nothing
        #[arg(long)]
        check: bool,
    },
}
