//! apt on a host: the scripts that are run there, and what they print.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::event::Package;

const FUNCTIONS: &str = include_str!("host.sh");
pub const LOG: &str = "/var/log/baobab-patch.log";
pub const HAS_APT: &str = "command -v apt-get && command -v dpkg";
pub const HAS_REBOOTED: &str = "test ! -e /run/baobab-patch/rebooting";

/// A time is for how long a lock is waited for.
#[derive(Clone, Copy)]
pub enum Script {
    /// Fetches the package lists, and then looks.
    Refresh(Duration),
    Look,
    Mend(Duration),
    Upgrade(Duration),
    Follow,
    Reboot,
}

impl Script {
    pub fn text(self) -> String {
        let call = match self {
            Self::Refresh(patience) => format!("refresh {} && look", patience.as_secs()),
            Self::Look => "look".into(),
            Self::Mend(patience) => format!("mend {}", patience.as_secs()),
            Self::Upgrade(patience) => format!("upgrade {}", patience.as_secs()),
            Self::Follow => "follow".into(),
            Self::Reboot => "restart".into(),
        };
        // sudo logs the whole script.
        let lines = FUNCTIONS.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        lines.chain([call.as_str()]).collect::<Vec<_>>().join("\n")
    }
}

/// What a host would get.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pending {
    pub packages: Vec<Package>,
    /// Upgrades that are held, or that would remove another package.
    pub kept_back: Vec<String>,
    /// An earlier upgrade was cut, or failed.
    pub is_unfinished: bool,
    pub needs_reboot: bool,
    /// It is a Proxmox node.
    pub is_hypervisor: bool,
}

static CHANGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:Inst|Remv|Purg) (\S+)(?: \[([^]]+)\])?(?: \((\S+) ([^)]*)\))?").expect("a valid pattern")
});

impl Pending {
    pub fn parse(printed: &str) -> Self {
        let package = |line: &str| {
            let found = CHANGE.captures(line)?;
            let part = |index| found.get(index).map(|part| part.as_str().to_string());
            let security = part(4).is_some_and(|origin| origin.to_lowercase().contains("security"));
            Some(Package { name: part(1)?, from: part(2), to: part(3), security })
        };
        let has = |mark: &str| printed.lines().any(|line| line.strip_prefix("baobab:") == Some(mark));
        let kept = printed.lines().skip_while(|line| !line.ends_with("have been kept back:")).skip(1);
        let mut packages: Vec<Package> = printed.lines().filter_map(package).collect();
        packages.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            packages,
            kept_back: kept
                .take_while(|line| line.starts_with(' '))
                .flat_map(str::split_whitespace)
                .map(Into::into)
                .collect(),
            is_unfinished: has("unfinished"),
            needs_reboot: has("reboot"),
            is_hypervisor: has("hypervisor"),
        }
    }
}

/// How far a detached script has got.
#[derive(Debug, PartialEq)]
pub enum Job<'a> {
    /// With its last line.
    Running(&'a str),
    /// With its exit code and its output.
    Ended(i32, &'a str),
    /// There is no result: the host went down, or the script was killed.
    Cut,
}

impl<'a> Job<'a> {
    pub fn parse(printed: &'a str) -> Self {
        let (first, rest) = printed.split_once('\n').unwrap_or((printed, ""));
        match first.parse() {
            Ok(code) => Self::Ended(code, rest),
            Err(_) if first == "running" => Self::Running(rest.trim()),
            Err(_) => Self::Cut,
        }
    }
}

/// The configuration files that dpkg left as the user had edited them.
pub fn kept_files(log: &str) -> Vec<&str> {
    let mut files: Vec<&str> = Vec::new();
    let mut named = None;
    for line in log.lines() {
        if let Some(file) = line.strip_prefix("Configuration file '") {
            named = file.rsplit_once('\'').map(|(file, _)| file);
        } else if line.contains("==> Keeping old config file") || line.contains("==> Using current old file") {
            files.extend(named.take());
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_simulation_gives_upgrades_new_packages_removals_and_what_is_kept_back() {
        let printed = "baobab:reboot\nReading package lists...\nThe following packages have been kept back:\n  held \
                       other:i386\n  third\nThe following packages will be upgraded:\n  zlib1g\n\
                       Inst zlib1g [1:1.2] (1:1.3 Debian:13.1/stable, Debian-Security:13/stable-security [amd64]) []\n\
                       Inst linux-image-6.12 (6.12.2-1 Debian:13.1/stable [amd64])\nRemv old [2.0]\n\
                       Conf zlib1g (1:1.3 Debian:13.1/stable [amd64])\n";
        let pending = Pending::parse(printed);
        let shown = |one: &Package| format!("{} {:?} {:?} {}", one.name, one.from, one.to, one.security);
        assert_eq!(
            Vec::from_iter(pending.packages.iter().map(shown)),
            [
                r#"linux-image-6.12 None Some("6.12.2-1") false"#,
                r#"old Some("2.0") None false"#,
                r#"zlib1g Some("1:1.2") Some("1:1.3") true"#
            ]
        );
        assert_eq!(pending.kept_back, ["held", "other:i386", "third"]);
        assert!(pending.needs_reboot && !pending.is_unfinished && !pending.is_hypervisor);
    }
}
