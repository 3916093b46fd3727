use serde_json::json;

use super::{DEV, destroyed, lab, root};
use crate::harness::Lab;

const MAIN_TF: &str = "terraform/environments/dev/main.tf";
const SETTINGS: &str = "environments/dev/environment.yml";

fn with_hosts(hosts: &[&str]) -> Lab {
    let lab = lab();
    root(&lab, DEV, hosts);
    lab.baobab("up dev --yes").ok();
    lab
}

#[test]
fn an_insertion_into_a_list_asks_for_the_machine_that_it_pushes_out() {
    let lab = lab();
    let main = r#"locals { names = ["web", "db"] }
        resource "terraform_data" "vm" {
          count            = length(local.names)
          input            = { name = local.names[count.index] }
          triggers_replace = local.names[count.index]
        }
        output "vms" { value = { for index, name in local.names : name => "10.99.0.${index + 1}" } }
    "#;
    lab.write(MAIN_TF, main).baobab("tf dev -- apply -auto-approve").ok();
    lab.edit(MAIN_TF, r#""db""#, r#""cache", "db""#);
    lab.baobab("up dev --yes --allow-destroy cache").exits(3).says("cache takes its place").says("--allow-destroy db");
}

#[test]
fn machines_of_one_name_go_by_their_addresses() {
    let lab = lab();
    let module = |name: &str| format!("module \"{name}\" {{ source = \"./box\" }}\n");
    let machine = "resource \"terraform_data\" \"vm\" {\n  input = { name = \"worker\" }\n  triggers_replace = 1\n}\n";
    lab.write(MAIN_TF, module("left") + &module("right")).write(&format!("{DEV}/box/main.tf"), machine);
    lab.write(SETTINGS, "stacks: { main: { hosts: false } }\n").baobab("up dev --yes").ok();
    lab.edit(&format!("{DEV}/box/main.tf"), "= 1", "= 2");
    let refused = lab.json("up dev --yes --allow-destroy worker").exits(3);
    assert_eq!(
        refused.planned("vms"),
        ["replace module.left.terraform_data.vm", "replace module.right.terraform_data.vm"]
    );
    lab.baobab("rebuild dev worker --yes --allow-destroy worker").exits(3).says("several machines are called worker");
}

#[test]
fn a_machine_that_podman_never_had_has_not_vanished_whatever_a_saved_plan_says() {
    let lab = with_hosts(&["db"]);
    lab.write(SETTINGS, "platform: { kind: sandbox }\n")
        .baobab("up dev --yes")
        .ok()
        .says("no containers of the sandbox: db");

    root(&lab, DEV, &["db generation=1"]);
    lab.baobab("plan dev --out ../next.plan").ok();
    lab.edit(
        "../next.plan",
        r#""missing":{}"#,
        &format!(r#""missing":{}"#, json!({ "db": r#"terraform_data.vm["db"]"# })),
    );
    lab.baobab("up dev --plan ../next.plan").exits(3).says("--allow-destroy db");
    assert_eq!(destroyed(&lab), "");
}

#[test]
fn rebuild_takes_each_host_once_and_in_its_turn_though_one_has_a_replacement_pending() {
    let lab = with_hosts(&["a", "b"]);
    root(&lab, DEV, &["a", "b generation=1"]);
    let run = lab.json("rebuild dev a b --yes --allow-destroy a --allow-destroy b").ok();
    assert_eq!(destroyed(&lab), "a b");
    assert_eq!(run.summary()["changes"][0], "replaced a");
    lab.baobab("plan dev --detailed-exitcode").ok();
}

#[test]
fn a_host_that_follows_another_is_rebuilt_after_it_or_not_at_all() {
    let lab = lab();
    root(&lab, DEV, &["a"]);
    let follower = "resource \"terraform_data\" \"vm\" {\n  input = { name = \"b\" }\n  triggers_replace = var.a\n}\nvariable \"a\" {}\n";
    lab.write(&format!("{DEV}/b/main.tf"), follower);
    lab.append(MAIN_TF, "module \"b\" {\n  source = \"./b\"\n  a = terraform_data.vm[\"a\"].id\n}\n")
        .baobab("up dev --yes")
        .ok();
    let names = "--yes --allow-destroy a --allow-destroy b";
    lab.baobab(&format!("rebuild dev b a {names}")).exits(3).says("list b after a");
    let changes = lab.json(&format!("rebuild dev a b {names}")).ok().summary()["changes"].clone();
    assert_eq!(changes, json!(["replaced a", "replaced b"]));
}

#[test]
fn a_half_made_machine_needs_its_name_once_anyone_else_has_written_to_the_state() {
    let lab = lab();
    root(&lab, DEV, &["nas managed=false"]);
    lab.write("../home/fail", "").baobab("up dev --yes").exits(1);
    lab.remove("../home/fail").baobab("plan dev").ok().says("was never finished");
    let both = r#"terraform untaint 'terraform_data.vm["nas"]' && terraform taint 'terraform_data.vm["nas"]'"#;
    lab.program("sh -c").arg(both).dir(DEV).run().ok();
    lab.baobab("up dev --yes").exits(3).says("--allow-destroy nas");
}

#[test]
fn a_waiver_that_ends_between_consent_and_apply_stops_the_run() {
    let lab = lab();
    root(&lab, DEV, &["nas"]);
    lab.write("../home/fail", "").baobab("up dev --yes").exits(1);
    lab.write(SETTINGS, "hooks: { before_up: [[touch, .baobab/envs/dev/known_hosts/nas]] }\n").remove("../home/fail");
    lab.baobab("up dev --yes").exits(3).says("may have been put to use");
}

#[test]
fn the_teardown_spares_the_hosts_of_a_stack_that_is_kept() {
    let lab = lab();
    root(&lab, "apps", &["web"]);
    root(&lab, "data", &["db"]);
    lab.write(SETTINGS, "stacks:\n  apps: { dir: apps }\n  data: { dir: data, keep: true }\n")
        .baobab("up dev --yes")
        .ok();
    lab.recording_playbook("teardown").baobab("destroy dev --confirm").ok();
    assert_eq!((lab.ran(), destroyed(&lab)), (vec!["teardown web".into()], "web".into()));
}

#[test]
fn ansibles_own_arguments_never_reach_a_host_that_is_not_managed() {
    let lab = with_hosts(&["web groups=[\"g\"]", "nas groups=[\"g\"], managed=false", "db"]);
    lab.recording_playbook("other").edit("playbooks/other.yml", "baobab_hosts", "\"{{ target | default('all') }}\"");
    lab.baobab("deploy dev playbooks/other -- -l g").ok();
    assert_eq!(lab.ran(), ["other web"]);
    lab.baobab("deploy dev playbooks/other --limit db -- -l g").exits(1).says("a limit both before and after");

    lab.edit("playbooks/other.yml", "'all'", "'web'")
        .baobab("deploy dev playbooks/other -- -e target=g,localhost")
        .ok();
    assert_eq!(lab.ran(), ["other localhost", "other web"]);
}

#[test]
fn a_plan_is_saved_over_nothing_but_a_plan() {
    let lab = lab();
    root(&lab, DEV, &["db"]);
    let before = lab.read(MAIN_TF);
    lab.sh(&format!("ln -s {MAIN_TF} link")).ok();
    for file in [MAIN_TF, "link"] {
        lab.baobab(&format!("plan dev --out {file}")).exits(3).says("is not a plan of baobab's");
    }
    assert_eq!(lab.read(MAIN_TF), before);
    lab.write("../next.plan", "").baobab("plan dev --out ../next.plan").ok();
    lab.baobab("plan dev --out ../next.plan").ok();

    lab.write("man/baobab.1", "another program's").baobab("manual --man man").exits(1).says("baobab did not write it");
    lab.remove("man/baobab.1").baobab("manual --man man").ok();
    lab.baobab("manual --man man").ok();
}
