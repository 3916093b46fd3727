//! The forms in which the real tools give a secret away, and the places that its value can come from.

use crate::harness::{Lab, Signal, wait_until};
use crate::secrets::files_holding;

const ROOT: &str = "terraform/environments/lab";
const SITE: &str = "playbooks/site.yml";
const NONE: [&str; 0] = [];

fn one_host() -> Lab {
    let lab = Lab::quick();
    lab.remove("playbooks/bootstrap.yml").set_vms(&[r#"app1 = { ip = "10.99.0.21" }"#]);
    lab
}

fn logs(lab: &Lab) -> String {
    lab.sh("cat .baobab/runs/*/*").ok().stdout
}

const ECHOES: &str = r#"    - vars:
        s: "{{ lookup('env', 'AWKWARD') }}"
      block:
        - ansible.builtin.debug:
            msg:
              - "json <{{ s | to_json | to_json }}>"
              - "yaml <{{ {'a': s} | to_nice_yaml(width=20, default_style='\"') }}>"
              - "python <{{ [s] | string }}>"
              - "shell <{{ s | quote | quote }}>"
              - "url <{{ s | urlencode }}> <{{ {'a': s} | urlencode }}>"
              - "html <{{ s | escape }}>"
              - "regex <{{ s | regex_escape }}>"
        - ansible.builtin.raw: >-
            for before in '' a ab; do printf '%s\n' "$before$AWKWARD" | base64 -w 20; done; printf %s "$AWKWARD" | od -An -tx1
          register: encoded
        - ansible.builtin.debug: { var: encoded.stdout }
        - ansible.builtin.fail: { msg: "{{ s }} {{ 'x' * 3990 }}" }
"#;

#[test]
fn a_secret_is_masked_however_a_playbook_quotes_encodes_or_cuts_it() {
    let lab = one_host();
    lab.append(SITE, ECHOES).write(Lab::SETTINGS, "secrets:\n  AWKWARD: { env: GIVEN }\n");
    let secret = r#"QZ"QZ'QZ\QZ/QZ+QZ&QZ<QZé QZ%QZ$QZ QZQZQZQZQZQZ"#;
    let run = lab.call("-v up lab --yes").env("GIVEN", secret).run().exits(1);
    let run = run.says("url <[secret]> <a=[secret]>").says("html <[secret]>").says("regex <[secret]>");
    // All that is left of the encoded forms is the base64 of what stood beside the secret.
    let all = run.text() + &logs(&lab);
    let encoded = all.lines().find_map(|line| line.split_once("\"encoded.stdout\": ")).unwrap().1;
    assert!(encoded.replace("[secret]", "").replace("\\n", "").len() < 25, "{encoded}");
    assert!(!all.contains("QZ"), "{all}");
}

const SOURCES_TF: &str = r#"variable "exported" {
  type      = map(string)
  sensitive = true
}
variable "defaulted" {
  default   = "default-marker"
  sensitive = true
}
variable "filed" { sensitive = true }
variable "own" { sensitive = true }
variable "shared" { sensitive = true }
variable "input" { sensitive = true }

resource "terraform_data" "careless" {
  provisioner "local-exec" {
    command = nonsensitive("echo saw ${var.exported.key} ${var.defaulted} ${var.filed} ${var.own} ${var.shared} ${var.input}")
  }
}
"#;

#[test]
fn a_sensitive_variable_is_masked_wherever_it_comes_from_and_stays_out_of_the_inventory() {
    let mut lab = one_host();
    lab.write(&format!("{ROOT}/careless.tf"), SOURCES_TF)
        .write(&format!("{ROOT}/terraform.tfvars"), "filed = 80417263\n");
    lab.write(&format!("{ROOT}/override.tf"), "variable \"own\" { type = string }\n");
    lab.write("first/main.tf", "output \"made\" { value = \"input-marker\" }\n").write(
        Lab::SETTINGS,
        format!(
            "vars: {{ shared: shared-marker }}\nstacks:\n  first: {{ dir: first, hosts: false }}\n  \
             main: {{ dir: {ROOT}, vars: {{ own: own-marker }}, inputs: {{ input: first.made }} }}\n"
        ),
    );
    lab.set_env("TF_VAR_exported", r#"{ key = "exported-marker" }"#);
    let all_masked = format!("saw{}", " [secret]".repeat(6));
    lab.baobab("-v up lab --yes").ok().says(&all_masked);
    let again = "tf lab --stack main -- apply -auto-approve -replace=terraform_data.careless -var own=typed-marker";
    lab.baobab(again).ok().says(&all_masked).lacks("-marker");

    lab.set_vms(&[r#"app1 = { ip = "10.99.0.21", vars = { key = nonsensitive(var.exported.key) } }"#]);
    lab.baobab("up lab --yes").exits(1).says("the generated inventory would hold the sensitive variable exported");
    assert!(!lab.read(Lab::HOSTS).contains("exported-marker"));
}

#[test]
fn an_error_that_quotes_a_line_with_a_typo_shows_no_secret() {
    let lab = one_host();
    lab.append(Lab::MAIN_TF, "variable \"pw\" {\n  default = null\n  sensitive = true\n}\n");
    lab.write(Lab::SETTINGS, "vault: { file: playbooks/group_vars/all/vault.yml }\n");
    lab.remove("playbooks/group_vars/all.yml").write("playbooks/group_vars/all/vault.yml", "a: 1\n");
    let table = [
        (format!("{ROOT}/terraform.tfvars"), "pw = \"typo-marker\n"),
        (format!("{ROOT}/a.auto.tfvars"), "pw = typo-marker\n"),
        (format!("{ROOT}/a.auto.tfvars.json"), "{\"pw\": \"typo-marker\",}\n"),
        (format!("{ROOT}/a.tf"), "variable \"b\" {\n  sensitive = true\n  default = \"typo-marker\",\n}\n"),
        (format!("{ROOT}/a.tf"), "terraform {\n  backend \"http\" {\n    password = \"typo-marker\",\n  }\n}\n"),
        ("environments/lab/inventory/old.ini".into(), "[old]\nnas ansible_password=typo-marker stray\n[old:x]\n"),
        ("playbooks/group_vars/all/db.yml".into(), "db_password: typo-marker\nport: 1: 2\n"),
        ("playbooks/group_vars/all/vault.yml".into(), "anything: typo-marker: x\n"),
    ];
    for (file, text) in table {
        lab.write(&file, text);
        let run = lab.baobab("-v plan lab").exits(1).lacks("-marker");
        run.says(if file.starts_with(ROOT) { "[secret]" } else { "Ansible can't read" });
        lab.remove(&file);
    }
    assert!(!logs(&lab).contains("-marker"));
}

#[test]
fn a_typo_within_a_vault_or_in_the_settings_shows_no_secret() {
    let (lab, vault) = (one_host(), "environments/lab/inventory/group_vars/all/vault.yml");
    // YAML takes it for a tag.
    lab.write(vault, "anything: !typo-marker\n").write("../password", "the-password");
    lab.sh(&format!("ansible-vault encrypt --vault-password-file ../password {vault}")).ok();
    let table = [
        ("vault: { password_file: ../password }".into(), "[secret]"),
        (
            format!("vault: {{ password_file: ../password, file: {vault} }}\nsecrets: {{ A: {{ vault: a }} }}"),
            "[secret]",
        ),
        ("secrets: { A: typo-marker }".into(), "secrets.A must be a map"),
        ("stacks: { main: { backend: password=typo-marker } }".into(), "stacks.main.backend must be a map"),
    ];
    for (settings, said) in table {
        lab.write(Lab::SETTINGS, settings).baobab("plan lab").exits(1).says(said).lacks("-marker");
    }
}

const LATE_ECHO: &str = r#"    - ansible.builtin.raw: cd "$HOME"; touch begun; while [ -e hold ]; do sleep 0.05; done
    - ansible.builtin.debug: { msg: "late {{ lookup('env', 'PGPASSWORD') }}" }
    - ansible.builtin.raw: touch "$HOME/printed"
"#;

#[test]
fn a_killed_runs_output_is_logged_only_by_a_command_that_knows_its_secrets() {
    let lab = one_host();
    lab.append(SITE, LATE_ECHO);
    let kill_and_finish = |finishers_password: &str| {
        let mut killed = lab.write("../home/hold", "").call("up lab --yes").env("PGPASSWORD", "killed-marker").spawn();
        killed.wait_until("the playbook", || lab.exists("../home/begun"));
        killed.signal(Signal::SIGKILL);
        killed.wait();
        lab.remove("../home/hold").remove("../home/begun");
        wait_until("it has printed", || lab.exists("../home/printed"));
        lab.remove("../home/printed").call("-v inventory lab").env("PGPASSWORD", finishers_password).run().ok()
    };
    kill_and_finish("another-password").says("this command lacks a secret that it had").lacks("-marker");
    assert!(!logs(&lab).contains("late "));
    kill_and_finish("killed-marker").lacks("lacks a secret").lacks("-marker");
    assert!(logs(&lab).contains("late [secret]"));
    assert_eq!(files_holding(&lab, "killed-marker"), NONE);
}
