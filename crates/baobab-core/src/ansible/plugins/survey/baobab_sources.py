"""The inventory's sources, each read in its own place, with baobab's file as it will be."""

from __future__ import annotations

import os
import re
from typing import Any

import ansible.template
from ansible import constants as C
from ansible.inventory.data import InventoryData
from ansible.inventory.manager import IGNORED, InventoryManager
from ansible.plugins.loader import inventory_loader
from ansible.utils.display import Display
from baobab_reading import Reading, plain

KNOWS_TRUST = hasattr(ansible.template, "trust_as_template")
PASSED_OVER = re.compile("^Skipping (?!empty)|duplicate")
ADDRESSES = ("ansible_host", "baobab_ip")
# Plugins that read their file and nothing else.
STATIC = ("ini", "yaml", "toml", "host_list", "advanced_host_list", "constructed", "generator")
INVENTORY_ENDS = ("", ".ini", ".yml", ".yaml", ".json", ".toml")


def _short(name: Any) -> str:
    return str(name).removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")


def _start(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(1 << 16)
    except OSError:
        return b"unreadable"


def _is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and _start(path).startswith((b"#!", b"\x7fELF"))


def _is_blank(path: str) -> bool:
    lines = (line.strip() for line in _start(path).decode("utf-8-sig", "replace").splitlines())
    return all(line in ("", "---", "...", "{}") or line.startswith(("#", ";")) for line in lines)


class Inventory(InventoryManager):  # type: ignore[misc]
    """Reads on past a source that fails, and keeps Ansible's words for what it passes over."""

    def __init__(self, reading: Reading, sources: list[str]) -> None:
        self.reading, question = reading, reading.question
        # The file that baobab writes, and what stands in for it.
        self.own, self.staged = question["own_file"], question["staged"]
        self.warnings: list[tuple[str, str]] = []
        # What the hand-kept files alone say of their hosts.
        self.by_hand: dict[str, dict[str, str]] = {}
        # Some of its hosts can't be known.
        self.partial = False
        self.at_hand = ""
        # Ansible would take a folder that is not there for a file, and read variables beside it.
        if self.staged and not os.path.exists(folder := os.path.dirname(self.own)):
            sources = [self.staged if os.path.abspath(each) == folder else each for each in sources]
        super().__init__(loader=reading.loader, sources=sources, parse=False)
        if question["generated"]:
            self.parse_once(self.staged)
            self.watch_hand_kept()
        self.is_strict, C.INVENTORY_ANY_UNPARSED_IS_FAILED = question["strict"], True
        self.parse_sources(cache=True)
        for host in self.hosts.values():
            if self.staged and host.vars.get("inventory_file") == self.staged:
                host.vars.update(inventory_file=self.own, inventory_dir=os.path.dirname(self.own))

    def parse_once(self, path: str) -> None:
        """Two inventory plugins would each parse and deep-copy the file: half of a large survey."""
        load = self._loader.load_from_file

        def loading(file_name: Any, *args: Any, **keywords: Any) -> Any:
            if file_name != path:
                return load(file_name, *args, **keywords)
            trust = {"trusted_as_template": True} if KNOWS_TRUST else {}
            return load(file_name, unsafe=True, **trust)

        self._loader.load_from_file = loading

    def watch_hand_kept(self) -> None:
        set_variable = self._inventory.set_variable

        def setting(entity: Any, varname: Any, value: Any) -> None:
            if varname in ADDRESSES and value and self.at_hand != self.staged:
                known = self.by_hand.setdefault(str(entity), {"inventory_file": self.at_hand})
                known[str(varname)] = str(plain(value))
            set_variable(entity, varname, value)

        self._inventory.set_variable = setting

    def parse_source(self, source: str, cache: bool = False) -> Any:
        source = os.path.abspath(source) if os.path.exists(source) else source
        if self.staged and source == self.own:
            source = self.staged
        if not os.path.isdir(source):
            return self.parse_file(source, cache)
        names = set(os.listdir(source))
        if self.staged and source == os.path.dirname(self.own):
            names.add(os.path.basename(self.own))
        kept = sorted(os.fsencode(name) for name in names if not IGNORED.search(os.fsencode(name)))
        parsed = [
            self.parse_source(os.path.join(source, os.fsdecode(name)), cache) for name in kept
        ]
        return any(parsed)

    def plugin_of(self, source: str) -> str | None:
        """The plugin that a file names, or `script`."""
        if _is_program(source):
            return "script"
        if source == self.staged or not source.endswith((".yml", ".yaml")):
            return None
        try:
            named = self._loader.load_from_file(source).get("plugin")
        except Exception:
            return None
        finally:
            # What an inventory plugin loads is trusted as a template, and this copy is not.
            self._loader._FILE_CACHE.pop(source, None)
        return _short(named) if isinstance(named, str) else None

    def _fetch_inventory_plugins(self) -> Any:
        plugins = super()._fetch_inventory_plugins()
        if not self.reading.question["sealed"]:
            return plugins
        return [each for each in plugins if _short(each._load_name) in (*STATIC, "auto")]

    def parse_file(self, source: str, cache: bool) -> bool:
        def note(msg: str, *_: Any, **__: Any) -> None:
            if PASSED_OVER.search(msg):
                self.warnings.append((source, str(msg)))

        plugin = self.plugin_of(source)
        if plugin and plugin not in STATIC:
            self.reading.volatile = True
            if self.reading.question["sealed"]:
                self.reading.unchecked.add(f"the dynamic inventory {source} was not run")
                self.partial = True
                return False
        display, self.at_hand = Display(), source
        usual, display.warning = display.warning, note
        try:
            return bool(super().parse_source(source, cache=cache))
        except Exception as error:
            self.unparsed(source, plugin, error)
            return False
        finally:
            display.warning = usual
            self._inventory.current_source = None
            self.partial |= source in self.reading.shut

    def unparsed(self, source: str, plugin: str | None, error: BaseException) -> None:
        """Ansible only warns. That is too little for a file that is meant to list hosts."""
        if source in self.reading.shut or not os.path.exists(source):
            return
        is_meant = (
            source in map(os.path.abspath, self._sources)
            or os.path.splitext(source)[1] in INVENTORY_ENDS
        )
        if self.is_strict or ((is_meant or plugin) and not _is_blank(source)):
            self.reading.problem(source, self.cause(source, plugin) or error)
        elif not _is_blank(source):
            self.warnings.append((source, "no inventory plugin can read this file"))

    def cause(self, source: str, plugin: str | None) -> BaseException | None:
        """Ansible lists what every plugin thought of the file. Only one of them is of use."""
        kind = "yaml" if source.endswith((".yml", ".yaml", ".json")) else "ini"
        kind = {None: kind, "script": "script"}.get(plugin, "auto")
        enabled = [_short(name) for name in C.INVENTORY_ENABLED]
        if kind not in enabled and plugin not in enabled:
            return ValueError(f"enable_plugins in Ansible's configuration lacks {kind}")
        try:
            inventory_loader.get(kind).parse(InventoryData(), self._loader, source)
        except Exception as error:
            return error
        return None
