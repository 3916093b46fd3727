//! What OpenTofu has and Terraform lacks: an encrypted state, variables in a backend, and files of its own.

use crate::harness::{Lab, Process};
use crate::state::{BACKEND_TF, COPIES, ERRORED, REMOTE, lab_with_server, without_playbooks};

const ROOT: &str = "terraform/environments/lab";
const PASSPHRASE: &str = "passphrase-marker-5be1";
const ENCRYPTION: &str = r#"variable "pass" {
  sensitive = true
}
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = var.pass
      iterations = 200000
    }
    method "aes_gcm" "method" {
      keys = key_provider.pbkdf2.key
    }
    state {
      method = method.aes_gcm.method
    }
    plan {
      method = method.aes_gcm.method
    }
  }
}
"#;

fn lab() -> Lab {
    let lab = Lab::quick();
    without_playbooks(&lab);
    lab.write(Lab::SETTINGS, "terraform: { binary: tofu }\n");
    lab
}

/// The passphrase is in a variable file, which Terraform doesn't read by itself.
fn encrypt(lab: &Lab) {
    lab.write(&format!("{ROOT}/encryption.tf"), ENCRYPTION)
        .write("../key.tfvars", format!("pass = \"{PASSPHRASE}\"\n"));
    lab.append(Lab::SETTINGS, "stacks: { main: { var_files: [../key.tfvars] } }\n");
}

fn encrypted_lab_with_server() -> (Lab, Process, String) {
    let (lab, server, backend) = lab_with_server("tofu");
    without_playbooks(&lab);
    encrypt(&lab);
    (lab, server, backend)
}

