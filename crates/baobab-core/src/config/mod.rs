//! Settings files become one resolved [`Environment`].

mod environment;
mod lab;
mod layers;
mod scalars;
mod settings;
mod stacks;

pub use environment::{Dns, Environment, Stage};
pub use lab::Lab;
pub use settings::{PlatformKind, SecretSource, schema};
pub use stacks::{HostsShape, Stack};
