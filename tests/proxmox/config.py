"""A VM's configuration, its clones and its start."""

import re
import secrets
from typing import Any

from fakepve import FakeCt

from . import access, mappings, volumes
from .calls import VM, Call, answers, invalid, joined, listed, properties, refusal

# What a running VM takes at once. The rest waits for its next start.
AT_ONCE = re.compile(
    r"name|description|onboot|tags|protection|startup|ci\w+|nameserver|searchdomain|sshkeys"
    r"|(ipconfig|net|scsi|virtio|unused)\d+"
)
NUMBERS = re.compile(r"cores|sockets|vcpus|balloon|shares|cpuunits")
NOT_CONFIG = ("node", "vmid", "delete", "digest", "skiplock", "force", "background_delay")


def kind_of(guest: Any) -> str:
    return "lxc" if isinstance(guest, FakeCt) else "qemu"


def word_for(guest: Any) -> str:
    return "CT" if isinstance(guest, FakeCt) else "VM"


def check_unlocked(guest: Any) -> None:
    if guest.lock:
        raise refusal(f"{word_for(guest)} is locked ({guest.lock})")


def set_lock(guest: Any, lock: str | None) -> None:
    guest.lock = lock
    if lock:
        guest.config["lock"] = lock
    else:
        guest.config.pop("lock", None)


def card(value: str) -> str:
    """As Proxmox writes it: `virtio=MAC` first."""
    bare, options = properties(value)
    named = (key for key in ("virtio", "e1000", "e1000e", "rtl8139", "vmxnet3") if key in options)
    model = bare or options.pop("model", "") or next(named)
    mac = options.pop(model, "") or options.pop("macaddr", "")
    return joined(
        f"{model}={mac or 'BC:24:11:' + secrets.token_bytes(3).hex(':').upper()}", options
    )


def stored(call: Call, key: str, value: Any) -> Any:
    if volumes.is_drive(key):
        volume = properties(value)[0]
        if re.fullmatch(r"[\w.-]+:([\d.]+|cloudinit)", volume):
            storage = volumes.storage_of(volume)
            call.pve.storage_for_disks(storage, call.vm.node)
            if not volumes.is_cloud_init(value):
                call.require(f"/storage/{storage}", "Datastore.AllocateSpace")
        return call.pve.new_drive(call.vm.vmid, key, value)
    if re.fullmatch(r"net\d+", key):
        return card(value)
    if key == "tags":
        return ";".join(sorted(set(re.findall(r"[^;, ]+", str(value).lower()))))
    return int(value) if isinstance(value, bool) or NUMBERS.fullmatch(key) else value


def free_unused(call: Call, volume: str) -> None:
    if call.vm.config.get("protection"):
        raise refusal(f"can't remove unused disk '{volume}' - protection mode enabled")
    if volumes.owner(volume) == call.vm.vmid:
        call.require(f"/storage/{volumes.storage_of(volume)}", "Datastore.AllocateSpace")
        if volumes.in_a_snapshot(call.vm, volume):
            raise refusal(f"unable to delete '{volume}' - volume is still in use (snapshot?)")
        volumes.free(call.pve, volume)


def check_imports(call: Call) -> None:
    for key in filter(volumes.is_drive, call.values):
        volume, options = properties(call.values[key])
        if "import-from" not in options:
            continue
        if not volume.endswith(":0"):
            syntax = "use <storage ID>:0,import-from=<source>"
            raise invalid(key, f"'import-from' requires special syntax - {syntax}")
        if source := volumes.owner(options["import-from"]):
            call.require(f"/vms/{source}", "VM.Clone")


def remove(call: Call, key: str) -> None:
    vm = call.vm
    if key not in vm.config:
        return
    access.check_key(call, key, vm.config[key])
    if volumes.is_drive(key) and vm.config.get("protection"):
        raise refusal(f"can't remove drive '{key}' - protection mode enabled")
    if vm.status == "running" and not AT_ONCE.fullmatch(key):
        vm.pending[key] = None
    elif volumes.is_drive(key):
        volumes.detach(call.pve, vm, vm.config.pop(key))
    elif key.startswith("unused"):
        free_unused(call, vm.config[key])
        del vm.config[key]
    else:
        del vm.config[key]


