//! The `health` checks, asked of real servers in the lab's own network namespace.

use serde_json::{Value, json};

use crate::harness::{Lab, Process};

fn with_health(settings: &str) -> Lab {
    let lab = Lab::quick();
    lab.remove("playbooks/bootstrap.yml").append(Lab::SETTINGS, &format!("health:\n{settings}"));
    lab
}

fn web_server(lab: &Lab) -> Process {
    lab.add_address("10.99.0.21");
    let mut server =
        lab.write("../www/page", "").program("python3 -um http.server -d ../www -b 10.99.0.21 8080").spawn();
    server.wait_for("Serving HTTP");
    server
}

fn row(lab: &Lab, host: &str) -> Value {
    lab.json("status lab").ok().rows().into_iter().find(|row| row["host"] == host).unwrap()
}

#[test]
fn a_run_fails_by_host_and_check_and_status_and_drift_show_the_same() {
    let lab = with_health(
        "  web:
    - { http: 'http://10.99.0.21:8080/page', wait: 0 }
    - { tcp: 8080, wait: 0 }
    - { command: [test, '!', -e, 'a b; $HOME'], wait: 0 }
",
    );
    let server = web_server(&lab);
    lab.baobab("up lab --yes").ok().says("[health] app1: ok");
    assert_eq!([&row(&lab, "app1")["health"], &row(&lab, "dns1")["health"]], [&json!("ok"), &Value::Null]);

    lab.remove("../www/page").write("a b; $HOME", "");
    let run = lab.baobab("deploy lab").exits(1).lacks("check tcp");
    run.says("app1 fails the check http http://10.99.0.21:8080/page\n  404 File not found")
        .says("app1 fails the check command test ! -e a b; $HOME")
        .says("baobab logs lab app1");
    lab.baobab("deploy lab --check").ok().lacks("[health]");
    lab.baobab("deploy lab --limit dns1").ok();

    drop(server);
    let checks = row(&lab, "app1")["checks"].take();
    assert_eq!(checks[1]["detail"], "Connection refused at 10.99.0.21, asked from dns1");
    assert_eq!(checks.as_array().unwrap().iter().filter(|check| check["result"] == "failed").count(), 3);
    lab.baobab("drift lab").exits(2).says("app1 fails the check tcp 8080").says("drifted in health");
}

#[test]
fn a_check_is_tried_again_and_an_idle_changed_takes_the_host_that_fails_it() {
    // It passes at the second try after the playbook has run.
    let lab = with_health("  web: [{ command: 'test -e ~/up || { mv ~/starting ~/up; false; }' }]\n");
    lab.append("playbooks/site.yml", "    - raw: touch ~/starting\n      when: \"'web' in group_names\"\n");
    lab.baobab("up lab --yes").ok();
    lab.ran();
    lab.baobab("up lab --changed").ok().says("the checks have just passed");
    assert_eq!(lab.ran(), [""; 0]);

    for verb in ["up", "deploy"] {
        lab.remove("../home/up")
            .baobab(&format!("{verb} lab --changed"))
            .ok()
            .says("app1: taken, since it fails the check");
        assert_eq!(lab.ran(), ["site app1"]);
    }
}

#[test]
fn what_can_not_be_asked_is_said_and_is_no_pass() {
    let lab = with_health("  web: [{ tcp: 8080, from: web }]\n  wbe: [{ unit: nginx }]\n");
    let run = lab.baobab("up lab --yes").ok().says("tcp 8080 from web was not checked on app1");
    run.says("no other host could ask").says("0 of 1 host healthy").says("wbe, which matches no host");
    assert_eq!(row(&lab, "app1")["health"], "not checked");
    lab.baobab("drift lab").exits(1).says("can't tell whether lab has drifted in health");

    lab.edit(Lab::SETTINGS, "tcp: 8080", "tcp: http").baobab("validate lab").exits(1).says("\"http\" is no port");
}

#[test]
fn an_empty_list_drops_the_labs_checks() {
    let lab = with_health("  web: []\n");
    lab.append("baobab.yml", "health: { web: [{ command: 'false', wait: 0 }] }\n");
    lab.baobab("up lab --yes").ok();
    lab.edit(Lab::SETTINGS, "  web: []\n", "").baobab("deploy lab").exits(1).says("app1 fails the check command false");
}

#[test]
fn the_dns_servers_check_needs_no_setting() {
    let lab = Lab::quick();
    lab.remove("playbooks/bootstrap.yml").append(Lab::SETTINGS, "dns: { zone: lab.test }\n");
    lab.baobab("tf lab -- apply -auto-approve").ok();
    lab.baobab("inventory lab").ok();
    let server = crate::dns::serve(&lab, "10.99.0.11", 53);
    lab.baobab("up lab --yes").ok();
    assert_eq!(row(&lab, "dns1")["health"], "ok");

    drop(server);
    assert_eq!(row(&lab, "dns1")["health"], "fails dns");
    lab.baobab("plan lab --changed").ok().says("dns1: taken, since it fails the check dns");
}
