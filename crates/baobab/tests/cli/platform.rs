//! Proxmox's API, over verified TLS: doctor, status, strays and snapshots.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::Run;
use crate::proxmox::cluster::{Cluster, MAIN_TF, SETTINGS, TFVARS};

const APP1: u32 = 2021;
const DNS1: u32 = 2011;
const DNS2: u32 = 2012;

fn running_lab() -> Cluster {
    let lab = Cluster::quick();
    lab.baobab("up staging --yes").ok();
    lab.done();
    lab.ran();
    lab
}

/// The messages of a run's findings with this verdict.
fn findings(run: &Run, verdict: &str) -> Vec<String> {
    let found = run.all("finding").into_iter().filter(|finding| finding["verdict"] == verdict);
    found.map(|finding| finding["message"].as_str().unwrap().into()).collect()
}

fn snapshots(lab: &Cluster, id: u32) -> Vec<String> {
    serde_json::from_value(lab.guest(id)["snapshots"].take()).unwrap()
}

/// The next such request is answered with a task that ends in this error of Proxmox's.
fn fail_task(lab: &Cluster, method: &str, path: &str, error: &str) {
    lab.order(json!(["fail", method, path, null, null, false, error, 1]));
}

#[test]
fn doctor_passes_the_documented_token_and_names_what_the_cluster_lacks() {
    let lab = Cluster::quick();
    lab.order(json!(["unreport", 9013]));
    lab.baobab("doctor staging")
        .ok()
        .says(&format!("answers at {}", lab.url))
        .says("the token has the privileges that it needs")
        .says("the template 9013 (debian-13) is on pve1")
        .says("new disks take 52 GiB")
        .lacks("not a template")
        .lacks("files inside guests");

    let mut on_vms: Vec<String> = serde_json::from_value(lab.order(json!(["grants"]))["/"].take()).unwrap();
    on_vms.push("VM.GuestAgent.FileRead".into());
    lab.order(json!(["grant_only", { "/vms": on_vms, "/storage": on_vms, "/sdn/zones/home": on_vms, "/sdn/zones/localnetwork": on_vms }]));
    lab.edit(MAIN_TF, "disk = 20", "disk = 20, bridge = \"lab\"");
    lab.order(json!(["add_vnet", "lab", "home"]));
    lab.baobab("doctor staging").ok().says("can read the files inside guests");
    lab.order(json!(["grant_only", { "/vms": on_vms }, ["/vms"]]));
    lab.baobab("doctor staging").exits(1).says("the token lacks VM.Audit, VM.Allocate").says("Sys.Audit on /");

    on_vms.retain(|privilege| privilege != "VM.Clone");
    lab.order(json!(["grant_only", {
        "/vms": on_vms, "/storage": ["Datastore.Audit", "Datastore.AllocateSpace"], "/sdn": ["SDN.Audit"],
    }]));
    lab.order(json!(["add_vm", APP1, "pihole"]));
    lab.append(TFVARS, "templates = { debian-13 = 9113 }\n");
    lab.edit(MAIN_TF, "host = 11,", "host = 11, node = \"pve9\",").edit(
        MAIN_TF,
        "host = 12,",
        "host = 12, storage = \"tank\",",
    );
    lab.edit(MAIN_TF, "disk = 20, bridge = \"lab\"", "disk = 90000, bridge = \"vmbr9\"");
    let run = lab.json("doctor staging").exits(1);
    assert_eq!(
        findings(&run, "failed"),
        [
            "the token lacks VM.Clone on /vms",
            "the token lacks SDN.Use on /sdn/zones/localnetwork/vmbr9",
            "the token lacks SDN.Use on /sdn/zones/localnetwork/vmbr0",
            "pve1 has no bridge vmbr9",
            "the VM id 2021, meant for app1, is taken by pihole on pve1",
            "there is no template 9113",
            "the node pve9 is offline or unknown",
            "pve1 has no active storage tank",
        ]
    );
    assert!(findings(&run, "warning").iter().any(|said| said.contains("new disks take 90000 GiB")), "{run}");
    let mut failed = run.all("finding").into_iter().filter(|finding| finding["verdict"] == "failed");
    assert!(failed.all(|finding| finding["hint"].is_string()), "{run}");
}

