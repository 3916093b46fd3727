"""The cloud-init drive that Proxmox makes from a VM's configuration, at each start.

It holds the same data as qemu-server's NoCloud drive for one card with a static IPv4 address.
"""

import hashlib
import ipaddress
import json
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

Config = Mapping[str, Any]


@dataclass(frozen=True)
class Card:
    mac: str
    address: ipaddress.IPv4Interface
    gateway: str

    @classmethod
    def of(cls, config: Config) -> "Card":
        device, ip = _properties(config["net0"]), _properties(config["ipconfig0"])
        mac = device.get("macaddr") or device["virtio"]
        return cls(mac.lower(), ipaddress.IPv4Interface(ip["ip"]), ip["gw"])


def _properties(text: str) -> dict[str, str]:
    return {key: value for key, _, value in (part.partition("=") for part in text.split(","))}


def _user_data(config: Config) -> dict[str, Any]:
    data = {
        "hostname": config["name"],
        "manage_etc_hosts": True,
        "fqdn": f"{config['name']}.{config['searchdomain']}",
        "user": config["ciuser"],
        "ssh_authorized_keys": [key for key in unquote(config["sshkeys"]).splitlines() if key],
        "chpasswd": {"expire": False},
        "users": ["default"],
    }
    if int(config.get("ciupgrade", 1)):
        data["package_upgrade"] = True
    return data


def _network_config(config: Config) -> dict[str, Any]:
    card = Card.of(config)
    subnet = {
        "type": "static",
        "address": str(card.address.ip),
        "netmask": str(card.address.netmask),
        "gateway": card.gateway,
    }
    link = {"type": "physical", "name": "eth0", "mac_address": card.mac, "subnets": [subnet]}
    names = {
        "type": "nameserver",
        "address": config["nameserver"].split(),
        "search": config["searchdomain"].split(),
    }
    return {"version": 1, "config": [link, names]}


def write(config: Config, iso: Path) -> None:
    user = "#cloud-config\n" + json.dumps(_user_data(config))
    network = json.dumps(_network_config(config))
    # So any change makes cloud-init take the VM for a new one.
    instance = hashlib.sha1((user + network).encode()).hexdigest()
    files = {
        "user-data": user,
        "network-config": network,
        "meta-data": f"instance-id: {instance}\n",
        "vendor-data": "",
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        command = ["genisoimage", "-quiet", "-J", "-R", "-V", "cidata", "-o", str(iso), folder]
        subprocess.run(command, check=True)
