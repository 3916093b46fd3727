//! State in an S3 bucket, on a real SeaweedFS.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::harness::{Lab, Process};
use crate::state::{BACKEND_TF, ERRORED, without_playbooks};

const URL: &str = "http://127.0.0.1:8333";
const KEY_ID: &str = "made-up-id";
const SECRET: &str = "s3-marker-4be07a19";

/// Its sockets have fixed names in /tmp, so its own folder is mounted there, which may hide the program.
const SERVER: &str = r#"mkdir -p ../seaweed && exec 3<"$(command -v weed)" && mount --bind ../seaweed /tmp &&
    exec /proc/self/fd/3 mini -dir=/tmp -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
    -webdav=false -admin.ui=false -s3.port.iceberg=0"#;

/// Starts the server, with whatever it has stored before.
pub fn server(lab: &mut Lab) -> Process {
    lab.set_env("AWS_ACCESS_KEY_ID", KEY_ID);
    lab.set_env("AWS_SECRET_ACCESS_KEY", SECRET);
    lab.set_env("AWS_EC2_METADATA_DISABLED", "true");
    // Each volume after the first would wait for servers that are not coming.
    let mut server = lab.with_own_mounts(SERVER).env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1").spawn();
    server.wait_until("the S3 server answers", || lab.program("curl -s").arg(URL).run().code == 0);
    server
}

pub fn request(lab: &Lab, method: &str, path: &str, body: &str) -> String {
    let signed =
        format!("--aws-sigv4 aws:amz:us-east-1:s3 -u {KEY_ID}:{SECRET} -H x-amz-content-sha256:UNSIGNED-PAYLOAD");
    let curl = lab.program(&format!("curl -sS --fail {signed} -X {method} {URL}/{path}"));
    if body.is_empty() { curl } else { curl.arg("-d").arg(body) }.run().ok().stdout
}

fn object(lab: &Lab, key: &str) -> Value {
    serde_json::from_str(&request(lab, "GET", &format!("states/{key}"), "")).unwrap()
}

pub fn lock_id(lab: &Lab, key: &str) -> String {
    object(lab, &format!("{key}.tflock"))["ID"].as_str().unwrap().into()
}

/// The settings that the manual gives, with no waiting for a server that is down.
pub fn settings(bucket: &str, key: &str) -> String {
    let manual = std::fs::read_to_string(crate::harness::repository().join("docs/state.md")).unwrap();
    let block = manual.split_once("backend \"s3\" {\n").unwrap().1.split_once("\n  }\n").unwrap().0;
    let block = block.replace("https://s3.lab.example", URL).replace("\"states\"", &format!("\"{bucket}\""));
    block.replace("staging.tfstate", key) + "\nmax_retries = 1\n"
}

fn backend(bucket: &str) -> String {
    format!("terraform {{\n  backend \"s3\" {{\n{}  }}\n}}\n", settings(bucket, "lab.tfstate"))
}

fn lab_with_bucket(binary: &str) -> (Lab, Process) {
    let mut lab = Lab::quick();
    let server = server(&mut lab);
    request(&lab, "PUT", "states", "");
    lab.write(BACKEND_TF, backend("states")).write(Lab::SETTINGS, format!("terraform: {{ binary: {binary} }}\n"));
    (lab, server)
}

fn machines(state: &Value) -> Vec<&Value> {
    let vms = state["resources"].as_array().unwrap().iter().filter(|resource| resource["name"] == "vm");
    vms.flat_map(|vm| vm["instances"].as_array().unwrap()).map(|instance| &instance["attributes"]["id"]).collect()
}

