"""A VM's drives, and the volumes behind them."""

import re
from itertools import count
from typing import Any

from .calls import joined, properties, refusal

GIB = 1 << 30
# What Debian's cloud images hold.
IMAGE_SIZE = 3 * GIB


def is_drive(key: str) -> bool:
    return re.fullmatch(r"(ide|sata|scsi|virtio|efidisk|tpmstate)\d+", key) is not None


def is_cloud_init(drive: Any) -> bool:
    return "cloudinit" in properties(drive)[0]


def is_cdrom(drive: Any) -> bool:
    return properties(drive)[1].get("media") == "cdrom"


def disks(config: dict[str, Any]) -> dict[str, str]:
    """By slot, the volumes that hold data."""
    drives = {key: value for key, value in config.items() if is_drive(key) and not is_cdrom(value)}
    return {slot: properties(drive)[0] for slot, drive in drives.items()}


def storage_of(volume: str) -> str:
    return volume.partition(":")[0]


def holds_files(pve: Any, storage: str) -> bool:
    return pve.storages[storage]["type"] in ("dir", "nfs", "cifs")


def record(pve: Any, volume: str) -> Any:
    storage, _, name = volume.partition(":")
    return pve.storages.get(storage, {}).get("volumes", {}).get(name)


def free(pve: Any, volume: str) -> None:
    storage, _, name = volume.partition(":")
    pve.storages[storage]["volumes"].pop(name, None)


def allocate(pve: Any, storage: str, vmid: int, form: str, size: int, role: str = "") -> str:
    """A new volume. `role` takes the place of `disk-N` in its name."""
    is_file = holds_files(pve, storage)
    if not is_file and form != "raw":
        raise refusal(f"unsupported format '{form}'")
    volumes = pve.storages[storage].setdefault("volumes", {})
    taken = {re.sub(r"^\d+/|\.\w+$", "", name) for name in volumes}
    names = [f"vm-{vmid}-{role}"] if role else (f"vm-{vmid}-disk-{index}" for index in count())
    name = next((name for name in names if name not in taken), None)
    if name is None:
        raise refusal(f"volume 'vm-{vmid}-{role}' already exists")
    name = f"{vmid}/{name}.{form}" if is_file else name
    volumes[name] = {"content": "images", "format": form, "size": size, "vmid": vmid, "ctime": 0}
    return f"{storage}:{name}"


def make_drive(pve: Any, vmid: int, value: str) -> str | None:
    """The drives that fakepve can't make: cloud-init's, and one from an image."""
    volume, options = properties(value)
    storage = storage_of(volume)
    if volume.endswith(":cloudinit"):
        form = options.pop("format", "qcow2" if holds_files(pve, storage) else "raw")
        volume = allocate(pve, storage, vmid, form, 4 << 20, "cloudinit")
        return joined(volume, options | {"media": "cdrom"})
    if image := options.pop("import-from", None):
        if record(pve, image) is None:
            raise refusal(f"volume '{image}' does not exist")
        volume = allocate(pve, storage, vmid, options.pop("format", "raw"), IMAGE_SIZE)
        return joined(volume, options | {"size": f"{IMAGE_SIZE // GIB}G"})
    return None


def detach(pve: Any, vm: Any, drive: str) -> None:
    """A VM's own disk stays as an unused one. Its cloud-init drive goes."""
    volume = properties(drive)[0]
    if is_cloud_init(drive):
        free(pve, volume)
    elif (record(pve, volume) or {}).get("vmid") == vm.vmid:
        key = next(key for index in count() if (key := f"unused{index}") not in vm.config)
        vm.config[key] = volume
