"""What the layer's answers are made of."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from fakepve import PveError, TaskError


@dataclass
class Call:
    """A request that has passed the schema's checks of its parameters and privileges."""

    pve: Any
    user: str
    values: dict[str, Any]
    # fakepve's own answer to it.
    passed_on: Callable[[], Awaitable[Any]]

    @property
    def vm(self) -> Any:
        return self.pve.find(self.values["node"], self.values["vmid"])

    @property
    def container(self) -> Any:
        return self.pve.find_container(self.values["node"], self.values["vmid"])

    def require(self, path: str, *privileges: str) -> None:
        for privilege in privileges:
            self.pve.require(self.user, path, privilege)

    async def task(self, kind: str, work: Callable[[], None]) -> Any:
        async def body() -> None:
            try:
                work()
            except PveError as error:
                raise TaskError(error.message) from error

        subject = self.values.get("vmid", self.values.get("storage"))
        return await self.pve.task(self.values["node"], kind, subject, self.user, body)


# Adds a line to a task's log.
Log = Callable[[str], None]
Answer = Callable[[Call], Awaitable[Any]]
ANSWERS: dict[tuple[str, str], Answer] = {}
VM = "/nodes/{node}/qemu/{vmid}"
CONTAINER = "/nodes/{node}/lxc/{vmid}"


def answers(method: str, path: str) -> Callable[[Answer], Answer]:
    def register(answer: Answer) -> Answer:
        ANSWERS[method, path] = answer
        return answer

    return register


def refusal(message: str) -> Exception:
    """Proxmox reports nearly every failure as a 500."""
    error: Exception = PveError(500, message)
    return error


def invalid(parameter: str, why: str) -> Exception:
    error: Exception = PveError(400, "Parameter verification failed.", {parameter: why})
    return error


def in_a_task(error: Any) -> str:
    """How a task words a failure: with its status, where that is not the usual one."""
    return str(error.message) if error.status == 500 else f"{error.status} {error.message}"


def is_on(value: Any) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def listed(text: Any) -> list[str]:
    return re.findall(r"[^;, ]+", str(text))


def properties(text: Any) -> tuple[str, dict[str, str]]:
    """`local-lvm:16,discard=on` as its bare value and its options."""
    bare, options = "", {}
    for part in filter(None, str(text).split(",")):
        key, is_option, value = part.partition("=")
        if is_option:
            options[key] = value
        else:
            bare = part
    return bare or options.pop("file", ""), options


def joined(bare: str, options: dict[str, str]) -> str:
    return ",".join([bare, *(f"{key}={value}" for key, value in sorted(options.items()))])
