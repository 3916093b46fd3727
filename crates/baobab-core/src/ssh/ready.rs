//! Whether a host is ready, which means that a command ran on it, and if not, how far the attempt got.

use std::fmt;
use std::time::Duration;

use super::{Connection, Ssh};
use crate::error::Result;
use crate::process::Cmd;

/// cloud-init holds the dpkg lock while it runs. Its exit code says little, since warnings give 2, and
/// asking it is slow, so it is only asked until it has left its result.
const READY: &str = "if [ ! -e /run/cloud-init/result.json ] && command -v cloud-init >/dev/null; \
                     then cloud-init status 2>/dev/null; fi";
const RAN: &str = "baobab-ran";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    NoRoute,
    NoAnswer,
    PortClosed,
    KeyChanged,
    KeyRefused,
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
            Self::NoAnswer => "no answer",
            Self::PortClosed => "port closed",
            Self::KeyChanged => "host key changed",
            Self::KeyRefused => "key refused",
            Self::Booting | Self::Dropped => "SSH is still starting",
            Self::CloudInit => "cloud-init still running",
            Self::Other(words) => words,
        })
    }
}

impl Obstacle {
    fn from_words(stderr: &str) -> Self {
        let has = |texts: &[&str]| texts.iter().any(|text| stderr.contains(text));
        match stderr.lines().rfind(|line| !line.trim().is_empty()) {
            _ if has(&["IDENTIFICATION HAS CHANGED"]) => Self::KeyChanged,
            _ if has(&["System is booting up"]) => Self::Booting,
            _ if has(&["Permission denied (", "Too many authentication failures"]) => Self::KeyRefused,
            _ if has(&["Connection refused"]) => Self::PortClosed,
            _ if has(&["No route to host", "Network is unreachable"]) => Self::NoRoute,
            _ if has(&["timed out"]) => Self::NoAnswer,
            _ if has(&["Connection reset", "Connection closed"]) => Self::Dropped,
            Some(last) => Self::Other(last.trim().into()),
            None => Self::NoAnswer,
        }
    }

    pub fn hint(&self, env: &str, host: &str) -> String {
        match self {
            Self::NoRoute | Self::NoAnswer => "check that it runs, its address, and the firewall on the way".into(),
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
    /// Runs a shell script with no single quotes in it on a host, giving up after `patience`.
    pub async fn probe(&self, host: &str, connection: &Connection, script: &str, patience: Duration) -> Result<Probe> {
        let script = format!("{script}; echo {RAN}");
        let timeout = format!("ConnectTimeout={}", patience.as_secs().max(1));
        let cmd = match connection.is_ssh() {
            true => self
                .cmd(host, connection, None, &["-T", "-o", "BatchMode=yes", "-o", &timeout, "-o", "LogLevel=INFO"])?
                .arg(format!("sh -c '{script}'")),
            false => Cmd::new("sh").args(["-c", &script]),
        };
        let ran = self.runner.capture(&cmd.limit(patience * 2)).await?;
        Ok(match ran.stdout.rsplit_once(RAN) {
            Some((printed, _)) => Ok(printed.into()),
            None => match Obstacle::from_words(&ran.stderr) {
                // Only Ansible can type the password. The server is there and its key is right.
                Obstacle::KeyRefused if connection.password => Ok(String::new()),
                obstacle => Err(obstacle),
            },
        })
    }

    pub async fn ready(&self, host: &str, connection: &Connection) -> Result<Probe> {
        let probe = self.probe(host, connection, READY, Duration::from_secs(5)).await?;
        Ok(probe.and_then(
            |printed| if printed.contains("status: running") { Err(Obstacle::CloudInit) } else { Ok(printed) },
        ))
    }
}
