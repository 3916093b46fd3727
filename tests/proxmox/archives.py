"""The backups that lie on storages: their names, who sees them, and their notes and protection."""

import re
import time
import urllib.parse
from dataclasses import dataclass
from typing import Any

from . import volumes
from .calls import Call, Log, answers, invalid, refusal
from .contents import Content

CONTENT = "/nodes/{node}/storage/{storage}/content"
NAME = re.compile(r"backup/(?:vzdump-(?:qemu|lxc)-|vm/|ct/)(\d+)[-/]")
EXTENSIONS = {"0": "", "1": ".lzo", "lzo": ".lzo", "gzip": ".gz", "zstd": ".zst"}
# For whoever lacks Datastore.Allocate, where the storage sets no limit.
MAX_PROTECTED = 5


@dataclass
class Disk:
    format: str
    size: int
    content: Content


@dataclass(eq=False)
class Backup:
    storage: str
    # None on a shared storage.
    node: str | None
    on_pbs: bool
    compress: str
    kind: str
    vmid: int
    ctime: int
    config: dict[str, Any]
    # By slot, those that it holds.
    disks: dict[str, Disk]
    # A container has them among its files.
    root_keys: str
    notes: str = ""
    protected: bool = False
    verification: dict[str, str] | None = None

    @property
    def format(self) -> str:
        if self.on_pbs:
            return "pbs-vm" if self.kind == "qemu" else "pbs-ct"
        return ("vma" if self.kind == "qemu" else "tar") + EXTENSIONS[self.compress]

    @property
    def name(self) -> str:
        if self.on_pbs:
            taken = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.ctime))
            return f"{self.format.removeprefix('pbs-')}/{self.vmid}/{taken}"
        taken = time.strftime("%Y_%m_%d-%H_%M_%S", time.localtime(self.ctime))
        return f"vzdump-{self.kind}-{self.vmid}-{taken}.{self.format}"

    @property
    def volid(self) -> str:
        return f"{self.storage}:backup/{self.name}"

    @property
    def disks_size(self) -> int:
        return sum(disk.size for disk in self.disks.values())

    @property
    def size(self) -> int:
        """PBS gives the size of a VM's disks, and not the room that they take."""
        return self.disks_size if self.format == "pbs-vm" else self.disks_size // 16

    def entry(self) -> dict[str, Any]:
        """As a storage lists it."""
        entry = {"volid": self.volid, "content": "backup", "vmid": self.vmid, "ctime": self.ctime}
        entry |= {"format": self.format, "size": self.size, "subtype": self.kind}
        optional = {
            "notes": self.notes.partition("\n")[0],
            "protected": int(self.protected),
            "verification": self.verification,
        }
        return entry | {key: value for key, value in optional.items() if value}

    def config_file(self) -> str:
        config = dict(self.config)
        plain = "".join(chr(code) for code in range(32, 127) if chr(code) not in ":%")
        description = str(config.pop("description", "")).splitlines()
        lines = [f"#{urllib.parse.quote(line, safe=plain)}" for line in description]
        lines += [f"{key}: {value}" for key, value in sorted(config.items())]
        for slot, disk in self.disks.items() if self.kind == "qemu" else ():
            storage = volumes.storage_of(config[slot])
            lines.append(f"#qmdump#map:{slot}:drive-{slot}:{storage}:{disk.format}:")
        return "".join(f"{line}\n" for line in lines)


def owner(volid: str) -> int | None:
    """The id in a backup's name, which is all that ties it to a guest."""
    found = NAME.search(volid)
    return int(found[1]) if found else None


def on_storage(pve: Any, storage: str, node: str | None) -> list[Backup]:
    return [each for each in pve.backups if each.storage == storage and each.node in (None, node)]


def group(pve: Any, backup: Backup) -> list[Backup]:
    """The backups that count together for limits and pruning, whoever took them."""
    beside = on_storage(pve, backup.storage, backup.node)
    return [each for each in beside if (each.vmid, each.kind) == (backup.vmid, backup.kind)]


def find(pve: Any, volid: str, node: str) -> Backup | None:
    beside = on_storage(pve, volumes.storage_of(volid), node)
    return next((each for each in beside if each.volid == volid), None)


def opened(pve: Any, volid: str, node: str) -> Backup:
    store = pve.active_storage(volumes.storage_of(volid), node)
    if backup := find(pve, volid, node):
        return backup
    if store["type"] == "pbs":
        snapshot = volid.partition("/")[2]
        raise refusal(f"proxmox-backup-client failed: Error: snapshot {snapshot} does not exist.")
    raise refusal(f"can't find file '{volid}'")


def path(pve: Any, backup: Backup) -> str:
    if backup.on_pbs:
        return backup.name
    return f"{pve.storages[backup.storage]['path']}/dump/{backup.name}"


def may_see(call: Call, storage: str, vmid: int) -> bool:
    def holds(place: str, privilege: str) -> Any:
        return call.pve.allowed(call.user, place, privilege)

    place = f"/storage/{storage}"
    backs_up = holds(place, "Datastore.AllocateSpace") and holds(f"/vms/{vmid}", "VM.Backup")
    return bool(backs_up or holds(place, "Datastore.Allocate"))


