//! What Ansible is given: several sources, an output's text, extra variables, and its own configuration.

use crate::harness::Lab;

const SITE: &str = "playbooks/site.yml";
const WRITTEN: &str = "environments/lab/inventory/hosts";
const PRINTED: &str = r#"output "printed" {
  value = join("\r\n", concat(["[web]"], [for name, vm in terraform_data.vm : "${name} id=${vm.id}"]))
}
"#;

/// Its one play records each host with `value`.
fn recording(hosts: &str, value: &str) -> Lab {
    let lab = Lab::quick();
    lab.remove("playbooks/bootstrap.yml").append("playbooks/group_vars/all.yml", "ansible_connection: local\n");
    lab.edit(SITE, "baobab_hosts", hosts).edit(
        SITE,
        "site {{ inventory_hostname }}",
        &format!("{{{{ inventory_hostname }}}} {value}"),
    );
    lab
}

fn printing() -> Lab {
    let lab = recording("web", "{{ id | length }}");
    lab.append(Lab::MAIN_TF, PRINTED).write(Lab::SETTINGS, "inventory: { output: printed }\n");
    lab
}

#[test]
fn sources_count_in_their_order_and_one_that_is_missing_is_named() {
    let lab = recording("all", "{{ word }}");
    lab.write("one/hosts.ini", "nas word=first\npi word=first\n")
        .write("two/more.yml", "all: { hosts: { nas: { word: last } } }\n");
    lab.write(Lab::SETTINGS, "inventory: { sources: [one/hosts.ini, two, 'sites/{env}'] }\n");
    lab.baobab("plan lab").ok().says("there is no inventory at sites/lab yet").says("unless Terraform writes it");
    lab.baobab("up lab --yes").exits(1).says("set inventory.sources");
    assert_eq!(lab.ran(), [""; 0]);

    lab.write("sites/lab/host_vars/pi.yml", "word: own\n").baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["nas last", "pi own"]);
    assert!(!lab.exists(Lab::HOSTS) && !lab.exists("one/hosts.yml"));
}

#[test]
fn hosts_that_another_source_lists_first_still_find_the_key_and_the_zones() {
    let seen = "{{ baobab_dns.zones[0].file is file }} \
                {{ ansible_ssh_private_key_file | default(lookup('config', 'DEFAULT_PRIVATE_KEY_FILE')) is file }}";
    let lab = recording("app1, pi", seen).with_dns();
    lab.write("kept.ini", "[extra]\napp1\n[dns]\npi ansible_host=10.99.0.53\n");
    lab.append(Lab::SETTINGS, "inventory: { generate: true, sources: [kept.ini, 'environments/{env}/inventory'] }\n");
    lab.append(Lab::SETTINGS, "ssh: { key: keys/id, generate: true }\n").baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["app1 True True", "pi True True"]);
}

