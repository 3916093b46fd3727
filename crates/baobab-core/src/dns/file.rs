//! A zone as a file, the serial's rule, and how a zone differs from the file that stands.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::Zone;
use crate::event::{Action, Change};

/// (name, type) → the TTL and the values, as the file spells them.
pub type Sets = BTreeMap<(String, String), (String, BTreeSet<String>)>;

/// A generated zone file, read back.
#[derive(Debug, Clone, Default)]
pub struct Previous {
    pub serial: u32,
    pub sets: Sets,
}

impl Previous {
    /// Only reads what [`render`] writes: one record a line, in four fields that tabs divide.
    pub fn parse(body: &str) -> Self {
        let mut previous = Self::default();
        for line in body.lines() {
            let [name, ttl, kind, value] = line.splitn(4, '\t').collect::<Vec<_>>()[..] else { continue };
            match kind.trim_start_matches("IN ") {
                "SOA" => previous.serial = value.split(' ').nth(2).and_then(|serial| serial.parse().ok()).unwrap_or(0),
                kind => {
                    let set = previous.sets.entry((name.trim_end_matches('.').into(), kind.into())).or_default();
                    set.0 = ttl.into();
                    set.1.insert(value.into());
                }
            }
        }
        previous
    }
}

/// The file's text, less its header.
pub fn render(zone: &Zone, serial: u32) -> String {
    let Zone { name, ttl, primary, mailbox, records } = zone;
    let mut text = format!("$TTL {ttl}\n{name}.\t{ttl}\tIN SOA\t{primary}. {mailbox}. {serial} 3600 600 1209600 60\n");
    let (apex, rest): (Vec<_>, Vec<_>) = records.iter().partition(|record| record.name == *name);
    for record in apex.into_iter().chain(rest) {
        writeln!(text, "{}.\t{}\tIN {}\t{}", record.name, record.ttl, record.data.kind(), record.data).ok();
    }
    text
}

pub fn sets(zone: &Zone) -> Sets {
    Previous::parse(&render(zone, 0)).sets
}

/// The greater of `old` + 1 and YYYYMMDD00. Serials wrap around, and 0 is best avoided.
pub fn next_serial(old: u32, today: jiff::civil::Date) -> u32 {
    let dated = (today.year() as u32 * 10_000 + today.month() as u32 * 100 + today.day() as u32) * 100;
    old.wrapping_add(1).max(dated)
}

pub fn changes(old: &Sets, new: &Sets) -> Vec<Change> {
    let values = |set: &(String, BTreeSet<String>)| set.1.iter().cloned().collect::<Vec<_>>().join(", ");
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let change = |key: &(String, String)| {
        let (action, detail) = match (old.get(key), new.get(key)) {
            (None, Some(new)) => (Action::Create, values(new)),
            (Some(old), None) => (Action::Delete, values(old)),
            (Some(old), Some(new)) if old.1 != new.1 => (Action::Update, format!("{} → {}", values(old), values(new))),
            (Some(old), Some(new)) if old.0 != new.0 => (Action::Update, format!("ttl {} → {}", old.0, new.0)),
            _ => return None,
        };
        Some(Change::new(action, &key.0, format!("{} {detail}", key.1)))
    };
    keys.into_iter().filter_map(change).collect()
}

/// How many of a zone's records go with no cause, and how many it had, if that is over half. `causes` are
/// the full names of hosts whose machines change.
pub fn unexplained_loss(zone: &str, old: &Sets, new: &Sets, causes: &BTreeSet<String>) -> Option<(usize, usize)> {
    let (mut gone, mut total) = (0, 0);
    for (key, (_, values)) in old.iter().filter(|((name, kind), _)| !(name == zone && kind == "NS")) {
        total += values.len();
        let points_at_cause =
            |value: &&String| value.rsplit(' ').next().is_some_and(|name| causes.contains(name.trim_end_matches('.')));
        if !new.contains_key(key) && !causes.contains(&key.0) {
            gone += values.len() - values.iter().filter(points_at_cause).count();
        }
    }
    (gone * 2 > total).then_some((gone, total))
}
