"""A guest's drives and mount points, and the volumes behind them."""

import re
from itertools import count
from typing import Any

from fakepve.lxc import format_size

from .calls import joined, properties, refusal

GIB = 1 << 30
# What Debian's cloud images hold.
IMAGE_SIZE = 3 * GIB
NO_SPACE = "No space left on device"


def is_drive(key: str) -> bool:
    return re.fullmatch(r"(ide|sata|scsi|virtio|efidisk|tpmstate)\d+", key) is not None


def is_mount(key: str) -> bool:
    return re.fullmatch(r"rootfs|mp\d+", key) is not None


def is_cloud_init(drive: Any) -> bool:
    return "cloudinit" in properties(drive)[0]


def is_cdrom(drive: Any) -> bool:
    return properties(drive)[1].get("media") == "cdrom"


def disks(config: dict[str, Any]) -> dict[str, str]:
    """By slot, the volumes that hold data."""
    drives = {key: value for key, value in config.items() if is_drive(key) and not is_cdrom(value)}
    return {slot: properties(drive)[0] for slot, drive in drives.items()}


def attached(config: dict[str, Any]) -> dict[str, str]:
    """The same for either kind of guest. A bind mount has no volume."""
    mounts = {key: properties(value)[0] for key, value in config.items() if is_mount(key)}
    slots = disks(config) | mounts
    return {slot: volume for slot, volume in slots.items() if not volume.startswith("/")}


def in_a_snapshot(guest: Any, volume: str) -> bool:
    return any(volume in attached(snapshot).values() for snapshot in guest.snapshots.values())


def owner(volume: str) -> int | None:
    """A volume belongs to the id in its name."""
    found = re.fullmatch(r"[\w.-]+:(?:\S+/)?(?:vm|base|subvol|basevol)-(\d+)-[^/]+", volume)
    return int(found[1]) if found else None


def owned_by(pve: Any, vmid: int) -> set[str]:
    return {
        f"{storage}:{name}"
        for storage, store in pve.storages.items()
        for name, volume in store.get("volumes", {}).items()
        if volume.get("vmid") == vmid
    }


def storage_of(volume: str) -> str:
    return volume.partition(":")[0]


def holds_files(pve: Any, storage: str) -> bool:
    return pve.storages[storage]["type"] in ("dir", "nfs", "cifs")


def record(pve: Any, volume: str) -> Any:
    storage, _, name = volume.partition(":")
    return pve.storages.get(storage, {}).get("volumes", {}).get(name)


def free(pve: Any, volume: str) -> None:
    storage, _, name = volume.partition(":")
    pve.storages[storage].get("volumes", {}).pop(name, None)
    pve.contents.forget(volume)
    pve.left_on.pop(volume, None)


def is_full(pve: Any, storage: str) -> bool:
    return bool(pve.storages[storage].get("avail") == 0)


def check_room(pve: Any, storage: str) -> None:
    if is_full(pve, storage):
        raise refusal(f"unable to write to storage '{storage}': {NO_SPACE}")


def absence(pve: Any, volume: str) -> str:
    """What a node says of a volume that it doesn't have."""
    storage, _, name = volume.partition(":")
    if group := pve.storages[storage].get("vgname"):
        return f"no such logical volume {group}/{name}"
    return f"volume '{volume}' does not exist"


def is_elsewhere(pve: Any, volume: str, node: str) -> bool:
    return bool(pve.left_on.get(volume, node) != node)


def out_of_reach(pve: Any, guest: Any) -> str | None:
    """Why a guest whose configuration was moved by hand can't use its disks."""
    absent = [v for v in attached(guest.config).values() if is_elsewhere(pve, v, guest.node)]
    return absence(pve, absent[0]) if absent else None


def allocate(pve: Any, storage: str, vmid: int, form: str, size: int, role: str = "") -> str:
    """A new volume. `role` takes the place of `disk-N` in its name."""
    is_file = holds_files(pve, storage)
    if not is_file and form != "raw":
        raise refusal(f"unsupported format '{form}'")
    check_room(pve, storage)
    volumes = pve.storages[storage].setdefault("volumes", {})
    taken = {re.sub(r"^\d+/|\.\w+$", "", name) for name in volumes}
    names = [f"vm-{vmid}-{role}"] if role else (f"vm-{vmid}-disk-{index}" for index in count())
    name = next((name for name in names if name not in taken), None)
    if name is None:
        raise refusal(f"volume 'vm-{vmid}-{role}' already exists")
    name = f"{vmid}/{name}.{form}" if is_file else name
    volumes[name] = {"content": "images", "format": form, "size": size, "vmid": vmid, "ctime": 0}
    return f"{storage}:{name}"


def size_to_import(pve: Any, source: str, node: str) -> int:
    if record(pve, source) is None:
        raise refusal(f"volume '{source}' does not exist")
    if (vmid := owner(source)) is None:
        return IMAGE_SIZE
    if is_cloud_init(source):
        raise refusal("cannot import from cloudinit disk")
    if pve.guest(vmid) and pve.guest(vmid).node != node:
        is_shared = pve.storages[storage_of(source)].get("shared")
        raise refusal(f"owner VM {vmid} not on local node" if is_shared else absence(pve, source))
    return int(record(pve, source)["size"])


def make_drive(pve: Any, vmid: int, value: str) -> str | None:
    """The drives that fakepve can't make: cloud-init's, and one from an image or a disk."""
    volume, options = properties(value)
    storage = storage_of(volume)
    if volume.endswith(":cloudinit"):
        form = options.pop("format", "qcow2" if holds_files(pve, storage) else "raw")
        volume = allocate(pve, storage, vmid, form, 4 << 20, "cloudinit")
        return joined(volume, options | {"media": "cdrom"})
    if source := options.pop("import-from", None):
        size = size_to_import(pve, source, pve.vm(vmid).node)
        volume = allocate(pve, storage, vmid, options.pop("format", "raw"), size)
        pve.contents.fill(volume, pve.contents.of(source))
        return joined(volume, options | {"size": format_size(size)})
    return None


def detach(pve: Any, vm: Any, drive: str) -> None:
    """A VM's own disk stays as an unused one. Its cloud-init drive goes."""
    volume = properties(drive)[0]
    if is_cloud_init(drive):
        free(pve, volume)
    elif (record(pve, volume) or {}).get("vmid") == vm.vmid:
        keep_unused(vm, volume)


def keep_unused(guest: Any, volume: str) -> str:
    key = next(key for index in count() if (key := f"unused{index}") not in guest.config)
    guest.config[key] = volume
    return key
