//! Terragrunt as the binary, with the real one.

use crate::harness::Lab;

const NET: &str = "live/dev/net/terragrunt.hcl";
const APPS: &str = "live/dev/apps/terragrunt.hcl";
const HOSTS: &str = "environments/dev/inventory/hosts.yml";

const ROOT: &str = r#"remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite_terragrunt" }
  config   = { path = "${get_parent_terragrunt_dir()}/../states/${path_relative_to_include()}.tfstate" }
}
generate "site" {
  path      = "site.tf"
  if_exists = "overwrite_terragrunt"
  contents  = "locals { site = \"north\" }"
}
"#;
const NET_MODULE: &str = r#"variable "prefix" {}
resource "terraform_data" "net" { input = var.prefix }
output "prefix" { value = terraform_data.net.output }
"#;
const VM_MODULE: &str = r#"variable "prefix" {}
variable "hosts" { type = map(number) }
resource "terraform_data" "vm" {
  for_each         = var.hosts
  triggers_replace = "${var.prefix}.${each.value}"
  provisioner "local-exec" { command = "echo ${self.triggers_replace} >> $HOME/made" }
}
output "vms" {
  value = { for name, host in var.hosts :
    name => { ip = "${var.prefix}.${host}", vars = { ansible_connection = "local", site = local.site } }
  }
}
"#;

fn unit(module: &str, rest: &str) -> String {
    let include = "include \"root\" { path = find_in_parent_folders(\"root.hcl\") }";
    format!("{include}\nterraform {{\n  source = \"../../../modules//{module}\"\n}}\n{rest}\n")
}

/// apps, which sorts first, takes its prefix from net.
fn two_units() -> Lab {
    let lab = Lab::empty();
    let apps = r#"dependency "net" {
  config_path  = "../net"
  mock_outputs = { prefix = "10.66.6" }
}
inputs = { prefix = dependency.net.outputs.prefix, hosts = { app = 6 } }"#;
    lab.write("live/root.hcl", ROOT).write("modules/net/main.tf", NET_MODULE).write("modules/vm/main.tf", VM_MODULE);
    lab.write(NET, unit("net", r#"inputs = { prefix = "10.99.4" }"#)).write(APPS, unit("vm", apps));
    lab.write("baobab.yml", "terraform: { binary: terragrunt }\nplaybooks: { site: [], bootstrap: [] }\n");
    lab.write("environments/dev/environment.yml", "stacks:\n  live: { dir: \"live/{env}\" }\n");
    lab
}

fn plain(lab: &Lab, unit: &str, args: &str) {
    lab.program(&format!("terragrunt {args}")).dir(&format!("live/dev/{unit}")).run().ok();
}

#[test]
fn units_come_up_in_order_on_real_outputs_and_go_down_in_reverse() {
    let lab = two_units();
    lab.baobab("up dev --yes --stack apps").exits(3).says("apply the stack net first");
    lab.baobab("up dev --yes").ok().says("waits for the outputs of net").lacks("10.66.6");
    assert_eq!(lab.read("../home/made"), "10.99.4.6\n");
    assert!(lab.read(HOSTS).contains("north"));
    plain(&lab, "apps", "plan -detailed-exitcode");

    let said = lab.baobab("destroy dev --confirm").ok().text();
    assert!(said.find("[destroy apps] done").unwrap() < said.find("[destroy net] started").unwrap(), "{said}");
    assert!(!lab.read("states/dev/apps.tfstate").contains("10.99.4.6"));
}
