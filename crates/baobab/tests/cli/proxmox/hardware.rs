//! Guests with real hardware: they are made and stay as they are, and what the cluster lacks for them is named first.

use serde_json::{Value, json};

use super::cluster::MAIN_TF;
use super::fit::{refuses, with_hosts};
use super::line;

const UP: &str = "up staging --yes";
const EVERY_KEY: &str = r#"
    db1   = { host = 31, sockets = 2, balloon = 512, on_boot = false, disk_options = { ssd = true },
              nic_options = { firewall = true, mtu = 1400 },
              data_disks = { scsi1 = { size = 100, mount = "/srv/data", backup = false } } }
    pi1   = { host = 41, type = "lxc", memory = 512, swap = 256, nesting = true, startup = { order = 1, up_delay = 5 },
              mac = "bc:24:11:00:00:41", dhcp = true, nics = [{ bridge = "vmbr1", address = "10.30.0.41/24" }],
              data_disks = { scsi1 = { size = 1024, mount = "/srv" } } }
    nfs   = { host = 42, type = "lxc", unprivileged = false, storage = "local-zfs" }
    media = { host = 51, firmware = "uefi", efi_disk = { secure_boot = true }, machine = "q35", tpm = true,
              pci = ["igpu"], usb = ["tuner"], startup = { order = 3 },
              nics = [{ bridge = "vmbr1", vlan = 30, address = "10.30.0.51/24" }] }
    hass  = { host = 61, template = "none", managed = false, dhcp = true, mac = "BC:24:11:00:00:61", agent = true,
              image = "local:import/haos.qcow2" }
    win   = { host = 62, template = "none", started = false, iso = "local:iso/installer.iso", os = "win11",
              disk_slot = "sata0", firmware = "uefi", tpm = true }
"#;

#[test]
fn an_environment_with_every_key_applies_and_then_plans_no_change() {
    let lab = with_hosts(EVERY_KEY);
    lab.order(json!(["add_file", "local:import/haos.qcow2"]));
    lab.baobab("doctor staging").says("the token has the privileges").says("the pci mapping igpu has a device on pve1");
    lab.baobab(UP).ok();
    lab.baobab("plan staging --detailed-exitcode").ok();

    let media = lab.guest(2051)["config"].take();
    let has = |key: &str, words: &str| assert!(media[key].as_str().unwrap().contains(words), "{key} in {media}");
    for (key, words) in [
        ("bios", "ovmf"),
        ("efidisk0", "pre-enrolled-keys=1"),
        ("tpmstate0", "v2.0"),
        ("hostpci0", "mapping=igpu"),
        ("usb0", "mapping=tuner"),
        ("net1", "tag=30"),
        ("ipconfig1", "10.30.0.51/24"),
        ("startup", "order=3"),
    ] {
        has(key, words);
    }
    let rows = lab.json("status staging").ok().rows();
    let off: Vec<&Value> = rows.iter().filter(|row| row["power"] != "running").map(|row| &row["host"]).collect();
    assert_eq!((rows.len(), off), (6, vec![&json!("win")]));

    lab.done();
    lab.baobab("snapshot create staging first --host win").ok();
    lab.baobab("rollback staging first --host win --yes --allow-destroy win").ok();
    assert_eq!(lab.guest(2062)["power"], "stopped");

    let run = lab.json("rebuild staging win --yes").exits(3);
    assert_eq!(line(&run, "win"), "replace | as asked | comes back with empty disks and no system | DISKS ARE LOST");
    lab.edit(MAIN_TF, "\"q35\", tpm = true,", "\"q35\",");
    lab.baobab(UP).exits(3).says("LOSES ITS TPM").says("--allow-destroy media");
}

