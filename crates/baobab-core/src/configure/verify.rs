//! Each DNS server's answers must match the zones.

use std::time::Duration;

use futures_util::future::join_all;

use crate::desired::Desired;
use crate::dns::{self, Member};
use crate::error::{Result, gather, problem};
use crate::event::{Problem, State};
use crate::names::{self, count};
use crate::process::Runner;

pub const STEP: &str = "verify DNS";
/// A reload takes a moment.
const PAUSES: [u64; 3] = [200, 600, 1500];

/// How a server's answers differ from the zones, or why it could not be asked.
pub async fn differences(desired: &Desired, server: &Member) -> std::result::Result<Vec<String>, Problem> {
    let (endpoint, mut found) = (desired.endpoint(server)?, Vec::new());
    for zone in &desired.zones.zones {
        found.extend(dns::query::differences(endpoint, zone, desired.serial(zone, 0)).await.map_err(|cause| {
            let hint = "check that its DNS server runs, and that port 53 is open to this machine; dns.verify: false skips this";
            problem(format!("{} doesn't answer DNS", server.name)).at(format!("{endpoint}: {cause}")).hint(hint)
        })?);
    }
    Ok(found)
}

/// Gives the servers whose answers don't match.
pub async fn servers(runner: &Runner<'_>, desired: &Desired, servers: &[&Member]) -> Result<Vec<(String, Problem)>> {
    let step = runner.reporter.step(STEP)?;
    let ask = async |server: &&Member| {
        let mut found = differences(desired, server).await;
        for pause in PAUSES {
            if !found.as_ref().is_ok_and(Vec::is_empty) {
                runner.pause(Duration::from_millis(pause)).await?;
                found = differences(desired, server).await;
            }
        }
        Ok(found)
    };
    let answers = gather(join_all(servers.iter().map(ask)).await)?;
    let mut wrong = Vec::new();
    for (server, found) in servers.iter().zip(answers) {
        let problem = match found {
            Ok(found) if found.is_empty() => {
                step.host(&server.name, State::Done, "answers match");
                continue;
            }
            Ok(found) => problem(format!("{} gives {}", server.name, count(found.len(), "wrong answer")))
                .with(found.into_iter().take(10))
                .hint("check that the site playbook installs the zones there, and the server's log"),
            Err(silent) => silent,
        };
        step.host(&server.name, State::Failed, "answers don't match");
        wrong.push((server.name.clone(), problem));
    }
    match wrong.is_empty() {
        true => step.done(count(servers.len(), "server")),
        false => step.finish(false, names::list(wrong.iter().map(|(name, _)| name))),
    }
    Ok(wrong)
}
