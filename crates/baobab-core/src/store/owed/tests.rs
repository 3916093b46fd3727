use super::*;

fn sighting(address: &str, identity: &str, host: &str) -> Sighting {
    let tainted = identity.ends_with('!');
    Sighting {
        address: address.into(),
        identity: identity.trim_end_matches('!').into(),
        host: Some(host.into()),
        tainted,
    }
}

/// `identity` is empty for no machine, and ends in `!` for a tainted one.
fn standing(identity: &str, serial: u64) -> Standing {
    let machines = [sighting("vm.db", identity, "db")].into_iter().filter(|_| !identity.is_empty()).collect();
    Standing::new(StateId { lineage: "l".into(), serial }, machines)
}

fn lines(said: &str) -> Reached {
    let set = |word: &str| ["vm.db".to_string()].into_iter().filter(|_| said.contains(word)).collect();
    let whole = !said.contains("lost");
    Reached { began: set("began"), ended: set("ended"), deleted: set("deleted"), failed: set("failed"), whole }
}

fn intending(kind: IntentKind, renews_identity: bool) -> Journal {
    let old = if kind == IntentKind::Create { Vec::new() } else { vec!["old".into()] };
    let intent = Intent { host: "db".into(), address: Some("vm.db".into()), kind, old, renews_identity };
    let mut journal = Journal { intents: [("main".into(), vec![intent])].into(), ..Journal::default() };
    journal.host("db");
    journal
}

fn verdict(journal: &Journal) -> &'static str {
    match journal.hosts.get("db") {
        None => "gone",
        Some(record) if record.half_made.is_some() => "half made",
        Some(record) if record.needs_bootstrap => "bootstrap",
        Some(record) if record.key == KeyTrust::WillChange => "new key",
        Some(_) => "as it was",
    }
}

#[test]
fn what_a_failed_apply_owes_follows_from_the_state_first_and_the_output_second() {
    use IntentKind::*;
    let table = [
        (Create, true, "lost", Some("new"), "bootstrap"),
        (Create, true, "", Some("new"), "bootstrap"),
        (Create, true, "lost", None, "bootstrap"),
        (Create, true, "", Some(""), "as it was"),
        (Create, true, "lost", Some("new!"), "half made"),
        // As when its id is taken by a guest that the user then imports.
        (Create, true, "began failed", Some(""), "as it was"),
        (Create, true, "began lost", Some(""), "bootstrap"),
        (Create, true, "began", None, "bootstrap"),
        (Replace, true, "lost", Some("old"), "as it was"),
        (Replace, true, "began failed", Some("old!"), "as it was"),
        (Replace, true, "", Some("new"), "bootstrap"),
        (Replace, true, "deleted", Some(""), "gone"),
        (Replace, true, "lost", None, "bootstrap"),
        // A VM with a fixed id and MAC address looks like the one before it.
        (Replace, false, "", Some("old"), "as it was"),
        (Replace, false, "lost", Some("old!"), "bootstrap"),
        (Replace, false, "deleted began", Some("old!"), "half made"),
        (Delete, true, "lost", Some(""), "gone"),
        (Delete, true, "lost", Some("old"), "as it was"),
        (RenewKeys, true, "lost", Some("old"), "new key"),
        (RenewKeys, true, "", Some("old"), "as it was"),
    ];
    for (kind, renews_identity, said, state, expected) in table {
        let (mut journal, after) = (intending(kind.clone(), renews_identity), state.map(|now| standing(now, 1)));
        let witnesses = Witnesses { succeeded: false, lines: &lines(said), state: after.as_ref(), at_once: true };
        let void = settle(&mut journal, "main", &witnesses);
        assert_eq!(verdict(&journal), expected, "{kind:?}, output {said:?}, state {state:?}");
        assert_eq!(void.is_empty(), ["as it was", "new key"].contains(&expected));
        assert!(journal.intents.is_empty());
    }
}