#[test]
fn status_shows_power_and_drift_names_strays_with_import_blocks_that_work() {
    let lab = running_lab();
    lab.make("production");
    lab.order(json!(["power", DNS2, "stopped"]));
    let power = |row: &Value| format!("{} {}", row["host"].as_str().unwrap(), row["power"].as_str().unwrap_or("-"));
    let powers: Vec<String> = lab.json("status staging").rows().iter().map(power).collect();
    for expected in ["app1 running", "dns1 running", "dns2 stopped"] {
        assert!(powers.contains(&expected.into()), "{powers:?}");
    }
    lab.order(json!(["power", DNS2, "running"]));

    lab.order(json!(["add_ct", 300, "pihole"]));
    lab.order(json!(["add_vm", 301, "windows-11"]));
    lab.order(json!(["add_vm", 302, "router"]));
    lab.edit(SETTINGS, "  ca_file:", "  ignore: [302, \"windows-*\"]\n  ca_file:");
    let like_dns1 =
        lab.guest(DNS1)["config"].to_string().replace("2011", "2031").replace("dns1", "db1").replace("0.11", "0.31");
    lab.order(json!(["add_vm", 2031, "db1"]));
    lab.order(json!(["configure", 2031, serde_json::from_str::<Value>(&like_dns1).unwrap()]));
    lab.order(json!(["power", 2031, "running"]));
    // An import waits for the addresses that the agent reports.
    lab.order(json!(["set_guest", 2031, "agent", {}]));
    let run = lab.json("drift staging").exits(2);
    let mut strays = findings(&run, "drift");
    strays.retain(|said| said.starts_with("no environment manages"));
    assert_eq!(strays.len(), 2, "production's VMs, the template and the ignored are no strays\n{run}");
    let block = |name: &str| {
        let finding =
            run.all("finding").into_iter().find(|finding| finding["message"].as_str().unwrap().contains(name));
        let lines: Vec<String> = serde_json::from_value(finding.unwrap()["details"].take()).unwrap();
        lines.join("\n") + "\n"
    };
    assert!(block("pihole").contains("to = proxmox_virtual_environment_container.pihole\n  id = \"pve1/300\""));

    lab.edit(MAIN_TF, "vms = {", "vms = {\n    db1 = { host = 31, groups = [\"dns\"] }").append(MAIN_TF, &block("db1"));
    lab.done();
    let run = lab.json("up staging --yes").ok();
    assert_eq!(
        (run.planned("vms"), &run.plan()["vms"][0]["effects"]),
        (vec!["import db1".into()], &json!(["reboots"]))
    );
    assert_eq!(lab.done(), ["db1: shutdown, start"]);
}

#[test]
fn snapshots_are_taken_listed_rolled_back_and_deleted_and_a_partial_failure_names_each_host() {
    let lab = running_lab();
    lab.order(json!(["take_time", 0.01]));
    lab.baobab("snapshot create staging first").ok().says("dies with its VM");
    assert_eq!([APP1, DNS1, DNS2].map(|id| snapshots(&lab, id)), [["first"]; 3]);

    fail_task(&lab, "POST", "/nodes/pve1/qemu/2011/snapshot", "snapshot_feature_not_available");
    let run = lab.baobab("snapshot create staging second").exits(1).says("snapshot feature is not available");
    let run = run.says("as a raw file or on thick LVM");
    run.says("app1: took the snapshot second dns1: FAILED").says("dns2: took the snapshot second");
    assert_eq!([APP1, DNS1, DNS2].map(|id| snapshots(&lab, id).len()), [2, 1, 2]);
    assert_eq!(lab.json("snapshot list staging").ok().rows().len(), 5);

    lab.baobab("snapshot create staging Pending").exits(1).says("Proxmox keeps that one");
    lab.done();
    lab.baobab("rollback staging first --yes").exits(3).says("--allow-destroy app1");
    lab.baobab("rollback staging second --host dns1 --yes").exits(1).says("dns1");
    assert_eq!(lab.done(), [""; 0]);
    // The task goes on while the API doesn't answer.
    lab.fail("GET", "/status", 1, "proxy restarting");
    lab.baobab("rollback staging second --host app1 --yes --allow-destroy app1").ok();
    assert_eq!((lab.done(), lab.order(json!(["power", APP1]))), (vec!["app1: rollback".into()], json!("running")));
    lab.baobab("up staging --changed").ok();
    assert_eq!(lab.ran(), ["site app1"]);

    lab.order(json!(["snapshot_lock", DNS2, "backup"]));
    lab.baobab("rollback staging first --yes --allow-destroy app1 --allow-destroy dns1 --allow-destroy dns2")
        .exits(1)
        .says("VM is locked (backup)")
        .says("dns1: rolled back to first dns2: FAILED");
    lab.order(json!(["unlock", DNS2]));

    lab.baobab("snapshot delete staging second --yes").ok();
    assert_eq!([APP1, DNS1, DNS2].map(|id| snapshots(&lab, id)), [["first"]; 3]);
}

