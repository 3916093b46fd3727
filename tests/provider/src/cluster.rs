//! The folder that stands for a cluster: its guests and files, its token, faults, log and hook.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::value::{items, text};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Create,
    Read,
    Update,
    Delete,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Qemu,
    Lxc,
    File,
}

/// A guest or a downloaded file.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub r#type: Kind,
    pub state: Value,
}

impl Record {
    pub fn id(&self) -> &str {
        text(&self.state["id"])
    }

    pub fn name(&self) -> &str {
        text(match self.r#type {
            Kind::Qemu => &self.state["name"],
            Kind::Lxc => &self.state["initialization"][0]["hostname"],
            Kind::File => &self.state["file_name"],
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    name: String,
    operation: Operation,
    pub error: String,
    times: Option<u32>,
    #[serde(default)]
    pub leave: bool,
}

/// Holds the folder's lock, since Terraform works in parallel and environments share a cluster.
pub struct Cluster {
    dir: PathBuf,
    _lock: File,
}

impl Cluster {
    pub fn open() -> Result<Self> {
        let dir = PathBuf::from(
            std::env::var_os("STANDIN_DIR")
                .context("this is the stand-in for bpg/proxmox, and STANDIN_DIR is not set")?,
        );
        ensure!(dir.is_absolute(), "STANDIN_DIR must be an absolute path");
        let lock =
            File::create(dir.join(".lock")).with_context(|| format!("cannot use STANDIN_DIR {}", dir.display()))?;
        lock.lock()?;
        Ok(Self { dir, _lock: lock })
    }

    pub fn authenticate(&self, token: &str) -> Result<()> {
        let expected = read(&self.dir.join("token"))?;
        ensure!(
            expected.is_none_or(|expected| expected.trim() == token),
            "received an HTTP 401 response - Reason: authentication failure"
        );
        Ok(())
    }

    fn path(&self, id: &str) -> PathBuf {
        self.dir.join(format!("{}.json", id.replace('/', "_")))
    }

    pub fn get(&self, id: &str) -> Result<Option<Record>> {
        read_json(&self.path(id))
    }

    pub fn put(&self, record: &Record) -> Result<()> {
        self.write_json(&self.path(record.id()), record)
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        Ok(fs::remove_file(self.path(id))?)
    }

    pub fn guests(&self) -> Result<Vec<Record>> {
        let mut guests = Vec::new();
        for entry in fs::read_dir(&self.dir)? {
            let name = entry?.file_name();
            let id = name.to_str().and_then(|name| name.strip_suffix(".json"));
            if let Some(id) = id.filter(|id| id.parse::<u32>().is_ok()) {
                guests.extend(self.get(id)?);
            }
        }
        Ok(guests)
    }

    pub fn free_id(&self) -> i64 {
        (100..i64::MAX).find(|id| !self.path(&id.to_string()).exists()).expect("a folder holds fewer files than that")
    }

    /// The first fault that applies, counted down by one.
    pub fn take_fault(&self, operation: Operation, record: &Record) -> Result<Option<Fault>> {
        let path = self.dir.join("faults.json");
        let mut faults: Vec<Fault> = read_json(&path)?.unwrap_or_default();
        let Some(fault) = faults
            .iter_mut()
            .find(|fault| fault.operation == operation && fault.name == record.name() && fault.times != Some(0))
        else {
            return Ok(None);
        };
        fault.times = fault.times.map(|times| times - 1);
        let fault = fault.clone();
        self.write_json(&path, &faults)?;
        Ok(Some(fault))
    }

    pub fn log(&self, operation: Operation, record: &Record, outcome: &Result<()>) -> Result<()> {
        let line = json!({
            "operation": operation,
            "type": record.r#type,
            "name": record.name(),
            "id": record.id(),
            "node": record.state["node_name"],
            "error": outcome.as_ref().err().map(|error| format!("{error:#}")),
        });
        let path = self.dir.join("log.jsonl");
        let mut log = File::options().create(true).append(true).open(path)?;
        Ok(log.write_all(format!("{line}\n").as_bytes())?)
    }

    pub fn run_hook(&self, operation: Operation, record: &Record) -> Result<()> {
        let Some(hook) = std::env::var_os("STANDIN_HOOK").filter(|hook| !hook.is_empty()) else {
            return Ok(());
        };
        if record.r#type == Kind::File || record.state["template"] == true {
            return Ok(());
        }
        let first_boot = &record.state["initialization"][0];
        let ipv4 = &first_boot["ip_config"][0]["ipv4"][0];
        let cidr = text(&ipv4["address"]);
        let account = &first_boot["user_account"][0];
        let keys: Vec<&str> = items(&account["keys"]).iter().map(text).collect();
        let tags: Vec<&str> = items(&record.state["tags"]).iter().map(text).collect();

        // A file, because a container's monitor would hold a pipe open after the hook has ended.
        let output_path = self.dir.join("hook.out");
        let output = File::create(&output_path)?;
        let status = Command::new(&hook)
            .env("STANDIN_OPERATION", text(&json!(operation)))
            .env("STANDIN_NAME", record.name())
            .env("STANDIN_VM_ID", record.id())
            .env("STANDIN_NODE", text(&record.state["node_name"]))
            .env("STANDIN_ADDRESS", cidr.split('/').next().unwrap_or(cidr))
            .env("STANDIN_CIDR", cidr)
            .env("STANDIN_GATEWAY", text(&ipv4["gateway"]))
            .env("STANDIN_USER", text(&account["username"]))
            .env("STANDIN_KEYS", keys.join("\n"))
            .env("STANDIN_TAGS", tags.join(" "))
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .status()
            .with_context(|| format!("cannot run STANDIN_HOOK {}", hook.display()))?;
        ensure!(
            status.success(),
            "STANDIN_HOOK failed ({status}): {}",
            String::from_utf8_lossy(&fs::read(output_path)?)
        );
        Ok(())
    }

    fn write_json(&self, path: &Path, value: &impl Serialize) -> Result<()> {
        let draft = self.dir.join(".draft");
        fs::write(&draft, serde_json::to_string_pretty(value)? + "\n")?;
        Ok(fs::rename(draft, path)?)
    }
}

fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(content) => Ok(Some(content)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read(path)?
        .map(|content| serde_json::from_str(&content))
        .transpose()
        .with_context(|| format!("cannot parse {}", path.display()))
}
