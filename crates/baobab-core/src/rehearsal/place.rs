//! Where a rehearsal takes place: its folder, its key, and the jail that Ansible runs in.
//!
//! ```text
//! .baobab/rehearsals/ENV/
//!   lock, results.json        all that `--remove` leaves
//!   images.json, kept.json    the cache, and the hosts that `--keep` left running
//!   key                       logs in to the copies, in the place of the operator's
//!   shared/                   what the containers see: their commands, and the sockets
//!   from/                     the commit of `--from`
//!   short                     a link to its folder of ssh's sockets
//!   scratch/, known_hosts/, surveys/
//! ```

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::describe::Version;
use super::proxy;
use crate::config::{Environment, ExtraVars};
use crate::error::Result;
use crate::process::jail::Jail;
use crate::process::walls::Walls;
use crate::process::{Cmd, Runner};
use crate::{files, ssh, store};

const COMMANDS: [(&str, &str); 2] = [("boot.sh", include_str!("boot.sh")), ("hub.py", include_str!("hub.py"))];
/// What one rehearsal leaves, and the next doesn't use.
const PASSING: [&str; 4] = ["kept.json", "from", "known_hosts", "short"];
const SHORT_PREFIX: &str = "baobab-";

/// Ansible would write to these places, or look for a connection there.
const SETTINGS: [(&str, Option<&str>); 11] = [
    ("ANSIBLE_LOCAL_TEMP", Some("/tmp/ansible")),
    ("ANSIBLE_SSH_CONTROL_PATH_DIR", Some("/tmp/ansible")),
    ("ANSIBLE_CACHE_PLUGIN", Some("memory")),
    ("ANSIBLE_INVENTORY_CACHE", Some("0")),
    ("ANSIBLE_LOG_PATH", Some("/dev/null")),
    ("ANSIBLE_RETRY_FILES_ENABLED", Some("0")),
    ("ANSIBLE_SSH_ARGS", Some("-o ControlMaster=auto -o ControlPersist=60s")),
    ("TMPDIR", None),
    ("SSH_AUTH_SOCK", None),
    ("ALL_PROXY", None),
    ("all_proxy", None),
];

/// Makes an environment's Ansible know that it is rehearsed, and take no jump host.
pub fn rehearsed(mut env: Environment, home: &Path) -> Environment {
    let variables = json!({ "baobab_rehearsal": true, "ansible_ssh_common_args": "", "ansible_ssh_extra_args": "" });
    env.extra_vars.push(ExtraVars::Text(variables.to_string()));
    env.rehearsal_home = Some(home.into());
    env
}

/// The folder that the containers see. A socket's path must be short, which one through a descriptor is.
pub struct Shared {
    pub path: PathBuf,
    folder: File,
}

impl Shared {
    pub fn open(home: &Path) -> Result<Self> {
        let path = home.join("shared");
        fs_err::create_dir_all(&path)?;
        Ok(Self { folder: File::open(&path)?, path })
    }

    pub fn socket(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}.sock", self.folder.as_raw_fd()).into()
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs_err::write(self.path.join(name), text)?)
    }
}

/// Clears what an earlier rehearsal left on disk, however it ended, but for the scratch folder `own`.
pub fn clear(home: &Path, own: &Path) -> Result<()> {
    let is_ours =
        |short: &PathBuf| short.parent() == Some("/tmp".as_ref()) && files::name_of(short).starts_with(SHORT_PREFIX);
    let short = home.join("short").read_link().ok().filter(is_ours);
    let scratch = files::entries(&home.join("scratch")).into_iter().filter(|folder| folder != own);
    PASSING.iter().map(|name| home.join(name)).chain(short).chain(scratch).try_for_each(|path| files::remove(&path))
}

pub struct Place {
    pub home: PathBuf,
    pub shared: Shared,
    pub public_key: String,
    _short: tempfile::TempDir,
    walls: Walls,
}

