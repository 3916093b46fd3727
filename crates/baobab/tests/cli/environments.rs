//! `env list` and `env new`, and `env diff` of a copy.

use crate::harness::Lab;

fn files_under(lab: &Lab, folders: &str) -> Vec<String> {
    lab.sh(&format!("find {folders} ! -type d | LC_ALL=C sort")).ok().stdout.lines().map(Into::into).collect()
}

#[test]
fn a_copy_has_no_state_secret_or_generated_file_and_diff_shows_how_it_has_moved_on() {
    let lab = Lab::quick();
    lab.write(Lab::SETTINGS, "vars: { release: one }\nssh: { key: environments/lab/ssh_key, generate: true }\n");
    lab.append(Lab::SETTINGS, "dns: { zone: lab.home.test, verify: false }\n");
    lab.set_vms(&[
        r#"app1 = { ip = "10.99.0.21", vm_id = 121, memory = 2048 }"#,
        r#"dns1 = { ip = "10.99.0.11", groups = ["dns"] }"#,
    ]);
    lab.baobab("up lab --yes").ok();
    lab.write(".gitignore", "*.tfvars\n")
        .write("terraform/environments/lab/terraform.tfvars", "# MARKER\n")
        .write("terraform/environments/lab/.terraform.lock.hcl", "# MARKER\n")
        .write("environments/lab/inventory/group_vars/x/main.yml", "$ANSIBLE_VAULT;1.1;AES256\nMARKER\n")
        .write("environments/lab/inventory/group_vars/y.yml", "port: 1\ndb_password: MARKER\n")
        .write("environments/lab/inventory/group_vars/z.yml", "db_password: '{{ vault_db }}'\n")
        .script("environments/lab/lab-notify", "true")
        .write("terraform/shared.tf", "locals { shared = 1 }\n");
    lab.sh("ln -s ../../shared.tf terraform/environments/lab/").ok();

    let copied = lab.baobab("env new next --from lab").ok().lacks("MARKER");
    copied
        .says("terraform/environments/next/vms.tf:3 10.99.0.21")
        .says("terraform/environments/next/vms.tf:3 vm_id 121")
        .says("terraform.tfvars git ignores it")
        .says("x/main.yml holds a secret")
        .says("y.yml line 2 is a secret")
        .lacks("would share");
    let expected = [
        "environments/next/environment.yml",
        "environments/next/inventory/group_vars/z.yml",
        "environments/next/lab-notify",
        "terraform/environments/next/main.tf",
        "terraform/environments/next/shared.tf",
        "terraform/environments/next/vms.tf",
    ];
    assert_eq!(files_under(&lab, "environments/next terraform/environments/next"), expected);
    lab.sh("test -x environments/next/lab-notify && test -L terraform/environments/next/shared.tf").ok();
    let settings = lab.read("environments/next/environment.yml");
    assert!(settings.contains("environments/next/ssh_key") && settings.contains("next.home.test"), "{settings}");

    lab.baobab("up next --yes").exits(1).says("10.99.0.21");
    let vms = lab.read(Lab::VMS_TF).replace("10.99.0", "10.99.1").replace("121", "221").replace("2048", "4096");
    let vms = vms.replace("dns1 =", "db1 = { ip = \"10.99.1.31\" }\n    dns1 =");
    lab.write("terraform/environments/next/vms.tf", vms).edit("environments/next/environment.yml", "one", "two");
    lab.edit(
        "environments/next/environment.yml",
        "verify:",
        "records: [{ name: wiki, type: CNAME, value: app1 }], verify:",
    );
    lab.baobab("up next --yes").ok();

    lab.remove("environments/lab/inventory/group_vars");
    let diff = lab.baobab("env diff lab next").ok();
    diff.says("db1").says("2048").says("4096").says("release").says("two").says("wiki");
    let listed = lab.json("env list").ok().rows();
    assert_eq!(listed.iter().map(|row| &row["name"]).collect::<Vec<_>>(), ["lab", "next"]);
}

#[test]
fn a_copy_of_a_shared_root_gets_its_own_variables_and_is_told_what_it_would_share() {
    let lab = Lab::empty();
    lab.write("terraform/main.tf", "variable \"seed\" { sensitive = true }\n")
        .write("vars/dev.tfvars", "network = \"10.1.0.0/24\"\ndisk = \"/dev/sda\"\n")
        .write("vars/dev-more.tfvars", "seed = 12345\n")
        .write("environments/dev/environment.yml", "stacks:\n  main:\n    backend: { path: one.tfstate }\n")
        .write(
            "baobab.yml",
            "dns: { zone: lab.test }\nstacks:\n  main:\n    dir: terraform\n    \
             var_files: [\"vars/{env}.tfvars\", \"vars/{env}-more.tfvars\"]\n",
        );
    let copied = lab.baobab("env new qa --from dev").ok().says("vars/qa.tfvars:1 10.1.0.0/24");
    copied.says("qa would share").says("local terraform/one.tfstate").says("the zone lab.test").lacks("12345");
    assert_eq!(lab.read("vars/qa.tfvars"), lab.read("vars/dev.tfvars"));
    assert!(!lab.exists("vars/qa-more.tfvars"));
}

#[test]
fn a_name_that_is_bad_or_taken_changes_nothing() {
    let lab = Lab::quick();
    lab.write("environments/old/notes.txt", "mine");
    let before = files_under(&lab, ".");
    lab.baobab("env new ../up --from lab").exits(1).says("can't be an environment's name");
    lab.baobab("env new LAB --from lab").exits(1).says("there is an environment lab already");
    lab.baobab("env new old --from lab").exits(1).says("environments/old exists already");
    lab.baobab("env new next --from lap").exits(1).says("did you mean lab?");
    assert_eq!(files_under(&lab, "."), before);
}

#[test]
fn the_list_shows_an_environment_whose_settings_are_broken_beside_the_others() {
    let lab = Lab::repository();
    lab.write("environments/broken/environment.yml", "nonsense: 1\n");
    let rows = lab.json("env list").rows();
    let names: Vec<_> = rows.iter().map(|row| &row["name"]).collect();
    assert_eq!(names, ["broken", "production", "sandbox", "staging"]);
    assert!(rows[1].to_string().contains("proxmox") && rows[2].to_string().contains("sandbox.lab.example"), "{rows:?}");
}
