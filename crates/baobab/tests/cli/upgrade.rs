//! `upgrade`, on labs as the released `init`s wrote them. The core's own tests have the table of merges.

use serde_json::json;

use crate::harness::{Lab, repository};
use crate::proxmox::cluster::{Cluster, MAIN_TF};

const RECORD: &str = "baobab.release.yml";
const MODULE: &str = "terraform/modules/proxmox_vm/main.tf";
const SANDBOX: &str = "terraform/environments/sandbox/main.tf";

/// Git, and not baobab, reads the patches.
fn write_release(lab: &Lab, release: usize, dir: &str) {
    std::fs::create_dir_all(lab.path(dir)).unwrap();
    for number in 1..=release {
        let patch = repository().join(format!("crates/baobab-core/releases/{number}.patch"));
        lab.program("git apply --whitespace=nowarn").arg(patch).dir(dir).run().ok();
    }
}

pub fn released_lab(release: usize) -> Lab {
    let lab = Lab::empty();
    write_release(&lab, release, ".");
    lab
}

fn status(lab: &Lab) -> String {
    lab.sh("git status --short").ok().stdout
}

fn guests(text: &str) -> &str {
    &text[..text.find("\nmodule ").unwrap()]
}

#[test]
fn each_released_lab_becomes_a_new_one_but_for_its_guests_settings_and_inventories() {
    for release in [1, 2] {
        let lab = released_lab(release);
        let sandbox = lab.commit().read(SANDBOX);
        lab.baobab("upgrade --check").ok().says(&format!("+++ b/{MODULE}")).says("Next: baobab upgrade");
        assert_eq!(status(&lab), "");

        let run = lab.json("upgrade").ok();
        assert!(run.rows().contains(&json!({ "file": MODULE, "change": "update", "why": null })), "{run}");
        assert_eq!(lab.sh("git status --short baobab.yml environments README.md").stdout, "");
        assert_eq!(guests(&lab.read(SANDBOX)), guests(&sandbox));
        lab.baobab("init ../new").ok();
        for root in ["sandbox", "staging", "production"].map(|name| format!("terraform/environments/{name}/main.tf")) {
            let new = format!("../new/{root}");
            lab.edit(&new, guests(&lab.read(&new)), guests(&lab.read(&root)));
        }
        for part in ["terraform", "playbooks", "scripts", "baobab.schema.json", RECORD] {
            lab.sh(&format!("git diff --no-index {part} ../new/{part}")).ok();
        }
        lab.baobab("upgrade").ok().says("up to date").says("nothing was changed");
    }
}

#[test]
fn what_git_does_not_hold_is_never_overwritten() {
    let lab = Lab::empty();
    write_release(&lab, 1, "home lab");
    let (module, upgrade) = (format!("home lab/{MODULE}"), || lab.call("upgrade").dir("home lab").run());
    let before = lab.read(&module);
    upgrade().exits(3).says("git has no commit of this lab");

    lab.write(".gitignore", "setup\n").commit().append("home lab/playbooks/bootstrap.yml", "# mine\n");
    lab.append("home lab/playbooks/roles/baseline/vars/main.yml", "# hidden\n")
        .append("home lab/baobab.yml", "# free\n");
    lab.sh("cd home* && git update-index --skip-worktree playbooks/roles/baseline/vars/main.yml").ok();
    lab.sh("cd home* && sed -i '$d' playbooks/bootstrap.yml playbooks/roles/baseline/vars/main.yml").ok();
    lab.edit("home lab/playbooks/bootstrap.yml", "---\n", "# mine\n---\n");
    let refused = upgrade().exits(3).says("playbooks/bootstrap.yml").says("scripts/setup");
    refused.says("baseline/vars/main.yml").lacks("baobab.yml");
    lab.call("upgrade --check").dir("home lab").run().ok().says("git doesn't hold");
    assert!(lab.read(&module) == before && !lab.exists(&format!("home lab/{RECORD}")));

    lab.sh("cd home* && git update-index --no-skip-worktree playbooks/roles/baseline/vars/main.yml").ok();
    lab.remove(".gitignore").commit();
    upgrade().ok();
    assert!(lab.read("home lab/playbooks/bootstrap.yml").starts_with("# mine\n"));
}

