//! The shipped Proxmox environments: how their plans read, what is retried, and what two of them may not share.

pub mod cluster;
mod containers;
mod failures;
mod fit;
mod hardware;
mod jobs;
mod outage;

use serde_json::{Value, json};

use crate::harness::{Lab, Run, repository};
use cluster::{Cluster, MAIN_TF, SETTINGS, TFVARS};

const BUSY: &str = "can't lock file '/var/lock/qemu-server/lock-9013.conf' - got timeout";
const APP1: &str = "cores = 2, memory = 2048, disk = 20";

/// A VM's line of the plan: its action, detail and effects.
fn line(run: &Run, host: &str) -> String {
    let plan = run.plan();
    let Some(change) = plan["vms"].as_array().unwrap().iter().find(|change| change["name"] == host) else {
        panic!("{host} is not in the plan\n{run}")
    };
    let effects = change["effects"].as_array().unwrap().iter();
    let words = [&change["action"], &change["detail"]].into_iter().chain(effects);
    words.filter_map(Value::as_str).collect::<Vec<_>>().join(" | ")
}

#[test]
fn an_unconfigured_environment_says_what_to_copy_and_set_before_it_starts_terraform() {
    let lab = Lab::repository();
    lab.sh("mkdir ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519").ok();
    lab.edit(SETTINGS, "# ca_file:", "ca_file:").baobab("plan staging").exits(1).says("the CA file pve-root-ca.pem");
    for command in ["up staging --yes", "plan production"] {
        let root = format!("terraform/environments/{}", command.split(' ').nth(1).unwrap());
        lab.baobab(command)
            .exits(1)
            .says(&format!("cp {root}/terraform.tfvars.example {root}/terraform.tfvars"))
            .says("export TF_VAR_proxmox_api_token")
            .lacks("[init] started");
    }
}

#[test]
fn the_plan_says_what_each_change_does_to_a_vm() {
    let lab = Cluster::quick();
    lab.edit(MAIN_TF, APP1, &format!("{APP1}, data_disks = {{ scsi1 = {{ size = 100 }} }}"));
    lab.make("staging");
    let shipped = lab.read(MAIN_TF);

    lab.edit(MAIN_TF, "memory = 2048, disk = 20", "memory = 4096, disk = 30");
    lab.edit(MAIN_TF, "host = 11,", "host = 11, vm_id = 2111,").edit(
        MAIN_TF,
        "host = 12,",
        "host = 12, node = \"pve2\",",
    );
    let run = lab.json("plan staging").ok().lacks("DNS server");
    assert_eq!(line(&run, "app1"), "update | memory 2048 → 4096, disk scsi0 20 → 30 GiB | reboots");
    assert_eq!(line(&run, "dns1"), "replace | vm_id 2011 → 2111 | DISKS ARE LOST");
    assert_eq!(line(&run, "dns2"), "update | node_name pve1 → pve2 | migrates");

    lab.write(MAIN_TF, &shipped).edit(MAIN_TF, "disk = 20", "disk = 10").edit(TFVARS, "# resolvers", "resolvers");
    let run = lab.json("up staging --yes").exits(3).says("scsi0 would shrink from 20 to 10 GiB");
    let run = run.says("all DNS servers go down at once: dns1, dns2");
    assert!(line(&run, "dns1").ends_with("reboots | new host keys"), "{run}");
    lab.write(MAIN_TF, &shipped).edit(TFVARS, "resolvers =", "# resolvers =");

    lab.edit(MAIN_TF, "scsi1 = { size = 100 }", "");
    lab.baobab("up staging --yes").exits(3).says("DETACHES scsi1").says("--allow-destroy app1");
    assert_eq!(lab.done(), [""; 0]);

    lab.order(json!(["remove", 2012]));
    lab.order(json!(["power", 2011, "stopped"]));
    let run = lab.json("up staging --yes --allow-destroy app1").ok();
    assert!(line(&run, "dns2").contains("empty"), "{run}");
    assert_eq!(line(&run, "dns1"), "update | started false → true | starts");
    assert_eq!(lab.done(), ["app1: config", "dns1: start", "dns2: clone, resize, start"]);
}

#[test]
fn a_new_template_or_ssh_key_changes_no_vm_and_a_protected_one_is_refused_before_any_change() {
    let lab = Cluster::quick();
    lab.append("baobab.yml", "terraform:\n  binary: tofu\n").edit(MAIN_TF, APP1, "protection = true");
    lab.make("staging");

    lab.append(TFVARS, "templates = { debian-13 = 9113 }\n");
    lab.sh("rm ~/.ssh/id_ed25519* && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519").ok();
    assert_eq!(lab.json("plan staging").ok().planned("vms"), [""; 0]);

    lab.baobab("destroy staging --confirm").exits(3).says("app1").says("apply protection = false first");
    assert_eq!(lab.done(), [""; 0]);
}

