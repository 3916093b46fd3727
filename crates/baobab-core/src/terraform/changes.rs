//! A plan's JSON as typed changes. No sensitive value leaves this module, but for outputs, which say so.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Output, Outputs, is_unknown, needs, proxmox, unknown};
use crate::error::Result;
use crate::event::Action;
use crate::files;
use crate::platform::Needs;

#[derive(Debug, Default)]
pub struct Plan {
    pub tool_version: String,
    /// Every managed resource, changed or not.
    pub resources: Vec<Resource>,
    pub outputs: Outputs,
    pub outputs_before: Outputs,
    pub output_changes: Vec<(String, Action)>,
    pub state_was_empty: bool,
    pub needs: Needs,
}

#[derive(Debug, Clone)]
pub struct Resource {
    pub address: String,
    pub action: Action,
    pub machine: Option<Machine>,
    /// The host whose machine this is.
    pub host: Option<String>,
    /// It holds no data, so may go without being named.
    pub is_helper: bool,
    pub tainted: bool,
    /// The state had it, but it is gone from the world.
    pub vanished: bool,
    pub moved_from: Option<String>,
    /// What changes, in words; for a replacement, what forces it.
    pub details: Vec<String>,
    /// The attributes that an update changes, each with a digest of its new value.
    pub attributes: BTreeSet<(String, String)>,
    pub effects: proxmox::Effects,
}

#[derive(Debug, Clone, Default)]
pub struct Machine {
    /// What it may be known by, the surest first: its name attribute, then its keys from the innermost.
    pub names: Vec<String>,
    pub vm_id: Option<String>,
    pub size: Option<String>,
}

pub fn is_machine(kind: &str, name: &str) -> bool {
    proxmox::MACHINES.contains(&kind) || (kind == "terraform_data" && name == "vm")
}

static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\[("(?:[^"\\]|\\.)*"|\d+)\]"#).expect("a valid pattern"));

impl Machine {
    pub fn new(address: &str, values: &Value) -> Self {
        const NAMES: [&str; 5] =
            ["/name", "/hostname", "/initialization/0/hostname", "/input/name", "/input/value/name"];
        let known = |pointer: &str| {
            values.pointer(pointer).filter(|value| !value.is_null() && !is_unknown(value) && *value != HIDDEN)
        };
        let attribute = NAMES.into_iter().find_map(|pointer| known(pointer)?.as_str()).map(String::from);
        let keys: Vec<String> =
            KEY.captures_iter(address).filter_map(|key| serde_json::from_str(&key[1]).ok()).collect();
        let cores =
            known("/cpu/0/cores").and_then(Value::as_u64).map(|cores| crate::names::count(cores as usize, "core"));
        let memory =
            known("/memory/0/dedicated").and_then(Value::as_f64).map(|mebibytes| format!("{} GiB", mebibytes / 1024.0));
        Self {
            names: attribute.into_iter().chain(keys.into_iter().rev()).collect(),
            vm_id: known("/vm_id").map(Value::to_string),
            size: cores.zip(memory).map(|(cores, memory)| format!("{cores}, {memory}")),
        }
    }

    /// The host that it belongs to and how sure that is, 0 being surest. `known` maps keys and names to hosts.
    pub fn host(&self, known: &BTreeMap<String, String>) -> Option<(usize, String)> {
        self.names.iter().enumerate().find_map(|(rank, name)| Some((rank, known.get(name)?.clone())))
    }
}

#[derive(Deserialize)]
struct RawPlan<'a> {
    terraform_version: String,
    #[serde(default, borrow)]
    resource_changes: Vec<&'a RawValue>,
    #[serde(default)]
    resource_drift: Vec<RawDrift>,
    #[serde(default)]
    output_changes: BTreeMap<String, RawChange>,
    #[serde(default)]
    configuration: RawConfiguration,
}

#[derive(Deserialize)]
struct RawDrift {
    address: String,
    change: RawActions,
}

#[derive(Deserialize)]
struct RawActions {
    actions: Vec<String>,
}

