"""Checks the role's settings for a host, and adds up its ports, trusted interfaces and keys.

Of the places that set one variable, Ansible takes one and drops the rest. So lists add up by having
names of their own, `baseline_add_KIND_NAME`. A dropped list is never added, since it may have been
overridden on purpose, and since `baobab up --changed` sees only the values that Ansible took. The
host fails instead, unless nothing is lost or `baseline_replaces` says that the loss is meant.

`--changed` searches this file's text, comments too, for ways to reach other hosts' variables.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ansible.errors import AnsibleError
from ansible.inventory.data import InventoryData
from ansible.parsing.vault import is_encrypted
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import inventory_loader
from ansible.utils.display import Display
from ansible.vars.plugins import get_vars_from_path

KINDS = ("ports", "trusted_interfaces", "authorized_keys")
BY_GROUP = "baseline_group_ports"
ADD = "baseline_add_"
REPLACES = "baseline_replaces"

PORT = re.compile(r"[0-9]+(-[0-9]+)?")
SOURCE = re.compile(r"[0-9a-fA-F.:]+(/[0-9]+)?")
INTERFACE = re.compile(r"[A-Za-z0-9_.-]+[*]?")


class Place(NamedTuple):
    """Where a group or host sets a variable."""

    owner: str
    file: str
    variable: str
    value: Any

    def __str__(self) -> str:
        return f"{self.file} (for {self.owner})"


def kind_of(variable: str) -> str | None:
    if variable == BY_GROUP:
        return "ports"
    for kind in KINDS:
        if variable in (f"baseline_{kind}", ADD + kind) or variable.startswith(f"{ADD}{kind}_"):
            return kind
    return None


def watched(variables: Any) -> dict[str, Any]:
    names = (name for name in variables or {} if str(name).startswith("baseline_"))
    return {name: variables[name] for name in names if name == REPLACES or kind_of(name)}


def plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(each) for each in value]
    # An inline Vault value is no string until it is asked for one.
    return value if value is None or isinstance(value, (int, float)) else str(value)


def flattened(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [leaf for each in value for leaf in flattened(each)]
    return [] if value is None else [value]


def is_port(entry: Any) -> bool:
    if not isinstance(entry, dict) or entry.keys() - {"port", "proto", "from"}:
        return False
    sources = entry.get("from", [])
    return (
        bool(PORT.fullmatch(str(entry.get("port"))))
        and entry.get("proto", "tcp") in ("tcp", "udp")
        and isinstance(sources, list)
        and all(SOURCE.fullmatch(str(source)) for source in sources)
    )


def span(entry: dict[str, Any]) -> range:
    ends = str(entry["port"]).split("-")
    return range(int(ends[0]), int(ends[-1]) + 1)


def is_open(entry: Any, ports: list[Any]) -> bool:
    if not is_port(entry):
        return False
    alike = [each for each in ports if each.get("proto", "tcp") == entry.get("proto", "tcp")]
    for source in entry.get("from", [None]):
        admitting = [each for each in alike if "from" not in each or source in each["from"]]
        if set(span(entry)).difference(*map(span, admitting)):
            return False
    return True


def lines(keys: list[Any]) -> list[str]:
    return [line.strip() for key in keys for line in str(key).splitlines() if line.strip()]


def has_all(kind: str, total: list[Any], entries: list[Any]) -> bool:
    if kind == "ports":
        return all(is_open(entry, total) for entry in entries)
    if kind == "trusted_interfaces":
        return all(any(fnmatchcase(str(name), str(each)) for each in total) for name in entries)
    return set(lines(entries)) <= set(lines(total))


def shown(path: str | bytes) -> str:
    # Older versions of Ansible list files as bytes.
    path = os.fsdecode(path)
    inside = os.path.relpath(path)
    return path if inside.startswith(os.pardir) else inside


class Places:
    """Finds every place of the inventory that sets one of the role's lists for a host."""

    def __init__(self, loader: Any, inventory: Any) -> None:
        self._loader, self._inventory = loader, inventory
        sources = [os.path.abspath(each) for each in inventory._sources if os.path.exists(each)]
        folders = [each if os.path.isdir(each) else os.path.dirname(each) for each in sources]
        self._folders = list(dict.fromkeys([*folders, os.path.abspath(loader.get_basedir())]))

    def of(self, name: str) -> Iterator[Place]:
        host = self._inventory.get_host(name)
        for group in sorted(host.get_groups(), key=lambda group: group.name):
            yield from self._in_inventory(group, "groups")
            yield from self._in_folders(group, "group_vars")
        yield from self._in_inventory(host, "hosts")
        yield from self._in_folders(host, "host_vars")

    def _in_folders(self, owner: Any, subfolder: str) -> Iterator[Place]:
        for folder in self._folders:
            # By its real path, under which Ansible keeps each file read and decrypted.
            files = os.path.realpath(os.path.join(folder, subfolder))
            found = [
                Place(owner.name, shown(file), *setting)
                for file in self._loader.find_vars_files(files, owner.name)
                for setting in watched(self._loader.load_from_file(file, unsafe=True)).items()
            ]
            taken = watched(get_vars_from_path(self._loader, folder, [owner], "task"))
            yield from found
            yield from self._others(owner, taken, found, f"a vars plugin's file in {shown(files)}")

    def _in_inventory(self, owner: Any, section: str) -> Iterator[Place]:
        taken, found = watched(owner.vars), []
        for variable, value in taken.items():
            files = self._sources_naming(variable)
            if len(files) == 1:
                found.append(Place(owner.name, shown(files[0]), variable, value))
                continue
            # A later source overwrites what an earlier one set for the same group or host.
            for file in files:
                own = getattr(self._parsed(file), section).get(owner.name)
                if own and variable in own.vars:
                    found.append(Place(owner.name, shown(file), variable, own.vars.get(variable)))
        yield from found
        yield from self._others(owner, taken, found, "the inventory")

    @staticmethod
    def _others(owner: Any, taken: dict[str, Any], found: list[Place], where: str) -> list[Place]:
        known = [(place.variable, place.value) for place in found]
        return [Place(owner.name, where, *each) for each in taken.items() if each not in known]

    def _sources_naming(self, variable: str) -> list[str]:
        def names_it(path: str) -> bool:
            with open(path, "rb") as file:
                text = file.read()
            return variable.encode() in text or is_encrypted(text)

        sources = dict.fromkeys(self._inventory._inventory.processed_sources)
        return [path for path in sources if path and os.path.isfile(path) and names_it(path)]

    def _parsed(self, file: str) -> Any:
        """Empty for a script or a plugin's settings, which are not to be run a second time."""
        for name in ("yaml", "ini"):
            plugin, data = inventory_loader.get(name), InventoryData()
            # An INI file may give variables to a group that another source made.
            for group in self._inventory.groups:
                data.add_group(group)
            with contextlib.suppress(AnsibleError):
                if plugin.verify_file(file):
                    plugin.parse(data, self._loader, file)
                    return data
        return InventoryData()


