//! An environment's stacks through one run.
//!
//! Stacks are planned in waves: each as soon as those that it needs have been, and side by side. A stack
//! whose inputs are unknown until another has been applied waits, and is planned in a later round.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use crate::error::{Error, Kind, Result, fail_on, gather, problem};
use crate::names::{self, count};
use crate::session::Session;
use crate::terraform::{Inputs, Mode, Outputs, Plan, Root, State, has_unknown};

pub struct Unit<'a> {
    pub root: Root<'a>,
    /// `--stack` leaves it in.
    pub chosen: bool,
    pub mode: Mode,
    pub inputs: Inputs,
    pub standing: Standing,
    /// As they will be once its plan is applied.
    pub outputs: Outputs,
    pub state_is_empty: bool,
}

pub enum Standing {
    Unread,
    /// Its state is as this run will leave it.
    Settled,
    Planned(Box<Plan>),
    Waiting(String),
}

pub struct Stacks<'a> {
    pub session: &'a Session<'a>,
    pub units: Vec<Unit<'a>>,
    pub public_key: Option<String>,
}

impl<'a> Unit<'a> {
    pub fn new(root: Root<'a>, chosen: bool) -> Self {
        let (mode, inputs, outputs) = Default::default();
        Self { root, chosen, mode, inputs, standing: Standing::Unread, outputs, state_is_empty: true }
    }

    pub fn name(&self) -> &'a str {
        &self.root.stack.name
    }

    pub fn plan(&self) -> Option<&Plan> {
        if let Standing::Planned(plan) = &self.standing { Some(plan) } else { None }
    }

    pub fn take_plan(&mut self, plan: Plan) {
        (self.outputs, self.state_is_empty) = (plan.outputs.clone(), plan.state_was_empty);
        self.standing = Standing::Planned(Box::new(plan));
    }

    pub fn take_state(&mut self, state: State) {
        (self.state_is_empty, self.standing) = (state.is_empty(), Standing::Settled);
        self.outputs = state.outputs;
    }

    fn will_change(&self) -> bool {
        matches!(self.standing, Standing::Waiting(_)) || self.plan().is_some_and(Plan::has_changes)
    }
}

impl<'a> Stacks<'a> {
    /// Contacts nothing.
    pub async fn load(session: &'a Session<'a>) -> Result<Self> {
        let (chosen, public_key) = (session.chosen_stacks()?, session.public_key().await?);
        let mut units = Vec::new();
        for stack in &session.env.stacks {
            let is_chosen = chosen.iter().any(|other| other.name == stack.name);
            units.push(Unit::new(session.root(stack, public_key.as_deref()).await?, is_chosen));
        }
        Ok(Self { session, units, public_key })
    }

    pub fn guard(&self) -> Result<()> {
        let others = self.session.env.lab.others(&self.session.env);
        gather(self.units.iter().map(|unit| unit.root.guard(&others))).map(drop)
    }

    /// Loads the stacks, makes sure of their states and initialises them. `will_apply` may save an empty state.
    pub async fn open(session: &'a Session<'a>, will_apply: bool) -> Result<Self> {
        let stacks = Self::load(session).await?;
        fail_on(stacks.units.iter().filter(|unit| unit.chosen).flat_map(|unit| unit.root.unconfigured()).collect())?;
        stacks.initialise(will_apply).await?;
        Ok(stacks)
    }

    pub async fn initialise(&self, will_apply: bool) -> Result<()> {
        let options = &self.session.options;
        self.guard()?;
        for Unit { root, chosen, .. } in &self.units {
            if let Some(unsaved) = root.unsaved_state() {
                return Err(unsaved.refusal());
            }
            if self.session.holds_lock() {
                root.follow_backend(options.migrate_state, options.start_afresh).await?;
            }
            root.init_if_needed().await?;
            if will_apply && *chosen {
                root.prove_writable().await?;
            }
        }
        Ok(())
    }

