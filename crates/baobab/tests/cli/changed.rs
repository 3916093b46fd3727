//! `--changed`: each kind of input is picked up, and only a whole, good run makes a host current.

use crate::harness::Lab;

const SITE: &str = "playbooks/site.yml";
const WEB: &str = "playbooks/roles/web/tasks/main.yml";
const INVENTORY: &str = "environments/lab/inventory";

/// app1 also has the role web. Every host is current.
fn converged(prepare: impl FnOnce(&Lab)) -> Lab {
    let lab = Lab::quick().with_dns();
    lab.remove("playbooks/bootstrap.yml").write(WEB, "- debug: { msg: web }\n");
    lab.append(SITE, "- { hosts: web, gather_facts: false, roles: [web] }\n");
    prepare(&lab);
    lab.baobab("up lab --yes").ok();
    lab.ran();
    lab
}

/// The plan's line for each set of hosts that is taken.
#[track_caller]
fn taken(lab: &Lab) -> Vec<String> {
    let plan = lab.json("plan lab --changed").ok().plan();
    let note =
        plan["notes"].as_array().unwrap().iter().find(|note| note["message"].as_str().unwrap().contains("--changed"));
    let lines: Vec<String> = serde_json::from_value(note.unwrap()["details"].clone()).unwrap();
    lines.into_iter().filter(|line| line.contains(": taken")).map(|line| line.replace(" taken, since", "")).collect()
}

/// Adds to a file, looks, and takes that back.
#[track_caller]
fn taken_after(lab: &Lab, file: &str, text: &str) -> Vec<String> {
    let before = lab.exists(file).then(|| lab.read(file));
    let found = taken(lab.append(file, text));
    match before {
        Some(before) => lab.write(file, before),
        None => lab.remove(file),
    };
    found
}

#[test]
fn a_host_that_skips_a_role_is_taken_only_for_what_the_role_shares_with_its_play() {
    let lab = converged(|lab| {
        lab.edit(SITE, "hosts: web,", "hosts: all,").edit(
            SITE,
            "[web]",
            "[{ role: web, when: \"'web' in group_names\" }]",
        );
    });
    let (own, both) = (["app1: the role web changed"], ["app1, dns1: the role web changed"]);
    for (file, text, expected) in [
        ("tasks/main.yml", "- ping:\n", own),
        ("templates/page.j2", "new\n", own),
        ("tasks/main.yml", "- { ping: {}, register: seen }\n", both),
        ("defaults/main.yml", "a: 1\n", both),
        ("handlers/main.yml", "- { name: a, ping: {} }\n", both),
    ] {
        assert_eq!(taken_after(&lab, &format!("playbooks/roles/web/{file}"), text), expected, "{file}: {text}");
    }
    lab.edit(SITE, "in group_names", "in group_names or other | default(false)").baobab("up lab").ok();
    assert_eq!(taken_after(&lab, WEB, "- ping:\n"), both);
}

