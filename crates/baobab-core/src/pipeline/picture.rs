//! The lab as it is meant to be: the fleet, what Ansible makes of it, and the zones that follow.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::Path;

use serde_json::{Value, json};

use super::census::Census;
use super::generate::OldZone;
use crate::ansible::{Survey, SurveyHost};
use crate::config::{Dns, Environment};
use crate::dns::{self, Member, Zones};
use crate::error::Result;
use crate::fleet::{self, Host};
use crate::inventory::{self, Shared, Written, emit};
use crate::session::Session;
use crate::{files, ssh};

const PUBLIC_KEY: &str = "baobab_ssh_public_key";

pub struct Picture {
    pub census: Census,
    pub written: Written,
    pub survey: Survey,
    /// Every host with an address, generated or hand-kept.
    pub members: Vec<Member>,
    pub zones: Zones,
    pub old_zones: BTreeMap<String, OldZone>,
    /// Less the variables that describe the zones.
    pub shared: Shared,
}

pub fn shared(env: &Environment, public_key: Option<&str>) -> Shared {
    let set = |(name, value): (&str, Option<Value>)| Some((name.to_string(), value?));
    let user = || env.ssh.user.as_deref().map(Value::from);
    let all = [
        ("baobab_env", Some(json!(*env.name))),
        ("baobab_ssh_user", user()),
        (PUBLIC_KEY, public_key.map(Value::from)),
    ];
    let managed = [("ansible_user", user()), ("ansible_ssh_private_key_file", ssh::key::portable_path(env))];
    Shared {
        all: env.vars.clone().into_iter().chain(all.into_iter().filter_map(set)).collect(),
        managed: managed.into_iter().filter_map(set).collect(),
    }
}

impl Picture {
    /// From the generated files alone, with no state. `extra` is a playbook of no step.
    pub async fn as_written(session: &Session<'_>, extra: Option<&Path>) -> Result<Self> {
        let written = Written::read(&session.env)?;
        let partial = session.env.generate && written.fleet.is_empty();
        let census = Census { fleet: written.fleet.clone(), partial, ..Census::default() };
        let public_key = written.vars.get(PUBLIC_KEY).and_then(Value::as_str).map(String::from);
        Self::draw(session, written, census, public_key.as_deref(), extra).await
    }

    pub async fn draw(
        session: &Session<'_>,
        written: Written,
        mut census: Census,
        public_key: Option<&str>,
        extra: Option<&Path>,
    ) -> Result<Self> {
        let env = &session.env;
        let shared = shared(env, public_key);
        // The zones follow from the survey, so the inventory that it reads has none of them yet.
        let hosts = match env.generate {
            true => Some(inventory::render(&census.fleet, &shared)),
            false => (!has_sources(&env.inventory)).then(|| "all: {}\n".into()),
        };

        let limit = session.options.limit.as_deref();
        let survey = session.ansible().await?.survey(hosts.as_deref(), extra, limit).await?;
        if !env.generate {
            census.known.extend(survey.hosts.keys().map(|name| (name.clone(), name.clone())));
        }

        let members = members(env, &census, &survey);
        let in_dns = |member: &&Member| {
            let wish = survey.hosts.get(&member.name).and_then(|host| host.vars.get("baobab_in_dns"));
            !wish.is_some_and(|wish| {
                ["false", "no"].contains(&wish.to_string().trim_matches('"').to_lowercase().as_str())
            })
        };
        let build = |dns: &Dns| {
            // A hand-kept host may go by an address, or by its full name in another zone.
            let fits = |member: &&Member| {
                member.generated
                    || !member.name.contains(['.', ':'])
                    || dns::qualify(&member.name, &dns.zone) == member.name
            };
            let listed: Vec<Member> = members.iter().filter(in_dns).filter(fits).cloned().collect();
            Zones::build(dns, &listed, &env.layers.place(&["dns"]))
        };
        let zones = env.dns.as_ref().map(build).unwrap_or_default();
        let old_zones = OldZone::read_all(env, &zones)?;
        Ok(Self { census, written, survey, members, zones, old_zones, shared })
    }

