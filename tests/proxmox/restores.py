"""Restoring a VM from a backup."""

import re
import time
import uuid
from typing import Any

from fakepve import FakeVm, PveError
from fakepve.qemu import with_mac

from . import access, archives, config, mappings, volumes
from .archives import Backup
from .backups import STEPS
from .calls import Call, Log, invalid, is_on, joined, properties, refusal

NOT_CONFIG = re.compile(
    r"node|vmid|archive|force|storage|unique|start|pool|bwlimit|live-restore|ha-managed"
)
NOT_CLEANED_UP = (
    "error before or during data restore, some or all disks were not completely restored. "
    "VM {} state is NOT cleaned up."
)


def check_may_restore(call: Call, overwrites: bool) -> None:
    pve, vmid, pool = call.pve, call.values["vmid"], call.values.get("pool")
    if pool and pool not in pve.pools:
        raise PveError(403, f"Permission check failed (pool '{pool}' does not exist)")
    ways = [(f"/vms/{vmid}", "VM.Allocate")]
    if pool:
        ways.append((f"/pool/{pool}", "VM.Allocate"))
    if overwrites:
        ways.append((f"/vms/{vmid}", "VM.Backup"))
    if not any(pve.allowed(call.user, *way) for way in ways):
        raise PveError(403, "Permission check failed")


def taken_by(guest: Any) -> str:
    return f"{config.word_for(guest)} {guest.vmid} already exists on node '{guest.node}'"


def claim(call: Call) -> Any:
    """The VM to overwrite, or else an empty one; locked."""
    pve, vmid, node = call.pve, call.values["vmid"], call.values["node"]
    guest, cannot = pve.guest(vmid), f"unable to restore VM {vmid} -"
    if guest is None:
        guest = FakeVm(vmid, "", node)
        replace_config(guest, {})
        pve.vms.append(guest)
    elif not call.values.get("force"):
        raise refusal(f"{cannot} {taken_by(guest)}")
    elif guest.node != node or guest not in pve.vms:
        file = f"/etc/pve/nodes/{node}/qemu-server/{vmid}.conf"
        raise refusal(f"{cannot} close (rename) atomic file '{file}' failed: File exists")
    elif guest.lock:
        raise refusal(f"{cannot} VM is locked ({guest.lock})")
    config.set_lock(guest, "create")
    return guest


def replace_config(vm: Any, new: dict[str, Any]) -> None:
    vm.config, vm.pending, vm.snapshots, vm.lock = new, {}, {}, new.get("lock")
    vm.name, vm.template = new.get("name", f"VM {vm.vmid}"), bool(new.get("template"))


def places(call: Call, backup: Backup) -> dict[str, str]:
    """By slot, the storage of each volume to make."""
    seeds = [
        k for k, v in backup.config.items() if volumes.is_drive(k) and volumes.is_cloud_init(v)
    ]
    found = {}
    for slot in sorted([*backup.disks, *seeds]):
        storage = found[slot] = call.values.get("storage", volumes.storage_of(backup.config[slot]))
        if "images" not in call.pve.storages.get(storage, {"content": "images"})["content"]:
            raise refusal(f"Content type 'images' is not available on storage '{storage}'")
        call.require(f"/storage/{storage}", "Datastore.AllocateSpace")
    return found


def clear(pve: Any, vm: Any, slots: dict[str, str]) -> None:
    """Frees the VM's own volumes in these slots. Its others stay, with nothing that names them."""
    for slot, drive in vm.config.items():
        volume = properties(drive)[0]
        is_replaced = slot in slots and volumes.owner(volume) == vm.vmid
        if is_replaced or volumes.is_elsewhere(pve, volume, vm.node):
            volumes.free(pve, volume)


def make_volume(call: Call, backup: Backup, slot: str, storage: str) -> str:
    pve, vmid = call.pve, call.values["vmid"]
    pve.active_storage(storage, call.values["node"])
    is_qcow2 = properties(backup.config[slot])[0].endswith(".qcow2")
    form = "qcow2" if is_qcow2 and volumes.holds_files(pve, storage) else "raw"
    if slot not in backup.disks:
        return volumes.allocate(pve, storage, vmid, form, 4 << 20, "cloudinit")
    volume = volumes.allocate(pve, storage, vmid, form, backup.disks[slot].size)
    pve.contents.fill(volume, backup.disks[slot].content)
    return volume


async def extract(call: Call, backup: Backup, slots: dict[str, str], log: Log) -> dict[str, str]:
    """By slot, the new volumes."""
    made: dict[str, str] = {}
    try:
        for slot, storage in slots.items():
            made[slot] = make_volume(call, backup, slot, storage)
            log(f"new volume ID is '{made[slot]}'")
        for step in range(1, STEPS + 1):
            await call.pve.pause(1)
            if step == STEPS // 2 and (error := call.pve.doom("qmrestore", call.values["vmid"])):
                raise refusal(error)
            read = backup.disks_size * step // STEPS
            zeroes = "zeroes = 0% (0 bytes), " if backup.on_pbs else ""
            log(f"progress {100 * step // STEPS}% (read {read} bytes, {zeroes}duration {step} sec)")
    except PveError:
        for volume in made.values():
            volumes.free(call.pve, volume)
            log(f"temporary volume '{volume}' successfully removed")
        raise
    return made


