"""Turn the role's variables into the entries that the firewall should hold. Pure."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .model import ALIAS, CONTROLLER, FORWARD, RULE, Entry, OpnsenseError, describe

Options = Mapping[str, Any]
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

MAX_ALIAS_NAME = 31
_LABEL = r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?"


def wanted_entries(options: Options, own_address: str, api_port: int) -> list[Entry]:
    """Aliases, rules and forwards. The rules are in order, and have no sequence yet."""
    aliases = [_controller_alias(options, own_address), *options["aliases"]]
    rules = [_controller_rule(api_port), *options["rules"]]
    _check_names("alias", aliases, r"[A-Za-z]\w*", "letters, digits and _, after a letter")
    _check_names("rule", rules, r"[\w.-]+", "letters, digits, _, . and -")

    prefix = options["alias_prefix"] or re.sub(r"[.-]", "_", options["owner"])
    names = {alias["name"]: f"{prefix}_{alias['name']}" for alias in aliases}
    entries = []
    for alias in aliases:
        with _about(f"alias {alias['name']}"):
            entries.append(_alias(alias, names[alias["name"]], options))
    for rule in rules:
        with _about(f"rule {rule['name']}"):
            entries.append(_rule(rule, names, options["owner"]))
    with _about("Unbound forwarding"):
        entries += _forwards(options)
    return entries


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except OpnsenseError as error:
        raise OpnsenseError(f"{subject}: {error}") from None


def _check_names(kind: str, items: list[Options], pattern: str, allowed: str) -> None:
    seen = set()
    for position, name in enumerate(item["name"] or "" for item in items):
        if not re.fullmatch(pattern, name, re.ASCII):
            raise OpnsenseError(f"{kind} {name!r}: a name may hold only {allowed}")
        if position and name in (CONTROLLER, "any"):
            raise OpnsenseError(f"{kind} {name}: that name is reserved; choose another")
        if name in seen:
            raise OpnsenseError(f"{kind} {name} is defined twice")
        seen.add(name)


def _controller_alias(options: Options, own_address: str) -> Options:
    addresses = list(options["controller_addresses"])
    with _about("opnsense_controller_addresses"):
        networks = [_network(address) for address in addresses]
    if not any(ipaddress.ip_address(own_address) in network for network in networks):
        addresses.append(own_address)
    return {"name": CONTROLLER, "description": "Where Ansible runs", "addresses": addresses}


def _controller_rule(api_port: int) -> Options:
    return {
        "name": CONTROLLER,
        "description": "Keeps the API open to Ansible",
        "enabled": True,
        "action": "pass",
        "quick": True,
        "direction": "in",
        "protocol": "TCP",
        "source": [CONTROLLER],
        "source_port": "any",
        "destination": ["(self)"],
        "destination_port": str(api_port),
    }


def _alias(alias: Options, name: str, options: Options) -> Entry:
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise OpnsenseError(
            f"{name!r} is not a valid name on OPNsense; "
            "set opnsense_alias_prefix to letters, digits and _, starting with a letter"
        )
    if len(name) > MAX_ALIAS_NAME:
        raise OpnsenseError(
            f"{name} has {len(name)} characters and OPNsense allows {MAX_ALIAS_NAME}; "
            "shorten the name or set a shorter opnsense_alias_prefix"
        )
    has_addresses = any(alias.get(key) for key in ("groups", "hosts", "addresses"))
    if has_addresses == bool(alias.get("ports")):
        raise OpnsenseError("give it either ports, or any of groups, hosts and addresses")

    if has_addresses:
        networks = [_network(address) for address in alias["addresses"] or []]
        networks += _inventory_networks(alias, options)
        if all(network.num_addresses == 1 for network in networks):
            alias_type, content = "host", [str(n.network_address) for n in networks]
        else:
            alias_type, content = "network", [str(network) for network in networks]
    else:
        alias_type, content = "port", [_ports(port, ":") for port in alias["ports"]]
    fields = {
        "enabled": "1",
        "name": name,
        "type": alias_type,
        "content": "\n".join(sorted(set(content))),
        "description": describe(options["owner"], name, alias["description"]),
    }
    return Entry(ALIAS, fields)


def _inventory_networks(alias: Options, options: Options) -> list[Network]:
    groups, addresses = options["inventory_groups"], options["inventory_addresses"]
    hosts = list(alias.get("hosts") or [])
    for group in alias.get("groups") or []:
        if group not in groups:
            raise OpnsenseError(
                f"the inventory has no group {group!r}; it has {', '.join(sorted(groups))}"
            )
        hosts += groups[group]

    networks = []
    for host in hosts:
        if host not in addresses:
            raise OpnsenseError(f"the inventory has no host {host!r}")
        try:
            found = [ipaddress.ip_interface(str(text)).ip for text in addresses[host] if text]
        except ValueError:
            found = []
        if not found:
            raise OpnsenseError(f"host {host} has no IP address; set its baobab_ip")
        networks += [ipaddress.ip_network(address) for address in found]
    return networks


def _network(text: str) -> Network:
    try:
        return ipaddress.ip_network(text)
    except ValueError as error:
        raise OpnsenseError(str(error)) from None


def _ports(text: str, dash: str) -> str:
    """A range is written with a colon in an alias, and with a hyphen in a rule."""
    if re.fullmatch(r"[0-9]+(-[0-9]+)?", text):
        ends = [int(end) for end in text.split("-")]
        if 1 <= ends[0] <= ends[-1] <= 65535:
            return dash.join(map(str, ends))
    raise OpnsenseError(f"{text!r} is not one port, or a range such as 8000-8080")


def _rule(rule: Options, aliases: Mapping[str, str], owner: str) -> Entry:
    # Ansible 2.14 lets a key with no value through, and no interface would mean all of them.
    for key, value in rule.items():
        if value is None and key not in ("ipprotocol", "description"):
            raise OpnsenseError(f"{key}: it is empty; give it a value")
    protocol = "any" if rule["protocol"].lower() == "any" else rule["protocol"].upper()
    fields = {
        "description": describe(owner, rule["name"], rule["description"]),
        "action": rule["action"],
        "interface": ",".join(sorted(set(rule.get("interface") or []))),
        "direction": rule["direction"],
        "protocol": protocol,
    }
    for flag in ("enabled", "quick", "log", "source_not", "destination_not"):
        fields[flag] = "1" if rule.get(flag) else "0"

    families = set()
    for side in ("source", "destination"):
        with _about(side):
            fields[f"{side}_net"], family = _targets(rule[side], aliases)
            if rule.get(f"{side}_not") and len(rule[side]) > 1:
                raise OpnsenseError(f"{side}_not needs a single target; put them in one alias")
        families |= {family} if family else set()
        with _about(f"{side}_port"):
            fields[f"{side}_port"] = _rule_port(rule[f"{side}_port"], protocol, aliases)

    families |= {rule["ipprotocol"]} if rule.get("ipprotocol") else set()
    if len(families) > 1:
        raise OpnsenseError("its addresses and ipprotocol must be of one IP family")
    # OPNsense's own default is IPv4 alone, which would let IPv6 past a block rule.
    fields["ipprotocol"] = families.pop() if families else "inet46"
    return Entry(RULE, fields)


def _targets(targets: list[str], aliases: Mapping[str, str]) -> tuple[str, str | None]:
    """The field's value, and the IP family that a literal address forces on the rule."""
    if not targets or not all(targets):
        raise OpnsenseError("it is empty; write any if that is what you mean")
    named = [target for target in targets if re.fullmatch(r"[A-Za-z_]\w*|\(self\)", target)]
    if len(targets) > 1 and (named != targets or "any" in targets):
        raise OpnsenseError(
            "a list may hold only aliases and interfaces; put addresses in an alias"
        )
    if named:
        return ",".join(sorted({aliases.get(name, name) for name in named})), None
    network = _network(targets[0])
    text = str(network.network_address if network.num_addresses == 1 else network)
    return text, "inet" if network.version == 4 else "inet6"


