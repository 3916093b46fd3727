"""What lies beside the guests: ids, bridges, images, backup jobs, replication and HA."""

from typing import Any

from fakepve import PveError

from . import access, volumes
from .calls import CONTAINER, VM, Call, answers, refusal


@answers("GET", "/cluster/resources")
async def resources(call: Call) -> Any:
    """A guest's name and kind come from its node's reports, which a dead node doesn't send."""
    entries = await call.passed_on()
    for entry in entries:
        if "vmid" in entry and (
            entry["status"] == "unknown" or entry["vmid"] in call.pve.unreported
        ):
            entry["status"] = "unknown"
            entry.pop("name", None)
            entry.pop("template", None)
    return entries


@answers("GET", "/cluster/nextid")
async def next_id(call: Call) -> Any:
    if "vmid" not in call.values:
        return str(next(vmid for vmid in range(100, 10**6) if call.pve.guest(vmid) is None))
    vmid = call.values["vmid"]
    if call.pve.guest(vmid) is not None:
        raise PveError(400, "Parameter verification failed.", {"vmid": f"VM {vmid} already exists"})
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


@answers("GET", "/cluster/backup")
async def backup_jobs(call: Call) -> Any:
    return [{"id": name, "type": "vzdump", **job} for name, job in call.pve.jobs.items()]


@answers("GET", "/cluster/replication")
async def replication_jobs(call: Call) -> Any:
    seen = [
        vmid
        for vmid in call.pve.replicated
        if call.pve.allowed(call.user, f"/vms/{vmid}", "VM.Audit")
    ]
    return [{"id": f"{vmid}-0", "guest": vmid, "target": "pve2", "type": "local"} for vmid in seen]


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
        for name, job in list(pve.jobs.items()):
            if "vmid" in job:
                job["vmid"] = ",".join(each for each in job["vmid"].split(",") if each != str(vmid))
                if not job["vmid"]:
                    del pve.jobs[name]
    return started
