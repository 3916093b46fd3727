//! The parts of `show -json` that are read.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::machine::Login;

#[derive(Deserialize)]
pub struct RawPlan<'a> {
    pub terraform_version: String,
    #[serde(default, borrow)]
    pub resource_changes: Vec<&'a RawValue>,
    #[serde(default)]
    pub resource_drift: Vec<RawDrift>,
    #[serde(default)]
    pub output_changes: BTreeMap<String, RawOutput>,
    #[serde(default)]
    pub configuration: RawConfiguration,
    #[serde(default)]
    pub action_invocations: Vec<RawInvocation>,
}

/// A provider's action, which a resource's change sets off.
#[derive(Deserialize)]
pub struct RawInvocation {
    pub address: String,
    #[serde(default)]
    pub lifecycle_action_trigger: Value,
}

#[derive(Deserialize)]
pub struct RawDrift {
    pub address: String,
    pub change: RawDriftChange,
}

#[derive(Deserialize)]
pub struct RawDriftChange {
    pub actions: Vec<String>,
}

#[derive(Deserialize)]
pub struct RawResource {
    pub address: String,
    pub mode: String,
    pub r#type: String,
    pub name: String,
    pub previous_address: Option<String>,
    pub action_reason: Option<String>,
    pub deposed: Option<String>,
    pub change: RawChange,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawChange {
    pub actions: Vec<String>,
    pub before: Value,
    pub after: Value,
    pub after_unknown: Value,
    pub before_sensitive: Value,
    pub after_sensitive: Value,
    pub replace_paths: Vec<Vec<Value>>,
    pub importing: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawOutput {
    pub actions: Vec<String>,
    pub after: Value,
    pub after_unknown: Value,
    pub after_sensitive: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawConfiguration {
    pub root_module: RawModule,
    pub provider_config: BTreeMap<String, RawProvider>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawProvider {
    pub full_name: String,
    /// Which arguments it has. Their values may be secrets.
    pub expressions: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawModule {
    pub resources: Vec<RawBlock>,
    pub module_calls: BTreeMap<String, RawCall>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawCall {
    pub module: RawModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawBlock {
    pub address: String,
    pub provisioners: Vec<Value>,
}

/// What a resource block runs besides its provider.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Provisioning {
    Nothing,
    /// The sandbox's own script, which makes and removes a container.
    Sandbox,
    Other,
}

impl RawConfiguration {
    pub fn proxmox_login(&self) -> Login {
        let names = |argument: &str| {
            let mut providers =
                self.provider_config.values().filter(|provider| provider.full_name.ends_with("/proxmox"));
            providers.any(|provider| provider.expressions.contains_key(argument))
        };
        match () {
            () if names("username") || names("password") || names("auth_ticket") => Login::User,
            () if names("api_token") => Login::Token,
            () => Login::Unnamed,
        }
    }
}

impl RawBlock {
    fn provisioning(&self) -> Provisioning {
        let is_sandboxs = |provisioner: &Value| {
            let command = &provisioner["expressions"]["command"]["constant_value"];
            command == "create-host" || command == "remove-host"
        };
        match &self.provisioners[..] {
            [] => Provisioning::Nothing,
            all if all.iter().all(is_sandboxs) => Provisioning::Sandbox,
            _ => Provisioning::Other,
        }
    }
}

impl RawModule {
    pub fn blocks(&self, prefix: &str, found: &mut BTreeMap<String, Provisioning>) {
        found.extend(self.resources.iter().map(|block| (format!("{prefix}{}", block.address), block.provisioning())));
        self.module_calls.iter().for_each(|(name, call)| call.module.blocks(&format!("{prefix}module.{name}."), found));
    }
}
