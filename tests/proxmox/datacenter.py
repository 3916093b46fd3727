"""Making and destroying guests; and ids, bridges, images, replication and HA."""

from typing import Any

from . import access, config, jobs, lxc_restores, restores, volumes
from .calls import CONTAINER, VM, Call, answers, invalid, refusal


@answers("GET", "/cluster/nextid")
async def next_id(call: Call) -> Any:
    if "vmid" not in call.values:
        return str(next(vmid for vmid in range(100, 10**6) if call.pve.guest(vmid) is None))
    vmid = call.values["vmid"]
    if call.pve.guest(vmid) is not None:
        raise invalid("vmid", f"VM {vmid} already exists")
    return str(vmid)


@answers("GET", "/nodes/{node}/network")
async def bridges(call: Call) -> Any:
    pve = call.pve

    def shows(bridge: str) -> bool:
        acl, path = pve.acl_of(call.user), access.bridge_path(pve, bridge)
        paths = [path, *(vlan for vlan in acl if vlan.startswith(f"{path}/"))]
        return any(access.held(acl, each).privileges & {"SDN.Use", "SDN.Audit"} for each in paths)

    kinds = dict.fromkeys(pve.bridges[call.values["node"]], "bridge")
    if call.values.get("type") == "any_bridge":
        kinds |= dict.fromkeys(pve.vnets, "vnet")
    return [
        {"iface": name, "type": kind, "active": 1} for name, kind in kinds.items() if shows(name)
    ]


@answers("GET", "/nodes/{node}/query-url-metadata")
async def url_metadata(call: Call) -> Any:
    return {"filename": call.values["url"].rpartition("/")[2], "size": volumes.IMAGE_SIZE}


@answers("POST", "/nodes/{node}/storage/{storage}/download-url")
async def download(call: Call) -> Any:
    """Nothing is fetched."""
    storage, content = call.values["storage"], call.values["content"]
    if content not in call.pve.storages[storage]["content"].split(","):
        raise refusal(f"storage '{storage}' is not configured for content-type '{content}'")
    name = call.values["filename"]
    return await call.task("download", lambda: call.pve.store_file(storage, name, 1 << 20, content))


@answers("GET", "/cluster/ha/resources/{sid}")
async def ha_resource(call: Call) -> Any:
    sid = call.values["sid"]
    guest = call.pve.guest(int(sid.rpartition(":")[2]))
    if guest is None or guest.ha_state is None:
        raise refusal(f"no such resource '{sid}'")
    return {"sid": sid, "type": sid.partition(":")[0], "state": guest.ha_state}


@answers("GET", "/cluster/replication")
async def replication_jobs(call: Call) -> Any:
    seen = [
        vmid
        for vmid in call.pve.replicated
        if call.pve.allowed(call.user, f"/vms/{vmid}", "VM.Audit")
    ]
    return [{"id": f"{vmid}-0", "guest": vmid, "target": "pve2", "type": "local"} for vmid in seen]


@answers("POST", "/nodes/{node}/qemu")
async def create_vm(call: Call) -> Any:
    if "archive" in call.values:
        return await restores.restore(call)
    access.check_beyond_the_vm(call, call.values)
    config.check_imports(call)
    started = await call.passed_on()
    if vm := call.pve.vm(call.values["vmid"]):
        vm.template = bool(vm.config.get("template"))
    return started


@answers("POST", "/nodes/{node}/lxc")
async def create_container(call: Call) -> Any:
    if call.values.get("restore"):
        return await lxc_restores.restore(call)
    call.pve.creating[call.values["vmid"]] = call.values
    return await call.passed_on()


@answers("DELETE", VM)
@answers("DELETE", CONTAINER)
async def destroy(call: Call) -> Any:
    pve, vmid, purges = call.pve, call.values["vmid"], call.values.get("purge")
    if vmid in pve.replicated and not purges:
        raise refusal(
            f"There is a replication job '{vmid}-0' for guest '{vmid}' - Please remove that first."
        )
    started = await call.passed_on()
    if pve.guest(vmid) is None:
        pve.grants.pop(f"/vms/{vmid}", None)
    if purges and pve.guest(vmid) is None:
        pve.replicated.discard(vmid)
        jobs.purge(pve, vmid)
    return started
