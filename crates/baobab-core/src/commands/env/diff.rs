//! `env diff`: how two environments differ as they are written, and what of that could not be seen.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::facts::{self, Facts};
use crate::commands::looking;
use crate::config::{Environment, Lab};
use crate::error::{Result, fail_on, problem};
use crate::event::{Problem, Verdict};
use crate::fleet::{has_unknown, is_unknown};
use crate::names;
use crate::planner::evaluated::Taking;
use crate::planner::offline::OfflinePlan;
use crate::reporter::Reporter;

const SECTIONS: [&str; 5] = ["host", "size", "hardware", "variable", "record"];

#[derive(Debug, Default, PartialEq)]
struct Comparison {
    /// Section, name and both values.
    rows: Vec<(&'static str, String, [Value; 2])>,
    /// For each side, the facts that it leaves unknown.
    unknown: [BTreeSet<String>; 2],
}

impl Comparison {
    fn of(sides: [&Facts; 2]) -> Self {
        // A host that only one side has is one difference, not one for each of its facts.
        let is_lone = |name: &str| {
            let count = |host: &str| sides.iter().filter(|side| side.contains_key(&("host", host.into()))).count();
            name.split_once(": ").is_some_and(|(host, _)| count(host) == 1)
        };
        let keys: BTreeSet<_> = sides.iter().flat_map(|side| side.keys()).filter(|key| !is_lone(&key.1)).collect();
        let mut comparison = Self::default();
        for key in keys {
            let values = sides.map(|side| side.get(key).unwrap_or(&Value::Null));
            // A side whose machine was not seen has said so.
            if key.0 != "hardware" || !values.iter().any(|value| value.is_null()) {
                comparison.add(key.0, key.1.clone(), values);
            }
        }
        comparison.rows.sort_by_key(|(section, ..)| SECTIONS.iter().position(|other| other == section));
        comparison
    }

