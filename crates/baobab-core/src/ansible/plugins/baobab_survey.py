"""An action plugin that answers, in one start of Ansible, all that baobab asks about a lab.

It loads the inventory and the playbooks with Ansible's own code and runs nothing. The question and the
answer are JSON files beside the playbook that calls it.
"""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import ansible
from ansible import constants
from ansible.inventory.manager import InventoryManager
from ansible.playbook import Playbook
from ansible.playbook.role.include import RoleInclude
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import connection_loader
from ansible.release import __version__
from ansible.template import Templar
from ansible.vars.manager import VariableManager

C: Any = constants
SSH_OPTIONS = (
    "host", "port", "remote_user", "private_key_file", "ssh_args", "ssh_common_args", "ssh_extra_args",
    "ssh_executable",
)  # fmt: skip
SETTINGS = (
    "DEFAULT_FORKS", "DEFAULT_STRATEGY", "DEFAULT_GATHERING", "DEFAULT_CALLBACK_PLUGIN_PATH",
    "DEFAULT_STRATEGY_PLUGIN_PATH", "DEFAULT_ROLES_PATH", "DEFAULT_MODULE_PATH", "DEFAULT_FILTER_PLUGIN_PATH",
    "TAGS_RUN", "TAGS_SKIP",
)  # fmt: skip
# Variables that say how this run was started, or that baobab tracks by other means.
UNTRACKED = re.compile(
    r"(ansible_(playbook_python|config_file|version|facts|inventory_sources|limit|forks|verbosity|check_mode"
    r"|diff_mode|run_tags|skip_tags)|inventory_(dir|file)|playbook_dir|groups|hostvars|omit|vars"
    r"|baobab_dns|baobab_dns_records)$"
)


def _plain(value: Any) -> Any:
    """A variable as written. An encrypted value stands for itself, and stays shut."""
    ciphertext = getattr(value, "_ciphertext", None)
    if ciphertext is not None:
        return str(ciphertext)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, (str, int, float)) else str(value)


def _revealed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _revealed(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_revealed(item) for item in value]
    return value if value is None or isinstance(value, (int, float)) else str(value)


def _tasks(blocks: Any) -> Iterator[Any]:
    for block in blocks:
        if hasattr(block, "block"):
            yield from _tasks([*block.block, *block.rescue, *block.always])
        else:
            yield block


def _mitogen() -> str | None:
    """Its strategy plugins' folder. Importing the loaders is how Mitogen tests Ansible's version."""
    try:
        return os.path.join(os.path.dirname(str(importlib.import_module("ansible_mitogen.loaders").__file__)), "plugins", "strategy")
    except Exception:
        return None


