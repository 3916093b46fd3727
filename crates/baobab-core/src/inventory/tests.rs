//! Any accepted fleet comes back with the same text and type: through baobab's own reader, the real
//! `ansible-inventory`, and a real play.

use std::path::Path;
use std::process::{Command, Stdio};

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;
use crate::config::{HostsShape, Lab};
use crate::fleet::Output;

/// What YAML 1.1 would retype or Jinja would expand.
#[rustfmt::skip]
const TRAPS: [&str; 50] = [
    "no", "On", "y", "NULL", "~", "", " ", "true", "0123", "0o17", "0x1F", "1_000", "1e3", "1.10", ".inf", ".nan", "12:30",
    "52:54:00:12:34:56", "2001:0:1:2:3:4:5:6", "2026-01-02", "2026-01-02 03:04:05", "=", "<<", "*a", "&a", "!vault x", "- a",
    "? a", "a: b", "a #b", "[1, 2]", "{'a': 1}", "|", "%", "---", "a\n---\nb\n", "a\r\nb", "\t", "'\"\\", "\u{85}", "\u{2028}",
    "\u{feff}", "\0", "\u{1f333}", "{{ 1 + 1 }}", "{{ missing }}", "{% raw", "a {# b #}", "#jinja2:variable_start_string:'<'\n< 1 }}",
    "$ANSIBLE_VAULT;1.1;AES256",
];

fn text() -> impl Strategy<Value = String> {
    let trap = || prop::sample::select(&TRAPS[..]).prop_map(String::from);
    prop_oneof![
        8 => trap(),
        2 => (trap(), trap()).prop_map(|(a, b)| a + &b),
        4 => "[ -~]{0,12}",
        4 => vec(any::<char>(), 0..6).prop_map(String::from_iter),
        1 => trap().prop_map(|trap| format!("{trap}{}", "long ".repeat(220))),
    ]
}

fn value() -> impl Strategy<Value = Value> {
    let floats = prop_oneof![prop::num::f64::NORMAL, prop::sample::select(&[0.5, 1.0, 1e21, 1e-7, -0.0][..])];
    let leaf = prop_oneof![
        8 => text().prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<u64>().prop_map(Value::from),
        2 => floats.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(text(), inner, 0..4).prop_map(Value::from_iter)
        ]
    })
}

fn variables() -> impl Strategy<Value = Value> {
    btree_map("v_[a-z]{1,3}|no|on|y|_1", value(), 0..4).prop_map(Value::from_iter)
}

fn output() -> impl Strategy<Value = Value> {
    let name = prop_oneof![3 => "[a-zA-Z0-9][a-z0-9_.-]{0,6}", 1 => "no|On|null|1e3|0x1F|1_000|1\\.10|2026-01-02|010"];
    let groups = vec("[a-c][-._][a-c]|yes|Off|3d|12", 0..3);
    let ipv6 = prop::option::of(prop_oneof!["fd00::[1-9]{1,4}", "2001(:[1-5][0-9]){7}"]);
    let entry = ("10(\\.[1-9][0-9]){3}(/24)?", ipv6, groups, vec("[a-z]{1,4}|no|12", 0..2), any::<bool>());
    let entry = (entry, variables(), value()).prop_map(|((ip, ipv6, groups, aliases, managed), vars, other)| {
        json!({ "ip": ip, "ipv6": ipv6, "groups": groups, "aliases": aliases, "managed": managed, "vars": vars, "other": other })
    });
    btree_map(name, entry, 0..7).prop_map(Value::from_iter)
}

/// The hosts that baobab accepts of each output, with shared variables.
fn cases(count: usize) -> Vec<(Fleet, Shared)> {
    let (mut runner, strategy) = (TestRunner::deterministic(), (output(), variables()));
    let case = |_| {
        let (value, all) = strategy.new_tree(&mut runner).unwrap().current();
        let reading = fleet::read_output(&Output::new(&value, false), &HostsShape::default(), "main", "here");
        let shared = Shared { all: serde_json::from_value(all).unwrap(), ..Shared::default() };
        (fleet::join(reading.hosts, &|_| String::new()).0, shared)
    };
    (0..count).map(case).collect()
}

fn lab() -> (tempfile::TempDir, Environment) {
    let folder = tempfile::tempdir().unwrap();
    fs_err::create_dir_all(folder.path().join("terraform/environments/test")).unwrap();
    let env = Lab::find(folder.path()).unwrap().environment("test").unwrap();
    fs_err::create_dir_all(&env.inventory).unwrap();
    (folder, env)
}

fn file(fleet: &Fleet, shared: &Shared) -> String {
    generated::with_header('#', &render(fleet, shared))
}

fn ansible(tool: &str, env: &Environment, args: &[&str]) -> Vec<u8> {
    let repository = Lab { root: Path::new(env!("CARGO_MANIFEST_DIR")).join("../..") };
    let mut command = Command::new(repository.tool(tool).expect("scripts/setup installs Ansible"));
    command.current_dir(&env.lab.root).arg("-i").arg(&env.inventory).args(args).stdin(Stdio::null());
    command.env("HOME", &env.lab.root).env("LC_ALL", "C.UTF-8").env("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "1");
    let ran = command.output().unwrap();
    assert!(ran.status.success(), "{}{}", String::from_utf8_lossy(&ran.stderr), String::from_utf8_lossy(&ran.stdout));
    ran.stdout
}

/// `ansible-inventory` wraps text that is not a template.
fn unwrapped(value: Value) -> Value {
    match value {
        Value::Object(mut map) => match map.remove("__ansible_unsafe") {
            Some(text) => text,
            None => map.into_iter().map(|(key, item)| (key, unwrapped(item))).collect(),
        },
        Value::Array(items) => items.into_iter().map(unwrapped).collect(),
        other => other,
    }
}

#[test]
fn any_accepted_fleet_is_read_back_unchanged() {
    let (_folder, env) = lab();
    for (fleet, shared) in cases(100) {
        let text = file(&fleet, &shared);
        // The second is how git may check it out on Windows.
        for text in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            fs_err::write(env.hosts_file(), &text).unwrap();
            let written = Written::read(&env).unwrap_or_else(|error| panic!("{error}\n{text}"));
            assert_eq!((&written.fleet, &written.vars), (&fleet, &shared.all), "{text}");
            assert!(!written.file.needs_backup());
            assert!(changes(&written.fleet, &fleet, &BTreeSet::new()).is_empty());
        }
    }
}

