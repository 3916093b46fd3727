//! Environments with several Terraform roots.

use crate::harness::{Lab, repository};

const SETTINGS: &str = r#"stacks:
  net: { dir: "live/{env}/site-a/{stack}", hosts: false }
  data:
    dir: "live/{env}/site-a/{stack}"
    inputs: { prefix: net.prefix }
  apps:
    dir: "live/{env}/{stack}"
    inputs: { prefix: net.prefix, password: data.password }
dns: { zone: lab.test, verify: false }
"#;
const PASSWORD: &str = "open-sesame-4711";

/// A resource that notes its making and its end.
fn noted(name: &str, resource: &str, body: &str) -> String {
    format!(
        r#"resource "terraform_data" "{resource}" {{
  {body}
  provisioner "local-exec" {{ command = "echo +{name} >> $HOME/order" }}
  provisioner "local-exec" {{
    when    = destroy
    command = "echo -{name} >> $HOME/order"
  }}
}}
"#
    )
}

/// A root with one host, whose address starts with `var.prefix`.
fn root_with_host(name: &str, number: u8, group: &str) -> String {
    let host = format!(
        r#"{{ ip = "${{var.prefix}}.{number}", group = "{group}", vars = {{ ansible_connection = "local" }} }}"#
    );
    let machine = noted(name, "vm", &format!("for_each = toset([\"{name}\"])"));
    format!("variable \"prefix\" {{}}\n{machine}output \"vms\" {{ value = {{ {name} = {host} }} }}\n")
}

/// net gives a prefix that is unknown until apply; data has the host nas and a password; apps needs both.
fn three_stacks() -> Lab {
    let lab = Lab::empty();
    let net = noted("net", "network", "input = \"10.99.4\"")
        + "output \"prefix\" { value = terraform_data.network.output }\n";
    let password =
        "output \"password\" {\n  value = join(\"-\", [\"open\", \"sesame\", 4711])\n  sensitive = true\n}\n";
    // The variable is not marked sensitive, so Terraform would show it.
    let login = r#"variable "password" {}
resource "terraform_data" "login" {
  input = var.password
  provisioner "local-exec" { command = "echo ${var.password} | tee $HOME/password" }
}
"#;
    lab.write("live/dev/site-a/net/main.tf", net)
        .write("live/dev/site-a/data/main.tf", root_with_host("nas", 5, "dns") + password)
        .write("live/dev/apps/main.tf", root_with_host("app", 6, "web") + login)
        .write("baobab.yml", SETTINGS)
        .write("environments/dev/environment.yml", "")
        .recording_playbook("site");
    lab
}

fn order(lab: &Lab) -> String {
    let order = lab.read("../home/order").split_whitespace().collect::<Vec<_>>().join(" ");
    lab.write("../home/order", "");
    order
}

#[test]
fn three_stacks_come_up_from_nothing_and_go_down_in_one_command_each() {
    let lab = three_stacks();
    let plan = lab.json("plan dev").ok();
    let waiting: Vec<_> = plan.planned("resources").into_iter().filter(|line| line.starts_with("unknown")).collect();
    assert!(waiting.len() == 2 && waiting[0].contains("data") && waiting[1].contains("apps"), "{waiting:?}");
    assert!(plan.planned("vms").is_empty(), "nothing is planned from a made-up prefix");

    lab.baobab("-v up dev --yes").ok().lacks(PASSWORD);
    assert_eq!(order(&lab), "+net +nas +app");
    assert_eq!(lab.ran(), ["site app", "site nas"]);
    assert_eq!(lab.read("../home/password").trim(), PASSWORD);
    let holders = lab.sh(&format!("grep -rl {PASSWORD} . | grep -v tfstate")).stdout;
    assert_eq!(holders, "", "only states hold the password");
    let zone = lab.read("environments/dev/dns/lab.test.zone");
    assert!(zone.contains("10.99.4.5") && zone.contains("10.99.4.6"), "{zone}");
    lab.baobab("plan dev --detailed-exitcode").exits(0);

    lab.baobab("destroy dev --confirm --stack net").exits(3).says("still needs net");
    lab.baobab("destroy dev --confirm").ok().lacks(PASSWORD);
    assert_eq!(order(&lab), "-app -nas -net");
}

