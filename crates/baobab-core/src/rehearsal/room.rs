//! Whether this machine's memory holds a fleet's copies.

use std::collections::BTreeSet;

use crate::error::{Result, problem};
use crate::names::{self, count};

/// For a copy at work, with Ansible's worker for it; and for Ansible itself.
const EACH_HOST: u64 = 256 << 20;
const BESIDES: u64 = 512 << 20;
/// A longer `--limit` is of no use as a hint.
const MOST_NAMED: usize = 12;

/// In bytes. In a container, its own limit may be the lower.
fn available() -> Result<u64> {
    let info = fs_err::read_to_string("/proc/meminfo")?;
    let free = info
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    let limit = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| text.trim().parse().ok());
    Ok(free.map(|kib| kib << 10).into_iter().chain(limit).min().unwrap_or(u64::MAX))
}

/// Each host comes with its groups. `dns` is the DNS servers' group.
pub fn check(hosts: &[(&str, &BTreeSet<String>)], dns: Option<&str>) -> Result<()> {
    judge(hosts, dns, available()?)
}

fn judge(hosts: &[(&str, &BTreeSet<String>)], dns: Option<&str>, available: u64) -> Result<()> {
    let fit = (available.saturating_sub(BESIDES) / EACH_HOST).try_into().unwrap_or(usize::MAX);
    if hosts.len() <= fit {
        return Ok(());
    }
    let needed = names::size(BESIDES + EACH_HOST * hosts.len() as u64);
    let tight = problem(format!("copies of {} need {needed} of memory", count(hosts.len(), "host")));
    let tight = tight.at(format!("this machine has {} free, which is enough for {fit}", names::size(available)));

    // One of each kind of host, and a DNS server before all.
    let mut kinds = BTreeSet::new();
    let mut chosen: Vec<_> = hosts.iter().filter(|(_, groups)| kinds.insert(*groups)).collect();
    chosen.sort_by_key(|(_, groups)| !dns.is_some_and(|dns| groups.contains(dns)));
    let chosen: Vec<&str> = chosen.into_iter().take(fit.min(MOST_NAMED)).map(|(name, _)| *name).collect();
    Err(match chosen.is_empty() {
        true => tight.hint("free some memory").refusal(),
        false => tight.hint(format!("try --limit {}", names::word(&chosen.join(",")))).refusal(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_that_is_too_large_is_refused_with_a_limit_that_fits() {
        let [web, db, dns] = ["web", "db", "dns"].map(|group| BTreeSet::from([group.to_string()]));
        let hosts = [("app1", &web), ("app2", &web), ("db1", &db), ("ns1", &dns), ("ns2", &dns)];
        let hint = |fit: u64| {
            judge(&hosts, Some("dns"), BESIDES + fit * EACH_HOST).err().and_then(|error| error.problems[0].hint.clone())
        };
        assert_eq!(hint(5), None);
        assert_eq!(hint(4).unwrap().replace('\'', ""), "try --limit ns1,app1,db1");
        assert_eq!(hint(1).unwrap(), "try --limit ns1");
        assert_eq!(hint(0).unwrap(), "free some memory");
    }
}
