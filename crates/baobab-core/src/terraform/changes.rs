//! A plan's JSON as typed changes. No sensitive value leaves this module, but for outputs, which say so.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::State;
use super::differences::{describe, differences, label, overlay, pointer_step};
use super::source::HiddenProvisioners;
use crate::error::Result;
use crate::event::Action;
use crate::fleet::{Output, Outputs, unknown};
use crate::machine::{self, HIDDEN, Machine, Needs, needs, proxmox};
use crate::plan::Resource;
use crate::{files, names};

/// What Terraform plans for one stack.
#[derive(Debug, Default)]
pub struct Changes {
    pub tool_version: String,
    /// Every managed resource, changed or not.
    pub resources: Vec<Resource>,
    pub outputs: Outputs,
    pub output_changes: Vec<(String, Action)>,
    pub needs: Needs,
    /// The identities of what the state had. One that drifted may have got another, and is left out.
    prior: Vec<String>,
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
    change: RawDriftChange,
}

#[derive(Deserialize)]
struct RawDriftChange {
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
    provisioners: Vec<Value>,
}

/// What a resource block runs besides its provider.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Provisioning {
    Nothing,
    /// The sandbox's own script, which makes and removes a container.
    Sandbox,
    Other,
}

impl RawBlock {
    fn provisioning(&self) -> Provisioning {
        let is_sandboxs = |provisioner: &Value| {
            let command = &provisioner["expressions"]["command"]["constant_value"];
            command == "create-host" || command == "remove-host"
        };
        match &self.provisioners[..] {
            [] => Provisioning::Nothing,
            all if all.iter().all(is_sandboxs) => Provisioning::Sandbox,
            _ => Provisioning::Other,
        }
    }
}

