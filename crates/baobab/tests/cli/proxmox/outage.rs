//! A dead node: what is out, what goes on, and that nothing is taken for deleted.

use serde_json::{Value, json};

use super::cluster::{Cluster, MAIN_TF, SETTINGS, TFVARS};

const CONTAINER: &str = "local:vztmpl/debian-13-standard_13.1-2_amd64.tar.zst";
const IMAGE: &str = r#"
resource "proxmox_download_file" "image" {
  node_name    = "pve2"
  datastore_id = "local"
  content_type = "iso"
  url          = "https://127.0.0.1/tools.iso"
  overwrite    = false
}
"#;

fn powers(lab: &Cluster) -> Vec<Value> {
    let run = lab.json("status staging").ok().says("out with pve2: dns2, pi1");
    run.rows().iter().map(|row| row["power"].clone()).collect()
}

#[test]
fn a_dead_node_stops_plans_in_few_words_and_the_rest_goes_on() {
    let lab = Cluster::quick();
    let container = format!("pi1 = {{ host = 41, type = \"lxc\", node = \"pve2\", template = \"{CONTAINER}\" }}");
    lab.edit(MAIN_TF, "dns1 =", &format!("{container}\n    # dns1 ="));
    lab.edit(MAIN_TF, "host = 12,", "host = 12, node = \"pve2\",").append(SETTINGS, "backup: { storage: pbs }\n");
    lab.baobab("up staging --yes").ok();
    lab.order(json!(["add_template", 9113, "pve2"]));
    lab.ran();
    lab.done();

    lab.order(json!(["set_node_offline", "pve2"]));
    lab.order(json!(["set_stale", "pve2"]));
    assert_eq!(powers(&lab), ["running", "node down", "node down"]);
    lab.order(json!(["set_stale", "pve2", false]));
    assert_eq!(powers(&lab), ["running", "node down", "node down"]);

    let run = lab.baobab("rebuild staging app1 --yes --allow-destroy app1").exits(1);
    let run = run.says("error: the node pve2 is down out with pve2: dns2, pi1 nothing is taken for deleted");
    let run = run.says("`baobab restore staging HOST`").lacks("pvecm");
    assert_eq!(run.text().matches("HTTP 595").count(), 1, "{run}");
    let run = lab.baobab("drift staging").says("out with pve2").says("whether there is a stray among 9113");
    run.lacks("no environment manages").lacks("would be created").lacks("baobab up");
    lab.baobab("adopt staging 9113").exits(1).says("the node pve2 is down, so nothing can be read of 9113");
    lab.baobab("snapshot create staging first --host pi1").exits(1).says("out with pve2: pi1");
    assert_eq!(lab.done(), [""; 0]);

    lab.baobab("snapshot create staging first").exits(1).says("out with pve2: dns2, pi1");
    lab.baobab("backup create staging").exits(1).says("out with pve2: dns2, pi1");
    assert_eq!(lab.done(), ["app1: snapshot, vzdump"]);
    for (listing, code) in [("snapshot list staging", 1), ("backup list staging", 0)] {
        assert_eq!(lab.json(listing).exits(code).says("pve2 is down").rows().len(), 1);
    }
    let away = "ansible_connection: ssh\nansible_host: 127.0.0.1\nansible_port: 9\n";
    lab.write("environments/staging/inventory/host_vars/dns2.yml", away).append(SETTINGS, "ssh: { timeout: 1 }\n");
    let deployed = lab.call("deploy staging").env("TF_VAR_proxmox_api_token", "").run();
    deployed.exits(1).says("dns2 was not reached");
    assert!(lab.ran().concat().contains("app1"));

    lab.order(json!(["set_quorum", false]));
    let run = lab.baobab("doctor staging").exits(1).says("as root on pve1: pvecm expected 1");
    run.says("1 check failed").lacks("HTTP 595");

    lab.edit(TFVARS, &lab.url, "https://127.0.0.1:9");
    for command in ["plan staging", "snapshot list staging"] {
        let run = lab.baobab(command).exits(1).says("point the endpoint at another of the cluster");
        assert!(run.text().matches("dial tcp").count() <= 1, "{run}");
    }
}

#[test]
fn with_no_guest_on_the_dead_node_its_files_and_the_quorum_still_count() {
    let lab = Cluster::quick();
    lab.edit(MAIN_TF, "dns2 =", "# dns2 =").append(MAIN_TF, IMAGE);
    lab.make("staging");
    lab.order(json!(["set_node_offline", "pve2"]));
    // The provider would try a 595 for a minute, and then conclude the same as from this.
    lab.order(json!(["fail", "GET", "/pve2/storage/local/content", 403, "Permission check failed"]));
    let run = lab.baobab("up staging --yes").exits(3).says("the node pve2 is down");
    run.says("Terraform can't read proxmox_download_file.image there");

    lab.baobab("tf staging -- state rm proxmox_download_file.image").ok();
    lab.edit(MAIN_TF, IMAGE, "");
    lab.order(json!(["set_quorum", false]));
    lab.baobab("rebuild staging app1 --yes --allow-destroy app1").exits(3).says("pvecm expected 1");
    assert_eq!(lab.done(), [""; 0]);
}