#[test]
fn an_outputs_text_is_the_inventory_and_follows_the_machines() {
    let lab = printing();
    lab.baobab("deploy lab").exits(1).says("has not been written yet").says("baobab up lab");
    lab.baobab("plan lab").ok().says("known after apply");
    assert!(!lab.exists(WRITTEN));
    lab.baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["app1 36", "dns1 36"]);
    lab.baobab("plan lab").ok().lacks("from the output printed");

    lab.set_vms(&[r#"app1 = { ip = "10.99.0.21" }"#]).baobab("up lab --yes --allow-destroy dns1").ok();
    assert_eq!(lab.ran(), ["app1 36"]);
    // Playbooks need no state.
    lab.sh(&format!("mv {} ../state", Lab::STATE)).ok();
    lab.baobab("deploy lab").ok();
    assert_eq!(lab.ran(), ["app1 36"]);

    lab.sh(&format!("mv ../state {}", Lab::STATE)).ok();
    lab.baobab("destroy lab --confirm").ok();
    assert!(!lab.read(WRITTEN).contains("app1"));
}

#[test]
fn an_output_replaces_a_saved_copy_only_with_a_backup_and_a_sensitive_one_stays_out_of_git() {
    let lab = printing();
    lab.edit(Lab::SETTINGS, "printed", "print")
        .baobab("plan lab")
        .exits(1)
        .says("there is no output print")
        .says("printed");
    lab.write(Lab::SETTINGS, "inventory: { output: printed, dir: saved.ini }\n").write("saved.ini", "[web]\nstale\n");
    lab.edit(Lab::MAIN_TF, "value = join", "sensitive = true\n  value = join").commit();
    lab.baobab("up lab --yes").exits(1).says("is sensitive, and git would track saved.ini");
    assert_eq!(lab.read("saved.ini"), "[web]\nstale\n");

    lab.write(".gitignore", "/saved.ini\n").sh("git rm -q --cached saved.ini").ok();
    lab.baobab("up lab --yes").ok().says("saved.ini is kept as");
    assert_eq!(lab.ran(), ["app1 36", "dns1 36"]);
    assert_eq!(lab.sh("stat -c %a saved.ini; cat .baobab/envs/lab/saved.ini*").ok().stdout, "600\n[web]\nstale\n");
}

#[test]
fn extra_variables_name_a_plays_hosts_and_beat_the_inventory() {
    let lab = recording("'{{ target }}'", "{{ word }} {{ place }}");
    lab.write("environments/lab/inventory/host_vars/app1.yml", "word: inventory\n");
    lab.write(Lab::SETTINGS, "ansible: { extra_vars: ['@vars/{env}.yml', 'place={env}'] }\n");
    lab.baobab("validate lab").exits(1).says("vars/lab.yml doesn't exist").says(Lab::SETTINGS);

    lab.write("vars/lab.yml", "\u{feff}target: web\r\nword: extra\r\n");
    lab.baobab("up lab --yes").ok().lacks("only at run time");
    assert_eq!(lab.ran(), ["app1 extra lab"]);
    lab.baobab("deploy lab -- -e target=dns").ok();
    assert_eq!(lab.ran(), ["dns1 extra lab"]);
}

#[test]
fn a_play_whose_hosts_only_the_run_knows_is_announced_and_never_reaches_an_unmanaged_host() {
    let lab = recording("'{{ hostvars.localhost.chosen }}'", "");
    let choosing = "- { hosts: localhost, gather_facts: false, tasks: [set_fact: { chosen: 'web:late' }, add_host: { name: late }] }\n";
    lab.write(SITE, choosing.to_string() + &lab.read(SITE));
    lab.add_vm(r#"nas = { ip = "10.99.0.5", groups = ["web"], managed = false }"#);
    lab.baobab("validate lab").ok().says("not all checked");
    lab.baobab("up lab --yes").ok().says("playbooks/site.yml has plays whose hosts are known only at run time");
    assert_eq!(lab.ran(), ["app1", "late"]);
    lab.baobab("up lab --changed").ok().says("taken, since a play adds hosts");
    assert_eq!(lab.ran(), ["app1", "late"]);
}

#[test]
fn a_plays_question_is_asked_on_a_terminal_and_takes_its_default_without_one() {
    let lab = recording("web", "{{ release }}");
    lab.append(SITE, "  vars_prompt: [{ name: release, prompt: Which release, default: stable, private: false }]\n");
    lab.baobab("up lab --yes").ok().says("no terminal to ask for release");
    assert_eq!(lab.ran(), ["app1 stable"]);
    lab.call("deploy lab").pty().answer("Which release [stable]:", "testing").wait().ok();
    assert_eq!(lab.ran(), ["app1 testing"]);
}

#[test]
fn an_ansible_cfg_that_ansible_passes_over_is_named_with_the_reason() {
    let lab = Lab::quick();
    lab.write("playbooks/ansible.cfg", "[defaults]\n");
    lab.baobab("validate lab")
        .ok()
        .says("passes over playbooks/ansible.cfg: it runs in the lab's root")
        .says("set ansible.dir: playbooks");
    lab.write("ansible.cfg", "[defaults]\n").baobab("validate lab").ok().lacks("passes over");
    let other = lab.call("validate lab").env("ANSIBLE_CONFIG", "playbooks/ansible.cfg").run();
    other.ok().says("passes over ansible.cfg: ANSIBLE_CONFIG names another");
    lab.sh("chmod o+w .").ok();
    lab.baobab("validate lab").ok().says("its folder is world-writable").says("chmod o-w");
}

#[test]
fn a_lab_whose_path_has_separators_and_signs_is_brought_up_narrowed_and_checked() {
    let mut lab = recording("baobab_hosts", "{{ word }}").with_dns();
    lab.write("vars.yml", "word: extra\n").append(Lab::SETTINGS, "ansible: { extra_vars: '@vars.yml' }\n");
    let odd = lab.root.with_file_name("my lab, 12:30 $5 100% 'ü' [a]");
    std::fs::rename(&lab.root, &odd).unwrap();
    lab.root = odd;
    lab.baobab("up lab --yes --limit web").ok();
    assert_eq!(lab.ran(), ["app1 extra"]);
    lab.baobab("plan lab --check").ok();
}

#[test]
fn the_users_callbacks_hear_only_of_real_runs_and_a_missing_one_is_found_before_any_change() {
    let lab = Lab::quick();
    let callback = "import os\nfrom ansible.plugins.callback import CallbackBase\n\
                    class CallbackModule(CallbackBase):\n    CALLBACK_VERSION = 2.0\n    CALLBACK_TYPE = 'stdout'\n    \
                    def v2_playbook_on_stats(self, stats):\n        os.system('echo callback >> ~/ran')\n";
    lab.remove("playbooks/bootstrap.yml").write("ansible.cfg", "[defaults]\nstdout_callback = own\n");
    lab.baobab("up lab --yes").exits(1).says("could not load the callback plugin own");
    assert!(!lab.exists(Lab::STATE));

    lab.write("playbooks/callback_plugins/own.py", callback).baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["callback", "site app1", "site dns1"]);
}
