//! The flags of the daily work: `patch`, `exec` and `logs`.

use clap::Args;

use super::Env;
use crate::completion::hosts;

#[derive(Debug, Args)]
pub struct AllowOutage {
    /// Take a host down although it is the last healthy one of its group
    #[arg(long)]
    pub allow_outage: bool,
}

#[derive(Debug, Args)]
pub struct Patch {
    #[command(flatten)]
    pub env: Env,
    /// The hosts that match this Ansible pattern; default: baobab_hosts
    #[arg(long, value_name = "PATTERN", add = hosts())]
    pub limit: Option<String>,
    /// Show what each host would get, and upgrade nothing
    #[arg(long)]
    pub check: bool,
    /// Reboot no host, and name those that need it
    #[arg(long)]
    pub no_reboot: bool,
    /// Snapshot each host just before its turn
    #[arg(long)]
    pub snapshot: bool,
    /// Go ahead without asking
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub outage: AllowOutage,
}

#[derive(Debug, Args)]
pub struct Exec {
    #[command(flatten)]
    pub env: Env,
    /// An Ansible pattern; default: baobab_hosts
    #[arg(add = hosts())]
    pub pattern: Option<String>,
    /// Run it as root
    #[arg(long)]
    pub sudo: bool,
    /// Go ahead without asking, in a protected environment
    #[arg(short, long)]
    pub yes: bool,
    /// The program and its arguments; one word alone is a line for the shell
    #[arg(last = true, required = true)]
    pub command: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Logs {
    #[command(flatten)]
    pub env: Env,
    /// The host's name in the inventory
    #[arg(add = hosts())]
    pub host: String,
    /// A systemd unit; default: all
    pub unit: Option<String>,
    /// Go on printing new lines
    #[arg(short, long)]
    pub follow: bool,
    /// How many of the last lines; default: 200, or all with --since
    #[arg(short = 'n', long, value_name = "NUMBER")]
    pub lines: Option<u32>,
    /// From this time on, as journalctl takes it: today, -2h, 2026-03-14
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub since: Option<String>,
}
