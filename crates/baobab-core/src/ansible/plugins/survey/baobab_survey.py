"""An action plugin that answers, in one start of Ansible, all that baobab asks about a lab.

It loads the inventory and the playbooks with Ansible's own code and runs no task. The question and
the answer are JSON files beside the playbook that calls it.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import json
import os
import re
import sys
from typing import Any

sys.path.insert(0, os.path.dirname(__file__))

import ansible
from ansible import constants as C
from ansible import context
from ansible.cli.playbook import PlaybookCLI
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import add_all_plugin_dirs, callback_loader, vars_loader
from ansible.release import __version__
from ansible.utils.collection_loader import AnsibleCollectionConfig
from ansible.utils.context_objects import CLIArgs
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager
from baobab_connections import Connections, users_setting
from baobab_plays import Plays
from baobab_reading import Reading, exact, plain, vault_values, words
from baobab_sources import Inventory

SETTINGS = (
    "DEFAULT_FORKS", "DEFAULT_STRATEGY", "DEFAULT_GATHERING", "DEFAULT_CALLBACK_PLUGIN_PATH",
    "DEFAULT_STRATEGY_PLUGIN_PATH", "DEFAULT_ROLES_PATH", "DEFAULT_MODULE_PATH",
    "DEFAULT_MODULE_UTILS_PATH", "DEFAULT_ACTION_PLUGIN_PATH", "DEFAULT_FILTER_PLUGIN_PATH",
    "DEFAULT_TEST_PLUGIN_PATH", "DEFAULT_LOOKUP_PLUGIN_PATH", "TAGS_RUN", "TAGS_SKIP",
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
# Of a generated host, baobab knows these already.
FROM_TERRAFORM = ("ansible_host", "baobab_ip", "baobab_ipv6", "baobab_aliases")
WITHHELD = ("DEFAULT_CALLBACK_PLUGIN_PATH", "DEFAULT_VARS_PLUGIN_PATH", "VARIABLE_PLUGINS_ENABLED")
NEEDS_ENABLING = ("REQUIRES_ENABLED", "REQUIRES_WHITELIST")
PLAYS_HOSTS = ("ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch", "play_hosts")


def _mitogen() -> str | None:
    """Its strategy plugins' folder. Importing the loaders is how it tests Ansible's version."""
    try:
        loaders = importlib.import_module("ansible_mitogen.loaders")
    except Exception:
        return None
    return os.path.join(os.path.dirname(str(loaders.__file__)), "plugins", "strategy")


def _restore_plugins() -> None:
    """This Ansible was started without some of the user's plugins, which the survey must know."""
    for variable, own in json.loads(os.environ.pop("BAOBAB_WITHHELD")).items():
        del os.environ[variable]
        if own is not None:
            os.environ[variable] = own
    for name in WITHHELD:
        setattr(C, name, C.config.get_config_value(name))
    callback_loader.config, callback_loader._paths = C.DEFAULT_CALLBACK_PLUGIN_PATH, None
    vars_loader.config, vars_loader._paths = C.DEFAULT_VARS_PLUGIN_PATH, None


def _start_as(arguments: list[str], playbooks: list[str]) -> None:
    """Makes this Ansible one that was given these arguments and playbooks."""
    cli = PlaybookCLI(["ansible-playbook"])
    cli.init_parser()
    # Arguments that Ansible refuses are for the run to report.
    with contextlib.suppress(SystemExit):
        options, _ = cli.parser.parse_known_args([*arguments, "playbook"])
        context.CLIARGS = CLIArgs.from_options(cli.post_process_args(options))
    folders = list(dict.fromkeys(os.path.dirname(path) for path in playbooks))
    for folder in folders:
        add_all_plugin_dirs(folder)
    AnsibleCollectionConfig.playbook_paths = folders


