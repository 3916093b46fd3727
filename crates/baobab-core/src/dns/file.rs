//! A zone as a file, the serial's rule, and how a zone differs from the file that stands.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::Zone;
use crate::event::{Action, Change};

/// (name, type) → the TTL and the values in order, as the file spells them.
pub type Sets<'a> = BTreeMap<(&'a str, &'a str), (&'a str, Vec<&'a str>)>;

/// Each record's name, TTL, type and value. Only reads what [`render`] writes: one a line, with tabs between them.
fn records_in(body: &str) -> impl Iterator<Item = [&str; 4]> {
    body.lines().filter_map(|line| {
        let [name, ttl, kind, value] = line.splitn(4, '\t').collect::<Vec<_>>()[..] else { return None };
        Some([name.trim_end_matches('.'), ttl, kind.trim_start_matches("IN "), value])
    })
}

/// 0 if the file has none.
pub fn serial_in(body: &str) -> u32 {
    let soa = records_in(body).filter(|[_, _, kind, _]| *kind == "SOA").last();
    soa.and_then(|[.., value]| value.split(' ').nth(2)?.parse().ok()).unwrap_or(0)
}

pub fn sets_in(body: &str) -> Sets<'_> {
    let mut sets = Sets::new();
    for [name, ttl, kind, value] in records_in(body).filter(|[_, _, kind, _]| *kind != "SOA") {
        let (set_ttl, values) = sets.entry((name, kind)).or_insert_with(|| (ttl, vec![value]));
        *set_ttl = ttl;
        if let Err(place) = values.binary_search(&value) {
            values.insert(place, value);
        }
    }
    sets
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

/// The greater of `old` + 1 and YYYYMMDD00. Serials wrap around, and 0 is best avoided.
pub fn next_serial(old: u32, today: jiff::civil::Date) -> u32 {
    let dated = (today.year() as u32 * 10_000 + today.month() as u32 * 100 + today.day() as u32) * 100;
    old.wrapping_add(1).max(dated)
}

/// From one file's text to another's.
pub fn changes(old: &str, new: &str) -> Vec<Change> {
    let (old, new) = (sets_in(old), sets_in(new));
    let values = |set: &(&str, Vec<&str>)| set.1.join(", ");
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let change = |key: &(&str, &str)| {
        let (action, detail) = match (old.get(key), new.get(key)) {
            (None, Some(new)) => (Action::Create, values(new)),
            (Some(old), None) => (Action::Delete, values(old)),
            (Some(old), Some(new)) if old.1 != new.1 => (Action::Update, format!("{} → {}", values(old), values(new))),
            (Some(old), Some(new)) if old.0 != new.0 => (Action::Update, format!("ttl {} → {}", old.0, new.0)),
            _ => return None,
        };
        Some(Change::new(action, key.0, format!("{} {detail}", key.1)))
    };
    keys.into_iter().filter_map(change).collect()
}

/// How many of a zone's records go with no cause, and how many it had, if that is over half. `causes` are
/// the full names of hosts whose machines change.
pub fn unexplained_loss(zone: &str, old: &str, new: &str, causes: &BTreeSet<String>) -> Option<(usize, usize)> {
    let (old, new) = (sets_in(old), sets_in(new));
    let (mut gone, mut total) = (0, 0);
    for (key, (_, values)) in old.iter().filter(|((name, kind), _)| !(*name == zone && *kind == "NS")) {
        total += values.len();
        let points_at_cause =
            |value: &&&str| value.rsplit(' ').next().is_some_and(|name| causes.contains(name.trim_end_matches('.')));
        if !new.contains_key(key) && !causes.contains(key.0) {
            gone += values.len() - values.iter().filter(points_at_cause).count();
        }
    }
    (gone * 2 > total).then_some((gone, total))
}
