//! `graph`: stacks, nodes, hosts, groups and names as a Mermaid flowchart.

use std::collections::{BTreeMap, BTreeSet};

use super::looking;
use crate::config::{Environment, Lab};
use crate::desired::Desired;
use crate::dns::{self, Data};
use crate::error::Result;
use crate::names;
use crate::planner::evaluated::Taking;
use crate::reporter::Reporter;

pub async fn graph(lab: &Lab, env: &str, reporter: &Reporter<'_>) -> Result<()> {
    let (session, plan) = looking::described(lab, env, Taking::Whole, reporter).await?;
    if session.env.generate {
        looking::stale_hosts(&session.env, &plan).into_iter().for_each(|stale| reporter.note(stale));
    }
    reporter.text("graph", draw(&session.env, &plan.desired).into_iter().map(|line| line + "\n").collect::<String>());
    Ok(())
}

/// Mermaid reads markup in labels, so all but plain characters go as entities. Ids are numbers, never names.
fn label(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let escape = |c: char| {
        if c.is_ascii_alphanumeric() || " .-,".contains(c) { c.into() } else { format!("#{};", u32::from(c)) }
    };
    let lines: Vec<String> = lines.into_iter().map(|line| line.as_ref().chars().map(escape).collect()).collect();
    format!("\"{}\"", lines.join("<br/>"))
}

fn draw(env: &Environment, desired: &Desired) -> Vec<String> {
    let ids: BTreeMap<&str, String> =
        desired.survey.hosts.keys().zip(0..).map(|(name, index)| (name.as_str(), format!("h{index}"))).collect();
    let members: BTreeMap<&str, _> = desired.members.iter().map(|member| (member.name.as_str(), member)).collect();
    let host = |name: &str, indent: &str| {
        let addresses = members.get(name).into_iter().flat_map(|member| &member.addresses).map(ToString::to_string);
        format!("{indent}{}[{}]", ids[name], label([name.to_string()].into_iter().chain(addresses)))
    };
    let mut lines = vec!["flowchart LR".to_string()];

    for (index, stack) in env.stacks.iter().enumerate() {
        let mut nodes: BTreeMap<Option<String>, Vec<&str>> = BTreeMap::new();
        for (name, host) in
            desired.hosts.fleet.iter().filter(|(name, host)| host.stack == stack.name && ids.contains_key(&***name))
        {
            nodes.entry(host.node()).or_default().push(name);
        }
        let title = label([format!("stack {}{}", stack.name, if stack.keep { ", kept" } else { "" })]);
        if nodes.is_empty() {
            lines.push(format!("  s{index}[[{title}]]"));
            continue;
        }
        lines.push(format!("  subgraph s{index}[{title}]"));
        for (number, (node, hosts)) in nodes.into_iter().enumerate() {
            lines.extend(
                node.iter().map(|node| format!("    subgraph s{index}n{number}[{}]", label([format!("node {node}")]))),
            );
            lines.extend(hosts.into_iter().map(|name| host(name, if node.is_some() { "      " } else { "    " })));
            lines.extend(node.map(|_| "    end".into()));
        }
        lines.push("  end".into());
    }
    let hand_kept: Vec<&str> = ids.keys().copied().filter(|name| !desired.hosts.fleet.contains_key(*name)).collect();
    if !hand_kept.is_empty() {
        lines.push("  subgraph kept[\"kept by hand\"]".into());
        lines.extend(hand_kept.into_iter().map(|name| host(name, "    ")));
        lines.push("  end".into());
    }
    for (index, stack) in env.stacks.iter().enumerate() {
        let needed = env.stacks.iter().enumerate().filter(|(_, other)| stack.needs().contains(other.name.as_str()));
        lines.extend(needed.map(|(other, _)| format!("  s{other} ==> s{index}")));
    }

    let mut groups: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (name, host) in &desired.survey.hosts {
        for group in host.groups.iter().filter(|group| !names::is_implied_group(group)) {
            groups.entry(group).or_default().push(name);
        }
    }
    for (index, (group, hosts)) in groups.into_iter().enumerate() {
        lines.push(format!("  g{index}([{}])", label([format!("group {group}")])));
        lines.extend(hosts.into_iter().map(|name| format!("  {} -.- g{index}", ids[name])));
    }
    lines.extend(aliases(desired, &ids));
    lines
}

/// Each name of the forward zone that leads to a host, but for the hosts' own.
fn aliases(desired: &Desired, ids: &BTreeMap<&str, String>) -> Vec<String> {
    let Some(zone) = desired.zones.zones.first() else { return Vec::new() };
    let hosts = desired.members.iter().filter_map(|member| Some((member, ids.get(member.name.as_str())?)));
    let mut by_name: BTreeMap<String, String> =
        hosts.clone().map(|(member, id)| (dns::qualify(&member.name, &zone.name), id.clone())).collect();
    let by_address: BTreeMap<_, _> =
        hosts.flat_map(|(member, id)| member.addresses.iter().map(move |ip| (ip, id))).collect();
    let leads = |data: &Data| matches!(data, Data::Address(_) | Data::Cname(_));
    let records: Vec<_> =
        zone.records.iter().filter(|record| leads(&record.data) && !by_name.contains_key(&record.name)).collect();
    let mut lines = Vec::new();
    for (index, name) in records.iter().map(|record| &record.name).collect::<BTreeSet<_>>().into_iter().enumerate() {
        lines.push(format!("  n{index}>{}]", label([name])));
        by_name.insert(name.clone(), format!("n{index}"));
    }
    for record in records {
        let target = match &record.data {
            Data::Address(ip) => by_address.get(ip).copied(),
            other => other.target().and_then(|target| by_name.get(target)),
        };
        lines.extend(target.map(|target| format!("  {} --> {target}", by_name[&record.name])));
    }
    lines
}
