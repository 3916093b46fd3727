use super::{DEV, lab, owed_bootstrap, root};
use crate::harness::Signal;

const MAIN_TF: &str = "terraform/environments/dev/main.tf";
const SETTINGS: &str = "environments/dev/environment.yml";

#[test]
fn the_hook_of_an_apply_that_was_cut_is_run_once_by_the_next_up() {
    let lab = lab();
    root(&lab, DEV, &["db"]);
    lab.write(SETTINGS, "hooks: { after_apply: [[sh, -c, echo ran >> ../hook]] }\n").write("../home/hold", "");
    let mut up = lab.call("up dev --yes").spawn();
    up.wait_until("the apply", || lab.exists("../home/disks/db"));
    up.signal(Signal::SIGKILL);
    up.wait();
    lab.remove("../home/hold").baobab("up dev --yes").ok();
    lab.baobab("up dev --yes").ok();
    assert_eq!(lab.read("../hook"), "ran\n");
}

#[test]
fn a_bootstrap_is_owed_though_a_full_disk_took_terraforms_output() {
    let lab = lab();
    root(&lab, DEV, &["db", "web"]);
    let fill = format!("cat /dev/zero > {}/.baobab/fill; seq 30", lab.root.display());
    lab.edit(MAIN_TF, "  for_each ", "  depends_on = [terraform_data.fill]\n  for_each ");
    lab.append(
        MAIN_TF,
        &format!(
            "resource \"terraform_data\" \"fill\" {{\n  provisioner \"local-exec\" {{ command = \"{fill}\" }}\n}}\n"
        ),
    );
    let script = "mkdir .baobab; mount -t tmpfs -o size=2m full .baobab; baobab up dev --yes; rm .baobab/fill; cp -a .baobab ../store";
    lab.recording_playbook("bootstrap").with_own_mounts(script).run().ok();
    lab.sh("rmdir .baobab && mv ../store .baobab").ok();
    assert!(lab.ran().is_empty(), "the full disk did not stop the run");
    lab.baobab("up dev --yes").ok();
    assert_eq!(lab.ran(), ["bootstrap db", "bootstrap web"]);
}

#[test]
fn a_killed_tf_apply_still_leaves_its_machines_owed() {
    let lab = lab();
    root(&lab, DEV, &["db"]);
    let mut apply = lab.write("../home/hold", "").call("tf dev -- apply -auto-approve").spawn();
    apply.wait_until("the apply", || lab.exists("../home/disks/db"));
    apply.signal(Signal::SIGKILL);
    apply.wait();
    assert_eq!(owed_bootstrap(lab.remove("../home/hold")), ["db"]);
}

#[test]
fn an_imported_machine_is_owed_no_bootstrap_and_its_plan_says_import() {
    let lab = lab();
    root(&lab, DEV, &["db", "web"]);
    // An imported `terraform_data` has no trigger, and would be replaced to get one.
    lab.edit(MAIN_TF, "  triggers_replace = try(each.value.generation, 0)\n", "");
    lab.append(MAIN_TF, "import {\n  to = terraform_data.vm[\"db\"]\n  id = \"old\"\n}\n");
    assert_eq!(lab.json("plan dev").ok().planned("vms"), ["import db", "create web"]);
    lab.baobab("tf dev -- apply -auto-approve").ok().says("new machines: web").says("owed no bootstrap: db");
    assert_eq!(owed_bootstrap(&lab), ["web"]);
}

#[test]
fn what_is_owed_outlasts_the_deletion_of_a_deposed_object_and_a_rename() {
    let lab = lab();
    root(&lab, DEV, &["db"]);
    lab.baobab("tf dev -- apply -auto-approve").ok();
    let file = format!("{DEV}/terraform.tfstate");
    let mut state: serde_json::Value = serde_json::from_str(&lab.read(&file)).unwrap();
    let instances = state["resources"][0]["instances"].as_array_mut().unwrap();
    let mut deposed = instances[0].clone();
    (deposed["deposed"], deposed["attributes"]["id"]) = ("0000abcd".into(), "older".into());
    instances.push(deposed);
    lab.write(&file, state.to_string()).baobab("up dev --yes --limit localhost").exits(3).says("left over");
    lab.baobab("up dev --yes --limit localhost --allow-destroy db").ok();
    assert_eq!(owed_bootstrap(&lab), ["db"]);

    root(&lab, DEV, &["store"]);
    lab.append(MAIN_TF, "moved {\n  from = terraform_data.vm[\"db\"]\n  to = terraform_data.vm[\"store\"]\n}\n");
    assert_eq!(owed_bootstrap(&lab), ["store"]);
    lab.recording_playbook("bootstrap").baobab("up dev --yes").ok();
    assert_eq!(lab.ran(), ["bootstrap store"]);
}

#[test]
fn a_secret_that_is_also_a_hosts_name_is_masked_but_misleads_nothing() {
    let lab = lab();
    root(&lab, DEV, &["nextcloud"]);
    lab.write("vault.yml", "db_user: nextcloud\nowner: terraform\ntoken: abcd-efgh-ijkl\n");
    lab.write(SETTINGS, "vault: { file: vault.yml }\nsecrets: { TF_VAR_token: { vault: token } }\n");
    let up = lab.recording_playbook("bootstrap").baobab("--debug up dev --yes").ok().lacks("nextcloud");
    up.says("running [secret] apply")
        .says("init cache: miss")
        .says("guard \"states are the stacks' own\": no objection");
    assert_eq!(lab.ran(), ["bootstrap nextcloud"]);
    let again = lab.call("plan dev").env("RUST_LOG", "baobab_core::terraform=debug").run();
    again.ok().says("init cache: hit").lacks("guard");
}
