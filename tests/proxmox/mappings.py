"""The cluster's PCI and USB mappings, and who may give a VM a device."""

import re
from typing import Any

from .calls import Call, answers, properties, refusal

KINDS = {"hostpci": "pci", "usb": "usb"}
PLACES = {"pci": "path=0000:00:02.0,id=8086:46d1,iommugroup=0", "usb": "id=2040:0265"}


def kind_of(key: str) -> str | None:
    return KINDS.get(re.sub(r"\d+$", "", key))


def check_device(call: Call, key: str, value: Any) -> None:
    kind, (bare, options) = kind_of(key), properties(value)
    if kind is None or call.user == "root@pam":
        return
    if "mapping" in options and "romfile" not in options:
        call.require(f"/mapping/{kind}/{options['mapping']}", "Mapping.Use")
    elif options.get("host", bare) != "spice":
        devices = "non-mapped" if kind == "pci" else "real"
        raise refusal(f"only root can set '{key}' config for {devices} devices")


def absent(pve: Any, config: dict[str, Any], node: str) -> str | None:
    """Why a node can't run a VM. Proxmox takes any mapping's name, and looks only at the start."""
    for key, value in config.items():
        kind, name = kind_of(key), properties(value)[1].get("mapping")
        if kind and name and node not in pve.mappings[kind].get(name, []):
            return f"{kind.upper()} device mapping not found for '{name}'"
    return None


def entry(pve: Any, kind: str, name: str) -> dict[str, Any]:
    places = [f"node={node},{PLACES[kind]}" for node in pve.mappings[kind][name]]
    return {"id": name, "type": kind, "description": "", "map": places}


def listing(call: Call, kind: str) -> Any:
    def shows(name: str) -> bool:
        privileges = ("Mapping.Audit", "Mapping.Use", "Mapping.Modify")
        return any(call.pve.allowed(call.user, f"/mapping/{kind}/{name}", p) for p in privileges)

    return [entry(call.pve, kind, name) for name in call.pve.mappings[kind] if shows(name)]


@answers("GET", "/cluster/mapping/pci")
async def pci_mappings(call: Call) -> Any:
    return listing(call, "pci")


@answers("GET", "/cluster/mapping/usb")
async def usb_mappings(call: Call) -> Any:
    return listing(call, "usb")
