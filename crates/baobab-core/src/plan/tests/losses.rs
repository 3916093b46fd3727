use super::*;

fn names(steps: Vec<Step>, adjust: impl FnOnce(&mut Evidence)) -> Vec<String> {
    let mut evidence = evidence_for(&steps);
    adjust(&mut evidence);
    Plan::new(Purpose::Up, evidence, steps).losses.into_iter().map(|lost| lost.shown.name).collect()
}

fn bystander(stack: &str, address: &str, host: &str) -> impl FnOnce(&mut Evidence) {
    let thing = Thing { stack: stack.into(), address: address.into(), host: Some(host.into()) };
    move |evidence| evidence.things.push(thing)
}

#[test]
fn a_loss_bears_the_name_of_what_is_lost_and_not_of_what_takes_its_place() {
    let steps = vec![apply("main", vec![change(Action::Replace, "db", "cache")])];
    assert_eq!(names(steps.clone(), |_| ()), ["db"]);
    let line = plan_of(Purpose::Up, steps).shown.unwrap().vms.remove(0);
    assert_eq!([line.name, line.detail], ["db", "cache takes its place"]);
}

#[test]
fn a_name_that_two_things_bear_names_neither() {
    let worker = |address| at(address, change(Action::Replace, "worker", "worker"));
    assert_eq!(names(vec![apply("main", vec![worker("left"), worker("right")])], |_| ()), ["left", "right"]);
    assert_eq!(names(vec![apply("main", vec![worker("left")])], bystander("main", "right", "worker")), ["left"]);
    let twice = vec![apply("a", vec![worker("vm")]), apply("b", vec![worker("vm")])];
    assert_eq!(names(twice, |_| ()), ["a/vm", "b/vm"]);
    assert_eq!(names(vec![apply("a", vec![change(Action::Delete, "stack:a", "")])], |_| ()), ["vm"]);
}

#[test]
fn a_deposed_object_shares_no_name_with_a_live_machine_that_goes_too() {
    let deposed = Resource { deposed: Some("k1".into()), ..change(Action::Delete, "db", "") };
    assert_eq!(names(vec![apply("main", vec![deposed.clone()])], bystander("main", "vm", "db")), ["db"]);
    assert_eq!(names(vec![apply("main", vec![deposed.clone()])], bystander("main", "other", "db")), ["vm"]);
    let both = vec![change(Action::Replace, "db", "db"), deposed];
    assert_eq!(names(vec![apply("main", both)], |_| ()), ["db", "vm#k1"]);
}

#[test]
fn a_waiver_needs_proof_about_that_very_machine() {
    let tainted = Resource { tainted: true, ..change(Action::Replace, "db", "db") };
    let mut container = change(Action::Replace, "db", "db");
    container.old.as_mut().unwrap().container = Some("lab-db".into());
    let fixed = Resource { has_fixed_mac: true, ..tainted.clone() };
    let half_made = |stack: &str, address: &str, identity: &str| Proofs {
        half_made: [(stack.into(), address.into(), identity.into())].into(),
        ..Proofs::default()
    };
    let absent = |name: &str| Proofs { absent: [name.into()].into(), ..Proofs::default() };
    let table = [
        (&tainted, half_made("main", "vm", "id-db"), true),
        (&fixed, half_made("main", "vm", "id-db"), false),
        (&tainted, half_made("main", "vm", "id-earlier"), false),
        (&tainted, half_made("data", "vm", "id-db"), false),
        (&tainted, half_made("main", "other", "id-db"), false),
        (&container, half_made("main", "vm", "id-db"), false),
        (&container, absent("lab-db"), true),
        (&container, absent("db"), false),
        (&tainted, absent("db"), false),
    ];
    for (resource, proofs, is_waived) in table {
        let case = format!("{proofs:?}");
        let lost = names(vec![apply("main", vec![resource.clone()])], |evidence| evidence.proofs = proofs);
        assert_eq!(lost.is_empty(), is_waived, "{case}");
    }
}

#[test]
fn a_rollback_of_a_guest_that_may_be_a_stranger_is_not_named_by_the_host() {
    let guest = Guest { id: "2021".into(), name: "pihole".into(), ..Guest::default() };
    let steps = vec![Step::Rollback(Rollback {
        name: "old".into(),
        guests: [("app1".into(), guest)].into(),
        stay_off: [].into(),
    })];
    assert_eq!(names(steps.clone(), |_| ()), ["app1"]);
    assert_eq!(names(steps, |evidence| evidence.strangers = ["app1".into()].into()), ["guest:2021"]);
}

#[test]
fn an_import_with_an_update_is_shown_as_an_import_with_what_changes() {
    let both = Resource { imports: true, details: vec!["memory 1 → 2".into()], ..change(Action::Update, "db", "db") };
    let line = plan_of(Purpose::Up, vec![apply("main", vec![both])]).shown.unwrap().vms.remove(0);
    assert_eq!((line.action, line.detail.as_str()), (Action::Import, "memory 1 → 2"));
}
