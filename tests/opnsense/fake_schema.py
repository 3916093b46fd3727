"""OPNsense's fields, their defaults and their validation, for the test server.

This shares no code with the role, so that a mistake in one shows up against the other.
"""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator

Fields = dict[str, str]
Table = dict[str, Fields]
Version = tuple[int, ...]
Problems = Iterator[tuple[str, str]]

INTERFACES = ("lan", "wan", "opt1", "opt2")
BUILT_IN_ALIASES = ("bogons", "sshlockout", "__lan_network")
RESERVED_NAMES = {"pass", "block", "any", "ssh", "http", "https", "domain", "tcp", "ftp_data"}
FLAGS = ("enabled", "quick", "log", "source_not", "destination_not", "auto")

DEFAULTS: dict[str, Fields] = {
    "alias": {"enabled": "1"}
    | dict.fromkeys(("name", "type", "content", "categories", "description"), ""),
    "rule": {
        "enabled": "1",
        "action": "pass",
        "quick": "1",
        "direction": "in",
        "ipprotocol": "inet",
        "protocol": "any",
        "source_net": "any",
        "destination_net": "any",
    }
    | dict.fromkeys(("source_not", "destination_not", "log"), "0")
    | dict.fromkeys(("sequence", "interface", "source_port", "destination_port"), "")
    | dict.fromkeys(("categories", "description"), ""),
    "dot": {"enabled": "1", "type": "forward"}
    | dict.fromkeys(("domain", "server", "port", "description"), ""),
    "category": {"name": "", "auto": "1"},
}

OPTIONS: dict[tuple[str, str], tuple[str, ...]] = {
    ("alias", "type"): ("host", "network", "port", "networkgroup", "urltable", "external"),
    ("alias", "categories"): (),
    ("rule", "action"): ("pass", "block", "reject"),
    ("rule", "interface"): INTERFACES,
    ("rule", "direction"): ("in", "out", "any"),
    ("rule", "ipprotocol"): ("inet", "inet6", "inet46"),
    ("rule", "protocol"): ("any", "TCP", "UDP", "TCP/UDP", "ICMP", "IPV6-ICMP", "ESP", "GRE"),
    ("rule", "categories"): (),
    ("dot", "type"): ("forward", "dot"),
}
ADDED_IN: dict[tuple[str, str], Version] = {
    ("ipprotocol", "inet46"): (25, 1),
    ("direction", "any"): (26, 1),
}


def options(key: str, name: str, version: Version) -> tuple[str, ...] | None:
    """What a field offers in that version, if it is a choice."""
    if (key, name) not in OPTIONS:
        return None
    return tuple(o for o in OPTIONS[key, name] if version >= ADDED_IN.get((name, o), ()))


def split(text: str, separator: str = ",") -> list[str]:
    return text.split(separator) if text else []


def network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None


def problems(key: str, fields: Fields, other_aliases: Table, version: Version) -> Problems:
    """Each field that OPNsense would refuse, and why."""
    for name, value in fields.items():
        if name in FLAGS and value not in ("0", "1"):
            yield name, "Value should be a boolean (0,1)."
        if offered := options(key, name, version):
            chosen = split(value) if name == "interface" else [value]
            if not set(chosen) <= set(offered):
                yield name, "Option not in list."
    if not re.fullmatch(r"[^\r\n]{0,255}", fields.get("description", "")):
        yield "description", "Description should be one line of up to 255 characters."
    types = {alias["name"]: alias["type"] for alias in other_aliases.values()}
    if key == "alias":
        yield from _alias(fields, types)
    elif key == "rule":
        yield from _rule(fields, types, version)
    elif key == "dot":
        yield from _forward(fields)
    elif not re.fullmatch(r"[^,]+", fields["name"]):
        yield "name", "A name without commas is required."


def _is_port(text: str, dash: str) -> bool:
    match = re.fullmatch(rf"(\d+)(?:{dash}(\d+))?", text)
    return match is not None and all(1 <= int(end) <= 65535 for end in match.groups() if end)


def _is_address(text: str) -> bool:
    return "/" not in text and network(text) is not None


def _alias(fields: Fields, types: dict[str, str]) -> Problems:
    name = fields["name"]
    if not re.fullmatch(r"(?!\d|__)[A-Za-z0-9_]{1,31}", name):
        yield "name", "The name must start with a letter and be less than 32 characters."
    if name in RESERVED_NAMES:
        yield "name", "Reserved protocol or service names may not be used."
    if name in types:
        yield "name", "An alias with this name already exists."
    for item in split(fields["content"], "\n"):
        valid = {
            "host": _is_address(item),
            "network": network(item) is not None,
            "port": _is_port(item, ":"),
        }
        if item not in types and not valid.get(fields["type"], True):
            yield "content", f'Entry "{item}" is not valid for this type.'


def _is_rule_port(text: str) -> bool:
    """Unlike an alias's range, a rule's must rise."""
    low, _, high = text.partition("-")
    return _is_port(text, "-") and (not high or int(low) < int(high))


def _rule(fields: Fields, types: dict[str, str], version: Version) -> Problems:
    highest = 999999 if version >= (25, 1, 5) else 99999
    if not (fields["sequence"].isdigit() and 1 <= int(fields["sequence"]) <= highest):
        yield "sequence", f"Sequence shall be between 1 and {highest}."
    known = {"(self)", *INTERFACES, *(f"{name}ip" for name in INTERFACES)}
    known |= {name for name, alias_type in types.items() if alias_type != "port"}
    for side in ("source", "destination"):
        value, port = fields[f"{side}_net"], fields[f"{side}_port"]
        targets = value.split(",") if version >= (25, 1) else [value]
        if literal := network(value):
            if fields["ipprotocol"] != {4: "inet", 6: "inet6"}[literal.version]:
                yield f"{side}_net", "Address type should match selected TCP/IP protocol version."
        elif value != "any" and not set(targets) <= known:
            yield f"{side}_net", f"{value} is not a valid source IP address or alias."
        if fields[f"{side}_not"] == "1" and "," in value:
            yield f"{side}_not", "Inverting is only allowed for single targets."
        if port and not _is_rule_port(port) and types.get(port) != "port":
            yield f"{side}_port", "Please specify a valid portnumber, alias or range."
        if port and fields["protocol"] not in ("TCP", "UDP", "TCP/UDP"):
            yield f"{side}_port", "Ports are only valid for tcp or udp type rules."


def _forward(fields: Fields) -> Problems:
    if not _is_address(fields["server"]):
        yield "server", "A valid IP must be specified."
    if not re.fullmatch(r"([\w-]+(\.[\w-]+)*)?", fields["domain"]):
        yield "domain", "A valid domain must be specified."
    if fields["port"] and not (fields["port"].isdigit() and _is_port(fields["port"], "-")):
        yield "port", "Please specify a valid port number."