class Survey:
    def __init__(self, loader: Any, question: dict[str, Any]) -> None:
        self.loader, self.question = loader, question
        self.problems: dict[str, dict[str, Any]] = {}
        self.volatile = False
        self.inventory = InventoryManager(loader=loader, sources=[question["inventory"]])
        self.manager = VariableManager(loader=loader, inventory=self.inventory)
        # For each stage and host, the first play that reaches it.
        self.first_play: dict[tuple[str, str], Any] = {}
        for host in self.inventory.hosts.values():
            host.vars["inventory_dir"] = question["inventory_dir"]

    def problem(self, place: str, error: BaseException) -> None:
        words = str(error)
        origin = getattr(getattr(error, "obj", None), "ansible_pos", None)
        context = getattr(error, "_formatted_source_context", None) or (origin and f"{origin[0]}:{origin[1]}") or ""
        vault = bool(re.search("decrypt|vault secret|vault password|vault format", words, re.IGNORECASE))
        self.problems.setdefault(words, {"place": place, "words": f"{words}\n{context}".strip(), "vault": vault})

    def playbook(self, stage: str, path: str) -> list[dict[str, Any]]:
        plays = Playbook.load(path, variable_manager=self.manager, loader=self.loader).get_plays()
        return [self.play(stage, play, os.path.dirname(path)) for play in plays]

    def play(self, stage: str, play: Any, folder: str) -> dict[str, Any]:
        self.loader.set_basedir(play._included_path or folder)
        play.baobab_dir = self.loader.get_basedir()
        pattern = play.hosts
        if "{" in str(pattern):
            self.volatile |= "(" in str(pattern)
            pattern = Templar(loader=self.loader, variables=self.manager.get_vars(play=play)).template(pattern)
        hosts = [host.get_name() for host in self.inventory.get_hosts(pattern)]
        for name in hosts:
            self.first_play.setdefault((stage, name), play)
        tasks = list(_tasks(play.compile()))
        roles = {task._role._role_path for task in tasks if task._role}
        for role in play.get_roles():
            roles.update(each._role_path for each in [role, *role.get_all_dependencies()])
        for task in tasks:
            name = getattr(task, "_role_name", None)
            if name and "{" not in name:
                found = RoleInclude.load(
                    name, play=play, variable_manager=self.manager, loader=self.loader, collection_list=task.collections,
                    current_role_path=os.path.dirname(task._role._role_path) if task._role else None,
                )  # fmt: skip
                roles.add(found._role_path)
        gathers = play.gather_facts is not False
        return {
            "pattern": pattern if isinstance(pattern, str) else ",".join(map(str, pattern)),
            "hosts": hosts,
            "roles": sorted(roles),
            "dir": os.path.abspath(play.baobab_dir),
            "facts": json.dumps(_plain(play.gather_subset)) if gathers else None,
            "idle": not gathers and all(task.action in C._ACTION_META for task in tasks),
            "grows": any(task.action in (*C._ACTION_ADD_HOST, *C._ACTION_GROUP_BY) for task in tasks),
        }

    def resolve(self, templar: Any, value: Any) -> Any:
        """Fails on an undefined variable, and notes that a lookup's answer may not be cached."""
        if "{" not in str(_plain(value)):
            return _revealed(value)
        self.volatile |= "(" in str(_plain(value))
        return _revealed(templar.template(value))

    def connection(self, variables: Any, play: Any) -> dict[str, Any]:
        templar = Templar(loader=self.loader, variables=variables)
        found: dict[str, Any] = {}
        for option in SSH_OPTIONS:
            value, origin = C.config.get_config_value_and_origin(
                option, plugin_type="connection", plugin_name="ssh", variables=variables
            )
            if play and option in ("port", "remote_user") and not origin.startswith("var"):
                value = getattr(play, option) or value
            found[option] = None if value is None else str(self.resolve(templar, value))
        kind = variables.get("ansible_connection") or (play and play.connection) or C.DEFAULT_TRANSPORT
        found["kind"] = str(self.resolve(templar, kind)).rsplit(".", 1)[-1]
        found["password"] = any(name in variables for name in ("ansible_password", "ansible_ssh_pass", "ansible_ssh_password"))
        return found

    def variables(self, host: Any, folder: str, play: Any = None) -> Any:
        """Vars plugins also read group_vars and host_vars beside the playbook."""
        self.loader.set_basedir(folder)
        try:
            return self.manager.get_vars(host=host, play=play, include_hostvars=False)
        except Exception as error:
            self.problem("the variables", error)
            return host.get_vars()

    def host(self, host: Any, folders: list[str]) -> dict[str, Any]:
        name = host.get_name()
        by_folder = {folder: self.variables(host, folder) for folder in folders}
        tracked = [{key: _plain(value) for key, value in each.items() if not UNTRACKED.match(key)} for each in by_folder.values()]
        text = json.dumps(tracked, sort_keys=True)
        # The path of the key is baobab's own, and leads to nothing that a play reads.
        searched = re.sub(r'"ansible_ssh_private_key_file": "[^"]*"', "", text)
        answer: dict[str, Any] = {
            "groups": sorted(group.get_name() for group in host.get_groups()),
            "vars_digest": hashlib.sha256(text.encode()).hexdigest()[:32],
            "mentions": sorted(key for key, pattern in self.question["mentions"].items() if re.search(pattern, searched)),
            "lookups": sorted(set(re.findall(self.question["lookup"], text))),
            "file": host.vars.get("inventory_file"),
        }
        variables = by_folder[folders[0]]
        try:
            for stage, key in (("site", "connection"), ("bootstrap", "first_connection")):
                play = self.first_play.get((stage, name))
                if play and (play.vars or play.vars_files or play.remote_user or play.port or play._ds.get("connection")):
                    try:
                        answer[key] = self.connection(self.variables(host, play.baobab_dir, play), play)
                    except Exception:
                        # A play's variables may rest on facts, which only a run has.
                        continue
            if "connection" not in answer:
                answer["connection"] = self.connection(variables, None)
            templar = Templar(loader=self.loader, variables=variables)
            wanted = [key for key in self.question["host_vars"] if key in variables]
            answer["vars"] = {key: self.resolve(templar, variables[key]) for key in wanted}
        except Exception as error:
            self.problem(f"the connection variables of {name}", error)
        if name in self.question["shadow_hosts"]:
            shared = self.question["shared"]
            answer["shadowed"] = sorted(key for key, value in shared.items() if _plain(variables.get(key)) != value)
        return answer

    def by_hand(self) -> dict[str, Any]:
        """What the hand-kept files alone say of the generated hosts."""
        if not self.question["hand_kept"]:
            return {}
        hosts = InventoryManager(loader=self.loader, sources=self.question["hand_kept"]).hosts
        keys = ("ansible_host", "baobab_ip", "inventory_file")
        return {name: {key: str(_plain(host.vars[key])) for key in keys if key in host.vars} for name, host in hosts.items()}

    def answer(self) -> dict[str, Any]:
        playbooks = {}
        for stage, path in self.question["playbooks"]:
            try:
                playbooks[path] = self.playbook(stage, path)
            except Exception as error:
                self.problem(path, error)
        folders = [play["dir"] for plays in playbooks.values() for play in plays]
        folders = list(dict.fromkeys([self.question["site_dir"], *folders]))
        connection_loader.get("ssh", class_only=True)
        hosts = {name: self.host(host, folders) for name, host in self.inventory.hosts.items()}
        limited = None
        if self.question["limit"]:
            self.inventory.subset(self.question["limit"])
            self.volatile |= "@" in self.question["limit"]
            limited = [host.get_name() for host in self.inventory.get_hosts(["all", "localhost"])]
        settings = {name: C.config.get_config_value_and_origin(name) for name in SETTINGS}
        pipelining = C.config.get_config_value_and_origin("pipelining", plugin_type="connection", plugin_name="ssh")
        return {
            "ansible_version": __version__,
            "installed_in": os.path.dirname(os.path.dirname(str(ansible.__file__))),
            "config_file": C.CONFIG_FILE,
            "settings": {name: _plain(value) for name, (value, _) in settings.items()},
            "users_own": [name for name, (_, origin) in {**settings, "PIPELINING": pipelining}.items() if origin != "default"],
            "ssh_args": C.config.get_config_value("ssh_args", plugin_type="connection", plugin_name="ssh") or "",
            "mitogen": _mitogen() if self.question["accelerate"] else None,
            "hosts": hosts,
            "by_hand": self.by_hand(),
            "playbooks": playbooks,
            "limited": limited,
            "read": sorted(self.loader._FILE_CACHE),
            "volatile": self.volatile,
            "problems": list(self.problems.values()),
        }


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        folder = self._loader.get_basedir()
        with open(os.path.join(folder, "question.json"), encoding="utf-8") as file:
            question = json.load(file)
        try:
            if "reveal" in question:
                answer = {"answer": _revealed(self._loader.load_from_file(question["reveal"]) or {})}
            else:
                answer = {"answer": Survey(self._loader, question).answer()}
        except Exception as error:
            answer = {"error": str(error)}
        descriptor = os.open(os.path.join(folder, "answer.json"), os.O_WRONLY | os.O_CREAT, 0o600)
        with open(descriptor, "w", encoding="utf-8") as file:
            json.dump(answer, file)
        return {"changed": False}
