//! The fleet as `hosts.yml`, and back: `deploy` and `ssh` work from that file alone.

pub mod emit;
pub mod generated;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use crate::config::Environment;
use crate::error::{Result, problem};
use crate::event::{Action, Change};
use crate::fleet::{self, Fleet, HOST_KEYS, Host};
use crate::names::{self, HostName, MANAGED_GROUP};
use crate::yaml;
use emit::Node;
use generated::Existing;

/// The variable that says whose inventory it is.
pub const ENV_KEY: &str = "baobab_env";
const RECORDS_KEY: &str = "baobab_dns_records";
const LIMITS: yaml::Limits = yaml::Limits { depth: 48, expanded: 256 << 20, tags: true };

/// The variables that are not a host's own.
#[derive(Debug, Clone, Default)]
pub struct Shared {
    pub all: Map<String, Value>,
    pub managed: Map<String, Value>,
}

/// The file's text, less its header.
pub fn render(fleet: &Fleet, shared: &Shared) -> String {
    render_with_records(fleet, shared, None)
}

/// `records` are those of all zones.
pub fn render_with_records<'a>(fleet: &'a Fleet, shared: &Shared, records: Option<Node<'a>>) -> String {
    let mut children = json!({ MANAGED_GROUP: { "hosts": {} } });
    if !shared.managed.is_empty() {
        children[MANAGED_GROUP]["vars"] = shared.managed.clone().into();
    }
    for (name, host) in fleet {
        for group in host.groups.iter().map(String::as_str).chain(host.managed.then_some(MANAGED_GROUP)) {
            children[group]["hosts"][&**name] = json!({});
        }
    }
    let hosts = fleet.iter().map(|(name, host)| (name, Node::Whole(host_vars(host).into())));
    let mut vars: BTreeMap<String, Node<'a>> =
        shared.all.iter().map(|(name, value)| (name.clone(), Node::Whole(value.clone()))).collect();
    if let Some(records) = records {
        vars.insert(RECORDS_KEY.into(), records);
    }
    let all = [("children", Node::Whole(children)), ("hosts", Node::map(hosts)), ("vars", Node::map(vars))];
    emit::document(Node::map([("all", Node::map(all))]))
}

pub fn host_vars(host: &Host) -> Map<String, Value> {
    let facts = [
        ("ansible_host", json!(host.ip)),
        ("baobab_ip", json!(host.ip)),
        ("baobab_ipv6", json!(host.ipv6)),
        ("baobab_aliases", json!((!host.aliases.is_empty()).then_some(&host.aliases))),
        ("baobab_stack", json!(host.stack)),
        ("baobab_vm", json!((!host.vm.is_empty()).then_some(&host.vm))),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.into(), value));
    facts.chain(host.vars.clone()).collect()
}

/// A generated `hosts.yml` as it stands on disk.
#[derive(Debug, Clone, Default)]
pub struct Written {
    pub file: Existing,
    pub fleet: Fleet,
    /// The shared ones. The DNS records may be missing.
    pub vars: Map<String, Value>,
}

impl Written {
    pub fn read(env: &Environment) -> Result<Self> {
        let file = if env.generate { Existing::read(&env.hosts_file())? } else { Existing::Absent };
        let Some(body) = file.body() else { return Ok(Self { file, ..Self::default() }) };
        let parsed = if file.needs_backup() { parse(body) } else { parse(&without_records(body)) };
        let (fleet, vars) = parsed.map_err(|cause| {
            problem(format!("{} can't be read: {cause}", env.lab.show(&env.hosts_file())))
                .hint(format!("restore it from git, or remove it and run `baobab inventory {}`", env.name))
        })?;
        Ok(Self { file, fleet, vars })
    }

    /// The environment that its hosts were written for, if that is another: the folder was copied or renamed.
    pub fn written_for_other(&self, env: &Environment) -> Option<&str> {
        self.vars.get(ENV_KEY)?.as_str().filter(|name| *name != &*env.name && !self.fleet.is_empty())
    }
}

