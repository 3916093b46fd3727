"""Taking backups: vzdump's request, its task and its log."""

import asyncio
import re
import shlex
import time
from dataclasses import dataclass
from typing import Any

from fakepve import PveError
from fakepve.lxc import parse_size

from . import archives, retention, volumes
from .archives import Backup, Disk
from .calls import Call, Log, answers, invalid, is_on, listed, properties, refusal
from .config import check_unlocked, kind_of, set_lock

VARIABLES = ("cluster", "guestname", "node", "vmid")
# Proxmox's seconds for a guest's backup or restore, with a line of progress in each.
STEPS = 10
NO_SPACE = {
    "pbs": "backup write data failed: command error: write_data upload error: pipelined request "
    "failed: No space left on device (os error 28)",
    "qemu": "vma_queue_write: write error - Broken pipe",
    "lxc": "command 'set -o pipefail && tar cpf - --totals --one-file-system ./' failed: "
    "exit code 70",
}


def coverage(config: dict[str, Any]) -> dict[str, tuple[bool, str]]:
    """By slot: whether a backup holds it, and Proxmox's word for why."""
    slots = {}
    for slot, value in sorted(config.items(), key=lambda item: (item[0] != "rootfs", item[0])):
        volume, options = properties(value)
        if slot == "rootfs":
            slots[slot] = True, "rootfs"
        elif volumes.is_mount(slot) and volume.startswith("/"):
            slots[slot] = False, "not a volume"
        elif volumes.is_mount(slot):
            slots[slot] = (True, "enabled") if is_on(options.get("backup")) else (False, "disabled")
        elif slot == "efidisk0" and config.get("bios") != "ovmf":
            slots[slot] = False, "efidisk but no OVMF BIOS"
        elif volumes.is_drive(slot) and not volumes.is_cdrom(value):
            # It says `no` wherever the option is written out, even as 1.
            reason = "backup=no" if "backup" in options else "backup=yes"
            slots[slot] = is_on(options.get("backup", 1)), reason
    return slots


async def capture(pve: Any, guest: Any, storage: str, compress: str, age: int = 0) -> Backup:
    """The guest as it is now. A backup is named by its second, so this waits for a free one."""
    taken = {backup.ctime for backup in pve.backups if backup.vmid == guest.vmid}
    while (ctime := int(time.time()) - age) in taken:
        await asyncio.sleep(1 - time.time() % 1)
    kind, store = kind_of(guest), pve.storages[storage]
    left_out = r"lock|parent|unused\d+" if kind == "qemu" else "lock|parent"
    config = {key: value for key, value in guest.config.items() if not re.fullmatch(left_out, key)}
    disks = {}
    for slot in (slot for slot, (is_held, _) in coverage(config).items() if is_held):
        volume, options = properties(config[slot])
        form = "qcow2" if volume.endswith(".qcow2") else "raw"
        size = parse_size(options.get("size", "")) or 0
        disks[slot] = Disk(form, size, pve.contents.copy(pve.contents.of(volume)))
    return Backup(
        storage=storage,
        node=None if store.get("shared") else guest.node,
        on_pbs=store["type"] == "pbs",
        compress=compress,
        kind=kind,
        vmid=guest.vmid,
        ctime=ctime,
        config=config,
        disks=disks,
        root_keys=getattr(guest, "root_keys", ""),
    )


def in_units(size: float) -> str:
    return f"{size / volumes.GIB:.1f} GiB" if size >= volumes.GIB else f"{size / 2**20:.1f} MiB"


