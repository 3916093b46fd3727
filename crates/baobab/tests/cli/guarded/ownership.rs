use super::{DEV, PROD, destroyed, lab, root};
use crate::harness::Lab;
use crate::state::{PASSWORD, state_server};

const PROD_SETTINGS: &str = "environments/prod/environment.yml";
const DEV_SETTINGS: &str = "environments/dev/environment.yml";
const OWNERS: &str = "baobab.owners.yml";

fn with_prod() -> Lab {
    let lab = lab();
    root(&lab, PROD, &["db"]);
    lab.write(PROD_SETTINGS, "protected: true\n").baobab("up prod --yes").ok().says("baobab.owners.yml");
    lab
}

#[test]
fn a_copied_environment_never_acts_on_the_original() {
    let lab = with_prod();
    lab.sh(&format!("cp -r {PROD} {DEV} && cp -r environments/prod environments/dev && rm {DEV_SETTINGS}")).ok();
    let refused = lab.baobab("destroy dev --confirm").exits(3);
    insta::assert_snapshot!(refused.transcript());
    for command in
        ["up dev --yes", "plan dev", "rebuild dev db --yes --allow-destroy db", "tf dev -- destroy -auto-approve"]
    {
        lab.baobab(command).exits(3).says("belongs to prod");
    }
    lab.recording_playbook("other").baobab("deploy dev playbooks/other").exits(3).says("was written for prod");
    lab.baobab("state claim dev --confirm=prod").exits(3).says("this one is a copy");

    lab.remove(OWNERS).remove(".baobab").baobab("destroy dev --confirm").exits(3).says("seems to belong to prod");
    lab.baobab("state claim dev --confirm").exits(3).says("pass --confirm=prod");
    lab.baobab("plan prod --detailed-exitcode").ok();
    assert_eq!(destroyed(&lab), "");
}

#[test]
fn a_copy_of_an_empty_state_gets_a_lineage_of_its_own() {
    let lab = with_prod();
    lab.baobab("destroy prod --confirm=prod").ok();
    lab.sh(&format!("cp -r {PROD} {DEV}")).ok();
    root(&lab, DEV, &["web"]);
    lab.baobab("up dev --yes").ok();
    lab.baobab("up prod --yes").ok();
    let rows = lab.json("state list").ok().rows();
    assert!(rows.len() == 2 && rows[0]["lineage"] != rows[1]["lineage"], "{rows:?}");
}

#[test]
fn a_rename_is_claimed_and_takes_along_its_protection_and_what_is_owed() {
    let lab = with_prod();
    root(&lab, PROD, &["db", "web"]);
    lab.baobab("tf prod --confirm=prod -- apply -auto-approve").ok();
    lab.sh(&format!("mv {PROD} {DEV} && rm -r environments/prod")).ok();
    lab.baobab("destroy dev --confirm").exits(3).says("baobab state claim dev --confirm=prod");
    lab.baobab("state claim dev --confirm").exits(3).says("prod is protected");
    lab.baobab("state claim dev --confirm=prod").ok().says("baobab inventory dev");

    assert_eq!(super::owed_bootstrap(&lab), ["web"]);
    lab.remove(".baobab").baobab("destroy dev --confirm").exits(3).says("dev is still protected").lacks("is gone");
    assert_eq!(lab.json("env list").ok().rows()[0]["protected"], true);
    lab.baobab("state unprotect dev --confirm").exits(3);
    lab.baobab("state unprotect dev --confirm=dev").ok();
    assert_eq!(destroyed(&lab), "");
    lab.baobab("destroy dev --confirm").ok().lacks("protected");
}

#[test]
fn a_removed_environment_is_named_until_it_is_forgotten() {
    let lab = with_prod();
    lab.remove(PROD).remove("environments/prod");
    lab.baobab("env list").ok().says("the environment prod is gone").says("state forget prod --confirm=prod");
    lab.baobab("state forget prod --confirm").exits(3);
    lab.baobab("state forget prod --confirm=prod").ok();
    assert!(lab.json("state list").ok().lacks("is gone").rows().is_empty() && !lab.read(OWNERS).contains("prod"));
}

