//! LXC containers: what replaces one, the ways round that, and all that is done to any guest.

use serde_json::json;

use super::cluster::{Cluster, MAIN_TF};
use super::fit::{refuses, with_hosts};
use super::line;

const UP: &str = "up staging --yes";
const PI1: &str =
    r#"pi1 = { host = 41, type = "lxc", cores = 2, data_disks = { mp0 = { size = 9, mount = "/srv" } } }"#;
const ADDRESS: &str = r#"'module.vms.proxmox_virtual_environment_container.container["pi1"]'"#;

#[test]
fn a_replacement_says_why_and_its_hint_keeps_the_container() {
    let lab = with_hosts(PI1);
    lab.make("staging");

    lab.edit(MAIN_TF, "size = 9", "size = 1024");
    let run = lab.json(UP).exits(3).says("pi1 is replaced, since the provider can't resize a mount point");
    let run = run.says("first grow the volume in Proxmox").says("--allow-destroy pi1");
    let expected = "replace | mount_point.size 9G → 1T | its data on 1 mount point goes too | DISKS ARE LOST";
    assert_eq!(line(&run, "pi1"), expected);
    let grown = lab.guest(2041)["config"]["mp0"].as_str().unwrap().replace("size=9G", "size=1T");
    lab.order(json!(["configure", 2041, { "mp0": grown }]));
    assert_eq!(lab.json("plan staging").ok().planned("vms"), [""; 0]);

    lab.edit(MAIN_TF, "host = 41,", "host = 41, node = \"pve2\",");
    refuses(&lab, UP, "pi1 is replaced, since the provider can't migrate a container");
    lab.order(json!(["set_guest", 2041, "node", "pve2"]));
    refuses(&lab, UP, "pi1 has not vanished: it is on pve2 now");
    lab.baobab(&format!("tf staging -- state rm {ADDRESS}")).ok();
    lab.append(MAIN_TF, &format!("import {{\n  to = {}\n  id = \"pve2/2041\"\n}}\n", ADDRESS.trim_matches('\'')));
    let run = lab.json(UP).ok();
    assert_eq!(line(&run, "pi1"), "import |  | nothing changes on the guest");
    assert_eq!(lab.done(), [""; 0]);

    lab.edit(MAIN_TF, "host = 41,", "host = 41, nesting = false,");
    refuses(&lab, UP, "pi1: only the root@pam login may change nesting");
}

#[test]
fn a_container_has_a_status_snapshots_and_a_rebuild() {
    let lab = with_hosts(PI1);
    lab.make("staging");
    assert_eq!(lab.json("status staging").ok().rows()[0]["power"], "running");

    lab.baobab("snapshot create staging first").ok();
    lab.baobab("rollback staging first --yes").exits(3).says("--allow-destroy pi1");
    lab.baobab("rollback staging first --yes --allow-destroy pi1").ok();
    assert_eq!(lab.done(), ["pi1: snapshot, rollback"]);
    assert_eq!(lab.guest(2041)["power"], "running");

    let rebuild = "rebuild staging pi1 --yes --allow-destroy pi1";
    let template = "local:vztmpl/baobab-debian-13.tar.zst";
    lab.order(json!(["remove_file", template]));
    refuses(&lab, rebuild, &format!("pve1 has no file {template}"));
    lab.order(json!(["add_file", template]));
    lab.baobab(rebuild).ok().says("its data on 1 mount point goes too").lacks("is replaced, since");
    assert_eq!(lab.done(), ["pi1: shutdown, destroy, create"]);
}

#[test]
fn a_half_made_container_needs_its_name_once_another_stands_in_its_place() {
    let lab = with_hosts(PI1);
    lab.order(json!(["fail", "GET", "/2041/config", 403, "Permission check failed", false, null, 1]));
    lab.baobab(UP).exits(1).says("Permission check failed");
    lab.baobab("plan staging").ok().says("was never finished").lacks("--allow-destroy");

    let restored = "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:00:41,ip=10.20.0.41/24,type=veth";
    lab.order(json!(["configure", 2041, { "net0": restored }]));
    lab.baobab(UP).exits(3).says("--allow-destroy pi1");
}

/// With a bind mount, as its owner made it.
fn add_photos(lab: &Cluster) {
    let config = json!({
        "net0": "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:00:41,ip=dhcp,type=veth", "onboot": 1,
        "mp0": "/mnt/photos,mp=/photos", "features": "keyctl=1,nesting=1",
    });
    lab.order(json!(["add_ct", 300, "Photos.home", "pve1", "running", config]));
}

#[test]
fn an_adopted_container_is_never_deleted_to_be_made_again() {
    let entry = r#"photos = { host = 41, vm_id = 300, type = "lxc", template = "none", managed = false, disk = 8,
        memory = 512, data_disks = { mp0 = { bind = "/mnt/photos", mount = "/photos", backup = false } } }"#;
    let lab = with_hosts(entry);
    refuses(&lab, UP, "a container with no template can't be made");

    add_photos(&lab);
    let to = r#"module.vms.proxmox_virtual_environment_container.plain["photos"]"#;
    lab.append(MAIN_TF, &format!("import {{\n  to = {to}\n  id = \"pve1/300\"\n}}\n"));
    assert_eq!(line(&lab.json(UP).ok(), "photos"), "import |  | nothing changes on the guest");
    lab.baobab("snapshot create staging first --host photos").exits(1).says("bind mount");
    lab.done();
    refuses(&lab, "rebuild staging photos --yes --allow-destroy photos", "has no template to be made from again");

    lab.edit(MAIN_TF, "\"/photos\"", "\"/srv\"");
    refuses(&lab, UP, "photos: only the root@pam login may set mount points among which is a bind");

    lab.edit(MAIN_TF, "\"/srv\"", "\"/photos\"").edit(MAIN_TF, "host = 41, ", "");
    lab.baobab("plan staging").ok().says("it has no address, and is left out").lacks("match no");
}
