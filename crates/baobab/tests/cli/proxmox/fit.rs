//! What the cluster could not take is refused before anything changes, and what it can take goes through.

use serde_json::json;

use super::APP1;
use super::cluster::{Cluster, MAIN_TF, SETTINGS, TFVARS};

const REBUILD: &str = "rebuild staging app1 --yes --allow-destroy app1";
const REBUILT: &str = "app1: stop, destroy, clone, resize, start";

/// Staging with app1 alone.
fn one_host() -> Cluster {
    let lab = Cluster::quick();
    lab.edit(MAIN_TF, "dns1 =", "# dns1 =").edit(MAIN_TF, "dns2 =", "# dns2 =");
    lab.edit(SETTINGS, "dns:\n  zone: staging.lab.example\n", "").edit("baobab.yml", "dns:\n  verify: false\n", "");
    lab
}

/// Staging with these entries alone, and the template for containers.
pub fn with_hosts(entries: &str) -> Cluster {
    let lab = one_host();
    lab.edit(MAIN_TF, "app1 =", &format!("{entries}\n# app1 ="));
    lab.order(json!(["add_file", "local:vztmpl/baobab-debian-13.tar.zst"]));
    lab
}

#[track_caller]
pub fn refuses(lab: &Cluster, command: &str, why: &str) {
    lab.baobab(command).exits(3).says(why);
    assert_eq!(lab.done(), [""; 0]);
}

#[test]
fn nothing_is_deleted_that_cannot_be_made_again_and_no_id_is_taken_from_a_stranger() {
    let lab = one_host();
    lab.order(json!(["add_ct", 2021, "pihole"]));
    refuses(&lab, "up staging --yes", "the VM id 2021, meant for app1, is taken by pihole on pve1");
    let documented = lab.order(json!(["grants"]));
    lab.order(json!(["grant_only", { "/": documented["/"], "/vms/2021": [] }]));
    refuses(&lab, "up staging --yes", "is taken by a guest that the token can't see");
    lab.order(json!(["grant_only", documented]));
    lab.order(json!(["remove", 2021]));
    lab.make("staging");

    // What is granted on the VM itself would go with it.
    let role = &documented["/"];
    lab.order(json!(["grant_only", { "/vms/2021": role, "/vms/9013": role, "/storage": role, "/sdn": role }]));
    refuses(&lab, REBUILD, "VM.Allocate");
    lab.order(json!(["grant_only", documented]));

    lab.order(json!(["remove", 9013]));
    refuses(&lab, REBUILD, "there is no template 9013");
    lab.order(json!(["add_template", 9013, "pve2"]));
    refuses(&lab, REBUILD, "the template 9013 is on pve2, and is looked for on pve1");

    lab.append(TFVARS, "template_node = \"pve2\"\n");
    lab.edit(MAIN_TF, APP1, "vm_id = 2121, storage = \"local\", bridge = \"vmbr9\"");
    let run = lab.baobab("up staging --yes --allow-destroy app1").exits(3);
    run.says("local on pve1 takes no VMs' disks").says("pve1 has no bridge vmbr9");
    lab.edit(MAIN_TF, "vm_id = 2121, storage = \"local\", bridge = \"vmbr9\"", APP1);

    // Terraform reaches the cluster, and baobab doesn't.
    let settings = lab.read(SETTINGS);
    lab.edit(SETTINGS, "  ca_file:", "  endpoint: https://127.0.0.1:9\n  ca_file:");
    refuses(&lab, REBUILD, "Proxmox can't be asked whether the change is safe");
    lab.write(SETTINGS, settings).baobab(REBUILD).ok();
    assert_eq!(lab.done(), ["app1: stop, destroy, clone, migrate, resize, start"]);
}

