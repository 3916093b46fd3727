//! Reads a `vms` output, or one of another shape, into hosts.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::{Map, Value};

use super::{HOST_KEYS, Host, Output, Outputs, Reading, addresses, has_unknown, is_unknown};
use crate::config::HostsShape;
use crate::error::problem;
use crate::event::Problem;
use crate::names::{self, HostName};

/// Deeper values would not come back through every YAML reader.
const MAX_DEPTH: usize = 32;
const NULL: &Value = &Value::Null;

/// The hosts in those of the shape's outputs that are there, if any is. `place` says where the stack is.
pub fn read_outputs(outputs: &Outputs, shape: &HostsShape, stack: &str, place: &str) -> Option<Reading> {
    read_as(outputs, shape, place, &|host| Host { stack: stack.into(), ..host })
}

/// The same with only what tells hosts and their machines apart, which takes far less memory.
pub fn outline(outputs: &Outputs, shape: &HostsShape, stack: &str) -> Option<Reading> {
    read_as(outputs, shape, "", &|host| Host { stack: stack.into(), ip: host.ip, vm: host.vm, ..Host::default() })
}

/// What is kept of a host.
type Keep<'a> = &'a dyn Fn(Host) -> Host;

fn read_as(outputs: &Outputs, shape: &HostsShape, place: &str, keep: Keep<'_>) -> Option<Reading> {
    let mut present = shape.outputs.iter().filter_map(|name| Some((name, outputs.get(name)?))).peekable();
    present.peek()?;
    Some(present.fold(Reading::default(), |reading, (name, output)| add(reading, name, output, shape, place, keep)))
}

#[cfg(test)]
pub fn read_output(output: &Output, shape: &HostsShape, stack: &str, place: &str) -> Reading {
    read_outputs(&[(shape.outputs[0].clone(), output.clone())].into(), shape, stack, place).unwrap()
}

