//! A host's connection as lines of an OpenSSH configuration.
//!
//! ssh itself says what Ansible's arguments come to, with `-G`, so no flag and no alias of the user's is parsed here.

use std::collections::BTreeSet;

use super::call::joined;
use super::{Connection, Manner, Ssh};
use crate::error::Result;
use crate::files;
use crate::process::Cmd;

/// baobab writes these itself, or they suit only Ansible. A shared connection would outlive a rebuilt host.
const LEFT_OUT: [&str; 16] = [
    "host",
    "checkhostip",
    "globalknownhostsfile",
    "hostkeyalias",
    "nohostauthenticationforlocalhost",
    "stricthostkeychecking",
    "updatehostkeys",
    "userknownhostsfile",
    "batchmode",
    "compression",
    "controlmaster",
    "controlpath",
    "controlpersist",
    "requesttty",
    "serveraliveinterval",
    "loglevel",
];
const ALWAYS: [(&str, &str); 3] = [("hostname", "HostName"), ("user", "User"), ("port", "Port")];
const FILES: [(&str, &str); 2] = [("identityfile", "IdentityFile"), ("certificatefile", "CertificateFile")];

fn in_quotes(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

impl Ssh<'_> {
    /// What the user's own configuration gives to any host.
    pub async fn usual_options(&self) -> Result<BTreeSet<String>> {
        let shown = self.runner.capture(&Cmd::new("ssh").args(["-G", "any-host.invalid"])).await?;
        Ok(shown.or_fail("reading your SSH configuration")?.lines().map(String::from).collect())
    }

    pub async fn stanza(&self, host: &str, way: &Connection, usual: &BTreeSet<String>) -> Result<Vec<String>> {
        let cmd = self.cmd(host, way, Manner { first: &["-G"], ..Manner::default() })?;
        let shown = self.runner.capture(&cmd).await?.or_fail(&format!("working out the way to {host}"))?;
        let words: Vec<String> = cmd.words().iter().map(|word| word.to_string_lossy().into()).collect();
        let mut lines = Vec::new();
        for (key, value) in shown.lines().filter_map(|line| line.split_once(' ')) {
            let spelt = |names: &[(&str, &'static str)]| names.iter().find(|name| name.0 == key).map(|name| name.1);
            if let Some(name) = spelt(&ALWAYS) {
                let value = if value.contains(' ') { in_quotes(value) } else { value.into() };
                lines.push(format!("{name} {}", if key == "hostname" { value.replace('%', "%%") } else { value }));
            } else if LEFT_OUT.contains(&key) || (usual.contains(&format!("{key} {value}")) && !is_named(way, value)) {
                continue;
            } else if let Some(name) = spelt(&FILES) {
                lines.push(format!("{name} {}", in_quotes(&self.rooted(value))));
            } else {
                lines.push(self.onward(key, value, own_file(&words)).unwrap_or_else(|| format!("{key} {value}")));
            }
        }
        let whole = |path: &std::path::Path| in_quotes(&path.display().to_string().replace('%', "%%"));
        let pinning = self.pinning(Some(host), &whole(&super::pin_file(self.env, host)), false);
        lines.extend(pinning.iter().map(|option| option.replacen('=', " ", 1)));
        Ok(lines)
    }

    /// Ansible's ssh runs in one folder, and the user's in any.
    fn rooted(&self, path: &str) -> String {
        if path.starts_with(['/', '~', '%', '$']) || path == "none" {
            return path.into();
        }
        let base = self.env.ansible_dir.display().to_string().replace('%', "%%");
        files::tidy(&std::path::Path::new(&base).join(path)).display().to_string()
    }

    /// The way through a proxy or a jump host. Only a command can give the jump a configuration file of its own.
    fn onward(&self, key: &str, value: &str, file: Option<&str>) -> Option<String> {
        let command = match (key, file) {
            ("proxyjump", None) => return Some(format!("ProxyJump {value}")),
            ("proxyjump", Some(file)) => {
                let (before, last) =
                    value.rsplit_once(',').map_or((None, value), |(before, last)| (Some(before), last));
                let (file, last) = (file.replace('%', "%%"), format!("ssh://{}", last.trim_start_matches("ssh://")));
                let jumps = before.into_iter().flat_map(|before| ["-J", before]);
                joined(["ssh", "-F", &file].into_iter().chain(jumps).chain(["-W", "[%h]:%p", &last]))
            }
            ("proxycommand", _) => value.into(),
            _ => return None,
        };
        let folder = self.env.ansible_dir.display().to_string().replace('%', "%%");
        Some(format!("ProxyCommand {}", joined(["sh", "-c", &format!("cd \"$0\" && exec {command}"), &folder])))
    }
}

/// One of ssh's default keys, if it is named, comes first.
fn is_named(way: &Connection, value: &str) -> bool {
    way.private_key_file.as_deref() == Some(value)
}

/// The last `-F` counts.
fn own_file(words: &[String]) -> Option<&str> {
    let at = words.iter().rposition(|word| word.starts_with("-F"))?;
    if words[at] == "-F" { words.get(at + 1).map(String::as_str) } else { words[at].strip_prefix("-F") }
}
