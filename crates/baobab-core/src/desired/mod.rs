//! The lab as it is meant to be: its hosts, what Ansible makes of them, and the inventory and zones that follow.
//! It knows no Terraform.

pub mod checks;
pub mod diff;
mod members;
pub mod neighbours;
pub mod pattern;
mod plays;
mod printed;
pub mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::{Value, json};

use crate::ansible::{Ansible, Inquiry, Survey};
use crate::config::Environment;
use crate::dns::query::Endpoint;
use crate::dns::{self, Member, Zone, Zones};
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::fleet::{self, Host, StackHosts};
use crate::inventory::{self, ENV_KEY, Shared, Written, emit};
use crate::session::Session;
use crate::store::journal::Journal;
use crate::{files, ssh};
pub use printed::Printed;
pub use write::OldZone;

const PUBLIC_KEY: &str = "baobab_ssh_public_key";

pub struct Desired {
    pub hosts: StackHosts,
    pub printed: Printed,
    pub written: Rc<Written>,
    pub survey: Survey,
    /// Every host with an address, generated or hand-kept.
    pub members: Vec<Member>,
    pub zones: Zones,
    pub old_zones: BTreeMap<String, OldZone>,
    /// Less the variables that describe the zones.
    pub shared: Shared,
    pub rehearsed: Option<Rehearsed>,
}

/// What stands in for the hosts in a rehearsal.
pub struct Rehearsed {
    /// Each copy's address.
    pub copies: BTreeMap<String, IpAddr>,
    /// The socket by which their DNS servers are asked.
    pub relay: PathBuf,
}

/// What Ansible is asked about besides the environment's own playbooks.
#[derive(Clone, Copy, Default)]
pub struct Asking<'a> {
    pub limit: Option<&'a str>,
    /// A playbook of no step.
    pub playbook: Option<&'a Path>,
    /// The user's own, for `ansible-playbook`.
    pub arguments: &'a [String],
}

fn shared(env: &Environment, public_key: Option<&str>) -> Shared {
    let set = |(name, value): (&str, Option<Value>)| Some((name.to_string(), value?));
    let user = || env.ssh.user.as_deref().map(Value::from);
    let all =
        [(ENV_KEY, Some(json!(*env.name))), ("baobab_ssh_user", user()), (PUBLIC_KEY, public_key.map(Value::from))];
    let managed = [("ansible_user", user()), ("ansible_ssh_private_key_file", ssh::key::portable_path(env))];
    Shared {
        all: env.vars.clone().into_iter().chain(all.into_iter().filter_map(set)).collect(),
        managed: managed.into_iter().filter_map(set).collect(),
    }
}

fn inquiry<'a>(session: &Session<'_>, inventory: Option<&'a str>, asking: Asking<'a>) -> Inquiry<'a> {
    let Asking { limit, playbook, arguments } = asking;
    let password = session.secrets.passwords.logs_in_by_password(&session.env);
    Inquiry { inventory, playbook, limit, arguments, sealed: session.secrets.sealed, password }
}

/// Renews the cached survey of the hosts as they are written. Whatever fails here fails again when it is needed.
pub async fn read_ahead(session: &Session<'_>, ansible: &Ansible<'_>, asking: Asking<'_>) -> Result<()> {
    let written = session.written()?;
    let shared = shared(&session.env, written.vars.get(PUBLIC_KEY).and_then(Value::as_str));
    let inventory = inventory::render(&written.fleet, &shared);
    let inquiry = inquiry(session, Some(&inventory), asking);
    if ansible.has_cached(inquiry) {
        ansible.survey(inquiry).await?;
    }
    Ok(())
}

impl Desired {
    /// From the generated files alone, with no state.
    pub async fn as_written(session: &Session<'_>, asking: Asking<'_>) -> Result<Self> {
        let written = session.written()?;
        let partial = session.env.generate && written.fleet.is_empty();
        let hosts = StackHosts { fleet: written.fleet.clone(), partial, ..StackHosts::default() };
        Self::of(session, hosts, Printed::default(), written.vars.get(PUBLIC_KEY).and_then(Value::as_str), asking).await
    }

