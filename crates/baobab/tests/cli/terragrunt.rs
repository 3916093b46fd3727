//! Terragrunt as the binary, with the real one.

use crate::harness::{Lab, Signal};
use crate::s3;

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

/// apps alone, with a prefix of its own.
fn one_unit() -> Lab {
    let lab = two_units();
    lab.remove("live/dev/net").write(APPS, unit("vm", r#"inputs = { prefix = "10.99.4", hosts = { app = 6 } }"#));
    lab
}

fn in_terraform_block(lab: &Lab, file: &str, blocks: &str) {
    lab.edit(file, "terraform {\n", &format!("terraform {{\n{blocks}\n"));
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

#[test]
fn a_lab_that_terragrunt_made_is_taken_over_with_an_empty_plan_and_its_guards() {
    let lab = two_units();
    plain(&lab, "", "run --all --non-interactive apply");
    lab.baobab("inventory dev").ok();
    lab.baobab("plan dev --detailed-exitcode").exits(0);
    lab.baobab("status dev").ok().says("10.99.4.6");

    lab.edit(APPS, "app = 6", "app = 7").baobab("drift dev").says("app would be replaced");
    lab.baobab("up dev --yes").exits(3).says("--allow-destroy app");
    lab.edit(APPS, "app = 7", "app = 6").baobab("rebuild dev app --yes --allow-destroy app").ok();
    assert_eq!(lab.read("../home/made"), "10.99.4.6\n10.99.4.6\n");

    lab.remove("states/dev/apps.tfstate").baobab("up dev --yes").exits(3).says("--start-afresh");
}

#[test]
fn no_mock_is_applied_where_it_fills_a_gap_or_is_in_a_plan_of_plain_terragrunt() {
    let lab = two_units();
    let mocked = lab.path("../mocked.tfplan");
    plain(&lab, "apps", &format!("plan -out={}", mocked.display()));
    plain(&lab, "net", "apply -auto-approve");
    lab.call("tf dev --stack apps -- apply").arg(mocked).run().exits(3).says("may have been made on them");

    lab.edit(APPS, "\"10.66.6\" }", "\"10.66.6\", host = 66 }\n  mock_outputs_merge_strategy_with_state = \"shallow\"");
    lab.edit(APPS, "app = 6", "app = dependency.net.outputs.host");
    lab.baobab("up dev --yes").exits(3).says("mock_outputs may stand in for host");
    assert!(!lab.exists("../home/made"));
}

#[test]
fn a_saved_plan_is_applied_as_it_was_made_and_is_stale_once_an_included_file_changes() {
    let lab = one_unit();
    lab.edit(APPS, "\"10.99.4\"", "get_env(\"PREFIX\")");
    lab.call("plan dev --out ../next.baobab-plan").env("PREFIX", "10.99.4").run().ok();
    let up = || lab.call("up dev --plan ../next.baobab-plan").env("PREFIX", "10.99.5").run();
    lab.edit("live/root.hcl", "north", "south");
    up().exits(3).says("live/root.hcl has changed");
    lab.write("live/root.hcl", ROOT);
    up().ok();
    assert_eq!(lab.read("../home/made"), "10.99.4.6\n");
}

#[test]
fn a_unit_keeps_its_hooks_var_files_secrets_and_protection() {
    let lab = one_unit();
    let blocks = r#"extra_arguments "files" {
  commands           = get_terraform_commands_that_need_vars()
  required_var_files = ["${get_terragrunt_dir()}/../../hosts.tfvars"]
}
after_hook "note" {
  commands = ["apply"]
  execute  = ["sh", "-c", "echo hook $TF_VAR_token | tee -a $HOME/made"]
}"#;
    in_terraform_block(&lab, APPS, blocks);
    lab.write("live/hosts.tfvars", "hosts = { app = 8 }\n").write("../token", "token-marker-55d0");
    lab.append("modules/vm/main.tf", "variable \"token\" { sensitive = true }\n");
    lab.edit(APPS, "inputs = {", "inputs = { token = file(\"${get_env(\"HOME\")}/../token\"),");
    lab.append(APPS, "prevent_destroy = true\nterraform_binary = \"terraform\"\n");
    lab.append("baobab.yml", "vars: { prefix: 10.99.9 }\n");

    lab.baobab("-v up dev --yes").ok().says("terraform, state").lacks("token-marker");
    assert_eq!(lab.read("../home/made"), "10.99.4.8\nhook token-marker-55d0\n");
    assert_eq!(lab.sh("grep -rl token-marker .").stdout, "");
    lab.baobab("destroy dev --confirm").ok().says("is kept");
    lab.baobab("destroy dev --confirm --allow-destroy stack:apps").exits(1).says("prevent_destroy");
    assert!(lab.read("states/dev/apps.tfstate").contains("10.99.4.8"));
}

#[test]
fn a_trees_vars_win_over_the_inputs_of_the_units_that_declare_them() {
    let lab = two_units();
    lab.write("environments/dev/environment.yml", "stacks:\n  live: { dir: live/dev, vars: { host: { app: 9 } } }\n");
    lab.baobab("plan dev").exits(1).says("none of its units declares").says("did you mean hosts?");
    lab.edit("environments/dev/environment.yml", "host:", "hosts:").baobab("up dev --yes").ok();
    assert_eq!(lab.read("../home/made"), "10.99.4.9\n");
}

#[test]
fn an_encrypted_var_file_reaches_a_unit_and_is_left_nowhere_in_clear() {
    let mut lab = one_unit();
    lab.sh("age-keygen -o ../key").ok();
    lab.set_env("SOPS_AGE_KEY_FILE", lab.path("../key"));
    lab.write("dev.tfvars", "token = \"sops-marker-19c4\"\n");
    lab.sh("sops --encrypt --in-place --age $(age-keygen -y ../key) dev.tfvars").ok();
    lab.edit("environments/dev/environment.yml", "\" }", "\", var_files: [\"{env}.tfvars\"] }");
    lab.append("modules/vm/main.tf", "variable \"token\" {}\n");
    lab.edit("modules/vm/main.tf", ">> $HOME/made", "${var.token} | tee $HOME/made");
    lab.edit(APPS, "inputs = {", "inputs = { token = \"loses\",");
    in_terraform_block(
        &lab,
        APPS,
        "extra_arguments \"a\" {\ncommands = [\"plan\", \"apply\"]\narguments = [\"-var=prefix=10.99.7\"]\n}",
    );

    lab.baobab("-v up dev --yes").ok().lacks("sops-marker");
    assert_eq!(lab.read("../home/made"), "10.99.7.6 sops-marker-19c4\n");
    assert_eq!(lab.sh("grep -rl sops-marker .").stdout, "");
}

#[test]
fn validate_runs_nothing_of_a_units_and_doctor_does() {
    let lab = one_unit();
    lab.append(APPS, "locals { mark = run_cmd(\"sh\", \"-c\", \"touch $HOME/ran-a-command\") }\n");
    lab.baobab("validate").ok().says("live/dev/apps was not planned").says("not all checked");
    assert!(!lab.exists("../home/ran-a-command"));
    lab.baobab("doctor dev").ok().says("terragrunt version").says("a plan can be made, with 1 change");
    assert!(lab.exists("../home/ran-a-command"));

    lab.append(APPS, "dependencies { paths = [local.token + 1] }\n");
    lab.edit(APPS, "locals { mark", "locals {\n token = \"typo-marker\"\n mark").edit(
        APPS,
        "command\") }",
        "command\")\n}",
    );
    lab.baobab("plan dev").exits(1).says("terragrunt.hcl line").lacks("typo-marker");
    lab.append("live/root.hcl", "locals { token = \"typo-marker }\n").append("modules/vm/main.tf", "locals {\n");
    lab.baobab("validate").exits(1).says("live/root.hcl line 11").says("modules/vm/main.tf").lacks("typo-marker");
}

#[test]
fn a_state_in_the_cache_is_used_with_a_warning_and_can_be_moved_out() {
    let lab = one_unit();
    lab.write("live/root.hcl", &ROOT[ROOT.find("generate \"site\"").unwrap()..]);
    plain(&lab, "apps", "apply -auto-approve");
    lab.baobab("up dev --yes").ok().says("lies in Terragrunt's cache").says("no resource changes");

    lab.write("live/root.hcl", ROOT).baobab("up dev --yes").exits(3).says("--migrate-state");
    lab.baobab("plan dev --migrate-state").ok().says("moved the state");
    lab.remove("live/dev/apps/.terragrunt-cache").baobab("plan dev --detailed-exitcode").exits(0);
    assert_eq!(lab.read("../home/made"), "10.99.4.6\n");
}

#[test]
fn an_interruption_reaches_terraform_once_and_its_state_is_saved() {
    let lab = one_unit();
    lab.edit("modules/vm/main.tf", ">> $HOME/made", ">> $HOME/made; test -e $HOME/again || exec sleep 900");
    let mut up = lab.call("up dev --yes").spawn();
    up.wait_until("the machine is being made", || lab.exists("../home/made"));
    up.signal_group(Signal::SIGINT);
    up.wait().exits(130);
    assert!(lab.read("states/dev/apps.tfstate").contains("tainted"));
    lab.write("../home/again", "").baobab("up dev --yes").ok();
    assert!(!lab.read("states/dev/apps.tfstate").contains("tainted"));
}

#[test]
fn a_units_bucket_is_never_made_and_its_unsaved_state_outlasts_the_cache() {
    let mut lab = one_unit();
    let server = s3::server(&mut lab);
    let config = s3::settings("states", "${path_relative_to_include()}.tfstate");
    let local = ROOT.lines().nth(3).unwrap();
    lab.write("live/root.hcl", ROOT.replace("\"local\"", "\"s3\"").replace(local, &format!("config = {{\n{config}}}")));
    let with_leave = lab.call("up dev --yes").env("TG_BACKEND_BOOTSTRAP", "true").env("TG_NON_INTERACTIVE", "true");
    with_leave.run().exits(1).says("the state's bucket doesn't exist");

    s3::request(&lab, "PUT", "states", "");
    lab.edit("modules/vm/main.tf", ">> $HOME/made", &format!(">> $HOME/made; kill -9 {}", server.pid()));
    lab.baobab("up dev --yes").exits(1).says("live/dev/apps/errored.tfstate");
    let _server = s3::server(&mut lab);
    lab.remove("live/dev/apps/.terragrunt-cache").baobab("up dev --yes").exits(3).says("errored.tfstate");
    lab.baobab(&format!("tf dev -- force-unlock -force {}", s3::lock_id(&lab, "dev/apps.tfstate"))).ok();
    lab.baobab("tf dev -- state push errored.tfstate").ok();
    lab.remove("live/dev/apps/errored.tfstate").baobab("up dev --yes").ok();
    assert_eq!(lab.read("../home/made"), "10.99.4.6\n");
    plain(&lab, "apps", "plan -detailed-exitcode");
}

#[test]
fn a_new_environment_gets_the_units_without_their_caches_and_never_their_states() {
    let lab = one_unit();
    lab.edit("live/root.hcl", "path_relative_to_include()", "basename(get_terragrunt_dir())");
    lab.baobab("up dev --yes").ok();
    lab.baobab("env new prod --from dev").ok();
    assert!(lab.exists("live/prod/apps/terragrunt.hcl") && !lab.exists("live/prod/apps/.terragrunt-cache"));
    lab.baobab("destroy prod --confirm").exits(3).says("would share one state").says("path_relative_to_include()");
}

#[test]
fn an_apply_outlasts_a_killed_baobab_and_is_not_made_again() {
    let lab = one_unit();
    lab.edit("modules/vm/main.tf", ">> $HOME/made", ">> $HOME/made; until test -e $HOME/go; do sleep 0.1; done");
    let mut up = lab.call("up dev --yes").spawn();
    up.wait_until("the machine is being made", || lab.exists("../home/made"));
    up.signal(Signal::SIGKILL);
    up.wait();
    let mut again = lab.call("up dev --yes").spawn();
    again.wait_for("is still at work");
    lab.write("../home/go", "");
    again.wait().ok().says("no resource changes");
    assert_eq!(lab.read("../home/made"), "10.99.4.6\n");
}
