//! `rehearse`, with real containers.

mod isolation;
mod life;
mod production;

use crate::harness::{Lab, Run};

const SITE: &str = "playbooks/site.yml";
const MAIN_TF: &str =
    "resource \"terraform_data\" \"vm\" {\n  for_each = local.vms\n}\n\noutput \"vms\" {\n  value = local.vms\n}\n";

/// Has app1 at 10.99.0.21, and a site playbook with these tasks, one a line.
fn small_lab(tasks: &[&str]) -> Lab {
    let mut lab = Lab::empty();
    lab.finally("baobab rehearse lab --remove");
    lab.write(Lab::MAIN_TF, MAIN_TF).set_vms(&[r#"app1 = { ip = "10.99.0.21", groups = ["web"] }"#]);
    lab.write(Lab::SETTINGS, "ssh: { user: ansible }\n").write(".gitignore", "*.tfstate\n");
    set_tasks(&lab, tasks);
    lab
}

fn set_tasks(lab: &Lab, tasks: &[&str]) {
    let tasks: String = tasks.iter().map(|task| format!("    - {task}\n")).collect();
    lab.write(SITE, format!("- hosts: baobab_hosts\n  gather_facts: false\n  become: true\n  tasks:\n{tasks}"));
}

/// How many of `ps` or `images` Podman has for this lab's rehearsals.
fn podman_has(lab: &Lab, what: &str, env: &str) -> usize {
    let label = format!("label=baobab.rehearsal={}", lab.path(&format!(".baobab/rehearsals/{env}")).display());
    let mut listed = lab.program(&format!("podman --runtime runc {what} --all --quiet --filter")).arg(&label).run();
    // A listing fails if it meets an image that another test is taking away.
    if listed.code != 0 {
        listed = lab.program(&format!("podman --runtime runc {what} --all --quiet --filter")).arg(&label).run();
    }
    listed.ok().stdout.lines().count()
}

/// A digest of each file, but for the records of runs and rehearsals.
fn files(lab: &Lab) -> String {
    let pruned = "-path ./.git -o -path ./.baobab/runs -o -path ./.baobab/rehearsals -o -path ./.baobab/.gitignore";
    lab.sh(&format!("find . \\( {pruned} \\) -prune -o -type f -print0 | sort -z | xargs -0 sha256sum")).ok().stdout
}

/// The hosts on which a step finished.
fn ran(run: &Run, step: &str) -> Vec<String> {
    let done = run.all("host").into_iter().filter(|event| event["step"] == step && event["state"] == "done");
    done.map(|event| event["host"].as_str().unwrap().into()).collect()
}
