//! Which zones there are, and what is in each.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::{Data, Record, check, qualify, upward};
use crate::error::problem;
use crate::event::Problem;

/// An environment's `dns` settings.
#[derive(Debug, Clone)]
pub struct Dns {
    pub zone: String,
    pub group: String,
    pub networks: Option<Vec<IpNet>>,
    pub verify: bool,
    pub ttl: u32,
    pub records: Vec<Record>,
}

/// A host as DNS sees it, generated or hand-kept.
#[derive(Debug, Clone, Default)]
pub struct Member {
    pub name: String,
    /// Empty while unknown until apply.
    pub addresses: Vec<IpAddr>,
    pub aliases: Vec<String>,
    pub generated: bool,
    pub serves: bool,
    pub place: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Zone {
    pub name: String,
    pub ttl: u32,
    /// The SOA's primary server and mailbox.
    pub primary: String,
    pub mailbox: String,
    pub records: BTreeSet<Record>,
}

#[derive(Debug, Default)]
pub struct Zones {
    /// The forward zone first.
    pub zones: Vec<Zone>,
    pub networks: Vec<IpNet>,
    pub servers: Vec<Member>,
    pub problems: Vec<Problem>,
    /// Problems that hosts which are still unknown might yet solve.
    pub gaps: Vec<Problem>,
}

impl Zones {
    pub fn names(&self) -> BTreeSet<&str> {
        self.zones.iter().map(|zone| zone.name.as_str()).collect()
    }

