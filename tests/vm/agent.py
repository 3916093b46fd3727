"""The host's end of the guest agent's virtio channel, which Proxmox talks to."""

import json
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

PATIENCE = 30


def _send(channel: TextIO, command: str, **arguments: Any) -> None:
    print(json.dumps({"execute": command, "arguments": arguments}), file=channel, flush=True)


@contextmanager
def _channel(path: Path) -> Iterator[TextIO]:
    """QEMU accepts a connection even with no agent behind it, which then ends in TimeoutError."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        connection.connect(str(path))
        with connection.makefile("rw") as channel:
            # Answers to an earlier caller may still be in the channel.
            mark = secrets.randbits(31)
            _send(channel, "guest-sync", id=mark)
            while json.loads(channel.readline()).get("return") != mark:
                pass
            yield channel


def ask(path: Path, command: str) -> Any:
    with _channel(path) as channel:
        _send(channel, command)
        return json.loads(channel.readline())["return"]


def shut_down(path: Path) -> None:
    """The agent gives no answer to this."""
    with _channel(path) as channel:
        _send(channel, "guest-shutdown")
