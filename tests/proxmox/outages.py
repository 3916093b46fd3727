"""A dead node, and what root can do about its guests."""

from typing import Any

from . import mounts, volumes
from .calls import Call, answers, properties

# What is known of a guest without its node's reports.
FROM_CONFIG = ("id", "type", "node", "vmid", "tags", "lock", "pool", "hastate")


@answers("GET", "/cluster/resources")
async def resources(call: Call) -> Any:
    """A guest's name and kind come from its node's reports, which a dead node doesn't send."""
    pve = call.pve

    def as_reported(entry: dict[str, Any]) -> dict[str, Any]:
        is_dead = not pve.nodes[entry["node"]]["online"]
        if is_dead and entry["type"] == "storage":
            return entry | {"status": "unknown"}
        if "vmid" not in entry or not (is_dead or entry["vmid"] in pve.unreported):
            return entry
        if is_dead and entry["node"] in pve.stale:
            return entry | {"status": pve.guest(entry["vmid"]).status}
        return {key: entry[key] for key in FROM_CONFIG if key in entry} | {"status": "unknown"}

    return [as_reported(entry) for entry in await call.passed_on()]


@answers("GET", "/cluster/status")
async def status(call: Call) -> Any:
    """The node that answers is a live one."""
    cluster, *nodes = await call.passed_on()
    answering = next((node for node in nodes if node["online"]), None)
    return [cluster, *(node | {"local": int(node is answering)} for node in nodes)]


def stop(guest: Any) -> None:
    guest.status = guest.qmpstatus = "stopped"


def local_volumes(pve: Any, guest: Any) -> list[str]:
    named = {properties(value)[0] for value in guest.config.values()}
    own = (volume for volume in named if volumes.owner(volume) == guest.vmid)
    return [volume for volume in own if not pve.storages[volumes.storage_of(volume)].get("shared")]


async def set_online(pve: Any, node: str, is_online: bool) -> None:
    """A node that comes back starts only the guests that start at boot."""
    boots = is_online and not pve.nodes[node]["online"]
    pve.nodes[node]["online"] = is_online
    for guest in [guest for guest in pve.guests if guest.node == node]:
        if boots and not guest.config.get("onboot"):
            stop(guest)
        await pve.catch_up(guest.vmid)


def move_config(pve: Any, guest: Any, node: str) -> None:
    """Its local volumes stay where they are."""
    for volume in local_volumes(pve, guest):
        if pve.left_on.setdefault(volume, guest.node) == node:
            del pve.left_on[volume]
    guest.node = node
    stop(guest)


def remove_config(pve: Any, guest: Any) -> None:
    """Its shared volumes stay, under its id. Those on its node count as lost."""
    if guest in pve.cts:
        for _, mount in guest.volumes():
            mounts.orphan(pve, mount)
    for volume in local_volumes(pve, guest):
        volumes.free(pve, volume)
    (pve.cts if guest in pve.cts else pve.vms).remove(guest)
