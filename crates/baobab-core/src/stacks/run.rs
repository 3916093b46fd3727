//! One stack through one run.

use std::collections::BTreeSet;

use crate::error::problem;
use crate::event::Problem;
use crate::fleet::{self, Host, Outputs, Reading};
use crate::machine::Machine;
use crate::names::{self, HostName};
use crate::terraform::{Changes, Inputs, Mode, Root, State};

static NO_OUTPUTS: Outputs = Outputs::new();

pub struct StackRun<'a> {
    pub root: Root<'a>,
    /// `--stack` leaves it in.
    pub chosen: bool,
    /// How it is to be planned.
    pub mode: Mode,
    /// The stacks that Terragrunt says come before it.
    pub after: BTreeSet<&'a str>,
    /// One of those has been applied since Terragrunt described it.
    pub is_outdated: bool,
    /// It is a unit of a tree in which another may be what lists the hosts.
    pub may_lack_hosts: bool,
    /// A host that its outputs may lack, since its apply kept to that host.
    pub lists_besides: Option<(HostName, Host)>,
    /// None until it has been read.
    state: Option<State>,
    standing: Standing,
}

enum Standing {
    Open,
    /// Its state is as this run will leave it.
    Settled,
    Planned(Box<Changes>, Inputs),
    Waiting(String),
}

impl<'a> StackRun<'a> {
    pub fn new(root: Root<'a>, chosen: bool) -> Self {
        Self {
            root,
            chosen,
            mode: Mode::default(),
            after: BTreeSet::new(),
            is_outdated: false,
            may_lack_hosts: false,
            lists_besides: None,
            state: None,
            standing: Standing::Open,
        }
    }

    pub fn name(&self) -> &'a str {
        &self.root.stack.name
    }

    /// The stacks that come before this one.
    pub fn needs(&self) -> BTreeSet<&'a str> {
        &self.root.stack.needs() | &self.after
    }

    pub fn state(&self) -> Option<&State> {
        self.state.as_ref()
    }

    pub fn state_is_empty(&self) -> bool {
        self.state.as_ref().is_none_or(State::is_empty)
    }

    pub fn changes(&self) -> Option<&Changes> {
        self.planned().map(|(changes, _)| changes)
    }

    pub fn planned(&self) -> Option<(&Changes, &Inputs)> {
        if let Standing::Planned(changes, inputs) = &self.standing { Some((changes, inputs)) } else { None }
    }

    pub fn waits_for(&self) -> Option<&str> {
        if let Standing::Waiting(why) = &self.standing { Some(why) } else { None }
    }

    pub fn needs_plan(&self) -> bool {
        self.chosen && !matches!(self.standing, Standing::Settled)
    }

    pub fn will_change(&self) -> bool {
        self.waits_for().is_some() || self.changes().is_some_and(Changes::has_changes)
    }

    /// As they will be once its plan is applied.
    pub fn outputs(&self) -> &Outputs {
        let stored = self.state.as_ref().map(|state| &state.outputs);
        self.changes().map(|changes| &changes.outputs).or(stored).unwrap_or(&NO_OUTPUTS)
    }

    /// Lets go of its text, the largest thing that a run would hold. An apply reads the state again.
    pub fn saw(&mut self, state: State) {
        self.saw_with_text(State { text: String::new(), ..state });
    }

    /// For a command that keeps a copy of this very reading.
    pub fn saw_with_text(&mut self, state: State) {
        self.state = Some(state);
    }

    pub fn take_plan(&mut self, changes: Changes, inputs: Inputs) {
        self.standing = Standing::Planned(Box::new(changes), inputs);
    }

    pub fn wait(&mut self, why: String) {
        self.standing = Standing::Waiting(why);
    }

    pub fn settle(&mut self) {
        self.standing = Standing::Settled;
    }

    /// Drops its plan, so that it is planned afresh if it is chosen.
    pub fn reopen(&mut self, chosen: bool, mode: Mode) {
        (self.chosen, self.mode, self.standing) = (chosen, mode, Standing::Open);
    }

    /// The machines that are there now, as its plan has them, or else its state.
    pub fn old_machines(&mut self) -> Vec<&mut Machine> {
        match (&mut self.standing, &mut self.state) {
            (Standing::Planned(changes, _), _) => changes.old_machines().collect(),
            (_, Some(state)) => state.machines().collect(),
            (_, None) => Vec::new(),
        }
    }

    /// The machines that its plan leaves.
    pub fn new_machines(&mut self) -> Vec<&mut Machine> {
        match &mut self.standing {
            Standing::Planned(changes, _) => changes.new_machines().collect(),
            _ => Vec::new(),
        }
    }

    /// The hosts in `outputs`, if the stack has any and the output is there.
    pub fn read(&self, outputs: &Outputs) -> Option<Reading> {
        let shape = self.root.stack.hosts.as_ref().filter(|_| self.root.env.generate)?;
        fleet::read_outputs(outputs, shape, self.name(), &self.root.place())
    }

    pub fn outline(&self, outputs: &Outputs) -> Option<Reading> {
        let shape = self.root.stack.hosts.as_ref().filter(|_| self.root.env.generate)?;
        fleet::outline(outputs, shape, self.name())
    }

    pub fn lacks_output(&self) -> Option<Problem> {
        let shape = self.root.stack.hosts.as_ref().filter(|_| self.root.env.generate && !self.may_lack_hosts)?;
        let (name, declared) = (self.name(), &self.root.source.outputs);
        let missing = shape.outputs.iter().find(|output| match self.changes() {
            Some(plan) => !plan.outputs.contains_key(*output),
            None => {
                !declared.contains_key(*output) && self.root.source.unread.is_empty() && !self.root.source.is_partial
            }
        })?;
        let others = match declared.is_empty() {
            true => String::new(),
            false => format!(" (it has {})", names::list(declared.keys())),
        };
        let name = self.root.stack.tree.as_deref().unwrap_or(name);
        let hint = format!(
            "add it, name another in stacks.{name}.hosts.output{others}, or set hosts: false or inventory.generate: false"
        );
        Some(problem(format!("there is no output {missing}")).at(self.root.place()).hint(hint))
    }
}
