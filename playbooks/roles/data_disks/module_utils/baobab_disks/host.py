"""The host's programs, block devices and mounts."""

from __future__ import annotations

import os
import re
import shutil
import stat
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Proxmox gives each disk its slot for a name. The order of sda, sdb and so on can change at a boot.
BY_SLOT = "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_drive-{}"
# In seconds: a disk that was just plugged in takes a moment to appear.
PATIENCE = 10


class DiskError(Exception):
    """Words for the user."""


def has(program: str) -> bool:
    return shutil.which(program, path=SEARCH_PATH) is not None


def run(*command: str) -> str:
    if not has(command[0]):
        raise DiskError(f"{command[0]} is not installed.")
    env = {"PATH": SEARCH_PATH, "LC_ALL": "C"}
    ran = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=env, check=False
    )
    if ran.returncode:
        said = " ".join((ran.stderr or ran.stdout).split())
        raise DiskError(f"`{' '.join(command)}` failed: {said}")
    return ran.stdout


def unescape(field: str) -> str:
    """fstab and mountinfo write a space as \\040."""
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)


def number_of(path: str) -> str | None:
    """A block device's major:minor."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    is_block = stat.S_ISBLK(found.st_mode)
    return f"{os.major(found.st_rdev)}:{os.minor(found.st_rdev)}" if is_block else None


@dataclass(frozen=True)
class Mount:
    path: str
    source: str
    kind: str
    number: str


def mounts() -> list[Mount]:
    """In the order in which they were made."""
    found = []
    for line in Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines():
        before, after = (part.split(" ") for part in line.split(" - ", 1))
        source = unescape(after[1])
        # Btrfs gives its mounts numbers of their own.
        number = number_of(source) if after[0] == "btrfs" else None
        found.append(Mount(unescape(before[4]), source, after[0], number or before[2]))
    return found


@dataclass(frozen=True)
class Disk:
    path: str
    number: str

    @classmethod
    def find(cls, slot: str, path: str | None) -> Disk:
        path = path or BY_SLOT.format(slot)
        if not re.fullmatch(r"/dev/disk/by-\S+", path):
            raise DiskError(
                f"{path} may be another disk after a boot. Name one in /dev/disk/by-id."
            )
        deadline = time.monotonic() + PATIENCE
        while (number := number_of(path)) is None:
            if time.monotonic() > deadline:
                raise DiskError(
                    f"There is no {path}. Check that the VM has the disk; "
                    "if it has a serial, give its path in data_disks_devices."
                )
            time.sleep(0.2)
        return cls(path, number)

    def size(self) -> int:
        with open(self.path, "rb") as device:
            return device.seek(0, os.SEEK_END)

    def parts(self) -> set[str]:
        """The numbers of its partitions, and of what is built on it or them, such as LVM."""
        found: set[str] = set()
        left = [self.number]
        while left:
            folder = Path("/sys/dev/block", left.pop())
            files = [*folder.glob("*/partition"), *folder.glob("holders/*/dev")]
            new = {file.with_name("dev").read_text().strip() for file in files} - found
            found |= new
            left += new
        return found


def reload_systemd() -> None:
    if os.path.isdir("/run/systemd/system"):
        run("systemctl", "daemon-reload")
