//! Mistakes are found before anything changes: all at once, each with its place and a hint.

use crate::harness::{Lab, Run};

const SITE: &str = "playbooks/site.yml";
const MANUAL: &str = "environments/lab/inventory/manual.yml";
const STACK: &str = "terraform/environments/lab";

/// Each expected problem is a part of its message and a part of its place. There may be no others.
#[track_caller]
fn reports(run: Run, expected: &[(&str, &str)]) {
    let run = run.exits(1);
    let problems = run.summary()["problems"].as_array().unwrap().clone();
    let listed = serde_json::to_string_pretty(&problems).unwrap();
    for (message, place) in expected {
        let found = problems.iter().find(|problem| problem["message"].as_str().unwrap().contains(message));
        let found = found.unwrap_or_else(|| panic!("{}: no {message:?} in {listed}", run.command));
        let whole = format!("{} {}", found["message"], found["details"]);
        assert!(whole.contains(place) && found["hint"].is_string(), "{}: {place:?} in {found:#}", run.command);
    }
    assert_eq!(problems.len(), expected.len(), "{}: {listed}", run.command);
}

#[track_caller]
fn all_report(lab: &Lab, expected: &[(&str, &str)]) {
    for command in ["validate lab", "plan lab", "up lab --yes"] {
        reports(lab.json(command), expected);
    }
    assert!(!lab.exists(Lab::STATE) && !lab.exists(Lab::HOSTS) && lab.ran().is_empty());
}

fn encrypt(lab: &Lab, file: &str) {
    lab.write(file, "vault_word: hidden\n").write("../right", "right\n");
    lab.sh(&format!("ansible-vault encrypt --vault-password-file ../right {file}")).ok();
}

