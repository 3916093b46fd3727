"""Runs the cluster on 127.0.0.1, and takes orders for it on a socket."""

import asyncio
import json
import signal
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from . import access, lab
from .cluster import ADMIN_TOKEN, TOKEN, Cluster
from .guests import Guests
from .orders import Orders


def make_certificates(folder: Path) -> None:
    """As a node's: signed by the cluster's own CA, and for one address, which localhost is not."""

    def issue(name: str, *extensions: str, signer: tuple[str, ...] = ()) -> None:
        command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", *signer]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        command += [word for extension in extensions for word in ("-addext", extension)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    issue("ca", "keyUsage=critical,keyCertSign")
    leaf = ("subjectAltName=IP:127.0.0.1,DNS:pve1", "basicConstraints=critical,CA:FALSE")
    issue("pve1", *leaf, signer=("-CA", "ca.pem", "-CAkey", "ca.key"))


@asynccontextmanager
async def serving(folder: Path, program: str | None) -> AsyncIterator[dict[str, str]]:
    """Gives the variables that lead to it. `program` stands something in for each VM."""
    folder.mkdir()
    make_certificates(folder)
    guests = Guests(program, folder / "guests") if program else None
    cluster = Cluster(access.documented(lab.REPOSITORY / "docs/proxmox.md"), guests)
    orders = Orders(cluster)

    async def obey(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            answer = await orders.carry_out(*json.loads(await reader.readline()))
            writer.write(json.dumps(answer).encode())

    await cluster.start(folder / "pve1.pem", folder / "pve1.key")
    try:
        async with await asyncio.start_unix_server(obey, folder / "orders"):
            yield lab.variables(TOKEN) | {
                "PROXMOX_URL": cluster.url,
                "PROXMOX_CA_FILE": str(folder / "ca.pem"),
                "PROXMOX_ADMIN_TOKEN": ADMIN_TOKEN,
                "PROXMOX_ORDERS": str(folder / "orders"),
            }
    finally:
        if guests:
            await guests.destroy_all()


def told_to_end() -> asyncio.Event:
    event = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    return event