#[test]
fn the_dns_records_are_passed_over_and_what_stands_around_them_is_read() {
    let (_folder, env) = lab();
    let all = Map::from_iter([("ahead".into(), json!([1, 2])), ("behind".into(), json!([3, 4]))]);
    let (fleet, shared) =
        (cases(9).into_iter().flat_map(|(fleet, _)| fleet).collect(), Shared { all, ..Shared::default() });
    let records = Node::List(Box::new(["a", "b"].into_iter().map(|name| json!({ "name": name }))));
    let body = render_with_records(&fleet, &shared, Some(records));
    assert!(
        body.contains("    baobab_dns_records:\n      - {name: \"a\"}\n      - {name: \"b\"}\n    behind:"),
        "{body}"
    );
    fs_err::write(env.hosts_file(), generated::with_header('#', &body)).unwrap();
    let written = Written::read(&env).unwrap();
    assert_eq!((&written.fleet, &written.vars), (&fleet, &shared.all));
}

#[test]
fn any_accepted_fleet_reaches_ansible_and_its_plays_with_the_same_text_and_type() {
    let (_folder, env) = lab();
    let fleet: Fleet = cases(60).into_iter().flat_map(|(fleet, _)| fleet).collect();
    assert!(fleet.len() > 80, "most hosts should be accepted");
    let shared = Shared { all: Map::from_iter([("traps".into(), json!(TRAPS[..]))]), ..Shared::default() };
    fs_err::write(env.hosts_file(), file(&fleet, &shared)).unwrap();
    let play = "
- hosts: localhost
  gather_facts: false
  tasks:
    - copy:
        dest: played.json
        content: \"{{ dict(groups.all | zip(groups.all | map('extract', hostvars))) | to_json }}\"
";
    fs_err::write(env.lab.root.join("play.yml"), play).unwrap();
    let listed = unwrapped(serde_json::from_slice(&ansible("ansible-inventory", &env, &["--list"])).unwrap());
    ansible("ansible-playbook", &env, &["play.yml"]);
    let played: Value = serde_json::from_slice(&fs_err::read(env.lab.root.join("played.json")).unwrap()).unwrap();

    assert_eq!(played.as_object().unwrap().len(), fleet.len());
    for (name, host) in &fleet {
        let expected: Map<_, _> = host_vars(host).into_iter().chain(shared.all.clone()).collect();
        for (key, value) in &expected {
            assert_eq!(&played[&**name][key], value, "{key} of {name}, in a play");
        }
        assert_eq!(listed["_meta"]["hostvars"][&**name], Value::from(expected), "{name}");
        let groups: BTreeSet<String> = serde_json::from_value(played[&**name]["group_names"].clone()).unwrap();
        let expected = host.groups.iter().map(String::as_str).chain(host.managed.then_some(MANAGED_GROUP));
        let groups: BTreeSet<&str> = groups.iter().map(String::as_str).filter(|group| *group != "ungrouped").collect();
        assert_eq!(groups, expected.collect(), "{name}");
    }
}

#[test]
fn a_file_that_was_edited_or_is_anothers_needs_a_backup_and_a_newer_one_is_refused() {
    let (_folder, env) = lab();
    let read = |text: &str| {
        fs_err::write(env.hosts_file(), text).unwrap();
        Written::read(&env)
    };
    let ours = file(&Fleet::new(), &Shared::default());
    assert!(!read(&ours).unwrap().file.needs_backup());
    assert!(read(&format!("{ours}# mine\n")).unwrap().file.needs_backup());
    assert!(!read(ours.replace('\n', " \n\n").trim_end()).unwrap().file.needs_backup());
    assert!(read("all:\n").unwrap().file.needs_backup());
    assert!(read(&ours.replace("format 1", "format 2")).unwrap_err().mentions("a newer baobab"));
    assert!(read(&format!("{ours}<<<<<<< HEAD\n")).unwrap_err().mentions("hosts.yml can't be read"));
}

#[test]
fn a_changed_host_is_described_by_what_differs_and_never_by_a_variables_value() {
    let fleet = |value: Value| -> Fleet {
        let reading = fleet::read_output(&Output::new(&value, false), &HostsShape::default(), "main", "here");
        reading.hosts.into_iter().collect()
    };
    let old = fleet(json!({"a": {"ip": "10.0.0.1", "group": "x", "vars": {"v": 1}}, "b": "10.0.0.2", "c": "10.0.0.3"}));
    let new = fleet(json!({"a": {"ip": "10.0.0.9", "group": "y", "vars": {"v": 2}}, "c": "10.0.0.3", "d": "10.0.0.4"}));
    let expected = [
        Change::new(Action::Update, "a", "10.0.0.1 → 10.0.0.9, joins y, leaves x, v"),
        Change::new(Action::Create, "d", ""),
        Change::new(Action::Delete, "b", ""),
    ];
    assert_eq!(changes(&old, &new, &BTreeSet::new()), expected);
}
