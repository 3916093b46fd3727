//! One resource type's life: Terraform's calls, carried out on the cluster.

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};
use tf_provider::schema::Schema;
use tf_provider::{AttributePath, Diagnostics, Resource};

use crate::cluster::{Cluster, Kind, Operation, Record};
use crate::schema::Block;
use crate::value::{Wire, text};
use crate::{guest, plan, validate};

pub struct Served {
    pub kind: Kind,
    pub block: Block,
}

pub fn report<T>(diags: &mut Diagnostics, result: Result<T>) -> Option<T> {
    result.map_err(|error| diags.root_error_short(format!("{error:#}"))).ok()
}

impl Served {
    /// The planned state with every unknown value decided.
    fn record(&self, cluster: &Cluster, mut state: Value) -> Record {
        if self.kind == Kind::File {
            let from_url = text(&state["url"]).rsplit('/').next().map(str::to_owned);
            guest::fill(&mut state, "file_name", from_url);
            let [storage, content, name] = ["datastore_id", "content_type", "file_name"].map(|key| text(&state[key]));
            state["id"] = format!("{storage}:{content}/{name}").into();
        } else {
            guest::compute(cluster, &mut state);
        }
        plan::settle(&self.block, &mut state);
        Record { r#type: self.kind, state }
    }

    fn find(&self, cluster: &Cluster, id: &str) -> Result<Option<Record>> {
        Ok(cluster.get(id)?.filter(|found| found.r#type == self.kind))
    }

    fn refresh(&self, state: &Value) -> Result<Value> {
        let cluster = Cluster::open()?;
        let Some(found) = self.find(&cluster, text(&state["id"]))? else {
            return Ok(Value::Null);
        };
        fail_on_fault(&cluster, Operation::Read, &found)?;
        // Proxmox does not know what a VM was cloned from; only the state does.
        let mut current = found.state;
        if let Some(clone) = current.get_mut("clone") {
            *clone = state["clone"].clone();
        }
        Ok(current)
    }

    fn adopt(&self, import_id: &str) -> Result<Value> {
        ensure!(self.kind != Kind::File, "a download cannot be imported");
        let (node, id) = import_id
            .split_once('/')
            .with_context(|| format!("unexpected format of ID ({import_id}), expected node/id"))?;
        let mut state = (self.find(&Cluster::open()?, id)?)
            .filter(|found| found.state["node_name"] == node)
            .with_context(|| format!("there is no guest {id} on node {node}"))?
            .state;
        if let Some(clone) = state.get_mut("clone") {
            *clone = json!([]);
        }
        Ok(state)
    }

    /// Sets `exists` once the guest does, since an error after that must taint it.
    fn make(&self, cluster: &Cluster, new: &Record, exists: &mut bool) -> Result<()> {
        let template = if self.kind == Kind::File {
            let id = new.id();
            ensure!(cluster.get(id)?.is_none(), "File already exists: '{id}'");
            None
        } else {
            guest::check_create(cluster, new)?
        };
        let fault = cluster.take_fault(Operation::Create, new)?;
        if fault.as_ref().is_none_or(|fault| fault.leave) {
            cluster.put(new)?;
            *exists = true;
        }
        if let Some(fault) = fault {
            bail!(fault.error);
        }
        guest::check_clone(&new.state, template.as_ref())?;
        cluster.run_hook(Operation::Create, new)
    }

    fn change(&self, cluster: &Cluster, new: &mut Record) -> Result<()> {
        let old = (self.find(cluster, new.id())?)
            .with_context(|| format!("Configuration file '{}.conf' does not exist", new.id()))?;
        fail_on_fault(cluster, Operation::Update, new)?;
        guest::check_update(&old.state, &new.state)?;
        let resized = guest::refuse_shrink(&old.state, &mut new.state);
        cluster.put(new)?;
        resized?;
        cluster.run_hook(Operation::Update, new)
    }

    fn delete(&self, state: &Value) -> Result<()> {
        let cluster = Cluster::open()?;
        let Some(old) = self.find(&cluster, text(&state["id"]))? else {
            return Ok(());
        };
        let outcome = fail_on_fault(&cluster, Operation::Delete, &old)
            .and_then(|()| guest::check_unprotected(&old.state, &format!("VM {}", old.id())))
            .and_then(|()| cluster.run_hook(Operation::Delete, &old))
            .and_then(|()| cluster.remove(old.id()));
        cluster.log(Operation::Delete, &old, &outcome)?;
        outcome
    }
}

fn fail_on_fault(cluster: &Cluster, operation: Operation, record: &Record) -> Result<()> {
    match cluster.take_fault(operation, record)? {
        Some(fault) => bail!(fault.error),
        None => Ok(()),
    }
}

#[async_trait]
impl Resource for Served {
    type State<'a> = Wire;
    type PrivateState<'a> = ();
    type ProviderMetaState<'a> = Wire;

    fn schema(&self, _: &mut Diagnostics) -> Option<Schema> {
        Some(self.block.served())
    }

    async fn validate<'a>(&self, diags: &mut Diagnostics, config: Wire) -> Option<()> {
        validate::check(&self.block, &config.0, diags);
        Some(())
    }

    async fn read<'a>(&self, diags: &mut Diagnostics, state: Wire, _: (), _meta: Wire) -> Option<(Wire, ())> {
        let current = report(diags, self.refresh(&state.0));
        Some((current.map_or(state, Wire), ()))
    }

    async fn plan_create<'a>(
        &self,
        _: &mut Diagnostics,
        _proposed: Wire,
        config: Wire,
        _meta: Wire,
    ) -> Option<(Wire, ())> {
        let planned = plan::planned(&self.block, &config.0, &Value::Null);
        Some((Wire(planned), ()))
    }

