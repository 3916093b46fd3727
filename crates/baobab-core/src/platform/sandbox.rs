//! The sandbox: hosts are Podman containers, and a snapshot is an image committed from one, with a copy of each
//! of its volumes.

mod backups;
mod renew;
mod volumes;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;

use super::{Driver, Snapshot};
use crate::config::Lab;
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::fleet::{Fleet, Host};
use crate::machine::Needs;
use crate::plan::Guest;
use crate::process::spool::{Listener, as_written};
use crate::process::{Cmd, Runner};

pub struct Sandbox<'a> {
    runner: &'a Runner<'a>,
    podman: PathBuf,
}

fn repository(guest: &Guest) -> String {
    format!("localhost/{}-snapshot", guest.id)
}

/// A name for an image that goes with the host, and is none of its snapshots.
fn own_image(guest: &Guest) -> String {
    format!("{}:_{}", repository(guest), jiff::Timestamp::now().as_millisecond())
}

fn container(name: &str, power: &str) -> Guest {
    let (node, kind) = ("podman".into(), "container".into());
    Guest { id: name.into(), name: name.into(), node, kind, power: power.into(), ..Guest::default() }
}

impl<'a> Sandbox<'a> {
    pub fn new(lab: &Lab, runner: &'a Runner<'a>) -> Result<Self> {
        let missing = || {
            problem("can't find podman, which runs the sandbox")
                .hint("apt install podman runc netavark iptables catatonit mmdebstrap")
        };
        Ok(Self { runner, podman: lab.tool("podman").ok_or_else(missing)? })
    }

    /// crun refuses machines with hybrid cgroups.
    fn command(&self, args: &[&str]) -> Cmd {
        Cmd::new(&self.podman).args(["--runtime", "runc"]).args(args)
    }

    /// Without root, a volume's files belong to users that exist only in Podman's namespace.
    fn as_owner(&self, words: &[&str]) -> Cmd {
        match nix::unistd::geteuid().is_root() {
            true => Cmd::new(words[0]).args(&words[1..]),
            false => self.command(&["unshare"]).args(words),
        }
    }

    async fn podman(&self, args: &[&str]) -> Result<String> {
        self.runner.uninterruptible().capture(&self.command(args)).await?.or_fail(&format!("podman {}", args[0]))
    }

    /// For a step that takes a while and can be repeated. Ctrl-C ends it, and after a kill the next run waits for it.
    async fn lasting(&self, cmd: &Cmd, what: &str) -> Result<()> {
        let finished = self.runner.follow(cmd, "sandbox", Listener::Lines(&mut as_written)).await?;
        if finished.code == 0 {
            return Ok(());
        }
        self.runner.reporter.interrupt.check()?;
        Err(finished.failure(what).into())
    }

    async fn listing(&self, args: &[&str]) -> Result<Vec<Value>> {
        Ok(serde_json::from_str::<Option<_>>(&self.podman(args).await?)?.unwrap_or_default())
    }

    async fn stop(&self, id: &str) -> Result<()> {
        if self.guests().await?.iter().any(|guest| guest.id == id && guest.power == "paused") {
            self.podman(&["unpause", id]).await?;
        }
        self.lasting(&self.command(&["stop", "--ignore", "--time=10", id]), "podman stop").await
    }

    /// Podman's arguments, with an empty word in the place of the image.
    async fn made_with(&self, guest: &Guest) -> Result<Vec<String>> {
        let container = self.listing(&["container", "inspect", &guest.id]).await?.pop().unwrap_or_default();
        let mut words: Vec<String> = serde_json::from_value(container["Config"]["CreateCommand"].clone())?;
        let verb = words.iter().position(|word| word == "create" || word == "run");
        let image = words.iter().rposition(|word| word.starts_with("localhost/") || *word == container["ImageName"]);
        let (Some(verb), Some(image)) = (verb, image) else {
            return Err(problem(format!("can't tell how the container {} was made", guest.id)).into());
        };
        words[image].clear();
        Ok(words.split_off(verb))
    }