@dataclass
class Dump:
    """One guest's part of a vzdump task."""

    pve: Any
    user: str
    options: dict[str, Any]
    guest: Any
    log: Log

    @property
    def storage(self) -> str:
        return str(self.options.get("storage", "local"))

    @property
    def rules(self) -> dict[str, int]:
        of_storage = self.pve.storages[self.storage].get("prune-backups", "")
        return retention.parse(self.options.get("prune-backups", of_storage))

    def info(self, line: str) -> None:
        self.log(f"INFO: {line}")

    async def run(self) -> None:
        pve, guest = self.pve, self.guest
        is_running = guest.status == "running"
        mode = self.options.get("mode", "snapshot") if is_running else "stop"
        if self.options.get("mode") == "stop" and guest.ha_state == "started":
            raise refusal(
                "Cannot execute a backup with stop mode on a HA managed and enabled Service. "
                "Use snapshot mode or disable the Service."
            )
        backup = await capture(pve, guest, self.storage, str(self.options.get("compress", "0")))
        self.check_limits(backup)
        self.info(f"Starting Backup of VM {guest.vmid} ({backup.kind})")
        self.info(f"Backup started at {time.strftime('%F %T')}")
        self.info(f"status = {guest.status}")
        check_unlocked(guest)
        set_lock(guest, "backup")
        pve.unfinished.append(backup)
        try:
            self.describe(mode)
            await self.write(backup)
        finally:
            pve.unfinished.remove(backup)
            set_lock(guest, None)
        pve.backups.append(backup)
        self.label(backup)
        if self.rules and is_on(self.options.get("remove", 1)):
            self.prune(backup)
        if is_running and mode == "stop":
            self.info("restarting vm")
            guest.started_at = time.time()
        await pve.catch_up(guest.vmid)

    def check_limits(self, backup: Backup) -> None:
        limit = sum(self.rules.values())
        count = sum(not each.protected for each in archives.group(self.pve, backup))
        if is_on(self.options.get("protected")):
            archives.check_room_to_protect(self.pve, self.user, backup)
        elif not is_on(self.options.get("remove", 1)) and 0 < limit <= count:
            raise refusal(
                f"There is a max backup limit of {limit} enforced by the target storage or the "
                "vzdump parameters. Either increase the limit or delete old backups."
            )

    def describe(self, mode: str) -> None:
        config, is_vm = self.guest.config, kind_of(self.guest) == "qemu"
        self.info(f"{'VM' if is_vm else 'CT'} Name: {self.guest.name}")
        for slot, (is_held, reason) in coverage(config).items():
            volume, options = properties(config[slot])
            mount = f"mount point {slot} ('{options.get('mp', '/')}')"
            if is_vm and is_held:
                self.info(f"include disk '{slot}' '{volume}' {options.get('size', '')}")
            elif is_vm:
                self.info(f"exclude disk '{slot}' '{volume}' ({reason})")
            elif is_held:
                self.info(f"including {mount} in backup")
            else:
                kind = "bind" if volume.startswith("/") else "volume"
                self.info(f"excluding {kind} {mount} from backup ({reason})")
        if absent := volumes.out_of_reach(self.pve, self.guest):
            raise refusal(absent)
        self.info(f"backup mode: {mode}")
        self.info("ionice priority: 7")

    async def write(self, backup: Backup) -> None:
        """Only a VM's backup tells its progress."""
        pve, total = self.pve, backup.disks_size
        maker = "Proxmox Backup Server" if backup.on_pbs else "vzdump"
        self.info(f"creating {maker} archive '{archives.path(pve, backup)}'")
        await pve.catch_up()
        speed = f"{in_units(total / STEPS)}/s"
        for step in range(1, STEPS + 1):
            await pve.pause(1)
            if step == STEPS // 2:
                self.break_off(backup)
            if backup.kind == "qemu":
                done = f"{100 * step // STEPS:3}% ({in_units(total * step / STEPS)}"
                self.info(f"{done} of {in_units(total)}) in {step}s, read: {speed}, write: {speed}")
        if backup.kind == "qemu":
            self.info(f"transferred {in_units(total)} in {STEPS} seconds ({speed})")
        elif not backup.on_pbs:
            self.info(f"Total bytes written: {backup.size} ({in_units(backup.size)}, {speed})")
        if not backup.on_pbs:
            self.info(f"archive file size: {backup.size >> 20}MB")

    def break_off(self, backup: Backup) -> None:
        error = self.pve.doom("vzdump", backup.vmid)
        if error is None and volumes.is_full(self.pve, self.storage):
            error = NO_SPACE["pbs" if backup.on_pbs else backup.kind]
            # For a file, only the compressor's own line names the cause.
            if not backup.on_pbs:
                self.log("zstd: error 70 : Write error : cannot write block : " + volumes.NO_SPACE)
        if error is not None:
            if backup.kind == "qemu":
                self.log(f"ERROR: {error}")
                self.info("aborting backup job")
            raise refusal(error)

    def label(self, backup: Backup) -> None:
        if template := self.options.get("notes-template"):
            self.info("adding notes to backup")
            facts = (self.pve.cluster_name, self.guest.name, self.guest.node, self.guest.vmid)
            backup.notes = re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], template)
            for variable, fact in zip(VARIABLES, facts, strict=True):
                backup.notes = backup.notes.replace("{{" + variable + "}}", str(fact))
        if is_on(self.options.get("protected")):
            self.info("marking backup as protected")
            backup.protected = True

    def prune(self, backup: Backup) -> None:
        rules = ", ".join(f"{rule}={count}" for rule, count in sorted(self.rules.items()))
        self.info(f"prune older backups with retention: {rules}")
        surplus = retention.surplus(archives.group(self.pve, backup), self.rules)
        for old in surplus:
            self.info(f"removing backup '{old.volid}'")
            self.pve.backups.remove(old)
        why = " not covered by keep-retention policy" if surplus else ""
        self.info(f"pruned {len(surplus)} backup(s){why}")


def selected(pve: Any, options: dict[str, Any]) -> list[int]:
    """The ids that a request or a job names, on any node. Some may have no guest."""
    if "pool" in options:
        return sorted(pve.pools.get(options["pool"], ()))
    if "vmid" in options:
        return sorted(map(int, listed(options["vmid"])))
    excluded = set(map(int, listed(options.get("exclude", ""))))
    return sorted({guest.vmid for guest in pve.guests} - excluded) if takes_all(options) else []


