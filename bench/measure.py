"""Running and timing programs, and printing the results."""

from __future__ import annotations

import ctypes
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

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


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@dataclass
class Own:
    """What baobab's process took, with all its threads, and apart from that its children."""

    cpu: float
    megabytes: float
    tools_cpu: float


def cpu_seconds(pid: int) -> float:
    """/proc has this only in hundredths of a second."""
    clock = ctypes.c_int()
    if code := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(code, os.strerror(code))
    return time.clock_gettime(clock.value)


def own(arguments: Sequence[str], folder: Path) -> Own:
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(["baobab", *arguments], cwd=folder, stdout=output, stderr=output)
        status, peak = Path(f"/proc/{child.pid}/status"), 0
        # Not reaped yet, an ended process still shows its time but no longer its memory.
        while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if found := re.search(r"VmHWM:\s+(\d+)", status.read_text()):
                peak = int(found[1])
            time.sleep(0.005)
        cpu, before = cpu_seconds(child.pid), os.times()
        if child.wait() != 0:
            output.seek(0)
            sys.exit(
                f"baobab {arguments} failed:\n{output.read()[-3000:].decode(errors='replace')}"
            )
    after = os.times()
    whole = after.children_user + after.children_system
    whole -= before.children_user + before.children_system
    return Own(cpu, peak * 1024 / 1e6, max(whole - cpu, 0))


def spread(values: Sequence[float], digits: int, unit: str = "") -> str:
    """The median, and then the least and the most."""
    least, middle, most = (f"{pick(values):.{digits}f}" for pick in (min, median, max))
    return f"{middle}{unit} ({least} to {most})"


def table(rows: Sequence[Sequence[str]]) -> None:
    print()
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("| " + " | ".join(row) + " |", flush=True)
