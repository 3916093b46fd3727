//! `env list` and `env diff`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::config::{Environment, Lab};
use crate::desired::Desired;
use crate::error::{Error, Result, problem};
use crate::inventory::Written;
use crate::plan::missing;
use crate::reporter::Reporter;
use crate::store::{owners, runs};
use crate::{dns, files, names, yaml};

pub fn list(lab: &Lab, reporter: &Reporter<'_>) {
    let (all_runs, names) = (runs::all(lab), lab.names());
    let warn = |error: Error| error.problems.into_iter().for_each(|problem| reporter.warn(problem));
    let claims = owners::read(lab).map_err(warn).unwrap_or_default();
    missing::orphans(&claims, &names).into_iter().for_each(|orphan| reporter.warn(orphan));
    let row = |name: &crate::names::EnvName| {
        let last = all_runs.iter().find(|run| run.env == **name && ["up", "destroy"].contains(&run.command.as_str()));
        let last = last.map(|run| format!("{} {}", run.command, run.result().as_str().unwrap_or_default()));
        let env = lab.environment(name).map_err(warn).ok();
        let env = env.as_ref();
        json!({
            "name": **name,
            "platform": env.map(|env| format!("{:?}", env.platform.kind).to_lowercase()),
            "protected": env.map(|env| env.protected || owners::protects(&claims, name)),
            "stacks": env.map(|env| env.stacks.iter().map(|stack| &stack.name).collect::<Vec<_>>()),
            "hosts": env.filter(|env| env.generate).and_then(|env| Written::read(env).ok()).map(|written| written.fleet.len()),
            "zone": env.and_then(|env| env.dns.as_ref()).map(|dns| &dns.zone),
            "last_run": last,
        })
    };
    let columns = ["name", "platform", "protected", "stacks", "hosts", "zone", "last_run"];
    reporter.table("environments", &columns, names.iter().map(row).collect());
}

/// (section, name) → value.
type Facts = BTreeMap<(&'static str, String), Value>;

/// What an environment is made of, less what must differ anyway: addresses, ids and the zone's name.
fn facts(env: &Environment, desired: &Desired) -> Facts {
    const OWN: [&str; 8] = [
        "vm_id",
        "vmid",
        "container",
        "network",
        "ansible_host",
        "baobab_dns_endpoint",
        "sandbox_http_endpoint",
        "mac_address",
    ];
    let mut facts = Facts::new();
    for (name, host) in &desired.survey.hosts {
        let groups = host.groups.iter().filter(|group| !names::is_implied_group(group));
        let groups: Vec<&String> = groups.collect();
        facts.insert(("host", name.clone()), if groups.is_empty() { json!("no group") } else { json!(groups) });
    }
    for (name, host) in &desired.hosts.fleet {
        for (section, values) in [("size", &host.vm), ("variable", &host.vars)] {
            let values = values.iter().filter(|(key, _)| !OWN.contains(&key.as_str()));
            facts.extend(values.map(|(key, value)| ((section, format!("{name}: {key}")), value.clone())));
        }
    }
    facts.extend(env.vars.iter().map(|(name, value)| (("variable", name.clone()), value.clone())));
    facts.extend(kept_variables(env).into_iter().map(|(name, value)| (("variable", name), value)));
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
                        if value.to_string().contains("$ANSIBLE_VAULT") { "(encrypted)".into() } else { value },
                    )
                })),
                Ok(Value::Null) => {}
                _ => drop(found.insert(format!("{owner}: {}", files::name_of(&file)), "(not read)".into())),
            }
        }
    }
    found
}

pub async fn diff(lab: &Lab, names: [&String; 2], reporter: &Reporter<'_>) -> Result<()> {
    if names[0] == names[1] {
        return Err(problem(format!("{} is named twice", names[0])).hint("name two environments").into());
    }
    let mut sides = Vec::new();
    for name in names {
        let (session, desired) = super::looking::described(lab, name, reporter).await?;
        sides.push(facts(&session.env, &desired));
    }
    // A host that only one side has is one difference, not one for each of its facts.
    let is_lone = |name: &str| {
        name.split_once(": ")
            .is_some_and(|(host, _)| sides.iter().filter(|side| side.contains_key(&("host", host.into()))).count() == 1)
    };
    let keys: BTreeSet<_> = sides
        .iter()
        .flat_map(Facts::keys)
        .filter(|key| sides[0].get(*key) != sides[1].get(*key) && !is_lone(&key.1))
        .collect();
    let mut keys: Vec<_> = keys.into_iter().collect();
    keys.sort_by_key(|(section, _)| ["host", "size", "variable", "record"].iter().position(|other| other == section));
    let columns =
        names.map(|name| if ["kind", "name"].contains(&name.as_str()) { format!("in {name}") } else { name.clone() });
    let row = |key: &(&'static str, String)| json!({ "kind": key.0, "name": key.1, &columns[0]: sides[0].get(key), &columns[1]: sides[1].get(key) });
    reporter.table("differences", &["kind", "name", &columns[0], &columns[1]], keys.into_iter().map(row).collect());
    Ok(())
}