#[test]
fn a_second_environment_on_a_shared_root_leaves_the_firsts_state_and_plans_alone() {
    let lab = with_prod();
    let shared = format!("stacks: {{ main: {{ dir: {PROD} }} }}\n");
    lab.write(DEV_SETTINGS, &shared).append(PROD_SETTINGS, "protcted: true\n");
    lab.remove(OWNERS)
        .remove(".baobab")
        .baobab("destroy dev --confirm")
        .exits(3)
        .says("the settings of prod can't be read");

    lab.write(PROD_SETTINGS, "protected: true\n");
    lab.write(
        DEV_SETTINGS,
        "network: other\n".to_string() + &shared.replace(" } }", ", backend: { path: dev.tfstate } } }"),
    );
    assert_eq!(lab.json("plan dev --migrate-state").ok().planned("vms"), ["create db"]);
    lab.baobab("tf prod -- plan -destroy -out=prods.plan").ok();
    lab.baobab("tf dev -- apply prods.plan").exits(3).says("was not planned on the state that this stack has");
    lab.baobab("tf dev -- destroy -auto-approve -state terraform.tfstate").exits(3).says("the state of prod");
    lab.baobab("tf prod -- '' destroy -auto-approve").exits(3).says("--confirm=prod");
    lab.baobab("destroy dev --confirm").ok();
    assert!(destroyed(&lab).is_empty() && lab.read(&format!("{PROD}/terraform.tfstate")).contains("db"));
}

#[test]
fn a_fresh_clone_knows_whose_a_remote_state_is_however_it_is_addressed() {
    let mut lab = lab();
    let (_server, backend) = state_server(&lab);
    let address = backend.split('"').find(|word| word.starts_with("http://")).unwrap().to_string();
    for (name, value) in [("USERNAME", "lab"), ("PASSWORD", PASSWORD), ("ADDRESS", &address)] {
        lab.set_env(&format!("TF_HTTP_{name}"), value);
    }
    for dir in [PROD, DEV] {
        root(&lab, dir, &["db"]);
        lab.write(&format!("{dir}/backend.tf"), "terraform {\n  backend \"http\" {}\n}\n");
    }
    lab.write(PROD_SETTINGS, "protected: true\n").baobab("up prod --yes").ok();
    lab.commit().sh("git clone -q . ../clone").ok();
    let in_clone = |args: &str| lab.call(args).dir("../clone").run();
    in_clone("plan dev").exits(3).says("belongs to prod");
    in_clone("destroy dev --confirm").exits(3).says("belongs to prod");
    in_clone("up prod --yes").ok();
    assert_eq!(lab.sh("git -C ../clone status --porcelain").ok().stdout, "");

    lab.write("../copy", lab.read("../server/lab.tfstate"));
    lab.remove("../server/lab.tfstate").baobab("plan prod").exits(3).says("restore the state");
    lab.baobab(&format!("tf prod --confirm=prod -- state push -force {}", lab.path("../copy").display())).ok();
    lab.baobab("plan prod --detailed-exitcode").ok();
}

#[test]
fn a_stack_that_leaves_the_settings_or_loses_its_state_is_not_forgotten_in_silence() {
    let lab = lab();
    root(&lab, "apps", &["web"]);
    root(&lab, "data", &["db"]);
    let (apps, data) = ("stacks:\n  apps: { dir: apps }\n", "  data: { dir: data, keep: true, hosts: false }\n");
    lab.write(DEV_SETTINGS, [apps, data].concat()).baobab("up dev --yes").ok();

    lab.sh("mv data/terraform.tfstate ../lost && rm -r .baobab").ok();
    lab.baobab("up dev --yes").exits(3).says("the state of data is gone").says("--start-afresh");
    lab.sh("mv ../lost data/terraform.tfstate").ok();

    lab.write(DEV_SETTINGS, [apps, &data.replace("data:", "store:")].concat()).baobab("up dev --yes").ok();
    lab.write(DEV_SETTINGS, apps);
    for command in ["up dev --yes", "destroy dev --confirm", "inventory dev"] {
        lab.baobab(command).exits(3).says("the stack store has left the settings").says("data/terraform.tfstate");
    }
    lab.baobab("state forget dev").exits(3).says("needs --confirm");
    lab.baobab("state forget dev --confirm").ok().says("runs on");
    lab.baobab("destroy dev --confirm").ok();
    assert_eq!(destroyed(&lab), "web");
}

