//! Which groups a plan leaves with no host to serve, and which of those outages it may not cause.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::problem;
use crate::event::{self, Problem};
use crate::names;

/// Hosts that do one job, and how their checks for it stand.
#[derive(Debug, Clone, Default)]
pub struct Group {
    pub name: String,
    pub members: BTreeSet<String>,
    /// Why each of them that can't be counted on can't.
    pub unwell: BTreeMap<String, String>,
    /// Those that fail a check. The others may serve, so taking one of them down may matter.
    pub failing: BTreeSet<String>,
}

/// How a plan takes hosts down.
#[derive(Debug, Clone, Default)]
pub struct Downtime {
    /// Stopped hosts that are started before anything goes down.
    pub started: BTreeSet<String>,
    /// Each is healthy again before the next goes.
    pub in_turn: Vec<String>,
    /// After those.
    pub at_once: BTreeSet<String>,
    /// Those of `at_once` that don't come back.
    pub leaving: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub struct Outage {
    group: Group,
    hosts: Vec<String>,
    /// Other members that go down too, but later.
    later: Vec<String>,
}

impl Group {
    fn healthy(&self) -> BTreeSet<&String> {
        self.members.iter().filter(|host| !self.unwell.contains_key(*host)).collect()
    }

    /// Whether taking turns can keep it served.
    pub fn can_roll(&self) -> bool {
        self.members.len() > 1 && self.failing.len() < self.members.len()
    }

    pub fn outage(&self, downtime: &Downtime) -> Option<Outage> {
        let mut up: BTreeSet<&String> = self.healthy();
        up.extend(self.members.intersection(&downtime.started));
        let turns: Vec<&String> = downtime.in_turn.iter().filter(|host| self.members.contains(*host)).collect();
        let together: Vec<&String> = self.members.intersection(&downtime.at_once).collect();
        let waves = turns.iter().map(std::slice::from_ref).chain([&together[..]]).filter(|wave| !wave.is_empty());
        for (index, wave) in waves.enumerate() {
            let takes_all = wave.len() == self.members.len();
            let serves = wave.iter().any(|host| up.contains(host) || !self.failing.contains(*host));
            let is_retired = self.members.is_subset(&downtime.leaving);
            if up.iter().all(|host| wave.contains(host)) && (takes_all || serves) && !is_retired {
                let owned = |hosts: &[&String]| hosts.iter().map(ToString::to_string).collect();
                let later = owned(turns.get(index + 1..).unwrap_or_default());
                return Some(Outage { group: self.clone(), hosts: owned(wave), later });
            }
            up.extend(wave);
        }
        None
    }
}

/// Those that are down already go first, since the others may need them to be back.
pub fn order(hosts: impl IntoIterator<Item = String>, groups: &[Group]) -> Vec<String> {
    let mut hosts = Vec::from_iter(hosts);
    hosts.sort_by_key(|host| !groups.iter().any(|group| group.failing.contains(host)));
    hosts
}

impl Outage {
    /// It comes of others being down, where any other outage follows from the plan alone.
    fn is_avoidable(&self) -> bool {
        self.hosts.len() < self.group.members.len()
    }

    fn last_ones(&self) -> String {
        let (hosts, group) = (names::list(&self.hosts), &self.group.name);
        match self.hosts.len() {
            1 => format!("{hosts} is the last healthy host of {group}"),
            _ => format!("{hosts} are the last healthy hosts of {group}"),
        }
    }

    pub fn shown(&self) -> event::Outage {
        let (hosts, group) = (names::list(&self.hosts), &self.group.name);
        let why = match self.hosts.len() {
            _ if self.is_avoidable() => self.last_ones(),
            1 => format!("{hosts} is its only host"),
            _ => format!("{hosts} go down at once"),
        };
        event::Outage {
            group: group.clone(),
            hosts: self.hosts.clone(),
            what: format!("{group} is out meanwhile: {why}"),
        }
    }

