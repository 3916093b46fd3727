//! Every environment's lock at once, so that states and journals are of one moment.

use std::collections::BTreeSet;

use crate::config::Lab;
use crate::error::{Result, problem};
use crate::names::EnvName;
use crate::process::spool::Leftover;
use crate::store::lock::Lock;
use crate::store::runs;
use crate::{files, store};

/// The lab's environments, and those that are gone but that the store remembers.
pub fn environments(lab: &Lab) -> BTreeSet<String> {
    let homes = files::entries(&store::root(lab).join("envs"));
    let remembered = homes.iter().filter_map(|home| EnvName::parse(files::name_of(home)).ok());
    lab.names().into_iter().chain(remembered).map(|name| name.to_string()).collect()
}

pub fn take(lab: &Lab, envs: &BTreeSet<String>, command: &str) -> Result<Vec<Lock>> {
    let (holder, mut locks) = (format!("{command} by {}, process {}", runs::who(), std::process::id()), Vec::new());
    for env in envs {
        let home = store::open(lab, env)?;
        locks.push(Lock::take(&home, env, &holder)?);
        // A killed run's tool goes on without the lock, and will still write the state.
        let left = files::entries(&home.join("scratch"));
        if let Some(tool) = left.iter().flat_map(|scratch| Leftover::find(scratch)).find(Leftover::is_running) {
            return Err(problem(format!("a run on {env} was killed, and its {} is still at work", tool.name))
                .at(format!("process {}", tool.pid()))
                .hint("wait for it to end")
                .refusal());
        }
    }
    Ok(locks)
}
