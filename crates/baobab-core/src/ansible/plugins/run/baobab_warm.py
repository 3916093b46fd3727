"""A callback plugin that spares Ansible work which it would repeat for every task and host.

Each task on each host runs in a fork of the controller. Nothing here changes what a task does.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
from typing import Any

from ansible import constants
from ansible.plugins import loader
from ansible.plugins.callback import CallbackBase
from ansible.vars import manager

C: Any = constants
POLL = "DEFAULT_INTERNAL_POLL_INTERVAL"
IMPORTED_BY_TASKS = (
    "ansible.module_utils._internal._json._profiles._module_legacy_m2c",
    "ansible.plugins.action.command",
    "ansible_collections.ansible.builtin.plugins.filter",
    "ansible_collections.ansible.builtin.plugins.test",
)


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "baobab_warm"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        # Looking for results a thousand times a second takes a core's time from the workers.
        if C.config.get_config_value_and_origin(POLL)[1] == "default":
            setattr(C, POLL, 0.005)
        # Before each task it lists the connection plugins on disk, even with no facts to clean.
        if clean := getattr(manager, "clean_facts", None):
            manager.clean_facts = lambda facts: clean(facts) if facts else {}
        # Mitogen keeps a core for its multiplexer, which on two leaves one for all the workers.
        if C.DEFAULT_STRATEGY.startswith("mitogen") and (os.cpu_count() or 1) < 4:
            with contextlib.suppress(ImportError, AttributeError):
                affinity: Any = importlib.import_module("ansible_mitogen.affinity")
                affinity.policy = affinity.Policy()

    def v2_playbook_on_play_start(self, play: Any) -> None:
        # What the controller has not loaded, every fork loads again. A plugin that can't be
        # loaded is for the task that needs it to report.
        with contextlib.suppress(Exception):
            for name in ("bool", "ansible.builtin.default", "ansible.builtin.hash"):
                loader.filter_loader.get(name)
            for name in ("changed", "ansible.builtin.changed"):
                loader.test_loader.get(name)
            loader.shell_loader.get("sh", class_only=True)
            loader.become_loader.get("sudo", class_only=True)
            for name in ("normal", "copy"):
                loader.action_loader.get(name, class_only=True)
        for name in IMPORTED_BY_TASKS:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        # A fork's collector would touch, and so copy, every page of the controller's.
        gc.collect(1)
        gc.freeze()
