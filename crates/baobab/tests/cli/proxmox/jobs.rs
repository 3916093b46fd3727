//! The nightly job, and what `status`, `doctor` and `drift` say of backups.

use serde_json::{Value, json};

use super::cluster::{Cluster, MAIN_TF, SETTINGS};
use crate::harness::Run;

/// As `verdict: message`.
fn of_backups(run: &Run) -> Vec<String> {
    let found = run.all("finding").into_iter().filter(|finding| finding["area"] == "backups");
    found.map(|finding| ["verdict", "message"].map(|key| finding[key].as_str().unwrap()).join(": ")).collect()
}

fn ages(lab: &Cluster) -> Vec<Value> {
    lab.json("status staging").ok().rows().iter().map(|row| row["backup"].clone()).collect()
}

#[test]
fn backups_that_are_missing_old_or_out_of_sight_are_reported_until_the_job_has_run() {
    let lab = Cluster::quick();
    lab.edit(MAIN_TF, "dns2 =", "# dns2 =");
    lab.edit(MAIN_TF, "disk = 20", "disk = 20, data_disks = { scsi1 = { size = 9, backup = false } }");
    lab.baobab("up staging --yes").ok();
    lab.order(json!(["add_backup", 2021, "pbs", "app1", 3 * 86_400]));
    assert_eq!(ages(&lab), ["3d ago", "none"]);
    let unasked = ["warning: there is no backup of dns1", "warning: no backup job takes app1, dns1"];
    assert_eq!(of_backups(&lab.json("drift staging").ok()), unasked);

    lab.edit(SETTINGS, "# backup:\n#   storage: pbs\n#   max_age", "backup:\n  storage: pbs\n  max_age");
    let run = lab.json("drift staging").exits(2).lacks("baobab up").says("baobab backup create staging");
    assert_eq!(
        of_backups(&run),
        [
            "drift: there is no backup of dns1",
            "drift: the newest backup of app1 is older than 36h",
            "drift: no backup job takes app1, dns1",
        ]
    );

    lab.edit(MAIN_TF, "# backup_job", "backup_job");
    lab.done();
    lab.baobab("up staging --yes").exits(3).says("the token lacks Datastore.Allocate on /storage/pbs");
    assert_eq!(lab.done(), [""; 0]);
    let mut grants = lab.order(json!(["grants"]));
    grants["/storage/pbs"] = grants["/storage/STORAGE"].clone();
    lab.order(json!(["grant_only", grants]));
    // The id that dns1 gives up is the job's to drop, so the plan has no note about it.
    lab.make("staging");
    lab.edit(MAIN_TF, "host = 11,", "host = 13,");
    lab.baobab("up staging --yes --allow-destroy dns1 --skip-backup").ok().lacks("by its id");
    assert_eq!(lab.order(json!(["run_job", "baobab-2000"])), json!(["OK"]));
    let rows = lab.json("status staging").ok().rows();
    assert!(rows.iter().all(|row| row["backup"] == "0m ago" && row["backup_taken"].is_string()), "{rows:?}");
    let run = lab.json("doctor staging").ok().says("app1: scsi1").says("baobab bundle create");
    assert_eq!(
        of_backups(&run),
        [
            "ok: every host has a backup from the last 36h",
            "ok: every guest is in a backup job",
            "warning: backups leave out 1 disk",
        ]
    );

    // The provider would fail on a job that it can't read.
    lab.edit(MAIN_TF, "  backup_job", "  # backup_job");
    lab.baobab("tf staging -- state rm module.vms.proxmox_backup_job.nightly").ok();
    let mut role: Vec<String> = serde_json::from_value(grants["/"].take()).unwrap();
    role.retain(|privilege| privilege != "VM.Backup" && privilege != "Sys.Audit");
    lab.order(json!(["grant_only", { "/": role }]));
    assert_eq!(ages(&lab), ["unknown", "unknown"]);
    assert_eq!(
        of_backups(&lab.json("drift staging").exits(1).says("it lacks VM.Backup on /vms")),
        [
            "unknown: can't tell whether there is a recent backup of app1, dns1",
            "unknown: jobs were not checked: the token can't see backup jobs: it lacks Sys.Audit on /",
        ]
    );
    lab.edit(SETTINGS, "storage: pbs", "storage: local-lvm");
    let run = lab.baobab("doctor staging").exits(1).says("the token lacks VM.Backup on /vms");
    run.says("the storage local-lvm takes no backups").lacks("there is no backup");
}
