//! The state as it stands, and copies of it from before each apply.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::changes::{self, Machine};
use super::{Outputs, Root};
use crate::error::{Result, problem};
use crate::{files, store};

const COPIES: usize = 5;

/// Two states with the same lineage and serial are the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StateId {
    pub lineage: String,
    pub serial: u64,
}

#[derive(Default)]
pub struct State {
    /// Holds sensitive values in clear.
    pub text: String,
    pub id: StateId,
    pub outputs: Outputs,
    pub resources: usize,
    /// Each machine, with what tells it from another made in its place.
    pub machines: BTreeMap<String, (Machine, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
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
    instances: Vec<Value>,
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
        let id = StateId { lineage: stored.lineage, serial: stored.serial };
        let mut state = Self { id, outputs: stored.outputs, text, ..Self::default() };
        for resource in stored.resources.iter().filter(|resource| resource.mode == "managed") {
            state.resources += resource.instances.len();
            for instance in resource.instances.iter().filter(|_| changes::is_machine(&resource.r#type, &resource.name))
            {
                let module = resource.module.as_ref().map(|module| format!("{module}.")).unwrap_or_default();
                let index = instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
                let address = format!("{module}{}.{}{index}", resource.r#type, resource.name);
                let values = &instance["attributes"];
                let identity = files::digest_of(&[&values["id"], &values["network_device"][0]["mac_address"]]);
                state.machines.insert(address.clone(), (Machine::new(&address, values), identity));
            }
        }
        Ok(state)
    }

    pub fn is_empty(&self) -> bool {
        self.resources == 0 && self.outputs.is_empty()
    }
}

impl Root<'_> {
    pub async fn state(&self) -> Result<State> {
        let local = self.backend.local_file(&self.env.lab).map(|file| State::read(&file));
        match local {
            Some(state) if state.is_ok() || self.backend.by_flag => state,
            // Only Terraform can open a remote or encrypted state.
            _ => {
                let pulled = self
                    .runner
                    .capture(&self.cmd().args(["state", "pull", "-no-color"]).envs(self.default_variables(false)))
                    .await?;
                State::parse(pulled.or_fail("reading the state").map_err(|error| self.diagnose(error))?)
            }
        }
    }

    /// Local state is rewritten in place, and a remote one may be lost with its server.
    pub fn keep_copy(&self, state: &State) -> Result<()> {
        if state.is_empty() {
            return Ok(());
        }
        let folder = self.home.join("state-copies");
        let lineage: String = state.id.lineage.chars().filter(char::is_ascii_alphanumeric).take(8).collect();
        files::write_private(&folder.join(format!("{lineage}-{:06}.tfstate", state.id.serial)), &state.text)?;
        store::prune(&folder, COPIES)
    }
}
