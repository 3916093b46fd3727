//! A backup, and whose it is.
//!
//! A platform ties a backup to a guest's id, and ids pass from host to host. So baobab marks its own with their
//! host and state, and takes another's for a host's only if it has both the id and the name of the host's guest.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::event::Problem;
use crate::names;

/// With the mark's format version.
const OURS: &str = "baobab/1 ";
const GUARDED_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Backup {
    /// What `--from` takes.
    pub id: String,
    /// The id and the kind of the guest that it was taken of.
    pub guest: String,
    pub kind: String,
    /// A node that can read it, and whether all can.
    pub node: String,
    pub is_shared: bool,
    pub taken: Timestamp,
    pub bytes: u64,
    pub notes: String,
    /// Against pruning.
    pub is_protected: bool,
    /// Its last verification failed.
    pub is_damaged: bool,
}

/// What a backup holds.
#[derive(Debug, Clone, Default)]
pub struct Contents {
    /// Its guest's, as it was then.
    pub name: Option<String>,
    pub slots: BTreeSet<String>,
    /// It has only the data disks of a sandbox host that had vanished.
    pub lacks_system: bool,
}

/// What baobab writes in the notes of its own.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mark {
    pub env: String,
    pub host: String,
    /// Of the host's state, which outlasts a rename of the environment and tells it from another lab's.
    pub lineage: String,
    /// The verb whose loss it came before. None for `backup create`.
    pub before: Option<String>,
    pub run: String,
}

/// A host, by all that its backups are known by.
#[derive(Debug, Clone, Default)]
pub struct Holder {
    pub env: String,
    pub host: String,
    /// Those that the environment's states have and had.
    pub lineages: BTreeSet<String>,
    /// The id that its guest has, or will have.
    pub guest: Option<String>,
    /// Its guest's, where that is not the host's.
    pub guest_name: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    Own,
    /// It is the host's if the guest that it holds has the name of the host's.
    ByName,
    Anothers,
}

/// All the backups that can be seen.
#[derive(Debug, Default)]
pub struct Shelf {
    /// The newest first.
    backups: Vec<(Backup, Option<Mark>)>,
    /// Why there may be more.
    pub gaps: Vec<Problem>,
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { env, host, lineage, before, run } = self;
        let fields = [("env", Some(env)), ("host", Some(host)), ("before", before.as_ref())];
        let fields = fields.into_iter().chain([("run", Some(run)), ("state", Some(lineage))]);
        let words = fields.filter_map(|(key, value)| Some(format!("{key}={}", utf8_percent_encode(value?, ESCAPED))));
        write!(f, "{OURS}{}", words.collect::<Vec<_>>().join(" "))
    }
}

impl Backup {
    /// None for one that baobab did not take.
    pub fn mark(&self) -> Option<Mark> {
        let words = self.notes.lines().next()?.strip_prefix(OURS)?.split_whitespace();
        let fields: BTreeMap<&str, &str> = words.filter_map(|word| word.split_once('=')).collect();
        let field = |key: &str| Some(percent_decode_str(fields.get(key)?).decode_utf8_lossy().into_owned());
        Some(Mark {
            env: field("env")?,
            host: field("host")?,
            lineage: field("state")?,
            before: field("before"),
            run: field("run")?,
        })
    }

    /// Whether it can do without protection, where only so many may have it. One that was taken before a loss may be
    /// the only copy of something that has not been missed yet.
    pub fn may_go_unprotected(&self, now: Timestamp) -> bool {
        self.mark().is_some_and(|mark| mark.before.is_none() || now.duration_since(self.taken) > GUARDED_FOR)
    }

    /// As in `2026-03-14 09:15 UTC, 3h ago`.
    pub fn when(&self) -> String {
        format!("{}, {} ago", self.taken.strftime("%F %R UTC"), names::age(self.taken))
    }
}

impl Holder {
    pub fn goes_by(&self, name: &str) -> bool {
        self.guest_name.iter().chain([&self.host]).any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Where the state was lost and begun afresh, the names and the id must all be the same.
    fn made(&self, backup: &Backup, mark: &Mark) -> bool {
        let is_in_its_place = mark.env == self.env && self.guest.as_ref() == Some(&backup.guest);
        mark.host == self.host && (self.lineages.contains(&mark.lineage) || is_in_its_place)
    }
}

impl Shelf {
    pub fn new(mut backups: Vec<Backup>, gaps: Vec<Problem>) -> Self {
        backups.sort_by(|one, other| (other.taken, &other.id).cmp(&(one.taken, &one.id)));
        let with_mark = |backup: Backup| {
            let mark = backup.mark();
            (backup, mark)
        };
        Self { backups: backups.into_iter().map(with_mark).collect(), gaps }
    }

    pub fn get(&self, id: &str) -> Option<&Backup> {
        self.backups.iter().map(|(backup, _)| backup).find(|backup| backup.id == id)
    }

