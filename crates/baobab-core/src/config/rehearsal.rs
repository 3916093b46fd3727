//! The `rehearsal` settings.

use url::Url;

use super::environment::Resolver;
use super::settings;
use crate::error::problem;
use crate::event::Problem;
use crate::names;

#[derive(Clone, Default)]
pub struct Rehearsal {
    pub allow: Vec<Allowed>,
    /// In the place of Debian's own. Its path ends with a slash.
    pub mirror: Option<Url>,
}

/// A name that a rehearsal may reach.
#[derive(Debug, Clone, PartialEq)]
pub struct Allowed {
    /// With a dot in front, any name below it.
    name: String,
    /// None stands for HTTP's and HTTPS's.
    port: Option<u16>,
}

impl Allowed {
    pub fn parse(written: &str) -> Result<Self, Problem> {
        let wrong = || {
            problem(format!("{} is no name of a server", names::word(written)))
                .hint("write it as github.com, *.docker.io or git.example:3000, with no scheme and no path")
        };
        let text = written.trim().to_lowercase();
        let (name, port) = match text.split_once(':') {
            Some((name, port)) => (name, Some(port.parse().ok().filter(|port| *port > 0).ok_or_else(wrong)?)),
            None => (text.as_str(), None),
        };
        let name = name.strip_suffix('.').unwrap_or(name);
        let bare = name.strip_prefix("*.").unwrap_or(name);
        match bare.split('.').all(names::is_word) {
            true => Ok(Self { name: name.trim_start_matches('*').into(), port }),
            false => Err(wrong()),
        }
    }

    /// `name` is in lower case, with no dot at its end.
    pub fn covers(&self, name: &str, port: u16) -> bool {
        let is_named = if self.name.starts_with('.') { name.ends_with(&self.name) } else { name == self.name };
        is_named && self.port.map_or([80, 443].contains(&port), |own| own == port)
    }
}

fn mirror(written: &str) -> Result<Url, Problem> {
    let url = Url::parse(&format!("{}/", written.trim_end_matches('/'))).ok();
    url.filter(|url| url.scheme() == "http" && url.authority().find('@').is_none() && url.query().is_none()).ok_or_else(
        || {
            problem("the mirror must be a plain http:// URL, with no password")
                .hint("write it as http://ftp.de.debian.org/debian")
        },
    )
}

impl Rehearsal {
    pub(super) fn resolve(r: &mut Resolver<'_>, written: settings::Rehearsal) -> Self {
        let mut resolved = Self::default();
        for name in written.allow.unwrap_or_default().0.iter().filter(|name| !name.trim().is_empty()) {
            match Allowed::parse(&r.fill(name)) {
                Ok(allowed) => resolved.allow.push(allowed),
                Err(wrong) => r.wrong(&["rehearsal", "allow"], wrong),
            }
        }
        if let Some(text) = written.mirror.as_ref().map(|text| text.0.trim()).filter(|text| !text.is_empty()) {
            resolved.mirror = mirror(text).map_err(|wrong| r.wrong(&["rehearsal", "mirror"], wrong)).ok();
        }
        resolved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_its_own_name_and_ports_alone() {
        let table = [
            (" GitHub.com. ", "github.com", 443, true),
            ("github.com", "github.com", 80, true),
            ("github.com", "github.com", 22, false),
            ("github.com", "api.github.com", 443, false),
            ("github.com", "notgithub.com", 443, false),
            ("*.docker.io", "registry-1.docker.io", 443, true),
            ("*.docker.io", "docker.io", 443, false),
            ("*.docker.io", "notdocker.io", 443, false),
            ("git.example:3000", "git.example", 3000, true),
            ("git.example:3000", "git.example", 443, false),
        ];
        for (entry, name, port, covers) in table {
            assert_eq!(Allowed::parse(entry).unwrap().covers(name, port), covers, "{entry} {name} {port}");
        }
        for wrong in ["*", "*.", "https://github.com", "github.com/a", "a:0", "a:b", "a b", "a.*.b", ".a"] {
            assert!(Allowed::parse(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_mirror_is_a_plain_url() {
        assert_eq!(mirror("HTTP://Nas:3142/debian//").unwrap().as_str(), "http://nas:3142/debian/");
        for wrong in ["nas/debian", "https://nas/debian", "http://a:b@nas/", "http://nas/?a", "file:/srv"] {
            assert!(mirror(wrong).is_err(), "{wrong}");
        }
    }
}
