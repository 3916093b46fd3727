"""Growing and moving disks, migration, and what snapshots do to them."""

import re
from typing import Any

from . import mappings, volumes
from .calls import VM, Call, answers, joined, properties, refusal
from .config import check_unlocked

UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


def move(call: Call, slot: str, storage: str, deletes: bool) -> None:
    pve, vm = call.pve, call.vm
    old = vm.config[slot]
    volume, options = properties(old)
    was = volumes.record(pve, volume)
    form = "qcow2" if volumes.holds_files(pve, storage) else "raw"
    role = "cloudinit" if volumes.is_cloud_init(old) else ""
    new = volumes.allocate(pve, storage, vm.vmid, form, was["size"], role)
    pve.contents.fill(new, pve.contents.of(volume))
    vm.config[slot] = joined(new, options)
    if deletes:
        volumes.free(pve, volume)
    else:
        volumes.detach(pve, vm, old)


@answers("PUT", VM + "/resize")
async def resize(call: Call) -> Any:
    def work() -> None:
        vm, slot = call.vm, call.values["disk"]
        check_unlocked(vm)
        if slot not in vm.config:
            raise refusal(f"disk '{slot}' does not exist")
        volume, options = properties(vm.config[slot])
        call.require(f"/storage/{volumes.storage_of(volume)}", "Datastore.AllocateSpace")
        record = volumes.record(call.pve, volume)
        ((adds, number, unit),) = re.findall(r"^(\+?)([\d.]+)([KMGT]?)$", call.values["size"])
        size = int(float(number) * UNITS[unit]) + (record["size"] if adds else 0)
        if size < record["size"]:
            raise refusal("shrinking disks is not supported")
        record["size"] = size
        unit = next(unit for unit in "TGMK" if size % UNITS[unit] == 0)
        vm.config[slot] = joined(volume, options | {"size": f"{size // UNITS[unit]}{unit}"})

    return await call.task("resize", work)


@answers("POST", VM + "/move_disk")
async def move_disk(call: Call) -> Any:
    vm, slot, storage = call.vm, call.values["disk"], call.values["storage"]
    deletes = bool(call.values.get("delete"))
    check_unlocked(vm)
    call.require(f"/storage/{storage}", "Datastore.AllocateSpace")
    call.pve.storage_for_disks(storage, vm.node)
    if deletes and volumes.in_a_snapshot(vm, properties(vm.config[slot])[0]):
        raise refusal("you can't move a disk with snapshots and delete the source")
    return await call.task("qmmove", lambda: move(call, slot, storage, deletes))


@answers("POST", VM + "/migrate")
async def migrate(call: Call) -> Any:
    pve, vm, target = call.pve, call.vm, call.values["target"]
    if target not in pve.nodes:
        raise refusal(f"no such cluster node '{target}'")
    check_unlocked(vm)
    if vm.status == "running" and not call.values.get("online"):
        raise refusal("can't migrate running VM without --online")
    drives = {
        key: properties(value)[0] for key, value in vm.config.items() if volumes.is_drive(key)
    }
    drives = {slot: volume for slot, volume in drives.items() if volumes.record(pve, volume)}
    for slot, volume in list(drives.items()):
        if ":iso/" in volume:
            if not pve.storages[volumes.storage_of(volume)].get("shared"):
                raise refusal(f"can't migrate local disk '{volume}': local cdrom image")
            del drives[slot]
    places = {
        slot: call.values.get("targetstorage", volumes.storage_of(volume))
        for slot, volume in drives.items()
    }
    for storage in places.values():
        pve.storage_for_disks(storage, target)

    def work() -> None:
        if not pve.nodes[target]["online"]:
            raise refusal("migration aborted")
        has_devices = any(map(mappings.kind_of, vm.config))
        if mappings.absent(pve, vm.config, target) or (has_devices and vm.status == "running"):
            raise refusal("migration aborted")
        for volume in drives.values():
            store = pve.storages[volumes.storage_of(volume)]
            travels = store["type"] == "zfspool" or volume.endswith(".qcow2")
            is_stuck = vm.vmid not in pve.replicated if vm.status == "running" else not travels
            if volumes.in_a_snapshot(vm, volume) and not store.get("shared") and is_stuck:
                # Only the task's log says that a snapshot is the cause.
                raise refusal("migration aborted")
        for slot, storage in places.items():
            if storage != volumes.storage_of(drives[slot]):
                move(call, slot, storage, deletes=True)
        vm.node = target

    return await call.task("qmigrate", work)


@answers("POST", VM + "/snapshot/{snapname}/rollback")
async def roll_back(call: Call) -> Any:
    pve, vm, name = call.pve, call.vm, call.values["snapname"]
    if name not in vm.snapshots:
        return await call.passed_on()
    kept = volumes.disks(vm.snapshots[name]).values()
    on_zfs = [v for v in kept if pve.storages[volumes.storage_of(v)]["type"] == "zfspool"]

    def refuse() -> None:
        raise refusal(f"can't rollback, '{name}' is not most recent snapshot on '{on_zfs[0]}'")

    if on_zfs and name != list(vm.snapshots)[-1]:
        return await call.task("qmrollback", refuse)
    for slot, volume in volumes.disks(vm.config).items():
        if volume not in kept and not vm.lock:
            volumes.detach(pve, vm, vm.config[slot])
    return await call.passed_on()
