//! `doctor` on Proxmox: the token's privileges, and all that `up` would check, for every machine.

use super::Proxmox;
use crate::error::{Result, problem};
use crate::event::Verdict;
use crate::machine::Needs;
use crate::machine::proxmox::fit::{self, Findings};
use crate::machine::proxmox::privileges;

const ON_VMS: [&str; 12] = [
    "VM.Audit",
    "VM.Allocate",
    "VM.Clone",
    "VM.PowerMgmt",
    "VM.Config.CPU",
    "VM.Config.Memory",
    "VM.Config.Disk",
    "VM.Config.CDROM",
    "VM.Config.Network",
    "VM.Config.HWType",
    "VM.Config.Options",
    "VM.Config.Cloudinit",
];
/// They let the token read any file in a guest that runs an agent.
const TOO_STRONG: [&str; 3] = ["VM.GuestAgent.FileRead", "VM.GuestAgent.Unrestricted", "VM.Monitor"];

pub async fn examine(proxmox: &Proxmox<'_>, needs: &Needs, found: &mut Findings) -> Result<()> {
    let version = proxmox.api.get("/version").await?;
    let version = version["version"].as_str().unwrap_or("?");
    found.push((Verdict::Ok, problem(format!("Proxmox VE {version} answers at {}", proxmox.api.endpoint))));

    let cluster = proxmox.survey(needs).await?;
    let on_vms = proxmox.held("/vms").await?;
    let mut lacking = Findings::new();
    for (wanted, verdict) in [(&ON_VMS[..], Verdict::Failed), (&["VM.Snapshot", "VM.Migrate"], Verdict::Warning)] {
        // One that doesn't propagate holds for no VM.
        let missing: Vec<&str> = wanted.iter().copied().filter(|name| on_vms.get(*name) != Some(&true)).collect();
        if !missing.is_empty() {
            lacking.push((verdict, privileges::lacking("/vms", missing)));
        }
    }
    if !cluster.holds("/", "Sys.Audit") {
        let needed = privileges::lacking("/", ["Sys.Audit"]).at("to migrate a VM, and to see the backup jobs");
        lacking.push((Verdict::Warning, needed));
    }
    let is_told = lacking.iter().any(|(verdict, _)| *verdict == Verdict::Failed);
    lacking.extend(fit::lacking_privileges(needs, &cluster, |_, path| !(is_told && path.starts_with("/vms"))));
    let mut of_backups = proxmox.judge_jobs(&Vec::from_iter(&needs.jobs), needs).await?;
    if let Some(storage) = &proxmox.backup_storage {
        if on_vms.get("VM.Backup") != Some(&true) {
            lacking.push((Verdict::Failed, privileges::lacking("/vms", ["VM.Backup"]).at("for backup.storage")));
        }
        of_backups.extend(proxmox.backup_storage(storage, needs).await?.judge());
    }
    if lacking.is_empty() && of_backups.iter().all(|(verdict, _)| *verdict == Verdict::Ok) {
        found.push((Verdict::Ok, problem("the token has the privileges that it needs")));
    }
    found.extend(lacking);
    if let Some(strong) = TOO_STRONG.iter().find(|name| on_vms.contains_key(**name)) {
        let excess = problem(format!("the token has {strong}, so it can read the files inside guests"));
        found.push((
            Verdict::Warning,
            excess.hint("baobab and its Terraform files don't need that; take it out of the role"),
        ));
    }
    found.extend(fit::judge(needs, &cluster));
    found.extend(fit::reserved_for_root(needs));
    found.extend(of_backups);
    Ok(())
}
