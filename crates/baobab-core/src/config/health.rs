//! The `health` settings.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::environment::Resolver;
use super::settings;
use crate::error::problem;
use crate::event::Problem;
use crate::names;

const DEFAULT_WAIT: u32 = 60;

#[derive(Debug, Clone, PartialEq)]
pub struct Check {
    pub test: Test,
    /// For how long it is tried again.
    pub wait: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Test {
    Http(String),
    Unit(String),
    /// `from` is a pattern for the hosts that ask.
    Tcp {
        port: u16,
        from: Option<String>,
    },
    Command(Vec<String>),
    /// Built in, for the DNS servers.
    Dns,
}

impl Check {
    pub const DNS: Self = Self { test: Test::Dns, wait: Duration::from_secs(DEFAULT_WAIT as u64) };
}

impl Test {
    pub(super) fn askers(&self) -> Option<&String> {
        if let Self::Tcp { from, .. } = self { from.as_ref() } else { None }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(url) => write!(f, "http {url}"),
            Self::Unit(unit) => write!(f, "unit {unit}"),
            Self::Tcp { port, from: None } => write!(f, "tcp {port}"),
            Self::Tcp { port, from: Some(from) } => write!(f, "tcp {port} from {from}"),
            Self::Command(words) => write!(f, "command {}", words.join(" ")),
            Self::Dns => f.write_str("dns"),
        }
    }
}

/// By pattern. One with an empty list is left out, which is how an environment drops the lab's checks.
pub(super) fn resolve(
    r: &mut Resolver<'_>,
    written: BTreeMap<String, Vec<settings::Check>>,
) -> BTreeMap<String, Vec<Check>> {
    let mut health: BTreeMap<String, Vec<Check>> = BTreeMap::new();
    for (pattern, checks) in written {
        for (index, written) in checks.into_iter().enumerate() {
            let wait = Duration::from_secs(written.wait.unwrap_or(DEFAULT_WAIT).into());
            match test(written, r.env) {
                Ok(test) => health.entry(pattern.trim().into()).or_default().push(Check { test, wait }),
                Err(wrong) => r.wrong(&["health", &pattern, &index.to_string()], wrong),
            }
        }
    }
    health
}

fn test(written: settings::Check, env: &str) -> Result<Test, Problem> {
    let settings::Check { http, unit, tcp, command, from, wait: _ } = written;
    let fill = |text: &str| text.replace("{env}", env);
    if from.is_some() && tcp.is_none() {
        return Err(problem("only a tcp check has a from").hint("the others are asked on the host itself"));
    }
    match (http, unit, tcp, command) {
        (Some(url), None, None, None) => address(fill(url.trim())).map(Test::Http),
        (None, Some(unit), None, None) => match fill(unit.0.trim()) {
            unit if unit.is_empty() || unit.contains(|c: char| c.is_whitespace() || "*?[\0".contains(c)) => {
                Err(problem(format!("{unit:?} is no unit's name")).hint("give each unit a check of its own"))
            }
            unit => Ok(Test::Unit(unit)),
        },
        (None, None, Some(port), None) => match port.0.trim().parse() {
            Ok(port @ 1..) => Ok(Test::Tcp { port, from: from.map(|from| from.0.trim().into()) }),
            _ => Err(problem(format!("{:?} is no port", port.0)).hint("write a number from 1 to 65535")),
        },
        (None, None, None, Some(words)) => {
            if words.0.first().is_none_or(|first| first.trim().is_empty()) || words.0.concat().contains('\0') {
                return Err(problem("a check's command is empty, or not text").hint("write it as [program, argument]"));
            }
            Ok(Test::Command(words.0.iter().map(|word| fill(word)).collect()))
        }
        _ => Err(problem("a check needs exactly one of http, unit, tcp and command")
            .hint("write each as an item of its own: [{ unit: nginx }, { tcp: 80 }]")),
    }
}

fn address(written: String) -> Result<String, Problem> {
    let parsed = url::Url::parse(&written).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    match parsed {
        None => Err(problem(format!("{} is no URL", names::word(&written))).hint("write it as http://localhost/")),
        Some(url) if !url.username().is_empty() || url.password().is_some() => {
            Err(problem("a check's URL holds a login").hint("use a command that reads it from a file on the host"))
        }
        Some(url) => Ok(url.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_check_is_one_test_whose_value_can_be_nothing_else() {
        let table = [
            (json!({ "http": " HTTP://localhost:8080 " }), "http http://localhost:8080/"),
            (json!({ "http": "http://{env}.lab/a b" }), "http http://lab.lab/a%20b"),
            (json!({ "http": "localhost:8080" }), "localhost:8080 is no URL"),
            (json!({ "http": "http://me:secret@localhost/" }), "a check's URL holds a login"),
            (json!({ "unit": "getty@tty1" }), "unit getty@tty1"),
            (json!({ "unit": "nginx named" }), "\"nginx named\" is no unit's name"),
            (json!({ "tcp": "5432", "from": "web" }), "tcp 5432 from web"),
            (json!({ "tcp": 0 }), "\"0\" is no port"),
            (json!({ "tcp": 65536 }), "\"65536\" is no port"),
            (json!({ "command": "pg_isready -q" }), "command pg_isready -q"),
            (json!({ "command": [] }), "a check's command is empty, or not text"),
            (json!({ "unit": "a", "from": "web" }), "only a tcp check has a from"),
            (json!({ "unit": "a", "tcp": 1 }), "a check needs exactly one of http, unit, tcp and command"),
            (json!({ "wait": 5 }), "a check needs exactly one of http, unit, tcp and command"),
        ];
        for (written, expected) in table {
            let found = test(serde_json::from_value(written).unwrap(), "lab");
            assert_eq!(found.map_or_else(|wrong| wrong.message, |test| test.to_string()), expected);
        }
    }
}
