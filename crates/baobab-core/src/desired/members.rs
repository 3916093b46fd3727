//! Every host with an address, generated or hand-kept, and the zones that follow from them.

use std::net::IpAddr;

use serde_json::Value;

use crate::ansible::{Survey, SurveyHost};
use crate::config::Environment;
use crate::dns::{self, Dns, Member, Zones};
use crate::fleet::{self, Fleet};

pub fn all(env: &Environment, fleet: &Fleet, survey: &Survey) -> Vec<Member> {
    let serves = |name: &str| {
        env.dns.as_ref().zip(survey.hosts.get(name)).is_some_and(|(dns, host)| host.groups.contains(&dns.group))
    };
    let generated = fleet.iter().map(|(name, host)| Member {
        name: name.to_string(),
        addresses: host.addresses().collect(),
        aliases: host.aliases.clone(),
        generated: true,
        serves: serves(name),
        place: env.lab.show(&env.stack(&host.stack).map_or_else(|_| env.hosts_file(), |stack| stack.dir.clone())),
    });
    let hand_kept = |(name, host): (&String, &SurveyHost)| {
        let address = |key: &str| fleet::address(host.vars.get(key)?.as_str()?);
        let is_here = |ip: &IpAddr| ["127.0.0.1", "::1"].contains(&ip.to_string().as_str());
        let ip = address("baobab_ip").or(address("ansible_host").filter(|ip| !is_here(ip)))?;
        let aliases = match host.vars.get("baobab_aliases") {
            Some(Value::Array(aliases)) => aliases.iter().filter_map(Value::as_str).map(String::from).collect(),
            other => other.and_then(Value::as_str).into_iter().map(String::from).collect(),
        };
        Some(Member {
            name: name.clone(),
            addresses: [ip].into_iter().chain(address("baobab_ipv6")).collect(),
            aliases,
            // With no generated hosts, the user's own decide which networks get reverse zones.
            generated: !env.generate && !name.contains(['.', ':']),
            serves: serves(name),
            place: env.lab.show(host.file.as_ref().unwrap_or(&env.inventory)),
        })
    };
    let others = survey.hosts.iter().filter(|(name, _)| !fleet.contains_key(name.as_str()));
    generated.chain(others.filter_map(hand_kept)).collect()
}

pub fn zones(env: &Environment, dns: &Dns, members: &[Member], survey: &Survey) -> Zones {
    let opts_out = |member: &Member| {
        let wish = survey.hosts.get(&member.name).and_then(|host| host.vars.get("baobab_in_dns"));
        wish.is_some_and(|wish| ["false", "no"].contains(&wish.to_string().trim_matches('"').to_lowercase().as_str()))
    };
    // A hand-kept host may go by an address, or by its full name in another zone.
    let fits = |member: &Member| {
        member.generated || !member.name.contains(['.', ':']) || dns::qualify(&member.name, &dns.zone) == member.name
    };
    let listed: Vec<Member> = members.iter().filter(|member| fits(member) && !opts_out(member)).cloned().collect();
    Zones::build(dns, &listed, &env.layers.place(&["dns"]))
}