#[test]
fn a_state_moves_to_a_bucket_and_lives_there_under_its_lock() {
    let (lab, _server) = lab_with_bucket("terraform");
    without_playbooks(&lab);
    lab.remove(BACKEND_TF).baobab("up lab --yes").ok();
    let made: Value = serde_json::from_str(&lab.read(Lab::STATE)).unwrap();
    lab.write(BACKEND_TF, backend("states")).baobab("plan lab --migrate-state --detailed-exitcode").exits(0);
    assert_eq!(machines(&object(&lab, "lab.tfstate")), machines(&made));

    let lock =
        r#"{"ID":"held-42","Operation":"OperationTypeApply","Who":"ci@runner","Created":"2026-01-02T03:04:05Z"}"#;
    request(&lab, "PUT", "states/lab.tfstate.tflock", lock);
    let locked = lab.add_vm(r#"db1 = { ip = "10.99.0.31" }"#).baobab("up lab --yes").exits(3);
    let locked = locked.says("held by ci@runner for apply, since 2026-01-02 03:04:05 UTC").lacks("-lock=false");
    locked.says("wait for that run; if it is dead, `baobab tf lab -- force-unlock held-42`");
    lab.baobab("tf lab -- force-unlock -force held-42").ok();
    lab.baobab("up lab --yes").ok();
    assert_eq!(machines(&object(&lab, "lab.tfstate")).len(), 3);

    lab.baobab("doctor lab").ok().lacks("has no lock");
    lab.edit(BACKEND_TF, "use_lockfile", "# use_lockfile").baobab("doctor lab").ok().says("has no lock");
    lab.baobab("destroy lab --confirm").ok();
    assert!(machines(&object(&lab, "lab.tfstate")).is_empty());
    assert_eq!(lab.sh(&format!("grep -rl {SECRET} .")).stdout, "");
}

#[test]
fn a_missing_bucket_wrong_credentials_and_a_dead_server_are_told_apart_and_none_is_an_empty_state() {
    let (lab, mut server) = lab_with_bucket("tofu");
    without_playbooks(&lab);
    for binary in ["terraform", "tofu"] {
        lab.write(Lab::SETTINGS, format!("terraform: {{ binary: {binary} }}\n")).write(BACKEND_TF, backend("stats"));
        lab.baobab("up lab --yes").exits(1).says("the state's bucket doesn't exist (s3 stats").lacks("Plan for");
        lab.write(BACKEND_TF, backend("states"));
        let with_secret = |secret: &str| lab.call("up lab --yes").env("AWS_SECRET_ACCESS_KEY", secret).run().exits(1);
        with_secret("not-the-secret").says("the S3 server refused the credentials");
        with_secret("").says("needs credentials, and there are none");
    }
    lab.baobab("up lab --yes").ok();
    request(&lab, "DELETE", "states", "");
    lab.baobab("up lab --yes --start-afresh").exits(1).says("the state's bucket doesn't exist");
    request(&lab, "PUT", "states", "");
    lab.baobab("up lab --yes").exits(3).says("--start-afresh");

    server.signal(crate::harness::Signal::SIGKILL);
    server.wait();
    lab.baobab("plan lab").exits(1).says("the S3 server can't be used").says("baobab deploy");
}

#[test]
fn what_an_apply_made_before_the_server_died_is_neither_lost_nor_made_twice() {
    let (mut lab, dying) = lab_with_bucket("terraform");
    let making = format!(
        "  provisioner \"local-exec\" {{ command = \"echo >> $HOME/made; kill -9 {} || true\" }}\n}}\n",
        dying.pid()
    );
    lab.edit(Lab::MAIN_TF, "}\n\n", &making);
    lab.baobab("up lab --yes").exits(1).says("baobab tf lab -- state push errored.tfstate").says("force-unlock");
    assert_eq!(lab.path(ERRORED).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let unsaved = lab.read(ERRORED);

    let _server = server(&mut lab);
    lab.baobab("tf lab -- state push errored.tfstate").exits(1).says(&lock_id(&lab, "lab.tfstate"));
    lab.baobab(&format!("tf lab -- force-unlock -force {}", lock_id(&lab, "lab.tfstate"))).ok();
    for command in ["up lab --yes --start-afresh", "destroy lab --confirm", "tf lab -- state rm terraform_data.vm"] {
        lab.baobab(command).exits(3).says(ERRORED);
    }
    assert_eq!(lab.read(ERRORED), unsaved);

    lab.remove(ERRORED).baobab("tf lab -- apply -auto-approve").exits(3).says("has not been pushed");
    let summary = lab.json("up lab --yes").exits(3).says("has not been pushed").summary();
    lab.program(summary["problems"][0]["hint"].as_str().unwrap().split('`').nth(1).unwrap()).run().ok();
    lab.baobab("up lab --yes").ok();
    assert_eq!(machines(&object(&lab, "lab.tfstate")), machines(&serde_json::from_str(&unsaved).unwrap()));
    assert_eq!(lab.read("../home/made").lines().count(), 2);
    assert_eq!(lab.ran(), ["bootstrap app1", "bootstrap dns1", "site app1", "site dns1"]);
}