#[test]
fn a_narrowed_run_keeps_the_other_stacks_hosts_and_destroy_leaves_a_kept_stack_with_what_it_needs() {
    let lab = three_stacks();
    lab.write("environments/dev/environment.yml", "stacks: { data: { keep: true } }\n");
    lab.baobab("up dev --yes --stack app").exits(1).says("did you mean apps?");
    lab.baobab("up dev --yes --stack apps").exits(1).says("apply the stack data first");
    lab.baobab("up dev --yes").ok();
    assert_eq!(order(&lab), "+net +nas +app");

    lab.edit("live/dev/apps/main.tf", "}.6", "}.16").edit("live/dev/site-a/data/main.tf", "}.5", "}.15");
    lab.baobab("up dev --yes --stack apps").ok();
    let hosts = lab.read("environments/dev/inventory/hosts.yml");
    assert!(hosts.contains("10.99.4.16") && hosts.contains("10.99.4.5") && !hosts.contains("10.99.4.15"), "{hosts}");

    lab.baobab("destroy dev --confirm").ok().says("stack:data").says("the kept stack data needs it");
    assert_eq!(order(&lab), "-app");
    let hosts = lab.read("environments/dev/inventory/hosts.yml");
    assert!(hosts.contains("10.99.4.5") && !hosts.contains("10.99.4.16"), "{hosts}");
    lab.baobab("destroy dev --confirm --allow-destroy stack:data").ok();
    assert_eq!(order(&lab), "-nas -net");
}

#[test]
fn a_stack_that_waited_for_its_inputs_is_asked_about_by_itself() {
    let lab = three_stacks();
    let mut up = lab.call("up dev").pty();
    up.answer("[y/N]", "y");
    up.expect("10.99.4.5");
    up.answer("[y/N]", "n");
    up.wait().exits(1);
    assert_eq!(order(&lab), "+net");
}

#[test]
fn independent_stacks_are_applied_side_by_side() {
    let lab = Lab::quick();
    for (own, other) in [("a", "b"), ("b", "a")] {
        let meet = format!("touch $HOME/{own}; timeout 120 sh -c 'until test -e $HOME/{other}; do sleep 0.1; done'");
        let root = format!(
            "resource \"terraform_data\" \"x\" {{\n provisioner \"local-exec\" {{ command = \"{meet}\" }}\n}}\n"
        );
        lab.write(&format!("{own}/main.tf"), root);
    }
    let stacks = "stacks:\n  a: { dir: a, hosts: false }\n  b: { dir: b, hosts: false }\n  \
                  vms: { dir: terraform/environments/lab, depends_on: [a, b] }\n";
    lab.write(Lab::SETTINGS, stacks).remove("playbooks/bootstrap.yml");
    lab.baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["site app1", "site dns1"]);
}

#[test]
fn a_cycle_a_missing_output_and_a_host_in_two_stacks_are_named_before_any_change() {
    let lab = three_stacks();
    lab.write("environments/dev/environment.yml", "stacks:\n  net: { depends_on: [data] }\n");
    lab.baobab("up dev --yes").exits(1).says("the stacks form a cycle").says("net → data").says("data → net");

    lab.write("environments/dev/environment.yml", "stacks:\n  data: { inputs: { prefix: net.prefx } }\n");
    lab.baobab("up dev --yes").exits(1).says("prefx").says("did you mean prefix?");

    lab.write("environments/dev/environment.yml", "")
        .edit("live/dev/site-a/net/main.tf", "terraform_data.network.output", "\"10.99.4\"")
        .edit("live/dev/apps/main.tf", "{ app =", "{ NAS =");
    lab.baobab("up dev --yes").exits(1).says("two hosts have the name");
    assert!(!lab.exists("../home/order"));
}

