//! What may happen without asking, what needs a yes, and what needs its name.

use serde_json::json;

use crate::harness::Lab;

const ZONE: &str = "environments/lab/dns/lab.test.zone";

/// The quick lab with its machines and inventory made, at the least cost: no playbook has run.
pub fn standing(lab: Lab) -> Lab {
    lab.remove("playbooks/bootstrap.yml");
    lab.program("terraform apply -auto-approve").dir("terraform/environments/lab").run().ok();
    lab.baobab("inventory lab").ok();
    lab
}

#[test]
fn changes_need_a_yes_and_playbooks_alone_need_nothing() {
    let lab = Lab::quick();
    lab.remove("playbooks/bootstrap.yml");
    lab.call("up lab").stdin("y\n").run().exits(3).says("pass --yes").says("nothing was changed");
    lab.call("up lab --json").pty().wait().exits(3).lacks("[y/N]");
    // A key that was pressed before the plan was shown is no answer to it.
    lab.call("up lab").pty().press("y\n").answer("Apply this plan to lab? [y/N]", "").wait().exits(3);
    assert!(!lab.exists(Lab::HOSTS) && lab.ran().is_empty());

    lab.call("up lab").pty().expect("+ app1").answer("[y/N]", "Yes").wait().ok();
    assert_eq!(lab.ran(), ["site app1", "site dns1"]);
    lab.call("up lab").pty().wait().ok().lacks("[y/N]");
    assert_eq!(lab.ran(), ["site app1", "site dns1"]);
}