    async fn plan_update<'a>(
        &self,
        _: &mut Diagnostics,
        prior: Wire,
        _proposed: Wire,
        config: Wire,
        _: (),
        _meta: Wire,
    ) -> Option<(Wire, (), Vec<AttributePath>)> {
        let planned = plan::planned(&self.block, &config.0, &prior.0);
        let replace = plan::replace_paths(&self.block, &prior.0, &planned);
        Some((Wire(planned), (), replace))
    }

    async fn plan_destroy<'a>(&self, _: &mut Diagnostics, _: Wire, _: (), _: Wire) -> Option<()> {
        Some(())
    }

    async fn create<'a>(
        &self,
        diags: &mut Diagnostics,
        planned: Wire,
        _config: Wire,
        _: (),
        _meta: Wire,
    ) -> Option<(Wire, ())> {
        let cluster = report(diags, Cluster::open())?;
        let new = self.record(&cluster, planned.0);
        let mut exists = false;
        let outcome = self.make(&cluster, &new, &mut exists);
        report(diags, cluster.log(Operation::Create, &new, &outcome));
        report(diags, outcome);
        exists.then_some((Wire(new.state), ()))
    }

    async fn update<'a>(
        &self,
        diags: &mut Diagnostics,
        _prior: Wire,
        planned: Wire,
        _config: Wire,
        _: (),
        _meta: Wire,
    ) -> Option<(Wire, ())> {
        let cluster = report(diags, Cluster::open())?;
        let mut new = self.record(&cluster, planned.0);
        let outcome = self.change(&cluster, &mut new);
        report(diags, cluster.log(Operation::Update, &new, &outcome));
        report(diags, outcome).map(|()| (Wire(new.state), ()))
    }

    async fn destroy<'a>(&self, diags: &mut Diagnostics, prior: Wire, _: (), _meta: Wire) -> Option<()> {
        report(diags, self.delete(&prior.0))
    }

    async fn import<'a>(&self, diags: &mut Diagnostics, id: String) -> Option<(Wire, ())> {
        report(diags, self.adopt(&id)).map(|state| (Wire(state), ()))
    }
}