    pub async fn of(
        session: &Session<'_>,
        mut hosts: StackHosts,
        printed: Printed,
        public_key: Option<&str>,
        asking: Asking<'_>,
    ) -> Result<Self> {
        let (env, written) = (&session.env, session.written()?);
        let shared = shared(env, public_key);
        // The zones follow from the survey, so the inventory that it reads has none of them yet.
        let inventory = match env.generate {
            true => Some(inventory::render(&hosts.fleet, &shared)),
            false => printed.file_text(env),
        };
        let survey = session.ansible().await?.survey(inquiry(session, inventory.as_deref(), asking)).await?;
        hosts.problems.extend(printed.problems(session).await?);
        // No apply can add to an inventory that is one output, whose text is known.
        hosts.partial = survey.partial || (hosts.partial && !(printed.text.is_some() && env.sources.len() == 1));
        let members = members::all(env, &hosts.fleet, &survey);
        let zones = env.dns.as_ref().map(|dns| members::zones(env, dns, &members, &survey)).unwrap_or_default();
        let old_zones = OldZone::read_all(env, &zones)?;
        Ok(Self { hosts, printed, written, survey, members, zones, old_zones, shared, rehearsed: None })
    }

    /// Writes the inventory and the zones.
    pub async fn write(&mut self, session: &Session<'_>) -> Result<()> {
        write::inventory(self, session)?;
        write::zones(self, session).await?;
        self.old_zones = OldZone::read_all(&session.env, &self.zones)?;
        session.record(|journal| journal.touched.clear())
    }

    /// The hosts that baobab awaits and bootstraps. In a user's own inventory, those are the ones it made.
    pub fn ours(&self, env: &Environment, journal: &Journal) -> BTreeSet<String> {
        if env.generate {
            return self
                .hosts
                .fleet
                .iter()
                .filter(|(_, host)| host.managed)
                .map(|(name, _)| name.to_string())
                .collect();
        }
        let was_made = |name: &&String| journal.hosts.get(*name).is_some_and(|record| record.made);
        self.survey.hosts.keys().filter(was_made).cloned().collect()
    }

    pub fn ssh<'a>(&self, session: &'a Session<'a>) -> Result<ssh::Ssh<'a>> {
        ssh::Ssh::new(&session.env, &session.runner, self.ours(&session.env, &session.journal()))
    }

    /// Where other hosts find it.
    pub fn address_of(&self, host: &str) -> Option<String> {
        let own = self.members.iter().find(|member| member.name == host).and_then(|member| member.addresses.first());
        let way = self.survey.hosts.get(host).map(|host| &host.connection).filter(|way| way.is_ssh());
        let copy = self.rehearsed.as_ref().and_then(|rehearsed| rehearsed.copies.get(host));
        copy.or(own).map(ToString::to_string).or_else(|| Some(way?.host.clone().unwrap_or_else(|| host.into())))
    }

    /// Whether nothing may be run on it.
    pub fn is_unmanaged(&self, host: &str) -> bool {
        self.hosts.fleet.get(host).is_some_and(|host| !host.managed) || self.lacks_copy(host)
    }

    /// Whether this is a rehearsal, and the host is not in it.
    pub fn lacks_copy(&self, host: &str) -> bool {
        host != "localhost" && self.rehearsed.as_ref().is_some_and(|rehearsed| !rehearsed.copies.contains_key(host))
    }

    pub fn unmanaged(&self) -> Vec<String> {
        self.hosts.fleet.iter().filter(|(_, host)| !host.managed).map(|(name, _)| name.to_string()).collect()
    }

