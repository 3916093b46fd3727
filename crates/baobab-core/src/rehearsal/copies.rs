//! Which hosts get a copy, what each copy is like, and what none can show.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use serde::Serialize;
use serde_json::Value;

use super::network::{self, Card};
use crate::ansible::SurveyHost;
use crate::config::{Environment, Stage};
use crate::desired::Desired;
use crate::fleet::{self, Host};
use crate::names;
use crate::terraform::WrittenMachine;

pub const MADE_UP_ADDRESS: &str = "the real address, which the files don't tell";
/// Words in the name of a template or an OS.
const OTHER_SYSTEMS: &str = "ubuntu focal jammy noble alma almalinux rocky rockylinux centos fedora rhel oracle alpine arch \
    archlinux suse opensuse gentoo nixos devuan flatcar coreos talos haos openwrt freebsd openbsd netbsd opnsense pfsense \
    truenas solaris win windows wxp wvista w";
const PASSTHROUGH: [&str; 6] = ["hostpci", "pci", "pcis", "usb", "usbs", "device_passthrough"];

pub type Copies = BTreeMap<String, HostCopy>;

/// A container that is as much like a new guest as one can be.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct HostCopy {
    pub cards: Vec<Card>,
    pub mounts: BTreeSet<String>,
    /// The account that first boot makes, and the one that playbooks log in to afterwards.
    pub first_user: String,
    pub user: String,
    pub ssh_port: String,
    pub domain: Option<String>,
}

impl HostCopy {
    pub fn address(&self) -> IpAddr {
        self.cards[0].addresses[0].addr()
    }
}

/// What is not rehearsed, with the hosts that it is about.
#[derive(Default)]
pub struct Gaps(BTreeMap<String, BTreeSet<String>>);

impl Gaps {
    pub fn add(&mut self, what: impl Into<String>, host: impl Into<String>) {
        self.0.entry(what.into()).or_default().insert(host.into());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.iter().map(|(what, hosts)| format!("{}: {what}", names::list(hosts))).collect()
    }
}

#[derive(Debug, PartialEq)]
enum System {
    Same,
    OtherDebian,
    Other,
    Unknown,
}

/// By the names of its template and its OS.
fn system(names: &str) -> System {
    let names = names.to_lowercase();
    let has = |wanted: &str| {
        names.split(|c: char| !c.is_ascii_alphabetic()).any(|word| wanted.split(' ').any(|one| one == word))
    };
    let release = names.split("debian").skip(1).find_map(|rest| {
        rest.trim_start_matches(['-', '_']).split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
    });
    match release {
        _ if has(OTHER_SYSTEMS) => System::Other,
        Some(13) => System::Same,
        _ if has("trixie") => System::Same,
        Some(_) => System::OtherDebian,
        _ if has("bullseye bookworm") => System::OtherDebian,
        None => System::Unknown,
    }
}

struct Guest<'a> {
    name: &'a str,
    surveyed: &'a SurveyHost,
    listed: Option<&'a Host>,
    machine: Option<&'a WrittenMachine>,
}

