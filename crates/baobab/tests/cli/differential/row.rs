//! One row: its files, and how each side runs it. The sides share nothing: each has a lab and machines of its own.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::machines::{self, with_accounts};
use crate::harness::{Call, Lab, Process, Run, wait_until};

const RECORD: &str = r#"{ raw: "record {{ inventory_hostname }} {{ v | default('-') | string | quote }}" }"#;
const HOSTS: &str = "[web]\na ansible_host=10.99.0.1\n[db]\nb ansible_host=10.99.0.2\n";
const MACHINES: &str = r#"resource "terraform_data" "vm" { for_each = toset(["a", "b"]) }
output "vms" {
  value = { a = { ip = "10.99.0.1", groups = ["web"] }, b = { ip = "10.99.0.2", groups = ["db"] } }
}
"#;
/// What somebody without baobab would keep in the place of the generated file.
const BY_HAND: &str =
    "web: { hosts: { a: { ansible_host: 10.99.0.1 } } }\ndb: { hosts: { b: { ansible_host: 10.99.0.2 } } }\n";

#[derive(Default)]
pub struct Row {
    is_made: bool,
    folder: Option<&'static str>,
    files: BTreeMap<String, String>,
    sources: Vec<&'static str>,
    extra_vars: Vec<&'static str>,
    ansible_dir: Option<&'static str>,
    env: Vec<(&'static str, &'static str)>,
    agent: Vec<&'static str>,
    before: Vec<&'static str>,
    limit: Option<&'static str>,
    arguments: Option<&'static str>,
    typed: Vec<(&'static str, &'static str)>,
    edit: Option<&'static str>,
    narrowed: Option<&'static str>,
    settings: Option<Value>,
    shows: Vec<&'static str>,
    is_outright: bool,
    is_hidden: bool,
}

impl Row {
    /// Hosts kept in hosts.ini: a (10.99.0.1, group web) and b (10.99.0.2, group db). One play records them all.
    pub fn kept() -> Self {
        Self::default().sources(&["hosts.ini"]).file("hosts.ini", HOSTS).play("hosts: all")
    }

    /// The same hosts from Terraform, so that baobab also waits for them and pins their keys.
    pub fn made() -> Self {
        Self { is_made: true, ..Self::default() }.play("hosts: all")
    }

    /// One that starts with `#!` is executable. `../home/` is the home folder, and `@INV@` the inventory's.
    pub fn file(mut self, path: &str, text: &str) -> Self {
        let inventory = if self.is_made { "environments/lab/inventory" } else { "." };
        self.files.insert(path.replace("@INV@", inventory), text.replace("RECORD", RECORD));
        self
    }

    pub fn cfg(self, text: &str) -> Self {
        self.file("ansible.cfg", text)
    }

    pub fn site(self, text: &str) -> Self {
        self.file("playbooks/site.yml", text)
    }

    /// A site of one play with these keywords, which records its hosts.
    pub fn play(self, keywords: &str) -> Self {
        self.site(&format!("- {{ {keywords}, gather_facts: false, tasks: [RECORD] }}\n"))
    }

    /// A site of one play whose hosts record this value.
    pub fn records(self, value: &str) -> Self {
        self.play(&format!("hosts: all, vars: {{ v: {} }}", json!(value)))
    }

