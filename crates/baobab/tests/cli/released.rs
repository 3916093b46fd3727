//! A lab that the first release left behind works on as it is. The fixture's README says how it was made.

use std::path::{Path, PathBuf};

use crate::harness::Lab;

const OLD_RUN: &str = "20261226-070246";
const PIN: &str = ".baobab/envs/prod/known_hosts/db1";
const STATE_COPY: &str = ".baobab/envs/prod/stacks/main/state-copies/e27b0fd6-000003.tfstate";

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(path)
}

fn filled_in(lab: &Lab, file: &Path) -> String {
    std::fs::read_to_string(file).unwrap().replace("@LAB@", lab.root.to_str().unwrap())
}

fn old_lab() -> Lab {
    let (lab, stored) = (Lab::empty(), fixture("lab"));
    let entries = ignore::WalkBuilder::new(&stored).standard_filters(false).build().map(Result::unwrap);
    for file in entries.map(|entry| entry.into_path()).filter(|path| path.is_file()) {
        let path = file.strip_prefix(&stored).unwrap().to_str().unwrap();
        let path = path.replace("dot-baobab", ".baobab").replace(".tfstate-stored", ".tfstate");
        lab.write(&path, filled_in(&lab, &file));
    }
    lab.write(".baobab/.gitignore", "*\n");
    lab
}

/// The names and contents of the inventories and zones.
fn generated(lab: &Lab) -> String {
    lab.sh("tail -n +1 environments/*/inventory/* environments/*/dns/*").ok().stdout
}

#[test]
fn its_plans_are_empty() {
    let lab = old_lab();
    for env in ["dev", "prod"] {
        lab.baobab(&format!("plan {env} --detailed-exitcode")).ok().lacks("adopted");
    }
}

#[test]
fn up_asks_nothing_new_and_runs_the_owed_bootstrap() {
    let lab = old_lab();
    let files = |lab: &Lab| [generated(lab), lab.read(PIN), lab.read(STATE_COPY)];
    let before = files(&lab);

    lab.baobab("up dev").ok();
    assert_eq!(lab.ran(), ["bootstrap app1", "site app1", "site dns1"]);

    lab.baobab("up prod").exits(3).says("protected");
    let run = lab.json("up prod --yes").ok();
    assert!(run.planned("edits").is_empty(), "the last good run is forgotten\n{run}");
    assert_eq!(lab.ran(), ["site db1", "site dns1", "site web1"]);
    assert_eq!(files(&lab), before);
}

#[test]
fn runs_lists_and_shows_the_old_run() {
    let lab = old_lab();
    let rows = lab.json("runs").ok().rows();
    assert_eq!(rows.len(), 1);
    let row = ["id", "env", "command", "result", "who"].map(|column| rows[0][column].as_str().unwrap());
    assert_eq!(row, [OLD_RUN, "dev", "up", "failed", "user@workstation"]);

    let run = lab.baobab(&format!("runs {OLD_RUN}")).ok();
    run.says("created app1, dns1").says("app1 failed in bootstrap.yml").says("fatal: [app1]: FAILED!");
}

#[test]
fn the_old_saved_plan_applies() {
    let lab = old_lab();
    let app2 = r#"    app2 = { ip = "${var.prefix}.22", groups = ["web"] }"#;
    lab.edit("terraform/environments/dev/apps/main.tf", "    dns1 = ", &format!("{app2}\n    dns1 = "));

    let mut saved = filled_in(&lab, &fixture("saved-plan.json"));
    for (stack, inputs) in [("data", ""), ("apps", "-var prefix=10.99.1")] {
        let plan = format!("terraform -chdir=terraform/environments/dev/{stack} plan {inputs} -out \"$HOME/plan\"");
        lab.sh(&plan).ok();
        saved = saved.replace(&format!("@PLAN_OF_{stack}@"), &lab.sh("base64 -w0 \"$HOME/plan\"").ok().stdout);
    }
    lab.write("../old.baobab-plan", saved);

    let run = lab.json("up dev --plan ../old.baobab-plan").ok();
    assert_eq!(run.planned("vms"), ["create app2"]);
    assert_eq!(lab.ran(), ["bootstrap app1", "bootstrap app2", "site app1", "site app2", "site dns1"]);
    assert!(lab.read("terraform/environments/dev/apps/terraform.tfstate").contains("10.99.1.22"));
    assert!(lab.read("environments/dev/dns/dev.lab.example.zone").contains("10.99.1.22"));
}
