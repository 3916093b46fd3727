//! Where a rehearsal's children run: they can read this machine's files, and reach nothing on it or beyond it.
//!
//! One `bwrap` holds the namespaces, and each child enters them, so that ssh's masters outlast the child that opened
//! them. The holder waits on a pipe from baobab and is the first process of its namespace, so all within ends when
//! baobab does, however that ends.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Child;

use super::walls::Walls;
use super::{Cmd, Runner};
use crate::error::{Error, Result, problem};

const READY: &str = "ready";
/// Without it, root could not read a lab that belongs to someone else. A read-only mount holds all the same.
const CAPABILITIES: &str = "--bounding-set=-all,+dac_override";

pub struct Jail {
    _holder: Child,
    own: Namespace,
    network: RefCell<Namespace>,
    /// For every child. None takes a variable away.
    variables: RefCell<BTreeMap<String, Option<OsString>>>,
    /// Where each host's copy is.
    pub addresses: RefCell<BTreeMap<String, IpAddr>>,
    /// A writable folder whose path is short enough for a socket.
    pub short_folder: PathBuf,
}

/// A process, and the network that it had when it was ours. Its id may pass to a stranger once it has ended.
#[derive(Clone)]
struct Namespace {
    pid: u32,
    network: PathBuf,
}

impl Namespace {
    fn of(pid: u32) -> Result<Self> {
        let network = fs_err::read_link(format!("/proc/{pid}/ns/net"))?;
        match network == fs_err::read_link("/proc/self/ns/net")? {
            true => Err(no_isolation("it would share this machine's network")),
            false => Ok(Self { pid, network }),
        }
    }

    fn checked_pid(&self) -> Result<u32> {
        match Self::of(self.pid) {
            Ok(now) if now.network == self.network => Ok(self.pid),
            _ => Err(problem("the rehearsal's namespace has ended under it").hint("run the rehearsal again").into()),
        }
    }
}

pub fn no_isolation(why: impl Into<String>) -> Error {
    problem("a rehearsal can't be kept from the real lab here, so nothing was run")
        .at(why)
        .hint("it needs Podman, runc, bubblewrap, iproute2 and util-linux, and the right to make namespaces")
        .refusal()
}

/// With the rights over Podman's containers, which an ordinary user has only in Podman's user namespace.
pub fn as_owner(cmd: Cmd) -> Cmd {
    if nix::unistd::geteuid().is_root() { cmd } else { cmd.through("podman", ["--runtime", "runc", "unshare"]) }
}

impl Jail {
    /// It has a network of its own, with nothing in it. `guarded` is tried, and must be read-only inside.
    pub async fn open(runner: &Runner<'_>, walls: &Walls, guarded: &Path) -> Result<Self> {
        let namespaces = ["--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1"];
        let holding = format!(r#"if test -w "$0"; then echo "$0 is writable" >&2; else echo {READY}; cat; fi"#);
        let bwrap = Cmd::new("bwrap").args(namespaces).args(["--cap-drop", "ALL", "--info-fd", "3", "--chdir", "/"]);
        let bwrap = bwrap.args(walls.arguments()).args(["sh", "-c", &holding]).arg(guarded);
        let cmd = as_owner(bwrap.through("sh", ["-c", r#"exec "$0" "$@" 3>&1"#]));
        let mut command = runner.command(&cmd)?;
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;

        let (mut lines, mut info) = (BufReader::new(holder.stdout.take().expect("a pipe")).lines(), String::new());
        loop {
            match lines.next_line().await? {
                Some(line) if line == READY => break,
                Some(line) => info += &line,
                None => {
                    let mut words = String::new();
                    holder.stderr.take().expect("a pipe").read_to_string(&mut words).await?;
                    return Err(no_isolation(words.trim()));
                }
            }
        }
        #[derive(serde::Deserialize)]
        struct Info {
            #[serde(rename = "child-pid")]
            pid: u32,
        }
        let own = Namespace::of(serde_json::from_str::<Info>(&info)?.pid)?;
        let (network, short_folder) = (own.clone().into(), walls.short_folder.clone());
        Ok(Self {
            _holder: holder,
            own,
            network,
            short_folder,
            variables: RefCell::default(),
            addresses: RefCell::default(),
        })
    }

    /// From here on, children have the network of this process.
    pub fn join_network(&self, pid: u32) -> Result<()> {
        self.network.replace(Namespace::of(pid)?);
        Ok(())
    }

    pub fn set(&self, name: &str, value: Option<&str>) {
        self.variables.borrow_mut().insert(name.into(), value.map(Into::into));
    }

    /// How baobab itself reaches a path of the jail's.
    pub(super) fn outside_path(&self, inside: &str) -> Result<PathBuf> {
        Ok(format!("/proc/{}/root{inside}", self.own.checked_pid()?).into())
    }

    pub(super) fn confine(&self, cmd: &Cmd) -> Result<Cmd> {
        let (own, network) = (self.own.checked_pid()?, self.network.borrow().checked_pid()?);
        let mut cmd = cmd.clone();
        cmd.env = self.variables.borrow().clone().into_iter().chain(cmd.env).collect();
        // nsenter's own --wd opens the folder outside, where it can be written to.
        let dir = cmd.dir.take().unwrap_or_else(|| "/".into());
        let cmd = cmd.through("sh", ["-c".as_ref(), r#"cd "$0" && exec "$@""#.as_ref(), dir.as_os_str()]);
        let cmd = cmd.through("setpriv", [CAPABILITIES, "--inh-caps=-all", "--no-new-privs", "--"]);
        let (target, net) = (format!("--target={own}"), format!("--net=/proc/{network}/ns/net"));
        Ok(as_owner(cmd.through("nsenter", [&target, "--mount", "--pid", "--ipc", "--uts", &net, "--"])))
    }
}