    /// `settings` says where the extra records are written.
    pub fn build(dns: &Dns, members: &[Member], settings: &str) -> Self {
        let mut built = Self::default();
        let generated = members.iter().filter(|member| member.generated).flat_map(|member| member.addresses.clone());
        built.networks = dns.networks.clone().unwrap_or_else(|| default_networks(generated));
        built.servers = members.iter().filter(|member| member.serves).cloned().collect();
        if built.servers.is_empty() {
            let hint = format!(
                "put a host in the group {}, name another in dns.servers, or do without the dns key",
                dns.group
            );
            built.gaps.push(problem(format!("no host serves the zone {}", dns.zone)).at(settings).hint(hint));
        }

        let record = |name: &str, data: Data| Record { name: name.into(), data, ttl: dns.ttl };
        let servers: Vec<String> = built.servers.iter().map(|server| qualify(&server.name, &dns.zone)).collect();
        let apex =
            |zone: &str| -> Vec<Record> { servers.iter().map(|name| record(zone, Data::Ns(name.clone()))).collect() };
        let mut forward: Vec<(Record, &str)> = Vec::new();
        let (mut pointers, mut awaited) = (BTreeMap::new(), BTreeSet::new());
        for member in members {
            let name = qualify(&member.name, &dns.zone);
            let addresses = member.addresses.iter().map(|ip| record(&name, Data::Address(*ip)));
            let aliases =
                member.aliases.iter().map(|alias| record(&qualify(alias, &dns.zone), Data::Cname(name.clone())));
            let own: Vec<Record> = addresses.chain(aliases).collect();
            match own.iter().try_for_each(|record| record.check(&dns.zone)) {
                Ok(()) => forward.extend(own.into_iter().map(|record| (record, member.place.as_str()))),
                Err(wrong) => built.problems.push(wrong.at(&member.place)),
            }
            for ip in &member.addresses {
                pointers.entry(*ip).or_insert_with(|| name.clone());
            }
            if member.addresses.is_empty() {
                awaited.insert(name);
            }
        }
        forward.extend(dns.records.iter().cloned().chain(apex(&dns.zone)).map(|record| (record, settings)));
        check::conflicts(&dns.zone, &forward, &awaited, &mut built);

        let mut all: BTreeMap<String, Vec<Record>> =
            reverse_zones(&built.networks).into_iter().map(|zone| (zone.clone(), apex(&zone))).collect();
        let is_covered = covered_by(&built.networks);
        for (ip, host) in pointers.into_iter().filter(|(ip, _)| is_covered(*ip)) {
            let name = reverse_name(ip, usize::MAX);
            let nearest = upward(&name).find(|zone| all.contains_key(*zone));
            if let Some(records) = nearest.and_then(|zone| all.get_mut(zone)) {
                records.push(record(&name, Data::Ptr(host)));
            }
        }
        let forward = (dns.zone.clone(), forward.into_iter().map(|(record, _)| record).collect());
        let zone = |(name, records): (String, Vec<Record>)| Zone {
            name,
            ttl: dns.ttl,
            primary: servers.first().unwrap_or(&dns.zone).clone(),
            mailbox: format!("hostmaster.{}", dns.zone),
            records: with_one_ttl_a_set(records),
        };
        built.zones = std::iter::once(forward).chain(all).map(zone).collect();
        built
    }
}

/// Records of one name and type share a TTL, whatever each says. The shortest is the safe one.
fn with_one_ttl_a_set(records: Vec<Record>) -> BTreeSet<Record> {
    let mut shortest = BTreeMap::new();
    for record in &records {
        let ttl = shortest.entry((record.name.as_str(), record.data.kind())).or_insert(record.ttl);
        *ttl = record.ttl.min(*ttl);
    }
    records
        .iter()
        .map(|record| Record { ttl: shortest[&(record.name.as_str(), record.data.kind())], ..record.clone() })
        .collect()
}

/// There may be as many networks as hosts, but they have few lengths.
fn covered_by(networks: &[IpNet]) -> impl Fn(IpAddr) -> bool + use<> {
    let lengths: BTreeSet<u8> = networks.iter().map(IpNet::prefix_len).collect();
    let networks: BTreeSet<IpNet> = networks.iter().map(IpNet::trunc).collect();
    move |ip| {
        lengths.iter().any(|length| IpNet::new(ip, *length).is_ok_and(|around| networks.contains(&around.trunc())))
    }
}

fn default_networks(addresses: impl Iterator<Item = IpAddr>) -> Vec<IpNet> {
    let around = |ip: IpAddr| IpNet::new_assert(ip, if ip.is_ipv4() { 24 } else { 64 }).trunc();
    addresses.map(around).collect::<BTreeSet<_>>().into_iter().collect()
}

/// A reverse zone ends at a whole octet or nibble, so a /22 is four zones, and a /25 lies in its /24's.
pub fn reverse_zones(networks: &[IpNet]) -> BTreeSet<String> {
    let zones = networks.iter().flat_map(|network| {
        let (step, longest) = if network.addr().is_ipv4() { (8, 24) } else { (4, 124) };
        let length = network.prefix_len().next_multiple_of(step).min(longest);
        let whole = IpNet::new_assert(network.addr(), length.min(network.prefix_len())).trunc();
        whole.subnets(length).into_iter().flatten().map(move |part| reverse_name(part.addr(), (length / step).into()))
    });
    zones.collect()
}

/// The reverse name of an address's first `parts` octets or nibbles.
fn reverse_name(ip: IpAddr, parts: usize) -> String {
    let (mut labels, suffix): (Vec<String>, _) = match ip {
        IpAddr::V4(ip) => (ip.octets().iter().map(u8::to_string).collect(), "in-addr.arpa"),
        IpAddr::V6(ip) => (format!("{:032x}", ip.to_bits()).chars().map(String::from).collect(), "ip6.arpa"),
    };
    labels.truncate(parts);
    labels.reverse();
    format!("{}.{suffix}", labels.join("."))
}

impl Zone {
    /// The names below the apex at which another server takes over.
    pub fn cuts(&self) -> BTreeSet<&str> {
        let delegations =
            self.records.iter().filter(|record| matches!(record.data, Data::Ns(_)) && record.name != self.name);
        delegations.map(|record| record.name.as_str()).collect()
    }
}