    /// Puts a container from another image in the guest's place, and starts it. Its volumes stay.
    async fn remake(&self, guest: &Guest, mut words: Vec<String>, image: &str) -> Result<()> {
        words.iter_mut().rfind(|word| word.is_empty()).into_iter().for_each(|word| *word = image.into());
        self.podman(&["rm", "--force", "--ignore", "--time=0", &guest.id]).await?;
        self.podman(&words.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        self.podman(&["start", &guest.id]).await?;
        // What earlier restores have left. Podman keeps an image that a container or a snapshot rests on.
        let (filter, format) = (format!("reference={}", repository(guest)), "--format={{.Repository}}:{{.Tag}}");
        let (names, own) =
            (self.podman(&["images", "--filter", &filter, format]).await, format!("{}:_", repository(guest)));
        for name in names.iter().flat_map(|names| names.lines()).filter(|name| name.starts_with(&own) && *name != image)
        {
            self.podman(&["rmi", name]).await.ok();
        }
        Ok(())
    }
}

#[async_trait::async_trait(?Send)]
impl Driver for Sandbox<'_> {
    async fn guests(&self) -> Result<Vec<Guest>> {
        let guest = |listed: Value| {
            let power = listed["State"].as_str().filter(|state| ["running", "paused"].contains(state));
            let networks = serde_json::from_value(listed["Networks"].clone()).unwrap_or_default();
            Guest { networks, ..container(listed["Names"][0].as_str().unwrap_or_default(), power.unwrap_or("stopped")) }
        };
        // --sync asks the runtime, which knows of containers that died with the machine.
        Ok(self.listing(&["ps", "--all", "--sync", "--format=json"]).await?.into_iter().map(guest).collect())
    }

    fn is_guest_of(&self, name: &str, host: &Host, guest: &Guest) -> bool {
        guest.id == host.fact("container").as_deref().unwrap_or(name)
    }

    fn is_near(&self, fleet: &Fleet, guest: &Guest) -> bool {
        fleet.values().filter_map(|host| host.fact("network")).any(|network| guest.networks.contains(&network))
    }

    async fn hidden(&self, _: &BTreeSet<String>) -> Result<Option<Problem>> {
        Ok(None)
    }

    async fn start(&self, guest: &Guest) -> Result<()> {
        self.podman(&[if guest.power == "paused" { "unpause" } else { "start" }, &guest.id]).await.map(drop)
    }

    async fn snapshots(&self, guest: &Guest) -> Result<Vec<Snapshot>> {
        let prefix = format!("{}:", repository(guest));
        let images =
            self.listing(&["images", "--format=json", "--filter", &format!("reference={}", repository(guest))]).await?;
        let of_image = |image: &Value| -> Vec<Snapshot> {
            let taken = image["Created"].as_i64().and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
            let names =
                image["Names"].as_array().into_iter().flatten().filter_map(|name| name.as_str()?.strip_prefix(&prefix));
            names
                .filter(|name| !name.starts_with('_'))
                .map(|name| Snapshot { name: name.into(), taken, ours: true })
                .collect()
        };
        let mut snapshots: Vec<Snapshot> = images.iter().flat_map(of_image).collect();
        snapshots.dedup_by(|a, b| a.name == b.name);
        Ok(snapshots)
    }

    async fn snapshot(&self, guest: &Guest, name: &str) -> Result<()> {
        let disks = self.volumes(guest).await?.disks;
        // So that the files and the disks are of one moment. Not every kind of cgroups allows it.
        let is_paused = !disks.is_empty() && guest.runs() && self.podman(&["pause", &guest.id]).await.is_ok();
        let taken = async {
            self.copy_disks(guest, name).await?;
            // Last, since the image is what makes it a snapshot.
            self.podman(&["commit", "--quiet", &guest.id, &format!("{}:{name}", repository(guest))]).await
        };
        let taken = taken.await;
        if is_paused {
            self.podman(&["unpause", &guest.id]).await?;
        }
        taken.map(drop)
    }

    /// A container that was rolled back runs on its snapshot's image, which then can only lose its name.
    async fn delete_snapshot(&self, guest: &Guest, name: &str) -> Result<()> {
        let image = format!("{}:{name}", repository(guest));
        match self.podman(&["rmi", &image]).await {
            Err(error) if error.mentions("in use") => {
                self.podman(&["tag", &image, &own_image(guest)]).await?;
                self.podman(&["untag", &image, &image]).await?;
            }
            removed => drop(removed?),
        }
        self.remove_copies(guest, name).await
    }

    /// A sandbox host always runs, whatever its entry says.
    async fn rollback(&self, guest: &Guest, name: &str, _starts: bool) -> Result<()> {
        let words = self.made_with(guest).await?;
        self.restore_disks(guest, name).await?;
        self.remake(guest, words, &format!("{}:{name}", repository(guest))).await
    }

    fn adoption(&self, guest: &Guest, _: Option<&str>) -> Vec<String> {
        vec![format!("a container can't be imported; remove it with: podman rm --force {}", guest.id)]
    }

    async fn check(&self, _: &Needs) -> Vec<(Verdict, Problem)> {
        vec![match self.podman(&["info", "--format={{.Version.Version}}"]).await {
            Ok(version) => (Verdict::Ok, problem(format!("Podman {} answers", version.trim()))),
            Err(error) => (
                Verdict::Failed,
                problem(error.words()).hint("apt install podman runc netavark iptables catatonit mmdebstrap"),
            ),
        }]
    }
}
