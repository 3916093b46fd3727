#!/usr/bin/env python3
"""A server for Terraform's http backend on 127.0.0.1, with the paths and rules of Gitea 1.26.

Gitea keeps each serial as a version of a package, so it refuses one that it already has. It
gives up a lock only to a request whose body names it. Anyone may read a public owner's states.

It prints one line of JSON with its url, and serves until it is killed. The user is `lab`.
Everything else is in FOLDER, where a test may read and write it:

    password       the only one accepted
    NAME.tfstate   the state at /api/packages/OWNER/terraform/state/NAME
    NAME.serials   the serials that it has had; they go with it when it is removed
    NAME.lock      its lock, while one is held
    full           while this exists, a write of a state fails
    public         while this exists, the owner is public
    tls.pem        a certificate and its key; if it is there at the start, the url is https
"""

import base64
import json
import re
import ssl
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

ROUTE = re.compile(r"/api/packages/\w+/terraform/state/([\w-]+)(/lock)?")
Reply = tuple[int, bytes]


def field(body: bytes, name: str) -> Any:
    try:
        return json.loads(body).get(name)
    except (ValueError, AttributeError):
        return None


class Package:
    def __init__(self, folder: Path, name: str) -> None:
        self._full = folder / "full"
        self._state = folder / f"{name}.tfstate"
        self._serials = folder / f"{name}.serials"
        self._lock = folder / f"{name}.lock"

    def read(self) -> Reply:
        return (200, self._state.read_bytes()) if self._state.exists() else (404, b"")

    def write(self, body: bytes, lock_id: str | None) -> Reply:
        if self._is_held_against(lock_id):
            return 423, self._lock.read_bytes()
        if self._full.exists():
            return 413, b""
        serial = field(body, "serial")
        if not serial or not field(body, "lineage"):
            return 400, b""
        has_history = self._state.exists() and self._serials.exists()
        serials = json.loads(self._serials.read_text()) if has_history else []
        if serial in serials:
            return 409, b""
        self._serials.write_text(json.dumps([*serials, serial]))
        self._state.write_bytes(body)
        return 201, b""

    def lock(self, body: bytes) -> Reply:
        if not field(body, "ID"):
            return 400, b""
        if self._lock.exists():
            return 423, self._lock.read_bytes()
        self._lock.write_bytes(body)
        return 200, b""

    def unlock(self, body: bytes) -> Reply:
        if not field(body, "ID"):
            return 400, b""
        if self._is_held_against(field(body, "ID")):
            return 423, b""
        self._lock.unlink(missing_ok=True)
        return 200, b""

    def _is_held_against(self, lock_id: str | None) -> bool:
        return self._lock.exists() and field(self._lock.read_bytes(), "ID") != lock_id


class Server(HTTPServer):
    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        if (folder / "tls.pem").exists():
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(folder / "tls.pem")
            self.socket = tls.wrap_socket(self.socket, server_side=True)
            self.url = self.url.replace("http", "https")


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        status, body = self._serve(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_DELETE = do_LOCK = do_UNLOCK = do_GET

    def _serve(self, body: bytes) -> Reply:
        url = urlsplit(self.path)
        route = ROUTE.fullmatch(url.path)
        if self.command in ("LOCK", "UNLOCK"):
            return 405, b""
        if not route:
            return 404, b""
        if not self._is_allowed():
            return 401, b""
        package = Package(self.server.folder, route[1])
        match self.command, bool(route[2]):
            case "GET", False:
                return package.read()
            case "POST", False:
                return package.write(body, dict(parse_qsl(url.query)).get("ID"))
            case "POST", True:
                return package.lock(body)
            case "DELETE", True:
                return package.unlock(body)
            case _:
                return 405, b""

    def _is_allowed(self) -> bool:
        folder, given = self.server.folder, self.headers.get("Authorization")
        if given is None:
            return self.command == "GET" and (folder / "public").exists()
        login = base64.b64encode(b"lab:" + (folder / "password").read_bytes()).decode()
        return given == f"Basic {login}"

    def log_message(self, format: str, *args: Any) -> None:
        """The folder says what happened."""


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} FOLDER\n\n{__doc__}")
    with Server(Path(sys.argv[1])) as server:
        print(json.dumps({"url": server.url}), flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
