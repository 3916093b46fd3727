//! The workflows of docs/automation.md, read from the page. Their shell steps are run as a forge's runner would.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::{Lab, Run, repository};
use crate::state::{BACKEND_TF, PASSWORD, REMOTE, state_server, without_playbooks};

/// By name.
fn workflows() -> BTreeMap<String, Value> {
    let page = std::fs::read_to_string(repository().join("docs/automation.md")).unwrap();
    let blocks = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let parsed = blocks.map(|block| serde_yaml::from_str::<Value>(block).unwrap());
    parsed.filter_map(|block| Some((block["name"].as_str()?.into(), block))).collect()
}

fn only_job(workflow: &Value) -> &Value {
    let jobs: Vec<&Value> = workflow["jobs"].as_object().unwrap().values().collect();
    assert_eq!(jobs.len(), 1);
    jobs[0]
}

fn steps(workflow: &Value) -> &[Value] {
    only_job(workflow)["steps"].as_array().unwrap()
}

fn environment(workflow: &Value, step: &Value) -> BTreeMap<String, String> {
    let layers = [&only_job(workflow)["env"], &step["env"]].into_iter().filter_map(Value::as_object);
    layers.flatten().map(|(name, value)| (name.clone(), value.as_str().unwrap().into())).collect()
}

#[test]
fn only_a_dispatch_changes_anything_and_nothing_rests_on_what_a_forge_may_ignore() {
    let workflows = workflows();
    assert_eq!(Vec::from_iter(workflows.keys()), ["apply", "check", "drift", "plan"]);
    assert_eq!(Vec::from_iter(workflows["apply"]["on"].as_object().unwrap().keys()), ["workflow_dispatch"]);
    assert!(!workflows["check"].to_string().contains("PRODUCTION"), "a pull request has production's token");
    for (name, workflow) in &workflows {
        assert!(only_job(workflow)["environment"].is_null() && workflow["concurrency"].is_null(), "{name}");
        assert_eq!(workflow["defaults"]["run"]["shell"], "bash", "{name} would miss a failure before a pipe");
        for step in steps(workflow) {
            assert!(step["uses"].is_null() || step["uses"] == "actions/checkout@v4", "{step}");
            let script = step["run"].as_str().unwrap_or_default();
            assert!(!script.contains("${{"), "a value is pasted into a script: {script}");
            assert!(!["--yes", "--allow-destroy", "--confirm"].iter().any(|flag| script.contains(flag)), "{script}");
            for verb in script.split("baobab ").skip(1).map(|rest| rest.split(' ').next().unwrap()) {
                assert!(["plan", "drift", "rehearse"].contains(&verb) || name == "apply", "{name} runs {verb}");
                let given = environment(workflow, step);
                for variable in ["TF_HTTP_USERNAME", "TF_HTTP_PASSWORD", "TF_VAR_proxmox_api_token"] {
                    assert_eq!(given.contains_key(variable), verb != "rehearse", "{name}: {verb} and {variable}");
                }
            }
        }
    }
}

/// What starts a run.
#[derive(Clone, Copy)]
struct Trigger<'a> {
    actor: &'a str,
    branch: &'a str,
    plan: &'a str,
}

/// Gives the first step that failed, or else the last. The forge's repository is ../origin.
fn run(lab: &Lab, name: &str, trigger: Trigger<'_>) -> Run {
    let workflow = &workflows()[name];
    let commit = lab.sh(&format!("git -C ../origin rev-parse {}", trigger.branch)).ok().stdout;
    let value_of = |expression: &str| match expression.trim_matches(['$', '{', '}', ' ']) {
        "secrets.STATE_USERNAME" => "lab",
        "secrets.STATE_PASSWORD" => PASSWORD,
        "secrets.PRODUCTION_PROXMOX_TOKEN" => "a-token-that-nothing-reads",
        "vars.APPROVERS" => "alice carol",
        "github.event.inputs.plan" => trigger.plan,
        other => panic!("{other} is not known"),
    };
    let mut outcome: Option<Run> = None;
    for step in steps(workflow) {
        let has_failed = outcome.as_ref().is_some_and(|run| run.code != 0);
        if has_failed && step["if"] != "always()" {
            continue;
        }
        let mut call = lab.program("bash -eo pipefail -c").arg(step["run"].as_str().unwrap()).dir("..");
        for (name, expression) in environment(workflow, step) {
            call = call.env(&name, value_of(&expression));
        }
        let call = call.env("GITHUB_SHA", commit.trim()).env("GITHUB_REF", format!("refs/heads/{}", trigger.branch));
        let ran = call.env("GITHUB_ACTOR", trigger.actor).env("GITHUB_STEP_SUMMARY", lab.path("../summary")).run();
        if !has_failed {
            outcome = Some(ran);
        }
    }
    outcome.unwrap()
}

#[test]
fn production_gets_only_the_plan_that_an_approver_names_and_its_record_is_pushed() {
    let lab = Lab::quick();
    without_playbooks(&lab);
    let (_server, backend) = state_server(&lab);
    // Someone else pushes while the apply is at work.
    lab.script(
        "../meanwhile",
        &format!("cd {}; touch note; git add note; git commit -qm note; git push -q", lab.root.display()),
    );
    let hooks = format!("hooks: {{ after_apply: [[{}]] }}\n", lab.path("../meanwhile").display());
    lab.write(BACKEND_TF, backend).write(Lab::SETTINGS, format!("protected: true\n{hooks}"));
    lab.sh("for dir in environments terraform/environments; do mv $dir/lab $dir/production; done").ok();
    lab.commit().sh("git clone -q --bare . ../origin && git clone -q ../origin ~/lab").ok();
    lab.sh("git remote add origin ../origin && git push -q origin main:side && git push -qu origin main").ok();

    let by_alice = Trigger { actor: "alice", branch: "main", plan: "" };
    let plan = || {
        // Gitea shows no summary before 1.27, so the log has to hold it all.
        let planned = run(&lab, "plan", Trigger { actor: "bob", ..by_alice }).ok().says("app1");
        assert!(lab.read("../summary").ends_with(&planned.stdout));
        planned.stdout.split_whitespace().last().unwrap().to_string()
    };
    let outdated = plan();
    // Two plans of the same second are one and the same.
    let id = (0..20).map(|_| plan()).find(|id| *id != outdated).expect("a later plan has another id");
    let approved = Trigger { plan: &id, ..by_alice };
    run(&lab, "apply", Trigger { actor: "bob", ..approved }).exits(1).says("not an approver");
    run(&lab, "apply", Trigger { actor: "ali", ..approved }).exits(1).says("not an approver");
    run(&lab, "apply", Trigger { branch: "side", ..approved }).exits(1).says("only main");
    run(&lab, "apply", Trigger { plan: &outdated, ..approved }).exits(1).says("not the plan");
    run(&lab, "apply", by_alice).exits(1).says("not the plan");
    lab.write("unread", "").commit().sh("git push -q").ok();
    run(&lab, "apply", approved).exits(1).says("not the plan");
    assert!(!lab.exists(REMOTE));

    run(&lab, "apply", Trigger { plan: &plan(), ..by_alice }).ok();
    assert!(lab.read(REMOTE).contains("app1"));
    let pushed = lab.sh("git -C ../origin ls-tree -r --name-only main").ok();
    pushed.says("note").says("baobab.owners.yml").says("environments/production/inventory/hosts.yml");
    assert_eq!(lab.sh("find ~ -name '*.baobab-plan'").ok().stdout, "");
}
