//! Names that are safe in a path, an inventory and a command line, and how to speak of several.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use crate::error::problem;
use crate::event::Problem;

macro_rules! name_type {
    ($name:ident) => {
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(String);

        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name_type!(EnvName);
name_type!(HostName);

/// The group of generated, managed hosts.
pub const MANAGED_GROUP: &str = "baobab_hosts";

/// A group that a host is in without anyone having put it there.
pub fn is_implied_group(name: &str) -> bool {
    ["all", "ungrouped", MANAGED_GROUP].contains(&name)
}

pub const WORD_RULE: &str = "use up to 63 letters, digits, - and _, starting with a letter or digit";

pub fn is_word(text: &str) -> bool {
    text.len() <= 63
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

/// A name for a variable of Ansible's, Terraform's or the environment's.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl EnvName {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        if is_word(text) {
            return Ok(Self(text.into()));
        }
        Err(problem(format!("{text:?} can't be an environment's name")).hint(WORD_RULE))
    }
}

impl HostName {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let bad = problem(format!("{text:?} can't be a host's name"));
        if text == "localhost" || is_implied_group(text) {
            return Err(bad.hint("Ansible gives that name another meaning; choose another"));
        }
        if text.len() > 253 || !text.split('.').all(|label| is_word(label) && !label.ends_with('-')) {
            return Err(bad.hint(format!("{WORD_RULE} and not ending with -")));
        }
        Ok(Self(text.into()))
    }
}

/// Ansible can only use a group whose name is an identifier.
pub fn group_name(text: &str) -> String {
    let name: String = text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if is_identifier(&name) { name } else { format!("_{name}") }
}

/// A hint for a name that is not among `known`.
pub fn suggestion<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<String> = known.into_iter().map(|known| known.as_ref().to_string()).collect();
    let distance = |other: &String| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    match known.iter().min_by_key(|other| distance(other)) {
        Some(nearest) if distance(nearest) <= name.len().div_ceil(3) => format!("did you mean {nearest}?"),
        Some(_) => format!("choose from {}", list_up_to(&known, 20)),
        None => "there is none to choose from".into(),
    }
}

/// Text as one word of a command to type.
pub fn word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.into(), Into::into)
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// In its largest whole unit, as in `3h`. Another machine's clock may be a little ahead.
pub fn age(since: jiff::Timestamp) -> String {
    let seconds = (jiff::Timestamp::now().as_second() - since.as_second()).max(0);
    let (size, unit) = [(86_400, 'd'), (3600, 'h')].into_iter().find(|(size, _)| seconds >= *size).unwrap_or((60, 'm'));
    format!("{}{unit}", seconds / size)
}

pub fn size(bytes: u64) -> String {
    match bytes >> 30 {
        0 => format!("{} MiB", bytes.div_ceil(1 << 20)),
        _ => format!("{:.1} GiB", bytes as f64 / (1u64 << 30) as f64),
    }
}

pub fn list<S: fmt::Display>(items: impl IntoIterator<Item = S>) -> String {
    list_up_to(items, 8)
}

fn list_up_to<S: fmt::Display>(items: impl IntoIterator<Item = S>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_names_that_would_be_options_patterns_or_paths_are_refused() {
        for bad in ["", "-o", "a b", "a:b", "web[1:3]", "../x", "a..b", "a-", "all", "é", &"x".repeat(64)] {
            assert!(HostName::parse(bad).is_err(), "{bad}");
        }
        for good in ["app1", "1", "K3s_master", "db.lab.example"] {
            assert_eq!(&*HostName::parse(good).unwrap(), good);
        }
    }

    #[test]
    fn group_names_become_identifiers() {
        assert_eq!(["docker-hosts", "a.b", "3d", "web"].map(group_name), ["docker_hosts", "a_b", "_3d", "web"]);
    }
}
