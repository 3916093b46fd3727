//! Backups on the test API: before a loss, whose they are, and what happens when they fail.

use serde_json::json;

use super::{DB, PI, cluster, ids, read};
use crate::proxmox::cluster::{MAIN_TF, SETTINGS};

#[test]
fn a_loss_waits_for_its_backup() {
    let db = DB.replace("} } }", r#"}, scsi2 = { size = 1, mount = "/tmp2", backup = false } } }"#);
    let lab = cluster(&[&db, PI], "nas");
    lab.order(json!(["write", 2031, "scsi1", "photos"]));
    lab.order(json!(["set_storage", "nas", { "prune-backups": "keep-last=1" }]));
    let theirs = lab.order(json!(["add_backup", 2031, "nas", "db", 3 * 3600]));
    lab.set_hosts(MAIN_TF, PI);
    let up = "up staging --yes --allow-destroy db";

    lab.order(json!(["fill_storage", "nas", true]));
    let full = lab.baobab(up).exits(1).says("db backed up first, to nas; its newest is 3h old");
    full.says("BACKUPS LEAVE OUT scsi2")
        .says("nas has 0 MiB free")
        .says("that storage is full")
        .says("so nothing was lost");
    lab.order(json!(["fill_storage", "nas", false]));
    lab.order(json!(["fail_task", "vzdump", 2031, "read error on scsi1"]));
    lab.baobab(up).exits(1).says("job errors").says("read error on scsi1").says("--skip-backup");
    assert_eq!(
        (lab.done(), read(&lab, 2031, "scsi1")),
        (vec!["db: vzdump failed, vzdump failed".into()], json!("photos"))
    );

    let shown = lab.json(up).ok().plan()["backups"][0].take();
    assert_eq!([&shown["storage"], &shown["left_out"]], [&json!("nas"), &json!(["scsi2"])]);
    assert_eq!(lab.done(), ["db: vzdump, stop, destroy"]);
    let all = lab.order(json!(["backups"]));
    assert_eq!([&all[0]["volid"], &all[1]["protected"]], [&theirs, &json!(true)], "another's was pruned");

    // Its id goes to another host, which is offered none of them.
    lab.set_hosts(MAIN_TF, &format!("{PI}\n    web = {{ host = 31 }}"));
    lab.order(json!(["add_vm", 2031, "db"]));
    lab.order(json!(["add_backup", 2031, "pbs", "", 0]));
    lab.order(json!(["remove", 2031]));
    lab.make("staging");
    let own = ids(&lab, "staging", "db");
    assert_eq!((own.len(), ids(&lab, "staging", "web").len()), (2, 0));
    lab.baobab("restore staging web --yes --allow-destroy web").exits(1).says("there is no backup of web");
    lab.baobab("restore staging db --yes").exits(1).says("put the entry of db back");

    lab.baobab(&format!("backup delete staging {} --yes", own[0])).exits(1).says("deletes only its own");
    lab.baobab("backup delete staging --host db --yes")
        .exits(3)
        .says("may be the only copy")
        .says("--allow-destroy db");
    lab.baobab("backup delete staging --host db --yes --allow-destroy db").ok();
    assert_eq!(lab.order(json!(["backups"])).as_array().unwrap().len(), 2);

    lab.baobab("snapshot create staging good --host pi").ok();
    lab.order(json!(["set_storage", "nas", { "max-protected-backups": 1 }]));
    let rollback = "rollback staging good --yes --allow-destroy pi";
    lab.baobab("backup create staging --host pi").ok();
    lab.baobab(rollback)
        .ok()
        .says("gives its protection to the new backup")
        .says("pi: backed up first, to nas")
        .says("backed up pi as nas:backup/vzdump-lxc-2041");
    lab.baobab(rollback).exits(1).says("limited to 1").says("baobab backup delete");
    lab.baobab(&format!("{rollback} --skip-backup")).ok().says("no backup is taken, since --skip-backup is given");
    assert_eq!(
        lab.done().last().unwrap().replace("attributes, ", ""),
        "pi: snapshot, vzdump, vzdump failed, vzdump, rollback, vzdump failed, rollback"
    );
}

#[test]
fn backups_go_side_by_side_and_a_token_that_cannot_see_them_says_so() {
    let lab = cluster(&[DB, &PI.replace("host = 41,", r#"host = 41, node = "pve2","#)], "pbs");
    lab.order(json!(["take_time", 0.1]));
    let run = lab.json("backup create staging").ok();
    let states: Vec<_> =
        run.all("host").into_iter().map(|mut event| (event["state"].take(), event["detail"].take())).collect();
    assert!(states[..2].iter().all(|(_, detail)| detail == "to pbs"), "{run}");
    assert!(
        states.iter().any(|(state, detail)| state == "working" && detail.as_str().unwrap().ends_with('%')),
        "{run}"
    );
    lab.order(json!(["take_time", 0]));

    let id = ids(&lab, "staging", "db").remove(0);
    lab.order(json!(["verify_backup", id, "failed"]));
    lab.baobab("backup list staging --host db").ok().says("DAMAGED");
    lab.baobab(&format!("restore staging db --from {id}")).exits(3).says("is damaged");

    let mut grants = lab.order(json!(["grants"]));
    grants
        .as_object_mut()
        .unwrap()
        .values_mut()
        .for_each(|held| held.as_array_mut().unwrap().retain(|one| one != "VM.Backup"));
    lab.order(json!(["grant_only", grants]));
    let blind = "the token can't see backups: it lacks VM.Backup on /vms";
    lab.baobab("backup list staging").exits(1).says(blind).lacks("No backups");
    lab.edit(SETTINGS, "backup: { storage: pbs }", "");
    let plan = lab.baobab("destroy staging").exits(3).says("no backup is taken, since backup.storage is not set");
    plan.says(&format!("can't tell whether it has one: {blind}")).lacks("it has no backup");
    lab.baobab("backup create staging").exits(1).says("staging has no storage for backups");
}
