//! What a rehearsal takes its hosts from, what it leaves behind, and what a plan says of it.

use super::{SITE, podman_has, ran, set_tasks, small_lab};
use crate::harness::{Lab, Signal};

const NOTHING: &str = "{ raw: 'true', changed_when: false }";

#[test]
fn a_protected_plan_says_whether_its_very_inputs_were_rehearsed() {
    let lab = small_lab(&[
        "{ name: Check the word, assert: { that: word == 'right' } }",
        "{ name: Call the printer, fail: {}, when: not baobab_rehearsal | default(false) }",
        "{ name: Call the scanner, fail: {}, when: not baobab_rehearsal }",
        "{ name: Start anew, reboot: {} }",
        "{ name: Only for others, fail: {}, when: \"'db' in group_names\" }",
    ]);
    let set_word = |word: &str| lab.write("playbooks/group_vars/all.yml", format!("word: {word}\n"));
    set_word("wrong").append(Lab::SETTINGS, "protected: true\nhealth: { web: [{ tcp: 22 }] }\n");
    lab.baobab("plan lab").ok().says("these inputs have not been rehearsed").says("baobab rehearse lab");
    lab.baobab("rehearse lab").exits(1).says("at \"Check the word\"");
    lab.baobab("plan lab --format markdown").ok().says("were rehearsed, and FAILED");

    let run =
        set_word("right").baobab("rehearse lab").ok().says("app1: the task \"Call the printer\", which stood aside");
    let run =
        run.says("the task \"Start anew\"").says("the check tcp 22, which could not be asked").lacks("Only for others");
    run.says("\"Call the scanner\" would fail in a real run").lacks("\"Call the printer\" would fail");
    let plan = lab.json("plan lab").ok().says("were rehearsed, and passed").plan();
    let gaps = plan["rehearsals"][0]["not_rehearsed"].as_array().unwrap();
    assert_eq!(gaps.iter().filter(|gap| gap.as_str().unwrap().contains("stood aside")).count(), 3, "{gaps:?}");
    // With nothing to run, what stood aside still is no pass.
    let again = lab.json("rehearse lab").ok().says("Call the printer");
    assert_eq!(ran(&again, "site"), [""; 0]);

    set_word("wrong").baobab("plan lab").ok().says("FAILED");
    set_word("right").add_vm(r#"app2 = { ip = "10.99.0.22" }"#).baobab("plan lab").ok().says("have not been rehearsed");
    lab.baobab("rehearse lab --limit app2").ok();
    lab.baobab("rehearse lab --remove").ok();
    lab.baobab("plan lab").ok().says("passed, but only on some hosts");
}

#[test]
fn an_upgrade_keeps_the_files_of_a_host_that_moves_and_makes_only_the_new_one() {
    let lab = small_lab(&["{ shell: 'echo {{ baobab_ip }} >/first', args: { creates: /first } }"]);
    lab.add_vm(r#"old = { ip = "10.99.0.30" }"#);
    lab.write("playbooks/bootstrap.yml", format!("- {{ hosts: all, gather_facts: false, tasks: [{NOTHING}] }}\n"));
    lab.baobab("rehearse lab --from HEAD").exits(1).says("needs the lab to be in a git repository");
    lab.commit().baobab("rehearse lab --from nowhere").exits(1).says("git knows no commit nowhere");

    lab.set_vms(&[r#"app1 = { ip = "10.99.1.21" }"#, r#"new = { ip = "10.99.0.30" }"#]);
    let run = lab.json("rehearse lab --from HEAD --keep").ok().says("no task changes the 1 host");
    assert_eq!(ran(&run, "bootstrap"), ["new"]);
    let script = "cat /first; hostname -I; timeout 5 bash -c 'head -c 3 </dev/tcp/10.99.0.30/22'";
    lab.call("ssh lab app1 --rehearsal --").arg(script).run().ok().says("10.99.0.21 10.99.1.21 SSH");
    lab.baobab("ssh lab old --rehearsal").exits(1).says("no copy of old");
    assert_eq!(lab.sh("git status --short").ok().stdout.trim(), format!("M {}", Lab::VMS_TF));
}

#[test]
fn what_a_cut_or_killed_rehearsal_leaves_the_next_one_clears() {
    let lab = small_lab(&["{ name: Stand still, raw: sleep 900 }"]);
    let begin = || {
        let mut run = lab.call("--json rehearse lab").spawn();
        run.wait_for("Stand still");
        run
    };
    let mut run = begin();
    lab.baobab("rehearse lab").exits(3).says("another run is at work");
    lab.baobab("plan lab").ok();
    run.signal(Signal::SIGINT);
    run.wait().exits(130);
    assert_eq!(podman_has(&lab, "ps", "lab"), 0);

    let mut run = begin();
    let short = std::fs::read_link(lab.path(".baobab/rehearsals/lab/short")).unwrap();
    run.signal(Signal::SIGKILL);
    run.wait();
    assert_eq!(podman_has(&lab, "ps", "lab"), 2);
    set_tasks(&lab, &[NOTHING]);
    lab.baobab("rehearse lab").ok();
    assert_eq!([podman_has(&lab, "ps", "lab"), podman_has(&lab, "images", "lab")], [0, 1]);
    assert!(!short.exists());
    lab.baobab("ssh lab app1 --rehearsal").exits(1).says("no rehearsal of lab is kept");

    lab.baobab("rehearse lab --remove").ok().says("1 cached image");
    assert_eq!(podman_has(&lab, "images", "lab"), 0);
    let left = lab.sh("cd .baobab/rehearsals/lab && find . -type f | sort").ok();
    assert_eq!(left.stdout, "./lock\n./results.json\n");
}

#[test]
fn an_own_inventorys_hosts_are_reached_directly_whatever_the_way_to_the_real_ones() {
    let lab = small_lab(&[]);
    lab.append(Lab::SETTINGS, "inventory: { sources: [hosts.ini] }\nhealth: { all: [{ tcp: 2222 }] }\n");
    let hosts = "one ansible_host=10.99.0.7\ntwo ansible_host=two.example\n[all:vars]\nansible_port=2222\nansible_user=admin\n\
                 ansible_ssh_common_args=-J gate.example\nansible_ssh_private_key_file=~/.ssh/absent\n";
    let task = "{ raw: 'test $(id -un)@$(hostname) = admin@{{ inventory_hostname }}', changed_when: false }";
    lab.write("hosts.ini", hosts).write(SITE, format!("- {{ hosts: all, gather_facts: false, tasks: [{task}] }}\n"));
    let run = lab.baobab("rehearse lab").ok().says("so these are copied: one, two").says("2 of 2 hosts healthy");
    run.says("two: the real address, which the files don't tell");
}

#[test]
fn a_root_that_can_not_be_worked_out_leaves_it_to_the_generated_inventory() {
    let lab = small_lab(&[NOTHING]);
    lab.edit(Lab::MAIN_TF, "value = local.vms", "value = terraform_data.all.output");
    lab.append(Lab::MAIN_TF, "resource \"terraform_data\" \"all\" {\n  input = local.vms\n}\n");
    lab.baobab("rehearse lab").exits(1).says("are not seen").says("no host that a container can stand in for");
    lab.baobab("tf lab -- apply -auto-approve").ok();
    lab.baobab("inventory lab").ok();
    lab.remove(Lab::STATE)
        .baobab("rehearse lab")
        .ok()
        .says("taken from the generated inventory")
        .says("passed on app1");
}

#[test]
fn a_fleet_too_large_for_the_memory_is_refused_before_anything_starts() {
    let lab = small_lab(&[NOTHING]);
    let hosts = r#"{ for n in setproduct(range(80), range(100)) : "h${n[0]}-${n[1]}" => { ip = "10.99.${n[0]}.${n[1] + 2}", groups = ["g${n[0] % 2}"] } }"#;
    lab.write(Lab::VMS_TF, format!("locals {{\n  vms = {hosts}\n}}\n"));
    lab.baobab("rehearse lab").exits(3).says("copies of 8000 hosts need").says("h0-0,h1-0").lacks("[image]");
}
