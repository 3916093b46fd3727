//! baobab's pipeline: from a map of VMs to configured hosts with working DNS.
//!
//! [`execute()`] carries out one [`Command`]. It never prints, prompts or exits: what it has to say goes
//! to an [`Operator`] as [`event::Event`]s, and what it has to ask goes there as [`Question`]s.
//!
//! The modules form layers, which `tests/layers.rs` lists and holds.

mod ansible;
mod apt;
mod bundle;
mod commands;
mod config;
mod configure;
mod desired;
mod dns;
mod error;
pub mod event;
mod execute;
mod files;
mod fleet;
mod git;
mod interrupt;
mod inventory;
mod machine;
mod names;
mod plan;
mod planner;
mod platform;
mod process;
mod redact;
mod rehearsal;
mod reporter;
mod request;
mod scaffold;
mod session;
mod sops;
mod ssh;
mod stacks;
mod store;
mod terraform;
mod yaml;

pub use commands::{environment_names, execute, host_names};
pub use interrupt::Interrupt;
pub use reporter::{Operator, Question};
pub use request::{Command, Options};