#[test]
fn a_state_keeps_its_lineage_when_it_moves_and_an_earlier_lineage_stays_its_owners() {
    let mut lab = with_prod();
    let lineage = |lab: &Lab| lab.json("state list").ok().rows()[0]["lineage"].clone();
    let (first, (_server, backend)) = (lineage(&lab), state_server(&lab));
    lab.set_env("TF_HTTP_USERNAME", "lab");
    lab.set_env("TF_HTTP_PASSWORD", PASSWORD);
    lab.sh(&format!("cp -r {PROD} {DEV}")).ok();
    lab.write(&format!("{PROD}/backend.tf"), backend).baobab("plan prod --migrate-state").ok();
    assert_eq!(lineage(&lab), first);

    lab.remove("../server/lab.tfstate").baobab("up prod --yes --start-afresh").ok();
    assert_ne!(lineage(&lab), first);
    lab.baobab("destroy dev --confirm").exits(3).says("belongs to prod");
    lab.baobab("state claim dev --confirm=prod").exits(3).says("this one is a copy");
}

#[test]
fn protection_that_only_the_settings_have_yet_goes_with_a_claim_and_a_link_is_no_copy() {
    let lab = lab();
    root(&lab, PROD, &["db"]);
    lab.baobab("up prod --yes").ok();
    lab.write(PROD_SETTINGS, "protected: true\n").sh(&format!("ln -s prod {DEV}")).ok();
    lab.baobab("destroy dev --confirm").exits(3).says("would share one state");

    lab.sh(&format!("rm {DEV} && mv {PROD} {DEV}")).ok();
    lab.baobab("state claim dev --confirm").exits(3).says("pass --confirm=prod");
    lab.baobab("state claim dev --confirm=prod").ok();
    lab.baobab("destroy dev --confirm").exits(3).says("dev is protected");
}

#[test]
fn two_environments_can_swap_their_states_and_protection_follows() {
    let lab = with_prod();
    root(&lab, DEV, &["web"]);
    lab.baobab("up dev --yes").ok();
    lab.sh(&format!("mv {PROD} ../swap && mv {DEV} {PROD} && mv ../swap {DEV}")).ok();
    lab.baobab("destroy dev --confirm").exits(3).says("belongs to prod").says("state claim dev --confirm=prod");
    lab.baobab("state claim prod --confirm=prod").ok();
    lab.baobab("destroy dev --confirm").exits(3).says("dev is protected");
    lab.baobab("destroy prod --confirm=prod").ok();
    assert_eq!(destroyed(&lab), "web");
}

#[test]
fn a_stacks_old_name_can_go_to_a_new_root_without_its_state() {
    let lab = lab();
    root(&lab, "old", &["db"]);
    root(&lab, "new", &["web"]);
    lab.write(DEV_SETTINGS, "stacks: { main: { dir: old } }\n").baobab("up dev --yes").ok();
    lab.write(DEV_SETTINGS, "stacks: { data: { dir: old }, main: { dir: new } }\n");
    lab.baobab("plan dev --migrate-state").exits(3).says("baobab state claim dev --confirm").lacks("moved the state");
    lab.baobab("state claim dev --confirm").ok();
    assert_eq!(lab.json("up dev --yes").ok().planned("vms"), ["create web"]);
}

#[test]
fn two_environments_may_not_generate_one_inventory() {
    let lab = lab();
    [DEV, PROD].into_iter().for_each(|dir| root(&lab, dir, &["db"]));
    lab.append("baobab.yml", "inventory: { dir: inventory }\n");
    lab.baobab("inventory dev").exits(3).says("dev and prod would share one generated inventory");
    lab.baobab("validate dev").exits(1).says("would share one generated inventory");
}
