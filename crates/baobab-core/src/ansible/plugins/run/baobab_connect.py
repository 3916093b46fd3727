"""A callback plugin that puts each host's pinned key and own control socket ahead of its ssh_args.

It does so where Ansible gathers a host's variables for a task. So the user's arguments count
wherever they were set, and a delegated task gets those of the host that it connects to.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import sys
from typing import Any

import ansible.template
from ansible.plugins.callback import CallbackBase
from ansible.vars.manager import VariableManager

ARGUMENTS = ("ssh_args", "ssh_common_args", "ssh_extra_args")
UNSHARED = re.compile(r"""controlpath[= ]+["']?none\b|(^|\s)-S ?none\b""", re.IGNORECASE)
# The same digest as baobab's wait takes, whose connections are then used again.
SOCKET = "{{ (baobab_ssh_way | join(' ') | ansible.builtin.hash('sha256'))[:12] }}"


def _template(text: str) -> Any:
    return getattr(ansible.template, "trust_as_template", str)(text)


def _literal(text: str) -> Any:
    """Up to Ansible 2.18, any text is a template unless it is marked."""
    if hasattr(ansible.template, "trust_as_template"):
        return text
    from ansible.utils.unsafe_proxy import wrap_var

    return wrap_var(text)


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "baobab_connect"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        self._resets = False
        # Taken away, so that an Ansible which a task starts is left as it is.
        path = os.environ.pop("BAOBAB_CONNECT", None)
        if not path:
            return
        with open(path, encoding="utf-8") as file:
            self._run = json.load(file)
        get_vars = VariableManager.get_vars

        def getting(
            manager: Any, play: Any = None, host: Any = None, *rest: Any, **named: Any
        ) -> Any:
            if manager.extra_vars.get("ansible_ssh_args") == self._run["tripwire"]:
                del manager.extra_vars["ansible_ssh_args"]
            variables = get_vars(manager, play, host, *rest, **named)
            if host:
                self._connect(variables, host.get_name(), play)
                self._unstage(variables)
            if play and self._run["failed"]:
                self._count_failed(variables, manager._inventory, play)
            return variables

        VariableManager.get_vars = getting

    def _given(self, variables: Any, option: str) -> Any:
        value = variables.get("ansible_" + option)
        return _literal(self._run["defaults"][option] or "") if value is None else value

    def _connect(self, variables: Any, name: str, play: Any) -> None:
        given = {option: self._given(variables, option) for option in ARGUMENTS}
        pin = self._run["hosts"].get(name, self._run["others"])
        # With no play this is for `hostvars`, which should be the same in every run.
        socket = self._socket(variables, name, given) if play and self._may_share(play) else "none"
        if socket != "none" and "mitogen" in str(play.strategy):
            pin += " -o ControlMaster=no"
        variables.update(
            ansible_host_key_checking=True,
            ansible_ssh_host_key_checking=True,
            baobab_ssh_pin=_literal(pin),
            baobab_ssh_socket=_template(socket),
            baobab_ssh_args=given["ssh_args"],
            ansible_ssh_args=_template(
                "{{ baobab_ssh_pin }} -o ControlPath={{ baobab_ssh_socket }} {{ baobab_ssh_args }}"
            ),
        )
        # Each task would compile a template anew.
        if isinstance(given["ssh_args"], str) and "{" not in socket + given["ssh_args"]:
            whole = f"{pin} -o ControlPath={socket} {given['ssh_args']}"
            variables["ansible_ssh_args"] = _literal(whole)
        # -S beats ControlPath wherever it stands, and the last one counts.
        if "-S" in " ".join(map(str, given.values())):
            variables["baobab_ssh_extra_args"] = given["ssh_extra_args"]
            last = "{{ baobab_ssh_extra_args }} -S {{ baobab_ssh_socket }}"
            variables["ansible_ssh_extra_args"] = _template(last)

    def _socket(self, variables: Any, name: str, given: dict[str, Any]) -> str:
        control_path = f"ControlPath={self._given(variables, 'control_path')}"
        if UNSHARED.search(" ".join([*map(str, given.values()), control_path])):
            return "none"
        address = (
            variables.get("ansible_ssh_host") or variables.get("ansible_host") or _literal(name)
        )
        way = [
            _literal(name),
            address,
            *(each for each in given.values() if "_ssh_args" not in str(each)),
        ]
        text = " ".join(map(str, way))
        variables["baobab_ssh_way"] = way
        socket = SOCKET if "{" in text else hashlib.sha256(text.encode()).hexdigest()[:12]
        return f"{self._run['sockets']}/{socket}-%C"

    def _may_share(self, play: Any) -> bool:
        """Mitogen opens no master, but may use the wait's, which spares a key exchange."""
        if "mitogen" not in str(play.strategy):
            return True
        connection = sys.modules.get("ansible_mitogen.connection")
        if self._run["fresh"] and not self._resets and connection:
            self._retire_masters_on_reset(connection.Connection)
        return self._resets

    def _retire_masters_on_reset(self, connection: Any) -> None:
        """A reset must lead to a new login. baobab closes a socket by any name."""
        usual = connection.reset

        def resetting(own: Any) -> Any:
            for entry in os.scandir(self._run["sockets"]):
                if not entry.is_dir() and "." not in entry.name:
                    with contextlib.suppress(FileNotFoundError):
                        os.rename(entry.path, f"{entry.path}.{os.getpid()}")
            return usual(own)

        connection.reset, self._resets = resetting, True

    def _unstage(self, variables: Any) -> None:
        """A host from a copy of the inventory has the paths that it will have in the lab."""
        for key in ("inventory_dir", "inventory_file"):
            for copy, real in self._run["staged"].items():
                if str(variables.get(key)).startswith(copy):
                    variables[key] = _literal(real + variables[key][len(copy) :])

    def _count_failed(self, variables: Any, inventory: Any, play: Any) -> None:
        """Ansible counts a play's failed hosts among all its hosts, and so must it baobab's."""
        if "ansible_play_hosts_all" in variables and "{" not in str(play.hosts):
            counted = {*variables["ansible_play_hosts_all"], *self._run["failed"]}
            matched = inventory.get_hosts(play.hosts, ignore_limits=True, ignore_restrictions=True)
            names = (host.get_name() for host in matched)
            variables["ansible_play_hosts_all"] = [name for name in names if name in counted]

    def v2_playbook_on_start(self, playbook: Any) -> None:
        """With no terminal a vars_prompt takes its default, so that is where its answer goes."""
        for name in ("BAOBAB_BECOME_PASSWORD", "BAOBAB_SSH_PASSWORD"):
            os.environ.pop(name, None)
        answers = json.loads(os.environ.pop("BAOBAB_ANSWERS", "[]"))
        for play, own in zip(playbook.get_plays(), answers, strict=False):
            for prompt in play.vars_prompt or ():
                if prompt["name"] in own:
                    prompt["default"] = _literal(own[prompt["name"]])
