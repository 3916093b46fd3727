#!/usr/bin/env python3
"""A strict stand-in for OPNsense's API on 127.0.0.1. Needs only Python and openssl.

As a program, it prints one line of JSON with url, ca_file, api_key, api_secret and state_file,
and serves until SIGTERM or SIGINT. The state file is brought up to date before each reply:

    {"saved": {"alias": {UUID: {...}}, "rule": ..., "dot": ..., "category": ...},
     "live": {"alias": ..., "rule": ..., "dot": ...}, "reloads": [...], "requests": [...]}
"""

from __future__ import annotations

import argparse
import base64
import json
import secrets
import signal
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from fake_firewall import LOG_PRIVILEGE, FakeFirewall, HttpError

TLS_NAME = "firewall.test"
PRIVILEGES = {
    "firewall/alias/": "page-firewall-alias-edit",
    "firewall/filter/": "page-filter-api",
    "firewall/category/": "page-firewall-categories",
    "unbound/": "page-services-unbound",
    "core/system/status": "page-system-status",
    "diagnostics/log/core/firewall": LOG_PRIVILEGE,
}

# Gets a request's path and a function that serves it; returns the reply, or raises HttpError
# or, to drop the connection, ConnectionError.
Interceptor = Callable[[str, Callable[[], Any]], Any]


def make_certificates(folder: Path) -> None:
    """Write ca.pem, and server.pem and server.key for 127.0.0.1 and TLS_NAME."""

    def issue(name: str, *arguments: str) -> None:
        command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN=test {name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *arguments]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    issue("ca", "-addext", "keyUsage=critical,keyCertSign")
    names = f"subjectAltName=IP:127.0.0.1,DNS:{TLS_NAME}"
    leaf = "basicConstraints=critical,CA:FALSE"
    issue("server", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", names, "-addext", leaf)


class Server(ThreadingHTTPServer):
    def __init__(self, certificates: Path, port: int = 0, state_file: Path | None = None) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.ca_file = certificates / "ca.pem"
        self.api_key = f"key+{secrets.token_hex(16)}"
        self.api_secret = f"secret/{secrets.token_hex(16)}"
        self.privileges = set(PRIVILEGES.values())
        self.firewall = FakeFirewall()
        self.requests: list[str] = []
        # OPNsense's web server has the same setting.
        self.requests_per_connection = 15
        self.intercept: Interceptor = lambda _path, serve: serve()
        self.lock = threading.Lock()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificates / "server.pem", certificates / "server.key")
        self._state_file = state_file
        self.write_state()

    @contextmanager
    def running(self) -> Iterator[Server]:
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield self
        finally:
            self.shutdown()
            self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Filter new connections only, as pf does."""
        with self.lock:
            return self.firewall.admits(client_address[0], self.server_port)

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) as secure:
            super().finish_request(secure, client_address)

    def write_state(self) -> None:
        if self._state_file:
            state = {name: getattr(self.firewall, name) for name in ("saved", "live", "reloads")}
            draft = self._state_file.with_name(f"{self._state_file.name}.new")
            draft.write_text(json.dumps(state | {"requests": self.requests}, indent=2))
            draft.replace(self._state_file)


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    served = 0

    def do_GET(self) -> None:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.removeprefix("/api/")
        with self.server.lock:
            self.server.requests.append(f"{self.command} {path}")
            try:
                status, reply = 200, self.server.intercept(path, lambda: self._serve(path, content))
            except HttpError as error:
                status, reply = error.status, {"errorMessage": str(error)}
                if status in (400, 401, 403):
                    reply = {"status": status, "message": str(error)}
            self.server.write_state()
        body = b"" if reply is None else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.served += 1
        if self.served >= self.server.requests_per_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def _serve(self, path: str, content: bytes) -> Any:
        token = base64.b64encode(f"{self.server.api_key}:{self.server.api_secret}".encode())
        if self.headers.get("Authorization") != f"Basic {token.decode()}":
            raise HttpError(401, "Authentication Failed")
        needed = {name for start, name in PRIVILEGES.items() if path.startswith(start)}
        if not needed or not needed <= self.server.privileges:
            raise HttpError(403, "Forbidden")
        body = None
        if self.headers.get_content_type() == "application/json":
            if not content:
                raise HttpError(400, "Invalid JSON syntax")
            with suppress(ValueError):
                body = json.loads(content)
        if path == "core/system/status":
            return self.server.firewall.status(self.server.privileges)
        return self.server.firewall.call(self.command, path, body)

    def log_message(self, format: str, *args: Any) -> None:
        """The server keeps its own list of requests."""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--state", type=Path, help="the state file; default: a temporary one")
    arguments = parser.parse_args()

    stop = {signal.SIGTERM, signal.SIGINT}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop)
    with tempfile.TemporaryDirectory(prefix="opnsense-") as name:
        folder = Path(name)
        make_certificates(folder)
        state_file = (arguments.state or folder / "state.json").absolute()
        with Server(folder, arguments.port, state_file).running() as server:
            details = {
                "url": server.url,
                "ca_file": str(server.ca_file),
                "api_key": server.api_key,
                "api_secret": server.api_secret,
                "state_file": str(state_file),
            }
            print(json.dumps(details), flush=True)
            signal.sigwait(stop)


if __name__ == "__main__":
    main()
