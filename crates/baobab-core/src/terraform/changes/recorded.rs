//! Real plans of the shipped module, with what the provider sent for each. `tests/terraform/test_changes.py`
//! records them.

use serde_json::{Value, json};

use super::*;

struct Row {
    name: String,
    changes: Changes,
    sent: Vec<String>,
    /// Of a VM that stayed.
    outcome: Value,
}

fn rows() -> Vec<Row> {
    let files = fs_err::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/plans")).unwrap();
    let row = |path: std::path::PathBuf| {
        let mut record: Value = serde_json::from_str(&fs_err::read_to_string(&path).unwrap()).unwrap();
        record["terraform_version"] = json!("1");
        Row {
            name: path.file_stem().unwrap().to_string_lossy().into(),
            changes: Changes::parse(&record.to_string(), HiddenProvisioners::Nowhere).unwrap(),
            sent: serde_json::from_value(record["sent"].take()).unwrap(),
            outcome: record["outcome"].take(),
        }
    };
    let mut rows: Vec<Row> = files.map(|file| row(file.unwrap().path())).collect();
    rows.sort_by(|one, other| one.name.cmp(&other.name));
    rows
}

#[test]
fn each_change_is_put_in_words() {
    let line = |resource: &Resource| {
        let blockers = resource.effects.blockers.iter().map(|(why, _)| format!("REFUSED: {why}"));
        let advice = resource.effects.advice.iter().map(|(what, _)| format!("NOTE: {what}"));
        let words = resource.details.iter().chain(&resource.effects.words).cloned().chain(advice).chain(blockers);
        [format!("{:?}", resource.action)].into_iter().chain(words).collect::<Vec<_>>().join(" | ")
    };
    let rows = rows();
    let lines =
        rows.iter().flat_map(|row| row.changes.resources.iter().map(|each| format!("{}: {}\n", row.name, line(each))));
    assert_eq!(lines.collect::<String>(), include_str!("recorded.txt"));
}

#[test]
fn the_words_agree_with_the_requests_that_were_sent() {
    for Row { name, changes, sent, outcome } in rows() {
        let was_sent = |word: &str| sent.iter().any(|request| request.starts_with(word));
        let effects = &changes.resources[0].effects;
        let says = |word: &str| effects.words.iter().any(|said| said.starts_with(word));
        // The record names each volume by the slot that it was made for.
        let is_misplaced = outcome["disks"].as_object().into_iter().flatten().any(|(slot, volume)| {
            let name = volume.as_str().unwrap().split('.').next().unwrap();
            slot.strip_prefix("scsi").is_some_and(|number| !name.ends_with(number))
        });
        let went_wrong = is_misplaced || outcome["settled"] == false || sent.iter().any(|one| one.ends_with("FAILED"));
        let is_roots = changes.needs.machines.iter().any(|need| !need.reserved.is_empty());
        let is_foreseen = is_roots || !effects.blockers.is_empty() || !effects.stumbles.is_empty();
        assert_eq!(went_wrong, is_foreseen, "{name}: going wrong, with {sent:?}");
        if went_wrong {
            continue;
        }
        let (is_off, stays) = (outcome["power"] == "stopped", !outcome.is_null());
        let went_down = stays && ["shutdown", "stop", "reboot"].into_iter().any(was_sent);
        let claims = [
            ("anything", changes.changed().next().is_some(), !sent.is_empty()),
            ("a loss", changes.resources.iter().any(Resource::goes), was_sent("destroy")),
            ("an outage", effects.goes_down, went_down),
            ("a restart", says("reboots"), went_down && !is_off && !was_sent("move_disk")),
            ("a stop", says("stops"), went_down && is_off),
            ("a move", says("powers off to move"), was_sent("move_disk")),
            ("a migration", says("migrates"), was_sent("migrate")),
            ("a volume given up", !effects.losses.is_empty(), !outcome["given_up"][0].is_null()),
            ("new host keys", effects.renews_keys, outcome["new_seed"] == true),
        ];
        for (what, said, happened) in claims {
            assert_eq!(said, happened, "{name}: {what}, with {sent:?}");
        }
        let is_to_run = changes.needs.machines[0].after.as_ref().is_some_and(|after| after.runs);
        assert!(!stays || is_off != is_to_run, "{name}");
    }
}

#[test]
fn a_replacement_gets_another_identity_unless_its_mac_is_fixed() {
    for row in rows() {
        let resource = &row.changes.resources[0];
        if resource.action == Action::Replace {
            let is_fixed = row.name == "blank-host";
            assert_eq!((resource.renews_identity, resource.has_fixed_mac), (!is_fixed, is_fixed), "{}", row.name);
        }
    }
}

#[test]
fn the_cluster_is_asked_only_about_changes_that_it_has_a_say_in() {
    let rows = rows();
    let unasked = rows.iter().filter(|row| row.changes.needs.of_changes().machines.is_empty());
    assert_eq!(
        unasked.map(|row| row.name.as_str()).collect::<Vec<_>>().join(" "),
        "account address blank-iso card-removed-addressed card-removed-middle cores cpu-type dhcp domain efi-keys \
         gateway inventory lxc-account lxc-address lxc-card-removed lxc-disk-smaller lxc-memory lxc-mount-path \
         lxc-stopped machine memory network off protection resolvers stopped tags template"
    );
}
