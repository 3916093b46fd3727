//! A throwaway root that calls the lab's Proxmox module alone, to learn what importing guests would do to them.
//! It has no state, and is never applied.

use std::collections::BTreeMap;

use super::source::HiddenProvisioners;
use super::{Changes, GuestMap, Root, answer};
use crate::error::Result;
use crate::files;
use crate::machine::proxmox::entry::Entry;
use crate::process::Cmd;

/// An entry names all of these that bear on it, so their values are of no account.
const ARGUMENTS: &str = r#"
  source          = "./module"
  node            = "unused"
  storage         = "unused"
  bridge          = "unused"
  network         = "192.0.2.0/24"
  gateway         = "192.0.2.1"
  vm_id_base      = 0
  templates       = {}
  template        = "none"
  search_domain   = "invalid"
  ssh_user        = "unused"
  ssh_public_keys = ["ssh-ed25519 AAAA"]
"#;
const PROVIDER: &str = r#"
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
"#;

pub struct Trial<'r> {
    root: &'r Root<'r>,
    map: &'r GuestMap,
    cmd: Cmd,
    folder: tempfile::TempDir,
}

impl<'r> Trial<'r> {
    /// `access` are the variables by which the provider reaches Proxmox.
    pub async fn open(root: &'r Root<'r>, map: &'r GuestMap, access: BTreeMap<&str, String>) -> Result<Self> {
        let folder = root.runner.folder("trial")?;
        fs_err::os::unix::fs::symlink(&map.folder, folder.path().join("module"))?;
        if let Some(lock) = files::read_text(&root.dir().join(".terraform.lock.hcl"))? {
            files::write(&folder.path().join(".terraform.lock.hcl"), lock)?;
        }
        let cmd = root.cmd().dir(folder.path()).env("TF_DATA_DIR", folder.path().join("data")).envs(access);
        let trial = Self { root, map, cmd, folder };
        trial.write(&[])?;
        let (cache, _lock) = root.plugin_cache().await?;
        let init = trial.cmd.clone().args(["init", "-input=false", "-no-color"]).envs(cache);
        root.runner.capture(&init).await?.or_fail("setting up a trial of the entries")?;
        Ok(trial)
    }

    fn write(&self, entries: &[&Entry]) -> Result<()> {
        let module = &self.map.module;
        let vms: String = entries.iter().map(|entry| entry.text()).collect();
        let imports: String = entries.iter().map(|entry| entry.import_block(module)).collect();
        let root = format!("{PROVIDER}module \"{module}\" {{{ARGUMENTS}  vms = {{\n{vms}  }}\n}}\n{imports}");
        files::write(&self.folder.path().join("main.tf"), root)
    }

    pub async fn plan(&self, entries: &[&Entry]) -> Result<Changes> {
        self.write(entries)?;
        let runner = self.root.runner;
        let planned =
            runner.capture(&self.cmd.clone().args(["plan", "-input=false", "-no-color", "-out=plan"])).await?;
        planned.or_fail("planning its import")?;
        let shown = runner.capture(&self.cmd.clone().args(["show", "-json", "-no-color", "plan"])).await?;
        Changes::parse(&answer::of(shown, "reading the plan", &self.root.binary)?, HiddenProvisioners::Nowhere)
    }
}
