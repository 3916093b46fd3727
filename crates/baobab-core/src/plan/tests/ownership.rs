use super::*;
use crate::error::problem;
use crate::plan::ownership::{lawful_twins, needs_own_lineage};
use crate::store::owners::Claim;

/// A stack whose state has this lineage and these machines, each of which is a host too.
fn stack(name: &str, lineage: &str, machines: &[&str]) -> StackFacts {
    let seen = Seen {
        lineage: lineage.into(),
        empty: machines.is_empty(),
        identities: machines.iter().map(ToString::to_string).collect(),
        hosts: machines.iter().map(|host| (host.to_string(), [10, 0, 0, 1].into())).collect(),
    };
    let (owner, place) = (owner(name), format!("local {name}"));
    StackFacts {
        owner,
        root: name.into(),
        place,
        chosen: true,
        has_hosts: true,
        seen: Some(seen),
        ..StackFacts::default()
    }
}

/// Its own generated inventory lists its hosts.
fn at_home(stack: StackFacts) -> StackFacts {
    StackFacts { listed: stack.seen.as_ref().unwrap().hosts.clone(), ..stack }
}

fn remote(name: &str) -> StackFacts {
    StackFacts { seen: None, ..stack(name, "", &[]) }
}

fn claim(name: &str, lineage: &str) -> Claim {
    Claim {
        owner: owner(name),
        lineage: lineage.into(),
        state: format!("local {name}"),
        in_use: true,
        protected: false,
        ..Claim::default()
    }
}

fn lab(stacks: Vec<StackFacts>, claims: Vec<Claim>) -> Evidence {
    let (stacks, neighbours) = stacks.into_iter().partition(|stack| stack.owner.env == "dev");
    Evidence { env: "dev".into(), stacks, neighbours, claims, ..Evidence::default() }
}

fn verdict(purpose: Purpose, evidence: &Evidence, steps: &[Step]) -> String {
    guards::check(&purpose, evidence, steps).map_or_else(|refusal| refusal.to_string(), |()| String::new())
}

#[test]
fn a_state_is_only_its_owners() {
    let (dev, prod) = (|| stack("dev", "L", &["db"]), || stack("prod", "L", &["db"]));
    let (belongs, seems) =
        ("the state of dev (main) belongs to prod (main)", "the state of dev (main) seems to belong to prod (main)");
    let moved_away = || StackFacts { listed: at_home(prod()).listed, ..stack("prod", "", &[]) };
    let table = [
        ("new to the record", vec![dev()], vec![], ""),
        ("a fresh clone", vec![dev(), remote("prod")], vec![claim("dev", "L"), claim("prod", "P")], ""),
        ("the original of a copy", vec![dev(), prod()], vec![claim("dev", "L")], ""),
        ("a copy", vec![dev(), prod()], vec![claim("prod", "L")], belongs),
        ("a remote state under two names", vec![dev(), remote("prod")], vec![claim("prod", "L")], belongs),
        ("a renamed environment", vec![at_home(dev())], vec![claim("prod", "L")], belongs),
        ("a record that names both", vec![dev(), prod()], vec![claim("dev", "L"), claim("prod", "L")], belongs),
        ("a renamed stack", vec![dev()], vec![claim("dev/old", "L")], ""),
        ("a copy from before the record", vec![dev(), at_home(prod())], vec![], seems),
        ("its original", vec![at_home(dev()), prod()], vec![], ""),
        ("twins that nothing tells apart", vec![at_home(dev()), at_home(prod())], vec![], seems),
        ("a root moved before the record", vec![dev(), moved_away()], vec![], seems),
        ("a root moved after a cut first apply", vec![dev()], vec![claim("prod", "")], seems),
        ("copied while empty", vec![at_home(dev()), at_home(stack("prod", "L", &["web"]))], vec![], ""),
        (
            "and on record as both's",
            vec![dev(), stack("prod", "L", &[])],
            vec![claim("dev", "L"), claim("prod", "L")],
            "",
        ),
        (
            "a copy that has been outlived",
            vec![at_home(dev()), stack("prod", "L", &["db2"])],
            vec![claim("prod", "L")],
            belongs,
        ),
        (
            "a copy from before a migration",
            vec![dev(), remote("prod")],
            vec![Claim { former: ["L".into()].into(), ..claim("prod", "M") }],
            belongs,
        ),
    ];
    for (case, stacks, claims, expected) in table {
        let evidence = lab(stacks, claims);
        for purpose in [Purpose::Up, Purpose::Destroy, Purpose::Generate, Purpose::ByHand { changes_state: true }] {
            assert_eq!(verdict(purpose, &evidence, &[]), expected, "{case}");
        }
        assert_eq!(verdict(Purpose::ByHand { changes_state: false }, &evidence, &[]), "", "{case}");
    }
}

#[test]
fn a_twin_with_machines_of_its_own_goes_on_record_with_the_first_claim_and_never_later() {
    let stacks = || vec![at_home(stack("dev", "L", &["db"])), at_home(stack("prod", "L", &["web"]))];
    for (claims, expected) in [(vec![], vec![claim("prod", "L")]), (vec![claim("dev", "L")], vec![])] {
        let evidence = lab(stacks(), claims);
        assert_eq!(lawful_twins(&evidence, &evidence.stacks[0]), expected);
    }
}

