"""A container's volumes, and handing one to another container.

To fakepve such a volume exists for as long as a configuration names it. One that none names gets a
record on its storage, until one does again.
"""

from typing import Any

from fakepve.lxc import parse_mount, parse_size, print_mount

from . import volumes
from .calls import CONTAINER, Call, Log, answers, refusal
from .config import check_unlocked


def orphan(pve: Any, mount: dict[str, str]) -> None:
    storage, _, name = mount["volume"].partition(":")
    pve.storages[storage].setdefault("volumes", {})[name] = {
        "content": "rootdir",
        "format": "subvol" if name.startswith("subvol-") else "raw",
        "size": parse_size(mount.get("size", "")) or 0,
        "vmid": volumes.owner(mount["volume"]),
    }


def settle(pve: Any, container: Any) -> None:
    in_use = set(volumes.attached(container.config).values())
    for slot, mount in container.volumes():
        storage, _, name = mount["volume"].partition(":")
        if (volumes.record(pve, mount["volume"]) or {}).get("content") == "rootdir":
            del pve.storages[storage]["volumes"][name]
        if slot.startswith("unused") and mount["volume"] in in_use:
            del container.config[slot]


@answers("PUT", CONTAINER + "/config")
async def put_config(call: Call) -> None:
    """A volume that takes a slot leaves the one that was there unused."""
    container = call.container
    before = set(volumes.attached(container.config).values())
    await call.passed_on()
    for volume in sorted(before - {mount["volume"] for _, mount in container.volumes()}):
        if volumes.owner(volume) == container.vmid:
            volumes.keep_unused(container, volume)
    await call.pve.catch_up()


def check_move(call: Call, slot: str, new_slot: str) -> tuple[Any, Any]:
    """Gives the source and the target. Neither's protection is looked at here."""
    pve, ids = call.pve, (call.values["vmid"], call.values["target-vmid"])
    if "rootfs" in (slot, new_slot):
        raise refusal("Cannot move to/from 'rootfs'")
    if slot.startswith("unused") and not new_slot.startswith("unused"):
        raise refusal("Moving an unused volume to a used one is not possible")
    for vmid in ids:
        if pve.guest(vmid) is None:
            raise refusal(f"could not find CT {vmid}")
    here, there = (pve.guest(vmid).node for vmid in ids)
    if here != there:
        raise refusal(f"Both containers need to be on the same node ({here} != {there})")
    source, target = (pve.find_container(call.values["node"], vmid) for vmid in ids)
    check_unlocked(source)
    check_unlocked(target)
    if source.template or target.template:
        raise refusal("Can't move volumes from or to template CT")
    if slot not in source.config:
        raise refusal(f"volume '{slot}' for container '{source.vmid}' does not exist")
    if new_slot in target.config:
        raise refusal(f"Target volume key '{new_slot}' is already in use for container '{ids[1]}'")
    volume = parse_mount(source.config[slot])["volume"]
    if volumes.in_a_snapshot(source, volume):
        raise refusal("Cannot move volume used by a snapshot to another container")
    if volume.startswith("/"):
        raise refusal("Storage does not support moving of this disk to another container")
    if source.status == "running" and not slot.startswith("unused"):
        raise refusal(
            "Cannot move in-use volume while the source CT is running - detach or shutdown first"
        )
    return source, target


@answers("POST", CONTAINER + "/move_volume")
async def move_volume(call: Call) -> Any:
    pve, values = call.pve, call.values
    if "target-vmid" not in values:
        return await call.passed_on()
    if "storage" in values:
        raise refusal("either set storage or target-vmid, but not both")
    slot = values["volume"]
    new_slot = values.get("target-volume", slot)
    call.require(f"/vms/{values['target-vmid']}", "VM.Config.Disk")
    source, target = check_move(call, slot, new_slot)
    storage = volumes.storage_of(source.config[slot])
    call.require(f"/storage/{storage}", "Datastore.AllocateSpace")

    async def work(log: Log) -> None:
        check_move(call, slot, new_slot)
        if error := pve.doom("move_volume", source.vmid):
            raise refusal(error)
        log(f"moving volume '{slot}' from container '{source.vmid}' to '{target.vmid}'")
        volume = pve.name_for_mount(target.vmid, storage, set())
        mount = parse_mount(source.config.pop(slot))
        pve.contents.rename(mount["volume"], volume)
        mount["volume"] = volume
        log(f"removing volume '{slot}' from container '{source.vmid}' config")
        if new_slot.startswith("unused"):
            target.config[new_slot] = volume
        elif target.config.get("protection"):
            # By now the volume has left the source, so it is in neither.
            orphan(pve, mount)
            drive = f"CT {target.vmid} drive '{new_slot}'"
            raise refusal(f"can't update {drive} - protection mode enabled")
        else:
            target.config[new_slot] = print_mount(mount)
        log(f"target container '{target.vmid}' updated with '{new_slot}'")
        await pve.catch_up(target.vmid)

    subject = f"{source.vmid}-{slot}>{target.vmid}-{new_slot}"
    return await pve.logged_task(values["node"], "move_volume", subject, call.user, work)