def require_both(call: Call, volid: str) -> None:
    call.require(f"/storage/{volumes.storage_of(volid)}", "Datastore.AllocateSpace")
    call.require(f"/vms/{owner(volid)}", "VM.Backup")


def check_access(call: Call, volid: str, restored: int | None = None) -> None:
    """A backup needs no privilege of its own to be restored to the id that it came from."""
    if ":" not in volid:
        raise refusal("Only root can pass arbitrary filesystem paths.")
    storage, vmid = volumes.storage_of(volid), owner(volid)
    if storage not in call.pve.storages:
        raise refusal(f"storage '{storage}' does not exist")
    if vmid is None:
        raise refusal(f"unable to use volume {volid} - content type needs to be 'backup'")
    if vmid != restored and not may_see(call, storage, vmid):
        require_both(call, volid)


def check_room_to_protect(pve: Any, user: str, backup: Backup) -> None:
    is_free = pve.allowed(user, f"/storage/{backup.storage}", "Datastore.Allocate")
    default = -1 if is_free else MAX_PROTECTED
    limit = int(pve.storages[backup.storage].get("max-protected-backups", default))
    if 0 <= limit <= sum(each.protected for each in group(pve, backup)):
        raise refusal(
            f"The number of protected backups per guest is limited to {limit} "
            f"on storage '{backup.storage}'"
        )


def named(call: Call) -> str | None:
    """The backup in a call's path, which may leave out the storage. None for another volume."""
    storage, volume = call.values["storage"], call.values["volume"]
    if owner(volume) is None:
        return None
    given, has_storage, _ = volume.partition(":")
    if not has_storage:
        return f"{storage}:{volume}"
    # So the colons in the name of a backup on PBS make its storage a must.
    if "/" in given:
        raise invalid("volume", f"unable to parse volume ID '{volume}'\n")
    if given != storage:
        raise invalid("volume", f"storage ID mismatch ({given} != {storage})\n")
    return str(volume)


@answers("GET", CONTENT)
async def listing(call: Call) -> Any:
    entries, values = await call.passed_on(), call.values
    storage = values["storage"]
    kinds = call.pve.storages[storage]["content"].split(",")
    if "backup" not in kinds or values.get("content", "backup") != "backup":
        return entries
    return entries + [
        backup.entry()
        for backup in sorted(on_storage(call.pve, storage, values["node"]), key=lambda b: b.name)
        if values.get("vmid", backup.vmid) == backup.vmid and may_see(call, storage, backup.vmid)
    ]


@answers("GET", CONTENT + "/{volume}")
async def attributes(call: Call) -> Any:
    if (volid := named(call)) is None:
        return await call.passed_on()
    check_access(call, volid)
    backup = find(call.pve, volid, call.values["node"])
    if backup is None:
        raise refusal(f"volume_size_info on '{volid}' failed - no format")
    answer = {"path": path(call.pve, backup), "size": backup.size, "used": backup.size}
    answer |= {"format": backup.format if backup.on_pbs else "raw"}
    answer |= {"protected": int(backup.protected)}
    return answer | ({"notes": backup.notes} if backup.notes else {})


@answers("PUT", CONTENT + "/{volume}")
async def set_attributes(call: Call) -> Any:
    if (volid := named(call)) is None:
        return await call.passed_on()
    check_access(call, volid)
    backup = opened(call.pve, volid, call.values["node"])
    backup.notes = call.values.get("notes", backup.notes)
    protected = bool(call.values.get("protected", backup.protected))
    if protected and not backup.protected:
        check_room_to_protect(call.pve, call.user, backup)
    backup.protected = protected
    return None


@answers("DELETE", CONTENT + "/{volume}")
async def delete(call: Call) -> Any:
    if (volid := named(call)) is None:
        return await call.passed_on()
    require_both(call, volid)
    pve, node, storage = call.pve, call.values["node"], call.values["storage"]

    async def work(log: Log) -> None:
        store = pve.active_storage(storage, node)
        backup = opened(pve, volid, node) if store["type"] == "pbs" else find(pve, volid, node)
        if backup is None:
            # So it ends well on a node that doesn't have the file, and removes nothing.
            log(f"disk image '{store['path']}/dump/{volid.partition('/')[2]}' does not exist")
        elif backup.protected and backup.on_pbs:
            raise refusal("proxmox-backup-client failed: Error: cannot remove protected snapshot")
        elif backup.protected:
            raise refusal(f"cannot remove protected volume 'backup/{backup.name}' on '{storage}'")
        else:
            pve.backups.remove(backup)
        log(f"Removed volume '{volid}'")

    upid = await pve.logged_task(node, "imgdel", f"{owner(volid)}@{storage}", call.user, work)
    status = pve.tasks[upid].get("exitstatus")
    if not call.values.get("delay") or status is None:
        return upid
    if status != "OK":
        raise refusal(status)
    return None


@answers("GET", "/nodes/{node}/vzdump/extractconfig")
async def extract_config(call: Call) -> Any:
    volid = call.values["volume"]
    check_access(call, volid)
    call.require(f"/vms/{owner(volid)}", "VM.Backup")
    return opened(call.pve, volid, call.values["node"]).config_file()
