//! What `init` does where it can't know: it asks, or leaves a gap, and it says what it left unused. Its decisions
//! are tested as tables in the core.

use crate::harness::Lab;

const PLAY: &str = "- hosts: all\n  gather_facts: false\n  tasks:\n    - ansible.builtin.raw: \
                    echo NAME {{ inventory_hostname }} {{ motto | default('') }} >> $HOME/ran\n";

/// Two Ansible projects, of which the second has two playbooks.
fn ambiguous() -> Lab {
    let lab = Lab::empty();
    lab.write("terraform/main.tf", "resource \"terraform_data\" \"network\" {}\n");
    for (project, playbooks) in [("apps", &["web"][..]), ("base", &["time", "users"])] {
        lab.write(&format!("{project}/ansible.cfg"), "[defaults]\ninventory = hosts\n");
        lab.write(&format!("{project}/hosts"), format!("{project}1 ansible_connection=local\n"));
        for name in playbooks {
            lab.write(&format!("{project}/{name}.yml"), PLAY.replace("NAME", name));
        }
    }
    lab
}

#[test]
fn with_nobody_to_ask_a_gap_is_left_that_every_command_refuses_until_it_is_filled() {
    let lab = ambiguous();
    lab.baobab("init").ok().says("playbooks.site is undecided").lacks("baobab plan");
    insta::assert_snapshot!("gaps", lab.read("baobab.yml"));
    lab.write("baobab.yml", format!("\u{feff}{}", lab.read("baobab.yml").replace('\n', "\r\n")));
    for command in ["validate", "up lab --yes", "deploy lab", "destroy lab --confirm"] {
        let run = lab.baobab(command).exits(1).says("ansible.dir is undecided").says("inventory is undecided");
        run.says("baobab.yml:18 - apps/web.yml - base/time.yml - base/users.yml").says("as in site: apps/web.yml");
    }
    assert!(!lab.exists("terraform/terraform.tfstate"));
}

#[test]
fn on_a_terminal_one_answer_settles_what_follows_from_it() {
    let lab = ambiguous();
    lab.call("init").pty().expect("Which playbooks").expect("for later:").press("\x03").wait().exits(130);
    assert!(!lab.exists("baobab.yml") && !lab.exists("environments"));

    let mut terminal = lab.call("init").pty();
    terminal.expect("3 base/users.yml").answer("for later:", "4").expect("is not among the choices");
    let run = terminal.answer("for later:", "3 2").wait().ok().lacks("undecided");
    run.says("apps/web.yml (no step runs or imports it)").says("apps/hosts (not among the sources");
    assert!(lab.read("baobab.yml").contains("site: [base/users.yml, base/time.yml]  # your answer to init"));
    lab.baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["time base1", "users base1"]);
}

#[test]
fn a_makefile_tells_what_goes_together_in_each_environment_and_in_a_copy_of_one() {
    let lab = Lab::empty();
    let root = r#"terraform {
      backend "local" {}
    }
    variable "host" {}
    variable "way" {}
    output "inventory" { value = "${var.host} ansible_connection=${var.way}" }"#;
    let makefile = "ENV ?= town\nup:\n\
        \tterraform -chdir=tf init -backend-config=../state/$(ENV).conf\n\
        \tterraform -chdir=tf apply -var-file=$(ENV).tfvars -var way=local\n\
        \tterraform -chdir=tf output -raw inventory > ansible/$(ENV).ini\n\
        \tcd ansible && ansible-playbook -i $(ENV).ini -e @mottos/$(ENV).yml site.yml\n";
    lab.write("tf/main.tf", root).write("Makefile", makefile).write("ansible/site.yml", PLAY.replace("NAME", "site"));
    for env in ["cabin", "town"] {
        lab.write(&format!("tf/{env}.tfvars"), format!("host = \"{env}1\""))
            .write(&format!("state/{env}.conf"), format!("path = \"../state/{env}.json\""))
            .write(&format!("ansible/mottos/{env}.yml"), format!("motto: at-the-{env}"));
    }
    lab.sh("cd tf && terraform init -backend-config=../state/cabin.conf").ok();
    lab.sh("cd tf && terraform apply -auto-approve -var-file=cabin.tfvars -var way=local").ok();
    lab.baobab("init").ok().lacks("warning");
    insta::assert_snapshot!("makefile", lab.read("baobab.yml"));
    assert_eq!(lab.json("up cabin --yes").ok().planned("vms"), [""; 0]);
    assert_eq!(lab.ran(), ["site cabin1 at-the-cabin"]);
    lab.baobab("plan cabin --detailed-exitcode").exits(0);

    lab.baobab("env new shed --from cabin").ok();
    assert!(lab.exists("ansible/mottos/shed.yml"));
}

#[test]
fn a_tree_that_terragrunt_has_applied_comes_to_a_plan_with_no_change_of_a_machine() {
    let lab = Lab::empty();
    let module = r#"variable "name" {}
    resource "terraform_data" "vm" { input = { name = var.name } }"#;
    let state = r#"remote_state {
      backend  = "local"
      generate = { path = "backend.tf", if_exists = "overwrite" }
      config   = { path = "${get_terragrunt_dir()}/terraform.tfstate" }
    }"#;
    let unit = r#"include "root" { path = find_in_parent_folders("root.hcl") }
    terraform { source = "../../parts/vm" }
    inputs = { name = "nas" }"#;
    lab.write("parts/vm/main.tf", module).write("tree/root.hcl", state).write("tree/nas/terragrunt.hcl", unit);
    lab.write("tree/versions.tf", "terraform {}\n").write("hosts", "nas ansible_connection=local\n");
    lab.sh("cd tree/nas && terragrunt run -- apply -auto-approve").ok();
    lab.baobab("init").ok().says("tree (has no resource, module or output)");
    lab.baobab("plan lab --detailed-exitcode").exits(0).lacks("match no");
}
