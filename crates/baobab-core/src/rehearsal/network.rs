//! The rehearsal's network: one switch, and a router with every gateway's address and no way out. Pure.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use serde::Serialize;

use crate::files;

const SWITCH: &str = "br0";
/// Set aside for benchmarks, so no lab should have it.
const SPARE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);

/// One network card.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Card {
    pub addresses: Vec<IpNet>,
    pub gateways: Vec<IpAddr>,
}

/// For hosts whose own address can't be known.
pub fn spare_addresses() -> impl Iterator<Item = IpAddr> {
    let all = (0..1 << 17).map(|number| Ipv4Addr::from_bits(SPARE.to_bits() + number));
    all.filter(|ip| (10..250).contains(&ip.octets()[3])).map(IpAddr::from)
}

/// The address within the narrowest of `networks` that holds it, or else within a network of the usual size.
pub fn placed(ip: IpAddr, networks: &[IpNet]) -> IpNet {
    let narrowest = networks.iter().filter(|network| network.contains(&ip)).map(IpNet::prefix_len).max();
    IpNet::new_assert(ip, narrowest.unwrap_or(if ip.is_ipv4() { 24 } else { 64 }))
}

/// The lowest address of its network that no copy has.
pub fn free_gateway(address: IpNet, taken: &BTreeSet<IpAddr>) -> Option<IpAddr> {
    address.trunc().hosts().find(|ip| *ip != address.network() && !taken.contains(ip))
}

/// The same address keeps the same MAC, so its neighbours reach a host at once that has been started anew.
fn mac(card: &Card) -> String {
    let digest = files::digest_of(&card.addresses);
    (0..5).fold("02".into(), |mac, index| format!("{mac}:{}", &digest[2 * index..][..2]))
}

/// IPv6 would otherwise hold an address back for a second or two.
fn add_address(verb: &str, address: IpNet, link: &str) -> String {
    format!("address {verb} {address} dev {link}{}\n", if address.addr().is_ipv6() { " nodad" } else { "" })
}

/// For `ip -batch` in the hub, once.
pub fn switch() -> String {
    format!("link add {SWITCH} address 02:ba:0b:ab:00:01 type bridge\nlink set {SWITCH} up\n")
}

/// For the hub: the cables of the container with this process, and its gateways. Ansible's connections come from
/// `controller` if there is one, as a firewall's rules may expect.
pub fn plug(pid: u32, cards: &[Card], controller: Option<IpAddr>) -> String {
    let mut batch = String::new();
    for (index, card) in cards.iter().enumerate() {
        let (cable, mac) = (format!("v{pid}n{index}"), mac(card));
        batch += &format!("link add {cable} type veth peer name eth{index} address {mac} netns {pid}\n");
        batch += &format!("link set {cable} master {SWITCH} up\n");
        for gateway in &card.gateways {
            batch += &add_address("replace", IpNet::from(*gateway), SWITCH);
        }
        for address in card.addresses.iter().map(IpNet::addr) {
            let is_kin = |other: &IpAddr| other.is_ipv4() == address.is_ipv4();
            let source = controller.into_iter().chain(card.gateways.iter().copied()).find(is_kin);
            source.iter().for_each(|source| batch += &add_address("replace", IpNet::from(*source), SWITCH));
            let source = source.map(|source| format!(" src {source}")).unwrap_or_default();
            batch += &format!("route replace {address} dev {SWITCH}{source}\n");
        }
    }
    batch
}

/// For the container. Its boot goes on once `eth0` is up, so that comes last.
pub fn configure(cards: &[Card]) -> String {
    let mut batch = String::new();
    for (index, card) in cards.iter().enumerate().rev() {
        let link = format!("eth{index}");
        card.addresses.iter().for_each(|address| batch += &add_address("add", *address, &link));
        batch += &format!("link set {link} up\n");
        card.gateways
            .iter()
            .for_each(|gateway| batch += &format!("route replace default via {gateway} dev {link} onlink\n"));
    }
    batch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_its_networks_size_and_a_gateway_that_no_host_has() {
        let ip = |text: &str| text.parse::<IpAddr>().unwrap();
        let networks = ["10.0.0.0/8".parse().unwrap(), "10.1.0.0/22".parse().unwrap()];
        let placed = |text| placed(ip(text), &networks).to_string();
        assert_eq!(["10.1.2.3", "172.16.0.9", "fd00::9"].map(placed), ["10.1.2.3/22", "172.16.0.9/24", "fd00::9/64"]);
        let taken = [ip("10.1.0.1"), ip("10.1.0.2")].into();
        assert_eq!(free_gateway("10.1.0.2/24".parse().unwrap(), &taken), Some(ip("10.1.0.3")));
        assert_eq!(free_gateway("fd00::9/64".parse().unwrap(), &taken), Some(ip("fd00::1")));
        assert_eq!(spare_addresses().nth(240), Some(ip("198.18.1.10")));
    }
}
