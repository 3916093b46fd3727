//! The shipped staging and production from end to end: containers stand at staging's addresses, so the real
//! playbooks and BIND run, and a strict server plays the firewall that both environments share.

use serde_json::Value;

use crate::harness::{Process, repository};
use crate::proxmox::cluster::{Cluster, MAIN_TF, SETTINGS, TOKEN, serve};

const FIREWALL_VARS: &str = "environments/staging/inventory/group_vars/opnsense.yml";

/// Turns the firewall on in both environments, as docs/opnsense.md says.
fn add_firewall(lab: &mut Cluster) -> Process {
    let (server, said) = serve(lab, "python3", "tests/opnsense/server.py", "--state ../firewall.json");
    let text = |key: &str| said[key].as_str().unwrap();
    lab.set_env("OPNSENSE_API_KEY", text("api_key"));
    lab.set_env("OPNSENSE_API_SECRET", text("api_secret"));
    for env in ["staging", "production"] {
        let inventory = format!("environments/{env}/inventory");
        let commented = "    # opnsense:\n    #   hosts:\n    #     firewall:\n";
        lab.edit(&format!("{inventory}/manual.yml"), commented, &commented.replace("# ", ""));
        lab.write(&format!("environments/{env}/opnsense-ca.pem"), lab.read(text("ca_file")));
        let port = text("url").rsplit_once(':').unwrap().1;
        let settings = format!("opnsense_port: {port}\nopnsense_ca_file:");
        lab.edit(&format!("{inventory}/group_vars/opnsense.yml"), "# opnsense_ca_file:", &settings);
    }
    server
}

/// The firewall's live aliases, rules and forwards that an environment owns, with their ids.
fn on_firewall(lab: &Cluster, env: &str) -> Vec<String> {
    let state: Value = serde_json::from_str(&lab.read("../firewall.json")).unwrap();
    let entries = state["live"].as_object().unwrap().values().flat_map(|kind| kind.as_object().unwrap());
    entries
        .map(|(id, entry)| format!("{id} {entry}"))
        .filter(|entry| entry.contains(&format!("[baobab {env} ")))
        .collect()
}

fn dig(lab: &Cluster, question: &str) -> String {
    lab.sh(&format!("dig +short {question}")).ok().stdout.trim().into()
}

/// Makes the edits of docs/new-service.md, from the page's own code blocks.
fn follow_the_new_service_page(lab: &Cluster) {
    let page = std::fs::read_to_string(repository().join("docs/new-service.md")).unwrap();
    let blocks: Vec<&str> =
        page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1).collect();
    let [vm, tasks, role, ports, alias, rule, _, vault, ..] = blocks[..] else { panic!("the page has changed") };
    lab.edit(MAIN_TF, "vms = {\n", &format!("vms = {{\n{vm}"));
    lab.write("playbooks/roles/wiki/tasks/main.yml", tasks).append("playbooks/site.yml", role);
    lab.write("environments/staging/inventory/group_vars/wiki.yml", ports);
    lab.edit(FIREWALL_VARS, "opnsense_aliases:\n", &format!("opnsense_aliases:\n{alias}")).append(FIREWALL_VARS, rule);
    let file = "environments/staging/inventory/group_vars/all/vault.yml";
    lab.write(file, "vault_wiki_token: wiki-token-1f6d\n").write("../home/.vault-pass", "password-8e2b");
    lab.sh(&format!("ansible-vault encrypt --vault-password-file ~/.vault-pass {file}")).ok();
    lab.append(SETTINGS, &format!("{vault}  password_file: ~/.vault-pass\n"));
}

#[test]
fn staging_comes_up_grows_a_service_and_goes_while_production_stays_as_it_was() {
    let containers = repository().join("tests/proxmox/containers");
    // No container stands for production's VMs.
    let mut lab = Cluster::new(Some(&format!("[ \"$2\" -lt 2000 ] || exec '{}' \"$@\"", containers.display())));
    let _firewall = add_firewall(&mut lab);
    lab.commit();

    lab.baobab("up staging --yes").ok();
    assert_eq!(lab.done(), ["app1", "dns1", "dns2"].map(|host| format!("{host}: clone, resize, start")));
    assert_eq!(dig(&lab, "@10.20.0.11 www.staging.lab.example"), "app1.staging.lab.example.\n10.20.0.21");
    assert_eq!(dig(&lab, "@10.20.0.12 -x 10.20.0.21"), "app1.staging.lab.example.");
    assert_eq!(dig(&lab, "@10.20.0.12 proxmox.staging.lab.example"), "pve1.staging.lab.example.\n10.1.0.2");
    lab.baobab("ssh staging app1 -- getent hosts dns2").ok().says("10.20.0.12");
    lab.sh("curl -fsS http://10.20.0.21/").ok().says("app1");

    let plan = lab.json("plan production --check").ok().says("production_web");
    assert_eq!(plan.planned("vms"), ["create app1", "create dns1", "create dns2"]);
    assert!(plan.planned("dns").contains(&"create staging.lab.example".into()), "{plan}");
    lab.baobab("up production").exits(3).says("--yes");
    assert_eq!((lab.done(), on_firewall(&lab, "production")), (vec![], vec![]));
    lab.baobab("up production --yes --limit firewall").ok();
    let production = || {
        let files = "cat terraform/environments/production/terraform.tfstate \
                     environments/production/inventory/hosts.yml environments/production/dns/*";
        (lab.sh(files).ok().stdout, on_firewall(&lab, "production"), [1011, 1012, 1021].map(|id| lab.guest(id)))
    };
    let before = production();
    assert!(before.1.iter().any(|entry| entry.contains("production_web") && entry.contains("10.10.0.21")));

    follow_the_new_service_page(&lab);
    lab.edit(MAIN_TF, "host = 21,", "host = 21, gateway = \"10.20.0.254\",");
    let key = || lab.sh("ssh-keyscan -t ed25519 10.20.0.21").ok().stdout;
    let old_key = key();
    lab.baobab("up staging --yes").ok().says("new host keys");
    assert_ne!(key(), old_key);
    assert_eq!(dig(&lab, "@10.20.0.11 wiki.staging.lab.example"), "wiki1.staging.lab.example.\n10.20.0.31");
    lab.sh("curl -fsS -H 'Authorization: Bearer wiki-token-1f6d' http://10.20.0.31:8080/").ok().says("The wiki");
    lab.sh("curl -fsS http://10.20.0.31:8080/").exits(22).says("401");
    assert!(
        on_firewall(&lab, "staging").iter().any(|entry| entry.contains("staging_wiki") && entry.contains("10.20.0.31"))
    );

    let secrets = format!("-e {} -e wiki-token -e \"$OPNSENSE_API_SECRET\"", TOKEN.split_once('=').unwrap().1);
    lab.sh(&format!("grep -rlF {secrets} .")).exits(1);
    lab.sh("git status --short --untracked-files=all")
        .ok()
        .says(".terraform.lock.hcl")
        .lacks("tfstate")
        .lacks("tfvars");

    lab.baobab("destroy production --confirm").exits(3).says("--confirm=production");
    lab.baobab("destroy staging --confirm").ok();
    assert_eq!(lab.vm_ids(), [1011, 1012, 1021, 9013]);
    assert_eq!(on_firewall(&lab, "staging"), [""; 0]);
    assert_eq!(production(), before);
    lab.baobab("plan production --detailed-exitcode").ok();
    lab.sh("curl -sS --max-time 2 http://10.20.0.21/").lacks("app1");
}
