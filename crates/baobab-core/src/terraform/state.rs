//! The state as it stands, and copies of it from before each apply.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::bare::Bare;
use super::{Root, answer};
use crate::error::{Result, problem};
use crate::fleet::Outputs;
use crate::machine::{self, Machine};
use crate::process::Runner;
use crate::store::journal::{Sighting, StateId};
use crate::store::owed::Standing;
use crate::{files, store};

const COPIES: usize = 5;

#[derive(Default)]
pub struct State {
    /// Holds sensitive values in clear.
    pub text: String,
    pub id: StateId,
    pub outputs: Outputs,
    pub objects: Vec<Object>,
}

/// An instance of a managed resource.
pub struct Object {
    pub address: String,
    pub identity: String,
    pub tainted: bool,
    /// A replacement left it beside the one at this address.
    pub deposed: bool,
    pub machine: Option<Machine>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    version: Option<u64>,
    lineage: String,
    serial: u64,
    outputs: Outputs,
    resources: Vec<StoredResource>,
    encrypted_data: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredResource {
    module: Option<String>,
    mode: String,
    r#type: String,
    name: String,
    /// Parsed one at a time, to spare memory.
    instances: Vec<Box<RawValue>>,
}

impl State {
    pub fn read(file: &Path) -> Result<Self> {
        Self::parse(files::read_text(file)?.unwrap_or_default())
    }

    pub fn parse(text: String) -> Result<Self> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let damaged = |cause: String| {
            problem(format!("the state can't be read: {cause}")).hint("restore a copy from .baobab/envs/ENV/stacks/")
        };
        let stored: Stored = serde_json::from_str(&text).map_err(|error| damaged(format!("line {}", error.line())))?;
        if stored.encrypted_data.is_some() {
            return Err(problem("the state is encrypted")
                .hint("move it with `baobab tf ENV -- init -migrate-state`")
                .into());
        }
        if stored.version.is_none() {
            return Err(problem("what stands in the state's place is no state")
                .hint("check the backend's path")
                .into());
        }
        let id = StateId { lineage: stored.lineage, serial: stored.serial };
        let mut state = Self { id, outputs: stored.outputs, text, ..Self::default() };
        for resource in stored.resources.iter().filter(|resource| resource.mode == "managed") {
            let module = resource.module.as_ref().map(|module| format!("{module}.")).unwrap_or_default();
            let is_machine = machine::is_machine(&resource.r#type, &resource.name);
            for instance in &resource.instances {
                let instance: Value =
                    serde_json::from_str(instance.get()).map_err(|_| damaged(resource.name.clone()))?;
                let index = instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
                let address = format!("{module}{}.{}{index}", resource.r#type, resource.name);
                state.objects.push(Object {
                    identity: machine::identity(&resource.r#type, &instance["attributes"]),
                    tainted: instance["status"] == "tainted",
                    deposed: instance["deposed"].is_string(),
                    machine: is_machine.then(|| Machine::new(&address, &instance["attributes"])),
                    address,
                });
            }
        }
        Ok(state)
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.outputs.is_empty()
    }

    pub fn live(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| !object.deposed)
    }

    pub fn machines(&mut self) -> impl Iterator<Item = &mut Machine> {
        self.objects.iter_mut().filter(|object| !object.deposed).filter_map(|object| object.machine.as_mut())
    }

    pub fn standing(&self) -> Standing {
        let sighting = |object: &Object| {
            let (host, tainted) = (object.machine.as_ref()?.host.clone(), object.tainted);
            Some(Sighting { address: object.address.clone(), identity: object.identity.clone(), host, tainted })
        };
        Standing::new(self.id.clone(), self.live().filter_map(sighting).collect())
    }
}

/// A state's text, to be pushed over `there`. A push stores the serial after its own, and Gitea refuses one that it
/// has had: now, or when an apply gets there. All else stays as it was spelled, since a number may be too long to parse.
pub(super) fn with_serial_from(text: &str, there: &State) -> Result<String> {
    let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_str(text)?;
    let own: u64 = fields.get("serial").and_then(|serial| serial.get().parse().ok()).unwrap_or_default();
    fields.insert("serial".into(), serde_json::value::to_raw_value(&own.max(there.id.serial))?);
    Ok(serde_json::to_string(&fields)?)
}

impl Root<'_> {
    pub async fn state(&self) -> Result<State> {
        self.state_through(self.runner).await
    }

    /// The state that a step left, also after an interruption.
    pub async fn state_left(&self) -> Result<State> {
        match self.unsaved_state() {
            Some(unsaved) => Err(unsaved.into()),
            None => self.state_through(&self.runner.uninterruptible()).await,
        }
    }

    async fn state_through(&self, runner: &Runner<'_>) -> Result<State> {
        let local = self.backend.local_file(&self.env.lab).map(|file| State::read(&file));
        match local {
            Some(state) if state.is_ok() || self.backend.by_flag => state,
            None if self.backend.is_untold() => Ok(State::default()),
            None if self.is_read_apart() => {
                State::parse(Bare::through(self, runner, &self.backend, &[]).await?.pull().await?)
            }
            Some(state) if self.unit.is_some() && !self.encrypts() => state,
            // Only Terraform can open a remote or encrypted state.
            _ => {
                if self.unit.is_some() && !self.stamp_file().exists() {
                    self.init().await?;
                }
                let pull = self.cmd().args(["state", "pull", "-no-color"]).args(self.early_variable_args());
                let pulled = runner.capture(&pull.envs(self.default_variables(false))).await?;
                State::parse(
                    answer::of(pulled, "reading the state", &self.binary).map_err(|error| self.diagnose(error))?,
                )
            }
        }
    }

    /// A unit can't be initialised before its dependencies have outputs, and its state is judged before that.
    pub(super) fn is_read_apart(&self) -> bool {
        let may_lack_init = self.unit.is_some() || (self.has_passing_record() && self.passing_record.get().is_none());
        may_lack_init && !self.encrypts() && self.computed_backend_keys().next().is_none()
    }

    /// Local state is rewritten in place, and a remote one may be lost with its server.
    pub fn keep_copy(&self, state: &State) -> Result<()> {
        if state.is_empty() {
            return Ok(());
        }
        assert!(!state.text.is_empty(), "a copy is made from a state that has its text");
        let text = match (self.encrypts(), self.backend.local_file(&self.env.lab)) {
            (false, _) => state.text.clone(),
            (true, Some(file)) => fs_err::read_to_string(file)?,
            (true, None) => {
                let why = format!("no copy of the state of {} is kept, since it would be in clear", self.place());
                self.runner.reporter.note(problem(why));
                return Ok(());
            }
        };
        let folder = self.home.join("state-copies");
        let lineage: String = state.id.lineage.chars().filter(char::is_ascii_alphanumeric).take(8).collect();
        files::write_private(&folder.join(format!("{lineage}-{:06}.tfstate", state.id.serial)), text)?;
        store::prune(&folder, COPIES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_serial_is_raised_but_never_lowered_and_nothing_else_changes() {
        let text = |serial: u64| format!(r#"{{"outputs":{{"n":123456789012345678901234567890}},"serial":{serial}}}"#);
        let there = State { id: StateId { lineage: "a".into(), serial: 7 }, ..State::default() };
        assert_eq!(with_serial_from(&text(3), &there).unwrap(), text(7));
        assert_eq!(with_serial_from(&text(9), &there).unwrap(), text(9));
    }
}