#[track_caller]
fn assert_no_state_in_clear(lab: &Lab) {
    assert_eq!(lab.sh(r#"grep -rl '"instances"' .."#).stdout, "");
}

#[test]
fn an_encrypted_local_state_is_copied_as_it_is_and_can_be_restored() {
    let lab = lab();
    encrypt(&lab);
    lab.baobab("-v up lab --yes").ok().lacks(PASSPHRASE);
    let first = lab.read(Lab::STATE);
    lab.baobab("tf lab -- state rm terraform_data.vm").ok();
    assert_no_state_in_clear(&lab);

    lab.sh(&format!("cp {COPIES}/* {}", Lab::STATE)).ok();
    assert_eq!(lab.read(Lab::STATE), first);
    lab.baobab("tf lab -- show").ok().says("10.99.0.21");
    lab.baobab("plan lab --detailed-exitcode").ok();
}

#[test]
fn a_passphrase_may_come_from_vars_and_its_absence_is_named() {
    let lab = lab();
    lab.write(&format!("{ROOT}/encryption.tf"), ENCRYPTION);
    lab.baobab("tf lab -- state list").exits(1).says("the variable pass is needed before").says("var_files");
    lab.append(Lab::SETTINGS, &format!("vars: {{ pass: {PASSPHRASE} }}\ninventory: {{ generate: false }}\n"));
    lab.write("environments/lab/inventory/manual.yml", "all: { hosts: { nas: } }\n");
    lab.baobab("plan lab --out ../next.plan").ok();
    lab.baobab("up lab --plan ../next.plan").ok();
    assert!(lab.read(Lab::STATE).contains("encrypted_data"));
}

#[test]
fn an_encrypted_remote_state_is_never_in_clear_and_a_failed_write_can_be_pushed() {
    let (lab, _server, backend) = encrypted_lab_with_server();
    // With no lock, baobab stores an empty state before the first apply.
    lab.write(BACKEND_TF, backend.lines().filter(|line| !line.contains("lock_")).collect::<Vec<_>>().join("\n"));
    lab.baobab("up lab --yes").ok();
    lab.add_vm(r#"db1 = { ip = "10.99.0.31" }"#).write("../server/full", "");
    lab.baobab("up lab --yes").exits(1).says("no copy of the state").says("decrypt and push");
    assert_no_state_in_clear(&lab);

    lab.remove("../server/full");
    lab.sh(&format!("mkdir ../open && cp {ROOT}/encryption.tf ../open && cp {ERRORED} ../open/terraform.tfstate")).ok();
    lab.sh("cd ../open && tofu state pull -var-file=../key.tfvars > clear").ok();
    lab.call("tf lab -- state push -force").arg(lab.path("../open/clear")).run().ok();
    lab.remove(ERRORED).remove("../open").baobab("tf lab -- state list").ok().says("db1");
    assert_no_state_in_clear(&lab);
}

#[test]
fn an_encrypted_state_is_moved_by_opentofu_itself() {
    let (lab, _server, backend) = encrypted_lab_with_server();
    lab.baobab("up lab --yes").ok();
    lab.write(BACKEND_TF, backend);
    lab.baobab("up lab --yes --migrate-state").exits(3).says("baobab tf lab -- init -migrate-state");
    assert!(!lab.exists(REMOTE));
    lab.baobab("tf lab -- init -migrate-state -force-copy").ok();
    lab.baobab("plan lab --detailed-exitcode").ok();
    assert!(lab.read(REMOTE).contains("encrypted_data"));
    assert_no_state_in_clear(&lab);
}

#[test]
fn a_state_whose_place_baobab_cannot_tell_is_refused_with_the_way_out() {
    let lab = lab();
    lab.write(BACKEND_TF, "terraform {\n  cloud {\n    hostname = \"localhost\"\n  }\n}\n");
    lab.baobab("plan lab").exits(3).says("can't use a cloud block").says("backend \"remote\"");

    let computed = "terraform {\n  backend \"local\" {\n    path = \"${var.env}.tfstate\"\n  }\n}\n";
    lab.write(BACKEND_TF, format!("variable \"env\" {{}}\n{computed}")).append(Lab::SETTINGS, "vars: { env: lab }\n");
    lab.baobab("up lab --yes").exits(3).says("the backend's path is computed").says("stacks.main.backend.path");
    lab.append(Lab::SETTINGS, "stacks: { main: { backend: { path: \"{env}.tfstate\" } } }\n");
    lab.baobab("up lab --yes").ok();
    assert!(lab.exists(&format!("{ROOT}/lab.tfstate")));

    lab.write(BACKEND_TF, ENCRYPTION).append(&format!("{ROOT}/terraform.tfvars"), "pass = \"unused\"\n");
    lab.baobab("plan lab").exits(3).says("backend \"local\" {}");
}

#[test]
fn a_remote_states_address_may_be_computed() {
    let (lab, _server, backend) = lab_with_server("tofu");
    without_playbooks(&lab);
    let computed = backend.replace("/terraform/state/", "/${var.kind}/state/");
    assert_ne!(computed, backend);
    lab.write(BACKEND_TF, format!("variable \"kind\" {{ default = \"terraform\" }}\n{computed}"));
    lab.baobab("up lab --yes").ok();
    assert!(lab.read(REMOTE).contains("10.99.0.21"));
    lab.baobab("plan lab --detailed-exitcode").ok();
    lab.baobab("doctor lab").says("can be read without a login was not checked");
}

#[test]
fn a_tofu_file_counts_only_where_opentofu_runs() {
    let lab = lab();
    let backend = |path: &str| format!(r#"{{ "terraform": {{ "backend": {{ "local": {{ "path": "{path}" }} }} }} }}"#);
    lab.write(&format!("{ROOT}/backend.tofu.json"), backend("tofu.tfstate"));
    lab.write(&format!("{ROOT}/backend.tf.json"), backend("other.tfstate"));
    lab.write(Lab::SETTINGS, "").baobab("plan lab").exits(3).says("set terraform.binary");
    lab.write(Lab::SETTINGS, "terraform: { binary: terraform }\n");
    lab.baobab("validate lab").ok().says("Terraform ignores these files").says("backend.tofu.json");

    lab.write(Lab::SETTINGS, "terraform: { binary: tofu }\n").baobab("up lab --yes").ok();
    lab.baobab("doctor lab").ok().says("tofu.tfstate holds 2 resources");
}

#[test]
fn a_saved_plan_rests_on_the_tofu_files_of_a_root_that_is_the_lab() {
    let lab = lab();
    lab.sh(&format!("mv {} main.tofu && mv {} vms.tofu", Lab::MAIN_TF, Lab::VMS_TF)).ok();
    lab.append(Lab::SETTINGS, "stacks: { main: { dir: . } }\n").baobab("plan lab --out ../next.plan").ok();
    lab.append("vms.tofu", "# edited\n").baobab("up lab --plan ../next.plan").exits(3).says("vms.tofu has changed");
}

#[test]
fn doctor_fails_a_release_with_no_ephemeral_variables() {
    let lab = lab();
    lab.script("../old-tofu", r#"[ "$1" != -version ] || exec echo OpenTofu v1.10.7; exec tofu "$@""#);
    lab.write(Lab::SETTINGS, "terraform: { binary: ../old-tofu }\n");
    lab.baobab("doctor lab").exits(1).says("OpenTofu v1.10.7 is too old").says("1.11 or later");
}
