//! What happens inside guests that are more than a clone: volumes in the sandbox, and on the test API an LXC container
//! and a VM with a data disk.

use serde_json::json;

use crate::harness::{Lab, repository};
use crate::proxmox::cluster::{Cluster, MAIN_TF};

#[test]
fn sandbox_volumes_live_as_a_vms_disks_do() {
    let mut lab = Lab::repository();
    lab.finally("baobab destroy sandbox --confirm");
    lab.write(
        "environments/sandbox/environment.yml",
        "platform: { kind: sandbox }\nssh: { key: ~/id, generate: true }\n",
    );
    lab.write("baobab.yml", "ssh: { user: ansible }\nplaybooks: { bootstrap: [] }\n");
    lab.write("playbooks/site.yml", "- { hosts: baobab_hosts, gather_facts: false, roles: [data_disks] }\n");
    let up = |keys: &str, flags: &str| {
        lab.set_hosts("terraform/environments/sandbox/main.tf", &format!("db = {{ host = 31, {keys} }}"));
        lab.baobab(&format!("up sandbox --yes {flags}"))
    };
    let disks = |one: &str, two: &str| format!(r#"data_disks = {{ scsi1 = {{ size = 1, mount = "{one}" }}, {two} }}"#);
    let on_db = |script: &str| lab.call("ssh sandbox db --").arg(script).run().ok().stdout;
    let second = r#"scsi2 = { size = 1, mount = "/srv/b" }"#;

    let warning = r#"db: unknown key "memroy""#;
    assert_eq!(up("memroy = 1", "").ok().text().matches(warning).count(), 1);
    lab.baobab("plan sandbox").ok().says(warning);
    lab.baobab("validate sandbox").ok().says(warning);
    let container = lab.baobab("tf sandbox -- output -json vms").ok().stdout;
    let container = serde_json::from_str::<serde_json::Value>(&container).unwrap()["db"]["container"].take();
    let container = container.as_str().unwrap();

    on_db("echo system >file");
    up(&disks("/srv/a", second), "").ok().says("reboots").lacks("LOST");
    on_db("mountpoint /srv/a && sudo chown ansible /srv/a && echo old >/srv/a/file");
    lab.baobab("snapshot create sandbox good").ok();
    on_db("echo new | tee file /srv/a/file /srv/a/other");
    lab.baobab("rollback sandbox good --yes --allow-destroy db").ok();
    assert_eq!(on_db("cat file /srv/a/*; stat -c %U /srv/a"), "system\nold\nansible\n");

    up(&disks("/home", second), "").exits(1).says("scsi1 would hide the files in /home");
    up(&disks("/srv/b", ""), "").exits(3).says("the data disk scsi2 is deleted").says("--allow-destroy db");
    up(&disks("/srv/b", ""), "--allow-destroy db").ok();
    assert_eq!(on_db("cat file /srv/b/*"), "system\nold\n");
    let podman = |args: &str| lab.sh(&format!("podman --runtime runc {args}")).ok();
    podman("volume ls").says(&format!("{container}_scsi1_good")).lacks(&format!("{container}_scsi2"));
    lab.baobab("snapshot delete sandbox good --yes").ok();
    podman("volume ls").lacks(&format!("{container}_scsi1_good"));

    podman(&format!("rm --force --time 0 {container}"));
    up(&disks("/srv/b", ""), "").exits(3).says("has vanished").says("the data disk scsi1 is deleted");
    up(&disks("/srv/b", ""), "--allow-destroy db").ok();
    assert_eq!(on_db("mountpoint -q /srv/b && ls /srv/b"), "");

    lab.baobab("destroy sandbox --confirm").ok();
    for listing in ["volume ls", "ps --all", "images"] {
        podman(listing).lacks(container);
    }
}

#[test]
fn a_container_with_only_roots_key_and_a_vm_with_a_data_disk_come_up_like_any_host() {
    let containers = repository().join("tests/proxmox/containers");
    let lab = Cluster::new(Some(&format!("exec '{}' \"$@\"", containers.display())));
    lab.order(json!(["add_file", "local:vztmpl/baobab-debian-13.tar.zst"]));
    let disk = r#"data_disks = { scsi1 = { size = 1, mount = "/srv/data" } }"#;
    let pi = format!(r#"pi = {{ host = 41, type = "lxc", groups = ["dns", "web"], {disk} }}"#);
    let off = "off = { host = 51, started = false }";
    lab.set_hosts(MAIN_TF, &format!("{pi}\n    db = {{ host = 31, {disk} }}\n    {off}"));
    let on = |host: &str, script: &str| lab.call(&format!("ssh staging {host} --")).arg(script).run().ok();
    let as_root = |script: &str| {
        let ssh = "ssh -F none -i ~/.ssh/id_ed25519 -oBatchMode=yes -oConnectionAttempts=90 -oStrictHostKeyChecking=accept-new";
        lab.sh(&format!("{ssh} -oUserKnownHostsFile=../known root@10.20.0.41 '{script}'"))
    };

    // As a run that was cut in the midst of the first login, which plain Ansible then finishes.
    lab.baobab("up staging --yes --limit localhost").ok();
    as_root("! command -v sudo && ! command -v python3 && useradd ansible").ok();
    let plain = "ansible-playbook -i environments/staging/inventory playbooks/bootstrap.yml --limit pi";
    let plain = lab
        .program(plain)
        .env("ANSIBLE_SSH_ARGS", "-F none -oStrictHostKeyChecking=accept-new -oUserKnownHostsFile=../known");
    plain.run().ok().says("changed=1");

    lab.baobab("up staging --yes").ok().says("[verify DNS] pi: answers match").lacks("[wait] off");
    lab.sh("curl -fsS http://10.20.0.41/").ok().says("pi");
    as_root("true").exits(255).says("Permission denied");
    on("db", "findmnt --noheadings --output FSTYPE /srv/data && echo kept | sudo tee /srv/data/file").says("ext4");

    for id in [2031, 2041] {
        lab.order(json!(["power", id, "stopped"]));
    }
    let again = lab.baobab("up staging --yes --bootstrap pi").ok().says("[bootstrap] pi: no change");
    again.says("[site] pi: no change").says("[site] db: no change");
    on("pi", "getent hosts db").says("10.20.0.31");
    on("db", "cat /srv/data/file").says("kept");

    on("pi", "touch old");
    lab.baobab("rebuild staging pi --yes --allow-destroy pi").ok().says("[bootstrap] pi: 1 changed");
    on("pi", "test ! -e old && getent hosts pi.staging.lab.example db");
}
