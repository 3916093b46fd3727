"""Privileges: how an ACL applies, and what each key of a VM's configuration needs."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
    propagates: bool = True


def held(acl: dict[str, Grant], path: str) -> Grant:
    """The deepest entry that reaches a path takes the place of those above it."""
    steps = [step for step in path.split("/") if step]
    for depth in range(len(steps), -1, -1):
        grant = acl.get("/" + "/".join(steps[:depth]))
        if grant and (grant.propagates or depth == len(steps)):
            return grant
    return Grant(set())


def documented(page: Path) -> dict[str, Grant]:
    """What the `pveum` commands on a page of the manual grant."""
    roles, acl = {}, {}
    for line in page.read_text().replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True) if line.startswith("pveum ") else []:
            case ["pveum", "role", "add", role, "--privs", privileges]:
                roles[role] = set(privileges.split())
            case ["pveum", "acl", "modify", path, "--users", _, "--roles", names]:
                acl[path] = Grant(set().union(*(roles[name] for name in names.split(","))))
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
    if key == "startup":
        call.require("/", "Sys.Modify")
    check_bridges(call, {key: value})


def bridge_path(pve: Any, bridge: str) -> str:
    return f"/sdn/zones/{pve.vnets.get(bridge, 'localnetwork')}/{bridge}"


def cards(config: dict[str, Any]) -> list[dict[str, str]]:
    options = (
        properties(value)[1] for key, value in config.items() if re.fullmatch(r"net\d+", key)
    )
    return [card for card in options if "bridge" in card]


def check_bridges(call: Call, config: dict[str, Any]) -> None:
    for card in cards(config):
        vlan = f"/{card['tag']}" if "tag" in card else ""
        call.require(bridge_path(call.pve, card["bridge"]) + vlan, "SDN.Use")


@answers("GET", "/access/permissions")
async def permissions(call: Call) -> Any:
    acl = call.pve.acl_of(call.user)
    paths = [call.values["path"]] if "path" in call.values else list(acl)
    grants = {path: held(acl, path) for path in paths}
    return {
        path: dict.fromkeys(sorted(grant.privileges), int(grant.propagates))
        for path, grant in grants.items()
    }