    pub fn unit(&self, name: &str) -> &Unit<'a> {
        self.units.iter().find(|unit| unit.name() == name).expect("the settings name no other stack")
    }

    pub fn plans(&self) -> impl Iterator<Item = (&Unit<'a>, &Plan)> {
        self.units.iter().filter_map(|unit| Some((unit, unit.plan()?)))
    }

    pub fn is_waiting(&self) -> bool {
        self.units.iter().any(|unit| matches!(unit.standing, Standing::Waiting(_)))
    }

    /// Reads the state of each stack that `wanted` picks.
    pub async fn read_states(&mut self, wanted: impl Fn(&Unit<'_>) -> bool) -> Result<()> {
        let units: Vec<&mut Unit<'_>> = self.units.iter_mut().filter(|unit| wanted(unit)).collect();
        let states = gather(join_all(units.iter().map(|unit| unit.root.state())).await)?;
        units.into_iter().zip(states).for_each(|(unit, state)| unit.take_state(state));
        Ok(())
    }

    /// A stack's inputs, or what it has to wait for.
    pub fn inputs_of(&self, unit: &Unit<'_>) -> Result<std::result::Result<Inputs, String>> {
        let (mut inputs, mut unknown) = (Inputs::new(), Vec::new());
        for (variable, (stack, name)) in &unit.root.stack.inputs {
            let from = self.unit(stack);
            match from.outputs.get(name) {
                _ if matches!(from.standing, Standing::Waiting(_)) => unknown.push(format!("{stack}.{name}")),
                Some(output) if has_unknown(&output.value) => unknown.push(format!("{stack}.{name}")),
                Some(output) => {
                    if output.sensitive {
                        self.session.reporter.redactor.borrow_mut().add_within(&output.value);
                    }
                    inputs.insert(variable.clone(), output.value.clone());
                }
                // Terraform stores no output whose value is null.
                None if from.root.source.outputs.contains_key(name) && !from.state_is_empty => {
                    inputs.insert(variable.clone(), serde_json::Value::Null);
                }
                None => {
                    let hint = match from.root.source.outputs.contains_key(name) {
                        true => format!("apply the stack {stack} first"),
                        false => names::suggestion(name, from.root.source.outputs.keys()),
                    };
                    let place = self.session.env.layers.place(&["stacks", unit.name(), "inputs", variable]);
                    return Err(problem(format!("the stack {stack} has no output {name}")).at(place).hint(hint).into());
                }
            }
        }
        Ok(if unknown.is_empty() { Ok(inputs) } else { Err(format!("waits for {}", names::list(unknown))) })
    }

    /// Plans every chosen stack that has not been applied, and reads the others' states.
    pub async fn plan(&mut self) -> Result<()> {
        self.read_states(|unit| !unit.chosen && matches!(unit.standing, Standing::Unread)).await?;
        let open = self.units.iter().filter(|unit| !matches!(unit.standing, Standing::Settled));
        let mut left: BTreeSet<&str> = open.map(Unit::name).collect();
        while !left.is_empty() {
            let is_ready = |unit: &Unit<'_>| left.contains(unit.name()) && unit.root.stack.needs().is_disjoint(&left);
            let wave: Vec<usize> = (0..self.units.len()).filter(|&index| is_ready(&self.units[index])).collect();
            let planned = gather(join_all(wave.iter().map(|&index| self.plan_one(&self.units[index]))).await)?;
            for (index, planned) in wave.into_iter().zip(planned) {
                let unit = &mut self.units[index];
                left.remove(unit.name());
                match planned {
                    Ok((plan, inputs)) => {
                        unit.inputs = inputs;
                        unit.take_plan(plan);
                    }
                    Err(why) => {
                        unit.take_state(unit.root.state().await?);
                        unit.standing = Standing::Waiting(why);
                    }
                }
            }
        }
        Ok(())
    }

    async fn plan_one(&self, unit: &Unit<'_>) -> Result<std::result::Result<(Plan, Inputs), String>> {
        let (reporter, name) = (self.session.reporter, self.session.env.step_name("plan", unit.root.stack));
        let before: Vec<&Unit<'_>> = unit.root.stack.needs().into_iter().map(|name| self.unit(name)).collect();
        let changing = before.iter().find(|other| other.will_change()).map(|other| other.name());
        let reads_states = unit.root.source.resource_types.contains("terraform_remote_state");
        let behind_waiting = before.iter().any(|other| matches!(other.standing, Standing::Waiting(_)));
        let inputs = match (self.inputs_of(unit)?, changing) {
            (Ok(_), Some(other)) if reads_states || behind_waiting => Err(format!("waits for the stack {other}")),
            (inputs, _) => inputs,
        };
        let inputs = match inputs {
            Ok(inputs) => inputs,
            Err(why) => {
                reporter.skipped(&name, &why);
                return Ok(Err(why));
            }
        };
        let step = reporter.step(name)?;
        match (unit.root.plan(&unit.mode, &inputs).await, changing) {
            (Ok(plan), _) => {
                step.done(match plan.changed().count() {
                    0 => "no resource changes".into(),
                    changes => count(changes, "change"),
                });
                Ok(Ok((plan, inputs)))
            }
            // Its provider or its data sources may need what the other stack is about to make.
            (Err(Error { kind: Kind::Failed, mut problems }), Some(other)) if self.unit(other).state_is_empty => {
                let why = format!("can't be planned before the stack {other} exists");
                step.done(&why);
                reporter.warn(problem(format!("the stack {} {why}", unit.name())).with(problems.remove(0).details));
                Ok(Err(why))
            }
            (Err(error), _) => Err(error),
        }
    }
}
