//! What `doctor` and `drift` say of an environment's backups. What can't be seen is never called missing.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::error::problem;
use crate::event::{Problem, Verdict};
use crate::names::{self, count};

#[derive(Debug, Clone)]
pub struct Job {
    pub name: String,
    pub is_enabled: bool,
    /// By id.
    pub guests: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Good,
    Bad,
    Untold,
}

pub type Report = Vec<(Standing, Problem)>;

/// Who asks. Without `backup` settings nothing was asked for, so nothing may change an exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Doctor,
    Drift { has_settings: bool },
}

impl Reader {
    /// `doctor` fails only for what would stop a run.
    pub fn verdict(self, standing: Standing) -> Verdict {
        match (standing, self == Self::Drift { has_settings: true }) {
            (Standing::Good, _) => Verdict::Ok,
            (Standing::Bad, true) => Verdict::Drift,
            (Standing::Bad, false) => Verdict::Warning,
            (Standing::Untold, true) => Verdict::Unknown,
            (Standing::Untold, false) => Verdict::Skipped,
        }
    }
}

/// The backups that can be seen.
pub struct Ages {
    /// By host: when its newest was taken.
    pub newest: BTreeMap<String, Option<Timestamp>>,
    /// Why there may be more.
    pub gaps: Vec<Problem>,
}

impl Ages {
    /// `remedy` says how to take a backup.
    pub fn judge(&self, max_age: Option<SignedDuration>, now: Timestamp, remedy: &str) -> Report {
        let is_old = |taken: Timestamp| max_age.is_some_and(|most| now.duration_since(taken) > most);
        let (mut without, mut old) = (Vec::new(), Vec::new());
        for (host, newest) in &self.newest {
            match newest {
                None => without.push(host),
                Some(taken) if is_old(*taken) => old.push((host, *taken)),
                Some(_) => {}
            }
        }
        let limit = max_age.map(|most| format!("{most:#}"));
        if without.is_empty() && old.is_empty() {
            let within = limit.map(|limit| format!(" from the last {limit}")).unwrap_or_default();
            return vec![(Standing::Good, problem(format!("every host has a backup{within}")))];
        }
        let ages = old.iter().map(|(host, taken)| format!("{host}: {}", taken.strftime("%F %R UTC")));
        if !self.gaps.is_empty() {
            let hosts: BTreeSet<&String> = without.into_iter().chain(old.iter().map(|(host, _)| *host)).collect();
            let recent = if limit.is_some() { "recent " } else { "" };
            let untold = problem(format!("can't tell whether there is a {recent}backup of {}", names::list(hosts)));
            let untold = untold.with(self.gaps.iter().map(|gap| &gap.message));
            let hint = self.gaps.iter().find_map(|gap| gap.hint.clone());
            return vec![(Standing::Untold, Problem { hint, ..untold })];
        }
        let mut report = Report::new();
        if !without.is_empty() {
            report
                .push((Standing::Bad, problem(format!("there is no backup of {}", names::list(without))).hint(remedy)));
        }
        if let Some(limit) = limit.filter(|_| !old.is_empty()) {
            let hosts = names::list(old.iter().map(|(host, _)| host));
            let stale = problem(format!("the newest backup of {hosts} is older than {limit}"));
            report.push((Standing::Bad, stale.with(ages).hint(remedy)));
        }
        report
    }
}

/// `guests` has each host's id.
pub fn of_jobs(guests: &BTreeMap<String, String>, jobs: &[Job]) -> Report {
    let having = |id: &String| Vec::from_iter(jobs.iter().filter(|job| job.guests.contains(id)));
    let bare: Vec<_> = guests.iter().filter(|(_, id)| having(id).iter().all(|job| !job.is_enabled)).collect();
    if bare.is_empty() {
        return vec![(Standing::Good, problem("every guest is in a backup job"))];
    }
    let disabled: BTreeSet<&String> = bare.iter().flat_map(|(_, id)| having(id)).map(|job| &job.name).collect();
    let hint = match disabled.len() {
        0 => "declare a job, with backup_job in the environment's main.tf; or add them to one in Proxmox",
        _ => "enable that again, under Datacenter → Backup",
    };
    let uncovered = problem(format!("no backup job takes {}", names::list(bare.iter().map(|(host, _)| host))));
    vec![(Standing::Bad, uncovered.with(disabled.iter().map(|job| format!("the job {job} is disabled"))).hint(hint))]
}