def _rule_port(port: str, protocol: str, aliases: Mapping[str, str]) -> str:
    if not port:
        raise OpnsenseError("it is empty; write any if that is what you mean")
    if port == "any":
        return ""
    if protocol not in ("TCP", "UDP", "TCP/UDP"):
        raise OpnsenseError("a port needs the protocol TCP, UDP or TCP/UDP")
    if re.fullmatch(r"[A-Za-z_]\w*", port):
        return aliases.get(port, port)
    low, _, high = _ports(port, "-").partition("-")
    # OPNsense refuses 80-80 in a rule.
    return low if high in ("", low) else f"{low}-{high}"


def _forwards(options: Options) -> list[Entry]:
    try:
        servers = sorted({str(ipaddress.ip_address(text)) for text in options["dns_servers"]})
    except ValueError as error:
        raise OpnsenseError(str(error)) from None
    entries = []
    for zone in sorted({zone.lower().removesuffix(".") for zone in options["zones"]}):
        # An empty domain would send every query on the network to the lab.
        if not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", zone):
            raise OpnsenseError(f"{zone!r} is not a zone's name")
        if not servers:
            raise OpnsenseError(f"there is no DNS server to forward {zone} to")
        for server in servers:
            fields = {"enabled": "1", "domain": zone, "server": server, "port": ""}
            fields["description"] = describe(options["owner"], f"{zone}@{server}")
            entries.append(Entry(FORWARD, fields))
    return entries
