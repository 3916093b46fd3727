//! The settings files: their errors, their limits, how they merge, and their schema.

use serde_json::{Value, json};

use crate::harness::{Lab, repository};

/// Each problem as `place: message (hint)`.
fn problems(settings: impl AsRef<[u8]>) -> Vec<String> {
    let lab = Lab::quick();
    lab.write("baobab.yml", settings);
    let summary = lab.json("plan lab").exits(1).summary();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_string();
    let line =
        |one: &Value| format!("{}: {} ({})", text(&one["details"][0]), text(&one["message"]), text(&one["hint"]));
    summary["problems"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_problems(settings: impl AsRef<[u8]>, expected: &[&str]) {
    let found = problems(settings);
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for start in expected {
        assert!(found.iter().any(|problem| problem.contains(start)), "no {start:?} in {found:#?}");
    }
}

#[test]
fn every_wrong_key_is_shown_at_once_at_its_line() {
    let settings = "\u{feff}protectd: true\r\nssh:\r\n  timeout: soon\r\nplatform: { kind: proxmux }\r\ndns:\r\n  zone: a.test\r\n  \
                    records:\r\n    -\r\n    - { name: a, type: A }\r\n    - { name: b, type: A, value: x, tll: 1 }\r\n\
                    stacks:\r\n  a:\r\n    hosts: { outptu: x }\r\nsecrets:\r\n  A: { valt: x }\r\n";
    assert_problems(
        settings,
        &[
            "baobab.yml:1: unknown key protectd (did you mean protected?)",
            "baobab.yml:3: ssh.timeout: ",
            "baobab.yml:4: platform.kind: proxmux is not known (did you mean proxmox?)",
            "baobab.yml:9: dns.records[0]: missing field `value`",
            "baobab.yml:10: unknown key dns.records[1].tll (did you mean ttl?)",
            "baobab.yml:13: unknown key stacks.a.hosts.outptu (did you mean output?)",
            "baobab.yml:15: secrets.A: valt is not known (did you mean vault?)",
        ],
    );
}

#[test]
fn values_that_mean_nothing_are_shown_at_their_line() {
    let settings = "vars: { 1st: x }\nsecrets: { A: { vault: a } }\nhooks: { after_up: [[]] }\ndns:\n  zone: a.test\n  \
                    networks: [10.0.0.0/33]\n  records:\n    - { name: a, type: A, value: nowhere }\n\
                    stacks:\n  a: { dir: a, depends_on: [bb] }\n  b: { inputs: { x: a } }\n";
    assert_problems(
        settings,
        &[
            "baobab.yml:1: \"1st\" can't be a variable's name",
            "baobab.yml:2: A comes from no vault",
            "baobab.yml:3: a hook's command is empty",
            "baobab.yml:6: 10.0.0.0/33 is not a network",
            "baobab.yml:8: ",
            "baobab.yml:10: the stack a needs bb, which is no stack (did you mean b?)",
            "baobab.yml:11: the stack b has no dir",
            "baobab.yml:11: the input a names no output",
        ],
    );
}

#[test]
fn a_file_that_is_no_settings_or_is_past_a_limit_is_refused() {
    let aliases: String =
        (1..9).map(|n| format!("  a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","))).collect();
    for (settings, expected) in [
        ("ssh:\n  user: a\n  user: b\n".to_string(), "baobab.yml:3: ssh: the key user is repeated"),
        ("ssh:\n\tuser: a\n".into(), "(indent with spaces, not tabs)"),
        ("```yaml\nssh:\n```\n".into(), "(remove the ``` lines"),
        ("ssh:\n  user:\u{a0}a\n".into(), "(there is a no-break space"),
        ("ssh:\n  user:\u{a0}a\n  key: b\n".into(), "(there is a no-break space"),
        ("ssh: { key: keys/{env} }\n".into(), "(put a value that holds {env} or {stack} in quotes)"),
        ("- a\n".into(), "the settings must be a map"),
        ("just words\n".into(), "the settings must be a map"),
        ("version: 2\nnew_key: 1\n".into(), "baobab.yml:1: these settings are of version 2"),
        ("vars:\n  a: !vault x\n".into(), "the tag !vault means nothing here"),
        ("vars:\n  a: .inf\n".into(), "baobab.yml:2: vars.a: this number is not finite"),
        ("dns:\n  zone: {env}\n".into(), "(put a value that holds {env}"),
        (format!("# {}\n", "x".repeat(256 << 10)), "larger than the limit of 256 KiB"),
        (format!("vars: {}{}", "[".repeat(40), "]".repeat(40)), "limit of 32 levels"),
        (format!("vars:\n  a: {}", "[".repeat(100_000)), "baobab.yml:2: nested deeper"),
        (format!("vars:\n  a0: &a0 x\n{aliases}"), "aliases are expanded"),
    ] {
        assert_problems(settings, &[expected]);
    }
    assert_problems(b"# caf\xe9\n", &["is not UTF-8 text (save it as UTF-8)"]);
}

#[test]
fn maps_merge_lists_replace_and_empty_keys_change_nothing_however_the_files_were_saved() {
    let general = "vars:\n  deep: { a: 1, b: 1 }\n  list: [1, 2]\n  kept: 'no'\nssh: { user: admin }\n\
                   playbooks:\n  site: playbooks/missing.yml\n  bootstrap: []\n\
                   dns:\n  zone: \"{env}.test\"\n  verify: No\n  records: [{ name: old, type: A, value: 10.0.0.1 }]\n";
    let own = "vars:\n  deep: { b: 2 }\n  list: [3]\n  kept:\nssh:\nplaybooks:\n  site:\n    -\n    - playbooks/site.yml\n\
               dns:\n  zone:\n  records: [{ name: new, type: a, value: 10.0.0.2 }]\n";
    let lab = Lab::quick();
    lab.write("baobab.yml", format!("\u{feff}{}", general.replace('\n', "\r\n"))).write(Lab::SETTINGS, own);
    lab.baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["site app1", "site dns1"]);

    let host = lab.sh(&format!("ansible-inventory -i {} --host app1", Lab::HOSTS)).ok().stdout;
    let host: Value = serde_json::from_str(&host).unwrap();
    let seen = ["deep", "list", "kept", "ansible_user"].map(|name| host[name].clone());
    assert_eq!(seen, [json!({ "a": 1, "b": 2 }), json!([3]), json!("no"), json!("admin")]);
    let zone = lab.read("environments/lab/dns/lab.test.zone");
    assert!(zone.contains("new.lab.test.") && !zone.contains("old.lab.test."), "{zone}");

    lab.write("baobab.yml", general).write(Lab::SETTINGS, own.replace('\n', "\r"));
    lab.baobab("plan lab --detailed-exitcode").exits(0);
}

#[test]
fn the_schema_file_is_current_and_the_manual_has_every_key() {
    let read = |path: &str| std::fs::read_to_string(repository().join(path)).unwrap();
    let printed = Lab::empty().baobab("schema").ok().stdout;
    assert!(printed == read("baobab.schema.json"), "baobab.schema.json is outdated; run `make schema`");

    let schema: Value = serde_json::from_str(&printed).unwrap();
    let manual = read("docs/settings.md") + &read("docs/stacks.md");
    let keys = |of: &Value| -> Vec<String> {
        of["properties"].as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect()
    };
    let mut wanted: Vec<String> = Vec::new();
    for (key, described) in schema["properties"].as_object().unwrap() {
        let section = described["anyOf"][0]["$ref"].as_str().and_then(|to| schema.pointer(&to[1..]));
        let inner: Vec<String> = section.map_or(vec![], keys);
        wanted.extend(inner.iter().map(|inner| format!("{key}.{inner}")).chain(inner.is_empty().then(|| key.clone())));
    }
    wanted.extend(keys(&schema["definitions"]["Stack"]));
    wanted.extend(keys(&schema["definitions"]["Shape"]).into_iter().map(|key: String| format!("hosts.{key}")));
    assert!(wanted.contains(&"dns.ttl".into()) && wanted.contains(&"hosts.ip".into()));
    wanted.retain(|key| !manual.contains(&format!("`{key}`")));
    assert_eq!(wanted, [""; 0], "keys that the manual lacks");
}