class Survey:
    def __init__(self, loader: Any, question: dict[str, Any]) -> None:
        self.loader, self.question = loader, question
        self.reading = Reading(loader, question)
        _start_as(question["arguments"], [path for _, path in question["playbooks"]])
        _restore_plugins()
        self.watch_vars_plugins()
        self.inventory = Inventory(self.reading, list(context.CLIARGS["inventory"]))
        self.manager = self.variable_manager()
        # This gives the manager its `hostvars`.
        HostVars(self.inventory, self.manager, loader)
        self.plays = Plays(self.reading, self.inventory, self.manager)
        self.connections = Connections(self.reading)
        # By a value's identity, what it comes to. Most values are shared by many hosts.
        self.digested: dict[int, tuple[Any, str, set[str], set[str]]] = {}

    def watch_vars_plugins(self) -> None:
        """Any but Ansible's own may read anything, decrypt it, or start a program."""
        # One in a folder of plugins runs without being enabled.
        plugins = {
            plugin.__module__.rsplit(".", 1)[-1]: plugin
            for plugin in vars_loader.all(class_only=True)
            if not any(getattr(plugin, need, False) for need in NEEDS_ENABLING)
        }
        for name in C.VARIABLE_PLUGINS_ENABLED:
            if name and not name.endswith("host_group_vars"):
                plugins[name] = vars_loader.get(name, class_only=True)
        # Ansible lists the plugins anew only when it has no paths.
        vars_loader._paths = None
        self.reading.volatile |= bool(plugins)
        for name, plugin in plugins.items() if self.question["sealed"] else ():
            self.reading.unchecked.add(f"the vars plugin {name} was not run")
            self.reading.lacks_variables = True
            if plugin:
                plugin.get_vars = lambda *_, **__: {}

    def variable_manager(self) -> Any:
        """It reads the extra variables, relative to the folder that Ansible runs in."""
        self.loader.set_basedir(os.getcwd())
        self.reading.blank = b"{}"
        try:
            return VariableManager(loader=self.loader, inventory=self.inventory)
        except Exception as error:
            self.reading.problem("the extra variables", error)
            context.CLIARGS = CLIArgs({**context.CLIARGS, "extra_vars": ()})
            return VariableManager(loader=self.loader, inventory=self.inventory)
        finally:
            self.reading.blank = b""

    def variables(self, host: Any, folder: str, play: Any = None) -> Any:
        """Vars plugins also read group_vars and host_vars beside the playbook."""
        self.loader.set_basedir(folder)
        # The manager would copy the list of the play's hosts for each one of them.
        alone = play and [host.get_name()]
        try:
            found = self.manager.get_vars(host=host, play=play, _hosts=alone, _hosts_all=alone)
        except Exception as error:
            # A play's vars_files may be named by facts.
            if play:
                return self.variables(host, folder)
            self.reading.problem("the variables", error)
            return host.get_vars()
        if play:
            found.update(dict.fromkeys(PLAYS_HOSTS, play.baobab_hosts))
        return found

    def digest(self, value: Any) -> tuple[Any, str, set[str], set[str]]:
        """The value itself, so that its identity lasts, its digest, its mentions and lookups."""
        if id(value) not in self.digested:
            # A map's order counts, since a template sees it.
            text = json.dumps(exact(value))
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

    def ways(self, host: Any, by_folder: dict[str, Any]) -> dict[str, Any]:
        """How the host is reached. What can't be worked out is left to the run, if it may tell."""
        name, plays = host.get_name(), self.plays.by_host.get(host.get_name(), {})
        others = (play for stage, play in plays.items() if stage != "bootstrap")
        usual = plays.get("site") or next(others, None)

        def way(play: Any) -> dict[str, Any]:
            folder = play.baobab_dir if play else self.question["site_dir"]
            self.loader.set_basedir(folder)
            try:
                variables = by_folder[folder]
                return self.connections.of(
                    variables, play, lambda _: self.variables(host, folder, play)
                )
            except Exception as error:
                # Facts are gathered before anything could set what is missing.
                if play and play.baobab_is_first and play.gather_facts is not False:
                    is_certain = "undefined" in str(error) and not play.vars_prompt
                    if is_certain:
                        self.reading.problem(f"the connection variables of {name}", error)
                return {"unknown": words(error).splitlines()[0]}

        connection = way(usual)
        first = way(plays["bootstrap"]) if "bootstrap" in plays else connection
        return {
            "connection": connection,
            "first_connection": None if first == connection else first,
            "rerouted": name in self.plays.rerouted,
        }

    def host(self, host: Any, folders: list[str]) -> dict[str, Any]:
        by_folder = {folder: self.variables(host, folder) for folder in folders}
        variables = by_folder[folders[0]]
        answer = self.inputs(list(by_folder.values())) | self.ways(host, by_folder)
        answer["groups"] = sorted(group.get_name() for group in host.get_groups())
        answer["file"] = host.vars.get("inventory_file")
        answer["vars"] = {}
        self.loader.set_basedir(folders[0])
        is_generated = self.question["generated"] and answer["file"] == self.question["own_file"]
        wanted = [key for key in self.question["host_vars"] if key in variables]
        for key in (key for key in wanted if not (is_generated and key in FROM_TERRAFORM)):
            try:
                answer["vars"][key] = self.reading.resolve(variables, variables[key])
            except Exception as error:
                if key.startswith("baobab_"):
                    self.reading.problem(f"{key} of {host.get_name()}", error)
        shared = self.question["shared"].items()
        answer["shadowed"] = sorted(
            key for key, value in shared if key in variables and plain(variables[key]) != value
        )
        return answer

    def matched(self) -> dict[str, list[str]]:
        found = {}
        for pattern in self.question["patterns"]:
            try:
                found[pattern] = [host.get_name() for host in self.inventory.get_hosts(pattern)]
            except Exception as error:
                self.reading.problem(f"the pattern {pattern} of the health settings", error)
        return found

    def limit(self) -> dict[str, Any]:
        if not self.question["limit"]:
            return {}
        self.inventory.subset(self.question["limit"])
        self.reading.volatile |= "@" in self.question["limit"]
        hosts = self.inventory.get_hosts(["all", "localhost"])
        return {"limited": [host.get_name() for host in hosts], "limit": self.inventory._subset}

    def check_callback(self) -> None:
        """Without it every playbook would fail to start."""
        name = self.question["stdout_callback"]
        try:
            if name and not callback_loader.get(name, class_only=True):
                raise ValueError(f"could not load the callback plugin {name}")
        except Exception as error:
            self.reading.problem(f"the stdout_callback of {C.CONFIG_FILE or 'its settings'}", error)

    def answer(self) -> dict[str, Any]:
        reading, playbooks = self.reading, {}
        self.check_callback()
        for stage, path in self.question["playbooks"]:
            try:
                playbooks[path] = self.plays.of(stage, path)
            except Exception as error:
                reading.problem(path, error)
        folders = [
            play.baobab_dir for each in self.plays.by_host.values() for play in each.values()
        ]
        described = [play["dir"] for plays in playbooks.values() for play in plays]
        folders = list(dict.fromkeys([self.question["site_dir"], *described, *folders]))
        hosts = {name: self.host(host, folders) for name, host in self.inventory.hosts.items()}
        origins = {name: C.config.get_config_value_and_origin(name) for name in SETTINGS}
        origins |= {name.upper(): users_setting(name) for name in ("pipelining", "timeout")}
        groups = json.dumps(plain(self.inventory.get_groups_dict()))
        answer = {
            "ansible_version": __version__,
            "installed_in": os.path.dirname(os.path.dirname(str(ansible.__file__))),
            "config_file": C.CONFIG_FILE,
            "settings": {name: plain(getattr(C, name)) for name in SETTINGS},
            "users_own": [name for name, (_, origin) in origins.items() if origin != "default"],
            "ssh_defaults": plain(self.connections.defaults),
            "mitogen": _mitogen() if self.question["accelerate"] else None,
            "hosts": hosts,
            "order": hashlib.sha256(groups.encode()).hexdigest()[:32],
            "partial": self.inventory.partial,
            "by_hand": self.inventory.by_hand,
            "playbooks": playbooks,
            "matched": self.matched(),
            "read": sorted(reading.files),
            "vaults": sorted(reading.vaults),
            "unchecked": sorted(reading.unchecked),
            "warnings": self.inventory.warnings,
            "problems": list(reading.problems.values()),
        } | self.limit()
        answer["volatile"] = reading.volatile
        answer["secrets"] = vault_values(self.loader, sorted(reading.vaults - reading.shut))
        return answer


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        folder = self._loader.get_basedir()
        with open(os.path.join(folder, "question.json"), encoding="utf-8") as file:
            question = json.load(file)
        try:
            if "reveal" in question:
                content = self._loader.load_from_file(question["reveal"])
                answer = {"answer": plain(content or {}, reveal=True)}
            elif "vaults" in question:
                answer = {"answer": vault_values(self._loader, question["vaults"])}
            else:
                answer = {"answer": Survey(self._loader, question).answer()}
        except Exception as error:
            answer = {"error": words(error)}
        descriptor = os.open(os.path.join(folder, "answer.json"), os.O_WRONLY | os.O_CREAT, 0o600)
        with open(descriptor, "w", encoding="utf-8") as file:
            json.dump(answer, file)
        return {"changed": False}
