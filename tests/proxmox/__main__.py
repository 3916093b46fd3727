"""Usage: python -m tests.proxmox FOLDER [LAB]

Serves the test API until it is told to end, with its files in FOLDER, which it makes. LAB, a copy
of the shipped lab, is set up for it, with an SSH key in $HOME. Then it prints the variables that
lead to it, as one line of JSON. PROXMOX_GUESTS names a program to stand something in for each VM.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from . import lab
from .serve import serving, told_to_end


async def main(folder: str, copy: str | None = None) -> None:
    ended = told_to_end()
    async with serving(Path(folder).resolve(), os.environ.get("PROXMOX_GUESTS")) as variables:
        if copy:
            url, ca_file = variables["PROXMOX_URL"], Path(variables["PROXMOX_CA_FILE"])
            lab.set_up(Path(copy), Path.home(), url, ca_file)
        print(json.dumps(variables), flush=True)
        await ended.wait()


if not 2 <= len(sys.argv) <= 3:
    sys.exit(__doc__)
asyncio.run(main(*sys.argv[1:]))
