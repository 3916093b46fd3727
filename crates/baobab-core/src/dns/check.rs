//! Conflicts between the records of a forward zone, found before BIND refuses the zone whole.

use std::collections::{BTreeMap, BTreeSet};

use super::{Data, Record, Zones, upward, within};
use crate::error::problem;

/// BIND's default for max-records-per-type.
const LARGEST_SET: usize = 100;
/// A message holds 64 KiB.
const MOST_TEXT: usize = 60_000;

type ByName<'a> = BTreeMap<&'a str, BTreeMap<&'a Data, &'a str>>;

/// `awaited` names will have an address once Terraform has been applied.
pub(super) fn conflicts(zone: &str, records: &[(Record, &str)], awaited: &BTreeSet<String>, found: &mut Zones) {
    let mut names = ByName::new();
    for (record, place) in records {
        names.entry(&record.name).or_default().insert(&record.data, place);
    }
    let is_cut = |name: &&str| *name != zone && names[name].keys().any(|data| matches!(data, Data::Ns(_)));
    let cuts: BTreeSet<&str> = names.keys().copied().filter(is_cut).collect();
    // A name also exists by having names below it.
    let existing: BTreeSet<&str> = names.keys().copied().flat_map(upward).collect();
    let servers: BTreeSet<&str> = records
        .iter()
        .filter(|(record, _)| matches!(record.data, Data::Ns(_)))
        .filter_map(|(record, _)| record.data.target())
        .collect();

    for (&name, set) in &names {
        let places = || set.iter().map(|(data, place)| format!("{} {data}  {place}", data.kind()));
        let count = |kind: &str| set.keys().filter(|data| data.kind() == kind).count();
        let is_glue = |data: &Data| matches!(data, Data::Address(_)) && servers.contains(name);
        let hidden_by = upward(name).find(|cut| {
            cuts.contains(cut) && !set.keys().all(|data| is_glue(data) || (name == *cut && matches!(data, Data::Ns(_))))
        });
        let wrong = if count("CNAME") > 0 && name == zone {
            problem(format!("{name} is the zone's apex, which can't be a CNAME")).hint("use an A record there")
        } else if count("CNAME") > 0 && (count("A") + count("AAAA") > 0 || awaited.contains(name)) {
            problem(format!("{name} is an alias, and also a name with an address")).hint("give the alias another name")
        } else if count("CNAME") > 0 && set.len() > 1 {
            problem(format!("{name} has a CNAME beside other data")).hint("a CNAME must be its name's only record")
        } else if let Some(cut) = hidden_by {
            problem(format!("{name} would never be served, since {cut} is delegated"))
                .hint("put it in that zone instead")
        } else if set.len() > LARGEST_SET || set.keys().map(|data| data.plain().len()).sum::<usize>() > MOST_TEXT {
            problem(format!("{name} has more records than one answer can hold"))
                .hint(format!("give a name at most {LARGEST_SET} records and {MOST_TEXT} bytes"))
        } else if loops(&names, name) {
            problem(format!("the CNAME {name} leads back to itself")).hint("point it at a host")
        } else {
            continue;
        };
        found.problems.push(wrong.with(places().take(8)));
    }

    for (record, place) in records {
        let is_ours = |target: &&str| within(target, zone) && !awaited.contains(*target);
        let Some(target) = record.data.target().filter(is_ours) else { continue };
        let is_ns = matches!(record.data, Data::Ns(_));
        if !is_ns && upward(target).any(|above| cuts.contains(above)) {
            continue;
        }
        let about = format!("the {} record {} points at {target}", record.data.kind(), record.name);
        match if is_ns { names.get(target) } else { lookup(&names, &existing, target) } {
            None => {
                let hint = "add that name, or end the value with a dot if it lies outside the zone";
                found.gaps.push(problem(format!("{about}, which doesn't exist")).at(*place).hint(hint));
            }
            Some(set) if record.data.kind() != "CNAME" && !set.keys().any(|data| matches!(data, Data::Address(_))) => {
                found.problems.push(
                    problem(format!("{about}, which has no address"))
                        .at(*place)
                        .hint("point it at a host, not an alias"),
                );
            }
            Some(_) => {}
        }
    }
}

/// A name's records, or those of the wildcard that answers for it.
fn lookup<'a>(names: &'a ByName<'a>, existing: &BTreeSet<&str>, name: &str) -> Option<&'a BTreeMap<&'a Data, &'a str>> {
    names.get(name).or_else(|| {
        // No wildcard reaches past a name that exists.
        let nearest = upward(name).find(|above| existing.contains(above))?;
        names.get(format!("*.{nearest}").as_str()).filter(|_| nearest != name)
    })
}

fn loops<'a>(names: &ByName<'a>, start: &'a str) -> bool {
    let next =
        |name: &&'a str| names.get(name)?.keys().find(|data| data.kind() == "CNAME").and_then(|data| data.target());
    std::iter::successors(next(&start), next).take(64).any(|name| name == start)
}
