//! The pipeline and the commands that run a part of it, on the quick lab.

use serde_json::{Value, json};

use crate::harness::{Lab, Signal};

const APP2: &str = r#"app2 = { ip = "10.99.0.22", groups = ["web"], aliases = ["shop"] }"#;
const ZONE: &str = "environments/lab/dns/lab.test.zone";
const NOTHING: [&str; 0] = [];

fn playbook_hosts(plan: &Value, step: &str) -> Value {
    plan["playbooks"].as_array().unwrap().iter().find(|entry| entry["step"] == step).unwrap()["hosts"].clone()
}

fn plan_then_up(binary: &str) -> Lab {
    let lab = Lab::quick().with_dns();
    lab.append(Lab::SETTINGS, &format!("terraform: {{ binary: {binary} }}\n"));
    let plan = lab.json("plan lab --detailed-exitcode").exits(2);
    assert_eq!(plan.planned("vms"), ["create app1", "create dns1"]);
    assert_eq!(plan.planned("inventory"), ["create app1", "create dns1"]);
    assert!(plan.planned("dns").contains(&"create app1.lab.test".into()), "{plan}");
    assert_eq!(playbook_hosts(&plan.plan(), "bootstrap"), json!(["app1", "dns1"]));
    assert!(![Lab::STATE, Lab::HOSTS, ZONE].iter().any(|path| lab.exists(path)), "a plan wrote something");
    assert_eq!(lab.ran(), NOTHING);

    let up = lab.json("up lab --yes").ok();
    assert_eq!(up.plan(), plan.plan());
    assert_eq!(up.summary()["changes"][0], "created app1, dns1");
    assert_eq!(lab.ran(), ["bootstrap app1", "bootstrap dns1", "site app1", "site dns1"]);
    assert!(lab.read(ZONE).contains("10.99.0.21"));
    let run = up.summary()["run"].as_str().unwrap().to_string();
    lab.baobab(&format!("runs {run}")).ok().says(&format!("$ {binary} apply")).says("Record the run");
    lab.json("plan lab --detailed-exitcode").ok();
    lab
}

#[test]
fn a_first_plan_changes_nothing_and_up_does_what_it_showed_with_tofu() {
    plan_then_up("tofu");
}

#[test]
fn a_second_up_changes_nothing_and_an_added_host_alone_is_bootstrapped() {
    let lab = plan_then_up("terraform");
    let files = || [Lab::STATE, Lab::HOSTS, ZONE].map(|path| lab.read(path));
    let before = files();
    assert_eq!(lab.json("up lab").ok().summary()["changes"], json!([]));
    assert_eq!(lab.ran(), ["site app1", "site dns1"]);
    assert_eq!(files(), before);

    let up = lab.add_vm(APP2).json("up lab --yes --limit app2").ok();
    assert_eq!([up.planned("vms"), up.planned("inventory")], [["create app2"]; 2]);
    assert_eq!(up.planned("dns"), ["create app2.lab.test", "create shop.lab.test", "create 22.0.99.10.in-addr.arpa"]);
    assert_eq!(lab.ran(), ["bootstrap app2", "site app2"]);

    lab.program("ansible-playbook -i environments/lab/inventory playbooks/site.yml --limit web").run().ok();
    assert_eq!(lab.ran(), ["site app1", "site app2"]);
}

#[test]
fn a_foreign_inventory_is_backed_up_and_hand_kept_files_are_left_alone() {
    let lab = Lab::quick();
    let (foreign, manual) = ("all:\n  hosts:\n    old: {}\n", "# mine\r\nall:\r\n  hosts:\r\n    nas: {}\r\n");
    lab.write(Lab::HOSTS, foreign).write("environments/lab/inventory/manual.yml", manual);
    lab.remove("playbooks/bootstrap.yml").baobab("up lab --yes").ok().says("hosts.yml is kept as");
    lab.sh("cat environments/lab/inventory/hosts.yml?*").ok().says(foreign);
    assert_eq!(lab.read("environments/lab/inventory/manual.yml"), manual);
    lab.program("ansible-inventory -i environments/lab/inventory --graph")
        .run()
        .ok()
        .says("nas")
        .says("app1")
        .lacks("old");
}