/// By host: the slots that its backups leave out, or why that can't be told.
pub fn of_disks(left_out: &BTreeMap<String, Result<Vec<String>, Problem>>) -> Report {
    let (mut partial, mut disks) = (Vec::new(), 0);
    let mut unread = BTreeMap::<&String, Vec<&String>>::new();
    for (host, slots) in left_out {
        match slots {
            Ok(slots) if slots.is_empty() => {}
            Ok(slots) => {
                partial.push(format!("{host}: {}", slots.join(", ")));
                disks += slots.len();
            }
            Err(why) => unread.entry(&why.message).or_default().push(host),
        }
    }
    let mut report = Report::new();
    if !partial.is_empty() {
        let hint = "if one matters, set backup = true for it; a bind mount or a device needs a backup of its own";
        let left = problem(format!("backups leave out {}", count(disks, "disk")));
        report.push((Standing::Bad, left.with(partial).hint(hint)));
    }
    for (why, hosts) in unread {
        let untold = problem(format!("can't tell whether backups hold every disk of {}", names::list(hosts)));
        report.push((Standing::Untold, untold.at(why)));
    }
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_brief(report: Report) -> String {
        let line = |(standing, said): (Standing, Problem)| {
            format!("{standing:?}: {}", [vec![said.message], said.details].concat().join(" / "))
        };
        report.into_iter().map(line).collect::<Vec<_>>().join("; ")
    }

    #[test]
    #[rustfmt::skip]
    fn a_backup_that_may_only_be_hidden_is_neither_missing_nor_old_nor_ok() {
        // The ages of a's and b's newest and the limit, in hours, and whether some may be hidden.
        let table = [
            (Some(1), Some(36), Some(36), false, "Good: every host has a backup from the last 36h"),
            (Some(1), Some(900), None, false, "Good: every host has a backup"),
            (Some(-1), Some(1), Some(36), true, "Good: every host has a backup from the last 36h"),
            (None, None, None, false, "Bad: there is no backup of a, b"),
            (None, Some(48), Some(36), false, "Bad: there is no backup of a; Bad: the newest backup of b is older than 36h / b: 1970-02-08 00:00 UTC"),
            (None, Some(1), None, true, "Untold: can't tell whether there is a backup of a / blind"),
            (Some(48), None, Some(36), true, "Untold: can't tell whether there is a recent backup of a, b / blind"),
        ];
        let now = Timestamp::from_second(40 * 86_400).unwrap();
        for (a, b, limit, is_blind, expected) in table {
            let taken = |hours: Option<i64>| hours.map(|hours| now - SignedDuration::from_hours(hours));
            let newest = [("a".into(), taken(a)), ("b".into(), taken(b))].into();
            let ages = Ages { newest, gaps: Vec::from_iter(is_blind.then(|| problem("blind"))) };
            assert_eq!(in_brief(ages.judge(limit.map(SignedDuration::from_hours), now, "")), expected);
        }
    }

    #[test]
    fn a_disabled_job_is_no_cover() {
        let table: [(&[(bool, &str)], &str); 4] = [
            (&[], "Bad: no backup job takes a, b"),
            (&[(true, "1"), (true, "2 3")], "Good: every guest is in a backup job"),
            (&[(false, "1 2"), (true, "1"), (false, "3")], "Bad: no backup job takes b / the job j0 is disabled"),
            (&[(true, "11 21")], "Bad: no backup job takes a, b"),
        ];
        let guests = [("a".into(), "1".into()), ("b".into(), "2".into())].into();
        for (jobs, expected) in table {
            let job = |(at, (is_enabled, ids)): (usize, &(bool, &str))| Job {
                name: format!("j{at}"),
                is_enabled: *is_enabled,
                guests: ids.split(' ').map(String::from).collect(),
            };
            assert_eq!(in_brief(of_jobs(&guests, &Vec::from_iter(jobs.iter().enumerate().map(job)))), expected);
        }
    }

    #[test]
    fn disks_that_are_left_out_are_named_and_so_are_guests_that_were_not_read() {
        let slots = Ok(vec!["scsi1".into(), "scsi2".into()]);
        let hosts = [("a", Ok(Vec::new())), ("b", slots), ("c", Err(problem("down"))), ("d", Err(problem("down")))];
        assert_eq!(
            in_brief(of_disks(&hosts.map(|(host, slots)| (host.into(), slots)).into())),
            "Bad: backups leave out 2 disks / b: scsi1, scsi2; \
             Untold: can't tell whether backups hold every disk of c, d / down"
        );
    }

    #[test]
    fn only_drift_with_backup_settings_changes_its_exit_code() {
        let verdicts = |reader: Reader| [Standing::Bad, Standing::Untold].map(|standing| reader.verdict(standing));
        assert_eq!(verdicts(Reader::Doctor), [Verdict::Warning, Verdict::Skipped]);
        assert_eq!(verdicts(Reader::Drift { has_settings: false }), [Verdict::Warning, Verdict::Skipped]);
        assert_eq!(verdicts(Reader::Drift { has_settings: true }), [Verdict::Drift, Verdict::Unknown]);
    }
}
