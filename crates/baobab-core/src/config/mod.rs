//! Settings files become one resolved [`Environment`].

mod ansible;
mod backups;
mod environment;
pub mod gaps;
mod health;
mod lab;
mod layers;
mod rehearsal;
mod scalars;
mod settings;
mod stacks;
mod strays;
pub mod units;

pub use ansible::{ExtraVars, InventoryOutput};
pub use backups::Backups;
pub use environment::{Environment, Hook, Stage};
pub use health::{Check, Test};
pub use lab::{Lab, Others};
#[cfg(test)]
pub use rehearsal::Allowed;
pub use rehearsal::Rehearsal;
pub use settings::{PlatformKind, SecretSource, schema};
pub use stacks::{HostsShape, Stack};
