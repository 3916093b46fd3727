"""The steps from the mounts that a host has to those that it should have.

All are worked out before any is taken, so a disk that is refused leaves the host as it was.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from functools import partial

from . import content, fstab, growth
from .host import Disk, DiskError, Mount, has, mounts, number_of, reload_systemd, run


def verify(wanted: dict[str, str]) -> None:
    """On a container, whose platform does the mounting."""
    mounted = {mount.path for mount in mounts()}
    for slot, path in wanted.items():
        if os.path.realpath(path) not in mounted:
            raise DiskError(
                f"{slot}: Nothing is mounted at {path}. A container gets its mounts from its "
                "platform: run `baobab up`, or restart it."
            )


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def _first_file(folder: str, mounted: set[str]) -> str | None:
    """Empty folders are nothing to hide, and what is `mounted` is about to go."""
    for parent, folders, files in os.walk(folder):
        if parent in mounted:
            folders.clear()
            continue
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        if files or links:
            return os.path.join(parent, min(files + links))
    return None


def _unmount(path: str) -> None:
    try:
        run("umount", path)
    except DiskError as error:
        raise DiskError(f"{error} Stop what uses {path}, and run this again.") from error


def _unlock(path: str) -> None:
    with contextlib.suppress(DiskError, OSError):
        run("chattr", "-i", path)
        os.rmdir(path)


def _write(lines: list[fstab.Line]) -> None:
    fstab.write(lines)
    reload_systemd()


class Plan:
    def __init__(self, devices: dict[str, str], may_hide: list[str]) -> None:
        self.steps: list[tuple[str, Callable[[], object]]] = []
        self.warnings: list[str] = []
        self._devices = devices
        self._may_hide = {os.path.realpath(path) for path in may_hide}
        self._lines: list[fstab.Line] = []
        # The mounts that will stay, and the paths of those that go.
        self._staying: list[Mount] = []
        self._going: set[str] = set()

    def make(self, wanted: dict[str, str]) -> None:
        wanted = {slot: os.path.realpath(path) for slot, path in wanted.items()}
        before, self._staying = fstab.read(), mounts()
        self._lines = [line for line in before if line.slot is None]
        self._retire([line for line in before if line.slot and wanted.get(line.slot) != line.path])
        mounting = len(self.steps)
        # A folder comes before those within it.
        for slot, path in sorted(wanted.items(), key=lambda item: item[1]):
            try:
                self._mount(slot, path)
            except (DiskError, OSError) as error:
                raise DiskError(f"{slot}: {error}") from error
        # First, so that a run that is cut leaves no mount which the next doesn't know for its own.
        if sorted(line.text for line in self._lines) != sorted(line.text for line in before):
            self.steps.insert(mounting, (f"write {fstab.FILE}", partial(_write, self._lines)))

    def _mount_at(self, path: str) -> Mount | None:
        return next((mount for mount in reversed(self._staying) if mount.path == path), None)

    def _is_listed(self, path: str) -> bool:
        """By a line of the owner's."""
        return any(line.slot is None and line.path == path for line in self._lines)

    def _retire(self, lines: list[fstab.Line]) -> None:
        for line in sorted(lines, key=lambda line: line.path, reverse=True):
            here = self._mount_at(line.path)
            # A disk that was unplugged has no number, and leaves a dead mount.
            is_other = here and number_of(line.device) not in (None, here.number)
            if is_other or self._is_listed(line.path):
                continue
            if here:
                self._staying.remove(here)
                self._going.add(line.path)
                self.steps.append((f"unmount {line.path}", partial(_unmount, line.path)))
            self.steps.append((f"give up the folder {line.path}", partial(_unlock, line.path)))

    def _mount(self, slot: str, path: str) -> None:
        disk = Disk.find(slot, self._devices.get(slot))
        own = {disk.number, *disk.parts()}
        here, is_listed = self._mount_at(path), self._is_listed(path)
        if here and here.number not in own:
            raise DiskError(f"{here.source} is mounted at {path}. Choose another `mount`.")
        if here and here.number != disk.number:
            self.warnings.append(
                f"{slot}: {path} is on a partition or volume, which is yours to mount and grow."
            )
            return
        if here:
            kind: str | None = here.kind
        else:
            self._check_is_free(disk, own, path, is_listed)
            kind = content.file_system(disk)
        if not is_listed:
            self._lines.append(fstab.Line.of(slot, disk.path, path, kind or "ext4"))

        if kind is None:
            self.steps.append((f"format {slot} as ext4", partial(content.format_blank, disk)))
        if not here:
            self.steps.append(
                (f"mount {slot} at {path}", partial(self._attach, slot, disk, kind, path))
            )
        elif self._is_short(slot, disk, here.kind, path):
            self.steps.append((f"grow {path}", partial(growth.grow, disk, here.kind, path)))

    def _check_is_free(self, disk: Disk, own: set[str], path: str, is_listed: bool) -> None:
        if is_listed:
            raise DiskError(f"{fstab.FILE} has a line of yours for {path}. Mount or remove it.")
        for mount in self._staying:
            if mount.number in own:
                raise DiskError(
                    f"It is mounted at {mount.path}. Unmount it, or make that its `mount`."
                )
            if _is_within(mount.path, path):
                raise DiskError(f"It would hide the mount at {mount.path}. Unmount that first.")
        if os.path.lexists(path) and not os.path.isdir(path):
            raise DiskError(f"{path} is no folder.")
        self._check_hides_nothing(path)

    def _check_hides_nothing(self, path: str) -> None:
        is_uncovered = any(_is_within(path, going) for going in self._going)
        file = None if is_uncovered else _first_file(path, self._going)
        if file and path not in self._may_hide:
            raise DiskError(
                f"It would hide the files in {path}, such as {file}. "
                f"Move them away, or list {path} in data_disks_may_hide."
            )
        hidden = f"The files in {path}, such as {file}, are hidden while a disk is mounted there."
        if file and hidden not in self.warnings:
            self.warnings.append(hidden)

    def _is_short(self, slot: str, disk: Disk, kind: str, path: str) -> bool:
        try:
            if kind not in growth.TOOLS or not has(growth.TOOLS[kind]):
                raise DiskError(f"No program here grows a mounted {kind}.")
            return growth.is_due(disk, kind, path)
        except DiskError as error:
            self.warnings.append(f"{slot}: Whether {path} fills its disk was not checked. {error}")
            return False

    def _attach(self, slot: str, disk: Disk, kind: str | None, path: str) -> None:
        # Earlier steps may have changed what lies here.
        self._going.clear()
        self._check_hides_nothing(path)
        os.makedirs(path, exist_ok=True)
        try:
            run("chattr", "+i", path)
        except DiskError as error:
            self.warnings.append(
                f"{slot}: {path} can be written to while the disk is missing. {error}"
            )
        run("mount", path)
        if kind and self._is_short(slot, disk, kind, path):
            growth.grow(disk, kind, path)