#[test]
fn environments_share_a_root_but_never_a_state() {
    let lab = Lab::empty();
    let root = format!("terraform {{\n  backend \"local\" {{}}\n}}\n{}", root_with_host("app", 6, "web"));
    lab.write("shared/main.tf", root).recording_playbook("site");
    for (env, prefix) in [("dev", "10.99.1"), ("prod", "10.99.2")] {
        lab.write(&format!("environments/{env}/environment.yml"), "");
        lab.write(&format!("vars/{env}.tfvars"), format!("prefix = \"{prefix}\"\n"));
    }
    let settings = "stacks:\n  vms:\n    dir: shared\n    var_files: \"vars/{env}.tfvars\"\n    \
                    backend: { path: \"../states/{stack}.tfstate\" }\n";
    lab.write("baobab.yml", settings);
    lab.baobab("up dev --yes").exits(3).says("dev (vms) and prod (vms) would share one state");

    lab.edit("baobab.yml", "{stack}", "{env}-{stack}");
    lab.baobab("up dev --yes").ok();
    lab.baobab("up prod --yes").ok();
    lab.baobab("destroy dev --confirm").ok();
    assert_eq!(order(&lab), "+app +app -app");
    assert!(lab.read("states/prod-vms.tfstate").contains("10.99.2.6"));
    assert!(!lab.read("states/dev-vms.tfstate").contains("10.99.1.6"));
}

#[test]
fn the_hint_for_a_shared_state_names_a_key_that_the_backend_has() {
    let lab = Lab::empty();
    lab.write("baobab.yml", "");
    lab.write("environments/dev/environment.yml", "stacks:\n  a: { dir: root }\n  b: { dir: root }\n");
    for (kind, key) in [("local", "path"), ("s3", "key"), ("gcs", "prefix"), ("http", "address"), ("pg", "schema_name")]
    {
        lab.write("root/main.tf", format!("terraform {{\n  backend \"{kind}\" {{}}\n}}\n"));
        lab.baobab("plan dev").exits(3).says("would share one state").says(&format!("backend: {{ {key}: "));
    }
}

#[test]
fn a_lab_works_under_an_odd_path_with_a_root_that_is_a_link() {
    const ODD: &str = r#"../my "lab's" ${a} $b %{c} 100% #1, d:e=f [g]*? \h café"#;
    let root = r#"terraform {
  backend "local" {}
  required_providers { proxmox = { source = "bpg/proxmox" } }
}
variable "prefix" {}
module "hosts" { source = "../module" }
resource "terraform_data" "vm" { for_each = toset(["app"]) }
output "vms" {
  value = { app = { ip = "${var.prefix}.${module.hosts.number}", vars = { ansible_connection = "local" } } }
}
"#;
    let settings = "playbooks: { site: [], bootstrap: [] }\nstacks:\n  \
                    main: { dir: link, var_files: [dev.tfvars], backend: { path: ../states/dev.tfstate } }\n";
    for binary in ["terraform", "tofu"] {
        let (mut lab, at) = (Lab::empty(), |path: &str| format!("{ODD}/{path}"));
        lab.set_env("TF_CLI_CONFIG_FILE", repository().join(".tools/provider/cli.tfrc"));
        lab.write(&at("deep/root/main.tf"), root).write(&at("dev.tfvars"), "prefix = \"10.99.4\"\n");
        lab.write(&at("deep/module/main.tf"), "output \"number\" { value = 6 }\n").write(&at("baobab.yml"), settings);
        lab.write(&at("environments/dev/environment.yml"), format!("terraform: {{ binary: {binary} }}\n"));
        std::os::unix::fs::symlink("deep/root", lab.path(&at("link"))).unwrap();
        std::os::unix::fs::symlink(ODD, lab.path("here")).unwrap();
        let baobab = |args: &str| lab.call(&format!("-C here {args}")).run();

        baobab("plan dev --out next.baobab-plan").ok();
        lab.edit(&at("deep/module/main.tf"), "6", "7");
        baobab("up dev --plan next.baobab-plan").exits(3).says("deep/module/main.tf has changed");
        baobab("up dev --yes").ok();
        assert!(lab.read(&at("deep/states/dev.tfstate")).contains("10.99.4.7"));
        assert!(lab.read(&at("environments/dev/inventory/hosts.yml")).contains("10.99.4.7"));
        baobab("tf dev -- init").ok();
        baobab("destroy dev --confirm").ok().says("deleted app");
    }
}
