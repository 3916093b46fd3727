"""Running and timing programs, and printing the results."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent


def run(command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None) -> str:
    """Gives the output. That goes through a file, since ssh's masters would hold a pipe open."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        code = subprocess.call(
            command,
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
        )
        output.seek(0)
        errors.seek(0)
        if code != 0:
            sys.exit(f"{command} failed:\n{output.read()[-3000:]}{errors.read()[-3000:]}")
        return output.read()


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


@dataclass
class Own:
    """What baobab's process took, without its children."""

    cpu: float
    megabytes: float


def own(arguments: Sequence[str], folder: Path) -> Own:
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(["baobab", *arguments], cwd=folder, stdout=quiet, stderr=quiet)
    proc, peak = Path(f"/proc/{child.pid}"), 0
    # Not reaped yet, an ended process still shows its time but no longer its memory.
    while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if found := re.search(r"VmHWM:\s+(\d+)", (proc / "status").read_text()):
            peak = int(found[1])
        time.sleep(0.002)
    nanoseconds = int((proc / "schedstat").read_text().split()[0])
    if child.wait() != 0:
        sys.exit(f"baobab {arguments} failed in {folder}")
    return Own(nanoseconds / 1e9, peak / 1024)


def table(rows: Sequence[Sequence[str]]) -> None:
    print()
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("| " + " | ".join(row) + " |", flush=True)
