//! `exec` and `ssh-config`, against a real sshd.

use serde_json::{Value, json};

use crate::harness::{Lab, Process};
use crate::ssh::{ssh_lab, sshd};

const VARIABLES: &str = "environments/lab/inventory/group_vars/all";

fn two_hosts() -> (Lab, [Process; 2]) {
    let lab = ssh_lab(&[("one", "10.99.0.1"), ("two", "10.99.0.2")]);
    let servers = ["10.99.0.1", "10.99.0.2"].map(|ip| sshd(&lab, ip, "ed25519", ""));
    lab.remove("playbooks/bootstrap.yml").baobab("up lab --yes").ok();
    (lab, servers)
}

#[test]
fn exec_gives_each_hosts_output_whole_with_its_exit_code_and_passes_words_on_unchanged() {
    let (lab, [_one, two]) = two_hosts();
    lab.write("environments/lab/inventory/manual.yml", "all:\n  hosts:\n    desk: { ansible_connection: local }\n");
    let words = lab.baobab(r#"exec lab -- printf '[%s]' 'a b' '$HOME' "it's" '' '*' '{{ 1 }}'"#).ok().stdout;
    let each = "exit code 0\n[a b][$HOME][it's][][*][{{ 1 }}]\n";
    assert_eq!(words, format!("one: {each}\ntwo: {each}"));

    // Each waits for the other, so they run side by side. 255 is also how ssh itself fails.
    let script =
        "set -- $SSH_CONNECTION; echo $3; touch ~/$3; until [ -e ~/10.99.0.1 -a -e ~/10.99.0.2 ]; do sleep 0.1; done
                  echo last; echo oh >&2; exit $((253 + ${3##*.}))";
    let run =
        lab.call("--json exec lab --").arg(script).run().exits(1).says("failed on 2 of 2 hosts: one (254), two (255)");
    let ran = |event: &Value| json!([event["host"], event["exit_code"], event["stdout"], event["stderr"]]);
    assert_eq!(
        Vec::from_iter(run.all("ran").iter().map(ran)),
        [json!(["one", 254, "10.99.0.1\nlast\n", "oh\n"]), json!(["two", 255, "10.99.0.2\nlast\n", "oh\n"])]
    );

    lab.baobab("exec lab 'all:!two' -- true").ok().says("for desk it runs on this machine").lacks("two");
    lab.baobab("exec lab noe -- true").exits(1).says("noe matches no host");
    lab.baobab(r"exec lab one -- printf 'a\033]0;title\007\033[2Jb'").ok().lacks("\x1b");
    lab.baobab("patch lab --limit desk --yes")
        .ok()
        .says("passed over, since they are reached by a local connection: desk");

    drop(two);
    let _stranger = sshd(&lab, "10.99.0.2", "ed25519", "");
    lab.baobab("exec lab -- true").exits(1).says("one: exit code 0").says("two: not reached: host key changed");

    lab.append(Lab::SETTINGS, "protected: true\n");
    lab.baobab("exec lab one -- 'touch ~/made'").exits(3).says("--yes");
    assert!(!lab.exists("../home/made"));
    let mut asked = lab.call("exec lab one -- echo agreed").pty();
    asked.answer("Run `echo agreed` on one?", "y").wait().ok().says("one: exit code 0");
}

#[test]
fn ssh_scp_and_rsync_work_from_any_folder_through_a_jump_host_and_after_a_rebuild() {
    let lab = ssh_lab(&[("inner", "10.99.0.1")]);
    let start = || sshd(&lab, "10.99.0.1", "ed25519", "Port 2222\nSubsystem sftp internal-sftp");
    let (inner, mut gate) = (start(), sshd(&lab, "10.99.0.9", "ed25519", "LogLevel DEBUG1"));
    let jump = format!(
        "Host gate\n HostName 10.99.0.9\n IdentityFile {0}/id\n UserKnownHostsFile {0}/gate\n StrictHostKeyChecking accept-new\n",
        lab.home.display()
    );
    lab.write("jump.conf", jump).remove("playbooks/bootstrap.yml");
    lab.write(&format!("{VARIABLES}.yml"), "ansible_port: 2222\nansible_ssh_common_args: -F jump.conf -J gate\n");
    lab.baobab("up lab --yes").ok();
    lab.write("../home/config", lab.baobab("ssh-config").ok().stdout).write("../home/photo", "kept");

    let mut jumps = || gate.so_far().text().matches("target 10.99.0.1 port 2222").count();
    let before = jumps();
    let copy = "cd / && ssh -F ~/config inner true && scp -F ~/config ~/photo inner.lab:$HOME/one \
                && rsync -e \"ssh -F $HOME/config\" inner:$HOME/one ~/two";
    lab.sh(copy).ok();
    assert_eq!((lab.read("../home/two"), jumps() - before), ("kept".into(), 3));

    drop(inner);
    let _inner = start();
    lab.sh(copy).exits(255).says("IDENTIFICATION HAS CHANGED");
    lab.baobab("rebuild lab inner --yes --allow-destroy inner").ok();
    lab.sh(copy).ok();
}

#[test]
fn a_vault_password_that_the_connection_does_not_need_locks_nobody_out() {
    let (lab, _servers) = two_hosts();
    let vault = format!("{VARIABLES}/vault.yml");
    lab.write(&vault, "token: token-5c1e9a\n").write("../home/pass", "right");
    lab.sh(&format!("ansible-vault encrypt --vault-password-file ~/pass {vault}")).ok();
    lab.append(
        Lab::SETTINGS,
        &format!("vault: {{ file: {vault}, password_file: ~/pass }}\nsecrets:\n  TOKEN: {{ vault: token }}\n"),
    );
    lab.baobab("exec lab one -- echo token-5c1e9a").ok().lacks("token-5c1e9a");

    for trouble in ["echo wrong >pass", ": >pass", r"printf '#!/bin/sh\nexit 1' >pass; chmod +x pass", "rm pass"] {
        lab.sh(&format!("cd && {trouble}")).ok();
        assert_eq!(lab.baobab("ssh lab one -- echo in").ok().stdout, "in\n");
        lab.baobab("exec lab -- true").ok();
    }
    lab.baobab("ssh-config lab").ok().says("HostName 10.99.0.2");
    lab.baobab("logs lab one").lacks("Vault");

    // Where it does need it, that is named as the cause.
    lab.write("../home/pass", "wrong").write(&format!("{VARIABLES}/way.yml"), "ansible_user: '{{ token }}'\n");
    lab.baobab("ssh lab one -- true").exits(1).says("Vault");
}
