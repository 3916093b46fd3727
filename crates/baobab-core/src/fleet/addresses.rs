//! Addresses as people write them and as guest agents report them.

use std::net::IpAddr;

/// An address, with or without a prefix length.
pub fn address(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    text.parse().ok().or_else(|| text.parse::<ipnet::IpNet>().ok().map(|network| network.addr()))
}

/// An agent may add the guest's own name for the interface, as in `fe80::1%7`.
pub(super) fn reported(text: &str) -> Option<IpAddr> {
    match text.split_once('%') {
        Some((bare, _)) => address(bare).filter(IpAddr::is_ipv6),
        None => address(text),
    }
}

pub(super) fn needs_zone(text: &str) -> bool {
    text.contains('%') && matches!(reported(text), Some(IpAddr::V6(ip)) if ip.is_unicast_link_local())
}

pub(super) fn is_unicast(ip: &IpAddr) -> bool {
    !ip.is_unspecified() && !ip.is_multicast()
}

/// The first at which others can reach the guest, with IPv4 preferred.
pub(super) fn best(all: impl Iterator<Item = IpAddr>) -> Option<IpAddr> {
    let is_inner = |ip: &IpAddr| match ip {
        // The last is Docker's bridge.
        IpAddr::V4(ip) => ip.octets() == [127, 0, 0, 1] || ip.is_link_local() || ip.octets() == [172, 17, 0, 1],
        // The last is Windows' Teredo tunnel.
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unicast_link_local() || ip.segments()[..2] == [0x2001, 0],
    };
    all.filter(|ip| is_unicast(ip) && !is_inner(ip)).min_by_key(IpAddr::is_ipv6)
}