impl RawModule {
    fn blocks(&self, prefix: &str, found: &mut BTreeMap<String, Provisioning>) {
        found.extend(self.resources.iter().map(|block| (format!("{prefix}{}", block.address), block.provisioning())));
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

impl Changes {
    pub fn parse(json: &str, hidden: HiddenProvisioners) -> Result<Self> {
        let raw: RawPlan<'_> = serde_json::from_str(json)?;
        let mut plan = Self { tool_version: raw.terraform_version, ..Self::default() };
        let mut blocks = BTreeMap::new();
        raw.configuration.root_module.blocks("", &mut blocks);
        let vanished = raw.resource_drift.iter().filter(|drift| drift.change.actions == ["delete"]);
        let vanished: BTreeSet<&str> = vanished.map(|drift| drift.address.as_str()).collect();
        let drifted: BTreeSet<&str> = raw.resource_drift.iter().map(|drift| drift.address.as_str()).collect();
        let (mut without_blocks, mut provisioned) = (Vec::new(), BTreeSet::new());
        // One at a time, since a thousand VMs' values would not fit in little memory.
        for resource in raw.resource_changes {
            let resource: RawResource = serde_json::from_str(resource.get())?;
            if resource.mode != "managed" {
                continue;
            }
            let without_block = match hidden {
                HiddenProvisioners::Anywhere => Provisioning::Other,
                HiddenProvisioners::InModules if resource.address.starts_with("module.") => Provisioning::Other,
                _ => Provisioning::Nothing,
            };
            let block = blocks.get(&machine::block_of(&resource.address)).copied();
            let kin = (resource.r#type.clone(), machine::instance_of(&resource.address));
            match block {
                None => without_blocks.push((plan.resources.len(), kin)),
                Some(Provisioning::Nothing) => {}
                Some(_) => provisioned.extend(resource.change.before.is_null().then_some(kin)),
            }
            let provisioning = block.unwrap_or(without_block);
            let vanished = resource.change.before.is_null() && vanished.contains(resource.address.as_str());
            let resource = Resource { vanished, ..resource.read(provisioning, &mut plan.needs) };
            if !resource.imports && !drifted.contains(resource.address.as_str()) {
                plan.prior.extend(resource.identity.clone());
            }
            plan.resources.push(resource);
        }
        // A block that was renamed is gone with its provisioners, which then run again for its new instances.
        for (index, kin) in without_blocks {
            plan.resources[index].is_helper &= !provisioned.contains(&kin);
        }
        for (name, mut change) in raw.output_changes {
            let action = action_of(&change.actions);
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

    /// Whether it was planned on this state, as far as the resources that it starts from can tell.
    pub fn start_from(&self, state: &State) -> bool {
        let stored: BTreeSet<&String> = state.objects.iter().map(|object| &object.identity).collect();
        self.prior.iter().all(|identity| stored.contains(identity))
    }

    pub fn old_machines(&mut self) -> impl Iterator<Item = &mut Machine> {
        self.resources.iter_mut().filter_map(|resource| resource.old.as_mut())
    }

    pub fn new_machines(&mut self) -> impl Iterator<Item = &mut Machine> {
        self.resources.iter_mut().filter_map(|resource| resource.new.as_mut())
    }

    pub fn has_changes(&self) -> bool {
        self.changed().next().is_some() || !self.output_changes.is_empty()
    }
}

impl RawResource {
    fn read(mut self, provisioning: Provisioning, needs: &mut Needs) -> Resource {
        let (kind, change) = (&self.r#type, &mut self.change);
        let imports = !change.importing.is_null();
        let action = match action_of(&change.actions) {
            Action::Keep if imports => Action::Import,
            Action::Keep if self.previous_address.is_some() => Action::Move,
            action => action,
        };
        overlay(&mut change.after, &change.after_unknown, &unknown());
        let differences = match action {
            Action::Update | Action::Replace => differences(&change.before, &change.after),
            _ => Vec::new(),
        };
        let effects = proxmox::effects(kind, action, &change.before, &change.after, &differences);
        needs::add(needs, kind, action, &change.before, &change.after);
        let attributes =
            differences.iter().map(|path| (path.clone(), files::digest_of(&change.after.pointer(path)))).collect();
        let identity = (!change.before.is_null()).then(|| machine::identity(kind, &change.before));
        let renews_identity = machine::renews_identity(kind, &change.before, &change.after);
        // Either side's marks hide both, as a value may only now have become sensitive.
        for marks in [&change.before_sensitive, &change.after_sensitive] {
            for side in [&mut change.before, &mut change.after].into_iter().filter(|side| !side.is_null()) {
                overlay(side, marks, &HIDDEN.into());
            }
        }

        let is_machine = machine::is_machine(kind, &self.name);
        let side = |address: &str, values: &Value| {
            let container = values["input"]["container"].as_str().filter(|_| provisioning == Provisioning::Sandbox);
            let machine = || Machine { container: container.map(String::from), ..Machine::new(address, values) };
            (is_machine && !values.is_null()).then(machine)
        };
        let holds_nothing = !is_machine && ["terraform_data", "null_resource", "local_file"].contains(&kind.as_str());
        Resource {
            old: side(self.previous_address.as_ref().unwrap_or(&self.address), &self.change.before),
            new: side(&self.address, &self.change.after),
            is_helper: holds_nothing && provisioning == Provisioning::Nothing,
            tainted: self.action_reason.as_deref() == Some("replace_because_tainted"),
            by_request: self.action_reason.as_deref() == Some("replace_by_request"),
            vanished: false,
            details: self.details(action, &differences),
            address: self.address,
            deposed: self.deposed,
            moved_from: self.previous_address,
            action,
            imports,
            identity,
            renews_identity,
            attributes,
            effects,
        }
    }

    /// What changes, in words; for a replacement, what forces it.
    fn details(&self, action: Action, differences: &[String]) -> Vec<String> {
        let RawChange { before, after, replace_paths, .. } = &self.change;
        let forcing: Vec<String> = replace_paths.iter().map(|path| path.iter().map(pointer_step).collect()).collect();
        let forces =
            |path: &&String| forcing.iter().any(|prefix| *path == prefix || path.starts_with(&format!("{prefix}/")));
        let shown = differences.iter().filter(|path| action == Action::Update || forces(path));
        let by_interface = self.r#type == proxmox::VM && action == Action::Update;
        let (disks, shown): (Vec<_>, Vec<_>) =
            shown.partition(|path| by_interface && path.split('/').nth(1) == Some("disk"));
        let mut details: Vec<String> = shown.iter().map(|path| describe(path, before, after)).collect();
        if !disks.is_empty() {
            details.extend(proxmox::disk_details(before, after));
        }
        details.extend(match self.action_reason.as_deref() {
            Some("replace_because_tainted") => Some("tainted".into()),
            Some("replace_by_request") => Some("as asked".into()),
            Some("replace_by_triggers") => Some("replace_triggered_by".into()),
            _ if self.deposed.is_some() => Some("left over from a replacement".into()),
            _ if details.is_empty() && !forcing.is_empty() => Some(names::list(forcing.iter().map(|path| label(path)))),
            _ => None,
        });
        details
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn read(resource: Value, provisioner: Option<&str>, hidden: HiddenProvisioners) -> Resource {
        let block = |command: &str| {
            let provisioner = json!({ "expressions": { "command": { "constant_value": command } } });
            json!({ "address": resource["address"], "provisioners": Vec::from_iter(Some(provisioner).filter(|_| !command.is_empty())) })
        };
        let root = json!({ "root_module": { "resources": Vec::from_iter(provisioner.map(block)) } });
        let plan = json!({ "terraform_version": "1", "resource_changes": [resource], "configuration": root });
        Changes::parse(&plan.to_string(), hidden).unwrap().resources.remove(0)
    }

    fn of_kind(address: &str, change: Value) -> Value {
        let mut words = address.rsplit('.');
        json!({ "address": address, "mode": "managed", "name": words.next(), "type": words.next(), "change": change })
    }

    fn vm(change: Value) -> Resource {
        read(of_kind("proxmox_virtual_environment_vm.vm", change), Some(""), HiddenProvisioners::Nowhere)
    }

    #[test]
    fn actions_that_are_not_known_count_as_a_replacement() {
        for actions in [json!(["create", "delete"]), json!(["forget", "create"]), json!(["transmute"])] {
            assert_eq!(vm(json!({ "actions": actions })).action, Action::Replace);
        }
    }

    #[test]
    fn a_value_that_is_sensitive_on_either_side_is_not_shown() {
        let change = json!({
            "actions": ["update"], "before": {"a": {"b": "old"}, "c": 1}, "after": {"a": {"b": "new"}, "c": 2},
            "after_sensitive": {"a": true},
        });
        assert_eq!(vm(change).details, ["a.b", "c 1 → 2"]);
    }

    #[test]
    fn an_import_with_an_update_is_both() {
        let both =
            vm(json!({ "actions": ["update"], "importing": {"id": "1"}, "before": {"c": 1}, "after": {"c": 2} }));
        assert_eq!((both.imports, both.action, both.details), (true, Action::Update, vec!["c 1 → 2".into()]));
    }

    #[test]
    fn a_helper_is_known_to_run_nothing_as_it_goes() {
        use HiddenProvisioners::*;
        let table = [
            ("local_file.note", Some(""), Anywhere, true),
            ("local_file.note", Some("rm disk"), Nowhere, false),
            ("terraform_data.vm", Some(""), Nowhere, false),
            ("null_resource.x", None, InModules, true),
            ("null_resource.x", None, Anywhere, false),
            ("module.m.null_resource.x", None, InModules, false),
        ];
        for (address, provisioner, hidden, expected) in table {
            let resource = of_kind(address, json!({ "actions": ["delete"], "before": {} }));
            assert_eq!(read(resource, provisioner, hidden).is_helper, expected, "{address} {provisioner:?} {hidden:?}");
        }
    }

    #[test]
    fn an_instance_of_a_renamed_block_with_provisioners_is_no_helper() {
        let instance = |name: &str, key: &str, change: Value| {
            let address = format!("null_resource.{name}[{key}]");
            json!({ "address": address, "mode": "managed", "type": "null_resource", "name": name, "change": change })
        };
        let gone = |key| instance("old", key, json!({ "actions": ["delete"], "before": {} }));
        let resources = [gone("0"), gone("1"), instance("new", "0", json!({ "actions": ["create"], "after": {} }))];
        let root =
            json!({ "root_module": { "resources": [{ "address": "null_resource.new", "provisioners": [{}] }] } });
        let plan = json!({ "terraform_version": "1", "resource_changes": resources, "configuration": root });
        let resources = Changes::parse(&plan.to_string(), HiddenProvisioners::Nowhere).unwrap().resources;
        assert_eq!([resources[0].is_helper, resources[1].is_helper], [false, true]);
    }

    #[test]
    fn only_a_machine_that_the_sandboxs_script_removes_is_a_container() {
        for (command, expected) in [("remove-host", Some("c".into())), ("rm disk", None)] {
            let change = json!({ "actions": ["no-op"], "before": { "input": { "container": "c" } } });
            let resource = read(of_kind("terraform_data.vm", change), Some(command), HiddenProvisioners::Nowhere);
            assert_eq!(resource.old.unwrap().container, expected);
        }
    }
}
