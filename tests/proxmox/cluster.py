"""fakepve as a small cluster, and the seams at which the layer meets it.

Only this file uses fakepve's private methods, so a new version of it needs a look here alone.
"""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from fakepve import FakePve, PveError, TaskError, schema, shapes
from fakepve.server import API, USER, params

# Importing them registers their answers.
from . import access, archives, datacenter, lxc, mounts, moves, outages, volumes  # noqa: F401
from .calls import ANSWERS, Call, Log, in_a_task
from .contents import Contents
from .guests import Guests

TOKEN = "baobab@pve!lab=6d61726b-6572-4000-8000-0000000000aa"
ADMIN_TOKEN = "root@pam!admin=6d61726b-6572-4000-8000-0000000000ad"
# What a person has put on `local`, by content type.
FILES = {"iso": "installer.iso", "vztmpl": "debian-13-standard_13.1-2_amd64.tar.zst"}

VOLUME_PATH = re.compile(r"/nodes/([^/]+)/storage/([^/]+)/content/(.+?)/?$")
# These write nothing to the cluster's own file system, or only once their task runs.
WITHOUT_QUORUM = re.compile(r"/nodes/\{node\}/(vzdump|storage/.*)|.*/agent/.*")


def storages() -> dict[str, dict[str, Any]]:
    disks = "images,rootdir"
    kinds: dict[str, dict[str, Any]] = {
        "local": {"type": "dir", "content": "iso,vztmpl,backup,import", "path": "/var/lib/vz"},
        "local-lvm": {"type": "lvmthin", "content": disks, "vgname": "pve", "thinpool": "data"},
        "local-zfs": {"type": "zfspool", "content": disks, "pool": "rpool/data"},
        "nas": {"type": "nfs", "content": f"{disks},backup", "shared": 1, "path": "/mnt/pve/nas"},
        "pbs": {"type": "pbs", "content": "backup", "shared": 1, "datastore": "lab"},
    }
    return {name: {"active": 1, "files": set(), **store} for name, store in kinds.items()}