#[test]
fn a_replaced_or_deleted_machine_needs_its_own_name() {
    let lab = standing(Lab::quick());
    let state = lab.read(Lab::STATE);
    lab.set_vms(&[r#"app1 = { ip = "10.99.0.21", generation = 1 }"#]);
    let refused = lab.baobab("up lab --yes --allow-destroy app1 --allow-destroy dsn1").exits(3);
    insta::assert_snapshot!(refused.transcript());
    lab.call("up lab").pty().answer("[y/N]", "y").answer("Type app1 to go on:", "y").wait().exits(3);
    assert_eq!(lab.read(Lab::STATE), state);

    let mut up = lab.call(r#"up lab --yes --allow-destroy 'terraform_data.vm["dns1"]'"#).pty();
    up.expect("its disks, all data on them").answer("Type app1 to go on:", "app1");
    up.wait().ok().says("replaced app1").says("deleted dns1").lacks("Type dns1");
}

#[test]
fn a_renamed_host_gets_a_moved_block_that_saves_it() {
    let lab = standing(Lab::quick());
    let plan = lab.edit(Lab::VMS_TF, "app1", "shop").json("plan lab").ok().plan();
    assert_eq!(plan["losses"][0]["name"], "app1");
    let notes = plan["notes"].as_array().unwrap();
    let block = &notes.iter().find(|note| note["details"][0] == "moved {").unwrap()["details"];
    let block: Vec<&str> = block.as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect();
    let moved = lab.append(Lab::MAIN_TF, &(block.join("\n") + "\n")).json("plan lab").ok();
    assert_eq!(moved.planned("vms"), ["move shop"]);
    assert_eq!(moved.plan()["losses"], json!([]));
}

#[test]
fn helpers_need_no_name_and_a_host_covers_only_its_machine() {
    let lab = Lab::quick();
    let extras = r#"
        resource "terraform_data" "note" {}
        resource "terraform_data" "volume" {
          for_each = toset(["app1"])
          provisioner "local-exec" { command = "true" }
        }
    "#;
    lab.write("terraform/environments/lab/extras.tf", extras);
    let lab = standing(lab);
    lab.write("terraform/environments/lab/extras.tf", extras.replace(r#"["app1"]"#, "[]").replace("note", "memo"));
    let refused = lab.json("up lab --yes --allow-destroy app1").exits(3);
    assert!(refused.planned("resources").contains(&"delete terraform_data.note".into()), "{refused}");
    let losses = refused.plan()["losses"].as_array().unwrap().clone();
    assert_eq!(losses.iter().map(|loss| &loss["name"]).collect::<Vec<_>>(), [r#"terraform_data.volume["app1"]"#]);
}

#[test]
fn a_machine_whose_creation_failed_is_made_again_without_its_name() {
    let lab = Lab::quick();
    lab.remove("playbooks/bootstrap.yml").set_vms(&[r#"app1 = { ip = "10.99.0.21" }"#]);
    lab.edit(Lab::MAIN_TF, "}\n", "  provisioner \"local-exec\" { command = \"test -e ~/mended\" }\n}\n");
    lab.baobab("up lab --yes").exits(1).says("local-exec provisioner error");
    lab.write("../home/mended", "").baobab("up lab --yes").ok().says("was never finished");

    lab.baobab(r#"tf lab -- taint 'terraform_data.vm["app1"]'"#).ok();
    lab.baobab("up lab --yes").exits(3).says("--allow-destroy app1");
}

#[test]
fn a_zone_that_loses_most_of_its_records_needs_its_name() {
    let lab = Lab::quick().with_dns();
    let plain = lab.read(Lab::SETTINGS);
    let records: String =
        (0..8).map(|number| format!("    - {{ name: a{number}, type: CNAME, value: app1 }}\n")).collect();
    lab.append(Lab::SETTINGS, &format!("  records:\n{records}"));
    let lab = standing(lab);
    lab.write(Lab::SETTINGS, plain);
    for command in ["up lab --yes", "deploy lab --yes", "inventory lab"] {
        lab.baobab(command).exits(3).says("--allow-destroy zone:lab.test");
        assert!(lab.read(ZONE).contains("a7"));
    }
    lab.baobab("inventory lab --allow-destroy zone:lab.test").ok();
    assert!(!lab.read(ZONE).contains("a7"));
}

#[test]
fn a_protected_environment_always_asks_and_lists_what_was_edited() {
    let lab = standing(Lab::quick());
    lab.write(Lab::SETTINGS, "protected: true\n").commit();
    lab.baobab("deploy lab").exits(3).says("lab is protected");
    lab.call("up lab").pty().answer("lab is protected. Go on? [y/N]", "y").wait().ok();
    assert_eq!(lab.ran(), ["site app1", "site dns1"]);

    lab.append("playbooks/site.yml", "# reviewed\n").commit();
    lab.write("environments/lab/inventory/group_vars/web.yml", "port: 81\n");
    let refused = lab.baobab("up lab").exits(3).says("lab is protected").says("~ playbooks/site.yml committed");
    refused.says("+ environments/lab/inventory/group_vars/web.yml NOT COMMITTED");
    assert!(lab.ran().is_empty());
}

#[test]
fn destroy_needs_confirming_and_when_protected_the_name_as_does_tf() {
    let lab = standing(Lab::quick());
    let state = lab.read(Lab::STATE);
    lab.call("destroy lab").pty().wait().exits(3).says("- app1").says("pass --confirm").lacks("[y/N]");
    lab.baobab("destroy lab --confirm=staging").exits(3).says("--confirm names staging, but this is lab");
    lab.write(Lab::SETTINGS, "protected: true\n");
    for command in
        ["destroy lab --confirm", "tf lab -- destroy -auto-approve", "tf lab --confirm -- state rm terraform_data.vm"]
    {
        lab.baobab(command).exits(3).says("pass --confirm=lab");
    }
    lab.baobab("tf lab -- state list").ok().says("app1");
    assert_eq!(lab.read(Lab::STATE), state);

    lab.baobab(r#"tf lab --confirm=lab -- state rm 'terraform_data.vm["dns1"]'"#).ok();
    assert_eq!(lab.json("destroy lab --confirm=lab").ok().summary()["changes"][0], "deleted app1");
}
