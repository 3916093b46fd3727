//! SSH to hosts: pinned keys, shared connections, readiness.
//!
//! Each host's key is pinned in a file of its own, under the host's name, so that it holds whatever the
//! address. Checking is never off, and the user's known_hosts is only ever read. ssh takes the first value
//! that it is given for an option, so baobab's go ahead of the user's.

mod call;
pub mod key;
mod pace;
mod ready;
mod stanza;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

pub use call::{Account, Answer, Call, Login, joined, script_of};
pub use pace::Pace;
pub use ready::Obstacle;

use crate::config::Environment;
use crate::error::{Result, problem};
use crate::process::{Cmd, Runner};
use crate::{files, store};

/// In seconds. Under Mitogen, Ansible's own 10 must also cover Python's start, which a busy host can miss.
pub const TIMEOUT: u64 = 30;
pub const SSH_FAILED: i32 = 255;
const MITOGENS_KEEPALIVE: [&str; 2] = ["-oServerAliveInterval=30", "-oServerAliveCountMax=10"];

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
    pub control_path: Option<String>,
    /// In seconds.
    pub timeout: Option<String>,
    /// Ansible has a password for the login, or for `become`.
    pub password: bool,
    pub sudo_password: bool,
    /// Empty, unless the survey was asked for it.
    #[serde(skip_serializing)]
    pub login: Login,
    pub shell: Option<String>,
    /// Why none of this can be known before the run.
    pub unknown: Option<String>,
}

impl Connection {
    pub fn is_ssh(&self) -> bool {
        ["ssh", "smart"].contains(&self.kind.as_str())
    }

    /// Why baobab can't run a script by it, if it can't.
    pub fn why_no_shell(&self) -> Option<String> {
        match (self.kind.as_str(), self.shell.as_deref()) {
            _ if self.unknown.is_some() => Some("the way to it is known only when a playbook runs".into()),
            (_, Some(shell @ ("powershell" | "cmd"))) => Some(format!("its shell is {shell}")),
            (kind, _) if !self.is_ssh() && kind != "local" => Some(format!("it is reached by {kind}, not by SSH")),
            _ => None,
        }
    }

    /// How long Ansible gives it to connect, or baobab's default for Ansible if that is longer.
    fn patience(&self) -> Duration {
        let seconds = self.timeout.as_deref().and_then(|seconds| seconds.parse().ok()).unwrap_or(0);
        Duration::from_secs(TIMEOUT.max(seconds))
    }

    fn arguments(&self) -> [&str; 3] {
        [&self.ssh_args, &self.ssh_common_args, &self.ssh_extra_args].map(|args| args.as_deref().unwrap_or_default())
    }

    /// The user has turned shared connections off.
    fn is_unshared(&self) -> bool {
        let arguments = self.arguments().join(" ").to_lowercase().replace(['=', '"', '\''], " ");
        let words: Vec<&str> = arguments.split_whitespace().collect();
        self.control_path.as_deref() == Some("none")
            || words.windows(2).any(|pair| pair[1] == "none" && (pair[0].ends_with("controlpath") || pair[0] == "-s"))
    }
}

#[derive(Clone, Copy, Default)]
struct Manner<'a> {
    /// Options that beat all others.
    first: &'a [&'a str],
    /// Stands in for the host's own file and the user's.
    pins: Option<&'a Path>,
    /// For connecting, unless the user's `ssh_args` have one.
    timeout: Option<Duration>,
    /// The connection is kept for later commands.
    shared: bool,
}

pub struct Ssh<'a> {
    env: &'a Environment,
    runner: &'a Runner<'a>,
    /// Hosts that baobab makes. The others may be known to the user's own known_hosts.
    ours: BTreeSet<String>,
    /// Control sockets. Their paths must be short, and none may outlive its host, so they last one step.
    sockets: tempfile::TempDir,
    /// Hosts that hang up before ssh has offered all the agent's keys, and so before the one that is named.
    named_key_only: RefCell<BTreeSet<String>>,
}

pub fn pin_file(env: &Environment, host: &str) -> PathBuf {
    store::home(env).join("known_hosts").join(host.replace('/', "_"))
}

/// Nothing keeps ssh from expanding a `${NAME}` in a path, so such a one is given from the folder that ssh runs in.
fn without_variables(env: &Environment, path: &Path) -> Option<String> {
    path.to_string_lossy().contains("${").then(|| files::relative(path, &env.ansible_dir))
}

