//! The steps that keep data, cut on the test API, whose tasks go on without baobab.

use serde_json::json;

use super::moments::{cases, cut, cut_and_finish_restore, is_full};
use crate::backups::{DB, PI, cluster, is_settled, read};
use crate::proxmox::cluster::MAIN_TF;

#[test]
fn a_cut_loss_restore_or_renewal_costs_no_volume() {
    let lab = cluster(&[DB, PI], "nas");
    lab.order(json!(["set_storage", "nas", { "max-protected-backups": -1 }]));
    let hosts = [("pi", 2041, "mp0"), ("db", 2031, "scsi1")];
    hosts.iter().for_each(|(_, id, slot)| drop(lab.order(json!(["write", id, slot, "photos"]))));
    lab.order(json!(["take_time", 0.03]));
    let is_whole = |case| {
        assert_eq!(hosts.map(|(_, id, slot)| read(&lab, id, slot)), ["photos", "photos"], "{case:?}");
        assert_eq!(lab.vm_ids(), [2031, 2041, 9013], "{case:?}");
        is_settled(&lab, "staging");
    };
    // The short form keeps to the container's renewal, which has the most steps.
    for (host, id, slot) in hosts.into_iter().take(if is_full() { 2 } else { 1 }) {
        let renew = format!("rebuild staging {host} --keep-data --yes --allow-destroy {host}");
        for case @ (moment, signal) in cases(&lab, &renew, &[6], 15) {
            if cut(&lab, &renew, moment, signal).1.code != 0 {
                lab.baobab(&renew).ok();
            }
            is_whole(case);
        }
        if !is_full() {
            continue;
        }
        let restore = format!("restore staging {host} --yes --allow-destroy {host}");
        let spoil = || {
            lab.baobab(&format!("backup create staging --host {host}")).ok();
            lab.order(json!(["write", id, slot, "spoilt"]));
        };
        spoil();
        for case @ (moment, signal) in cases(&lab, &restore, &[], 10) {
            spoil();
            cut_and_finish_restore(&lab, "staging", &restore, moment, signal);
            is_whole(case);
        }

        // It leaves the map in a run that is cut, and comes back in one that is cut too.
        let (up, line) = (format!("up staging --yes --allow-destroy {host}"), format!(" {host} = "));
        let (restore, gone) = (format!("restore staging {host} --yes"), format!(" #{line}"));
        lab.edit(MAIN_TF, &line, &gone).baobab(&up).ok();
        for case @ (moment, signal) in cases(lab.edit(MAIN_TF, &gone, &line), &restore, &[], 10) {
            cut(lab.edit(MAIN_TF, &line, &gone), &up, moment, signal);
            lab.baobab(&up).ok();
            cut_and_finish_restore(lab.edit(MAIN_TF, &gone, &line), "staging", &restore, moment, signal);
            is_whole(case);
        }
    }
}
