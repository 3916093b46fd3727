//! The commands that users type, with flags that are right, wrong or missing. One that doesn't fit gives `None`.

use std::collections::BTreeSet;

use super::edits::NAMES;
use super::root::Machine;
use super::rule::Consent;
use super::world::{Mishap, World, events};
use crate::harness::{Run, Signal};

/// The names that a command's plans ask for.
fn asked_for(run: &Run) -> BTreeSet<String> {
    let plans = events(run, "plan");
    let losses = plans.iter().flat_map(|plan| plan["losses"].as_array()).flatten();
    losses.map(|loss| loss["name"].as_str().unwrap().into()).collect()
}

fn confirm_flag(confirm: Option<&str>) -> String {
    match confirm {
        None => String::new(),
        Some("") => " --confirm".into(),
        Some(name) => format!(" --confirm={name}"),
    }
}

impl World {
    pub fn up(&mut self) -> Option<()> {
        let mishap = self.some_mishap();
        self.insist(&format!("up {} --yes", self.env().name), mishap)
    }

    /// Adds a host, whose create then fails or is cut.
    pub fn half_make(&mut self) -> Option<()> {
        self.add_host()?;
        let mishap = if self.dice.one_in(3) { Mishap::Cut(Signal::SIGINT) } else { Mishap::CreatesFail };
        self.insist(&format!("up {} --yes", self.env().name), Some(mishap))
    }

    /// Moves a host and applies only its new stack, so that two machines have one name. Then both are to go.
    pub fn half_move(&mut self) -> Option<()> {
        let to = self.move_host_between_stacks()?;
        let (env, stack) = (self.env().name.clone(), self.env().roots[to].stack);
        let args = format!("tf {env} --stack {stack} --confirm={env} -- apply -auto-approve");
        self.run(&args, &Consent::Terraform(Some(env)), None);
        self.bump_generation_of(to, 0)
    }

    /// After this, no state that was lost is brought back.
    pub fn start_afresh(&mut self) -> Option<()> {
        self.env_mut().roots.iter_mut().for_each(|root| root.lost_state = None);
        self.insist(&format!("up {} --yes --start-afresh", self.env().name), None)
    }

    /// Half of the plans are applied at once, and the others wait while the lab changes.
    pub fn save_plan(&mut self) -> Option<()> {
        self.run(&format!("plan {} --out {}", self.env().name, self.plan_file()), &Consent::Nothing, None);
        if self.dice.one_in(2) {
            self.apply_saved_plan();
        }
        Some(())
    }

    pub fn apply_saved_plan(&mut self) -> Option<()> {
        if !self.lab.exists(&self.plan_file()) {
            return None;
        }
        let mishap = self.some_mishap();
        self.insist(&format!("up {} --plan {}", self.env().name, self.plan_file()), mishap)
    }

    /// Often while a change to some host is pending.
    pub fn rebuild(&mut self) -> Option<()> {
        if self.dice.one_in(3) {
            self.bump_generation();
        }
        let mut machines = self.listed_machines();
        let mut hosts = Vec::new();
        for _ in 0..=self.dice.below(3) {
            if let Some(index) = self.dice.index(&machines) {
                hosts.push(machines.remove(index).name);
            }
        }
        if hosts.is_empty() {
            return None;
        }
        let mishap = self.some_mishap();
        self.insist(&format!("rebuild {} {} --yes", self.env().name, hosts.join(" ")), mishap)
    }

    pub fn destroy(&mut self) -> Option<()> {
        let (confirm, mishap) = (self.some_confirm(), self.some_mishap());
        let args = format!("destroy {}{}", self.env().name, confirm_flag(confirm.as_deref()));
        self.run(&args, &Consent::Destroy(confirm), mishap);
        Some(())
    }

    pub fn inventory(&mut self) -> Option<()> {
        self.run(&format!("inventory {}", self.env().name), &Consent::Nothing, None);
        Some(())
    }

    pub fn terraform(&mut self) -> Option<()> {
        let stack = self.dice.pick(self.envs[self.focus].listed_roots())?.stack;
        let (confirm, verb) = (self.some_confirm(), self.dice.pick(&["apply", "apply", "destroy"])?);
        let flag = confirm_flag(confirm.as_deref());
        let args = format!("tf {} --stack {stack}{flag} -- {verb} -auto-approve", self.env().name);
        self.run(&args, &Consent::Terraform(confirm), None);
        Some(())
    }

    pub fn taint(&mut self) -> Option<()> {
        let mut machines = self.listed_machines();
        machines.retain(|machine| !machine.tainted);
        let machine = self.dice.pick(&machines)?;
        self.mark("taint", &machine)
    }

    /// Puts a tainted machine to use, and may soon think better of it.
    pub fn untaint(&mut self) -> Option<()> {
        let mut machines = self.listed_machines();
        machines.retain(|machine| machine.tainted);
        let machine = self.dice.pick(&machines)?;
        self.mark("untaint", &machine);
        if self.dice.one_in(2) {
            self.mark("taint", &machine);
        }
        Some(())
    }

    fn mark(&mut self, verb: &str, machine: &Machine) -> Option<()> {
        let (env, Machine { stack, address, .. }) = (&self.env().name, machine);
        self.run(&format!("tf {env} --stack {stack} --confirm={env} -- {verb} '{address}'"), &Consent::Nothing, None);
        Some(())
    }

    /// Runs a command with no names or random ones, and then mostly again with those that it asked for.
    fn insist(&mut self, args: &str, mishap: Option<Mishap>) -> Option<()> {
        let guessed = if self.dice.one_in(3) { self.some_names() } else { BTreeSet::new() };
        let first = self.run_naming(args, guessed.clone(), mishap);
        let asked = asked_for(&first);
        if !asked.is_subset(&guessed) && self.breach.is_none() && !self.dice.one_in(5) {
            self.run_naming(args, asked, mishap);
        }
        Some(())
    }

    fn run_naming(&mut self, args: &str, names: BTreeSet<String>, mishap: Option<Mishap>) -> Run {
        let flags: String = names.iter().map(|name| format!(" --allow-destroy '{name}'")).collect();
        self.run(&format!("{args}{flags}"), &Consent::Names(names), mishap)
    }

    fn some_names(&mut self) -> BTreeSet<String> {
        let mut words: Vec<String> = self.listed_machines().iter().flat_map(Machine::names).collect();
        words.extend(NAMES.map(String::from));
        (0..=self.dice.below(4)).filter_map(|_| self.dice.pick(&words)).collect()
    }

    fn some_confirm(&mut self) -> Option<String> {
        match self.dice.below(8) {
            0 => None,
            1 => self.dice.pick(&self.envs).map(|env| env.name),
            2 | 3 => Some(self.env().name.clone()),
            _ => Some(String::new()),
        }
    }

    fn some_mishap(&mut self) -> Option<Mishap> {
        match self.dice.below(12) {
            0 => Some(Mishap::CreatesFail),
            1 => Some(Mishap::Cut(Signal::SIGINT)),
            2 => Some(Mishap::Cut(Signal::SIGKILL)),
            _ => None,
        }
    }

    fn listed_machines(&self) -> Vec<Machine> {
        let env = self.env();
        env.listed_roots().iter().flat_map(|root| root.machines(&self.lab, &env.name)).collect()
    }

    fn plan_file(&self) -> String {
        format!("../{}.baobab-plan", self.env().name)
    }
}
