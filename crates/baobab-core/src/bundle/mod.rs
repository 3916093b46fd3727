//! A bundle: all of a lab that git doesn't hold, in one file for another machine.
//!
//! It is a tar archive inside an age file, so that it opens without baobab too. A manifest comes first, and then each
//! file under its path in the lab. A restore reads all of it and settles each file's fate before it writes anything.

mod archive;
mod checkout;
mod claims;
mod content;
mod contents;
mod create;
mod envelope;
mod fate;
mod keys;
mod locks;
mod manifest;
mod omissions;
mod origin;
mod report;
mod restore;
mod states;
mod survey;

pub use create::create;
pub use keys::recipients;
pub use restore::{check, open, restore};