class Settings:
    """One host's."""

    def __init__(self, templar: Any, variables: dict[str, Any]) -> None:
        self._templar, self._variables = templar, variables
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self.totals: dict[str, list[Any]] = {kind: [] for kind in KINDS}

    def _resolved(self, value: Any) -> Any:
        return plain(self._templar.template(value))

    def _value(self, variable: str) -> Any:
        return self._resolved(self._variables.get(variable))

    def _entries(self, variable: str, value: Any) -> list[Any] | None:
        """Those that are for this host. None if the value is not of the variable's type."""
        if value is None:
            return []
        if variable != BY_GROUP:
            return value if isinstance(value, list) else None
        if not isinstance(value, dict):
            return None
        return flattened([value.get(group) for group in self._variables["group_names"]])

    def add_up(self) -> None:
        added = sorted(name for name in self._variables if str(name).startswith(ADD))
        for variable in [BY_GROUP, *(f"baseline_{kind}" for kind in KINDS), *added]:
            kind, entries = kind_of(variable), self._entries(variable, self._value(variable))
            if not kind:
                known = ", ".join(f"{ADD}{each}_NAME" for each in KINDS)
                self.problems.append(f"{variable} adds to nothing. Write one of {known}.")
            elif entries is not None:
                self.totals[kind] += entries
            elif variable == BY_GROUP:
                self.problems.append(f"{variable} is a map. Write {{GROUP: [{{port: 80}}]}}.")
            else:
                example = "{port: 80}" if kind == "ports" else "NAME"
                self.problems.append(f"{variable} is a list. Write [{example}].")
        given = [self._value("baobab_ssh_public_key"), *self.totals["authorized_keys"]]
        keys = (str(key or "").strip() for key in given)
        self.totals["authorized_keys"] = [key for key in dict.fromkeys(keys) if key]

    def check(self) -> None:
        if "root" in (self._value("baseline_user"), self._value("ansible_user")):
            self.problems.append(
                "This role turns off root's login, which Ansible is using. "
                "Log in as an account with sudo."
            )
        if not self.totals["authorized_keys"]:
            self.problems.append(
                "No key would be left to log in with. "
                "Set baobab_ssh_public_key or baseline_authorized_keys."
            )
        # The argument spec lets a lone word pass for a list, but leaves it a word.
        if isinstance(self._value("baseline_resolver_zones"), str):
            self.problems.append("baseline_resolver_zones is a list. Write [NAME].")
        # These go into the firewall's rules as they are, so each must be no more than it claims.
        if bad := [json.dumps(entry) for entry in self.totals["ports"] if not is_port(entry)]:
            self.problems.append(
                f"Not a port: {', '.join(bad)}. "
                "Write {port: 53, proto: udp, from: [10.0.0.0/24]}; proto and from are optional."
            )
        names = self.totals["trusted_interfaces"]
        if bad := [str(name) for name in names if not (name and INTERFACE.fullmatch(str(name)))]:
            self.problems.append(
                f"Not an interface: {', '.join(bad)}. "
                "Write a name such as docker0, or the start of one, such as br-*."
            )

    def check_for_losses(self, places: list[Place], extra_vars: Any) -> None:
        meant = self._meant_losses(places)
        for variable in sorted({place.variable for place in places} - {REPLACES}):
            setting = [place for place in places if place.variable == variable]
            lost = [
                place
                for place in setting
                if (variable, place.owner) not in meant and self._is_lost(place)
            ]
            if lost and variable in extra_vars:
                where = " and ".join(map(str, lost))
                self.warnings.append(f"The extra variable {variable} replaces the one in {where}.")
            elif lost:
                self.problems.append(self._refusal(variable, setting, lost))

    def _meant_losses(self, places: list[Place]) -> set[tuple[str, str]]:
        """From every place, or two of these would hide each other in their turn."""
        written = [place.value for place in places if place.variable == REPLACES]
        meant: set[tuple[str, str]] = set()
        for value in map(self._resolved, [*written, self._variables.get(REPLACES)]):
            if isinstance(value, dict):
                meant |= {(name, str(owner)) for name in value for owner in flattened(value[name])}
        return meant

    def _is_lost(self, place: Place) -> bool:
        try:
            entries = self._entries(place.variable, self._resolved(place.value))
        except AnsibleError:
            return True
        kind = str(kind_of(place.variable))
        return entries is None or not has_all(kind, self.totals[kind], entries)

    def _refusal(self, variable: str, setting: list[Place], lost: list[Place]) -> str:
        taken = [place for place in setting if place.value == self._variables.get(variable)]
        winner = taken[-1] if taken else "the play, a role or a task"
        kind = str(kind_of(variable))
        owners = list(dict.fromkeys(place.owner for place in lost))
        name = re.sub(r"\W", "_", owners[0])
        example = f"{ADD}{kind}_{name}"
        if example in self._variables:
            example += "_2"
        advice = f"give each list a name of its own, such as {example}"
        if variable == BY_GROUP:
            advice = (
                f"keep one map, and write other ports in each group's variables as {ADD}ports_NAME"
            )
        return (
            f"{variable} in {winner} hides the one in {' and '.join(map(str, lost))}, "
            f"so this host would lose {kind.replace('_', ' ')}. To have them all, {advice}. "
            f"If the loss is meant, write beside the first: "
            f"{REPLACES}: {{{variable}: [{', '.join(owners)}]}}"
        )


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        settings = Settings(self._templar, task_vars)
        settings.add_up()
        settings.check()
        if not settings.problems:
            manager = self._task.get_variable_manager()
            places = Places(self._loader, manager._inventory).of(task_vars["inventory_hostname"])
            settings.check_for_losses(list(places), manager.extra_vars)
        if settings.problems:
            return {"failed": True, "msg": "\n".join(settings.problems)}
        for warning in settings.warnings:
            Display().warning(warning)
        return {"changed": False, "baobab_warnings": settings.warnings, **settings.totals}
