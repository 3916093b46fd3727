//! A lab moves to another machine.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::harness::{Lab, Run};

const PASSPHRASE: &str = "passphrase-marker-71c4";
const VARIABLE: &str = "BAOBAB_BUNDLE_PASSPHRASE";
const TFVARS: &str = "terraform/environments/lab/terraform.tfvars";
const JOURNAL: &str = ".baobab/envs/lab/journal.json";
const PIN: &str = ".baobab/envs/lab/known_hosts/app1";
const CREATE: &str = "bundle create ../lab.age --recipient ../key.pub";
const RESTORE: &str = "-C ../clone bundle restore ../lab.age --identity ../key";

fn state(serial: u32) -> String {
    format!(r#"{{"version":4,"lineage":"one","serial":{serial},"outputs":{{}},"resources":[{{}}]}}"#)
}

fn in_clone(path: &str) -> String {
    format!("../clone/{path}")
}

/// With an age key beside it, which is quicker than a passphrase.
fn quick() -> Lab {
    let lab = Lab::quick();
    lab.write(".gitignore", "*.tfstate\n*.tfstate.*\n*.tfvars\nssh_key*\n.env\n");
    lab.sh("age-keygen -o ../key && age-keygen -y ../key > ../key.pub").ok();
    lab
}

/// Committed and cloned, with the files of a run but without running Terraform.
fn cloned() -> Lab {
    let lab = quick();
    lab.write(Lab::STATE, state(5)).write(TFVARS, "# secret-marker\n").write(PIN, "app1 key\n");
    lab.write(".baobab/.gitignore", "*\n").write(JOURNAL, "{}").commit().sh("git clone -q . ../clone").ok();
    lab
}

fn snapshot(lab: &Lab) -> String {
    lab.sh("cd .. && find . -name .git -prune -o -type f -exec sha256sum {} + -o -print | sort").ok().stdout
}

fn column(run: &Run, table: usize, columns: [&str; 2]) -> Vec<String> {
    let row = |row: &Value| columns.map(|column| row[column].as_str().unwrap()).join(" ");
    run.all("table")[table]["rows"].as_array().unwrap().iter().map(row).collect()
}

/// Unpacks the bundle with age and tar, lets `script` write ../changed.tar from there, and encrypts that.
fn repack(lab: &Lab, script: &str) {
    let unpack = "rm -rf ../open && mkdir ../open && cd ../open && age -d -i ../key ../lab.age > ../whole.tar";
    let list = "tar -xf ../whole.tar && tar -tf ../whole.tar > ../list";
    lab.sh(&format!("{unpack} && {list} && {script} && age -R ../key.pub -o ../changed.age ../changed.tar")).ok();
}

#[test]
fn a_clone_and_a_bundle_are_the_same_lab() {
    let mut lab = quick().with_dns();
    lab.append(Lab::SETTINGS, "ssh: { key: environments/lab/ssh_key, generate: true }\n");
    lab.append(".gitignore", "hosts.yml\ndns/\n").write(TFVARS, "# secret-marker\n").write(".env", "A=1\n");
    lab.baobab("up lab --yes").ok();
    lab.write(PIN, "app1 key\n").commit().sh("git clone -q . ../clone").ok();
    lab.write("notes/todo.md", "").append("baobab.owners.yml", "\n").ran();

    lab.set_env(VARIABLE, PASSPHRASE);
    lab.script("../spy/git", "env >> \"$HOME/git-saw\"; PATH=${PATH#*:} exec git \"$@\"");
    let made = lab.sh("PATH=$PWD/../spy:$PATH baobab --debug bundle create ../lab.age").ok().lacks(PASSPHRASE);
    insta::assert_snapshot!(crate::harness::steady(&made.stdout));
    assert!(!lab.read("../home/git-saw").contains(PASSPHRASE));
    assert_eq!(lab.path("../lab.age").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    lab.sh("grep -q secret-marker ../lab.age").exits(1);

    lab.baobab("-C ../clone plan lab").exits(3).says("is gone");
    lab.baobab("-C ../clone bundle restore ../lab.age").ok().says("baobab plan lab").lacks("warning");
    for file in [Lab::STATE, TFVARS, JOURNAL, PIN, "environments/lab/ssh_key"] {
        assert_eq!(lab.read(&in_clone(file)), lab.read(file));
        assert_eq!(lab.path(&in_clone(file)).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    lab.baobab("-C ../clone plan lab --detailed-exitcode").ok().lacks("adopt");
    lab.baobab("-C ../clone up lab --changed").ok();
    assert_eq!(lab.ran(), [""; 0]);
    assert_eq!(lab.sh("git -C ../clone status --porcelain").ok().stdout, "");
}

#[test]
fn a_newer_state_stays_with_its_journal_and_an_older_one_is_kept_as_a_copy() {
    let lab = cloned();
    lab.baobab(CREATE).ok();
    lab.write(&in_clone(Lab::STATE), state(6)).write(&in_clone(JOURNAL), "{ }");
    let kept = lab.json(RESTORE).ok().says("serial 6, not 5");
    let expected = [
        format!("keep {}", Lab::STATE),
        format!("add {TFVARS}"),
        format!("keep {JOURNAL}"),
        "skip .baobab/envs/lab/known_hosts/".into(),
    ];
    assert_eq!(column(&kept, 0, ["action", "file"]), expected);
    assert_eq!([Lab::STATE, JOURNAL].map(|file| lab.read(&in_clone(file))), [state(6), "{ }".into()]);

    let before = snapshot(lab.write(&in_clone(Lab::STATE), state(4)));
    lab.baobab(&format!("{RESTORE} --check")).ok().says("terraform.tfstate replace");
    assert_eq!(snapshot(&lab), before);
    lab.baobab(RESTORE).ok().says("kept what was replaced in .baobab/replaced/");
    assert_eq!([Lab::STATE, JOURNAL].map(|file| lab.read(&in_clone(file))), [state(5), "{}".into()]);
    assert_eq!(lab.sh(&format!("cat ../clone/.baobab/replaced/*/{}", Lab::STATE)).ok().stdout, state(4));
    lab.baobab(RESTORE).ok().says("nothing was changed");
}

#[test]
fn what_was_run_here_since_is_not_undone() {
    let lab = quick();
    lab.baobab("up lab --yes").ok();
    lab.commit().baobab(CREATE).ok();
    lab.edit("playbooks/site.yml", "changed_when: false", "changed_when: true").baobab("deploy lab").ok();
    let journal = lab.read(JOURNAL);
    lab.baobab("bundle restore ../lab.age --identity ../key").ok().says("its journal and pins stay");
    assert_eq!(lab.read(JOURNAL), journal);
}

#[test]
fn a_restore_that_fills_the_disk_leaves_no_part_of_a_file_and_is_finished_by_the_next() {
    let lab = cloned();
    lab.write(Lab::STATE, state(5) + &" ".repeat(200_000)).baobab(CREATE).ok();
    let root = "../clone/terraform/environments/lab";
    let script = format!(
        "mount -t tmpfs -o size=64k none {root} && ! baobab {RESTORE} && test \"$(ls -A {root})\" = terraform.tfvars \
         && mount -o remount,size=1m {root} && baobab {RESTORE} && cmp {0} ../clone/{0}",
        Lab::STATE
    );
    lab.with_own_mounts(&script).run().ok().says("the same command finishes it").says("restored 1 file");
}

#[test]
fn a_wrong_key_or_a_damaged_file_changes_nothing() {
    let lab = cloned();
    lab.write(Lab::STATE, state(5) + &" ".repeat(200_000)).baobab(CREATE).ok();
    lab.sh("age-keygen -o ../other && echo text | age -R ../key.pub -o ../text.age").ok();
    let whole = std::fs::read(lab.path("../lab.age")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    let header = |stanzas: String| format!("age-encryption.org/v1\n{stanzas}--- {}\n{:16}", "A".repeat(43), "");
    lab.write("../flipped.age", flipped).write("../cut.age", &whole[..whole.len() - 1]);
    lab.write("../crowded.age", header("-> a\n\n".repeat(5000)));
    lab.write("../slow.age", header(format!("-> scrypt {} 30\n{}\n", "A".repeat(22), "A".repeat(43))));

    let before = snapshot(&lab);
    let table = [
        ("lab.age --identity ../other", 1, "none of these keys opens"),
        ("lab.age --identity ../key.pub", 1, "is no private key"),
        ("lab.age", 1, "name its file with --identity"),
        ("flipped.age --identity ../key", 1, "is damaged or cut short"),
        ("cut.age --identity ../key", 1, "is damaged or cut short"),
        ("crowded.age --identity ../key", 1, "is damaged or cut short"),
        ("text.age --identity ../key", 1, "is no bundle"),
        ("key.pub", 1, "is no bundle"),
        ("slow.age", 3, "work factor of 30, and the limit is 20"),
    ];
    for (args, code, why) in table {
        lab.call(&format!("-C ../clone bundle restore ../{args}")).env(VARIABLE, "any").run().exits(code).says(why);
    }
    assert_eq!(snapshot(&lab), before);
}

#[test]
fn a_restore_stays_in_its_own_lab() {
    let lab = cloned();
    lab.baobab(CREATE).ok();
    let refused = |args: &str, why: &str| {
        let before = snapshot(&lab);
        lab.baobab(args).exits(3).says(why);
        assert_eq!(snapshot(&lab), before);
    };
    let (pack, manifest) = ("tar -cf ../changed.tar -T ../list", "baobab-bundle.json");
    let table = [
        (format!("sed -i 's|{TFVARS}|../escaped|' {manifest} && {pack}"), "leads out of the lab"),
        (format!("ln -sf ../../../../key {TFVARS} && {pack}"), "is a link"),
        (format!("touch extra && {pack} extra"), "is not in its manifest"),
        (format!("sed -i 's|\"version\": 1|\"version\": 2|' {manifest} && {pack}"), "made by a newer baobab"),
    ];
    for (script, why) in table {
        repack(&lab, &script);
        refused(&RESTORE.replace("lab.age", "changed.age"), why);
    }

    lab.sh("mkdir ../elsewhere && ln -s ../elsewhere ../clone/.baobab").ok();
    refused(RESTORE, ".baobab is a link");
    lab.sh("rm ../clone/.baobab").ok();

    lab.write(&in_clone(TFVARS), "# committed\n").sh(&format!("git -C ../clone add -f {TFVARS}")).ok();
    lab.baobab(RESTORE).ok().says("keep git tracks it");
    assert_eq!(lab.read(&in_clone(TFVARS)), "# committed\n");

    lab.sh("cd ../clone && rm -rf .git && git init -q && git add -A && git commit -qm another").ok();
    refused(RESTORE, "is a bundle of another lab");
}

#[test]
fn only_a_bundle_is_written_over_and_none_is_made_during_a_run() {
    let lab = cloned();
    lab.sh("age -R ../key.pub -o ../secrets.age ../key").ok();
    for file in ["../key", "../secrets.age"] {
        let before = snapshot(&lab);
        lab.baobab(&CREATE.replace("../lab.age", file)).exits(3).says("only a bundle is written over");
        assert_eq!(snapshot(&lab), before);
    }
    lab.baobab(CREATE).ok();
    lab.baobab(CREATE).ok();
    lab.baobab("bundle create ../new.age").exits(1).says(VARIABLE);
    lab.sh(&format!("flock .baobab/envs/lab/lock baobab {CREATE}")).exits(3).says("another run is at work on lab");
}

#[test]
fn a_passphrase_is_typed_unseen_and_twice() {
    let lab = cloned();
    let create = |again: &str| {
        let mut terminal = lab.call("bundle create ../lab.age").pty();
        terminal.answer("Passphrase for the bundle:", PASSPHRASE).answer("again:", again).wait().lacks(PASSPHRASE)
    };
    create("typo").exits(1).says("the two passphrases differ");
    assert!(!lab.exists("../lab.age"));
    create(PASSPHRASE).ok();
    let restore = |typed: &str| lab.call("-C ../clone bundle restore ../lab.age").pty().answer("bundle:", typed).wait();
    restore("typo").exits(1).says("that passphrase doesn't open");
    assert!(!lab.exists("../clone/.baobab"));
    restore(PASSPHRASE).ok().lacks(PASSPHRASE);
    lab.call("bundle create ../lab.age").env(VARIABLE, "typo").run().exits(3).says("this passphrase doesn't open it");
}

#[test]
fn an_ssh_key_opens_it_and_stays_out_of_it() {
    let lab = cloned();
    lab.write("environments/lab/inventory/manual.yml", "");
    lab.sh("ssh-keygen -q -t ed25519 -N open-sesame -a 1 -f environments/lab/inventory/ssh_key").ok();
    lab.write(Lab::SETTINGS, "ssh: { key: environments/lab/inventory/ssh_key }\n");
    let made = lab.json("bundle create ../lab.age --recipient environments/lab/inventory/ssh_key.pub").ok();
    let own = "environments/lab/inventory/ssh_key your own SSH key; bring it yourself".to_string();
    assert!(column(&made, 1, ["left_out", "why"]).contains(&own), "{made}");
    let restore = "-C ../clone bundle restore ../lab.age --identity ../lab/environments/lab/inventory/ssh_key";
    lab.call(restore).pty().answer("Passphrase of ssh_key:", "open-sesame").wait().ok();
    assert!(lab.exists(&in_clone(Lab::STATE)) && !lab.exists("../clone/environments/lab/inventory/ssh_key"));
}

#[test]
fn a_lab_with_no_git_and_states_elsewhere_is_told_what_it_lacks() {
    let lab = quick();
    let stacks = "stacks:\n  far: { dir: far, backend: { path: ../../far.tfstate } }\n  served: { dir: served }\n";
    lab.write(Lab::SETTINGS, stacks).write("far/main.tf", "").write("../far.tfstate", state(1));
    lab.write("served/main.tf", "terraform {\n  backend \"http\" {}\n}\n").write("served/errored.tfstate", state(2));
    lab.write("far/terraform.tfvars", "").write("by-hand/terraform.tfstate", state(3));
    let made = lab.json(CREATE).ok().says("is in no git repository").says("a state lies outside the lab");
    let held = [
        "state by-hand/terraform.tfstate",
        "unsaved state served/errored.tfstate",
        "variables far/terraform.tfvars",
        "variables playbooks/group_vars/all.yml",
    ];
    assert_eq!(column(&made, 0, ["kind", "held"]), held);
    assert_eq!(column(&made, 1, ["left_out", "why"])[0], "the state of lab (served) its http backend has it");
}

#[test]
fn a_sandbox_is_restored_only_where_its_containers_keep_their_names() {
    let lab = cloned();
    let sandbox = "platform: { kind: sandbox }\n";
    lab.write(Lab::SETTINGS, sandbox).write(&in_clone(Lab::SETTINGS), sandbox).baobab(CREATE).ok();
    lab.baobab(RESTORE).ok().says("its containers are named after another checkout");
    assert!(lab.exists(&in_clone(TFVARS)) && !lab.exists(&in_clone(Lab::STATE)) && !lab.exists(&in_clone(PIN)));

    let names = "vars: { sandbox_name: a, sandbox_subnet: 10.9.9.0/24, sandbox_loopback_subnet: 127.9.9.0/24 }\n";
    lab.append(&in_clone(Lab::SETTINGS), names).baobab(RESTORE).ok();
    lab.remove(Lab::STATE).baobab("bundle restore ../lab.age --identity ../key").ok();
    assert!(lab.exists(&in_clone(Lab::STATE)) && lab.exists(Lab::STATE));
}

#[test]
fn units_bring_their_states_even_from_terragrunts_cache() {
    let lab = quick();
    let pinned = r#"remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${get_terragrunt_dir()}/terraform.tfstate" }
}"#;
    lab.remove("terraform").append(".gitignore", ".terragrunt-cache/\n");
    lab.write("baobab.yml", "terraform: { binary: terragrunt }\nplaybooks: { site: [], bootstrap: [] }\n");
    lab.write(Lab::SETTINGS, "stacks:\n  live: { dir: live, hosts: false }\n");
    for (unit, config) in [("pinned", pinned), ("cached", "")] {
        lab.write(&format!("live/{unit}/terragrunt.hcl"), config);
        lab.write(&format!("live/{unit}/main.tf"), "resource \"terraform_data\" \"it\" {}\n");
    }
    lab.baobab("up lab --yes").ok();
    lab.commit().baobab(CREATE).ok();
    lab.sh("git clone -q . ../clone").ok();
    lab.baobab(RESTORE).ok();
    lab.baobab("-C ../clone plan lab --migrate-state --detailed-exitcode").ok().says("moved the state");
}
