//! One record: read from the settings, checked, and written as a zone file has it.

use std::fmt::{self, Write};
use std::net::IpAddr;

use super::{qualify, within};
use crate::error::problem;
use crate::event::Problem;
use crate::names;

const KINDS: [&str; 8] = ["A", "AAAA", "CNAME", "NS", "MX", "TXT", "SRV", "CAA"];
const SPF_LABELS: [&str; 3] = ["_spf", "_spf_verify", "_spf_rate"];
const LONGEST_TEXT: usize = 4000;

/// Names are in lower case, in full, with no final dot. The root is the empty name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub name: String,
    pub data: Data,
    pub ttl: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Data {
    Ns(String),
    Address(IpAddr),
    Cname(String),
    Ptr(String),
    Mx(u16, String),
    Srv([u16; 3], String),
    Txt(String),
    Caa(u8, String, String),
}

impl Data {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Ns(_) => "NS",
            Self::Address(IpAddr::V4(_)) => "A",
            Self::Address(IpAddr::V6(_)) => "AAAA",
            Self::Cname(_) => "CNAME",
            Self::Ptr(_) => "PTR",
            Self::Mx(..) => "MX",
            Self::Srv(..) => "SRV",
            Self::Txt(_) => "TXT",
            Self::Caa(..) => "CAA",
        }
    }

    pub fn target(&self) -> Option<&str> {
        match self {
            Self::Ns(name) | Self::Cname(name) | Self::Ptr(name) | Self::Mx(_, name) | Self::Srv(_, name) => Some(name),
            _ => None,
        }
    }

    /// The value for roles that serve other formats: no quotes around text, no dot after a name.
    pub fn plain(&self) -> String {
        match self {
            Self::Txt(text) => text.clone(),
            _ if self.target().is_some_and(|target| !target.is_empty()) => {
                self.to_string().trim_end_matches('.').into()
            }
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(ip) => write!(f, "{ip}"),
            Self::Ns(name) | Self::Cname(name) | Self::Ptr(name) => write!(f, "{name}."),
            Self::Mx(preference, name) => write!(f, "{preference} {name}."),
            Self::Srv([priority, weight, port], name) => write!(f, "{priority} {weight} {port} {name}."),
            Self::Txt(text) if text.is_empty() => f.write_str("\"\""),
            Self::Txt(text) => f.write_str(&text.as_bytes().chunks(255).map(quoted).collect::<Vec<_>>().join(" ")),
            Self::Caa(flags, tag, value) => write!(f, "{flags} {tag} {}", quoted(value.as_bytes())),
        }
    }
}

fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => text.extend(['\\', byte.into()]),
            b' '..=b'~' => text.push(byte.into()),
            _ => drop(write!(text, "\\{byte:03}")),
        }
    }
    text + "\""
}

impl Record {
    pub fn parse(zone: &str, name: &str, kind: &str, value: &str, ttl: u32) -> Result<Self, Problem> {
        let (name, kind) = (qualify(name, zone), kind.trim().to_uppercase());
        let form = match kind.as_str() {
            "A" => "10.20.0.21",
            "AAAA" => "fd00:20::21",
            "CNAME" | "NS" => "app1, or other.example. with a final dot",
            "MX" => "10 mail",
            "SRV" => "0 5 443 app1 (priority, weight, port, target)",
            "CAA" => r#"0 issue "letsencrypt.org""#,
            "TXT" => "text of up to 4000 bytes",
            _ => return Err(problem(format!("{kind} is not a record type")).hint(names::suggestion(&kind, KINDS))),
        };
        let data = parse_data(zone, &kind, value).ok_or_else(|| {
            let shown: String = value.chars().take(80).collect();
            problem(format!("{shown:?} is no value for the {kind} record {name}")).hint(format!("write it as {form}"))
        })?;
        check_ttl(ttl)?;
        let record = Self { name, data, ttl };
        record.check(zone)?;
        Ok(record)
    }

