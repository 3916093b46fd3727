//! The provider block, and the resources on offer.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde_json::Value;
use tf_provider::schema::Schema;
use tf_provider::{Diagnostics, DynamicResource, Provider};

use crate::cluster::{Cluster, Kind};
use crate::resource::{Served, report};
use crate::schema::Schemas;
use crate::validate;
use crate::value::Wire;

pub struct StandIn(Schemas);

impl StandIn {
    pub fn new() -> Result<Self> {
        Schemas::load().map(Self)
    }

    fn setting(&self, config: &Value, name: &str) -> String {
        (config[name].as_str().map(str::to_owned))
            .or_else(|| std::env::var(self.0.provider.attributes[name].env.as_ref()?).ok())
            .unwrap_or_default()
    }

    fn log_in(&self, config: &Value) -> Result<()> {
        ensure!(!self.setting(config, "endpoint").is_empty(), "Missing Proxmox VE API Endpoint");
        Cluster::open()?.authenticate(&self.setting(config, "api_token"))
    }
}

#[async_trait]
impl Provider for StandIn {
    type Config<'a> = Wire;
    type MetaState<'a> = Wire;

    fn schema(&self, _: &mut Diagnostics) -> Option<Schema> {
        Some(self.0.provider.served())
    }

    async fn validate<'a>(&self, diags: &mut Diagnostics, config: Wire) -> Option<()> {
        validate::check(&self.0.provider, &config.0, diags);
        Some(())
    }

    async fn configure<'a>(&self, diags: &mut Diagnostics, _: String, config: Wire) -> Option<()> {
        report(diags, self.log_in(&config.0));
        Some(())
    }

    fn get_resources(&self, _: &mut Diagnostics) -> Option<HashMap<String, Box<dyn DynamicResource>>> {
        let resources = [
            ("virtual_environment_vm", Kind::Qemu, &self.0.vm),
            ("virtual_environment_container", Kind::Lxc, &self.0.container),
            ("download_file", Kind::File, &self.0.download_file),
        ];
        let served = resources.map(|(name, kind, block)| {
            let block = block.clone();
            (name.to_owned(), Served { kind, block }.into())
        });
        Some(served.into())
    }
}
