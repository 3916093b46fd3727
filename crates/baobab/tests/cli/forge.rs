//! A real Gitea from before it could keep states, which is the case that sends people back to local state.

use crate::harness::{Lab, Process, Run};
use crate::state::{BACKEND_TF, ERRORED, machines, shipped_backend, without_playbooks};

const URL: &str = "http://127.0.0.1:3000";
const APP_INI: &str = "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = 3000
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
";

/// A lab that has the token of a Gitea's user, and the shipped backend.tf for that user.
fn lab_with_gitea(binary: &str) -> (Lab, Process, String) {
    let mut lab = Lab::quick();
    without_playbooks(&lab);
    lab.write(Lab::SETTINGS, format!("terraform: {{ binary: {binary} }}\n")).write("../forge/app.ini", APP_INI);
    let forge = lab.path("../forge").display().to_string();
    let gitea = |args: &str| format!("gitea --work-path {forge} --config {forge}/app.ini {args}");
    lab.program(&gitea("migrate")).run().ok();
    let user = "admin user create --username lab --email lab@lab.example --random-password";
    lab.program(&gitea(user)).arg("--must-change-password=false").run().ok();
    let made = lab.program(&gitea("admin user generate-access-token --username lab --scopes write:package --raw"));
    // To root, a warning comes first.
    let token = made.run().ok().stdout.split_whitespace().last().unwrap().to_string();

    let mut server = lab.program(&gitea("web")).spawn();
    server.wait_until("Gitea answers", || lab.program(&format!("curl --fail {URL}/api/healthz")).run().code == 0);
    // The token does write packages, so the missing endpoint is all that is wrong.
    let login = format!("user = lab:{token}");
    let upload = format!("curl --fail --config - -T ../forge/app.ini {URL}/api/packages/lab/generic/proof/1/file");
    lab.program(&upload).stdin(&login).run().ok();

    for (name, value) in [("USERNAME", "lab"), ("PASSWORD", &token), ("RETRY_MAX", "0")] {
        lab.set_env(&format!("TF_HTTP_{name}"), value);
    }
    (lab, server, shipped_backend(URL).replace("OWNER", "lab"))
}

fn without_locks(backend: &str) -> String {
    backend.lines().filter(|line| !line.contains("lock_")).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn names_the_cause(run: Run) {
    run.exits(1).says("the server has no state endpoint there").says("from 1.26").says("To stay on local state");
}

#[test]
fn a_fresh_environment_makes_nothing_and_goes_on_with_local_state() {
    let (lab, _gitea, backend) = lab_with_gitea("tofu");
    lab.write(BACKEND_TF, &backend);
    for command in ["plan lab", "up lab --yes", "up lab --yes --migrate-state", "doctor lab"] {
        names_the_cause(lab.baobab(command));
    }
    names_the_cause(lab.baobab("tf lab -- apply -auto-approve -lock=false"));
    lab.call("up lab --yes").env("TF_HTTP_PASSWORD", "not-the-token").run().exits(1).says("refused the credentials");

    lab.write(BACKEND_TF, without_locks(&backend));
    lab.baobab("doctor lab").ok().says("whether the server can store a state was not checked");
    for command in ["up lab --yes", "tf lab -- apply -auto-approve"] {
        names_the_cause(lab.baobab(command));
    }
    assert!([Lab::STATE, ERRORED, Lab::HOSTS].iter().all(|file| !lab.exists(file)));

    lab.remove(BACKEND_TF).baobab("up lab --yes").ok();
    assert_eq!(machines(&lab, Lab::STATE).len(), 2);
}

#[test]
fn a_local_state_stays_as_it_is_and_serves_again_once_the_block_is_gone() {
    let (lab, _gitea, backend) = lab_with_gitea("terraform");
    lab.baobab("up lab --yes").ok();
    let kept = || [Lab::STATE, Lab::HOSTS, "baobab.owners.yml"].map(|file| lab.read(file));
    let before = kept();

    lab.write(BACKEND_TF, &backend);
    for command in ["up lab --yes", "up lab --yes --migrate-state", "destroy lab --confirm", "doctor lab"] {
        names_the_cause(lab.baobab(command));
    }
    lab.write(BACKEND_TF, without_locks(&backend));
    lab.baobab("up lab --yes").exits(3).says("--migrate-state");
    names_the_cause(lab.baobab("up lab --yes --migrate-state"));
    lab.baobab("up lab --yes --start-afresh").exits(1).says("terraform.tfstate still holds a state");
    assert_eq!(kept(), before);

    lab.remove(BACKEND_TF).baobab("plan lab --detailed-exitcode").ok().lacks("has changed");
    assert!(!lab.exists(ERRORED));
}
