"""An action plugin that answers, in one start of Ansible, all that baobab asks about a lab.

It loads the inventory and the playbooks with Ansible's own code and runs no task. The question and
the answer are JSON files beside the playbook that calls it.
"""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import ansible.template
from ansible import constants as C
from ansible import context
from ansible.inventory.data import InventoryData
from ansible.inventory.manager import InventoryManager
from ansible.playbook import Playbook
from ansible.playbook.role.include import RoleInclude
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import connection_loader, inventory_loader, lookup_loader
from ansible.release import __version__
from ansible.template import Templar
from ansible.utils.display import Display
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

SSH_OPTIONS = (
    "host", "port", "remote_user", "private_key_file", "ssh_args", "ssh_common_args",
    "ssh_extra_args", "ssh_executable",
)  # fmt: skip
PASSWORDS = ("ansible_password", "ansible_ssh_pass", "ansible_ssh_password")
SETTINGS = (
    "DEFAULT_FORKS", "DEFAULT_STRATEGY", "DEFAULT_GATHERING", "DEFAULT_CALLBACK_PLUGIN_PATH",
    "DEFAULT_STRATEGY_PLUGIN_PATH", "DEFAULT_ROLES_PATH", "DEFAULT_MODULE_PATH",
    "DEFAULT_FILTER_PLUGIN_PATH", "TAGS_RUN", "TAGS_SKIP",
)  # fmt: skip
# Variables that say how this run was started, or that baobab tracks by other means.
UNTRACKED = frozenset((
    "ansible_playbook_python", "ansible_config_file", "ansible_version", "ansible_facts",
    "ansible_inventory_sources", "ansible_limit", "ansible_forks", "ansible_verbosity",
    "ansible_check_mode", "ansible_diff_mode", "ansible_run_tags", "ansible_skip_tags",
    "inventory_dir", "inventory_file", "playbook_dir", "groups", "hostvars", "omit", "vars",
    "baobab_dns_records",
))  # fmt: skip
# Their paths are baobab's own, and lead to nothing that it doesn't track.
UNSEARCHED = ("ansible_ssh_private_key_file", "baobab_dns")
SERVES = "baobab_dns.group in group_names"
KNOWS_TRUST = hasattr(ansible.template, "trust_as_template")
PLACEHOLDER = re.compile(r"\{\{ *(\w+) *\}\}")
PASSED_OVER = re.compile("^Skipping (?!empty)|duplicate")
VAULT_WORDS = re.compile("decrypt|vault secret|vault password|vault format", re.IGNORECASE)


def _plain(value: Any, reveal: bool = False) -> Any:
    """A value for JSON. Unless it is to be revealed, an encrypted one stands for itself."""
    if not reveal and hasattr(value, "_ciphertext"):
        return str(value._ciphertext)
    if isinstance(value, Mapping):
        return {str(key): _plain(item, reveal) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item, reveal) for item in value]
    return value if value is None or isinstance(value, (int, float)) else str(value)


def _tasks(blocks: Any) -> Iterator[Any]:
    for block in blocks:
        if hasattr(block, "block"):
            yield from _tasks([*block.block, *block.rescue, *block.always])
        else:
            yield block


def _words(error: BaseException) -> str:
    """An error's message and its place in a file, which Ansible 2.19 keeps apart."""
    cause: BaseException | None = error
    place = ""
    while cause:
        place = getattr(cause, "_formatted_source_context", None) or place
        cause = cause.__cause__
    return f"{error}\n{place}".strip()


def _servers_roles(tasks: list[Any]) -> set[str]:
    """The folders of roles whose every task is for DNS servers alone."""
    own = [task for task in tasks if task._role and not task.implicit]
    others = {task._role._role_path for task in own if SERVES not in task.when}
    return {os.path.abspath(path) for path in {task._role._role_path for task in own} - others}