    /// BIND refuses a whole zone for one name that breaks these rules.
    pub fn check(&self, zone: &str) -> Result<(), Problem> {
        if !within(&self.name, zone) {
            return Err(problem(format!("{} is outside the zone {zone}", self.name)).hint("leave out the final dot"));
        }
        let wild = self.name.strip_prefix("*.").filter(|_| !matches!(self.data, Data::Ns(_)));
        let own = wild.unwrap_or(&self.name);
        match self.data {
            // BIND makes two exceptions: Active Directory's global catalog, and the names that SPF's `exists` asks for.
            Data::Address(IpAddr::V4(_)) if own.split('.').any(|label| SPF_LABELS.contains(&label)) => {
                check_name(own, false)?;
            }
            Data::Address(_) => check_name(self.name.strip_prefix("gc._msdcs.").unwrap_or(own), true)?,
            Data::Mx(..) => check_name(own, true)?,
            _ => check_name(own, false)?,
        }
        if self.name.len() > 253 {
            return check_name(&self.name, false);
        }
        match self.data.target() {
            Some("") if matches!(self.data, Data::Mx(..) | Data::Srv(..)) => Ok(()),
            Some(target) => check_name(target, !matches!(self.data, Data::Cname(_))),
            None => Ok(()),
        }
    }
}

fn parse_data(zone: &str, kind: &str, value: &str) -> Option<Data> {
    let words: Vec<&str> = value.split_whitespace().collect();
    Some(match (kind, words.as_slice()) {
        ("A", [ip]) => Data::Address(IpAddr::V4(ip.parse().ok()?)),
        ("AAAA", [ip]) => Data::Address(IpAddr::V6(ip.parse().ok()?)),
        ("CNAME", [target]) => Data::Cname(qualify(target, zone)),
        ("NS", [target]) => Data::Ns(qualify(target, zone)),
        ("MX", [preference, target]) => Data::Mx(preference.parse().ok()?, qualify(target, zone)),
        ("SRV", [priority, weight, port, target]) => {
            Data::Srv([priority.parse().ok()?, weight.parse().ok()?, port.parse().ok()?], qualify(target, zone))
        }
        ("TXT", _) if value.len() <= LONGEST_TEXT => Data::Txt(value.into()),
        ("CAA", [flags, tag, rest @ ..]) if tag.len() <= 15 && tag.chars().all(|c| c.is_ascii_alphanumeric()) => {
            let rest = Some(rest.join(" ")).filter(|rest| (1..=255).contains(&rest.len()))?;
            let bare = rest.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(&rest);
            Data::Caa(flags.parse().ok()?, tag.to_lowercase(), bare.into())
        }
        _ => return None,
    })
}

fn check_name(name: &str, is_host: bool) -> Result<(), Problem> {
    if name.len() > 253 {
        return Err(problem(format!("{name} is longer than DNS's 253 characters")).hint("shorten it"));
    }
    for label in name.split('.') {
        if label.len() > 63 {
            return Err(problem(format!("the label {label} is longer than DNS's 63 characters")).hint("shorten it"));
        }
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || (!is_host && "_/+=".contains(c));
        let has_outer_hyphen = label.starts_with('-') || label.ends_with('-');
        if label.is_empty() || !label.chars().all(allowed) || (is_host && has_outer_hyphen) {
            let hint = match is_host {
                true => "a host's name takes letters, digits and inner hyphens",
                false => "use letters, digits and - _ / + =",
            };
            return Err(problem(format!("{name:?} can't be a name in DNS")).hint(hint));
        }
    }
    Ok(())
}

pub fn zone_name(written: &str) -> Result<String, Problem> {
    let name = written.trim().trim_end_matches('.').to_lowercase();
    check_name(&format!("hostmaster.{name}"), true)
        .map_err(|wrong| crate::event::Problem { message: format!("{written:?} can't be a zone's name"), ..wrong })?;
    Ok(name)
}

pub fn check_ttl(ttl: u32) -> Result<(), Problem> {
    match i32::try_from(ttl) {
        Ok(_) => Ok(()),
        Err(_) => Err(problem(format!("a ttl of {ttl} is more than DNS allows")).hint("try 300")),
    }
}
