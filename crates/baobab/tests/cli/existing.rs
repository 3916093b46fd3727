//! Repositories that were not made for baobab. Each gets its settings from `init`, then passes `plan` and `up`.

use serde_json::json;

use crate::harness::{Lab, Run};
use crate::proxmox::cluster::{Cluster, TOKEN};

/// Notes each host with its address and groups.
const SITE: &str = r#"- hosts: all
  gather_facts: false
  tasks:
    - ansible.builtin.raw: >-
        echo {{ inventory_hostname }} {{ ansible_host }} {{ group_names | reject('eq', 'baobab_hosts') | join(',') }}
        {{ motto | default('') }} >> "$HOME/ran"
"#;
const LOCAL: &str = "ansible_connection: local\n";

/// Runs `init`, sees that it only added settings files, and that each value has its reason, and gives those files.
fn adopt(lab: &Lab) -> (Run, String) {
    lab.commit();
    let run = lab.baobab("init").ok();
    let mut settings = String::new();
    for line in lab.sh("git status --short --untracked-files=all").ok().stdout.lines() {
        let file = line.strip_prefix("?? ").filter(|file| *file == "baobab.yml" || file.ends_with("/environment.yml"));
        let text = lab.read(file.unwrap_or_else(|| panic!("init changed {line}")));
        settings += &format!("# {}\n", &line[3..]);
        for line in text.lines().skip(2) {
            assert!(line.ends_with(':') || line.contains("  # ") || text.contains("UNDECIDED"), "{line}");
            settings += &format!("{line}\n");
        }
    }
    (run, settings)
}

/// What `up` ran on.
fn plan_and_up(lab: &Lab, env: &str) -> Vec<String> {
    lab.baobab(&format!("plan {env} --detailed-exitcode")).exits(2);
    lab.baobab(&format!("up {env} --yes")).ok();
    lab.baobab(&format!("plan {env} --detailed-exitcode")).exits(0);
    assert_eq!(lab.sh("git diff --stat").ok().stdout, "", "the user's files are as they were");
    lab.ran()
}

#[test]
fn the_usual_layout_needs_no_settings_and_may_have_prefix_lengths_and_nulls() {
    let lab = Lab::empty();
    let output = r#"output "vms" {
      value = {
        app1 = { ip = "10.99.0.21/24", groups = ["web", null], aliases = null, vars = null }
        gone = null
        off  = { ip = null }
      }
    }"#;
    lab.write("terraform/environments/home/main.tf", output).write("playbooks/site.yml", SITE);
    lab.write("inventories/home/group_vars/all.yml", LOCAL).commit();
    assert_eq!(plan_and_up(&lab, "home"), ["app1 10.99.0.21 web"]);
    assert!(lab.exists("inventories/home/hosts.yml") && !lab.exists("environments"));
    adopt(&lab);
    lab.baobab("plan home --detailed-exitcode").exits(0).says("site.yml on app1");
}

#[test]
fn one_root_with_other_keys_joined_tags_dhcp_and_an_ansible_folder() {
    let lab = Lab::empty();
    let root = r#"module "guests" { source = "./guests" }
    output "machines" { value = module.guests.all }
    output "count" { value = length(module.guests.all) }"#;
    // What a resource gives back is unknown until apply, as a DHCP address is.
    let guests = r#"resource "terraform_data" "vm" {
      for_each = { "100" = { name = "git", lease = "10.99.0.5" }, "101" = { name = "nas", lease = "10.99.0.6" } }
      input    = each.value
    }
    output "all" {
      value = { for id, vm in terraform_data.vm : id => {
        vm_name = vm.input.name, ip_address = vm.output.lease, tags = "debian, ${vm.input.name}-servers"
      } }
    }"#;
    lab.write("terraform/main.tf", root).write("terraform/guests/main.tf", guests);
    lab.write("ansible/ansible.cfg", "[defaults]\nroles_path = ./shared\n[ssh_connection]\npipelining = True\n")
        .write("ansible/plays/main.yml", format!("{SITE}  roles: [motto]\n"))
        .write("ansible/plays/group_vars/all.yml", LOCAL)
        .write("ansible/shared/motto/defaults/main.yml", "motto: from-the-role\n");
    let (run, settings) = adopt(&lab);
    run.says("can't tell the user and key").says("baobab plan lab");
    insta::assert_snapshot!("one_root", settings);
    lab.baobab("plan lab").ok().says("known after apply");
    let ran = plan_and_up(&lab, "lab");
    assert_eq!(
        ran,
        ["git 10.99.0.5 debian,git_servers from-the-role", "nas 10.99.0.6 debian,nas_servers from-the-role"]
    );
}