#[test]
fn tf_inventory_and_deploy_each_do_their_part_alone() {
    let lab = Lab::quick().with_dns();
    lab.baobab("deploy lab").exits(1).says("lab has no generated hosts");
    lab.baobab("tf lab -- apply -auto-approve").ok().says("new machines: app1, dns1");
    assert!(!lab.exists(Lab::HOSTS));
    let output = lab.baobab("tf lab -- output -json vms").ok();
    assert_eq!(serde_json::from_str::<Value>(&output.stdout).unwrap()["app1"]["ip"], "10.99.0.21");
    assert_eq!(output.stderr, "");
    assert_eq!(lab.json("tf lab -- output -json vms").ok().stdout, output.stdout);
    lab.add_vm(APP2).baobab("tf lab -- plan -detailed-exitcode").exits(2).says("app2");

    lab.baobab("inventory lab").ok();
    assert!(lab.read(Lab::HOSTS).contains("app1") && !lab.read(Lab::HOSTS).contains("app2"));
    assert_eq!(playbook_hosts(&lab.json("plan lab").ok().plan(), "bootstrap"), json!(["app1", "app2", "dns1"]));
    assert_eq!(lab.ran(), NOTHING);

    lab.remove(Lab::STATE).write(Lab::MAIN_TF, "not HCL {");
    lab.append(Lab::SETTINGS, "  records: [{ name: wiki, type: CNAME, value: app1 }]\n");
    lab.baobab("deploy lab --yes --limit web").ok().says("not bootstrapped yet: app1");
    assert_eq!(lab.ran(), ["site app1"]);
    assert!(lab.read(ZONE).contains("wiki"));

    lab.recording_playbook("upgrade").edit("playbooks/upgrade.yml", "echo upgrade", "echo {{ word }}");
    lab.baobab("deploy lab upgrade --limit dns1 -- -e word=passed").ok();
    assert_eq!(lab.ran(), ["passed dns1"]);
    lab.baobab("deploy lab upgarde").exits(1).says("there is no playbook upgarde").says("upgrade");
}

#[test]
fn a_failed_host_stops_no_other_and_the_same_up_finishes_the_job() {
    let lab = Lab::quick();
    let task = "    - name: Mount the disk\n      ansible.builtin.fail: { msg: no such disk }\n      when: inventory_hostname == 'app1'\n";
    let failed = lab.append("playbooks/bootstrap.yml", task).baobab("up lab --yes").exits(1);
    insta::assert_snapshot!(failed.transcript());
    assert_eq!(lab.ran(), ["bootstrap app1", "bootstrap dns1", "site dns1"]);

    lab.recording_playbook("bootstrap").baobab("up lab").ok();
    assert_eq!(lab.ran(), ["bootstrap app1", "site app1", "site dns1"]);

    let runs = lab.json("runs").ok().rows();
    assert_eq!(runs.iter().map(|run| &run["result"]).collect::<Vec<_>>(), ["done", "failed"]);
    lab.baobab(&format!("runs {}", runs[1]["id"])).ok().says("no such disk").says("created app1, dns1");
    lab.baobab("runs 19990101-000000").exits(1).says("19990101-000000");
}

#[test]
fn destroy_tears_down_first_and_leaves_no_host_or_zone() {
    let lab = Lab::quick().with_dns();
    lab.recording_playbook("teardown").baobab("tf lab -- apply -auto-approve").ok();
    lab.baobab("inventory lab").ok();
    lab.append("playbooks/teardown.yml", "    - ansible.builtin.fail: { msg: still in use }\n");
    lab.baobab("destroy lab --confirm").exits(1).says("still in use").says("--skip-teardown");
    assert!(lab.read(Lab::STATE).contains("app1"));
    lab.ran();

    lab.recording_playbook("teardown").baobab("destroy lab --confirm").ok().says("deleted app1, dns1");
    assert_eq!(lab.ran(), ["teardown app1", "teardown dns1"]);
    assert!(!lab.read(Lab::STATE).contains("app1") && !lab.read(Lab::HOSTS).contains("app1") && !lab.exists(ZONE));
    assert_eq!(lab.json("destroy lab --confirm --skip-teardown").ok().summary()["changes"], json!([]));
    assert_eq!(lab.json("plan lab").ok().planned("vms"), ["create app1", "create dns1"]);
}

