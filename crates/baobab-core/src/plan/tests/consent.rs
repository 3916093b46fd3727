use super::*;
use crate::event::Summary;
use crate::plan::consent::{self, Given};
use crate::request::Options;
use crate::store::owners::Claim;
use crate::{Interrupt, Operator, Question};

/// Nobody is at the terminal.
struct Nobody;

#[async_trait::async_trait(?Send)]
impl Operator for Nobody {
    fn event(&self, _: &Event) {}

    async fn ask(&self, _: &Question) -> Option<String> {
        None
    }
}

/// From words such as `yes confirm=dev db`, where any other word is a name.
fn given(flags: &str) -> Given {
    let mut options = Options::default();
    for word in flags.split_whitespace() {
        match word.split_once('=') {
            Some((_, name)) => options.confirm = Some(name.into()),
            None if word == "yes" => options.yes = true,
            None => options.allow_destroy.push(word.into()),
        }
    }
    Given::of(&options)
}

async fn ask(plan: Plan, given: &mut Given) -> Result<Approved> {
    consent::ask(plan, given, &Reporter::new(&Nobody, Interrupt::default(), Summary::default())).await
}

#[tokio::test]
async fn each_purpose_needs_its_own_consent_and_no_other_will_do() {
    use Purpose::{ByHand, Deploy, Destroy, Snapshots, Up};
    let create = || vec![apply("main", vec![change(Action::Create, "", "db")])];
    let delete = || vec![apply("main", vec![change(Action::Delete, "db", "")])];
    let guests = || [("db".to_string(), Guest::default())].into();
    let rollback = || vec![Step::Rollback(Rollback { name: "old".into(), guests: guests(), stay_off: [].into() })];
    let unsnap = || vec![Step::DeleteSnapshot(DeleteSnapshot { name: "old".into(), guests: guests() })];
    let take_from_prod = || {
        let claim = Claim { owner: owner("prod"), in_use: true, protected: true, ..Claim::default() };
        vec![Step::Reassign(Reassign { remove: vec![claim], ..Reassign::default() })]
    };
    // The purpose, its steps, whether dev is protected, the least that will do, and what won't.
    let table: [(_, Vec<Step>, _, _, &[&str]); 12] = [
        (Up, vec![], false, "", &[]),
        (Up, vec![], true, "yes", &["", "confirm=dev"]),
        (Deploy, vec![], true, "yes", &[""]),
        (Up, create(), false, "yes", &["", "db"]),
        (Up, delete(), false, "yes db", &["yes", "db", "yes web", "yes confirm=dev"]),
        (Destroy, delete(), false, "confirm=", &["yes db", "confirm=prod"]),
        (Destroy, delete(), true, "confirm=dev", &["confirm=", "yes db"]),
        (ByHand { changes_state: true }, vec![], true, "confirm=dev", &["confirm=", "yes"]),
        (ByHand { changes_state: false }, vec![], true, "", &[]),
        (Snapshots, rollback(), false, "yes db", &["yes", "db"]),
        (Snapshots, unsnap(), false, "yes", &[""]),
        (Purpose::Reassign, take_from_prod(), false, "confirm=prod", &["confirm=", "confirm=dev", "yes"]),
    ];
    for (purpose, steps, protected, enough, too_little) in table {
        for flags in too_little.iter().chain([&enough]) {
            let mut plan = plan_of(purpose.clone(), steps.clone());
            plan.evidence.protected = protected;
            let is_approved = ask(plan, &mut given(flags)).await.is_ok();
            assert_eq!(is_approved, *flags == enough, "{purpose:?} with {flags:?}, protected: {protected}");
        }
    }
}

#[tokio::test]
async fn confirming_a_destroy_does_not_cover_a_kept_stack() {
    for (flags, expected) in [("confirm=", false), ("confirm= stack:data", true)] {
        let steps = vec![Step::Apply(Apply { stack: "data".into(), destroys: true, ..Apply::default() })];
        let mut evidence = evidence_for(&steps);
        evidence.stacks[0].keep = true;
        assert_eq!(ask(Plan::new(Purpose::Destroy, evidence, steps), &mut given(flags)).await.is_ok(), expected);
    }
}

#[tokio::test]
async fn a_name_is_spent_on_one_machine_across_rounds() {
    let round = |stack| plan_of(Purpose::Up, vec![apply(stack, vec![change(Action::Delete, "db", "")])]);
    let mut given = given("yes db");
    assert!(ask(round("data"), &mut given).await.is_ok());
    assert!(ask(round("apps"), &mut given).await.is_err());
}

#[tokio::test]
async fn a_fresh_plan_lies_within_consent_only_if_it_takes_the_same_machines() {
    let replace = || change(Action::Replace, "db", "db");
    let plan = |resource| plan_of(Purpose::Up, vec![apply("main", vec![resource])]);
    let approved = ask(plan(replace()), &mut given("yes db")).await.unwrap();
    let successor = Resource { identity: Some("id-successor".into()), ..replace() };
    let table = [
        (replace(), true),
        (change(Action::Create, "", "db"), true),
        (successor.clone(), false),
        (Resource { tainted: true, ..successor }, false),
        (at("other", replace()), false),
    ];
    for (resource, expected) in table {
        let case = format!("{resource:?}");
        assert_eq!(consent::within(plan(resource), &approved).is_ok(), expected, "{case}");
    }
}

#[tokio::test]
async fn consent_that_rested_on_a_waiver_ends_with_its_proof() {
    let plan = |is_proven: bool| {
        let steps = vec![apply("main", vec![Resource { tainted: true, ..change(Action::Replace, "db", "db") }])];
        let mut evidence = evidence_for(&steps);
        evidence.proofs.half_made.extend(is_proven.then(|| ("main".into(), "vm".into(), "id-db".into())));
        Plan::new(Purpose::Up, evidence, steps)
    };
    let approved = ask(plan(true), &mut given("yes")).await.unwrap();
    assert_eq!([true, false].map(|is_proven| consent::within(plan(is_proven), &approved).is_ok()), [true, false]);
}

#[tokio::test]
async fn no_consent_gets_a_plan_past_a_guard() {
    let two = vec![apply("main", vec![change(Action::Replace, "a", "a"), at("b", change(Action::Replace, "b", "b"))])];
    let only_first = Purpose::Rebuild([("main".into(), "vm".into())].into());
    let refusal = ask(plan_of(only_first, two.clone()), &mut given("yes a b")).await.err().unwrap();
    assert_eq!(refusal.to_string(), "other hosts have changes pending: b");

    let mut unread = plan_of(Purpose::Up, two);
    unread.evidence.stacks[0].seen = None;
    assert!(ask(unread, &mut given("yes a b")).await.err().unwrap().mentions("was not read"));
}
