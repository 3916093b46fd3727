//! The daily work: health, taking turns, `patch`, `exec`, `logs` and `ssh-config`.

mod health;
mod remote;
mod rolling;
mod sandbox;

use crate::harness::Run;

/// The steps that began, of those whose names start with any of these words.
fn steps(run: &Run, kinds: &[&str]) -> Vec<String> {
    let begun = run.all("step").into_iter().filter(|event| event["state"] == "working");
    let names = begun.map(|event| event["step"].as_str().unwrap().to_string());
    names.filter(|name| kinds.iter().any(|kind| name.starts_with(kind))).collect()
}
