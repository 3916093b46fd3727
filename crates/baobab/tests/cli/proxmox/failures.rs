//! When Proxmox says no, through the provider or to baobab itself: the cause, the way out, and no further change.

use serde_json::json;

use super::cluster::{Cluster, MAIN_TF, SETTINGS, TFVARS, TOKEN};

/// The one goes through the provider first, and the other through baobab's own client.
const BOTH_WAYS: [&str; 2] = ["up staging --yes", "snapshot create staging first"];

#[test]
fn a_wrong_token_or_certificate_and_a_timeout_are_told_apart() {
    let lab = Cluster::quick();
    lab.make("staging");
    lab.edit(MAIN_TF, "2048", "4096");
    let with_token = |command: &str, token: &str| lab.call(command).env("TF_VAR_proxmox_api_token", token).run();
    for command in BOTH_WAYS {
        let run = with_token(command, &TOKEN.replace("aa", "bb")).exits(1).says("Proxmox refused the token");
        run.says("has not expired").lacks("6d61726b");
    }
    with_token("snapshot list staging", &format!("PVEAPIToken={TOKEN}")).exits(1).says("malformed").lacks("6d61726b");

    lab.edit(TFVARS, "127.0.0.1", "localhost");
    for command in BOTH_WAYS {
        lab.baobab(command).exits(1).says("localhost").says("pvecm updatecerts --force").lacks("platform.ca_file");
    }
    // Only the provider has the wrong name.
    let settings = lab.read(SETTINGS);
    lab.edit(SETTINGS, "  ca_file:", &format!("  endpoint: {}\n  ca_file:", lab.url));
    lab.baobab("doctor staging").exits(1).says("pvecm updatecerts --force");
    lab.write(SETTINGS, settings);
    lab.edit(TFVARS, "localhost", "127.0.0.1").edit(SETTINGS, "  ca_file:", "  # ca_file:");
    for command in BOTH_WAYS {
        lab.baobab(command).exits(1).says("certificate").says("platform.ca_file");
    }

    lab.edit(SETTINGS, "  # ca_file:", "  timeout: 1\n  ca_file:");
    lab.order(json!(["hang", true]));
    lab.baobab("snapshot list staging").exits(1).says("did not answer in time").says("platform.timeout");
    lab.baobab("status staging").says("did not answer in time").says("app1");
    assert_eq!(lab.done(), [""; 0]);
}

#[test]
fn a_missing_privilege_is_named_and_hidden_vms_are_not_made_again() {
    let lab = Cluster::quick();
    lab.make("staging");
    let role: Vec<String> = serde_json::from_value(lab.order(json!(["grants"]))["/"].take()).unwrap();
    let without = |gone: &[&str]| Vec::from_iter(role.iter().filter(|name| !gone.contains(&name.as_str())));

    lab.order(json!(["grant_only", { "/": without(&["VM.Snapshot", "VM.Config.Memory", "Sys.Audit", "VM.Clone"]) }]));
    lab.baobab("snapshot create staging first --host app1").exits(1).says("privilege (403)").says("VM.Snapshot");
    lab.baobab("rebuild staging app1 --yes --allow-destroy app1").exits(3).says("lacks VM.Clone on /vms/9013");
    lab.edit(MAIN_TF, "2048", "4096");
    lab.baobab("up staging --yes").exits(1).says("VM.Config.Memory").says("`baobab doctor` lists");
    lab.edit(MAIN_TF, "4096", "2048, node = \"pve2\"");
    lab.baobab("up staging --yes").exits(3).says("the token lacks Sys.Audit on /");
    assert_eq!(lab.done(), ["app1: snapshot failed, config failed"]);

    // Without this the provider can't refresh, and doctor still finds the cause.
    lab.order(json!(["grant_only", { "/": without(&["Datastore.Audit"]) }]));
    lab.baobab("doctor staging").exits(1).says("the token lacks Datastore.Audit on /storage/local-lvm");

    // Terraform would take the VMs for gone, and make them again.
    lab.order(json!(["grant_only", { "/": role, "/vms/2021": without(&["VM.Audit"]) }]));
    for command in ["plan staging", "up staging --yes"] {
        lab.baobab(command).exits(3).says("lacks VM.Audit on /vms/2021").lacks("[apply]");
    }
    assert_eq!(lab.done(), [""; 0]);
}

#[test]
fn a_dead_node_or_a_failed_task_is_named_and_the_same_command_finishes_later() {
    let lab = Cluster::quick();
    lab.edit(MAIN_TF, "host = 12,", "host = 12, node = \"pve2\",");
    lab.order(json!(["set_node_offline", "pve2"]));
    lab.baobab("up staging --yes").exits(3).says("the node pve2 is offline or unknown").says("for dns2");
    lab.order(json!(["set_node_offline", "pve2", false]));
    lab.make("staging");

    lab.edit(MAIN_TF, "disk = 20", "disk = 30");
    lab.order(json!(["set_node_offline", "pve2"]));
    for command in ["up staging --yes", "destroy staging --confirm"] {
        lab.baobab(command).exits(1).says("out with pve2: dns2").says("`baobab restore staging dns2`");
    }
    assert_eq!(lab.done(), [""; 0]);

    lab.order(json!(["set_node_offline", "pve2", false]));
    lab.order(json!(["fail_task", "resize", 2021, "error resizing volume: insufficient free space"]));
    lab.baobab("up staging --yes").exits(1).says("insufficient free space").says("Task History");
    assert_eq!((lab.done(), lab.ran()), (vec!["app1: resize failed".into()], vec![]));
    lab.baobab("up staging --yes").ok();
    assert_eq!(lab.done(), ["app1: resize"]);
}

#[test]
fn where_baobab_cannot_ask_the_providers_own_errors_get_their_hints() {
    let lab = Cluster::quick();
    lab.edit(SETTINGS, "  ca_file:", "  endpoint: https://127.0.0.1:9\n  ca_file:");
    lab.order(json!(["add_vm", 2021, "photos"]));
    let photos = lab.guest(2021);
    lab.baobab("up staging --yes").exits(1).says("were not checked").says("another guest has that VM id");
    lab.order(json!(["remove", 9013]));
    lab.baobab("up staging --yes").exits(1).says("make it with the root in terraform/templates");
    assert_eq!(lab.guest(2021), photos);
}