#[test]
fn a_later_run_takes_a_taint_for_its_own_only_if_it_saw_the_create_fail() {
    for (said, expected) in [("began lost", "bootstrap"), ("began failed", "half made")] {
        let (mut journal, state) = (intending(IntentKind::Create, true), standing("new!", 1));
        settle(
            &mut journal,
            "main",
            &Witnesses { succeeded: false, lines: &lines(said), state: Some(&state), at_once: false },
        );
        assert_eq!(verdict(&journal), expected);
    }
}

#[test]
fn the_proof_that_a_machine_is_empty_ends_with_its_taint_its_identity_or_a_strangers_write() {
    for (before, after, holds) in [(1, "new!", true), (1, "new", false), (1, "other!", false), (2, "new!", false)] {
        let (mut journal, state) = (intending(IntentKind::Create, true), standing("new!", 1));
        settle(
            &mut journal,
            "main",
            &Witnesses { succeeded: false, lines: &lines(""), state: Some(&state), at_once: true },
        );
        carry_proofs(&mut journal, "main", &standing("", before).id, &standing(after, 3));
        assert_eq!(journal.hosts["db"].half_made.as_ref().map(|proof| proof.state.serial), holds.then_some(3));
    }
}

#[test]
fn a_renamed_machine_takes_its_bootstrap_along() {
    let mut journal = intending(IntentKind::RenameFrom("data".into()), false);
    journal.machine_made("data");
    settle(&mut journal, "main", &Witnesses { succeeded: true, lines: &lines(""), state: None, at_once: true });
    assert!(journal.needs_bootstrap("db") && !journal.hosts.contains_key("data"));
}

#[test]
fn by_hand_only_a_machine_that_was_made_is_owed_a_bootstrap() {
    let before = vec![sighting("vm.a", "1", "a"), sighting("vm.b", "2", "b")];
    let after = [sighting("vm.a", "3", "a"), sighting("vm.c", "4", "c"), sighting("vm.d", "5", "d")];
    let table = [
        (true, Some(["vm.d".to_string()].into()), "a c", "d"),
        (true, None, "a", "c d"),
        (false, Some([].into()), "", ""),
    ];
    for (applies, imports, made, imported) in table {
        let mut journal = Journal::default();
        let outcome = settle_by_hand(
            &mut journal,
            &ByHand { before: before.clone(), applies, only_imports: false, imports },
            &after,
        );
        assert_eq!([outcome.made.join(" "), outcome.imported.join(" ")], [made, imported]);
        assert_eq!(journal.hosts.keys().cloned().collect::<Vec<_>>(), outcome.made);
    }
}

#[test]
fn an_imported_machine_is_owed_nothing_that_an_earlier_one_of_its_name_was() {
    let is_clear = |journal: &Journal| {
        let record = &journal.hosts["db"];
        !record.needs_bootstrap && !record.booting && record.key == KeyTrust::Pinned
    };
    for succeeded in [true, false] {
        let mut journal = intending(IntentKind::Import, false);
        journal.machine_made("db");
        let void =
            settle(&mut journal, "main", &Witnesses { succeeded, lines: &lines("lost"), state: None, at_once: true });
        assert!(is_clear(&journal) && void == ["db"]);
    }
    for (applies, only_imports, expected) in [(true, false, true), (false, true, true), (false, false, false)] {
        let mut journal = Journal::default();
        journal.machine_made("db");
        let step = ByHand { applies, only_imports, ..ByHand::default() };
        settle_by_hand(&mut journal, &step, &[sighting("vm.db", "1", "db")]);
        assert_eq!(is_clear(&journal), expected, "{step:?}");
    }
}

#[test]
fn a_key_that_was_pinned_outlasts_an_import() {
    let mut journal = intending(IntentKind::Import, false);
    let witnesses = Witnesses { succeeded: true, lines: &lines(""), state: None, at_once: true };
    assert!(settle(&mut journal, "main", &witnesses).is_empty());
}