impl Guest<'_> {
    fn system(&self) -> System {
        // The sandbox's hosts are of the same image.
        if self.listed.is_some_and(|host| host.vars.contains_key("sandbox_http_endpoint")) {
            return System::Same;
        }
        let listed = ["template", "os", "image"].into_iter().filter_map(|key| self.listed?.fact(key));
        let written = self.machine.iter().flat_map(|machine| {
            let pointers =
                ["/operating_system/0/type", "/operating_system/0/template_file_id", "/ostemplate", "/clone"];
            let texts = pointers.into_iter().filter_map(|pointer| machine.hardware.pointer(pointer)?.as_str());
            texts.map(String::from).chain(machine.template.clone())
        });
        system(&listed.chain(written).collect::<Vec<_>>().join(" "))
    }

    fn has_passthrough(&self) -> bool {
        let is_set = |value: &Value| value.as_array().is_some_and(|items| !items.is_empty());
        let (listed, written) =
            (self.listed.map(|host| &host.vm), self.machine.and_then(|one| one.hardware.as_object()));
        listed.into_iter().chain(written).any(|keys| PASSTHROUGH.iter().filter_map(|key| keys.get(*key)).any(is_set))
    }

    fn why_no_copy(&self) -> Option<String> {
        let way = &self.surveyed.connection;
        let why = match way.why_no_shell() {
            _ if self.listed.is_some_and(Host::stays_off) => "it is written as not started".into(),
            _ if self.listed.is_some_and(|host| !host.managed) => "it is an appliance, or otherwise not managed".into(),
            _ if self.system() == System::Other => "it runs another OS than Debian".into(),
            None if !way.is_ssh() => "its tasks run on this machine".into(),
            why => why?,
        };
        Some(format!("everything, since {why}"))
    }

    fn mounts(&self) -> BTreeSet<String> {
        let disks = self.listed.and_then(|host| host.vm.get("data_disks")?.as_object());
        let mounts = disks.into_iter().flat_map(|disks| disks.values()).filter_map(|disk| disk["mount"].as_str());
        mounts.filter(|path| path.starts_with('/')).map(|path| path.trim_end_matches('/').into()).collect()
    }

    /// The first card has the addresses that the inventory knows, and the others those that cloud-init gives.
    fn cards(&self, own: &[IpAddr], networks: &[IpNet], taken: &BTreeSet<IpAddr>) -> Vec<Card> {
        let configs = self.machine.and_then(|machine| machine.first_boot["ip_config"].as_array());
        let written = |config: &Value| {
            let of = |key: &str| ["ipv4", "ipv6"].map(|kind| config[kind][0][key].as_str().unwrap_or_default());
            let addresses = of("address").iter().filter_map(|text| text.parse().ok()).collect();
            Card { addresses, gateways: of("gateway").into_iter().filter_map(fleet::address).collect() }
        };
        let written = configs.into_iter().flatten().map(written).filter(|card| !card.addresses.is_empty());
        let is_own = |card: &Card| card.addresses.iter().any(|address| own.contains(&address.addr()));
        let (main, others): (Vec<Card>, Vec<Card>) = written.partition(is_own);

        let mut first = Card { addresses: Vec::new(), gateways: Vec::new() };
        for ip in own {
            let told = main.iter().flat_map(|card| &card.addresses).find(|address| address.addr() == *ip);
            let address = told.copied().unwrap_or_else(|| network::placed(*ip, networks));
            let mut told = main.iter().flat_map(|card| &card.gateways).filter(|way| way.is_ipv4() == ip.is_ipv4());
            // A gateway that is itself copied would be at two places.
            let gateway = told.find(|gateway| !taken.contains(gateway)).copied();
            first.addresses.push(address);
            first.gateways.extend(gateway.or_else(|| network::free_gateway(address, taken)));
        }
        [first].into_iter().chain(others.into_iter().map(|card| Card { gateways: Vec::new(), ..card })).collect()
    }

    fn copy(&self, env: &Environment, cards: Vec<Card>) -> HostCopy {
        let usual = &self.surveyed.connection;
        let first = self.surveyed.first_connection.as_deref().filter(|way| way.unknown.is_none()).unwrap_or(usual);
        // Inside, ssh runs as root, and logs in as that unless it is told otherwise.
        let [first_user, user] = [first, usual].map(|way| way.remote_user.clone().unwrap_or("root".into()));
        let domain = self.machine.and_then(|machine| machine.first_boot["dns"][0]["domain"].as_str());
        let domain = domain.or(env.dns.as_ref().map(|dns| dns.zone.as_str()));
        let domain = domain.filter(|domain| domain.split('.').all(names::is_word) && !self.name.contains('.'));
        let ssh_port = first.port.clone().unwrap_or("22".into());
        HostCopy { cards, mounts: self.mounts(), first_user, user, ssh_port, domain: domain.map(String::from) }
    }

    fn note_gaps(&self, gaps: &mut Gaps) {
        let is_vm = self.listed.is_some_and(|host| host.fact("type").is_none_or(|kind| kind != "lxc"));
        let table = [
            (self.system() == System::OtherDebian, "the release of Debian, since a copy has 13"),
            (self.system() == System::Unknown, "the OS, which the files don't tell; a copy has Debian 13"),
            (self.has_passthrough(), "the devices that are passed through"),
            (is_vm && !self.mounts().is_empty(), "formatting the data disks, which are only mounted"),
        ];
        table.into_iter().filter(|(holds, _)| *holds).for_each(|(_, what)| gaps.add(what, self.name));
    }
}