/// A path as the value of an option, which ssh splits at spaces and searches for % tokens.
fn quoted(env: &Environment, path: &Path) -> String {
    let text = without_variables(env, path).unwrap_or_else(|| path.display().to_string());
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

impl<'a> Ssh<'a> {
    pub fn new(env: &'a Environment, runner: &'a Runner<'a>, ours: BTreeSet<String>) -> Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let (folder, prefix) =
            runner.jail.as_ref().map_or((Path::new("/tmp"), "baobab-"), |jail| (&jail.short_folder, ""));
        let sockets = tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in(folder)?;
        Ok(Self { env, runner, ours, sockets, named_key_only: RefCell::default() })
    }

    /// `pins` stands in for the host's own file and the user's.
    fn options(&self, host: Option<&str>, pins: Option<&Path>) -> Vec<String> {
        let own = quoted(self.env, &pins.map_or_else(|| pin_file(self.env, host.unwrap_or(".others")), Into::into));
        let options = self.pinning(host, &own, pins.is_some()).into_iter().chain(self.to_copy(host));
        options.flat_map(|option| ["-o".into(), option]).collect()
    }

    /// In a rehearsal, the way to a host's copy is direct, whatever the way to the host.
    fn to_copy(&self, host: Option<&str>) -> Vec<String> {
        let Some(jail) = &self.runner.jail else { return Vec::new() };
        let key = format!("IdentityFile={}", quoted(self.env, &key::of_rehearsal(self.env)));
        let address = host.and_then(|host| jail.addresses.borrow().get(host).map(|ip| format!("HostName={ip}")));
        [key, "ProxyCommand=none".into()].into_iter().chain(address).collect()
    }

    /// The options that hold a host to the keys in `file`, and unless that stands `alone`, in the user's.
    fn pinning(&self, host: Option<&str>, file: &str, alone: bool) -> Vec<String> {
        let mut options =
            vec!["StrictHostKeyChecking=accept-new".into(), "UpdateHostKeys=no".into(), "CheckHostIP=no".into()];
        let alias = host.filter(|host| self.ours.contains(*host));
        options.extend(alias.map(|host| format!("HostKeyAlias={host}")));
        match alias.is_some() || alone {
            true => options.extend([format!("UserKnownHostsFile={file}"), "GlobalKnownHostsFile=/dev/null".into()]),
            false => options.push(format!("UserKnownHostsFile={file} ~/.ssh/known_hosts")),
        }
        options.push("NoHostAuthenticationForLocalhost=no".into());
        if host.is_some_and(|host| self.named_key_only.borrow().contains(host)) {
            options.push("IdentitiesOnly=yes".into());
        }
        options
    }

    /// ssh offers an agent's keys before a file's, and sshd counts each as a failure. Gives whether another try
    /// will differ.
    fn keep_to_named_key(&self, host: &str, connection: &Connection) -> bool {
        connection.private_key_file.is_some() && self.named_key_only.borrow_mut().insert(host.into())
    }

    /// It holds the sockets, and its path is short and plain.
    pub fn private_folder(&self) -> &Path {
        self.sockets.path()
    }

    /// `%C` is of the address that ssh ends up with, which two hosts may share. The plugin `baobab_connect` takes
    /// the same digest, so Ansible uses the connections that waiting for the hosts opened.
    fn socket(&self, host: &str, connection: &Connection) -> String {
        let way = [host, connection.host.as_deref().unwrap_or(host)].into_iter().chain(connection.arguments());
        let digest = files::digest(way.collect::<Vec<_>>().join(" "));
        format!("{}/{}-%C", self.private_folder().display(), &digest[..12])
    }

    /// What goes ahead of the user's `ssh_args`. `host` is None for hosts that are not in the inventory.
    pub fn options_for_ansible(&self, host: Option<&str>) -> String {
        shlex::try_join(self.options(host, None).iter().map(String::as_str)).expect("paths hold no NUL")
    }

    /// ssh as Ansible would start it, up to the destination.
    fn cmd(&self, host: &str, connection: &Connection, manner: Manner<'_>) -> Result<Cmd> {
        let split = |args: &str| {
            let unbalanced = || {
                problem(format!("the SSH arguments of {host} have an unclosed quote"))
                    .hint("mend its ansible_ssh_*_args")
            };
            shlex::split(args).ok_or_else(unbalanced)
        };
        let [first, common, extra] = connection.arguments().map(split);
        let own = [
            connection.port.as_ref().map(|port| format!("Port={port}")),
            connection.private_key_file.as_ref().map(|key| format!("IdentityFile=\"{key}\"")),
            connection.remote_user.as_ref().map(|user| format!("User=\"{user}\"")),
            manner.timeout.map(|timeout| format!("ConnectTimeout={}", timeout.as_secs())),
        ];
        let is_shared = manner.shared && !connection.is_unshared();
        let socket = if is_shared { self.socket(host, connection) } else { "none".into() };
        Ok(Cmd::new(connection.ssh_executable.as_deref().unwrap_or("ssh"))
            .dir(&self.env.ansible_dir)
            .args(manner.first)
            .args(self.options(Some(host), manner.pins))
            .args(first?)
            .args(own.into_iter().flatten().flat_map(|option| ["-o".into(), option]))
            .args(common?)
            .args(extra?)
            // Mitogen's own, which count for nothing once it uses this connection.
            .args(if is_shared && self.env.accelerate { &MITOGENS_KEEPALIVE[..] } else { &[] })
            // It beats any ControlPath, and an earlier -S.
            .args(["-S", &socket, "--", connection.host.as_deref().unwrap_or(host)]))
    }

    /// A shell, or a command.
    pub async fn attach(&self, host: &str, connection: &Connection, words: &[String]) -> Result<i32> {
        let line = (!words.is_empty()).then(|| script_of(words));
        let cmd = || match connection.kind.as_str() {
            _ if connection.is_ssh() => Ok(self.cmd(host, connection, Manner::default())?.args(&line)),
            "local" => Ok(Cmd::new("sh").args(line.iter().flat_map(|line| ["-c", line]))),
            other => Result::Err(problem(format!("{host} is reached by {other}, not by SSH")).into()),
        };
        let code = self.runner.attach(cmd()?).await?;
        // If a probe then needs the named key alone, the first try never logged in, and so ran nothing.
        if code == SSH_FAILED && connection.is_ssh() && std::env::var_os("SSH_AUTH_SOCK").is_some() {
            self.probe(host, connection, "true", Duration::from_secs(5)).await?.ok();
            self.close().await;
            if self.named_key_only.borrow().contains(host) {
                return self.runner.attach(cmd()?).await;
            }
        }
        Ok(code)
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
        let commands: Vec<Cmd> =
            files::entries(self.sockets.path()).into_iter().filter(|entry| !entry.is_dir()).map(exit).collect();
        join_all(commands.iter().map(|cmd| runner.capture(cmd))).await;
    }

    /// A host that was not baobab's when it was first met is pinned under its address. This holds it to that key.
    pub fn pin_by_name(&self, host: &str) -> Result<()> {
        let file = pin_file(self.env, host);
        let Ok(pinned) = std::fs::read_to_string(&file) else { return Ok(()) };
        let keys = pinned.lines().filter(|line| !line.starts_with(['#', '@'])).filter_map(|line| line.split_once(' '));
        let named = keys.map(|(_, key)| format!("{host} {key}"));
        let lines: BTreeSet<String> = pinned.lines().map(String::from).chain(named).collect();
        files::write_private(&file, lines.into_iter().map(|line| line + "\n").collect::<String>())
    }

    /// Gives whether the host has a pin afterwards.
    pub async fn pin_if_missing(&self, host: &str, connection: &Connection) -> bool {
        pin_file(self.env, host).exists() || self.trust(host, connection).await.is_ok()
    }

    /// Pins the key that the host has now, and gives the old and the new fingerprint.
    pub async fn trust(&self, host: &str, connection: &Connection) -> Result<(Option<String>, String)> {
        let (folder, pinned) = (self.runner.folder("trust")?, pin_file(self.env, host));
        let fresh = folder.path().join("pin");
        let timeout = connection.patience();
        let manner =
            Manner { first: &["-o", "BatchMode=yes"], pins: Some(&fresh), timeout: Some(timeout), shared: false };
        let tried = self.runner.capture(&self.cmd(host, connection, manner)?.arg("true").limit(timeout * 3)).await?;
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
