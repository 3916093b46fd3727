//! State on an HTTP server: its errors, moving there and back, and sharing it between checkouts.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::harness::{Lab, Process, repository};

pub const BACKEND_TF: &str = "terraform/environments/lab/backend.tf";
pub const ERRORED: &str = "terraform/environments/lab/errored.tfstate";
pub const REMOTE: &str = "../server/lab.tfstate";
pub const COPIES: &str = ".baobab/envs/lab/stacks/main/state-copies";
pub const PASSWORD: &str = "state-marker-7c1e55d0";

/// The shipped backend.tf, switched on and pointed at a server.
pub fn shipped_backend(url: &str) -> String {
    let shipped = std::fs::read_to_string(repository().join("terraform/environments/staging/backend.tf")).unwrap();
    let block = shipped[shipped.find("# terraform {").unwrap()..].replace("# ", "");
    block.replace("https://git.example", url).replace("staging", "lab")
}

/// Starts the server, and gives a backend.tf for it.
pub fn state_server(lab: &Lab) -> (Process, String) {
    lab.write("../server/password", PASSWORD);
    let mut server = lab.program("python3").arg(repository().join("tests/servers/state.py")).arg("../server").spawn();
    server.wait_for("\"}");
    let said: Value = serde_json::from_str(&server.so_far().stdout).unwrap();
    (server, shipped_backend(said["url"].as_str().unwrap()))
}

/// With no playbooks, since Ansible's start is most of a test's cost.
pub fn without_playbooks(lab: &Lab) {
    lab.write("baobab.yml", "playbooks: { site: [], bootstrap: [] }\n");
}

pub fn lab_with_server(binary: &str) -> (Lab, Process, String) {
    let mut lab = Lab::quick();
    lab.remove("playbooks/bootstrap.yml").append(Lab::SETTINGS, &format!("terraform: {{ binary: {binary} }}\n"));
    lab.set_env("TF_HTTP_USERNAME", "lab");
    lab.set_env("TF_HTTP_PASSWORD", PASSWORD);
    lab.set_env("TF_HTTP_RETRY_MAX", "0");
    let (server, backend) = state_server(&lab);
    (lab, server, backend)
}

pub fn machines(lab: &Lab, state: &str) -> Vec<Value> {
    let state: Value = serde_json::from_str(&lab.read(state)).unwrap();
    state["resources"][0]["instances"].as_array().unwrap().iter().map(|vm| vm["attributes"]["id"].clone()).collect()
}

