"""Has a program stand something in for each guest that the API starts."""

import asyncio
import json
import os
import re
from pathlib import Path
from typing import Any

from fakepve import TaskError

from . import volumes
from .contents import Contents


def settings(guest: Any, contents: Contents) -> dict[str, Any]:
    """With each volume's key, and a container's SSH keys, which Proxmox puts in its files."""
    attached = volumes.attached(guest.config)
    config = guest.config | {"volumes": {s: contents.of(v).key for s, v in attached.items()}}
    keys = getattr(guest, "root_keys", "")
    return dict(config) | ({"ssh-public-keys": keys} if keys else {})


def data_disks(config: dict[str, Any]) -> dict[str, str]:
    return {s: key for s, key in config["volumes"].items() if re.fullmatch(r"scsi[1-9]|mp\d+", s)}


class Guests:
    def __init__(self, program: str, folder: Path) -> None:
        self.program = program
        self.folder = folder
        folder.mkdir()
        # For each VM that has run: when it last started, or None while it is off; and its settings.
        self.known: dict[int, tuple[float | None, dict[str, Any]]] = {}
        # The keys under which the program may have files, each with the guest that they came from.
        self.held: dict[str, int] = {}
        self.turn = asyncio.Lock()

    @property
    def keeps_volumes(self) -> bool:
        """Only a program that says so gets the verbs `copy` and `free`."""
        return (self.folder / "keeps-volumes").exists()

    async def catch_up(self, pve: Any, vmid: int | None) -> None:
        """A volume is copied before it is freed, and freed only once its stand-in has let go."""
        # With nothing to tell it, an order that the program itself gives must not wait for it.
        if vmid is None and not self.keeps_volumes:
            return
        async with self.turn:
            # Taken together, since the cluster goes on while the program runs.
            copies, kept = pve.contents.take_copies(), pve.content_keys()
            freed = {*self.held, *(copy for _, copy in copies)} - kept
            for source, copy in copies:
                if source in self.held:
                    self.held[copy] = self.held[source]
                    await self.tell_of_files("copy", source, {"volume": source, "to": copy})
            if vmid is not None:
                await self.follow(pve, vmid)
            for key in sorted(freed & self.held.keys()):
                await self.free(key)

    async def follow(self, pve: Any, vmid: int) -> None:
        guest = pve.guest(vmid)
        was, config = self.known.get(vmid, (None, {}))
        is_up = guest and guest.status == "running" and pve.nodes[guest.node]["online"]
        now = guest.started_at if is_up else None
        if was is not None and was != now:
            await self.run("stop", vmid, config)
            self.known[vmid] = None, config
        if now is not None:
            new = settings(guest, pve.contents)
            if was != now or data_disks(config) != data_disks(new):
                self.known[vmid] = now, new
                self.held |= dict.fromkeys(new["volumes"].values(), vmid)
                await self.run("start" if was != now else "plug", vmid, new)
        if guest is None and vmid in self.known:
            del self.known[vmid]
            await self.run("destroy", vmid, config)

    async def destroy_all(self) -> None:
        async with self.turn:
            for vmid, (_, config) in self.known.items():
                await self.run("destroy", vmid, config)
            for key in reversed(list(self.held)):
                await self.free(key)

    async def free(self, key: str) -> None:
        await self.tell_of_files("free", key, {"volume": key})
        del self.held[key]

    async def tell_of_files(self, verb: str, key: str, about: dict[str, str]) -> None:
        if self.keeps_volumes:
            await self.run(verb, self.held[key], about)

    async def run(self, verb: str, vmid: int, config: dict[str, Any]) -> None:
        # A file, since whatever the program leaves running would hold a pipe open.
        said = self.folder / f"{vmid}.log"
        with said.open("wb") as log:
            process = await asyncio.create_subprocess_exec(
                *(self.program, verb, str(vmid)),
                stdin=asyncio.subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | {"PROXMOX_GUESTS_DIR": str(self.folder)},
            )
            await process.communicate(json.dumps(config).encode())
        if process.returncode:
            raise TaskError(f"{verb} failed: {' '.join(said.read_text().split())}")
