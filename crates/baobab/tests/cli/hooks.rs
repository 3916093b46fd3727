//! The user's commands at the turns of a run.

use serde_json::Value;

use crate::harness::Lab;

const HOOKS: [&str; 6] = ["before_up", "after_apply", "after_up", "on_failure", "before_destroy", "after_destroy"];

/// Every hook notes itself, keeps its summary, and fails if a file tells it to.
fn hooked() -> Lab {
    let lab = Lab::quick();
    let script = r#"
        echo "$BAOBAB_HOOK" >> ../order
        printf '%s\n' "$PWD" "$BAOBAB_ENV" "$BAOBAB_RUN" "$@" > "../$BAOBAB_HOOK.seen"
        cp "$BAOBAB_SUMMARY" "../$BAOBAB_HOOK.json"
        if [ -e "../$BAOBAB_HOOK.fails" ]; then echo "no backup today" >&2; exit 7; fi
    "#;
    let hooks = HOOKS.map(|hook| format!("  {hook}: [[./scripts/note, 'two words', '$HOME; *']]\n")).concat();
    lab.remove("playbooks/bootstrap.yml")
        .script("scripts/note", script)
        .write(Lab::SETTINGS, format!("hooks:\n{hooks}"));
    lab
}

/// The hooks that ran since the last call.
fn order(lab: &Lab) -> String {
    let order = lab.append("../order", "").read("../order");
    lab.remove("../order");
    order.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn summary(lab: &Lab, hook: &str) -> Value {
    serde_json::from_str(&lab.read(&format!("../{hook}.json"))).unwrap()
}

#[test]
fn hooks_run_in_order_in_the_root_with_no_shell_and_with_the_summary() {
    let lab = hooked();
    lab.baobab("up lab").exits(3);
    assert_eq!(order(&lab), "");

    let up = lab.call("up lab --yes --json").dir("playbooks").run().ok().summary();
    assert_eq!(order(&lab), "before_up after_apply after_up");
    let seen = [lab.root.to_str().unwrap(), "lab", up["run"].as_str().unwrap(), "two words", "$HOME; *"];
    assert_eq!(lab.read("../after_up.seen").lines().collect::<Vec<_>>(), seen);
    assert_eq!(summary(&lab, "after_apply")["changes"][0], "created app1, dns1");
    assert_eq!(summary(&lab, "after_up")["changes"], up["changes"]);

    lab.write("../before_destroy.fails", "").baobab("destroy lab --confirm").exits(1).says("no backup today");
    assert_eq!(order(&lab), "before_destroy on_failure");
    assert!(lab.read(Lab::STATE).contains("app1"));

    lab.remove("../before_destroy.fails").write("../after_destroy.fails", "");
    lab.baobab("destroy lab --confirm").ok().says("warning:").says("no backup today");
    assert_eq!(order(&lab), "before_destroy after_destroy");
}

#[test]
fn a_failing_or_missing_before_hook_stops_the_run() {
    let lab = hooked();
    lab.write("../before_up.fails", "").baobab("up lab --yes").exits(1).says("before_up").says("no backup today");
    assert_eq!(order(&lab), "before_up on_failure");
    let failure = summary(&lab, "on_failure");
    assert_eq!([&failure["result"], &failure["problems"][0]["details"][0]], ["failed", "no backup today"]);

    lab.remove("scripts/note").baobab("up lab --yes").exits(1).says("can't start").says("scripts/note");
    assert!(!lab.exists(Lab::HOSTS) && lab.ran().is_empty());
}