#[test]
fn a_rename_from_before_the_record_is_told_by_the_inventory_that_came_along() {
    let mut evidence = lab(vec![stack("dev", "L", &["db"])], vec![]);
    evidence.inventory.hosts = [("db".into(), "main".into())].into();
    evidence.inventory.written_for = Some(owner("old"));
    assert_eq!(verdict(Purpose::Up, &evidence, &[]), "the state of dev (main) seems to belong to old (main)");
}

#[test]
fn a_copied_stack_within_one_environment_is_a_copy_too() {
    let evidence = lab(vec![stack("dev/a", "L", &["db"]), stack("dev/b", "L", &["db"])], vec![claim("dev/a", "L")]);
    assert_eq!(verdict(Purpose::Up, &evidence, &[]), "the state of dev (b) belongs to dev (a)");
}

#[test]
fn an_empty_state_with_anothers_lineage_is_not_refused_but_gets_its_own() {
    for (owner, expected) in [("prod", true), ("dev", false)] {
        let evidence = lab(vec![stack("dev", "L", &[])], vec![Claim { in_use: false, ..claim(owner, "L") }]);
        assert_eq!(verdict(Purpose::Up, &evidence, &[]), "");
        assert_eq!(needs_own_lineage(&evidence, &evidence.stacks[0]), expected);
    }
}

#[test]
fn no_state_that_held_something_is_forgotten_in_silence() {
    let (none, dropped) =
        (|| stack("dev", "", &[]), "the stack data has left the settings of dev, but what it made may still run");
    let gone = "the state of dev is gone, but the stack main had one";
    let kept_before_the_record = StackFacts { keep: true, has_copies: true, ..none() };
    let table = [
        (none(), vec![claim("dev", "L")], "", gone),
        (kept_before_the_record, vec![], "", gone),
        (none(), vec![], "main", "the state of dev is empty, but the inventory has hosts"),
        (stack("dev", "M", &["db"]), vec![claim("dev", "L")], "", "the state of dev is not the one that it had"),
        (stack("dev", "L", &[]), vec![claim("dev", "L")], "", ""),
        (none(), vec![Claim { in_use: false, ..claim("dev", "L") }], "", ""),
        (none(), vec![claim("dev", "")], "", ""),
        (none(), vec![claim("old", "L")], "", "dev (main) has no state, while old has gone and left one"),
        (stack("dev", "L", &["web"]), vec![claim("dev/data", "D")], "", dropped),
        (stack("dev", "L", &["web"]), vec![], "data", dropped),
        (stack("dev", "L", &["db"]), vec![], "data", ""),
        (stack("dev", "L", &["web"]), vec![Claim { in_use: false, ..claim("dev/data", "") }], "data", ""),
    ];
    for (index, (stack, claims, stack_of_db, expected)) in table.into_iter().enumerate() {
        let mut evidence = lab(vec![stack], claims);
        evidence.inventory.hosts.extend((!stack_of_db.is_empty()).then(|| ("db".into(), stack_of_db.into())));
        assert_eq!(verdict(Purpose::Up, &evidence, &[]), expected, "row {index}");
        assert_eq!(verdict(Purpose::ByHand { changes_state: true }, &evidence, &[]), "", "row {index}");
        evidence.start_afresh = true;
        let is_on_record = expected == dropped && stack_of_db.is_empty();
        assert_eq!(verdict(Purpose::Up, &evidence, &[]), if is_on_record { dropped } else { "" }, "row {index}");
    }
}

#[test]
fn a_guard_that_cannot_read_another_environment_refuses_whatever_could_lose_something() {
    let evidence = Evidence { broken: vec![("prod".into(), problem("unknown key"))], ..lab(vec![], vec![]) };
    let rollback = Step::Rollback(Rollback { name: "old".into(), guests: [].into(), stay_off: [].into() });
    assert!(verdict(Purpose::Destroy, &evidence, &[]).contains("the settings of prod can't be read"));
    assert!(verdict(Purpose::Snapshots, &evidence, &[rollback]).contains("the settings of prod can't be read"));
    assert_eq!(verdict(Purpose::Deploy, &evidence, &[]), "");
}

#[test]
fn a_claim_takes_a_state_only_once_its_owner_has_lost_it() {
    let change = Reassign {
        is_claim: true,
        remove: vec![claim("prod", "L")],
        add: vec![claim("dev", "L")],
        ..Reassign::default()
    };
    let elsewhere = StackFacts { place: "http other".into(), ..remote("prod") };
    let table = [
        (stack("prod", "L", &["db"]), false),
        (remote("prod"), false),
        (stack("prod", "", &[]), true),
        (elsewhere, true),
    ];
    for (prod, expected) in table {
        let evidence = lab(vec![stack("dev", "L", &["db"]), prod], vec![claim("prod", "L")]);
        assert_eq!(verdict(Purpose::Reassign, &evidence, &[Step::Reassign(change.clone())]).is_empty(), expected);
    }
}
