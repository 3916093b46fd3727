"""What volumes hold: a bit of text for a test to follow, and a key for a stand-in's files."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from . import volumes


@dataclass
class Content:
    text: str | None = None
    # A volume's name changes when it moves, and is given out again once it is freed. This doesn't.
    key: str = field(default_factory=lambda: secrets.token_hex(6))
    # By name, the text at each snapshot.
    snapshots: dict[str, str | None] = field(default_factory=dict)


class Contents:
    def __init__(self) -> None:
        self._by_volume: dict[str, Content] = {}
        self._copied: list[tuple[str, str]] = []

    def of(self, volume: str) -> Content:
        return self._by_volume.setdefault(volume, Content())

    def copy(self, content: Content) -> Content:
        copy = Content(content.text)
        self._copied.append((content.key, copy.key))
        return copy

    def fill(self, volume: str, content: Content) -> None:
        self._by_volume[volume] = self.copy(content)

    def rename(self, old: str, new: str) -> None:
        self._by_volume[new] = self._by_volume.pop(old, Content())

    def forget(self, volume: str) -> None:
        self._by_volume.pop(volume, None)

    def keys(self) -> set[str]:
        return {content.key for content in self._by_volume.values()}

    def take_copies(self) -> list[tuple[str, str]]:
        """The keys of each source and its copy, since the last call."""
        copied, self._copied = self._copied, []
        return copied

    def settle(self, existing: set[str], guests: list[Any]) -> None:
        """fakepve frees volumes, and takes and deletes snapshots, without a word."""
        for volume in set(self._by_volume) - existing:
            self.forget(volume)
        taken: dict[str, list[str]] = {}
        for guest in guests:
            for name, snapshot in guest.snapshots.items():
                for volume in volumes.attached(snapshot).values():
                    taken.setdefault(volume, []).append(name)
        for volume in existing & {*taken, *self._by_volume}:
            content = self.of(volume)
            names = taken.get(volume, [])
            content.snapshots = {name: content.snapshots.get(name, content.text) for name in names}

    def roll_back(self, guest: Any) -> None:
        for volume in volumes.attached(guest.config).values():
            content = self.of(volume)
            content.text = content.snapshots.get(guest.config["parent"])

    def clone(self, source: Any, clone: Any) -> None:
        originals = volumes.attached(source.config)
        for slot, volume in volumes.attached(clone.config).items():
            if slot in originals:
                self.fill(volume, self.of(originals[slot]))