    /// The hosts that baobab has backed up from states of these lineages.
    pub fn hosts_of(&self, lineages: &BTreeSet<String>) -> BTreeSet<&String> {
        let marks = self.backups.iter().flat_map(|(_, mark)| mark);
        marks.filter(|mark| lineages.contains(&mark.lineage)).map(|mark| &mark.host).collect()
    }

    /// Those that are or may be the host's, the newest first.
    pub fn candidates(&self, holder: &Holder) -> Vec<(&Backup, Tie)> {
        // Going back in time: whether each id was the host's, as the last mark under that id had it.
        let mut had: BTreeMap<&String, bool> = holder.guest.iter().map(|id| (id, true)).collect();
        let mut found = Vec::new();
        for (backup, mark) in &self.backups {
            let tie = match mark {
                Some(mark) if holder.made(backup, mark) => Tie::Own,
                Some(_) => Tie::Anothers,
                None if had.get(&backup.guest) != Some(&true) => Tie::Anothers,
                // What a job writes by default.
                None if holder.goes_by(backup.notes.trim()) => Tie::Own,
                None => Tie::ByName,
            };
            if mark.is_some() {
                had.insert(&backup.guest, tie == Tie::Own);
            }
            if tie != Tie::Anothers {
                found.push((backup, tie));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark(env: &str, host: &str, lineage: &str) -> String {
        Mark { env: env.into(), host: host.into(), lineage: lineage.into(), ..Mark::default() }.to_string()
    }

    /// Each backup as its guest's id and its notes, the oldest first. Gives the places of db's, which has the id 7.
    fn ties(backups: &[(&str, &str)]) -> String {
        let backup = |(at, (guest, notes)): (usize, &(&str, &str))| Backup {
            id: at.to_string(),
            guest: (*guest).into(),
            notes: (*notes).into(),
            taken: Timestamp::from_second(at as i64).unwrap(),
            ..Backup::default()
        };
        let shelf = Shelf::new(backups.iter().enumerate().map(backup).collect(), Vec::new());
        let (env, host, lineages) = ("dev".into(), "db".into(), ["L".into()].into());
        let holder = Holder { env, host, lineages, guest: Some("7".into()), guest_name: None };
        let shown =
            |(backup, tie): (&Backup, Tie)| format!("{}{}", backup.id, if tie == Tie::ByName { "?" } else { "" });
        shelf.candidates(&holder).into_iter().map(shown).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_backup_belongs_to_a_host_and_not_to_an_id() {
        let (own, predecessors) = (mark("dev", "db", "L"), mark("dev", "web", "L"));
        let table: [(&[(&str, &str)], &str); 9] = [
            (&[("7", &own), ("7", &own)], "1 0"),
            (&[("7", &predecessors)], ""),
            // Under an id that it had before, with what a job took there.
            (&[("5", "db"), ("5", &own), ("5", "db")], "1 0"),
            (&[("7", &mark("renamed", "db", "L"))], "0"),
            (&[("7", &mark("prod", "db", "P"))], ""),
            // Another lab's, and one from a state that was lost.
            (&[("8", &mark("dev", "db", "X")), ("7", &mark("dev", "db", "X"))], "1"),
            (&[("7", "DB"), ("7", ""), ("7", "web"), ("8", "db")], "2? 1? 0"),
            // A job's, from when a namesake in another environment had the id.
            (&[("7", "db"), ("7", &mark("prod", "db", "P")), ("7", "db")], "2"),
            (&[("7", "baobab/2 env=dev host=db state=L run=")], "0?"),
        ];
        for (backups, expected) in table {
            assert_eq!(ties(backups), expected, "{backups:?}");
        }
    }

    #[test]
    fn only_baobabs_own_gives_up_its_protection_and_one_from_before_a_loss_only_when_old() {
        let before_loss = Mark { before: Some("up".into()), ..Mark::default() }.to_string();
        let table = [
            ("db".into(), 999, false),
            (mark("", "", ""), 0, true),
            (before_loss.clone(), 90, false),
            (before_loss, 91, true),
        ];
        for (notes, days, expected) in table {
            let (backup, now) = (Backup { notes, ..Backup::default() }, Timestamp::from_second(days * 86_400).unwrap());
            assert_eq!(backup.may_go_unprotected(now), expected, "{} after {days} days", backup.notes);
        }
    }

    #[test]
    fn a_mark_is_one_line_of_plain_text_whatever_it_names() {
        let mark = Mark { host: "vm[\"a b\"]\n{{vmid}}\\n=".into(), before: Some("up".into()), ..Mark::default() };
        let notes = mark.to_string();
        assert!(!notes.contains(['\n', '{', '\\']));
        assert_eq!(Backup { notes, ..Backup::default() }.mark(), Some(mark));
    }

    #[test]
    fn a_mark_of_format_1_is_read() {
        let notes = "baobab/1 env=dev host=db before=destroy run=20260314-091500 state=L\nkeep this".into();
        let Mark { env, host, lineage, before, run } = Backup { notes, ..Backup::default() }.mark().unwrap();
        assert_eq!([env, host, lineage, before.unwrap(), run], ["dev", "db", "L", "destroy", "20260314-091500"]);
    }
}
