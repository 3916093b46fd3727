//! `rebuild --keep-data` on the test API.

use serde_json::json;

use super::{DB, PI, cluster, ids, is_settled, read};

#[test]
fn a_vm_keeps_its_data_disks_also_on_another_node_than_its_template() {
    let far = DB.replace("db = { host = 31", r#"far = { host = 32, node = "pve2""#);
    let lab = cluster(&[DB, &far], "nas");
    lab.order(json!(["write", 9013, "scsi0", "fresh"]));
    for (id, slot) in [(2031, "scsi0"), (2031, "scsi1"), (2032, "scsi0"), (2032, "scsi1")] {
        lab.order(json!(["write", id, slot, "used"]));
    }
    let (before, volumes) = (lab.guest(2031)["config"].take(), lab.order(json!(["volumes"])));
    lab.baobab("rebuild staging db --yes").exits(3).says("the data disks of db go too").says("--keep-data");
    lab.baobab("rebuild staging db --yes --keep-data").exits(3).says("keeps scsi1").says("--allow-destroy db");

    lab.baobab("rebuild staging db far --keep-data --yes --allow-destroy db --allow-destroy far").ok();
    for id in [2031, 2032] {
        assert_eq!(
            [read(&lab, id, "scsi0"), read(&lab, id, "scsi1"), lab.guest(id)["power"].take()],
            ["fresh", "used", "running"]
        );
    }
    let after = lab.guest(2031)["config"].take();
    assert_eq!([&after["net0"], &after["scsi1"]], [&before["net0"], &before["scsi1"]]);
    assert_eq!(lab.order(json!(["volumes"])).as_array().unwrap().len(), volumes.as_array().unwrap().len());
    assert_eq!((lab.vm_ids(), ids(&lab, "staging", "far").len()), (vec![2031, 2032, 9013], 1));
    assert_eq!(lab.ran(), ["site db", "site far"]);
    is_settled(&lab, "staging");
}

#[test]
fn a_container_keeps_its_volumes_though_each_step_fails_once() {
    let lab = cluster(&[PI], "nas");
    lab.order(json!(["write", 2041, "rootfs", "used"]));
    lab.order(json!(["write", 2041, "mp0", "lists"]));
    let (rebuild, before) =
        ("rebuild staging pi --keep-data --yes --allow-destroy pi", lab.guest(2041)["config"].take());

    lab.order(json!(["add_snapshot", 2041, "good", "", 1]));
    lab.baobab(rebuild).exits(3).says("snapshots tie the volumes of pi to its old system: good");
    lab.baobab("snapshot delete staging good --yes").ok();

    for (task, id) in [("move_volume", 2041), ("vzdestroy", 2041), ("vzcreate", 2041), ("move_volume", 100)] {
        lab.order(json!(["fail_task", task, id, "it broke"]));
        lab.baobab(rebuild).exits(1).says("it broke").says("Next baobab rebuild staging pi --keep-data");
        if task == "vzcreate" {
            lab.order(json!(["add_ct", 2041, "stranger"]));
            lab.baobab(rebuild).exits(3).says("the id 2041 of pi has meanwhile gone to stranger");
            lab.order(json!(["remove", 2041]));
        }
    }
    lab.baobab("up staging --yes").exits(3).says("the rebuild of pi was cut");
    lab.baobab(rebuild).ok();
    assert_eq!([read(&lab, 2041, "rootfs"), read(&lab, 2041, "mp0")], [json!(null), json!("lists")]);
    assert_eq!((lab.vm_ids(), &lab.guest(2041)["config"]["net0"]), (vec![2041, 9013], &before["net0"]));
    assert_eq!(ids(&lab, "staging", "pi").len(), 1, "a backup without its volumes would be the newest");
    is_settled(&lab, "staging");
}