impl Place {
    pub async fn new(env: &Environment, runner: &Runner<'_>) -> Result<Self> {
        let home = store::home(env);
        files::remove(&home.join("shared"))?;
        fs_err::create_dir_all(home.join("known_hosts"))?;
        let (shared, key) = (Shared::open(&home)?, ssh::key::of_rehearsal(env));
        if !key.with_extension("pub").exists() {
            files::remove(&key)?;
            let keygen = Cmd::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]).arg(&key);
            runner.capture(&keygen).await?.or_fail("making the rehearsal's SSH key")?;
        }
        let public_key = fs_err::read_to_string(key.with_extension("pub"))?.trim().to_string();
        COMMANDS
            .into_iter()
            .chain([("key.pub", &*public_key), ("resolv.conf", "")])
            .try_for_each(|(name, text)| shared.write(name, text))?;

        let private = std::fs::Permissions::from_mode(0o700);
        let short = tempfile::Builder::new().prefix(SHORT_PREFIX).permissions(private).tempdir_in("/tmp")?;
        fs_err::os::unix::fs::symlink(short.path(), home.join("short"))?;
        // The jail can only cover a folder that exists.
        std::fs::create_dir_all(env.lab.path("~/.ansible/tmp")).ok();
        let needed = [env.lab.root.clone(), env.ansible_dir.clone(), crate::ansible::binary(env)?];
        let walls = Walls {
            writable: vec![runner.scratch.clone(), home.join("known_hosts")],
            short_folder: short.path().into(),
            needed: needed.into_iter().chain(env.sources.iter().cloned()).collect(),
            resolver: shared.path.join("resolv.conf"),
        };
        Ok(Self { home, shared, public_key, _short: short, walls })
    }

    pub async fn jail(&self, env: &Environment, runner: &Runner<'_>) -> Result<Jail> {
        let jail = Jail::open(runner, &self.walls, &env.lab.root).await?;
        SETTINGS.into_iter().for_each(|(name, value)| jail.set(name, value));
        Ok(jail)
    }

    /// Tells the containers and the jail which names are inside, and so need no proxy.
    pub fn announce(&self, jail: &Jail, versions: &[&Version<'_>]) -> Result<()> {
        let mut direct = std::collections::BTreeSet::from(["localhost", "127.0.0.1", "::1"].map(String::from));
        for version in versions {
            let members = version.desired.members.iter().filter(|member| version.copies.contains_key(&member.name));
            direct.extend(members.flat_map(|member| &member.aliases).chain(version.copies.keys()).cloned());
            let cards = version.copies.values().flat_map(|copy| &copy.cards);
            direct.extend(cards.flat_map(|card| &card.addresses).map(|address| address.addr().to_string()));
            direct.extend(version.session.env.dns.iter().flat_map(|dns| [dns.zone.clone(), format!(".{}", dns.zone)]));
        }
        // They go into a unit file.
        direct.retain(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c)));
        let (direct, proxy) = (Vec::from_iter(direct).join(","), format!("http://127.0.0.1:{}", proxy::PORT));
        for (name, value) in [("http_proxy", &proxy), ("https_proxy", &proxy), ("no_proxy", &direct)] {
            jail.set(name, Some(value));
            jail.set(&name.to_uppercase(), Some(value));
        }
        self.shared.write("no_proxy", &direct)
    }

    /// From here on, the jail finds these hosts at their copies, and names at the copies of their DNS servers.
    pub fn lead_to(&self, jail: &Jail, version: &Version<'_>) -> Result<()> {
        jail.addresses.replace(version.copies.iter().map(|(name, copy)| (name.clone(), copy.address())).collect());
        let servers = version.desired.zones.servers.iter().filter_map(|server| version.copies.get(&server.name));
        let search = version.session.env.dns.iter().map(|dns| format!("search {}\n", dns.zone));
        let lines: String = search.chain(servers.map(|copy| format!("nameserver {}\n", copy.address()))).collect();
        self.shared.write("resolv.conf", &lines)
    }
}