    fn add(&mut self, section: &'static str, name: String, values: [&Value; 2]) {
        let is_partly_known = values.iter().any(|value| has_unknown(value));
        if let [Value::Object(one), Value::Object(other)] = values
            && (section == "hardware" || is_partly_known)
        {
            let dot = if name.ends_with(' ') { "" } else { "." };
            for key in one.keys().chain(other.keys()).collect::<BTreeSet<_>>() {
                self.add(section, format!("{name}{dot}{key}"), values.map(|value| &value[key]));
            }
        } else if is_partly_known {
            for (unknown, _) in self.unknown.iter_mut().zip(values).filter(|(_, value)| has_unknown(value)) {
                unknown.insert(name.clone());
            }
            if !values.iter().any(|value| is_unknown(value)) && values.iter().any(|value| value.is_null()) {
                self.rows.push((section, name, values.map(|value| (!value.is_null()).then_some("set").into())));
            }
        } else if values[0] != values[1] && !(section == "hardware" && is_one_more_disk(&name, values)) {
            self.rows.push((section, name, values.map(Value::clone)));
        }
    }
}

/// Its size has a row already.
fn is_one_more_disk(name: &str, values: [&Value; 2]) -> bool {
    name.contains(": disk_options.") && values.iter().any(|value| value.get("size").is_some_and(Value::is_null))
}

/// What keeps an environment from being seen as it is written.
fn gaps(env: &Environment, plan: &OfflinePlan, facts: &Facts) -> Vec<Problem> {
    let mut gaps = looking::stale_hosts(env, plan);
    gaps.extend(plan.desired.survey.problems(env).into_iter().map(|(unread, _)| unread));
    let shut = facts.iter().filter(|(_, value)| facts::is_shut(value)).map(|((_, name), _)| name);
    let shut = problem("these variables are encrypted or unreadable, and were not compared").with(shut);
    gaps.extend(Some(shut).filter(|shut| !shut.details.is_empty()));
    let is_awaited = env.inventory_output.is_some() && plan.desired.printed.text.is_none();
    if is_awaited || (!env.generate && plan.sights.iter().any(|sight| sight.writes_files)) {
        let file = env.lab.show(&env.inventory);
        gaps.push(problem(format!("the hosts are those in {file} as it stands, and the next apply may change it")));
    }
    for (stack, sight) in env.stacks.iter().zip(&plan.sights) {
        gaps.extend(sight.doubts.iter().map(problem));
        if !sight.has_providers || (sight.stale.is_some() && sight.machines.is_empty()) {
            continue;
        }
        let (unseen, place) = (facts::without_machines(&plan.desired, sight), env.lab.show(&stack.dir));
        if !unseen.is_empty() {
            let only =
                problem(format!("the sizes of {} are seen only as far as the output has them", names::list(unseen)));
            gaps.push(only.at(format!("no Proxmox machine in {place} or its local modules goes by such a name")));
        } else if !env.generate && sight.machines.is_empty() {
            gaps.push(problem(format!(
                "no sizes are seen in {place}: it and its local modules have no Proxmox machine"
            )));
        }
    }
    gaps
}

/// One line for each fact, with its hosts.
fn not_compared(unknown: &BTreeSet<String>) -> Option<Problem> {
    let mut hosts: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (host, fact) in unknown.iter().filter_map(|name| name.split_once(": ")) {
        hosts.entry(fact).or_default().push(host);
    }
    let lines = hosts.iter().map(|(fact, hosts)| format!("{fact} of {}", names::list(hosts)));
    (!hosts.is_empty()).then(|| problem("these were not compared, since its files alone don't tell them").with(lines))
}

pub async fn diff(lab: &Lab, names: [&String; 2], reporter: &Reporter<'_>) -> Result<()> {
    if names[0] == names[1] {
        return Err(problem(format!("{} is named twice", names[0])).hint("name two environments").into());
    }
    let mut sides = Vec::new();
    for name in names {
        let (session, plan) = looking::described(lab, name, Taking::Partial, reporter).await?;
        fail_on(plan.sights.iter().filter_map(|sight| sight.mistake.clone()).collect())?;
        let facts = facts::of(&session.env, &plan.desired, &plan.sights);
        let gaps = gaps(&session.env, &plan, &facts);
        sides.push((facts, gaps));
    }
    let Comparison { rows, unknown } = Comparison::of([&sides[0].0, &sides[1].0]);
    for ((name, (_, gaps)), unknown) in names.into_iter().zip(sides).zip(&unknown) {
        gaps.into_iter().chain(not_compared(unknown)).for_each(|gap| reporter.finding(name, Verdict::Skipped, gap));
    }
    let columns =
        names.map(|name| if ["kind", "name"].contains(&name.as_str()) { format!("in {name}") } else { name.clone() });
    let row = |(kind, name, [one, other]): (_, String, [Value; 2])| json!({ "kind": kind, "name": name, &columns[0]: one, &columns[1]: other });
    reporter.table("differences", &["kind", "name", &columns[0], &columns[1]], rows.into_iter().map(row).collect());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::unknown;

    #[test]
    fn what_is_unknown_is_neither_a_difference_nor_the_same() {
        let side = |node: Value, disks: Value, hardware: Value| {
            let facts = [("host", "a", json!("x")), ("size", "a: node", node), ("size", "a: data_disks", disks)];
            let facts = facts.into_iter().chain([("hardware", "a: ", hardware)]);
            facts.map(|(section, name, value)| ((section, name.into()), value)).collect::<Facts>()
        };
        let one = side(
            unknown(),
            json!({ "scsi1": { "size": 1, "mount": unknown() } }),
            json!({ "cpu": { "type": "host" } }),
        );
        let other =
            side(unknown(), json!({ "scsi1": { "size": 2 } }), json!({ "cpu": { "type": "kvm64" }, "bios": "ovmf" }));
        let Comparison { rows, unknown } = Comparison::of([&one, &other]);
        let expected = [
            ("size", "a: data_disks.scsi1.size", [json!(1), json!(2)]),
            ("hardware", "a: bios", [Value::Null, json!("ovmf")]),
            ("hardware", "a: cpu.type", [json!("host"), json!("kvm64")]),
        ];
        assert_eq!(rows, expected.map(|(section, name, values)| (section, name.to_string(), values)));
        assert_eq!(unknown.map(Vec::from_iter), [vec!["a: data_disks.scsi1.mount", "a: node"], vec!["a: node"]]);
    }
}
