//! A rehearsal's containers and images. Each bears a label with the rehearsal's folder, and is found by nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::copies::HostCopy;
use super::{network, proxy};
use crate::error::{Result, problem};
use crate::process::jail::{as_owner, no_isolation};
use crate::process::{Cmd, Runner};
use crate::{files, scaffold};

const LABEL: &str = "baobab.rehearsal";
/// Where a container has the folder that it shares with baobab.
const SHARED: &str = "/.rehearsal";
const PROGRAMS: [&str; 6] = ["podman", "runc", "bwrap", "nsenter", "setpriv", "ip"];
const RECIPE: &str = "terraform/modules/sandbox_host/";

pub struct Podman<'a> {
    /// It has no jail.
    runner: Runner<'a>,
    home: PathBuf,
    prefix: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    id: String,
    labels: Option<BTreeMap<String, String>>,
}

/// An ordinary user's PATH may lack the folder of `ip`.
fn program(name: &str) -> Option<PathBuf> {
    which::which(name).or_else(|_| which::which_in(name, Some("/usr/sbin:/sbin"), "/")).ok()
}

/// crun refuses machines with hybrid cgroups; runc works on both kinds.
fn podman() -> Cmd {
    Cmd::new("podman").args(["--runtime", "runc"])
}

impl<'a> Podman<'a> {
    pub fn new(runner: &Runner<'a>, home: &Path) -> Result<Self> {
        let missing: Vec<_> = PROGRAMS.into_iter().filter(|name| program(name).is_none()).collect();
        if !missing.is_empty() {
            return Err(no_isolation(format!("not on PATH: {}", missing.join(", "))));
        }
        let prefix = format!("baobab-rehearsal-{}", &files::digest(home.as_os_str().as_encoded_bytes())[..8]);
        // Once asked for, a container comes to be whether or not anyone waits, and then couldn't be cleared away.
        Ok(Self { runner: Runner { jail: None, ..runner.uninterruptible() }, home: home.into(), prefix })
    }

    async fn run(&self, cmd: Cmd, what: &str) -> Result<String> {
        Ok(self.runner.capture(&cmd).await?.or_fail(what)?.trim().into())
    }

    /// A host's name may hold what a container's or a tag's may not.
    fn short(host: &str) -> String {
        let plain: String = host.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(40).collect();
        if plain == host { plain } else { format!("_{plain}.{}", &files::digest(host)[..8]) }
    }

    fn container(&self, host: &str) -> String {
        format!("{}-{}", self.prefix, Self::short(host))
    }

    /// The sandbox's, by baobab's own recipe, which is built if it is missing.
    pub async fn base_image(&self) -> Result<String> {
        let folder = self.runner.folder("image")?;
        for (path, text) in scaffold::shipped_below(RECIPE) {
            let path = folder.path().join(path);
            path.parent().map(fs_err::create_dir_all).transpose()?;
            fs_err::write(path, text)?;
        }
        let script = Cmd::new("bash").arg(folder.path().join("sandbox.sh")).arg("image");
        let runner = Runner { uninterruptible: false, ..self.runner.clone() };
        Ok(runner.capture(&script).await?.or_fail("building the hosts' image")?.trim().into())
    }

    /// The ids of this rehearsal's, and of those whose folder is gone, as after a lab has moved.
    async fn list(&self, what: &[&str]) -> Result<[BTreeSet<String>; 2]> {
        let cmd = podman().args(what).args(["--filter", &format!("label={LABEL}"), "--format", "json"]);
        // A listing fails if it meets an image that someone else is taking away.
        let mut ran = self.runner.capture(&cmd).await?;
        if !ran.success() {
            self.runner.pause(Duration::from_secs(2)).await.ok();
            ran = self.runner.capture(&cmd).await?;
        }
        let listed: Vec<Listed> = serde_json::from_str(&ran.or_fail("asking Podman")?)?;
        let ids = |wanted: &dyn Fn(&Path) -> bool| {
            let is_wanted =
                |one: &&Listed| one.labels.iter().filter_map(|all| all.get(LABEL)).any(|home| wanted(home.as_ref()));
            listed.iter().filter(is_wanted).map(|one| one.id.clone()).collect()
        };
        Ok([ids(&|home| home == self.home), ids(&|home| home.try_exists().is_ok_and(|exists| !exists))])
    }

    /// Gives how many were this rehearsal's. Another may be at the strays too, so their failure is none.
    async fn remove(&self, verb: &[&str], [own, strays]: [BTreeSet<String>; 2]) -> Result<usize> {
        if !strays.is_empty() {
            self.runner.capture(&podman().args(verb).args(strays)).await?;
        }
        if !own.is_empty() {
            self.run(podman().args(verb).args(&own), "clearing the rehearsal away").await?;
        }
        Ok(own.len())
    }

    pub async fn remove_containers(&self) -> Result<usize> {
        self.remove(&["rm", "--force", "--ignore", "--time=0"], self.list(&["ps", "--all"]).await?).await
    }

    pub async fn remove_host(&self, host: &str) -> Result<()> {
        let cmd = podman().args(["rm", "--force", "--ignore", "--time=0", &self.container(host)]);
        self.run(cmd, &format!("removing the copy of {host}")).await.map(drop)
    }

    /// Removes all others, with what they were built on, and gives those of `kept` that exist.
    pub async fn keep_images(&self, kept: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        let [own, strays] = self.list(&["images"]).await?;
        self.remove(&["rmi", "--force", "--ignore"], [&own - kept, strays]).await?;
        Ok(&own & kept)
    }

