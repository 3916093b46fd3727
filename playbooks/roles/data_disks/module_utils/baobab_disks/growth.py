"""Growing a mounted file system to the size of its disk."""

from __future__ import annotations

import re

from .host import Disk, DiskError, run

# ext2 can't grow while it is mounted.
TOOLS = {"ext4": "resize2fs", "ext3": "resize2fs", "xfs": "xfs_growfs", "btrfs": "btrfs"}
# A file system may leave the last few blocks of its disk unused.
SLACK = 32 << 20


def _numbers(pattern: str, *command: str) -> list[int]:
    found = re.search(pattern, run(*command), re.MULTILINE | re.DOTALL)
    if not found:
        raise DiskError(f"`{' '.join(command)}` did not give the file system's size.")
    return [int(number) for number in found.groups()]


def _size(disk: Disk, kind: str, path: str) -> int:
    if kind == "btrfs":
        alone = r"Total devices 1 .*devid +\d+ size (\d+)"
        return _numbers(alone, "btrfs", "filesystem", "show", "--raw", path)[0]
    if kind == "xfs":
        one, other = _numbers(r"^data += +bsize=(\d+) +blocks=(\d+)", "xfs_growfs", "-n", path)
    else:
        sizes = r"^Block count: +(\d+).*^Block size: +(\d+)"
        one, other = _numbers(sizes, "dumpe2fs", "-h", disk.path)
    return one * other


def is_due(disk: Disk, kind: str, path: str) -> bool:
    return disk.size() - _size(disk, kind, path) > SLACK


def grow(disk: Disk, kind: str, path: str) -> None:
    if kind == "btrfs":
        run("btrfs", "filesystem", "resize", "max", path)
    elif kind == "xfs":
        run("xfs_growfs", "-d", path)
    else:
        run("resize2fs", disk.path)
