//! Variable files that sops has encrypted, with the real sops and age.

use crate::harness::{Lab, Signal, wait_until};
use crate::proxmox::cluster::{Cluster, SETTINGS, TOKEN};
use crate::secrets::files_holding;

const ROOT: &str = "terraform/environments/lab";
const SITE: &str = "playbooks/site.yml";
const NONE: [&str; 0] = [];

/// No variable is marked sensitive, and the state gets only a digest. The apply lasts while ~/hold exists.
const CARELESS_TF: &str = r#"variable "whole" {}
variable "yaml" {}
variable "json" {}

resource "terraform_data" "careless" {
  input = sha256(jsonencode([var.whole, var.yaml, var.json]))

  provisioner "local-exec" {
    environment = { GOT = jsonencode([var.whole, var.yaml, var.json]) }
    command     = <<-SH
      cd "$HOME"; touch begun; while [ -e hold ]; do sleep 0.05; done
      printf %s "$GOT $CLOUD_KEY" | sha256sum > terraform-got
      printf 'terraform saw %s\n' "$GOT $CLOUD_KEY"
    SH
  }
}
"#;

const CARELESS_TASK: &str = r#"    - name: Print them
      ansible.builtin.debug:
        msg: "ansible saw {{ login }} {{ pin }} {{ colour_unencrypted }} {{ password | hash('md5') }}"
"#;

/// The key is outside all that `files_holding` searches.
fn give_key(lab: &mut Lab) {
    let recipient = lab.sh("mkdir ../tmp && age-keygen -o ../key && age-keygen -y ../key").ok().stdout;
    lab.write(".sops.yaml", format!("creation_rules:\n  - age: {recipient}"));
    lab.set_env("SOPS_AGE_KEY_FILE", lab.path("../key"));
    lab.set_env("TMPDIR", lab.path("../tmp"));
}

