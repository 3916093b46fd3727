//! What baobab shows: on a terminal, in a pipe, as JSON and as markdown.

use std::collections::BTreeSet;

use crate::consent::standing;
use crate::harness::{Lab, Signal, repository, steady};

/// Has something of everything to plan, and text that would like to be markup.
fn changing_lab() -> Lab {
    let lab = standing(Lab::quick().with_dns());
    lab.set_vms(&[
        r#"app1 = { ip = "10.99.0.21", groups = ["web"], generation = 1 }"#,
        r#"app2 = { ip = "10.99.0.22", groups = ["docker_hosts", "web"] }"#,
        r#"dns1 = { ip = "10.99.0.12", groups = ["dns"] }"#,
    ]);
    lab.append(Lab::SETTINGS, "  records: [{ name: about, type: TXT, value: '<b>a|b</b> *c* `d` @all' }]\n");
    lab.recording_playbook("bootstrap");
    lab
}

#[test]
fn one_plan_reads_well_on_a_terminal_and_as_markdown() {
    let lab = changing_lab();
    let terminal = lab.call("plan lab").pty().wait().ok();
    assert!(terminal.stdout.lines().all(|line| line.chars().count() <= 80), "{terminal}");
    insta::assert_snapshot!("plan_on_a_terminal", terminal.transcript());
    insta::assert_snapshot!("plan_as_markdown", lab.baobab("plan lab --format markdown").ok().stdout);

    let failed = lab.write(Lab::SETTINGS, "protcted: true\n").baobab("plan lab --format markdown").exits(1);
    assert!(failed.stdout.starts_with("### The plan for lab did not finish") && failed.stdout.contains("protcted"));
}

#[test]
fn a_pipe_gets_plain_lines_and_tables_fit_a_terminal() {
    let lab = Lab::quick().with_dns();
    let up = lab.baobab("up lab --yes").ok().lacks("\x1b");
    assert!(!up.stderr.contains("Record the run"), "{up}");
    insta::assert_snapshot!("up_in_a_pipe", up.transcript());
    for command in ["status lab", "runs", "env list"] {
        let table = lab.call(command).pty().wait().ok().says("lab").lacks("done in");
        assert!(table.stdout.lines().all(|line| line.chars().count() <= 80), "{table}");
    }
}

#[test]
fn a_terminal_shows_each_hosts_task_and_no_escape_of_anyone_elses() {
    let lab = Lab::quick();
    let tasks = r#"    - name: "Wait \e]0;title\a"
      ansible.builtin.raw: until [ -e ~/seen ]; do sleep 0.05; done
    - name: Fail
      ansible.builtin.fail: { msg: "gone \e[2J\x9b wrong" }
      when: inventory_hostname == 'dns1'
"#;
    lab.remove("playbooks/bootstrap.yml").append("playbooks/site.yml", tasks);
    let mut up = lab.call("up lab --yes").pty();
    up.expect("app1 Wait");
    lab.write("../home/seen", "");
    let shown = up.wait().exits(1).transcript();
    insta::assert_snapshot!("failure_on_a_terminal", &shown[shown.find("✓ apply").unwrap()..]);

    let mut verbose = lab.call("deploy lab -v").pty();
    verbose.wait().exits(1).says("site | PLAY RECAP");
    for raw in [up.raw(), verbose.raw()] {
        assert!(!["\x1b]", "\x07", "\x1b[2J", "\u{9b}"].iter().any(|escape| raw.contains(escape)), "{raw:?}");
    }
}

#[test]
fn json_runs_from_start_to_summary_and_all_its_fields_are_documented() {
    let lab = changing_lab();
    let up = lab.json("up lab -v --yes --allow-destroy app1").ok();
    let events = up.events();
    assert_eq!((&events[0]["event"], &events[0]["version"]), (&"start".into(), &1.into()));
    assert_eq!(events.last().unwrap()["event"], "summary");
    assert!(up.stderr.is_empty() && !up.all("output").is_empty(), "{up}");
    let quiet = lab.json("plan lab").ok();
    assert!(quiet.all("output").is_empty());

    let manual = std::fs::read_to_string(repository().join("docs/automation.md")).unwrap();
    let nested = ["vms", "playbooks", "losses", "notes"].map(|section| up.plan()[section][0].clone());
    let others = ["runs", "schema", "validate"].map(|command| lab.json(command).events()).concat();
    let objects = events.iter().chain(&nested).chain(&others).filter_map(|event| event.as_object());
    let fields: BTreeSet<&str> = objects.flat_map(|event| event.keys().map(String::as_str)).collect();
    let missing: Vec<_> = fields.iter().filter(|field| !manual.contains(&format!("`{field}`"))).collect();
    assert!(missing.is_empty(), "docs/automation.md lacks {missing:?}");
}