    /// Gives the image's id. It keeps the container's label.
    pub async fn save(&self, host: &str) -> Result<String> {
        let name = format!("localhost/{}:{}", self.prefix, Self::short(host).replace('-', "_"));
        let commit = async |pause: &str| {
            let cmd = podman().args(["commit", "--quiet", pause, &self.container(host), &name]);
            self.run(cmd, &format!("saving the copy of {host}")).await
        };
        // With cgroups v1, only root can pause a container.
        match commit("--pause=true").await {
            Err(_) => commit("--pause=false").await,
            saved => saved,
        }
    }

    /// Gives its first process. It has no network but its loopback.
    async fn start(&self, name: &str, options: Vec<String>, image: &str, command: [&str; 2]) -> Result<u32> {
        let folder = self.runner.folder("pid")?;
        let cmd = podman()
            .args(["run", "--detach", "--pull=never", "--network=none", "--no-hosts", "--http-proxy=false"])
            .args([
                "--log-driver=none",
                "--security-opt=label=disable",
                "--ulimit=nofile=4096:4096",
                "--ulimit=nproc=4096:4096",
            ])
            .args([format!("--name={name}"), format!("--label={LABEL}={}", self.home.display())])
            .args([
                format!("--pidfile={}/pid", folder.path().display()),
                format!("--env=REHEARSAL_PROXY_PORT={}", proxy::PORT),
            ])
            .args(options)
            .args([image, command[0], &format!("{SHARED}/{}", command[1])]);
        self.run(cmd, &format!("starting {name}")).await?;
        let pid = fs_err::read_to_string(folder.path().join("pid"))?;
        pid.trim().parse().map_err(|_| problem(format!("Podman gave no process for {name}")).into())
    }

    /// Podman reads the option as a line of CSV.
    fn mount(shared: &Path, more: &str) -> String {
        format!("--mount=type=bind,\"source={}\",target={SHARED}{more}", shared.to_string_lossy().replace('"', "\"\""))
    }

    async fn ip(&self, pid: u32, batch: String) -> Result<()> {
        let cmd =
            Cmd::new("nsenter").arg(format!("--target={pid}")).arg("--net").args(program("ip")).args(["-batch", "-"]);
        self.run(as_owner(cmd).input(batch), "setting up the rehearsal's network").await.map(drop)
    }

    pub async fn start_hub(&self, image: &str, shared: &Path) -> Result<u32> {
        let options = vec![Self::mount(shared, ""), "--sysctl=net.ipv4.ip_forward=1".into()];
        let hub = self.start(&self.prefix, options, image, ["python3", "hub.py"]).await?;
        self.ip(hub, network::switch()).await?;
        Ok(hub)
    }

    /// It waits for [`Self::connect`] before it boots.
    pub async fn start_host(&self, host: &str, copy: &HostCopy, image: &str, shared: &Path, key: &str) -> Result<u32> {
        let variables = [
            ("SANDBOX_SSH_USER", copy.first_user.as_str()),
            ("SANDBOX_SSH_PUBLIC_KEY", key),
            ("REHEARSAL_SSH_PORT", &copy.ssh_port),
            ("REHEARSAL_DOMAIN", copy.domain.as_deref().unwrap_or_default()),
        ];
        let mut options = Vec::from(variables.map(|(name, value)| format!("--env={name}={value}")));
        let hostname: String =
            host.chars().filter(|c| c.is_ascii_alphanumeric() || "-_.".contains(*c)).take(64).collect();
        options.extend([Self::mount(shared, ",readonly"), format!("--hostname={hostname}")]);
        options.extend(["--systemd=always", "--cap-add=NET_ADMIN,NET_RAW,AUDIT_WRITE"].map(String::from));
        let container = self.container(host);
        let pid = self.start(&container, options, image, ["bash", "boot.sh"]).await?;

        // A folder that is mounted on itself is a mount to the host, and unlike a volume is part of its image.
        for path in &copy.mounts {
            let what = format!("mounting {path} on {host}");
            self.run(podman().args(["exec", &container, "mkdir", "--parents", path]), &what).await?;
            let mount = Cmd::new("mount").arg(format!("--namespace={pid}")).args(["--no-mtab", "--bind", path, path]);
            self.run(as_owner(mount), &what).await?;
        }
        Ok(pid)
    }

    pub async fn connect(&self, hub: u32, pid: u32, copy: &HostCopy, controller: Option<IpAddr>) -> Result<()> {
        self.ip(hub, network::plug(pid, &copy.cards, controller)).await?;
        self.ip(pid, network::configure(&copy.cards)).await
    }

    pub async fn is_running(&self, host: &str) -> Result<bool> {
        let cmd = podman().args(["container", "inspect", "--format={{.State.Running}}", &self.container(host)]);
        Ok(self.runner.capture(&cmd).await?.stdout.trim() == "true")
    }

    /// Not by SSH, which may be what the playbooks broke.
    pub fn shell(&self, host: &str, user: &str, script: Option<String>) -> Cmd {
        let has_terminal = script.is_none() && std::io::IsTerminal::is_terminal(&std::io::stdin());
        let cmd =
            podman().args(["exec", "--interactive"]).args(has_terminal.then_some("--tty")).arg(self.container(host));
        let cmd = cmd.args(["runuser", "--login", user]);
        cmd.args(script.into_iter().flat_map(|script| ["--command".into(), script]))
    }
}