/// They are most of a file, and only Ansible reads them. The file must be as [`render_with_records`] wrote it.
fn without_records(body: &str) -> String {
    let Some((before, rest)) = body.rsplit_once(&format!("\n    {RECORDS_KEY}:\n      - ")) else { return body.into() };
    let after = rest.split_inclusive('\n').skip(1).skip_while(|line| line.starts_with("      - "));
    [before, "\n"].into_iter().chain(after).collect()
}

fn parse(body: &str) -> std::result::Result<(Fleet, Map<String, Value>), String> {
    let mut document = yaml::parse(body, LIMITS).map_err(|fault| fault.message)?;
    let mut take = |pointer: &str| match document.pointer_mut(pointer).map(Value::take) {
        Some(Value::Object(map)) => map,
        _ => Map::new(),
    };
    let mut fleet = Fleet::new();
    for (name, vars) in take("/all/hosts") {
        let Value::Object(mut vars) = vars else { return Err(format!("{name} has no variables")) };
        let [ip, ipv6, aliases, stack, vm] = HOST_KEYS.map(|key| vars.remove(key).unwrap_or_default());
        if vars.get("ansible_host") == Some(&ip) {
            vars.remove("ansible_host");
        }
        let host = Host {
            stack: stack.as_str().unwrap_or_default().into(),
            ip: Some(ip.as_str().and_then(fleet::address).ok_or(format!("{name} has no baobab_ip"))?),
            ipv6: ipv6.as_str().and_then(fleet::address),
            aliases: Vec::from_iter(serde_json::from_value::<BTreeSet<_>>(aliases).unwrap_or_default()),
            vm: serde_json::from_value(vm).unwrap_or_default(),
            vars,
            ..Host::default()
        };
        fleet.insert(HostName::parse(&name).map_err(|wrong| wrong.message)?, host);
    }
    for (group, content) in take("/all/children") {
        for member in content["hosts"].as_object().into_iter().flat_map(Map::keys) {
            match fleet.get_mut(member.as_str()) {
                Some(host) if group == MANAGED_GROUP => host.managed = true,
                Some(host) => drop(host.groups.insert(group.clone())),
                None => {}
            }
        }
    }
    Ok((fleet, take("/all/vars")))
}

/// The keys whose values differ between two maps.
pub fn differing<'a>(old: &'a Map<String, Value>, new: &'a Map<String, Value>) -> BTreeSet<&'a str> {
    old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).map(String::as_str).collect()
}

/// How the hosts differ. `unsure` hosts have values that are known only after apply.
pub fn changes(old: &Fleet, new: &Fleet, unsure: &BTreeSet<String>) -> Vec<Change> {
    let mut changes = Vec::new();
    for (name, host) in new {
        let mut change = match old.get(name) {
            None => Change::new(Action::Create, &**name, names::list(&host.groups)),
            Some(_) if unsure.contains(&**name) => Change::new(Action::Unknown, &**name, ""),
            Some(before)
                if host_vars(before) == host_vars(host)
                    && (&before.groups, before.managed) == (&host.groups, host.managed) =>
            {
                continue;
            }
            Some(before) => Change::new(Action::Update, &**name, describe(before, host)),
        };
        if unsure.contains(&**name) {
            change.effects.push("partly known after apply".into());
        }
        changes.push(change);
    }
    let gone = old.keys().filter(|name| !new.contains_key(*name));
    changes.extend(gone.map(|name| Change::new(Action::Delete, &**name, "")));
    changes
}

fn describe(before: &Host, after: &Host) -> String {
    let mut parts = Vec::new();
    if let (Some(old), Some(new), true) = (before.ip, after.ip, before.ip != after.ip) {
        parts.push(format!("{old} → {new}"));
    }
    parts.extend(after.groups.difference(&before.groups).map(|group| format!("joins {group}")));
    parts.extend(before.groups.difference(&after.groups).map(|group| format!("leaves {group}")));
    let others = [
        ("ipv6", before.ipv6 != after.ipv6),
        ("aliases", before.aliases != after.aliases),
        ("managed", before.managed != after.managed),
        ("stack", before.stack != after.stack),
    ];
    let others = others.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name);
    parts.extend(
        others.chain(differing(&before.vars, &after.vars)).chain(differing(&before.vm, &after.vm)).map(String::from),
    );
    names::list(parts)
}
