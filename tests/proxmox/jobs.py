"""Backup jobs. None runs by itself."""

import uuid
from typing import Any

from fakepve import PveError

from . import backups
from .calls import Call, answers, invalid, is_on, listed, properties, refusal
from .config import kind_of

JOB = "/cluster/backup/{id}"
# Sent as text, and given back as objects.
STRUCTURED = ("prune-backups", "fleecing", "performance")
NOT_FOR_VZDUMP = ("schedule", "enabled", "comment", "repeat-missed", "node")


def entry(name: str, job: dict[str, Any]) -> dict[str, Any]:
    parsed = {key: properties(job[key])[1] for key in STRUCTURED if key in job}
    return {"id": name, "type": "vzdump", **job, **parsed}


def named(call: Call) -> Any:
    if call.values["id"] not in call.pve.jobs:
        raise invalid("id", f"No such job '{call.values['id']}'")
    return call.pve.jobs[call.values["id"]]


def settings(call: Call) -> dict[str, Any]:
    given = {key: value for key, value in call.values.items() if key not in ("id", "delete")}
    if "starttime" in given:
        if "schedule" in given:
            raise invalid("starttime", "'starttime' and 'schedule' cannot both be set")
        given["schedule"] = f"{given.pop('dow', '')} {given.pop('starttime')}".strip()
    return {key: int(value) if isinstance(value, bool) else value for key, value in given.items()}


def check_privileges(call: Call, *jobs: dict[str, Any]) -> None:
    backups.check_privileges(call)
    for job in jobs:
        call.require(f"/storage/{job.get('storage', 'local')}", "Datastore.Allocate")
    if pool := call.values.get("pool"):
        if pool not in call.pve.pools:
            raise PveError(403, f"Permission check failed (pool '{pool}' does not exist)")
        call.require(f"/pool/{pool}", "VM.Backup")


def covered(pve: Any, job: dict[str, Any]) -> list[int]:
    return backups.on_node(pve, job["node"], job) if "node" in job else backups.selected(pve, job)


def purge(pve: Any, vmid: int) -> None:
    """A job that is left with no guest goes too."""
    for name, job in list(pve.jobs.items()):
        for key in job.keys() & {"vmid", "exclude"}:
            job[key] = ",".join(each for each in listed(job[key]) if each != str(vmid))
        if job.get("exclude") == "":
            del job["exclude"]
        if job.get("vmid") == "":
            del pve.jobs[name]


async def run(pve: Any, job: dict[str, Any]) -> list[str]:
    """As the scheduler of each live node would. Gives the tasks."""
    options = {key: value for key, value in job.items() if key not in NOT_FOR_VZDUMP}
    return [
        await backups.start(pve, node, "root@pam", options)
        for node, state in pve.nodes.items()
        if is_on(job.get("enabled", 1)) and state["online"] and job.get("node", node) == node
        if backups.on_node(pve, node, options)
    ]


@answers("GET", "/cluster/backup")
async def listing(call: Call) -> Any:
    return [entry(name, job) for name, job in call.pve.jobs.items()]


@answers("GET", JOB)
async def read(call: Call) -> Any:
    return entry(call.values["id"], named(call))


@answers("POST", "/cluster/backup")
async def create(call: Call) -> None:
    name, job = call.values.get("id", str(uuid.uuid4())), {"enabled": 1} | settings(call)
    check_privileges(call, job)
    if "schedule" not in job:
        raise invalid("schedule", "neither 'starttime' nor 'schedule' were set")
    if name in call.pve.jobs:
        raise refusal(f"Job '{name}' already exists")
    backups.check_options(job)
    call.pve.jobs[name] = job | ({"all": 1} if backups.takes_all(job) else {})


@answers("PUT", JOB)
async def update(call: Call) -> None:
    given, deleted = settings(call), listed(call.values.get("delete", ""))
    if not given and not deleted:
        raise refusal("no options specified")
    if (old := call.pve.jobs.get(call.values["id"])) is None:
        raise refusal("no such vzdump job")
    job = {key: value for key, value in old.items() if key not in deleted} | given
    check_privileges(call, job, old)
    # One way of choosing guests takes the place of the others.
    if "vmid" in given:
        displaced = ["all", "exclude", "pool"]
    elif given.get("all"):
        displaced = ["vmid", "pool"]
    else:
        displaced = ["vmid", "all", "exclude"] if "pool" in job else []
    job = {key: value for key, value in job.items() if key not in displaced or key in given}
    backups.check_options(job)
    call.pve.jobs[call.values["id"]] = job


@answers("DELETE", JOB)
async def delete(call: Call) -> None:
    named(call)
    del call.pve.jobs[call.values["id"]]


def may_see(call: Call, vmid: int) -> bool:
    return bool(call.pve.allowed(call.user, f"/vms/{vmid}", "VM.Audit"))


@answers("GET", JOB + "/included_volumes")
async def included_volumes(call: Call) -> Any:
    def branch(vmid: int) -> dict[str, Any]:
        if (guest := call.pve.guest(vmid)) is None:
            return {"id": vmid, "type": "unknown", "leaf": 1}
        disks = [
            {
                "id": f"{vmid}:{slot}",
                "name": properties(guest.config[slot])[0],
                "included": int(is_held),
                "reason": reason,
                "leaf": 1,
            }
            for slot, (is_held, reason) in backups.coverage(guest.config).items()
        ]
        about = {"id": vmid, "type": kind_of(guest), "name": guest.name}
        return about | {"children": disks, "leaf": int(not disks)}

    return {"children": [branch(i) for i in covered(call.pve, named(call)) if may_see(call, i)]}


@answers("GET", "/cluster/backup-info/not-backed-up")
async def not_backed_up(call: Call) -> Any:
    """A disabled job counts as cover, and a template as a guest."""
    in_a_job = {vmid for job in call.pve.jobs.values() for vmid in covered(call.pve, job)}
    return [
        {"vmid": guest.vmid, "type": kind_of(guest), "name": guest.name}
        for guest in call.pve.guests
        if guest.vmid not in in_a_job and may_see(call, guest.vmid)
    ]