    pub fn sources(self, sources: &[&'static str]) -> Self {
        Self { sources: sources.into(), ..self }
    }

    pub fn extra_vars(self, extra_vars: &[&'static str]) -> Self {
        Self { extra_vars: extra_vars.into(), ..self }
    }

    /// The name of the lab's folder.
    pub fn under(self, folder: &'static str) -> Self {
        Self { folder: Some(folder), ..self }
    }

    /// The folder of the lab that Ansible runs in.
    pub fn run_in(self, folder: &'static str) -> Self {
        Self { ansible_dir: Some(folder), ..self }
    }

    pub fn env(mut self, name: &'static str, value: &'static str) -> Self {
        self.env.push((name, value));
        self
    }

    /// An agent with these keys of the home folder. Those that aren't there are made, and no machine takes them.
    pub fn agent(self, keys: &[&'static str]) -> Self {
        Self { agent: keys.into(), ..self }
    }

    /// A shell command that completes the lab.
    pub fn before(mut self, script: &'static str) -> Self {
        self.before.push(script);
        self
    }

    pub fn limit(self, pattern: &'static str) -> Self {
        Self { limit: Some(pattern), ..self }
    }

    /// For `ansible-playbook`, and for `deploy` after `--`.
    pub fn arguments(self, arguments: &'static str) -> Self {
        Self { arguments: Some(arguments), ..self }
    }

    /// On a terminal, where a question for a password that holds `word` gets `answer`.
    pub fn types(mut self, word: &'static str, answer: &'static str) -> Self {
        self.typed.push((word, answer));
        self
    }

    /// baobab runs, and runs with `--changed` after this shell command. Plain Ansible runs in full both times.
    /// What each host recorded last is compared.
    pub fn edited(self, script: &'static str) -> Self {
        Self { edit: Some(script), ..self }
    }

    /// What baobab runs after the edit, in the place of `up --changed`.
    pub fn narrowed(self, command: &'static str) -> Self {
        Self { narrowed: Some(command), ..self }
    }

    /// Only the run finds the way to the hosts. baobab's wait can but run out, so it is kept short.
    pub fn hidden(self) -> Self {
        Self { is_hidden: true, ..self }
    }

    /// Keys of baobab's that mean nothing to Ansible.
    pub fn settings(self, settings: Value) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// A part of what plain Ansible records, which shows that the row does what its name says.
    pub fn shows(mut self, part: &'static str) -> Self {
        self.shows.push(part);
        self
    }

    /// The whole record, where plain Ansible itself reaches the wrong machine.
    pub fn outright(self, lines: &[&'static str]) -> Self {
        Self { shows: lines.into(), is_outright: true, ..self }
    }

    pub fn compare(&self) {
        assert!(!self.shows.is_empty(), "the row says nothing of what it expects");
        let expected =
            if self.is_outright { self.shows.iter().map(ToString::to_string).collect() } else { self.plain() };
        let (lab, _servers) = self.lab();
        lab.write(Lab::MAIN_TF, if self.is_made { MACHINES } else { "locals {}\n" });
        lab.write(Lab::SETTINGS, self.all_settings().to_string());
        let line = match (self.arguments, self.limit) {
            (Some(arguments), _) => format!("baobab deploy lab -- {arguments}"),
            (None, Some(pattern)) => format!("baobab up lab --yes --limit '{pattern}'"),
            (None, None) => "baobab up lab --yes".into(),
        };
        let mut run = self.run(with_accounts(&lab, &format!("exec {line}"))).ok();
        if let Some(edit) = self.edit {
            lab.sh(edit).ok();
            let narrowed = self.narrowed.unwrap_or("up lab --yes --changed");
            run = self.run(with_accounts(&lab, &format!("exec baobab {narrowed}"))).ok();
        }
        assert_eq!(self.outcome(&lab), expected, "baobab (left) differs from Ansible (right)\n{run}");
    }

    fn plain(&self) -> Vec<String> {
        let (lab, _servers) = self.lab();
        let up = if self.ansible_dir.is_some() { "../" } else { "" };
        let mut words = vec![format!("{up}playbooks/site.yml")];
        if self.is_made {
            lab.write(Lab::HOSTS, BY_HAND);
            words.push(format!("--inventory={up}environments/lab/inventory"));
        }
        words.extend(self.sources.iter().map(|source| format!("--inventory={up}{source}")));
        words.extend(self.extra_vars.iter().map(|vars| match vars.strip_prefix('@') {
            Some(file) => format!("--extra-vars=@{up}{file}"),
            None => format!("--extra-vars={vars}"),
        }));
        words.extend(self.limit.map(|pattern| format!("--limit={pattern}")));
        let words = shlex::try_join(words.iter().map(String::as_str)).unwrap();
        let line = format!("exec ansible-playbook {words} {}", self.arguments.unwrap_or_default());
        let once = || {
            let run = self.run(with_accounts(&lab, &line).dir(self.ansible_dir.unwrap_or(".")));
            assert_eq!(run.code, 0, "the row is wrong: plain Ansible fails\n{run}");
        };
        once();
        if let Some(edit) = self.edit {
            let first = self.outcome(&lab);
            lab.sh(edit).ok();
            once();
            assert_ne!(self.outcome(&lab), first, "the row is wrong: its edit changes nothing");
        }
        let outcome = self.outcome(&lab);
        for part in &self.shows {
            assert!(outcome.iter().any(|line| line.contains(part)), "the row is wrong: no {part:?} in {outcome:#?}");
        }
        outcome
    }

    fn all_settings(&self) -> Value {
        let mut settings = self.settings.clone().unwrap_or_default();
        settings["ssh"] = json!({ "timeout": if self.is_hidden { 1 } else { 40 } });
        settings["ansible"] = json!({ "dir": self.ansible_dir.unwrap_or(".") });
        if !self.sources.is_empty() {
            settings["inventory"] = json!({ "sources": self.sources, "generate": self.is_made });
        }
        if !self.extra_vars.is_empty() {
            settings["ansible"]["extra_vars"] = json!(self.extra_vars);
        }
        settings
    }

    fn lab(&self) -> (Lab, Vec<Process>) {
        let mut lab = Lab::empty();
        if let Some(folder) = self.folder {
            lab.root.set_file_name(folder);
            std::fs::create_dir(&lab.root).unwrap();
        }
        let chosen = std::env::var("BAOBAB_TEST_ANSIBLE").ok();
        assert!(chosen.iter().all(|folder| Path::new(folder).join("ansible-playbook").is_file()), "none in {chosen:?}");
        let path =
            [Some(lab.home.join("bin").display().to_string()), chosen, Some(lab.sh("printf %s \"$PATH\"").stdout)];
        lab.set_env("PATH", path.into_iter().flatten().collect::<Vec<_>>().join(":"));
        lab.set_env("USER", "me");
        lab.set_env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3");
        let root = lab.root.display().to_string();
        self.env.iter().for_each(|(name, value)| lab.set_env(name, value.replace("@LAB@", &root)));

        let mut servers = machines::start(&lab);
        for (path, text) in &self.files {
            match text.replace("@LAB@", &root).split_once("#!/bin/sh\n") {
                Some(("", body)) => lab.script(path, body),
                _ => lab.write(path, text.replace("@LAB@", &root)),
            };
        }
        if !self.agent.is_empty() {
            servers.push(self.start_agent(&mut lab));
        }
        self.before.iter().for_each(|script| drop(with_accounts(&lab, script).run().ok()));
        (lab, servers)
    }

    fn start_agent(&self, lab: &mut Lab) -> Process {
        let socket = lab.home.join("agent");
        let mut agent = lab.program("ssh-agent -D -a").arg(&socket).spawn();
        agent.wait_until("the agent listens", || socket.exists());
        lab.set_env("SSH_AUTH_SOCK", &socket);
        for key in &self.agent {
            if !lab.home.join(key).exists() {
                machines::keygen(lab, key);
            }
            lab.program("ssh-add -q").arg(lab.home.join(key)).run().ok();
        }
        agent
    }

    fn run(&self, call: Call<'_>) -> Run {
        if self.typed.is_empty() {
            return call.run();
        }
        let (mut terminal, mut answered) = (call.pty(), 0);
        let began = std::time::Instant::now();
        wait_until("it ends", || {
            let raw = terminal.raw();
            let fresh = console::strip_ansi_codes(raw.get(answered..).unwrap_or_default()).to_lowercase();
            let question = fresh.trim_end().lines().last().filter(|line| line.contains("password")).unwrap_or_default();
            if let Some((_, answer)) = self.typed.iter().find(|(word, _)| question.contains(word))
                && !terminal.echoes()
            {
                terminal.press(&format!("{answer}\n"));
                answered = raw.len();
            }
            // A child that reads the terminal from the background is stopped for good.
            terminal.so_far().code != -1 || began.elapsed().as_secs() > 120
        });
        terminal.so_far()
    }

    fn outcome(&self, lab: &Lab) -> Vec<String> {
        let mut lines = machines::recorded(lab);
        if self.edit.is_some() {
            let by_host = lines.iter().map(|line| (line.split(' ').next(), line.clone()));
            lines = by_host.collect::<BTreeMap<_, _>>().into_values().collect();
        }
        lines.sort();
        lines
    }
}