#[test]
fn what_the_cluster_or_the_token_lacks_is_named_with_its_host() {
    let lab = with_hosts(
        r#"media = { host = 51, pci = ["gpu"], usb = ["tuner"], node = "pve2", startup = { order = 3 } }
           hass = { host = 61, template = "none", iso = "local:iso/haos.iso", mac = "BC:24:11:00:00:64" }"#,
    );
    lab.order(json!(["add_vm", 100, "router"]));
    lab.order(json!(["power", 100, "running"]));
    let run = lab.baobab(UP).exits(3).says("there is no pci mapping gpu\n  for media").says("the token sees: igpu");
    run.says("the usb mapping tuner has no device on pve2\n  for media")
        .says("pve1 has no file local:iso/haos.iso\n  for hass")
        .says("the mac BC:24:11:00:00:64, meant for hass, is that of router on pve1");

    let mut role: Vec<String> = serde_json::from_value(lab.order(json!(["grants"]))["/"].take()).unwrap();
    role.retain(|privilege| privilege != "Sys.Modify" && privilege != "Mapping.Use");
    lab.order(json!(["grant_only", { "/": role }]));
    let run = lab.baobab("doctor staging").exits(1).says("the token lacks Mapping.Use on /mapping/usb/tuner");
    run.says("the token lacks Sys.Modify on /").says("for a VM's startup").lacks("there is no usb mapping");
    refuses(&lab, UP, "the token lacks Sys.Modify on /");
}

#[test]
fn a_half_made_vm_with_a_fixed_mac_is_tried_again_at_once_but_later_needs_its_name() {
    let lab = with_hosts(r#"db1 = { host = 31, disk = 4, mac = "BC:24:11:00:00:31" }"#);
    lab.order(json!(["fail_task", "qmstart", 2031, super::BUSY]));
    lab.baobab(UP).ok().says("try 1 of 3 failed");
    assert_eq!(lab.done(), ["db1: clone, start failed, destroy, clone, start"]);

    // A backup that was restored over it would have the same MAC.
    lab.order(json!(["fail", "POST", "/2031/status/start", 403, "Permission check failed"]));
    lab.baobab("rebuild staging db1 --yes --allow-destroy db1").exits(1);
    lab.baobab(UP).exits(3).says("--allow-destroy db1").lacks("was never finished");
}

#[test]
fn a_card_goes_and_a_clone_is_let_be_as_the_hints_say() {
    let card = r#"nics = [{ bridge = "vmbr1", address = "10.30.0.31/24" }]"#;
    let lab = with_hosts(&format!("db1 = {{ host = 31, {card} }}"));
    lab.make("staging");
    lab.edit(MAIN_TF, card, "");
    refuses(&lab, UP, "the provider can't take the address off its card net1");
    lab.order(json!(["configure", 2031, { "ipconfig1": null }]));
    let run = lab.json(UP).ok();
    assert_eq!(line(&run, "db1"), "update | card net1 removed | new host keys at its next start | may cut SSH");
    assert_eq!(lab.done(), ["db1: config"]);

    lab.edit(MAIN_TF, "host = 31,", "host = 31, template = \"none\",");
    let run = lab.json("up staging --yes --allow-destroy db1").exits(3).says("is being deleted");
    let notes = run.plan()["notes"].take();
    let is_move = |note: &&Value| note["details"][0] == "moved {";
    let block = notes.as_array().unwrap().iter().find(is_move).unwrap()["details"].as_array().unwrap();
    lab.append(MAIN_TF, &block.iter().map(|line| format!("{}\n", line.as_str().unwrap())).collect::<String>());
    lab.baobab(UP).ok();
    assert_eq!(lab.done(), ["db1: config"]);
}

#[test]
fn a_vm_with_proxmoxs_default_controller_is_imported_only_once_that_is_named() {
    let lab = with_hosts(
        r#"nas = { host = 31, vm_id = 102, template = "none", managed = false, on_boot = false, cpu_type = "qemu64",
           memory = 2048, disk = 4, disk_options = { discard = false, iothread = false } }"#,
    );
    lab.order(json!(["add_vm", 102, "nas"]));
    lab.order(json!(["configure", 102, { "scsihw": null, "memory": 2048 }]));
    lab.order(json!(["power", 102, "running"]));
    let to = r#"module.vms.proxmox_virtual_environment_vm.plain["nas"]"#;
    lab.append(MAIN_TF, &format!("import {{\n  to = {to}\n  id = \"pve1/102\"\n}}\n"));
    refuses(&lab, UP, "the provider would give it another SCSI controller");

    lab.order(json!(["configure", 102, { "scsihw": "lsi" }]));
    let before = lab.guest(102);
    assert_eq!(line(&lab.json(UP).ok(), "nas"), "import |  | nothing changes on the guest");
    assert_eq!((lab.done(), lab.guest(102)), (vec!["nas: config".into()], before));
}