#[test]
fn up_snapshots_first_prints_the_way_back_and_prunes_only_its_own() {
    let lab = Cluster::quick();
    lab.make("staging");
    lab.order(json!(["add_snapshot", APP1, "baobab-auto-20200101-000000", "Taken by hand", 1]));
    lab.order(json!(["add_snapshot", APP1, "named", "Taken by baobab", 2]));
    for day in 2..8 {
        lab.order(json!([
            "add_snapshot",
            APP1,
            format!("baobab-auto-2020010{day}-000000"),
            "Taken by baobab",
            day + 10
        ]));
    }

    lab.edit(MAIN_TF, "2048", "4096");
    fail_task(&lab, "POST", "/nodes/pve1/qemu/2021/snapshot", "snapshot_feature_not_available");
    lab.baobab("up staging --yes --snapshot").exits(1).says("snapshot feature is not available");
    assert_eq!(lab.done(), ["app1: snapshot failed", "dns1: snapshot", "dns2: snapshot"]);
    assert_eq!(lab.ran(), [""; 0]);

    lab.fail("PUT", "/2021/config", 1, "the node went away");
    let run = lab.baobab("up staging --yes --snapshot").exits(1);
    let taken = snapshots(&lab, APP1).pop().unwrap();
    run.says(&format!("baobab rollback staging {taken}"));

    let kept = snapshots(&lab, APP1);
    let [by_hand, sixth, seventh] = [1, 6, 7].map(|day| format!("baobab-auto-2020010{day}-000000"));
    assert_eq!(kept, [by_hand, "named".into(), sixth, seventh, taken]);
}

#[test]
fn a_name_that_baobab_chooses_is_a_free_one() {
    let lab = Cluster::quick();
    lab.make("staging");
    lab.edit(MAIN_TF, "2048", "4096");
    for (prefix, command) in [("baobab-", "snapshot create staging"), ("baobab-auto-", "up staging --yes --snapshot")] {
        // The clock is read once, or a tick would leave a free name among them.
        let coming = lab.sh("now=$(date +%s); seq -f @%.0f $now $((now + 29)) | date -u -f - +%Y%m%d-%H%M%S").ok();
        let taken: BTreeSet<String> = coming.stdout.lines().map(|time| format!("{prefix}{time}")).collect();
        for name in &taken {
            lab.order(json!(["add_snapshot", DNS2, name, "Taken by hand", 1]));
        }
        lab.baobab(command).ok();
        let chosen = snapshots(&lab, APP1).pop().unwrap();
        assert!(chosen.starts_with(prefix) && Some(&chosen) > taken.last(), "{chosen}");
        assert!(snapshots(&lab, DNS2).contains(&chosen));
    }
}

#[test]
fn a_snapshot_is_of_the_right_guest_or_fails_and_a_stranger_is_not_rolled_back_by_a_hosts_name() {
    let lab = Cluster::quick();
    lab.make("staging");
    lab.order(json!(["set_guest", APP1, "name", "pihole"]));
    lab.order(json!(["add_snapshot", APP1, "first", "Taken by hand", 1]));
    lab.baobab("rollback staging first --yes --allow-destroy app1").exits(3).says("pihole").says("guest:2021");
    lab.order(json!(["set_guest", APP1, "name", "app1"]));

    lab.order(json!(["add_vm", 300, "app1"]));
    lab.write("hosts.ini", "[baobab_hosts]\napp1 ansible_connection=local\nnas ansible_connection=local\n");
    lab.write(
        SETTINGS,
        "platform: { kind: proxmox, ca_file: pve-root-ca.pem }\ninventory: { dir: hosts.ini, generate: false }\n",
    );
    lab.edit("baobab.yml", "dns:\n  verify: false\n", "");
    lab.baobab("snapshot create staging second").exits(1).says("several guests are called app1");
    lab.baobab("up staging --yes --snapshot --limit nas").exits(3).says("--snapshot can take none");
    lab.baobab("up staging --yes --snapshot").ok().says("no guest has their name: nas");
    assert_eq!([APP1, 300].map(|id| snapshots(&lab, id).len()), [2, 0]);
}

#[test]
fn a_rollback_that_zfs_would_refuse_is_refused_first_and_one_that_detaches_a_disk_says_so() {
    let lab = Cluster::quick();
    lab.edit(TFVARS, "local-lvm", "local-zfs");
    lab.make("staging");
    lab.order(json!(["add_snapshot", APP1, "first", "", 1]));
    lab.order(json!(["add_snapshot", APP1, "second", "", 2]));
    lab.order(json!(["attach", APP1, "scsi1", "local-zfs", 9]));
    let roll_back = |name: &str| lab.baobab(&format!("rollback staging {name} --host app1 --yes --allow-destroy app1"));
    roll_back("first").exits(3).says("local-zfs rolls back only to the newest snapshot").says("newer: second");
    assert_eq!(lab.done(), [""; 0]);
    roll_back("second").ok().says("the rollback detaches scsi1 from app1");
    assert_eq!(lab.guest(APP1)["config"]["unused0"], "local-zfs:vm-2021-disk-1");
}
