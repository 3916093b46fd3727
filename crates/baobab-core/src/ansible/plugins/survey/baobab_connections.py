"""How Ansible would reach a host."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any

from ansible import constants as C
from ansible import context
from ansible.plugins.loader import connection_loader
from baobab_reading import Reading, plain

OPTIONS = (
    "host", "port", "remote_user", "private_key_file", "ssh_args", "ssh_common_args",
    "ssh_extra_args", "ssh_executable", "control_path", "timeout",
)  # fmt: skip
PASSWORDS = ("ansible_password", "ansible_ssh_pass", "ansible_ssh_password")
SUDO_PASSWORDS = (
    "ansible_become_password", "ansible_become_pass", "ansible_sudo_pass", "ansible_sudo_password",
)  # fmt: skip
PLAYS_OWN = ("vars", "vars_files", "remote_user", "port", "connection")


def _setting(option: str) -> Any:
    return C.config.get_config_value_and_origin(option, plugin_type="connection", plugin_name="ssh")


def users_setting(option: str) -> Any:
    """Leaves out the command line, which in Ansible 2.14 always has a timeout."""
    arguments, context.CLIARGS = context.CLIARGS, {}
    try:
        return _setting(option)
    finally:
        context.CLIARGS = arguments


class Connections:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        connection_loader.get("ssh", class_only=True)
        definitions = C.config.get_configuration_definitions("connection", "ssh")
        self.defaults = {option: _setting(option)[0] for option in OPTIONS}
        self.variables = {
            option: [each["name"] for each in definitions[option].get("vars", [])]
            for option in OPTIONS
        }
        self.names = [name for names in self.variables.values() for name in names]
        self.names += ["ansible_connection", "ansible_shell_type"]
        self.by_roles: dict[int, set[str]] = {}

    def by(self, variables: Any, play: Any) -> dict[str, Any]:
        resolve = self.reading.resolve
        kind = variables.get("ansible_connection") or (play and play.connection)
        kind = kind or context.CLIARGS.get("connection") or C.DEFAULT_TRANSPORT
        found: dict[str, Any] = {
            "kind": str(resolve(variables, kind)).rsplit(".", 1)[-1],
            "password": self.reading.question["password"]
            or any(name in variables for name in PASSWORDS),
            "sudo_password": any(name in variables for name in SUDO_PASSWORDS),
            "shell": resolve(variables, variables.get("ansible_shell_type")),
        }
        if self.reading.question["logins"]:
            found["login"] = {
                "ssh": self.password(variables, PASSWORDS),
                "sudo": self.password(variables, SUDO_PASSWORDS),
            }
        for option, names in self.variables.items():
            keyword = play and option in ("port", "remote_user") and getattr(play, option)
            # Of an option's several variables, the last that is set wins.
            given = [variables[name] for name in names if variables.get(name) is not None]
            value = given[-1] if given else keyword or self.defaults[option]
            found[option] = str(resolve(variables, value) or "") or None
        # To Ansible ~ is $HOME, and to ssh the account's folder.
        if found["private_key_file"]:
            found["private_key_file"] = os.path.expanduser(found["private_key_file"])
        return found

    def password(self, variables: Any, names: tuple[str, ...]) -> str | None:
        """None also for one that stays shut, since the host may well do without it."""
        given = [variables[name] for name in names if variables.get(name) is not None]
        try:
            return str(self.reading.resolve(variables, given[-1])) if given else None
        except Exception:
            return None

    def has_say(self, play: Any, variables: Any) -> bool:
        """Whether a play's own variables, or its roles', may bear on the connection."""
        if any(play._ds.get(key) for key in PLAYS_OWN):
            return True
        if id(play) not in self.by_roles:
            parts = [(role.get_default_vars(), role.get_vars()) for role in play.get_roles()]
            self.by_roles[id(play)] = {
                str(name) for pair in parts for part in pair for name in part
            }
        templates = [str(plain(variables.get(name))) for name in self.names]
        used = {word for text in templates if "{" in text for word in re.findall(r"\w+", text)}
        leads_on = any("{" in str(plain(variables.get(word))) for word in used - {"hostvars"})
        needed = [*self.names, *PASSWORDS, *SUDO_PASSWORDS, *used]
        return leads_on or not self.by_roles[id(play)].isdisjoint(needed)

    def of(self, variables: Any, play: Any, in_play: Callable[[Any], Any]) -> dict[str, Any]:
        """A play's variables are costly, so `in_play` is only asked for where they may matter."""
        if play and self.has_say(play, variables):
            return self.by(in_play(play), play)
        return self.by(variables, None)
