//! Each DNS server's answers must match the zones.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;

use super::Picture;
use super::crew::Crew;
use crate::dns::{self, Member};
use crate::error::{Result, gather, problem};
use crate::event::{Problem, State};
use crate::names::{self, count};

/// A reload takes a moment.
const PAUSES: [u64; 3] = [200, 600, 1500];

impl Picture {
    pub fn endpoint(&self, server: &Member) -> std::result::Result<SocketAddr, Problem> {
        let written = self.survey.hosts.get(&server.name).and_then(|host| host.vars.get("baobab_dns_endpoint"));
        let endpoint = match written.filter(|written| !written.is_null()) {
            Some(written) => written
                .as_str()
                .and_then(|text| text.parse().or_else(|_| text.parse().map(|ip| SocketAddr::new(ip, 53))).ok()),
            None => server.addresses.first().map(|ip| SocketAddr::new(*ip, 53)),
        };
        let unusable = || {
            problem(format!("{} has no address at which to ask for DNS", server.name))
                .with(written.map(ToString::to_string))
        };
        endpoint.ok_or_else(|| unusable().hint("write its baobab_dns_endpoint as 10.20.0.11:53"))
    }
}

/// How a server's answers differ from the zones, or why it could not be asked.
pub async fn differences(picture: &Picture, server: &Member) -> std::result::Result<Vec<String>, Problem> {
    let (endpoint, mut found) = (picture.endpoint(server)?, Vec::new());
    for zone in &picture.zones.zones {
        found.extend(dns::query::differences(endpoint, zone, picture.serial(zone, 0)).await.map_err(|cause| {
            let hint = "check that its DNS server runs, and that port 53 is open to this machine; dns.verify: false skips this";
            problem(format!("{} doesn't answer DNS", server.name)).at(format!("{endpoint}: {cause}")).hint(hint)
        })?);
    }
    Ok(found)
}

impl Crew<'_> {
    /// `left_out` hosts were not given the zones in this run.
    pub async fn verify(&mut self, left_out: &BTreeSet<String>) -> Result<()> {
        let (session, picture) = (self.session, self.picture);
        let is_due = |server: &&Member| !left_out.contains(&server.name) && !self.failed.contains(&server.name);
        let servers: Vec<&Member> = picture.zones.servers.iter().filter(is_due).collect();
        let why_not = match &session.env.dns {
            None => Some("the settings have no dns key"),
            Some(dns) if !dns.verify => Some("dns.verify is off"),
            _ if self.partial || self.check => Some("not every task was run"),
            _ => servers.is_empty().then_some("no DNS server was configured in this run"),
        };
        if let Some(why) = why_not {
            session.reporter.skipped("verify DNS", why);
            return Ok(());
        }
        let step = session.reporter.step("verify DNS")?;
        let ask = async |server: &&Member| {
            let mut found = differences(picture, server).await;
            for pause in PAUSES {
                if !found.as_ref().is_ok_and(Vec::is_empty) {
                    session.runner.pause(Duration::from_millis(pause)).await?;
                    found = differences(picture, server).await;
                }
            }
            Ok(found)
        };
        let answers = gather(join_all(servers.iter().map(ask)).await)?;
        let mut wrong = Vec::new();
        for (server, found) in servers.iter().zip(answers) {
            self.problems.push(match found {
                Ok(found) if found.is_empty() => {
                    step.host(&server.name, State::Done, "answers match");
                    continue;
                }
                Ok(found) => problem(format!("{} gives {}", server.name, count(found.len(), "wrong answer")))
                    .with(found.into_iter().take(10))
                    .hint("check that the site playbook installs the zones there, and the server's log"),
                Err(silent) => silent,
            });
            step.host(&server.name, State::Failed, "answers don't match");
            self.failed.insert(server.name.clone());
            wrong.push(&server.name);
        }
        match wrong.is_empty() {
            true => step.done(count(servers.len(), "server")),
            false => step.finish(false, names::list(wrong)),
        }
        Ok(())
    }
}
