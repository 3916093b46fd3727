"""A callback plugin for rehearsals. It reports the tasks that stand aside.

Those that work on the kernel or on disks are made to, since a container has neither of its own.
"""

from __future__ import annotations

import json
import os
import re
from typing import Any

import ansible.template
from ansible.plugins.callback import CallbackBase

# Read before baobab_events takes it away: Ansible imports every plugin before it starts one.
EVENTS = os.environ.get("BAOBAB_EVENTS")
VARIABLE = "baobab_rehearsal"
CONDITION = f"not {VARIABLE} | default(false)"
BARE = re.compile(rf"\b{VARIABLE}\b(?!\s*\|\s*(default|d)\b|\s+is\s+(not\s+)?(un)?defined)")
BEYOND_A_CONTAINER = re.compile(
    r"((ansible|community)\.[\w.]+\.)?"
    r"(modprobe|kernel_blacklist|sysctl|reboot|mount|filesystem|parted|lvg|lvol|zfs|zpool)"
)


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "baobab_aside"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def _emit(self, kind: str, **fields: Any) -> None:
        if EVENTS:
            with open(EVENTS, "a", encoding="ascii") as events:
                events.write(json.dumps({"kind": kind, **fields}) + "\n")

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        """The task's worker is forked just after this."""
        conditions, name = list(task.when), task.get_name()
        if any(BARE.search(str(each)) for each in conditions) and name not in self._warned:
            self._warned.add(name)
            text = f'"{name}" would fail in a real run, which has no {VARIABLE}; write {CONDITION}'
            self._emit("warning", host=host.get_name(), text=text)
        if BEYOND_A_CONTAINER.fullmatch(task.action) and CONDITION not in conditions:
            trusted = getattr(ansible.template, "trust_as_template", str)
            task.when = [*conditions, trusted(CONDITION)]

    def v2_runner_on_skipped(self, result: Any) -> None:
        # Ansible 2.19 gave a result's parts public names.
        prefix = "" if hasattr(type(result), "task") else "_"
        host, task, outcome = (
            getattr(result, prefix + part) for part in ("host", "task", "result")
        )
        # An old Ansible doesn't say which condition it was, and with no_log none does.
        if VARIABLE in str(outcome.get("false_condition", task.when)):
            self._emit("aside", host=host.get_name(), task=task.get_name())

    v2_runner_item_on_skipped = v2_runner_on_skipped
