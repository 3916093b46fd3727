//! The hosts of all stacks as one fleet, and the guard against a state that has lost them.

use std::collections::{BTreeMap, BTreeSet};

use super::stacks::{Stacks, Standing, Unit};
use super::{Picture, consent};
use crate::error::{Result, gather, problem};
use crate::event::Problem;
use crate::fleet::{self, Fleet, Host, Reading};
use crate::inventory::Written;
use crate::names;
use crate::terraform::Outputs;

#[derive(Default)]
pub struct Census {
    pub fleet: Fleet,
    /// Hosts of which something is unknown until apply.
    pub unsure: BTreeSet<String>,
    /// There may be more hosts than these.
    pub partial: bool,
    /// What a machine may be known by → its host.
    pub known: BTreeMap<String, String>,
    pub problems: Vec<Problem>,
}

impl Unit<'_> {
    /// The hosts in `outputs`, if the stack has any and the output is there.
    pub fn read(&self, outputs: &Outputs) -> Option<Reading> {
        let shape = self.root.stack.hosts.as_ref().filter(|_| self.root.env.generate)?;
        fleet::read_outputs(outputs, shape, self.name(), &self.root.place())
    }

    fn lacks_output(&self) -> Option<Problem> {
        let shape = self.root.stack.hosts.as_ref().filter(|_| self.root.env.generate)?;
        let (name, declared) = (self.name(), &self.root.source.outputs);
        let missing = shape.outputs.iter().find(|output| match self.plan() {
            Some(plan) => !plan.outputs.contains_key(*output),
            None => !declared.contains_key(*output) && self.root.source.unread.is_empty(),
        })?;
        let others = match declared.is_empty() {
            true => String::new(),
            false => format!(" (it has {})", names::list(declared.keys())),
        };
        let hint = format!(
            "add it, name another in stacks.{name}.hosts.output{others}, or set hosts: false or inventory.generate: false"
        );
        Some(problem(format!("there is no output {missing}")).at(self.root.place()).hint(hint))
    }
}

impl Stacks<'_> {
    fn census(&self, written: &Written) -> Census {
        let (mut census, mut hosts) = (Census::default(), Vec::new());
        for unit in &self.units {
            let before = unit.plan().and_then(|plan| unit.read(&plan.outputs_before));
            census.known.extend(before.into_iter().flat_map(|reading| reading.keys));
            let lacking = unit.lacks_output().filter(|_| !unit.mode.destroy);
            let reading = unit.read(&unit.outputs);
            let is_open = matches!(unit.standing, Standing::Waiting(_) | Standing::Unread) || lacking.is_some();
            let is_partial = is_open || reading.as_ref().is_some_and(|reading| reading.partial);
            let keeps_old = is_partial || (!unit.chosen && reading.is_none());
            census.partial |= is_partial || (keeps_old && unit.root.stack.hosts.is_some());
            census.problems.extend(lacking);

            let mut reading = reading.unwrap_or_default();
            let is_new = |name| !reading.hosts.iter().any(|(other, _)| other == name);
            let old =
                written.fleet.iter().filter(|(name, host)| keeps_old && host.stack == unit.name() && is_new(*name));
            hosts.extend(old.map(|(name, host)| (name.clone(), host.clone())));
            hosts.append(&mut reading.hosts);
            census.known.append(&mut reading.keys);
            census.unsure.append(&mut reading.unsure);
            census.problems.append(&mut reading.problems);
            reading.notes.into_iter().for_each(|note| self.session.reporter.note(note));
        }
        let (fleet, twice) = fleet::join(hosts, &|host: &Host| self.unit(&host.stack).root.place());
        let names: Vec<String> = census.known.values().cloned().collect();
        let names = names.into_iter().chain(written.fleet.keys().chain(fleet.keys()).map(ToString::to_string));
        census.known.extend(names.map(|name| (name.clone(), name)));
        census.problems.extend(twice);
        // Terraform may be about to write the user's own inventory.
        census.partial |= !self.session.env.generate && self.plans().any(|(_, plan)| plan.has_changes());
        Census { fleet, ..census }
    }

    /// What each machine may be known by → its host.
    pub fn known_hosts(&self, written: &Written) -> BTreeMap<String, String> {
        self.census(written).known
    }

    /// The lab as the stacks now describe it. Each planned machine is given its host.
    pub async fn picture(&mut self) -> Result<Picture> {
        let written = Written::read(&self.session.env)?;
        let census = self.census(&written);
        let picture = Picture::draw(self.session, written, census, self.public_key.as_deref(), None).await?;
        self.name_machines(&picture.census.known);
        Ok(picture)
    }

    pub fn name_machines(&mut self, known: &BTreeMap<String, String>) {
        for unit in &mut self.units {
            if let Standing::Planned(plan) = &mut unit.standing {
                plan.name_machines(known);
            }
        }
    }

    /// The picture once nothing is unknown, checked again.
    pub async fn applied_picture(&mut self) -> Result<Picture> {
        let picture = self.picture().await?;
        picture.check(self.session)?;
        consent::to_losses(self.session, &picture.zone_losses(self.session, &BTreeSet::new())).await?;
        Ok(picture)
    }

    /// An empty state beside an inventory with hosts is a fresh clone or a lost file, not an empty lab.
    pub fn refuse_lost_state(&self, written: &Written) -> Result<()> {
        let (env, journal) = (&self.session.env, self.session.journal());
        let check = |unit: &Unit<'_>| {
            let is_its = |host: &Host| host.stack == unit.name() || env.stack(&host.stack).is_err();
            let lost = written.fleet.iter().filter(|(name, host)| is_its(host) && !journal.touched.contains(&***name));
            let lost: Vec<_> = lost.map(|(name, _)| name).collect();
            if lost.is_empty() {
                return Ok(());
            }
            let listed = format!("{} lists {}", env.lab.show(&env.hosts_file()), names::list(lost));
            let hint = format!(
                "restore the state, or set up the backend that has it; if these hosts are really gone, \
                 `baobab up {0} --start-afresh` makes them anew and `baobab inventory {0} --start-afresh` forgets them",
                env.name
            );
            let empty = problem(format!("the state of {} is empty, but the inventory has hosts", unit.root.place()));
            Err(empty.with([format!("state: {}", unit.root.backend.place()), listed]).hint(hint).refusal())
        };
        let has_hosts = |unit: &&Unit<'_>| unit.chosen && unit.root.stack.hosts.is_some();
        let empty = self.units.iter().filter(has_hosts).filter(|unit| unit.state_is_empty);
        gather(empty.filter(|_| !self.session.options.start_afresh).map(check)).map(drop)
    }
}