#[test]
fn each_kind_of_input_takes_the_hosts_that_it_reaches_with_its_reason() {
    let lab = converged(|lab| {
        lab.append(Lab::SETTINGS, "  ttl: 300\n").write("../outside.yml", "a: 1\n");
        lab.edit(
            SITE,
            "roles:",
            &format!("vars_files: ['{}'], roles:", lab.home.with_file_name("outside.yml").display()),
        );
        lab.write("baobab.yml", "ansible: { watch: [extra] }\n");
    });
    lab.baobab("up lab --changed").ok().says("app1, dns1: skipped, since nothing has changed");
    assert_eq!(lab.ran(), [""; 0]);

    let everyone = "app1, dns1: the playbooks changed";
    let cases: [(&str, &str, &[&str]); 13] = [
        (&format!("{INVENTORY}/host_vars/app1.yml"), "a: 1\n", &["app1: its variables changed"]),
        (&format!("{INVENTORY}/group_vars/dns.yml"), "a: 1\n", &["dns1: its variables changed"]),
        ("playbooks/group_vars/web.yml", "a: 1\n", &["app1: its variables changed"]),
        ("playbooks/group_vars/all.yml", "# only a comment\n", &[]),
        (Lab::SETTINGS, "vars: { a: 1 }\n", &["app1, dns1: its variables changed"]),
        (Lab::SETTINGS, "  records: [{ name: a, type: TXT, value: b }]\n", &["dns1: the zones changed"]),
        ("playbooks/roles/web/templates/page.j2", "new\n", &["app1: the role web changed"]),
        ("playbooks/roles/unused/tasks/main.yml", "- ping:\n", &[]),
        ("playbooks/files/motd", "new\n", &[everyone]),
        ("ansible.cfg", "[defaults]\nforks = 3\n", &[everyone]),
        ("../outside.yml", "b: 2\n", &[everyone]),
        ("extra/notes", "new\n", &[everyone]),
        (
            &format!("{INVENTORY}/manual.yml"),
            "all: { hosts: { nas: { ansible_host: 10.99.0.5 } } }\n",
            &["dns1: the fleet, the zones changed", "app1: the fleet changed"],
        ),
    ];
    for (file, text, expected) in cases {
        assert_eq!(taken_after(&lab, file, text), expected, "{file}");
    }

    lab.edit(Lab::VMS_TF, r#"["web"]"#, r#"["web"], vars = { a = 1 }"#);
    lab.baobab("up lab --yes --changed").ok().says("app1: taken, since its variables changed");
    assert_eq!(lab.ran(), ["site app1"]);
    assert_eq!(taken(&lab), [""; 0]);
    lab.baobab("up lab").ok();
    assert_eq!(lab.ran(), ["site app1", "site dns1"]);
}

#[test]
fn a_role_that_can_reach_further_depends_on_all_that_it_might_reach() {
    let reaching = "- debug: { msg: \"{{ hostvars.dns1.a | default(0) }} {{ baobab_dns_records | length }}\" }\n\
                    - include_role: { name: \"{{ 'other' }}\" }\n\
                    - debug: { msg: \"{{ lookup('file', '../shared.txt') }}\" }\n";
    let lab = converged(|lab| {
        lab.write(WEB, reaching).write("playbooks/roles/other/tasks/main.yml", "- debug:\n").write("shared.txt", "a\n");
    });
    assert_eq!(
        taken_after(&lab, "shared.txt", "b\n"),
        ["dns1: app1 may read other hosts' facts", "app1: a file of the lab, the file shared.txt changed"]
    );
    for (file, text, reason) in [
        (&*format!("{INVENTORY}/host_vars/dns1.yml"), "a: 1\n", "a host's variables"),
        ("playbooks/roles/other/tasks/main.yml", "- debug:\n", "a role that it may include"),
        (Lab::SETTINGS, "  ttl: 60\n", "the zones"),
    ] {
        let found = taken_after(&lab, file, text);
        assert!(found.iter().any(|line| line.starts_with("app1:") && line.contains(reason)), "{found:?}");
    }

    lab.write(WEB, "- debug: { msg: \"{{ lookup('env', 'HOME') }}\" }\n").baobab("up lab --changed").ok();
    assert_eq!(taken(&lab), ["app1: it may use the lookup env"]);
}

#[test]
fn a_failed_limited_tagged_or_check_run_never_makes_a_host_current() {
    let lab = converged(|lab| {
        lab.append(WEB, "- { raw: 'test ! -e $HOME/broken', tags: web }\n");
    });
    let is_due = || taken(&lab).iter().any(|line| line.starts_with("app1:"));
    lab.write(&format!("{INVENTORY}/host_vars/app1.yml"), "a: 1\n");
    for narrowed in
        ["deploy lab --check", "deploy lab --tags web", "deploy lab -- --skip-tags web", "up lab --limit app1"]
    {
        lab.baobab(narrowed).ok();
        assert!(taken(&lab).iter().any(|line| line.starts_with("app1")), "{narrowed}");
    }
    lab.write("../home/broken", "").baobab("up lab --changed").exits(1);
    assert!(is_due());
    lab.remove("../home/broken").baobab("deploy lab --changed").ok();
    assert_eq!(taken(&lab), [""; 0]);
}

#[test]
fn a_files_mode_and_a_file_that_a_task_read_outside_the_lab_are_inputs() {
    let lab = converged(|lab| {
        lab.write("../home/motd", "old\n").write("playbooks/roles/web/files/run", "true\n");
        lab.write(WEB, "- debug: { msg: \"{{ lookup('file', '~/motd') }}\" }\n");
    });
    assert_eq!(taken(&lab), [""; 0]);
    let found = taken_after(&lab, "../home/motd", "new\n");
    assert!(matches!(&found[..], [line] if line.starts_with("app1: the file") && line.contains("motd")), "{found:?}");
    lab.sh("chmod +x playbooks/roles/web/files/run").ok();
    assert_eq!(taken(&lab), ["app1: the role web changed"]);
}

#[test]
fn hosts_that_a_play_counts_run_together_unless_a_limit_parts_them() {
    let lab = converged(|lab| {
        lab.edit(
            SITE,
            "site {{ inventory_hostname }}",
            "{{ inventory_hostname }} of {{ ansible_play_hosts | length }}",
        );
    });
    lab.write(&format!("{INVENTORY}/host_vars/app1.yml"), "a: 1\n");
    lab.baobab("up lab --changed").ok().says("dns1: taken, since the play for baobab_hosts may depend on which hosts");
    assert_eq!(lab.ran(), ["app1 of 2", "dns1 of 2"]);
    lab.baobab("rebuild lab app1 --yes --allow-destroy app1").ok().says("site also runs on dns1");
    assert_eq!(lab.ran(), ["app1 of 2", "dns1 of 2"]);
    lab.baobab("plan lab --limit app1")
        .ok()
        .says("--limit leaves out dns1, so the result may differ from a full run's");
}
