//! What an environment is made of, less what must differ anyway: addresses, ids and the zone's name.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::hardware;
use crate::config::Environment;
use crate::desired::Desired;
use crate::planner::evaluated::{StackSight, host_of};
use crate::{dns, files, fleet, names, yaml};

/// (section, name) → value. It may be unknown, in whole or in part.
pub type Facts = BTreeMap<(&'static str, String), Value>;

const OWN: &str = "vm_id vmid container network ansible_host baobab_dns_endpoint sandbox_http_endpoint mac_address \
                   mac host number ipv6";

const ENCRYPTED: &str = "(encrypted)";
const UNREAD: &str = "(not read)";

/// Whether it stands for a variable whose value was not seen.
pub fn is_shut(value: &Value) -> bool {
    *value == ENCRYPTED || *value == UNREAD
}

fn is_own(key: &str) -> bool {
    OWN.split_whitespace().any(|own| own == key)
}

pub fn of(env: &Environment, desired: &Desired, sights: &[StackSight]) -> Facts {
    let mut facts = records(env, desired);
    for (name, host) in &desired.survey.hosts {
        let groups = host.groups.iter().filter(|group| !names::is_implied_group(group));
        let groups: Vec<&String> = groups.collect();
        facts.insert(("host", name.clone()), if groups.is_empty() { json!("no group") } else { json!(groups) });
    }
    for (name, host) in &desired.hosts.fleet {
        facts.insert(("host", format!("{name}: managed")), host.managed.into());
        for (section, values) in [("size", &host.vm), ("variable", &host.vars)] {
            let values = values.iter().filter(|(key, value)| !is_own(key) && **value != json!({}));
            facts.extend(values.map(|(key, value)| ((section, format!("{name}: {key}")), value.clone())));
        }
    }
    facts.extend(env.vars.iter().map(|(name, value)| (("variable", name.clone()), value.clone())));
    facts.extend(kept_variables(env).into_iter().map(|(name, value)| (("variable", name), value)));
    for sight in sights {
        mark_unknown(&mut facts, sight);
        add_hardware(&mut facts, desired, sight);
    }
    facts
}

/// The fleet leaves out what is unknown, which must not pass for absent.
fn mark_unknown(facts: &mut Facts, sight: &StackSight) {
    for (host, keys) in &sight.unknown {
        for key in keys {
            let (section, name) = match key.strip_prefix("vars.") {
                Some(variable) => ("variable", variable),
                None if ["groups", "group", "aliases", "managed", "vars"].contains(&key.as_str()) => ("host", &**key),
                None => ("size", &**key),
            };
            if !is_own(name) {
                facts.insert((section, format!("{host}: {name}")), fleet::unknown());
            }
        }
    }
}

/// The hosts of a stack for which no machine was found, so that only its output tells their sizes.
pub fn without_machines<'a>(desired: &'a Desired, sight: &'a StackSight) -> Vec<&'a str> {
    let found: BTreeSet<&str> = sight.machines.iter().map(|machine| host_of(machine, desired, &sight.stack)).collect();
    let hosts = desired.hosts.fleet.iter().filter(|(_, host)| host.stack == sight.stack).map(|(name, _)| &**name);
    hosts.filter(|name| !found.contains(name)).collect()
}

fn add_hardware(facts: &mut Facts, desired: &Desired, sight: &StackSight) {
    for machine in &sight.machines {
        let host = host_of(machine, desired, &sight.stack);
        facts.entry(("host", host.into())).or_insert("not in the inventory".into());
        let (sizes, rest) = hardware::of(machine);
        let listed = desired.hosts.fleet.get(host).filter(|_| sight.stale.is_none());
        // The output has the keys as they are typed, with what only the module knows, such as a disk's mount.
        let is_told = |key: &str| listed.is_some_and(|listed| listed.vm.contains_key(key));
        let sizes = sizes.into_iter().filter(|(key, _)| !is_told(key));
        facts.extend(sizes.map(|(key, value)| (("size", format!("{host}: {key}")), value)));
        facts.insert(("hardware", format!("{host}: ")), rest);
    }
}

fn records(env: &Environment, desired: &Desired) -> Facts {
    let mut facts = Facts::new();
    if let Some((dns, zone)) = env.dns.as_ref().zip(desired.zones.zones.first()) {
        let hosts: BTreeSet<String> =
            desired.members.iter().map(|member| dns::qualify(&member.name, &dns.zone)).collect();
        let short = |text: &str| text.replace(&format!(".{}", dns.zone), "").replace(&dns.zone, "@");
        let extra = zone
            .records
            .iter()
            .filter(|record| !(hosts.contains(&record.name) && matches!(record.data, dns::Data::Address(_))));
        for record in extra {
            let values =
                facts.entry(("record", format!("{} {}", short(&record.name), record.data.kind()))).or_insert(json!([]));
            values.as_array_mut().into_iter().for_each(|values| values.push(short(&record.data.plain()).into()));
        }
    }
    facts
}

/// The variables in group_vars and host_vars. What is encrypted is shown as such, and no more.
fn kept_variables(env: &Environment) -> BTreeMap<String, Value> {
    let mut found = BTreeMap::new();
    for entry in crate::ansible::variable_folders(env).iter().flat_map(|folder| files::entries(folder)) {
        let owner = files::name_of(&entry).trim_end_matches(".yml").trim_end_matches(".yaml").to_string();
        for file in if entry.is_dir() { files::entries(&entry) } else { vec![entry] } {
            let text = files::read_text(&file).ok().flatten().unwrap_or_default();
            match yaml::parse(&text, yaml::Limits { depth: 32, expanded: 4 << 20, tags: true }) {
                Ok(Value::Object(variables)) => found.extend(variables.into_iter().map(|(name, value)| {
                    (
                        format!("{owner}: {name}"),
                        if ["$ANSIBLE_VAULT", "ENC["].iter().any(|mark| value.to_string().contains(mark)) {
                            ENCRYPTED.into()
                        } else {
                            value
                        },
                    )
                })),
                Ok(Value::Null) => {}
                _ => drop(found.insert(format!("{owner}: {}", files::name_of(&file)), UNREAD.into())),
            }
        }
    }
    found
}
