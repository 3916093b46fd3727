"""The role's own lines in /etc/fstab. All others stay as they are."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from .host import unescape

FILE = Path("/etc/fstab")
MARK = "x-baobab.slot="
# With nofail alone, services could start before the disk is there. A wait shorter than systemd's
# 90 seconds would miss the disk in a slow boot.
OPTIONS = "defaults,nofail,x-systemd.before=local-fs.target"


@dataclass(frozen=True)
class Line:
    text: str

    @classmethod
    def of(cls, slot: str, device: str, path: str, kind: str) -> Line:
        escaped = re.sub(r"[\s\\]", lambda found: f"\\{ord(found[0]):03o}", path)
        check = 2 if kind.startswith("ext") else 0
        return cls(f"{device} {escaped} {kind} {OPTIONS},{MARK}{slot} 0 {check}")

    def _field(self, index: int) -> str:
        fields = [] if self.text.lstrip().startswith("#") else self.text.split()
        return fields[index] if index < len(fields) else ""

    @property
    def device(self) -> str:
        return self._field(0)

    @property
    def path(self) -> str:
        return unescape(self._field(1)).rstrip("/")

    @property
    def slot(self) -> str | None:
        """None for a line that is not the role's."""
        marks = (option for option in self._field(3).split(",") if option.startswith(MARK))
        return next((mark[len(MARK) :] for mark in marks), None)


def read() -> list[Line]:
    text = FILE.read_text(errors="surrogateescape") if FILE.exists() else ""
    return [Line(line) for line in text.splitlines()]


def write(lines: list[Line]) -> None:
    file = FILE.resolve()
    new = file.with_name(".fstab.new")
    with new.open("w", errors="surrogateescape") as stream:
        stream.writelines(f"{line.text}\n" for line in lines)
        stream.flush()
        os.fsync(stream.fileno())
    if file.exists():
        shutil.copymode(file, new)
    new.replace(file)
