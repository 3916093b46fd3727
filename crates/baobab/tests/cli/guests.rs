//! Guests that are not called as their hosts are, and `hosts.guests`.

use serde_json::json;

use crate::harness::Lab;
use crate::proxmox::cluster::{Cluster, TOKEN};

const HOSTS: &str = "[baobab_hosts]\ndb\nphotos\n[all:vars]\nansible_connection=local\n";

/// With the hand-kept hosts db and photos. `fail` in the home folder makes a create fail.
fn lab(guests: &[&str]) -> Lab {
    let lab = Lab::empty();
    lab.write("hosts.ini", HOSTS).write("baobab.yml", "inventory: { sources: hosts.ini }\nplaybooks: { site: [] }\n");
    set_guests(&lab, guests, 0);
    join(&lab, "");
    lab
}

fn set_guests(lab: &Lab, guests: &[&str], generation: u32) {
    let root = format!(
        r#"resource "terraform_data" "vm" {{
          count            = {}
          input            = {{ name = {guests:?}[count.index] }}
          triggers_replace = [{guests:?}[count.index], {generation}]
          provisioner "local-exec" {{ command = "[ ! -e ~/fail ]" }}
        }}"#,
        guests.len()
    );
    lab.write(Lab::MAIN_TF, root);
}

fn join(lab: &Lab, joins: &str) {
    lab.write(Lab::SETTINGS, format!("stacks:\n  main:\n    hosts:\n      guests: {{ {joins} }}\n"));
}

#[test]
fn a_plan_names_what_matches_nothing_and_a_join_makes_the_guest_its_hosts() {
    let lab = lab(&["db-01", "photos"]);
    let run = lab.baobab("up lab --yes").ok();
    let run = run.says("guests that match no host before the apply: db-01").says("hosts that match no guest: db");
    run.says("stacks.main.hosts.guests: { db: db-01 }");

    join(&lab, "db: db-01");
    set_guests(&lab, &["db-01", "photos"], 1);
    lab.recording_playbook("bootstrap");
    lab.baobab("up lab --yes --allow-destroy db --allow-destroy photos").ok().lacks("match no");
    assert_eq!(lab.ran(), ["bootstrap db", "bootstrap photos"]);

    join(&lab, "db: db-02, wiki: db-01");
    lab.baobab("plan lab").ok().says("db: the stack main has no guest db-02").says("wiki: there is no such host");
}

#[test]
fn a_join_never_puts_a_hosts_name_on_the_loss_of_another_machine() {
    let lab = lab(&["scratch", "archive", "photos"]);
    lab.baobab("up lab --yes").ok();

    join(&lab, "db: photos");
    let run = lab.baobab("rebuild lab db --yes --allow-destroy db").exits(1);
    run.says("db can't be joined to photos: that is the guest of photos environments/lab/environment.yml:4");

    // The address is that of db's coming guest, and still that of the archive.
    join(&lab, "db: 'terraform_data.vm[1]'");
    set_guests(&lab, &["scratch", "postgres", "photos"], 0);
    lab.baobab("up lab --yes --allow-destroy db").exits(3).says("--allow-destroy archive");
    assert!(lab.read(Lab::STATE).contains("archive"));
}

#[test]
fn a_half_made_guest_needs_its_name_once_it_is_joined_to_a_host_that_may_have_been_reached() {
    let lab = lab(&["db-01"]);
    lab.write("../home/fail", "").baobab("up lab --yes").exits(1);
    lab.remove("../home/fail").baobab("plan lab").ok().says("was never finished");
    join(&lab, "db: db-01");
    lab.baobab("up lab --yes").exits(3).says("--allow-destroy db");
}

#[test]
fn snapshots_follow_a_join() {
    let mut lab = Cluster::beside(lab(&[]));
    let url = lab.url.clone();
    lab.set_env("PROXMOX_VE_ENDPOINT", url);
    lab.set_env("PROXMOX_VE_API_TOKEN", TOKEN);
    let root = r#"terraform {
      required_providers {
        proxmox = { source = "bpg/proxmox" }
      }
    }
    resource "proxmox_virtual_environment_vm" "db" {
      name      = "db-01"
      node_name = "pve1"
      vm_id     = 100
    }"#;
    lab.write(Lab::MAIN_TF, root).append("baobab.yml", "platform: { kind: proxmox, ca_file: ../cluster/ca.pem }\n");
    lab.order(json!(["add_vm", 101, "photos"]));
    join(&lab, "db: db-01");
    lab.baobab("up lab --yes").ok();
    lab.baobab("snapshot create lab before --host db").ok();
    lab.baobab("rollback lab before --host db --yes").exits(3).says("--allow-destroy db");

    join(&lab, "db: photos");
    lab.baobab("snapshot create lab other --host db").exits(1).says("db is joined to the guest of photos");
}
