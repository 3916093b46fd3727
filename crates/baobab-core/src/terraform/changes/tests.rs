//! What made-up plans are read as. `recorded` has real ones.

use super::*;
use serde_json::{Value, json};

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
    for actions in [json!(["create", "delete"]), json!(["transmute"])] {
        assert_eq!(vm(json!({ "actions": actions })).action, Action::Replace);
    }
}

#[test]
fn a_machine_that_is_forgotten_as_another_is_made_is_no_loss() {
    for actions in [json!(["create", "forget"]), json!(["forget", "create"])] {
        let made = vm(json!({ "actions": actions, "before": { "vm_id": 100 }, "after": { "vm_id": 101 } }));
        assert_eq!((made.action, made.goes()), (Action::Create, false));
        assert_eq!(made.effects.words, ["the old one stays, outside Terraform"]);
    }
}

#[test]
fn a_providers_action_is_shown_with_the_resource_that_sets_it_off() {
    let resource = of_kind("terraform_data.x", json!({ "actions": ["create"], "after": {} }));
    let trigger = json!({ "triggering_resource_address": "terraform_data.x", "action_trigger_event": "AfterCreate" });
    let action = json!({ "address": "action.local_command.wipe", "lifecycle_action_trigger": trigger });
    let plan = json!({ "terraform_version": "1", "resource_changes": [resource], "action_invocations": [action] });
    let resources = Changes::parse(&plan.to_string(), HiddenProvisioners::Nowhere).unwrap().resources;
    assert_eq!(resources[0].effects.words, ["runs action.local_command.wipe"]);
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
    let both = vm(json!({ "actions": ["update"], "importing": {"id": "1"}, "before": {"c": 1}, "after": {"c": 2} }));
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
    let root = json!({ "root_module": { "resources": [{ "address": "null_resource.new", "provisioners": [{}] }] } });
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

#[test]
#[rustfmt::skip]
fn an_import_shows_only_what_reaches_the_guest() {
    let before = json!({ "id": "200", "vm_id": null, "timeout_create": null, "tags": null, "memory": [{ "dedicated": 512 }] });
    let table = [
        (json!({}), json!({}), "Import: nothing changes on the guest"),
        (json!({ "memory": [{ "dedicated": 1024 }] }), json!({}), "Update: memory 512 → 1024, reboots"),
        (json!({}), json!({ "ipv4": true }), "Import: nothing changes on the guest"),
        (json!({}), json!({ "memory": [{ "dedicated": true }] }), "Update: "),
    ];
    for (other, unknown, expected) in table {
        let mut after = json!({ "id": "200", "vm_id": 200, "timeout_create": 1800, "tags": [], "memory": [{ "dedicated": 512 }] });
        after.as_object_mut().unwrap().extend(other.as_object().unwrap().clone());
        let change = json!({ "actions": ["update"], "importing": { "id": "pve1/200" }, "before": before, "after": after, "after_unknown": unknown });
        let found = read(of_kind("proxmox_virtual_environment_container.it", change), Some(""), HiddenProvisioners::Nowhere);
        assert_eq!(format!("{:?}: {}", found.action, [found.details, found.effects.words].concat().join(", ")), expected);
    }
}

#[test]
fn a_container_is_not_said_to_be_replaced_for_what_is_ignored() {
    let side = |file: &str| json!({ "operating_system": [{ "template_file_id": file }] });
    let advice = |forcing: Value| {
        let change = json!({ "actions": ["delete", "create"], "before": side("a:b"), "after": side("a:c"), "replace_paths": forcing });
        let resource = of_kind("proxmox_virtual_environment_container.it", change);
        read(resource, Some(""), HiddenProvisioners::Nowhere).effects.advice.len()
    };
    assert_eq!([json!([]), json!([["operating_system", 0, "template_file_id"]])].map(advice), [0, 1]);
}
