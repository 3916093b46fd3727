//! Nodes that are down, and the steps that only root on a live one can take.

use std::collections::{BTreeMap, BTreeSet};

use super::errors::DEAD_ENDPOINT;
use crate::error::{Error, problem};
use crate::event::{Problem, Verdict};
use crate::names;

#[derive(Debug, Clone, Default)]
pub struct Outage {
    pub down: BTreeSet<String>,
    pub up: BTreeSet<String>,
    /// Too few nodes are up for the cluster to take any change.
    pub lacks_quorum: bool,
    /// The nodes were counted, which misses a QDevice.
    pub is_quorum_guessed: bool,
}

/// An outage, as it falls on one environment.
#[derive(Debug, Default)]
pub struct Stranded {
    pub outage: Outage,
    /// Each with its node.
    pub hosts: BTreeMap<String, String>,
    /// Hosts that are known only by a name which no guest shows now.
    pub unsure: BTreeSet<String>,
}

impl Outage {
    /// The commands that free the id of a guest on a dead node. `kind` is `qemu` or `lxc`.
    pub fn freeing(&self, node: &str, kind: &str, id: &str) -> Vec<String> {
        let folder = if kind == "lxc" { "lxc" } else { "qemu-server" };
        let quorum = self.lacks_quorum.then(|| self.regaining_quorum());
        quorum.into_iter().chain([format!("mv /etc/pve/nodes/{node}/{folder}/{id}.conf /root/")]).collect()
    }

    fn regaining_quorum(&self) -> String {
        format!("pvecm expected {}", self.up.len())
    }

    pub fn headline(&self) -> String {
        match self.down.len() {
            1 => format!("the node {} is down", names::list(&self.down)),
            _ => format!("the nodes {} are down", names::list(&self.down)),
        }
    }

    fn without_quorum(&self) -> Vec<String> {
        let Some(node) = self.up.first().filter(|_| self.lacks_quorum) else { return Vec::new() };
        let has = if self.is_quorum_guessed { "seems to have" } else { "has" };
        vec![
            format!("the cluster {has} no quorum, and takes no change without one"),
            format!("if what is down is really off, as root on {node}: {}", self.regaining_quorum()),
        ]
    }

    /// For a plan with changes. Without quorum a guest can be stopped, and then neither removed nor started.
    pub fn judge_quorum(&self) -> Option<(Verdict, Problem)> {
        let verdict = if self.is_quorum_guessed { Verdict::Warning } else { Verdict::Failed };
        let stuck = problem(self.headline()).with(self.without_quorum());
        self.lacks_quorum.then(|| (verdict, stuck.hint(format!("or bring {} back", names::list(&self.down)))))
    }
}

impl Stranded {
    pub fn has_hosts(&self) -> bool {
        !self.hosts.is_empty() || !self.unsure.is_empty()
    }

    pub fn has(&self, host: &str) -> bool {
        self.hosts.contains_key(host) || self.unsure.contains(host)
    }

    /// What is out, and the ways on.
    pub fn problem(&self, env: &str) -> Problem {
        let (outage, mut said) = (&self.outage, problem(self.outage.headline()));
        for node in &outage.down {
            let hosts: Vec<&str> = self.hosts.iter().filter(|(_, its)| *its == node).map(|(host, _)| &**host).collect();
            if !hosts.is_empty() {
                said = said.at(format!("out with {node}: {}", hosts.join(", ")));
            }
        }
        if !self.unsure.is_empty() {
            said =
                said.at(format!("perhaps out, since a dead node's guests show no name: {}", names::list(&self.unsure)));
        }
        let back = format!("bring {} back", names::list(&outage.down));
        let hint = match Vec::from_iter(self.hosts.keys())[..] {
            [] => back,
            [host] => format!("{back}; or `baobab restore {env} {host}` shows how to restore it on another node"),
            _ => format!("{back}; or `baobab restore {env} HOST` shows how to restore a host on another node"),
        };
        let fate = match self.has_hosts() {
            true => "nothing is taken for deleted".into(),
            false => format!("Proxmox lists no guest of {env} there, and nothing is taken for deleted"),
        };
        said.at(fate).with(outage.without_quorum()).hint(hint)
    }

