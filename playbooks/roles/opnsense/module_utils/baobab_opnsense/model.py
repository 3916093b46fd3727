"""Entries on the firewall, and the marker in a description that says who owns one."""

from __future__ import annotations

import re
from dataclasses import dataclass

CONTROLLER = "controller"
MAX_DESCRIPTION = 255

_MARKER = re.compile(r"\[baobab (\S+) (\S+)\]")


class OpnsenseError(Exception):
    """A failure whose text is fit to show the user."""


@dataclass(frozen=True)
class Kind:
    """A type of entry: where the API keeps it, and the fields that the role sets."""

    name: str
    base: str
    noun: str
    key: str
    listing: tuple[str, ...]
    fields: tuple[str, ...]


ALIAS = Kind(
    name="alias",
    base="firewall/alias",
    noun="item",
    key="alias",
    listing=("alias", "aliases", "alias"),
    fields=("enabled", "name", "type", "content", "description"),
)
RULE = Kind(
    name="rule",
    base="firewall/filter",
    noun="rule",
    key="rule",
    listing=("filter", "rules", "rule"),
    fields=(
        "enabled",
        "sequence",
        "action",
        "quick",
        "interface",
        "direction",
        "ipprotocol",
        "protocol",
        "source_net",
        "source_not",
        "source_port",
        "destination_net",
        "destination_not",
        "destination_port",
        "log",
        "description",
    ),
)
FORWARD = Kind(
    name="forward",
    base="unbound/settings",
    noun="forward",
    key="dot",
    listing=("unbound", "dots", "dot"),
    fields=("enabled", "domain", "server", "port", "description"),
)
KINDS = (ALIAS, RULE, FORWARD)

# The fields that hold a set, and what joins its members.
SEPARATORS = {"content": "\n", "interface": ",", "source_net": ",", "destination_net": ","}


@dataclass(frozen=True)
class Entry:
    """An alias, rule or forward, in the strings that the API takes. No UUID until it is saved."""

    kind: Kind
    fields: dict[str, str]
    uuid: str = ""

    def __getitem__(self, field: str) -> str:
        return self.fields.get(field, "")

    def members(self, field: str) -> list[str]:
        return sorted(set(self[field].split(SEPARATORS.get(field, ","))) - {""})

    @property
    def owner(self) -> str | None:
        marker = _MARKER.match(self["description"])
        return marker[1] if marker else None

    @property
    def id(self) -> str:
        marker = _MARKER.match(self["description"])
        return marker[2] if marker else self.uuid

    @property
    def sequence(self) -> int:
        return int(self["sequence"] or 0)

    @property
    def settings(self) -> dict[str, str | list[str]]:
        """The fields that the role sets, in a form that ignores the order within a set."""
        return {f: self.members(f) if f in SEPARATORS else self[f] for f in self.kind.fields}

    def __str__(self) -> str:
        if self.owner:
            return f"{self.kind.name} {self.id}"
        label = self["name"] or self["description"] or self["domain"] or self.uuid
        return f"{self.kind.name} {label!r}"


def describe(environment: str, entry_id: str, text: str | None = None) -> str:
    """Build a description that starts with the owner's marker."""
    description = f"[baobab {environment} {entry_id}] {text or ''}".strip()
    if not description.isprintable():
        raise OpnsenseError("the description must be one line of printable text")
    if len(description.encode()) > MAX_DESCRIPTION:
        raise OpnsenseError(f"the description is over {MAX_DESCRIPTION} bytes with its marker")
    return description
