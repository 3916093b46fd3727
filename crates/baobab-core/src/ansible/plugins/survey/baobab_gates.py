"""Which roles a host skips whole, by a condition that rests on its groups alone."""

from __future__ import annotations

import os
import re
from typing import Any

SERVES = "baobab_dns.group in group_names"
NAME = r"""(['"])([\w.-]+)\1"""
MEMBER = (
    re.compile(rf"{NAME} +in +group_names"),
    re.compile(rf"inventory_hostname +in +groups\[{NAME}\]"),
    re.compile(r"inventory_hostname +in +groups\.()(\w+)"),
)
# A host is in these without `group_names` saying so.
IMPLIED = {"all", "ungrouped"}


def _any_of(condition: Any, dns_group: str | None) -> frozenset[str] | None:
    """The groups of which a host must be in one. None for any other kind of condition."""
    groups = set()
    for part in map(str.strip, str(condition).split(" or ")):
        found = next(filter(None, (form.fullmatch(part) for form in MEMBER)), None)
        group = found[2] if found else dns_group if part == SERVES else None
        if not group or group in IMPLIED:
            return None
        groups.add(group)
    return frozenset(groups)


def _by_role(tasks: list[Any]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for task in tasks:
        if task._role and not task.implicit:
            found.setdefault(os.path.abspath(task._role._role_path), []).append(task)
    return found


def servers_roles(tasks: list[Any]) -> list[str]:
    """The folders of roles whose every task is for DNS servers alone."""
    by_role = _by_role(tasks).items()
    return sorted(path for path, own in by_role if all(SERVES in task.when for task in own))


def gates(tasks: list[Any], dns_group: str | None) -> dict[str, Any]:
    """By a role's folder: what each of its tasks asks of a host's groups."""
    found = {}
    for path, own in _by_role(tasks).items():
        asked = ({_any_of(each, dns_group) for each in task.when} for task in own)
        # Such a task is done for every host, if for the first.
        if any(task.run_once for task in own):
            continue
        if needs := sorted(sorted(each) for each in set.intersection(*asked) if each):
            registers = sorted({str(task.register) for task in own if task.register})
            found[path] = {"needs": needs, "registers": registers}
    return found