#[test]
fn a_missing_endpoint_bad_credentials_and_a_held_lock_are_told_apart() {
    for binary in ["terraform", "tofu"] {
        let (lab, _server, backend) = lab_with_server(binary);
        let elsewhere = backend.replace("/terraform/state/", "/nothing/");
        let without =
            |text: &str, key: &str| text.lines().filter(|line| !line.contains(key)).collect::<Vec<_>>().join("\n");
        for wrong in [&elsewhere, &without(&backend, "_method"), &without(&elsewhere, "lock_")] {
            lab.write(BACKEND_TF, wrong);
            let run = lab.baobab("up lab --yes").exits(1).says("the server has no state endpoint there");
            run.says("Forgejo").says("To stay on local state");
            assert!(!lab.exists(ERRORED) && !lab.exists(Lab::STATE));
        }

        lab.write(BACKEND_TF, &backend);
        let run = lab.call("up lab --yes").env("TF_HTTP_PASSWORD", "not-the-password").run();
        run.exits(1).says("the state server refused the credentials").says("TF_HTTP_PASSWORD");

        lab.write("../server/lab.lock", r#"{"ID": "held-42", "Who": "ci"}"#);
        let locked = lab.json("up lab --yes").exits(3).says("the state is locked");
        let locked = locked.says("baobab tf lab -- force-unlock held-42").lacks(PASSWORD);
        let unlocked = lab.baobab("tf lab -- force-unlock -force held-42");
        if binary == "terraform" {
            unlocked.exits(1).says("400");
            let summary = locked.summary();
            let curl = summary["problems"][0]["hint"].as_str().unwrap().rsplit('`').nth(1).unwrap();
            lab.program(curl).stdin(&format!("{PASSWORD}\n")).run().ok();
        } else {
            unlocked.ok();
            locked.lacks("curl");
        }
        lab.baobab("plan lab").ok();
        assert!(lab.ran().is_empty() && !lab.exists(REMOTE));
    }
}

#[test]
fn after_a_failed_write_nothing_is_applied_until_the_state_is_pushed() {
    let (lab, _server, backend) = lab_with_server("terraform");
    lab.write(BACKEND_TF, backend).write("../server/full", "");
    lab.baobab("up lab --yes").exits(1).says(ERRORED).says("baobab tf lab -- state push errored.tfstate");
    assert_eq!(lab.path(ERRORED).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let made = machines(&lab, ERRORED);

    lab.remove("../server/full");
    for command in ["up lab --yes", "destroy lab --confirm", "tf lab -- apply -auto-approve"] {
        lab.baobab(command).exits(3).says(ERRORED);
    }
    lab.baobab("tf lab -- state push errored.tfstate").ok();
    lab.remove(ERRORED).baobab("up lab --yes").ok();
    assert_eq!(machines(&lab, REMOTE), made);
    assert_eq!(lab.ran(), ["site app1", "site dns1"]);
}

#[test]
fn a_changed_backend_never_starts_from_an_empty_state_but_moves_it_when_told() {
    let (lab, _server, backend) = lab_with_server("terraform");
    lab.baobab("up lab --yes").ok();
    let made = machines(&lab, Lab::STATE);

    lab.write(BACKEND_TF, backend.replace("/terraform/state/", "/nothing/"));
    lab.baobab("up lab --migrate-state").exits(1).says("no state endpoint");
    lab.write(BACKEND_TF, &backend);
    for command in ["up lab --yes", "plan lab", "destroy lab --confirm", "inventory lab", "tf lab -- plan"] {
        lab.baobab(command).exits(3).says("has changed").says("--migrate-state");
    }
    assert!(lab.exists(Lab::STATE) && !lab.exists(REMOTE));

    lab.baobab("up lab --migrate-state").ok().says("moved the state");
    assert_eq!(machines(&lab, REMOTE), made);
    assert!(!lab.exists(Lab::STATE) && lab.exists(&format!("{}.bak", Lab::STATE)));

    lab.remove(BACKEND_TF);
    let mut terminal = lab.call("up lab").pty();
    terminal.answer("Move the state (2 resources)", "y");
    terminal.wait().ok();
    assert_eq!(machines(&lab, Lab::STATE), made);

    // The server still has its own, which may be outdated by now.
    lab.write(BACKEND_TF, &backend).baobab("up lab --migrate-state").exits(3).says("both hold a state");

    lab.remove(BACKEND_TF).baobab("tf lab -- state rm terraform_data.vm").ok();
    lab.sh(r#"baobab tf lab -- state push -force "$(ls -t "$PWD"/.baobab/envs/lab/stacks/main/state-copies/* | head -n 1)""#).ok();
    assert_eq!(machines(&lab, Lab::STATE), made);
}

#[test]
fn another_checkout_applies_a_saved_plan_and_deploys_while_the_server_is_down() {
    let (lab, server, backend) = lab_with_server("tofu");
    lab.write(BACKEND_TF, &backend).commit();
    lab.baobab("plan lab --out ../next.baobab-plan").ok();
    lab.sh("git clone -q . ../second").ok();
    let second = |args: &str| lab.call(args).dir("../second").run();

    second("up lab --plan ../next.baobab-plan").ok();
    assert_eq!(machines(&lab, REMOTE).len(), 2);
    assert_eq!(lab.ran(), ["site app1", "site dns1"]);
    lab.baobab("up lab --plan ../next.baobab-plan")
        .exits(3)
        .says("the state of terraform/environments/lab has changed");

    drop(server);
    second("plan lab").exits(1).says("the state server can't be used").says("baobab deploy");
    second("deploy lab").ok();
    assert_eq!(lab.ran(), ["site app1", "site dns1"]);

    lab.remove(&format!("../second/{BACKEND_TF}"));
    second("up lab --yes").exits(3).says("the old one can't be read");
    // With no memory of the server, only the inventory shows that an empty local state is the wrong one.
    lab.remove("../second/.baobab");
    second("up lab --yes").exits(3).says("--start-afresh");
}

#[test]
fn a_copy_is_restored_though_the_server_has_had_its_serial() {
    for binary in ["terraform", "tofu"] {
        let (lab, _server, backend) = lab_with_server(binary);
        without_playbooks(&lab);
        lab.write(BACKEND_TF, backend).baobab("up lab --yes").ok();
        let made = machines(&lab, REMOTE);
        lab.baobab("tf lab -- state rm terraform_data.vm").ok();
        let copy = lab.sh(&format!("cp {COPIES}/* ../copy && cat ../copy")).ok().stdout;

        let push = |flag: &str| lab.call(&format!("tf lab -- state push {flag}")).arg(lab.path("../copy")).run();
        push("").exits(1).says("serial");
        push("-force").ok();
        assert_eq!((machines(&lab, REMOTE), lab.read("../copy")), (made, copy));
        lab.add_vm(r#"db1 = { ip = "10.99.0.31" }"#).baobab("up lab --yes").ok();
    }
}

#[test]
fn a_state_moves_to_a_name_whose_earlier_state_had_its_serial() {
    let (lab, _server, backend) = lab_with_server("terraform");
    without_playbooks(&lab);
    lab.baobab("up lab --yes").ok();
    let made = machines(&lab, Lab::STATE);
    lab.write(REMOTE, r#"{ "version": 4, "serial": 9, "lineage": "destroyed", "outputs": {}, "resources": [] }"#);
    lab.write("../server/lab.serials", "[1, 2, 3, 4, 5, 6, 7, 8, 9]");

    lab.write(BACKEND_TF, backend).baobab("plan lab --migrate-state").ok().says("moved the state").lacks("anyone");
    assert_eq!(machines(&lab, REMOTE), made);
    lab.add_vm(r#"db1 = { ip = "10.99.0.31" }"#).baobab("up lab --yes").ok();
}

#[test]
fn a_state_that_anyone_can_read_is_reported_when_it_moves_and_by_doctor() {
    let (lab, _server, backend) = lab_with_server("terraform");
    without_playbooks(&lab);
    lab.write("../server/public", "").write(BACKEND_TF, &backend);
    lab.baobab("doctor lab").ok().says("asks for no login");

    lab.remove(BACKEND_TF).baobab("up lab --yes").ok();
    let exposed = "anyone who reaches the server can read the state";
    lab.write(BACKEND_TF, &backend).baobab("plan lab --migrate-state").ok().says(exposed);
    lab.baobab("doctor lab").exits(1).says(exposed).says("private");
    lab.remove("../server/public").baobab("doctor lab").ok().says("can't be read without a login");
}

#[test]
fn the_users_own_authority_and_the_platforms_are_both_trusted() {
    let mut lab = Lab::quick();
    without_playbooks(&lab);
    for name in ["servers", "other"] {
        let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        let names = format!("-subj /CN={name} -addext subjectAltName=IP:127.0.0.1");
        lab.sh(&format!("{request} {names} -keyout ../{name}.key -out ../{name}.pem")).ok();
    }
    lab.write("../server/tls.pem", lab.read("../servers.pem") + &lab.read("../servers.key"));
    let (_server, backend) = state_server(&lab);
    lab.write(BACKEND_TF, backend);
    for (name, value) in [("USERNAME", "lab"), ("PASSWORD", PASSWORD), ("RETRY_MAX", "0")] {
        lab.set_env(&format!("TF_HTTP_{name}"), value);
    }
    let plan = |platforms: &str, users: &str| {
        lab.write(Lab::SETTINGS, format!("platform: {{ ca_file: ../{platforms}.pem }}\n"));
        lab.call("plan lab").env("SSL_CERT_FILE", lab.path(&format!("../{users}.pem"))).run()
    };
    plan("other", "other").exits(1).says("certificate is not trusted").says("SSL_CERT_FILE");
    plan("other", "servers").ok();
    plan("servers", "other").ok();
}

#[test]
fn stacks_that_share_a_root_never_write_over_or_push_each_others_unsaved_state() {
    let (lab, _server, backend) = lab_with_server("terraform");
    without_playbooks(&lab);
    let address = backend.split('"').find(|text| text.starts_with("http://")).unwrap().replace("/lab", "/{stack}");
    let stack = format!("{{ dir: shared, hosts: false, backend: {{ address: \"{address}\" }} }}");
    lab.append(Lab::SETTINGS, &format!("stacks:\n  a: {stack}\n  b: {stack}\n"));
    let root = "resource \"terraform_data\" \"x\" {\n  provisioner \"local-exec\" {\n    \
                command = \"echo ${self.id} >> $HOME/made; touch $HOME/../server/full\"\n  }\n}\n";
    lab.write("shared/main.tf", format!("terraform {{\n  backend \"http\" {{}}\n}}\n{root}"));
    let failed = lab.baobab("up lab --yes").exits(1).says("which has the same root");
    let (first, second) = if failed.text().contains("the state of the stack a") { ("a", "b") } else { ("b", "a") };
    let made = lab.read("../home/made");
    assert!(made.lines().count() == 1 && lab.read("shared/errored.tfstate").contains(made.trim()), "{made}");

    let push = |stack: &str| lab.baobab(&format!("tf lab --stack {stack} -- state push errored.tfstate"));
    lab.remove("../server/full");
    push(second).exits(3).says(&format!("--stack {first}"));
    push(first).ok();
    lab.remove("shared/errored.tfstate").baobab(&format!("plan lab --stack {first}")).ok().says("no resource changes");
}

#[test]
fn a_state_that_could_be_written_nowhere_is_not_said_to_be_in_a_file() {
    let (lab, _server, backend) = lab_with_server("terraform");
    without_playbooks(&lab);
    lab.write(BACKEND_TF, backend).write("../server/full", "").sh(&format!("ln -s no/such/folder {ERRORED}")).ok();
    lab.baobab("up lab --yes").exits(1).says("neither in the backend nor in").says("import").lacks("state push");
}

#[test]
fn a_wrapper_may_print_around_terraform_and_lose_its_exit_code() {
    let (lab, _server, backend) = lab_with_server("../wrapper/terraform");
    without_playbooks(&lab);
    lab.write(BACKEND_TF, backend);
    lab.script("../wrapper/terraform", "echo \"running 1 of: $*\"; terraform \"$@\"; echo '{\"ended\": true}'");
    lab.baobab("up lab --yes").ok();
    lab.baobab("doctor lab").ok().says("Terraform v1.").says("holds 2 resources");
    lab.call("inventory lab").env("TF_HTTP_PASSWORD", "wrong").run().exits(1).says("refused the credentials");
    lab.append(
        Lab::MAIN_TF,
        "resource \"terraform_data\" \"x\" {\n provisioner \"local-exec\" { command = \"false\" }\n}\n",
    );
    lab.baobab("up lab --yes").exits(1).says("local-exec provisioner error");

    lab.script("../wrapper/terraform", "terraform \"$@\" | sed 's/^/stamped: /'");
    lab.baobab("plan lab").exits(1).says("stamped:").says("if it is a wrapper").lacks("10.99.0.21");
}