def restored_config(backup: Backup, made: dict[str, str], is_unique: bool) -> dict[str, Any]:
    new = dict(backup.config)
    for key, value in sorted(backup.config.items()):
        options = properties(value)[1]
        if key in made:
            options.pop("format", None)
            new[key] = joined(made[key], options)
        elif volumes.is_drive(key) and not is_on(options.get("backup", 1)):
            # Its line becomes a comment, and a VM's comments are its description.
            line = f"{key}: {new.pop(key)}"
            new["description"] = f"{new.get('description', '').rstrip()}\n{line}".lstrip()
        elif key == "vmgenid" and str(value) != "0":
            new[key] = str(uuid.uuid4())
        elif is_unique and key == "smbios1":
            new[key] = joined("", options | {"uuid": str(uuid.uuid4())}).lstrip(",")
        elif is_unique and re.fullmatch(r"net\d+", key):
            new[key] = with_mac(value, fresh=True)
    return new


def rescan(pve: Any, vm: Any, log: Log) -> None:
    log("rescan volumes...")
    named = {properties(value)[0] for value in vm.config.values()}
    for volume in sorted(volumes.owned_by(pve, vm.vmid) - named):
        key = volumes.keep_unused(vm, volume)
        log(f"VM {vm.vmid} add unreferenced volume '{volume}' as '{key}' to config")


def autostart(pve: Any, vm: Any, log: Log) -> None:
    """A start that fails doesn't fail the restore."""
    log("Execute autostart")
    if error := access.absent_bridge(pve, vm) or mappings.absent(pve, vm.config, vm.node):
        log(f"start failed: {error}")
    else:
        vm.status = vm.qmpstatus = "running"
        vm.started_at = time.time()


async def overwrite(call: Call, vm: Any, given: dict[str, Any], log: Log) -> None:
    pve, cannot = call.pve, f"unable to restore VM {vm.vmid} -"
    if vm.config.get("protection"):
        raise refusal(f"{cannot} - protection mode enabled")
    if vm.status == "running":
        raise refusal(f"{cannot} vm is running")
    backup = archives.opened(pve, call.values["archive"], vm.node)
    if backup.kind != "qemu":
        raise refusal(f"got unexpected backup format '{backup.format}'")
    access.check_bridges(call, backup.config | given)
    for key, value in (backup.config | given).items():
        mappings.check_device(call, key, value)
    if call.values.get("live-restore") and not backup.on_pbs:
        raise refusal(
            "live-restore is only compatible with backup images from a Proxmox Backup Server"
        )
    slots = places(call, backup)
    log(f"restore {'proxmox backup image' if backup.on_pbs else 'vma archive'}: {backup.name}")
    clear(pve, vm, slots)
    # This is what a failure leaves. While a file is being restored, the VM shows no lock.
    replace_config(vm, {"memory": 128} | ({"lock": "create"} if backup.on_pbs else {}))
    made = await extract(call, backup, slots, log)
    replace_config(vm, restored_config(backup, made, bool(call.values.get("unique"))) | given)
    rescan(pve, vm, log)


async def restore(call: Call) -> Any:
    pve, values = call.pve, call.values
    vmid, node, volid = values["vmid"], values["node"], values["archive"]
    if "storage" in values:
        call.require(f"/storage/{values['storage']}", "Datastore.AllocateSpace")
    if values.get("start"):
        call.require(f"/vms/{vmid}", "VM.PowerMgmt")
    old = pve.vm(vmid)
    check_may_restore(call, bool(values.get("force") and old and old.node == node))
    if drive := next(filter(volumes.is_drive, sorted(values)), None):
        raise invalid(drive, "option conflicts with option 'archive'")
    archives.check_access(call, volid, vmid)
    # A file is looked for at once, and a backup on PBS only by the task.
    if pve.storages[volumes.storage_of(volid)]["type"] != "pbs":
        archives.opened(pve, volid, node)
    given = {key: value for key, value in values.items() if not NOT_CONFIG.fullmatch(key)}
    for key, value in given.items():
        access.check_key(call, key, value)
    given = {key: config.stored(call, key, value) for key, value in given.items()}
    vm = claim(call)

    async def work(log: Log) -> None:
        try:
            await overwrite(call, vm, given, log)
        except PveError:
            config.set_lock(vm, None)
            log(NOT_CLEANED_UP.format(vmid))
            raise
        if "pool" in values:
            pve.join_pool(values["pool"], vmid)
        await pve.catch_up(vmid)
        if values.get("start") or values.get("live-restore"):
            autostart(pve, vm, log)

    return await pve.logged_task(node, "qmrestore", vmid, call.user, work, vm)