def takes_all(options: dict[str, Any]) -> bool:
    return is_on(options.get("all")) or ("exclude" in options and "pool" not in options)


def check_storage(pve: Any, storage: str, node: str) -> None:
    try:
        store = pve.active_storage(storage, node)
    except PveError as error:
        raise refusal(f"could not activate storage '{storage}': {error.message}") from error
    if "backup" not in store["content"].split(","):
        raise refusal(
            f"could not get storage information for '{storage}': "
            f"can't use storage '{storage}' for backups - wrong content type"
        )


async def dump_each(pve: Any, user: str, options: dict[str, Any], ids: list[int], log: Log) -> None:
    has_failed = False
    for vmid in ids:
        try:
            if (guest := pve.guest(vmid)) is None:
                raise refusal(f"unable to find VM '{vmid}'")
            if not pve.quorate:
                folder = "qemu-server" if kind_of(guest) == "qemu" else "lxc"
                file = f"/etc/pve/nodes/{guest.node}/{folder}/{vmid}.conf.tmp.1000"
                raise refusal(f"unable to open file '{file}' - Permission denied")
            await Dump(pve, user, options, guest, log).run()
        except PveError as error:
            has_failed = True
            log(f"ERROR: Backup of VM {vmid} failed - {error.message}")
            log(f"INFO: Failed at {time.strftime('%F %T')}")
        else:
            log(f"INFO: Finished Backup of VM {vmid} (00:00:{STEPS:02})")
            log(f"INFO: Backup finished at {time.strftime('%F %T')}")
    log(f"INFO: Backup job finished {'with errors' if has_failed else 'successfully'}")
    if has_failed:
        raise refusal("job errors")


def on_node(pve: Any, node: str, options: dict[str, Any]) -> list[int]:
    """An id with no guest is on every node, so that it is seen to fail."""
    elsewhere = {guest.vmid for guest in pve.guests if guest.node != node}
    return [vmid for vmid in selected(pve, options) if vmid not in elsewhere]


async def start(pve: Any, node: str, user: str, options: dict[str, Any]) -> Any:
    ids = on_node(pve, node, options)

    async def work(log: Log) -> None:
        check_storage(pve, options.get("storage", "local"), node)
        turn = pve.vzdump_turns.setdefault(node, asyncio.Lock())
        if waits := turn.locked():
            log("INFO: trying to get global lock - waiting...")
        async with turn:
            if waits:
                log("INFO: got global lock")
            words = [f"--{k} {shlex.quote(str(v))}" for k, v in options.items() if k != "vmid"]
            command = " ".join(["vzdump", *listed(options.get("vmid", "")), *words])
            log(f"INFO: starting new backup job: {command}")
            denied = [
                vmid
                for vmid in ids
                if pve.guest(vmid) and not pve.allowed(user, f"/vms/{vmid}", "VM.Backup")
            ]
            if denied and not takes_all(options):
                pve.require(user, f"/vms/{denied[0]}", "VM.Backup")
            await dump_each(pve, user, options, [i for i in ids if i not in denied], log)

    return await pve.logged_task(node, "vzdump", ids[0] if len(ids) == 1 else "", user, work)


def check_privileges(call: Call) -> None:
    """What the options need, in a request and in a job alike."""
    for key in ("tmpdir", "dumpdir", "script", "job-id"):
        if key in call.values and call.user != "root@pam":
            raise invalid(key, "Only root may set this option.")
    if call.values.keys() & {"bwlimit", "ionice", "performance"}:
        call.require("/", "Sys.Modify")


def check_options(options: dict[str, Any]) -> None:
    for key in ("all", "exclude", "pool"):
        if options.get(key) and "vmid" in options:
            raise invalid(key, "option conflicts with option 'vmid'")
    template = options.get("notes-template", "")
    if "\n" in template:
        raise invalid("notes-template", "contains a line feed\n")
    unknown = [
        f"escape sequence '{found[0]}' at char {found.start()}"
        for found in re.finditer(r"\\.", template)
        if found[0][1] not in "n\\"
    ] + [
        f"variable '{found[1]}' at char {found.start() + 4}"
        for found in re.finditer(r"\{\{([^\s{}]+)\}\}", template)
        if found[1] not in VARIABLES
    ]
    if unknown:
        raise invalid("notes-template", f"found unknown: {', '.join(unknown)}\n")
    if not (takes_all(options) or options.keys() & {"vmid", "pool"}):
        raise invalid("vmid", "property is missing")


@answers("POST", "/nodes/{node}/vzdump")
async def vzdump(call: Call) -> Any:
    options, node = call.values, call.values["node"]
    storage = f"/storage/{options.get('storage', 'local')}"
    check_privileges(call)
    if "prune-backups" in options:
        call.require(storage, "Datastore.Allocate")
    check_options(options)
    if not on_node(call.pve, node, options) and not takes_all(options):
        return "OK"
    call.require(storage, "Datastore.AllocateSpace")
    return await start(call.pve, node, call.user, options)
