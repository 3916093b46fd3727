"""Where Proxmox's containers differ from fakepve's."""

from typing import Any

from . import access, volumes
from .calls import CONTAINER, Call, answers, properties, refusal


def finish(container: Any, given: dict[str, Any]) -> None:
    """Proxmox keeps the system's type as given, or else finds it inside the template."""
    found = "debian" if "debian" in given["ostemplate"] else container.config["ostype"]
    container.config["ostype"] = given.get("ostype", found)
    # These go into its files, and not into its configuration.
    container.root_keys = given.get("ssh-public-keys", "")
    container.made_from = given["ostemplate"]


@answers("GET", CONTAINER + "/config")
async def get_config(call: Call) -> Any:
    """The description is kept as lines of comment, so it comes back with a line's end."""
    config = await call.passed_on()
    if description := config.pop("description", "").rstrip("\n"):
        config["description"] = description + "\n"
    return config


@answers("POST", CONTAINER + "/status/start")
async def start(call: Call) -> Any:
    if container := call.pve.ct(call.values["vmid"]):
        disk = volumes.out_of_reach(call.pve, container)
        container.start_error = access.absent_bridge(call.pve, container) or disk
    return await call.passed_on()


@answers("GET", CONTAINER + "/interfaces")
async def interfaces(call: Call) -> Any:
    """A card that asks by DHCP gets an address from the range for documentation."""
    container = call.container
    asking = {card["name"] for card in access.cards(container.config) if card.get("ip") == "dhcp"}
    cards = await call.passed_on()
    for card in cards or []:
        if card["name"] in asking:
            address = f"192.0.2.{container.vmid % 250 + 2}"
            card["inet"] = f"{address}/24"
            lease = {"ip-address-type": "inet", "ip-address": address, "prefix": "24"}
            card["ip-addresses"].append(lease)
    return cards


@answers("POST", CONTAINER + "/snapshot")
async def snapshot(call: Call) -> Any:
    def refuse() -> None:
        raise refusal("snapshot feature is not available")

    config = call.container.config
    mounts = (properties(value)[0] for key, value in config.items() if key.startswith("mp"))
    if any(source.startswith("/") for source in mounts):
        return await call.task("vzsnapshot", refuse)
    return await call.passed_on()


@answers("POST", CONTAINER + "/snapshot/{snapname}/rollback")
async def roll_back(call: Call) -> Any:
    container, name = call.container, call.values["snapname"]
    held = (mount["volume"] for _, mount in container.volumes())
    on_zfs = [v for v in held if call.pve.storages[v.partition(":")[0]]["type"] == "zfspool"]

    def refuse() -> None:
        raise refusal(f"can't rollback, '{name}' is not most recent snapshot on '{on_zfs[0]}'")

    if on_zfs and name in list(container.snapshots)[:-1]:
        return await call.task("vzrollback", refuse)
    return await call.passed_on()