    /// For plans that have failed. The provider says the same of each guest, so one line of it is enough.
    pub fn explain(&self, env: &str, error: Error) -> Error {
        let (its, others): (Vec<_>, Vec<_>) = error.problems.into_iter().partition(is_from_dead_node);
        let rest = if self.outage.lacks_quorum { " and ssh" } else { ", ssh, backups and snapshots" };
        let cause = self.problem(env).at(format!("no plan can be made meanwhile; status, deploy{rest} go on"));
        let cause = cause.with(its.first().map(|first| in_short(first, &DEAD_NODE_WORDS)).unwrap_or_default());
        Error { problems: [cause].into_iter().chain(others).collect(), ..error }
    }
}

/// The proxy's own codes, for a request that it could not pass on.
const DEAD_NODE_WORDS: [&str; 5] = ["HTTP 595", "HTTP 596", "HTTP 597", "HTTP 598", "HTTP 599"];

fn mentions(problem: &Problem, text: &str) -> bool {
    Error::from(problem.clone()).mentions(text)
}

pub fn is_from_dead_node(problem: &Problem) -> bool {
    DEAD_NODE_WORDS.iter().any(|words| mentions(problem, words))
}

/// The first of a tool's last lines that holds any of these words, and where the rest is.
fn in_short(problem: &Problem, words: &[&str]) -> Vec<String> {
    let telling = problem.details.iter().find(|line| words.iter().any(|words| line.contains(words)));
    telling.into_iter().chain(problem.details.iter().filter(|line| line.starts_with("log: "))).cloned().collect()
}

/// For plans that have failed, perhaps since the provider reached no node at all.
pub fn with_dead_endpoint_explained(mut error: Error) -> Error {
    for said in error.problems.iter_mut().filter(|said| mentions(said, "/api2/json") && mentions(said, "dial tcp")) {
        *said = problem("the provider can't reach Proxmox, and nothing is taken for deleted")
            .with(in_short(said, &["dial tcp"]))
            .hint(DEAD_ENDPOINT);
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outage(down: &[&str], lacks_quorum: bool, is_quorum_guessed: bool) -> Outage {
        let down = down.iter().map(ToString::to_string).collect();
        Outage { down, up: ["pve1".into()].into(), lacks_quorum, is_quorum_guessed }
    }

    #[test]
    fn the_cause_comes_first_and_once_and_other_errors_stay() {
        let hosts = [("a", "pve2"), ("b", "pve3"), ("c", "pve2")].map(|(host, node)| (host.into(), node.into()));
        let stranded =
            Stranded { outage: outage(&["pve2", "pve3"], true, false), hosts: hosts.into(), unsure: [].into() };
        let wall = problem("plan failed").with(["with vm[a],", "Error: HTTP 595", "Error: HTTP 595", "log: plan.log"]);
        let error = Error { problems: vec![problem("a typo"), wall.clone(), wall], ..problem("").into() };
        let [cause, other] = &stranded.explain("dev", error).problems[..] else { panic!() };
        assert_eq!([&cause.message, &other.message], ["the nodes pve2, pve3 are down", "a typo"]);
        assert_eq!(
            cause.details,
            [
                "out with pve2: a, c",
                "out with pve3: b",
                "nothing is taken for deleted",
                "the cluster has no quorum, and takes no change without one",
                "if what is down is really off, as root on pve1: pvecm expected 1",
                "no plan can be made meanwhile; status, deploy and ssh go on",
                "Error: HTTP 595",
                "log: plan.log",
            ]
        );
    }

    #[test]
    fn only_a_quorum_that_is_known_to_be_lost_refuses_a_plan() {
        let table = [(false, false, None), (true, false, Some(Verdict::Failed)), (true, true, Some(Verdict::Warning))];
        for (lacks_quorum, is_guessed, expected) in table {
            assert_eq!(
                outage(&["pve2"], lacks_quorum, is_guessed).judge_quorum().map(|(verdict, _)| verdict),
                expected
            );
        }
    }

    #[test]
    fn a_state_server_that_is_down_is_not_taken_for_the_endpoint() {
        let error = problem("plan failed").at("Get \"https://git/state\": dial tcp: refused").into();
        assert_eq!(with_dead_endpoint_explained(error).problems[0].message, "plan failed");
    }
}