    /// Why it needs `--allow-outage`, if it does.
    pub fn refusal(&self, env: &str) -> Option<Problem> {
        let others: BTreeMap<_, _> = self.group.unwell.iter().filter(|(host, _)| !self.hosts.contains(host)).collect();
        let (&first, _) = others.first_key_value().filter(|_| self.is_avoidable())?;
        let safe_way = match others.keys().find(|host| self.later.contains(host)) {
            Some(host) => format!("list {host} first"),
            None => format!("mend {first} first, as with `baobab deploy {env} --limit {}`", names::word(first)),
        };
        let refusal = problem(self.last_ones()).with(others.iter().map(|(host, why)| format!("{host}: {why}")));
        Some(refusal.hint(format!("{safe_way}; if {} may be out meanwhile, pass --allow-outage", self.group.name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set<T: FromIterator<String>>(names: &str) -> T {
        names.split_whitespace().map(String::from).collect()
    }

    /// A member with `-` fails a check, and one with `?` could not be checked.
    fn group(members: &str) -> Group {
        let marked = |marks: &[char]| {
            let hosts = members.split_whitespace().filter(|host| host.ends_with(marks));
            hosts.map(|host| host.trim_end_matches(marks).to_string()).collect::<BTreeSet<_>>()
        };
        Group {
            name: "g".into(),
            members: set(&members.replace(['-', '?'], "")),
            unwell: marked(&['-', '?']).into_iter().map(|host| (host, "down".into())).collect(),
            failing: marked(&['-']),
        }
    }

    #[test]
    fn only_an_outage_that_a_healthy_member_would_have_spared_is_refused() {
        let table = [
            // Members, started, in turn, at once, leaving, and the outage.
            ("a b", "", "a b", "", "", ""),
            ("a b-", "", "a", "", "", "refused: a is the last healthy host of g"),
            ("a b?", "", "a", "", "", "refused: a is the last healthy host of g"),
            ("a? b-", "", "a", "", "", "refused: a is the last healthy host of g"),
            ("a b-", "", "b", "", "", ""),
            ("a b-", "", "b a", "", "", ""),
            ("a b-", "", "a b", "", "", "refused: a is the last healthy host of g"),
            ("a b-", "b", "a", "", "", ""),
            ("a- b-", "", "a b", "", "", ""),
            ("a b c-", "", "a b", "", "", ""),
            ("a", "", "a", "", "", "a is its only host"),
            ("a", "", "other", "", "", ""),
            ("a b", "", "", "a b", "", "a, b go down at once"),
            ("a b", "", "a", "b", "", ""),
            ("a b c-", "", "", "a b", "", "refused: a, b are the last healthy hosts of g"),
            ("a b-", "", "", "a", "a", "refused: a is the last healthy host of g"),
            ("a b", "", "", "a b", "a b", ""),
        ];
        for (members, started, in_turn, at_once, leaving, expected) in table {
            let downtime =
                Downtime { started: set(started), in_turn: set(in_turn), at_once: set(at_once), leaving: set(leaving) };
            let found = group(members).outage(&downtime).map(|outage| match outage.refusal("lab") {
                Some(refusal) => format!("refused: {}", refusal.message),
                None => outage.shown().what.replace("g is out meanwhile: ", ""),
            });
            assert_eq!(found.unwrap_or_default(), expected, "{members}: {downtime:?}");
        }
    }

    #[test]
    fn hosts_that_are_down_go_first_and_a_typed_order_gets_that_as_a_hint() {
        assert_eq!(order(set::<Vec<_>>("a b c"), &[group("a c-")]), ["c", "a", "b"]);
        let outage = group("a b-").outage(&Downtime { in_turn: set("a b"), ..Downtime::default() }).unwrap();
        assert!(outage.refusal("lab").unwrap().hint.unwrap().starts_with("list b first;"));
    }
}
