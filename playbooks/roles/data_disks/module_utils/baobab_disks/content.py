"""What a disk holds. Only one that is proven blank is ever formatted."""

from __future__ import annotations

import os

from .host import Disk, DiskError, run

MOUNTABLE = ("ext4", "ext3", "ext2", "xfs", "btrfs")
# Volume managers and partition tables keep their labels within this much of either end.
MARGIN = 4 << 20


def signatures(disk: Disk) -> list[str]:
    """blkid would give the same answer for a disk that it can't read as for an empty one."""
    listed = run("wipefs", "--no-act", "--noheadings", "--output", "TYPE", disk.path)
    return sorted(set(listed.split()))


def ends_are_zero(disk: Disk) -> bool:
    size = disk.size()
    length = min(MARGIN, size)
    with open(disk.path, "rb") as device:
        ends = [os.pread(device.fileno(), length, start) for start in (0, size - length)]
    if not size or any(len(end) != length for end in ends):
        raise DiskError(f"{disk.path} can't be read, so it is left alone.")
    return not any(end.strip(b"\0") for end in ends)


def file_system(disk: Disk) -> str | None:
    """The one to mount, or None for a blank disk."""
    found = signatures(disk)
    if len(found) == 1 and found[0] in MOUNTABLE:
        return found[0]
    if found:
        raise DiskError(
            f"{disk.path} holds {' and '.join(found)}, so it is neither formatted nor mounted. "
            "Mount what is on it yourself, or take `mount` off the disk."
        )
    if not ends_are_zero(disk):
        raise DiskError(
            f"{disk.path} holds data of an unknown kind, so it is not formatted. "
            "If nothing on it is of use, format it yourself with mkfs.ext4."
        )
    return None


def format_blank(disk: Disk) -> None:
    # mkfs asks nothing without a terminal, and time has passed since the plan.
    if file_system(disk) is not None:
        raise DiskError(f"{disk.path} is no longer blank, so it is not formatted.")
    run("mkfs.ext4", "-q", "-m", "0", disk.path)
