//! A rehearsal that `--keep` has left running.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::place::Shared;
use super::podman::Podman;
use super::proxy::{Proxy, Rules};
use crate::error::{Result, problem};
use crate::session::Session;
use crate::store::{self, rehearsals};
use crate::{names, ssh};

#[derive(Serialize, Deserialize)]
pub struct Kept {
    /// By host, the account that playbooks log in to.
    pub users: BTreeMap<String, String>,
    /// As in the proxy's rules.
    pub barred: BTreeSet<IpAddr>,
}

impl Kept {
    fn file(home: &Path) -> PathBuf {
        home.join("kept.json")
    }

    pub fn save(&self, home: &Path) -> Result<()> {
        store::save(&Self::file(home), self)
    }
}

/// A shell or a command on a copy. Gives its exit code.
pub async fn shell(session: &Session<'_>, host: &str, words: &[String]) -> Result<i32> {
    let (env, runner) = (&session.env, &session.runner);
    let home = rehearsals::home(&env.lab, &env.name);
    let start = format!("`baobab rehearse {} --keep` leaves one running", env.name);
    let kept: Kept = store::load(&Kept::file(&home))?
        .ok_or_else(|| problem(format!("no rehearsal of {} is kept", env.name)).hint(&start))?;
    let user = kept.users.get(host).ok_or_else(|| {
        problem(format!("the rehearsal has no copy of {host}")).hint(names::suggestion(host, kept.users.keys()))
    })?;
    let podman = Podman::new(runner, &home)?;
    if !podman.is_running(host).await? {
        return Err(problem(format!("the copy of {host} no longer runs")).hint(start).into());
    }
    // Another shell may be serving it already.
    let shared = Shared::open(&home)?;
    let is_served = std::os::unix::net::UnixStream::connect(shared.socket("proxy")).is_ok();
    let rules = Rules { settings: env.rehearsal.clone(), barred: kept.barred };
    let proxy = (!is_served).then(|| Proxy::start(&shared.socket("proxy"), rules)).transpose()?;
    let code = runner.attach(podman.shell(host, user, (!words.is_empty()).then(|| ssh::script_of(words)))).await?;
    proxy.iter().flat_map(Proxy::refusals).for_each(|refusal| session.reporter.warn(refusal));
    Ok(code)
}