def put(pve: Any, vm: Any, key: str, value: Any) -> None:
    """A drive that takes a slot leaves the one that was there unused."""
    old, vm.config[key] = vm.config.get(key), value
    if volumes.is_drive(key):
        volume = properties(value)[0]
        for unused in [k for k, v in vm.config.items() if k.startswith("unused") and v == volume]:
            del vm.config[unused]
        if old and properties(old)[0] != volume:
            volumes.detach(pve, vm, old)


def take_pending_drives(pve: Any, vm: Any) -> None:
    """fakepve would forget the volumes that they displace."""
    for key in [key for key in vm.pending if volumes.is_drive(key)]:
        if (value := vm.pending.pop(key)) is None:
            volumes.detach(pve, vm, vm.config.pop(key))
        else:
            put(pve, vm, key, value)


def change(call: Call) -> None:
    vm = call.vm
    updates = {key: value for key, value in call.values.items() if key not in NOT_CONFIG}
    for key, value in updates.items():
        access.check_key(call, key, value)
        if key in vm.config:
            mappings.check_device(call, key, vm.config[key])
    check_unlocked(vm)
    for key in listed(call.values.get("delete", "")):
        remove(call, key)
    # Nothing here stops a volume from being attached twice, as nothing in Proxmox does.
    for key, given in updates.items():
        value = stored(call, key, given)
        waits = vm.status == "running" and not AT_ONCE.fullmatch(key)
        if waits and vm.config.get(key) != value:
            vm.pending[key] = value
            continue
        vm.pending.pop(key, None)
        put(call.pve, vm, key, value)
    vm.name = vm.config.get("name", vm.name)


@answers("PUT", VM + "/config")
async def put_config(call: Call) -> None:
    check_imports(call)
    change(call)
    await call.pve.catch_up(call.vm.vmid)


@answers("POST", VM + "/config")
async def post_config(call: Call) -> Any:
    check_imports(call)
    return await call.task("qmconfig", lambda: change(call))


@answers("GET", VM + "/config")
async def get_config(call: Call) -> Any:
    """With what is pending, unless `current` is asked for."""
    config = await call.passed_on()
    pending = {} if call.values.get("current") else call.vm.pending
    return {key: value for key, value in (config | pending).items() if value is not None}


@answers("PUT", VM + "/cloudinit")
async def rebuild_seed(call: Call) -> None:
    """A guest reads its seed from the configuration when it starts."""
    check_unlocked(call.vm)


@answers("POST", VM + "/clone")
async def clone(call: Call) -> Any:
    pve, values = call.pve, call.values
    if "storage" in values:
        for node in {values["node"], values.get("target", values["node"])}:
            pve.storage_for_disks(values["storage"], node)
    source = pve.vm(values["vmid"])
    if source is None or source.node != values["node"]:
        place = f"VM {values['vmid']} on node '{values['node']}'"
        raise refusal(f"unable to find configuration file for {place}")
    access.check_bridges(call, source.config)
    stores = (pve.storages[volumes.storage_of(v)] for v in volumes.disks(source.config).values())
    if values.get("target", source.node) != source.node and not all(
        s.get("shared") for s in stores
    ):
        raise refusal(f"can't clone VM to node '{values['target']}' (VM uses local storage)")
    return await call.passed_on()


@answers("POST", VM + "/status/start")
async def start(call: Call) -> Any:
    vm = call.vm
    device = mappings.absent(call.pve, vm.config | vm.pending, vm.node)
    disk = volumes.out_of_reach(call.pve, vm)
    vm.start_error = access.absent_bridge(call.pve, vm) or device or disk
    if vm.status != "running":
        take_pending_drives(call.pve, vm)
    return await call.passed_on()


@answers("POST", VM + "/status/reboot")
async def reboot(call: Call) -> Any:
    take_pending_drives(call.pve, call.vm)
    return await call.passed_on()
