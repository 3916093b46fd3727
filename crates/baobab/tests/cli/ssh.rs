//! Waiting, host keys and `baobab ssh`, against a real sshd in the lab's own network namespace.

use crate::harness::{Lab, Process};

const PINS: &str = ".baobab/envs/lab/known_hosts";

pub fn keygen(lab: &Lab, kind: &str, file: &str) {
    lab.sh(&format!("rm -f ../{file} ../{file}.pub; ssh-keygen -q -t {kind} -N '' -f ../{file}")).ok();
}

/// Each host is reached by SSH, as the user who runs the tests.
pub fn ssh_lab(hosts: &[(&str, &str)]) -> Lab {
    let lab = Lab::quick();
    let vm = |(name, ip): &(&str, &str)| {
        format!(r#"{name} = {{ ip = "{ip}", generation = 0, vars = {{ ansible_connection = "ssh" }} }}"#)
    };
    let vms: Vec<String> = hosts.iter().map(vm).collect();
    lab.set_vms(&vms.iter().map(String::as_str).collect::<Vec<_>>());
    keygen(&lab, "ed25519", "home/id");
    lab.append(Lab::SETTINGS, "ssh: { key: ~/id, timeout: 60 }\n");
    lab
}

/// With a new host key. `more` comes first, so it beats the settings here.
pub fn sshd(lab: &Lab, ip: &str, kind: &str, more: &str) -> Process {
    keygen(lab, kind, ip);
    lab.add_address(ip);
    let (home, key) = (lab.home.display(), lab.home.with_file_name(ip));
    let config = format!(
        "{more}\nListenAddress {ip}\nHostKey {}\nAuthorizedKeysFile {home}/id.pub\nSetEnv HOME={home}\nStrictModes no\n\
         PidFile none\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n",
        key.display()
    );
    lab.write(&format!("../{ip}.conf"), config);
    let start = format!(r#"exec "$(command -v sshd)" -D -e -f ../{ip}.conf"#);
    let mut server = lab.program("sh -c").arg(start).spawn();
    server.wait_for("Server listening");
    server
}

fn is_pinned(lab: &Lab, host: &str, ip: &str) -> bool {
    lab.read(&format!("{PINS}/{host}")).contains(lab.read(&format!("../{ip}.pub")).split(' ').nth(1).unwrap())
}

#[test]
fn a_timeout_says_how_far_each_host_got_and_the_others_are_configured() {
    let lab = ssh_lab(&[
        ("good", "10.99.0.1"),
        ("far", "10.99.0.2"),
        ("shut", "10.99.0.3"),
        ("picky", "10.99.0.4"),
        ("slow", "10.99.0.5"),
        ("warned", "10.99.0.6"),
    ]);
    lab.edit(Lab::SETTINGS, "timeout: 60", "timeout: 3").add_address("10.99.0.3");
    lab.script("../running/cloud-init", "echo status: running");
    lab.script("../warned/cloud-init", "echo status: done; exit 2");
    let with =
        |folder: &str| format!("SetEnv HOME={} PATH={}:/usr/bin:/bin", lab.home.display(), lab.path(folder).display());
    let _servers = [
        sshd(&lab, "10.99.0.1", "ed25519", ""),
        sshd(&lab, "10.99.0.4", "ed25519", "AuthorizedKeysFile none"),
        sshd(&lab, "10.99.0.5", "ed25519", &with("../running")),
        sshd(&lab, "10.99.0.6", "ed25519", &with("../warned")),
    ];

    lab.baobab("up lab --yes")
        .exits(1)
        .says("far was not reached: no route 10.99.0.2 port 22")
        .says("shut was not reached: port closed")
        .says("picky was not reached: key refused")
        .says("check ssh.user and ssh.key")
        .says("slow was not reached: cloud-init still running");
    assert_eq!(lab.ran(), ["bootstrap good", "bootstrap warned", "site good", "site warned"]);
}

#[test]
fn a_new_host_that_is_ready_only_at_the_second_login_is_pinned() {
    let lab = ssh_lab(&[("slow", "10.99.0.1")]);
    lab.script("../once/cloud-init", r#"mkdir "$HOME/asked" && echo status: running"#);
    let path = format!("SetEnv HOME={} PATH={}:/usr/bin:/bin", lab.home.display(), lab.path("../once").display());
    let _server = sshd(&lab, "10.99.0.1", "ed25519", &path);
    lab.baobab("up lab --yes").ok();
    assert!(lab.exists("../home/asked") && is_pinned(&lab, "slow", "10.99.0.1"));
}

#[test]
fn a_refused_key_stays_the_cause_when_sshd_then_drops_connections() {
    let lab = ssh_lab(&[("picky", "10.99.0.1")]);
    lab.edit(Lab::SETTINGS, "timeout: 60", "timeout: 3");
    drop(sshd(&lab, "10.99.0.1", "ed25519", "AuthorizedKeysFile none"));
    // The sshd of the tests is too old to penalise a client, so this does it after one refusal.
    lab.script("../gate", r#"mkdir ../refused 2>/dev/null && exec "$(command -v sshd)" -i -f ../10.99.0.1.conf"#);
    lab.write("environments/lab/inventory/host_vars/picky.yml", "ansible_ssh_common_args: -o ProxyCommand=../gate\n");

    lab.baobab("up lab --yes").exits(1).says("picky was not reached: key refused").says("check ssh.user and ssh.key");
    // A run that has seen no refusal can only name the possibility.
    lab.baobab("up lab --yes").exits(1).says("SSH is still starting").says("after refused logins");
}

#[test]
fn a_key_that_changes_with_no_cause_stops_its_host_until_it_is_trusted() {
    let lab = ssh_lab(&[("one", "10.99.0.1"), ("two", "10.99.0.2")]);
    lab.remove("playbooks/bootstrap.yml");
    // Every usual way to do without host keys, and a file of the user's own.
    let lax = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=../home/known_hosts";
    lab.write("ansible.cfg", format!("[defaults]\nhost_key_checking = False\n[ssh_connection]\nssh_args = {lax}\n"));
    lab.append("playbooks/group_vars/all.yml", "ansible_host_key_checking: false\n");
    lab.append("playbooks/group_vars/all.yml", &format!("ansible_ssh_common_args: {lax}\n"));
    lab.write("../home/known_hosts", "# mine\n");
    let (one, _two) = (sshd(&lab, "10.99.0.1", "ed25519", ""), sshd(&lab, "10.99.0.2", "ed25519", ""));
    lab.baobab("up lab --yes").ok();
    assert!(is_pinned(&lab, "one", "10.99.0.1") && is_pinned(&lab, "two", "10.99.0.2"));
    lab.ran();

    // A key of another type is a change too.
    drop(one);
    let one = sshd(&lab, "10.99.0.1", "ecdsa", "");
    // Ansible itself must refuse the host as well, when another's task is delegated to it.
    lab.append("playbooks/site.yml", "    - { raw: echo delegated >> $HOME/ran, delegate_to: one }\n");
    lab.baobab("up lab")
        .exits(1)
        .says("one was not reached: host key changed")
        .says("baobab trust lab one")
        .says("two unreachable in site.yml")
        .lacks("baobab trust lab two");
    assert_eq!(lab.ran(), ["site two"]);
    lab.baobab("ssh lab one -- true").exits(255).says("IDENTIFICATION HAS CHANGED");

    let fingerprint = lab.sh("ssh-keygen -lf ../10.99.0.1.pub").ok().stdout;
    lab.baobab("trust lab one").ok().says(fingerprint.split(' ').nth(1).unwrap()).says("in place of SHA256:");
    lab.baobab("ssh lab one -- true").ok();

    // baobab's own replacement needs no trust, and renews that host's key alone.
    drop(one);
    let _one = sshd(&lab, "10.99.0.1", "ed25519", "");
    let other = lab.read(&format!("{PINS}/two"));
    lab.recording_playbook("site").edit(Lab::VMS_TF, "generation = 0", "generation = 1");
    lab.baobab("up lab --yes --allow-destroy one").ok();
    assert_eq!(lab.ran(), ["site one", "site two"]);
    assert!(is_pinned(&lab, "one", "10.99.0.1"));
    assert_eq!(lab.read(&format!("{PINS}/two")), other);
    assert_eq!(lab.read("../home/known_hosts"), "# mine\n");
}

#[test]
fn a_hosts_own_connection_variables_serve_the_wait_mitogen_and_ssh() {
    // Its own address leads nowhere, so only the ProxyCommand can reach it.
    let lab = ssh_lab(&[("inner", "10.99.7.7")]);
    lab.remove("playbooks/bootstrap.yml").append(Lab::SETTINGS, "ansible: { accelerate: true }\n");
    let _servers = [sshd(&lab, "10.99.0.1", "ed25519", "Port 2222"), sshd(&lab, "10.99.0.9", "ed25519", "")];
    let jump = "ssh -F none -i ../home/id -o UserKnownHostsFile=../jump -o StrictHostKeyChecking=accept-new";
    lab.write(
        "environments/lab/inventory/manual.yml",
        "gates:\n  hosts:\n    gate: { ansible_host: 10.99.0.9, ansible_ssh_private_key_file: ~/id }\n",
    );
    lab.write(
        "environments/lab/inventory/host_vars/inner.yml",
        format!(
            "ansible_port: '{{{{ 2200 + 22 }}}}'\n\
             ansible_ssh_common_args: -o ProxyCommand=\"{jump} -W 10.99.0.1:%p {{{{ hostvars.gate.ansible_host }}}}\"\n"
        ),
    );
    lab.edit("playbooks/site.yml", "baobab_hosts", "inner, gate");
    lab.append(
        "playbooks/site.yml",
        "    - assert: { that: \"lookup('config', 'DEFAULT_STRATEGY') == 'mitogen_linear'\" }\n",
    );
    lab.baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["site gate", "site inner"]);
    assert!(is_pinned(&lab, "inner", "10.99.0.1") && is_pinned(&lab, "gate", "10.99.0.9"));

    // It needs neither the state nor Terraform's files.
    lab.remove(Lab::STATE).write(Lab::MAIN_TF, "broken {");
    assert_eq!(lab.baobab("ssh lab inner -- printf %s: 'a b' '$HOME'").ok().stdout, "a b:$HOME:");
    assert_eq!(lab.call("ssh lab inner -- 'cat; exit 7'").stdin("typed").run().exits(7).stdout, "typed");
    lab.baobab("ssh lab iner").exits(1).says("did you mean inner?");
}

#[test]
fn mitogen_uses_the_waits_login_until_a_reset_or_a_change() {
    let lab = ssh_lab(&[("one", "10.99.0.1")]);
    lab.append(Lab::SETTINGS, "ansible: { accelerate: true }\n");
    let mut server = sshd(&lab, "10.99.0.1", "ed25519", "");
    let mut seen = 0;
    let mut logins = |command: &str| {
        lab.baobab(command).ok();
        let all = server.so_far().text().matches("Accepted publickey").count();
        all - std::mem::replace(&mut seen, all)
    };
    logins("up lab --yes");
    assert_eq!(logins("up lab --bootstrap one"), 1);
    lab.edit("playbooks/bootstrap.yml", "changed_when: false", "changed_when: true");
    assert_eq!(logins("up lab --bootstrap one"), 2);
    lab.append("playbooks/site.yml", "    - meta: reset_connection\n    - raw: 'true'\n");
    assert_eq!(logins("up lab"), 2);
}

#[test]
fn two_hosts_at_one_address_never_share_a_connection_whoever_names_the_socket() {
    let lab = ssh_lab(&[]);
    lab.remove("playbooks/bootstrap.yml").edit("playbooks/site.yml", "baobab_hosts", "all\n  serial: 1");
    lab.edit("playbooks/site.yml", "echo site", "echo $PLACE");
    let at = |ip: &str, place: &str| {
        lab.script(&format!("../{place}"), &format!(r#"exec "$(command -v sshd)" -i -f ../{ip}.conf"#));
        drop(sshd(&lab, ip, "ed25519", &format!("SetEnv HOME={} PLACE={place}", lab.home.display())));
        format!(
            "ansible_host=inner.lan ansible_ssh_private_key_file=~/id ansible_ssh_common_args=-oProxyCommand=../{place}"
        )
    };
    lab.write(
        "environments/lab/inventory/manual",
        format!("a {}\nb {}\n", at("10.99.0.1", "north"), at("10.99.0.2", "south")),
    );
    let master = "-o ControlMaster=auto -o ControlPersist=60s";
    for shared in ["control_path = ~/one".into(), format!("ssh_args = {master} -S ~/one")] {
        lab.write("ansible.cfg", format!("[ssh_connection]\n{shared}\n")).baobab("up lab --yes").ok();
        assert_eq!(lab.ran(), ["north a", "south b"], "{shared}");
    }
    assert!(!lab.exists("../home/one"));
}

#[test]
fn the_wait_takes_the_way_that_a_roles_defaults_give() {
    let lab = ssh_lab(&[("inner", "10.99.7.7")]);
    lab.remove("playbooks/bootstrap.yml").append("playbooks/site.yml", "  roles: [way]\n");
    drop(sshd(&lab, "10.99.0.1", "ed25519", ""));
    lab.script("../gate", r#"exec "$(command -v sshd)" -i -f ../10.99.0.1.conf"#);
    lab.write("playbooks/roles/way/defaults/main.yml", "ansible_ssh_common_args: -o ProxyCommand=../gate\n");
    lab.baobab("up lab --yes").ok().says("inner: ready");
    assert_eq!(lab.ran(), ["site inner"]);
    assert!(is_pinned(&lab, "inner", "10.99.0.1"));
    lab.baobab("ssh lab inner -- true").ok();
}

#[test]
fn the_named_key_gets_in_when_the_agent_holds_more_keys_than_sshd_will_try() {
    let mut lab = ssh_lab(&[("one", "10.99.0.1")]);
    lab.set_env("SSH_AUTH_SOCK", lab.path("../agent"));
    lab.remove("playbooks/bootstrap.yml");
    let mut agent = lab.program("ssh-agent -D -a ../agent").spawn();
    agent.wait_until("the agent listens", || lab.exists("../agent"));
    for key in ["k1", "k2", "k3"] {
        keygen(&lab, "ed25519", key);
        lab.sh(&format!("ssh-add ../{key}")).ok();
    }
    let _server = sshd(&lab, "10.99.0.1", "ed25519", "MaxAuthTries 2");
    lab.baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["site one"]);
    assert_eq!(lab.baobab("ssh lab one -- echo in").ok().stdout, "in\n");
}

#[test]
fn the_key_and_the_pin_are_found_under_a_path_that_ssh_would_expand() {
    let mut lab = ssh_lab(&[("one", "10.99.0.1")]);
    lab.remove("playbooks/bootstrap.yml").edit(Lab::SETTINGS, "~/id, timeout: 60", "keys/id, timeout: 5");
    lab.sh("mkdir keys && cp ../home/id* keys").ok();
    let odd = lab.root.with_file_name("a ${b} 50%h");
    std::fs::rename(&lab.root, &odd).unwrap();
    lab.root = odd;
    let _server = sshd(&lab, "10.99.0.1", "ed25519", "");
    lab.baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["site one"]);
    assert!(is_pinned(&lab, "one", "10.99.0.1"));
}

#[test]
fn an_imported_host_is_never_bootstrapped_and_is_held_to_the_key_that_it_first_showed() {
    let lab = ssh_lab(&[("nas", "10.99.0.1")]);
    // An earlier machine of that name is owed a bootstrap.
    lab.baobab("tf lab -- apply -auto-approve").ok().says("new machines: nas");
    lab.baobab("tf lab -- state rm terraform_data.vm").ok();
    // An imported `terraform_data` is updated to get its input, and would be replaced to get a trigger.
    lab.edit(Lab::MAIN_TF, "  triggers_replace = try(each.value.generation, 0)\n", "");
    lab.append(Lab::MAIN_TF, "import {\n  to = terraform_data.vm[\"nas\"]\n  id = \"old\"\n}\n");
    lab.edit(Lab::VMS_TF, "generation = 0", "managed = false");
    lab.baobab("up lab --yes").ok().lacks("[wait]");

    let server = sshd(&lab, "10.99.0.1", "ed25519", "");
    lab.write("environments/lab/inventory/host_vars/nas.yml", "ansible_ssh_private_key_file: ~/id\n");
    lab.baobab("ssh lab nas -- true").ok();
    drop(server);
    let _stranger = sshd(&lab, "10.99.0.1", "ed25519", "");
    lab.edit(Lab::VMS_TF, "managed = false", "managed = true");
    lab.baobab("up lab --yes").exits(1).says("nas was not reached: host key changed");

    lab.baobab("trust lab nas").ok();
    lab.baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["site nas"]);
}