def _mitogen() -> str | None:
    """Its strategy plugins' folder. Importing the loaders is how it tests Ansible's version."""
    try:
        loaders = importlib.import_module("ansible_mitogen.loaders")
    except Exception:
        return None
    return os.path.join(os.path.dirname(str(loaders.__file__)), "plugins", "strategy")


def _ssh_setting(option: str, variables: Any = None) -> Any:
    return C.config.get_config_value_and_origin(
        option, plugin_type="connection", plugin_name="ssh", variables=variables
    )


def _users_ssh_setting(option: str) -> Any:
    """Leaves out the command line: it is baobab's, and in Ansible 2.14 always has a timeout."""
    arguments, context.CLIARGS = context.CLIARGS, {}
    try:
        return _ssh_setting(option)
    finally:
        context.CLIARGS = arguments


class Inventory(InventoryManager):  # type: ignore[misc]
    """Reads on past a source that fails, and keeps Ansible's words for what it passes over."""

    def __init__(self, loader: Any, sources: list[str]) -> None:
        self.faults: dict[str, BaseException] = {}
        self.warnings: list[tuple[str, str]] = []
        super().__init__(loader=loader, sources=sources)

    def parse_source(self, source: str, cache: bool = False) -> Any:
        def note(msg: str, *_: Any, **__: Any) -> None:
            if PASSED_OVER.search(msg):
                self.warnings.append((source, str(msg)))

        display = Display()
        usual, display.warning = display.warning, note
        try:
            return super().parse_source(source, cache=cache)
        except Exception as error:
            self.faults[source] = self.cause(source) or error
            return False
        finally:
            display.warning = usual

    def cause(self, source: str) -> BaseException | None:
        """Ansible lists what every plugin thought of the file. Only one of them is of use."""
        kind = "script" if os.access(source, os.X_OK) else "ini"
        try:
            if source.endswith((".yml", ".yaml", ".json")):
                kind = "auto" if "plugin" in (self._loader.load_from_file(source) or {}) else "yaml"
            inventory_loader.get(kind).parse(InventoryData(), self._loader, source)
        except Exception as error:
            return error
        return None


