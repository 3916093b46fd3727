//! The steps that keep data, cut on the sandbox.

use super::moments::{cases, cut, cut_and_finish_restore, is_full};
use crate::backups::is_settled;
use crate::backups::sandbox::{FILES, RESTORE, lab, on_db};

const RENEW: &str = "rebuild sandbox db --keep-data --yes --allow-destroy db";
const DESTROY: &str = "destroy sandbox --confirm";

#[test]
fn a_cut_backup_restore_or_renewal_costs_no_file() {
    let lab = lab();
    let is_whole = |files: &str, case| {
        assert_eq!(on_db(&lab, FILES), files, "{case:?}");
        is_settled(&lab, "sandbox");
    };
    // So that the newest backup is always the good one, and the host never is.
    let spoil = || {
        lab.baobab("backup delete sandbox --yes --allow-destroy db");
        lab.baobab("backup create sandbox").ok();
        on_db(&lab, "rm file; echo spoilt >/srv/data/file");
    };
    spoil();
    // As the backup begins.
    for case @ (moment, signal) in cases(&lab, RESTORE, &[6], 10) {
        spoil();
        cut_and_finish_restore(&lab, "sandbox", RESTORE, moment, signal);
        is_whole("system\nphoto\n", case);
    }
    if is_full() {
        lab.baobab(DESTROY).ok();
        for case @ (moment, signal) in cases(&lab, RESTORE, &[], 10) {
            lab.baobab("backup delete sandbox --yes --allow-destroy db").ok();
            lab.baobab(DESTROY).ok();
            cut_and_finish_restore(&lab, "sandbox", RESTORE, moment, signal);
            is_whole("system\nphoto\n", case);
        }
    }
    // As the renewal begins.
    for case @ (moment, signal) in cases(&lab, RENEW, &[6], 10) {
        on_db(&lab, "echo old >file");
        lab.baobab("backup delete sandbox --yes --allow-destroy db").ok();
        if cut(&lab, RENEW, moment, signal).1.code != 0 {
            lab.baobab(RENEW).ok();
        }
        is_whole("photo\n", case);
    }
}