fn add(mut reading: Reading, name: &str, output: &Output, shape: &HostsShape, place: &str, keep: Keep<'_>) -> Reading {
    let entries = match output.entries() {
        Some(entries) => entries,
        None if is_unknown(&output.value()) => return Reading { partial: true, ..reading },
        None => {
            let wrong = problem(format!("the output {name} is not a map of hosts")).at(place);
            reading.problems.push(wrong.hint(r#"give it the form { app1 = { ip = "10.20.0.21" } }"#));
            return reading;
        }
    };
    if output.sensitive {
        let note = format!("the output {name} is sensitive, so only names, addresses, groups and aliases are used");
        reading.notes.push(problem(note).at(place));
    }
    for (key, entry) in entries.filter(|(_, entry)| !entry.is_null()) {
        let (key, entry) = (key.as_deref(), &entry);
        let mut reader = Entry { shape, entry, label: key.unwrap_or("an entry").into(), reading: &mut reading, place };
        match reader.host(key, output.sensitive) {
            Ok(Some((name, host))) => reading.hosts.push((name, keep(host))),
            Ok(None) => {}
            Err(wrong) => reading.problems.push(wrong.at(place)),
        }
    }
    reading
}

struct Entry<'a> {
    shape: &'a HostsShape,
    entry: &'a Value,
    label: String,
    place: &'a str,
    reading: &'a mut Reading,
}

impl<'a> Entry<'a> {
    /// The value at a dotted path, which is unknown if anything on the way is.
    fn field(&self, path: &str) -> Option<&'a Value> {
        path.split('.').try_fold(self.entry, |value, key| match value {
            Value::Array(items) => Some(items.get(key.parse::<usize>().ok()?).unwrap_or(NULL)),
            Value::Object(map) => map.get(key),
            other => (other.is_null() || is_unknown(other)).then_some(other),
        })
    }

    fn wrong(&self, what: &str, hint: &str) -> Problem {
        problem(format!("{}: {what}", self.label)).hint(hint)
    }

    /// Reports a fault and reads on, so that one run shows them all.
    fn or_default<T: Default>(&mut self, result: Result<T, Problem>) -> T {
        result.map_err(|wrong| self.reading.problems.push(wrong.at(self.place))).unwrap_or_default()
    }

    fn host(&mut self, key: Option<&str>, sensitive: bool) -> Result<Option<(HostName, Host)>, Problem> {
        let name_key = self.shape.name.as_deref().or(key.is_none().then_some("name"));
        let name = match name_key.and_then(|name_key| self.field(name_key)).unwrap_or(NULL) {
            unknown if is_unknown(unknown) => {
                self.reading.partial = true;
                return Ok(None);
            }
            Value::String(name) => name,
            _ => key.ok_or_else(|| self.wrong("it has no name", "set hosts.name to the key that holds it"))?,
        };
        let name = HostName::parse(name)?;
        self.label = name.to_string();
        self.reading.keys.insert(key.unwrap_or(&name).into(), name.to_string());
        if has_unknown(self.entry) {
            self.reading.unsure.insert(name.to_string());
        }

        let written = if self.entry.is_object() { self.field(&self.shape.ip) } else { Some(self.entry) };
        let written = written.ok_or_else(|| {
            let keys = names::list(self.entry.as_object().into_iter().flat_map(Map::keys));
            self.wrong(
                &format!("it has no {}", self.shape.ip),
                &format!("add it, or set the stack's hosts.ip to one of: {keys}"),
            )
        })?;
        let ip = self.pick_address(written, |_| true)?;
        if ip.is_none() && !has_unknown(written) {
            let left_out = self.wrong(
                "it has no address, and is left out",
                "start it, or give it a static address; in baobab's module, that is host",
            );
            self.reading.notes.push(left_out.at(self.place));
            return Ok(None);
        }
        let ipv6 = match self.pick_address(self.field("ipv6").unwrap_or(NULL), IpAddr::is_ipv6) {
            Ok(Some(IpAddr::V4(_))) => Err(self.wrong("its ipv6 is an IPv4 address", "write it as fd00:20::21")),
            other => other,
        };
        let managed = match self.field("managed").unwrap_or(NULL) {
            Value::Bool(managed) => Ok(*managed),
            Value::String(text) if text == "true" || text == "false" => Ok(text == "true"),
            other if other.is_null() || is_unknown(other) => Ok(true),
            _ => Err(self.wrong("managed is not a boolean", "write true or false")),
        };
        let aliases = self.words("aliases");
        let aliases: BTreeSet<String> = self.or_default(aliases).iter().map(|alias| alias.to_lowercase()).collect();
        let mut host = Host {
            ip,
            ipv6: self.or_default(ipv6).filter(|ipv6| Some(*ipv6) != ip),
            groups: self.groups(),
            aliases: Vec::from_iter(aliases),
            managed: self.or_default(managed),
            ..Host::default()
        };
        if !sensitive {
            let vars = self.vars();
            (host.vars, host.vm) = (self.or_default(vars), self.other_keys());
        }
        if depth(self.entry) > MAX_DEPTH {
            return Err(self.wrong("it is nested deeper than the limit of 32 levels", "flatten its vars"));
        }
        Ok(Some((name, host)))
    }

    /// One address, or the best of a list that is `wanted`.
    fn pick_address(&self, written: &Value, wanted: fn(&IpAddr) -> bool) -> Result<Option<IpAddr>, Problem> {
        let bad = |written: &Value| {
            self.wrong(&format!("{written} is not an address"), "write it as 10.20.0.21, with or without /24")
        };
        let is_blank = |value: &Value| value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
        let read = |value: &Value| value.as_str().and_then(addresses::reported).ok_or_else(|| bad(value));
        match written {
            _ if is_blank(written) || has_unknown(written) => Ok(None),
            Value::Array(_) => {
                let mut all = Vec::new();
                flatten(written, &mut all);
                let all: Vec<_> = all.into_iter().filter(|one| !is_blank(one)).map(read).collect::<Result<_, _>>()?;
                Ok(addresses::best(all.into_iter().filter(wanted)))
            }
            Value::String(text) if addresses::needs_zone(text) => Err(self.wrong(
                &format!("{written} is link-local, and its zone means something only on that guest"),
                "give another address, or the agent's whole list",
            )),
            _ => read(written).and_then(|ip| if addresses::is_unicast(&ip) { Ok(Some(ip)) } else { Err(bad(written)) }),
        }
    }

    /// A list, or one text joined by commas or, as Proxmox joins tags, by semicolons.
    fn words(&self, key: &str) -> Result<BTreeSet<String>, Problem> {
        let mut all = Vec::new();
        flatten(self.field(key).unwrap_or(NULL), &mut all);
        let mut words = BTreeSet::new();
        for value in all.into_iter().filter(|value| !value.is_null() && !is_unknown(value)) {
            let text =
                value.as_str().ok_or_else(|| self.wrong(&format!("{key} holds {value}"), "make it a list of names"))?;
            words.extend(text.split([',', ';']).map(str::trim).filter(|word| !word.is_empty()).map(String::from));
        }
        Ok(words)
    }

    fn groups(&mut self) -> BTreeSet<String> {
        let mut groups = BTreeSet::new();
        for key in ["group", &self.shape.groups] {
            let words = self.words(key);
            for written in self.or_default(words) {
                let name = names::group_name(&written);
                if name != written {
                    let note = problem(format!("the group {written} is {name} in the inventory"));
                    self.reading.notes.push(note.hint("use that name in plays and group_vars"));
                }
                groups.insert(name);
            }
        }
        groups.retain(|group| !names::is_implied_group(group));
        groups
    }

    fn vars(&self) -> Result<Map<String, Value>, Problem> {
        let vars = match self.field("vars").unwrap_or(NULL) {
            Value::Object(vars) => vars,
            other if other.is_null() || is_unknown(other) => return Ok(Map::new()),
            _ => return Err(self.wrong("vars is not a map", "write vars = { name = value }")),
        };
        let is_baobabs = |name: &str| HOST_KEYS.contains(&name);
        if let Some(name) = vars.keys().find(|name| !names::is_identifier(name) || is_baobabs(name)) {
            let hint = "use letters, digits and _, and none of the names that baobab sets";
            return Err(self.wrong(&format!("{name:?} can't be a variable's name"), hint));
        }
        // To Ansible a null connection variable is a value, not the lack of one.
        let is_set =
            |name: &str, value: &Value| !(has_unknown(value) || (value.is_null() && name.starts_with("ansible_")));
        Ok(vars
            .iter()
            .filter(|(name, value)| is_set(name, value))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect())
    }

    fn other_keys(&self) -> Map<String, Value> {
        let known = ["ipv6", "group", "aliases", "managed", "vars", &self.shape.ip, &self.shape.groups];
        let others = self.entry.as_object().into_iter().flatten();
        let others = others.filter(|(key, value)| !known.contains(&key.as_str()) && !has_unknown(value));
        others.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

fn flatten<'a>(value: &'a Value, into: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| flatten(item, into)),
        other => into.push(other),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::address;
    use serde_json::json;

    fn read(value: Value, sensitive: bool) -> Reading {
        read_output(&Output::new(&value, sensitive), &HostsShape::default(), "main", "here")
    }

    #[test]
    fn the_agents_own_addresses_are_passed_over() {
        let agent = json!([["127.0.0.1"], ["172.17.0.1"], ["fe80::1", "fd00::5", "10.0.0.5/24"]]);
        assert_eq!(read(json!({"a": {"ip": agent}}), false).hosts[0].1.ip, address("10.0.0.5"));
    }

    #[test]
    fn a_windows_agents_list_serves_for_both_families() {
        let inner = ["fe80::1c2:3ff:fe04:506%7", "169.254.3.4", "0.0.0.0", "::", "ff02::1", "", "2001:0:2851:782c::1"];
        let agent =
            json!([inner, ["fd00::5%7/64", "10.0.0.5"], ["::1", "127.0.0.1", "fe80::1%Loopback Pseudo-Interface 1"]]);
        let reading = read(json!({"a": {"ip": agent, "ipv6": agent}, "b": {"ip": "10.0.0.6", "ipv6": inner}}), false);
        let found: Vec<_> = reading.hosts.iter().map(|(_, host)| (host.ip, host.ipv6)).collect();
        assert_eq!(found, [(address("10.0.0.5"), address("fd00::5")), (address("10.0.0.6"), None)]);
        assert_eq!(reading.problems, []);
    }

    #[test]
    fn a_lone_address_that_needs_its_zone_is_refused_as_such() {
        let problems = read(json!({"a": {"ip": "fe80::1%7"}, "b": {"ip": "10.0.0.1%7"}}), false).problems;
        assert!(problems[0].message.contains("is link-local") && problems[1].message.contains("is not an address"));
    }

    #[test]
    fn a_sensitive_output_gives_no_variables() {
        let reading = read(json!({"a": {"ip": "10.0.0.1", "group": "x", "vars": {"p": "s"}, "token": "s"}}), true);
        let host = &reading.hosts[0].1;
        assert!(host.vars.is_empty() && host.vm.is_empty() && host.groups.contains("x"));
        assert_eq!(reading.notes.len(), 1);
    }

    #[test]
    fn every_misshapen_entry_is_reported() {
        let output =
            json!({"a b": "10.0.0.1", "b": {"ip": "dhcp"}, "c": {"address": "x"}, "d": {"ip": "10.0.0.4", "vars": []}});
        let messages: Vec<_> = read(output, false).problems.into_iter().map(|problem| problem.message).collect();
        let expected = [
            r#""a b" can't be a host's name"#,
            r#"b: "dhcp" is not an address"#,
            "c: it has no ip",
            "d: vars is not a map",
        ];
        assert_eq!(messages, expected);
    }
}
