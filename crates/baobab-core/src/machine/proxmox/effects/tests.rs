//! What no recorded plan of the shipped module shows.

use super::*;
use serde_json::json;

fn update(before: Value, after: Value, paths: &[&str]) -> Effects {
    effects(VM, Action::Update, &before, &after, &paths.iter().map(ToString::to_string).collect::<Vec<_>>())
}

#[test]
fn disks_are_matched_by_interface_not_by_index() {
    let disk = |interface, size| json!({ "interface": interface, "size": size });
    let before = json!({ "disk": [disk("scsi0", 20), disk("scsi1", 500), disk("scsi2", 10)] });
    let effects = update(before, json!({ "disk": [disk("scsi0", 20), disk("scsi2", 10)] }), &["/disk"]);
    assert_eq!((effects.words, effects.blockers), (vec!["DETACHES scsi1".into()], vec![]));
}

#[test]
fn a_restart_that_is_put_off_takes_nothing_down() {
    let effects = update(json!({}), json!({ "reboot_after_update": false }), &["/initialization/0/dns/0/domain"]);
    assert_eq!(effects.words, ["needs a reboot", "new host keys"]);
    assert!(effects.renews_keys && !effects.goes_down);
}

#[test]
fn a_vm_that_is_off_is_not_restarted() {
    let off = json!({ "started": false });
    assert_eq!(update(off.clone(), off, &["/memory/0/dedicated"]), Effects::default());
}

#[test]
fn a_description_has_no_effects() {
    assert_eq!(update(json!({}), json!({}), &["/description", "/cpu_note"]), Effects::default());
}
