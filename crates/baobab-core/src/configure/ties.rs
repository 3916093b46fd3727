//! Hosts that must run together, since one's result may depend on which others Ansible has in the same run.

use std::collections::{BTreeMap, BTreeSet};

use crate::ansible::Play;
use crate::ansible::inputs::HostInputs;
use crate::config::{Environment, Stage};
use crate::desired::Desired;

#[derive(Debug, PartialEq)]
pub struct Tie {
    pub hosts: BTreeSet<String>,
    /// Follows "since".
    pub why: String,
}

/// The ties among the hosts of one step's plays.
pub fn of_stage(env: &Environment, desired: &Desired, stage: Stage, inputs: &BTreeMap<String, HostInputs>) -> Vec<Tie> {
    of(&Vec::from_iter(desired.survey.plays(&env.playbooks[&stage])), inputs)
}

fn of(plays: &[&Play], inputs: &BTreeMap<String, HostInputs>) -> Vec<Tie> {
    let mentioning = |hosts: &BTreeSet<String>, what: &str| {
        hosts.iter().find(|host| inputs.get(*host).is_some_and(|inputs| inputs.mentions.contains(what))).cloned()
    };
    let all: BTreeSet<String> = plays.iter().flat_map(|play| play.hosts.iter().cloned()).collect();
    // Ansible has facts and registered results only of the hosts that it runs on, and any module may set a fact.
    if let Some(reader) = mentioning(&all, "hostvars") {
        return vec![Tie { hosts: all, why: format!("{reader} may read other hosts' facts") }];
    }
    if let Some(sender) = mentioning(&all, "delegates") {
        return vec![Tie { hosts: all, why: format!("{sender} may delegate a task to another host") }];
    }
    let counting = plays.iter().filter(|play| mentioning(&play.hosts, "peers").is_some());
    let why = |play: &Play| format!("the play for {} may depend on which hosts it runs on", play.pattern);
    counting.map(|play| Tie { hosts: play.hosts.clone(), why: why(play) }).collect()
}

/// The hosts that `taken` bring with them, each with the reason.
pub fn drawn_in<'t>(ties: &'t [Tie], taken: &BTreeSet<String>) -> BTreeMap<String, &'t str> {
    let (mut added, mut left) = (BTreeMap::new(), Vec::from_iter(ties));
    let is_touched = |tie: &Tie, added: &BTreeMap<String, &str>| {
        tie.hosts.iter().any(|host| taken.contains(host) || added.contains_key(host))
    };
    while let Some(index) = left.iter().position(|tie| is_touched(tie, &added)) {
        let tie = left.remove(index);
        for host in tie.hosts.difference(taken) {
            added.entry(host.clone()).or_insert(tie.why.as_str());
        }
    }
    added
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(names: &str) -> BTreeSet<String> {
        names.split_whitespace().map(String::from).collect()
    }

    #[test]
    fn a_host_brings_all_that_it_is_tied_to_and_theirs() {
        let play = |hosts: &str| Play { hosts: set(hosts), ..Play::default() };
        let plays = [play("b c"), play("a b"), play("d e")];
        let table = [
            ("b", &["peers"][..], "b c"),
            ("a", &["peers"], "b"),
            ("d", &["peers"], ""),
            ("d", &["hostvars"], "b c d e"),
            ("d", &["delegates"], "b c d e"),
        ];
        for (host, mentions, brought) in table {
            let inputs = HostInputs { mentions: mentions.iter().copied().collect(), ..HostInputs::default() };
            let ties = of(&plays.each_ref(), &[(host.into(), inputs)].into());
            let added: BTreeSet<String> = drawn_in(&ties, &set("a")).into_keys().collect();
            assert_eq!(added, set(brought), "{host} mentions {mentions:?}");
        }
    }
}