    /// The hosts that baobab awaits and bootstraps. In a user's own inventory, those are the ones it made.
    pub fn ours(&self, session: &Session<'_>) -> BTreeSet<String> {
        match session.env.generate {
            true => {
                self.census.fleet.iter().filter(|(_, host)| host.managed).map(|(name, _)| name.to_string()).collect()
            }
            false => {
                let journal = session.journal();
                self.survey
                    .hosts
                    .keys()
                    .filter(|name| journal.hosts.get(*name).is_some_and(|record| record.made))
                    .cloned()
                    .collect()
            }
        }
    }

    /// The hosts to ask the platform about. A user's own inventory gives only their names.
    pub fn machines(&self, env: &Environment) -> fleet::Fleet {
        if env.generate {
            return self.census.fleet.clone();
        }
        let names = self.survey.hosts.keys().filter_map(|name| crate::names::HostName::parse(name).ok());
        names.map(|name| (name, Host { managed: true, ..Host::default() })).collect()
    }

    /// The text of `hosts.yml`, less its header. `zone_file` says where Ansible finds a zone.
    pub fn hosts_text(&self, env: &Environment, zone_file: &dyn Fn(&str) -> Value) -> String {
        let mut shared = self.shared.clone();
        if let Some(dns) = env.dns.as_ref().filter(|_| !self.zones.zones.is_empty()) {
            let server = |server: &Member| {
                let mut entry = json!({ "name": server.name });
                server.addresses.iter().zip(["ip", "ipv6"]).for_each(|(ip, key)| entry[key] = json!(ip));
                entry
            };
            let zones = self.zones.zones.iter().map(|zone| json!({ "name": zone.name, "file": zone_file(&zone.name) }));
            let records = self.zones.zones.iter().flat_map(|zone| {
                zone.records.iter().map(|record| {
                    let (kind, value) = (record.data.kind(), record.data.plain());
                    json!({ "zone": zone.name, "name": record.name, "type": kind, "value": value, "ttl": record.ttl })
                })
            });
            let about = json!({
                "zone": dns.zone,
                "group": dns.group,
                "servers": self.zones.servers.iter().map(server).collect::<Vec<_>>(),
                "networks": self.zones.networks,
                "zones": zones.collect::<Vec<_>>(),
            });
            shared.all.insert("baobab_dns".into(), about);
            shared.all.insert("baobab_dns_records".into(), records.collect());
        }
        inventory::render(&self.census.fleet, &shared)
    }

    pub fn hosts_body(&self, env: &Environment) -> String {
        let folder = files::relative(&env.zones_dir(), &env.inventory);
        self.hosts_text(env, &|zone| emit::template(&format!("{{{{ inventory_dir }}}}/{folder}/{zone}.zone")))
    }
}

pub fn has_sources(inventory: &Path) -> bool {
    let is_source = |entry: &std::path::PathBuf| {
        !files::name_of(entry).ends_with("_vars") && !files::name_of(entry).starts_with('.')
    };
    inventory.is_file() || files::entries(inventory).iter().any(is_source)
}

fn members(env: &Environment, census: &Census, survey: &Survey) -> Vec<Member> {
    let serves = |name: &str| {
        env.dns.as_ref().zip(survey.hosts.get(name)).is_some_and(|(dns, host)| host.groups.contains(&dns.group))
    };
    let generated = census.fleet.iter().map(|(name, host)| Member {
        name: name.to_string(),
        addresses: host.addresses().collect(),
        aliases: host.aliases.iter().cloned().collect(),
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
    let others = survey.hosts.iter().filter(|(name, _)| !census.fleet.contains_key(name.as_str()));
    generated.chain(others.filter_map(hand_kept)).collect()
}
