"""What a guest finds at its gateway: a package mirror, and a resolver that is wrong about the lab.

The resolver stands for a router that answers from a public wildcard, and it logs each question.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

ADDRESS = "10.20.0.1"
WRONG_ANSWER = "10.20.0.66"
# Every name in it is the gateway's. The image's apt source is one.
OUTSIDE = "outside.example"


class Gateway:
    def __init__(self, folder: Path) -> None:
        self._log = folder / "resolver.log"
        self._mirror_log = folder / "mirror.log"

    @contextmanager
    def serving(self, mirror: Path) -> Iterator[None]:
        resolver = [
            "/usr/sbin/dnsmasq",
            "--no-daemon",
            "--conf-file=/dev/null",
            "--no-resolv",
            "--no-hosts",
            "--log-queries",
            "--log-facility=-",
            f"--address=/lab.example/{WRONG_ANSWER}",
            f"--address=/{OUTSIDE}/{ADDRESS}",
            "--local=/#/",
        ]
        web = [sys.executable, "-m", "http.server", "--directory", str(mirror), "80"]
        with ExitStack() as stack:
            for command, path in (resolver, self._log), (web, self._mirror_log):
                log = stack.enter_context(path.open("a"))
                server = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
                stack.callback(server.terminate)
            yield

    def asked(self) -> list[str]:
        return re.findall(r"query\[\w+\] (\S+) from", self._log.read_text())

    def packages_served(self) -> set[str]:
        return set(re.findall(r'GET \S*/([^/_]+)_\S+\.deb \S+" 200', self._mirror_log.read_text()))