/// Without a generated inventory, any host that the site playbook reaches may be a guest.
pub fn choose(
    env: &Environment,
    desired: &Desired,
    machines: &BTreeMap<&str, &WrittenMachine>,
    gaps: &mut Gaps,
) -> Copies {
    let survey = &desired.survey;
    let [prepared, played] = [Stage::Prepare, Stage::Site].map(|stage| survey.hosts_of(&env.playbooks[&stage]));
    prepared
        .iter()
        .for_each(|host| gaps.add("the prepare playbook, which is for a real firewall such as OPNsense", host));

    let mut guests = Vec::new();
    for (name, surveyed) in survey.hosts.iter().filter(|(name, _)| *name != "localhost") {
        let guest = Guest {
            name,
            surveyed,
            listed: desired.hosts.fleet.get(name.as_str()),
            machine: machines.get(name.as_str()).copied(),
        };
        let is_guest = if env.generate { guest.listed.is_some() } else { played.contains(name) };
        match guest.why_no_copy() {
            _ if !is_guest && played.contains(name) => gaps.add("everything, since it is kept by hand", name),
            _ if !is_guest => {}
            Some(why) => gaps.add(why, name),
            None if survey.limited.as_ref().is_some_and(|limited| !limited.contains(name)) => {
                gaps.add("everything, since --limit leaves it out", name)
            }
            None => guests.push(guest),
        }
    }

    let known: BTreeMap<&str, &[IpAddr]> =
        desired.members.iter().map(|one| (one.name.as_str(), &one.addresses[..])).collect();
    let mut spare = network::spare_addresses().filter(|ip| !known.values().any(|addresses| addresses.contains(ip)));
    let (mut taken, mut addresses) = (BTreeSet::new(), Vec::new());
    for guest in &guests {
        let mut own = known.get(guest.name).map(|own| own.to_vec()).unwrap_or_default();
        // Behind a forwarded port, several hosts have one address.
        if own.is_empty() || own.iter().any(|ip| ip.is_loopback() || taken.contains(ip)) {
            own = Vec::from_iter(spare.next());
            gaps.add(MADE_UP_ADDRESS, guest.name);
        }
        taken.extend(own.iter().copied());
        addresses.push(own);
        guest.note_gaps(gaps);
    }
    let networks = env.dns.as_ref().and_then(|dns| dns.networks.clone()).unwrap_or_default();
    let copy = |(guest, own): (&Guest<'_>, Vec<IpAddr>)| {
        (guest.name.into(), guest.copy(env, guest.cards(&own, &networks, &taken)))
    };
    guests.iter().zip(addresses).map(copy).collect()
}

/// The address that the inventory has for this machine.
pub fn controller(desired: &Desired) -> Option<IpAddr> {
    let local = desired
        .survey
        .hosts
        .iter()
        .filter(|(name, host)| host.connection.kind == "local" && !desired.hosts.fleet.contains_key(name.as_str()));
    local
        .into_iter()
        .find_map(|(_, host)| fleet::address(host.vars.get("baobab_ip")?.as_str()?))
        .filter(|ip| !ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_system_is_told_by_whole_words_of_its_names() {
        let table = [
            ("l26 debian-13", System::Same),
            ("debian local:vztmpl/debian-13-standard_13.1-2_amd64.tar.zst", System::Same),
            ("Trixie-cloud", System::Same),
            ("debian12", System::OtherDebian),
            ("tpl-bookworm", System::OtherDebian),
            ("l26 ubuntu-24.04", System::Other),
            ("win11 none", System::Other),
            ("w2k8", System::Other),
            ("search-base", System::Unknown),
            ("l26 none", System::Unknown),
            ("", System::Unknown),
        ];
        for (names, expected) in table {
            assert_eq!(system(names), expected, "{names}");
        }
    }

    #[test]
    fn cards_have_what_cloud_init_would_give_and_else_the_usual() {
        let config =
            |address: &str, gateway: Option<&str>| json!({ "ipv4": [{ "address": address, "gateway": gateway }] });
        let configs =
            [config("10.10.0.21/22", Some("10.10.3.254")), config("dhcp", None), config("10.30.0.51/24", None)];
        let machine = WrittenMachine { first_boot: json!({ "ip_config": configs }), ..WrittenMachine::default() };
        let (surveyed, own) = (SurveyHost::default(), ["10.10.0.21".parse().unwrap()]);
        let cards = |machine, taken: &[&str]| {
            let taken = taken.iter().map(|ip| ip.parse().unwrap()).collect();
            json!(Guest { name: "app1", surveyed: &surveyed, listed: None, machine }.cards(&own, &[], &taken))
        };
        let card = |address: &str, gateways: &[&str]| json!({ "addresses": [address], "gateways": gateways });
        let second = card("10.30.0.51/24", &[]);
        assert_eq!(cards(Some(&machine), &[]), json!([card("10.10.0.21/22", &["10.10.3.254"]), second]));
        assert_eq!(cards(Some(&machine), &["10.10.3.254"]), json!([card("10.10.0.21/22", &["10.10.0.1"]), second]));
        assert_eq!(cards(None, &[]), json!([card("10.10.0.21/24", &["10.10.0.1"])]));
    }
}
