//! On the sandbox, a file is lost in each way and comes back.

use super::{ids, is_settled};
use crate::harness::Lab;

const MAIN_TF: &str = "terraform/environments/sandbox/main.tf";
const DB: &str = r#"db = { host = 31, data_disks = { scsi1 = { size = 1, mount = "/srv/data" } } }"#;
pub const RESTORE: &str = "restore sandbox db --yes --allow-destroy db";
pub const FILES: &str = "cat file /srv/data/file 2>/dev/null; true";

/// One host with a file on each of its disks, and no playbook that costs time.
pub fn lab() -> Lab {
    let mut lab = Lab::repository();
    lab.finally("baobab destroy sandbox --confirm --skip-backup");
    let settings = "platform: { kind: sandbox }\nssh: { key: ~/id, generate: true }\nbackup: { storage: shelf }\n";
    lab.write("environments/sandbox/environment.yml", settings);
    lab.write("baobab.yml", "ssh: { user: ansible }\nplaybooks: { bootstrap: [], prepare: [], teardown: [] }\n");
    lab.write("playbooks/site.yml", "- { hosts: baobab_hosts, gather_facts: false }\n");
    lab.set_hosts(MAIN_TF, DB).baobab("up sandbox --yes").ok();
    on_db(&lab, "echo system >file && sudo chown ansible /srv/data && echo photo >/srv/data/file");
    lab
}

pub fn on_db(lab: &Lab, script: &str) -> String {
    lab.call("ssh sandbox db --").arg(script).run().ok().stdout
}

#[test]
fn a_file_that_is_lost_in_any_way_comes_back() {
    let lab = lab();
    let comes_back = |restore: &str| {
        lab.baobab(restore).ok();
        assert_eq!(on_db(&lab, "cat file /srv/data/file; stat -c %U /srv/data"), "system\nphoto\nansible\n");
        is_settled(&lab, "sandbox");
    };
    let up = |hosts: &str| lab.set_hosts(MAIN_TF, hosts).baobab("up sandbox --yes --allow-destroy db");
    let replaced = DB.replace("host = 31,", "host = 31, generation = 1,");

    // A storage that is full stops the loss, and is left with nothing half written.
    let full = "d=~/.local/share/baobab; mkdir -p $d; mount -t tmpfs -o size=1m full $d; \
                baobab rebuild sandbox db --yes --allow-destroy db; echo exit $?, with $(find $d -type f | wc -l) files";
    lab.with_own_mounts(full)
        .run()
        .says("no space left on device")
        .says("so nothing was lost")
        .says("exit 1, with 0 files");

    up(&replaced).ok().says("db backed up first, to shelf; it has none so far");
    assert_eq!(on_db(&lab, FILES), "");
    lab.baobab("restore sandbox db --yes").exits(3).says("--allow-destroy db");
    comes_back(RESTORE);

    // That restore has backed up the empty host, so this one is a mistake, which the next undoes.
    lab.baobab(RESTORE).ok();
    assert_eq!(on_db(&lab, FILES), "");
    comes_back(RESTORE);

    lab.baobab("rebuild sandbox db --yes --allow-destroy db").ok().says("pass --keep-data");
    comes_back(RESTORE);

    up(&replaced.replace("scsi1", "scsi2")).ok().says("DELETES scsi1");
    lab.set_hosts(MAIN_TF, &replaced);
    comes_back(RESTORE);

    up("").ok();
    lab.baobab(RESTORE).exits(1).says("put the entry of db back");
    lab.set_hosts(MAIN_TF, DB);
    comes_back("restore sandbox db --yes");

    lab.baobab("destroy sandbox --confirm").ok();
    comes_back("restore sandbox db --yes");

    lab.baobab("rebuild sandbox db --keep-data --yes --allow-destroy db").ok();
    assert_eq!(on_db(&lab, &format!("mountpoint -q /srv/data && {FILES}")), "photo\n");

    // Of a container that has vanished, the disks are still there to lose.
    lab.sh("podman --runtime runc rm --force --time 0 $(baobab tf sandbox -- output -json vms | jq -r .db.container)")
        .ok();
    up(DB).ok().says("backed up db as");
    lab.baobab(RESTORE).ok().says("holds only data disks");
    assert_eq!(on_db(&lab, FILES), "photo\n");

    lab.baobab("tf sandbox -- apply -auto-approve").ok().says("tf takes no backup");
    let first = ids(&lab, "sandbox", "db").remove(0).replace(':', "/");
    lab.sh(&format!("tar -xOf ~/.local/share/baobab/backups/{first}/scsi1.tar ./file")).ok().says("photo");
    assert_eq!(
        lab.json("status sandbox").ok().rows()[0]["backup_taken"],
        lab.json("backup list sandbox").ok().rows().pop().unwrap()["taken"]
    );
    lab.baobab("backup delete sandbox --yes --allow-destroy db").ok();
    lab.baobab("drift sandbox").exits(2).says("there is no backup of db");
    assert_eq!(lab.sh("ls -A ~/.local/share/baobab/backups/shelf").ok().stdout, "");
}
