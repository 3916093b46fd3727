//! SSH to hosts: pinned keys, shared connections, readiness.
//!
//! Each host's key is pinned in a file of its own, under the host's name, so that it holds whatever the
//! address. Checking is never off, and the user's known_hosts is only ever read. ssh takes the first value
//! that it is given for an option, so baobab's go ahead of the user's.

pub mod key;
mod pace;
mod ready;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

pub use pace::Pace;
pub use ready::Obstacle;

use crate::config::Environment;
use crate::error::{Result, problem};
use crate::process::{Cmd, Runner};
use crate::{files, store};

/// How Ansible would reach a host.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Connection {
    pub kind: String,
    pub host: Option<String>,
    pub port: Option<String>,
    pub remote_user: Option<String>,
    pub private_key_file: Option<String>,
    pub ssh_args: Option<String>,
    pub ssh_common_args: Option<String>,
    pub ssh_extra_args: Option<String>,
    pub ssh_executable: Option<String>,
    pub password: bool,
}

impl Connection {
    pub fn is_ssh(&self) -> bool {
        ["ssh", "smart"].contains(&self.kind.as_str())
    }
}

pub struct Ssh<'a> {
    env: &'a Environment,
    runner: &'a Runner<'a>,
    /// Hosts that baobab makes. The others may be known to the user's own known_hosts.
    ours: BTreeSet<String>,
    /// Control sockets. Their paths must be short, and none may outlive its host, so they last one step.
    sockets: tempfile::TempDir,
}

pub fn pin_file(env: &Environment, host: &str) -> PathBuf {
    store::env_dir(&env.lab, &env.name).join("known_hosts").join(host.replace('/', "_"))
}

/// A path as the value of an option, which ssh splits at spaces and searches for % tokens.
fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.display().to_string().replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

impl<'a> Ssh<'a> {
    pub fn new(env: &'a Environment, runner: &'a Runner<'a>, ours: BTreeSet<String>) -> Result<Self> {
        Ok(Self { env, runner, ours, sockets: tempfile::Builder::new().prefix("baobab-").tempdir_in("/tmp")? })
    }

    /// `pins` stands in for the host's own file and the user's.
    fn options(&self, host: Option<&str>, pins: Option<&Path>) -> Vec<String> {
        let own = quoted(&pins.map_or_else(|| pin_file(self.env, host.unwrap_or(".others")), Into::into));
        let mut options =
            vec!["StrictHostKeyChecking=accept-new".into(), "UpdateHostKeys=no".into(), "CheckHostIP=no".into()];
        let alias = host.filter(|host| self.ours.contains(*host));
        options.extend(alias.map(|host| format!("HostKeyAlias={host}")));
        match alias.is_some() || pins.is_some() {
            true => options.extend([format!("UserKnownHostsFile={own}"), "GlobalKnownHostsFile=/dev/null".into()]),
            false => options.push(format!("UserKnownHostsFile={own} ~/.ssh/known_hosts")),
        }
        options.push("NoHostAuthenticationForLocalhost=no".into());
        options.into_iter().flat_map(|option| ["-o".into(), option]).collect()
    }

    /// Ansible shares the connections that waiting for the hosts opened.
    pub fn control_path(&self) -> (&Path, String) {
        (self.sockets.path(), format!("{}/%C", self.sockets.path().display()))
    }

    /// The value for `ansible_ssh_args`. `host` is None for hosts that are not in the inventory.
    pub fn args_for_ansible(&self, host: Option<&str>, users: Option<&str>) -> String {
        let ours = shlex::try_join(self.options(host, None).iter().map(String::as_str)).expect("paths hold no NUL");
        format!("{ours} {}", users.unwrap_or_default())
    }

