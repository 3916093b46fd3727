"""Restoring a container from a backup.

Unlike a VM's restore, it destroys every volume that the container had, and a failure removes the
container itself.
"""

import re
import time
from typing import Any

from fakepve import FakeCt, PveError
from fakepve.lxc import NEW_DISK, format_size, normalise, parse_mount, parse_size, print_mount

from . import access, archives, mounts, volumes
from .archives import Backup
from .backups import STEPS
from .calls import Call, Log, in_a_task, properties, refusal
from .restores import check_may_restore, taken_by

NOT_CONFIG = re.compile(
    r"node|vmid|ostemplate|restore|force|storage|unique|start|pool|bwlimit|ha-managed|unprivileged"
    r"|password|ssh-public-keys|ignore-unpack-errors|unused\d+"
)
NOT_RESTORED = re.compile(r"rootfs|unprivileged|(mp|unused)\d+")

Mounts = dict[str, dict[str, str]]


def given_mounts(call: Call) -> Mounts:
    """Empty in the simple mode, where the backup's own go to one storage."""
    default, given = call.values.get("storage", "local"), {}
    for slot in filter(volumes.is_mount, call.values):
        value = str(call.values[slot])
        given[slot] = parse_mount(f"{default}:{value}" if re.fullmatch(r"[\d.]+", value) else value)
    if given and "rootfs" not in given:
        raise refusal("mount points configured, but 'rootfs' not set - aborting")
    sources = [mount["volume"] for mount in given.values() if not mount["volume"].startswith("/")]
    for storage in map(volumes.storage_of, sources or [default]):
        call.pve.storage_for_mounts(storage, call.values["node"], call.user)
    return given


def recovered_mounts(call: Call, backup: Backup) -> Mounts:
    """One that the backup left out is made too, and is empty."""
    found = {key: parse_mount(v) for key, v in backup.config.items() if volumes.is_mount(key)}
    for slot, mount in found.items():
        if not mount["volume"].startswith("/"):
            gib = parse_size(mount["size"]) / volumes.GIB
            mount["volume"] = f"{call.values.get('storage', 'local')}:{gib:f}"
        elif call.user != "root@pam":
            kind = "device" if mount["volume"].startswith("/dev/") else "bind"
            raise refusal(f"restoring '{slot}' to {kind} mount is only possible for root")
    return found


def merged_config(call: Call, backup: Backup, given: dict[str, Any]) -> dict[str, Any]:
    new = {key: value for key, value in backup.config.items() if not NOT_RESTORED.fullmatch(key)}
    if call.values.get("unprivileged", backup.config.get("unprivileged")):
        new["unprivileged"] = 1
    elif backup.config.get("unprivileged"):
        new.pop("features", None)
    for key in [key for key in new if re.fullmatch(r"net\d+", key)]:
        if call.values.get("unique"):
            new[key] = normalise(key, re.sub(r",hwaddr=[^,]+", "", new[key]))
    return new | {k: normalise(k, v) for k, v in given.items() if not volumes.is_mount(k)}


def make_volumes(pve: Any, vmid: int, wanted: Mounts) -> None:
    """While the old ones still have their names, so the new ones get others."""
    taken: set[str] = set()
    for slot in sorted(wanted, key=lambda slot: (slot != "rootfs", slot)):
        if new := NEW_DISK.match(wanted[slot]["volume"]):
            volumes.check_room(pve, new[1])
            volume = pve.name_for_mount(vmid, new[1], taken)
            taken.add(volume)
            size = format_size(round(float(new[2]) * 1024) << 20)
            wanted[slot] |= {"volume": volume, "size": size}


def unpack(pve: Any, backup: Backup, wanted: Mounts) -> None:
    """The archive is one tree, so files go by their path and not by their slot."""
    by_path = {properties(backup.config[s])[1].get("mp", "/"): d for s, d in backup.disks.items()}
    for slot, mount in wanted.items():
        disk = by_path.get("/" if slot == "rootfs" else mount.get("mp", ""))
        if disk and not mount["volume"].startswith("/"):
            pve.contents.fill(mount["volume"], disk.content)


async def overwrite(call: Call, container: Any, backup: Backup, wanted: Mounts, log: Log) -> None:
    pve, vmid = call.pve, container.vmid
    old = {mount["volume"] for _, mount in container.volumes()}
    own = {volume for volume in old if volumes.owner(volume) == vmid}
    try:
        make_volumes(pve, vmid, wanted)
    except PveError:
        for _, mount in container.volumes():
            mounts.orphan(pve, mount)
        raise
    container.config, container.pending, container.snapshots = {"lock": "create"}, {}, {}
    for volume in own:
        volumes.free(pve, volume)
    if gone := own & {mount["volume"] for mount in wanted.values()}:
        raise refusal(volumes.absence(pve, min(gone)))
    log(f"restoring '{backup.volid}' now..")
    await pve.pause(STEPS)
    if error := pve.doom("vzrestore", vmid):
        raise refusal(error)
    unpack(pve, backup, wanted)


def claim(call: Call) -> tuple[Any, bool]:
    """The container to overwrite, or else an empty one that the cluster doesn't have yet."""
    pve, values = call.pve, call.values
    vmid, guest = values["vmid"], pve.guest(values["vmid"])
    if guest is None:
        return FakeCt(vmid, node=values["node"], defaults=False), False
    if not (values.get("force") and guest in pve.cts and guest.node == values["node"]):
        raise refusal(taken_by(guest))
    if guest.status == "running":
        raise refusal("can't overwrite running container")
    if guest.config.get("protection"):
        raise refusal(f"unable to restore CT {vmid} - protection mode enabled")
    return guest, True


async def restore(call: Call) -> Any:
    pve, values = call.pve, call.values
    vmid, node, volid = values["vmid"], values["node"], values["ostemplate"]
    cannot = f"unable to restore CT {vmid} -"
    container, existed = claim(call)
    check_may_restore(call, existed)
    given = {key: value for key, value in values.items() if not NOT_CONFIG.fullmatch(key)}
    pve.check_container_keys(call.user, values, given)
    archives.check_access(call, volid, vmid)
    chosen = given_mounts(call)
    if container.lock:
        raise refusal(f"{cannot} CT is locked ({container.lock})")
    container.lock = "create"
    if not existed:
        pve.cts.append(container)

    async def work(log: Log) -> None:
        is_lost = not existed
        try:
            log(f"recovering backed-up configuration from '{volid}'")
            backup = archives.opened(pve, volid, node)
            if backup.kind != "lxc":
                raise refusal("ERROR: archive contains no configuration file")
            new = merged_config(call, backup, given)
            access.check_bridges(call, new)
            was_privileged = existed and not container.config.get("unprivileged")
            if not new.get("unprivileged") and not was_privileged:
                call.require("/", "Sys.Modify")
            wanted = chosen or recovered_mounts(call, backup)
            is_lost = True
            await overwrite(call, container, backup, wanted, log)
        except PveError as error:
            container.lock = None
            if is_lost:
                pve.drop_container(container)
            raise refusal(f"{cannot} {in_a_task(error)}") from error
        log("merging backed-up and given configuration..")
        container.config = new | {s: print_mount(m, s == "rootfs") for s, m in wanted.items()}
        container.root_keys = backup.root_keys
        if "pool" in values:
            pve.join_pool(values["pool"], vmid)
        await pve.catch_up(vmid)
        if values.get("start") and not access.absent_bridge(pve, container):
            container.status, container.started_at = "running", time.time()

    return await pve.logged_task(node, "vzrestore", vmid, call.user, work, container)
