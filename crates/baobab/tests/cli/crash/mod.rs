//! A run can be cut at any moment, in any way, and the same command finishes the job.
//!
//! `BAOBAB_CRASH_TEST=full` cuts at every step boundary and at seeded moments, with each signal.

mod moments;
mod proxmox;
mod sandbox;

use std::collections::BTreeMap;
use std::process::Stdio;

use serde_json::Value;

use crate::harness::{Lab, Signal, wait_until};
use moments::{Moment, cases, cut};

const UP: &str = "up lab --yes";
const HOSTS: [&str; 3] = ["app1", "app2", "dns1"];
const PIN: &str = ".baobab/envs/lab/known_hosts/app1";

/// A machine is a file in `world` that holds its id. Its making takes a while, or lasts while `hold` exists.
const PROVISIONER: &str = r#"  provisioner "local-exec" {
    command = <<-SH
      cd "$HOME"; mkdir -p world; echo ${self.id} > world/${each.key}; echo ${each.key} >> begun
      sleep 0.${length(each.key)}; [ ${each.key} != app1 ] || sleep 0.3
      while [ -e hold ]; do echo waiting; sleep 0.05; done
    SH
  }
}
"#;

fn lab() -> Lab {
    let lab = Lab::quick().with_dns();
    lab.edit(Lab::MAIN_TF, "}\n", PROVISIONER).add_vm(r#"app2 = { ip = "10.99.0.22", aliases = ["shop"] }"#);
    lab.recording_playbook("prepare");
    lab
}

/// Each finished machine's id, by host.
fn finished(lab: &Lab) -> BTreeMap<String, String> {
    let text = std::fs::read_to_string(lab.path(Lab::STATE)).unwrap_or_default();
    let state: Value = serde_json::from_str(&text).unwrap_or_default();
    let instances = state["resources"][0]["instances"].as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap().to_string();
    let whole = instances.iter().filter(|instance| instance["status"] != "tainted");
    whole.map(|instance| (text(&instance["index_key"]), text(&instance["attributes"]["id"]))).collect()
}

fn begun(lab: &Lab) -> usize {
    std::fs::read_to_string(lab.home.join("begun")).unwrap_or_default().lines().count()
}

/// What must be the same however a lab got there. The serials hold the date, and so do the files' sums.
fn outcome(lab: &Lab) -> Vec<String> {
    let machines = finished(lab);
    assert_eq!(machines.keys().collect::<Vec<_>>(), HOSTS);
    for (host, id) in &machines {
        assert_eq!(lab.read(&format!("../home/world/{host}")).trim(), id, "{host} is orphaned");
    }
    let state: Value = serde_json::from_str(&lab.read(Lab::STATE)).unwrap();
    let zones =
        lab.sh("ls -A environments/lab/*/ .baobab/envs/lab/scratch; grep -hv 'SOA\\|^;' environments/lab/dns/*");
    let mut ran = lab.ran();
    ran.dedup();
    vec![state["outputs"].to_string(), lab.read(Lab::HOSTS), zones.ok().stdout, ran.join("\n")]
}

/// Says whether the run was still at work when the signal came.
fn cut_and_finish(moment: Moment, signal: Signal, expected: &[String]) -> bool {
    let lab = lab();
    let (was_cut, _) = cut(&lab, UP, moment, signal);
    let kept = finished(&lab);

    lab.baobab(UP).ok();
    assert_eq!(outcome(&lab), expected, "{moment:?} {signal}");
    assert!(kept.iter().all(|(host, id)| finished(&lab)[host] == *id), "{moment:?} {signal}: made again");
    if signal == Signal::SIGKILL {
        assert_eq!(begun(&lab), HOSTS.len(), "{moment:?}: Terraform did not outlive baobab");
    }
    was_cut
}

#[test]
#[allow(clippy::print_stdout, reason = "the full form reports its progress")]
fn one_more_up_ends_as_an_uncut_run_does() {
    let uncut = lab();
    // As the apply ends, and as the bootstrap begins.
    let cases = cases(&uncut, UP, &[13, 6], 30);
    let expected = outcome(&uncut);
    let run_all = |cases: &[(Moment, Signal)]| {
        cases.iter().filter(|(moment, signal)| cut_and_finish(*moment, *signal, &expected)).count()
    };
    let (first, second) = cases.split_at(cases.len() / 2);
    let cut = std::thread::scope(|scope| {
        let other = scope.spawn(|| run_all(second));
        run_all(first) + other.join().unwrap()
    });
    println!("{cut} of {} runs were cut, and all ended as the uncut one", cases.len());
    assert!(cut * 2 >= cases.len(), "most runs ended before their signal");
}

/// Gives a lab whose apply, once begun, lasts until `release`.
fn held() -> Lab {
    let lab = lab();
    lab.remove("playbooks/prepare.yml").write("../home/hold", "");
    lab
}

fn release(lab: &Lab) {
    lab.remove("../home/hold");
}

#[test]
fn a_second_run_is_told_who_holds_the_lock_and_waits_for_a_killed_runs_apply() {
    let lab = held();
    let mut first = lab.call(UP).spawn();
    first.wait_until("the apply", || begun(&lab) == 3);
    lab.baobab(UP).exits(3).says("another run is at work on lab").says(&format!("process {}", first.pid()));
    first.signal(Signal::SIGKILL);
    first.wait();

    let mut second = lab.call(UP).spawn();
    second.wait_for("its apply is still at work");
    release(&lab);
    second.wait().ok();
    assert_eq!(begun(&lab), 3);
    assert_eq!(lab.ran().iter().filter(|line| line.starts_with("bootstrap")).count(), 3);
    let runs = lab.json("runs").ok().rows();
    assert_eq!(runs[1]["result"], "unfinished");
    lab.baobab(&format!("runs {}", runs[1]["id"].as_str().unwrap())).ok().says("Apply complete");
}

#[test]
fn a_replacement_that_is_cut_still_renews_the_key_and_bootstraps() {
    let lab = held();
    release(&lab);
    lab.baobab(UP).ok();
    lab.write(PIN, "the old machine's key").write("../home/hold", "").ran();
    lab.edit(Lab::VMS_TF, "10.99.0.21\"", "10.99.0.21\", generation = 1");
    let mut run = lab.call("up lab --yes --allow-destroy app1").spawn();
    run.wait_until("the replacement", || begun(&lab) == 4);
    run.signal(Signal::SIGTERM);
    run.wait().exits(130);
    release(&lab);

    lab.baobab("up lab --yes --changed").ok().says("was never finished");
    assert!(!lab.exists(PIN));
    assert_eq!(lab.ran(), ["bootstrap app1", "site app1"]);

    // Without its record baobab can't know that a tainted machine is empty.
    lab.baobab("tf lab -- taint 'terraform_data.vm[\"app2\"]'").ok();
    lab.remove(".baobab").baobab(UP).exits(3).says("--allow-destroy app2").says("adopted without bootstrap");
}

#[test]
fn a_closed_pipe_or_terminal_costs_terraform_no_state() {
    let lab = held();
    let known = |lab: &Lab| {
        HOSTS.iter().all(|host| lab.read(Lab::STATE).contains(lab.read(&format!("../home/world/{host}")).trim()))
    };
    let (reader, writer) = std::io::pipe().unwrap();
    let mut run = lab.call(&format!("-v --json {UP}")).spawn_into(Stdio::from(writer));
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(reader));
    assert!(lines.any(|line| line.unwrap().contains("waiting")));
    run.wait_until("the apply", || begun(&lab) == 3);
    drop(lines);
    run.wait().exits(130);
    assert!(known(&lab));

    let mut terminal = lab.call(UP).pty();
    wait_until("the second apply", || begun(&lab) == 6);
    terminal.hang_up();
    assert_eq!(terminal.wait().code, 130);
    assert!(known(&lab));
}

#[test]
fn a_full_disk_leaves_no_half_written_file() {
    let lab = held();
    release(&lab);
    lab.baobab(UP).ok();
    lab.append(Lab::SETTINGS, &format!("vars:\n  motd: {}\n", "x".repeat(20_000)));
    let script = "d=environments/lab/inventory; cp $d/hosts.yml ../before; mount -t tmpfs -o size=16k full $d; cp ../before $d/hosts.yml; \
                  baobab inventory lab; echo exit $?; cmp ../before $d/hosts.yml && echo whole: $(ls -A $d).";
    let run = lab.with_own_mounts(script).run();
    run.says("No space left on device").says("make room").says("exit 1").says("whole: hosts.yml.");
}