#[test]
fn copied_linked_and_windows_files_are_upgraded_and_a_cut_upgrade_is_finished() {
    let lab = released_lab(1);
    lab.baobab("env new qa --from staging").ok();
    lab.sh("cd terraform/environments && sed -i s/staging/qa/ qa/*.tf && ln -sf ../staging/variables.tf qa/").ok();
    lab.sh("rm -r playbooks/roles/opnsense environments/production terraform/environments/production").ok();
    lab.write(MAIN_TF, format!("\u{feff}{}", lab.read(MAIN_TF).replace('\n', "\r\n"))).commit();
    let staging = lab.read(MAIN_TF);

    let unwritable = "mount --bind -o ro terraform/templates terraform/templates && baobab upgrade";
    lab.with_own_mounts(unwritable).run().exits(1).says("can't write");
    assert!(status(&lab).contains(MODULE) && !status(&lab).contains("terraform/templates"));
    lab.baobab("doctor qa").says("an upgrade was cut short");
    lab.baobab("upgrade").ok();

    lab.baobab("init ../new").ok();
    lab.sh(
        "diff -r terraform/templates ../new/terraform/templates && diff -r terraform/modules ../new/terraform/modules",
    )
    .ok();
    lab.sh("test -L terraform/environments/qa/variables.tf && test -x scripts/setup").ok();
    let (upgraded, new) = (lab.read(MAIN_TF), lab.read(&format!("../new/{MAIN_TF}")));
    let module = &new[guests(&new).len() + 1..];
    assert_eq!(upgraded, format!("{}\n{}", guests(&staging), module.replace('\n', "\r\n")));
    assert!(lab.read("terraform/environments/qa/main.tf").ends_with(&module.replace("staging", "qa")));
    assert!(!lab.exists("playbooks/roles/opnsense") && !lab.exists("terraform/environments/production"));
    lab.baobab("doctor qa").says("the lab's files are up to date");
}

#[test]
fn a_repository_of_its_own_and_a_newer_lab_are_left_alone() {
    let lab = Lab::quick();
    lab.write("terraform/environments/staging/main.tf", "output \"vms\" {\n  value = {}\n}\n").commit();
    lab.baobab("upgrade").ok().says("there is nothing to upgrade");
    lab.write(RECORD, "version: 1\nrelease: 9999\n").commit();
    lab.baobab("upgrade").exits(3).says("written by a newer baobab");
    assert_eq!(status(&lab), "");
}

#[test]
fn guests_of_the_first_release_outlast_a_conflict_and_the_upgrade() {
    let lab = Cluster::quick();
    write_release(&lab, 1, "../old");
    lab.sh("rm -r terraform/modules && cp -r ../old/terraform . && mv playbooks/site.yml playbooks/own.yml").ok();
    lab.append("baobab.yml", "playbooks: { site: playbooks/own.yml }\n");
    lab.edit(MAIN_TF, "disk = 20", "disk = 20, vlan = 20, data_disks = { scsi1 = { size = 9 } }");
    lab.edit(MODULE, "  for_each = local.vms\n", "  for_each = { for name, vm in local.vms : name => vm }\n").commit();
    lab.baobab("up staging --yes").ok();
    lab.baobab("doctor staging").ok().says("the lab is behind").says("baobab upgrade --check");
    lab.done();

    let (mine, new) = (lab.read(MODULE), format!("{MODULE}.baobab-new"));
    lab.baobab("upgrade").exits(1).says(&format!("{MODULE} is left as it is")).says("held back");
    assert_eq!((lab.read(MODULE), lab.read(&new)), (mine, std::fs::read_to_string(repository().join(MODULE)).unwrap()));
    lab.baobab("plan staging --detailed-exitcode").ok();

    lab.sh(&format!("mv {new} {MODULE}")).ok();
    lab.baobab("upgrade").ok().says("upgraded terraform/modules/proxmox_vm");
    let run = lab.json("up staging --yes").ok();
    let is_harmless = |change: &serde_json::Value| change["action"] == "update" && change["effects"] == json!([]);
    assert!(run.plan()["vms"].as_array().unwrap().iter().all(is_harmless), "{run}");
    assert_eq!(lab.done(), ["app1: config", "dns1: config", "dns2: config"]);
}

#[test]
fn a_sandbox_of_the_first_release_plans_no_replacement_after_the_upgrade() {
    let lab = released_lab(1);
    // Only the state matters here, and booting is dear.
    lab.commit().write("terraform/modules/sandbox_host/sandbox.sh", "");
    lab.baobab("tf sandbox -- apply -auto-approve").ok();
    lab.sh("git checkout terraform/modules").ok();
    lab.baobab("upgrade").ok();
    let run = lab.baobab("tf sandbox -- plan -no-color").ok().says("terraform_data.vm[\"app1\"]: Refreshing state");
    run.lacks("must be replaced").lacks("will be destroyed").lacks("will be created");
}
