//! `plan --out` now, `up --plan` later.

use std::os::unix::fs::PermissionsExt;

use crate::consent::standing;
use crate::harness::Lab;

#[test]
fn a_saved_plan_is_private_and_applied_once_as_shown_with_no_question() {
    let lab = Lab::quick().with_dns();
    lab.remove("playbooks/bootstrap.yml").append(Lab::SETTINGS, "protected: true\n");
    let plan = lab.call("--json -C ../lab plan lab --limit web --out next.plan").dir("../home").run().ok();
    assert_eq!(lab.path("next.plan").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(plan.summary()["next"][0], "baobab up lab --plan next.plan");
    lab.baobab("up lab --plan next.plan --limit dns").exits(1).says("can't be narrowed or widened");

    let up = lab.json("up lab --plan next.plan").ok();
    assert_eq!(up.plan(), plan.plan());
    assert_eq!(lab.ran(), ["site app1"]);
    lab.baobab("up lab --plan next.plan").exits(3).says("the saved plan is stale").says("the state of");
}

#[test]
fn a_saved_plan_is_refused_once_anything_that_it_rests_on_has_changed() {
    let lab = Lab::quick();
    lab.write("environments/other/environment.yml", "").write("terraform/environments/other/main.tf", "");
    lab.baobab("plan lab --out ../next.plan").ok();
    lab.baobab("up other --plan ../next.plan").exits(3).says("is a plan for lab, not for other");
    for file in [Lab::VMS_TF, Lab::SETTINGS, "playbooks/site.yml"] {
        let before = lab.read(file);
        lab.append(file, "# edited\n")
            .baobab("up lab --plan ../next.plan")
            .exits(3)
            .says(&format!("{file} has changed"));
        lab.write(file, before);
    }
    for file in ["terraform/environments/lab/more.tf", "environments/lab/inventory/group_vars/web.yml"] {
        lab.write(file, "# new\n").baobab("up lab --plan ../next.plan").exits(3).says(file);
        lab.remove(file);
    }
    // Terraform would write to the state of the checkout that made the plan.
    lab.sh("cp -a . ../copy && cd ../copy && baobab up lab --plan ../next.plan").exits(3).says("and this checkout has");

    let plan = lab.read("../next.plan");
    lab.write("../cut.plan", &plan[..plan.len() / 2])
        .baobab("up lab --plan ../cut.plan")
        .exits(1)
        .says("is not a plan");
    lab.baobab("up lab --plan ../absent.plan").exits(1).says("absent.plan");
    assert!(!lab.exists(Lab::HOSTS) && lab.ran().is_empty());
}

#[test]
fn a_loss_in_a_saved_plan_still_needs_its_flag_even_on_a_terminal() {
    let lab = standing(Lab::quick());
    lab.edit(Lab::VMS_TF, "app1 = {", "app1 = { generation = 1,");
    lab.baobab("plan lab --out ../next.plan").ok().says("baobab up lab --plan ../next.plan --allow-destroy app1");
    lab.call("up lab --plan ../next.plan").pty().wait().exits(3).says("pass --allow-destroy app1");
    lab.baobab("up lab --plan ../next.plan --allow-destroy app1").ok().says("replaced app1");
}
