"""Has a program stand something in for each guest that the API starts."""

import asyncio
import json
import os
import re
from pathlib import Path
from typing import Any

from fakepve import TaskError


def settings(guest: Any) -> dict[str, Any]:
    """With a container's keys, which Proxmox puts in its files instead."""
    keys = getattr(guest, "root_keys", "")
    return dict(guest.config) | ({"ssh-public-keys": keys} if keys else {})


def data_disks(config: dict[str, Any]) -> set[str]:
    return {key for key in config if re.fullmatch(r"scsi[1-9]", key)}


class Guests:
    def __init__(self, program: str, folder: Path) -> None:
        self.program = program
        self.folder = folder
        folder.mkdir()
        # For each VM that has run: when it last started, or None while it is off; and its settings.
        self.known: dict[int, tuple[float | None, dict[str, Any]]] = {}
        self.turn = asyncio.Lock()

    async def follow(self, vmid: int, vm: Any) -> None:
        """Catches up with what a task did to a VM, which is None once it is gone."""
        async with self.turn:
            was, config = self.known.get(vmid, (None, {}))
            now = vm.started_at if vm and vm.status == "running" else None
            if was is not None and was != now:
                await self.run("stop", vmid, config)
                self.known[vmid] = None, config
            if now is not None and was != now:
                self.known[vmid] = now, settings(vm)
                await self.run("start", vmid, settings(vm))
            elif now is not None and data_disks(config) != data_disks(vm.config):
                self.known[vmid] = now, settings(vm)
                await self.run("plug", vmid, settings(vm))
            if vm is None and vmid in self.known:
                del self.known[vmid]
                await self.run("destroy", vmid, config)

    async def destroy_all(self) -> None:
        for vmid, (_, config) in self.known.items():
            await self.run("destroy", vmid, config)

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
