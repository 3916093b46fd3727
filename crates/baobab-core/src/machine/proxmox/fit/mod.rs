//! Whether the cluster can take a plan, judged before anything is stopped or deleted.
//!
//! Terraform destroys a machine before it makes the next, and the provider powers off before it asks Proxmox to
//! move a disk. So what would fail afterwards is found here: `Failed` refuses the plan, `Warning` is a note on
//! it, and `Skipped` says what could not be checked. A check that can't be made fails where data is at stake.

mod hardware;
mod making;
mod place;
mod standing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::cluster::Cluster;
use super::privileges;
use super::root::Reserved;
use crate::error::problem;
use crate::event::{Problem, Verdict};
use crate::machine::needs::{Login, Need, Needs};
use crate::names;

pub type Findings = Vec<(Verdict, Problem)>;

/// One machine's.
struct Case<'a> {
    need: &'a Need,
    needs: &'a Needs,
    cluster: &'a Cluster,
    found: Findings,
}

impl Case<'_> {
    fn say(&mut self, verdict: Verdict, problem: Problem) {
        self.found.push((verdict, problem));
    }

    /// For something that was not listed. Proxmox leaves out what a token has no privilege on.
    fn lacks(&mut self, problem: Problem, path: &str, privilege: &str) {
        if self.cluster.holds(path, privilege) || privileges::is_appliers(self.need, self.cluster) {
            return self.say(Verdict::Failed, problem);
        }
        let hint = format!("the token may just not see it: grant it {privilege} on {path}");
        self.say(doubt(self.need), problem.hint(hint));
    }
}

fn doubt(need: &Need) -> Verdict {
    if need.is_risky() { Verdict::Failed } else { Verdict::Skipped }
}

pub fn judge(needs: &Needs, cluster: &Cluster) -> Findings {
    let mut found = each(needs, |need| {
        let mut case = Case { need, needs, cluster, found: Vec::new() };
        place::check(&mut case);
        making::check(&mut case);
        hardware::check(&mut case);
        standing::check(&mut case);
        case.found
    });
    found.extend(making::shared_ids(needs));
    found.extend(hardware::shared_macs(needs));
    found.extend(place::room(needs, cluster));
    found
}

/// For a plan that is about to be applied.
pub fn judge_changes(needs: &Needs, cluster: &Cluster) -> Findings {
    let mut found = judge(needs, cluster);
    found.extend(lacking_privileges(needs, cluster, |need, _| privileges::is_appliers(need, cluster)));
    found
}

/// What the token lacks for the machines, on the paths that `counts` lets through.
pub fn lacking_privileges(needs: &Needs, cluster: &Cluster, counts: impl Fn(&Need, &str) -> bool) -> Findings {
    each(needs, |need| {
        let missing = privileges::missing(need, cluster).into_iter().filter(|(path, _)| counts(need, path));
        missing.map(|(path, missing)| (Verdict::Failed, privileges::lacking(&path, missing))).collect()
    })
}

/// What no token may set. The cluster need not be asked for that.
pub fn reserved_for_root(needs: &Needs) -> Findings {
    each(needs, |need| {
        let judge = |reserved: &Reserved| {
            let refusal = problem(format!("{}: only the root@pam login may {}", need.name(), reserved.what));
            match need.login {
                Login::Token => {
                    (Verdict::Failed, refusal.at("the provider logs in with a token").hint(reserved.instead))
                }
                _ => (Verdict::Skipped, refusal.hint("baobab can't tell whether the provider logs in as that")),
            }
        };
        need.reserved.iter().map(judge).collect()
    })
}

/// For a cluster that could not be asked, for these reasons.
pub fn unasked(needs: &Needs, why: &[Problem]) -> Findings {
    let reasons = || why.iter().flat_map(|why| [&why.message].into_iter().chain(&why.details));
    let explained = |message: &str| Problem {
        hint: why.iter().find_map(|why| why.hint.clone()),
        ..problem(message).with(reasons())
    };
    if needs.machines.is_empty() {
        return vec![(Verdict::Skipped, explained("the backup job was not checked: Proxmox can't be asked"))];
    }
    each(needs, |need| {
        let (verdict, message) = match doubt(need) {
            Verdict::Failed => (Verdict::Failed, "Proxmox can't be asked whether the change is safe"),
            verdict => (verdict, "ids, templates, nodes, storage and bridges were not checked: Proxmox can't be asked"),
        };
        vec![(verdict, explained(message))]
    })
}

/// What several machines have in common is said once, with their names.
fn each(needs: &Needs, judge: impl Fn(&Need) -> Findings) -> Findings {
    let (mut found, mut places) = (Vec::<(Verdict, Problem, Vec<&str>)>::new(), BTreeMap::new());
    for need in &needs.machines {
        for (verdict, problem) in judge(need) {
            let place = *places.entry((problem.message.clone(), verdict == Verdict::Failed)).or_insert(found.len());
            if place == found.len() {
                found.push((verdict, problem, Vec::new()));
            }
            if found[place].2.last() != Some(&need.name()) {
                found[place].2.push(need.name());
            }
        }
    }
    let named = |(verdict, problem, names): (Verdict, Problem, Vec<&str>)| {
        let is_plain = verdict == Verdict::Ok || (names.len() == 1 && problem.message.contains(names[0]));
        (verdict, if is_plain { problem } else { problem.at(format!("for {}", names::list(names))) })
    };
    found.into_iter().map(named).collect()
}