#[test]
fn mistakes_in_hosts_records_and_playbooks_are_all_reported_at_once() {
    let lab = Lab::quick().with_dns();
    for vm in [
        r#""bad name" = { ip = "10.99.0.30" }"#,
        r#"APP1 = { ip = "10.99.0.31" }"#,
        r#"lease = { ip = "dhcp" }"#,
        r#"twin = { ip = "10.99.0.11" }"#,
        r#"db = { ip = "10.99.0.32", aliases = ["dns1"] }"#,
        &format!(r#"wordy = {{ ip = "10.99.0.33", aliases = ["{}"] }}"#, "x".repeat(64)),
    ] {
        lab.add_vm(vm);
    }
    lab.write(MANUAL, "all:\n  hosts:\n    db: { ansible_host: 10.99.0.99 }\n    nas: { ansible_host: 10.99.0.33 }\n");
    let records = "  records:\n    - { name: '@', type: CNAME, value: db }\n    - { name: w, type: CNAME, value: db }\n    \
                   - { name: w, type: TXT, value: x }\n    - { name: old, type: CNAME, value: gone }\n";
    lab.append(Lab::SETTINGS, records).append(Lab::SETTINGS, "playbooks: { prepare: playbooks/absent.yml }\n");
    let expected = [
        (r#""bad name" can't be a host's name"#, STACK),
        ("two hosts have the name app1", STACK),
        (r#""dhcp" is not an address"#, STACK),
        ("two hosts have the address 10.99.0.11", STACK),
        ("two hosts have the address 10.99.0.33", MANUAL),
        ("db is both generated and kept by hand", MANUAL),
        ("dns1.lab.test is an alias, and also a name with an address", STACK),
        ("longer than DNS's 63 characters", STACK),
        ("apex", Lab::SETTINGS),
        ("w.lab.test has a CNAME beside other data", Lab::SETTINGS),
        ("gone.lab.test, which doesn't exist", Lab::SETTINGS),
        ("playbooks/absent.yml doesn't exist", "playbooks/absent.yml"),
    ];
    all_report(&lab, &expected);
}

#[test]
fn playbooks_and_vaults_that_cannot_be_read_are_reported_beside_a_missing_output() {
    let lab = Lab::quick();
    lab.edit(Lab::MAIN_TF, r#"output "vms""#, r#"output "machines""#);
    lab.write("playbooks/bootstrap.yml", "- hosts: all\n  tasks: [\n    oops: : x\n");
    lab.write("playbooks/teardown.yml", "- hosts: all\n  tasks:\n    - no_such_module: {}\n");
    lab.append(SITE, "  roles: [absent]\n").write(MANUAL, "all: { hosts: { nas: } }\n");
    encrypt(&lab, "environments/lab/inventory/group_vars/all.yml");
    lab.write("../wrong", "wrong\n").append(Lab::SETTINGS, "vault: { password_file: ../wrong }\n");
    all_report(
        &lab,
        &[
            ("there is no output vms", STACK),
            ("can't read playbooks/bootstrap.yml", "playbooks/bootstrap.yml:3"),
            ("can't read playbooks/teardown.yml", "playbooks/teardown.yml:3"),
            ("needs a role that is missing", "playbooks/site.yml:8"),
            ("can't be opened", "environments/lab/inventory/group_vars/all.yml"),
        ],
    );
}

#[test]
fn a_zone_a_site_or_a_limit_with_nobody_is_an_error_and_one_empty_play_a_note() {
    let lab = Lab::quick().with_dns();
    lab.append(SITE, "- hosts: printers\n");
    lab.baobab("validate").ok().says("the play for printers matches no host");

    lab.append(Lab::SETTINGS, "  servers: resolvers\n").edit(SITE, "baobab_hosts", "scanners");
    let mut expected = vec![("no host serves the zone lab.test", Lab::SETTINGS), ("matches no host", SITE)];
    all_report(&lab, &expected);
    expected.push(("--limit wbe matches no host", "--limit"));
    reports(lab.json("up lab --yes --limit wbe"), &expected);

    lab.write(Lab::MAIN_TF, "output \"vms\" {\n  value = \"app1\"\n}\n").write(Lab::SETTINGS, "");
    lab.edit(SITE, "scanners", "localhost");
    all_report(&lab, &[("the output vms is not a map of hosts", STACK)]);
}

#[test]
fn what_another_environment_claims_is_refused_unless_the_networks_differ() {
    let lab = Lab::quick().with_dns();
    lab.edit(Lab::VMS_TF, r#"groups = ["web"]"#, "vm_id = 121");
    lab.sh("cp -r terraform/environments/lab terraform/environments/old && cp -r environments/lab environments/old")
        .ok();
    lab.baobab("tf old -- apply -auto-approve").ok();
    lab.baobab("inventory old").ok();
    lab.edit(Lab::VMS_TF, "10.99.0.21", "10.99.0.22");
    let mut expected = vec![
        ("the address 10.99.0.11 belongs to old", "environments/old/inventory/hosts.yml"),
        ("the reverse zone 0.99.10.in-addr.arpa belongs to old", Lab::SETTINGS),
    ];
    all_report(&lab, &expected);

    lab.write("baobab.yml", "platform: { kind: proxmox }\n");
    expected.push(("the VM id 121 belongs to old", "environments/old/inventory/hosts.yml"));
    reports(lab.json("validate lab"), &expected);
    lab.append(Lab::SETTINGS, "network: attic\n").baobab("validate").ok();
}

#[test]
fn a_hand_kept_file_is_read_however_it_was_saved_or_refused_by_its_name() {
    let lab = Lab::quick().with_dns();
    lab.write(MANUAL, "\u{feff}all:\r\n  vars:\r\n  hosts:\r\n    NAS:\r\n      ansible_host: 10.99.0.5\r\n");
    lab.write("environments/lab/inventory/later.yml", "---\n# nothing yet\n");
    lab.write("environments/lab/inventory/typo.yml", "web:\n  host:\n    shop:\n");
    let run = lab.json("plan lab").ok();
    assert!(run.planned("dns").contains(&"create nas.lab.test".into()));
    let warnings: Vec<_> = run.all("warning").iter().map(|warning| warning["message"].clone()).collect();
    assert_eq!(warnings, ["Ansible passes over a part of environments/lab/inventory/typo.yml"]);

    lab.write(MANUAL, "all:\n  hosts:\n    nas: {\n");
    lab.write("environments/lab/inventory/old", "[web:nonsense]\nnas\n");
    all_report(&lab, &[("read environments/lab/inventory/manual.yml", "manual.yml:4"), ("inventory/old", "nonsense")]);

    lab.remove(MANUAL).remove("environments/lab/inventory/old").write("playbooks/group_vars/web.yml", "a: 1\nb: : c\n");
    reports(lab.json("validate lab"), &[("can't read the variables", "playbooks/group_vars/web.yml:2")]);
}

#[test]
fn validate_asks_for_no_secret_says_what_it_could_not_check_and_warns_of_shadowed_variables() {
    let lab = Lab::quick();
    lab.append(
        Lab::SETTINGS,
        "vars: { domain: a, size: 1, kept: 1 }\nsecrets: { TF_VAR_token: { command: [touch, asked] } }\n",
    );
    lab.append(Lab::MAIN_TF, "variable \"size\" {}\n").write(&format!("{STACK}/terraform.tfvars"), "size = 2\n");
    lab.add_vm(r#"app0 = { ip = "10.99.0.20", groups = ["web"] }"#);
    lab.write("environments/lab/inventory/host_vars/app0.yml", "domain: b\n");
    let run = lab.baobab("validate lab").ok().says("Ansible takes domain from elsewhere").says("host_vars of app0");
    run.says("size").says("terraform.tfvars").lacks("kept");

    encrypt(lab.write(MANUAL, "all: { hosts: { nas: } }\n"), "environments/lab/inventory/group_vars/all.yml");
    lab.append(Lab::MAIN_TF, "terraform {\n  backend \"http\" {\n    address = \"http://127.0.0.1:1/state\"\n  }\n}\n");
    lab.baobab("validate lab").ok().says("was not planned").says("Vault");
    assert!(!lab.exists("asked"));
}

#[test]
fn validate_starts_no_program_of_the_labs_and_still_finds_the_other_mistakes() {
    let lab = Lab::quick();
    let inventory = r#"echo '{"all": {"hosts": ["nas"]}, "_meta": {"hostvars": {}}}'"#;
    lab.script("environments/lab/inventory/cloud.sh", &format!("echo inventory >> $HOME/ran; {inventory}"));
    lab.script("password", "echo password >> $HOME/ran; echo right");
    lab.append(
        SITE,
        "- hosts: \"{{ lookup('pipe', 'echo lookup >> $HOME/ran; echo nas') }}\"\n  gather_facts: false\n",
    );
    encrypt(&lab, "environments/lab/inventory/group_vars/all.yml");
    lab.write("ansible.cfg", "[defaults]\nvault_password_file = password\n");

    let run = lab.baobab("validate lab").ok().says("not all checked").says("the Vault files were not opened");
    run.says("the dynamic inventory environments/lab/inventory/cloud.sh was not run")
        .says("the lookup pipe was not run");
    lab.append("playbooks/bootstrap.yml", "  roles: [absent]\n");
    reports(lab.json("validate lab"), &[("needs a role that is missing", "playbooks/bootstrap.yml")]);
    assert_eq!(lab.ran(), [""; 0]);

    lab.recording_playbook("bootstrap").baobab("plan lab").ok();
    let mut started = lab.ran();
    started.dedup();
    assert_eq!(started, ["inventory", "lookup", "password"]);
    lab.remove("password").baobab("validate lab").ok().says("not all checked");
}

#[test]
fn validate_runs_no_vars_plugin_and_does_not_miss_what_it_would_give() {
    let lab = Lab::quick();
    let plugin = "import os\nfrom ansible.plugins.vars import BaseVarsPlugin\nclass VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities):
        os.system('echo plugin > ~/ran')
        return {'who': 'me'}\n";
    lab.write("playbooks/vars_plugins/own.py", plugin)
        .write(SITE, "- { hosts: all, vars: { ansible_user: '{{ who }}' } }\n");
    lab.write("plugins/named.py", plugin).write("ansible.cfg", "[defaults]\nvars_plugins = plugins\n");
    let run = lab.baobab("validate lab").ok().says("not all checked");
    run.says("the vars plugin own was not run").says("the vars plugin named was not run");
    assert_eq!(lab.ran(), [""; 0]);
    lab.baobab("plan lab").ok();
    assert_eq!(lab.ran(), ["plugin"]);
}
