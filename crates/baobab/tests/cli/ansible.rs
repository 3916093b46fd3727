//! What counts as success, what a failure says, and whose settings win.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::Lab;

const SITE: &str = "playbooks/site.yml";
const RECORD: &str = r#"raw: echo {{ step }} {{ inventory_hostname }} >> "$HOME/ran""#;

/// Its machines exist and its inventory is written, with no playbook run.
fn applied() -> Lab {
    let lab = Lab::quick();
    lab.baobab("tf lab -- apply -auto-approve").ok();
    lab.baobab("inventory lab").ok();
    lab
}

/// `tasks` are in YAML's flow form.
fn play(hosts: &str, tasks: &str) -> String {
    format!("- hosts: {hosts}\n  gather_facts: false\n  tasks: [{tasks}]\n")
}

fn recording(hosts: &str, step: &str) -> String {
    format!("- hosts: {hosts}\n  gather_facts: false\n  vars: {{ step: {step} }}\n  tasks:\n    - {RECORD}\n")
}

#[test]
fn a_host_that_fails_is_named_with_its_task_and_left_out_while_the_others_finish() {
    let lab = Lab::quick();
    lab.write("environments/lab/inventory/manual.yml", "all:\n  hosts:\n    nas: { ansible_host: 10.99.0.5 }\n");
    lab.edit(SITE, "baobab_hosts", "all");
    let task = "    - name: Fetch the thing\n      raw: echo it is gone >&2; exit 3\n      when: inventory_hostname == 'app1'\n";
    lab.append("playbooks/bootstrap.yml", task);

    let run = lab.json("up lab --yes").exits(1);
    assert_eq!(lab.ran(), ["bootstrap app1", "bootstrap dns1", "site dns1"]);
    let problems = run.summary()["problems"].clone();
    assert_eq!(problems[0]["message"], r#"app1 failed in bootstrap.yml, at "Fetch the thing""#);
    assert_eq!(problems[1]["message"], r#"nas unreachable in site.yml, at "Record the run""#);
    let details: Vec<String> = serde_json::from_value(problems[0]["details"].clone()).unwrap();
    assert!(details.contains(&"it is gone".into()), "{details:?}");
    assert!(lab.read(details.last().unwrap().strip_prefix("log: ").unwrap()).contains("TASK [Fetch the thing]"));

    lab.recording_playbook("bootstrap").recording_playbook("site").baobab("up lab").ok();
    assert_eq!(lab.ran(), ["bootstrap app1", "site app1", "site dns1"]);
}

#[test]
fn a_host_has_succeeded_only_if_its_plays_ran_to_their_end() {
    let lab = applied();
    let deploy = |playbook: String| lab.write(SITE, playbook).baobab("deploy lab");

    // Ansible exits 0 here.
    deploy(play("all", "{ raw: 'true', tags: never }")).exits(1).says("not run to its end on app1, dns1 no task ran");

    let dropped = deploy(recording("all", "first") + &play("web", "fail: {}") + &recording("dns", "last"));
    dropped.exits(1).says("app1 failed in site.yml").says("not run to its end on dns1");
    assert_eq!(lab.ran(), ["first app1", "first dns1"]);

    // The recap shows dns1 with no failure.
    let fatal = "raw: 'true', { fail: {}, when: \"'web' in group_names\", any_errors_fatal: true }, raw: 'true'";
    deploy(play("all", fatal)).exits(1).says("app1 failed").says("not run to its end on dns1");

    // The recap lacks dns1, and yet all is well.
    let rescued = "{ block: [fail: {}], rescue: [raw: 'true'] }";
    let ignored = "{ fail: {}, ignore_errors: true, run_once: true }";
    deploy(play("all", ignored) + &play("web", rescued) + &play("nobody", "fail: {}")).ok();

    lab.recording_playbook("site").baobab("deploy lab --tags nothing").ok();
    lab.baobab("deploy lab -- --no-such-flag").exits(1).says("unrecognized arguments: --no-such-flag");
}

#[test]
fn a_failed_loop_gives_the_words_of_its_own_failed_items() {
    let lab = applied();
    let looping = |items: &str, more: &str| {
        format!("{{ raw: 'echo item-{{{{ item }}}} >&2; test {{{{ item }}}} = good', loop: [{items}], {more} }}")
    };
    let deploy = |tasks: String| lab.write(SITE, play("app1", &tasks)).baobab("deploy lab").exits(1);

    let tasks = [looping("ignored", "ignore_errors: true"), looping("good, bad, worse", "name: Check each")];
    deploy(tasks.join(", ")).says("item-bad").says("item-worse").lacks("item-good").lacks("item-ignored");
    deploy(looping("hidden", "no_log: true")).says("no_log").lacks("item-hidden");

    lab.write("environments/lab/inventory/manual.yml", "all:\n  hosts:\n    nas: { ansible_host: 10.99.0.5 }\n");
    deploy(looping("good", "delegate_to: nas")).says("app1 unreachable").says("Network is unreachable");
}

#[test]
fn a_warning_that_a_task_addresses_to_baobab_is_shown() {
    let lab = applied();
    let module = "#!/bin/sh\necho '{\"baobab_warnings\": [\"pf was not asked\"], \"warnings\": [\"chatter\"]}'\n";
    lab.write("playbooks/library/wary", module).write(SITE, play("app1", "wary: {}"));

    assert_eq!(lab.json("deploy lab").ok().first("warning")["message"], "app1: pf was not asked");
    lab.baobab("deploy lab").ok().says("pf was not asked").lacks("chatter");
}

/// The settings as a play sees them.
fn settings_seen(lab: &Lab, run: impl FnOnce() -> crate::harness::Run) -> BTreeMap<String, Value> {
    let names = "['DEFAULT_FORKS', 'DEFAULT_TIMEOUT', 'DEFAULT_STRATEGY', 'ANSIBLE_PIPELINING', 'HOST_KEY_CHECKING']";
    let seen = format!("{{{{ dict({names} | zip(query('config', *{names}))) | to_json | quote }}}}");
    lab.write(SITE, play("app1", &format!("raw: \"echo {seen} > $HOME/seen.json\"")));
    run().ok();
    serde_json::from_str(&lab.read("../home/seen.json")).unwrap()
}

#[test]
fn the_users_own_settings_and_callbacks_win_or_are_merged() {
    let lab = applied();
    let seen = settings_seen(&lab, || lab.baobab("deploy lab"));
    assert_eq!((&seen["DEFAULT_STRATEGY"], &seen["ANSIBLE_PIPELINING"]), (&"linear".into(), &true.into()));
    assert_eq!(seen["DEFAULT_TIMEOUT"], 30);

    lab.append(Lab::SETTINGS, "ansible: { accelerate: true }\n");
    assert_eq!(settings_seen(&lab, || lab.baobab("deploy lab"))["DEFAULT_STRATEGY"], "mitogen_linear");

    lab.write("../hidden/ansible_mitogen/__init__.py", "raise ImportError");
    let without =
        || lab.call("deploy lab").env("PYTHONPATH", lab.path("../hidden")).run().says("running without Mitogen");
    assert_eq!(settings_seen(&lab, without)["DEFAULT_STRATEGY"], "linear");

    let config = "[defaults]\nforks = 2\ntimeout = 20\nstrategy = free\npipelining = False\nhost_key_checking = False\n\
                  stdout_callback = minimal\ncallback_plugins = mine\ncallbacks_enabled = witness\n";
    let witness = "from ansible.plugins.callback import CallbackBase\n\
                   class CallbackModule(CallbackBase):\n  CALLBACK_NEEDS_ENABLED = True\n  CALLBACK_TYPE = 'aggregate'\n  \
                   def v2_playbook_on_stats(self, stats): print('witnessed')\n";
    lab.write("ansible.cfg", config).write("mine/witness.py", witness);
    let seen = settings_seen(&lab, || lab.baobab("deploy lab -v").says("witnessed").says("app1 | CHANGED"));
    let expected = serde_json::json!({
        "DEFAULT_FORKS": 2, "DEFAULT_TIMEOUT": 20,
        "DEFAULT_STRATEGY": "free", "ANSIBLE_PIPELINING": false, "HOST_KEY_CHECKING": true,
    });
    assert_eq!(Value::from_iter(seen), expected);
}

#[test]
fn a_default_of_ansibles_command_line_is_not_the_users_own_setting() {
    let mut lab = applied();
    // As in ansible-core 2.14, where --timeout always has a value.
    let real = lab.sh("command -v ansible-playbook").ok().stdout;
    lab.script(
        "../bin/ansible-playbook",
        &format!(r#"exec {} --timeout "${{ANSIBLE_TIMEOUT:-10}}" "$@""#, real.trim()),
    );
    let path = lab.sh("echo $PATH").stdout;
    lab.set_env("PATH", format!("{}:{}", lab.path("../bin").display(), path.trim()));

    assert_eq!(settings_seen(&lab, || lab.baobab("deploy lab"))["DEFAULT_TIMEOUT"], 30);
    lab.write("ansible.cfg", "[defaults]\ntimeout = 20\n");
    assert_eq!(settings_seen(&lab, || lab.baobab("deploy lab"))["DEFAULT_TIMEOUT"], 20);
}

#[test]
fn cached_facts_go_with_their_machine() {
    let lab = Lab::quick();
    lab.write("ansible.cfg", "[defaults]\nfact_caching = jsonfile\nfact_caching_connection = ../facts\n");
    lab.edit(SITE, "echo site", "echo {{ remembered | default('blank') }}");
    lab.append(SITE, "    - set_fact: { remembered: cached, cacheable: true }\n");
    lab.baobab("up lab --yes").ok();
    lab.ran();
    lab.edit(Lab::VMS_TF, r#"groups = ["web"]"#, r#"groups = ["web"], generation = 1"#);
    lab.baobab("up lab --yes --allow-destroy app1").ok();
    assert_eq!(lab.ran(), ["blank app1", "bootstrap app1", "cached dns1"]);
}

#[test]
fn a_checked_plan_shows_what_tasks_would_do_with_the_inventory_to_be_and_changes_nothing() {
    let lab = Lab::quick();
    lab.remove("playbooks/bootstrap.yml").append(Lab::SETTINGS, "vars: { word: old }\n");
    lab.write(
        SITE,
        play("all", "{ name: Say it, copy: { dest: '../{{ inventory_hostname }}', content: \"{{ word }}\\n\" } }"),
    );
    lab.edit(Lab::VMS_TF, r#"groups = ["dns"]"#, r#"vars = { word = "own" }"#).baobab("up lab --yes").ok();

    let inventory = lab.read(Lab::HOSTS);
    lab.edit(Lab::SETTINGS, "old", "new").add_vm(r#"app2 = { ip = "10.99.0.22" }"#);
    lab.baobab("plan lab --check")
        .ok()
        .says(r#"app1: "Say it" would change it"#)
        .says("-old +new")
        .says("no task would change dns1")
        .says("leaves out app2");
    assert_eq!((lab.read("app1"), lab.read(Lab::HOSTS)), ("old\n".into(), inventory));
}

#[test]
fn ansible_is_asked_again_exactly_when_its_answer_may_differ() {
    let mut lab = Lab::quick();
    let real = lab.sh("command -v ansible-playbook").ok().stdout;
    lab.script("../bin/ansible-playbook", &format!("echo start >> \"$HOME/ran\"; exec {} \"$@\"", real.trim()));
    let path = lab.sh("echo $PATH").stdout;
    lab.set_env("PATH", format!("{}:{}", lab.path("../bin").display(), path.trim()));
    lab.write(SITE, "- import_playbook: ../more/web.yml\n").write("more/targets.yml", "target: web\n");
    lab.write("more/web.yml", "- hosts: '{{ target }}'\n  vars_files: [targets.yml]\n  roles: [web]\n");
    lab.write("more/roles/web/tasks/main.yml", "- ping:\n");
    let site_hosts = |run: crate::harness::Run| run.ok().plan()["playbooks"][2]["hosts"].to_string();
    let planned = || site_hosts(lab.json("plan lab"));

    assert_eq!([planned(), planned()], [r#"["app1"]"#; 2]);
    assert_eq!(lab.ran(), ["start"]);
    lab.write("more/targets.yml", "target: dns\n");
    assert_eq!(planned(), r#"["dns1"]"#);
    lab.write("environments/lab/inventory/more.yml", "dns: { hosts: { nas: } }\n");
    assert_eq!(planned(), r#"["dns1","nas"]"#);

    lab.write("more/roles/web/meta/main.yml", "dependencies: [base]\n");
    lab.baobab("plan lab").exits(1).says("role 'base' was not found");
    lab.write("shelf/base/tasks/main.yml", "- ping:\n").write("ansible.cfg", "[defaults]\nroles_path = shelf\n");
    planned();
    lab.remove("ansible.cfg").baobab("plan lab").exits(1).says("role 'base' was not found");

    lab.remove("more/roles/web/meta").write("more/targets.yml", "target: \"{{ lookup('env', 'TARGET') }}\"\n");
    for host in ["app1", "nas"] {
        assert_eq!(site_hosts(lab.call("--json plan lab").env("TARGET", host).run()), format!(r#"["{host}"]"#));
    }
}
