"""What can be known of a playbook's plays before they run, and what can't."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from ansible import constants as C
from ansible.playbook import Playbook
from ansible.playbook.role.include import RoleInclude
from baobab_gates import gates, servers_roles
from baobab_reading import Reading, plain

GROWS = re.compile(r"\b(add_host|group_by|refresh_inventory)\b")
INCLUDES = re.compile(r"\b(include|import)\w*\W?:")
CONNECTS = re.compile(r"ansible_(host|port|user|connection|password|private_key\w*|ssh_\w+)$")
SETS_CONNECTION = re.compile(CONNECTS.pattern.removesuffix("$") + r"\W? *:")


def _tasks(blocks: Any) -> Iterator[Any]:
    for block in blocks:
        if hasattr(block, "block"):
            yield from _tasks([*block.block, *block.rescue, *block.always])
        else:
            yield block


def _action(task: Any) -> str:
    """With `meta`, what it does."""
    action = str(task.action).rsplit(".", 1)[-1]
    return str(task.args.get("_raw_params")) if action == "meta" else action


def _reconnects(task: Any) -> bool:
    """Whether a task reaches its host, or has later ones reach it, by a way of its own."""
    names = [*task.get_vars(), *(task.args if _action(task) == "set_fact" else ())]
    names += task._role.get_role_params() if task._role else ()
    has_keyword = any(key in (getattr(task, "_ds", None) or ()) for key in ("remote_user", "port"))
    return has_keyword or any(CONNECTS.match(str(name)) for name in names)


def _is_true(value: Any) -> bool:
    return str(value).lower() in ("true", "yes", "on", "1")


class Plays:
    def __init__(self, reading: Reading, inventory: Any, manager: Any) -> None:
        self.reading, self.loader = reading, reading.loader
        self.inventory, self.manager = inventory, manager
        # By host and stage, the play that says best how the host is reached.
        self.by_host: dict[str, dict[str, Any]] = {}
        # The hosts of plays that change the way to them as they run.
        self.rerouted: set[str] = set()

    def of(self, stage: str, path: str) -> list[dict[str, Any]]:
        self.reading.files.add(path)
        described: list[dict[str, Any]] = []
        for play in Playbook.load(
            path, variable_manager=self.manager, loader=self.loader
        ).get_plays():
            self.loader.set_basedir(play._included_path or os.path.dirname(path))
            play.baobab_dir = os.path.abspath(self.loader.get_basedir())
            play.baobab_is_first = not described
            described.append(self.play(stage, play, any(each["grows"] for each in described)))
        return described

    def pattern(self, play: Any, variables: Any) -> Any:
        """None if it rests on what only the run will have, such as a fact or an answer."""
        written = str(plain(play.hosts))
        asked = [each["name"] for each in play.vars_prompt or ()]
        later = [name for name in asked if name not in self.manager.extra_vars]
        if "{" in written and any(name in written for name in later):
            return None
        try:
            pattern = self.reading.resolve(variables, play.hosts)
        except Exception as error:
            if "syntax error" in str(error).lower() or "template error" in str(error):
                raise
            return None
        if not pattern and "{" not in written:
            raise ValueError(f"the play {play.get_name()!r} names no hosts")
        return pattern or None

    def play(self, stage: str, play: Any, after_growth: bool) -> dict[str, Any]:
        variables = self.manager.get_vars(play=play)
        pattern = self.pattern(play, variables)
        hosts = [host.get_name() for host in self.inventory.get_hosts(pattern)] if pattern else []
        play.baobab_hosts = hosts
        for name in hosts:
            known = self.by_host.setdefault(name, {}).get(stage)
            if not known or known._ds.get("connection") == "local":
                self.by_host[name][stage] = play
        tasks = list(_tasks(play.compile()))
        roles = self.roles(play, tasks)
        if any(_reconnects(task) for task in tasks) or self.includes_a_way(play, tasks, roles):
            self.rerouted.update(hosts)
        gathers = play.gather_facts is not False
        shown = pattern or plain(play.hosts)
        # A default may stand in for a fact that an earlier play will set.
        may_differ = not play.baobab_is_first and "hostvars" in str(plain(play.hosts))
        return {
            "pattern": shown if isinstance(shown, str) else ",".join(map(str, shown)),
            "hosts": hosts,
            "open": not pattern or may_differ or (after_growth and hosts != ["localhost"]),
            "roles": sorted(roles),
            "servers_roles": servers_roles(tasks),
            "gates": self.gates(tasks),
            "dir": play.baobab_dir,
            "facts": json.dumps(plain(play.gather_subset)) if gathers else None,
            "idle": not gathers and all(task.action in C._ACTION_META for task in tasks),
            "grows": self.grows(play, tasks, roles),
            "prompts": self.prompts(play, variables),
            "pauses": any(
                _action(task) == "pause" and not {"seconds", "minutes"} & set(task.args)
                for task in tasks
            ),
        }

    def gates(self, tasks: list[Any]) -> dict[str, Any]:
        """Any role may notify a handler, which must then not lead to its own role's tasks."""
        return {
            role: gate
            for role, gate in gates(tasks, self.reading.question["dns_group"]).items()
            if not self.any_line({glob.escape(role) + "/handlers/**"}, INCLUDES)
        }

    def prompts(self, play: Any, variables: Any) -> list[dict[str, Any]]:
        def text(value: Any) -> str:
            try:
                return str(self.reading.resolve(variables, value))
            except Exception:
                return str(plain(value))

        return [
            {
                "name": str(each["name"]),
                "prompt": text(each.get("prompt", each["name"])),
                "default": None if each.get("default") is None else text(each["default"]),
                "private": _is_true(each.get("private", True)),
                "confirm": _is_true(each.get("confirm", False)),
            }
            for each in play.vars_prompt or ()
            if each["name"] not in self.manager.extra_vars
        ]

    def grows(self, play: Any, tasks: list[Any], roles: set[str]) -> bool:
        """Whether it may add hosts or groups. What it includes is only read at run time."""
        if any(GROWS.fullmatch(_action(task)) for task in tasks):
            return True
        patterns: set[str] = set()
        for task in tasks:
            if _action(task) in ("include_tasks", "include_role"):
                patterns.update(glob.escape(role) + "/tasks/**/*.y*ml" for role in roles)
            if _action(task) == "include_tasks" and not task._role:
                named = str(task.args.get("_raw_params") or task.args.get("file"))
                folder = os.path.join(play.baobab_dir, os.path.dirname(named.split("{")[0]))
                patterns.add(glob.escape(os.path.normpath(folder)) + "/*.y*ml")
            if "{" in str(getattr(task, "_role_name", None)):
                shelves = [os.path.join(play.baobab_dir, "roles"), *C.DEFAULT_ROLES_PATH]
                patterns.update(glob.escape(each) + "/*/tasks/**/*.y*ml" for each in shelves)
        return self.any_line(patterns, GROWS)

    def includes_a_way(self, play: Any, tasks: list[Any], roles: set[str]) -> bool:
        """Whether variables that it reads only at run time may say how to connect."""
        folders: set[str] = set()
        patterns: set[str] = set()
        for task in tasks:
            if _action(task) == "include_role":
                included = roles - {role._role_path for role in play.get_roles()}
                folders.update(
                    f"{role}/{part}" for role in included for part in ("defaults", "vars")
                )
            elif _action(task) == "include_vars":
                named = str(task.args.get("_raw_params") or task.args.get("file") or "")
                start = named.split("{")[0] or str(task.args.get("dir") or "").split("{")[0]
                for base in (play.baobab_dir, *([task._role._role_path] if task._role else [])):
                    folders.add(f"{base}/vars")
                    if start:
                        path = glob.escape(os.path.join(base, start))
                        patterns.update([path] if start == named else [f"{path}*", f"{path}/*"])
        patterns.update(glob.escape(folder) + "/**" for folder in folders)
        return self.any_line(patterns, SETS_CONNECTION)

    def any_line(self, patterns: set[str], wanted: re.Pattern[str]) -> bool:
        paths = (path for each in patterns for path in glob.glob(each, recursive=True))
        for path in filter(os.path.isfile, paths):
            self.reading.files.add(path)
            with open(path, encoding="utf-8", errors="replace") as file:
                if any(wanted.search(line.split("#")[0]) for line in file):
                    return True
        return False

    def roles(self, play: Any, tasks: list[Any]) -> set[str]:
        """Their folders. A role that is included by a plain name, with no condition, must exist."""
        roles = {task._role._role_path for task in tasks if task._role}
        for role in play.get_roles():
            roles.update(each._role_path for each in [role, *role.get_all_dependencies()])
        for task in tasks:
            name = getattr(task, "_role_name", None)
            if not name or "{" in name:
                continue
            try:
                found = RoleInclude.load(
                    name,
                    play=play,
                    variable_manager=self.manager,
                    loader=self.loader,
                    collection_list=task.collections,
                    current_role_path=task._role and os.path.dirname(task._role._role_path),
                )
            except Exception:
                if not task.when and "never" not in task.tags:
                    raise
                # It may appear later.
                self.reading.volatile = True
                continue
            roles.add(found._role_path)
        return {os.path.abspath(role) for role in roles}
