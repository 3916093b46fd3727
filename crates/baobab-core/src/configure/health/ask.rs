//! One try at one check.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::{Health, Standing};
use crate::config::{Stage, Test};
use crate::dns;
use crate::error::Result;
use crate::names;
use crate::process::Captured;
use crate::ssh::{self, Call, Obstacle};

/// For one try on the host, in seconds.
const LONGEST: u64 = 10;
/// The exit code of `timeout`.
const TIMED_OUT: i32 = 124;
/// A firewall may let only some hosts in, so several are asked before a port counts as shut.
const MOST_ASKERS: usize = 16;

/// Python is what every host of Ansible's has, and curl is not. A redirect is an answer, and a certificate is
/// rarely for the name `localhost`.
const HTTP: &str = "\
import http.client, ssl, sys, urllib.parse
url = urllib.parse.urlsplit(sys.argv[1])
try:
    if url.scheme == 'https':
        server = http.client.HTTPSConnection(url.netloc, context=ssl._create_unverified_context())
    else:
        server = http.client.HTTPConnection(url.netloc)
    server.request('GET', url._replace(scheme='', netloc='', fragment='').geturl())
    answer = server.getresponse()
except Exception as error:
    sys.exit(getattr(error, 'strerror', None) or repr(error))
sys.exit(None if answer.status < 400 else '%d %s' % (answer.status, answer.reason))
";
/// It exits with 3 where it could ask, and got no connection.
const TCP: &str = "\
import socket, sys
try:
    socket.create_connection((sys.argv[1], int(sys.argv[2])), 3)
except OSError as error:
    print(error.strerror or 'no answer')
    sys.exit(3)
";
const SHUT: i32 = 3;

fn last_words(ran: &Captured) -> String {
    let last = |text: &str| text.lines().map(str::trim).rfind(|line| !line.is_empty()).map(String::from);
    match last(&ran.stderr).or_else(|| last(&ran.stdout)) {
        _ if ran.code == TIMED_OUT => format!("no answer within {LONGEST} s"),
        Some(words) => words,
        None => format!("exit code {}", ran.code),
    }
}

impl Health<'_> {
    /// `absence` is why the host was not reached a moment ago, if it wasn't.
    pub(super) async fn ask(&self, host: &str, test: &Test, absence: &mut Option<Obstacle>) -> Result<Standing> {
        let script = match test {
            Test::Dns => return Ok(self.dns(host).await),
            Test::Tcp { port, from } => return self.tcp(host, *port, from.as_deref()).await,
            Test::Http(url) => ssh::joined(["python3", "-IS", "-c", HTTP, url]),
            Test::Unit(unit) => ssh::joined(["systemctl", "is-active", "--", unit]),
            Test::Command(words) => ssh::script_of(words),
        };
        if let Some(why) = self.why_not_asked(host) {
            return Ok(Standing::Unchecked(why));
        }
        let answer = match absence.take() {
            Some(obstacle) => Err(obstacle),
            None => self.run(host, &script).await?,
        };
        Ok(match answer {
            Ok(ran) if ran.success() => Standing::Passed,
            Ok(ran) => Standing::Failed(self.remote.session.reporter.redactor.borrow().shorten(&last_words(&ran), 200)),
            Err(obstacle) => Standing::Failed(format!("it was not reached: {}", absence.insert(obstacle))),
        })
    }

    fn why_not_asked(&self, host: &str) -> Option<String> {
        match self.desired.survey.hosts.get(host) {
            _ if self.desired.is_unmanaged(host) => Some("it is not managed, so nothing is run on it".into()),
            Some(known) => known.connection.why_no_shell(),
            None => Some("it is not in the inventory".into()),
        }
    }

    async fn run(&self, host: &str, script: &str) -> Result<ssh::Answer> {
        let script = &ssh::joined(["timeout", "-k", "1", &LONGEST.to_string(), "sh", "-c", script]);
        let hurry = Some(Duration::from_secs(LONGEST));
        self.remote.call(host, Call { script, hurry, shared: true, ..Call::default() }).await
    }

    /// Whether it serves the lab's names at all. Whether they are the latest is for the step that verifies them.
    async fn dns(&self, host: &str) -> Standing {
        let zones = &self.desired.zones;
        let server = zones.servers.iter().find(|server| server.name == host);
        let (Some(Ok(endpoint)), Some(zone)) = (server.map(|one| self.desired.endpoint(one)), zones.zones.first())
        else {
            return Standing::Unchecked("it has no address at which to ask".into());
        };
        match dns::query::serves(endpoint, zone, host).await {
            Ok(true) => Standing::Passed,
            Ok(false) => Standing::Failed(format!("{endpoint} doesn't serve {}", zone.name)),
            Err(cause) => Standing::Failed(format!("{endpoint} doesn't answer: {cause}")),
        }
    }

    /// The other hosts that can ask. The first is of its own groups, whose checks need a login anyway, and is the
    /// next by name, which spreads the work.
    fn askers(&self, host: &str, from: Option<&str>) -> Vec<String> {
        let (env, survey) = (&self.remote.session.env, &self.desired.survey);
        let all = match from {
            Some(pattern) => survey.matched.get(pattern).cloned().unwrap_or_default(),
            None => survey.hosts_of(&env.playbooks[&Stage::Site]),
        };
        let (later, earlier): (Vec<_>, Vec<_>) = all.into_iter().partition(|other| other.as_str() > host);
        let can_ask =
            |other: &String| other != host && !self.absent.contains_key(other) && self.why_not_asked(other).is_none();
        let own: Vec<_> = self.groups.values().filter(|group| group.members.contains(host)).collect();
        let is_peer = |other: &String| own.iter().any(|group| group.members.contains(other.as_str()));
        let (mut peers, mut others): (Vec<_>, Vec<_>) =
            later.into_iter().chain(earlier).filter(can_ask).partition(is_peer);
        // A firewall may be open to the others alone.
        let more_peers = peers.split_off(peers.len().min(1));
        others.extend(more_peers);
        peers.into_iter().chain(others).take(MOST_ASKERS).collect()
    }

    async fn tcp(&self, host: &str, port: u16, from: Option<&str>) -> Result<Standing> {
        let Some(address) = self.desired.address_of(host) else {
            return Ok(Standing::Unchecked("it has no address".into()));
        };
        let (askers, mut refusals) = (self.askers(host, from), Vec::new());
        let script = ssh::joined(["python3", "-IS", "-c", TCP, &address, &port.to_string()]);
        let (first, rest) = askers.split_at(askers.len().min(1));
        for wave in [first, rest] {
            let asked = wave.iter().map(async |asker| (asker, self.run(asker, &script).await));
            for (asker, answer) in stream::iter(asked).buffered(MOST_ASKERS).collect::<Vec<_>>().await {
                match answer? {
                    Ok(ran) if ran.success() => return Ok(Standing::Passed),
                    Ok(ran) if ran.code == SHUT => refusals.push((asker, last_words(&ran))),
                    _ => {}
                }
            }
        }
        Ok(match refusals.first() {
            Some((_, why)) => {
                let askers = names::list(refusals.iter().map(|(asker, _)| asker));
                Standing::Failed(format!("{why} at {address}, asked from {askers}"))
            }
            None => Standing::Unchecked("no other host could ask".into()),
        })
    }
}
