"""A callback plugin that reports a playbook run to baobab, as one JSON object a line."""

from __future__ import annotations

import json
import os
import time
from typing import Any

from ansible import constants as C
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.callback import CallbackBase
from jinja2 import FileSystemLoader

LONGEST = 4000


def _part(result: Any, name: str) -> Any:
    """Ansible 2.19 gave a result's parts public names."""
    return getattr(result, name) if hasattr(type(result), name) else getattr(result, "_" + name)


def _items(outcome: Any) -> list[Any]:
    """A loop's results. Some modules use the same key for something else."""
    results = outcome.get("results")
    return [item for item in results if hasattr(item, "get")] if isinstance(results, list) else []


def _start(text: str) -> str:
    """Cut between words, since baobab could not tell a scrap of a secret for one."""
    return text if len(text) <= LONGEST else "".join(text[:LONGEST].rsplit(None, 1)[:1])


def _end(text: str) -> str:
    return text if len(text) <= LONGEST else text[-LONGEST:].split(None, 1)[-1]


def _last_words(outcome: Any, failed_items: list[Any]) -> str:
    """What a failed task said. With no_log, Ansible has already left only `censored`."""
    words = []
    for source in failed_items[:3] or [outcome]:
        keys = ["censored", "msg", "stderr" if source.get("stderr") else "stdout", "module_stderr"]
        words += [_end(str(source[key]).strip()) for key in keys if source.get(key)]
    return "\n".join(words)


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "baobab_events"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        # Taken away, so that an Ansible which a task starts doesn't report here too.
        self._path = os.environ.pop("BAOBAB_EVENTS", None)
        self._stale = os.environ.pop("BAOBAB_STALE_FACTS", None)
        self._began: dict[str, float] = {}
        # By host. From Ansible 2.21 a loop's result doesn't say which of its items failed.
        self._failed_items: dict[str, list[Any]] = {}
        self._read: set[str] = set()
        # A worker is a fork, made just after its host's task is announced.
        self._controller, self._host = os.getpid(), None
        if self._path:
            self._watch("_get_file_contents", 0)
            self._watch("get_real_file", 0)
            self._watch("path_dwim_relative", 2)
            self._watch("path_dwim_relative_stack", 2)
            self._watch_includes()

    def _watch(self, method: str, position: int) -> None:
        """Reports the files that tasks and lookups read or look for on the controller."""
        usual = getattr(DataLoader, method)

        def watching(loader: Any, *args: Any, **keywords: Any) -> Any:
            wanted = args[position] if len(args) > position else None
            if isinstance(wanted, (str, bytes)) and (position == 0 or wanted[:1] in ("/", "~")):
                self._note(loader.path_dwim(os.fsdecode(wanted)))
            found = usual(loader, *args, **keywords)
            if position and found:
                self._note(os.fsdecode(found))
            return found

        setattr(DataLoader, method, watching)

    def _watch_includes(self) -> None:
        """Jinja itself looks for what a template includes, imports or extends."""
        finder: Any = FileSystemLoader
        usual = finder.get_source

        def watching(loader: Any, environment: Any, template: str) -> Any:
            for folder in loader.searchpath:
                path = os.path.join(folder, template.lstrip("/"))
                self._note(path)
                if os.path.isfile(path):
                    break
            return usual(loader, environment, template)

        finder.get_source = watching

    def _note(self, path: str) -> None:
        if path not in self._read and not path.startswith(C.DEFAULT_LOCAL_TMP):
            self._read.add(path)
            host = None if os.getpid() == self._controller else self._host
            self._emit("read", host=host, path=os.path.abspath(path))

    def _emit(self, kind: str, **fields: Any) -> None:
        if self._path:
            with open(self._path, "a", encoding="ascii") as events:
                events.write(json.dumps({"kind": kind, **fields}) + "\n")

    def _result(self, result: Any, status: str) -> None:
        host, outcome = _part(result, "host").get_name(), _part(result, "result")
        task = _part(result, "task")
        failed_items = self._failed_items.pop(host, [])
        # Such a failure stops the whole batch, and Ansible 2.19 tells callbacks nothing of that.
        if status in ("failed", "unreachable") and (task.any_errors_fatal or task.run_once):
            self._emit("fatal", host=host)
        self._emit(
            "result",
            host=host,
            delegate=task.delegate_to and str(task.delegate_to),
            task=task.get_name(),
            status="changed" if status == "ok" and outcome.get("changed") else status,
            words=_last_words(outcome, failed_items) if status in ("failed", "unreachable") else "",
            seconds=time.monotonic() - self._began.get(host, time.monotonic()),
        )

    def v2_playbook_on_play_start(self, play: Any) -> None:
        # --flush-cache would drop the facts of every host, even those outside the limit.
        if self._stale:
            with open(self._stale, encoding="utf-8") as names:
                for name in names.read().splitlines():
                    play.get_variable_manager().clear_facts(name)
            self._stale = None
        # With `serial` this is called once a batch, and the inventory is narrowed to that batch.
        hosts = play.get_variable_manager()._inventory.get_hosts(play.hosts)
        self._emit("play", id=play._uuid, hosts=[host.get_name() for host in hosts])

    def v2_playbook_on_no_hosts_remaining(self) -> None:
        self._emit("abort")

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        # Such a task speaks for hosts that the stats will not count.
        ends = task.action in C._ACTION_META and str(task.args.get("_raw_params")).startswith("end")
        if task.run_once or ends:
            self._emit("shared")

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        self._host = host.get_name()
        self._began[host.get_name()] = time.monotonic()
        self._emit("task", host=host.get_name(), task=task.get_name())

    def v2_runner_on_ok(self, result: Any) -> None:
        self._result(result, "ok")
        # Ansible's own warnings stay in the log, since most are the same on every host and run.
        warnings = _part(result, "result").get("baobab_warnings")
        for text in warnings if isinstance(warnings, list) else []:
            self._emit("warning", host=_part(result, "host").get_name(), text=_start(str(text)))

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._result(result, "ignored" if ignore_errors else "failed")

    def v2_runner_item_on_failed(self, result: Any) -> None:
        host = _part(result, "host").get_name()
        self._failed_items.setdefault(host, []).append(dict(_part(result, "result")))

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._result(result, "unreachable")

    def v2_on_file_diff(self, result: Any) -> None:
        outcome = _part(result, "result")
        for source in _items(outcome) or [outcome]:
            if source.get("diff") and source.get("changed"):
                host, task = _part(result, "host").get_name(), _part(result, "task").get_name()
                text = _start(self._get_diff(source["diff"]))
                self._emit("diff", host=host, task=task, text=text)

    def v2_playbook_on_stats(self, stats: Any) -> None:
        self._emit("stats", hosts={host: stats.summarize(host) for host in stats.processed})