class Cluster(FakePve):  # type: ignore[misc]
    def __init__(self, grants: dict[str, access.Grant], guests: Guests | None) -> None:
        super().__init__(host="127.0.0.1", port=0)
        self.add_node("pve2")
        self.storages = storages()
        for content, name in FILES.items():
            self.store_file("local", name, 600 << 20, content)
        # By kind and name, the nodes on which a mapping has a device.
        self.mappings = {"pci": {"igpu": ["pve1"]}, "usb": {"tuner": ["pve1"]}}
        # By id, the last request to make a container.
        self.creating: dict[int, dict[str, Any]] = {}
        self.bridges = {node: ["vmbr0", "vmbr1"] for node in self.nodes}
        # By name, the zone of each SDN network.
        self.vnets: dict[str, str] = {}
        self.jobs: dict[str, dict[str, Any]] = {}
        self.contents = Contents()
        self.backups: list[archives.Backup] = []
        self.unfinished: list[archives.Backup] = []
        self.vzdump_turns: dict[str, asyncio.Lock] = {}
        # The node of each local volume whose guest was moved without it.
        self.left_on: dict[str, str] = {}
        # Nodes whose last reports still show after they have died.
        self.stale: set[str] = set()
        self.replicated: set[int] = set()
        # Guests so new that their node has not reported them yet.
        self.unreported: set[int] = set()
        self.apitokens = dict(token.split("=") for token in (TOKEN, ADMIN_TOKEN))
        # fakepve checks no privilege while this is None.
        self.acl: dict[str, Any] = {}
        self.grants = grants
        self.stand_ins = guests
        # The token's requests that would change something, with their outcomes.
        self.sent: list[dict[str, Any]] = []
        # By a task's type and its guest: the errors of its next runs.
        self.doomed: dict[tuple[str, str], list[str]] = {}

    @property
    def guests(self) -> list[Any]:
        return [*self.vms, *self.cts]

    def acl_of(self, user: str) -> dict[str, access.Grant]:
        is_root = user.startswith("root@pam")
        return {"/": access.Grant(set(shapes.PRIVILEGES))} if is_root else self.grants

    def allowed(self, user: str, path: str, priv: str) -> bool:
        return priv in access.held(self.acl_of(user), path).privileges

    def active_storage(self, storage: str, node: str) -> Any:
        return self._active_store(storage, node)

    def storage_for_mounts(self, storage: str, node: str, user: str) -> None:
        self._check_enabled(storage, node)
        self._storage_for(storage, user)

    def storage_for_disks(self, storage: str, node: str) -> None:
        if "images" not in self._active_store(storage, node)["content"].split(","):
            why = f"storage '{storage}' does not support vm images"
            raise PveError(400, "Parameter verification failed.", {"storage": why})

    def new_drive(self, vmid: int, slot: str, value: str) -> Any:
        return self._qm_new_drive(vmid, slot, value, None)[0]

    def _qm_new_drive(self, vmid: int, key: str, value: str, default: str | None) -> Any:
        own = volumes.make_drive(self, vmid, value)
        return (own, []) if own else super()._qm_new_drive(vmid, key, value, default)

    def _qm_rename_volume(self, volid: str) -> Any:
        new = super()._qm_rename_volume(volid)
        self.contents.rename(volid, new)
        return new

    def all_volumes(self) -> set[str]:
        listed = {f"{name}:{volume}" for name in self.storages for volume in self._volumes(name)}
        return listed | set(super()._taken_volumes())

    def _taken_volumes(self) -> set[str]:
        return self.all_volumes()

    def name_for_mount(self, vmid: int, storage: str, promised: set[str]) -> str:
        return str(self._allocate(vmid, storage, self.all_volumes() | promised))

    def check_container_keys(self, user: str, values: dict[str, Any], keys: dict[str, Any]) -> None:
        pool, unprivileged = values.get("pool"), values.get("unprivileged")
        self._check_modify_perm(user, values["vmid"], pool, None, keys, [], unprivileged)

    def drop_container(self, container: Any) -> None:
        self._drop(container)

    def join_pool(self, pool: str, vmid: int) -> None:
        self._pool_leave(vmid)
        self._pool_join(pool, vmid)

    def find_container(self, node: str, vmid: int) -> Any:
        return self._find_ct(node, vmid)

    def volume_exists(self, volid: str) -> bool:
        """fakepve would take any template for granted on a storage that has none."""
        return bool(super().volume_exists(volid))

    def _check_bridge(self, user: str, net: str) -> None:
        for card in access.cards({"net0": net}):
            self.require(user, access.card_path(self, card), "SDN.Use")

    def _config_priv(self, key: str) -> str:
        return access.privilege_for(key)

    def doom(self, kind: str, subject: Any) -> str | None:
        """The error that a test has ordered for this run of a task."""
        errors = self.doomed.get((kind, str(subject)))
        return errors.pop(0) if errors else None

    async def catch_up(self, vmid: int | None = None) -> None:
        """Brings volumes' contents, and a guest's stand-in, in line with what has happened."""
        for container in self.cts:
            mounts.settle(self, container)
        existing = self.all_volumes()
        self.contents.settle(existing, self.guests)
        self.left_on = {v: node for v, node in self.left_on.items() if v in existing}
        if self.stand_ins:
            await self.stand_ins.catch_up(self, vmid)

    def content_keys(self) -> set[str]:
        backups = [*self.backups, *self.unfinished]
        saved = {disk.content.key for backup in backups for disk in backup.disks.values()}
        return saved | self.contents.keys()

    async def logged_task(
        self,
        node: str,
        kind: str,
        subject: Any,
        user: str,
        body: Callable[[Log], Awaitable[None]],
        guest: Any = None,
    ) -> Any:
        """A task that writes its own log, and chooses where an ordered failure strikes."""
        place = len(self.tasklog)

        async def work() -> None:
            try:
                await body(self.tasklog[place]["log"].append)
            except PveError as error:
                raise TaskError(in_a_task(error)) from error
            finally:
                await self.catch_up(guest and guest.vmid)

        return await super().task(node, kind, subject, user, work, vm=guest)

    async def _task_log(self, request: web.Request) -> Any:
        """With the count of lines beside the data. A limit of 0 is none."""
        values = self._verify(request, await params(request))
        lines = [{"n": n, "t": t} for n, t in enumerate(self._get_task(request)["log"], 1)]
        lines = lines or [{"n": 1, "t": "no content"}]
        shown = lines[values.get("start", 0) :][: values.get("limit", 50) or None]
        return web.json_response({"data": shown, "total": len(lines)})

    async def task(
        self,
        node: str,
        ttype: str,
        tid: Any,
        user: str,
        body: Callable[[], Awaitable[Any]],
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        async def work() -> Any:
            if error := self.doom(ttype, tid):
                # Proxmox clears away a guest that it failed to make.
                if ttype in ("qmclone", "qmcreate"):
                    self.vms.remove(kwargs["vm"])
                if ttype == "vzcreate":
                    self.cts.remove(kwargs["vm"])
                raise TaskError(error)
            note = await body()
            if ttype == "vzcreate":
                lxc.finish(kwargs["vm"], self.creating.pop(tid))
            if ttype in ("qmclone", "vzclone"):
                self.contents.clone(self.guest(tid), kwargs["vm"])
            if ttype in ("qmrollback", "vzrollback"):
                self.contents.roll_back(self.guest(tid))
            await self.catch_up(int(tid) if str(tid).isdigit() else None)
            return note

        return await super().task(node, ttype, tid, user, work, *args, **kwargs)

    def _build_app(self) -> Any:
        """Proxmox passes over a final slash, and the provider sends one."""
        app = super()._build_app()
        for route in list(app.router.routes()):
            if route.method not in ("*", "HEAD"):
                app.router.add_route(route.method, f"{route.resource.canonical}/", route.handler)
        return app

    def resolve(self, request: web.Request, prefix: str) -> Any:
        """A volume's name may have slashes in it."""
        if found := VOLUME_PATH.search(request.path):
            template = archives.CONTENT + "/{volume}"
            names = dict(zip(("node", "storage", "volume"), found.groups(), strict=True))
            return schema.Match(template, names, schema.load().paths[template])
        return super().resolve(request, prefix)

    async def answer(self, request: web.Request, match: Any, values: Any, *rest: Any) -> Any:
        """Proxmox takes a repeated `delete` for a list, as the provider sends a container's."""
        if isinstance(values.get("delete"), list):
            values = values | {"delete": ",".join(values["delete"])}
        if match and request.method != "GET" and not WITHOUT_QUORUM.fullmatch(match.template):
            self.need_quorum()
        return await super().answer(request, match, values, *rest)

    async def _generic(self, request: web.Request) -> Any:
        """fakepve would answer any call of the schema, and change nothing."""
        if request.method != "GET":
            raise PveError(501, f"the test API does not model {request.method} {request.path}")
        return await super()._generic(request)

    async def _answer(self, request: web.Request, handler: Any, *rest: Any) -> Any:
        match, values = self.resolve(request, API), await params(request)
        own = ANSWERS.get((request.method, match.template)) if match else None

        async def passed_on() -> Any:
            return json.loads((await handler(request)).text)["data"]

        async def in_front(_: web.Request) -> Any:
            async def checked(_: Any, values: dict[str, Any]) -> Any:
                return own and await own(Call(self, request[USER], values, passed_on))

            data = await self.answer(request, match, values, request[USER], checked)
            return web.json_response({"data": data})

        name = self._subject(match.params | values) if match else None
        response = await super()._answer(request, in_front if own else handler, *rest)
        if request.method != "GET" and request[USER] == TOKEN.partition("=")[0]:
            self._note(request, name, values, response)
        # A node that can't be reached is reported in the status line alone.
        if response.status >= 595:
            return web.Response(status=response.status, reason=response.reason)
        return response

    def _subject(self, values: dict[str, Any]) -> Any:
        """The name of the guest that a request is about, or else of its file or job."""
        volid = next(filter(None, map(values.get, ("volume", "archive", "ostemplate"))), "")
        vmid = str(values.get("newid", values.get("vmid", archives.owner(volid) or "")))
        guest = self.guest(int(vmid)) if vmid.isdigit() else None
        named = values.get("name") or values.get("hostname") or values.get("filename")
        backup = next((each for each in self.backups if each.volid == volid), None)
        if backup:
            return backup.config.get("name", backup.config.get("hostname", vmid))
        if "newid" in values or "id" in values or guest is None:
            return named or values.get("id") or vmid or None
        return guest.name

    def _note(self, request: web.Request, name: Any, values: Any, response: Any) -> None:
        started = json.loads(response.text)["data"] if response.status == 200 else None
        task = self.tasks.get(started, {}) if isinstance(started, str) else {}
        failed = response.status != 200 or task.get("exitstatus", "OK") != "OK"
        path = request.path.removeprefix(API).rstrip("/")
        entry = {"method": request.method, "path": path, "values": values}
        self.sent.append(entry | {"guest": name, "failed": failed})
