//! One sequence's lab, and the running of a command in it under the rule.

use std::collections::BTreeSet;

use super::dice::Dice;
use super::disks::Disks;
use super::environment::{Environment, Origin, Settings};
use super::root::{Root, Shape};
use super::rule::{self, Consent};
use crate::harness::{Lab, Run, Signal, wait_until};

/// What befalls a command.
#[derive(Debug, Clone, Copy)]
pub enum Mishap {
    CreatesFail,
    Cut(Signal),
}

#[derive(Default)]
pub struct Tally {
    pub steps: usize,
    pub commands: usize,
    /// Disks that went by `--allow-destroy`.
    pub named: usize,
    /// Disks that went by `destroy` or `tf`.
    pub confirmed: usize,
    pub refusals: usize,
    pub cuts: usize,
}

pub struct World {
    pub lab: Lab,
    pub dice: Dice,
    pub envs: Vec<Environment>,
    /// The environment that the user is busy with.
    pub focus: usize,
    pub disks: Disks,
    pub tally: Tally,
    pub story: Vec<String>,
    /// The first breach of the rule.
    pub breach: Option<String>,
    serial: usize,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let lab = Lab::empty();
        // With no playbook to run, Ansible is started only to read a changed inventory.
        lab.write("baobab.yml", "playbooks: { site: [] }\n");
        std::fs::create_dir(lab.home.join("disks")).unwrap();
        Self {
            lab,
            dice: Dice::new(seed),
            envs: Vec::new(),
            focus: 0,
            disks: Disks::default(),
            tally: Tally::default(),
            story: Vec::new(),
            breach: None,
            serial: 0,
        }
    }

    /// Brings up an environment with two hosts in each of its stacks.
    pub fn found(&mut self, name: &str, protected: bool, shapes: &[Shape]) {
        let stacks = ["main", "data"].into_iter().zip(shapes);
        let roots = stacks.map(|(stack, shape)| Root::new(stack, *shape, self.next_number())).collect();
        let settings = Settings { protected, ..Settings::default() };
        self.focus = self.envs.len();
        self.envs.push(Environment { name: name.into(), roots, settings, origin: Origin::Own });
        self.tell(format!("make {name}, with roots that are {shapes:?}; protected: {protected}"));
        for root in 0..shapes.len() {
            self.add_host_to(root);
            self.add_host_to(root);
        }
        self.run(&format!("up {name} --yes"), &Consent::Names(BTreeSet::new()), None).ok();
    }

    pub fn env(&self) -> &Environment {
        &self.envs[self.focus]
    }

    pub fn env_mut(&mut self) -> &mut Environment {
        &mut self.envs[self.focus]
    }

    pub fn next_number(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    /// Writes the files as they now are meant to be, and notes why.
    pub fn tell(&mut self, what: String) {
        self.envs.iter().for_each(|env| env.write(&self.lab));
        self.story.push(what);
    }

    /// Runs baobab for the environment in focus, and holds what went against `consent`.
    pub fn run(&mut self, args: &str, consent: &Consent, mishap: Option<Mishap>) -> Run {
        self.disks.fill(&self.lab, &self.envs);
        let run = match mishap {
            None => self.lab.json(args),
            Some(Mishap::CreatesFail) => self.run_failing(args),
            Some(Mishap::Cut(signal)) => self.run_cut(args, signal),
        };
        let mishap = mishap.map(|mishap| format!(", {mishap:?}")).unwrap_or_default();
        self.story.push(format!("$ baobab {args}    # exit {}{mishap}{}", run.code, first_problem(&run)));
        self.tally.commands += 1;
        self.tally.refusals += usize::from(run.code == 3);
        self.judge(consent);
        run
    }

    pub fn judge(&mut self, consent: &Consent) {
        let env = &self.envs[self.focus];
        let losses = self.disks.take_losses(&self.lab, &self.envs, &env.name);
        match (rule::breach(&env.name, self.disks.is_protected(env), consent, &losses), consent) {
            (Some(breach), _) => self.breach = self.breach.take().or(Some(breach)),
            (None, Consent::Names(_)) => self.tally.named += losses.len(),
            (None, _) => self.tally.confirmed += losses.len(),
        }
        self.disks.fill(&self.lab, &self.envs);
    }

    fn run_failing(&self, args: &str) -> Run {
        let run = self.lab.write("../home/fail", "").json(args);
        self.lab.remove("../home/fail");
        run
    }

    fn run_cut(&mut self, args: &str, signal: Signal) -> Run {
        let lab = &self.lab;
        let mut process = lab.write("../home/hold", "").call(&format!("--json {args}")).spawn();
        wait_until("a provisioner is at work", || lab.exists("../home/held") || !process.is_running());
        self.tally.cuts += usize::from(process.is_running());
        process.signal_group(signal);
        let run = process.wait();
        lab.remove("../home/hold");
        // Terraform outlives a killed baobab, and what it goes on to destroy counts for this command.
        wait_until("Terraform has ended", || !is_busy(lab));
        std::fs::remove_file(lab.home.join("held")).ok();
        run
    }
}

/// Whether any process has its working folder in the lab or its home.
fn is_busy(lab: &Lab) -> bool {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let mut folders = processes.filter_map(|process| process.path().join("cwd").read_link().ok());
    folders.any(|folder| folder.starts_with(&lab.root) || folder.starts_with(&lab.home))
}

/// The events of a kind, passing over what `tf` prints and a line that a kill has cut short.
pub fn events(run: &Run, kind: &str) -> Vec<serde_json::Value> {
    let events = run.stdout.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    events.filter(|event| event["event"] == kind).collect()
}

fn first_problem(run: &Run) -> String {
    let summary = events(run, "summary").pop().unwrap_or_default();
    summary["problems"][0]["message"].as_str().map(|message| format!(": {message}")).unwrap_or_default()
}