class Survey:
    def __init__(self, loader: Any, question: dict[str, Any]) -> None:
        self.loader, self.question = loader, question
        self.problems: dict[str, dict[str, Any]] = {}
        self.read: set[str] = set()
        self.opening = ""
        self.volatile = False
        self.watch()
        self.parse_once(os.path.join(question["inventory"], "hosts.yml"))
        self.inventory = Inventory(loader, [question["inventory"]])
        for source, error in self.inventory.faults.items():
            self.problem(source, error)
        self.manager = VariableManager(loader=loader, inventory=self.inventory)
        # This gives the manager its `hostvars`.
        HostVars(self.inventory, self.manager, loader)
        # By host and stage, the play that says best how the host is reached.
        self.plays: dict[str, dict[str, Any]] = {}
        # By a value's identity, what it comes to. Most values are shared by many hosts.
        self.digested: dict[int, tuple[Any, str, set[str], set[str]]] = {}
        self.resolved: dict[tuple[int, str], tuple[Any, Any]] = {}
        for host in self.inventory.hosts.values():
            host.vars["inventory_dir"] = question["inventory_dir"]
        connection_loader.get("ssh", class_only=True)
        options = C.config.get_configuration_definitions("connection", "ssh")
        self.ssh_defaults = {option: _ssh_setting(option)[0] for option in SSH_OPTIONS}
        self.ssh_variables = {
            option: [each["name"] for each in options[option].get("vars", [])]
            for option in SSH_OPTIONS
        }

    def watch(self) -> None:
        """Notes each file that is read, and what no file vouches for: a lookup, or a password."""
        contents, lookup = self.loader._get_file_contents, lookup_loader.get

        def noting_contents(path: Any) -> Any:
            self.opening = os.path.abspath(self.loader.path_dwim(os.fsdecode(path)))
            self.read.add(self.opening)
            content, was_plain = contents(path)
            self.opening = ""
            # A password that baobab gives is part of its cache's key.
            if not was_plain and "BAOBAB_VAULT_PASSWORD" not in os.environ:
                password = C.DEFAULT_VAULT_PASSWORD_FILE
                if password and os.path.isfile(password) and not os.access(password, os.X_OK):
                    self.read.add(password)
                else:
                    self.volatile = True
            return content, was_plain

        def noting_lookup(*args: Any, **keywords: Any) -> Any:
            self.volatile = True
            return lookup(*args, **keywords)

        self.loader._get_file_contents, lookup_loader.get = noting_contents, noting_lookup

    def parse_once(self, path: str) -> None:
        """Two inventory plugins would each parse and deep-copy the file: half of a large survey."""
        load = self.loader.load_from_file

        def loading(file_name: Any, *args: Any, **keywords: Any) -> Any:
            if file_name != path:
                return load(file_name, *args, **keywords)
            trust = {"trusted_as_template": True} if KNOWS_TRUST else {}
            return load(file_name, unsafe=True, **trust)

        self.loader.load_from_file = loading

    def problem(self, place: str, error: BaseException) -> None:
        vault = bool(VAULT_WORDS.search(str(error)))
        # Ansible 2.19 doesn't say which file stayed shut.
        place = (vault and self.opening) or place
        fault = {"place": place, "words": _words(error), "vault": vault}
        self.problems.setdefault(place if vault else _words(error), fault)

    def playbook(self, stage: str, path: str) -> list[dict[str, Any]]:
        self.read.add(path)
        plays = Playbook.load(path, variable_manager=self.manager, loader=self.loader).get_plays()
        return [self.play(stage, play, os.path.dirname(path)) for play in plays]

    def play(self, stage: str, play: Any, folder: str) -> dict[str, Any]:
        self.loader.set_basedir(play._included_path or folder)
        play.baobab_dir = os.path.abspath(self.loader.get_basedir())
        variables = self.manager.get_vars(play=play)
        pattern = self.resolve(variables, play.hosts)
        if not pattern:
            raise ValueError(f"the play {play.get_name()!r} names no hosts")
        hosts = [host.get_name() for host in self.inventory.get_hosts(pattern)]
        play.baobab_hosts = hosts
        for name in hosts:
            known = self.plays.setdefault(name, {}).get(stage)
            if not known or known._ds.get("connection") == "local":
                self.plays[name][stage] = play
        tasks = list(_tasks(play.compile()))
        gathers = play.gather_facts is not False
        return {
            "pattern": pattern if isinstance(pattern, str) else ",".join(map(str, pattern)),
            "hosts": hosts,
            "roles": sorted(self.roles(play, tasks)),
            "servers_roles": sorted(_servers_roles(tasks)),
            "dir": play.baobab_dir,
            "facts": json.dumps(_plain(play.gather_subset)) if gathers else None,
            "idle": not gathers and all(task.action in C._ACTION_META for task in tasks),
            "grows": any(task.action.endswith(("add_host", "group_by")) for task in tasks),
        }

    def roles(self, play: Any, tasks: list[Any]) -> set[str]:
        """Their folders. A role that is included by a plain name must exist too."""
        roles = {task._role._role_path for task in tasks if task._role}
        for role in play.get_roles():
            roles.update(each._role_path for each in [role, *role.get_all_dependencies()])
        for task in tasks:
            name = getattr(task, "_role_name", None)
            if name and "{" not in name:
                found = RoleInclude.load(
                    name,
                    play=play,
                    variable_manager=self.manager,
                    loader=self.loader,
                    collection_list=task.collections,
                    current_role_path=task._role and os.path.dirname(task._role._role_path),
                )
                roles.add(found._role_path)
        return {os.path.abspath(role) for role in roles}

    def resolve(self, variables: Any, value: Any) -> Any:
        """Fails on an undefined variable."""
        text = str(_plain(value))
        if "{" not in text:
            return _plain(value, reveal=True)
        # Compiling is slow, and a group's template of plain variables often has one answer.
        filling = str([_plain(variables.get(name)) for name in PLACEHOLDER.findall(text)])
        key = (id(value), filling)
        if key not in self.resolved or "{" in PLACEHOLDER.sub("", text) + filling:
            answer = Templar(loader=self.loader, variables=variables).template(value)
            self.resolved[key] = (value, _plain(answer, reveal=True))
        return self.resolved[key][1]

    def connection(self, variables: Any, play: Any) -> dict[str, Any]:
        kind = variables.get("ansible_connection") or (play and play.connection)
        kind = str(self.resolve(variables, kind or C.DEFAULT_TRANSPORT)).rsplit(".", 1)[-1]
        found: dict[str, Any] = {
            "kind": kind,
            "password": any(name in variables for name in PASSWORDS),
        }
        for option, names in self.ssh_variables.items():
            keyword = play and option in ("port", "remote_user") and getattr(play, option)
            # Of an option's several variables, the last that is set wins.
            given = [variables[name] for name in names if variables.get(name) is not None]
            value = given[-1] if given else keyword or self.ssh_defaults[option]
            found[option] = str(self.resolve(variables, value) or "") or None
        # To Ansible ~ is $HOME, and to ssh the account's folder.
        if found["private_key_file"]:
            found["private_key_file"] = os.path.expanduser(found["private_key_file"])
        return found

    def connection_in(self, host: Any, play: Any, variables: Any) -> dict[str, Any]:
        """A play's variables are costly and may rest on facts, so only some plays' are asked."""
        own = ("vars", "vars_files", "remote_user", "port", "connection")
        if play and any(play._ds.get(key) for key in own):
            try:
                return self.connection(self.variables(host, play.baobab_dir, play), play)
            except Exception:
                return self.connection(variables, None)
        try:
            return self.connection(variables, None)
        except Exception:
            if not play:
                raise
            # A role's defaults may hold what was missing.
            return self.connection(self.variables(host, play.baobab_dir, play), play)

    def variables(self, host: Any, folder: str, play: Any = None) -> Any:
        """Vars plugins also read group_vars and host_vars beside the playbook."""
        self.loader.set_basedir(folder)
        # Given the play's hosts, the manager doesn't list them again for each one.
        hosts = play and play.baobab_hosts
        try:
            return self.manager.get_vars(host=host, play=play, _hosts=hosts, _hosts_all=hosts)
        except Exception as error:
            self.problem("the variables", error)
            return host.get_vars()

    def digest(self, value: Any) -> tuple[Any, str, set[str], set[str]]:
        """The value itself, so that its identity lasts, its digest, its mentions and lookups."""
        if id(value) not in self.digested:
            text = json.dumps(_plain(value), sort_keys=True)
            patterns = self.question["mentions"].items()
            self.digested[id(value)] = (
                value,
                hashlib.sha256(text.encode()).hexdigest(),
                {key for key, pattern in patterns if re.search(pattern, text)},
                set(re.findall(self.question["lookup"], text)),
            )
        return self.digested[id(value)]

    def inputs(self, by_folder: list[Any]) -> dict[str, Any]:
        whole = hashlib.sha256()
        mentions: set[str] = set()
        lookups: set[str] = set()
        for variables in by_folder:
            for name in sorted(variables.keys() - UNTRACKED, key=str):
                _, digest, mentioned, looked_up = self.digest(variables[name])
                whole.update(f"{name}={digest};".encode())
                if name not in UNSEARCHED:
                    mentions |= mentioned
                    lookups |= looked_up
        return {
            "vars_digest": whole.hexdigest()[:32],
            "mentions": sorted(mentions),
            "lookups": sorted(lookups),
        }

    def host(self, host: Any, folders: list[str]) -> dict[str, Any]:
        name = host.get_name()
        by_folder = [self.variables(host, folder) for folder in folders]
        variables, plays = by_folder[0], self.plays.get(name, {})
        answer = self.inputs(by_folder)
        answer["groups"] = sorted(group.get_name() for group in host.get_groups())
        answer["file"] = host.vars.get("inventory_file")
        self.loader.set_basedir(folders[0])
        try:
            wanted = [key for key in self.question["host_vars"] if key in variables]
            answer["vars"] = {key: self.resolve(variables, variables[key]) for key in wanted}
            others = (play for stage, play in plays.items() if stage != "bootstrap")
            usual = plays.get("site") or next(others, None)
            answer["connection"] = self.connection_in(host, usual, variables)
            if "bootstrap" in plays:
                first = self.connection_in(host, plays["bootstrap"], variables)
                answer["first_connection"] = None if first == answer["connection"] else first
        except Exception as error:
            # Ansible never looks at the variables of a host that no play reaches.
            if plays:
                self.problem(f"the connection variables of {name}", error)
        shared = self.question["shared"].items()
        answer["shadowed"] = sorted(
            key for key, value in shared if key in variables and _plain(variables[key]) != value
        )
        return answer

    def by_hand(self) -> dict[str, Any]:
        """What the hand-kept files alone say of their hosts."""
        if not self.question["hand_kept"]:
            return {}
        hosts = Inventory(self.loader, self.question["hand_kept"]).hosts
        keys = ("ansible_host", "baobab_ip", "inventory_file")
        return {
            name: {key: str(_plain(host.vars[key])) for key in keys if host.vars.get(key)}
            for name, host in hosts.items()
        }

    def limited(self) -> list[str] | None:
        if not self.question["limit"]:
            return None
        self.inventory.subset(self.question["limit"])
        self.volatile |= "@" in self.question["limit"]
        return [host.get_name() for host in self.inventory.get_hosts(["all", "localhost"])]

    def answer(self) -> dict[str, Any]:
        playbooks = {}
        for stage, path in self.question["playbooks"]:
            try:
                playbooks[path] = self.playbook(stage, path)
            except Exception as error:
                self.problem(path, error)
        folders = [play["dir"] for plays in playbooks.values() for play in plays]
        folders = list(dict.fromkeys([self.question["site_dir"], *folders]))
        hosts = {name: self.host(host, folders) for name, host in self.inventory.hosts.items()}
        settings = {name: C.config.get_config_value_and_origin(name) for name in SETTINGS}
        origins = settings | {
            name.upper(): _users_ssh_setting(name) for name in ("pipelining", "timeout")
        }
        return {
            "ansible_version": __version__,
            "installed_in": os.path.dirname(os.path.dirname(str(ansible.__file__))),
            "config_file": C.CONFIG_FILE,
            "settings": {name: _plain(getattr(C, name)) for name in SETTINGS},
            "users_own": [name for name, (_, origin) in origins.items() if origin != "default"],
            "ssh_args": self.ssh_defaults["ssh_args"] or "",
            "mitogen": _mitogen() if self.question["accelerate"] else None,
            "hosts": hosts,
            "by_hand": self.by_hand(),
            "playbooks": playbooks,
            "limited": self.limited(),
            "read": sorted(self.read),
            "volatile": self.volatile,
            "warnings": self.inventory.warnings,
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
                content = self._loader.load_from_file(question["reveal"])
                answer = {"answer": _plain(content or {}, reveal=True)}
            else:
                answer = {"answer": Survey(self._loader, question).answer()}
        except Exception as error:
            answer = {"error": _words(error)}
        descriptor = os.open(os.path.join(folder, "answer.json"), os.O_WRONLY | os.O_CREAT, 0o600)
        with open(descriptor, "w", encoding="utf-8") as file:
            json.dump(answer, file)
        return {"changed": False}
