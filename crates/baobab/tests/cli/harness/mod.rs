//! A lab in a temporary folder, and ways to run programs in it.
//!
//! Each lab has its own network namespace with no route out, its own home folder, and none of the
//! caller's environment, so tests can share addresses and ports and a wrong address reaches nothing.

mod call;
mod lab;
mod namespace;
mod pty;
mod quick;
mod run;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use call::{Call, Process};
pub use lab::Lab;
pub use nix::sys::signal::Signal;
pub use pty::Pty;
pub use run::{Run, steady};

/// Only ever reached by a test that hangs, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(900);

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().into()
}

#[track_caller]
pub fn wait_until(what: &str, holds: impl FnMut() -> bool) {
    assert!(eventually(holds), "gave up waiting until {what}");
}

fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}
