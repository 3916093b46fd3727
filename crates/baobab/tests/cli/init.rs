//! `init` in an empty folder, and what it refuses. `existing` has `init` in other repositories.

use crate::harness::{Lab, repository};

/// Each file's mode, hash and path, as git lists them.
fn listing(lab: &Lab, paths: &str) -> String {
    lab.sh(&format!("git init -q && git add -A && git ls-files --stage {paths}")).ok().stdout
}

#[test]
fn a_new_lab_is_this_repositorys_own_and_its_sandbox_is_valid() {
    let lab = Lab::empty();
    lab.baobab("init").ok().says("wrote a lab").says("baobab up sandbox --yes");

    let shipped = Lab::repository();
    for file in ["baobab.schema.json", "scripts/setup", "scripts/requirements.txt"] {
        shipped.copy_in(&repository().join(file), file);
    }
    let all_but = "':!README.md' ':!.gitignore' ':!baobab.release.yml'";
    assert_eq!(listing(&lab, all_but), listing(&shipped, all_but));
    assert!(listing(&lab, "scripts/setup").starts_with("100755"));
    assert_eq!(lab.sh("git status --short --ignored | grep -c '^!!'").stdout, "0\n", "nothing private came along");
    let private = ["a/terraform.tfstate", "a/terraform.tfvars", "environments/sandbox/ssh_key", ".tools/bin/tofu"];
    assert_eq!(lab.sh(&format!("git check-ignore {}", private.join(" "))).ok().stdout.lines().count(), private.len());
    assert!(!lab.read(".gitignore").contains("target"));

    lab.baobab("validate sandbox").ok();
    let record = lab.read("baobab.release.yml");
    lab.baobab("upgrade").ok().says("up to date").says("nothing was changed");
    assert!(record.contains("version: 1") && record == lab.read("baobab.release.yml"), "{record}");
}

#[test]
fn a_forges_first_files_are_kept_and_a_cut_init_is_finished() {
    let lab = Lab::empty();
    lab.write("my lab/README.md", "mine").write("my lab/LICENSE", "mine").write("my lab/.gitignore", "notes.txt");
    lab.baobab("init 'my lab'").ok().says("cd 'my lab' && baobab up sandbox --yes");
    assert_eq!(lab.read("my lab/README.md"), "mine");
    let ignored = lab.read("my lab/.gitignore");
    assert!(ignored.starts_with("notes.txt\n") && ignored.contains("\n*.tfstate\n"), "{ignored}");

    lab.remove("my lab/baobab.yml").remove("my lab/terraform");
    lab.baobab("init 'my lab'").ok();
    assert!(lab.exists("my lab/terraform/environments/sandbox/main.tf") && lab.exists("my lab/baobab.yml"));
    assert_eq!(lab.read("my lab/.gitignore"), ignored);

    lab.write("my lab/baobab.yml", "protected: true\n").remove("my lab/playbooks");
    lab.baobab("init 'my lab'").ok().says("nothing was written");
    assert_eq!(lab.read("my lab/baobab.yml"), "protected: true\n");
    assert!(!lab.exists("my lab/playbooks"));
    lab.baobab("init 'my lab/terraform'").exits(1).says("is part of the lab in");
}

#[test]
fn a_folder_of_other_things_is_left_alone() {
    let lab = Lab::empty();
    lab.write("notes.txt", "mine");
    lab.baobab("init").exits(1).says("is not empty").says("baobab init lab");
    lab.baobab("init notes.txt").exits(1).says("is not a folder");
    assert_eq!(lab.sh("ls -A").stdout, "notes.txt\n");
}

#[test]
fn missing_programs_are_named_with_the_way_to_get_them() {
    let lab = Lab::empty();
    let run = lab.program("env PATH=/nonexistent").arg(env!("CARGO_BIN_EXE_baobab")).arg("init").run();
    run.ok().says("terraform or tofu, ansible-playbook").says("scripts/setup && baobab up sandbox --yes");
}
