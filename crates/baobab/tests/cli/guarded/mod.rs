//! Nothing is lost without its name, and nothing that is owed is forgotten. The decisions are tested as tables in
//! the core; each path to them is taken once here, on machines whose disks are files.

mod losses;
mod owed;
mod ownership;

use crate::harness::Lab;

const DEV: &str = "terraform/environments/dev";
const PROD: &str = "terraform/environments/prod";

/// `hold` in the home folder keeps a create at work, and `fail` makes it fail.
const MAIN: &str = r#"resource "terraform_data" "vm" {
  for_each         = local.vms
  input            = try(each.value.size, 1)
  triggers_replace = try(each.value.generation, 0)
  provisioner "local-exec" {
    command = "cd; echo blank > disks/${each.key}; while [ -e hold ]; do sleep 0.05; done; [ ! -e fail ]"
  }
  provisioner "local-exec" {
    when    = destroy
    command = "cd; rm -f disks/${each.key}; echo ${each.key} >> destroyed"
  }
}
output "vms" {
  value = { for name, vm in local.vms : name => merge(vm, { vars = { ansible_connection = "local" } }) }
}
"#;

/// With no playbooks, since Ansible's start is most of a test's cost.
fn lab() -> Lab {
    let lab = Lab::empty();
    lab.write("baobab.yml", "playbooks: { site: [] }\n").write("../home/disks/.keep", "");
    lab
}

/// Each host is its name, and perhaps more keys: `db generation=1`.
fn root(lab: &Lab, dir: &str, hosts: &[&str]) {
    let line = |host: &&str| {
        let (name, keys) = host.split_once(' ').unwrap_or((host, ""));
        let number = name.bytes().map(usize::from).sum::<usize>() % 250 + 1;
        format!("    {name} = {{ ip = \"10.99.0.{number}\", {keys} }}\n")
    };
    let vms = format!("locals {{\n  vms = {{\n{}  }}\n}}\n", hosts.iter().map(line).collect::<String>());
    lab.write(&format!("{dir}/main.tf"), MAIN).write(&format!("{dir}/vms.tf"), vms);
}

/// The machines that were destroyed since the last call.
fn destroyed(lab: &Lab) -> String {
    let log = lab.append("../home/destroyed", "").read("../home/destroyed");
    lab.remove("../home/destroyed");
    log.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The hosts that the next `up` would bootstrap.
fn owed_bootstrap(lab: &Lab) -> Vec<String> {
    let plan = lab.recording_playbook("bootstrap").json("plan dev").ok().plan();
    lab.remove("playbooks/bootstrap.yml");
    let bootstrap = plan["playbooks"].as_array().unwrap().iter().find(|entry| entry["step"] == "bootstrap").unwrap();
    serde_json::from_value(bootstrap["hosts"].clone()).unwrap()
}
