//! How this machine's rehearsals of an environment ended.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::Lab;
use crate::error::Result;
use crate::event::Rehearsal;

const KEEP: usize = 50;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    /// The oldest first.
    rehearsals: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// A digest of what was rehearsed.
    inputs: String,
    rehearsal: Rehearsal,
}

/// All that rehearsals keep. It is to them what `envs/ENV` is to other runs.
pub fn home(lab: &Lab, env: &str) -> PathBuf {
    super::root(lab).join("rehearsals").join(env)
}

pub fn file(lab: &Lab, env: &str) -> PathBuf {
    home(lab, env).join("results.json")
}

fn read(lab: &Lab, env: &str) -> Result<Record> {
    Ok(super::load(&file(lab, env))?.unwrap_or_default())
}

pub fn of(lab: &Lab, env: &str, inputs: &str) -> Result<Vec<Rehearsal>> {
    let own = read(lab, env)?.rehearsals.into_iter().filter(|entry| entry.inputs == inputs);
    Ok(own.map(|entry| entry.rehearsal).collect())
}

/// It takes the place of one of the same kind, so that a pass on some hosts, or from cached images, hides no failure.
pub fn add(lab: &Lab, env: &str, inputs: &str, rehearsal: Rehearsal) -> Result<()> {
    let mut record = read(lab, env)?;
    let is_outdated = |old: &Rehearsal| {
        (&old.hosts, &old.from) == (&rehearsal.hosts, &rehearsal.from) && (old.cached || !rehearsal.cached)
    };
    record.rehearsals.retain(|old| old.inputs != inputs || !is_outdated(&old.rehearsal));
    record.rehearsals.push(Entry { inputs: inputs.into(), rehearsal });
    record.rehearsals.drain(..record.rehearsals.len().saturating_sub(KEEP));
    super::save(&file(lab, env), &record)
}
