"""What the test server's live rules do with a new connection that comes in."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass

from fake_schema import Fields, Table, network, split

# The firewall's address on each interface. The test server itself counts as the LAN's.
ADDRESSES = {"lan": "10.1.0.1", "opt1": "10.20.0.1", "opt2": "10.10.0.1", "wan": "203.0.113.2"}


@dataclass
class Packet:
    interface: str
    source: str
    destination: str
    port: int
    protocol: str = "TCP"


def passes(live: dict[str, Table], packet: Packet, *, legacy_pass: bool = False) -> bool:
    """Floating rules come first. The first quick match decides, or else the last match."""
    content = {alias["name"]: split(alias["content"], "\n") for alias in live["alias"].values()}
    rules = sorted(
        live["rule"].values(),
        key=lambda rule: (len(split(rule["interface"])) == 1, int(rule["sequence"])),
    )
    verdict = False
    for rule in rules:
        if _matches(rule, packet, content):
            verdict = rule["action"] == "pass"
            if rule["quick"] == "1":
                return verdict
    return verdict or legacy_pass


def _matches(rule: Fields, packet: Packet, content: dict[str, list[str]]) -> bool:
    def side_matches(side: str, address: str) -> bool:
        names = split(rule[f"{side}_net"])
        targets = [target for name in names for target in content.get(name, [name])]
        return any(_covers(target, address) for target in targets) != (rule[f"{side}_not"] == "1")

    family = "inet6" if ":" in packet.source else "inet"
    ports = content.get(rule["destination_port"], [rule["destination_port"] or "1-65535"])
    ranges = [[int(end) for end in re.split("[:-]", text)] for text in ports]
    return (
        rule["enabled"] == "1"
        and packet.interface in split(rule["interface"] or packet.interface)
        and rule["direction"] != "out"
        and rule["ipprotocol"] in (family, "inet46")
        and (rule["protocol"] == "any" or packet.protocol in rule["protocol"].split("/"))
        and side_matches("source", packet.source)
        and side_matches("destination", packet.destination)
        and any(ends[0] <= packet.port <= ends[-1] for ends in ranges)
    )


def _covers(target: str, address: str) -> bool:
    named = {"any": ["0.0.0.0/0", "::/0"], "(self)": list(ADDRESSES.values())}
    for interface, own in ADDRESSES.items():
        named |= {interface: [f"{own}/24"], f"{interface}ip": [own]}
    named["lan"].append("127.0.0.0/8")
    networks = [network(text) for text in named.get(target, [target])]
    return any(ipaddress.ip_address(address) in each for each in networks if each)