#[derive(Deserialize)]
struct RawResource {
    address: String,
    mode: String,
    r#type: String,
    name: String,
    previous_address: Option<String>,
    action_reason: Option<String>,
    deposed: Option<String>,
    change: RawChange,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawChange {
    actions: Vec<String>,
    before: Value,
    after: Value,
    after_unknown: Value,
    before_sensitive: Value,
    after_sensitive: Value,
    replace_paths: Vec<Vec<Value>>,
    importing: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawConfiguration {
    root_module: RawModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawModule {
    resources: Vec<RawBlock>,
    module_calls: BTreeMap<String, RawCall>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawCall {
    module: RawModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawBlock {
    address: String,
    provisioners: Vec<serde::de::IgnoredAny>,
}

impl RawModule {
    /// Each resource block's address, and whether it has a provisioner.
    fn blocks(&self, prefix: &str, found: &mut BTreeMap<String, bool>) {
        found.extend(
            self.resources.iter().map(|block| (format!("{prefix}{}", block.address), !block.provisioners.is_empty())),
        );
        self.module_calls.iter().for_each(|(name, call)| call.module.blocks(&format!("{prefix}module.{name}."), found));
    }
}

/// A list of actions that isn't known here is taken for the worst.
fn action_of(actions: &[String]) -> Action {
    match actions.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["no-op"] | ["read"] => Action::Keep,
        ["create"] => Action::Create,
        ["update"] => Action::Update,
        ["delete"] => Action::Delete,
        ["forget"] => Action::Forget,
        _ => Action::Replace,
    }
}

/// Puts `with` wherever `marks` is true.
fn overlay(value: &mut Value, marks: &Value, with: &Value) {
    match (marks, &mut *value) {
        (Value::Bool(true), _) => *value = with.clone(),
        (Value::Array(marks), Value::Array(items)) => {
            items.iter_mut().zip(marks).for_each(|(item, mark)| overlay(item, mark, with))
        }
        (Value::Object(marks), Value::Object(map)) => {
            for (key, mark) in marks {
                if *mark == true || map.contains_key(key) {
                    overlay(map.entry(key).or_insert(Value::Null), mark, with);
                }
            }
        }
        _ => {}
    }
}

const HIDDEN: &str = "(sensitive)";

impl Plan {
    pub fn parse(json: &str, has_removed_blocks: bool) -> Result<Self> {
        let raw: RawPlan<'_> = serde_json::from_str(json)?;
        let mut plan = Self {
            tool_version: raw.terraform_version,
            state_was_empty: raw.resource_drift.is_empty(),
            ..Self::default()
        };
        let mut blocks = BTreeMap::new();
        raw.configuration.root_module.blocks("", &mut blocks);
        let vanished = raw.resource_drift.iter().filter(|drift| drift.change.actions == ["delete"]);
        let vanished: BTreeSet<&str> = vanished.map(|drift| drift.address.as_str()).collect();
        // One at a time, since a thousand VMs' values would not fit in little memory.
        for resource in raw.resource_changes {
            let resource: RawResource = serde_json::from_str(resource.get())?;
            if resource.mode == "managed" {
                plan.state_was_empty &= resource.change.before.is_null() || !resource.change.importing.is_null();
                let provisions =
                    blocks.get(&*KEY.replace_all(&resource.address, "")).copied().unwrap_or(has_removed_blocks);
                let vanished = vanished.contains(resource.address.as_str());
                plan.resources.push(Resource { vanished, ..Resource::read(resource, provisions, &mut plan.needs) });
            }
        }
        for (name, mut change) in raw.output_changes {
            let sensitive = change.before_sensitive == true || change.after_sensitive == true;
            let action = action_of(&change.actions);
            if !change.before.is_null() {
                plan.state_was_empty = false;
                plan.outputs_before.insert(name.clone(), Output { value: change.before, sensitive });
            }
            if action != Action::Delete {
                overlay(&mut change.after, &change.after_unknown, &unknown());
                plan.outputs
                    .insert(name.clone(), Output { value: change.after, sensitive: change.after_sensitive == true });
            }
            if action != Action::Keep {
                plan.output_changes.push((name, action));
            }
        }
        Ok(plan)
    }

    pub fn changed(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| resource.action != Action::Keep)
    }

    pub fn has_changes(&self) -> bool {
        self.changed().next().is_some() || !self.output_changes.is_empty()
    }

    /// Gives each machine its host. A host's name covers only the machines that match it most surely; any
    /// other machine goes by its own name, unless that is a host's.
    pub fn name_machines(&mut self, known: &BTreeMap<String, String>) {
        let matches: Vec<_> = self.resources.iter().map(|resource| resource.machine.as_ref()?.host(known)).collect();
        let mut surest: BTreeMap<&str, usize> = BTreeMap::new();
        for (rank, host) in matches.iter().flatten() {
            let best = surest.entry(host).or_insert(*rank);
            *best = (*rank).min(*best);
        }
        for (resource, found) in self.resources.iter_mut().zip(&matches) {
            let own = resource
                .machine
                .as_ref()
                .and_then(|machine| machine.names.first())
                .filter(|name| !known.contains_key(*name));
            let found = found.as_ref().filter(|(rank, host)| surest[host.as_str()] == *rank).map(|(_, host)| host);
            resource.host = found.or(own).cloned();
        }
    }
}

impl Resource {
    fn read(raw: RawResource, provisions: bool, needs: &mut Needs) -> Self {
        let RawResource { address, r#type: kind, mut change, .. } = raw;
        let action = match action_of(&change.actions) {
            Action::Keep if !change.importing.is_null() => Action::Import,
            Action::Keep if raw.previous_address.is_some() => Action::Move,
            action => action,
        };
        overlay(&mut change.after, &change.after_unknown, &unknown());
        let differences = match action {
            Action::Update | Action::Replace => differences(&change.before, &change.after),
            _ => Vec::new(),
        };
        let effects = proxmox::effects(&kind, action, &change.before, &change.after, &differences);
        needs::add(needs, &kind, action, &change.before, &change.after);
        let attributes =
            differences.iter().map(|path| (path.clone(), files::digest_of(&change.after.pointer(path)))).collect();
        // Either side's marks hide both, as a value may only now have become sensitive.
        for marks in [&change.before_sensitive, &change.after_sensitive] {
            overlay(&mut change.before, marks, &HIDDEN.into());
            overlay(&mut change.after, marks, &HIDDEN.into());
        }
        let forcing: Vec<String> =
            change.replace_paths.iter().map(|path| path.iter().map(pointer_step).collect()).collect();
        let forces =
            |path: &&String| forcing.iter().any(|prefix| *path == prefix || path.starts_with(&format!("{prefix}/")));
        let shown = differences.iter().filter(|path| action == Action::Update || forces(path));
        let by_interface = kind == proxmox::VM && action == Action::Update;
        let (disks, shown): (Vec<_>, Vec<_>) =
            shown.partition(|path| by_interface && path.split('/').nth(1) == Some("disk"));
        let mut details: Vec<String> = shown.iter().map(|path| describe(path, &change.before, &change.after)).collect();
        if !disks.is_empty() {
            details.extend(proxmox::disk_details(&change.before, &change.after));
        }
        let reason = raw.action_reason.unwrap_or_default();
        details.extend(match reason.as_str() {
            "replace_because_tainted" => Some("tainted".into()),
            "replace_by_request" => Some("as asked".into()),
            "replace_by_triggers" => Some("replace_triggered_by".into()),
            _ if raw.deposed.is_some() => Some("left over from a replacement".into()),
            _ if details.is_empty() && !forcing.is_empty() => {
                Some(crate::names::list(forcing.iter().map(|path| label(path))))
            }
            _ => None,
        });
        let values = if change.after.is_null() { &change.before } else { &change.after };
        let machine = is_machine(&kind, &raw.name).then(|| Machine::new(&address, values));
        let is_placeholder =
            ["terraform_data", "null_resource"].contains(&kind.as_str()) && machine.is_none() && !provisions;
        Self {
            is_helper: kind == "local_file" || is_placeholder,
            tainted: reason == "replace_because_tainted",
            vanished: false,
            moved_from: raw.previous_address,
            host: None,
            address,
            action,
            machine,
            details,
            attributes,
            effects,
        }
    }

    /// The host's name, or else the address.
    pub fn name(&self) -> &str {
        self.host.as_deref().unwrap_or(&self.address)
    }
}

fn pointer_step(step: &Value) -> String {
    format!("/{}", step.as_str().map_or_else(|| step.to_string(), |key| key.replace('~', "~0").replace('/', "~1")))
}

/// The JSON pointers of the leaves that differ. What is merely computed anew is no difference.
fn differences(before: &Value, after: &Value) -> Vec<String> {
    fn walk(path: String, before: &Value, after: &Value, found: &mut Vec<String>) {
        match (before, after) {
            _ if before == after || is_unknown(after) => {}
            (Value::Object(old), Value::Object(new)) => {
                for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                    walk(path.clone() + &pointer_step(&key.as_str().into()), &before[key], &after[key], found);
                }
            }
            (Value::Array(old), Value::Array(new)) if old.len() == new.len() && old.iter().all(Value::is_object) => {
                (0..old.len()).for_each(|index| walk(format!("{path}/{index}"), &old[index], &new[index], found));
            }
            _ => found.push(path),
        }
    }
    let mut found = Vec::new();
    walk(String::new(), before, after, &mut found);
    found
}

/// Most blocks stand once, so their index is noise.
fn label(path: &str) -> String {
    let label = path.split('/').filter(|step| !step.is_empty() && *step != "0").collect::<Vec<_>>().join(".");
    label.trim_start_matches("input.").trim_start_matches("triggers_replace.").replace("memory.dedicated", "memory")
}

fn describe(path: &str, before: &Value, after: &Value) -> String {
    let short = |side: &Value| match side.pointer(path)? {
        Value::String(text) => {
            Some(text.clone()).filter(|text| text != HIDDEN && text.len() <= 40 && !text.contains(char::is_control))
        }
        Value::Array(_) | Value::Object(_) => None,
        other => Some(other.to_string()),
    };
    match (short(before), short(after)) {
        (Some(before), Some(after)) => format!("{} {before} → {after}", label(path)),
        _ => label(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn plan(resources: Value) -> Plan {
        Plan::parse(&json!({ "terraform_version": "1", "resource_changes": resources }).to_string(), false).unwrap()
    }

    fn vm(address: &str, change: Value) -> Value {
        json!({ "address": address, "mode": "managed", "type": "proxmox_virtual_environment_vm", "name": "vm", "change": change })
    }

    #[test]
    fn actions_that_are_not_known_count_as_a_replacement() {
        for actions in [json!(["create", "delete"]), json!(["forget", "create"]), json!(["transmute"])] {
            assert_eq!(plan(json!([vm("a", json!({ "actions": actions }))])).resources[0].action, Action::Replace);
        }
    }

    #[test]
    fn a_value_that_is_sensitive_on_either_side_is_not_shown() {
        let change = json!({
            "actions": ["update"], "before": {"a": {"b": "old"}, "c": 1}, "after": {"a": {"b": "new"}, "c": 2},
            "after_sensitive": {"a": true},
        });
        assert_eq!(plan(json!([vm("a", change)])).resources[0].details, ["a.b", "c 1 → 2"]);
    }

    #[test]
    fn a_hosts_name_covers_only_its_own_machine() {
        let named = |address, name| vm(address, json!({ "actions": ["delete"], "before": { "name": name } }));
        let mut plan =
            plan(json!([named(r#"module.m["db"].x.vm"#, "db"), named(r#"module.m["db"].x.backup"#, "db-backup")]));
        plan.name_machines(&[("db".into(), "db".into())].into());
        assert_eq!(plan.resources.iter().map(Resource::name).collect::<Vec<_>>(), ["db", "db-backup"]);
    }
}
