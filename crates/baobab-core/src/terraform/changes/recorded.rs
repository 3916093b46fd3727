//! Real plans of the shipped module, with what the provider sent for each. `tests/terraform/test_changes.py`
//! records them.

use serde_json::json;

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
        let words = resource.details.iter().chain(&resource.effects.words).cloned().chain(blockers);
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
        let volumes: Vec<&Value> =
            outcome["disks"].as_object().into_iter().flatten().map(|(_, volume)| volume).collect();
        let is_doubled = volumes.iter().any(|one| volumes.iter().filter(|other| *other == one).count() > 1);
        if is_doubled || sent.iter().any(|request| request.ends_with("FAILED")) {
            assert!(!effects.blockers.is_empty() || !effects.stumbles.is_empty(), "{name} went wrong unforeseen");
            continue;
        }
        let claims = [
            ("anything", changes.changed().next().is_some(), !sent.is_empty()),
            ("a loss", changes.resources.iter().any(Resource::goes), was_sent("destroy")),
            ("an outage", effects.goes_down, was_sent("shutdown")),
            ("a restart", says("reboots"), was_sent("shutdown") && !was_sent("move_disk")),
            ("a move", says("powers off to move"), was_sent("move_disk")),
            ("a migration", says("migrates"), was_sent("migrate")),
            ("a detached disk", !effects.losses.is_empty(), was_sent("config -scsi")),
            ("new host keys", effects.renews_keys, outcome["new_seed"] == true),
        ];
        for (what, said, happened) in claims {
            assert_eq!(said, happened, "{name}: {what}, with {sent:?}");
        }
        assert!(outcome.is_null() || outcome["power"] == "running", "{name}");
    }
}

#[test]
fn the_cluster_is_asked_only_about_changes_that_it_has_a_say_in() {
    let rows = rows();
    let unasked = rows.iter().filter(|row| row.changes.needs.of_changes().machines.is_empty());
    assert_eq!(
        unasked.map(|row| row.name.as_str()).collect::<Vec<_>>().join(" "),
        "account address cores cpu-type domain gateway inventory memory network protection resolvers tags template"
    );
}
