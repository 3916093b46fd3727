#!/usr/bin/env python3
"""A server for Terraform's http backend on 127.0.0.1, with the paths and lock methods of Gitea.

It prints one line of JSON with its url, and serves until it is killed. The user is `lab`.
Everything else is in FOLDER, where a test may read and write it:

    password       the only one accepted
    NAME.tfstate   the state at /api/packages/OWNER/terraform/state/NAME
    NAME.lock      its lock, while one is held
    full           while this exists, a write of a state fails
"""

import base64
import json
import re
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

ROUTE = re.compile(r"/api/packages/\w+/terraform/state/([\w-]+)(/lock)?")
Reply = tuple[int, bytes]


class Server(HTTPServer):
    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder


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
        url, folder = urlsplit(self.path), self.server.folder
        route = ROUTE.fullmatch(url.path)
        if self.command in ("LOCK", "UNLOCK"):
            return 405, b""
        if not route:
            return 404, b""
        login = base64.b64encode(b"lab:" + (folder / "password").read_bytes()).decode()
        if self.headers.get("Authorization") != f"Basic {login}":
            return 401, b""
        state, lock = folder / f"{route[1]}.tfstate", folder / f"{route[1]}.lock"
        match self.command, bool(route[2]):
            case "GET", False:
                return (200, state.read_bytes()) if state.exists() else (404, b"")
            case "POST", False:
                holder = [json.loads(lock.read_text())["ID"]] if lock.exists() else None
                if parse_qs(url.query).get("ID") != holder:
                    return 423, b""
                if (folder / "full").exists():
                    return 413, b""
                state.write_bytes(body)
            case "POST", True:
                if lock.exists():
                    return 423, lock.read_bytes()
                lock.write_bytes(body)
            case "DELETE", True:
                lock.unlink(missing_ok=True)
            case _:
                return 405, b""
        return 200, b""

    def log_message(self, format: str, *args: Any) -> None:
        """The folder says what happened."""


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} FOLDER\n\n{__doc__}")
    with Server(Path(sys.argv[1])) as server:
        print(json.dumps({"url": f"http://127.0.0.1:{server.server_port}"}), flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