#[test]
fn the_shells_terraform_variables_cannot_change_what_a_command_means() {
    let lab = Lab::quick();
    let plan = lab.call("plan lab --json").env("TF_CLI_ARGS_plan", "-destroy").env("TF_CLI_ARGS", "-bogus");
    let plan = plan.env("TF_CLI_CONFIG_FILE", lab.path("missing.tfrc")).run().ok();
    assert_eq!(plan.planned("vms"), ["create app1", "create dns1"]);
    plan.says("TF_CLI_ARGS, TF_CLI_ARGS_plan").says("not passed on");

    lab.call("up lab --yes").env("TF_WORKSPACE", "blue").run().exits(3).says("TF_WORKSPACE is set to blue");
    lab.baobab("tf lab -- workspace new green").exits(3).says("would leave the environment's own state");
    lab.program("terraform workspace new green").dir("terraform/environments/lab").run().ok();
    lab.baobab("up lab --yes").exits(3).says("uses the workspace green");
    assert!(!lab.exists(Lab::STATE));
}

#[test]
fn hosts_made_without_baobab_are_adopted_and_a_lost_state_is_refused() {
    let lab = Lab::quick();
    lab.program("terraform apply -auto-approve").dir("terraform/environments/lab").run().ok();
    lab.baobab("plan lab").ok().says("adopted without bootstrap: app1, dns1");
    lab.baobab("up lab --yes --bootstrap dsn1").exits(1).says("dsn1");
    lab.baobab("up lab --yes --bootstrap dns1").ok().says("adopted without bootstrap: app1");
    assert_eq!(lab.ran(), ["bootstrap dns1", "site app1", "site dns1"]);

    let status = lab.json("status lab").ok().rows();
    assert_eq!([&status[0]["host"], &status[0]["address"], &status[1]["host"]], ["app1", "10.99.0.21", "dns1"]);
    let graph = lab.baobab("graph lab").ok();
    assert!(graph.stdout.starts_with("flowchart") && graph.stdout.contains("app1"), "{graph}");

    let hosts = lab.remove(Lab::STATE).read(Lab::HOSTS);
    for command in ["up lab --yes", "inventory lab", "destroy lab --confirm"] {
        lab.baobab(command).exits(3).says("is empty, but the inventory has hosts").says("--start-afresh");
        assert_eq!(lab.read(Lab::HOSTS), hosts);
    }
    assert_eq!(lab.json("plan lab --start-afresh").ok().planned("vms"), ["create app1", "create dns1"]);
    lab.baobab("inventory lab --start-afresh").ok();
    assert!(!lab.read(Lab::HOSTS).contains("app1"));
}

#[test]
fn a_second_run_is_refused_and_repeated_signals_reach_the_tool_once() {
    let lab = Lab::quick();
    lab.script(
        "tool",
        "trap 'echo INT >> ../signals' INT\ntouch ../started\nuntil [ -e ../may-end ]; do sleep 0.05; done",
    );
    let mut first = lab.write(Lab::SETTINGS, "hooks: { before_up: [[./tool]] }\n").call("up lab --yes").spawn();
    first.wait_until("the tool runs", || lab.exists("../started"));
    lab.baobab("up lab --yes").exits(3).says(&format!("process {}", first.pid()));

    first.signal_group(Signal::SIGINT);
    first.wait_for("waiting for the running tool to stop cleanly");
    first.wait_until("the tool has the signal", || lab.exists("../signals"));
    first.signal_group(Signal::SIGINT);
    first.wait_for("Still waiting");
    first.signal(Signal::SIGTERM);
    first.signal(Signal::SIGHUP);
    lab.write("../may-end", "");
    first.wait().exits(130).says("up lab: interrupted");
    assert_eq!(lab.read("../signals"), "INT\n");
    assert_eq!(lab.json("runs").ok().rows()[0]["result"], "interrupted");
}
