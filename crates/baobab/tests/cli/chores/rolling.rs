//! Hosts that stand in for each other go down one at a time. Each is an sshd, whose check fails while a file is there.

use serde_json::json;

use super::steps;
use crate::harness::{Lab, Process};
use crate::proxmox::cluster::{Cluster, MAIN_TF, SETTINGS};
use crate::ssh::{ssh_lab, sshd};

/// A pass is noted, by the last part of the host's address.
const CHECK: &str =
    "[{ command: 'set -- $SSH_CONNECTION; test ! -e ~/down${3##*.} && echo well ${3##*.} >>~/story', wait: WAIT }]";

fn pair(net: &str, lab: &Lab) -> [Process; 2] {
    [11, 12].map(|last| sshd(lab, &format!("{net}.{last}"), "ed25519", ""))
}

#[test]
fn rebuild_spares_the_last_healthy_host_and_stops_at_one_that_does_not_come_back() {
    let lab = ssh_lab(&[("one", "10.99.0.11"), ("two", "10.99.0.12")]);
    let check = CHECK.replace("WAIT", "0");
    lab.remove("playbooks/bootstrap.yml")
        .append(Lab::SETTINGS, &format!("health:\n  baobab_hosts: {check}\n  one: {check}\n"));
    let _servers = pair("10.99.0", &lab);
    lab.baobab("up lab --yes").ok();
    lab.ran();
    let (one, both) = ("rebuild lab one --yes --allow-destroy one", "--yes --allow-destroy one --allow-destroy two");

    lab.write("../home/down12", "");
    let state = lab.read(Lab::STATE);
    lab.baobab(one).exits(3).says("one is the last healthy host of baobab_hosts").says("--allow-outage");
    lab.baobab(&format!("rebuild lab one two {both}")).exits(3).says("list two first");
    assert_eq!(lab.read(Lab::STATE), state);

    let run = lab.baobab(&format!("rebuild lab two one {both}")).exits(1);
    run.says("two fails the check").says("left as they were: one");
    assert_eq!(lab.ran(), ["site two"]);

    let plan = lab.json(&format!("{one} --allow-outage")).ok().plan();
    let outages: Vec<_> = plan["outages"].as_array().unwrap().iter().map(|outage| &outage["what"]).collect();
    assert_eq!(
        outages,
        [
            "baobab_hosts is out meanwhile: one is the last healthy host of baobab_hosts",
            "one is out meanwhile: one is its only host"
        ]
    );
    assert_eq!(lab.ran(), ["site one"]);
}

/// What happened since the last call, less the passes before the first stop, and repeated ones.
fn story(lab: &Lab) -> Vec<String> {
    let mut lines: Vec<String> = lab.read("../home/story").lines().map(String::from).collect();
    lab.write("../home/story", "");
    let mut last_stopped = String::new();
    lines.retain(|line| match line.split_once(' ').unwrap() {
        ("stop", host) => {
            last_stopped = host.into();
            true
        }
        ("well", host) => host == last_stopped && !std::mem::take(&mut last_stopped).is_empty(),
        _ => false,
    });
    lines
}

#[test]
fn restarts_take_turns_but_a_saved_plan_lists_its_outage() {
    // A guest serves a moment after its start, unless it is broken.
    let lab = Cluster::new(Some(
        r#"host=${2#20}; echo "$1 $host" >>~/story
case $1 in
  stop) touch ~/down$host ;;
  start) [ -e ~/broken ] || (sleep 1; rm -f ~/down$host) >/dev/null 2>&1 & ;;
esac"#,
    ))
    .with_local_hosts();
    lab.set_hosts(MAIN_TF, "dns1 = { host = 11, groups = [\"dns\"], memory = 512 }\ndns2 = { host = 12, groups = [\"dns\"], memory = 512 }");
    lab.sh("cp ~/.ssh/id_ed25519.pub ~/id.pub && echo ansible_user: $USER >environments/staging/inventory/group_vars/baobab_hosts.yml").ok();
    lab.append(SETTINGS, &format!("health:\n  dns: {}\n", CHECK.replace("WAIT", "15")));
    let _servers = pair("10.20.0", &lab);
    lab.baobab("up staging --yes").ok();
    lab.done();
    story(&lab);
    let resize = |from: &str, to: &str| {
        lab.write(MAIN_TF, lab.read(MAIN_TF).replace(&format!("memory = {from}"), &format!("memory = {to}")))
    };

    resize("512", "640");
    let run = lab.json("up staging --yes").ok().says("one at a time: dns1, dns2");
    assert_eq!(
        (steps(&run, &["restart"]), &run.plan()["outages"]),
        (vec!["restart dns1".into(), "restart dns2".into()], &json!([]))
    );
    assert_eq!(story(&lab), ["stop 11", "well 11", "stop 12", "well 12"]);
    lab.baobab("plan staging --detailed-exitcode").ok();

    resize("640", "768");
    lab.write("../home/broken", "").edit(SETTINGS, "wait: 15", "wait: 0");
    lab.baobab("up staging --yes").exits(1).says("dns1 fails the check").says("left as they were: dns2");
    assert_eq!(story(&lab), ["stop 11"]);
    lab.baobab("up staging --yes").exits(3).says("dns2 is the last healthy host of dns");
    assert_eq!(story(&lab), [""; 0]);

    lab.remove("../home/broken").remove("../home/down11").edit(SETTINGS, "wait: 0", "wait: 15");
    resize("768", "896");
    lab.baobab("plan staging --out ../plan").ok().says("dns is out meanwhile: dns1, dns2 go down at once");
    assert_eq!(steps(&lab.json("up staging --plan ../plan").ok(), &["restart", "apply"]), ["apply"]);
}