fn lab_with_key() -> Lab {
    let mut lab = Lab::quick();
    give_key(&mut lab);
    lab.remove("playbooks/bootstrap.yml").set_vms(&[r#"app1 = { ip = "10.99.0.21" }"#]);
    lab
}

fn encrypt(lab: &Lab, file: &str, text: &str) {
    lab.write(file, text).program("sops --encrypt --in-place").arg(file).run().ok();
}

fn extra_vars(lab: &Lab, password: &str) {
    let others = "login: 'admin:{{ password }}'\npin: 73914\ncolour_unencrypted: green\n";
    encrypt(lab, "vars/lab.sops.yml", &format!("password: {password}\n{others}"));
}

/// One file of each kind.
fn lab_with_files() -> Lab {
    let lab = lab_with_key();
    encrypt(&lab, "vars/a.tfvars", "whole = <<-E\n  whole-marker\n  E\nyaml = \"loses\"\n");
    encrypt(&lab, "vars/b.yaml", "yaml: { list: [yaml-marker, 1] }\n");
    encrypt(&lab, &format!("{ROOT}/c.auto.tfvars.json"), r#"{"json": "json-marker", "yaml": "loses"}"#);
    encrypt(&lab, "vars/d.env", "CLOUD_KEY=\"dotenv-marker\"\n");
    extra_vars(&lab, "ansible-marker");
    // As an editor on Windows saves it.
    lab.write("vars/a.tfvars", format!("\u{feff}{}", lab.read("vars/a.tfvars").replace('\n', "\r\n")));
    lab.write(&format!("{ROOT}/careless.tf"), CARELESS_TF).append(SITE, CARELESS_TASK).write(
        Lab::SETTINGS,
        "stacks:\n  main: { var_files: [vars/a.tfvars, vars/b.yaml, vars/d.env] }\n\
         ansible: { extra_vars: ['@vars/{env}.sops.yml'] }\n",
    );
    lab
}

#[test]
fn both_tools_get_the_values_and_no_file_or_output_has_them_even_after_a_kill() {
    let lab = lab_with_files();
    let mut killed = lab.write("../home/hold", "").call("-v up lab --yes").spawn();
    killed.wait_until("the apply", || lab.exists("../home/begun"));
    killed.signal(Signal::SIGKILL);
    lab.write("../home/output", killed.wait().text());
    assert_eq!(files_holding(&lab, "-marker"), NONE);

    lab.remove("../home/hold");
    wait_until("the provisioner ends", || lab.exists("../home/terraform-got"));
    let digest = lab.program("md5sum").stdin("ansible-marker").run().stdout;
    let up = lab.baobab("-v up lab --yes").ok();
    let up = up.says(r#"terraform saw ["[secret]\n",{"list":["[secret]",1]},"[secret]"] [secret]"#);
    let up = up.says(&format!("ansible saw admin:[secret] [secret] green {}", &digest[..32]));
    let sent = r#"["whole-marker\n",{"list":["yaml-marker",1]},"json-marker"] dotenv-marker"#;
    assert_eq!(lab.read("../home/terraform-got"), lab.program("sha256sum").stdin(sent).run().stdout);
    lab.write("../home/output", up.text());
    assert_eq!(files_holding(&lab, "-marker"), NONE);
}

#[test]
fn a_saved_plan_and_changed_follow_an_encrypted_file() {
    let lab = lab_with_files();
    lab.baobab("plan lab --out next").ok().says("the saved plan holds values of");
    lab.baobab("up lab --plan next").ok();
    assert_eq!(lab.ran(), ["site app1"]);
    lab.baobab("up lab --yes --changed").ok();
    assert_eq!(lab.ran(), NONE);

    lab.baobab("plan lab --out next").ok();
    extra_vars(&lab, "another-password");
    lab.baobab("up lab --plan next").exits(3).says("vars/lab.sops.yml has changed");
    encrypt(&lab, "vars/b.yaml", "yaml: other\n");
    lab.baobab("up lab --plan next").exits(3).says("vars/b.yaml has changed");
    lab.baobab("up lab --yes --changed").ok();
    assert_eq!(lab.ran(), ["site app1"]);
}

#[test]
fn a_file_that_cannot_be_decrypted_is_named_with_its_cause_before_any_change() {
    let lab = lab_with_key();
    let (file, up) = ("vars/a.yaml", || lab.call("up lab --yes"));
    encrypt(&lab, file, "a: a-marker\nb_unencrypted: open\n");
    lab.write(Lab::SETTINGS, "stacks:\n  main: { var_files: [vars/a.yaml] }\n");
    lab.sh("age-keygen -o ../other-key && mkdir ../bin && ln -s $(command -v baobab terraform) ../bin").ok();
    let without_sops = lab.program("env PATH=../bin baobab up lab --yes").run();
    without_sops.exits(1).says("can't find sops, which is needed to decrypt vars/a.yaml");
    for key in ["../no-key", "../other-key"] {
        let run = up().env("SOPS_AGE_KEY_FILE", lab.path(key)).run().exits(1);
        run.says("sops has no key that decrypts vars/a.yaml").says("SOPS_AGE_KEY_FILE");
    }

    let sound = lab.read(file);
    for (damaged, cause) in [
        (sound.replace("open", "shut"), "it was changed without sops"),
        (sound[..sound.find("sops:").unwrap()].into(), "sops metadata not found"),
        (format!("c: typed-marker\n{sound}"), "it is not encrypted"),
    ] {
        lab.write(file, damaged);
        up().run().exits(1).says("sops can't decrypt vars/a.yaml").says(cause).lacks("-marker");
    }

    encrypt(&lab, "a.env", "TF_WORKSPACE=other\n");
    lab.write(Lab::SETTINGS, "stacks:\n  main: { var_files: [a.env] }\n");
    up().run().exits(1).says("a.env sets TF_WORKSPACE");
    lab.write(Lab::SETTINGS, "ansible: { extra_vars: ['@a.env'] }\n");
    up().run().exits(1).says("a.env holds dotenv, and Ansible takes only YAML or JSON");

    lab.write(Lab::SETTINGS, "");
    let automatic = format!("{ROOT}/terraform.tfvars");
    encrypt(&lab, &automatic, "a = 1\nb = \"typo-marker\",\n");
    up().run().exits(1).says("no variables in valid HCL").says("line 2").lacks("-marker");
    encrypt(&lab, &automatic, "a = 1\n");
    up().run().exits(1).says("Terraform reads a file of that name by itself");
    assert!(!lab.exists(Lab::STATE));
}

#[test]
fn validate_runs_no_sops_and_says_so_and_doctor_decrypts() {
    let lab = lab_with_files();
    lab.edit(SITE, "gather_facts: false", "remote_user: \"{{ login }}\"");
    let path = format!("{}:{}", lab.path("../spies").display(), lab.sh("printf %s \"$PATH\"").stdout);
    lab.script("../spies/sops", "touch \"$HOME/sops-ran\"; exit 1");
    let checked = lab.call("validate lab").env("PATH", path).run().ok().says("not all checked");
    checked.says("sops was not run to decrypt").says("vars/lab.sops.yml");
    assert!(!lab.exists("../home/sops-ran"));

    lab.baobab("doctor lab").ok().says("decrypted").says("vars/a.tfvars");
    let locked_out = lab.call("doctor lab").env("SOPS_AGE_KEY_FILE", "none").run();
    locked_out.exits(1).says("sops has no key that decrypts vars/b.yaml");
}

#[test]
fn a_decrypted_value_may_be_an_address_in_the_inventory_and_nothing_else() {
    let lab = lab_with_key();
    encrypt(&lab, "a.tfvars", "ip = \"10.99.0.21\"\npassword = \"leak-marker\"\n");
    lab.write(Lab::SETTINGS, "stacks:\n  main: { var_files: [a.tfvars] }\n");
    lab.append(Lab::MAIN_TF, "variable \"ip\" {}\nvariable \"password\" {}\n").set_vms(&["app1 = { ip = var.ip }"]);
    lab.baobab("up lab --yes").ok();
    lab.set_vms(&["app1 = { ip = var.ip, vars = { db = \"app:${var.password}\" } }"]);
    lab.baobab("up lab --yes").exits(1).says("the generated inventory would hold password of a.tfvars");
    assert_eq!(files_holding(&lab, "leak-marker"), NONE);
}

#[test]
fn the_provider_and_the_platform_both_get_an_encrypted_token() {
    let mut lab = Cluster::quick();
    give_key(&mut lab);
    lab.set_env("TF_VAR_proxmox_api_token", "");
    encrypt(&lab, "token.tfvars", &format!("proxmox_api_token = \"{TOKEN}\"\n"));
    lab.append(SETTINGS, "stacks:\n  main: { var_files: [token.tfvars] }\n");
    lab.baobab("up staging --yes").ok();
    lab.baobab("status staging").ok().says("running");

    encrypt(&lab, "token.tfvars", &format!("proxmox_endpoint = \"{}\"\n", lab.url));
    lab.baobab("plan staging").exits(1).says("set platform.endpoint");
}

/// Does what the collection's plugin of that name does, for one file.
const VARS_PLUGIN: &str = r#"import json, os, subprocess
from ansible.plugins.vars import BaseVarsPlugin

class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities):
        file = os.path.join(path, "group_vars", "all.sops.json")
        return json.loads(subprocess.check_output(["sops", "--decrypt", file])) if os.path.exists(file) else {}
"#;

#[test]
fn what_ansible_decrypts_by_itself_is_masked_and_not_cached() {
    let lab = lab_with_key();
    lab.write("playbooks/collections/ansible_collections/community/sops/plugins/vars/sops.py", VARS_PLUGIN);
    lab.write("ansible.cfg", "[defaults]\nvars_plugins_enabled = host_group_vars,community.sops.sops\n");
    encrypt(&lab, "playbooks/group_vars/all.sops.json", r#"{"ansible_user": "plugin-marker"}"#);
    encrypt(&lab, "secrets/token.txt", "lookup-marker\n");
    let task = "    # As the lookup of community.sops would.\n    - ansible.builtin.debug:\n        \
                msg: \"saw {{ ansible_user }} {{ lookup('pipe', 'sops --decrypt ../secrets/token.txt') }}\"\n";
    let up = lab.append(SITE, task).baobab("-v up lab --yes").ok().says("saw [secret] [secret]");
    lab.write("../home/output", up.text());
    assert_eq!(files_holding(&lab, "-marker"), NONE);
}