#[test]
fn a_replaced_host_stays_in_its_backup_job_and_what_proxmox_would_not_remove_is_not_stopped() {
    let lab = one_host();
    let module = "terraform/modules/proxmox_vm/main.tf";
    let shipped = lab.read(module);
    lab.edit(module, "purge_on_destroy", "# purge_on_destroy");
    lab.make("staging");
    lab.order(json!(["add_job", "nightly", { "vmid": "2021" }]));
    // The provider destroys as the state says, not as the files do.
    lab.write(module, shipped);
    refuses(&lab, REBUILD, "its replacement would drop it from the backup job nightly");
    lab.baobab("up staging --yes").ok();
    assert_eq!(lab.done(), ["app1: config"]);
    lab.baobab(REBUILD).ok().lacks("nightly");
    assert_eq!(
        (lab.done(), lab.order(json!(["jobs"]))),
        (vec![REBUILT.into()], json!({ "nightly": { "vmid": "2021" } }))
    );

    lab.order(json!(["configure", 2021, { "protection": 1 }]));
    lab.order(json!(["set_guest", 2021, "ha_state", "started"]));
    lab.order(json!(["replicate", 2021]));
    let run = lab.baobab("destroy staging --confirm").exits(3).says("Proxmox's protection is on for it");
    run.says("it is in HA").says("it is in replication").says("the backup job nightly names app1 by its id");
    assert_eq!(lab.done(), [""; 0]);
}

#[test]
fn a_disk_is_never_attached_twice_or_detached_unseen() {
    let lab = one_host();
    lab.edit(MAIN_TF, APP1, "disk = 20, data_disks = { scsi2 = { size = 9 } }");
    lab.make("staging");
    lab.edit(MAIN_TF, "{ scsi2", "{ scsi1 = { size = 20 }, scsi2");
    refuses(&lab, "up staging --yes", "its new disk scsi1 would be given the volume of scsi2");

    lab.order(json!(["attach", 2021, "scsi5", "local-zfs", 500]));
    lab.edit(MAIN_TF, "scsi1 = { size = 20 }, ", "").edit(MAIN_TF, "disk = 20", "disk = 30");
    refuses(&lab, "up staging --yes --allow-destroy app1", "would detach scsi5, which Terraform doesn't know");
    lab.baobab("rebuild staging app1 --yes").exits(3).says("also goes with disks that Terraform doesn't know: scsi5");

    // As the hint says.
    lab.edit(MAIN_TF, "size = 9 }", "size = 9 }, scsi5 = { size = 500, storage = \"local-zfs\" }");
    lab.baobab("up staging --yes").ok().says("app1 also reboots");
    assert!(lab.guest(2021)["config"]["scsi5"].as_str().unwrap().starts_with("local-zfs:vm-2021-disk-0,"));
    assert_eq!(lab.done(), ["app1: shutdown, resize, start"]);
    lab.baobab("plan staging --detailed-exitcode").ok();
}

#[test]
fn a_move_or_a_new_name_ends_with_the_host_running() {
    let lab = one_host();
    lab.edit(MAIN_TF, APP1, "storage = \"nas\", node = \"pve1\"");
    lab.make("staging");
    lab.edit(MAIN_TF, "\"nas\"", "\"local-lvm\"");
    refuses(
        &lab,
        "up staging --yes --snapshot",
        "Proxmox moves no disk that has snapshots: the one that --snapshot takes",
    );
    lab.baobab("up staging --yes").ok().says("try 1 of 3 failed");
    assert_eq!(lab.done(), ["app1: shutdown, config failed, cloudinit, move_disk, start"]);

    lab.baobab("snapshot create staging first").ok();
    lab.done();
    lab.edit(MAIN_TF, "pve1", "pve2");
    refuses(&lab, "up staging --yes", "can't migrate it with snapshots on local storage: first");
    lab.baobab("snapshot delete staging first --yes").ok();
    lab.baobab("up staging --yes").ok();
    assert_eq!(lab.done(), ["app1: delete, migrate"]);

    // The one is deleted while the other, with the same id, is made.
    lab.edit(MAIN_TF, "app1 =", "web1 =").baobab("up staging --yes --allow-destroy app1").ok();
    let web1 = lab.guest(2021);
    assert_eq!([&web1["config"]["name"], &web1["node"], &web1["power"]], ["web1", "pve2", "running"]);
}
