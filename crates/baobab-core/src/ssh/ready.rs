//! Whether a host is ready, which means that a command ran on it, and if not, how far the attempt got.

use std::fmt;
use std::time::Duration;

use super::{Connection, Manner, Ssh};
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::process::{Captured, Cmd};

/// cloud-init holds the dpkg lock while it runs. Its exit code says little, since warnings give 2, and
/// asking it is slow, so it is only asked until it has left its result.
const READY: &str = "if [ ! -e /run/cloud-init/result.json ] && command -v cloud-init >/dev/null; \
                     then cloud-init status 2>/dev/null; fi";
const RAN: &str = "baobab-ran";
pub(super) const TOO_MANY: &str = "Too many authentication failures";
/// The code of a child that ran past its limit.
pub(super) const KILLED: i32 = 137;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    NoRoute,
    NoAnswer,
    /// Something took the connection, and then took its time.
    Slow,
    PortClosed,
    KeyChanged,
    KeyRefused,
    TooManyKeys,
    /// The login was turned away until the system is up.
    Booting,
    /// The connection ended with no reason given.
    Dropped,
    CloudInit,
    Other(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoRoute => "no route",
            Self::NoAnswer | Self::Slow => "no answer",
            Self::PortClosed => "port closed",
            Self::KeyChanged => "host key changed",
            Self::KeyRefused => "key refused",
            Self::TooManyKeys => "too many keys were refused",
            Self::Booting | Self::Dropped => "SSH is still starting",
            Self::CloudInit => "cloud-init still running",
            Self::Other(words) => words,
        })
    }
}

impl Obstacle {
    pub(super) fn from_words(stderr: &str) -> Self {
        let has = |texts: &[&str]| texts.iter().any(|text| stderr.contains(text));
        match stderr.lines().rfind(|line| !line.trim().is_empty()) {
            _ if has(&["IDENTIFICATION HAS CHANGED"]) => Self::KeyChanged,
            _ if has(&["System is booting up"]) => Self::Booting,
            _ if has(&["Permission denied ("]) => Self::KeyRefused,
            _ if has(&[TOO_MANY]) => Self::TooManyKeys,
            _ if has(&["during banner exchange"]) && has(&["timed out"]) => Self::Slow,
            _ if has(&["Connection refused"]) => Self::PortClosed,
            _ if has(&["No route to host", "Network is unreachable"]) => Self::NoRoute,
            _ if has(&["timed out"]) => Self::NoAnswer,
            _ if has(&["Connection reset", "Connection closed"]) => Self::Dropped,
            Some(last) => Self::Other(last.trim().into()),
            None => Self::NoAnswer,
        }
    }

    /// Time will not mend it, and sshd may punish further tries.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::KeyChanged | Self::KeyRefused | Self::TooManyKeys)
    }

    pub fn problem(&self, env: &str, host: &str) -> Problem {
        problem(format!("{host} was not reached: {self}")).hint(self.hint(env, host))
    }

    fn hint(&self, env: &str, host: &str) -> String {
        match self {
            Self::NoRoute | Self::NoAnswer => "check that it runs, its address, and the firewall on the way".into(),
            Self::Slow => "check that it runs, the way to it, and Ansible's timeout".into(),
            Self::TooManyKeys => "ssh offers every key of ssh-agent first; name the right one in ssh.key".into(),
            Self::PortClosed | Self::Booting => "check that sshd runs there, and ansible_port".into(),
            Self::Dropped => {
                "check that sshd runs there, and ansible_port; after refused logins it drops connections for a while"
                    .into()
            }
            Self::KeyChanged => {
                format!("baobab did not cause that; if you know what did, run `baobab trust {env} {host}`")
            }
            Self::KeyRefused => "check ssh.user and ssh.key; a key with a passphrase must be in ssh-agent".into(),
            Self::CloudInit => "see /var/log/cloud-init-output.log there, or raise ssh.timeout".into(),
            Self::Other(_) => format!("try `baobab ssh {env} {host}`"),
        }
    }
}

/// What a script printed on a host, or what stood in the way.
pub type Probe = std::result::Result<String, Obstacle>;

impl Ssh<'_> {
    /// With no `hurry`, it has all the time that Ansible would give it.
    async fn attempt(
        &self,
        host: &str,
        connection: &Connection,
        script: &str,
        hurry: Option<Duration>,
    ) -> Result<Captured> {
        let script = format!("{script}; echo {RAN}");
        let limit = hurry.map_or(connection.patience() * 3, |hurry| hurry * 2);
        if !connection.is_ssh() {
            return self.runner.capture(&Cmd::new("sh").args(["-c", &script]).limit(limit)).await;
        }
        let timeout = hurry.map(|hurry| format!("-oConnectTimeout={}", hurry.as_secs().max(1)));
        let first: Vec<&str> =
            ["-T", "-oBatchMode=yes", "-oLogLevel=INFO"].into_iter().chain(timeout.as_deref()).collect();
        let manner = Manner { first: &first, pins: None, timeout: Some(connection.patience()), shared: true };
        let line = match connection.shell.as_deref() {
            Some("powershell" | "cmd") => format!("echo {RAN}"),
            _ => format!("sh -c '{script}'"),
        };
        self.runner.capture(&self.cmd(host, connection, manner)?.arg(line).limit(limit)).await
    }

    async fn probe_once(
        &self,
        host: &str,
        connection: &Connection,
        script: &str,
        hurry: Option<Duration>,
    ) -> Result<Probe> {
        let mut ran = self.attempt(host, connection, script, hurry).await?;
        if ran.stderr.contains(TOO_MANY) && self.keep_to_named_key(host, connection) {
            ran = self.attempt(host, connection, script, hurry).await?;
        }
        Ok(match ran.stdout.rsplit_once(RAN) {
            Some((printed, _)) => Ok(printed.into()),
            None if ran.code == KILLED => Err(Obstacle::Slow),
            None => match Obstacle::from_words(&ran.stderr) {
                // Only Ansible can type the password. The server is there and its key is right.
                Obstacle::KeyRefused | Obstacle::TooManyKeys if connection.password => Ok(String::new()),
                obstacle => Err(obstacle),
            },
        })
    }

    /// Runs a shell script with no single quotes in it on a host, giving up after `patience`.
    pub async fn probe(&self, host: &str, connection: &Connection, script: &str, patience: Duration) -> Result<Probe> {
        self.probe_once(host, connection, script, Some(patience)).await
    }

    /// A first try is short, so that a host that is still starting is soon tried again.
    pub async fn ready(&self, host: &str, connection: &Connection) -> Result<Probe> {
        let mut probe = self.probe(host, connection, READY, Duration::from_secs(5)).await?;
        if probe == Err(Obstacle::Slow) {
            probe = self.probe_once(host, connection, READY, None).await?;
        }
        Ok(probe.and_then(
            |printed| if printed.contains("status: running") { Err(Obstacle::CloudInit) } else { Ok(printed) },
        ))
    }
}