#[test]
fn a_usage_error_exits_with_1_and_in_json_still_ends_with_a_summary() {
    let lab = Lab::quick();
    assert_eq!(lab.baobab("up lab --chnaged").exits(1).says("--changed").stdout, "");
    lab.baobab("").exits(1).says("Commands:");
    lab.call("up lab").arg("--\x1b]0;x\x07").run().exits(1).lacks("\x1b").lacks("\x07");
    for (words, cause) in [("up", "<ENV>"), ("", "subcommand"), ("up labb", "labb")] {
        let failed = lab.json(words).exits(1);
        assert_eq!(failed.events()[0]["event"], "start");
        assert_eq!((&failed.summary()["result"], &failed.summary()["exit_code"]), (&"failed".into(), &1.into()));
        assert!(failed.summary()["problems"].to_string().contains(cause), "{failed}");
    }
    insta::assert_snapshot!("unknown_environment", lab.baobab("up labb").transcript());
}

#[test]
fn a_closed_pipe_stops_the_run_and_a_full_disk_is_an_error() {
    let lab = Lab::quick();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    lab.call("up lab --yes --json").spawn_into(writer).wait().exits(130).lacks("panicked");
    assert!(!lab.exists(Lab::HOSTS));
    lab.sh("baobab schema > /dev/full").exits(1).says("can't write to standard output: No space left");
}

#[test]
fn a_secret_answer_is_hidden_and_ctrl_c_gives_the_echo_back() {
    let lab = Lab::quick();
    lab.write("../password", "hunter22\n").write("vault.yml", "token: t0ps3cret\n");
    lab.program("ansible-vault encrypt --vault-password-file ../password vault.yml").run().ok();
    lab.write(Lab::SETTINGS, "vault: { file: vault.yml }\nsecrets: { TF_VAR_token: { vault: token } }\n");
    let mut plan = lab.call("plan lab").pty();
    assert!(!plan.expect("Vault password for lab:").echoes());
    plan.press("hunt\x03").wait().exits(130).lacks("waiting for the running tool");
    assert!(plan.echoes());

    let mut plan = lab.call("plan lab").pty();
    plan.answer("Vault password for lab:", "hunter22").wait().ok().says("Plan for lab");
    assert!(plan.echoes() && !plan.raw().contains("hunter22"));
}

#[test]
fn a_closed_terminal_stops_a_run_unless_it_is_under_nohup() {
    let lab = Lab::quick();
    lab.call("up lab").pty().expect("[y/N]").hang_up().wait().exits(130);

    lab.script("tool", "touch ../started\nuntil [ -e ../may-end ]; do sleep 0.05; done");
    lab.write(Lab::SETTINGS, "hooks: { before_destroy: [[./tool]] }\n");
    let mut destroy = lab.program("nohup baobab destroy lab --confirm").spawn();
    destroy.wait_until("the hook runs", || lab.exists("../started"));
    destroy.signal(Signal::SIGHUP);
    lab.write("../may-end", "");
    destroy.wait().ok();
}

#[test]
fn completions_know_environments_and_hosts() {
    let lab = standing(Lab::quick());
    let complete = |line: &str| {
        let script = r#"source <(baobab completions bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            $(complete -p baobab | grep -o '_clap\w*') baobab "${@: -1}"; echo "${COMPREPLY[@]}""#;
        let call = line.split(' ').fold(lab.program("bash -c").arg(script).arg("bash"), |call, word| call.arg(word));
        call.dir("../home").run().ok().stdout.trim().to_string()
    };
    assert_eq!(complete("baobab des"), "destroy");
    assert_eq!(complete("baobab up l"), "");
    assert_eq!(complete("baobab -C ../lab up l"), "lab");
    assert_eq!(complete("baobab -C ../lab ssh lab a"), "app1");
    assert_eq!(complete("baobab -C ../lab up lab --allow-destroy d"), "dns1");
    for shell in ["zsh", "fish"] {
        lab.baobab(&format!("completions {shell}")).ok().says("BAOBAB_COMPLETE");
    }
}

#[test]
fn the_help_the_man_pages_and_the_reference_agree() {
    let lab = Lab::empty();
    insta::assert_snapshot!("help", steady(&lab.baobab("--help").ok().stdout));
    lab.baobab("manual --man man").ok();
    assert!(lab.read("man/baobab-snapshot-create.1").contains("Take a snapshot") && !lab.exists("man/baobab-manual.1"));

    let reference = assert_cmd::cargo::cargo_bin_cmd!("baobab").args(["manual", "--markdown"]).unwrap().stdout;
    let committed = std::fs::read(repository().join("docs/commands.md")).unwrap();
    assert!(reference == committed, "run `baobab manual --markdown > docs/commands.md`");
}
