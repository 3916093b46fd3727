//! `restore` on the test API, with the real provider.

use serde_json::{Value, json};

use super::{DB, PI, cluster, ids, is_settled, read};
use crate::harness::Signal;
use crate::proxmox::cluster::{MAIN_TF, SETTINGS};

#[test]
fn a_vm_is_restored_in_place_also_after_a_failure_and_a_cut() {
    let db = DB.replace("} } }", r#"}, scsi2 = { size = 1, mount = "/tmp2", backup = false } } }"#);
    let lab = cluster(&[&db], "nas");
    let write = |slot: &str, text: &str| lab.order(json!(["write", 2031, slot, text]));
    let holds = || ["scsi1", "scsi2"].map(|slot| read(&lab, 2031, slot));
    write("scsi1", "old");
    lab.baobab("backup create staging").ok().says("backups of db leave out scsi2");
    write("scsi1", "new");
    write("scsi2", "in no backup");
    let (restore, first) = ("restore staging db --yes --allow-destroy db", ids(&lab, "staging", "db").remove(0));

    lab.order(json!(["configure", 2031, { "protection": 1 }]));
    lab.baobab("restore staging db --yes").exits(3).says("Proxmox's protection is on for db");
    lab.order(json!(["configure", 2031, { "protection": 0 }]));
    lab.order(json!(["fail_task", "qmrestore", 2031, "short read"]));
    lab.baobab(restore)
        .exits(1)
        .says(&format!("from {first}"))
        .says("short read")
        .says("Next baobab restore staging db");
    lab.baobab("up staging --yes").exits(3).says("`baobab restore staging db` finishes it");

    lab.order(json!(["take_time", 0.3]));
    let task = || {
        let journal: Value = serde_json::from_str(&lab.read(".baobab/envs/staging/journal.json")).unwrap();
        journal["restores"]["db"]["task"].as_str().map(String::from)
    };
    let (failed, mut cut) = (task(), lab.call(restore).spawn());
    cut.wait_until("another task begins", || task().is_some() && task() != failed);
    cut.signal(Signal::SIGKILL);
    cut.wait();
    lab.order(json!(["take_time", 0]));
    lab.baobab(restore).ok().says(&format!("restored db from {first}")).says("only finishes that");
    assert_eq!(holds(), ["old", "in no backup"]);
    assert_eq!(lab.guest(2031)["power"], "running");
    assert_eq!(ids(&lab, "staging", "db").len(), 2, "what was half written was backed up");
    is_settled(&lab, "staging");

    let mut terminal = lab.call("restore staging db").pty();
    terminal.answer("Apply this plan to staging?", "y").answer("Type db to go on", "db").wait().ok();
    assert_eq!(holds(), ["new", "in no backup"]);
}

#[test]
fn hosts_that_were_destroyed_or_have_vanished_come_back() {
    let lab = cluster(&[DB, PI], "pbs");
    let holds = || [read(&lab, 2031, "scsi1"), read(&lab, 2041, "mp0")];
    lab.order(json!(["write", 2031, "scsi1", "photos"]));
    lab.order(json!(["write", 2041, "mp0", "lists"]));
    lab.baobab("destroy staging --confirm").ok();

    // With no template left, the container can only be imported.
    lab.order(json!(["remove_file", "local:vztmpl/baobab-debian-13.tar.zst"]));
    lab.baobab("restore staging pi --yes").ok();
    assert_eq!(lab.vm_ids(), [2041, 9013]);
    lab.baobab("inventory staging").ok();
    assert!(lab.read("environments/staging/inventory/hosts.yml").contains("10.20.0.41"));
    lab.baobab("restore staging db --yes").ok();
    assert_eq!(holds(), ["photos", "lists"]);
    is_settled(lab.recording_playbook("bootstrap"), "staging").says("bootstrap.yml: no host is new");

    lab.order(json!(["remove", 2031]));
    lab.order(json!(["write", 2041, "mp0", "broken"]));
    lab.baobab("plan staging").ok().says("comes back empty").says("run `baobab restore staging db` instead");
    lab.order(json!(["fail_task", "vzrestore", 2041, "short read"]));
    lab.baobab("restore staging pi --yes --allow-destroy pi").exits(1).says("short read");
    lab.order(json!(["add_ct", 2041, "stranger"]));
    lab.baobab("restore staging pi --yes --allow-destroy pi").exits(3).says("--allow-destroy guest:2041");
    lab.order(json!(["remove", 2041]));
    lab.baobab("restore staging pi --yes --allow-destroy pi").ok();
    lab.baobab("restore staging db --yes").ok();
    assert_eq!(holds(), ["photos", "lists"]);
    is_settled(&lab, "staging");

    // With the state lost for good, the plan has the blocks that take the guests back.
    lab.order(json!(["add_file", "local:vztmpl/baobab-debian-13.tar.zst"]));
    lab.order(json!(["set_guest", 2031, "agent", {}]));
    let refused =
        lab.remove("terraform/environments/staging/terraform.tfstate").json("up staging --yes --start-afresh").exits(3);
    for problem in refused.summary()["problems"].as_array().unwrap() {
        problem["details"].as_array().unwrap().iter().for_each(|line| {
            lab.append(MAIN_TF, &format!("{}\n", line.as_str().unwrap()));
        });
    }
    assert_eq!(lab.json("up staging --yes --start-afresh").ok().planned("vms"), ["import pi", "import db"]);
    assert_eq!((holds(), ids(&lab, "staging", "db").len()), (["photos", "lists"].map(Value::from), 1));
}

#[test]
fn a_restored_host_gets_its_records_and_no_playbook() {
    let lab = cluster(&[DB, r#"ns = { host = 11, groups = ["dns"] }"#], "nas");
    lab.append(SETTINGS, "dns: { zone: lab.test, verify: false }\n");
    // It ties the hosts together.
    lab.append("playbooks/site.yml", "    - ansible.builtin.debug: { msg: \"{{ hostvars | length }}\" }\n");
    lab.edit(MAIN_TF, " db = ", " # db = ").baobab("up staging --yes --allow-destroy db").ok();
    lab.ran();
    // Another host's change stays pending.
    lab.edit(MAIN_TF, " # db = ", " db = ").edit(MAIN_TF, "host = 11,", "host = 11, aliases = [\"other\"], cores = 4,");
    lab.baobab("restore staging db --yes").ok();
    assert_eq!(lab.ran(), ["site ns"]);
    let zone = lab.read("environments/staging/dns/lab.test.zone");
    assert!(zone.contains("10.20.0.31") && !zone.contains("other"), "{zone}");
    assert_eq!(lab.json("plan staging").ok().planned("vms"), ["update ns"]);
}

#[test]
fn the_guests_of_a_dead_node_are_restored_on_another() {
    let on_pve2 = |host: &str| host.replacen("{ ", r#"{ node = "pve2", "#, 1);
    let lab = cluster(&[&on_pve2(DB), &on_pve2(PI)], "nas");
    lab.order(json!(["write", 2031, "scsi1", "photos"]));
    lab.order(json!(["write", 2041, "mp0", "lists"]));
    lab.baobab("backup create staging").ok();
    lab.order(json!(["set_node_offline", "pve2"]));
    lab.order(json!(["set_quorum", false]));

    let refused = lab.baobab("restore staging db --yes").exits(3).says("db is on the node pve2, which is down");
    refused
        .says("pvecm expected 1 mv /etc/pve/nodes/pve2/qemu-server/2031.conf /root/")
        .says("a node that is up: pve1");
    lab.order(json!(["set_quorum", true]));
    lab.order(json!(["remove_config", 2031]));
    lab.edit(MAIN_TF, r#"node = "pve2", "#, "");
    lab.baobab("restore staging db --yes").ok();

    // Another id needs no root, and leaves the old guest behind.
    lab.edit(MAIN_TF, r#"node = "pve2", "#, "vm_id = 2141, ");
    lab.baobab("restore staging pi --yes")
        .exits(3)
        .says("the old guest of pi stays on pve2")
        .says("--allow-destroy pi");
    lab.baobab("restore staging pi --yes --allow-destroy pi").ok();
    assert_eq!([read(&lab, 2031, "scsi1"), read(&lab, 2141, "mp0")], ["photos", "lists"]);
    assert_eq!([2031, 2141].map(|id| lab.guest(id)["power"].take()), ["running", "running"]);
    assert_eq!(lab.json("plan staging").ok().planned("vms"), [""; 0]);
}

#[test]
fn another_hosts_backup_is_taken_when_asked_for_and_gets_this_hosts_address() {
    let lab = cluster(&[DB, &DB.replace("db = { host = 31", "copy = { host = 32")], "nas");
    lab.order(json!(["write", 2031, "scsi1", "photos"]));
    let id = lab.order(json!(["add_backup", 2031, "nas", "", 60]));
    lab.baobab(&format!("restore staging copy --from {id} --yes --allow-destroy copy"))
        .ok()
        .says("not known to be of copy");
    let [db, copy] = [2031, 2032].map(|id| lab.guest(id)["config"].take());
    assert_eq!([&read(&lab, 2032, "scsi1"), &copy["name"]], ["photos", "copy"]);
    assert!(copy["ipconfig0"].as_str().unwrap().contains("10.20.0.32") && copy["net0"] != db["net0"], "{copy}");
    is_settled(&lab, "staging");
}