#[test]
fn a_folder_per_environment_with_ansible_host_and_tags_or_a_map_of_addresses() {
    let lab = Lab::empty();
    let dev = r#"variable "nodes" { type = map(object({ ansible_host = string, tags = list(string) })) }
    output "nodes" { value = var.nodes }"#;
    lab.write("infra/envs/dev/main.tf", dev)
        .write("infra/envs/dev/terraform.tfvars", r#"nodes = { k1 = { ansible_host = "10.99.1.5", tags = ["k3s"] } }"#)
        .write("infra/envs/prod/main.tf", r#"output "ips" { value = { k1 = "10.99.2.5/24", k2 = "10.99.2.6/24" } }"#)
        .write("infra/templates/main.tf", "locals {}\n")
        .write("site.yml", SITE)
        .write("group_vars/all.yml", LOCAL);
    let (run, settings) = adopt(&lab);
    run.says("infra/templates (has no resource, module or output)");
    insta::assert_snapshot!("folder_per_environment", settings);
    assert_eq!(plan_and_up(&lab, "dev"), ["k1 10.99.1.5 k3s"]);
    assert_eq!(plan_and_up(&lab, "prod"), ["k1 10.99.2.5", "k2 10.99.2.6"]);
}

#[test]
fn a_shared_root_with_a_tfvars_per_environment_and_addresses_in_a_list() {
    let lab = Lab::empty();
    let root = r#"variable "address" {}
    resource "terraform_data" "vm" { for_each = toset(["app"]) }
    output "vms" {
      value = { for name, vm in terraform_data.vm : name => { ipv4_addresses = [["127.0.0.1"], [var.address]] } }
    }"#;
    lab.write("main.tf", root).write("playbooks/site.yml", SITE).write("playbooks/group_vars/all.yml", LOCAL);
    lab.write("vars/blue.tfvars", "address = \"10.99.1.5\"").write("vars/green.tfvars", "address = \"10.99.2.5\"");
    let (run, settings) = adopt(&lab);
    run.says("has no state of blue here");
    insta::assert_snapshot!("shared_root", settings);
    assert_eq!(plan_and_up(&lab, "blue"), ["app 10.99.1.5"]);
    assert_eq!(plan_and_up(&lab, "green"), ["app 10.99.2.5"]);
    assert!(lab.read("blue.tfstate").contains("10.99.1.5") && lab.read("green.tfstate").contains("10.99.2.5"));
}

#[test]
fn a_state_that_cannot_be_placed_is_not_guessed_and_a_workspaces_state_is_kept() {
    let lab = Lab::empty();
    lab.write("tf/main.tf", "resource \"terraform_data\" \"a\" {}\n")
        .write("tf/dev.tfvars", "")
        .write("tf/qa.tfvars", "");
    lab.write("playbooks/site.yml", SITE).write("dev.ini", "a ansible_connection=local\n");
    lab.write("qa.ini", "b ansible_connection=local\n");
    lab.sh("cd tf && terraform workspace new dev && terraform apply -auto-approve").ok();
    assert!(adopt(&lab).1.contains("path: \"terraform.tfstate.d/{env}/terraform.tfstate\""));
    lab.baobab("plan dev --detailed-exitcode").exits(0);

    lab.remove("baobab.yml").remove("environments").remove("tf/.terraform");
    lab.sh("mv tf/terraform.tfstate.d/dev/terraform.tfstate tf/ && rm -r tf/terraform.tfstate.d").ok();
    let (run, settings) = adopt(&lab);
    run.says("Where does the stack main keep the state of dev?");
    assert!(settings.contains("- terraform.tfstate\n"), "{settings}");
    lab.baobab("up dev --yes").exits(1).says("stacks.main.backend.path is undecided");
}

#[test]
fn numbered_layers_with_no_usable_output_and_an_inventory_that_terraform_writes() {
    let lab = Lab::empty();
    let vms = r#"variable "prefix" {}
    resource "terraform_data" "inventory" {
      provisioner "local-exec" {
        command     = "printf %s \"$TEXT\" > ../../ansible/hosts.yml"
        environment = { TEXT = yamlencode({ all = { children = { k3s = { children = { workers = {
          hosts = { w1 = { ansible_host = "${var.prefix}.7" } }
        } } } } } }) }
      }
    }
    output "summary" { value = "one worker" }"#;
    lab.write("terraform/9-network/main.tf", r#"output "prefix" { value = "10.99.3" }"#)
        .write("terraform/10-vms/main.tf", vms)
        .write("ansible/ansible.cfg", "[defaults]\ninventory = hosts.yml\n")
        .write("ansible/site.yml", SITE)
        .write("ansible/group_vars/k3s.yml", format!("{LOCAL}motto: nested\n"));
    insta::assert_snapshot!("numbered_layers", adopt(&lab).1);
    assert_eq!(plan_and_up(&lab, "lab"), ["w1 10.99.3.7 k3s,workers nested"]);
}

#[test]
fn a_hand_kept_inventory_with_users_and_ports_by_group_and_a_jump_host() {
    let lab = Lab::empty();
    let home = lab.home.display();
    // Each account is another name for the tester's, in a passwd file that only sshd sees.
    let accounts = "for name in admin deploy gate; do echo \"$name:*:$(id -u):$(id -g)::$HOME:/bin/sh\"; done";
    lab.sh(&format!("cd && (cat /etc/passwd; {accounts}) > passwd")).ok();
    lab.sh("cd && for key in key host_key; do ssh-keygen -qt ed25519 -N '' -f $key; done").ok();
    let listening = "ListenAddress 127.0.0.2:2201\nListenAddress 127.0.0.3:2202\nListenAddress 127.0.0.4:2202\n\
                     ListenAddress 127.0.0.9:2209\nPidFile none\nStrictModes no\nPermitRootLogin yes\nUsePAM no\n";
    lab.write("../home/sshd.conf", format!("HostKey {home}/host_key\nAuthorizedKeysFile {home}/key.pub\n{listening}"));
    let gate = format!("User gate\nHostName 127.0.0.9\nPort 2209\nIdentityFile {home}/key\n");
    let known = format!("UserKnownHostsFile {home}/gate_keys\nStrictHostKeyChecking accept-new\n");
    lab.write("../home/ssh.conf", format!("Host gate\n{gate}{known}"));
    let serve = "cd && mount --bind passwd /etc/passwd && exec $(command -v sshd) -De -f sshd.conf";
    let mut sshd = lab.with_own_mounts(serve).spawn();
    sshd.wait_for("listening on 127.0.0.2");

    let inventory = "[web]\nweb1 ansible_host=127.0.0.2\n[db]\ndb1 ansible_host=127.0.0.3\n[cache]\n\
                     cache1 ansible_host=127.0.0.4\n[inner:children]\ndb\ncache\n\
                     [web:vars]\nansible_user=admin\nansible_port=2201\n";
    let site = "- hosts: all\n  gather_facts: false\n  tasks:\n    - ansible.builtin.raw: \
                echo {{ inventory_hostname }} $USER ${SSH_CONNECTION##* } >> $HOME/ran\n";
    let by_command = format!("ansible_ssh_common_args: -o ProxyCommand=\"ssh -F {home}/ssh.conf -W %h:%p gate\"\n");
    lab.write("main.tf", "resource \"terraform_data\" \"network\" {}\n")
        .write("ansible/ansible.cfg", "[defaults]\ninventory = inventory/hosts.ini\nhost_key_checking = False\n")
        .append("ansible/ansible.cfg", "private_key_file = ~/key\n")
        .write("ansible/inventory/hosts.ini", inventory.replace('\n', "\r\n"))
        .write("ansible/inventory/group_vars/inner.yml", "ansible_user: deploy\nansible_port: 2202\n")
        .write("ansible/inventory/group_vars/db.yml", by_command)
        .write(
            "ansible/inventory/group_vars/cache.yml",
            format!("ansible_ssh_common_args: -F {home}/ssh.conf -J gate\n"),
        )
        .write("ansible/playbook.yml", site);
    insta::assert_snapshot!("hand_kept_inventory", adopt(&lab).1);
    assert_eq!(plan_and_up(&lab, "lab"), ["cache1 deploy 2202", "db1 deploy 2202", "web1 admin 2201"]);
    let jumps = sshd.so_far().text().matches("Accepted publickey for gate").count();
    assert!(jumps >= 2, "db1 and cache1 are reached through the gate");
    assert_eq!(lab.baobab("ssh lab db1 -- printenv USER").ok().stdout, "deploy\n");
}

#[test]
fn vms_and_lxc_containers_are_both_machines() {
    let mut lab = Cluster::beside(Lab::empty());
    let (url, ca_file) = (lab.url.clone(), lab.path("../cluster/ca.pem"));
    lab.set_env("PROXMOX_VE_ENDPOINT", url);
    lab.set_env("PROXMOX_VE_API_TOKEN", TOKEN);
    lab.set_env("SSL_CERT_FILE", ca_file);
    lab.order(json!(["store_file", "local", "debian.tar.zst", 1, "vztmpl"]));
    let root = r#"terraform {
      required_providers {
        proxmox = { source = "bpg/proxmox" }
      }
    }
    provider "proxmox" {}
    resource "proxmox_virtual_environment_vm" "big" {
      name      = "nas"
      node_name = "pve1"
      vm_id     = 100
    }
    resource "proxmox_virtual_environment_container" "small" {
      node_name = "pve1"
      vm_id     = 200
      unprivileged = true
      initialization { hostname = "proxy" }
      disk { datastore_id = "local-lvm" }
      operating_system {
        template_file_id = "local:vztmpl/debian.tar.zst"
        type             = "debian"
      }
    }
    output "vm_list" { value = [{ name = "nas", ip = "10.99.0.5", tags = ["vm"] }] }
    output "lxc_list" { value = [{ name = "proxy", ip = "10.99.0.6", tags = ["lxc"] }] }"#;
    lab.write("proxmox/main.tf", root).write("playbooks/site.yml", SITE).write("playbooks/group_vars/all.yml", LOCAL);
    lab.recording_playbook("bootstrap");
    let (run, settings) = adopt(&lab);
    run.says("platform status, drift and snapshots");
    insta::assert_snapshot!("guests", settings);
    lab.baobab("plan lab").ok().says("were not checked").says("set platform.kind to proxmox");
    lab.append("baobab.yml", "platform: { kind: proxmox, ca_file: ../cluster/ca.pem }\n");
    let ran = plan_and_up(&lab, "lab");
    assert_eq!(ran, ["bootstrap nas", "bootstrap proxy", "nas 10.99.0.5 vm", "proxy 10.99.0.6 lxc"]);
    assert_eq!(lab.done(), ["nas: create, start", "proxy: create"]);

    // The provider looks for a container only where it was.
    lab.order(json!(["set_guest", 200, "node", "pve2"]));
    lab.baobab("up lab --yes").exits(3).says("proxy has not vanished: it is on pve2 now").lacks("comes back empty");
    lab.order(json!(["set_guest", 200, "node", "pve1"]));

    let mounting =
        root.replace("disk {", "mount_point {\n volume = \"local-lvm\"\n size = \"8G\"\n path = \"/srv\"\n}\n disk {");
    lab.write("proxmox/main.tf", &mounting).baobab("up lab --yes --allow-destroy proxy").ok();
    assert_eq!(lab.write("proxmox/main.tf", root).json("plan lab").ok().planned("vms"), ["replace proxy"]);
    lab.write("proxmox/main.tf", mounting.replace("/srv", "/data")).baobab("plan lab").ok().lacks("--allow-destroy");

    // It would take the other guest for its own.
    lab.order(json!(["add_vm", 201, "photos"]));
    lab.done();
    lab.edit("proxmox/main.tf", "200", "201");
    let run = lab.json("up lab --yes --allow-destroy proxy").exits(3).says("is taken by photos on pve1");
    assert_eq!((run.planned("vms"), lab.done()), (vec!["replace proxy".into()], vec![]));
}
