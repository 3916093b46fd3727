"""What a test can tell the cluster, or ask it, behind the API's back."""

import inspect
import re
from typing import Any

from fakepve import FakeVm

from . import access, backups, jobs, outages, volumes
from .calls import joined, properties
from .cluster import Cluster


class Orders:
    """Any other order goes to the method of that name in fakepve, as `fail` or `add_ct`."""

    def __init__(self, pve: Cluster) -> None:
        self.pve = pve

    async def carry_out(self, name: str, *arguments: Any) -> Any:
        answer = None
        if hasattr(self, name):
            answer = getattr(self, name)(*arguments)
        else:
            getattr(self.pve, name)(*arguments)
        if inspect.isawaitable(answer):
            answer = await answer
        await self.pve.catch_up()
        return answer

    def add_vm(self, vmid: int, name: str, node: str = "pve1", storage: str = "local-lvm") -> None:
        """A stopped VM that Terraform knows nothing of."""
        card = f"virtio=BC:24:11:00:{vmid >> 8 & 255:02X}:{vmid & 255:02X},bridge=vmbr0"
        config = {"boot": "order=scsi0", "scsihw": "virtio-scsi-single", "net0": card}
        self.pve.vms.append(FakeVm(vmid, name, node, config=config | {"serial0": "socket"}))
        self.attach(vmid, "scsi0", storage, 4)

    def add_template(self, vmid: int, *place: str) -> None:
        """As terraform/templates makes it, in no time."""
        self.add_vm(vmid, "debian-13", *place)
        self.pve.vm(vmid).template = True
        self.configure(vmid, {"template": 1, "tags": "baobab;template"})

    def add_file(self, volume: str) -> None:
        """Such as `local:vztmpl/baobab-debian-13.tar.zst`, which terraform/templates downloads."""
        storage, content, name = re.split("[:/]", volume, maxsplit=2)
        self.pve.store_file(storage, name, 1 << 20, content)

    def remove_file(self, volume: str) -> None:
        volumes.free(self.pve, volume)
        self.pve.storages[volumes.storage_of(volume)]["files"].discard(volume.partition("/")[2])

    def set_mapping(self, kind: str, name: str, nodes: list[str] | None) -> None:
        """A `pci` or `usb` mapping with a device on each of these nodes. None removes it."""
        if nodes is None:
            del self.pve.mappings[kind][name]
        else:
            self.pve.mappings[kind][name] = nodes

    def attach(self, vmid: int, slot: str, storage: str, gib: int) -> None:
        form = "qcow2" if volumes.holds_files(self.pve, storage) else "raw"
        volume = volumes.allocate(self.pve, storage, vmid, form, gib * volumes.GIB)
        self.configure(vmid, {slot: joined(volume, {"size": f"{gib}G"})})

    def remove(self, vmid: int) -> None:
        guest = self.pve.guest(vmid)
        (self.pve.vms if guest in self.pve.vms else self.pve.cts).remove(guest)
        for store in self.pve.storages.values():
            kept = {k: v for k, v in store.get("volumes", {}).items() if v.get("vmid") != vmid}
            store["volumes"] = kept

    def configure(self, vmid: int, changes: dict[str, Any]) -> None:
        """None removes a key."""
        guest = self.pve.guest(vmid)
        guest.config = {k: v for k, v in (guest.config | changes).items() if v is not None}

    def set_guest(self, vmid: int, attribute: str, value: Any) -> None:
        """Such as its `node`, `name`, `pool` or `ha_state`."""
        setattr(self.pve.guest(vmid), attribute, value)

    def set_storage(self, name: str, options: dict[str, Any]) -> None:
        self.pve.storages.setdefault(name, {"active": 1, "files": set()}).update(options)

    def fill_storage(self, name: str, is_full: bool = True) -> None:
        self.pve.storages[name].pop("avail", None)
        if is_full:
            self.set_storage(name, {"avail": 0, "total": 100 * volumes.GIB})

    def write(self, vmid: int, slot: str, text: Any) -> None:
        """Puts a bit of text on the volume in a slot, such as `scsi1`, `mp0` or `unused0`."""
        self.pve.contents.of(properties(self.pve.guest(vmid).config[slot])[0]).text = text

    def read(self, vmid: int, slot: str) -> Any:
        """None if the volume is empty, or if there is no such guest or slot."""
        guest = self.pve.guest(vmid)
        if guest is None or slot not in guest.config:
            return None
        volume = properties(guest.config[slot])[0]
        if volumes.is_elsewhere(self.pve, volume, guest.node):
            return None
        return self.pve.contents.of(volume).text

    def volumes(self) -> list[str]:
        """Every guest's volume that exists, whether or not a configuration names it."""
        return sorted(volume for volume in self.pve.all_volumes() if volumes.owner(volume))

    def backups(self) -> list[dict[str, Any]]:
        """All, oldest first. `node` is None on a shared storage."""
        return [
            each.entry() | {"notes": each.notes, "protected": each.protected, "node": each.node}
            for each in sorted(self.pve.backups, key=lambda each: each.ctime)
        ]

    async def add_backup(self, vmid: int, storage: str, notes: Any = "", age: int = 0) -> str:
        """Someone else's backup of the guest as it is now, dated so many seconds ago."""
        backup = await backups.capture(self.pve, self.pve.guest(vmid), storage, "zstd", age)
        backup.notes = str(notes)
        self.pve.backups.append(backup)
        return backup.volid

    def verify_backup(self, volid: str, state: str) -> None:
        """As PBS's verification would end: `ok` or `failed`."""
        (backup,) = (each for each in self.pve.backups if each.volid == volid)
        task = f"UPID:pbs:000003E8:00001B58:00000000:{backup.ctime:08X}:verify:lab:root@pam:"
        backup.verification = {"state": state, "upid": task}

    async def run_job(self, name: str) -> list[str | None]:
        """Tells how each node's task ended. A disabled job starts none."""
        started = await jobs.run(self.pve, self.pve.jobs[name])
        return [self.pve.tasks[upid].get("exitstatus") for upid in started]

    async def set_node_offline(self, node: str, is_offline: bool = True) -> None:
        await outages.set_online(self.pve, node, not is_offline)

    def set_stale(self, node: str, is_stale: bool = True) -> None:
        """As in a dead node's first minutes, when its guests are listed as they last were."""
        (self.pve.stale.add if is_stale else self.pve.stale.discard)(node)

    def set_quorum(self, has_quorum: bool) -> None:
        self.pve.quorate = has_quorum

    async def move_config(self, vmid: int, node: str) -> None:
        """Root's `mv` of a guest's file to another node's folder under /etc/pve."""
        outages.move_config(self.pve, self.pve.guest(vmid), node)
        await self.pve.catch_up(vmid)

    async def remove_config(self, vmid: int) -> None:
        """Root's `rm` of that file."""
        outages.remove_config(self.pve, self.pve.guest(vmid))
        await self.pve.catch_up(vmid)

    def add_vnet(self, name: str, zone: str) -> None:
        self.pve.vnets[name] = zone

    def add_job(self, name: str, job: dict[str, Any]) -> None:
        self.pve.jobs[name] = job

    def replicate(self, vmid: int) -> None:
        self.pve.replicated.add(vmid)

    def unreport(self, vmid: int) -> None:
        self.pve.unreported.add(vmid)

    def add_snapshot(self, vmid: int, name: str, description: str, taken: int) -> None:
        guest = self.pve.guest(vmid)
        guest.snapshots[name] = guest.config | {"description": description, "snaptime": taken}

    def grant_only(self, grants: dict[str, list[str]], unpropagated: tuple[str, ...] = ()) -> None:
        """The token's privileges, by path."""
        self.pve.grants = {
            path: access.Grant(set(names), set(names if path in unpropagated else ()))
            for path, names in grants.items()
        }

    def fail_task(self, kind: str, vmid: int, error: str, times: int = 1) -> None:
        """A clone's task goes by its template's id. A backup or a restore fails halfway."""
        self.pve.doomed[kind, str(vmid)] = [error] * times

    def hang(self, hangs: bool) -> None:
        self.pve.flaky_network(hang_rate=float(hangs))

    def take_time(self, scale: float) -> None:
        """Above 0, tasks go on after the request that starts them."""
        self.pve.time_scale = scale

    def power(self, vmid: int, status: str | None = None) -> Any:
        """Sets the power state, if one is given, and tells it."""
        guest = self.pve.guest(vmid)
        guest.status = guest.qmpstatus = status or guest.status
        return guest.status

    def grants(self) -> dict[str, list[str]]:
        return {path: sorted(grant.privileges) for path, grant in self.pve.grants.items()}

    def jobs(self) -> Any:
        return self.pve.jobs

    def guests(self) -> Any:
        """By id: each guest's node, power, snapshots and configuration."""
        return {
            guest.vmid: {
                "node": guest.node,
                "power": guest.status,
                "snapshots": list(guest.snapshots),
                "config": guest.config,
            }
            for guest in self.pve.guests
        }

    def sent(self) -> list[dict[str, Any]]:
        """The token's requests to change something, since the last call, each with a `word`."""
        sent, self.pve.sent = self.pve.sent, []
        return [request | {"word": word(request)} for request in sent]


def word(request: dict[str, Any]) -> str:
    last: str = request["path"].rpartition("/")[2]
    if re.search(r"/(qemu|lxc)/\d+$", request["path"]):
        return "destroy"
    if request["method"] == "DELETE":
        return "delete"
    if request["path"].startswith("/cluster/backup"):
        return "create" if request["method"] == "POST" else "update"
    if request["values"].keys() & {"archive", "restore"}:
        return "restore"
    if request["method"] == "PUT" and "/content/" in request["path"]:
        return "attributes"
    return "create" if last in ("qemu", "lxc") else last
