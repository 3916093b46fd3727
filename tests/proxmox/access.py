"""Privileges: how an ACL applies, and what each key of a VM's configuration needs."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import mappings
from .calls import Call, answers, properties, refusal
from .volumes import is_cdrom, is_cloud_init, is_drive

NEEDED_FOR = {
    "VM.Config.CPU": r"cores|cpu|cpulimit|cpuunits|numa\d*|smp|sockets|vcpus",
    "VM.Config.Memory": r"memory|balloon|shares",
    "VM.Config.HWType": r"acpi|hotplug|kvm|machine|scsihw|smbios1|tablet|vga|watchdog"
    r"|(audio|rng|serial|usb|hostpci)\d+",
    "VM.Config.Options": r"agent|autostart|bios|description|keyboard|localtime|name|onboot|ostype"
    r"|protection|reboot|startup|tags|template",
    "VM.Config.Disk": r"boot|bootdisk|vmstatestorage|unused\d+",
    "VM.Config.Network": r"net\d+",
    "VM.Config.Cloudinit": r"ci(custom|password|type|user|upgrade)|nameserver|searchdomain|sshkeys"
    r"|ipconfig\d+",
}


@dataclass
class Grant:
    privileges: set[str]
    # Those of them that don't reach deeper paths.
    unpropagated: set[str] = field(default_factory=set)


def held(acl: dict[str, Grant], path: str) -> Grant:
    """The deepest entry that reaches a path takes the place of those above it."""
    steps = [step for step in path.split("/") if step]
    for depth in range(len(steps), -1, -1):
        grant = acl.get("/" + "/".join(steps[:depth]))
        if grant and depth == len(steps):
            return grant
        if grant and (reaching := grant.privileges - grant.unpropagated):
            return Grant(reaching)
    return Grant(set())


def documented(page: Path) -> dict[str, Grant]:
    """What the `pveum` commands on a page of the manual grant."""
    roles: dict[str, set[str]] = {}
    acl: dict[str, Grant] = {}
    for line in page.read_text().replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True) if line.startswith("pveum ") else []:
            case ["pveum", "role", "add", role, "--privs", privileges]:
                roles[role] = set(privileges.split())
            case ["pveum", "acl", "modify", path, "--users", _, "--roles", names, *rest]:
                added = set().union(*(roles[name] for name in names.split(",")))
                grant = acl.setdefault(path, Grant(set()))
                grant.privileges |= added
                if rest == ["--propagate", "0"]:
                    grant.unpropagated |= added
    return acl


def privilege_for(key: str) -> str:
    """`root` for a key that no token may set."""
    if is_drive(key):
        return "VM.Config.Disk"
    return next((name for name, keys in NEEDED_FOR.items() if re.fullmatch(keys, key)), "root")


def check_key(call: Call, key: str, value: Any) -> None:
    vm, privilege = f"/vms/{call.values['vmid']}", privilege_for(key)
    if privilege == "root":
        if call.user != "root@pam":
            raise refusal(f"only root can set '{key}' config")
    elif is_drive(key) and is_cloud_init(value):
        call.require(vm, "VM.Config.Cloudinit", "VM.Config.CDROM")
    elif is_drive(key) and is_cdrom(value):
        call.require(vm, "VM.Config.CDROM")
    else:
        call.require(vm, privilege)
    check_beyond_the_vm(call, {key: value})


def check_beyond_the_vm(call: Call, config: dict[str, Any]) -> None:
    """What a VM's keys need on other paths than its own."""
    if "startup" in config:
        call.require("/", "Sys.Modify")
    for key, value in config.items():
        mappings.check_device(call, key, value)
    check_bridges(call, config)


def bridge_path(pve: Any, bridge: str) -> str:
    return f"/sdn/zones/{pve.vnets.get(bridge, 'localnetwork')}/{bridge}"


def cards(config: dict[str, Any]) -> list[dict[str, str]]:
    options = (
        properties(value)[1] for key, value in config.items() if re.fullmatch(r"net\d+", key)
    )
    return [card for card in options if "bridge" in card]


def card_path(pve: Any, card: dict[str, str]) -> str:
    return bridge_path(pve, card["bridge"]) + (f"/{card['tag']}" if "tag" in card else "")


def check_bridges(call: Call, config: dict[str, Any]) -> None:
    for card in cards(config):
        call.require(card_path(call.pve, card), "SDN.Use")


def absent_bridge(pve: Any, guest: Any) -> str | None:
    """Why a guest can't start on its node."""
    known = {*pve.bridges[guest.node], *pve.vnets}
    missing = [card["bridge"] for card in cards(guest.config) if card["bridge"] not in known]
    return f"bridge '{missing[0]}' does not exist" if missing else None


@answers("GET", "/access/permissions")
async def permissions(call: Call) -> Any:
    acl = call.pve.acl_of(call.user)
    paths = [call.values["path"]] if "path" in call.values else list(acl)
    grants = {path: held(acl, path) for path in paths}
    return {
        path: {name: int(name not in grant.unpropagated) for name in sorted(grant.privileges)}
        for path, grant in grants.items()
    }
