#!/usr/bin/env python3
"""fakepve on 127.0.0.1, showing the guests that the stand-in provider keeps in FOLDER.

fakepve's own command line has neither API tokens nor faults, hence this program, which runs
apart from baobab and its tests, and is never shipped: fakepve is under the AGPL. It accepts the
token in FOLDER/token, prints one line of JSON with url and ca_file, and serves until it is killed.
On the socket FOLDER/orders it takes one line, ["METHOD", ARGUMENT, ...], for a method of Cluster,
and answers in JSON.
"""

import asyncio
import json
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from fakepve import FakePve, FakeVm  # type: ignore[import-untyped]

TEMPLATE = 9013


class Cluster(FakePve):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.mirrored: dict[int, Any] = {}
        super().__init__(host="127.0.0.1", port=0)
        self.token_id, _, secret = (folder / "token").read_text().partition("=")
        self.apitokens[self.token_id] = secret
        self.add_stray(TEMPLATE, "debian-13")
        self.vm(TEMPLATE).template = True

    @property
    def vms(self) -> list[Any]:
        files = {int(path.stem): path for path in self.folder.glob("[0-9]*.json")}
        self.mirrored = {
            vmid: self.mirrored.get(vmid) or self._read(vmid, path) for vmid, path in files.items()
        }
        return [*self.mirrored.values(), *self.others]

    @vms.setter
    def vms(self, guests: list[Any]) -> None:
        self.others = guests

    @staticmethod
    def _read(vmid: int, path: Path) -> Any:
        state = json.loads(path.read_text())["state"]
        disks = {
            disk["interface"]: f"{disk['datastore_id']}:vm-{vmid}-disk-{index},size={disk['size']}G"
            for index, disk in enumerate(state["disk"])
        }
        return FakeVm(vmid, state["name"], state["node_name"], "running", config=disks)

    def add_stray(self, vmid: int, name: str) -> None:
        """A VM that Terraform knows nothing of."""
        self.others.append(FakeVm(vmid, name))

    def add_stray_container(self, vmid: int, name: str) -> None:
        self.add_ct(vmid, name)

    def remove_stray(self, vmid: int) -> None:
        self.others.remove(self.vm(vmid))

    def power(self, vmid: int, status: str | None = None) -> Any:
        """Sets the power state, if one is given, and tells it."""
        vm = self.vm(vmid)
        vm.status = vm.qmpstatus = status or vm.status
        return vm.status

    def snapshot_names(self, vmid: int) -> list[str]:
        return list(self.vm(vmid).snapshots)

    def add_snapshot(self, vmid: int, name: str, description: str, taken: int) -> None:
        vm = self.vm(vmid)
        vm.snapshots[name] = vm.config | {"description": description, "snaptime": taken}

    def finished_tasks(self) -> list[str]:
        return [
            f"{task['type']} {task['id']}" for task in self.tasklog if task["exitstatus"] == "OK"
        ]

    def allow_only(self, grants: dict[str, list[str]] | None) -> None:
        """The token's privileges by path; None gives it all."""
        self.acl: dict[str, Any] | None = None if grants is None else {}
        for path, privileges in (grants or {}).items():
            self.grant(self.token_id, path, *privileges)

    def hang(self, hangs: bool) -> None:
        self.flaky_network(hang_rate=float(hangs))

    def take_time(self, scale: float) -> None:
        """Above 0, tasks go on after the request that starts them."""
        self.time_scale = scale


async def serve(folder: Path) -> None:
    cluster = Cluster(folder)

    async def obey(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            method, *arguments = json.loads(await reader.readline())
            writer.write(json.dumps(getattr(cluster, method)(*arguments)).encode())

    await cluster.start(folder / "server.pem", folder / "server.key")
    orders = await asyncio.start_unix_server(obey, folder / "orders")
    print(json.dumps({"url": cluster.url, "ca_file": str(folder / "ca.pem")}), flush=True)
    await orders.serve_forever()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} FOLDER\n\n{__doc__}")
    sys.path.insert(0, str(Path(__file__).parents[1] / "opnsense"))
    from server import make_certificates

    # Like a node's, the certificate is signed by a CA of the cluster's own.
    folder = Path(sys.argv[1]).absolute()
    make_certificates(folder)
    asyncio.run(serve(folder))


if __name__ == "__main__":
    main()