    fn zone_is_current(&self, zone: &Zone) -> bool {
        let old = self.old_zones.get(&zone.name);
        old.is_some_and(|old| old.file.is_current(&dns::file::render(zone, old.serial)))
    }

    pub fn zones_are_current(&self) -> bool {
        self.old_zones.len() == self.zones.zones.len() && self.zones.zones.iter().all(|zone| self.zone_is_current(zone))
    }

    fn dropped_zones(&self) -> impl Iterator<Item = &str> {
        let kept = self.zones.names();
        self.old_zones.keys().map(String::as_str).filter(move |name| !kept.contains(name))
    }

    /// The serial that a zone has or will have. `served` is the highest that a server gave.
    pub fn serial(&self, zone: &Zone, served: u32) -> u32 {
        let old = self.old_zones.get(&zone.name).map_or(0, |old| old.serial);
        let today = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
        if self.zone_is_current(zone) { old } else { dns::file::next_serial(old.max(served), today) }
    }

    pub fn endpoint(&self, server: &Member) -> std::result::Result<Endpoint<'_>, Problem> {
        // Its own endpoint may be a forwarded port, which a copy doesn't have.
        if let Some(Rehearsed { copies, relay }) = &self.rehearsed {
            let ip = copies.get(&server.name).ok_or_else(|| problem(format!("{} has no copy", server.name)))?;
            return Ok(Endpoint { address: SocketAddr::new(*ip, 53), relay: Some(relay) });
        }
        let written = self.survey.hosts.get(&server.name).and_then(|host| host.vars.get("baobab_dns_endpoint"));
        let endpoint = match written.filter(|written| !written.is_null()) {
            Some(written) => written
                .as_str()
                .and_then(|text| text.parse().or_else(|_| text.parse().map(|ip| SocketAddr::new(ip, 53))).ok()),
            None => server.addresses.first().map(|ip| SocketAddr::new(*ip, 53)),
        };
        let unusable = || {
            problem(format!("{} has no address at which to ask for DNS", server.name))
                .with(written.map(ToString::to_string))
        };
        endpoint.map(Endpoint::from).ok_or_else(|| unusable().hint("write its baobab_dns_endpoint as 10.20.0.11:53"))
    }

    /// The hosts to ask the platform about. A user's own inventory gives only their names.
    pub fn machines(&self, env: &Environment) -> fleet::Fleet {
        if env.generate {
            return self.hosts.fleet.clone();
        }
        let names = self.survey.hosts.keys().filter_map(|name| crate::names::HostName::parse(name).ok());
        names.map(|name| (name, Host { managed: true, ..Host::default() })).collect()
    }

    /// The text of `hosts.yml`, less its header. `zone_file` says where Ansible finds a zone.
    pub fn hosts_text(&self, env: &Environment, zone_file: &dyn Fn(&str) -> Value) -> String {
        let Some(dns) = env.dns.as_ref().filter(|_| !self.zones.zones.is_empty()) else {
            return inventory::render(&self.hosts.fleet, &self.shared);
        };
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
        let mut shared = self.shared.clone();
        shared.all.insert("baobab_dns".into(), about);
        inventory::render_with_records(&self.hosts.fleet, &shared, Some(emit::Node::List(Box::new(records))))
    }

    pub fn hosts_body(&self, env: &Environment) -> String {
        let folder = files::relative(&env.zones_dir(), &env.inventory);
        // A DNS server that another source lists has that source's folder as its `inventory_dir`.
        let here = match env.sources.iter().position(|source| *source == env.inventory) {
            _ if env.sources.len() == 1 => "inventory_dir".into(),
            Some(index) => format!("ansible_inventory_sources[{index}]"),
            None => {
                let index = env.sources.iter().position(|source| *source == env.hosts_file()).unwrap_or_default();
                format!("ansible_inventory_sources[{index}] | dirname")
            }
        };
        self.hosts_text(env, &|zone| emit::template(&format!("{{{{ {here} }}}}/{folder}/{zone}.zone")))
    }
}