    /// ssh as Ansible would start it, up to the destination. `first` are options that beat all others.
    fn cmd(&self, host: &str, connection: &Connection, pins: Option<&Path>, first: &[&str]) -> Result<Cmd> {
        let mut cmd = Cmd::new(connection.ssh_executable.as_deref().unwrap_or("ssh")).dir(&self.env.ansible_dir);
        cmd = cmd.args(first).args(self.options(Some(host), pins));
        cmd = cmd.args(["-o".into(), format!("ControlPath={}", self.control_path().1)]);
        let key = connection.private_key_file.iter().map(|key| format!("IdentityFile={}", quoted(Path::new(key))));
        let port = connection.port.iter().map(|port| format!("Port={port}"));
        let user =
            connection.remote_user.iter().map(|user| format!("User={}", quoted(Path::new(user)).replace("%%", "%")));
        let split = |args: &Option<String>| {
            let unbalanced = || {
                problem(format!("the SSH arguments of {host} have an unclosed quote"))
                    .hint("mend its ansible_ssh_*_args")
            };
            shlex::split(args.as_deref().unwrap_or_default()).ok_or_else(unbalanced)
        };
        cmd = cmd
            .args(split(&connection.ssh_args)?)
            .args(key.chain(port).chain(user).flat_map(|option| ["-o".into(), option]));
        cmd = cmd.args(split(&connection.ssh_common_args)?).args(split(&connection.ssh_extra_args)?);
        Ok(cmd.arg("--").arg(connection.host.as_deref().unwrap_or(host)))
    }

    /// A shell, or a command. One word is a line for the remote shell; several arrive as they are.
    pub async fn attach(&self, host: &str, connection: &Connection, words: &[String]) -> Result<i32> {
        let line = match words {
            [] => None,
            [line] => Some(line.clone()),
            _ => Some(shlex::try_join(words.iter().map(String::as_str)).expect("arguments hold no NUL")),
        };
        let cmd = match connection.kind.as_str() {
            _ if connection.is_ssh() => self.cmd(host, connection, None, &["-o", "ControlPath=none"])?.args(line),
            "local" => Cmd::new("sh").args(line.into_iter().flat_map(|line| ["-c".into(), line])),
            other => return Err(problem(format!("{host} is reached by {other}, not by SSH")).into()),
        };
        self.runner.attach(cmd).await
    }

    /// Ends the shared connections. A master that is left would keep talking to a replaced host.
    pub async fn close(&self) {
        let runner = self.runner.uninterruptible();
        let exit = |socket: PathBuf| {
            Cmd::new("ssh")
                .args(["-F", "none", "-O", "exit", "-S"])
                .arg(socket)
                .arg("host")
                .limit(Duration::from_secs(2))
        };
        let commands: Vec<Cmd> = files::entries(self.sockets.path()).into_iter().map(exit).collect();
        join_all(commands.iter().map(|cmd| runner.capture(cmd))).await;
    }

    /// Gives whether the host has a pin afterwards.
    pub async fn pin_if_missing(&self, host: &str, connection: &Connection) -> bool {
        pin_file(self.env, host).exists() || self.trust(host, connection).await.is_ok()
    }

    /// Pins the key that the host has now, and gives the old and the new fingerprint.
    pub async fn trust(&self, host: &str, connection: &Connection) -> Result<(Option<String>, String)> {
        let (folder, pinned) = (self.runner.folder("trust")?, pin_file(self.env, host));
        let fresh = folder.path().join("pin");
        let first = ["-o", "ControlPath=none", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"];
        let tried = self
            .runner
            .capture(&self.cmd(host, connection, Some(&fresh), &first)?.arg("true").limit(Duration::from_secs(30)))
            .await?;
        let fingerprint = async |file: &Path| {
            let listed = self.runner.capture(&Cmd::new("ssh-keygen").arg("-lf").arg(file)).await.ok()?;
            listed.stdout.split_whitespace().nth(1).map(String::from)
        };
        let new = fingerprint(&fresh).await.ok_or_else(|| tried.failure(&format!("asking {host} for its key")))?;
        let old = fingerprint(&pinned).await;
        files::write_private(&pinned, fs_err::read(&fresh)?)?;
        Ok((old, new))
    }
}
