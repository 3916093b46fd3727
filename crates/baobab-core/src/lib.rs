//! baobab's pipeline: from a map of VMs to configured hosts with working DNS.
//!
//! [`execute`] carries out one [`Command`]. It never prints, prompts or exits: what it has to say goes
//! to an [`Operator`] as [`event::Event`]s, and what it has to ask goes there as [`Question`]s.

mod ansible;
mod command;
mod config;
mod dns;
mod error;
pub mod event;
mod files;
mod fleet;
mod git;
mod inspect;
mod inventory;
mod names;
mod pipeline;
mod platform;
mod process;
mod reporter;
mod scaffold;
mod secrets;
mod session;
mod ssh;
mod store;
mod terraform;
mod yaml;

pub use command::{Command, Options, environment_names, execute, host_names};
pub use process::Interrupt;
pub use reporter::{Operator, Question};