#[test]
fn a_busy_cluster_is_tried_again_a_few_times_and_a_half_made_vm_needs_no_name() {
    let lab = Cluster::quick();
    lab.edit(MAIN_TF, "dns1 =", "# dns1 =").edit(MAIN_TF, "host = 12,", "host = 12, disk = 4,");
    lab.order(json!(["fail_task", "qmstart", 2021, BUSY]));
    lab.baobab("up staging --yes").ok().says("try 1 of 3 failed");
    assert_eq!(lab.done(), ["app1: clone, resize, start failed, destroy, clone, resize, start", "dns2: clone, start"]);

    lab.edit(MAIN_TF, "2048", "4096");
    lab.order(json!(["snapshot_lock", 2021, "backup"]));
    lab.baobab("up staging --yes").exits(1).says("VM is locked (backup)");
    assert_eq!(lab.done(), ["app1: config failed, config failed, config failed"]);
    lab.order(json!(["unlock", 2021]));

    lab.edit(MAIN_TF, "4096", "2048").edit(MAIN_TF, "vms = {", "vms = {\n    db1 = { host = 31 }");
    lab.order(json!(["fail", "POST", "/2031/status/start", 403, "Permission check failed"]));
    lab.baobab("up staging --yes").exits(1).says("Permission check failed").says("`baobab doctor` lists");
    assert_eq!(lab.done(), ["db1: clone, resize, start failed"]);

    // Of two tainted VMs, only the one that has been in use needs its name.
    lab.baobab(r#"tf staging -- taint 'module.vms.proxmox_virtual_environment_vm.vm["app1"]'"#).ok();
    let run = lab.baobab("up staging --yes").exits(3).says("was never finished");
    run.says("--allow-destroy app1").lacks("--allow-destroy db1");

    // Someone has restored a backup over the half-made one.
    lab.order(json!(["configure", 2031, { "net0": "virtio=BC:24:11:00:00:31,bridge=vmbr0" }]));
    lab.baobab("up staging --yes").exits(3).says("--allow-destroy db1");
}

#[test]
fn a_retry_does_nothing_beyond_what_was_consented_to() {
    // While the first try is at work, someone edits the files.
    let edit = format!("[ \"$1\" != stop ] || sed -i 's/host = 12,/host = 12, memory = 512,/' {MAIN_TF}");
    let lab = Cluster::new(Some(&edit)).with_local_hosts();
    lab.make("staging");

    lab.edit(MAIN_TF, "2048", "4096").edit(MAIN_TF, "host = 11,", "host = 11, cores = 2,");
    lab.fail("PUT", "/2021/config", 1, "VM is locked (backup)");
    lab.baobab("up staging --yes").exits(1).says("a retry would do more than was consented to: dns2");
    assert_eq!(lab.done(), ["app1: config failed", "dns1: shutdown, start"]);
}

#[test]
fn two_environments_may_not_share_an_address_a_vm_id_or_a_reverse_zone() {
    let lab = Cluster::quick();
    lab.make("production");

    lab.write(TFVARS, lab.read(TFVARS).replace("10.20.0.", "10.10.0.")).append(TFVARS, "vm_id_base = 1000\n");
    lab.baobab("up staging --yes")
        .exits(1)
        .says("the VM id 1011 belongs to production")
        .says("the address 10.10.0.21 belongs to production")
        .says("the reverse zone 0.10.10.in-addr.arpa belongs to production");
    assert_eq!(lab.done(), [""; 0]);
}

#[test]
fn with_proxmox_runs_a_command_in_a_lab_that_is_set_up_and_gives_its_exit_code() {
    let lab = Lab::empty();
    let script = "pwd; baobab doctor staging && baobab plan production --detailed-exitcode";
    let call = lab.program(&format!("{} sh -c", repository().join("scripts/with-proxmox").display())).arg(script);
    let call = call.env("GIT_CONFIG_GLOBAL", lab.write("callers.gitconfig", "").path("callers.gitconfig"));
    let run = call.env("WITH_PROXMOX_BAOBAB", env!("CARGO_BIN_EXE_baobab")).run().exits(2);
    let run = run.says("the template 9013 (debian-13) is on pve1").says("Plan for production");
    assert!(!std::path::Path::new(run.stdout.lines().next().unwrap()).exists(), "the copy is gone");
    assert_eq!(lab.read("callers.gitconfig"), "");
}
